// A wave waits for memory at the first use of a load. The back end overlaps those waits only within a block, and never
// across a store. This starts later loads before an earlier wait: under their own condition, so that nothing more is
// read than before, and with the values of the stores that they pass forwarded to them.
#include "EarlyLoads.h"
#include "ptx2amd/Optimize/Passes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

/// These bound the search for each load.
constexpr unsigned mostWaits = 4, mostBlocks = 48, mostEffects = 48, mostMoved = 32;

using Blocks = SmallSetVector<BasicBlock *, 8>;

/// The first use of any of the loads that were in flight.
struct Wait {
  Instruction *at;
  size_t effects;    ///< How many come before it.
  unsigned held = 0; ///< The registers of the loads that have been moved past it.
};

/// A way to move a load.
struct Move {
  size_t wait;
  Instruction *before;
  SmallVector<StoreInst *, mostForwardedStores> stores;
  SmallSetVector<Instruction *, 8> operands; ///< What must move with it, in order.
};

/// Whether it takes no machine instruction, and so no wait.
bool onlyRenames(const Instruction &inst) {
  return isa<PHINode, BitCastInst, FreezeInst, ExtractElementInst, InsertElementInst, ShuffleVectorInst>(inst) ||
         (isa<ZExtInst, SExtInst>(inst) && inst.getType()->getScalarSizeInBits() <= 32);
}

class Hoister {
public:
  Hoister(Function &kernel, const PassContext &context)
      : kernel(kernel), context(context), dominators(context.analyses.getResult<DominatorTreeAnalysis>(kernel)),
        loops(context.analyses.getResult<LoopAnalysis>(kernel)) {}

  void run() {
    for (BasicBlock *block : ReversePostOrderTraversal(&kernel)) {
      order.try_emplace(block, order.size());
      for (Instruction &inst : make_early_inc_range(*block))
        visit(inst);
      effectsToEnd[block] = effects.size();
    }
    addGuards();
  }

private:
  void visit(Instruction &inst) {
    positions[&inst] = nextPosition += 2;
    if (any_of(inst.operand_values(), [&](Value *operand) { return isInFlight(operand, waits.size()); })) {
      if (onlyRenames(inst)) {
        waitOf[&inst] = waits.size();
      } else {
        waits.push_back({&inst, effects.size()});
        waiting.insert(&inst);
      }
    }
    if (isEffect(inst))
      effects.push_back(&inst);
    if (isPlainLoad(inst))
      waitOf[&inst] = hoist(cast<LoadInst>(inst));
  }

  /// LLVM's own test would number the whole block again after each move.
  bool dominates(Instruction *inst, Instruction *later) const {
    if (inst->getParent() != later->getParent())
      return dominators.dominates(inst, later);
    return positions.at(inst) < positions.at(later);
  }

  bool isInFlight(Value *value, size_t wait) const {
    auto found = waitOf.find(value);
    return found != waitOf.end() && found->second >= wait;
  }

  /// Returns the number of the wait that covers the load.
  size_t hoist(LoadInst &load) {
    std::optional<Move> best;
    for (size_t wait = waits.size(); wait-- > 0 && waits.size() - wait <= mostWaits;) {
      std::optional<Move> move = plan(load, wait);
      if (!move || !isAffordable(load, *move))
        break;
      best = std::move(move);
    }
    if (!best)
      return waits.size();
    apply(load, *best);
    return best->wait;
  }

  bool isAffordable(LoadInst &load, const Move &move) {
    const UniformityInfo &uniformity = context.analyses.getResult<UniformityInfoAnalysis>(kernel);
    if (uniformity.isUniform(&load)) // Under a guard it could not stay in a scalar register.
      return false;
    if (!spare)
      spare = spareRegisters(kernel, context.target, loops, uniformity);
    return all_of(drop_begin(waits, move.wait),
                  [&](const Wait &wait) { return wait.held + registersHeld(load, move.stores.size()) <= *spare; });
  }

