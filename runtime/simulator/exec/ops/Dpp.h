// Data-parallel primitives: an instruction's first source comes from another lane.
#pragma once

#include "isa/Instruction.h"

namespace ptx2amd::sim {

class Decoder;

struct Dpp {
  std::array<u8, maxLanes> sourceLane;
  LaneMask hasSource = 0;
  LaneMask enabled = ~LaneMask(0); // By row_mask and bank_mask.
  bool zeroesInvalid = false;      // Otherwise a lane with no valid source is not written.
  bool readsInactive = false;

  /// Takes the DPP modifiers, if there are any.
  static std::shared_ptr<const Dpp> decode(Decoder &decoder);
  /// Gathers the source into `rows`, and returns the lanes that the instruction writes.
  LaneMask permute(const Wave &wave, const Operand &source, u32 *rows) const;
};

} // namespace ptx2amd::sim
