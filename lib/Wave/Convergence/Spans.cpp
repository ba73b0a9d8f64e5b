// Confines the dispatcher to the code around each obstacle. The spans are marked before counted barriers and traps are
// expanded, since the analysis knows more about those than about their expansions.
#include "Spans.h"

#include "Obstacles.h"
#include "Sites.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SetOperations.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <set>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

/// On the jumps into a span and out of it, and on the sites of its prologue. The node names the span.
constexpr StringLiteral enterMark = "ptx.span.enter", leaveMark = "ptx.span.leave", prologueMark = "ptx.span.prologue";

/// Building a span takes time in proportion to the whole kernel. One with more has a single span.
constexpr size_t maxSpans = 8;
constexpr unsigned maxRounds = 3;

struct Plan {
  Span span;
  SmallVector<BasicBlock *> seeds; ///< The blocks that it must have.
  bool mayEnd = true;              ///< Not once lanes may pass a barrier at different copies of it.
  BlockSet blocks;
  SmallVector<CallInst *> prologue;
  BlockSet dispatched; ///< The blocks after the prologue.

  void absorb(const Plan &other) {
    seeds.append(other.seeds);
    mayEnd &= other.mayEnd;
  }
};

class Planner {
public:
  Planner(Function &kernel, const PassContext &context, const BlockSet &dispatched)
      : analysis(kernel, context, rowUnitOf(kernel), dispatched),
        dominators(context.analyses.getResult<DominatorTreeAnalysis>(kernel)), doomed(findDoomed(kernel)) {
    for (const Obstacle &obstacle : analysis.allObstacles())
      needs.push_back({.seeds = {const_cast<BasicBlock *>(obstacle.where->getParent())},
                       .mayEnd = obstacle.kind != Obstacle::SplitBarrier});
    sort(needs, [&](const Plan &a, const Plan &b) { return placeOf(a.seeds[0]) < placeOf(b.seeds[0]); });
  }

  /// Empty if there would be too many.
  std::vector<Plan> several() {
    std::vector<Plan> plans;
    for (const Plan &need : needs) {
      auto covers = [&](const Plan &plan) {
        return plan.blocks.contains(need.seeds[0]) && (need.mayEnd || !plan.span.end);
      };
      if (auto plan = find_if(plans, covers); plan != plans.end())
        plan->absorb(need);
      else
        add(need, plans);
      if (plans.size() > maxSpans)
        return {};
    }
    for (Plan &plan : plans)
      findPrologue(plan);
    return plans;
  }

  std::vector<Plan> single() {
    Plan plan{.mayEnd = false};
    for (const Plan &need : needs)
      plan.absorb(need);
    if (plan.seeds.empty())
      return {};
    settle(plan);
    findPrologue(plan);
    return {plan};
  }

private:
  unsigned placeOf(const BasicBlock *block) const { return analysis.order().of(block); }

  /// Whether an edge leads to a way out that any number of spans can have a copy of. poll-abort copies those that trap.
  bool isSharedExit(BasicBlock *from, BasicBlock *to) const {
    auto isDoomed = [&](BasicBlock *block) { return doomed.contains(block); };
    return isDoomed(to) ? !all_of(successors(from), isDoomed) : succ_empty(to) && to->size() == 1;
  }

  void add(Plan plan, std::vector<Plan> &plans) {
    auto overlaps = [&](const Plan &other) { return set_intersects(plan.blocks, other.blocks); };
    for (settle(plan); any_of(plans, overlaps); settle(plan)) {
      auto other = find_if(plans, overlaps);
      plan.absorb(*other);
      plans.erase(other);
    }
    plans.push_back(std::move(plan));
  }

  /// Finds the last head that is the only way in.
  void settle(Plan &plan) {
    BasicBlock *head = plan.seeds.front();
    for (BasicBlock *seed : plan.seeds)
      head = dominators.findNearestCommonDominator(head, seed);
    do {
      while (!head->isEntryBlock() && analysis.isReachedApart(*head))
        head = dominators.getNode(head)->getIDom()->getBlock();
      plan.span = {head};
      head = grow(plan);
    } while (head != plan.span.head);
  }

  /// Takes in blocks until one barrier is left ahead, or none. Returns the head, or an earlier one if that cannot be.
  BasicBlock *grow(Plan &plan) {
    BasicBlock *head = plan.span.head;
    SmallSetVector<BasicBlock *, 16> blocks;
    blocks.insert(head);
    std::set<unsigned> barriers;
    for (unsigned followed = 0;; blocks.insert(analysis.order()[barriers.extract(barriers.begin()).value()].block)) {
      for (; followed < blocks.size(); ++followed)
        for (BasicBlock *next : successors(blocks[followed])) {
          if (next == head)
            return dominators.getNode(head)->getIDom()->getBlock();
          if (isSharedExit(blocks[followed], next) || blocks.contains(next))
            continue;
          if (!dominators.dominates(head, next))
            return dominators.findNearestCommonDominator(head, next);
          if (plan.mayEnd && analysis.isHardwareBarrier(next->front()))
            barriers.insert(placeOf(next));
          else
            blocks.insert(next);
        }
      auto isInside = [&](BasicBlock *block) { return blocks.contains(block); };
      auto isEnteredFromInside = [&](BasicBlock *block) { return all_of(predecessors(block), isInside); };
      if (barriers.empty() ||
          (barriers.size() == 1 && all_of(plan.seeds, isInside) && all_of(drop_begin(blocks), isEnteredFromInside)))
        break;
    }
    plan.span.end = barriers.empty() ? nullptr : analysis.order()[*barriers.begin()].block;
    plan.blocks = BlockSet(from_range, blocks);
    return head;
  }

