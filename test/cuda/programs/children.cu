// Dynamic parallelism. It needs -rdc=true.
#include "order.h"

#include <algorithm>
#include <cassert>
#include <numeric>

using Numbers = std::vector<int>;

__global__ void appendTwice(int *digits, int digit, int depth) {
  if (depth) {
    appendTwice<<<1, 1, 0, cudaStreamFireAndForget>>>(digits, digit, depth - 1);
    return;
  }
  append<<<1, 1, 0, cudaStreamTailLaunch>>>(digits, digit + 1);
  append<<<1, 1>>>(digits, digit);
}

/// Each block has a number of its own, which comes to 123456.
__global__ void inBlockOrder(int *all) {
  int *digits = all + blockIdx.x + gridDim.x * blockIdx.y;
  if (threadIdx.x == 0)
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(digits, 6);
  if (threadIdx.x == 70) {
    *digits = 1;
    append<<<1, 1>>>(digits, 2);
  }
  __syncthreads();
  if (threadIdx.x == 3) {
    appendTwice<<<1, 1>>>(digits, 3, 2);
    append<<<1, 1>>>(digits, 5);
  }
}

TEST(aParentIsCompleteOnlyWithItsChildren) {
  int *digits = zeroed<int>(6);
  cudaStream_t stream = makeStream();
  inBlockOrder<<<dim3(3, 2), 96, 0, stream>>>(digits);
  Gate gate(stream);
  append<<<1, 1, 0, stream>>>(digits, 7);
  appendTwice<<<1, 1, 0, stream>>>(digits, 8, 1);
  FAILS(cudaErrorNotReady, cudaStreamQuery(stream));
  gate.open();
  OK(cudaStreamSynchronize(stream));
  CHECK(download(digits, 6) == Numbers{123456789, 123456, 123456, 123456, 123456, 123456});
}

__global__ void joinStreams(int *digits, int *statuses) {
  cudaStream_t left, right;
  cudaEvent_t event;
  cudaStreamCreateWithFlags(&left, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&right, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  appendTwice<<<1, 1, 0, left>>>(digits, 1, 3);
  cudaEventRecord(event, left);
  cudaStreamWaitEvent(right, event);
  append<<<1, 1, 0, right>>>(digits, 3);
  cudaEventRecord(event, right);
  cudaStreamWaitEvent(cudaStreamPerThread, event);
  append<<<1, 1, 0, cudaStreamPerThread>>>(digits, 4);
  cudaStreamDestroy(left);
  *statuses++ = cudaGetLastError();
  *statuses++ = cudaEventRecord(event, cudaStreamTailLaunch);
  *statuses++ = cudaStreamWaitEvent(cudaStreamFireAndForget, event);
  *statuses++ = cudaEventDestroy(event);
  *statuses++ = cudaStreamCreateWithFlags(&left, cudaStreamDefault);
  *statuses++ = cudaEventCreateWithFlags(&event, cudaEventDefault);
}

TEST(eventsJoinStreams) {
  int *digits = zeroed<int>(1), *statuses = zeroed<int>(6);
  joinStreams<<<1, 1>>>(digits, statuses);
  CHECK(first(digits) == 1234);
  const int bad = cudaErrorInvalidValue;
  CHECK(download(statuses, 6) == Numbers{0, bad, bad, 0, 0, bad});
}

extern __shared__ int staged[];

/// Sorts by merging: the halves in streams of their own, and then the whole in the tail.
__global__ void merge(int *values, int count) {
  int self = threadIdx.x, half = count / 2, value = staged[self] = values[self],
      place = self < half ? self : self - half;
  __syncthreads();
  for (int other = self < half ? half : 0; other < (self < half ? count : half); ++other)
    place += staged[other] < value || (staged[other] == value && other < self);
  values[place] = value;
}

__global__ void sort(int *values, int count) {
  int half = count / 2, size = threadIdx.x ? count - half : half;
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  if (size > 1)
    sort<<<1, 2, 0, stream>>>(values + threadIdx.x * half, size);
  if (threadIdx.x)
    merge<<<1, count, count * sizeof(int), cudaStreamTailLaunch>>>(values, count);
}

TEST(aTreeOfGridsSorts) {
  Numbers numbers(150);
  std::generate(numbers.begin(), numbers.end(), [seed = 1u]() mutable { return (seed = seed * 69069 + 1) >> 24; });
  int *values = zeroed<int>(numbers.size());
  OK(cudaMemcpy(values, numbers.data(), numbers.size() * sizeof(int), cudaMemcpyDefault));
  sort<<<1, 2>>>(values, numbers.size());
  std::sort(numbers.begin(), numbers.end());
  CHECK(download(values, numbers.size()) == numbers);
}

TEST(aGraphRunsTheChildrenEachTime) {
  int *digits = zeroed<int>(1);
  cudaStream_t stream = makeStream();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  appendTwice<<<1, 1, 0, stream>>>(digits, 1, 1);
  append<<<1, 1, 0, stream>>>(digits, 3);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&exec, graph));
  CHECK(first(digits) == 0);
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaStreamSynchronize(stream));
  CHECK(first(digits) == 123123);
}

