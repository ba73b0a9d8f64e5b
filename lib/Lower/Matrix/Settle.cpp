#include "Sheaves.h"

#include <llvm/ADT/MapVector.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

class Settler {
public:
  Settler(const Flow &flow, Lanes &lanes, Loads &loads) : flow(flow), lanes(lanes), loads(loads) {}

  /// Emits the sheaves that take the unit's layout. The originals stay.
  void redo(const std::deque<Sheaf> &sheaves) {
    DenseMap<const BasicBlock *, unsigned> ranks;
    for (BasicBlock *block : flow.order)
      ranks.try_emplace(block, ranks.size());
    for (const Sheaf &sheaf : sheaves)
      if (sheaf.inUnitLayout && sheaf.kind != Sheaf::Uniform)
        chosen.push_back(&sheaf);
    sort(chosen, [&](const Sheaf *x, const Sheaf *y) {
      const BasicBlock *first = x->last->getParent(), *second = y->last->getParent();
      return first == second ? x->last->comesBefore(y->last) : ranks[first] < ranks[second];
    });
    for (const Sheaf *sheaf : chosen)
      redone.emplace(sheaf, emit(*sheaf));
    for (const Sheaf *sheaf : chosen) {
      if (sheaf->kind == Sheaf::Phi)
        completePhis(*sheaf);
      if (sheaf->kind == Sheaf::Entry)
        for (auto [output, value] : zip_equal(sheaf->crossing->outputs, redone[sheaf]))
          output->replaceAllUsesWith(value);
    }
  }

  /// Serves what still uses a derived sheaf in the program's layout.
  void moveBack(Function &function, const Crossings &crossings) {
    DenseMap<const Value *, const Sheaf *> owners;
    for (const Sheaf *sheaf : chosen)
      if (sheaf->derived && sheaf->canMove())
        for (Value *word : sheaf->words)
          owners.try_emplace(word, sheaf);
    MapVector<const Sheaf *, SmallVector<Use *>> uses;
    findLive(function, crossings, [&](Use &use) -> ArrayRef<Value *> {
      const Sheaf *owner = owners.lookup(stripCasts(use));
      if (!owner || !flow.dominators.dominates(owner->last, use))
        return {};
      uses[owner].push_back(&use);
      return redone[owner];
    });
    std::vector<Instruction *> places;
    for (const auto &[sheaf, itsUses] : uses)
      places.push_back(flow.sink(sheaf->last->getParent(), itsUses, sheaf->move->extent));
    for (auto [entry, at] : zip(uses, places)) {
      const Sheaf &sheaf = *entry.first;
      WaveBuilder b(at, lanes.target);
      Words words = convert(b, redone[&sheaf], sheaf.move->to, sheaf.move->from, sheaf.move->extent);
      for (Use *use : entry.second)
        use->set(
            b.CreateBitCast(words[find(sheaf.words, stripCasts(*use)) - sheaf.words.begin()], use->get()->getType()));
    }
  }

private:
  /// Gives integers of the values' size.
  Words convert(WaveBuilder &b, Words words, const Layout &from, const Layout &to, Extent extent) {
    Type *type = b.getIntNTy(words[0]->getType()->getPrimitiveSizeInBits());
    SmallDenseMap<Value *, Value *> widened; // Equal registers move as one.
    for (Value *&word : words) {
      Value *&wide = widened[word];
      wide = wide ? wide
                  : b.CreateZExt(b.CreateBitCast(word, type), b.getIntNTy(std::max(type->getIntegerBitWidth(), 32U)));
      word = wide;
    }
    Words results = lanes.convert(b, words, from, to);
    // Part of a warp may go round the products with its accumulators. Those must stay where they are.
    if (!flow.hasAllLanes(b.GetInsertBlock(), extent)) {
      Value *active = extent == Extent::Wave ? b.waveBallot(b.getTrue()) : b.warpBallot(b.getTrue());
      Value *isWhole = b.CreateIsNull(b.CreateNot(active));
      for (auto [i, result] : enumerate(results))
        result = b.CreateSelect(isWhole, result, words[i % words.size()]);
    }
    for (Value *&result : results)
      result = b.CreateTrunc(result, type);
    return results;
  }

