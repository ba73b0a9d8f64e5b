// f32 additions on bits, whose treatment of subnormals does not depend on the kernel's floating-point mode.
#pragma once

#include <stdint.h>

namespace ptx2amd::device {

constexpr uint32_t signBit = 0x80000000, exponentBits = 0x7f800000;

inline float floatOf(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t bitsOf(float value) { return __builtin_bit_cast(uint32_t, value); }

inline uint32_t flushed(uint32_t bits) { return bits & exponentBits ? bits : bits & signBit; }

/// NVIDIA's one NaN in place of any.
inline uint32_t canonical(uint32_t bits) { return (bits & ~signBit) > exponentBits ? ~signBit : bits; }

inline uint32_t addFlushing(uint32_t a, uint32_t b) {
  return canonical(flushed(bitsOf(floatOf(flushed(a)) + floatOf(flushed(b)))));
}

inline double widened(uint32_t bits) {
  if (bits & exponentBits)
    return floatOf(bits);
  return double(bits & ~signBit) * (bits & signBit ? -0x1p-149 : 0x1p-149);
}

/// A double has enough bits that rounding twice does no harm.
inline uint32_t addKeeping(uint32_t a, uint32_t b) {
  double sum = widened(a) + widened(b), size = __builtin_fabs(sum);
  return size < 0x1p-126 ? (__builtin_signbit(sum) ? signBit : 0) | uint32_t(size * 0x1p149)
                         : canonical(bitsOf(float(sum)));
}

} // namespace ptx2amd::device
