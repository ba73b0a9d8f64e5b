// What the calls of CUDA's device runtime share. Each takes the thread's state first, and a structure word by word.
#pragma once

#include "Services.h"
#include "ptx2amd/Base/ABI/DeviceRuntime.h"

namespace ptx2amd::device {

using Thread = __attribute__((address_space(5))) abi::ThreadState;

/// cudaError_t.
enum Status : int32_t {
  Success = 0,
  InvalidValue = 1,
  MemoryAllocation = 2,
  InvalidConfiguration = 9,
  InvalidPitchValue = 12,
  InvalidMemcpyDirection = 21,
  LaunchPendingCountExceeded = 69,
  InvalidDeviceFunction = 98,
  InvalidDevice = 101,
  UnsupportedLimit = 215,
  InvalidResourceHandle = 400,
};

/// Keeps a failure as the thread's last error.
inline Status noted(Thread &thread, Status status) {
  if (status)
    thread.lastError = status;
  return status;
}

/// Stores through a generic address that the program has passed.
template <typename T> Status give(Thread &thread, uint64_t address, T value) {
  if (!address)
    return noted(thread, InvalidValue);
  *reinterpret_cast<T *>(address) = value;
  return Success;
}

inline GLOBAL abi::Grid &gridOf(Thread &thread) { return *at<abi::Grid>(thread.grid); }
inline GLOBAL abi::Facts &factsOf(Thread &thread) { return *at<abi::Facts>(gridOf(thread).facts); }

inline uint64_t numberOf(uint64_t pointer) { return (pointer - abi::firstFunctionPointer) / abi::functionPointerStep; }

/// Null unless the pointer is a kernel's.
inline GLOBAL abi::KernelFacts *kernelAt(Thread &thread, uint64_t pointer) {
  GLOBAL abi::Facts &facts = factsOf(thread);
  if (pointer % abi::functionPointerStep || numberOf(pointer) >= facts.kernelCount)
    return nullptr;
  GLOBAL abi::KernelFacts *kernel = at<abi::KernelFacts>(facts.kernels) + numberOf(pointer);
  return kernel->maxThreads ? kernel : nullptr;
}

} // namespace ptx2amd::device
