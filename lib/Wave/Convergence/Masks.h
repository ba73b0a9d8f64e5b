// What can be proved about member masks. A thread must be in its own mask, and the proofs count on that.
#pragma once

#include "Divergence.h"

namespace ptx2amd::wave {

/// Whether two masks can be equal in two lanes that they both name.
bool mayAgree(llvm::Value *first, llvm::Value *second);

/// N if the mask is the N lanes from a multiple of N, which is a power of two; otherwise 0.
unsigned tileOf(llvm::Value *mask);

/// Whether any two of the lanes that are at a site together have equal masks or disjoint ones.
bool hasSeparateGroups(llvm::CallInst &site, llvm::FunctionAnalysisManager &analyses, const Divergence &divergence,
                       const BlockSet &dispatched);

/// On a site that the dispatcher runs only for groups that are complete.
inline constexpr llvm::StringLiteral gatedMark = "ptx.gated";

/// The votes, matches and reductions at which a member may be active with another mask. In lock step it is on its way
/// to an exit, which the others would wait for, so it must not count.
llvm::SmallVector<llvm::CallInst *> sitesWithOverlaps(llvm::Function &function,
                                                      llvm::FunctionAnalysisManager &analyses);

/// A call among whose active lanes all the members were, such as the activemask that made the mask; or null.
const llvm::CallInst *originOf(const llvm::Value *mask);

} // namespace ptx2amd::wave
