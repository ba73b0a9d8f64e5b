// Launches the kernels that call the device runtime. Family.cpp runs their children.
#include "DeviceRuntime.h"

#include "Module.h"
#include "Stream.h"

#include <algorithm>
#include <cstring>

namespace ptx2amd::cuda {

/// A stream's thread runs one family at a time, so one pool serves them all.
struct LaunchPool {
  static constexpr size_t leastBytes = 8 << 20;

  LaunchPool(Device &device, size_t logBytes)
      : logs(device, PTX2AMD_MEMORY_PINNED, std::max(logBytes, leastBytes)),
        grids(device, PTX2AMD_MEMORY_DEVICE, Family::mostGrids * sizeof(abi::Grid)) {}

  OwnMemory logs, grids;
};

namespace {

Family familyOf(const KernelLaunch &launch, ptx2amd_kernel kernel, const RuntimeFacts &facts, Stream &stream) {
  const Function &function = *launch.function;
  // What the launch runtime would find comes too late for the caller.
  checkNode(launch);
  const uint32_t (&required)[3] = function.info().required_block;
  require(!required[0] || std::ranges::equal(required, launch.config.block));
  if (launch.config.cooperative)
    fail(CUDA_ERROR_NOT_SUPPORTED, "'" + function.name + "' uses dynamic parallelism, so it cannot be cooperative");

  Context &context = *function.context;
  size_t limit = context.limit(CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT);
  size_t needed = sizeof(abi::LaunchLog) + limit * abi::LaunchRecord::sizeFor(facts.largestPayload);
  if (!stream.launchPool || stream.launchPool->logs.bytes < needed)
    stream.launchPool = std::make_shared<LaunchPool>(context.device, needed);
  return {.kernel = kernel,
          .config = launch.config,
          .cluster = clusterOf(launch),
          .params = launch.params,
          .kernels = facts.kernels,
          .device = context.device.ordinal,
          .facts = facts.address(),
          .plainGrid = facts.plainGrid(),
          .grids = stream.launchPool->grids.address,
          .logs = stream.launchPool->logs.address,
          .logBytes = stream.launchPool->logs.bytes,
          .leastLogBytes = needed,
          .limit = limit,
          .limitIsSet = context.pendingLaunchLimit.has_value()};
}

} // namespace

void launchWithGrid(ptx2amd_stream queue, ptx2amd_kernel kernel, const ptx2amd_launch_config &config,
                    const Cluster &cluster, std::vector<char> params, uint64_t grid) {
  const ptx2amd_kernel_info &info = *ptx2amd_kernel_get_info(kernel);
  params.resize(info.param_bytes);
  if (info.device_runtime && params.size() >= sizeof grid)
    std::memcpy(&params[params.size() - sizeof grid], &grid, sizeof grid);
  check(ptx2amd_launch_clusters(queue, kernel, &config, cluster.data(), params.data(), params.size()));
}

Work workOf(const KernelLaunch &given, Stream &stream) {
  KernelLaunch launch = given; // Another thread may change the node while kernels compile.
  Build &build = launch.function->buildFor(launch.config);
  std::shared_ptr<Module> module = launch.function->load(build);
  ptx2amd_kernel kernel = build.kernel;
  const ptx2amd_kernel_info &info = build.info();
  uint64_t grid = 0;
  if (info.device_runtime) {
    if (!module->facts)
      module->facts = std::make_shared<RuntimeFacts>(*module, kernel);
    module->facts->prepareFor(info);
    if (info.device_runtime & abi::LaunchesWork)
      return familyOf(launch, kernel, *module->facts, stream);
    grid = module->facts->plainGrid();
  }
  return [kernel, grid, config = launch.config, cluster = clusterOf(launch), params = std::move(launch.params)](
             ptx2amd_stream queue) { launchWithGrid(queue, kernel, config, cluster, params, grid); };
}

void runWithDeviceRuntime(const KernelLaunch &launch, Stream &stream) {
  Work work = workOf(launch, stream);
  if (work.target<Family>())
    return runOnThread(std::move(work), stream);
  Unlocked unlocked;
  work(stream.queue);
}

} // namespace ptx2amd::cuda
