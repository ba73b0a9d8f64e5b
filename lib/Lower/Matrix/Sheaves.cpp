#include "Sheaves.h"

#include "MinCut.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Local.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::matrix {
namespace {

// For each register, in vector instructions.
constexpr uint64_t moveCost = 4, loadCost = 2, arithmeticCost = 1;

/// Whether the result follows from the operands, in whichever lane they are.
bool isArithmetic(const Instruction &inst) {
  if (any_of(inst.operands(),
             [](const Use &use) { return use->getType()->isPtrOrPtrVectorTy() && !isa<Function>(use); }))
    return false;
  const auto *call = dyn_cast<IntrinsicInst>(&inst);
  if (!call)
    return isa<BinaryOperator, UnaryOperator, CastInst, CmpInst, SelectInst, FreezeInst, ExtractElementInst,
               InsertElementInst, ShuffleVectorInst>(inst);
  if (call->isConvergent() || call->mayHaveSideEffects() || call->mayReadFromMemory())
    return false;
  return !call->getCalledFunction()->isTargetIntrinsic() || call->getType()->isFPOrFPVectorTy() ||
         is_contained({Intrinsic::amdgcn_perm, Intrinsic::amdgcn_ubfe, Intrinsic::amdgcn_sbfe}, call->getIntrinsicID());
}

/// Whether one instruction can stand for both, given other operands.
bool areAlike(const Value *first, const Value *second) {
  const auto *x = dyn_cast<Instruction>(first), *y = dyn_cast<Instruction>(second);
  if (!x || !y || x->getParent() != y->getParent() || !x->isSameOperationAs(y, Instruction::CompareIgnoringAlignment))
    return false;
  if (isa<ExtractElementInst, InsertElementInst>(x))
    return x->getOperand(x->getNumOperands() - 1) == y->getOperand(y->getNumOperands() - 1);
  const auto *call = dyn_cast<CallInst>(x);
  return !call || all_of(call->operands(), [&](const Use &use) {
    bool isFixed = call->isCallee(&use) || call->paramHasAttr(use.getOperandNo(), Attribute::ImmArg);
    return !isFixed || use == y->getOperand(use.getOperandNo());
  });
}

class Finder {
public:
  Finder(Function &function, const Crossings &crossings, const Flow &flow, Loads &loads)
      : flow(flow), loads(loads), live(findLive(function, crossings, [](Use &) { return ArrayRef<Value *>(); })),
        limit(4 * live.size()) {
    for (const Crossing &crossing : concat<const Crossing>(crossings.entries, crossings.exits))
      for (Value *word : concat<Value *const>(crossing.inputs, crossing.outputs))
        placeholders.insert(word);
    for (const Crossing &crossing : crossings.exits)
      addCrossing(crossing, Sheaf::Exit, crossing.outputs);
    for (const Crossing &crossing : crossings.entries)
      addCrossing(crossing, Sheaf::Entry, crossing.inputs);
  }

  std::deque<Sheaf> run() {
    findOperands();
    for (size_t i = 0; i < derived.size(); ++i) {
      findUsers(*derived[i]);
      findOperands();
      for (Sheaf *user : derived[i]->users)
        markDerived(*user);
    }
    choose();
    return std::move(sheaves);
  }

private:
  void addCrossing(const Crossing &crossing, Sheaf::Kind kind, const Words &words) {
    if (!live.contains(crossing.inputs[0]))
      return;
    Sheaf &sheaf = sheafOf(crossing.move, words);
    sheaf.kind = kind;
    sheaf.crossing = &crossing;
    sheaf.last = cast<Instruction>(words.back());
    if (kind == Sheaf::Exit)
      markDerived(sheaf);
  }

  void markDerived(Sheaf &sheaf) {
    if (sheaf.kind != Sheaf::Entry && !std::exchange(sheaf.derived, /*new_value=*/true))
      derived.push_back(&sheaf);
  }

