// What a CUtensorMap holds. The driver writes it, tensormap.replace changes it, and the device library reads it.
#pragma once

#include <stdint.h>

namespace ptx2amd::abi {

/// Numbered as tensormap.replace has them.
enum class TensorElement : uint8_t { U8, U16, U32, S32, U64, S64, F16, F32, F32Ftz, F64, BF16, TF32, TF32Ftz };

constexpr uint32_t log2Bytes(TensorElement element) {
  constexpr uint32_t shifts[] = {0, 1, 2, 2, 3, 3, 1, 2, 2, 3, 1, 2, 2};
  // As two bits each, the table is a constant in a register.
  constexpr uint32_t packed = [&] {
    uint32_t bits = 0, at = 0;
    for (uint32_t shift : shifts)
      bits |= shift << 2 * at++;
    return bits;
  }();
  return packed >> 2 * uint32_t(element) & 3;
}

constexpr bool isFloat(TensorElement element) { return element >= TensorElement::F16; }

/// Programs build maps on the device from zeros, so sizes and steps are stored less one. Axis 0 is the innermost.
struct TensorMap {
  static constexpr unsigned maxRank = 5;

  uint64_t address;
  uint64_t unused;               ///< CUTLASS and Triton clear a bit here, to avoid a fault of NVIDIA's driver.
  uint64_t strides[maxRank - 1]; ///< In bytes, from axis 1 on.
  uint32_t lastIndex[maxRank];
  uint32_t lastInBox[maxRank]; ///< For im2col, of the channels and then of the pixels.
  uint8_t skipped[maxRank];    ///< The elements between two that are copied.
  uint8_t lastAxis;
  TensorElement element;
  uint8_t swizzle; ///< It spans 16 << swizzle bytes.
  uint8_t fillsWithNaN;
  int16_t lowerCorner[maxRank - 2], upperCorner[maxRank - 2];
  uint8_t spare[18];
};
static_assert(sizeof(TensorMap) == 128);

/// What a copy does to global memory. The reductions follow Store.
enum class TensorAction : uint8_t { Load, Store, Add, Min, Max, Inc, Dec, And, Or, Xor };

} // namespace ptx2amd::abi
