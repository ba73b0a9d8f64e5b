// The read-modify-write operations of memory instructions.
#pragma once

#include "exec/Observer.h"

namespace ptx2amd::sim {

struct AtomicOp {
  /// `second` is the value to compare with, or the second data operand.
  using Update = u64 (*)(u64 old, u64 data, u64 second);

  Update update = nullptr;
  unsigned bytes = 4;
  Update flushing = nullptr; // The same where f32 denormals are flushed.
};

/// Takes the part of a mnemonic after `atomic_` or `ds_`, without `_rtn`.
const AtomicOp *findAtomic(std::string_view name);
/// Whether PCIe can carry the operation to memory that is not the device's own.
bool isPcieAtomic(std::string_view name);

/// Returns the old value, and sets `changed` if the new one differs.
u64 applyAtomically(std::byte *place, Space space, unsigned bytes, AtomicOp::Update update, u64 data, u64 second,
                    bool &changed);

} // namespace ptx2amd::sim
