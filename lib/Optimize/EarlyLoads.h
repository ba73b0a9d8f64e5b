// What it takes to start a load from global memory early.
#pragma once

#include "ptx2amd/Base/Target.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/IR/Instructions.h>

namespace ptx2amd::optimize {

/// Each store that a load passes costs a comparison and a choice.
inline constexpr unsigned mostForwardedStores = 3;

/// Whether this is a load from global memory that orders nothing.
bool isPlainLoad(const llvm::Instruction &inst);

/// Whether an instruction is cheap, and harmless on a path that did not have it.
bool canComputeEarly(const llvm::Instruction &inst);

/// Whether a load may have to stay behind this.
bool isEffect(const llvm::Instruction &inst);

enum class Passage {
  Free,
  Forwarded, ///< The effect is a store, whose value the load takes if the two have the same address.
  Blocked,
};

/// How a load gets past an effect that comes before it.
Passage passageOf(const llvm::LoadInst &load, const llvm::Instruction &effect);

/// The vector registers that a value takes.
unsigned registersOf(const llvm::Instruction &value);

/// Those that an early load holds. One that passes stores keeps its address too.
unsigned registersHeld(const llvm::LoadInst &load, unsigned forwardedStores);

/// An estimate of how many registers early loads may hold before they cost the kernel occupancy.
unsigned spareRegisters(llvm::Function &kernel, const Target &target, const llvm::LoopInfo &loops,
                        const llvm::UniformityInfo &uniformity);

} // namespace ptx2amd::optimize
