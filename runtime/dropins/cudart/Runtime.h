// The CUDA runtime API, written on the driver API.
#pragma once

#include "Types.h"
#include "cuda/Api/Common.h"
#include "cudart/Calls.h"
#include "kit/Driver.h"

namespace ptx2amd::cudart {

using namespace kit;
using cuda::toDevice;
using cuda::toPointer;

/// Runs `work`, and gives one of its failures the runtime API's code for it.
template <class Work> void renamingFailure(int from, int to, Work work) {
  try {
    work();
  } catch (const cuda::Failure &failure) {
    fail(failure.code == from ? to : failure.code);
  }
}

/// Records a failure for cudaGetLastError.
void noteError(int code);
void forgetError();

int deviceAttribute(CUdevice_attribute attribute, int device);

/// The kernel that a host stub launches. Anything else is taken to be a driver handle.
CUfunction functionFor(const void *stub, const dim3 *launchedWith = nullptr);
/// The same, and it fails unless the driver knows the result.
CUfunction checkedFunctionFor(const void *stub);
/// The reverse; null if the program registered no such kernel.
const void *stubFor(CUkernel kernel);
/// The least that cudaDeviceProp must offer as sharedMemPerBlockOptin, for the program's kernels to be launched at all.
size_t leastSharedOptIn();
/// The library of a handle from __cudaRegisterFatBinary, loaded if need be.
CUlibrary libraryOf(void **binary);
/// The device address of a range of a registered variable.
CUdeviceptr symbolRange(const void *symbol, size_t offset, size_t bytes);

CUDA_MEMCPY3D linearCopy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind);
CUDA_MEMCPY3D copyToSymbol(const void *symbol, const void *from, size_t bytes, size_t offset, cudaMemcpyKind kind);
CUDA_MEMCPY3D copyFromSymbol(void *to, const void *symbol, size_t bytes, size_t offset, cudaMemcpyKind kind);
CUDA_MEMCPY3D toDriver(const cudaMemcpy3DParms &copy);
cudaMemcpy3DParms fromDriver(const CUDA_MEMCPY3D &copy);

CUDA_RESOURCE_DESC toDriver(const cudaResourceDesc &resource);
CUDA_TEXTURE_DESC toDriver(const cudaTextureDesc &sampling);
void checkSampling(const cudaResourceDesc &resource, const cudaTextureDesc &sampling);

/// 1 for a null array, since linear memory is measured in bytes.
size_t texelBytes(CUarray array);

void addGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, const CUgraphEdgeData *edges,
                  size_t count, cudaGraphNodeParams *params);

} // namespace ptx2amd::cudart
