#include "Hiding.h"

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {

Intrinsic::ID intrinsicOf(const Value *value) {
  const auto *call = dyn_cast<IntrinsicInst>(value);
  return call ? call->getIntrinsicID() : Intrinsic::not_intrinsic;
}

Value *hidden(IRBuilder<> &b, Value *x) {
  Type *type = x->getType();
  unsigned bits = type->getScalarSizeInBits();
  Type *real = type->getWithNewType(bits == 16 ? b.getHalfTy() : bits == 32 ? b.getFloatTy() : b.getDoubleTy());
  return b.CreateBitCast(b.CreateArithmeticFence(b.CreateBitCast(x, real), real), type);
}

void hide(Use &operand) {
  IRBuilder<> b(cast<Instruction>(operand.getUser()));
  operand.set(hidden(b, operand));
}

void hideOperands(Instruction &user, function_ref<bool(Value *)> misleads) {
  for (Use &operand : user.operands())
    if (misleads(operand))
      hide(operand);
}

void skipOptionalPasses(Function &function) { function.addFnAttr(Attribute::OptimizeNone); }
void resumeOptionalPasses(Function &function) { function.removeFnAttr(Attribute::OptimizeNone); }

void resumeMachinePasses(MachineFunction &function) { resumeOptionalPasses(function.getFunction()); }

bool wakesIdleLanes(const Function &function) {
  return any_of(instructions(function), [](const Instruction &inst) {
    return is_contained({Intrinsic::amdgcn_init_whole_wave, Intrinsic::amdgcn_strict_wwm}, intrinsicOf(&inst));
  });
}

} // namespace ptx2amd::backend::workarounds
