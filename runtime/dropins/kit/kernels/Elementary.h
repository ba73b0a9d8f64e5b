// Elementary functions of float and double for built-in kernels, which are built without libdevice. Each is within a
// few units in the last place.
#pragma once

#include "Device.h"

namespace ptx2amd::elementary {

// gcc may compile this for the host, and lacks clang's generic built-in functions.
DEVICE float rint(float x) { return __builtin_rintf(x); }
DEVICE double rint(double x) { return __builtin_rint(x); }
DEVICE float sqrt(float x) { return __builtin_sqrtf(x); }
DEVICE double sqrt(double x) { return __builtin_sqrt(x); }

template <typename T> struct Format;
template <> struct Format<float> {
  using Bits = int;
  static constexpr int fractionBits = 23, bias = 127;
};
template <> struct Format<double> {
  using Bits = long long;
  static constexpr int fractionBits = 52, bias = 1023;
};

template <typename T> inline constexpr T infinity = T(__builtin_inf());
/// Whole multiples of the first part are exact.
inline constexpr double ln2High = 0.693359375, ln2Low = -2.12194440054690582768e-4;

template <typename T> DEVICE T powerOfTwo(int n) {
  return __builtin_bit_cast(T, typename Format<T>::Bits(n + Format<T>::bias) << Format<T>::fractionBits);
}

/// e^x, as 2^n (1 + fraction).
template <typename T> struct Exponential {
  DEVICE explicit Exponential(T x) {
    constexpr T limit = Format<T>::bias;
    x = x < -limit ? -limit : x > limit ? limit : x;
    T whole = rint(x * T(1.44269504088896340736));
    T rest = x - whole * T(ln2High) - whole * T(ln2Low), series = 1;
#pragma unroll
    for (int k = sizeof(T) == 4 ? 7 : 13; k > 1; --k)
      series = 1 + series * (rest * T(1.0 / k));
    n = __builtin_isnan(x) ? 0 : int(whole);
    fraction = rest * series;
  }
  DEVICE T value() const { return (1 + fraction) * powerOfTwo<T>(n / 2) * powerOfTwo<T>(n - n / 2); }

  int n;
  T fraction;
};

template <typename T> DEVICE T exp(T x) { return Exponential<T>(x).value(); }

template <typename T> DEVICE T expm1(T x) {
  Exponential<T> power(x);
  return power.n ? power.value() - 1 : power.fraction;
}

template <typename T> DEVICE T logistic(T x) { return 1 / (1 + exp(-x)); }

template <typename T> DEVICE T tanh(T x) {
  T below = expm1(-2 * __builtin_elementwise_abs(x));
  return __builtin_elementwise_copysign(below / (2 + below), x);
}

template <typename T> DEVICE T log(T x) {
  using Bits = typename Format<T>::Bits;
  if (!(x > 0 && x < infinity<T>))
    return x == 0 ? -infinity<T> : x < 0 ? T(__builtin_nan("")) : x;
  int lift = x < T(1e-30) ? 64 : 0; // Makes a subnormal number normal.
  Bits bits = __builtin_bit_cast(Bits, x * powerOfTwo<T>(lift));
  Bits exponent = (bits - __builtin_bit_cast(Bits, T(0.70710678118654752440))) >> Format<T>::fractionBits;
  T near1 = __builtin_bit_cast(T, bits - (exponent << Format<T>::fractionBits));
  T ratio = (near1 - 1) / (near1 + 1), series = 0, whole = T(int(exponent) - lift);
#pragma unroll
  for (int k = sizeof(T) == 4 ? 9 : 21; k > 1; k -= 2)
    series = (series + T(2.0 / k)) * (ratio * ratio);
  return whole * T(ln2High) + (2 * ratio + (ratio * series + whole * T(ln2Low)));
}

template <typename T> struct Point {
  T sine, cosine;
};

/// The point on the unit circle after a small number of turns.
template <typename T> DEVICE Point<T> turned(T turns) {
  T quarters = rint(4 * turns), angle = (4 * turns - quarters) * T(1.57079632679489661923);
  T sine = 1, cosine = 1;
#pragma unroll
  for (int k = sizeof(T) == 4 ? 10 : 18; k > 0; k -= 2) {
    sine = 1 - sine * (angle * angle * T(1.0 / (k * (k + 1))));
    cosine = 1 - cosine * (angle * angle * T(1.0 / (k * (k - 1))));
  }
  Point<T> point = int(quarters) & 1 ? Point<T>{cosine, -sine * angle} : Point<T>{sine * angle, cosine};
  return int(quarters) & 2 ? Point<T>{-point.sine, -point.cosine} : point;
}

} // namespace ptx2amd::elementary
