// Tells the unwritten bytes of a copy that are only padding from those that are missing data.
#pragma once

#include "Basics.h"

namespace ptx2amd::sim {

struct Gap {
  u64 start, end;
};

/// `widths` has an entry for each byte: 0 if it is unwritten, and otherwise the widest store that wrote it. `address`
/// is that of the first. Returns the first run of unwritten bytes that no layout explains.
std::optional<Gap> findMissingData(std::span<const u8> widths, u64 address);

} // namespace ptx2amd::sim