  Sheaf &sheafOf(const Move *move, const Words &words) {
    Sheaf *&sheaf = byWords[{move, words}];
    if (sheaf)
      return *sheaf;
    sheaf = &sheaves.emplace_back(Sheaf{move, words});
    sheaf->kind = kindOf(*move, words);
    sheaf->last = sheaf->kind > Sheaf::Uniform ? lastOf(words) : nullptr;
    for (Value *word : words)
      owners.try_emplace({move, word}, sheaf);
    return *sheaf;
  }

  Sheaf::Kind kindOf(const Move &move, const Words &words) const {
    auto *first = dyn_cast<Instruction>(words[0]);
    if (all_equal(words) && flow.isUniform(words[0], flow.order.front()))
      return Sheaf::Uniform;
    if (sheaves.size() > limit ||
        any_of(words, [&](Value *word) { return !areAlike(words[0], word) || placeholders.contains(word); }) ||
        !flow.hasAllLanes(first->getParent(), move.extent))
      return Sheaf::Opaque;
    if (isa<PHINode>(first))
      return flow.entersTogether(first->getParent(), move.extent) ? Sheaf::Phi : Sheaf::Opaque;
    if (loads.canReadAgain(words, move.extent))
      return Sheaf::Load;
    return isArithmetic(*first) ? Sheaf::Arithmetic : quadPatternOf(first) ? Sheaf::Shuffle : Sheaf::Opaque;
  }

  /// How well `value` would stand at `index` of a sheaf that starts with `first`.
  unsigned fit(const Move *move, Value *first, Value *value, unsigned index) const {
    const Sheaf *known = owners.lookup({move, first});
    return (known && known->words[index] == value) || first == value ? 3 : areAlike(first, value);
  }

  Words operandsAt(const Sheaf &sheaf, unsigned place) const {
    auto *first = cast<Instruction>(sheaf.words[0]);
    Words operands;
    for (auto [index, word] : enumerate(sheaf.words)) {
      auto *inst = cast<Instruction>(word);
      auto score = [&, index = index](unsigned ofFirst, unsigned own) {
        return fit(sheaf.move, stripCasts(first->getOperand(ofFirst)), stripCasts(inst->getOperand(own)), index);
      };
      unsigned own = place;
      if (auto *phi = dyn_cast<PHINode>(inst))
        own = phi->getBasicBlockIndex(cast<PHINode>(first)->getIncomingBlock(place));
      else if (place < 2 && inst->isCommutative() && score(0, 1) + score(1, 0) > score(0, 0) + score(1, 1))
        own = 1 - place;
      operands.push_back(stripCasts(inst->getOperand(own)));
    }
    return operands;
  }

  /// For the sheaves that are new, and those that this adds.
  void findOperands() {
    for (; searched < sheaves.size(); ++searched) {
      Sheaf &sheaf = sheaves[searched];
      if (is_contained({Sheaf::Opaque, Sheaf::Uniform, Sheaf::Exit, Sheaf::Load}, sheaf.kind))
        continue;
      // A new sheaf changes what fits, and both places of a commutative instruction must agree on a swap.
      auto wordsAt = [&](unsigned place) { return operandsAt(sheaf, place); };
      for (const Words &words : map_to_vector<3>(seq(sheaf.last->getNumOperands()), wordsAt)) {
        Sheaf &operand = sheafOf(sheaf.move, words);
        sheaf.operands.push_back(&operand);
        operand.users.push_back(&sheaf);
        if (operand.derived)
          markDerived(sheaf);
      }
    }
  }

  SmallVector<Use *> liveUses(Value *value) const {
    return usesOf(value, [&](const User *user) { return live.contains(user); });
  }

