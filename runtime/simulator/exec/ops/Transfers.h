// Moves data of each size between host memory and rows of registers.
#pragma once

#include "exec/Observer.h"

namespace ptx2amd::sim {

/// A store returns whether it changed anything. `shift` says where a part of a register starts.
template <class Places> struct Movers {
  void (*load)(Places places, LaneMask mask, u32 *rows, size_t lanes) = nullptr;
  bool (*store)(Places places, LaneMask mask, const u32 *rows, size_t lanes, unsigned shift) = nullptr;
};

struct TransferShape {
  std::string_view names;
  unsigned bytes;
  Movers<std::byte *const *> anywhere;
  Movers<LdsPlaces> inLds;
};

/// `name` is the end of a mnemonic, such as b64 or dwordx2.
const TransferShape *findShape(std::string_view name);

} // namespace ptx2amd::sim
