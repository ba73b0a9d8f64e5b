#include "Flow.h"

#include "ptx2amd/Ops/WarpOps.h"
#include "ptx2amd/Wave/Irreducible.h"
#include "ptx2amd/Wave/Mapping.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>

using namespace llvm;

namespace ptx2amd::matrix {

Flow::Flow(Function &function, FunctionAnalysisManager &analyses, ArrayRef<BasicBlock *> aligned)
    : dominators(analyses.getResult<DominatorTreeAnalysis>(function)),
      loops(analyses.getResult<LoopAnalysis>(function)) {
  ReversePostOrderTraversal<Function *> traversal(&function);
  order.assign(traversal.begin(), traversal.end());
  reducible = !ptx2amd::wave::isIrreducible(function, loops);

  UniformityInfo &uniformity = analyses.getResult<UniformityInfoAnalysis>(function);
  for (Argument &argument : function.args())
    if (uniformity.isUniform(&argument))
      uniformValues.insert(&argument);
  for (Instruction &inst : instructions(function))
    if (uniformity.isUniform(static_cast<const Value *>(&inst)))
      uniformValues.insert(&inst);
  for (BasicBlock *block : order) {
    if (block->getUniqueSuccessor() || !uniformity.hasDivergentTerminator(*block))
      wave.uniformBranches.insert(block);
    equivalents[block] = equivalentDominator(block);
  }
  warp.uniformBranches = wave.uniformBranches;

  DenseSet<const BasicBlock *> assumed;
  if (function.getCallingConv() == CallingConv::AMDGPU_KERNEL)
    assumed.insert(&function.getEntryBlock());
  findSplitBlocks(Extent::Wave, assumed);
  splitInSomeWave = wave.split;
  auto isTile = [](const Instruction &inst) { return ops::opOf(&inst) == ops::Op::MatrixTile; };
  for (BasicBlock *block : SmallSetVector<BasicBlock *, 8>(from_range, aligned))
    if (!ptx2amd::wave::gathersWarps(function) && any_of(*block, isTile)) {
      forWarpgroups.insert(block);
      assumeTogether(block, wave, assumed);
    }
  if (!forWarpgroups.empty()) {
    warp.uniformBranches = wave.uniformBranches;
    wave.split.clear();
    findSplitBlocks(Extent::Wave, assumed);
  }
  for (BasicBlock *block : aligned) {
    if (ptx2amd::wave::gathersWarps(function)) // Lanes gather just before the instruction.
      assumed.insert(block);
    else
      assumeTogether(block, warp, assumed);
  }
  findSplitBlocks(Extent::Warp, assumed);
  if (maxWorkGroupSize(function) <= ptx2amd::warp::warpSize) {
    wave = warp;
    splitInSomeWave = warp.split;
  }
}

/// The nearest dominator in the same loop, provided that every lane goes on from it to `block` in the same iteration.
const BasicBlock *Flow::equivalentDominator(const BasicBlock *block) const {
  const Loop *loop = loops.getLoopFor(block);
  const DomTreeNode *node = dominators.getNode(block)->getIDom();
  while (node && loops.getLoopFor(node->getBlock()) != loop)
    node = node->getIDom();
  if (!node || !reducible)
    return nullptr;
  SmallVector<const BasicBlock *> pending{node->getBlock()};
  SmallPtrSet<const BasicBlock *, 16> seen{block};
  while (!pending.empty()) {
    const BasicBlock *from = pending.pop_back_val();
    if (succ_empty(from))
      return nullptr;
    for (const BasicBlock *next : successors(from)) {
      if (loop && (next == loop->getHeader() || !loop->contains(next)))
        return nullptr;
      if (seen.insert(next).second)
        pending.push_back(next);
    }
  }
  return node->getBlock();
}

/// PTX demands that a warp, or for wgmma a warpgroup, agrees on every condition that an .aligned instruction depends
/// on.
void Flow::assumeTogether(const BasicBlock *block, Facts &facts, DenseSet<const BasicBlock *> &assumed) {
  SmallVector<const BasicBlock *> pending{block};
  while (!pending.empty()) {
    block = pending.pop_back_val();
    if (!assumed.insert(block).second || !reducible)
      continue;
    if (const BasicBlock *equivalent = equivalents.lookup(block))
      pending.push_back(equivalent);
    if (!block->getUniquePredecessor() && !(loops.isLoopHeader(block) && loops.getLoopFor(block)->getLoopLatch()))
      continue;
    for (const BasicBlock *from : predecessors(block)) {
      if (const Loop *loop = loops.getLoopFor(from); loop && !loop->contains(block))
        continue; // Lanes may leave a loop one by one, and meet after it.
      pending.push_back(from);
      if (from->getTerminator()->getNumSuccessors() == 2)
        facts.uniformBranches.insert(from);
    }
  }
}

void Flow::findSplitBlocks(Extent extent, const DenseSet<const BasicBlock *> &assumed) {
  Facts &facts = extent == Extent::Warp ? warp : wave;
  for (bool changed = true; changed;) {
    changed = false;
    for (const BasicBlock *block : order) {
      const BasicBlock *equivalent = equivalents.lookup(block);
      bool together = assumed.contains(block) || (equivalent && isTogether(equivalent, extent)) ||
                      (!block->isEntryBlock() && entersTogether(block, extent));
      changed |= !together && facts.split.insert(block).second;
    }
  }
}

bool Flow::entersTogether(const BasicBlock *block, Extent extent) const {
  return all_of(predecessors(block), [&](const BasicBlock *from) {
    return isTogether(from, extent) && of(extent).uniformBranches.contains(from);
  });
}

bool Flow::isUniform(const Value *value, const BasicBlock *at) const {
  // Lanes may leave a loop in different iterations, each with the value of its last.
  const auto *inst = dyn_cast<Instruction>(value);
  const Loop *loop = inst ? loops.getLoopFor(inst->getParent()) : nullptr;
  return isa<Constant>(value) || (uniformValues.contains(value) &&
                                  (!loop || loop->contains(at) || isTogether(inst->getParent(), Extent::Wave)));
}

Instruction *Flow::hoist(Instruction *at, ArrayRef<Value *> values, Extent extent) const {
  for (const Loop *loop = loops.getLoopFor(at->getParent()); loop; loop = loop->getParentLoop()) {
    BasicBlock *preheader = loop->getLoopPreheader();
    if (!preheader || !isTogether(preheader, extent) ||
        !all_of(values, [&](Value *value) { return loop->isLoopInvariant(value); }))
      break;
    at = preheader->getTerminator();
  }
  return at;
}

Instruction *Flow::sink(BasicBlock *home, ArrayRef<Use *> uses, Extent extent) const {
  BasicBlock *block = blockOfUse(*uses[0]);
  for (Use *use : uses)
    block = dominators.findNearestCommonDominator(block, blockOfUse(*use));
  auto suits = [&](BasicBlock *candidate) {
    const Loop *loop = loops.getLoopFor(candidate);
    return isTogether(candidate, extent) && (!loop || loop->contains(home));
  };
  while (block != home && !suits(block))
    block = dominators.getNode(block)->getIDom()->getBlock();
  Instruction *at = block->getTerminator();
  for (Use *use : uses)
    if (auto *user = cast<Instruction>(use->getUser());
        !isa<PHINode>(user) && user->getParent() == block && user->comesBefore(at))
      at = user;
  return at;
}

void Flow::findFullWaves(ArrayRef<BasicBlock *> full) {
  withFullWaves.insert_range(full);
  auto isFull = [&](const BasicBlock *block) { return withFullWaves.contains(block); };
  for (BasicBlock *block : reverse(order))
    if (!succ_empty(block) && all_of(successors(block), isFull))
      withFullWaves.insert(block);
  for (BasicBlock *block : drop_begin(order))
    if (isFull(dominators.getNode(block)->getIDom()->getBlock()))
      withFullWaves.insert(block);
}

BasicBlock *blockOfUse(const Use &use) {
  auto *phi = dyn_cast<PHINode>(use.getUser());
  return phi ? phi->getIncomingBlock(use) : cast<Instruction>(use.getUser())->getParent();
}

} // namespace ptx2amd::matrix
