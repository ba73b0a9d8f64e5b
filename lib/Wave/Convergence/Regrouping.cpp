#include "Regrouping.h"

#include "Divergence.h"
#include "Sites.h"
#include "ptx2amd/Ops/Regions.h"

#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <set>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

/// A round costs 1 if a lane has just left or the loop looks somewhere new, and otherwise this much.
constexpr uint32_t idleCost = 1 << 10;
constexpr uint32_t limits[] = {8 * idleCost, 65536 * idleCost}; ///< By patience.

bool readsActiveMask(const Instruction &inst) { return warp::opOf(&inst) == warp::Op::ActiveMask; }

/// Before sm_70 a warp has one program counter, so no lane can wait for one that has left its loop.
bool hasOneCounter(const Function &kernel) { return kernel.getFnAttributeAsParsedInteger("ptx-sm", 70) < 70; }

/// Of the device library's functions, only malloc waits for a lane of its own warp, and only for a call of free.
bool isUnrelatedCall(const Instruction &inst) {
  const auto *call = dyn_cast<CallInst>(&inst);
  StringRef name = call ? call->getCalledOperand()->getName() : "";
  return name.consume_front("__ptx_") && name != "malloc" && name != "free";
}

bool takesLock(const Instruction &poll) {
  const auto *update = dyn_cast<AtomicRMWInst>(&poll);
  return update ? update->getOperation() == AtomicRMWInst::Xchg : isa<AtomicCmpXchgInst>(poll);
}

/// The writes that the kernel's loops are likely to be waiting for.
class Releases {
public:
  /// With one counter, that is only an unlock that an optimiser has moved out of the lock's loop.
  Releases(Function &kernel, const LoopInfo &loops, ArrayRef<SpinLoop> spins) : unlocksOnly(hasOneCounter(kernel)) {
    std::set<Region> polled;
    for (const SpinLoop &spin : spins)
      for (const Instruction *poll : pollsOf(*spin.loop))
        if (!isUnrelatedCall(*poll) && (!unlocksOnly || lacksPlainUnlock(*poll, spin)))
          polled.emplace(*poll);
    RunOrder places(kernel, loops);
    BitVector toReturn = places.reaching(IsaPred<ReturnInst>); // The others lead to a trap.
    for (unsigned place : toReturn.set_bits())
      for (const Instruction &inst : *places[place].block)
        if (isVisibleWrite(inst) && isSurvivable(inst.getParent()) && !isUnrelatedCall(inst) && !isBeyondAny(inst) &&
            any_of(polled, [written = Region(inst)](const Region &region) { return region.likelyOverlaps(written); }))
          writes.insert(&inst);
  }

  bool operator()(const Instruction &inst) const { return writes.contains(&inst); }
  /// Whether a lane that comes to `inst` has no release left to make.
  bool isBeyondAny(const Instruction &inst) const {
    return unlocksOnly && (readsActiveMask(inst) || locks.contains(&inst));
  }

private:
  /// Notes a lock, and the writes through its very pointer. Returns true if the unlock must be some other write.
  bool lacksPlainUnlock(const Instruction &poll, const SpinLoop &spin) {
    if (isa<LoadInst, CallInst>(poll))
      return isa<CallInst>(poll);
    if (!takesLock(poll) && &poll != spin.poll)
      return false;
    locks.insert(&poll);
    bool found = false;
    for (const User *user : poll.getOperand(0)->users())
      if (const auto *write = dyn_cast<Instruction>(user);
          write && write->getFunction() == poll.getFunction() && isVisibleWrite(*write) && !isPoll(*write)) {
        writes.insert(write);
        found = true;
      }
    return takesLock(poll) && !found;
  }

  bool unlocksOnly;
  DenseSet<const Instruction *> locks, writes;
};

/// Makes room to hold lanes: after a block's last release, and on an edge from a loop to the top of one around it.
void splitBlocks(const Span &span, LoopInfo &loops, DominatorTree &dominators, const Releases &isRelease) {
  SmallVector<BasicBlock *> blocks = span.blocks();
  for (BasicBlock *block : blocks)
    if (auto last = find_if(reverse(*block), std::cref(isRelease)); last != block->rend())
      SplitBlock(block, last->getNextNode(), &dominators, &loops, nullptr, "released");

  for (BasicBlock *header : blocks) {
    if (!loops.isLoopHeader(header))
      continue;
    const Loop *loop = loops.getLoopFor(header);
    SmallSetVector<BasicBlock *, 2> inner;
    for (BasicBlock *from : predecessors(header))
      if (loop->contains(from) && loops.getLoopFor(from) != loop)
        inner.insert(from);
    if (!inner.empty())
      SplitBlockPredecessors(header, inner.getArrayRef(), ".again", &dominators, &loops);
  }
}

