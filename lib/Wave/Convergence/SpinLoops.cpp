#include "SpinLoops.h"

#include "ptx2amd/Ops/Regions.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::wave {
namespace {

bool isPrivate(const Value *pointer) {
  return pointer && pointer->getType()->getPointerAddressSpace() == AMDGPUAS::PRIVATE_ADDRESS;
}

bool isPause(const Instruction &inst) { return isa<FenceInst>(inst) || warp::opOf(&inst) == warp::Op::Sleep; }

/// An allocation that fails may succeed once another thread has freed something.
bool allocates(const Instruction &inst) {
  const auto *call = dyn_cast<CallInst>(&inst);
  return call && call->getCalledOperand()->getName() == "__ptx_malloc";
}

/// A trap reads the word that it reports in, and waits for nobody.
SmallVector<const BasicBlock *, 16> blocksShortOfTraps(const Function &function) {
  auto goesOn = [](const Instruction &inst) {
    const auto *call = dyn_cast<CallInst>(&inst);
    return isa<ReturnInst>(inst) || (call && call->getCalledFunction() && !call->getCalledFunction()->isDeclaration());
  };
  SmallSetVector<const BasicBlock *, 16> blocks;
  for (const Instruction &inst : make_filter_range(instructions(function), goesOn))
    blocks.insert(inst.getParent());
  for (unsigned i = 0; i < blocks.size(); ++i)
    blocks.insert_range(predecessors(blocks[i]));
  return blocks.takeVector();
}

bool pollsWithin(const Function &function, SmallPtrSetImpl<const Function *> &visited);

bool isPoll(const Instruction &inst, SmallPtrSetImpl<const Function *> &visited) {
  if (const auto *call = dyn_cast<CallInst>(&inst)) {
    const Function *callee = call->getCalledFunction();
    return callee &&
           (callee->getName().starts_with(barrierPollName) || allocates(inst) || pollsWithin(*callee, visited));
  }
  if (inst.use_empty())
    return false;
  if (const auto *load = dyn_cast<LoadInst>(&inst))
    return !load->isSimple() && !isPrivate(load->getPointerOperand());
  return isa<AtomicRMWInst, AtomicCmpXchgInst>(inst);
}

bool pollsWithin(const Function &function, SmallPtrSetImpl<const Function *> &visited) {
  // The device library never waits for another thread by itself.
  return !function.isDeclaration() && !function.getName().starts_with("__ptx_") && visited.insert(&function).second &&
         any_of(blocksShortOfTraps(function), [&](const BasicBlock *block) {
           return any_of(*block, [&](const Instruction &inst) { return isPoll(inst, visited); });
         });
}

const Value *withoutBitCasts(const Value *value) {
  while (const auto *cast = dyn_cast<BitCastInst>(value))
    value = cast->getOperand(0);
  return value;
}

/// Whether `condition` having the value `truth` means that `swap` failed.
bool meansFailure(const Value *condition, bool truth, const AtomicCmpXchgInst &swap) {
  const Value *x = nullptr, *y = nullptr;
  if (match(condition, m_Not(m_Value(x))))
    return meansFailure(x, !truth, swap);
  if (truth ? match(condition, m_LogicalAnd(m_Value(x), m_Value(y)))
            : match(condition, m_LogicalOr(m_Value(x), m_Value(y))))
    return meansFailure(x, truth, swap) || meansFailure(y, truth, swap);
  if (match(condition, m_ExtractValue<1>(m_Specific(&swap))))
    return !truth;
  const auto *compare = dyn_cast<CmpInst>(condition);
  if (!compare || !CmpInst::isEquality(compare->getPredicate()))
    return false;
  bool equal = is_contained({CmpInst::ICMP_EQ, CmpInst::FCMP_OEQ, CmpInst::FCMP_UEQ}, compare->getPredicate());
  x = withoutBitCasts(compare->getOperand(0));
  y = withoutBitCasts(compare->getOperand(1));
  if (x != withoutBitCasts(swap.getCompareOperand()))
    std::swap(x, y);
  return equal != truth && x == withoutBitCasts(swap.getCompareOperand()) &&
         match(y, m_ExtractValue<0>(m_Specific(&swap)));
}

/// Whether the loop goes round only after a compare-and-swap has failed, and then expects what that one found.
/// Each round means that some other thread has made progress, so it is no wait.
bool retries(const Loop &loop, const AtomicCmpXchgInst &swap, const DominatorTree &dominators) {
  BasicBlock *latch = loop.getLoopLatch();
  if (!latch || !loop.isLoopInvariant(swap.getPointerOperand()))
    return false;
  // The optimiser may carry the whole result round the loop, and take it apart at the top.
  const Value *carried = withoutBitCasts(swap.getCompareOperand());
  match(carried, m_ExtractValue<0>(m_Value(carried)));
  const auto *phi = dyn_cast<PHINode>(carried);
  if (!phi || phi->getParent() != loop.getHeader())
    return false;
  const Value *found = withoutBitCasts(phi->getIncomingValueForBlock(latch));
  if (found != &swap && !match(found, m_ExtractValue<0>(m_Specific(&swap))))
    return false;
  return any_of(loop.blocks(), [&](BasicBlock *block) {
    const auto *branch = dyn_cast<BranchInst>(block->getTerminator());
    return branch && loop.isLoopExiting(block) && dominators.dominates(block, latch) &&
           meansFailure(branch->getCondition(), loop.contains(branch->getSuccessor(0)), swap);
  });
}

/// Whether the loop goes round only if `allocation` has succeeded.
bool givesUp(const Loop &loop, const Instruction &allocation, const DominatorTree &dominators) {
  return any_of(loop.blocks(), [&](BasicBlock *block) {
    CmpPredicate predicate;
    BasicBlock *ifTrue = nullptr, *ifFalse = nullptr;
    auto address = m_CombineOr(m_Specific(&allocation), m_IntToPtr(m_Specific(&allocation)));
    return match(block->getTerminator(), m_Br(m_ICmp(predicate, address, m_Zero()), ifTrue, ifFalse)) &&
           !loop.contains(predicate == ICmpInst::ICMP_EQ ? ifTrue : ifFalse) && loop.getLoopLatch() &&
           dominators.dominates(block, loop.getLoopLatch());
  });
}

/// Follows polled values through a loop's data, control flow and memory, to see whether they decide when it ends.
class Influence {
public:
  Influence(const Loop &loop, const PostDominatorTree &postDominators) : loop(loop), postDominators(postDominators) {}

