// The back end keeps a lane mask for each branch that is open, so a chain of early exits, or any deep nest, has as many
// live values as blocks. This cuts such code into stretches that follow one another, each behind a gate:
//
//   if (next is in stretch 1) { ...; next = 7; }
//   if (next is in stretch 2) { ... }
//
// Blocks still run in topological order, each once with every lane that comes to it.
#include "Remedies.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In open branches.
size_t deepestNest() { return limit(64); }
size_t deepestStretch() { return limit(16); }

/// The blocks of one loop or of the function, in running order. An inner loop lies whole in one stretch.
using Stretches = std::vector<std::vector<BasicBlock *>>;

class Flattener {
public:
  Flattener(Function &function, const Stretches &blocks)
      : function(function), start(blocks.front().front()), stretches(blocks.size() + 1) {
    for (auto [index, members] : enumerate(blocks)) {
      stretches[index].blocks = members;
      for (BasicBlock *block : members)
        stretchOf[block] = index;
    }
  }

  void run() {
    next = addVariable(Type::getInt32Ty(function.getContext()));
    stretches.front().gate = start;
    for (Stretch &stretch : drop_begin(stretches))
      stretch.gate = addBlock();
    for (unsigned index = 0; index + 1 < stretches.size(); ++index)
      leave(index);
    for (unsigned index = 1; index < stretches.size(); ++index)
      buildGate(index);
    for (unsigned index = 0; index + 1 < stretches.size(); ++index)
      carryValues(index);
    DominatorTree dominators(function);
    PromoteMemToReg(variables, dominators);
    // The structurizer would treat each as an arm of its own.
    for (BasicBlock *block : passages)
      if (block->getSinglePredecessor() && block->size() == 1)
        TryToSimplifyUncondBranchFromEmptyBlock(block);
  }

private:
  /// After the real ones comes one with no blocks, which leads to the loop's next round and to its exits.
  struct Stretch {
    std::vector<BasicBlock *> blocks;
    BasicBlock *gate = nullptr;
    SmallVector<BasicBlock *> entrances; ///< Each loads the inputs of one block's phis, and goes there.
  };

  BasicBlock *addBlock() { return BasicBlock::Create(function.getContext(), "", &function); }

  /// It starts each round with no value, so that none is carried round the loop.
  AllocaInst *addVariable(Type *type) {
    AllocaInst *variable = IRBuilder<>(&function.getEntryBlock().front()).CreateAlloca(type);
    IRBuilder<>(start->getTerminator()).CreateStore(PoisonValue::get(type), variable);
    return variables.emplace_back(variable);
  }

  /// A lane is on its way to one block at a time, so the phis of all blocks share their variables.
  SmallVector<std::pair<PHINode *, AllocaInst *>> variablesFor(BasicBlock &block) {
    SmallDenseMap<Type *, unsigned> taken;
    SmallVector<std::pair<PHINode *, AllocaInst *>> found;
    for (PHINode &phi : block.phis()) {
      AllocaInst *&variable = inputs[{phi.getType(), taken[phi.getType()]++}];
      found.emplace_back(&phi, variable ? variable : variable = addVariable(phi.getType()));
    }
    return found;
  }

  unsigned stretchAt(BasicBlock *target) const {
    unsigned last = stretches.size() - 1;
    return target == start ? last : stretchOf.lookup_or(target, last);
  }

  /// The stretch is in the high half.
  uint32_t numberOf(BasicBlock *target) {
    unsigned index = stretchAt(target);
    SmallVector<BasicBlock *> &entrances = stretches[index].entrances;
    auto [entry, isNew] = numbers.try_emplace(target, index << 16 | entrances.size());
    if (isNew) {
      IRBuilder<> b(entrances.emplace_back(addBlock()));
      for (auto [phi, variable] : variablesFor(*target))
        phi->addIncoming(b.CreateLoad(phi->getType(), variable), b.GetInsertBlock());
      b.CreateBr(target);
      passages.push_back(b.GetInsertBlock());
    }
    return entry->second;
  }

  /// Sends every edge that leaves the stretch to the next gate.
  void leave(unsigned index) {
    MapVector<BasicBlock *, SmallSetVector<BasicBlock *, 4>> sources;
    for (BasicBlock *block : stretches[index].blocks)
      for (BasicBlock *target : successors(block))
        if (stretchAt(target) != index)
          sources[target].insert(block);
    for (auto &[target, from] : sources) {
      uint32_t number = numberOf(target);
      BasicBlock *exit = SplitBlockPredecessors(target, from.getArrayRef(), "");
      stretches[index].blocks.push_back(exit);
      stretchOf[exit] = index;
      passages.push_back(exit);
      IRBuilder<> b(exit->getTerminator());
      for (auto [phi, variable] : variablesFor(*target))
        b.CreateStore(phi->removeIncomingValue(exit, /*DeletePHIIfEmpty=*/false), variable);
      b.CreateStore(b.getInt32(number), next);
      exit->getTerminator()->setSuccessor(0, stretches[index + 1].gate);
    }
  }

