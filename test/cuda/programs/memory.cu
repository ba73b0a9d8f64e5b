// Every kind of memory, symbols, textures and devices. The tests run with two devices.
#include "order.h"

#include <algorithm>
#include <cooperative_groups.h>
#include <numeric>

__constant__ int table[4] = {1, 2, 3, 4};
__device__ int counter = 5;
__managed__ int shared = 6;

__global__ void addSymbols() { shared += counter += table[3]; }

static std::vector<int> ramp(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

static cudaPointerAttributes attributesOf(const void *pointer) {
  cudaPointerAttributes attributes;
  OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes;
}

TEST(kernelsReachEveryKindOfMemory) {
  int *pinned, *managed, *mapped, *device = zeroed<int>(2);
  std::vector<int> own(1024);
  OK(cudaHostAlloc(&pinned, 8, cudaHostAllocMapped));
  OK(cudaMallocManaged(&managed, 8));
  CHECK(attributesOf(own.data()).type == cudaMemoryTypeUnregistered);
  OK(cudaHostRegister(own.data(), 4096, cudaHostRegisterMapped));
  FAILS(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(own.data() + 1, 4, 0));
  OK(cudaHostGetDevicePointer(&mapped, own.data(), 0));
  pinned[1] = managed[1] = own[1] = 4;
  OK(cudaMemPrefetchAsync(managed, 8, {cudaMemLocationTypeDevice, 0}, 0));
  for (int *memory : {pinned, managed, mapped})
    append<<<1, 1>>>(memory + 1, 2);
  OK(cudaDeviceSynchronize());
  CHECK(pinned[1] == 42 && managed[1] == 42 && own[1] == 42);
  CHECK(attributesOf(pinned).type == cudaMemoryTypeHost && attributesOf(managed + 1).type == cudaMemoryTypeManaged);
  CHECK(attributesOf(device + 1).devicePointer == device + 1 && !attributesOf(device).hostPointer);
  FAILS(cudaErrorInvalidValue, cudaFree(pinned));
  FAILS(cudaErrorInvalidValue, cudaFree(device + 1));
  FAILS(cudaErrorInvalidValue, cudaMemcpy(device, own.data(), 12, cudaMemcpyHostToDevice));
  FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy(device, own.data(), 4, cudaMemcpyKind(9)));
  OK(cudaHostUnregister(own.data()));
  FAILS(cudaErrorHostMemoryNotRegistered, cudaHostUnregister(own.data()));
  OK(cudaFreeHost(pinned));
  OK(cudaFree(device));
  FAILS(cudaErrorInvalidValue, cudaFree(device));
  OK(cudaMalloc(&device, 0));
  CHECK(!device);
}

TEST(symbolsAreReadWrittenAndReset) {
  int value = 10, *address;
  size_t bytes;
  CHECK(shared == 6);
  OK(cudaMemcpyToSymbol(table, &value, sizeof value, 3 * sizeof value));
  FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(table, &value, sizeof value, 4 * sizeof value));
  FAILS(cudaErrorInvalidSymbol, cudaGetSymbolSize(&bytes, (const void *)&value));
  addSymbols<<<1, 1>>>();
  OK(cudaGetSymbolAddress((void **)&address, counter));
  OK(cudaGetSymbolSize(&bytes, table));
  CHECK(first(address) == 15 && shared == 21 && bytes == 16);
  OK(cudaMemcpyFromSymbol(&value, shared, sizeof value));
  CHECK(value == 21);
  OK(cudaDeviceReset());
  OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
  CHECK(value == 5);
}

