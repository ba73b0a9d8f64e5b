// The probes of a code object; see ABI/Probes.h.
#pragma once

#include "Wave.h"
#include "ptx2amd/Base/ABI/Probes.h"

#include <unordered_map>
#include <vector>

namespace ptx2amd::sim {

using abi::ProbeKind;

struct Probe {
  struct Registers {
    unsigned first = 0, count = 0;
  };

  ProbeKind kind;
  std::array<u64, abi::AccessNumberCount> numbers{};
  std::array<Registers, 3> operands;
  std::string name;

  /// One word of an operand in one lane. What the record leaves out is 0.
  u32 word(const Wave &wave, unsigned lane, unsigned operand, unsigned index = 0) const {
    return index < operands[operand].count ? wave.vgpr(operands[operand].first + index)[lane] : 0;
  }
  u64 value(const Wave &wave, unsigned lane, unsigned operand) const {
    return word(wave, lane, operand) | u64(word(wave, lane, operand, 1)) << 32;
  }
  bool fitsIn(unsigned vectorRegisters) const;
  /// A variable's name in the source, without the function that it belongs to.
  std::string variableName() const;
};

class Probes {
public:
  /// Records that make no sense are left out.
  void read(std::string_view section, u64 base);
  const Probe *at(u64 address) const;
  bool has(ProbeKind kind) const { return kinds >> unsigned(kind) & 1; }

private:
  std::unordered_map<u64, Probe> byAddress;
  u32 kinds = 0;
};

/// The %ctaid of the block whose wave is at a probe of the kind Seat.
std::array<u32, 3> seatOf(const Wave &wave);

/// Thrown at a probe of the kind Abort. The scheduler notes the place, and lets the wave go on to its end.
struct Aborted {};

} // namespace ptx2amd::sim
