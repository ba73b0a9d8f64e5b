// The cases of a long switch all lead to one block. The structurizer then sees a single region, in which every case
// comes after every other, and each phi has as many inputs as there are cases. This lets neighbouring cases meet first.
#include "Remedies.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <list>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In predecessors.
size_t widestJoin() { return limit(32); }
size_t widestGroup() { return limit(4); }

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

} // namespace

void narrowWideJoins(Function &function) {
  auto isWide = [](BasicBlock &block) { return block.hasNPredecessorsOrMore(widestJoin() + 1); };
  for (BasicBlock *join : to_vector(make_pointer_range(make_filter_range(function, isWide))))
    narrow(*join);
}

} // namespace ptx2amd::backend
