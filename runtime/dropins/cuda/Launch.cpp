// Functions: their attributes, occupancy and launches.
#include "Backlog.h"
#include "DeviceRuntime.h"
#include "Module.h"
#include "References.h"
#include "ptx2amd/Base/ABI/Cluster.h"
#include "ptx2amd/Base/ABI/LaunchInfo.h"

#include <algorithm>
#include <cstring>

namespace ptx2amd::cuda {
namespace {

constexpr int warpSize = 32;

std::shared_ptr<Function> functionOf(CUfunction handle) {
  return Functions::find(handle) ? Functions::find(handle) : functionFor(handle, currentContext());
}

/// A function with its code, held so that another thread cannot unload it.
struct LoadedFunction {
  explicit LoadedFunction(CUfunction handle)
      : function(functionOf(handle)), build(function->general), module(function->load(build)) {}
  /// With the code that blocks of this many threads will run.
  LoadedFunction(CUfunction handle, int threads)
      : function(functionOf(handle)), build(function->buildForOccupancy(threads)), module(function->load(build)) {}
  Function *operator->() const { return function.get(); }

  std::shared_ptr<Function> function;
  Build &build;
  std::shared_ptr<Module> module;
};

/// Until the program asks for more, it hears of what fits in LDS.
int dynamicSharedLimit(const LoadedFunction &loaded) {
  const ptx2amd_kernel_info &info = loaded.build.info();
  uint32_t lds = loaded->context->device.info->shared_bytes_per_block;
  return loaded->maxDynamicShared.value_or(
      std::min(info.max_dynamic_shared_bytes, lds - std::min(lds, info.static_shared_bytes)));
}

size_t constantBytes(const Module &module) {
  size_t bytes = 0;
  for (const ptx2amd_variable &variable : module.variables())
    bytes += variable.constant ? variable.bytes : 0;
  return bytes;
}

int residentBlocks(const LoadedFunction &loaded, int threads, size_t sharedBytes) {
  uint32_t blocks = 0;
  if (sharedBytes <= size_t(dynamicSharedLimit(loaded)) && uint32_t(threads) <= loaded->info().max_threads)
    check(ptx2amd_kernel_occupancy(loaded.build.kernel, threads, sharedBytes, &blocks));
  return blocks;
}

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
    require(params.empty() || given.size() >= params.back().offset + params.back().bytes);
    std::copy_n(given.begin(), std::min(given.size(), block.size()), block.begin());
    return block;
  }
  for (size_t i = 0; i < params.size(); ++i) {
    require(arguments && arguments[i]);
    std::memcpy(block.data() + params[i].offset, arguments[i], params[i].bytes);
  }
  return block;
}

