// The remedies for long functions that have files of their own.
#pragma once

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Function.h>

namespace ptx2amd::backend {

class Machine;

/// A size above which a remedy is applied. Tests make it smaller.
size_t limit(size_t usual);
/// A function with more blocks counts as long.
inline size_t mostBlocks() { return limit(300); }
/// Remedies that may cost the code a little more wait for this many.
inline size_t mostRegions() { return limit(1000); }
/// A wave's ordinary vector registers. Filling gfx9's accumulation registers takes the allocator as long as spilling.
inline size_t mostRegisters() { return limit(256); }

bool isConstant(llvm::Register value, const llvm::MachineRegisterInfo &registers);

void delayWaitingValues(llvm::BasicBlock &block);
void mergeSwitches(llvm::Function &function);
void narrowWideJoins(llvm::Function &function);
void flattenDeepNests(llvm::Function &function);
void flattenEarly(llvm::Function &function);
void storeDistantValues(llvm::Function &function, Machine &machine);
void relayPopularVectors(llvm::MachineFunction &function);
void relayPopularScalars(llvm::MachineFunction &function);
void cutPhiWebs(llvm::MachineFunction &function);

// These keep what a long loop computes inside it.
void markLongLoops(llvm::Function &function);
void hideLongLoops(llvm::MachineFunction &function);
void revealLongLoops(llvm::MachineFunction &function);

} // namespace ptx2amd::backend
