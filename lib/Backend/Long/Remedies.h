// The remedies for long functions that have files of their own.
#pragma once

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Function.h>

namespace ptx2amd::backend {

/// A size above which a remedy is applied. Tests make it smaller.
size_t limit(size_t usual);
/// A function with more blocks counts as long.
inline size_t mostBlocks() { return limit(300); }

void narrowWideJoins(llvm::Function &function);
void flattenDeepNests(llvm::Function &function);
void cutPhiWebs(llvm::MachineFunction &function);

// These keep what a long loop computes inside it.
void markLongLoops(llvm::Function &function);
void hideLongLoops(llvm::MachineFunction &function);
void revealLongLoops(llvm::MachineFunction &function);

} // namespace ptx2amd::backend
