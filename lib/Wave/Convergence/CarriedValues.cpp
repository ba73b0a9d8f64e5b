#include "CarriedValues.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

/// A slot in registers has a phi after every segment. With more segments than this, and more words than would stay in
/// registers anyway, that takes most of the compile time, so the slots stay in memory.
constexpr size_t manySegments = 256;
constexpr uint64_t manyWords = 96;

BasicBlock *blockOfUse(const Use &use) {
  auto *user = cast<Instruction>(use.getUser());
  auto *phi = dyn_cast<PHINode>(user);
  return phi ? phi->getIncomingBlock(use) : user->getParent();
}

/// One cheap step from one other value. Carrying that value instead takes no more slots, and often far fewer; and the
/// back end can fold an offset into an access only if it sees both.
bool isWorthRepeating(const Instruction &inst, function_ref<bool(const Value *)> isEverywhere) {
  if (isa<GetElementPtrInst>(inst) && inst.getNumOperands() == 2 && isEverywhere(inst.getOperand(0)))
    return true;
  bool isCheap =
      isa<GetElementPtrInst, IntToPtrInst, PtrToIntInst, ZExtInst, SExtInst, BitCastInst>(inst) ||
      is_contained({Instruction::Add, Instruction::Or, Instruction::Xor, Instruction::Shl}, inst.getOpcode());
  return isCheap && all_of(drop_begin(inst.operands()), IsaPred<Constant>);
}

class SlotAssigner {
public:
  SlotAssigner(Function &function, const Segments &segments) : function(function), segments(segments) {
    for (auto [index, head] : enumerate(segments.heads))
      indexOf[head] = index;
    entrances.resize(segments.heads.size());
    for (BasicBlock *exit : segments.exits)
      entrances[indexOf.at(exit->getSingleSuccessor())].push_back(exit);
  }

  std::vector<AllocaInst *> run() {
    DominatorTree dominators(function);
    auto isEverywhere = [&](const Value *value) {
      const auto *inst = dyn_cast<Instruction>(value);
      return !inst || !segments.headOf.contains(inst->getParent()) ||
             dominators.dominates(inst->getParent(), segments.lastCommonBlock);
    };
    for (BasicBlock *block : post_order(&function))
      for (Instruction &inst : make_early_inc_range(reverse(*block)))
        if (!isEverywhere(&inst) && isWorthRepeating(inst, isEverywhere))
          repeatInOtherSegments(inst);

    std::vector<Carried> values;
    for (Instruction &inst : instructions(function)) {
      if (inst.use_empty() || isEverywhere(&inst))
        continue;
      if (BitVector live = liveHeads(inst); live.any())
        values.push_back({&inst, slotFor(inst.getType(), live), live});
    }
    // Every load is at a head and every store at an exit, so an exchange of two slots needs no care.
    for (const Carried &value : values)
      addStores(value);
    for (const Carried &value : values)
      addLoads(value);
    for (BasicBlock *head : segments.heads)
      while (auto *phi = dyn_cast<PHINode>(&head->front())) {
        phi->replaceAllUsesWith(PoisonValue::get(phi->getType()));
        phi->eraseFromParent();
      }
    return variables;
  }

private:
  struct Carried {
    Instruction *inst;
    AllocaInst *slot;
    BitVector live; ///< By head.
  };

  unsigned segmentOf(const BasicBlock *block) const {
    return indexOf.at(segments.headOf.lookup_or(block, segments.after));
  }
  bool isHeadPhi(const Instruction &inst) const { return isa<PHINode>(inst) && indexOf.contains(inst.getParent()); }

  void repeatInOtherSegments(Instruction &inst) const {
    for (Use &use : make_early_inc_range(inst.uses())) {
      BasicBlock *block = blockOfUse(use);
      if (segmentOf(block) == segmentOf(inst.getParent()))
        continue;
      auto *user = cast<Instruction>(use.getUser());
      // A phi must take one value on all edges from one block.
      if (isa<PHINode>(user) && !block->getSingleSuccessor())
        continue;
      Instruction *copy = inst.clone();
      copy->insertBefore((isa<PHINode>(user) ? block->getTerminator() : user)->getIterator());
      use.set(copy);
    }
    if (inst.use_empty())
      inst.eraseFromParent();
  }

  BitVector liveHeads(const Instruction &inst) const {
    BitVector live(segments.heads.size());
    unsigned home = segmentOf(inst.getParent());
    SmallVector<unsigned> pending;
    for (const Use &use : inst.uses())
      pending.push_back(segmentOf(blockOfUse(use)));
    while (!pending.empty()) {
      unsigned segment = pending.pop_back_val();
      if (segment == home || live[segment])
        continue;
      live.set(segment);
      for (BasicBlock *exit : entrances[segment])
        pending.push_back(segmentOf(exit));
    }
    if (isHeadPhi(inst))
      live.set(home);
    return live;
  }

  AllocaInst *slotFor(Type *type, const BitVector &live) {
    for (auto [variable, taken] : zip(variables, occupied))
      if (variable->getAllocatedType() == type && !taken.anyCommon(live)) {
        taken |= live;
        return variable;
      }
    occupied.push_back(live);
    return variables.emplace_back(IRBuilder<>(&function.getEntryBlock().front()).CreateAlloca(type, nullptr, "slot"));
  }

  void addStores(const Carried &value) {
    unsigned home = segmentOf(value.inst->getParent());
    if (isHeadPhi(*value.inst)) {
      for (BasicBlock *exit : entrances[home])
        IRBuilder<>(exit->getTerminator())
            .CreateStore(cast<PHINode>(value.inst)->getIncomingValueForBlock(exit), value.slot);
      return;
    }
    for (unsigned head : value.live.set_bits())
      for (BasicBlock *exit : entrances[head])
        if (segmentOf(exit) == home)
          IRBuilder<>(exit->getTerminator()).CreateStore(value.inst, value.slot);
  }

  void addLoads(const Carried &value) {
    SmallDenseMap<unsigned, Value *> loads;
    for (Use &use : make_early_inc_range(value.inst->uses())) {
      unsigned segment = segmentOf(blockOfUse(use));
      if (!value.live[segment])
        continue;
      Value *&load = loads[segment];
      BasicBlock *head = segments.heads[segment];
      if (!load)
        load = IRBuilder<>(head, head->getFirstInsertionPt()).CreateLoad(value.inst->getType(), value.slot);
      use.set(load);
    }
  }

  Function &function;
  const Segments &segments;
  DenseMap<const BasicBlock *, unsigned> indexOf;
  std::vector<SmallVector<BasicBlock *, 2>> entrances;
  std::vector<AllocaInst *> variables;
  std::vector<BitVector> occupied;
};

uint64_t wordsOf(const AllocaInst *slot) { return divideCeil(*slot->getAllocationSize(slot->getDataLayout()), 4); }

} // namespace

std::vector<AllocaInst *> carryBetweenSegments(Function &function, const Segments &segments) {
  std::vector<AllocaInst *> slots = SlotAssigner(function, segments).run();
  if (segments.heads.size() > manySegments && sum_of(map_range(slots, wordsOf)) > manyWords)
    slots.clear();
  return slots;
}

} // namespace ptx2amd::wave
