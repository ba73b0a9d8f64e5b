// Floating-point formats that the host does not have, and bit-level views of those that it does.
#pragma once

#include "Basics.h"

#include <limits>
#include <type_traits>

namespace ptx2amd::sim {

/// In the order of the MODE register's fields.
enum class Rounding : u8 { Nearest, Up, Down, Zero };

struct FloatFormat {
  enum class Specials : u8 {
    Ieee,
    NanOnly,   // No infinity; all ones is NaN.
    NanAtZero, // No infinity and no negative zero, whose bits are NaN.
  };

  unsigned exponentBits, fractionBits;
  int bias;
  Specials specials = Specials::Ieee;

  double decode(u32 bits) const;
  /// With `saturate`, a finite value that is too large becomes the largest one.
  u32 encode(double value, Rounding rounding = Rounding::Nearest, bool saturate = false) const;
};

inline constexpr FloatFormat halfFormat{5, 10, 15}, bfloatFormat{8, 7, 127};

/// AMD's fp8 (e4m3) or bf8 (e5m2), in gfx942's FNUZ flavour or in OCP's.
constexpr FloatFormat float8Format(bool bf8, bool fnuz) {
  using enum FloatFormat::Specials;
  return bf8 ? FloatFormat{5, 2, 15 + fnuz, fnuz ? NanAtZero : Ieee}
             : FloatFormat{4, 3, 7 + fnuz, fnuz ? NanAtZero : NanOnly};
}

/// Both keep a signalling NaN as it is, and have no branches, so that loops over them vectorise.
inline float halfToFloat(u16 half) {
  u32 magnitude = u32(half & 0x7fff) << 13;
  u32 normal = magnitude + ((half & 0x7c00) == 0x7c00 ? 224 << 23 : 112 << 23);
  u32 subnormal = std::bit_cast<u32>(float(half & 0x3ff) * 0x1p-24f);
  return std::bit_cast<float>((half & 0x7c00 ? normal : subnormal) | u32(half & 0x8000) << 16);
}
inline double halfToDouble(u16 half) {
  u32 single = std::bit_cast<u32>(halfToFloat(half));
  u32 exponent = half & 0x7c00;
  u32 rebias = exponent == 0x7c00 ? 1792 << 20 : half & 0x7fff ? 896 << 20 : 0;
  return std::bit_cast<double>(u64((((single & 0x7fffffff) >> 3) + rebias) | (single & 0x80000000)) << 32);
}

/// halfFormat.encode for the default mode, again without branches.
inline u16 toHalf(float value) {
  u32 bits = std::bit_cast<u32>(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
  u32 normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  u32 subnormal = std::bit_cast<u32>(std::bit_cast<float>(magnitude) + 0.5f) - std::bit_cast<u32>(0.5f);
  u32 payload = magnitude >> 13 & 0x3ff;
  u32 special = 0x7c00 | (magnitude <= 0x7f800000 ? 0 : payload ? payload : 0x200);
  return sign | (magnitude >= 0x47800000 ? special : magnitude < 0x38800000 ? subnormal : normal);
}

/// A float that rounds to the same f16 as `value` does, in every mode.
inline float shortenForHalf(double value) {
  // The low word only matters in whether any bit is set, so folding it into the float's last bit loses nothing.
  u64 bits = std::bit_cast<u64>(value);
  u32 top = bits >> 32, magnitude = top & 0x7fffffff, sticky = u32(bits) != 0;
  u32 large = magnitude < 0x7ff00000 ? 0x7f7fffff : 0x7f800000 | (magnitude & 0xfffff) << 3 | sticky;
  u32 small = magnitude | sticky ? 0x00800000 : 0, normal = (magnitude - (896 << 20)) << 3 | sticky;
  return std::bit_cast<float>((top & 0x80000000) | (magnitude >= 0x47f00000  ? large
                                                    : magnitude < 0x38100000 ? small
                                                                             : normal));
}
inline u16 toHalf(double value) { return toHalf(shortenForHalf(value)); }

inline float bfloatToFloat(u16 bits) { return std::bit_cast<float>(u32(bits) << 16); }

template <class T> struct FloatBits {
  using Int = std::conditional_t<sizeof(T) == 4, u32, u64>;
  static constexpr unsigned fractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr Int sign = Int(1) << (8 * sizeof(T) - 1);
  static constexpr Int quiet = Int(1) << (fractionBits - 1);
};

template <class T> auto bitsOfFloat(T x) { return std::bit_cast<typename FloatBits<T>::Int>(x); }
// NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
template <class T> bool isNan(T x) { return x != x; }
template <class T> bool isNegative(T x) { return bitsOfFloat(x) & FloatBits<T>::sign; }
template <class T> bool isSignalling(T x) { return isNan(x) && !(bitsOfFloat(x) & FloatBits<T>::quiet); }
template <class T> T quieted(T x) { return std::bit_cast<T>(bitsOfFloat(x) | FloatBits<T>::quiet); }
template <class T> int exponentField(T x) {
  return (bitsOfFloat(x) & ~FloatBits<T>::sign) >> FloatBits<T>::fractionBits;
}
template <class T> T flushed(T x) {
  return exponentField(x) ? x : std::bit_cast<T>(bitsOfFloat(x) & FloatBits<T>::sign);
}

/// The lesser or greater of two numbers, where -0 is below +0 and a NaN loses to a number.
template <bool greater, class T> T pickNumber(T a, T b) {
  bool aIsLess = (a < b) | ((a == b) & isNegative(a));
  T number = aIsLess != greater ? a : b;
  return isNan(a) ? isNan(b) ? quieted(a) : b : isNan(b) ? a : number;
}

} // namespace ptx2amd::sim
