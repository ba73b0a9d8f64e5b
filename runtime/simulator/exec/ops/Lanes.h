// Loops over the lanes of a wave, in a form that compilers vectorise.
#pragma once

#include "Basics.h"

#if defined(__x86_64__)
#define SIM_NEEDS_AVX2 [[gnu::target("avx2,fma,f16c,bmi,bmi2")]]
#else
#define SIM_NEEDS_AVX2
#endif
#define SIM_INLINE [[gnu::always_inline]] inline
#define SIM_INLINE_LAMBDA __attribute__((always_inline))

/// Lanes never depend on each other, even where a destination is also a source.
#if defined(__clang__)
#define SIM_INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave_count(4) unroll(disable)")
#define SIM_KEEP_SMALL _Pragma("clang loop vectorize(disable) interleave(disable) unroll(disable)")
#define SIM_SHORT_LOOP _Pragma("clang loop vectorize(assume_safety) interleave_count(2) unroll(disable)")
#define SIM_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define SIM_INDEPENDENT _Pragma("GCC ivdep")
#define SIM_KEEP_SMALL
#define SIM_SHORT_LOOP SIM_INDEPENDENT
#define SIM_UNROLLED _Pragma("GCC unroll 32")
#endif

namespace ptx2amd::sim {

inline bool hostHasAvx2() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#else
  return true;
#endif
}

template <auto f, class Signature = decltype(f)> struct Versions;
template <auto f, class R, class... A> struct Versions<f, R (*)(A...)> {
  static R portable(A... arguments) { return f(arguments...); }
  SIM_NEEDS_AVX2 static R withAvx2(A... arguments) { return f(arguments...); }
};

/// A SIM_INLINE function, compiled twice. This is the version for the host.
template <auto f> inline const auto vectorised = hostHasAvx2() ? Versions<f>::withAvx2 : Versions<f>::portable;

/// Lanes are taken in groups of this many, so that a vectorised loop over one is straight code.
inline constexpr size_t groupLanes = 32;

template <class Body> SIM_INLINE void forGroups(size_t lanes, Body body) {
  size_t first = 0;
  SIM_KEEP_SMALL
  do
    body(first);
  while ((first += groupLanes) < lanes);
}

template <class Body> SIM_INLINE void forLanes(size_t lanes, Body body) {
  forGroups(lanes, [&](size_t first) SIM_INLINE_LAMBDA {
    SIM_INDEPENDENT
    for (size_t member = 0; member < groupLanes; ++member)
      body(first + member);
  });
}

/// Room for a 64-bit value in each lane: a row of low words, then a row of high words.
struct alignas(32) LaneBuffer {
  u32 words[2 * maxLanes];
};

/// Each lane's bit within its group's part of a mask.
alignas(32) inline constexpr auto memberBits = [] {
  std::array<u32, groupLanes> bits{};
  for (unsigned member = 0; member < groupLanes; ++member)
    bits[member] = 1u << member;
  return bits;
}();

/// `body` also gets a word that is all ones if the lane is in the mask, and otherwise zero.
template <class Body> SIM_INLINE void forLanes(size_t lanes, LaneMask mask, Body body) {
  forGroups(lanes, [&](size_t first) SIM_INLINE_LAMBDA {
    u32 part = mask >> first;
    SIM_INDEPENDENT
    for (size_t member = 0; member < groupLanes; ++member)
      body(first + member, -u32((part & memberBits[member]) != 0));
  });
}

/// `test` gets the first lane of a group, and a place in it.
template <class Test> SIM_INLINE LaneMask lanesWhere(size_t lanes, Test test) {
  LaneMask mask = 0;
  forGroups(lanes, [&](size_t first) SIM_INLINE_LAMBDA {
    u32 part = 0;
    SIM_INDEPENDENT
    for (size_t member = 0; member < groupLanes; ++member)
      part |= -u32(test(first, member)) & memberBits[member];
    mask |= LaneMask(part) << first;
  });
  return mask;
}

SIM_INLINE void broadcast(u32 value, u32 *row, size_t lanes) {
  forLanes(lanes, [=](size_t lane) { row[lane] = value; });
}

SIM_INLINE void copyLanes(const u32 *from, u32 *to, LaneMask mask, size_t lanes) {
  if (mask == lowBits(lanes))
    forLanes(lanes, [=](size_t lane) { to[lane] = from[lane]; });
  else
    forLanes(lanes, mask, [=](size_t lane, u32 active) { to[lane] ^= (from[lane] ^ to[lane]) & active; });
}

SIM_INLINE void zeroOtherLanes(u32 *row, LaneMask kept, size_t lanes) {
  if (kept != lowBits(lanes))
    forLanes(lanes, kept, [=](size_t lane, u32 isKept) { row[lane] &= isKept; });
}

/// Gives each lane the word of its source lane. Returns the lanes whose source is readable.
SIM_INLINE LaneMask gatherLanes(const u32 *from, const u8 *sources, LaneMask readable, u32 *to, size_t lanes) {
  forGroups(lanes, [=](size_t first) SIM_INLINE_LAMBDA {
    SIM_UNROLLED
    for (size_t member = 0; member < groupLanes; ++member)
      to[first + member] = from[sources[first + member]];
  });
  if (readable == lowBits(lanes))
    return readable;
  return lanesWhere(lanes, [=, low = u32(readable), high = u32(readable >> groupLanes)](size_t first, size_t member) {
    u32 source = sources[first + member];
    return (source < groupLanes ? low : high) >> source % groupLanes & 1;
  });
}

/// The host has instructions for these two. Unlike halfToFloat and toHalf they quieten a signalling NaN, and the second
/// follows the host's rounding mode.
SIM_INLINE float widenOnHost(u16 half) { return std::bit_cast<_Float16>(half); }
SIM_INLINE u16 narrowOnHost(float value) { return std::bit_cast<u16>(_Float16(value)); }

} // namespace ptx2amd::sim
