// Vector floating-point arithmetic. The host's rounding mode is the wave's while these run.
#include "VectorOp.h"
#include "isa/Decoder.h"
#include "isa/SmallFloat.h"

#include <cmath>

namespace ptx2amd::sim {
namespace {

#if defined(__x86_64__)
using Quad = __float128;
#else
using Quad = long double;
#endif

template <class T> using Wider = std::conditional_t<sizeof(T) == 4, double, Quad>;
template <class T> using Limits = std::numeric_limits<T>;

template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T subtractReversed(T a, T b) { return b - a; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T fused(T a, T b, T c) { return std::fma(a, b, c); }
template <class T> T roundDown(T a) { return std::floor(a); }
template <class T> T roundUp(T a) { return std::ceil(a); }
template <class T> T truncate(T a) { return std::trunc(a); }
template <class T> T roundToEven(T a) { return std::nearbyint(a); }
double scale(double a, i32 exponent) { return std::ldexp(a, exponent); }
/// For f16 and f32, whose every product with a power of two is exact in f64 or far out of their range.
template <class T, class N> T scaleNarrow(T a, N exponent) {
  return a * std::bit_cast<double>(u64(FloatBits<double>::bias + std::min(std::max<int>(exponent, -400), 400))
                                   << FloatBits<double>::fractionBits);
}

/// In f64 it is exact, or rounds harmlessly.
float fusedHalves(float a, float b, float c) { return shortenForHalf(fused<double>(a, b, c)); }

float unfused(float a, float b, float c) { return flushed(a * b) + c; }
Half unfusedHalf(Half a, Half b, Half c) {
  auto flush = [](double x) { return std::abs(x) < 0x1p-14 ? std::copysign(0, x) : x; };
  auto round = [&](double x) { return flush(halfToDouble(toHalf(x))); };
  return {round(round(flush(a) * flush(b)) + flush(c))};
}
float multiplyLegacy(float a, float b) { return a == 0 || b == 0 ? 0 : a * b; }
float fusedLegacy(float a, float b, float c) { return a == 0 || b == 0 ? c : std::fma(a, b, c); }

template <class T, int digits = Limits<T>::digits> T fraction(T a) {
  T belowOne = 1 - T(1) / T(u64(1) << digits), result = a - std::floor(a);
  return result > belowOne ? belowOne : result;
}

template <class T> T significandOf(T a) {
  int exponent;
  return std::frexp(a, &exponent);
}
template <class R, class T> R exponentOf(T a) {
  int exponent = 0;
  if (std::isfinite(a))
    std::frexp(a, &exponent);
  return exponent;
}

/// Before gfx12, and in IEEE mode, a signalling NaN wins.
template <bool greater, class T> SIM_INLINE T pick(T a, T b, Immediate ieeeMode) {
  if (ieeeMode && (isSignalling(a) || isSignalling(b)))
    return quieted(isSignalling(a) ? a : b);
  return pickNumber<greater>(a, b);
}
u32 ieeeModeOf(Decoder &decoder) { return decoder.context.ieeeMode; }

template <bool first, bool second, class T> SIM_INLINE T pickTwice(T a, T b, T c, Immediate ieeeMode) {
  return pick<second>(pick<first>(a, b, ieeeMode), c, ieeeMode);
}

template <class T> T median(T a, T b, T c, Immediate ieeeMode) {
  if (isNan(a) || isNan(b) || isNan(c))
    return pickTwice<false, false>(a, b, c, ieeeMode);
  T top = pickTwice<true, true>(a, b, c, ieeeMode);
  return top == a ? pickNumber<true>(b, c) : top == b ? pickNumber<true>(a, c) : pickNumber<true>(a, b);
}

template <bool greater, class T> T pickOrNan(T a, T b) {
  return isNan(a) || isNan(b) ? quieted(isNan(a) && (isSignalling(a) || !isSignalling(b)) ? a : b)
                              : pickNumber<greater>(a, b);
}
template <bool first, bool second, class T> T pickOrNanTwice(T a, T b, T c) {
  return pickOrNan<second>(pickOrNan<first>(a, b), c);
}

// Division is div_scale on both operands, Newton steps, div_fmas and div_fixup. With AMD's published pseudocode for
// them, LLVM's sequence would not divide. These have the thresholds of AMD's own simulator, rocjitsu.
template <class T> constexpr T divisionScale = sizeof(T) == 4 ? 0x1p64 : 0x1p128;

template <class T> Flagged<T> scaleForDivision(T x, T denominator, T numerator) {
  constexpr int largestGap = sizeof(T) == 4 ? 96 : 768, tinyExponent = sizeof(T) == 4 ? 24 : 53;
  int below = exponentField(denominator), gap = exponentField(numerator) - below;
  bool isLarge = gap >= largestGap, isSmall = gap <= -largestGap;
  if (numerator == 0 || denominator == 0)
    return {Limits<T>::quiet_NaN(), isLarge || isSmall};
  T larger = x * divisionScale<T>, smaller = x / divisionScale<T>;
  if (isLarge)
    return {x == denominator ? larger : x, true};
  if (below >= 2 * FloatBits<T>::bias - 1)
    return {isSmall && x != denominator ? x : smaller, isSmall};
  if (isSmall)
    return {x == denominator ? x : larger, true};
  return {!below || exponentField(numerator) <= tinyExponent ? larger : x, false};
}

template <class T> T fusedAndUnscaled(T a, T b, T c, bool wasScaled) {
  if (!wasScaled)
    return std::fma(a, b, c);
  T factor = exponentField(c) > FloatBits<T>::bias ? divisionScale<T> : 1 / divisionScale<T>;
  // Scaling is exact unless the result is subnormal, when it must not be rounded before the scale.
  if (T result = std::fma(a, b, c) * factor; std::abs(result) > Limits<T>::min())
    return result;
  return T((Wider<T>(a) * b + c) * factor);
}

template <class T> T fixUpDivision(T quotient, T denominator, T numerator) {
  constexpr int smallestGap = sizeof(T) == 4 ? -150 : -1075;
  if (isNan(numerator) || isNan(denominator))
    return quieted(isNan(numerator) ? numerator : denominator);
  if (numerator == 0 || denominator == 0 || std::isinf(numerator) || std::isinf(denominator))
    return numerator / denominator;
  T sign = isNegative(numerator) != isNegative(denominator) ? -1 : 1;
  if (exponentField(numerator) - exponentField(denominator) < smallestGap)
    return std::copysign(T(0), sign);
  return std::copysign(std::isfinite(quotient) ? quotient : Limits<T>::infinity(), sign);
}

/// The worst that a hardware approximation may give: for f32, the farther of the true value's two neighbours.
template <class T> T worstRounding(double exact) {
  T nearest = exact;
  if (!std::isnormal(nearest))
    return nearest;
  if constexpr (sizeof(T) == 8) {
    // f64 approximations are documented as 2^29 units in the last place.
    u64 bits = bitsOfFloat(nearest);
    return bits & lowBits(FloatBits<T>::fractionBits) ? std::bit_cast<T>((bits & ~lowBits(29)) | (~bits & lowBits(29)))
                                                      : nearest;
  } else {
    return nearest == exact ? nearest : std::nextafter(nearest, exact > nearest ? INFINITY : -INFINITY);
  }
}

double reciprocal(double x) { return 1 / x; }
double squareRoot(double x) { return std::sqrt(x); }
double reciprocalRoot(double x) { return 1 / std::sqrt(x); }
double powerOfTwo(double x) { return std::exp2(x); }
double binaryLog(double x) { return std::log2(x); }

/// The argument is in turns.
double sine(double turns) {
  double reduced = turns == 0 ? turns : turns - std::nearbyint(turns);
  if (std::abs(reduced) > 0.25)
    reduced = std::copysign(0.5, reduced) - reduced;
  return turns != 0 && reduced == 0 ? 0 : std::sin(2 * M_PI * reduced);
}
double cosine(double turns) { return sine(0.25 - std::abs(turns - std::nearbyint(turns))); }

template <auto f, class T> VectorOp approximation() {
  return settings().worstApproximations ? perLane<[](T x) { return worstRounding<T>(f(x)); }>()
                                        : simd<[](T x) { return T(f(x)); }>();
}

template <auto f, bool hasDouble = false>
void addApproximation(VectorTable &table, const std::string &name, unsigned traits) {
  traits |= VectorOp::RoundsToNearest;
  table.add(
      {{name + "_f16", perLane<f>().onHalves().with(traits)}, {name + "_f32", approximation<f, float>().with(traits)}});
  if constexpr (hasDouble)
    table.add({{name + "_f64", approximation<f, double>().with(traits)}});
}

/// 53 bits of 2/pi, for the reduction of large angles.
double twoOverPiSegment(double x, u32 segment) {
  static constexpr u64 bits[] = {0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
                                 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
                                 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
                                 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
                                 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  int shift = (segment & 31) * 53 + std::max(exponentField(x) - 1077, 0);
  u64 window = 0;
  for (unsigned bit = shift; bit < shift + 53u; ++bit)
    window = window << 1 | (bit < 1201 && bitField(bits[bit / 64], 63 - bit % 64, 1));
  return std::ldexp(double(window), -53 - shift + (exponentField(x) >= 1968 ? 128 : 0));
}

/// Adds the f32, f64 and f16 forms of each name.
void addFormats(VectorTable &table, std::string_view names, const VectorOp &single, const VectorOp &wide,
                unsigned traits = 0) {
  while (!names.empty()) {
    std::string name(takeWord(names));
    table.add({{name + "_f32", single.with(traits)},
               {name + "_f64", wide.with(traits)},
               {name + "_f16", wide.onHalves().with(traits)}});
  }
}

template <bool first, bool second>
void addDoublePicks(VectorTable &table, std::string_view numbers, std::string_view nans) {
  addFormats(table, numbers, simd<pickTwice<first, second, float>>().taking(ieeeModeOf),
             perLane<pickTwice<first, second, double>>().taking(ieeeModeOf));
  addFormats(table, nans, perLane<pickOrNanTwice<first, second, float>>(),
             perLane<pickOrNanTwice<first, second, double>>());
}

void addPicks(VectorTable &table) {
  addFormats(table, "min min_num", simd<pick<false, float>>().taking(ieeeModeOf),
             simd<pick<false, double>>().taking(ieeeModeOf));
  addFormats(table, "max max_num", simd<pick<true, float>>().taking(ieeeModeOf),
             simd<pick<true, double>>().taking(ieeeModeOf));
  addFormats(table, "med3 med3_num", simd<median<float>>().taking(ieeeModeOf),
             perLane<median<double>>().taking(ieeeModeOf));
  addFormats(table, "minimum", perLane<pickOrNan<false, float>>(), perLane<pickOrNan<false, double>>());
  addFormats(table, "maximum", perLane<pickOrNan<true, float>>(), perLane<pickOrNan<true, double>>());
  addDoublePicks<false, false>(table, "min3 min3_num", "minimum3");
  addDoublePicks<true, true>(table, "max3 max3_num", "maximum3");
  addDoublePicks<false, true>(table, "minmax minmax_num", "minimummaximum");
  addDoublePicks<true, false>(table, "maxmin maxmin_num", "maximumminimum");
}

} // namespace

void addFloatOps(VectorTable &table) {
  using enum VectorOp::Trait;
  // The first row with a name stands, so these f16 forms come before the regular ones.
  table.add({
      {"add_f16", simd<add<float>>().onHalvesAsFloats()},
      {"sub_f16", simd<subtract<float>>().onHalvesAsFloats()},
      {"mul_f16", simd<multiply<float>>().onHalvesAsFloats()},
      {"fma_f16 fmaak_f16 fmamk_f16", simd<fusedHalves>().onHalvesAsFloats()},
      {"fmac_f16", simd<fusedHalves>().onHalvesAsFloats().with(Accumulates)},
      {"ldexp_f16", perLane<scaleNarrow<double, i16>>().onHalves()},
      {"fract_f16", perLane<fraction<double, 11>>().onHalves()},
      {"frexp_exp_i16_f16", perLane<exponentOf<i16, double>>().onHalves()},
      {"frexp_exp_i32_f32", perLane<exponentOf<i32, float>>()},
      {"frexp_exp_i32_f64", perLane<exponentOf<i32, double>>()},
      {"mad_f32 madak_f32 madmk_f32 mad_mix_f32", perLane<unfused>().with(FlushesDenormals)},
      {"mac_f32", perLane<unfused>().with(FlushesDenormals | Accumulates)},
      {"mad_f16 madak_f16 madmk_f16", perLane<unfusedHalf>()},
      {"mac_f16", perLane<unfusedHalf>().with(Accumulates | KeepsOtherHalf)},
      {"mad_legacy_f16", perLane<unfusedHalf>().with(ZeroesOtherHalf)},
      {"fma_legacy_f16", simd<fused<double>>().onHalves().with(ZeroesOtherHalf)},
      {"div_fixup_legacy_f16", perLane<fixUpDivision<double>>().onHalves().with(ZeroesOtherHalf)},
      {"mul_legacy_f32 mul_dx9_zero_f32", perLane<multiplyLegacy>()},
      {"fma_legacy_f32 fma_dx9_zero_f32", perLane<fusedLegacy>()},
      {"fmac_legacy_f32 fmac_dx9_zero_f32", perLane<fusedLegacy>().with(Accumulates)},
      {"fma_mix_f32", simd<fused<float>>()},
      {"fma_mixlo_f16 fma_mixhi_f16", simd<[](float a, float b, float c) { return HalfAsFloat{fused(a, b, c)}; }>()},
      {"mad_mixlo_f16 mad_mixhi_f16",
       perLane<[](float a, float b, float c) { return HalfAsFloat{unfused(a, b, c)}; }>().with(FlushesDenormals)},
      {"trig_preop_f64", perLane<twoOverPiSegment>()},
  });
  addFormats(table, "add", simd<add<float>>(), simd<add<double>>());
  addFormats(table, "sub", simd<subtract<float>>(), simd<subtract<double>>());
  addFormats(table, "subrev", simd<subtractReversed<float>>(), perLane<subtractReversed<double>>());
  addFormats(table, "mul", simd<multiply<float>>(), simd<multiply<double>>());
  addFormats(table, "fma fmaak fmamk", simd<fused<float>>(), simd<fused<double>>());
  addFormats(table, "fmac", simd<fused<float>>(), simd<fused<double>>(), Accumulates);
  addFormats(table, "floor", simd<roundDown<float>>(), simd<roundDown<double>>());
  addFormats(table, "ceil", simd<roundUp<float>>(), simd<roundUp<double>>());
  addFormats(table, "trunc", simd<truncate<float>>(), simd<truncate<double>>());
  addFormats(table, "rndne", simd<roundToEven<float>>(), simd<roundToEven<double>>(), RoundsToNearest);
  addFormats(table, "fract", simd<fraction<float>>(), perLane<fraction<double>>());
  addFormats(table, "ldexp", simd<scaleNarrow<float, i32>>(), perLane<scale>());
  addFormats(table, "frexp_mant", perLane<significandOf<float>>(), perLane<significandOf<double>>());
  addFormats(table, "div_scale", simd<scaleForDivision<float>>(), simd<scaleForDivision<double>>());
  addFormats(table, "div_fmas", simd<fusedAndUnscaled<float>>(), simd<fusedAndUnscaled<double>>(), KeepsDenormalInputs);
  addFormats(table, "div_fixup", simd<fixUpDivision<float>>(), simd<fixUpDivision<double>>());
  addPicks(table);
  addApproximation<reciprocal, true>(table, "rcp", FlushesDenormals);
  addApproximation<reciprocal>(table, "rcp_iflag", FlushesDenormals);
  addApproximation<squareRoot, true>(table, "sqrt", FlushesDenormals);
  addApproximation<reciprocalRoot, true>(table, "rsq", FlushesDenormals);
  addApproximation<powerOfTwo>(table, "exp", FlushesDenormals);
  addApproximation<binaryLog>(table, "log", FlushesDenormals);
  addApproximation<sine>(table, "sin", 0);
  addApproximation<cosine>(table, "cos", 0);
}

} // namespace ptx2amd::sim
