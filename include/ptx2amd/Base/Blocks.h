// The blocks that a kernel is specialised for.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace ptx2amd {

inline uint64_t volume(std::span<const uint32_t, 3> size) { return uint64_t(size[0]) * size[1] * size[2]; }

/// At most one of the two sizes is set. With neither, the code takes any block that the PTX allows.
struct Blocks {
  std::array<uint32_t, 3> shape{}; ///< Only this one.
  uint32_t wholeWarps = 0;         ///< Those of up to this many threads whose width is a multiple of 32.
  bool insists = false;            ///< Code for any block will not do instead.

  bool operator==(const Blocks &) const = default;
};

} // namespace ptx2amd
