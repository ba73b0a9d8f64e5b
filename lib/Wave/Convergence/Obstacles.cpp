#include "Obstacles.h"

#include "Masks.h"
#include "Sites.h"
#include "SpinLoops.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>

#include <set>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

using warp::Sync;
using warp::syncOf;

/// Running early exits first may copy this many instructions, plus as many as the kernel has.
constexpr size_t copyAllowance = 2000;

bool isAligned(const CallInst &barrier) { return cast<ConstantInt>(barrier.getArgOperand(BarrierAligned))->isOne(); }

bool countsWholeWaves(const CallInst &barrier, const Target &target) {
  const auto *threads = dyn_cast<ConstantInt>(barrier.getArgOperand(BarrierThreads));
  return threads && threads->getZExtValue() % target.waveSize() == 0;
}

bool isSameOperation(const CallInst &site, const Instruction &other) {
  const auto *call = dyn_cast<CallInst>(&other);
  return call && call->getCalledFunction() == site.getCalledFunction();
}

/// Whether a lane at `other` can complete the warp operation at which another waits at `site`.
bool mayMeet(const CallInst &site, const Instruction &other) {
  return isSameOperation(site, other) && mayAgree(membersOf(site), membersOf(cast<CallInst>(other)));
}

std::vector<Split> splitsOf(const RunOrder &places, const Divergence &divergence) {
  return findSplits(places, [&](const BasicBlock &block) { return divergence.parts(block); });
}

/// The first split in which one lane runs `place` while the other is parked at one of `dangerous`.
const Split *findSplit(ArrayRef<Split> splits, unsigned place, const BitVector &dangerous) {
  const auto *split = find_if(splits, [&](const Split &s) { return s.running == place && dangerous[s.parked]; });
  return split == splits.end() ? nullptr : split;
}

} // namespace

bool Obstacle::isInEveryBlock(const Target &target) const {
  return kind == PairedWarps && !countsWholeWaves(*cast<CallInst>(where), target);
}

ObstacleAnalysis::ObstacleAnalysis(Function &kernel, const PassContext &context, unsigned rowUnit, BlockSet blocks)
    : kernel(kernel), context(context), rowUnit(rowUnit), dispatched(std::move(blocks)),
      places(kernel, context.analyses.getResult<LoopAnalysis>(kernel)), sites(sitesOf(kernel)),
      software(from_range, softwareBarriers(kernel)),
      warpDivergence(kernel, context.analyses, {kernel, warp::warpSize, rowUnit}, dispatched),
      waveDivergence(pairsWarps(kernel, context.target)
                         ? Divergence(kernel, context.analyses, {kernel, context.target.waveSize(), rowUnit},
                                      dispatched, &warpDivergence)
                         : warpDivergence),
      warpSplits(splitsOf(places, warpDivergence)),
      waveSplits(waveDivergence.partsLike(warpDivergence) ? warpSplits : splitsOf(places, waveDivergence)) {}

bool ObstacleAnalysis::isHardwareBarrier(const Instruction &inst) const {
  return isBarrier(inst) && !software.contains(&inst);
}

/// Whether both warps of a wave arrive together, and are released together.
bool ObstacleAnalysis::takesWholeWaves(const CallInst &barrier) const {
  auto runsApart = [&](const Split &split) { return split.running == places.of(barrier.getParent()); };
  return isWarpgroupBarrier(barrier) || (countsWholeWaves(barrier, context.target) &&
                                         !waveDivergence.variesId(barrier) && none_of(waveSplits, runsApart));
}

std::optional<Obstacle> ObstacleAnalysis::firstObstacle() {
  Obstacles found;
  for (auto check : checks)
    if ((this->*check)(found); !found.empty())
      return found.front();
  return planExits().obstacle;
}

Obstacles ObstacleAnalysis::allObstacles() {
  Obstacles found;
  for (auto check : checks)
    (this->*check)(found);
  checkEarlyExits(found);
  return found;
}

/// A wave arrives at a barrier as a whole, so no lane that it leaves behind may come to one later.
void ObstacleAnalysis::checkBarriers(Obstacles &found) {
  for (const Instruction *barrier : software)
    if (pairsWarps(kernel, context.target) && !takesWholeWaves(*cast<CallInst>(barrier)))
      found.push_back({Obstacle::PairedWarps, barrier});
  BitVector toHardware = places.reaching([&](const Instruction &inst) { return isHardwareBarrier(inst); });
  BitVector toSoftware = places.reaching([&](const Instruction &inst) { return software.contains(&inst); });
  for (const CallInst *site : make_filter_range(sites, [](CallInst *site) { return isBarrier(*site); })) {
    bool inHardware = isHardwareBarrier(*site);
    // Code that gives warps different roles branches on %tid, but .aligned says that each warp stays whole.
    if (isWarpgroupBarrier(*site) || (!inHardware && isAligned(*site)))
      continue;
    if (const Split *split = findSplit(waveSplits, places.of(site->getParent()), inHardware ? toHardware : toSoftware))
      found.push_back({Obstacle::SplitBarrier, site, split->branch});
  }
}

