// Which values and branches can differ between the lanes of a tile, a warp or a wave.
#pragma once

#include "LaneGroup.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/PassManager.h>

namespace ptx2amd::wave {

using BlockSet = llvm::DenseSet<const llvm::BasicBlock *>;

class Divergence {
public:
  /// The sites must not have been lowered. Lanes may run a `dispatched` block at different times, and so read different
  /// values in it. For a group of two warps, `ofWarps` answers where only one of them can be.
  Divergence(llvm::Function &kernel, llvm::FunctionAnalysisManager &analyses, LaneGroup group,
             const BlockSet &dispatched = {}, const Divergence *ofWarps = nullptr);

  bool parts(const llvm::BasicBlock &block) const { return branches.contains(&block); }
  bool partsLike(const Divergence &other) const { return branches == other.branches; }
  /// Among the lanes that compute it together.
  bool varies(const llvm::Value *value) const { return values.contains(value); }
  bool variesMembers(const llvm::CallInst &site) const { return sitesWithVaryingMembers.contains(&site); }
  bool variesId(const llvm::CallInst &barrier) const { return barriersWithVaryingId.contains(&barrier); }

private:
  BlockSet branches;
  llvm::DenseSet<const llvm::Value *> values;
  llvm::DenseSet<const llvm::CallInst *> sitesWithVaryingMembers, barriersWithVaryingId;
};

} // namespace ptx2amd::wave