  /// A value with many users, such as a row's maximum, cannot tell which belong together. Their other operands do.
  void findUsers(const Sheaf &sheaf) {
    constexpr unsigned userLimit = 8;
    std::vector<SmallVector<Use *>> uses;
    for (Value *word : sheaf.words)
      if (uses.emplace_back(liveUses(word)).size() > userLimit)
        return;
    for (Use *first : uses[0]) {
      Words users;
      for (ArrayRef<Use *> candidates : uses) {
        const auto *partner = find_if(candidates, [&](Use *use) {
          auto *user = cast<Instruction>(use->getUser());
          return areAlike(first->getUser(), user) && !owners.contains({sheaf.move, user}) &&
                 (use->getOperandNo() == first->getOperandNo() || user->isCommutative() || isa<PHINode>(user));
        });
        if (partner != candidates.end())
          users.push_back((*partner)->getUser());
      }
      if (users.size() == uses.size() && kindOf(*sheaf.move, users) != Sheaf::Opaque)
        sheafOf(sheaf.move, users);
    }
  }

  uint64_t frequency(const BasicBlock *block) const { return 1U << 3 * std::min(flow.loops.getLoopDepth(block), 6U); }

  static uint64_t costOfMove(const Sheaf &sheaf, uint64_t times);
  void addMovesIn(const Sheaf &sheaf);
  void addMovesOut(const Sheaf &sheaf);
  void addCopies(const Sheaf &sheaf);

  /// The source's side has the unit's layout.
  void choose() {
    for (Sheaf &sheaf : sheaves)
      nodes[&sheaf] = sheaf.kind == Sheaf::Opaque ? MinCut::sink
                      : sheaf.kind <= Sheaf::Exit ? MinCut::source
                                                  : cut.addNode();
    for (const Sheaf &sheaf : sheaves) {
      addMovesIn(sheaf);
      if (sheaf.derived)
        addMovesOut(sheaf);
      else if (sheaf.kind > Sheaf::Exit)
        addCopies(sheaf);
    }
    std::vector<bool> chosen = cut.solve();
    for (Sheaf &sheaf : sheaves)
      sheaf.inUnitLayout = chosen[nodes[&sheaf]];
  }