// Limits and errors

struct Tally {
  int ran, accepted, refused;
};

__global__ void count(Tally *tally) { atomicAdd(&tally->ran, 1); }

__device__ __noinline__ void noteOutcome(Tally *tally) {
  cudaError_t status = cudaGetLastError();
  atomicAdd(&tally->accepted, status == cudaSuccess);
  atomicAdd(&tally->refused, status == cudaErrorLaunchPendingCountExceeded);
}

__global__ void flood(Tally *tally, cudaStream_t stream) {
  count<<<1, 1, 0, stream>>>(tally);
  noteOutcome(tally);
}

__global__ void descend(Tally *tally, cudaStream_t stream, int left) {
  ++tally->ran;
  if (left) {
    descend<<<1, 1, 0, stream>>>(tally, stream, left - 1);
    noteOutcome(tally);
  }
}

static const cudaStream_t tail = cudaStream_t(3);

static Numbers tallied(Tally *tally) {
  Tally result = first(tally);
  OK(cudaMemset(tally, 0, sizeof result));
  return {result.ran, result.accepted, result.refused};
}

TEST(pendingLaunchesAreLimited) {
  Tally *tally = zeroed<Tally>(1);
  flood<<<17, 128>>>(tally, tail);
  CHECK(tallied(tally) == Numbers{2048, 2048, 128});
  OK(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 32));
  flood<<<2, 33>>>(tally, nullptr);
  CHECK(tallied(tally) == Numbers{32, 32, 34});
  descend<<<1, 1>>>(tally, nullptr, 50);
  CHECK(tallied(tally) == Numbers{33, 32, 1});
  descend<<<1, 1>>>(tally, tail, 50);
  CHECK(tallied(tally) == Numbers{51, 50, 0});
  if (!onNvidia()) // Its greatest limit is not documented.
    FAILS(cudaErrorMemoryAllocation, cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, size_t(1) << 40));
}

__global__ void __launch_bounds__(64) bounded(Tally *tally) { staged[0] = atomicAdd(&tally->ran, 1); }

__device__ void (*chosen)(Tally *) = bounded;

__global__ void misuse(Tally *tally, int *statuses, char *text) {
  unsigned self = threadIdx.x;
  chosen<<<self != 1, self == 2 ? 65 : 1, self == 3 ? 1 << 20 : 4>>>(tally);
  statuses[self] = cudaPeekAtLastError();
  if (self == 1)
    printf("%s: %s\n", cudaGetErrorName(cudaPeekAtLastError()), cudaGetErrorString(cudaGetLastError()));
  else if (const char *name = cudaGetErrorName(cudaGetLastError()); self == 3)
    while ((*text++ = *name++)) {
    }
  statuses[self] += cudaGetLastError();
}

