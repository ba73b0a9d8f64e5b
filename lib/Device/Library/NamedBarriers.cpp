// Barriers for some of a block's warps, in LDS. None of these functions waits: the compiler builds the loop around the
// poll, so that the other lanes of the wave can have their turn.
#include "BlockBarrier.h"
#include "ptx2amd/Base/ABI/Cluster.h"

#include <stddef.h>

namespace {

/// Sixteen for bar, one for barrier.cluster, and one for each warpgroup.
constexpr uint32_t barrierCount = 25;
constexpr uint32_t warpSize = 32;
constexpr uint32_t maxWarps = 32;
constexpr int32_t pending = -1;

struct State {
  uint64_t barriers[barrierCount]; ///< A bit for each warp that has arrived, and above them the sum of their votes.
  int32_t results[maxWarps];       ///< For each warp that waits for a count.
  uint32_t running[maxWarps];      ///< The threads of each warp that have not exited.
  uint32_t gone;                   ///< A bit for each warp that has exited or never was.
};

#define SHARED __attribute__((address_space(3)))
SHARED State state __attribute__((loader_uninitialized));

template <typename T> T load(SHARED T &word) {
  return __scoped_atomic_load_n(&word, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP);
}

void setResult(uint32_t warp, int32_t result) {
  __scoped_atomic_store_n(&state.results[warp], result, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP);
}

bool replace(uint32_t id, uint64_t expected, uint64_t next) {
  return __scoped_atomic_compare_exchange_n(&state.barriers[id], &expected, next, false, __ATOMIC_ACQ_REL,
                                            __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP);
}

/// A barrier never waits for threads that have exited.
bool hasEveryone(uint64_t barrier) { return (uint32_t(barrier) | load(state.gone)) == ~0u; }

void deliverCount(uint64_t barrier) {
  for (uint32_t warps = barrier; warps; warps &= warps - 1)
    setResult(__builtin_ctz(warps), barrier >> 32);
}

/// The warps that the block does not have.
uint32_t absentWarps(uint32_t threads) { return ~1u << (threads - 1) / warpSize; }

/// Returns whether the thread was its warp's last.
bool leave(uint32_t warp) {
  if (__scoped_atomic_fetch_sub(&state.running[warp], 1, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_WRKGRP) != 1)
    return false;
  __scoped_atomic_fetch_or(&state.gone, 1u << warp, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP);
  return true;
}

// The barrier of a cluster of several blocks has two levels. Each is a word with a bit for every member that has
// arrived, and above those one for every member that has gone. Whoever sets the last that is missing clears the
// arrivals.
namespace cluster {

using ptx2amd::abi::ClusterSeat;

struct Block {
  uint64_t warps;
  uint32_t arrivals[maxWarps]; ///< How often each warp has arrived.
};
SHARED Block block __attribute__((loader_uninitialized));

constexpr uint32_t goneShift = ptx2amd::abi::maxClusterBlocks, phaseShift = 2 * goneShift;

/// The cluster's word, which counts its phases too, is in the share of its first block.
SHARED uint32_t *word() {
  return reinterpret_cast<SHARED uint32_t *>((1 << ptx2amd::abi::clusterTagShift) +
                                             offsetof(ptx2amd::abi::ClusterHead, barrier));
}

uint32_t seat(uint32_t offset) { return *reinterpret_cast<SHARED uint32_t *>(offset); }

void noteBlock(uint32_t shift) {
  uint32_t all = (1 << seat(offsetof(ClusterSeat, blocks))) - 1, bit = 1 << (seat(offsetof(ClusterSeat, rank)) + shift);
  auto isFull = [&](uint32_t bits) { return ((bits | bits >> goneShift) & all) == all; };
  uint32_t before = __scoped_atomic_fetch_or(word(), bit, __ATOMIC_RELEASE, __MEMORY_SCOPE_DEVICE);
  if (!isFull(before) && isFull(before | bit))
    __scoped_atomic_fetch_add(word(), (1 << phaseShift) - ((before | bit) & all), __ATOMIC_RELAXED,
                              __MEMORY_SCOPE_DEVICE);
}

void noteWarp(uint64_t bit) {
  auto isFull = [](uint64_t bits) { return uint32_t(bits | bits >> maxWarps) == ~0u; };
  uint64_t before = __scoped_atomic_fetch_or(&block.warps, bit, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_WRKGRP);
  bool hasGone = (before | bit) >> maxWarps == ~0u;
  if (!hasGone && (isFull(before) || !isFull(before | bit)))
    return;
  __scoped_atomic_fetch_and(&block.warps, ~uint64_t{0} << maxWarps, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
  noteBlock(hasGone ? goneShift : 0);
}

} // namespace cluster
} // namespace

extern "C" {

/// Every thread calls this first.
void __ptx_barrier_start(uint32_t rank, uint32_t threads) {
  for (uint32_t id = rank; id < barrierCount; id += threads)
    state.barriers[id] = 0;
  if (rank % warpSize == 0)
    state.running[rank / warpSize] = threads - rank < warpSize ? threads - rank : warpSize;
  if (rank == 0)
    state.gone = absentWarps(threads);
  ptx2amd::device::meetBlock();
}

/// One thread calls this for its warp. With `threads` 0, the barrier is for the whole block.
void __ptx_barrier_arrive(uint32_t rank, uint32_t id, uint32_t threads, uint32_t counts, uint32_t votes) {
  if (counts)
    setResult(rank / warpSize, pending);
  uint64_t before, after;
  bool complete;
  do {
    before = load(state.barriers[id]);
    after = (before | 1u << rank / warpSize) + (uint64_t(votes) << 32);
    complete = (threads && __builtin_popcount(after) * warpSize >= threads) || hasEveryone(after);
  } while (!replace(id, before, complete ? 0 : after));
  if (complete && counts)
    deliverCount(after);
}

/// Negative until the barrier at which this thread's warp arrived has completed; then the count, if it `counts`.
int32_t __ptx_barrier_poll(uint32_t rank, uint32_t id, uint32_t counts) {
  uint64_t barrier = load(state.barriers[id]);
  bool waiting = barrier >> rank / warpSize & 1;
  if (waiting && hasEveryone(barrier) && replace(id, barrier, 0) && counts)
    deliverCount(barrier);
  return counts ? load(state.results[rank / warpSize]) : waiting ? pending : 0;
}

/// Every thread calls this last.
void __ptx_barrier_exit(uint32_t rank) { leave(rank / warpSize); }

// The same four, for a kernel with the barrier of a cluster of several blocks.

void __ptx_barrier_start_cluster(uint32_t rank, uint32_t threads) {
  if (rank % warpSize == 0)
    cluster::block.arrivals[rank / warpSize] = 0;
  if (rank == 0)
    cluster::block.warps = uint64_t{absentWarps(threads)} << maxWarps;
  __ptx_barrier_start(rank, threads);
}

void __ptx_barrier_arrive_cluster(uint32_t rank) {
  ++cluster::block.arrivals[rank / warpSize];
  cluster::noteWarp(uint64_t{1} << rank / warpSize);
}

int32_t __ptx_barrier_poll_cluster(uint32_t rank) {
  uint32_t phase =
      __scoped_atomic_load_n(cluster::word(), __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE) >> cluster::phaseShift;
  if ((phase ^ cluster::block.arrivals[rank / warpSize]) & 1)
    return pending;
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  return 0;
}

void __ptx_barrier_exit_cluster(uint32_t rank) {
  if (leave(rank / warpSize))
    cluster::noteWarp(uint64_t{1} << (maxWarps + rank / warpSize));
}
}
