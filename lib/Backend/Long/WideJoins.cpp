// The cases of a long switch all lead to one block. The structurizer then sees a single region, in which every case
// comes after every other, and each phi has as many inputs as there are cases. This lets neighbouring cases meet first.
#include "Remedies.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <list>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In predecessors.
size_t widestJoin() { return limit(32); }
size_t widestGroup() { return limit(4); }

using Blocks = SetVector<BasicBlock *>;

/// Blocks meet below the branch that parted them, so each group is a region of its own.
void narrow(BasicBlock &join) {
  DominatorTree dominators(*join.getParent());
  LoopInfo loops(dominators);
  // An edge that enters or leaves a loop stays as it is, since the structurizer wants one entry and one exit.
  SmallPtrSet<BasicBlock *, 32> sources;
  for (BasicBlock *source : predecessors(&join))
    if (loops.getLoopFor(source) == loops.getLoopFor(&join))
      sources.insert(source);

  const DomTreeNode *top = loops.isLoopHeader(&join) ? dominators[&join] : dominators[&join]->getIDom();
  DenseMap<const DomTreeNode *, std::list<BasicBlock *>> groups;
  for (const DomTreeNode *node : post_order(top)) {
    std::list<BasicBlock *> group;
    for (const DomTreeNode *child : node->children())
      group.splice(group.end(), groups[child]);
    if (sources.contains(node->getBlock()))
      group.push_back(node->getBlock());
    if (group.size() >= widestGroup() && node != top && node->getNumChildren() > 1)
      group = {SplitBlockPredecessors(&join, to_vector(group), "")};
    groups[node] = std::move(group);
  }
}

SmallVector<BasicBlock *> wideJoins(Function &function) {
  auto isWide = [](BasicBlock *block) { return block->hasNPredecessorsOrMore(widestJoin() + 1); };
  ReversePostOrderTraversal order(&function);
  return to_vector(make_filter_range(order, isWide));
}

struct Edges {
  BasicBlock &target;
  const Blocks &sources;
};

/// Leads all these edges through one new block. No source may be on both sides.
void funnel(const Edges &first, const Edges &second) {
  BasicBlock *meeting = BasicBlock::Create(first.target.getContext(), "", first.target.getParent(), &first.target);
  for (const Edges &edges : {first, second})
    for (BasicBlock *source : edges.sources)
      source->getTerminator()->replaceSuccessorWith(&edges.target, meeting);
  IRBuilder<> b(meeting);
  auto addPhi = [&](Type *type, function_ref<Value *(BasicBlock *)> valueFrom) {
    PHINode *phi = b.CreatePHI(type, 0);
    for (BasicBlock *source : predecessors(meeting))
      phi->addIncoming(valueFrom(source), source);
    return phi;
  };
  for (const Edges &edges : {first, second})
    for (PHINode &phi : edges.target.phis()) {
      Value *met = addPhi(phi.getType(), [&](BasicBlock *source) -> Value * {
        return edges.sources.contains(source) ? phi.getIncomingValueForBlock(source) : PoisonValue::get(phi.getType());
      });
      phi.addIncoming(met, meeting);
      phi.removeIncomingValueIf([&](unsigned index) { return edges.sources.contains(phi.getIncomingBlock(index)); });
    }
  Value *isFirst = addPhi(b.getInt1Ty(), [&](BasicBlock *source) { return b.getInt1(first.sources.contains(source)); });
  b.CreateCondBr(isFirst, &first.target, &second.target);
}

/// Each test of a sparse switch may lead to its default. For the cases below a test to be a region, lanes must leave
/// them by one block, and only part for the default after that.
void gather(BasicBlock &fallback, ArrayRef<BasicBlock *> laterJoins) {
  DominatorTree dominators(*fallback.getParent());
  LoopInfo loops(dominators);
  const DomTreeNode *top = dominators[&fallback]->getIDom();
  const auto *found =
      find_if(laterJoins, [&](BasicBlock *block) { return dominators.dominates(dominators[block]->getIDom(), top); });
  if (found == laterJoins.end())
    return;
  BasicBlock &join = **found;
  auto isAlongside = [&](BasicBlock *block) { return loops.getLoopFor(block) == loops.getLoopFor(&join); };
  if (loops.isLoopHeader(&fallback) || loops.isLoopHeader(&join) || !isAlongside(&fallback) ||
      !all_of(predecessors(&fallback), isAlongside))
    return;

  Blocks later, tests(from_range, predecessors(&fallback)), cases(from_range, predecessors(&join));
  later.insert(&fallback);
  for (unsigned index = 0; index < later.size(); ++index)
    for (BasicBlock *next : successors(later[index]))
      if (next != &join && dominators.properlyDominates(top, dominators[next]))
        later.insert(next);
  cases.remove_if([&](BasicBlock *block) {
    return later.contains(block) || !isAlongside(block) || !dominators.dominates(top->getBlock(), block);
  });
  if (cases.size() <= widestJoin())
    return;

  // A block cannot bring two values to one phi.
  Blocks ends(from_range, map_to_vector(cases, [&](BasicBlock *block) {
                return tests.contains(block) ? SplitBlockPredecessors(&join, block, "") : block;
              }));
  funnel({fallback, tests}, {join, ends});
}

/// Moves the cases of a switch on the same value, which is all that the default does, to `choice`.
void absorbDefaults(SwitchInst &choice) {
  BasicBlock *block = choice.getParent();
  SmallPtrSet<BasicBlock *, 32> targets(from_range, successors(block));
  SmallPtrSet<const ConstantInt *, 32> values;
  for (const auto &item : choice.cases())
    values.insert(item.getCaseValue());
  for (;;) {
    BasicBlock *fallback = choice.getDefaultDest();
    auto *next = dyn_cast<SwitchInst>(&fallback->front());
    if (!next || next->getCondition() != choice.getCondition() || !fallback->getSinglePredecessor() ||
        !all_of(next->cases(), [&](const auto &item) { return values.insert(item.getCaseValue()).second; }))
      return;
    for (BasicBlock *target : Blocks(from_range, successors(fallback)))
      if (!targets.insert(target).second && !target->phis().empty())
        SplitBlockPredecessors(target, fallback, "");
    fallback->replaceSuccessorsPhiUsesWith(block);
    choice.setMetadata(LLVMContext::MD_prof, nullptr);
    choice.setDefaultDest(next->getDefaultDest());
    for (const auto &item : next->cases())
      choice.addCase(item.getCaseValue(), item.getCaseSuccessor());
    fallback->eraseFromParent();
  }
}

} // namespace

/// LLVM makes a long row of comparisons into a row of switches, each the default of the one before.
void mergeSwitches(Function &function) {
  for (BasicBlock &block : function)
    if (auto *choice = dyn_cast<SwitchInst>(block.getTerminator()); choice && choice->getNumCases() > widestJoin())
      absorbDefaults(*choice);
}

void narrowWideJoins(Function &function) {
  SmallVector<BasicBlock *> joins = wideJoins(function);
  if (joins.empty())
    return;
  for (auto [index, fallback] : enumerate(drop_end(joins)))
    gather(*fallback, ArrayRef(joins).drop_front(index + 1));
  for (BasicBlock *join : wideJoins(function))
    narrow(*join);
}

} // namespace ptx2amd::backend
