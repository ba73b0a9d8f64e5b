// Clusters through cooperative groups and the runtime API.
#include "check.h"

#include <cassert>
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

constexpr int threads = 64, binsPerBlock = 16, count = 3000;

__host__ __device__ int binOf(int index, int bins) { return (index * index + index / 7) % bins; }

/// Each block of a cluster holds some of the bins.
__device__ void countInCluster(int *histogram) {
  extern __shared__ int bins[];
  cg::cluster_group cluster = cg::this_cluster();
  for (int i = threadIdx.x; i < binsPerBlock; i += blockDim.x)
    bins[i] = 0;
  cluster.sync();
  for (int i = cg::this_grid().thread_rank(); i < count; i += cg::this_grid().size()) {
    int bin = binOf(i, binsPerBlock * cluster.num_blocks());
    atomicAdd(cluster.map_shared_rank(bins, bin / binsPerBlock) + bin % binsPerBlock, 1);
  }
  cluster.barrier_wait(cluster.barrier_arrive());
  for (int i = threadIdx.x; i < binsPerBlock; i += blockDim.x)
    atomicAdd(histogram + cluster.block_rank() * binsPerBlock + i, bins[i]);
}

__global__ void anySize(int *histogram) { countInCluster(histogram); }
__global__ void __cluster_dims__(2, 2) fixedSize(int *histogram) { countInCluster(histogram); }
__global__ void __launch_bounds__(threads, 1, 2) atMostTwo(int *histogram) { countInCluster(histogram); }

__global__ void wholeGrid(int *histogram) {
  countInCluster(histogram);
  cg::this_grid().sync();
  int total = 0;
  for (int bin = 0; bin < binsPerBlock * cg::this_cluster().num_blocks(); ++bin)
    total += histogram[bin];
  assert(total == count);
}

__global__ void failsInOneBlock(int *) {
  assert(blockIdx.x != 3 || blockIdx.y != 1 || cg::this_cluster().thread_rank() % threads);
}

struct Launch : cudaLaunchConfig_t {
  cudaLaunchAttribute attributes[2]{{cudaLaunchAttributeClusterDimension}, {cudaLaunchAttributeCooperative}};

  Launch(dim3 grid, dim3 cluster)
      : cudaLaunchConfig_t{grid, dim3(threads), binsPerBlock * sizeof(int), 0, attributes, 1} {
    attributes[0].val.clusterDim = {cluster.x, cluster.y, cluster.z};
    attributes[1].val.cooperative = 1;
  }
};

static void checkAndClear(int *histogram, int blocks) {
  std::vector<int> expected(8 * binsPerBlock);
  for (int i = 0; i < count; ++i)
    ++expected[binOf(i, blocks * binsPerBlock)];
  CHECK(download(histogram, expected.size()) == expected);
  OK(cudaMemset(histogram, 0, expected.size() * sizeof(int)));
}

TEST(histograms) {
  int *histogram = zeroed<int>(8 * binsPerBlock), supported = 0;
  OK(cudaDeviceGetAttribute(&supported, cudaDevAttrClusterLaunch, 0));
  CHECK(supported);
  for (int size : {1, 3, 8}) {
    Launch launch(24, size);
    OK(cudaLaunchKernelEx(&launch, anySize, histogram));
    checkAndClear(histogram, size);
  }
  fixedSize<<<dim3(4, 2), threads, binsPerBlock * sizeof(int)>>>(histogram);
  checkAndClear(histogram, 4);
}

TEST(cooperative) {
  int *histogram = zeroed<int>(8 * binsPerBlock);
  Launch launch(dim3(2, 4), dim3(1, 2));
  launch.numAttrs = 2;
  OK(cudaLaunchKernelEx(&launch, wholeGrid, histogram));
  checkAndClear(histogram, 2);
}

TEST(twoStreams) {
  int *histograms[] = {zeroed<int>(8 * binsPerBlock), zeroed<int>(8 * binsPerBlock)};
  for (int *histogram : histograms) {
    Launch launch(16, 8);
    launch.blockDim = 1024;
    OK(cudaStreamCreate(&launch.stream));
    OK(cudaLaunchKernelEx(&launch, anySize, histogram));
  }
  for (int *histogram : histograms)
    checkAndClear(histogram, 8);
}

