// The rules of a launch that queries about one share.
#pragma once

#include "Module.h"
#include "Operation.h"

namespace ptx2amd::cuda {

/// The dynamic shared memory that it is sure to take, even if it has no code yet.
uint32_t sharedRoom(const Build &build);
void checkSharedFits(const Function &function, const Build &build, uint32_t bytes);

Cluster requiredCluster(const Function &function);
/// `given` is null if the launch has no such attribute.
Cluster chooseCluster(const Function &function, const CUlaunchAttributeValue *given);

} // namespace ptx2amd::cuda
