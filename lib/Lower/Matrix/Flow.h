// Which lanes run a block together. A matrix may change its layout only where all the lanes that hold it are active.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/IR/Dominators.h>

namespace ptx2amd::matrix {

enum class Extent : uint8_t { Warp, Wave };

/// Where the value must be ready.
llvm::BasicBlock *blockOfUse(const llvm::Use &use);

class Flow {
public:
  /// Loops must be in simplified form. The blocks in `aligned` hold instructions that a whole warp runs together.
  Flow(llvm::Function &function, llvm::FunctionAnalysisManager &analyses, llvm::ArrayRef<llvm::BasicBlock *> aligned);

  /// Whether the lanes that were launched run the block all together or not at all.
  bool isTogether(const llvm::BasicBlock *block, Extent extent) const { return !of(extent).split.contains(block); }
  /// The same for a wave, without the promise of wgmma, which says nothing of the waves that never come to it.
  bool keepsEveryWave(const llvm::BasicBlock *block) const { return !splitInSomeWave.contains(block); }
  /// Whether the block holds a wgmma, and so runs in whole waves.
  bool isForWarpgroups(const llvm::BasicBlock *block) const { return forWarpgroups.contains(block); }
  /// Whether the lanes also enter it by the same edge, so that a phi picks alike in all.
  bool entersTogether(const llvm::BasicBlock *block, Extent extent) const;
  /// Whether a value of the original code is the same in the whole wave, as seen from `at`.
  bool isUniform(const llvm::Value *value, const llvm::BasicBlock *at) const;
  /// The outermost place, no earlier than the definitions of `values`, at which work for `at` can be done.
  llvm::Instruction *hoist(llvm::Instruction *at, llvm::ArrayRef<llvm::Value *> values, Extent extent) const;
  /// The latest place, outside any further loop, at which work on values of `home` can be done for all of `uses`.
  llvm::Instruction *sink(llvm::BasicBlock *home, llvm::ArrayRef<llvm::Use *> uses, Extent extent) const;

  /// A block's last wave may be short of lanes, but not if it ever comes to one of these blocks.
  void findFullWaves(llvm::ArrayRef<llvm::BasicBlock *> full);
  /// Whether the lanes are together, and none is missing.
  bool hasAllLanes(const llvm::BasicBlock *block, Extent extent) const {
    return isTogether(block, extent) && withFullWaves.contains(block);
  }

  const llvm::DominatorTree &dominators;
  const llvm::LoopInfo &loops;
  /// The reachable blocks, each after its dominators.
  std::vector<llvm::BasicBlock *> order;

private:
  struct Facts {
    llvm::DenseSet<const llvm::BasicBlock *> split;           ///< May run with some lanes only.
    llvm::DenseSet<const llvm::BasicBlock *> uniformBranches; ///< Send their active lanes one way.
  };
  const Facts &of(Extent extent) const { return extent == Extent::Warp ? warp : wave; }
  const llvm::BasicBlock *equivalentDominator(const llvm::BasicBlock *block) const;
  void assumeTogether(const llvm::BasicBlock *block, Facts &facts, llvm::DenseSet<const llvm::BasicBlock *> &assumed);
  void findSplitBlocks(Extent extent, const llvm::DenseSet<const llvm::BasicBlock *> &assumed);

  Facts warp, wave;
  llvm::DenseSet<const llvm::BasicBlock *> splitInSomeWave, forWarpgroups, withFullWaves;
  bool reducible = true;
  llvm::DenseMap<const llvm::BasicBlock *, const llvm::BasicBlock *> equivalents;
  llvm::DenseSet<const llvm::Value *> uniformValues;
};

} // namespace ptx2amd::matrix
