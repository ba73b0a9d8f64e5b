// Clusters in lifted code: the ptx.cluster.* operations, and what is plain IR on top of them.
#pragma once

#include "ptx2amd/Ops/WarpOps.h"

namespace ptx2amd::cluster {

/// Marks a kernel that is compiled for clusters of several blocks, and then its callees. The value is the cluster's
/// size, as "2,1,1", or empty if the launch chooses it.
inline constexpr llvm::StringLiteral clusteredAttribute = "ptx-clustered";
/// The scope of fences and atomics with .cluster.
inline constexpr llvm::StringLiteral scope = "cluster";

inline bool isClustered(const llvm::Function &function) { return function.hasFnAttribute(clusteredAttribute); }

/// %cluster_nctaid, %cluster_ctaid, %clusterid and %nclusterid. Axis 0 is x.
llvm::Value *size(llvm::IRBuilderBase &b, unsigned axis);
llvm::Value *blockIndex(llvm::IRBuilderBase &b, unsigned axis);
llvm::Value *index(llvm::IRBuilderBase &b, unsigned axis);
llvm::Value *count(llvm::IRBuilderBase &b, unsigned axis);
/// %cluster_ctarank and %cluster_nctarank.
llvm::Value *blockRank(llvm::IRBuilderBase &b);
llvm::Value *blocks(llvm::IRBuilderBase &b);

/// mapa, for a pointer or an integer of either width.
llvm::Value *mapAddress(llvm::IRBuilderBase &b, llvm::Value *address, llvm::Value *rank);

/// Whether this is either half of barrier.cluster.
bool isBarrier(const llvm::Instruction &inst);
/// Whether this is a fence or an atomic access of the cluster's scope.
bool hasClusterScope(const llvm::Instruction &inst);

} // namespace ptx2amd::cluster
