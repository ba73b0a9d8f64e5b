// Carries values from one segment of a dispatched function to another.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/Instructions.h>

namespace ptx2amd::wave {

/// A segment is a part of a function that is entered only at its head.
struct Segments {
  std::vector<llvm::BasicBlock *> heads; ///< The span's own is first.
  llvm::DenseMap<const llvm::BasicBlock *, llvm::BasicBlock *> headOf;
  /// The segment of all the blocks that `headOf` lacks, which are outside the span.
  llvm::BasicBlock *after = nullptr;
  /// The edges that pass through the dispatcher. Each is a block of its own, which branches to a head.
  std::vector<llvm::BasicBlock *> exits;
  /// It dominates every way out of the first segment.
  llvm::BasicBlock *lastCommonBlock = nullptr;
};

/// Stores what is live at each exit, and loads it at the heads. Returns the variables to promote.
/// LLVM will take each to be live all round the dispatcher, so values that are never live at the same head share one.
std::vector<llvm::AllocaInst *> carryBetweenSegments(llvm::Function &function, const Segments &segments);

} // namespace ptx2amd::wave
