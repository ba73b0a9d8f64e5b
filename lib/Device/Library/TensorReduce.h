// The reductions of cp.reduce.async.bulk, whose type may be known only from a map.
#pragma once

#include "FloatSums.h"
#include "TensorBox.h"

namespace ptx2amd::device {

template <typename T> INLINE T combineIntegers(T old, T value, bool isSigned, TensorAction action) {
  T sign = T(isSigned) << (8 * sizeof(T) - 1);
  switch (action) {
  case TensorAction::Min:
  case TensorAction::Max:
    return ((old ^ sign) < (value ^ sign)) == (action == TensorAction::Min) ? old : value;
  case TensorAction::Inc:
    return old >= value ? 0 : old + 1;
  case TensorAction::Dec:
    return old == 0 || old > value ? value : old - 1;
  case TensorAction::And:
    return old & value;
  case TensorAction::Or:
    return old | value;
  case TensorAction::Xor:
    return old ^ value;
  default:
    return old + value;
  }
}

INLINE uint16_t combine(uint16_t old, uint16_t value, TensorElement element, TensorAction action) {
  constexpr uint16_t canonicalNaN = 0x7fff;
  bool isHalf = element == TensorElement::F16;
  auto isNaN = [&](uint32_t bits) { return (bits & 0x7fff) > (isHalf ? 0x7c00 : 0x7f80); };
  if (action != TensorAction::Add) {
    auto key = [](uint16_t bits) { return uint16_t(bits & 0x8000 ? ~bits : bits | 0x8000); };
    if (isNaN(old) || isNaN(value))
      return !isNaN(old) ? old : !isNaN(value) ? value : canonicalNaN;
    return (key(old) < key(value)) == (action == TensorAction::Min) ? old : value;
  }
  uint32_t wide = addKeeping(uint32_t{old} << 16, uint32_t{value} << 16);
  uint16_t sum = isHalf ? __builtin_bit_cast(uint16_t, _Float16(__builtin_bit_cast(_Float16, old) +
                                                                __builtin_bit_cast(_Float16, value)))
                        : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  return isNaN(sum) || isNaN(old) || isNaN(value) ? canonicalNaN : sum;
}

INLINE uint32_t combine(uint32_t old, uint32_t value, TensorElement element, TensorAction action) {
  if (!isFloat(element) || action != TensorAction::Add)
    return combineIntegers(old, value, element == TensorElement::S32, action);
  bool flushes = element == TensorElement::F32Ftz || element == TensorElement::TF32Ftz;
  uint32_t sum = flushes ? addFlushing(old, value) : addKeeping(old, value);
  return (sum & ~signBit) > exponentBits ? ~signBit : sum;
}

INLINE uint64_t combine(uint64_t old, uint64_t value, TensorElement element, TensorAction action) {
  if (!isFloat(element) || action != TensorAction::Add)
    return combineIntegers(old, value, element == TensorElement::S64, action);
  return __builtin_bit_cast(uint64_t, __builtin_bit_cast(double, old) + __builtin_bit_cast(double, value));
}

template <typename T, typename Word>
INLINE void update(Word *word, SHARED uint8_t *from, TensorElement element, TensorAction action) {
  T value = *reinterpret_cast<SHARED T *>(from);
  if (sizeof(T) > 2 && action == TensorAction::Add && !isFloat(element)) { // Even PCIe can do this one.
    __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
    return;
  }
  T old = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(word, &old, combine(old, value, element, action), /*weak=*/false,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

template <typename T> INLINE GLOBAL T *pointerTo(GLOBAL uint8_t *at) { return reinterpret_cast<GLOBAL T *>(at); }
template <typename T> INLINE SHARED T *pointerTo(SHARED uint8_t *at) { return reinterpret_cast<SHARED T *>(at); }

template <typename Byte>
INLINE void reduceElement(Byte *to, SHARED uint8_t *from, TensorElement element, TensorAction action) {
  if (log2Bytes(element) == 1)
    update<uint16_t>(pointerTo<uint16_t>(to), from, element, action);
  else if (log2Bytes(element) == 2)
    update<uint32_t>(pointerTo<uint32_t>(to), from, element, action);
  else if (log2Bytes(element) == 3)
    update<uint64_t>(pointerTo<uint64_t>(to), from, element, action);
}

} // namespace ptx2amd::device
