// What the two halves of a clustered kernel's lowering share: lower-clusters, and the placing of its shared memory.
#pragma once

#include "ptx2amd/Base/ABI/Cluster.h"
#include "ptx2amd/Ops/ClusterOps.h"

namespace ptx2amd::lower {

/// Marks the shared variables that a peer may read or write, other than as an mbarrier.
inline constexpr llvm::StringLiteral exposedMetadata = "ptx.exposed";

/// A call of the device library whose first operand is an mbarrier.
bool isMbarrierCall(const llvm::Instruction &inst);

/// Marks what these functions expose, before their operations are lowered. Returns whether there is any.
bool markExposedVariables(llvm::ArrayRef<llvm::Function *> functions);

/// A field of the abi::ClusterLaunch.
llvm::Value *loadLaunchField(llvm::IRBuilderBase &b, llvm::Type *type, size_t offset);
/// In a clustered function.
llvm::Value *clusterSize(llvm::IRBuilderBase &b, unsigned axis);

} // namespace ptx2amd::lower
