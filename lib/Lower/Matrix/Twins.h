// MFMA spreads each warp's matrices over all 64 lanes, so those lanes must be active. Where one warp of a wave is
// missing, its lanes run as twins of the other's: the same threads a second time, in step, storing the same values to
// the same places.
#pragma once

#include "Products.h"

namespace ptx2amd::matrix {

/// Whether the number of threads in every launch's block is a multiple of `threads`.
bool blocksAreMultiplesOf(const llvm::Function &kernel, unsigned threads);
/// Whether twins can be hidden from everything that the kernel does.
bool allowsTwins(const llvm::Function &kernel);

/// For a wave that was launched with one warp.
void addTwinsAtEntry(llvm::Function &kernel, const Target &target);

/// For each `if` around one of `products` that the two warps may decide differently: both enter if either does.
/// Likewise both go round a loop while either does. Both must be whole warps.
/// Returns whether there was any; an inner one shows up only after the analyses are redone.
bool addTwinsAtBranches(llvm::Function &kernel, llvm::ArrayRef<const Call *> products, const Flow &flow,
                        const Target &target);

} // namespace ptx2amd::matrix