TEST(eachThreadHasItsLastError) {
  Tally *tally = zeroed<Tally>(1);
  int *statuses = zeroed<int>(4);
  char *text = zeroed<char>(64);
  misuse<<<1, 4>>>(tally, statuses, text);
  const int shape = cudaErrorInvalidConfiguration;
  CHECK(download(statuses, 4) == Numbers{0, shape, shape, shape});
  CHECK(first(tally).ran == 1);
  CHECK(download(text, 64).data() == std::string("cudaErrorInvalidConfiguration"));
  misuse<<<1, 2048>>>(tally, statuses, text);
  CHECK(cudaGetLastError() != cudaSuccess);
}

__global__ void launchNothing(int *status) {
  reinterpret_cast<void (*)()>(12345)<<<1, 1>>>();
  *status = cudaGetLastError();
}

TEST(onlyAKernelCanBeLaunched) {
  skipOnNvidia("such a launch is a fault there");
  int *status = zeroed<int>(1);
  launchNothing<<<1, 1>>>(status);
  CHECK(first(status) == cudaErrorInvalidDeviceFunction);
}

__global__ void speak(int line) {
  printf("line %d\n", line);
  assert(line < 3);
}

__global__ void converse(int *digits, int last) {
  printf("line 0\n");
  for (int line = 1; line <= last; ++line)
    speak<<<1, 1>>>(line);
  append<<<1, 1, 0, cudaStreamTailLaunch>>>(digits, 1);
}

TEST(aChildsFaultStopsTheFamily) {
  int *digits;
  OK(cudaHostAlloc(&digits, sizeof *digits, 0));
  *digits = 0;
  converse<<<1, 1>>>(digits, 2);
  converse<<<1, 1>>>(digits, 4);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
  CHECK(*digits == 1);
  if (!resetAfterFault())
    return;
  appendTwice<<<1, 1>>>(digits = zeroed<int>(1), 4, 0);
  CHECK(first(digits) == 45);
}

// Memory and queries

__global__ void release(void *memory) { cudaFree(memory); }

/// `out` has 4 slices of 4 rows of 8 bytes.
__global__ void move(char *out, int *statuses) {
  char *heap;
  *statuses++ = cudaMalloc(&heap, 128);
  for (int i = 0; i < 128; ++i)
    heap[i] = i;
  cudaMemsetAsync(out, -1, 128);
  cudaMemset3DAsync({out + 1, 8, 8, 4}, 100, {2, 2, 3});
  cudaMemset2DAsync(out + 4, 16, 101, 1, 5);
  cudaMemcpyAsync(out + 120, heap + 3, 7, cudaMemcpyDeviceToDevice);
  cudaMemcpy2DAsync(out + 6, 8, heap, 3, 2, 3, cudaMemcpyDefault);
  cudaMemcpy3DParms box{nullptr, {1, 1, 1}, {heap, 4, 4, 5}, nullptr, {2, 2, 2}, {out, 8, 8, 4}, {2, 1, 2}};
  box.kind = cudaMemcpyDeviceToDevice;
  cudaMemcpy3DAsync(&box);
  release<<<1, 1>>>(heap);
  *statuses++ = cudaGetLastError();
  *statuses++ = cudaMalloc(&heap, size_t(1) << 40);
}

