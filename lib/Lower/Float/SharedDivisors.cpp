// An f32 division takes 14 issue slots. Where f64 runs at full rate, one by a divisor that is known in advance takes 4:
// it is a product with the reciprocal in f64.
//
// The reciprocal is the sum of two doubles, good to 90 bits, so a quotient that fits a double comes out exactly, and
// with it any tie. Every other is at least 2^-49 of itself from a tie of f32, and so is not harmed by rounding twice.
#include "FloatPasses.h"
#include "ptx2amd/Lower/Passes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/InstIterator.h>

using namespace llvm;
using namespace ptx2amd::floats;

namespace ptx2amd::lower {
namespace {

/// A reciprocal costs more than a division, and holds four registers.
constexpr unsigned leastShared = 3, mostReciprocals = 4;

/// Later passes fold the reciprocal, share it, or move it out of the loop.
void multiplyInstead(Instruction &division) {
  IRBuilder<> b(&division);
  Value *x = b.CreateFPExt(division.getOperand(0), b.getDoubleTy());
  Value *y = b.CreateFPExt(division.getOperand(1), b.getDoubleTy());
  Value *reciprocal = b.CreateFDiv(number(y, 1), y);
  // The first part falls short, so both have one sign and zeros and infinities come out right. For those the
  // shortfall is NaN, and any positive number will do.
  Value *high = b.CreateFMul(reciprocal, number(y, 1 - 0x1p-40));
  Value *shortfall = b.CreateMaximumNum(b.CreateFMA(b.CreateFNeg(y), high, number(y, 1)), number(y, 0x1p-50));
  Value *low = b.CreateFMul(reciprocal, shortfall);
  replaceAndErase(division, b.CreateFPTrunc(b.CreateFMA(x, high, b.CreateFMul(x, low)), division.getType()));
}

bool isWorthwhile(Value *divisor, ArrayRef<Instruction *> divisions, const LoopInfo &loops) {
  return all_of(divisions, [&](Instruction *division) {
    const Loop *loop = loops.getLoopFor(division->getParent());
    return (loop && loop->isLoopInvariant(divisor)) ||
           (divisions.size() >= leastShared && division->getParent() == divisions.front()->getParent());
  });
}

} // namespace

void shareDivisors(Module &module, const PassContext &context) {
  if (!context.target.has(Feature::MfmaF64)) // These are the parts with f64 at full rate.
    return;
  for (Function &function : module) {
    if (function.isDeclaration() || flushesSubnormals(function))
      continue;
    MapVector<Value *, SmallVector<Instruction *>> byDivisor;
    for (Instruction &inst : instructions(function))
      if (inst.getOpcode() == Instruction::FDiv && inst.getType()->isFloatTy())
        byDivisor[inst.getOperand(1)].push_back(&inst);
    SmallVector<Instruction *> chosen;
    unsigned reciprocals = 0;
    for (auto &[divisor, divisions] : byDivisor)
      if (isa<Constant>(divisor) ||
          (isWorthwhile(divisor, divisions, context.analyses.getResult<LoopAnalysis>(function)) &&
           ++reciprocals <= mostReciprocals))
        append_range(chosen, divisions);
    for (Instruction *division : chosen)
      multiplyInstead(*division);
  }
}

} // namespace ptx2amd::lower