/// A number that changes when the loop polls another address. It is made at the loop's top, from the phis there.
Value *positionOf(IRBuilder<> &b, const Loop &loop) {
  SmallSetVector<Value *, 8> sources;
  for (const Instruction *poll : pollsOf(loop))
    if (!isa<CallInst>(poll))
      sources.insert(poll->getOperand(0));
  Value *position = b.getInt32(0);
  for (unsigned i = 0; i < sources.size(); ++i) {
    auto *inst = dyn_cast<Instruction>(sources[i]);
    if (!inst || !loop.contains(inst))
      continue;
    if (!isa<PHINode>(inst) || inst->getParent() != loop.getHeader()) {
      sources.insert_range(inst->operand_values());
    } else if (Type *type = inst->getType(); type->isIntOrPtrTy()) {
      Value *word =
          type->isPointerTy() ? b.CreatePtrToInt(inst, b.getInt32Ty()) : b.CreateZExtOrTrunc(inst, b.getInt32Ty());
      position = b.CreateAdd(b.CreateMul(position, b.getInt32(31)), word);
    }
  }
  return position;
}

/// Keeps the cost of a lane's rounds since it entered the loop in `total`.
void countRounds(const Loop &loop, AllocaInst *total) {
  BasicBlock *header = loop.getHeader();
  IRBuilder<> b(header, header->getFirstInsertionPt());
  Value *position = positionOf(b, loop);
  auto carry = [&](uint32_t first, function_ref<Value *(Value *)> step) {
    PHINode *before = PHINode::Create(b.getInt32Ty(), 2, "", header->begin());
    Value *now = step(before);
    for (BasicBlock *from : predecessors(header))
      before->addIncoming(loop.contains(from) ? now : b.getInt32(first), from);
    return std::pair<Value *, Value *>(before, now);
  };
  auto [company, remaining] =
      carry(warp::allLanes, [&](Value *lanes) { return b.CreateAnd(lanes, warp::emit(b, warp::Op::ActiveMask)); });
  Value *advances = b.CreateICmpNE(company, remaining);
  if (!isa<Constant>(position))
    advances = b.CreateOr(advances, b.CreateICmpNE(carry(0, [&](Value *) { return position; }).first, position));
  Value *cost = b.CreateSelect(advances, b.getInt32(1), b.getInt32(idleCost));
  auto add = [&](Value *sum) { return b.CreateBinaryIntrinsic(Intrinsic::uadd_sat, sum, cost); };
  b.CreateStore(carry(0, add).second, total);
}

/// Null stands for false.
Value *either(IRBuilder<> &b, Value *x, Value *y) { return x && y ? b.CreateOr(x, y) : x ? x : y; }

} // namespace

Regrouping::Regrouping(const Span &span, FunctionAnalysisManager &analyses, std::vector<AllocaInst *> &variables) {
  Function &kernel = *span.head->getParent();
  BlockSet blocks(from_range, span.blocks());
  auto isInside = [&](const Loop *loop) { return loop && blocks.contains(loop->getHeader()); };
  LoopInfo &loops = analyses.getResult<LoopAnalysis>(kernel);
  SmallVector<SpinLoop> spins = findSpinLoops(kernel, analyses);
  erase_if(spins, [&](const SpinLoop &spin) { return !isInside(spin.loop); });
  if (spins.empty())
    return;
  for (const SpinLoop &spin : spins)
    for (const Loop *loop = spin.loop; isInside(loop); loop = loop->getParentLoop())
      states.try_emplace(loop);
  findHolders(kernel, analyses);
  Releases releases(kernel, loops, spins);
  splitBlocks(span, loops, analyses.getResult<DominatorTreeAnalysis>(kernel), releases);
  RunOrder places(kernel, loops);
  BitVector toRelease = places.reaching(releases, [&](const Instruction &inst) { return releases.isBeyondAny(inst); });
  for (unsigned place : toRelease.set_bits())
    urgent.insert(places[place].block);
  findLoopsBefore(places, loops);
  findGatherings(places, loops, span.head);

  // A lane is in one loop of each depth.
  SmallDenseMap<unsigned, AllocaInst *> totals;
  IRBuilder<> entry(&kernel.getEntryBlock().front());
  for (const SpinLoop &spin : spins) {
    if (!states.at(spin.loop).holds)
      continue;
    AllocaInst *&total = totals[spin.loop->getLoopDepth()];
    if (!total) {
      total = variables.emplace_back(entry.CreateAlloca(entry.getInt32Ty(), nullptr, "waited"));
      IRBuilder<>(span.head, span.head->getFirstNonPHIOrDbgOrAlloca()).CreateStore(entry.getInt32(0), total);
    }
    countRounds(*spin.loop, states[spin.loop].waited = total);
  }
}

