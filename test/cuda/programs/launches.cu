// Launches at the limits of a GPU's runtime, and calls that must return while a kernel waits for the host.
#include "order.h"

#include <cooperative_groups.h>
#include <thread>

template <int words> struct Block {
  int values[words];
};
template <int words> __global__ void takeLast(Block<words> block, int *out) {
  *out = block.values[words - 1] + blockDim.x;
}
template <int words> void launchWith(int last, int *out, cudaStream_t stream = nullptr) {
  Block<words> block{};
  block.values[words - 1] = last;
  takeLast<<<1, 3, 0, stream>>>(block, out);
  OK(cudaGetLastError());
}

TEST(largeParameters) {
  int *out = zeroed<int>(4);
  launchWith<250>(10, out);
  launchWith<950>(20, out + 1);
  launchWith<1020>(30, out + 2);
  launchWith<8000>(40, out + 3);
  CHECK(download(out, 4) == std::vector{13, 23, 33, 43});
}

template <int words> __global__ void useLocal(int *out, int index) {
  volatile int array[words];
  array[index] = 4;
  array[words - 1] = 1;
  *out = array[index] + array[words - 1];
}

TEST(aLargeLocalArray) {
  int *out = zeroed<int>(1);
  useLocal<25000><<<1, 1>>>(out, 7);
  CHECK(first(out) == 5);
}

__global__ void dynamicSize(unsigned *out) { asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(*out)); }

TEST(dynamicSharedSize) {
  auto *out = zeroed<unsigned>(1);
  dynamicSize<<<1, 1, 1234>>>(out);
  CHECK(first(out) == 1234);
}

__device__ char oneByte;
__device__ __align__(1024) char alignedBytes[16];
__global__ void addressOfAligned(size_t *out) { *out = size_t(alignedBytes) + oneByte; }

TEST(aVariableKeepsItsAlignment) {
  auto *out = zeroed<size_t>(1);
  void *address;
  addressOfAligned<<<1, 1>>>(out);
  OK(cudaGetSymbolAddress(&address, alignedBytes));
  CHECK(first(out) == size_t(address));
  CHECK(size_t(address) % (onNvidia() ? 256 : 1024) == 0); // NVIDIA's loader gives no more than that.
}

__global__ void countBlocks(int *counts) {
  cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  if (threadIdx.x == 0)
    atomicAdd(counts, 1);
  grid.sync();
  if (grid.thread_rank() == 0)
    counts[1] = *static_cast<volatile int *>(counts);
}

TEST(aFullGridOfTheLargestBlocks) {
  int *counts = zeroed<int>(2), perUnit, units;
  void *arguments[] = {&counts};
  OK(cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&perUnit, countBlocks, 1024, 0));
  OK(cudaLaunchCooperativeKernel((void *)countBlocks, perUnit * units, 1024, arguments));
  CHECK(first(counts + 1) == perUnit * units);
}

TEST(exitWithWorkQueued) {
  int *digits = zeroed<int>(1);
  for (int i = 0; i < 300; ++i)
    append<<<1, 1>>>(digits, 0);
  OK(cudaGetLastError());
}

__global__ void meet(unsigned *arrived, unsigned expected) {
  atomicAdd(arrived, 1);
  while (*static_cast<volatile unsigned *>(arrived) < expected)
    __nanosleep(1000);
}

TEST(kernelsOfEightStreamsMeet) {
  auto *arrived = zeroed<unsigned>(1);
  for (int round = 1; round <= 3; ++round) {
    cudaStream_t streams[8];
    for (cudaStream_t &stream : streams)
      meet<<<1, 1, 0, stream = makeStream(cudaStreamNonBlocking)>>>(arrived, 8 * round);
    OK(cudaDeviceSynchronize());
    for (cudaStream_t stream : streams)
      OK(cudaStreamDestroy(stream));
  }
  CHECK(first(arrived) == 24);
}

__global__ void waitForHost(volatile int *flag) {
  while (!*flag)
    __nanosleep(1000);
}

/// Memory of each kind, and two streams.
struct Bench {
  Bench() {
    OK(cudaMallocHost(&pinned, words * sizeof(int)));
    OK(cudaMallocManaged(&managed, words * sizeof(int)));
    OK(cudaMallocHost(&flag, sizeof(int)));
    for (int i = 0; i < words; ++i)
      pinned[i] = i, managed[i] = 2 * i;
    // Loading a kernel may wait for the device.
    cudaFuncAttributes attributes;
    for (void *kernel : {(void *)append, (void *)takeLast<2000>, (void *)countBlocks})
      OK(cudaFuncGetAttributes(&attributes, kernel));
  }

  /// Makes the calls while a kernel in `held` waits for them to return.
  template <class Calls> void expectNoWait(Calls calls) {
    std::promise<void> returned;
    *flag = 0;
    std::thread watchdog([&] {
      if (returned.get_future().wait_for(std::chrono::seconds(30)) == std::future_status::timeout) {
        std::fputs("a call waits for the kernel\n", stderr);
        std::_Exit(1);
      }
      *static_cast<volatile int *>(flag) = 1;
    });
    waitForHost<<<1, 1, 0, held>>>(flag);
    calls();
    returned.set_value();
    watchdog.join();
    OK(cudaDeviceSynchronize());
  }

