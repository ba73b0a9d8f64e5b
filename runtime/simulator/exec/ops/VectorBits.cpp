// Vector moves, logic, shifts and bit fields.
#include "IntegerMath.h"
#include "Saturate.h"
#include "VectorOp.h"
#include "isa/Decoder.h"

namespace ptx2amd::sim {
namespace {

template <class T> T identity(T a) { return a; }
template <class T> T select(T a, T b, bool takesB) { return takesB ? b : a; }
template <class T> T bitNot(T a) { return ~a; }
template <class T> T bitAnd(T a, T b) { return a & b; }
template <class T> T bitOr(T a, T b) { return a | b; }
template <class T> T bitXor(T a, T b) { return a ^ b; }
template <class T, class N = u32> T shiftLeft(N n, T a) { return a << (n & shiftMask<T>); }
template <class T, class N = u32> T shiftRight(N n, T a) { return a >> (n & shiftMask<T>); }

template <class T> T extractField(T a, u32 offset, u32 width) {
  u32 spare = (32 - width) & 31;
  return width & 31 ? T(u32(a >> (offset & 31)) << spare) >> spare : 0;
}

template <class T> T lookUp(T a, T b, T c, Immediate table) {
  T result = 0;
  for (unsigned row = 0; row < 8; ++row)
    result |= -T(hasLane(table, row)) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}
u32 truthTable(Decoder &decoder) { return decoder.number("bitop3").value_or(0); }

SIM_INLINE u32 selectByte(u32 high, u32 low, u32 selector) {
  u32 byte = (selector & 4 ? high : low) >> 8 * (selector & 3);
  u32 sign = (selector & 2 ? high : low) >> (selector & 1 ? 31 : 15) & 1;
  return (selector < 8 ? byte : selector < 12 ? -sign : -u32(selector > 12)) & 0xff;
}

u32 permuteBytes(u32 high, u32 low, u32 selectors) {
  u32 result = 0;
  for (unsigned first = 0; first < 32; first += 8)
    result |= selectByte(high, low, selectors >> first & 0xff) << first;
  return result;
}

template <unsigned first> u32 countLanesBelow(u32 mask, u32 base, LaneId lane) {
  return base + std::popcount(mask & u32(lowBits(lane) >> first));
}

template <class Byte> u16 shiftAndPack(i32 a, i32 b, u32 n) {
  return u8(saturate<Byte>(a >> (n & 31))) | u8(saturate<Byte>(b >> (n & 31))) << 8;
}

} // namespace

void addBitOps(VectorTable &table) {
  table.add({
      {"mov_b32 movrels_b32 movreld_b32 movrelsd_b32 accvgpr_read_b32 accvgpr_write_b32 accvgpr_mov_b32",
       simd<identity<Bits32>>()},
      {"mov_b16", simd<identity<Bits16>>()},
      {"mov_b64", simd<identity<u64>>()},
      {"cndmask_b32", simd<select<Bits32>>()},
      {"cndmask_b16", simd<select<Bits16>>()},
      {"not_b32", simd<bitNot<u32>>()},
      {"and_b32", simd<bitAnd<u32>>()},
      {"or_b32", simd<bitOr<u32>>()},
      {"xor_b32", simd<bitXor<u32>>()},
      {"not_b16", perLane<bitNot<u16>>()},
      {"and_b16", simd<bitAnd<u16>>()},
      {"or_b16", simd<bitOr<u16>>()},
      {"xor_b16", perLane<bitXor<u16>>()},
      {"xnor_b32", simd<[](u32 a, u32 b) { return ~(a ^ b); }>()},
      {"or3_b32", simd<[](u32 a, u32 b, u32 c) { return a | b | c; }>()},
      {"xor3_b32", simd<[](u32 a, u32 b, u32 c) { return a ^ b ^ c; }>()},
      {"and_or_b32", simd<[](u32 a, u32 b, u32 c) { return (a & b) | c; }>()},
      {"lshl_or_b32", simd<[](u32 a, u32 n, u32 c) { return shiftLeft(n, a) | c; }>()},
      {"bfi_b32", simd<[](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); }>()},
      {"bitop3_b32", simd<lookUp<u32>>().taking(truthTable)},
      {"bitop3_b16", perLane<lookUp<u16>>().taking(truthTable)},
      {"lshlrev_b16", simd<shiftLeft<u16, u16>>()},
      {"lshrrev_b16", simd<shiftRight<u16, u16>>()},
      {"ashrrev_i16", simd<shiftRight<i16, u16>>()},
      {"lshlrev_b32", simd<shiftLeft<u32>>()},
      {"lshrrev_b32", simd<shiftRight<u32>>()},
      {"ashrrev_i32", simd<shiftRight<i32>>()},
      {"lshlrev_b64", simd<shiftLeft<u64>>()},
      {"lshrrev_b64", simd<shiftRight<u64>>()},
      {"ashrrev_i64", simd<shiftRight<i64>>()},
      {"alignbit_b32", simd<[](u32 a, u32 b, u16 n) -> u32 { return ((u64(a) << 32 | b) >> (n & 31)); }>()},
      {"alignbyte_b32", simd<[](u32 a, u32 b, u16 n) -> u32 { return ((u64(a) << 32 | b) >> 8 * (n & 3)); }>()},
      {"bfe_u32", simd<extractField<u32>>()},
      {"bfe_i32", simd<extractField<i32>>()},
      {"bfm_b32", perLane<fieldMask<u32>>()},
      {"bfrev_b32", perLane<reverseBits<u32>>()},
      {"perm_b32", simd<permuteBytes>()},
      {"ffbh_u32 clz_i32_u32", simd<firstBitFromTop<u32>>()},
      {"ffbl_b32 ctz_i32_b32", simd<firstBitFromBottom<u32>>()},
      {"ffbh_i32 cls_i32", perLane<firstBitUnlikeSign<i32>>()},
      {"bcnt_u32_b32", simd<[](u32 a, u32 base) { return base + std::popcount(a); }>()},
      {"mbcnt_lo_u32_b32", simd<countLanesBelow<0>>()},
      {"mbcnt_hi_u32_b32", simd<countLanesBelow<32>>()},
      {"pack_b32_f16", simd<[](Bits16 a, Bits16 b) { return a | u32(b) << 16; }>()},
      {"sat_pk_u8_i16", perLane<[](u32 a) { return shiftAndPack<u8>(i16(a), i32(a) >> 16, 0); }>()},
      {"ashr_pk_i8_i32", perLane<shiftAndPack<i8>>()},
      {"ashr_pk_u8_i32", perLane<shiftAndPack<u8>>()},
      {"prng_b32", perLane<[](u32 a) { return a << 1 ^ (a >> 31) * 197; }>()},
  });
}

} // namespace ptx2amd::sim
