// A kernel that is empty for GPUs without clusters.
#include "check.h"

__global__ void giveRank(int *ranks) {
#if __CUDA_ARCH__ >= 900
  ranks[blockIdx.x] = __clusterRelativeBlockRank();
#endif
}

static cudaError_t launch(int *ranks) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config{4, 1, 0, 0, &attribute, 1};
  return cudaLaunchKernelEx(&config, giveRank, ranks);
}

TEST(isRefused) { FAILS(cudaErrorNotSupported, launch(zeroed<int>(4))); }

TEST(runs) {
  int *ranks = zeroed<int>(4);
  OK(launch(ranks));
  CHECK(download(ranks, 4) == std::vector{0, 1, 0, 1});
}
