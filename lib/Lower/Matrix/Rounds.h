// Keeps a wave together in a loop that its lanes leave at different times.
#pragma once

#include "ptx2amd/Base/Target.h"

#include <llvm/Analysis/LoopInfo.h>

namespace ptx2amd::matrix {

/// Whether a loop in simplified form has one place to go on at.
bool canShareRounds(const llvm::Loop &loop);

/// Makes all lanes go round for as long as any does, with the body behind an `if` that those who have left skip. The
/// loop must be in LCSSA form. No analysis is kept.
void shareRounds(llvm::Loop &loop, const Target &target);

} // namespace ptx2amd::matrix
