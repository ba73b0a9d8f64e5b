// One compute unit (on RDNA, a work-group processor): its resident waves, which replay their traces cycle by cycle.
#pragma once

#include "Caches.h"
#include "Cost.h"
#include "Estimate.h"
#include "IssueQueue.h"
#include "Trace.h"

#include <list>
#include <unordered_set>

namespace ptx2amd::sim {

/// What the compute units of one launch share.
struct Chip {
  const Machine &machine;
  const Instruction *entry;
  unsigned registers; // Scalar and vector, in RegisterRange's numbering.
  unsigned wavesPerSimd, blocksPerUnit;
  bool confinesBlocks; // A block stays in one half of a unit.
  unsigned lineBytes, scratchLinesPerWave, ldsCounterLimit;
  SharedCaches caches;
  Estimate &estimate;
};

class ComputeUnit {
public:
  static constexpr u64 never = ~u64(0);
  static constexpr unsigned simdCount = 4;

  ComputeUnit(Chip &chip, unsigned number);
  ~ComputeUnit();

  /// Takes the block and starts it, if there is room.
  bool admit(BlockRecord &block);
  /// Returns true if it stopped early because a wave ended.
  bool runUntil(u64 end);
  u64 nextEvent() const;
  void addBusyCycles() const;

private:
  struct Resident;
  struct Group;
  struct Simd {
    IssueQueue queue;
    std::vector<Resident *> waves; // The oldest first, which is also their priority.
    std::array<u64, Cost::ResourceCount> freeAt{}, busy{};
    u64 nextEvent = never;
    u32 usedSlots = 0;
  };
  struct Half {
    FirstCache cache;
    Pipe lookups, lds;
  };

  bool step(Simd &simd);
  u64 enqueue(Simd &simd, unsigned place);
  void issue(Simd &simd, Resident &wave);
  void prepare(Resident &wave);
  void fetch(Resident &wave, u32 line);
  void awaitOperands(Resident &wave, const Cost &cost);
  void awaitCounter(Resident &wave, Cost::Counter counter, unsigned allowed);
  void spend(Resident &wave, u64 until, Activity activity, const Cost &cause);
  void writeResults(Resident &wave, const Cost &cost);
  void jump(Resident &wave);
  void access(Resident &wave, const Cost &cost);
  u64 accessLines(Resident &wave, const Cost &cost, Traffic traffic);
  void arrive(Resident &wave, const Cost &cost);
  void releaseIfDue(Group &group);
  void retire(Simd &simd, Resident &wave);

  Chip &chip;
  const Pipeline &pipeline;
  const unsigned number;
  u64 now = 0;
  std::array<Simd, simdCount> simds;
  std::vector<Half> halves;
  FirstCache scalarCache;
  Cache instructionCache;
  std::unordered_set<u32> fetchedLines;
  std::list<Group> groups;
  unsigned nextSimd = 0;
};

} // namespace ptx2amd::sim