/// The dynamic shared memory that it is sure to take, even if it has no code yet.
uint32_t sharedRoom(const Build &build) {
  constexpr uint32_t mostStatic = 48 << 10;
  return build.info().has_code ? build.info().max_dynamic_shared_bytes : abi::maxSharedBytes - mostStatic;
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
         launch.config.shared_bytes <= (info.has_code ? info.max_dynamic_shared_bytes : sharedWithoutOptIn);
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
    require((Events::get(event)->flags & (CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS)) == CU_EVENT_DISABLE_TIMING);
  Function &kernel = *launch.function;
  Build &build = kernel.buildFor(launch.config);
  bool mayWait = (hasBacklog() || !build.info().has_code) && events.empty() && mayJoinBacklog(launch, build, *stream);
  std::shared_ptr<Module> module = mayWait ? kernel.startLoading(build) : kernel.load(build);
  checkSharedLimit(kernel, build, launch.config);
  // Graphs must not use references, so a capture has nothing to record.
  std::shared_ptr<References> references = stream->capture ? nullptr : module->references;
  if (mayWait && !references && (!build.info().has_code || hasBacklog()))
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

Cluster requiredCluster(const Function &function) {
  const ptx2amd_kernel_info &info = function.info();
  return info.required_cluster[0] ? std::to_array(info.required_cluster) : function.requiredCluster;
}

/// `given` is null if the launch has no such attribute.
Cluster chooseCluster(const Function &function, const CUlaunchAttributeValue *given) {
  Cluster asked = given ? Cluster{given->clusterDim.x, given->clusterDim.y, given->clusterDim.z} : Cluster();
  if (asked == Cluster())
    return function.requiredCluster;
  if (function.requiredCluster != Cluster() && asked != function.requiredCluster)
    fail(CUDA_ERROR_INVALID_CLUSTER_SIZE,
         "the program has required another size of cluster for '" + function.name + "'");
  return asked;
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

uint32_t threadsOf(const CUlaunchConfig &config) {
  uint64_t plane = std::min<uint64_t>(uint64_t(config.blockDimX) * config.blockDimY, INT32_MAX);
  require(plane && config.blockDimZ);
  return uint32_t(std::min<uint64_t>(plane * config.blockDimZ, INT32_MAX));
}

int residentClusters(const LoadedFunction &loaded, const CUlaunchConfig &config, const Cluster &cluster) {
  uint32_t clusters = 0;
  checkUnlocked(ptx2amd_kernel_cluster_occupancy, loaded.build.kernel, threadsOf(config), config.sharedMemBytes,
                cluster.data(), &clusters);
  return loaded->maxDynamicShared && config.sharedMemBytes > uint32_t(*loaded->maxDynamicShared) ? 0 : clusters;
}

} // namespace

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

// Attributes

static int attributeOf(const LoadedFunction &loaded, CUfunction_attribute attribute) {
  const ptx2amd_kernel_info &info = loaded->info();
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return info.max_threads;
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
    return info.static_shared_bytes;
  case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
    return constantBytes(*loaded.module);
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
    return info.local_bytes;
  case CU_FUNC_ATTRIBUTE_NUM_REGS:
    return info.registers;
  case CU_FUNC_ATTRIBUTE_PTX_VERSION: // Despite its name, this is the PTX's .target.
    return info.sm ? info.sm : capability().report();
  case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
    return capability().report();
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
    return dynamicSharedLimit(loaded);
  case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
    return loaded->preferredCarveout;
  case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET:
    return info.needs_cluster;
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
  case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
    return requiredCluster(*loaded.function)[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH];
  case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    return loaded->allowsLargeClusters;
  case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    return loaded->clusterPolicy;
  default:
    require(unsigned(attribute) < CU_FUNC_ATTRIBUTE_MAX);
    return 0;
  }
}

void cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  deref(value) = attributeOf(LoadedFunction(function), attribute);
}

void cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  // The code is left for the launch to compile, which knows the block.
  std::shared_ptr<Function> found = functionOf(function);
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    require(value >= 0);
    if (uint32_t(value) > sharedRoom(found->general))
      checkSharedFits(*found, LoadedFunction(function).build, value);
    found->maxDynamicShared = value;
  } else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    require(value >= -1 && value <= 100);
    found->preferredCarveout = value;
  } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    require(value >= 0);
    found->allowsLargeClusters = value != 0;
  } else if (attribute == CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE) {
    require(unsigned(value) <= CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING);
    found->clusterPolicy = value;
  } else {
    unsigned axis = attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH;
    require(axis < 3 && value >= 0);
    require(!found->info().required_cluster[0], CUDA_ERROR_NOT_PERMITTED);
    found->requiredCluster[axis] = value;
  }
}

void cuFuncSetCacheConfig(CUfunction function, int config) {
  functionOf(function);
  require(unsigned(config) <= CU_FUNC_CACHE_PREFER_EQUAL);
}