  bool decidesExit(const Instruction &poll) {
    add(&poll);
    while (!pending.empty()) {
      const Instruction *inst = pending.pop_back_val();
      if (inst->isTerminator() && followBranch(*inst->getParent()))
        return true;
      if (const auto *store = dyn_cast<StoreInst>(inst))
        followMemory(store->getPointerAddressSpace());
      else if (isa<CallInst>(inst) && isVisibleWrite(*inst))
        followMemory(AMDGPUAS::FLAT_ADDRESS);
      for (const User *user : inst->users())
        add(cast<Instruction>(user));
    }
    return false;
  }

private:
  void add(const Instruction *inst) {
    if (loop.contains(inst) && influenced.insert(inst).second)
      pending.push_back(inst);
  }

  /// Returns true if the loop can end before the branch's arms meet.
  bool followBranch(const BasicBlock &from) {
    const BasicBlock *join = postDominators.getNode(&from)->getIDom()->getBlock();
    SmallSetVector<const BasicBlock *, 8> region;
    region.insert_range(successors(&from));
    for (unsigned i = 0; i < region.size(); ++i) {
      const BasicBlock *block = region[i];
      if (!loop.contains(block))
        return true;
      for (const Instruction &inst : *block)
        if (isa<PHINode>(inst) || (block != join && inst.mayWriteToMemory()))
          add(&inst);
      if (block != join)
        region.insert_range(successors(block));
    }
    return false;
  }

  void followMemory(unsigned space) {
    if (!writtenSpaces.insert(space).second)
      return;
    for (const BasicBlock *block : loop.blocks())
      for (const Instruction &inst : *block)
        if (const auto *load = dyn_cast<LoadInst>(&inst); load && !isMeantReadOnly(*load)) {
          unsigned other = load->getPointerAddressSpace();
          if (other == space || other == AMDGPUAS::FLAT_ADDRESS || space == AMDGPUAS::FLAT_ADDRESS)
            add(load);
        }
  }

