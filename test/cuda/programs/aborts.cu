// What a trap or a failed assertion stops. bystanders.cu is a second module, whose kernels cannot abort.
#include "order.h"

#include <cassert>
#include <cstring>
#include <numeric>

void loadBystanders();
void storeOne(int *out, size_t index, cudaStream_t stream);

__global__ void trapWhenTold(volatile int *go) {
  while (!*go) {
  }
  __trap();
}

__global__ void rejectWhenTold(volatile int *go) {
  while (!*go) {
  }
  assert(*go == 2);
}

template <class T = int> T *pinned(size_t count) {
  T *memory;
  OK(cudaMallocHost(&memory, count * sizeof(T)));
  std::memset(memory, 0, count * sizeof(T));
  return memory;
}

/// A kernel that aborts only once the work behind it has been queued.
class Fuse {
public:
  explicit Fuse(void (*kernel)(volatile int *) = trapWhenTold) {
    loadBystanders();
    kernel<<<1, 1, 0, stream>>>(go);
  }
  cudaError_t light() {
    *go = 1;
    return cudaStreamSynchronize(stream);
  }

  cudaStream_t stream = makeStream(cudaStreamNonBlocking);

private:
  volatile int *go = pinned(1);
};

__device__ int variable = 1;

TEST(laterWorkDoesNotRun) {
  int *host = pinned(5), *device = zeroed<int>(1);
  storeOne(device, 0, nullptr);
  OK(cudaMemcpyFromSymbol(host + 4, variable, sizeof variable));
  host[4] = 0;
  static bool called;
  static cudaError_t reported;
  Fuse fuse;
  storeOne(host, 0, fuse.stream);
  OK(cudaMemcpyAsync(host + 1, device, sizeof *host, cudaMemcpyDefault, fuse.stream));
  OK(cudaMemcpy2DAsync(host + 2, 2, device, 2, 1, 2, cudaMemcpyDefault, fuse.stream));
  OK(cudaMemsetAsync(host + 3, 1, sizeof *host, fuse.stream));
  OK(cudaMemcpyFromSymbolAsync(host + 4, variable, sizeof variable, 0, cudaMemcpyDefault, fuse.stream));
  OK(cudaLaunchHostFunc(fuse.stream, [](void *) { called = true; }, nullptr));
  std::promise<void> done;
  auto note = [](cudaStream_t, cudaError_t status, void *done) {
    reported = status;
    static_cast<std::promise<void> *>(done)->set_value();
  };
  OK(cudaStreamAddCallback(fuse.stream, note, &done, 0));
  FAILS(cudaErrorLaunchFailure, fuse.light());
  done.get_future().wait();
  CHECK(std::vector(host, host + 5) == std::vector(5, 0));
  CHECK(!called && reported == cudaErrorLaunchFailure);
}

TEST(anotherStreamDoesNotUseWhatWasRejected) {
  int *device = zeroed<int>(1);
  cudaStream_t other = makeStream(cudaStreamNonBlocking);
  cudaEvent_t checked = makeEvent();
  Fuse fuse(rejectWhenTold);
  OK(cudaEventRecord(checked, fuse.stream));
  OK(cudaStreamWaitEvent(other, checked));
  storeOne(device, size_t(1) << 38, other);
  FAILS(cudaErrorAssert, fuse.light());
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}

__global__ void reject(int value) { assert(value == 2); }

TEST(aBlockingCopyDoesNotRun) {
  int *device = zeroed<int>(1), value = 5;
  reject<<<1, 1>>>(1);
  FAILS(cudaErrorAssert, cudaMemcpy(&value, device, sizeof value, cudaMemcpyDefault));
  CHECK(value == 5);
}

/// Thread 0 hands out tiles, and says when there are no more.
__global__ void workOnTiles(int *out, int badTile) {
  __shared__ int tile;
  for (int next = 0;; ++next) {
    if (threadIdx.x == 0) {
      assert(next != badTile);
      tile = next < 4 ? next : -1;
    }
    __syncthreads();
    if (tile < 0)
      return;
    out[tile * blockDim.x + threadIdx.x] += 1;
    __syncthreads();
  }
}

TEST(theBlockEndsAtItsNextBarrier) {
  int *out = pinned(4 * 128);
  workOnTiles<<<1, 128>>>(out, 2);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
  CHECK(out[2 * 128 - 1] <= 1 && out[3 * 128 - 1] == 0);
}

