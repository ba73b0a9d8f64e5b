// The meaning of a vector instruction is a function on one lane. Its parameter types say how operands are read.
#pragma once

#include "Lanes.h"
#include "OpTable.h"

namespace ptx2amd::sim {

class Decoder;

inline constexpr unsigned maxSources = 4;

/// A wrapper that gives a parameter or result an operand type other than its C++ type's own.
template <class T, Type t> struct As {
  static constexpr Type type = t;
  T value;

  operator T() const { return value; }
};

using Half = As<double, Type::F16>;
using HalfAsFloat = As<float, Type::F16AsF32>;
using Bits16 = As<u16, Type::Bits16>;
using Bits32 = As<u32, Type::Bits32>;
using Bits64 = As<u64, Type::Bits64>;
using HalfPair = As<u32, Type::HalfPair>;
using BFloatPair = As<u32, Type::BFloatPair>;
using ShortPair = As<u32, Type::ShortPair>;
using LaneId = As<u32, Type::LaneId>;
using Immediate = As<u32, Type::Immediate>;

/// A row has a word for each lane, and the high words of a 64-bit value follow its low ones. Only the first three
/// sources can be rows. `extra` is the source that is a `bool` or an Immediate. It returns the lanes' `bool` results or
/// flags.
using LaneLoop = LaneMask (*)(const u32 *a, const u32 *b, const u32 *c, u32 *result, u64 extra, size_t lanes);

inline constexpr unsigned maxRows = 3;

struct LaneRows {
  std::array<const u32 *, maxRows> sources;
  u32 *result;
  u64 extra;
  size_t lanes;
};

struct VectorOp {
  enum Trait : u16 {
    WritesFlag = 1 << 0,
    Accumulates = 1 << 1, // The destination is also the last source.
    KeepsDenormalInputs = 1 << 2,
    FlushesDenormals = 1 << 3, // f32 ones, whatever the mode.
    RoundsToNearest = 1 << 4,
    RoundsToZero = 1 << 5,
    KeepsOtherHalf = 1 << 6, // Even on gfx9.
    ZeroesOtherHalf = 1 << 7,
  };

  LaneLoop loop = nullptr;
  LaneLoop saturatingLoop = nullptr; // For an integer result with `clamp`.
  Type result = Type::None;
  std::array<Type, maxSources> sources{};
  u16 traits = 0;
  u32 (*immediate)(Decoder &) = nullptr;

  bool has(Trait trait) const { return traits & trait; }

  VectorOp with(unsigned more) const;
  VectorOp taking(u32 (*source)(Decoder &)) const;
  VectorOp saturating(const VectorOp &other) const;
  /// f16 arithmetic is done in f64, where it is exact or rounds harmlessly.
  VectorOp onHalves() const;
  /// The same for an f32 operation. A sum or product that is rounded to f32 on the way still gives the right f16.
  VectorOp onHalvesAsFloats() const;
};

template <class T> SIM_INLINE T loadLane(const u32 *row, size_t lane, size_t lanes) {
  if constexpr (std::is_class_v<T>)
    return {loadLane<decltype(T::value)>(row, lane, lanes)};
  else if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(row[lane] | u64(row[lanes + lane]) << 32);
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(row[lane]);
  else
    return T(row[lane]);
}

/// Returns the value's flag.
template <class T> SIM_INLINE bool storeLane(T value, u32 *row, size_t lane, size_t lanes) {
  if constexpr (std::is_class_v<T>) {
    storeLane(value.value, row, lane, lanes);
    if constexpr (isFlagged<T>)
      return value.flag;
  } else if constexpr (std::is_same_v<T, bool>) {
    return value;
  } else if constexpr (sizeof(T) == 8) {
    row[lane] = std::bit_cast<u64>(value);
    row[lanes + lane] = std::bit_cast<u64>(value) >> 32;
  } else if constexpr (sizeof(T) == 4) {
    row[lane] = std::bit_cast<u32>(value);
  } else {
    row[lane] = u16(value);
  }
  return false;
}

template <class T> SIM_INLINE T loadSource(const LaneRows &rows, size_t index, size_t first, size_t member) {
  if constexpr (std::is_same_v<T, bool>)
    return u32(rows.extra >> first) & memberBits[member];
  else if constexpr (std::is_same_v<T, Immediate>)
    return {u32(rows.extra)};
  else if constexpr (std::is_same_v<T, LaneId>)
    return {u32(first) + u32(member)};
  else
    return loadLane<T>(rows.sources[index], first + member, rows.lanes);
}

template <auto f, class Signature, class Indices> struct LoopsOver;

template <auto f, class R, class... A, size_t... index>
struct LoopsOver<f, R (*)(A...), std::index_sequence<index...>> {
  [[gnu::flatten]] SIM_INLINE static bool oneLane(const LaneRows &rows, size_t first, size_t member) {
    return storeLane(f(loadSource<A>(rows, index, first, member)...), rows.result, first + member, rows.lanes);
  }

  static LaneMask compact(const u32 *a, const u32 *b, const u32 *c, u32 *result, u64 extra, size_t lanes) {
    LaneRows rows{{a, b, c}, result, extra, lanes};
    LaneMask flags = 0;
    SIM_KEEP_SMALL
    for (size_t lane = 0; lane < rows.lanes; ++lane)
      flags |= LaneMask(oneLane(rows, lane & groupLanes, lane % groupLanes)) << lane;
    return flags;
  }

  SIM_NEEDS_AVX2 static LaneMask withAvx2(const u32 *a, const u32 *b, const u32 *c, u32 *result, u64 extra,
                                          size_t lanes) {
    LaneRows rows{{a, b, c}, result, extra, lanes};
    return lanesWhere(rows.lanes,
                      [&](size_t first, size_t member) SIM_INLINE_LAMBDA { return oneLane(rows, first, member); });
  }

  static constexpr VectorOp describe(LaneLoop loop) {
    return {loop, nullptr, typeOf<R>(), {typeOf<A>()...}, isFlagged<R> ? VectorOp::WritesFlag : 0};
  }
};

template <class R, class... A> std::index_sequence_for<A...> indicesOf(R (*)(A...));
template <auto f> using Loops = LoopsOver<f, decltype(+f), decltype(indicesOf(+f))>;

/// For meanings that are rare or call the C library.
template <auto f> VectorOp perLane() { return Loops<f>::describe(Loops<f>::compact); }
/// For common meanings: it adds a vectorised loop.
template <auto f> VectorOp simd() { return Loops<f>::describe(hostHasAvx2() ? Loops<f>::withAvx2 : Loops<f>::compact); }

/// Keyed by mnemonics without `v_` and the encoding's suffix.
using VectorTable = OpTable<VectorOp>;

void addIntegerOps(VectorTable &table);
void addBitOps(VectorTable &table);
void addFloatOps(VectorTable &table);
void addConversions(VectorTable &table);
void addComparisons(VectorTable &table);
void addDotProducts(VectorTable &table);

/// A source for `taking`.
u32 usesFnuzFloat8(Decoder &decoder);

} // namespace ptx2amd::sim
