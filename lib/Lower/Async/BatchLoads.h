#pragma once

#include <llvm/Analysis/LoopInfo.h>

namespace ptx2amd::lower {

/// A copy to shared memory is written as a load, a store, a load and so on. A scheduler that is short of registers
/// keeps that order, and the wave then waits for memory each time. This puts the loads first, and holds them there.
void batchLoads(llvm::Function &function, const llvm::LoopInfo &loops);

} // namespace ptx2amd::lower