TEST(theBlockDoesNotUseWhatWasNeverWritten) {
  workOnTiles<<<1, 128>>>(zeroed<int>(4 * 128), 0);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}

/// In each of these, the lanes that pass would go on to a bad address.
__device__ void assertThenStore(int *null) {
  assert(threadIdx.x != 3);
  *null = 1;
}

__device__ __noinline__ void assertInRecursion(int *null, int depth) {
  if (depth)
    assertInRecursion(null, depth - 1);
  assertThenStore(null);
}

__global__ void crashAtOnce(int *null) { assertThenStore(null); }
__global__ void crashInAFunction(int *null, int depth) { assertInRecursion(null, depth); }

__global__ void crashInALoop(int *null, int rounds) {
  for (int round = threadIdx.x; round < rounds; round += 2) {
    assert(round != 3);
    null[round] = 1;
  }
}

__global__ void crashUnderALock(int *null, int *lock) {
  while (threadIdx.x >= 16 && atomicExch(lock, 1)) {
  }
  if (threadIdx.x < 16)
    assertThenStore(null);
  atomicExch(lock, 0);
}

TEST(aFailingLaneGoesFirst) {
  crashAtOnce<<<1, 32>>>(nullptr);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}

TEST(aFailingLaneGoesFirstInAFunction) {
  crashInAFunction<<<1, 32>>>(nullptr, 2);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}

TEST(aFailingLaneGoesFirstInALoop) {
  crashInALoop<<<1, 32>>>(nullptr, 20);
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}

TEST(aFailingLaneGoesFirstInTheDispatcher) {
  crashUnderALock<<<1, 32>>>(nullptr, zeroed<int>(1));
  FAILS(cudaErrorAssert, cudaDeviceSynchronize());
}

/// The lock brings in the dispatcher, which must not take the assertion's own atomics for a wait.
__global__ void walkAndMeet(int *lock, const int *next, int *masks) {
  int place = threadIdx.x;
  for (; next[place] >= 0; place = next[place])
    assert(next[place] < place);
  masks[threadIdx.x] = __activemask() + place;
  while (atomicExch(lock, 1)) {
  }
  __threadfence();
  atomicExch(lock, 0);
}

TEST(anAssertionThatHoldsKeepsTheWarpTogether) {
  int *next = pinned(32), *masks = pinned(32);
  std::iota(next, next + 32, -1);
  walkAndMeet<<<1, 32>>>(zeroed<int>(1), next, masks);
  OK(cudaDeviceSynchronize());
  CHECK(std::vector(masks, masks + 32) == std::vector(32, -1));
}

TEST(transfersToTheHostAreExact) {
  constexpr size_t size = 300'000;
  reject<<<1, 1>>>(2);
  unsigned char *device = zeroed<unsigned char>(size), *host = pinned<unsigned char>(size);
  std::vector<unsigned char> source(size), expected(size);
  for (size_t i = 0; i < size; ++i)
    source[i] = i % 251;
  OK(cudaMemcpy(device, source.data(), size, cudaMemcpyDefault));
  OK(cudaMemcpyAsync(host + 3, device + 5, 200'001, cudaMemcpyDefault));
  std::memcpy(&expected[3], &source[5], 200'001);
  OK(cudaMemcpy2DAsync(host + 210'000, 40, device + 1, 50, 35, 70, cudaMemcpyDefault));
  OK(cudaMemset2DAsync(host + 220'001, 30, 9, 19, 70));
  for (size_t row = 0; row < 70; ++row) {
    std::memcpy(&expected[210'000 + row * 40], &source[1 + row * 50], 35);
    std::memset(&expected[220'001 + row * 30], 9, 19);
  }
  OK(cudaDeviceSynchronize());
  CHECK(std::vector(host, host + size) == expected);
}

TEST(workRunsAgainAfterAReset) {
  FAILS(cudaErrorLaunchFailure, Fuse().light());
  if (!resetAfterFault())
    return;
  int *host = pinned(2), *device = zeroed<int>(1);
  storeOne(device, 0, nullptr);
  OK(cudaMemcpy(host, device, sizeof *host, cudaMemcpyDefault));
  CHECK(*host == 1);
}
