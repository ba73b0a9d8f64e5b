// Streams, events, threads and errors. It is also built with --default-stream per-thread.
#include "order.h"

#include <cassert>
#include <thread>

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
constexpr bool perThread = true;
#else
constexpr bool perThread = false;
#endif

TEST(legacyStreamTakesTurnsWithBlockingStreams) {
  int *digits = zeroed<int>(1);
  cudaStream_t early = makeStream(), late = makeStream();
  Gate gate(early);
  append<<<1, 1, 0, early>>>(digits, 1);
  append<<<1, 1, 0, cudaStreamLegacy>>>(digits, 2);
  append<<<1, 1, 0, late>>>(digits, 3);
  FAILS(cudaErrorNotReady, cudaStreamQuery(late));
  OK(cudaGetLastError());
  gate.open();
  OK(cudaStreamSynchronize(late));
  CHECK(first(digits) == 123);
}

TEST(nonBlockingStreamOvertakesLegacyStream) {
  int *digits = zeroed<int>(1);
  cudaStream_t independent = makeStream(cudaStreamNonBlocking);
  Gate gate(cudaStreamLegacy);
  append<<<1, 1, 0, cudaStreamLegacy>>>(digits, 2);
  append<<<1, 1, 0, independent>>>(digits, 1);
  OK(cudaStreamSynchronize(independent));
  gate.open();
  CHECK(first(digits) == 12);
}

TEST(streamZeroFollowsTheCompilerFlag) {
  int *digits = zeroed<int>(1);
  cudaStream_t other = makeStream();
  Gate gate(other);
  append<<<1, 1, 0, other>>>(digits, 1);
  append<<<1, 1>>>(digits, 2);
  if (perThread)
    CHECK(first(digits) == 2);
  gate.open();
  OK(cudaDeviceSynchronize());
  CHECK(first(digits) == (perThread ? 21 : 12));
}

TEST(destroyedStreamStillPrecedesLegacyStream) {
  int *digits = zeroed<int>(1);
  cudaStream_t doomed = makeStream();
  Gate gate(doomed);
  append<<<1, 1, 0, doomed>>>(digits, 1);
  OK(cudaStreamDestroy(doomed));
  append<<<1, 1, 0, cudaStreamLegacy>>>(digits, 2);
  FAILS(cudaErrorNotReady, cudaStreamQuery(cudaStreamLegacy));
  gate.open();
  CHECK(first(digits) == 12);
}

TEST(eventsOrderAndTimeWork) {
  int *digits = zeroed<int>(1);
  cudaStream_t producer = makeStream(cudaStreamNonBlocking), consumer = makeStream(cudaStreamNonBlocking);
  cudaEvent_t start = makeEvent(), end = makeEvent(), untimed = makeEvent(cudaEventDisableTiming);
  float milliseconds = -1;
  OK(cudaEventQuery(end));
  FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, end));
  OK(cudaEventRecord(start, producer));
  Gate gate(producer);
  append<<<1, 1, 0, producer>>>(digits, 1);
  OK(cudaEventRecord(end, producer));
  OK(cudaStreamWaitEvent(consumer, end));
  append<<<1, 1, 0, consumer>>>(digits, 2);
  OK(cudaEventRecord(untimed, consumer));
  FAILS(cudaErrorNotReady, cudaEventQuery(untimed));
  FAILS(cudaErrorNotReady, cudaEventElapsedTime(&milliseconds, start, end));
  gate.open();
  OK(cudaEventSynchronize(untimed));
  CHECK(first(digits) == 12);
  OK(cudaEventElapsedTime(&milliseconds, start, end));
  CHECK(milliseconds > 0);
  FAILS(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&milliseconds, start, untimed));
}

