// How a kernel's warps run on wavefronts.
#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace llvm {
class IRBuilderBase;
}

namespace ptx2amd::wave {

/// Whether a wave of this kernel can hold two warps.
bool pairsWarps(const llvm::Function &kernel, const Target &target);

/// Whether choose-mapping has found that the kernel needs the dispatcher.
bool isDispatched(const llvm::Function &kernel);

/// Whether dispatch-lanes has put any .aligned operation under the dispatcher.
bool gathersWarps(const llvm::Function &kernel);

/// Whether every site must go through the dispatcher, needed or not. That is for tests and measurements.
bool dispatchesEverySite();

/// Moves `fallback`, a copy of the kernel, inside it. The copy runs if `count` is no multiple of `unit`.
void mergeFallback(llvm::Function &kernel, llvm::Function &fallback, unsigned unit,
                   llvm::function_ref<llvm::Value *(llvm::IRBuilderBase &)> count);

} // namespace ptx2amd::wave
