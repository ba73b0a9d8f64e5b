// Helpers for the calls of WarpOps.h. A site is a call that waits for other threads.
#pragma once

#include "ptx2amd/Base/Target.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/PassManager.h>

namespace ptx2amd::wave {

class WaveBuilder;

enum BarrierOperand : unsigned { BarrierId, BarrierThreads, BarrierAligned, BarrierVote };

inline bool isSite(const llvm::Instruction &inst) { return warp::syncOf(inst) != warp::Sync::None; }
inline bool isBarrier(const llvm::Instruction &inst) { return warp::syncOf(inst) == warp::Sync::Block; }
inline bool isWarpBarrier(const llvm::Instruction &inst) { return warp::opOf(&inst) == warp::Op::WarpBarrier; }
inline bool ordersMemory(const llvm::Instruction &inst) { return isBarrier(inst) || isWarpBarrier(inst); }

inline auto kernelsOf(llvm::Module &module) {
  return llvm::make_filter_range(module, [](llvm::Function &function) {
    return !function.isDeclaration() && function.getCallingConv() == llvm::CallingConv::AMDGPU_KERNEL;
  });
}

bool isWarpgroupBarrier(const llvm::Instruction &inst);

llvm::SmallVector<llvm::CallInst *> sitesOf(llvm::Function &function);
/// The barriers that the hardware's cannot stand for.
llvm::SmallVector<llvm::CallInst *> softwareBarriers(llvm::Function &kernel);
/// Whether this is a site, or something that a spin loop could be built on.
bool mayWaitAt(const llvm::Instruction &inst);
bool mayWait(const llvm::Function &function);

/// The lanes of its own warp that a site waits for.
llvm::Value *membersOf(const llvm::CallInst &site);
bool isWholeWarp(const llvm::Value *members);
bool waitsForWholeWarp(const llvm::Instruction &inst);

/// The blocks from which every path traps, and waits for nobody on the way.
llvm::SmallPtrSet<llvm::BasicBlock *, 8> findDoomed(llvm::Function &kernel);

/// Replaces each operation for which `lower` returns a value. For one without a result, any value will do.
void replaceOps(llvm::Module &module, const Target &target,
                llvm::function_ref<llvm::Value *(WaveBuilder &, warp::Op, llvm::CallInst &)> lower);

/// Finds or adds a variable in LDS.
llvm::GlobalVariable *sharedVariable(llvm::Module &module, llvm::StringRef name, llvm::Type *type);

} // namespace ptx2amd::wave
