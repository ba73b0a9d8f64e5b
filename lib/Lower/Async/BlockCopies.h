// Finds the tensor copies that the whole block can share.
#pragma once

#include <llvm/IR/Instructions.h>
#include <llvm/IR/PassManager.h>

namespace ptx2amd::lower {

/// A copy that can be put off to a place that all the block's threads reach, where they can meet at a barrier.
struct BlockCopy {
  llvm::CallInst *copy;
  llvm::BasicBlock *meeting;
  llvm::SmallVector<llvm::BasicBlock *, 2> barriers; ///< Every path to the meeting starts at a barrier in one of these.
};

/// Copies of one kind, in the order in which they run. All are served at the last one's meeting.
using BlockCopies = llvm::SmallVector<BlockCopy, 2>;

/// In the order of the kernel's code.
std::vector<BlockCopies> findBlockCopies(llvm::Function &kernel, llvm::FunctionAnalysisManager &analyses);

} // namespace ptx2amd::lower
