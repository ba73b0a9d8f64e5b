// Decides whether two threads' accesses are ordered.
//
// A launch runs on one host thread, so one counter gives every access a time. A thread keeps the times before which
// accesses are known to be over, where a vector clock would keep one for each other thread. That can order more than
// the program does, and never less: a race can be missed, but none is made up.
#pragma once

#include "exec/Observer.h"

#include <map>
#include <unordered_map>

namespace ptx2amd::sim {

/// One thread's access to some bytes of a word.
struct Touch {
  u32 time = 0; // 0 if there has been none.
  u32 block = 0;
  u32 instruction = 0; // Its offset in the code object.
  u32 value = 0;       // What a store wrote.
  u16 thread = 0;
  Access::Kind kind = Access::Kind::Load;
  u8 bytes : 4 = 0;
  u8 isStrong : 1 = 0;
  u8 isCommon : 1 = 0; // Several threads stored this same value.

  bool writes() const { return kind != Access::Kind::Load; }
};

/// The history of a word.
struct Cell {
  std::array<Touch, 3> touches;
  u32 signalled = 0; // When a volatile or atomic write last came,
  u32 published = 0; // and the time before which its writers had made everything visible to the device.
};

/// What the blocks of a launch share.
class GridHistory {
public:
  Cell &cellAt(u64 address);
  /// Memory from malloc has a new owner.
  void forget(u64 address, u64 bytes);
  /// Starts a new period.
  u32 tick() { return now += now != ~0u; }

  u32 now = 1;
  Cell clusterBarrier; ///< One stands for those of all clusters.

private:
  static constexpr u64 pageBytes = 256;
  using Page = std::array<Cell, pageBytes / 4>;

  std::unordered_map<u64, Page> pages;
  u64 lastNumber = 0;
  Page *lastPage = nullptr;
};

/// What each thread of a block knows to be over.
class Ordering {
public:
  /// Threads within groups of `lockStep` count as one. That is for code without probes.
  Ordering(GridHistory &grid, unsigned lockStep) : grid(grid), lockStep(lockStep) {}
  void start(u32 block, unsigned threads);

  /// Adds an access to a word's history. Returns an earlier one that it races with, valid until the next call.
  const Touch *touch(Cell &cell, Touch &touch);
  /// The thread has read a word that others signal through.
  void observe(unsigned thread, const Cell &cell);
  void publish(unsigned thread) { threads[thread].known.fenced = grid.tick(); }

  void arriveInWarp(unsigned thread) { waitingInWarp[thread / warpSize] |= 1u << thread % warpSize; }
  void leaveInWarp(unsigned thread, u32 members);
  void arriveAtBarrier(unsigned thread, u32 id, bool waits);
  void leaveBarrier(unsigned thread, u32 id);
  void arriveInCluster(unsigned thread) { grid.clusterBarrier.published = grid.tick(); }
  void leaveInCluster(unsigned thread) { observe(thread, grid.clusterBarrier); }
  void joinAll();

  static constexpr unsigned warpSize = 32;

private:
  /// Accesses before these times are over.
  struct Knowledge {
    u32 inBlock = 0;
    u32 observed = 0; // Those of this block, and other blocks' reads and strong accesses, which need no fence.
    u32 onDevice = 0;
    u32 fenced = 0; // Not yet knowledge: what the next signal passes on as `onDevice`.

    void merge(const Knowledge &other);
  };
  struct Thread {
    Knowledge known;
    u32 inWarp = 0;
    std::vector<u32> ofLane; // Empty until it has synchronised with a part of its warp.
    bool waitsAtBarrier = false;
  };
  struct Barrier {
    Knowledge known;
    std::vector<u16> waiting;
  };

  bool precedes(const Touch &earlier, const Touch &touch) const;
  bool isHarmless(const Touch &earlier, const Touch &touch) const;
  unsigned worthKeeping(const Touch &earlier, const Touch &touch, bool isOrdered) const;

  GridHistory &grid;
  const unsigned lockStep;
  u32 block = 0;
  Touch lastRival;
  std::vector<Thread> threads;
  std::array<u32, 32> waitingInWarp{};
  std::map<u32, Barrier> barriers;
};

} // namespace ptx2amd::sim
