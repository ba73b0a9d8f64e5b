// Launches, function attributes and occupancy.
#include "Runtime.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

namespace ptx2amd::cudart {
namespace {

/// The <<<...>>> of launches whose arguments are still being evaluated. A plain array has no destructor to run before
/// the exit handlers that launch kernels.
struct PendingLaunch {
  cudaLaunchConfig_t config;
  std::vector<char> *params; ///< From cudaSetupArgument.
};
thread_local std::array<PendingLaunch, 32> pending;
thread_local size_t pendingCount;

/// Calls the driver with the stub's kernel. Release 13 hands on its code for an unknown one, as it does for a launch.
template <class Work> void withFunction(const void *stub, Work work) {
  CUfunction function = functionFor(stub);
  if (kit::cudaVersion() >= 13000)
    return work(function);
  renamingFailure(CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidDeviceFunction, [&] { work(function); });
}

bool isPossibleShape(dim3 grid, dim3 block) {
  int device = 0;
  cudaGetDevice(&device);
  auto within = [&](uint64_t size, int attribute) {
    return size && size <= uint64_t(deviceAttribute(CUdevice_attribute(attribute), device));
  };
  const unsigned sizes[] = {block.x, block.y, block.z, grid.x, grid.y, grid.z};
  for (int i = 0; i < 6; ++i) // The six attributes are numbered in this order.
    if (!within(sizes[i], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + i))
      return false;
  return within(uint64_t(block.x) * block.y * block.z, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
}

CUlaunchConfig forDriver(const cudaLaunchConfig_t &config) {
  auto [grid, block, sharedBytes, stream, attributes, attributeCount] = config;
  return {
      grid.x, grid.y,     grid.z,        block.x, block.y, block.z, unsigned(std::min<size_t>(sharedBytes, UINT32_MAX)),
      stream, attributes, attributeCount};
}

void launch(const cudaLaunchConfig_t &config, const void *stub, void **arguments, void **extra = nullptr) {
  CUlaunchConfig converted = forDriver(config);
  CUfunction function = functionFor(stub, &config.blockDim);
  try {
    driver::cuLaunchKernelEx(&converted, function, arguments, extra);
  } catch (const cuda::Failure &failure) {
    // Release 13 hands on the driver's code, whatever its manual says. Earlier ones tell apart causes that share one.
    if (kit::cudaVersion() >= 13000)
      throw;
    if (failure.code == CUDA_ERROR_INVALID_VALUE)
      require(isPossibleShape(config.gridDim, config.blockDim), cudaErrorInvalidConfiguration);
    if (failure.code == CUDA_ERROR_INVALID_HANDLE)
      checkedFunctionFor(stub);
    throw;
  }
}

PendingLaunch &topLaunch() {
  require(pendingCount, cudaErrorMissingConfiguration);
  return pending[pendingCount - 1];
}

} // namespace

CUfunction checkedFunctionFor(const void *stub) {
  const char *name = nullptr;
  cudaFuncGetName(&name, stub);
  return functionFor(stub);
}

void cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments, size_t sharedBytes, CUstream stream) {
  launch({grid, block, sharedBytes, stream}, stub, arguments);
}

void cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *stub, void **arguments) {
  launch(deref(config), stub, arguments);
}

void cudaLaunchCooperativeKernel(const void *stub, dim3 grid, dim3 block, void **arguments, size_t sharedBytes,
                                 CUstream stream) {
  CUlaunchAttribute cooperative{CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
  cooperative.value.cooperative = 1;
  launch({grid, block, sharedBytes, stream, &cooperative, 1}, stub, arguments);
}

// What compilers emit for <<<...>>>

int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, CUstream stream) {
  if (pendingCount == pending.size()) {
    noteError(cudaErrorMemoryAllocation);
    return cudaErrorMemoryAllocation;
  }
  pending[pendingCount++] = {{grid, block, sharedBytes, stream}};
  return cudaSuccess;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *sharedBytes, CUstream *stream) {
  if (!pendingCount) {
    noteError(cudaErrorMissingConfiguration);
    return cudaErrorMissingConfiguration;
  }
  const cudaLaunchConfig_t &config = pending[--pendingCount].config;
  *grid = config.gridDim;
  *block = config.blockDim;
  *sharedBytes = config.dynamicSmemBytes;
  *stream = config.stream;
  return cudaSuccess;
}

/// The caller keeps this handle for good and ignores a failure, so the stub serves, and loading waits for the launch.
int __cudaGetKernel(const void **handle, const void *stub) {
  *handle = stub;
  return cudaSuccess;
}

void __cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments, size_t sharedBytes,
                        CUstream stream) {
  cudaLaunchKernel(stub, grid, block, arguments, sharedBytes, stream);
}

// What clang emits for <<<...>>> when it knows of no toolkit

void cudaConfigureCall(dim3 grid, dim3 block, size_t sharedBytes, CUstream stream) {
  require(__cudaPushCallConfiguration(grid, block, sharedBytes, stream) == cudaSuccess, cudaErrorMemoryAllocation);
}

