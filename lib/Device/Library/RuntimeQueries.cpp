// The device runtime's errors, memory, attributes and occupancy. The host has worked the answers out.
#include "DeviceRuntime.h"

using namespace ptx2amd;
using namespace ptx2amd::device;

namespace {

GLOBAL abi::StatusFacts &statusFor(Thread &thread, int32_t code) {
  GLOBAL abi::StatusFacts *status = at<abi::StatusFacts>(factsOf(thread).statuses);
#pragma nounroll
  for (uint32_t left = factsOf(thread).statusCount - 1; left && status->code != code; --left)
    ++status;
  return *status;
}

/// In cudaFuncAttributes.
constexpr int maxDynamicSharedAttribute = 5, attributesOfRelease11 = 7;

int32_t residentBlocks(GLOBAL abi::KernelFacts &kernel, uint32_t threads, uint64_t sharedBytes) {
  if (threads > kernel.maxThreads || sharedBytes > uint32_t(kernel.otherAttributes[maxDynamicSharedAttribute]))
    return 0;
  uint32_t blocks = kernel.blocksByWarps[(threads - 1) / 32];
#pragma nounroll
  while (blocks && sharedBytes > kernel.sharedByCount[blocks - 1])
    --blocks;
  return blocks;
}

} // namespace

extern "C" {

uint64_t __ptx_malloc(uint64_t bytes);
void __ptx_free(uint64_t address);

int32_t __ptx_cudaPeekAtLastError(Thread &thread) { return thread.lastError; }

int32_t __ptx_cudaGetLastError(Thread &thread) {
  int32_t error = thread.lastError;
  thread.lastError = Success;
  return error;
}

uint64_t __ptx_cudaGetErrorName(Thread &thread, int32_t code) { return uint64_t(statusFor(thread, code).name); }
uint64_t __ptx_cudaGetErrorString(Thread &thread, int32_t code) { return uint64_t(statusFor(thread, code).text); }

Status __ptx_cudaMalloc(Thread &thread, uint64_t result, uint64_t bytes) {
  uint64_t memory = result && bytes ? __ptx_malloc(bytes) : 0;
  if (Status status = give(thread, result, memory))
    return status;
  return noted(thread, bytes && !memory ? MemoryAllocation : Success);
}

Status __ptx_cudaFree(Thread &, uint64_t memory) {
  __ptx_free(memory);
  return Success;
}

Status __ptx_cudaGetDevice(Thread &thread, uint64_t result) { return give(thread, result, factsOf(thread).device); }

Status __ptx_cudaGetDeviceCount(Thread &thread, uint64_t result) {
  return give(thread, result, factsOf(thread).deviceCount);
}

Status __ptx_cudaRuntimeGetVersion(Thread &thread, uint64_t result) {
  return give(thread, result, factsOf(thread).runtimeVersion);
}

Status __ptx_cudaDeviceGetCacheConfig(Thread &thread, uint64_t result) {
  return give(thread, result, factsOf(thread).cacheConfig);
}

Status __ptx_cudaDeviceGetSharedMemConfig(Thread &thread, uint64_t result) {
  return give(thread, result, factsOf(thread).sharedConfig);
}

Status __ptx_cudaDeviceGetLimit(Thread &thread, uint64_t result, uint32_t limit) {
  constexpr uint32_t syncDepth = 3;
  if (limit == syncDepth || limit >= abi::Facts::limitCount)
    return noted(thread, UnsupportedLimit);
  return give(thread, result, factsOf(thread).limits[limit]);
}

Status __ptx_cudaDeviceGetAttribute(Thread &thread, uint64_t result, uint32_t attribute, uint32_t device) {
  GLOBAL abi::Facts &facts = factsOf(thread);
  if (device >= facts.deviceCount)
    return noted(thread, InvalidDevice);
  if (!attribute || attribute >= abi::Facts::attributeCount)
    return noted(thread, InvalidValue);
  return give(thread, result, at<int32_t>(facts.attributes)[device * abi::Facts::attributeCount + attribute]);
}

Status __ptx_cudaFuncGetAttributes(Thread &thread, uint64_t result, uint64_t function) {
  GLOBAL abi::KernelFacts *kernel = kernelAt(thread, function);
  if (!kernel || !result)
    return noted(thread, kernel ? InvalidValue : InvalidDeviceFunction);
  constexpr uint64_t sizes = sizeof kernel->sizeAttributes, common = sizes + attributesOfRelease11 * sizeof(int32_t);
  auto *to = reinterpret_cast<uint32_t *>(result);
  __builtin_memcpy(to, kernel->sizeAttributes, common);
  if (factsOf(thread).runtimeVersion >= 12000)
    __builtin_memcpy(to + common / sizeof *to, kernel->otherAttributes + attributesOfRelease11,
                     sizes + sizeof kernel->otherAttributes - common);
  return Success;
}

Status __ptx_cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(Thread &thread, uint64_t result, uint64_t function,
                                                                    int32_t threads, uint64_t sharedBytes,
                                                                    uint32_t flags) {
  GLOBAL abi::KernelFacts *kernel = kernelAt(thread, function);
  if (!kernel || threads <= 0 || flags > 1)
    return noted(thread, kernel ? InvalidValue : InvalidDeviceFunction);
  return give(thread, result, residentBlocks(*kernel, threads, sharedBytes));
}

Status __ptx_cudaOccupancyMaxActiveBlocksPerMultiprocessor(Thread &thread, uint64_t result, uint64_t function,
                                                           int32_t threads, uint64_t sharedBytes) {
  return __ptx_cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(thread, result, function, threads, sharedBytes,
                                                                      0);
}
}
