// The parts of a kernel that run under the dispatcher. The rest stays in lock step.
#pragma once

#include "ptx2amd/Ops/Pass.h"

#include <llvm/IR/Instructions.h>

namespace ptx2amd::wave {

/// The blocks from `head` up to a barrier of the whole block. A wave enters as one, and leaves as one.
struct Span {
  llvm::BasicBlock *head;
  llvm::BasicBlock *end = nullptr; ///< It has the barrier, and is outside. Null if lanes leave only by exiting.

  llvm::SmallVector<llvm::BasicBlock *> blocks() const;
};

/// Marks the spans that the kernel needs. Returns the percentage of its instructions that are under the dispatcher.
unsigned confineDispatcher(llvm::Function &kernel, const PassContext &context);

/// Those that have been marked, or else the whole kernel. Each gets its own copy of a shared exit.
llvm::SmallVector<Span> takeSpans(llvm::Function &kernel);

/// Whether a site of a span comes before anything that needs the dispatcher.
bool isInPrologue(const llvm::CallInst &site);

} // namespace ptx2amd::wave