  std::optional<Move> plan(LoadInst &load, size_t number) {
    const Wait &wait = waits[number];
    BasicBlock *bottom = load.getParent(), *top = dominators.findNearestCommonDominator(wait.at->getParent(), bottom);
    bool waitsInTop = top == wait.at->getParent();
    Move move{number, waitsInTop ? wait.at : top->getTerminator(), {}, {}};
    Blocks between;
    if (loops.getLoopFor(top) != loops.getLoopFor(bottom) || !findBlocks(top, bottom, between) ||
        !between.contains(wait.at->getParent()) || !gather(load.getPointerOperand(), move))
      return std::nullopt;

    ArrayRef<Instruction *> passed = ArrayRef(effects).drop_front(waitsInTop ? wait.effects : effectsToEnd.lookup(top));
    if (passed.size() > mostEffects)
      return std::nullopt;
    for (Instruction *effect : passed) {
      Passage passage = between.contains(effect->getParent()) ? passageOf(load, *effect) : Passage::Free;
      if (passage == Passage::Free)
        continue;
      if (passage == Passage::Blocked || move.stores.size() == mostForwardedStores || !dominates(effect, &load))
        return std::nullopt;
      move.stores.push_back(cast<StoreInst>(effect));
    }
    Blocks seen;
    return gatherConditions(bottom, move, seen) ? std::optional(move) : std::nullopt;
  }

  /// Finds the blocks on the paths from `top` to `bottom`, which it dominates. Fails if there is a cycle among them.
  bool findBlocks(BasicBlock *top, BasicBlock *bottom, Blocks &blocks) const {
    blocks.insert(bottom);
    for (unsigned next = 0; next < blocks.size(); ++next) {
      BasicBlock *block = blocks[next];
      if (block == top)
        continue;
      for (BasicBlock *from : predecessors(block)) {
        blocks.insert(from);
        if (order.lookup_or(from, ~0u) >= order.lookup(block) || blocks.size() > mostBlocks)
          return false;
      }
    }
    return true;
  }

  /// The first block, up to the move's, from which every path leads to `block`.
  BasicBlock *firstEquivalent(BasicBlock *block, const Move &move) const {
    while (block != move.before->getParent()) {
      BasicBlock *parent = dominators.getNode(block)->getIDom()->getBlock();
      Blocks between;
      findBlocks(parent, block, between);
      for (BasicBlock *inner : drop_begin(between))
        if (!all_of(successors(inner), [&](BasicBlock *next) { return next != parent && between.contains(next); }))
          return block;
      block = parent;
    }
    return block;
  }

  /// Adds what it takes to tell early whether `block` will run.
  bool gatherConditions(BasicBlock *block, Move &move, Blocks &seen) {
    block = firstEquivalent(block, move);
    if (block == move.before->getParent() || !seen.insert(block))
      return true;
    return all_of(predecessors(block), [&](BasicBlock *from) {
      auto *branch = dyn_cast<BranchInst>(from->getTerminator());
      return branch && (branch->isUnconditional() || gather(branch->getCondition(), move)) &&
             gatherConditions(from, move, seen);
    });
  }

  bool gather(Value *value, Move &move, unsigned depth = 0) {
    auto *inst = dyn_cast<Instruction>(value);
    if (!inst || move.operands.contains(inst))
      return true;
    if (isInFlight(inst, move.wait) || movedTo.lookup(inst) == move.before)
      return false;
    if (dominates(inst, move.before))
      return true;
    return !waiting.contains(inst) && depth < mostMoved && canComputeEarly(*inst) &&
           all_of(
               inst->operand_values(), [&](Value *operand) { return gather(operand, move, depth + 1); }) &&
           move.operands.insert(inst) && move.operands.size() <= mostMoved;
  }

