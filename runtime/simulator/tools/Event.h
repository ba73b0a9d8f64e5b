#pragma once

#include "exec/Probes.h"
#include "exec/Report.h"

namespace ptx2amd::sim {

/// One thread's access, as the checker sees it.
struct Event {
  Access::Kind kind;
  unsigned bytes;
  u64 alignment = 1;
  unsigned elementBytes = 4;
  u64 usedElements = ~u64(0);
  bool isStrong = false;
  const Probe *probe = nullptr;

  unsigned lane = 0;
  Space space = Space::Global;
  u64 address = 0; // An offset, unless it is global.
  const Region *region = nullptr;
  i64 inVariable = 0;
  bool isDiscarded = false; // A load that only stands for one in a branch that the thread does not take.
  std::array<std::byte, 32> data{};

  bool hasVariable() const { return probe && !probe->name.empty(); }
  std::string describe() const { return describeAccess(kind, bytes); }

  void setFlatAddress(u64 flat) {
    u64 aperture = flat & ~lowBits(32);
    space = aperture == sharedAperture ? Space::Lds : aperture == privateAperture ? Space::Scratch : Space::Global;
    address = space == Space::Global ? flat : u32(flat);
  }
};

} // namespace ptx2amd::sim
