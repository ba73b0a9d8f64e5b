// Vector conversions. The frame widens and narrows f16, so some of these only pass a value on.
#include "Saturate.h"
#include "VectorOp.h"
#include "isa/Decoder.h"
#include "isa/SmallFloat.h"

#include <cmath>

namespace ptx2amd::sim {
namespace {

template <class To, class From> To convert(From x) { return To(x); }
template <class To, class From> To toInteger(From x) { return saturate<To>(x); }
template <unsigned byte> float fromByte(u32 x) { return u8(x >> 8 * byte); }

template <class To, class From> To toNormalised(From x) {
  double limit = std::numeric_limits<To>::max();
  return saturate<To>(std::max(std::nearbyint(x * limit), -limit));
}

template <auto f, class From> u32 packTwo(From a, From b) { return u16(f(a)) | u32(u16(f(b))) << 16; }
template <const FloatFormat &format, Rounding rounding> u16 narrow(float x) { return format.encode(x, rounding); }

template <bool bf8> float fromFloat8(u16 x, Immediate fnuz) { return float8Format(bf8, fnuz).decode(u8(x)); }
template <bool bf8> u64 fromFloat8Pair(u16 x, Immediate fnuz) {
  return bitsOfFloat(fromFloat8<bf8>(x, fnuz)) | u64(bitsOfFloat(fromFloat8<bf8>(x >> 8, fnuz))) << 32;
}
template <bool bf8> u16 toFloat8Pair(float a, float b, Immediate fnuz) {
  FloatFormat format = float8Format(bf8, fnuz);
  return format.encode(a) | format.encode(b) << 8;
}

u32 insertAsByte(float x, u32 place, u32 word) {
  unsigned shift = 8 * (place & 3);
  return (word & ~(0xffu << shift)) | u32(saturate<u8>(std::nearbyint(x))) << shift;
}

} // namespace

u32 usesFnuzFloat8(Decoder &decoder) { return decoder.arch.hasFnuzFloat8(); }

void addConversions(VectorTable &table) {
  using enum Rounding;
  table.add({
      {"cvt_f32_i32", simd<convert<float, i32>>()},
      {"cvt_f32_u32", simd<convert<float, u32>>()},
      {"cvt_f64_i32", simd<convert<double, i32>>()},
      {"cvt_f64_u32", simd<convert<double, u32>>()},
      {"cvt_f16_i16", perLane<convert<double, i16>>().onHalves()},
      {"cvt_f16_u16", perLane<convert<double, u16>>().onHalves()},
      {"cvt_f32_f64", simd<convert<float, double>>()},
      {"cvt_f64_f32", simd<convert<double, float>>()},
      {"cvt_f16_f32", simd<[](float x) { return HalfAsFloat{x}; }>()},
      {"cvt_f32_f16 cvt_hi_f32_f16", simd<[](HalfAsFloat x) { return x.value; }>()},
      {"cvt_f32_bf16", perLane<[](Bits16 x) { return u32(x) << 16; }>()},
      {"cvt_i32_f32", simd<toInteger<i32, float>>()},
      {"cvt_u32_f32", simd<toInteger<u32, float>>()},
      {"cvt_i32_f64", simd<toInteger<i32, double>>()},
      {"cvt_u32_f64", perLane<toInteger<u32, double>>()},
      {"cvt_i16_f16", perLane<toInteger<i16, double>>().onHalves()},
      {"cvt_u16_f16", perLane<toInteger<u16, double>>().onHalves()},
      {"cvt_flr_i32_f32 cvt_floor_i32_f32", perLane<[](float x) { return saturate<i32>(std::floor(x)); }>()},
      {"cvt_rpi_i32_f32 cvt_nearest_i32_f32", perLane<[](float x) { return saturate<i32>(std::floor(x + 0.5f)); }>()},
      {"cvt_i32_i16", perLane<convert<i32, i16>>()},
      {"cvt_u32_u16", perLane<convert<u32, u16>>()},
      {"cvt_f32_ubyte0", simd<fromByte<0>>()},
      {"cvt_f32_ubyte1", simd<fromByte<1>>()},
      {"cvt_f32_ubyte2", simd<fromByte<2>>()},
      {"cvt_f32_ubyte3", simd<fromByte<3>>()},
      {"cvt_off_f32_i4", perLane<[](u32 x) { return float(signExtend(x, 4)) / 16; }>()},
      {"cvt_norm_i16_f16", perLane<toNormalised<i16, double>>().onHalves()},
      {"cvt_norm_u16_f16", perLane<toNormalised<u16, double>>().onHalves()},
      {"cvt_pkrtz_f16_f32 cvt_pk_rtz_f16_f32", perLane<packTwo<narrow<halfFormat, Zero>, float>>()},
      {"cvt_pk_f16_f32", perLane<packTwo<narrow<halfFormat, Nearest>, float>>()},
      {"cvt_pk_bf16_f32", perLane<packTwo<narrow<bfloatFormat, Nearest>, float>>()},
      {"cvt_pk_i16_i32", perLane<packTwo<toInteger<i16, i32>, i32>>()},
      {"cvt_pk_u16_u32", perLane<packTwo<toInteger<u16, u32>, u32>>()},
      {"cvt_pk_i16_f32", perLane<packTwo<toInteger<i16, float>, float>>()},
      {"cvt_pk_u16_f32", perLane<packTwo<toInteger<u16, float>, float>>()},
      {"cvt_pknorm_i16_f32 cvt_pk_norm_i16_f32", perLane<packTwo<toNormalised<i16, float>, float>>()},
      {"cvt_pknorm_u16_f32 cvt_pk_norm_u16_f32", perLane<packTwo<toNormalised<u16, float>, float>>()},
      {"cvt_pknorm_i16_f16 cvt_pk_norm_i16_f16", perLane<packTwo<toNormalised<i16, double>, double>>().onHalves()},
      {"cvt_pknorm_u16_f16 cvt_pk_norm_u16_f16", perLane<packTwo<toNormalised<u16, double>, double>>().onHalves()},
      {"cvt_pk_u8_f32", perLane<insertAsByte>()},
      {"cvt_f32_fp8", perLane<fromFloat8<false>>().taking(usesFnuzFloat8)},
      {"cvt_f32_bf8", perLane<fromFloat8<true>>().taking(usesFnuzFloat8)},
      {"cvt_pk_f32_fp8", perLane<fromFloat8Pair<false>>().taking(usesFnuzFloat8)},
      {"cvt_pk_f32_bf8", perLane<fromFloat8Pair<true>>().taking(usesFnuzFloat8)},
      {"cvt_pk_fp8_f32", perLane<toFloat8Pair<false>>().taking(usesFnuzFloat8)},
      {"cvt_pk_bf8_f32", perLane<toFloat8Pair<true>>().taking(usesFnuzFloat8)},
  });
}

} // namespace ptx2amd::sim