const BitVector &ObstacleAnalysis::partnersOf(const CallInst &site) {
  BitVector &found = partners[{site.getCalledFunction(), membersOf(site)}];
  // A member that first came to another operation of the whole warp would deadlock on any GPU.
  if (found.empty())
    found = places.reaching([&](const Instruction &inst) { return mayMeet(site, inst); }, waitsForWholeWarp);
  return found;
}

/// Lanes that were parked before the mask was made are not in it, and neither are those that a ballot left out.
std::vector<Split> ObstacleAnalysis::splitsOfMembers(const CallInst &site, const CallInst &origin) const {
  const DominatorTree &dominators = context.analyses.getResult<DominatorTreeAnalysis>(kernel);
  bool isBallot = &origin == membersOf(site) && warp::opOf(&origin) == warp::Op::Ballot;
  Value *vote = isBallot ? origin.getArgOperand(0) : nullptr;
  auto partsMembers = [&](const BasicBlock &block) {
    const auto *branch = dyn_cast<BranchInst>(block.getTerminator());
    return warpDivergence.parts(block) && dominators.dominates(origin.getParent(), &block) &&
           !(branch && vote && isImpliedCondition(vote, branch->getCondition(), kernel.getDataLayout()).has_value());
  };
  return findSplits(places, partsMembers, origin.getParent());
}

ArrayRef<Split> ObstacleAnalysis::splitsOfTiles(unsigned size) {
  auto [entry, isNew] = tileSplits.try_emplace(size);
  if (isNew)
    entry->second = splitsOf(places, Divergence(kernel, context.analyses, {kernel, size, rowUnit}, dispatched));
  return entry->second;
}

/// Whether a parked lane that may go on to meet those at `site` can be in their mask.
bool ObstacleAnalysis::mayMissMember(const CallInst &site) {
  unsigned place = places.of(site.getParent());
  if (unsigned tile = tileOf(membersOf(site)); tile && tile < warp::warpSize)
    return findSplit(splitsOfTiles(tile), place, partnersOf(site));
  const CallInst *origin = originOf(membersOf(site));
  return !origin || dispatched.contains(origin->getParent()) ||
         findSplit(splitsOfMembers(site, *origin), place, partnersOf(site));
}

/// An .aligned operation needs no check: PTX requires every branch around it to keep the warp whole.
void ObstacleAnalysis::checkWarpSites(Obstacles &found) {
  BitVector runsApart(places.size());
  for (const Split &split : warpSplits)
    runsApart.set(split.running);
  // Partners take a search for each mask. Most sites are cleared by one for each operation, whatever its mask.
  DenseMap<const Function *, BitVector> toOperation;
  auto mayHavePartners = [&](const CallInst &site, unsigned place) {
    BitVector &toSame = toOperation[site.getCalledFunction()];
    if (toSame.empty())
      toSame = places.reaching([&](const Instruction &inst) { return isSameOperation(site, inst); }, waitsForWholeWarp);
    return findSplit(warpSplits, place, toSame) != nullptr;
  };
  for (const CallInst *site : sites) {
    unsigned place = places.of(site->getParent());
    if (syncOf(*site) != Sync::Members || !runsApart[place] || !mayHavePartners(*site, place))
      continue;
    if (const Split *split = findSplit(warpSplits, place, partnersOf(*site)); split && mayMissMember(*site))
      found.push_back({Obstacle::SplitSite, site, split->branch});
  }
}