  void buildGate(unsigned index) {
    Stretch &stretch = stretches[index];
    IRBuilder<> b(stretch.gate);
    Value *number = b.CreateLoad(b.getInt32Ty(), next);
    auto goOnUnless = [&](Value *condition, BasicBlock *target) {
      BasicBlock *otherwise = addBlock();
      b.CreateCondBr(condition, target, otherwise);
      b.SetInsertPoint(otherwise);
    };
    if (index + 1 < stretches.size())
      goOnUnless(b.CreateICmpUGE(number, b.getInt32((index + 1) << 16)), stretches[index + 1].gate);
    for (auto [position, entrance] : enumerate(drop_end(stretch.entrances)))
      goOnUnless(b.CreateICmpEQ(number, b.getInt32(index << 16 | position)), entrance);
    b.CreateBr(stretch.entrances.back());
  }

  /// What a stretch computes no longer dominates the later ones.
  void carryValues(unsigned index) {
    for (BasicBlock *block : stretches[index].blocks)
      for (Instruction &value : *block) {
        SmallVector<Use *> later;
        for (Use &use : value.uses()) {
          auto *user = cast<Instruction>(use.getUser());
          BasicBlock *place = isa<PHINode>(user) ? cast<PHINode>(user)->getIncomingBlock(use) : user->getParent();
          if (stretchOf.lookup_or(place, ~0u) != index)
            later.push_back(&use);
        }
        if (later.empty() || block == start)
          continue;
        SSAUpdater updater;
        updater.Initialize(value.getType(), "");
        updater.AddAvailableValue(stretches[index].gate, PoisonValue::get(value.getType()));
        updater.AddAvailableValue(block, &value);
        Value *carried = updater.GetValueAtEndOfBlock(stretches[index + 1].gate);
        for (Use *use : later)
          use->set(carried);
      }
  }

  Function &function;
  BasicBlock *start;
  std::vector<Stretch> stretches;
  DenseMap<BasicBlock *, unsigned> stretchOf;
  DenseMap<BasicBlock *, uint32_t> numbers;
  std::vector<BasicBlock *> passages; ///< The blocks that only store or load variables.
  std::vector<AllocaInst *> variables;
  DenseMap<std::pair<Type *, unsigned>, AllocaInst *> inputs;
  AllocaInst *next = nullptr;
};

/// The stretches of one loop that is not `done` and nests too deeply, or of the function; else none.
Stretches findDeepNest(Function &function, SmallPtrSetImpl<BasicBlock *> &done) {
  DominatorTree dominators(function);
  PostDominatorTree postDominators(function);
  LoopInfo loops(dominators);
  MapVector<const Loop *, std::vector<std::pair<BasicBlock *, int>>> levels;
  DenseMap<BasicBlock *, int> depths;
  for (BasicBlock *block : ReversePostOrderTraversal(&function)) {
    const Loop *loop = loops.getLoopFor(block);
    int depth = 0;
    if (const DomTreeNode *above = dominators.getNode(block)->getIDom())
      depth = depths.at(above->getBlock()) + !postDominators.dominates(block, above->getBlock());
    depths[block] = depth;
    levels[loop].emplace_back(block, depth);
    if (loops.isLoopHeader(block))
      levels[loop->getParentLoop()].emplace_back(block, depth);
  }

  for (auto &[loop, members] : levels) {
    int base = members.front().second;
    if (size_t(*max_element(make_second_range(members)) - base) <= deepestNest() ||
        !done.insert(members.front().first).second)
      continue;
    Stretches stretches(1);
    for (auto [block, depth] : members) {
      if (size_t(std::abs(depth - base)) >= deepestStretch()) {
        stretches.emplace_back();
        base = depth;
      }
      if (const Loop *inner = loops.getLoopFor(block); inner != loop)
        append_range(stretches.back(), inner->blocks());
      else if (!succ_empty(block))
        stretches.back().push_back(block);
    }
    erase_if(stretches, [](const auto &blocks) { return blocks.empty(); });
    return stretches;
  }
  return {};
}

} // namespace

void flattenDeepNests(Function &function) {
  if (function.size() <= deepestNest())
    return;
  SmallPtrSet<BasicBlock *, 4> done;
  for (Stretches stretches; !(stretches = findDeepNest(function, done)).empty();)
    Flattener(function, stretches).run();
}

/// The analysis of uniformity follows each branch to where its arms meet, and runs three times before the structurizer.
void flattenEarly(Function &function) {
  if (function.size() <= 2 * mostBlocks() ||
      count_if(function, [](BasicBlock &block) { return succ_empty(&block); }) > 1)
    return;
  ReversePostOrderTraversal<Function *> order(&function);
  LoopInfo loops{DominatorTree(function)};
  if (!containsIrreducibleCFG<BasicBlock *>(order, loops))
    flattenDeepNests(function);
}

} // namespace ptx2amd::backend
