// Sizes as the command line spells them.
#pragma once

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <array>
#include <optional>
#include <vector>

namespace ptx2amd::tool {

/// Numbers between commas or x's.
inline std::optional<std::vector<uint64_t>> parseShape(llvm::StringRef text) {
  std::vector<uint64_t> shape;
  for (llvm::StringRef side : llvm::split(text, text.contains(',') ? ',' : 'x'))
    if (side.getAsInteger(10, shape.emplace_back()))
      return std::nullopt;
  return shape;
}

/// X, X,Y or X,Y,Z.
inline std::optional<std::array<uint32_t, 3>> parseSides(llvm::StringRef text) {
  auto shape = parseShape(text);
  if (!shape || shape->size() > 3 || *llvm::max_element(*shape) > UINT32_MAX)
    return std::nullopt;
  std::array<uint32_t, 3> sides{1, 1, 1};
  llvm::copy(*shape, sides.begin());
  return sides;
}

} // namespace ptx2amd::tool