  /// An operand in the unit's layout. Within a block, calls must come in the order of `at`.
  Words supply(const Sheaf &sheaf, Instruction *at, Type *type) {
    Words words(sheaf.move->to.size(), sheaf.words[0]);
    if (sheaf.kind != Sheaf::Uniform)
      words = sheaf.inUnitLayout ? redone.at(&sheaf) : moveIn(sheaf, at);
    for (Value *&word : words)
      word = IRBuilder<>(at).CreateBitCast(word, type);
    return words;
  }

  const Words &moveIn(const Sheaf &sheaf, Instruction *at) {
    WaveBuilder b(flow.hoist(at, sheaf.words, sheaf.move->extent), lanes.target);
    Words &words = moved[{&sheaf, b.GetInsertBlock(), b.GetInsertPoint()->isTerminator()}];
    if (words.empty())
      words = convert(b, sheaf.words, sheaf.move->from, sheaf.move->to, sheaf.move->extent);
    return words;
  }

  Words operandOf(const Sheaf &sheaf, unsigned place) {
    return supply(*sheaf.operands[place], sheaf.last, sheaf.last->getOperand(place)->getType());
  }

  Words emit(const Sheaf &sheaf) {
    switch (sheaf.kind) {
    case Sheaf::Entry:
      return operandOf(sheaf, 0);
    case Sheaf::Exit:
      return sheaf.crossing->inputs;
    case Sheaf::Load:
      return loads.readAgain(sheaf.words, sheaf.move->from, sheaf.move->to, sheaf.move->extent);
    case Sheaf::Shuffle:
      return emitShuffle(sheaf);
    default:
      return emitCopies(sheaf);
    }
  }

  Words emitCopies(const Sheaf &sheaf) {
    Words copies;
    while (copies.size() < sheaf.move->to.size()) {
      Instruction *copy = cast<Instruction>(sheaf.words[0])->clone();
      copy->dropUBImplyingAttrsAndMetadata();
      copy->dropPoisonGeneratingMetadata();
      for (Value *word : sheaf.words)
        copy->andIRFlags(word);
      copies.push_back(copy);
    }
    for (unsigned place = 0; sheaf.kind != Sheaf::Phi && place < sheaf.operands.size(); ++place)
      for (auto [copy, operand] : zip_equal(copies, operandOf(sheaf, place)))
        cast<Instruction>(copy)->setOperand(place, operand);
    for (Value *copy : copies)
      cast<Instruction>(copy)->insertBefore(sheaf.last->getIterator());
    return copies;
  }

  void completePhis(const Sheaf &sheaf) {
    auto *first = cast<PHINode>(sheaf.words[0]);
    for (auto [from, operand] : zip_equal(first->blocks(), sheaf.operands))
      for (auto [phi, value] : zip_equal(redone[&sheaf], supply(*operand, from->getTerminator(), first->getType())))
        cast<PHINode>(phi)->setIncomingValueForBlock(from, value);
  }

  Words emitShuffle(const Sheaf &sheaf) {
    Words values = operandOf(sheaf, 1), results;
    std::array<unsigned, 4> pattern = *quadPatternOf(sheaf.words[0]);
    Sources inProgram(sheaf.move->from, sheaf.move->to), inUnit(sheaf.move->to, sheaf.move->from);
    WaveBuilder b(sheaf.last, lanes.target);
    for (unsigned reg = 0; reg < values.size(); ++reg)
      results.push_back(lanes.gather(b, values, [&](unsigned lane) {
        Sources::Place reader = inProgram(reg, lane);
        return inUnit(reader.reg, reader.lane - reader.lane % 4 + pattern[reader.lane % 4]);
      }));
    return results;
  }

  const Flow &flow;
  Lanes &lanes;
  Loads &loads;
  std::vector<const Sheaf *> chosen;
  std::map<const Sheaf *, Words> redone;
  /// These serve the users in one block, or else the phis and loops that follow it.
  std::map<std::tuple<const Sheaf *, const BasicBlock *, bool>, Words> moved;
};

} // namespace

void settleCrossings(Function &function, const Crossings &crossings, const Flow &flow, Lanes &lanes, Loads &loads) {
  std::deque<Sheaf> sheaves = findSheaves(function, crossings, flow, loads);
  Settler settler(flow, lanes, loads);
  settler.redo(sheaves);
  settler.moveBack(function, crossings);
  for (const Crossing &crossing : crossings.exits)
    for (Value *input : crossing.inputs)
      input->replaceAllUsesWith(cast<FreezeInst>(input)->getOperand(0));
}

} // namespace ptx2amd::matrix