  /// Whether `block` will run, or null if it always does.
  Value *conditionOf(BasicBlock *block, const Move &move) {
    block = firstEquivalent(block, move);
    if (block == move.before->getParent())
      return nullptr;
    if (Value *known = conditions.lookup({move.before, block}))
      return known;
    IRBuilder<> b(move.before);
    Value *any = nullptr;
    for (BasicBlock *from : predecessors(block)) {
      auto *branch = cast<BranchInst>(from->getTerminator());
      Value *taken = b.getTrue();
      if (branch->isConditional() && !all_equal(branch->successors()))
        taken = branch->getSuccessor(0) == block ? branch->getCondition() : b.CreateNot(branch->getCondition());
      if (Value *reached = conditionOf(from, move))
        taken = b.CreateLogicalAnd(reached, taken);
      any = any ? b.CreateOr(any, taken) : taken;
    }
    return conditions[{move.before, block}] = any;
  }

  void apply(LoadInst &load, const Move &move) {
    for (Wait &wait : drop_begin(waits, move.wait))
      wait.held += registersHeld(load, move.stores.size());
    size_t early = positions.at(move.before) - 1;
    for (Instruction *operand : move.operands) {
      positions[operand] = early;
      operand->moveBefore(move.before->getIterator());
      operand->dropUBImplyingAttrsAndMetadata();
    }
    if (Value *condition = conditionOf(load.getParent(), move))
      guarded[{move.before, condition}].push_back(&load);
    forward(load, move.stores);
    size_t late = std::exchange(positions[&load], early);
    for (Instruction *added = load.getPrevNode(); added && !positions.contains(added); added = added->getPrevNode())
      positions[added] = late;
    load.moveBefore(move.before->getIterator());
    movedTo[&load] = move.before;
  }

  static void forward(LoadInst &load, ArrayRef<StoreInst *> stores) {
    SmallVector<Use *> uses(make_pointer_range(load.uses()));
    IRBuilder<> b(&load);
    Value *value = &load;
    for (StoreInst *store : stores) {
      Value *isSame = b.CreateICmpEQ(store->getPointerOperand(), load.getPointerOperand());
      value = b.CreateSelect(isSame, b.CreateBitOrPointerCast(store->getValueOperand(), load.getType()), value);
    }
    for (Use *use : uses)
      use->set(value);
  }

  /// Until now the control flow was left as it is, and the moved loads were unconditional.
  void addGuards() {
    // The back end then only masks the lanes, and does not jump.
    MDNode *likely = MDBuilder(kernel.getContext()).createLikelyBranchWeights();
    for (auto &[place, loads] : guarded) {
      BasicBlock *head = place.first->getParent();
      Instruction *end = SplitBlockAndInsertIfThen(place.second, place.first, /*Unreachable=*/false, likely);
      IRBuilder<> b(place.first);
      for (LoadInst *load : loads) {
        load->moveBefore(end->getIterator());
        PHINode *result = b.CreatePHI(load->getType(), 2);
        load->replaceAllUsesWith(result);
        result->addIncoming(load, end->getParent());
        result->addIncoming(PoisonValue::get(load->getType()), head);
      }
    }
  }

  Function &kernel;
  const PassContext &context;
  const DominatorTree &dominators;
  const LoopInfo &loops;
  std::optional<unsigned> spare;
  DenseMap<BasicBlock *, unsigned> order;
  DenseMap<Instruction *, size_t> positions; ///< Even, or odd for what has moved to just before another.
  size_t nextPosition = 0;
  DenseMap<BasicBlock *, size_t> effectsToEnd;
  SmallVector<Instruction *> effects;
  SmallVector<Wait> waits;
  SmallPtrSet<Instruction *, 16> waiting; ///< These mark places, and so never move.
  DenseMap<Instruction *, Instruction *> movedTo;
  DenseMap<Value *, size_t> waitOf; ///< For each loaded value, the number of the wait that covers it.
  DenseMap<std::pair<Instruction *, BasicBlock *>, Value *> conditions;
  MapVector<std::pair<Instruction *, Value *>, SmallVector<LoadInst *>> guarded;
};

} // namespace

void hoistLoads(Module &module, const PassContext &context) {
  for (Function &kernel : make_filter_range(module, isKernel))
    Hoister(kernel, context).run();
}

} // namespace ptx2amd::optimize
