// Launches with clusters: CUDA's rules for their size, and what clustered code needs. See ABI/Cluster.h.
#pragma once

#include "Module.h"
#include "ptx2amd/Base/ABI/Cluster.h"

namespace ptx2amd::runtime {

/// The size that a launch has asked for, or else the kernel. Zeros stand for none, in `asked` too.
Dim3 chooseCluster(const ptx2amd_kernel_s &kernel, const Dim3 &asked);
/// A launch's grid in blocks, which must be whole clusters.
Dim3 gridOfBlocks(const ptx2amd_kernel_s &kernel, Dim3 grid, const Dim3 &cluster);
/// The kernel itself, or its clustered code if clusters of this size need that.
const ptx2amd_kernel_s &codeFor(const ptx2amd_kernel_s &kernel, const Dim3 &cluster);

/// Runs clustered code. The caller holds the stream's lock, and `arguments` are the dispatch's.
void submitClusters(ptx2amd_stream_s &stream, const ptx2amd_kernel_s &kernel, const abi::Variant &variant,
                    const Dispatch &whole, const Dim3 &cluster, uint32_t dynamicBytes, std::span<std::byte> arguments);

} // namespace ptx2amd::runtime
