// Dot products within a lane.
#include "Saturate.h"
#include "VectorOp.h"
#include "isa/Decoder.h"
#include "isa/SmallFloat.h"

namespace ptx2amd::sim {
namespace {

/// `signs` has a bit for each of the two operands whose elements are signed.
template <unsigned width, class Sum> SIM_INLINE Sum integerDot(u32 a, u32 b, u32 signs) {
  auto element = [](u32 word, unsigned first, u32 isSigned) -> Sum {
    i32 sign = isSigned << (width - 1);
    return (i32(word >> first & u32(lowBits(width))) ^ sign) - sign;
  };
  Sum sum = 0;
  for (unsigned first = 0; first < 32; first += width)
    sum += element(a, first, signs & 1) * element(b, first, signs >> 1 & 1);
  return sum;
}

template <unsigned width, class Sum, class In> Sum wrappingDot(In a, In b, Sum c, Immediate signs) {
  return integerDot<width, u32>(a, b, signs) + c;
}
template <unsigned width, class Sum, class In> Sum saturatingDot(In a, In b, Sum c, Immediate signs) {
  return saturate<Sum>(integerDot<width, i64>(a, b, signs) + c);
}

u32 signsOf(Decoder &decoder) {
  return contains(decoder.mnemonic, "_iu")    ? decoder.bitList("neg_lo").bits
         : contains(decoder.mnemonic, "_i32") ? 3
                                              : 0;
}

template <unsigned width, class Sum, class In = u32> VectorOp integerDotOp() {
  return simd<wrappingDot<width, Sum, In>>().saturating(perLane<saturatingDot<width, Sum, In>>()).taking(signsOf);
}

template <auto widen> SIM_INLINE double pairDot(u32 a, u32 b, double c) {
  return c + double(widen(a)) * widen(b) + double(widen(a >> 16)) * widen(b >> 16);
}

float halfDot(HalfPair a, HalfPair b, float c) { return pairDot<widenOnHost>(a, b, c); }
float bfloatDot(BFloatPair a, BFloatPair b, float c) { return pairDot<bfloatToFloat>(a, b, c); }

template <bool aIsBf8, bool bIsBf8> float float8Dot(u32 a, u32 b, float c) {
  double sum = c;
  for (unsigned first = 0; first < 32; first += 8)
    sum += float8Format(aIsBf8, /*fnuz=*/false).decode(u8(a >> first)) *
           float8Format(bIsBf8, /*fnuz=*/false).decode(u8(b >> first));
  return sum;
}

} // namespace

void addDotProducts(VectorTable &table) {
  using enum VectorOp::Trait;
  table.add({
      {"dot2_i32_i16", integerDotOp<16, i32, ShortPair>()},
      {"dot2_u32_u16", integerDotOp<16, u32, ShortPair>()},
      {"dot4_i32_i8 dot4_i32_iu8", integerDotOp<8, i32>()},
      {"dot4_u32_u8", integerDotOp<8, u32>()},
      {"dot8_i32_i4 dot8_i32_iu4", integerDotOp<4, i32>()},
      {"dot8_u32_u4", integerDotOp<4, u32>()},
      {"dot2c_i32_i16", integerDotOp<16, i32, ShortPair>().with(Accumulates)},
      {"dot4c_i32_i8", integerDotOp<8, i32>().with(Accumulates)},
      {"dot8c_i32_i4", integerDotOp<4, i32>().with(Accumulates)},
      {"dot2_f32_f16", simd<halfDot>()},
      {"dot2_f32_bf16", simd<bfloatDot>()},
      {"dot2c_f32_f16 dot2acc_f32_f16", simd<halfDot>().with(Accumulates)},
      {"dot2c_f32_bf16 dot2acc_f32_bf16", simd<bfloatDot>().with(Accumulates)},
      {"dot2_f16_f16", perLane<[](HalfPair a, HalfPair b, Half c) { return Half{pairDot<widenOnHost>(a, b, c)}; }>()},
      {"dot2_bf16_bf16", perLane<[](BFloatPair a, BFloatPair b, Bits16 c) -> u16 {
         return bfloatFormat.encode(pairDot<bfloatToFloat>(a, b, bfloatToFloat(c)));
       }>()},
      {"dot4_f32_fp8_fp8", perLane<float8Dot<false, false>>()},
      {"dot4_f32_fp8_bf8", perLane<float8Dot<false, true>>()},
      {"dot4_f32_bf8_fp8", perLane<float8Dot<true, false>>()},
      {"dot4_f32_bf8_bf8", perLane<float8Dot<true, true>>()},
  });
}

} // namespace ptx2amd::sim
