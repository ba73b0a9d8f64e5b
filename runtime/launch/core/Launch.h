#pragma once

#include "Module.h"

namespace ptx2amd::runtime {

/// `cluster` is zeros for a launch that gives no size.
void launch(ptx2amd_stream_s &stream, const ptx2amd_kernel_s &kernel, const ptx2amd_launch_config &config, Bytes params,
            const Dim3 &cluster = {});
uint32_t occupancy(const ptx2amd_kernel_s &kernel, uint32_t threads, uint32_t sharedBytes);
uint32_t residentClusters(const ptx2amd_kernel_s &kernel, uint32_t threads, uint32_t sharedBytes, const Dim3 &cluster);

} // namespace ptx2amd::runtime
