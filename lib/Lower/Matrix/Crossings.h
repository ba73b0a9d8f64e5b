// Changes of layout that are noted first and made last, when it is known which of them are needed.
#pragma once

#include "Flow.h"
#include "Lanes.h"

#include <set>

namespace ptx2amd::matrix {

/// A change from the program's layout to a unit's, cut down to the digits that go between registers and lanes. Digits
/// are named by their place alone, so the same move serves the result of one product and an operand of the next.
struct Move {
  Layout from, to;
  Extent extent;
  friend auto operator<=>(const Move &, const Move &) = default;
};

/// Each input and output is a freeze that stands for a register.
struct Crossing {
  const Move *move;
  Words inputs, outputs;
};

class Crossings {
public:
  explicit Crossings(Lanes &lanes) : lanes(lanes) {}

  /// From the program's layout, `own`, to that of a unit.
  Words enter(WaveBuilder &b, const Words &words, const Layout &own, const Layout &ofUnit, Extent extent);
  /// The way back.
  Words leave(WaveBuilder &b, const Words &words, const Layout &own, const Layout &ofUnit, Extent extent);

  std::vector<Crossing> entries, exits;

private:
  Lanes &lanes;
  std::set<Move> moves;
};

} // namespace ptx2amd::matrix
