// The arguments of a call are all computed before it, and once it is inlined they all wait in registers. Hundreds of
// them make the scheduler and the allocator slow. Those that come cheaply from a few common values are computed where
// they are first used.
#include "Remedies.h"

#include <llvm/IR/Instructions.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In uses.
size_t fewestForCommon() { return limit(64); }
/// In operations. Without a bound, the code that uses the values would count as one of them.
constexpr unsigned longestDerivation = 3;

bool canWait(const Instruction &value) {
  const auto *load = dyn_cast<LoadInst>(&value);
  return !value.getType()->isVectorTy() &&
         (load ? load->isSimple() : isa<BinaryOperator, CastInst, GetElementPtrInst>(value));
}

/// The values that take few operations from constants and common values, each with that number.
DenseMap<const Value *, unsigned> derivedValues(const BasicBlock &block) {
  DenseMap<const Value *, unsigned> lengths;
  for (const Instruction &value : make_filter_range(block, canWait)) {
    unsigned length = 1;
    for (const Value *operand : value.operands())
      if (!isa<Constant>(operand) && !operand->hasNUsesOrMore(fewestForCommon()))
        length += operand->hasOneUse() ? lengths.lookup_or(operand, longestDerivation) : longestDerivation;
    if (length <= longestDerivation)
      lengths[&value] = length;
  }
  return lengths;
}

using Places = DenseMap<Instruction *, Instruction *>;

/// For each derived value, the last instruction that it can stand above, of those that stay where they are.
Places latestPlaces(BasicBlock &block) {
  DenseMap<const Value *, unsigned> derived = derivedValues(block);
  Places places;
  Instruction *nextEffect = block.getTerminator();
  for (Instruction &value : reverse(block)) {
    if (value.mayHaveSideEffects())
      nextEffect = &value;
    if (!derived.contains(&value))
      continue;
    Instruction *latest = isa<LoadInst>(value) ? nextEffect : block.getTerminator();
    for (User *use : value.users())
      if (auto *user = cast<Instruction>(use); user->getParent() == &block && !isa<PHINode>(user))
        if (Instruction *place = places.lookup_or(user, user); place->comesBefore(latest))
          latest = place;
    places[&value] = latest;
  }
  return places;
}

/// The most values that are computed before they need be, at any point. The steps towards one do not count.
size_t longestQueue(BasicBlock &block, const Places &places) {
  DenseMap<const Instruction *, size_t> leaving;
  size_t waiting = 0, most = 0;
  for (Instruction &value : block) {
    waiting -= leaving.lookup(&value);
    Instruction *place = places.lookup(&value);
    if (place && !(value.hasOneUse() && places.contains(value.user_back()))) {
      ++leaving[place];
      most = std::max(most, ++waiting);
    }
  }
  return most;
}

} // namespace

void delayWaitingValues(BasicBlock &block) {
  Places places = latestPlaces(block);
  if (longestQueue(block, places) > mostRegisters())
    for (Instruction *value : to_vector(make_pointer_range(block)))
      if (Instruction *place = places.lookup(value))
        value->moveBefore(place->getIterator());
}

} // namespace ptx2amd::backend