TEST(callbacksRunInOrderAndMayNotCallCuda) {
  static int *digits, seen;
  static cudaError_t given = cudaErrorUnknown, nested;
  OK(cudaMallocHost(&digits, sizeof *digits));
  *digits = 0;
  cudaStream_t stream = makeStream();
  append<<<1, 1, 0, stream>>>(digits, 1);
  auto callback = [](cudaStream_t, cudaError_t status, void *) {
    given = status;
    seen = *digits;
    nested = cudaDeviceSynchronize();
  };
  OK(cudaStreamAddCallback(stream, callback, nullptr, 0));
  append<<<1, 1, 0, stream>>>(digits, 2);
  OK(cudaStreamSynchronize(stream));
  CHECK(given == cudaSuccess && seen == 1 && *digits == 12 && nested == cudaErrorNotPermitted);
}

TEST(manyThreadsShareTheDevice) {
  std::vector<std::thread> threads;
  for (int digit = 1; digit <= 8; ++digit)
    threads.emplace_back([digit] {
      for (int round = 0; round < 10; ++round) {
        int *digits = zeroed<int>(1);
        cudaStream_t own = makeStream(), stream = digit % 2 ? own : cudaStreamPerThread;
        for (int i = 0; i < 3; ++i)
          append<<<1, 1, 0, stream>>>(digits, digit);
        OK(cudaStreamSynchronize(stream));
        CHECK(first(digits) == 111 * digit);
        OK(cudaStreamDestroy(own));
        OK(cudaFree(digits));
      }
    });
  for (std::thread &thread : threads)
    thread.join();
}

TEST(aWaitingThreadHoldsNobodyUp) {
  int *digits = zeroed<int>(1);
  cudaStream_t held = makeStream(cudaStreamNonBlocking), independent = makeStream(cudaStreamNonBlocking);
  Gate gate(held);
  append<<<1, 1, 0, held>>>(digits, 2);
  std::thread waiter([&] { OK(cudaStreamSynchronize(held)); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  append<<<1, 1, 0, independent>>>(digits, 1);
  OK(cudaStreamSynchronize(independent));
  gate.open();
  waiter.join();
  CHECK(first(digits) == 12);
}

TEST(ordinaryErrorsAreClearedAndPerThread) {
  constexpr cudaError_t badShape = CUDART_VERSION >= 13000 ? cudaErrorInvalidValue : cudaErrorInvalidConfiguration;
  constexpr cudaError_t badKernel =
      CUDART_VERSION >= 13000 ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction;
  int *digits = zeroed<int>(1);
  append<<<1, 2048>>>(digits, 1);
  FAILS(badShape, cudaPeekAtLastError());
  std::thread([] { OK(cudaGetLastError()); }).join();
  OK(cudaDeviceSynchronize());
  FAILS(badShape, cudaGetLastError());
  OK(cudaGetLastError());
  append<<<0, 1>>>(digits, 1);
  FAILS(badShape, cudaGetLastError());
  FAILS(cudaErrorInvalidDevice, cudaSetDevice(99));
  FAILS(cudaErrorMemoryAllocation, cudaMalloc(&digits, size_t(1) << 60));
  FAILS(badKernel, cudaLaunchKernel((void *)&makeStream, 1, 1, nullptr));
  FAILS(badKernel, cudaGetLastError());
}

__global__ void demand(bool holds) { assert(holds); }

TEST(faultsStickUntilReset) {
  void *memory;
  append<<<1, 1>>>(nullptr, 1);
  FAILS(cudaErrorIllegalAddress, cudaDeviceSynchronize());
  FAILS(cudaErrorIllegalAddress, cudaGetLastError());
  OK(cudaGetLastError()); // The fault stays, but no call has met it since.
  FAILS(cudaErrorIllegalAddress, cudaMalloc(&memory, 4));
  if (!resetAfterFault())
    return;
  demand<<<1, 1>>>(true);
  OK(cudaDeviceSynchronize());
  demand<<<1, 1>>>(false);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}

/// Runs after main has returned, as the destructors of global device vectors do.
static struct LateUser {
  int *digits = nullptr;
  ~LateUser() {
    if (digits && cudaFree(digits) != cudaSuccess)
      std::_Exit(1);
  }
} lateUser;

TEST(destructorsMayStillFreeMemory) {
  skipOnNvidia("NVIDIA's runtime is unloaded by then");
  lateUser.digits = zeroed<int>(1);
  append<<<1, 1>>>(lateUser.digits, 1);
  OK(cudaGetLastError());
}
