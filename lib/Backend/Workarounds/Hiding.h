// Ways to keep the back end from seeing what it would get wrong.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace llvm {
class MachineFunction;
} // namespace llvm

namespace ptx2amd::backend::workarounds {

llvm::Intrinsic::ID intrinsicOf(const llvm::Value *value);

/// The same value, of 16 to 64 bits in each lane, about which the back end knows nothing. It costs no instruction.
llvm::Value *hidden(llvm::IRBuilder<> &b, llvm::Value *x);
void hide(llvm::Use &operand);
void hideOperands(llvm::Instruction &user, llvm::function_ref<bool(llvm::Value *)> misleads);

void skipOptionalPasses(llvm::Function &function);
void resumeOptionalPasses(llvm::Function &function);
void resumeMachinePasses(llvm::MachineFunction &function);

/// Whether lanes run that have no thread, and so no thread index.
bool wakesIdleLanes(const llvm::Function &function);

} // namespace ptx2amd::backend::workarounds
