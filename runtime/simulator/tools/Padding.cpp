#include "Padding.h"

#include <algorithm>
#include <vector>

namespace ptx2amd::sim {
namespace {

/// That of float4. Structures that ask for more alignment than their members need, and pitches, ask for this or more.
constexpr u64 wideAlignment = 16;

/// Whether every element of an array of over-aligned structures, or every row of a pitched one, has these same gaps.
bool recur(std::span<const Gap> gaps, u64 size) {
  constexpr size_t mostInAnElement = 8;
  for (size_t count = 1; count <= mostInAnElement && count < gaps.size(); ++count) {
    u64 period = gaps[count].start - gaps[0].start;
    auto follows = [&](const Gap &later, const Gap &gap) {
      return later.start == gap.start + period && later.end == std::min(gap.end + period, size);
    };
    if (gaps[count - 1].end <= period && gaps[gaps.size() - count].start + period >= size &&
        std::equal(gaps.begin() + count, gaps.end(), gaps.begin(), follows))
      return period % wideAlignment == 0;
  }
  return false;
}

} // namespace

std::optional<Gap> findMissingData(std::span<const u8> widths, u64 address) {
  u64 size = widths.size(), widest = std::ranges::max(widths);
  // A small copy may be one over-aligned structure.
  if (widths[0] && (size == wideAlignment || size == 2 * wideAlignment))
    widest = size;
  std::vector<Gap> gaps;
  for (auto end = widths.begin(), start = end; (start = std::find(end, widths.end(), 0)) != widths.end();) {
    end = std::find_if(start, widths.end(), [](u8 width) { return width != 0; });
    Gap gap{u64(start - widths.begin()), u64(end - widths.begin())};
    // A compiler pads only up to the alignment of a member, which is no more than its width.
    u64 alignment = std::bit_ceil(gap.end - gap.start + 1);
    if (!gap.start || alignment > widest || (address + gap.end) % alignment)
      gaps.push_back(gap);
  }
  if (gaps.empty() || (gaps[0].start && recur(gaps, size)))
    return {};
  return gaps[0];
}

} // namespace ptx2amd::sim