  void findPrologue(Plan &plan) {
    unsigned end = analysis.endOfPrologue(plan.blocks);
    for (const BasicBlock *block : plan.blocks)
      if (placeOf(block) >= end)
        plan.dispatched.insert(block);
      else
        for (Instruction &site : make_filter_range(*analysis.order()[placeOf(block)].block, isSite))
          plan.prologue.push_back(cast<CallInst>(&site));
  }

  ObstacleAnalysis analysis;
  const DominatorTree &dominators;
  SmallPtrSet<BasicBlock *, 8> doomed;
  std::vector<Plan> needs;
};

/// What lanes read in a span may part them after it, so the analysis is repeated until it has allowed for all spans.
std::vector<Plan> planSpans(Function &kernel, const PassContext &context) {
  BlockSet dispatched;
  Planner first(kernel, context, dispatched);
  for (unsigned round = 0; round < maxRounds; ++round) {
    std::vector<Plan> plans = round ? Planner(kernel, context, dispatched).several() : first.several();
    if (plans.empty())
      break;
    bool grew = false;
    for (const Plan &plan : plans)
      grew |= plan.span.end && set_union(dispatched, plan.dispatched);
    if (!grew)
      return plans;
  }
  return first.single();
}

/// Gives each barrier a block of its own, so that a span can end before it or start after it.
void isolateBarriers(Function &kernel) {
  SmallVector<CallInst *> sites = sitesOf(kernel);
  for (CallInst *site : reverse(sites))
    if (isBarrier(*site)) {
      site->getParent()->splitBasicBlock(site->getNextNode(), "passed");
      site->getParent()->splitBasicBlock(site, "barrier");
    }
}

void mark(ArrayRef<Plan> plans) {
  SmallVector<MDNode *> names;
  for (const Plan &plan : plans) {
    MDNode *name = names.emplace_back(MDNode::getDistinct(plan.span.head->getContext(), {}));
    if (plan.span.end)
      plan.span.end->getSinglePredecessor()->getTerminator()->setMetadata(leaveMark, name);
    for (CallInst *site : plan.prologue)
      site->setMetadata(prologueMark, name);
  }
  for (auto [plan, name] : zip(plans, names)) {
    BasicBlock *before = plan.span.head;
    before->splitBasicBlock(before->getFirstNonPHIOrDbgOrAlloca(), "span");
    before->getTerminator()->setMetadata(enterMark, name);
  }
}

void copySharedExits(const Span &span) {
  SmallSetVector<BasicBlock *, 16> blocks(from_range, span.blocks());
  for (BasicBlock *exit : make_filter_range(drop_begin(blocks), [](BasicBlock *block) { return succ_empty(block); })) {
    SmallSetVector<BasicBlock *, 4> others(from_range, predecessors(exit));
    others.remove_if([&](BasicBlock *from) { return blocks.contains(from); });
    if (others.empty())
      continue;
    ValueToValueMapTy map;
    BasicBlock *copy = CloneBasicBlock(exit, map, "", exit->getParent());
    remapInstructionsInBlocks({copy}, map);
    for (BasicBlock *from : others)
      from->getTerminator()->replaceSuccessorWith(exit, copy);
  }
}

} // namespace

SmallVector<BasicBlock *> Span::blocks() const {
  df_iterator_default_set<BasicBlock *> visited;
  if (end)
    visited.insert(end);
  SmallVector<BasicBlock *> found;
  copy(depth_first_ext(head, visited), std::back_inserter(found));
  return found;
}

SmallVector<Span> takeSpans(Function &kernel) {
  DenseMap<const MDNode *, BasicBlock *> ends;
  for (BasicBlock &block : kernel)
    if (const MDNode *name = block.getTerminator()->getMetadata(leaveMark))
      ends[name] = block.getSingleSuccessor();
  SmallVector<Span> spans;
  for (BasicBlock &block : kernel)
    if (const MDNode *name = block.getTerminator()->getMetadata(enterMark))
      spans.push_back({block.getSingleSuccessor(), ends.lookup(name)});
  for_each(spans, copySharedExits);
  if (spans.empty())
    spans.push_back({&kernel.getEntryBlock()});
  return spans;
}

bool isInPrologue(const CallInst &site) { return site.hasMetadata(prologueMark); }

unsigned confineDispatcher(Function &kernel, const PassContext &context) {
  isolateBarriers(kernel);
  context.analyses.invalidate(kernel, PreservedAnalyses::none());
  std::vector<Plan> plans = planSpans(kernel, context);
  size_t size = 0;
  for (const Plan &plan : plans)
    for (const BasicBlock *block : plan.dispatched)
      size += block->size();
  unsigned share = divideCeil(100 * size, kernel.getInstructionCount());
  mark(plans);
  context.analyses.invalidate(kernel, PreservedAnalyses::none());
  return share;
}

} // namespace ptx2amd::wave