void cudaSetupArgument(const void *argument, size_t bytes, size_t offset) {
  std::vector<char> *&params = topLaunch().params;
  if (!params)
    params = new std::vector<char>;
  params->resize(std::max(params->size(), offset + bytes));
  std::memcpy(params->data() + offset, argument, bytes);
}

void cudaLaunch(const void *stub) {
  cudaLaunchConfig_t config = topLaunch().config;
  std::unique_ptr<std::vector<char>> params(pending[--pendingCount].params);
  size_t bytes = params ? params->size() : 0;
  void *extra[] = {toPointer(cuda::extraBuffer), params ? params->data() : nullptr, toPointer(cuda::extraBufferSize),
                   &bytes, nullptr};
  launch(config, stub, nullptr, extra);
}

// Functions

void cudaGetKernel(CUkernel *kernel, const void *stub) {
  deref(kernel) = reinterpret_cast<CUkernel>(functionFor(stub));
  require(stubFor(*kernel), cudaErrorInvalidDeviceFunction);
}

void cudaGetFuncBySymbol(CUfunction *function, const void *stub) {
  auto kernel = reinterpret_cast<CUkernel>(functionFor(stub));
  renamingFailure(CUDA_ERROR_INVALID_HANDLE, cudaErrorInvalidDeviceFunction,
                  [&] { driver::cuKernelGetFunction(function, kernel); });
}

void cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *stub) {
  require(attributes);
  withFunction(stub, [&](CUfunction function) {
    auto get = [&](CUfunction_attribute attribute) {
      int value = 0;
      driver::cuFuncGetAttribute(&value, attribute, function);
      return value;
    };
    *attributes = {.sharedSizeBytes = size_t(get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)),
                   .constSizeBytes = size_t(get(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)),
                   .localSizeBytes = size_t(get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)),
                   .maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                   .numRegs = get(CU_FUNC_ATTRIBUTE_NUM_REGS),
                   .ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION),
                   .binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION),
                   .maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
                   .preferredShmemCarveout = get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT),
                   .clusterDimMustBeSet = get(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET),
                   .requiredClusterWidth = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                   .requiredClusterHeight = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                   .requiredClusterDepth = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH),
                   .clusterSchedulingPolicyPreference = get(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE),
                   .nonPortableClusterSizeAllowed = get(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)};
  });
}

void cudaFuncSetAttribute(const void *stub, CUfunction_attribute attribute, int value) {
  withFunction(stub, [&](CUfunction function) { driver::cuFuncSetAttribute(function, attribute, value); });
}
void cudaKernelSetAttributeForDevice(CUkernel kernel, CUfunction_attribute attribute, int value, int device) {
  checkedFunctionFor(kernel);
  driver::cuKernelSetAttribute(attribute, value, kernel, device);
}
void cudaFuncSetCacheConfig(const void *stub, int config) {
  withFunction(stub, [&](CUfunction function) { driver::cuFuncSetCacheConfig(function, config); });
}
void cudaFuncSetSharedMemConfig(const void *stub, int config) {
  withFunction(stub, [&](CUfunction function) { driver::cuFuncSetSharedMemConfig(function, config); });
}
void cudaFuncGetName(const char **name, const void *stub) {
  withFunction(stub, [&](CUfunction function) { driver::cuFuncGetName(name, function); });
}
void cudaFuncGetParamInfo(const void *stub, size_t index, size_t *offset, size_t *bytes) {
  withFunction(stub, [&](CUfunction function) { driver::cuFuncGetParamInfo(function, index, offset, bytes); });
}

void cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *stub, int threads,
                                                            size_t sharedBytes, unsigned flags) {
  withFunction(stub, [&](CUfunction function) {
    driver::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, sharedBytes, flags);
  });
}

void cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *stub, int threads, size_t sharedBytes) {
  cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, stub, threads, sharedBytes, 0);
}

void cudaOccupancyAvailableDynamicSMemPerBlock(size_t *sharedBytes, const void *stub, int blocks, int threads) {
  withFunction(stub, [&](CUfunction function) {
    driver::cuOccupancyAvailableDynamicSMemPerBlock(sharedBytes, function, blocks, threads);
  });
}

void cudaOccupancyMaxActiveClusters(int *clusters, const void *stub, const cudaLaunchConfig_t *config) {
  CUlaunchConfig converted = forDriver(deref(config));
  withFunction(stub,
               [&](CUfunction function) { driver::cuOccupancyMaxActiveClusters(clusters, function, &converted); });
}

void cudaOccupancyMaxPotentialClusterSize(int *size, const void *stub, const cudaLaunchConfig_t *config) {
  CUlaunchConfig converted = forDriver(deref(config));
  withFunction(stub,
               [&](CUfunction function) { driver::cuOccupancyMaxPotentialClusterSize(size, function, &converted); });
}

} // namespace ptx2amd::cudart
