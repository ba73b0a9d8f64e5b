// Launches of kernels.
#include "Launch.h"

#include "Backlog.h"
#include "DeviceRuntime.h"
#include "References.h"
#include "ptx2amd/Base/ABI/Cluster.h"
#include "ptx2amd/Base/ABI/LaunchInfo.h"

#include <algorithm>
#include <cstring>

namespace ptx2amd::cuda {
namespace {

/// Reads the parameter block from the `extra` list of a launch.
std::span<const char> extraParams(void **extra) {
  const char *block = nullptr;
  size_t bytes = 0;
  for (; *extra; extra += 2) {
    auto key = reinterpret_cast<uintptr_t>(*extra);
    require(key == extraBuffer || key == extraBufferSize);
    if (key == extraBuffer)
      block = static_cast<const char *>(extra[1]);
    else
      bytes = deref(static_cast<size_t *>(extra[1]));
  }
  return spanOf(block, bytes);
}

std::vector<char> packParams(const ptx2amd_kernel_info &info, void **arguments, void **extra) {
  std::vector<char> block(info.param_bytes);
  std::span params(info.params, info.param_count);
  require(!arguments || !extra || !*extra);
  if (extra && *extra) {
    std::span<const char> given = extraParams(extra);
    require(params.empty() || !given.empty()); // What a short block leaves out is zero.
    std::copy_n(given.begin(), std::min(given.size(), block.size()), block.begin());
    return block;
  }
  for (size_t i = 0; i < params.size(); ++i) {
    require(arguments && arguments[i]);
    std::memcpy(block.data() + params[i].offset, arguments[i], params[i].bytes);
  }
  return block;
}

void checkSharedLimit(const Function &function, const Build &build, const ptx2amd_launch_config &config) {
  if (function.maxDynamicShared && config.shared_bytes > uint32_t(*function.maxDynamicShared) &&
      config.shared_bytes <= sharedRoom(build))
    fail(CUDA_ERROR_INVALID_VALUE, "the launch of '" + function.name + "' asks for " +
                                       std::to_string(config.shared_bytes) +
                                       " bytes of dynamic shared memory, but the program has limited it to " +
                                       std::to_string(*function.maxDynamicShared));
}

bool launchesBlock() {
  static const bool blocking = [] {
    const char *setting = std::getenv("CUDA_LAUNCH_BLOCKING");
    return setting && setting == std::string_view("1");
  }();
  return blocking;
}

/// It needs only what a split module's base object says of the kernel.
KernelLaunch describeLaunch(const CUDA_KERNEL_NODE_PARAMS_v1 &params, Context &context) {
  KernelLaunch launch{functionFor(params.func, context),
                      {{params.gridDimX, params.gridDimY, params.gridDimZ},
                       {params.blockDimX, params.blockDimY, params.blockDimZ},
                       params.sharedMemBytes}};
  require(!launch.function->module.expired(), CUDA_ERROR_INVALID_HANDLE);
  if (Functions::of(launch.function.get()) != params.func)
    launch.kernel = reinterpret_cast<CUkernel>(params.func);
  launch.params = packParams(launch.function->info(), params.kernelParams, params.extra);
  return launch;
}

bool hasValidShape(const KernelLaunch &launch) {
  const ptx2amd_launch_config &config = launch.config;
  const Function &function = *launch.function;
  uint64_t threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    auto within = [&](uint32_t size, CUdevice_attribute limitOfX) {
      return size && size <= uint32_t(attributeOf(function.context->device, CUdevice_attribute(limitOfX + axis)));
    };
    if (!within(config.grid[axis], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X) ||
        !within(config.block[axis], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X))
      return false;
    threads *= config.block[axis];
  }
  return threads <= function.info().max_threads;
}

/// Whether a launch may be reported as made before it is. One that might be refused must return its own error.
bool mayJoinBacklog(const KernelLaunch &launch, const Build &build, const Stream &stream) {
  constexpr uint32_t sharedWithoutOptIn = 48 << 10;
  const ptx2amd_kernel_info &info = build.info();
  bool nearCapture = stream.capture || std::ranges::any_of(stream.context->blockingStreams, [](const Stream *other) {
                       return other->capture != nullptr;
                     });
  bool hasClusters = info.needs_cluster || info.required_cluster[0] || clusterOf(launch) != Cluster();
  return !nearCapture && !hasClusters && !launchesBlock() && !launch.config.cooperative && hasValidShape(launch) &&
         (!info.required_block[0] || std::ranges::equal(info.required_block, launch.config.block)) &&
         launch.config.shared_bytes <= (build.hasCode() ? info.max_dynamic_shared_bytes : sharedWithoutOptIn);
}

void submitLaunch(const CUlaunchConfig &config, CUfunction function, void **arguments, void **extra) {
  std::shared_ptr<Stream> stream = streamFor(config.hStream);
  KernelLaunch launch = describeLaunch({function, config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX,
                                        config.blockDimY, config.blockDimZ, config.sharedMemBytes, arguments, extra},
                                       *stream->context);
  require(launch.function->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
  // Recording these events after the kernel is later than CUDA may, and so always allowed.
  std::vector<CUevent> events;
  for (const CUlaunchAttribute &attribute : spanOf(config.attrs, config.numAttrs))
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT ||
        attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
      events.push_back(attribute.value.launchCompletionEvent.event);
    else
      applyAttribute(launch, attribute.id, attribute.value);
  for (CUevent event : events)
    require((Events::get(event)->flags & (CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS)) == CU_EVENT_DISABLE_TIMING,
            CUDA_ERROR_NOT_SUPPORTED);
  Function &kernel = *launch.function;
  Build &build = kernel.buildFor(launch.config);
  bool mayWait = (hasBacklog() || !build.hasCode()) && events.empty() && mayJoinBacklog(launch, build, *stream);
  std::shared_ptr<Module> module = mayWait ? kernel.startLoading(build) : kernel.load(build);
  checkSharedLimit(kernel, build, launch.config);
  // Graphs must not use references, so a capture has nothing to record.
  std::shared_ptr<References> references = stream->capture ? nullptr : module->references;
  if (mayWait && !references && (!build.hasCode() || hasBacklog()))
    return addToBacklog(std::move(launch), std::move(stream));
  if (hasBacklog()) {
    finishBacklog();
    stream->context->checkUsable();
  }
  if (references)
    references->beforeLaunch(*stream);
  stream->submit(std::move(launch));
  if (references)
    references->afterLaunch(*stream);
  for (CUevent event : events)
    cuEventRecord(event, config.hStream);
  if (launchesBlock() && !stream->capture)
    stream->synchronize();
}

/// A program's code for older GPUs lacks what it does with clusters, and would run without a word.
void checkHasClusters(const Function &function, const Cluster &cluster) {
  uint32_t sm = function.info().sm;
  if (std::ranges::max(cluster) > 1 && sm && sm < abi::firstTargetWithClusters &&
      !attributeOf(function.context->device, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH))
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "'" + function.name + "' is launched with clusters, but its code is for sm_" + std::to_string(sm) +
             "; build it for sm_90, and if the program has both, set PTX2AMD_COMPUTE_CAPABILITY=9.0");
}

} // namespace

