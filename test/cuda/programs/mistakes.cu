// Mistakes of host code for the checker to find, each beside a correct program that it must pass. A case whose name
// starts with "correct" has none.
#include <cuda.h>

#include <thread>

#include "check.h"

constexpr int count = 64;
constexpr size_t bytes = count * sizeof(float);

__global__ void increment(const float *from, float *to) { to[threadIdx.x] = from[threadIdx.x] + 1; } // increment
__global__ void tally(int *total) { atomicAdd(total, 1); }

template <class T> __global__ void assign(T *to) { to[threadIdx.x].set(); }

__global__ void produce(float *data, volatile int *flag) {
  *data = 5;
  __threadfence_system();
  *flag = 1;
}

__global__ void consume(float *data, volatile int *flag) {
  while (!*flag) {
  }
  __threadfence_system();
  data[1] = data[0];
}

template <class T = float> T *unset(size_t elements = count) {
  T *memory = nullptr;
  OK(cudaMalloc(&memory, elements * sizeof(T)));
  return memory;
}

struct Streams {
  Streams() {
    OK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&t, cudaStreamNonBlocking));
    OK(cudaEventCreate(&event));
  }
  ~Streams() { OK(cudaDeviceSynchronize()); }

  void forward() { increment<<<1, count, 0, s>>>(a, b); }
  void back() { increment<<<1, count, 0, t>>>(b, a); }

  float *a = zeroed<float>(count), *b = zeroed<float>(count);
  cudaStream_t s, t;
  cudaEvent_t event;
};

TEST(neverWritten) {
  float host[count];
  OK(cudaMemcpy(host, unset(), bytes, cudaMemcpyDeviceToHost)); // never written
}

TEST(lastUnwritten) {
  float *to = unset(), *pinned;
  increment<<<1, count - 1>>>(zeroed<float>(count), to);
  OK(cudaMallocHost(&pinned, bytes));
  OK(cudaMemcpyAsync(pinned, to, bytes, cudaMemcpyDeviceToHost));
  OK(cudaDeviceSynchronize());
}

TEST(unwrittenAndMoved) {
  float *to = zeroed<float>(count);
  OK(cudaMemcpy(to + 8, unset(), 16 * sizeof(float), cudaMemcpyDeviceToDevice));
  download(to, count);
}

TEST(rowsHalfWritten) {
  float *to = unset(4 * count), host[2 * count];
  OK(cudaMemset2D(to, bytes, 0, bytes / 4, 4));
  OK(cudaMemcpy2D(host, bytes / 2, to, bytes, bytes / 2, 4, cudaMemcpyDeviceToHost));
}

template <class T> void setAndDownload(int elements) {
  T *array = unset<T>(elements);
  assign<<<1, elements>>>(array);
  download(array, elements);
}

struct Forgetful {
  float x, y;
  __device__ void set() { x = 1; }
};

TEST(memberUnwritten) { setAndDownload<Forgetful>(count); }

struct Holey {
  char c;
  double d;
  int i;
  __device__ void set() { c = 1, d = 2, i = 3; }
};
struct alignas(16) Point {
  float x, y, z;
  __device__ void set() { x = 1, y = 2, z = 3; }
};
struct alignas(128) Counter {
  int value;
  __device__ void set() { value = 1; }
};

TEST(correctPadding) {
  for (int elements : {1, 2, 7}) {
    setAndDownload<Holey>(elements);
    setAndDownload<Point>(elements);
  }
  setAndDownload<Counter>(3);
  char *pitched;
  size_t pitch;
  OK(cudaMallocPitch(&pitched, &pitch, 100, 3));
  OK(cudaMemset2D(pitched, pitch, 1, 100, 3));
  download(pitched, 3 * pitch);
  OK(cudaMemcpy2D(std::vector<char>(300).data(), 100, pitched, pitch, 100, 3, cudaMemcpyDeviceToHost));
}

TEST(ignoredLaunch) {
  increment<<<1, 2048>>>(nullptr, nullptr); // ignored launch
  OK(cudaDeviceSynchronize());
}

TEST(ignoredCopy) {
  float host[2 * count] = {};
  for (int i = 0; i < 3; ++i)
    cudaMemcpy(unset(), host, 2 * bytes, cudaMemcpyHostToDevice); // ignored copy
}

TEST(ignoredByDriversCaller) { cuMemsetD8(CUdeviceptr(unset()), 0, 2 * bytes); }

TEST(correctHandling) {
  increment<<<1, 2048>>>(nullptr, nullptr);
  CHECK(cudaGetLastError() != cudaSuccess);
  CHECK(*cudaGetErrorString(cudaSetDevice(99)));
  const char *name;
  cuGetErrorName(cuMemsetD8(CUdeviceptr(unset()), 0, 2 * bytes), &name);
  void *memory;
  CHECK(cudaMalloc(&memory, size_t(1) << 60) != cudaSuccess);
  CUmemorytype type;
  CHECK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(&memory)) != CUDA_SUCCESS);
  OK(cudaFree(nullptr));
  OK(cudaFree(nullptr));
}

TEST(freedTwice) {
  float *memory = unset();
  OK(cudaFree(memory));
  cudaFree(memory); // freed twice
  cudaGetLastError();
}

TEST(kernelsRace) {
  Streams streams;
  streams.forward();
  streams.back();
}

TEST(copyRaces) {
  Streams streams;
  float host[count];
  streams.forward();
  OK(cudaMemcpyAsync(host, streams.b, bytes, cudaMemcpyDeviceToHost, streams.t)); // racing copy
}

TEST(eventTooEarly) {
  Streams streams;
  OK(cudaEventRecord(streams.event, streams.s));
  streams.forward();
  OK(cudaStreamWaitEvent(streams.t, streams.event));
  streams.back();
}