  static constexpr int words = 1 << 14;
  int *device = zeroed<int>(words), *pinned, *managed, *flag;
  cudaStream_t held = makeStream(cudaStreamNonBlocking), other = makeStream(cudaStreamNonBlocking);
};

TEST(smallUploadsDoNotWait) {
  Bench b;
  b.expectNoWait([&] {
    std::vector<int> values(Bench::words, 7);
    OK(cudaMemcpyAsync(b.device, values.data(), 4 * Bench::words, cudaMemcpyHostToDevice, b.held));
    values.assign(Bench::words, 8);
    OK(cudaMemcpy2DAsync(b.device, 8, values.data(), 12, 4, 2, cudaMemcpyHostToDevice, b.held));
    OK(cudaMemcpyAsync(b.managed, values.data(), 4, cudaMemcpyDefault, b.held));
    values.assign(Bench::words, 9);
  });
  CHECK(download(b.device, 4) == std::vector{8, 7, 8, 7} && b.managed[0] == 8);
}

TEST(pinnedCopiesDoNotWait) {
  Bench b;
  b.expectNoWait([&] {
    OK(cudaMemcpyAsync(b.device, b.pinned, 4 * Bench::words, cudaMemcpyHostToDevice, b.held));
    OK(cudaMemcpy2DAsync(b.device, 512, b.pinned + 1, 256, 100, 4, cudaMemcpyHostToDevice, b.held));
    OK(cudaMemcpyAsync(b.pinned, b.device + 128, 4, cudaMemcpyDeviceToHost, b.held));
    OK(cudaMemcpy2DAsync(b.pinned + 1, 4, b.device, 512, 4, 2, cudaMemcpyDeviceToHost, b.held));
  });
  CHECK(download(b.pinned, 4) == std::vector{65, 1, 65, 3});
}

TEST(managedMemoryDoesNotWait) {
  Bench b;
  b.expectNoWait([&] {
    OK(cudaMemPrefetchAsync(b.managed, 4096, {cudaMemLocationTypeDevice, 0}, 0, b.held));
    OK(cudaMemcpyAsync(b.managed, b.managed + 100, 4, cudaMemcpyDefault, b.held));
    OK(cudaMemcpyAsync(b.managed + 1, b.pinned + 5, 4, cudaMemcpyDefault, b.held));
    OK(cudaMemcpyAsync(b.device, b.managed + 7, 4, cudaMemcpyDefault, b.held));
    OK(cudaMemcpyAsync(b.managed + 2, b.device, 4, cudaMemcpyDefault, b.held));
    OK(cudaMemsetAsync(b.managed + 3, 0, 4, b.held));
    OK(cudaMemcpy2DAsync(b.pinned, 4, b.managed, 8, 4, 2, cudaMemcpyDefault, b.held));
    OK(cudaMemPrefetchAsync(b.managed, 8192, {cudaMemLocationTypeHost, 0}, 0, b.held));
  });
  CHECK(download(b.managed, 4) == std::vector{200, 5, 14, 0} && b.pinned[1] == 14);
}

TEST(launchesDoNotWait) {
  Bench b;
  int *counts = b.device + 3;
  void *arguments[] = {&counts};
  cudaEvent_t event = makeEvent(cudaEventDisableTiming);
  b.expectNoWait([&] {
    launchWith<2000>(10, b.device, b.held);
    launchWith<2000>(20, b.device + 1, b.held);
    for (int i = 0; i < 200; ++i) {
      append<<<1, 1, 0, b.held>>>(b.device + 2, i == 199);
      OK(cudaEventRecord(event, b.held));
    }
    OK(cudaLaunchCooperativeKernel((void *)countBlocks, 2, 32, arguments, 0, b.held));
    OK(cudaLaunchHostFunc(b.held, [](void *) {}, nullptr));
    void *memory;
    OK(cudaMallocAsync(&memory, 100, b.held));
    OK(cudaFreeAsync(memory, b.held));
  });
  CHECK(download(b.device, 5) == std::vector{13, 23, 1, 2, 2});
}

TEST(otherStreamsDoNotWait) {
  Bench b;
  b.expectNoWait([&] {
    launchWith<2000>(10, b.device, b.other);
    OK(cudaStreamSynchronize(b.other));
    OK(cudaStreamDestroy(b.other));
    launchWith<2000>(20, b.device + 1, b.held);
    OK(cudaStreamDestroy(b.held));
    cudaStream_t next = makeStream(cudaStreamNonBlocking);
    launchWith<2000>(30, b.device + 2, next);
    OK(cudaStreamSynchronize(next));
  });
  CHECK(download(b.device, 3) == std::vector{13, 23, 33});
}
