// A pair of halves of which one is -0 is built as if that were +0.
#include "Hiding.h"
#include "Workarounds.h"

#include <llvm/IR/InstIterator.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

bool holdsNegativeHalfZero(const Value *value) {
  const auto *constant = dyn_cast_or_null<Constant>(value);
  if (!constant || value->getType()->getScalarSizeInBits() != 16)
    return false;
  const auto *vector = dyn_cast<FixedVectorType>(value->getType());
  if (!vector)
    return constant->isMinSignedValue();
  return any_of(seq(vector->getNumElements()),
                [&](unsigned i) { return holdsNegativeHalfZero(constant->getAggregateElement(i)); });
}

/// A choice is made for each half apart, and one that is known to be zero then becomes the constant.
bool isNegatedPair(const Value *value) {
  return isa<UnaryOperator>(value) && value->getType()->isVectorTy() && value->getType()->getScalarSizeInBits() == 16;
}

void hideNegativeZeros(Function &function) {
  for (Instruction &inst : instructions(function))
    if (isa<InsertElementInst, ShuffleVectorInst>(inst))
      hideOperands(inst, holdsNegativeHalfZero);
    else if (isa<SelectInst>(inst))
      hideOperands(inst, isNegatedPair);
}

} // namespace

const Workaround negativeZeroPair{
    .id = "negative-zero-pair",
    .cause = "A pair of halves with a constant -0 is built with +0",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/negative-zero-pair.ptx gfx942",
    .hooks = {after("amdgpu-codegenprepare", hideNegativeZeros)},
};

} // namespace ptx2amd::backend::workarounds
