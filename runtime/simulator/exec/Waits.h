// Loads take effect at once, but their registers count as not ready until a wait that hardware would need covers them.
#pragma once

#include "isa/Instruction.h"
#include "ops/Lanes.h"

#include <algorithm>

namespace ptx2amd::sim {

class Waits {
public:
  enum Queue : u8 { VectorMemory, Lds, ScalarMemory, QueueCount };

  /// Roughly how many instructions a wave could issue while it waits. These decide only the order in which waves run.
  static constexpr std::array<u64, QueueCount> latency{512, 64, 64};

  void issue(Queue queue, const RegisterBits &destination = {}) {
    Ring &ring = rings[queue];
    if (ring.size == ring.capacity) // Hardware stalls when a counter is full.
      retire(queue, ring.size - 1);
    ring[ring.size++] = {destination, time() + latency[queue]};
    ring.hasOverlaps |= mark(queue, destination);
  }

  void wait(Queue queue, unsigned allowed) {
    // Scalar loads return in any order, so only a wait for all of them proves anything.
    if (rings[queue].size > allowed && (queue != ScalarMemory || !allowed))
      retire(queue, allowed);
  }

  bool areReady(const RegisterSet &uses) const {
    if (!(rings[VectorMemory].size | rings[Lds].size | rings[ScalarMemory].size))
      return true;
    u64 found = 0;
    SIM_KEEP_SMALL
    for (RegisterSet::Part part : uses.parts)
      found |= unready(part);
    return !found;
  }

  /// A register among these, which are not ready, that a load has yet to fill.
  unsigned firstUnready(const RegisterSet &uses) const {
    RegisterSet::Part part = *std::ranges::find_if(uses.parts, [&](RegisterSet::Part each) { return unready(each); });
    return part.word * RegisterBits::perWord + std::countr_zero(unready(part)) / 2;
  }

  /// `ldsCapacity` is the most that the target's counter of LDS accesses can hold.
  void reset(unsigned ldsCapacity) {
    for (Queue queue : {VectorMemory, Lds, ScalarMemory})
      wait(queue, 0);
    rings[Lds].capacity = ldsCapacity;
    issued = stalled = 0;
  }

  /// The wave's own time, in instructions.
  u64 time() const { return issued + stalled; }
  void stallUntil(u64 end) { stalled += std::max(end, time()) - time(); }

  u64 issued = 0;

private:
  struct Load {
    RegisterBits destination;
    u64 readyTime;
  };
  struct Ring {
    unsigned oldest = 0, size = 0, capacity = 63;
    bool hasOverlaps = false; // Two of its loads may fill one register.
    std::array<Load, 64> entries;

    Load &operator[](unsigned index) { return entries[(oldest + index) % entries.size()]; }
  };

  u64 unready(RegisterSet::Part part) const {
    return (pending[VectorMemory][part.word] | pending[Lds][part.word] | pending[ScalarMemory][part.word]) & part.bits;
  }

  /// Returns whether another load of the queue fills one of the registers.
  bool mark(Queue queue, const RegisterBits &registers) {
    u64 &low = pending[queue][registers.word], &high = pending[queue][registers.word + 1];
    bool overlaps = (low & registers.low) | (high & registers.high);
    low |= registers.low;
    high |= registers.high;
    return overlaps;
  }

  /// Ends all but the `kept` latest loads.
  void retire(Queue queue, unsigned kept) {
    Ring &ring = rings[queue];
    unsigned ended = ring.size - kept;
    stallUntil(ring[ended - 1].readyTime);
    SIM_KEEP_SMALL
    for (unsigned i = 0; i < ended; ++i) {
      const RegisterBits &filled = ring[i].destination;
      pending[queue][filled.word] &= ~filled.low;
      pending[queue][filled.word + 1] &= ~filled.high;
    }
    ring.oldest = kept ? ring.oldest + ended : 0; // A ring that starts again stays in the host's cache.
    ring.size = kept;
    ring.hasOverlaps &= kept != 0;
    for (unsigned i = 0; ring.hasOverlaps && i < kept; ++i)
      mark(queue, ring[i].destination);
  }

  u64 stalled = 0;
  std::array<std::array<u64, RegisterBits::words>, QueueCount> pending{};
  std::array<Ring, QueueCount> rings;
};

} // namespace ptx2amd::sim