uint32_t sharedRoom(const Build &build) {
  constexpr uint32_t mostStatic = 48 << 10;
  return build.hasCode() ? build.info().max_dynamic_shared_bytes : abi::maxSharedBytes - mostStatic;
}

void checkSharedFits(const Function &function, const Build &build, uint32_t bytes) {
  const ptx2amd_device_info &device = *function.context->device.info;
  if (uint32_t room = build.info().max_dynamic_shared_bytes; bytes > room)
    fail(CUDA_ERROR_INVALID_VALUE, "'" + function.name + "' asks for " + std::to_string(bytes) +
                                       " bytes of dynamic shared memory, but " + device.target + " has " +
                                       std::to_string(device.shared_bytes_per_block) +
                                       " bytes for a block, and the kernel can take " + std::to_string(room) +
                                       "; use smaller tiles or fewer stages, or set PTX2AMD_FLAGS=--shared-in-global");
}

Cluster requiredCluster(const Function &function) {
  const ptx2amd_kernel_info &info = function.info();
  return info.required_cluster[0] ? std::to_array(info.required_cluster) : function.requiredCluster;
}

Cluster chooseCluster(const Function &function, const CUlaunchAttributeValue *given) {
  Cluster asked = given ? Cluster{given->clusterDim.x, given->clusterDim.y, given->clusterDim.z} : Cluster();
  if (asked == Cluster())
    return function.requiredCluster;
  if (function.requiredCluster != Cluster() && asked != function.requiredCluster)
    fail(CUDA_ERROR_INVALID_CLUSTER_SIZE,
         "the program has required another size of cluster for '" + function.name + "'");
  return asked;
}

Cluster clusterOf(const KernelLaunch &launch) {
  auto given = launch.hints.find(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  Cluster cluster = chooseCluster(*launch.function, given == launch.hints.end() ? nullptr : &given->second);
  checkHasClusters(*launch.function, cluster);
  return cluster;
}

KernelLaunch makeLaunch(const CUDA_KERNEL_NODE_PARAMS_v1 &params, Context &context) {
  KernelLaunch launch = describeLaunch(params, context);
  Build &build = launch.function->buildFor(launch.config);
  std::shared_ptr<Module> module = launch.function->load(build);
  checkSharedLimit(*launch.function, build, launch.config);
  return launch;
}

void checkNode(const KernelLaunch &launch) {
  require(hasValidShape(launch));
  checkSharedFits(*launch.function, launch.function->buildFor(launch.config), launch.config.shared_bytes);
}

void applyAttribute(KernelLaunch &launch, CUlaunchAttributeID id, const CUlaunchAttributeValue &value) {
  require(unsigned(id) <= CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING);
  if (id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE && value.cooperative)
    fail(CUDA_ERROR_NOT_SUPPORTED, "kernel nodes that device code can update are not supported");
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
    launch.config.cooperative = value.cooperative != 0;
  else if (id != CU_LAUNCH_ATTRIBUTE_IGNORE)
    launch.hints[id] = value;
}

void run(const KernelLaunch &launch, Stream &stream) {
  Context &home = *launch.function->context;
  if (&home != stream.context)
    return runInContext(home, launch, stream);
  Build &build = launch.function->buildFor(launch.config);
  std::shared_ptr<Module> module = launch.function->load(build);
  if (build.info().device_runtime)
    return runWithDeviceRuntime(launch, stream);
  checkUnlocked(ptx2amd_launch_clusters, stream.queue, build.kernel, &launch.config, clusterOf(launch).data(),
                launch.params.data(), launch.params.size());
}

void cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                    unsigned blockY, unsigned blockZ, unsigned sharedBytes, CUstream stream, void **arguments,
                    void **extra) {
  submitLaunch({gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream}, function, arguments, extra);
}

void cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
  submitLaunch(deref(config), function, arguments, extra);
}

void cuLaunchCooperativeKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                               unsigned blockY, unsigned blockZ, unsigned sharedBytes, CUstream stream,
                               void **arguments) {
  CUlaunchAttribute cooperative{CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
  cooperative.value.cooperative = 1;
  submitLaunch({gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream, &cooperative, 1}, function, arguments,
               nullptr);
}

} // namespace ptx2amd::cuda
