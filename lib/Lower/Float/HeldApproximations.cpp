// LLVM reasons about AMD's f32 approximations otherwise than the hardware computes them: it keeps subnormals, so takes
// their reciprocals for finite, and loses the sign of zero. While the optimiser runs, each has a stand-in that costs
// the same, and of which LLVM knows nothing.
#include "FloatPasses.h"
#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Support/WorksAround.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

using namespace llvm;
using namespace ptx2amd::floats;

namespace ptx2amd::lower {
namespace {

struct Approximation {
  Intrinsic::ID real, standIn;
};

/// No target that we support has the stand-ins' instructions.
constexpr Approximation approximations[] = {{Intrinsic::amdgcn_rcp, Intrinsic::amdgcn_rcp_legacy},
                                            {Intrinsic::amdgcn_rsq, Intrinsic::amdgcn_rsq_legacy},
                                            {Intrinsic::amdgcn_log, Intrinsic::amdgcn_log_clamp},
                                            {Intrinsic::amdgcn_sin, Intrinsic::amdgcn_rsq_clamp}};

void exchange(Function &function, Intrinsic::ID Approximation::*from, Intrinsic::ID Approximation::*to) {
  for (Instruction &inst : make_early_inc_range(instructions(function))) {
    auto *call = dyn_cast<IntrinsicInst>(&inst);
    if (!call || !call->getType()->isFloatTy())
      continue;
    const auto *row = std::ranges::find(approximations, call->getIntrinsicID(), from);
    if (row == std::end(approximations))
      continue;
    call->setCalledFunction(
        Intrinsic::getOrInsertDeclaration(function.getParent(), row->*to, call->getType(), {call->getType()}));
    if (Value *folded = foldApproximation(*call))
      replaceAndErase(inst, folded);
  }
}

} // namespace

Value *foldApproximation(CallInst &call) {
  Intrinsic::ID id = call.getIntrinsicID();
  if ((id != Intrinsic::amdgcn_rcp && id != Intrinsic::amdgcn_sin) || !worksAround("approximation-folds"))
    return nullptr;
  auto *x = dyn_cast_or_null<ConstantFP>(evaluate(call.getArgOperand(0)));
  if (!x || !isSingle(x))
    return nullptr;
  if (id == Intrinsic::amdgcn_sin)
    return x->isZero() || x->getValue().isDenormal() ? call.getArgOperand(0) : nullptr;
  auto flushed = [](float value) { return std::isnormal(value) || !std::isfinite(value) ? value : value * 0; };
  return number(x, flushed(1 / flushed(x->getValue().convertToFloat())));
}

void holdApproximations(Module &module, const PassContext &) {
  if (worksAround("approximation-folds"))
    for (Function &function : module)
      exchange(function, &Approximation::real, &Approximation::standIn);
}

void releaseApproximations(Function &function) { exchange(function, &Approximation::standIn, &Approximation::real); }

} // namespace ptx2amd::lower
