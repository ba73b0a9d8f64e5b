// Decides whether a kernel is right in lock step: whether a running lane can ever need a parked one.
#pragma once

#include "Divergence.h"
#include "LockStep.h"
#include "ptx2amd/Wave/Mapping.h"

#include "ptx2amd/Ops/Pass.h"
#include "ptx2amd/Ops/Regions.h"

#include <llvm/ADT/SetVector.h>

#include <map>

namespace ptx2amd::wave {

struct Obstacle {
  enum Kind { SplitSite, SplitBarrier, OverlappingMasks, Spin, PairedWarps, BusyExit } kind;
  const llvm::Instruction *where;
  const llvm::Instruction *branch = nullptr; ///< Where the lanes part, if that is known.

  /// Whether it stands however the block's threads are arranged.
  bool isInEveryBlock(const Target &target) const;
};

using Obstacles = llvm::SmallVector<Obstacle>;

/// An edge by which lanes leave for good, and write on the way, while others may go on to a barrier.
struct EarlyExit {
  llvm::BasicBlock *from;
  llvm::BasicBlock *to;
  bool operator==(const EarlyExit &) const = default;
};

struct ExitPlan {
  llvm::SmallVector<EarlyExit> first; ///< To be copied, and run ahead of the other lanes.
  std::optional<Obstacle> obstacle;   ///< One that should be, and cannot.
};

/// The kernel must be reducible.
class ObstacleAnalysis {
public:
  /// The answers hold only for blocks whose width is a multiple of `rowUnit`.
  /// They allow for lanes having run the `dispatched` blocks one by one.
  ObstacleAnalysis(llvm::Function &kernel, const PassContext &context, unsigned rowUnit, BlockSet dispatched = {});

  std::optional<Obstacle> firstObstacle();
  ExitPlan planExits() const;

  /// What the dispatcher must cover, if the kernel has it at all. That includes every early exit.
  Obstacles allObstacles();
  /// Whether some lanes of a wave can come to `block` while others, which have work left, go another way.
  bool isReachedApart(const llvm::BasicBlock &block);
  /// The place before which every lane with work left goes through the `blocks` of a span in lock step.
  unsigned endOfPrologue(const BlockSet &blocks);

  const RunOrder &order() const { return places; }
  bool isHardwareBarrier(const llvm::Instruction &inst) const;

private:
  void checkBarriers(Obstacles &found);
  void checkWarpSites(Obstacles &found);
  void checkMasks(Obstacles &found);
  void checkSpinLoops(Obstacles &found);
  void checkEarlyExits(Obstacles &found) const;
  static constexpr std::array checks = {&ObstacleAnalysis::checkBarriers, &ObstacleAnalysis::checkWarpSites,
                                        &ObstacleAnalysis::checkMasks, &ObstacleAnalysis::checkSpinLoops};

  llvm::SmallVector<EarlyExit> earlyExits(RunOrder::InstTest barrier, const Divergence &divergence,
                                          llvm::ArrayRef<Split> splits, RunOrder::InstTest write) const;
  llvm::SmallVector<EarlyExit> exitsBeforeBarriers() const;
  llvm::SmallVector<EarlyExit> exitsBeforeWarpBarriers(bool (Region::*overlaps)(const Region &) const) const;

  /// The places from which a lane may go on to meet one that waits at `site`.
  const llvm::BitVector &partnersOf(const llvm::CallInst &site);
  std::vector<Split> splitsOfMembers(const llvm::CallInst &site, const llvm::CallInst &origin) const;
  llvm::ArrayRef<Split> splitsOfTiles(unsigned size);
  bool mayMissMember(const llvm::CallInst &site);
  bool takesWholeWaves(const llvm::CallInst &barrier) const;
  /// The places from which a lane may yet do something that others wait for.
  const llvm::BitVector &working();

  llvm::Function &kernel;
  const PassContext &context;
  unsigned rowUnit;
  BlockSet dispatched;
  RunOrder places;
  llvm::SmallVector<llvm::CallInst *> sites;
  llvm::SmallSetVector<const llvm::Instruction *, 4> software;
  // Between two lanes of a warp, and of a wave.
  Divergence warpDivergence, waveDivergence;
  std::vector<Split> warpSplits, waveSplits;
  std::map<std::pair<const llvm::Function *, const llvm::Value *>, llvm::BitVector> partners;
  std::map<unsigned, std::vector<Split>> tileSplits;
  llvm::BitVector toWork;
};

} // namespace ptx2amd::wave