void Regrouping::findHolders(Function &kernel, FunctionAnalysisManager &analyses) {
  const LoopInfo &loops = analyses.getResult<LoopAnalysis>(kernel);
  RunOrder places(kernel, loops);
  auto seesOtherLanes = [](const Instruction &inst) {
    return readsActiveMask(inst) || isVisibleWrite(inst) || (isa<LoadInst>(inst) && !Region(inst).isPrivate());
  };
  BitVector canTell = places.reaching(seesOtherLanes, waitsForWholeWarp);
  Divergence divergence(kernel, analyses, {kernel, warp::warpSize, 1});
  // Once one loop has parted a warp, it may come to any later loop in pieces.
  unsigned firstParted = places.size();
  for (const Split &split : findSplits(places, [&](const BasicBlock &block) { return divergence.parts(block); }))
    for (const Loop *loop = loops.getLoopFor(places[split.running].block); loop && !places.inLoop(split.parked, *loop);
         loop = loop->getParentLoop())
      if (spins(loop))
        firstParted = std::min(firstParted, places.of(loop->getOutermostLoop()->getHeader()));
  for (auto &[loop, state] : states) {
    SmallVector<BasicBlock *> exits;
    loop->getExitBlocks(exits);
    state.holds = places.of(loop->getHeader()) >= firstParted &&
                  any_of(exits, [&](BasicBlock *exit) { return canTell[places.of(exit)]; });
  }
}

void Regrouping::findLoopsBefore(const RunOrder &places, const LoopInfo &loops) {
  for (unsigned index = 0; index < places.size(); ++index) {
    const BasicBlock *block = places[index].block;
    if (places[index].endsLoop)
      continue;
    Loops found;
    for (const BasicBlock *from : predecessors(block)) {
      const Loop *left = nullptr;
      for (const Loop *loop = loops.getLoopFor(from); loop && !loop->contains(block); loop = loop->getParentLoop())
        left = loop;
      if (spins(left))
        found.insert(left);
      else
        found.insert_range(loopsBefore.lookup(from));
    }
    // A loop answers for those before it.
    for (const Loop *loop : to_vector(found))
      found.set_subtract(loopsBefore.lookup(loop->getHeader()));
    loopsBefore[block] = std::move(found);
  }
}

/// Lanes that have been let through one by one, as a lock's are, meet again after their last release.
void Regrouping::findGatherings(const RunOrder &places, const LoopInfo &loops, const BasicBlock *head) {
  BitVector canTell =
      places.reaching([](const Instruction &inst) { return readsActiveMask(inst) || inst.isVolatile(); });
  for (const BasicBlock *block : urgent)
    for (const BasicBlock *next : successors(block))
      if (const Loop *loop = loops.getLoopFor(next); !urgent.contains(next) && !loopsBefore.at(next).empty() &&
                                                     canTell[places.of(next)] &&
                                                     (!loop || spins(loop) || loop->contains(head)))
        gatherings.insert(next);
}

Value *Regrouping::isHeld(WaveBuilder &b, const BasicBlock *block, Patience patience) const {
  Value *held = nullptr;
  for (const Loop *loop : loopsBefore.lookup(block))
    held = either(b, held, states.at(loop).holdsAfter[patience]);
  return held;
}

void Regrouping::close(WaveBuilder &b, const Loop &loop, Value *goesRound, Value *isInside) {
  State &state = states.at(&loop);
  Value *repeats = b.CreateIsNotNull(b.warpBallot(goesRound));
  for (Patience patience : {Short, Long}) {
    Value *holds = state.holds ? either(b, repeats, state.holdsWithin[patience]) : nullptr;
    if (state.waited) {
      Value *isTired = b.CreateICmpUGE(b.CreateLoad(b.getInt32Ty(), state.waited), b.getInt32(limits[patience]));
      holds = b.CreateAnd(holds, b.CreateIsNull(b.warpBallot(b.CreateAnd(isInside, isTired))));
    }
    state.holdsAfter[patience] = either(b, holds, isHeld(b, loop.getHeader(), patience));
    if (const Loop *parent = loop.getParentLoop(); spins(parent)) {
      Value *&within = states.at(parent).holdsWithin[patience];
      within = either(b, within, holds);
    }
  }
}

Value *Regrouping::admit(WaveBuilder &b, const BasicBlock *block, Value *isThere) const {
  Value *held = isHeld(b, block, urgent.contains(block) ? Short : Long);
  return held ? b.CreateAnd(isThere, b.CreateNot(held)) : isThere;
}

} // namespace ptx2amd::wave