  const Loop &loop;
  const PostDominatorTree &postDominators;
  SmallPtrSet<const Instruction *, 16> influenced;
  SmallVector<const Instruction *> pending;
  SmallDenseSet<unsigned> writtenSpaces;
};

/// Older programs poll with a plain load and a fence. That is a race, but it works on NVIDIA's GPUs.
SmallVector<const Instruction *> pollsIn(auto &&blocks, function_ref<bool(const Value *)> isFixed) {
  auto survivable = make_filter_range(blocks, isSurvivable);
  bool pauses = any_of(survivable, [](const BasicBlock *block) { return any_of(*block, isPause); });
  SmallVector<const Instruction *> polls;
  for (const BasicBlock *block : survivable)
    for (const Instruction &inst : *block) {
      const auto *load = dyn_cast<LoadInst>(&inst);
      bool rereads = pauses && load && isFixed(load->getPointerOperand()) && !isPrivate(load->getPointerOperand()) &&
                     !isMeantReadOnly(*load);
      if (rereads || wave::isPoll(inst))
        polls.push_back(&inst);
    }
  return polls;
}

} // namespace

bool isSurvivable(const BasicBlock *block) { return !block->getTerminator()->hasMetadata(doomedHint); }

SmallVector<const Instruction *> pollsOf(const Loop &loop) {
  return pollsIn(loop.blocks(), [&](const Value *address) { return loop.isLoopInvariant(address); });
}

bool actsOnPolls(const Function &function) {
  SmallSetVector<const Instruction *, 16> influenced;
  influenced.insert_range(pollsIn(blocksShortOfTraps(function), [](const Value *) { return true; }));
  for (unsigned i = 0; i < influenced.size(); ++i)
    for (const Use &use : influenced[i]->uses()) {
      const auto *user = cast<Instruction>(use.getUser());
      const auto *store = dyn_cast<StoreInst>(user);
      if (user->isTerminator() || (isa<CallInst>(user) && isVisibleWrite(*user)) ||
          (store && isPrivate(store->getPointerOperand())))
        return true;
      influenced.insert(user);
    }
  return false;
}

bool isPoll(const Instruction &inst) {
  SmallPtrSet<const Function *, 4> visited;
  return isPoll(inst, visited);
}

bool suggestsSpinning(const Instruction &inst) { return isPause(inst) || isPoll(inst); }

bool isVisibleWrite(const Instruction &inst) {
  if (const auto *call = dyn_cast<CallInst>(&inst)) {
    if (call->onlyReadsMemory() || call->onlyAccessesInaccessibleMemory() || warp::opOf(call) ||
        call->getIntrinsicID() == Intrinsic::amdgcn_wave_barrier)
      return false;
    return !call->onlyAccessesArgMemory() ||
           any_of(call->args(), [](const Value *arg) { return arg->getType()->isPointerTy() && !isPrivate(arg); });
  }
  return isa<StoreInst, AtomicRMWInst, AtomicCmpXchgInst>(inst) && !isPrivate(getLoadStorePointerOperand(&inst));
}

SmallVector<SpinLoop> findSpinLoops(Function &function, FunctionAnalysisManager &analyses) {
  SmallVector<SpinLoop> found;
  for (Loop *loop : analyses.getResult<LoopAnalysis>(function).getLoopsInPreorder()) {
    SmallVector<const Instruction *> polls = pollsOf(*loop);
    erase_if(polls, [&](const Instruction *poll) {
      return allocates(*poll) && givesUp(*loop, *poll, analyses.getResult<DominatorTreeAnalysis>(function));
    });
    auto isRetried = [&](const Instruction *poll) {
      const auto *swap = dyn_cast<AtomicCmpXchgInst>(poll);
      return swap && retries(*loop, *swap, analyses.getResult<DominatorTreeAnalysis>(function));
    };
    if (polls.empty() || any_of(polls, isRetried))
      continue;
    Influence influence(*loop, analyses.getResult<PostDominatorTreeAnalysis>(function));
    auto *poll = find_if(polls, [&](const Instruction *poll) { return influence.decidesExit(*poll); });
    if (poll != polls.end())
      found.push_back({loop, *poll});
  }
  return found;
}

} // namespace ptx2amd::wave