TEST(boxesAreCopiedAndFilled) {
  constexpr size_t width = 5, height = 4, depth = 3, row = width * sizeof(int);
  std::vector<int> whole = ramp(width * height * depth), box(2 * 2 * 2);
  cudaPitchedPtr pitched;
  cudaArray_t array;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  OK(cudaMalloc3D(&pitched, {row, height, depth}));
  OK(cudaMalloc3DArray(&array, &format, {width, height, depth}));
  cudaMemcpy3DParms up{nullptr,
                       {},
                       {whole.data(), row, width, height},
                       nullptr,
                       {},
                       pitched,
                       {row, height, depth},
                       cudaMemcpyHostToDevice};
  cudaMemcpy3DParms across{nullptr, {}, pitched, array, {}, {}, {width, height, depth}, cudaMemcpyDeviceToDevice};
  cudaMemcpy3DParms down{array, {3, 1, 1}, {}, nullptr, {}, {box.data(), 8, 2, 2}, {2, 2, 2}, cudaMemcpyDeviceToHost};
  OK(cudaMemcpy3D(&up));
  OK(cudaMemset3D(pitched, 0xff, {row, 2, 2}));
  OK(cudaMemcpy3D(&across));
  OK(cudaMemcpy3D(&down));
  CHECK(box == std::vector<int>{-1, -1, 33, 34, 48, 49, 53, 54});
  down.srcPos.x = 4;
  FAILS(cudaErrorInvalidValue, cudaMemcpy3D(&down));
  FAILS(cudaErrorInvalidPitchValue, cudaMemcpy2D(box.data(), 4, pitched.ptr, pitched.pitch, 8, 2, cudaMemcpyDefault));
}

__global__ void sample(float *out, cudaTextureObject_t texture, cudaSurfaceObject_t surface) {
  out[0] = tex2D<float>(texture, 2.f, 1.5f);
  out[1] = surf2Dread<float>(surface, 3 * sizeof(float), 2);
}

TEST(texturesFilterWhatWasCopiedAcrossRows) {
  std::vector<float> texels{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  float *out = zeroed<float>(2);
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{cudaResourceTypeArray}, stored;
  OK(cudaMallocArray(&resource.res.array.array, &format, 4, 3, cudaArraySurfaceLoadStore));
  OK(cudaMemcpyToArray(resource.res.array.array, sizeof(float), 0, texels.data(), 44, cudaMemcpyHostToDevice));
  cudaTextureDesc sampling{{}, cudaFilterModeLinear};
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  OK(cudaCreateSurfaceObject(&surface, &resource));
  OK(cudaGetTextureObjectResourceDesc(&stored, texture));
  sample<<<1, 1>>>(out, texture, surface);
  OK(cudaDestroyTextureObject(texture));
  CHECK(download(out, 2) == std::vector<float>{5.5f, 11} && stored.res.array.array == resource.res.array.array);

  format = cudaCreateChannelDesc<int>();
  OK(cudaMallocArray(&resource.res.array.array, &format, 4, 3));
  FAILS(cudaErrorInvalidFilterSetting, cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  format = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindUnsigned);
  FAILS(cudaErrorInvalidChannelDescriptor, cudaMallocArray(&resource.res.array.array, &format, 4, 3));
}

TEST(poolsReuseMemoryInStreamOrder) {
  cudaStream_t stream = makeStream(), other = makeStream();
  cudaMemPool_t pool;
  void *original, *elsewhere, *again;
  auto read = [&](cudaMemPoolAttr attribute) {
    uint64_t value;
    OK(cudaMemPoolGetAttribute(pool, attribute, &value));
    return value;
  };
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMallocAsync(&original, 4096, stream));
  Gate gate(stream);
  OK(cudaFreeAsync(original, stream));
  OK(cudaMallocAsync(&elsewhere, 4096, other));
  OK(cudaMallocAsync(&again, 4096, stream));
  CHECK(elsewhere != original && again == original && read(cudaMemPoolAttrUsedMemCurrent) == 8192);
  gate.open();
  OK(cudaFreeAsync(again, stream));
  OK(cudaFree(elsewhere));
  OK(cudaDeviceSynchronize());
  CHECK(read(cudaMemPoolAttrReservedMemCurrent) == 0 && read(cudaMemPoolAttrUsedMemHigh) == 8192);
}

