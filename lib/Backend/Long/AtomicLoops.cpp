// Each atomic f32 addition has a loop for unusual addends, which seldom runs and is most of its code. Where a function
// has many, they share one.
#include "Remedies.h"
#include "ptx2amd/Backend/Passes.h"
#include "ptx2amd/Wave/Outliner.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::backend {
namespace {

size_t mostAtomicLoops() { return limit(32); }

bool callsLoop(const Instruction &instruction) {
  const auto *call = dyn_cast<CallInst>(&instruction);
  return call && call->getCalledOperand()->getName().starts_with("__ptx_atomic_add_");
}

/// The lanes' test of the addend repeats the wave's, and outlives the call. If the two became one, the usual path would
/// have to keep its result in a register that the call preserves. So x < y becomes x <= the number below y.
void rewordTest(Instruction &call) {
  BasicBlock *before = call.getParent()->getSinglePredecessor();
  if (!before)
    return;
  for (Instruction &test : *before) {
    const APFloat *bound = nullptr;
    if (!match(&test, m_SpecificFCmp(FCmpInst::FCMP_ULT, m_Value(), m_APFloat(bound))) || !bound->isNormal())
      continue;
    APFloat below = *bound;
    below.next(/*nextDown=*/true);
    cast<FCmpInst>(test).setPredicate(FCmpInst::FCMP_ULE);
    test.setOperand(1, ConstantFP::get(test.getContext(), below));
  }
}

} // namespace

void shareAtomicLoops(Module &module, const PassContext &) {
  for (Function &function : module) {
    auto calls = to_vector(make_pointer_range(make_filter_range(instructions(function), callsLoop)));
    if (calls.size() <= mostAtomicLoops())
      continue;
    wave::Outliner outliner;
    for (Instruction *call : calls) {
      outliner.outline(cast<CallInst>(*call), "__ptx_atomic_loop");
      rewordTest(*call);
    }
  }
}

} // namespace ptx2amd::backend
