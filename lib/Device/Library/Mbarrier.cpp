// mbarrier objects.
#include <stdint.h>

#define SHARED __attribute__((address_space(3)))

namespace {

// From the lowest bit: pending arrivals, expected arrivals, pending bytes and the phase. Each operation is one atomic
// addition, and whichever leaves nothing pending makes a second one that starts the next phase.
constexpr unsigned expectedShift = 20, bytesShift = 40, phaseShift = 62;
constexpr uint64_t countMask = (1 << expectedShift) - 1;
constexpr uint64_t bytesMask = (uint64_t{1} << phaseShift) - (uint64_t{1} << bytesShift);
/// The bytes may go below zero, and must not borrow from the phase.
constexpr uint64_t noBytes = uint64_t{1} << (phaseShift - 1);

/// An mbarrier that other blocks may signal lies in global memory, and has the device's scope.
template <int scope> struct Barrier {
  SHARED uint64_t *word;

  void init(uint32_t count) const {
    __scoped_atomic_store_n(word, noBytes | uint64_t{count} << expectedShift | count, __ATOMIC_RELAXED, scope);
  }

  /// Returns the state before.
  uint64_t update(uint32_t arrivals, uint32_t drops, int32_t bytes) const {
    uint64_t change = (static_cast<uint64_t>(bytes) << bytesShift) - (uint64_t{drops} << expectedShift) - arrivals;
    uint64_t before = __scoped_atomic_fetch_add(word, change, __ATOMIC_RELEASE, scope);
    uint64_t after = before + change;
    if (change != 0 && (after & (bytesMask | countMask)) == noBytes)
      __scoped_atomic_fetch_add(word, uint64_t{1} << phaseShift | (after >> expectedShift & countMask),
                                __ATOMIC_RELAXED, scope);
    return before;
  }

  /// Whether the phase differs from `phase` in these bits. Waiting needs the high word only.
  bool hasLeft(uint32_t phase, uint32_t bits) const {
    auto *high = reinterpret_cast<SHARED uint32_t *>(word) + 1;
    // An acquire for the device empties caches, so it waits for success.
    constexpr int order = scope == __MEMORY_SCOPE_DEVICE ? __ATOMIC_RELAXED : __ATOMIC_ACQUIRE;
    bool left = (__scoped_atomic_load_n(high, order, scope) >> (phaseShift - 32) ^ phase) & bits;
    if (left && order == __ATOMIC_RELAXED)
      __scoped_atomic_load_n(high, __ATOMIC_ACQUIRE, scope);
    return left;
  }
};

} // namespace

extern "C" {

#define OPERATIONS(suffix, scope)                                                                                      \
  void __ptx_mbarrier_init##suffix(SHARED uint64_t *word, uint32_t count) { Barrier<scope>{word}.init(count); }        \
  uint64_t __ptx_mbarrier_update##suffix(SHARED uint64_t *word, uint32_t arrivals, uint32_t drops, int32_t bytes) {    \
    return Barrier<scope>{word}.update(arrivals, drops, bytes);                                                        \
  }                                                                                                                    \
  uint32_t __ptx_mbarrier_test##suffix(SHARED uint64_t *word, uint64_t state) {                                        \
    return Barrier<scope>{word}.hasLeft(state >> phaseShift, 3);                                                       \
  }                                                                                                                    \
  uint32_t __ptx_mbarrier_test_parity##suffix(SHARED uint64_t *word, uint32_t parity) {                                \
    return Barrier<scope>{word}.hasLeft(parity, 1);                                                                    \
  }

OPERATIONS(, __MEMORY_SCOPE_WRKGRP)
OPERATIONS(_cluster, __MEMORY_SCOPE_DEVICE)

uint32_t __ptx_mbarrier_pending(uint64_t state) { return state & countMask; }
}