TEST(destroyedInsteadOfAwaited) {
  Streams streams;
  OK(cudaStreamCreate(&streams.s));
  streams.forward();
  std::this_thread::sleep_for(std::chrono::milliseconds(100)); // It is a race even if the kernel has finished.
  OK(cudaStreamDestroy(streams.s));
  streams.back();
}

/// Its memory comes from the pool, which has had a block of that size before.
struct Pooled : Streams {
  explicit Pooled(size_t size = bytes) {
    OK(cudaMallocAsync(&old, size, s));
    OK(cudaMemsetAsync(old, 0, size, s));
    OK(cudaFreeAsync(old, s));
    OK(cudaMallocAsync(&block, size, s));
  }

  float *old, *block;
};

TEST(poolOverrun) {
  Pooled pooled(bytes - sizeof(float));
  increment<<<1, count, 0, pooled.s>>>(pooled.a, pooled.block);
  CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
  puts("passed");
  exit(0);
}

TEST(poolUsedAfterFree) {
  Pooled pooled;
  increment<<<1, count, 0, pooled.s>>>(pooled.a, pooled.old);
}

TEST(poolUnwritten) {
  Pooled pooled;
  float host[count];
  OK(cudaMemcpyAsync(host, pooled.block, bytes, cudaMemcpyDeviceToHost, pooled.s));
}

TEST(poolFreedTwice) {
  Pooled pooled;
  cudaFreeAsync(pooled.old, pooled.s);
  cudaGetLastError();
}

TEST(poolFreedTooEarly) {
  Pooled pooled;
  OK(cudaStreamSynchronize(pooled.s));
  OK(cudaMemsetAsync(pooled.block, 0, bytes, pooled.t));
  OK(cudaFreeAsync(pooled.block, pooled.s));
}

TEST(correctPool) {
  Pooled pooled;
  for (int i = 0; i < 4; ++i) {
    increment<<<1, count, 0, pooled.s>>>(pooled.a, pooled.block);
    OK(cudaEventRecord(pooled.event, pooled.s));
    OK(cudaStreamWaitEvent(pooled.t, pooled.event));
    OK(cudaFreeAsync(pooled.block, pooled.t));
    OK(cudaMallocAsync(&pooled.block, bytes, pooled.s));
  }
  OK(cudaFree(pooled.block));
}

TEST(correctOrders) {
  Streams streams;
  auto &[a, b, s, t, event] = streams;
  for (int way = 0; way < 6; ++way) {
    streams.forward();
    OK(cudaEventRecord(event, s));
    if (way == 0)
      OK(cudaStreamWaitEvent(t, event));
    else if (way == 1)
      OK(cudaEventSynchronize(event));
    else if (way == 2)
      OK(cudaDeviceSynchronize());
    else if (way == 3)
      OK(cudaStreamSynchronize(s));
    while ((way == 4 && cudaEventQuery(event)) || (way == 5 && cudaStreamQuery(s))) {
    }
    streams.back();
    OK(cudaStreamSynchronize(t));
  }
  CHECK(first(a) == 12);
}

TEST(correctSharing) {
  Streams streams;
  int *total = zeroed<int>(1);
  float *same = unset();
  increment<<<1, count>>>(streams.a, same);
  OK(cudaDeviceSynchronize());
  for (int half = 0; half < 2; ++half) {
    cudaStream_t stream = half ? streams.s : streams.t;
    increment<<<1, 3, 0, stream>>>(streams.a, streams.b + 3 * half);
    increment<<<1, count, 0, stream>>>(streams.a, same);
    tally<<<1, count, 0, stream>>>(total);
  }
}

TEST(correctDefaultStream) {
  Streams streams;
  OK(cudaStreamCreate(&streams.s));
  streams.t = nullptr;
  streams.forward();
  streams.back();
  streams.forward();
}

TEST(correctFlags) {
  Streams streams;
  int *flags = zeroed<int>(2), *pinned;
  produce<<<1, 1, 0, streams.s>>>(streams.a, flags);
  consume<<<1, 1, 0, streams.t>>>(streams.a, flags);
  OK(cudaDeviceSynchronize());

  streams.forward();
  FAILS(CUDA_SUCCESS, cuStreamWriteValue32(streams.s, CUdeviceptr(flags + 1), 1, 0));
  FAILS(CUDA_SUCCESS, cuStreamWaitValue32(streams.t, CUdeviceptr(flags + 1), 1, CU_STREAM_WAIT_VALUE_EQ));
  streams.back();
  OK(cudaDeviceSynchronize());

  OK(cudaMallocHost(&pinned, sizeof *pinned));
  *pinned = 0;
  produce<<<1, 1, 0, streams.s>>>(streams.a, pinned);
  while (!*static_cast<volatile int *>(pinned)) {
  }
  streams.back();
}

TEST(correctUnlessLeaksCount) {
  void *pinned;
  OK(cudaMallocHost(&pinned, 48)); // leak
  static struct Late {
    ~Late() { cudaFree(memory); }
    float *memory = nullptr;
  } late;
  late.memory = unset();
  OK(cudaFree(unset()));
}

template <class... T> struct AVeryLongNameForAListOfTypes {};
using Nest =
    AVeryLongNameForAListOfTypes<AVeryLongNameForAListOfTypes<Holey, Point>, AVeryLongNameForAListOfTypes<Counter>>;

template <class T, int n> __global__ void generic(float *data) { data[1] = data[0] + n; }

TEST(longName) {
  generic<AVeryLongNameForAListOfTypes<Nest, Nest>, 7><<<1, 1>>>(unset());
  OK(cudaDeviceSynchronize());
}
