// When printf's output appears, and what is kept of too much. The test reads it.
#include "order.h"

#include <cassert>
#include <thread>

// Lines of 4 KiB, so that a thousand fill the smallest buffer.
#define FOUR(text) text text text text
#define PADDING FOUR(FOUR(FOUR(FOUR("................"))))

__global__ void say(int step, volatile int *done) {
  printf("step %d thread %d " PADDING "\n", step, threadIdx.x);
  __syncthreads();
  __threadfence_system();
  *done = step;
}

/// The lines of all the steps are twice what the buffer holds.
TEST(eachLaunchFlushes) {
  volatile int *done;
  OK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 512 << 10));
  OK(cudaMallocHost(const_cast<int **>(&done), sizeof *done));
  *done = 0;
  for (int step = 1; step <= 64; ++step) {
    say<<<1, 32>>>(step, done);
    while (*done != step)
      std::this_thread::yield();
  }
  OK(cudaDeviceSynchronize());
}

TEST(eachCallbackFlushes) {
  int *done = zeroed<int>(1);
  say<<<1, 1>>>(1, done);
  OK(cudaStreamAddCallback(nullptr, [](cudaStream_t, cudaError_t, void *) { std::puts("callback"); }, nullptr, 0));
  say<<<1, 1>>>(2, done);
  OK(cudaLaunchHostFunc(nullptr, [](void *) { std::puts("function"); }, nullptr));
  OK(cudaDeviceSynchronize());
}

__global__ void count(int last) {
  for (int i = 1; i <= last; ++i)
    printf("%d " PADDING "\n", i);
}

TEST(theNewestOutputIsKept) {
  OK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 512 << 10));
  count<<<1, 32>>>(50);
  OK(cudaDeviceSynchronize());
}

/// The later waves do not wait for those that fail, and so run on to their bad address.
__global__ void assertAndCrash(int *null) {
  assert(threadIdx.x >= 64);
  for (int round = 0; round < 100'000; ++round)
    __nanosleep(0);
  *null = 1;
}

TEST(anAssertionBeforeACrash) {
  assertAndCrash<<<1, 128>>>(nullptr);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}
