// Many threads in both APIs at once. test/dropins/test_races.py runs these under ThreadSanitizer.
#include <cuda.h>

#include "order.h"

#include <thread>

constexpr int threadCount = 6;
const int rounds = onNvidia() ? 2 : 12; // Its contexts are slow to create.
__device__ int perThread[threadCount];
__managed__ int visits[threadCount];

__global__ void visit(int thread) { visits[thread] += perThread[thread]; }
__global__ void fetch(int *out, cudaTextureObject_t texture) { *out = tex1Dfetch<int>(texture, 0); }

static const char storeSeven[] = R"(.version 8.0
.target sm_80
.address_size 64
.entry seven(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.u32 [a], 7; })";

/// No thread has called CUDA before, so they also race to initialise it.
template <class Work> void inThreads(Work work) {
  std::vector<std::thread> threads;
  for (int thread = 0; thread < threadCount; ++thread)
    threads.emplace_back([=] {
      for (int round = 0; round < rounds; ++round)
        work(thread);
    });
  for (std::thread &thread : threads)
    thread.join();
}

TEST(symbolsOnTwoDevices) {
  inThreads([](int thread) {
    OK(cudaSetDevice(thread % 2 * secondDevice()));
    OK(cudaMemcpyToSymbol(perThread, &thread, sizeof thread, thread * sizeof thread));
    visit<<<1, 1>>>(thread);
    OK(cudaDeviceSynchronize());
  });
  for (int thread = 0; thread < threadCount; ++thread)
    CHECK(visits[thread] == thread * rounds);
}

TEST(streamsEventsAndPools) {
  inThreads([](int thread) {
    static const cudaStream_t common = makeStream();
    static const cudaEvent_t anyones = makeEvent();
    cudaStream_t own = makeStream(thread % 2), streams[] = {own, common, cudaStreamPerThread, cudaStreamLegacy};
    cudaEvent_t step = makeEvent();
    int *digits, *result, called = 0;
    OK(cudaMallocHost(&result, sizeof *result));
    OK(cudaMallocAsync(&digits, sizeof *digits, own));
    OK(cudaMemsetAsync(digits, 0, sizeof *digits, own));
    for (int i = 0; i < 4; ++i) {
      OK(cudaStreamWaitEvent(streams[i], step));
      append<<<1, 1, 0, streams[i]>>>(digits, i + 1);
      OK(cudaEventRecord(step, streams[i]));
      OK(cudaEventRecord(anyones, streams[i]));
    }
    OK(cudaStreamWaitEvent(own, step));
    OK(cudaMemcpyAsync(result, digits, sizeof *digits, cudaMemcpyDefault, own));
    OK(cudaLaunchHostFunc(own, [](void *flag) { *static_cast<int *>(flag) = 1; }, &called));
    OK(cudaFreeAsync(digits, own));
    OK(cudaEventSynchronize(anyones));
    OK(cudaStreamSynchronize(own));
    CHECK(*result == 1234 && called);
    OK(cudaEventDestroy(step));
    OK(cudaStreamDestroy(own));
    OK(cudaFreeHost(result));
  });
}

TEST(graphsAndTextures) {
  inThreads([](int thread) {
    cudaStream_t stream = makeStream(cudaStreamNonBlocking);
    cudaResourceDesc resource{cudaResourceTypeLinear};
    cudaTextureDesc sampling{};
    cudaTextureObject_t texture;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    int *values, result;
    OK(cudaMalloc(&values, 8));
    resource.res.linear = {values, cudaCreateChannelDesc<int>(), 4};
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    OK(cudaMemsetAsync(values, 0, 8, stream));
    append<<<1, 1, 0, stream>>>(values, thread);
    fetch<<<1, 1, 0, stream>>>(values + 1, texture);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
    OK(cudaMemcpyAsync(&result, values + 1, 4, cudaMemcpyDefault, stream));
    OK(cudaStreamSynchronize(stream));
    CHECK(result == thread);
    OK(cudaDestroyTextureObject(texture));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(values));
  });
}

TEST(contextsModulesAndLibraries) {
  inThreads([](int thread) {
    CUcontext context;
    CUmodule module;
    CUfunction functions[2];
    CUdeviceptr memory;
    OK(cuInit(0));
    static const CUlibrary common = [] {
      CUlibrary library;
      OK(cuLibraryLoadData(&library, storeSeven, nullptr, nullptr, 0, nullptr, nullptr, 0));
      return library;
    }();
    OK(cuCtxCreate(&context, nullptr, 0, thread % 2 * secondDevice()));
    OK(cuModuleLoadData(&module, storeSeven));
    OK(cuModuleGetFunction(functions, module, "seven"));
    OK(cuLibraryGetKernel(reinterpret_cast<CUkernel *>(functions + 1), common, "seven"));
    for (CUfunction function : functions) {
      int result = 0;
      void *arguments[] = {&memory};
      OK(cuMemAlloc(&memory, 4));
      OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
      OK(cuMemcpyDtoH(&result, memory, 4));
      CHECK(result == 7);
    }
    if (thread < 3)
      OK(cuModuleUnload(module));
    OK(cuCtxDestroy(context));
  });
}
