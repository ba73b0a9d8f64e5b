// A function's attributes and occupancy.
#include "Launch.h"
#include "ptx2amd/Base/ABI/Cluster.h"

#include <algorithm>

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
    if (const auto &compiled = found->info().required_cluster; compiled[0])
      require(uint32_t(value) == compiled[axis]);
    else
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
  deref(state) = found->general.hasCode() || (found->special && found->special->hasCode());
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
  Cluster cluster = chooseCluster(*loaded.function, given);
  bool hasNone = cluster == Cluster() && !loaded->info().required_cluster[0] && !loaded->info().needs_cluster;
  deref(clusters) = hasNone ? 0 : residentClusters(loaded, *config, cluster);
}

void cuOccupancyMaxPotentialClusterSize(int *size, CUfunction function, const CUlaunchConfig *config) {
  LoadedFunction loaded(function, int(threadsOf(deref(config))));
  Cluster cluster = requiredCluster(*loaded.function);
  if (cluster == Cluster())
    for (cluster = {loaded->info().max_cluster_blocks, 1, 1};
         cluster[0] && !residentClusters(loaded, *config, cluster);)
      --cluster[0];
  deref(size) = int(volume(cluster));
}

} // namespace ptx2amd::cuda
