// Operations on bits that cannot be lifted in place.
#include <stdint.h>

/// The position of the `offset`-th set bit, counting up or down from bit `base`.
extern "C" uint32_t __ptx_fns(uint32_t mask, uint32_t base, int32_t offset) {
  bool down = offset < 0;
  bool isInside = base < 32;
  base &= 31;
  uint32_t bits = down ? __builtin_bitreverse32(mask) >> (31 - base) : mask >> base;
  bits &= offset == 0 ? 1 : ~0u;
  uint32_t skip = offset == 0 ? 0 : (down ? -uint32_t(offset) : uint32_t(offset)) - 1;
  bool found = isInside && skip < uint32_t(__builtin_popcount(bits));
  uint32_t steps = 0;
  for (uint32_t width = 16; width; width /= 2) {
    uint32_t passed = __builtin_popcount(bits & ((1u << (steps + width)) - 1));
    steps += passed <= skip ? width : 0;
  }
  return !found ? ~0u : down ? base - steps : base + steps;
}

/// One bit of `value` in all 32. As a call until the optimiser has finished, it stays one instruction.
extern "C" uint32_t __ptx_spread_bit(uint32_t value, uint32_t bit) { return __builtin_amdgcn_sbfe(value, bit, 1); }
