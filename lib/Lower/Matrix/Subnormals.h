// gfx90a's MFMA on 16-bit floats flushes subnormal inputs and results. Its MFMA on f32 does not, at a quarter of the
// speed. Subnormals are common in f16, so those operands are scaled up instead wherever they can be.
#pragma once

#include "Lanes.h"

namespace ptx2amd::matrix {

bool flushesSubnormals(const Target &target, const Op &op);

/// Whether the 16-bit instruction may flush something of this tile of A or B, in any lane.
Value *mayBeFlushed(WaveBuilder &b, const Words &words, Element element);

inline constexpr double halfScale = 1024; ///< It makes every f16 normal.
inline constexpr double sumScale = halfScale * halfScale;

/// A tile as the 16-bit instruction takes it.
struct Scaled {
  Words words;
  Value *unusable; ///< In any lane.
};
Scaled scaleUp(WaveBuilder &b, const Words &words, Element element);

} // namespace ptx2amd::matrix
