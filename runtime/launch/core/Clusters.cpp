#include "Clusters.h"

#include "Pieces.h"

#include <algorithm>

namespace ptx2amd::runtime {
namespace {

using Kernel = ptx2amd_kernel_s;

/// HIP's four for each priority. Each may hold all but one block of a cluster, waiting for room for the last.
constexpr uint32_t hardwareQueues = 12;

uint32_t shareBytes(const abi::Variant &variant, const object::Entry &entry, uint32_t dynamicBytes) {
  constexpr uint32_t alignment = abi::ClusterLaunch::alignment;
  return ((variant.overflows ? variant.globalShared : entry.ldsBytes) + dynamicBytes + alignment - 1) & -alignment;
}

/// Makes the launch wait for the last such one on any stream, so that two cannot each fill half of the device.
class Turn {
public:
  explicit Turn(ptx2amd_stream_s &stream) : device(stream.device), queue(*stream.queue), lock(device.clusterMutex) {
    if (device.lastLargeClusters)
      queue.waitFor(*device.lastLargeClusters);
  }

  void end() {
    std::unique_ptr<Marker> marker = device.backend.createMarker();
    queue.record(*marker);
    device.lastLargeClusters = std::move(marker);
  }

private:
  Device &device;
  Queue &queue;
  std::lock_guard<std::mutex> lock;
};

} // namespace

Dim3 chooseCluster(const Kernel &kernel, const Dim3 &asked) {
  const abi::Clusters &rules = kernel.description.clusters;
  Dim3 cluster = asked == Dim3() ? rules.required : asked;
  if (cluster == Dim3()) {
    if (rules.mustBeExplicit)
      throw Error(PTX2AMD_INVALID_CLUSTER, "'", kernel.info.name, "' must be launched with the size of a cluster");
    return cluster;
  }
  if (rules.required[0] && cluster != rules.required)
    throw Error(PTX2AMD_INVALID_CLUSTER, "'", kernel.info.name, "' requires the cluster ", shape(rules.required),
                ", not ", shape(cluster));
  uint32_t limit = kernel.info.max_cluster_blocks;
  if (std::ranges::max(cluster) > limit || volume(cluster) == 0 || volume(cluster) > limit)
    throw Error(PTX2AMD_INVALID_CLUSTER, "cannot launch '", kernel.info.name, "' with the cluster ", shape(cluster),
                "; it takes from 1 to ", limit, " blocks in one");
  return cluster;
}

Dim3 gridOfBlocks(const Kernel &kernel, Dim3 grid, const Dim3 &cluster) {
  for (size_t axis = 0; axis < 3 && cluster[0]; ++axis) {
    if (kernel.description.clusters.fillGrid)
      grid[axis] = uint32_t(std::min<uint64_t>(uint64_t(grid[axis]) * cluster[axis], UINT32_MAX));
    else if (grid[axis] % cluster[axis])
      throw Error(PTX2AMD_INVALID_CLUSTER, "cannot launch '", kernel.info.name, "' with the grid ", shape(grid),
                  ", which is no multiple of the cluster ", shape(cluster));
  }
  return grid;
}

const Kernel &codeFor(const Kernel &kernel, const Dim3 &cluster) {
  const abi::Clusters &rules = kernel.description.clusters;
  return !rules.clustered && rules.needClusteredCode(cluster) ? kernel.withClusters() : kernel;
}

void submitClusters(ptx2amd_stream_s &stream, const Kernel &kernel, const abi::Variant &variant, const Dispatch &whole,
                    const Dim3 &cluster, uint32_t dynamicBytes, std::span<std::byte> arguments) {
  Backend &backend = stream.device.backend;
  Dim3 size = cluster[0] ? cluster : Dim3{1, 1, 1};
  auto blocks = uint32_t(volume(size));
  uint32_t resident = backend.info.compute_units *
                      backend.blocksPerUnit(whole.function, uint32_t(volume(whole.block)), whole.dynamicLdsBytes);
  if (resident < blocks)
    throw Error(PTX2AMD_INVALID_CLUSTER, "a cluster of '", kernel.info.name, "' has ", blocks, " blocks, and only ",
                resident, " can be resident on ", backend.info.selector);

  abi::ClusterLaunch launch{.shareBytes = shareBytes(variant, *whole.function.entry, dynamicBytes),
                            .dynamicBytes = dynamicBytes,
                            .size = {size[0], size[1], size[2]},
                            .isExplicit = cluster[0] != 0};
  uint64_t pitch = uint64_t(launch.shareBytes) * blocks, clusters = volume(whole.grid) / blocks;
  // A piece holds all that can be resident, since a program may count on that.
  uint64_t atOnce =
      whole.cooperative ? clusters : std::min(clusters, std::max<uint64_t>(resident / blocks, sharedBudget / pitch));
  reserve(stream, stream.shared, atOnce * pitch);
  launch.shares = reinterpret_cast<uintptr_t>(stream.shared.memory);

  std::optional<Turn> turn;
  if (resident <= hardwareQueues * (blocks - 1))
    turn.emplace(stream);
  uint64_t width = whole.grid[0] / size[0], height = whole.grid[1] / size[1];
  for (uint64_t first = 0; first < clusters; first += atOnce) {
    uint64_t count = std::min(atOnce, clusters - first);
    std::ranges::copy(Dim3{uint32_t(first % width), uint32_t(first / width % height), uint32_t(first / width / height)},
                      launch.first);
    setLastArgument(kernel, arguments, std::as_bytes(std::span(&launch, 1)));
    stream.queue->fill(stream.shared.memory, pitch, 0, 1, {sizeof(abi::ClusterHead), count});
    if (count == clusters)
      stream.queue->dispatch(whole);
    else
      submitPiece(*stream.queue, kernel, whole, {uint32_t(count * blocks), 1, 1}, {}, first * blocks);
  }
  if (turn)
    turn->end();
}

} // namespace ptx2amd::runtime