void cuFuncSetSharedMemConfig(CUfunction function, int config) {
  functionOf(function);
  require(unsigned(config) <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
}

void cuFuncLoad(CUfunction function) { LoadedFunction loaded(function); }
void cuFuncIsLoaded(int *state, CUfunction function) {
  std::shared_ptr<Function> found = Functions::get(function);
  deref(state) = found->info().has_code || (found->special && found->special->info().has_code);
}

void cuFuncGetModule(CUmodule *module, CUfunction function) {
  deref(module) = Modules::of(Functions::get(function)->module.lock().get());
}

void cuFuncGetName(const char **name, CUfunction function) {
  if (std::shared_ptr<Function> found = Functions::find(function))
    deref(name) = found->name.c_str();
  else
    cuKernelGetName(name, reinterpret_cast<CUkernel>(function));
}

void cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *bytes) {
  const ptx2amd_kernel_info &info = functionOf(function)->info();
  require(index < info.param_count);
  setIfAsked(offset, info.params[index].offset);
  setIfAsked(bytes, info.params[index].bytes);
}

// Occupancy. The flags concern an NVIDIA cache setting.

void cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads, size_t sharedBytes) {
  LoadedFunction loaded(function, threads);
  require(threads > 0);
  deref(blocks) = residentBlocks(loaded, threads, sharedBytes);
}

void cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, CUfunction function, int threads,
                                                          size_t sharedBytes, unsigned flags) {
  require(flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, sharedBytes);
}

void cuOccupancyMaxPotentialBlockSize(int *minGrid, int *threads, CUfunction function, CUoccupancyB2DSize sharedFor,
                                      size_t sharedBytes, int threadLimit) {
  LoadedFunction loaded(function);
  loaded->toldOccupancy = true;
  require(threadLimit >= 0);
  int limit = std::min<int>(loaded->info().max_threads, threadLimit ? threadLimit : INT32_MAX), bestBlocks = 0;
  deref(threads) = 0;
  for (int warps = (limit + warpSize - 1) / warpSize; warps; --warps) {
    int size = std::min(warps * warpSize, limit);
    if (sharedFor) {
      Unlocked unlocked;
      sharedBytes = sharedFor(size);
    }
    if (int blocks = residentBlocks(loaded, size, sharedBytes); blocks * size > bestBlocks * *threads) {
      bestBlocks = blocks;
      *threads = size;
    }
  }
  deref(minGrid) = bestBlocks * loaded->context->device.info->compute_units;
}

void cuOccupancyMaxPotentialBlockSizeWithFlags(int *minGrid, int *threads, CUfunction function,
                                               CUoccupancyB2DSize sharedFor, size_t sharedBytes, int threadLimit,
                                               unsigned flags) {
  require(flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  cuOccupancyMaxPotentialBlockSize(minGrid, threads, function, sharedFor, sharedBytes, threadLimit);
}

void cuOccupancyAvailableDynamicSMemPerBlock(size_t *sharedBytes, CUfunction function, int blocks, int threads) {
  LoadedFunction loaded(function, threads);
  require(blocks > 0 && threads > 0 && residentBlocks(loaded, threads, 0) >= blocks);
  size_t fits = 0, tooMuch = dynamicSharedLimit(loaded) + 1;
  while (tooMuch - fits > 1) {
    size_t middle = (fits + tooMuch) / 2;
    (residentBlocks(loaded, threads, middle) >= blocks ? fits : tooMuch) = middle;
  }
  deref(sharedBytes) = fits;
}

void cuOccupancyMaxActiveClusters(int *clusters, CUfunction function, const CUlaunchConfig *config) {
  LoadedFunction loaded(function, int(threadsOf(deref(config))));
  const CUlaunchAttributeValue *given = nullptr;
  for (const CUlaunchAttribute &attribute : spanOf(config->attrs, config->numAttrs))
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      given = &attribute.value;
  deref(clusters) = residentClusters(loaded, *config, chooseCluster(*loaded.function, given));
}

void cuOccupancyMaxPotentialClusterSize(int *size, CUfunction function, const CUlaunchConfig *config) {
  LoadedFunction loaded(function, int(threadsOf(deref(config))));
  Cluster cluster = requiredCluster(*loaded.function);
  if (cluster == Cluster())
    for (cluster = {loaded->info().max_cluster_blocks, 1, 1};
         cluster[0] && !residentClusters(loaded, *config, cluster);)
      --cluster[0];
  deref(size) = int(cluster[0] * cluster[1] * cluster[2]);
}

} // namespace ptx2amd::cuda