TEST(copiesAndFillsKeepTheirOrder) {
  skipOnNvidia("there, a kernel's fills report success and write nothing");
  char *out = zeroed<char>(128);
  int *statuses = zeroed<int>(3);
  move<<<1, 1>>>(out, statuses);
  std::vector<char> expected(128, -1);
  for (int i = 0; i < 12; ++i)
    expected[1 + i % 2 + i / 2 % 2 * 8 + i / 4 * 32] = 100;
  for (int i = 0; i < 5; ++i)
    expected[4 + 16 * i] = 101;
  std::iota(&expected[120], &expected[127], 3);
  for (int i = 0; i < 6; ++i)
    expected[6 + i % 2 + i / 2 * 8] = i % 2 + i / 2 * 3;
  for (int i = 0; i < 4; ++i)
    expected[2 + i % 2 + 2 * 8 + (2 + i / 2) * 32] = 1 + i % 2 + 4 + (1 + i / 2) * 20;
  CHECK(download(out, 128) == expected);
  CHECK(download(statuses, 3) == Numbers{0, 0, cudaErrorMemoryAllocation});
}

__global__ void moveBadly(char *out, int *statuses) {
  char local[8];
  *statuses++ = cudaMemcpyAsync(out, local, 8, cudaMemcpyDeviceToDevice);
  *statuses++ = cudaMemsetAsync(staged, 0, 8);
  *statuses++ = cudaMemcpyAsync(out, out + 8, 8, cudaMemcpyHostToDevice);
  *statuses++ = cudaMemset2DAsync(out, 4, 0, 8, 2);
}

TEST(badCopiesAndFillsAreRefused) {
  int *statuses = zeroed<int>(4);
  moveBadly<<<1, 1, 8>>>(zeroed<char>(16), statuses);
  CHECK(download(statuses, 4) ==
        Numbers{cudaErrorInvalidValue, cudaErrorInvalidValue, cudaErrorInvalidMemcpyDirection, cudaErrorInvalidValue});
}

__global__ void copyFrom(int *to, const int *from) { cudaMemcpyAsync(to, from, 4, cudaMemcpyDeviceToDevice); }

TEST(aCopyFromNowhereIsAFault) {
  skipOnNvidia("such a copy is undefined, and NVIDIA reports nothing");
  copyFrom<<<1, 1>>>(zeroed<int>(1), reinterpret_cast<int *>(64));
  FAILS(cudaErrorIllegalAddress, cudaDeviceSynchronize());
}

constexpr int answerCount = 40;

__host__ __device__ void ask(int *answers) {
  cudaGetDevice(answers++);
  cudaGetDeviceCount(answers++);
  cudaRuntimeGetVersion(answers++);
  cudaDeviceGetCacheConfig(reinterpret_cast<cudaFuncCache *>(answers++));
  cudaDeviceGetAttribute(answers++, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(answers++, cudaDevAttrComputeCapabilityMajor, 0);
  int unused;
  *answers++ = cudaDeviceGetAttribute(&unused, cudaDevAttrWarpSize, 99);
  size_t limit;
  cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize);
  *answers++ = limit;
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, bounded);
  *answers++ = attributes.maxThreadsPerBlock;
  *answers++ = attributes.maxDynamicSharedSizeBytes;
  *answers++ = attributes.ptxVersion;
#pragma unroll 1
  for (int i = 0; i < 25; ++i)
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(answers++, merge, 1 + i / 5 * 250, i % 5 * i % 5 * 9000 + i * 100);
}

__global__ void askThere(int *answers) { ask(answers); }

TEST(theDeviceAnswersAsTheHostDoes) {
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 5 << 20));
  OK(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
  OK(cudaFuncSetAttribute(bounded, cudaFuncAttributeMaxDynamicSharedMemorySize, 1000));
  int *answers = zeroed<int>(answerCount);
  askThere<<<1, 1>>>(answers);
  Numbers there = download(answers, answerCount), here(answerCount);
  ask(here.data());
  CHECK(here[8] == 64 && here[9] == 1000);
  if (onNvidia()) // Its device runtime gives 6000 as its version, and 0 for the limit on shared memory.
    there[2] = here[2], there[9] = here[9];
  CHECK(there == here);
  CHECK(onNvidia() || here[5] == 8); // NVIDIA's device runtime, whose PTX is for the latest GPU, does not count.
}