  const Flow &flow;
  Loads &loads;
  DenseSet<const Value *> live, placeholders;
  size_t limit, searched = 0;
  std::deque<Sheaf> sheaves;
  std::vector<Sheaf *> derived;
  std::map<std::pair<const Move *, Words>, Sheaf *> byWords;
  DenseMap<std::pair<const Move *, Value *>, Sheaf *> owners; ///< The first sheaf that has a value.
  MinCut cut;
  DenseMap<const Sheaf *, MinCut::Node> nodes;
  /// One move serves all the users in a block. It has a node, which is on the side of whichever needs it.
  DenseMap<std::pair<const Sheaf *, const BasicBlock *>, MinCut::Node> movesIn;
};

uint64_t Finder::costOfMove(const Sheaf &sheaf, uint64_t times) {
  uint64_t registers = divideCeil(sheaf.words[0]->getType()->getPrimitiveSizeInBits(), 32);
  return sheaf.canMove() ? moveCost * registers * sheaf.move->to.size() * times : MinCut::never;
}

/// The unit's layout costs a move for each operand that has the program's.
void Finder::addMovesIn(const Sheaf &sheaf) {
  for (auto [place, operand] : enumerate(sheaf.operands)) {
    if (operand->kind == Sheaf::Uniform)
      continue;
    auto *phi = dyn_cast<PHINode>(sheaf.words[0]);
    Instruction *at = phi ? phi->getIncomingBlock(place)->getTerminator() : sheaf.last;
    const BasicBlock *block = flow.hoist(at, operand->words, sheaf.move->extent)->getParent();
    auto [move, isNew] = movesIn.try_emplace({operand, block});
    if (isNew)
      cut.addEdge(move->second = cut.addNode(), nodes[operand], costOfMove(*operand, frequency(block)));
    cut.addEdge(nodes[&sheaf], move->second, MinCut::never);
  }
}

/// For a derived sheaf it costs a move back, if any user has the program's layout.
void Finder::addMovesOut(const Sheaf &sheaf) {
  SmallDenseMap<const Value *, MinCut::Node, 16> users;
  for (const Sheaf *user : sheaf.users)
    for (Value *word : user->words)
      users[word] = nodes[user];
  SmallDenseMap<uint64_t, MinCut::Node> moves;
  for (Value *word : sheaf.words)
    for (Use *use : liveUses(word)) {
      // A use before the last of the words cannot wait for the move.
      uint64_t times = std::min(frequency(sheaf.last->getParent()), frequency(blockOfUse(*use)));
      uint64_t cost = flow.dominators.dominates(sheaf.last, *use) ? costOfMove(sheaf, times) : MinCut::never;
      auto [move, isNew] = moves.try_emplace(cost);
      if (isNew)
        cut.addEdge(nodes[&sheaf], move->second = cut.addNode(), cost);
      cut.addEdge(move->second, users.lookup_or(use->getUser(), MinCut::sink), MinCut::never);
    }
}

/// For another it costs the further instructions. The originals stay if anything but its users needs them.
void Finder::addCopies(const Sheaf &sheaf) {
  SmallPtrSet<const Value *, 16> covered;
  for (const Sheaf *user : sheaf.users)
    covered.insert_range(user->words);
  bool isReplaced = all_of(sheaf.words, [&](Value *word) {
    return all_of(liveUses(word), [&](Use *use) { return covered.contains(use->getUser()); });
  });
  size_t saved = isReplaced ? SmallPtrSet<Value *, 4>(from_range, sheaf.words).size() : 0;
  uint64_t each = (sheaf.kind == Sheaf::Load ? loadCost : arithmeticCost) * frequency(sheaf.last->getParent());
  if (size_t copies = sheaf.move->to.size(); copies > saved)
    cut.addEdge(nodes[&sheaf], MinCut::sink, (copies - saved) * each);
}

} // namespace

std::deque<Sheaf> findSheaves(Function &function, const Crossings &crossings, const Flow &flow, Loads &loads) {
  return Finder(function, crossings, flow, loads).run();
}

DenseSet<const Value *> findLive(Function &function, const Crossings &crossings,
                                 function_ref<ArrayRef<Value *>(Use &)> replace) {
  DenseMap<const Value *, const Crossing *> byOutput;
  for (const Crossing &crossing : concat<const Crossing>(crossings.entries, crossings.exits))
    for (Value *output : crossing.outputs)
      byOutput[output] = &crossing;
  DenseSet<const Value *> live;
  std::vector<Instruction *> pending;
  auto reach = [&](Value *value) {
    if (isa<Instruction>(value) && live.insert(value).second)
      pending.push_back(cast<Instruction>(value));
  };
  for (Instruction &inst : instructions(function))
    if (!wouldInstructionBeTriviallyDead(&inst))
      reach(&inst);
  for (size_t i = 0; i < pending.size(); ++i) {
    for (Use &use : pending[i]->operands())
      if (ArrayRef<Value *> others = replace(use); others.empty())
        reach(use);
      else
        for_each(others, reach);
    if (const Crossing *crossing = byOutput.lookup(pending[i]))
      for_each(crossing->inputs, reach);
  }
  return live;
}

std::optional<std::array<unsigned, 4>> quadPatternOf(const Value *value) {
  uint64_t control = 0;
  auto everyGroup = m_SpecificInt(0xf);
  if (!match(value, m_Intrinsic<Intrinsic::amdgcn_update_dpp>(m_Poison(), m_Value(), m_ConstantInt(control), everyGroup,
                                                              everyGroup)) ||
      control > 0xff)
    return std::nullopt;
  std::array<unsigned, 4> pattern{};
  for (auto [lane, source] : enumerate(pattern))
    source = control >> 2 * lane & 3;
  return pattern;
}

} // namespace ptx2amd::matrix
