// What the floating-point passes share.
#pragma once

#include "ptx2amd/Ops/FloatOps.h"
#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::lower {

/// Whether the hardware flushes f32 subnormals while the function runs.
bool flushesSubnormals(const llvm::Function &function);

/// Whether LLVM ignores the f32 mode when it folds a constant operand of `inst`, which the hardware would flush.
bool foldsSubnormalsExactly(const llvm::Instruction &inst);

/// The value, if a few operations on constants compute it. Lifted IR has not been folded yet.
llvm::Constant *evaluate(llvm::Value *value);

llvm::Value *withoutCasts(llvm::Value *value);

/// Whether `x` is the result of .sat, and so lies in [0, 1].
bool isSaturated(llvm::Value *x);

/// Rounds f32 to the nearest bf16 with integer operations.
llvm::Value *roundToBFloat(const floats::Builder &f, llvm::Value *x);

void replaceAndErase(llvm::Instruction &inst, llvm::Value *replacement);

/// Whether `inst` is an fptrunc from f32 to bf16.
bool narrowsToBFloat(const llvm::Instruction &inst);

/// What the hardware gives for a reciprocal or sine of a constant; null for anything else, or if LLVM folds it right.
llvm::Value *foldApproximation(llvm::CallInst &call);
/// Undoes hold-approximations, and folds those whose operands have become constants.
void releaseApproximations(llvm::Function &function);

} // namespace ptx2amd::lower