/// A member may be at the site with a mask of its own, and come to the waiting lane only at a later call.
void ObstacleAnalysis::checkMasks(Obstacles &found) {
  const LoopInfo &loops = context.analyses.getResult<LoopAnalysis>(kernel);
  for (CallInst *site : sites) {
    Value *mask = membersOf(*site);
    if (hasSeparateGroups(*site, context.analyses, warpDivergence, dispatched))
      continue;
    const auto *maker = dyn_cast<Instruction>(mask);
    bool changes = maker && loops.getLoopFor(maker->getParent());
    auto isPartner = [&](const Instruction &inst) {
      return mayMeet(*site, inst) && (changes || membersOf(cast<CallInst>(inst)) != mask);
    };
    auto rest = make_range(std::next(site->getIterator()), site->getParent()->end());
    auto next = find_if(rest, [&](const Instruction &inst) { return isPartner(inst) || waitsForWholeWarp(inst); });
    BitVector toPartner = places.reaching(isPartner, waitsForWholeWarp);
    if (next != rest.end() ? isPartner(*next) : any_of(places[places.of(site->getParent())].next, [&](unsigned p) {
          return toPartner[p];
        }))
      found.push_back({Obstacle::OverlappingMasks, site});
  }
}

/// A loop may be waiting for what a parked lane would write before its next barrier.
void ObstacleAnalysis::checkSpinLoops(Obstacles &found) {
  SmallVector<SpinLoop> spins = findSpinLoops(kernel, context.analyses);
  std::set<Region> polled;
  for (const SpinLoop &spin : spins)
    for (const Instruction *poll : pollsOf(*spin.loop))
      polled.emplace(*poll);
  // Any thread, or the host, may pass on a write to global memory. One to shared memory needs a loop here to see it.
  auto mayRelease = [&](const Instruction &inst) {
    if (!isVisibleWrite(inst))
      return false;
    Region written(inst);
    return written.mayBeGlobal() || any_of(polled, [&](const Region &region) { return region.mayOverlap(written); });
  };
  bool wavesAreWarps = !pairsWarps(kernel, context.target);
  BitVector toWrite = places.reaching(mayRelease, [&](const Instruction &inst) {
    return isHardwareBarrier(inst) || (wavesAreWarps && waitsForWholeWarp(inst));
  });
  for (const SpinLoop &spin : spins) {
    BitVector toLoop = places.ancestors(places.of(spin.loop->getHeader()));
    auto split = find_if(waveSplits, [&](const Split &split) {
      bool waits = places.inLoop(split.running, *spin.loop) && !places.inLoop(split.parked, *spin.loop);
      // The back end is free to run the other lane first.
      bool couldWait = toLoop[split.parked] && !toLoop[split.running];
      return (waits && toWrite[split.parked]) || (couldWait && toWrite[split.running]);
    });
    if (split != waveSplits.end())
      found.push_back({Obstacle::Spin, spin.poll, split->branch});
  }
}

SmallVector<EarlyExit> ObstacleAnalysis::earlyExits(RunOrder::InstTest barrier, const Divergence &divergence,
                                                    ArrayRef<Split> splits, RunOrder::InstTest write) const {
  BitVector toBarrier = places.reaching(barrier);
  BitVector toReturn = places.reaching(IsaPred<ReturnInst>);
  BitVector toWrite =
      places.reaching([&](const Instruction &inst) { return toReturn[places.of(inst.getParent())] && write(inst); });

  // Some lanes can leave from these places while others stay.
  BitVector partial(places.size());
  for (const Split &split : splits)
    if (toBarrier[split.parked])
      partial.set(split.running);
  SmallVector<EarlyExit> exits;
  for (unsigned from = 0; from < places.size(); ++from) {
    const RunOrder::Place &place = places[from];
    if (none_of(place.next, [&](unsigned to) { return toBarrier[to]; }) ||
        !(partial[from] || divergence.parts(*place.block)))
      continue;
    for (unsigned to : place.next)
      if (!toBarrier[to] && toWrite[to])
        exits.push_back({place.block, places[to].block});
  }
  return exits;
}

SmallVector<EarlyExit> ObstacleAnalysis::exitsBeforeBarriers() const {
  return earlyExits(isBarrier, waveDivergence, waveSplits, isVisibleWrite);
}

