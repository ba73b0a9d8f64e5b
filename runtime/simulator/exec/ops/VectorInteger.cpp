// Vector integer arithmetic.
#include "IntegerMath.h"
#include "Saturate.h"
#include "VectorOp.h"

namespace ptx2amd::sim {
namespace {

template <class T> T add(T a, T b) { return u32(a) + u32(b); }
template <class T> T subtract(T a, T b) { return u32(a) - u32(b); }
template <class T> T subtractReversed(T a, T b) { return u32(b) - u32(a); }
template <class T> T addSaturated(T a, T b) { return saturate<T>(i64(a) + b); }
template <class T> T subtractSaturated(T a, T b) { return saturate<T>(i64(a) - b); }
template <class T> T subtractReversedSaturated(T a, T b) { return subtractSaturated(b, a); }
template <class R, class T> R multiplyAdd(T a, T b, R c) { return u32(a) * u32(b) + u32(c); }
template <class R, class T> R multiplyAddSaturated(T a, T b, R c) { return saturate<R>(i64(a) * b + c); }

template <class T> T least(T a, T b) { return a < b ? a : b; }
template <class T> T greatest(T a, T b) { return a < b ? b : a; }
template <class T> T least3(T a, T b, T c) { return least(least(a, b), c); }
template <class T> T greatest3(T a, T b, T c) { return greatest(greatest(a, b), c); }
template <class T> T leastThenGreatest(T a, T b, T c) { return greatest(least(a, b), c); }
template <class T> T greatestThenLeast(T a, T b, T c) { return least(greatest(a, b), c); }
template <class T> T median(T a, T b, T c) { return greatest(least(a, b), least(greatest(a, b), c)); }

template <class T> T low24(T x) { return T(u32(x) << 8) >> 8; }
template <class T> T multiply24(T a, T b) { return u32(low24(a)) * u32(low24(b)); }
template <class T> T multiply24High(T a, T b) { return i64(low24(a)) * low24(b) >> 32; }
template <class T> T multiplyAdd24(T a, T b, T c) { return multiplyAdd<T>(low24(a), low24(b), c); }
template <class T> T multiplyAdd24Saturated(T a, T b, T c) { return multiplyAddSaturated<T>(low24(a), low24(b), c); }
template <class T> T multiply24Saturated(T a, T b) { return multiplyAdd24Saturated<T>(a, b, 0); }

/// By words, which is how registers hold them.
SIM_INLINE Flagged<u64> addWide(u32 low, u32 high, u64 c) {
  Flagged<u32> bottom = addCarryOut(low, c), top = addWithCarry(high, c >> 32, bottom.flag);
  return {bottom.value | u64(top.value) << 32, top.flag};
}
Flagged<u64> multiplyAddWide(u32 a, u32 b, u64 c) { return addWide(a * b, multiplyHigh(a, b), c); }
/// The flag is the sign of the 65-bit sum.
Flagged<i64> multiplyAddWideSigned(i32 a, i32 b, i64 c) {
  i32 high = multiplyHighSigned(a, b);
  Flagged<u64> sum = addWide(u32(a) * b, high, c);
  return {i64(sum.value), sum.flag != ((high ^ i32(c >> 32)) < 0)};
}

template <auto f, u32 limit> Flagged<u32> clampOnCarry(u32 a, u32 b) {
  Flagged<u32> result = f(a, b);
  return {result.flag ? limit : result.value, result.flag};
}
Flagged<u32> subtractReversedBorrowOut(u32 a, u32 b) { return subtractBorrowOut(b, a); }

template <unsigned width, bool skipsZeros = false> u64 sumOfDifferences(u32 a, u32 b) {
  u64 sum = 0;
  for (unsigned first = 0; first < 32; first += width)
    if (u64 x = bitField(a, first, width), y = bitField(b, first, width); y || !skipsZeros)
      sum += x > y ? x - y : y - x;
  return sum;
}

template <auto differences, unsigned shift = 0> VectorOp sadOp() {
  return perLane<[](u32 a, u32 b, u32 c) { return u32(differences(a, b) << shift) + c; }>().saturating(
      perLane<[](u32 a, u32 b, u32 c) { return saturate<u32>((differences(a, b) << shift) + c); }>());
}

template <bool skipsZeros> u64 quadSad(u64 a, u32 b, u64 c) {
  u64 result = 0;
  for (unsigned i = 0; i < 4; ++i)
    result |= u64(u16(sumOfDifferences<8, skipsZeros>(a >> 8 * i, b) + (c >> 16 * i))) << 16 * i;
  return result;
}

u32 averageBytes(u32 a, u32 b, u32 rounding) {
  u32 result = 0;
  for (unsigned first = 0; first < 32; first += 8)
    result |= (bitField(a, first, 8) + bitField(b, first, 8) + bitField(rounding, first, 1)) / 2 << first;
  return result;
}

template <class T> void addOrderings(VectorTable &table, const std::string &suffix) {
  table.add({
      {"min" + suffix, simd<least<T>>()},
      {"max" + suffix, simd<greatest<T>>()},
      {"min3" + suffix, simd<least3<T>>()},
      {"max3" + suffix, simd<greatest3<T>>()},
      {"med3" + suffix, simd<median<T>>()},
      {"minmax" + suffix, perLane<leastThenGreatest<T>>()},
      {"maxmin" + suffix, perLane<greatestThenLeast<T>>()},
  });
}

template <class T> VectorOp addOp() {
  return simd<add<std::make_unsigned_t<T>>>().saturating(perLane<addSaturated<T>>());
}
template <class T> VectorOp subtractOp() {
  return simd<subtract<std::make_unsigned_t<T>>>().saturating(perLane<subtractSaturated<T>>());
}
template <class R, class T> VectorOp multiplyAddOp() {
  return simd<multiplyAdd<R, T>>().saturating(perLane<multiplyAddSaturated<R, T>>());
}

} // namespace

void addIntegerOps(VectorTable &table) {
  addOrderings<i16>(table, "_i16");
  addOrderings<u16>(table, "_u16");
  addOrderings<i32>(table, "_i32");
  addOrderings<u32>(table, "_u32");
  table.add({
      {"add_u32 add_nc_u32", addOp<u32>()},
      {"add_i32 add_nc_i32", addOp<i32>()},
      {"add_u16 add_nc_u16", addOp<u16>()},
      {"add_i16 add_nc_i16", addOp<i16>()},
      {"sub_u32 sub_nc_u32", subtractOp<u32>()},
      {"sub_i32 sub_nc_i32", subtractOp<i32>()},
      {"sub_u16 sub_nc_u16", subtractOp<u16>()},
      {"sub_i16 sub_nc_i16", subtractOp<i16>()},
      {"subrev_u32 subrev_nc_u32", simd<subtractReversed<u32>>().saturating(perLane<subtractReversedSaturated<u32>>())},
      {"subrev_u16", perLane<subtractReversed<u16>>().saturating(perLane<subtractReversedSaturated<u16>>())},
      {"add_co_u32", simd<addCarryOut>().saturating(perLane<clampOnCarry<addCarryOut, ~0u>>())},
      {"sub_co_u32", simd<subtractBorrowOut>().saturating(perLane<clampOnCarry<subtractBorrowOut, 0>>())},
      {"subrev_co_u32",
       simd<subtractReversedBorrowOut>().saturating(perLane<clampOnCarry<subtractReversedBorrowOut, 0>>())},
      {"addc_co_u32 add_co_ci_u32", simd<addWithCarry>()},
      {"subb_co_u32 sub_co_ci_u32", simd<subtractWithBorrow>()},
      {"subbrev_co_u32 subrev_co_ci_u32", simd<[](u32 a, u32 b, bool c) { return subtractWithBorrow(b, a, c); }>()},
      {"add3_u32", simd<[](u32 a, u32 b, u32 c) { return a + b + c; }>()},
      {"xad_u32", simd<[](u32 a, u32 b, u32 c) { return (a ^ b) + c; }>()},
      {"lshl_add_u32", simd<[](u32 a, u32 n, u32 c) { return (a << (n & 31)) + c; }>()},
      {"add_lshl_u32", simd<[](u32 a, u32 b, u32 n) { return (a + b) << (n & 31); }>()},
      // Hardware takes a shift above 4 as 0.
      {"lshl_add_u64", simd<[](u64 a, u32 n, u64 c) { return (a << ((n & 7) > 4 ? 0 : n & 7)) + c; }>()},
      {"mul_lo_u16", simd<[](u16 a, u16 b) -> u16 { return u32(a) * b; }>()},
      {"mul_lo_u32 mul_lo_i32", simd<[](u32 a, u32 b) { return a * b; }>()},
      {"mul_hi_u32", simd<multiplyHigh>()},
      {"mul_hi_i32", simd<multiplyHighSigned>()},
      {"mul_u32_u24", simd<multiply24<u32>>().saturating(perLane<multiply24Saturated<u32>>())},
      {"mul_i32_i24", simd<multiply24<i32>>().saturating(perLane<multiply24Saturated<i32>>())},
      {"mul_hi_u32_u24", simd<multiply24High<u32>>()},
      {"mul_hi_i32_i24", perLane<multiply24High<i32>>()},
      {"mad_u32_u24", simd<multiplyAdd24<u32>>().saturating(perLane<multiplyAdd24Saturated<u32>>())},
      {"mad_i32_i24", simd<multiplyAdd24<i32>>().saturating(perLane<multiplyAdd24Saturated<i32>>())},
      {"mad_u16", multiplyAddOp<u16, u16>()},
      {"mad_i16", multiplyAddOp<i16, i16>()},
      {"mad_legacy_u16", multiplyAddOp<u16, u16>().with(VectorOp::ZeroesOtherHalf)},
      {"mad_legacy_i16", multiplyAddOp<i16, i16>().with(VectorOp::ZeroesOtherHalf)},
      {"mad_u32_u16", multiplyAddOp<u32, u16>()},
      {"mad_i32_i16", multiplyAddOp<i32, i16>()},
      {"mad_u64_u32 mad_co_u64_u32", simd<multiplyAddWide>()},
      {"mad_i64_i32 mad_co_i64_i32", simd<multiplyAddWideSigned>()},
      {"sad_u8", sadOp<sumOfDifferences<8>>()},
      {"sad_hi_u8", sadOp<sumOfDifferences<8>, 16>()},
      {"sad_u16", sadOp<sumOfDifferences<16>>()},
      {"sad_u32", sadOp<sumOfDifferences<32>>()},
      {"msad_u8", sadOp<sumOfDifferences<8, true>>()},
      {"qsad_pk_u16_u8", perLane<quadSad<false>>()},
      {"mqsad_pk_u16_u8", perLane<quadSad<true>>()},
      {"lerp_u8", perLane<averageBytes>()},
  });
}

} // namespace ptx2amd::sim
