// What is done inside the back end to keep its time in proportion to a function's length.
#pragma once

#include "ptx2amd/Backend/Workaround.h"

#include <llvm/IR/Module.h>

namespace ptx2amd::backend {

/// The back end leaves this on a function: how many words it has put in scratch memory before allocating registers, if
/// a smaller block would have room for them.
inline constexpr llvm::StringLiteral storedWordsAttribute = "ptx-stored-words";

llvm::SmallVector<Hook> hooksForLongFunctions(const llvm::Module &module, unsigned optLevel);

/// Has the effect of `structurize(function)`.
void structurizeInPieces(llvm::Function &function, llvm::function_ref<void(llvm::Function &)> structurize);

/// Stands in for the register allocator's own.
llvm::Pass *createEvictionAdvisor();

} // namespace ptx2amd::backend
