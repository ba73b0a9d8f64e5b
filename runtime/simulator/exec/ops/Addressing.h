// Turns the addresses of a memory instruction into host pointers, or stops the run.
#pragma once

#include "exec/Observer.h"

namespace ptx2amd::sim {

struct Addressing {
  enum class Kind : u8 { Flat, Global, Scratch, Buffer, Lds };

  explicit Addressing(Kind kind);

  Kind kind;
  i64 offset = 0;
  ScalarSource scalar; // A base or an offset.
  Operand vector;      // Off if the instruction has none.
  Operand resource;    // A buffer's descriptor.

  /// Fills `access.host`. It drops the lanes that are beyond the end of a buffer, as hardware does.
  void resolve(Wave &wave, Access &access) const { resolver(*this, wave, access); }

private:
  void (*resolver)(const Addressing &, Wave &, Access &);
};

/// Reads global memory for a scalar load, which may run a little past the end of its allocation.
void loadScalar(Wave &wave, u64 address, unsigned bytes, void *into);

} // namespace ptx2amd::sim