TEST(devicesHaveTheirOwnVariablesAndShareManagedOnes) {
  skipOnNvidia("needs two devices");
  int *memory[2], value, device;
  for (int i : {0, 1}) {
    OK(cudaSetDevice(i));
    memory[i] = zeroed<int>(1);
    append<<<1, 1>>>(memory[i], i + 1);
    addSymbols<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
    CHECK(value == 9 && attributesOf(memory[i]).device == i);
  }
  CHECK(shared == 24);
  OK(cudaMemcpyPeer(memory[1], 1, memory[0], 0, sizeof value));
  CHECK(first(memory[1]) == 1);
  OK(cudaDeviceEnablePeerAccess(0, 0));
  FAILS(cudaErrorPeerAccessAlreadyEnabled, cudaDeviceEnablePeerAccess(0, 0));
  append<<<1, 1>>>(memory[0], 5);
  CHECK(first(memory[0]) == 15);
  std::async(std::launch::async, [&] { OK(cudaGetDevice(&device)); }).get();
  CHECK(device == 0);
}

__global__ void rotateAcrossGrid(int *values) {
  auto grid = cooperative_groups::this_grid();
  int rank = grid.thread_rank(), size = grid.size(), value = rank;
  for (int round = 0; round < 3; ++round) {
    values[rank] = value;
    grid.sync();
    value = values[(rank + blockDim.x) % size];
    grid.sync();
  }
  values[rank] = value;
}

TEST(aFullCooperativeGridSynchronizes) {
  constexpr int threads = 64;
  cudaDeviceProp properties;
  int blocks;
  OK(cudaGetDeviceProperties(&properties, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, rotateAcrossGrid, threads, 0));
  blocks *= properties.multiProcessorCount;
  int *values = zeroed<int>(blocks * threads);
  void *arguments[] = {&values};
  OK(cudaLaunchCooperativeKernel(rotateAcrossGrid, blocks, threads, arguments));
  std::vector<int> expected = ramp(blocks * threads);
  std::rotate(expected.begin(), expected.begin() + 3 * threads % expected.size(), expected.end());
  CHECK(blocks > 1 && download(values, expected.size()) == expected);
  FAILS(cudaErrorCooperativeLaunchTooLarge,
        cudaLaunchCooperativeKernel(rotateAcrossGrid, blocks + 1, threads, arguments));
}

__global__ void __launch_bounds__(128) touchLastByte(int *out, int bytes) {
  extern __shared__ volatile char dynamic[];
  __shared__ volatile char fixed[1024];
  dynamic[bytes - 1] = fixed[threadIdx.x] = 7;
  *out = dynamic[bytes - 1] + fixed[0];
}

TEST(attributesAreTrue) {
  cudaDeviceProp device;
  cudaFuncAttributes kernel;
  int *out = zeroed<int>(1), minGrid, threads;
  OK(cudaGetDeviceProperties(&device, 0));
  OK(cudaFuncGetAttributes(&kernel, touchLastByte));
  CHECK(device.warpSize == 32 && device.maxThreadsDim[2] == 64);
  CHECK(onNvidia() || (device.major == 8 && device.minor == 0));
  CHECK(kernel.ptxVersion == 80 && kernel.maxThreadsPerBlock == 128 && kernel.sharedSizeBytes == 1024);
  OK(cudaOccupancyMaxPotentialBlockSize(&minGrid, &threads, touchLastByte));
  CHECK(threads <= 128 && minGrid >= device.multiProcessorCount);
  int room = device.sharedMemPerBlockOptin - kernel.sharedSizeBytes;
  CHECK(kernel.maxDynamicSharedSizeBytes <= room);
  FAILS(cudaErrorInvalidValue,
        cudaFuncSetAttribute(touchLastByte, cudaFuncAttributeMaxDynamicSharedMemorySize, (226 << 10) + 1));
  OK(cudaFuncSetAttribute(touchLastByte, cudaFuncAttributeMaxDynamicSharedMemorySize, room));
  touchLastByte<<<1, 1, room>>>(out, room);
  CHECK(first(out) == 14);
}
