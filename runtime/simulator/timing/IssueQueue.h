// Finds the wave of a SIMD that can issue first. It looks at all of them at once, in the host's vector registers.
#pragma once

#include "exec/ops/Lanes.h"

#include <algorithm>

namespace ptx2amd::sim {

/// Waves have places by priority. Times are kept modulo 2^32, since none is far from the present.
class IssueQueue {
public:
  static constexpr unsigned places = 16;
  static constexpr u32 noWait = 0, endlessWait = (1 << 28) - 1;

  struct First {
    u32 wait;
    unsigned place;
  };

  IssueQueue() { leastWaits.fill(endlessWait); }

  /// `resources` has a bit for each that the wave's next instruction needs.
  void set(unsigned place, u64 start, u32 resources) {
    starts[place] = start;
    needs[place] = resources;
    leastWaits[place] = noWait;
  }
  void clear(unsigned place) { leastWaits[place] = endlessWait; }

  /// Starts a round, in which each wave has one turn.
  First first(u64 now) { return unpack(vectorised<startRound>(*this, now)); }
  /// Ends the turn of a wave that has taken some resources. Earlier waves keep the waits that they had at their turns.
  First after(unsigned place, u64 now, u32 resources, u32 cycles) {
    return unpack(vectorised<endTurn>(*this, now, place, resources, cycles));
  }

private:
  static First unpack(u32 key) { return {key / places, key % places}; }

  /// The least key is that of the first wave.
  SIM_INLINE u32 keyOf(size_t place, u32 wait) const {
    return std::max(std::min(wait, endlessWait - 1), leastWaits[place]) * places + numbers[place];
  }

  SIM_INLINE static u32 startRound(IssueQueue &queue, u32 now) {
    u32 least = ~0u;
    SIM_SHORT_LOOP
    for (size_t place = 0; place < places; ++place)
      least = std::min(least, queue.keys[place] = queue.keyOf(place, std::max(i32(queue.starts[place] - now), 0)));
    return least;
  }

  SIM_INLINE static u32 endTurn(IssueQueue &queue, u32 now, i32 last, u32 taken, i32 cycles) {
    u32 least = ~0u;
    SIM_SHORT_LOOP
    for (size_t place = 0; place < places; ++place) {
      i32 wait = std::max(i32(queue.starts[place] - now), queue.needs[place] & taken ? cycles : 0);
      queue.starts[place] = now + wait;
      u32 kept = queue.keys[place] | -u32(numbers[place] >= last);
      queue.keys[place] = std::min(kept, queue.keyOf(place, wait) | -u32(numbers[place] == last));
      least = std::min(least, queue.keys[place]);
    }
    return least;
  }

  alignas(32) static constexpr std::array<i32, places> numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  alignas(32) std::array<u32, places> starts{}, needs{}, leastWaits, keys{};
};

} // namespace ptx2amd::sim
