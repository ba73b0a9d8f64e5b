// A barrier counts the threads that arrive, and not where they do. So `if (c) { a; bar; b } else { d; bar; e }` is
// `if (c) a else d; bar; if (c) b else e`, which a wave can run in lock step.
#include "JoinBarriers.h"

#include "Obstacles.h"
#include "Sites.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

/// The code from a branch up to the next barrier on each path.
struct Arms {
  BasicBlock *head;
  SmallSetVector<BasicBlock *, 16> blocks;
  SmallVector<Instruction *> barriers;
};

/// Empty unless only the branch leads in, and every path comes to a hardware barrier of one kind.
std::optional<Arms> armsOf(BasicBlock &head, const ObstacleAnalysis &analysis) {
  Arms arms{&head, {from_range, successors(&head)}};
  SmallPtrSet<BasicBlock *, 16> passed{&head};
  for (size_t i = 0; i < arms.blocks.size(); ++i) {
    BasicBlock *block = arms.blocks[i];
    auto barrier = find_if(*block, isBarrier);
    if (block == &head || (barrier == block->end() && succ_empty(block)))
      return std::nullopt;
    if (barrier != block->end()) {
      arms.barriers.push_back(&*barrier);
      continue;
    }
    passed.insert(block);
    arms.blocks.insert_range(successors(block));
  }
  auto isEnteredFromInside = [&](BasicBlock *block) {
    return all_of(predecessors(block), [&](BasicBlock *from) { return passed.contains(from); });
  };
  auto isPlain = [&](Instruction *barrier) {
    return warp::opOf(barrier) == warp::Op::Barrier && analysis.isHardwareBarrier(*barrier) &&
           barrier->isIdenticalTo(arms.barriers[0]);
  };
  bool suits = arms.barriers.size() > 1 && all_of(arms.blocks, isEnteredFromInside) && all_of(arms.barriers, isPlain);
  return suits ? std::optional(std::move(arms)) : std::nullopt;
}

void join(const Arms &arms) {
  Function &kernel = *arms.head->getParent();
  IRBuilder<> b(
      BasicBlock::Create(kernel.getContext(), "joined", &kernel, arms.barriers[0]->getParent()->getNextNode()));
  b.SetCurrentDebugLocation(arms.barriers[0]->getDebugLoc());
  PHINode *arm = b.CreatePHI(b.getInt32Ty(), arms.barriers.size());
  b.Insert(arms.barriers[0]->clone());
  SwitchInst *onwards = nullptr;
  for (auto [number, barrier] : enumerate(arms.barriers)) {
    BasicBlock *before = barrier->getParent(), *after = before->splitBasicBlock(barrier->getNextNode());
    barrier->eraseFromParent();
    before->getTerminator()->setSuccessor(0, arm->getParent());
    arm->addIncoming(b.getInt32(number), before);
    if (onwards)
      onwards->addCase(b.getInt32(number), after);
    else
      onwards = b.CreateSwitch(arm, after);
  }

  DominatorTree dominators(kernel);
  for (BasicBlock *block : arms.blocks)
    for (Instruction &inst : *block) {
      SSAUpdater updater;
      updater.Initialize(inst.getType(), inst.getName());
      updater.AddAvailableValue(block, &inst);
      for (Use &use : make_early_inc_range(inst.uses()))
        if (!dominators.dominates(&inst, use)) {
          updater.AddAvailableValue(arms.head, PoisonValue::get(inst.getType()));
          updater.RewriteUse(use);
        }
    }
}

} // namespace

bool joinBarriers(Function &kernel, const PassContext &context) {
  ObstacleAnalysis analysis(kernel, context, rowUnitOf(kernel));
  SmallSetVector<BasicBlock *, 4> heads;
  for (const Obstacle &obstacle : analysis.allObstacles())
    if (obstacle.kind == Obstacle::SplitBarrier && obstacle.branch)
      heads.insert(const_cast<BasicBlock *>(obstacle.branch->getParent()));
  // Arms that overlap others wait for the next call.
  std::vector<Arms> all;
  SmallPtrSet<BasicBlock *, 16> taken;
  for (BasicBlock *head : heads)
    if (std::optional<Arms> arms = armsOf(*head, analysis);
        arms && !taken.contains(head) &&
        none_of(arms->blocks, [&](BasicBlock *block) { return taken.contains(block); })) {
      taken.insert(head);
      taken.insert_range(arms->blocks);
      all.push_back(std::move(*arms));
    }
  for_each(all, join);
  if (!all.empty())
    context.analyses.invalidate(kernel, PreservedAnalyses::none());
  return !all.empty();
}

} // namespace ptx2amd::wave