/// bar.warp.sync orders memory only among the lanes that execute it. NVIDIA's GPUs wait for its other members to exit
/// all the same, so what those write can be read after it.
SmallVector<EarlyExit> ObstacleAnalysis::exitsBeforeWarpBarriers(bool (Region::*overlaps)(const Region &) const) const {
  SmallSetVector<const BasicBlock *, 16> later;
  for (const CallInst *site : sites)
    if (isWarpBarrier(*site))
      later.insert(site->getParent());
  if (later.empty())
    return {};
  std::set<Region> read;
  for (unsigned i = 0; i < later.size(); ++i) {
    later.insert_range(successors(later[i]));
    for (const Instruction &inst : *later[i])
      if (inst.mayReadFromMemory() && !isa<FenceInst, StoreInst>(inst) && (isa<LoadInst>(inst) || isVisibleWrite(inst)))
        read.emplace(inst);
  }
  // A lane that comes to an operation of the whole warp first is not exiting while the others wait.
  BitVector toReturn = places.reaching(IsaPred<ReturnInst>, waitsForWholeWarp);
  auto isRead = [&](const Instruction &inst) {
    return isVisibleWrite(inst) &&
           any_of(read, [&, written = Region(inst)](const Region &region) { return (region.*overlaps)(written); });
  };
  auto exits = earlyExits(ordersMemory, warpDivergence, warpSplits, isRead);
  // The lanes that leave may have a barrier of their own on the way.
  auto ordersWarp = [](const Instruction &inst) { return ordersMemory(inst) && waitsForWholeWarp(inst); };
  exits.append(earlyExits(ordersWarp, warpDivergence, warpSplits, isRead));
  erase_if(exits, [&](const EarlyExit &exit) { return !toReturn[places.of(exit.to)]; });
  return exits;
}

void ObstacleAnalysis::checkEarlyExits(Obstacles &found) const {
  for (const auto &exits : {exitsBeforeBarriers(), exitsBeforeWarpBarriers(&Region::mayOverlap)})
    for (const EarlyExit &exit : exits)
      found.push_back({Obstacle::BusyExit, exit.from->getTerminator()});
}

/// A barrier in software has to be told of each exit.
const BitVector &ObstacleAnalysis::working() {
  if (toWork.empty())
    toWork = places.reaching([&](const Instruction &inst) {
      return isSite(inst) || isVisibleWrite(inst) || (!software.empty() && isa<ReturnInst>(inst));
    });
  return toWork;
}

bool ObstacleAnalysis::isReachedApart(const BasicBlock &block) {
  unsigned place = places.of(&block);
  BitVector toBlock = places.ancestors(place);
  return any_of(waveSplits, [&](const Split &split) {
    return (split.running == place && working()[split.parked]) ||
           (toBlock[split.parked] && !toBlock[split.running] && working()[split.running]);
  });
}

unsigned ObstacleAnalysis::endOfPrologue(const BlockSet &blocks) {
  const LoopInfo &loops = context.analyses.getResult<LoopAnalysis>(kernel);
  unsigned end = places.size();
  auto endBefore = [&](const BasicBlock *block) {
    if (!blocks.contains(block))
      return;
    for (const Loop *loop = loops.getLoopFor(block); loop && blocks.contains(loop->getHeader());
         loop = loop->getParentLoop())
      block = loop->getHeader();
    end = std::min(end, places.of(block));
  };
  for (const SpinLoop &spin : findSpinLoops(kernel, context.analyses))
    endBefore(spin.loop->getHeader());
  for (const CallInst *site : sites)
    if (warpDivergence.variesMembers(*site) || software.contains(site))
      endBefore(site->getParent());
  Obstacles exits;
  checkEarlyExits(exits);
  for (const Obstacle &exit : exits)
    endBefore(exit.where->getParent());
  for (const Split &split : waveSplits)
    if (const RunOrder::Place &place = places[split.running];
        split.running < end && working()[split.parked] && !place.endsLoop && any_of(*place.block, isSite))
      endBefore(place.block);
  return end;
}

/// An early exit runs ahead of the other lanes, so it must not wait for anything.
ExitPlan ObstacleAnalysis::planExits() const {
  SmallPtrSet<const BasicBlock *, 4> spinning;
  for (const SpinLoop &spin : findSpinLoops(kernel, context.analyses))
    spinning.insert(spin.loop->getHeader());
  size_t room = copyAllowance + kernel.getInstructionCount();
  ExitPlan plan;
  auto tryToCopy = [&](const EarlyExit &exit) {
    if (is_contained(plan.first, exit))
      return true;
    size_t size = 0;
    for (const BasicBlock *block : depth_first(exit.to))
      if ((size += block->size()) > room || spinning.contains(block) || any_of(*block, isSite))
        return false;
    room -= size;
    plan.first.push_back(exit);
    return true;
  };
  for (const auto &exits : {exitsBeforeBarriers(), exitsBeforeWarpBarriers(&Region::likelyOverlaps)})
    for (const EarlyExit &exit : exits)
      if (!tryToCopy(exit))
        return {{}, Obstacle{Obstacle::BusyExit, exit.from->getTerminator()}};
  // These matter only if two parameters point to one buffer, which is not worth the dispatcher.
  for (const EarlyExit &exit : exitsBeforeWarpBarriers(&Region::mayOverlap))
    tryToCopy(exit);
  return plan;
}

} // namespace ptx2amd::wave
