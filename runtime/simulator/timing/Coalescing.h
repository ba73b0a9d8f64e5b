// How the lanes of one access share cache lines and banks of LDS.
#pragma once

#include "exec/Observer.h"

namespace ptx2amd::sim {

/// The distinct aligned units that some lanes touch, by number and in order. `bytes` is a power of two.
std::span<u64> unitsTouched(const Access &access, LaneMask lanes, unsigned bytes, std::vector<u64> &units);

/// Lanes are served in groups that could use each bank once. Different words of one bank then take turns.
struct BankUse {
  unsigned groups, conflicts;

  unsigned cycles() const { return groups + conflicts; }

  static BankUse of(const Wave &wave, const Access &access, LaneMask lanes);
  static BankUse of(const Wave &wave, LdsPlaces places, unsigned bytes, LaneMask lanes);
};

/// The most lanes that have one address.
unsigned mostRepeats(const Access &access, LaneMask lanes);

} // namespace ptx2amd::sim