TEST(attributes) {
  cudaFuncAttributes found;
  OK(cudaFuncGetAttributes(&found, fixedSize));
  CHECK(found.clusterDimMustBeSet && found.requiredClusterWidth == 2 && found.requiredClusterHeight == 2 &&
        found.requiredClusterDepth == 1);
  FAILS(cudaErrorInvalidValue, cudaFuncSetAttribute(fixedSize, cudaFuncAttributeRequiredClusterWidth, 4));
  OK(cudaFuncSetAttribute(fixedSize, cudaFuncAttributeRequiredClusterWidth, 2));

  OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeRequiredClusterWidth, 3));
  OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeRequiredClusterHeight, 1));
  OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeRequiredClusterDepth, 1));
  OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  OK(cudaFuncSetAttribute(anySize, cudaFuncAttributeClusterSchedulingPolicyPreference,
                          cudaClusterSchedulingPolicySpread));
  OK(cudaFuncGetAttributes(&found, anySize));
  CHECK(found.requiredClusterWidth == 3 && found.nonPortableClusterSizeAllowed &&
        found.clusterSchedulingPolicyPreference == cudaClusterSchedulingPolicySpread);
  int *histogram = zeroed<int>(8 * binsPerBlock);
  anySize<<<6, threads, binsPerBlock * sizeof(int)>>>(histogram);
  checkAndClear(histogram, 3);
  Launch other(6, 2);
  FAILS(cudaErrorInvalidClusterSize, cudaLaunchKernelEx(&other, anySize, histogram));
}

TEST(occupancy) {
  Launch two(8, 2), four(8, 4), none(dim3(8, 2), 1);
  none.numAttrs = 0;
  int size = 0, ofTwo = 0, ofFour = 0;
  OK(cudaOccupancyMaxPotentialClusterSize(&size, anySize, &two));
  CHECK(size == 8);
  // NVIDIA's driver answers with a size that these kernels cannot be launched with.
  OK(cudaOccupancyMaxPotentialClusterSize(&size, fixedSize, &none));
  CHECK(size == (onNvidia() ? 8 : 4));
  OK(cudaOccupancyMaxPotentialClusterSize(&size, atMostTwo, &none));
  CHECK(size == (onNvidia() ? 8 : 2));
  OK(cudaOccupancyMaxActiveClusters(&size, anySize, &none));
  CHECK(size == 0);
  OK(cudaOccupancyMaxActiveClusters(&ofTwo, wholeGrid, &two));
  OK(cudaOccupancyMaxActiveClusters(&ofFour, wholeGrid, &four));
  CHECK(ofFour > 0 && ofTwo >= 2 * ofFour);
  FAILS(cudaErrorInvalidClusterSize, cudaOccupancyMaxActiveClusters(&size, fixedSize, &two));

  // That many are resident together, and one more is not.
  int *histogram = zeroed<int>(8 * binsPerBlock);
  four.numAttrs = 2;
  four.gridDim = 4 * ofFour + 4;
  FAILS(cudaErrorCooperativeLaunchTooLarge, cudaLaunchKernelEx(&four, wholeGrid, histogram));
  four.gridDim = 4 * ofFour;
  OK(cudaLaunchKernelEx(&four, wholeGrid, histogram));
  checkAndClear(histogram, 4);
}

TEST(graphs) {
  int *histogram = zeroed<int>(8 * binsPerBlock);
  Launch launch(12, 3);
  cudaGraph_t graph;
  OK(cudaStreamCreate(&launch.stream));
  OK(cudaStreamBeginCapture(launch.stream, cudaStreamCaptureModeGlobal));
  OK(cudaLaunchKernelEx(&launch, anySize, histogram));
  OK(cudaStreamEndCapture(launch.stream, &graph));
  cudaGraphNode_t node;
  size_t nodes = 1;
  OK(cudaGraphGetNodes(graph, &node, &nodes));
  cudaLaunchAttributeValue value;
  OK(cudaGraphKernelNodeGetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
  CHECK(value.clusterDim.x == 3);
  for (int size : {3, 4}) {
    value.clusterDim.x = size;
    OK(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeClusterDimension, &value));
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, graph));
    for (int again = 0; again < 2; ++again) {
      OK(cudaGraphLaunch(executable, launch.stream));
      checkAndClear(histogram, size);
    }
  }
}

TEST(assertion) {
  Launch launch(dim3(4, 2), dim3(2, 2));
  OK(cudaLaunchKernelEx(&launch, failsInOneBlock, nullptr));
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}
