// The errors that the manuals of the driver and runtime APIs give. The tests run with two devices.
#include <cuda.h>

#include "order.h"

constexpr cudaError_t invalid = cudaErrorInvalidValue;

static cudaGraph_t makeGraph() {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph, 0));
  return executable;
}

template <class Work> cudaGraph_t captured(Work work) {
  cudaGraph_t graph;
  cudaStream_t stream = makeStream();
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  work(stream);
  OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

static cudaGraphNode_t firstNode(cudaGraph_t graph) {
  cudaGraphNode_t node;
  size_t count = 1;
  OK(cudaGraphGetNodes(graph, &node, &count));
  return node;
}

TEST(nothingWorksBeforeInit) {
  CUfunction function;
  CUdeviceptr memory;
  int number;
  OK(cuDriverGetVersion(&number));
  FAILS(CUDA_ERROR_NOT_INITIALIZED, cuDeviceGetCount(&number));
  FAILS(CUDA_ERROR_NOT_INITIALIZED, cuModuleGetFunction(&function, nullptr, "k"));
  FAILS(CUDA_ERROR_NOT_INITIALIZED, cuStreamQuery(nullptr));
  FAILS(CUDA_ERROR_NOT_INITIALIZED, cuGraphDestroy(nullptr));
  FAILS(CUDA_ERROR_INVALID_VALUE, cuInit(1));
  OK(cuInit(0));
  FAILS(CUDA_ERROR_INVALID_HANDLE, cuEventQuery(nullptr));
  FAILS(CUDA_ERROR_INVALID_CONTEXT, cuMemAlloc(&memory, 4));
  FAILS(CUDA_ERROR_INVALID_CONTEXT, cuDevicePrimaryCtxRelease(0));
  FAILS(cudaErrorInvalidResourceHandle, cudaEventDestroy(nullptr));
}

TEST(theRuntimeLeavesAProgramsOwnContextAlone) {
  int *kept = zeroed<int>(1);
  CUcontext own;
  unsigned flags;
  unsigned long long id;
  OK(cuCtxCreate(&own, nullptr, CU_CTX_SCHED_YIELD, 0));
  OK(cudaGetDeviceFlags(&flags));
  CHECK(flags == cudaDeviceScheduleYield);
  OK(cudaDeviceReset());
  OK(cuCtxDestroy(own));
  FAILS(CUDA_ERROR_CONTEXT_IS_DESTROYED, cuCtxGetId(own, &id));
  CHECK(first(kept) == 0);

  int active;
  OK(cuCtxSetCurrent(nullptr));
  int second = secondDevice();
  OK(cudaSetValidDevices(&second, 1));
  OK(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
  OK(cuDevicePrimaryCtxGetState(second, &flags, &active));
  CHECK(active && flags == CU_CTX_SCHED_SPIN);
}

TEST(limitsAreRemembered) {
  size_t value;
  OK(cudaDeviceGetLimit(&value, cudaLimitDevRuntimePendingLaunchCount));
  CHECK(value == 2048);
  int major;
  OK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  const cudaError_t hasDepth = major < 9 ? cudaSuccess : cudaErrorUnsupportedLimit;
  FAILS(hasDepth, cudaDeviceSetLimit(cudaLimitDevRuntimeSyncDepth, 4));
  FAILS(hasDepth, cudaDeviceGetLimit(&value, cudaLimitDevRuntimeSyncDepth));
  CHECK(major >= 9 || value == 4);
  FAILS(invalid, cudaDeviceSetLimit(cudaLimit(99), 4));
}

__global__ void allocate(size_t bytes, int *got) { *got = malloc(bytes) != nullptr; }

TEST(limitsHaveALeastSize) {
  auto least = [](cudaLimit limit) {
    size_t value;
    OK(cudaDeviceSetLimit(limit, 1));
    OK(cudaDeviceGetLimit(&value, limit));
    return value;
  };
  CHECK(least(cudaLimitPrintfFifoSize) == 512 << 10);
  CHECK(least(cudaLimitMallocHeapSize) == 4 << 20);
  CHECK(least(cudaLimitDevRuntimePendingLaunchCount) == 32);
  int *got = zeroed<int>(1);
  allocate<<<1, 1>>>(1'000'000, got);
  CHECK(first(got));
}

TEST(modulesAndFunctions) {
  CUmodule module;
  const char *name;
  OK(cudaFree(nullptr));
  OK(cuModuleLoadData(&module, ".version 8.0\n.target sm_80\n.global .u32 g;"));
  FAILS(CUDA_ERROR_INVALID_VALUE, cuModuleGetGlobal(nullptr, nullptr, module, "g"));
  FAILS(CUDA_ERROR_INVALID_VALUE, cuFuncGetName(&name, nullptr));
  constexpr cudaError_t unknown =
      CUDART_VERSION >= 13000 ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction;
  cudaFuncAttributes attributes;
  cudaFunction_t function;
  FAILS(unknown, cudaFuncGetName(&name, (void *)&makeGraph));
  FAILS(unknown, cudaFuncGetAttributes(&attributes, (void *)&makeGraph));
  FAILS(cudaErrorInvalidDeviceFunction, cudaFuncGetAttributes(&attributes, (void *)nullptr));
  FAILS(cudaErrorInvalidDeviceFunction, cudaGetFuncBySymbol(&function, (void *)&makeGraph));
  cudaGraphNode_t node;
  cudaKernelNodeParams params{(void *)&makeGraph, 1, 1};
  FAILS(unknown, cudaGraphAddKernelNode(&node, makeGraph(), nullptr, 0, &params));

  int *digits = zeroed<int>(1);
  cudaLaunchAttribute completion{cudaLaunchAttributeLaunchCompletionEvent};
  cudaLaunchConfig_t config{1, 1, 0, nullptr, &completion, 1};
  completion.val.launchCompletionEvent.event = makeEvent();
  FAILS(cudaErrorNotSupported, cudaLaunchKernelEx(&config, append, digits, 1));
  completion.val.launchCompletionEvent.event = makeEvent(cudaEventDisableTiming);
  OK(cudaLaunchKernelEx(&config, append, digits, 2));
  CHECK(first(digits) == 2);
}

TEST(copies) {
  std::vector<char> host(3 * 4096);
  char *device = zeroed<char>(host.size());
  OK(cudaHostRegister(host.data(), 4096, 0));
  OK(cudaHostRegister(host.data() + 4096, 4096, 0));
  if (!onNvidia()) // It refuses a copy that spans two registrations.
    OK(cudaMemcpy(device, host.data(), 8192, cudaMemcpyDefault));
  FAILS(invalid, cudaMemcpy(device, host.data(), 8193, cudaMemcpyDefault));
  // The pitch is too large, and the second row is out of bounds.
  FAILS(onNvidia() ? invalid : cudaErrorInvalidPitchValue,
        cudaMemcpy2D(device, 4, host.data(), 1ul << 31, 4, 2, cudaMemcpyDefault));
  cudaMemcpy3DParms box{nullptr, {}, {device, 4, 4, 2}, nullptr, {}, {host.data(), 8, 8, 2}, {8, 2, 1}};
  FAILS(cudaErrorInvalidPitchValue, cudaMemcpy3D(&box));

  cudaArray_t words, bytes;
  cudaChannelFormatDesc wide = cudaCreateChannelDesc<int>(), narrow = cudaCreateChannelDesc<char>();
  OK(cudaMallocArray(&words, &wide, 8));
  OK(cudaMallocArray(&bytes, &narrow, 32));
  // The manual asks for whole texels of one size, but NVIDIA's driver does not.
  OK(cuMemcpyHtoA(CUarray(words), 2, host.data(), 4));
  OK(cuMemcpyAtoD(CUdeviceptr(device), CUarray(words), 0, 6));
  OK(cuMemcpyAtoA(CUarray(words), 0, CUarray(bytes), 0, 8));
  OK(cudaFreeArray(words));
  if (!onNvidia()) // It does not check for a freed handle.
    FAILS(invalid, cudaFreeArray(words));

  cudaResourceDesc linear{cudaResourceTypeLinear};
  linear.res.linear = {device + 4, wide, 64};
  cudaTextureDesc sampling{};
  cudaTextureObject_t texture;
  FAILS(invalid, cudaCreateTextureObject(&texture, &linear, &sampling, nullptr));
  linear.res.linear.devPtr = device + 512;
  OK(cudaCreateTextureObject(&texture, &linear, &sampling, nullptr));
}

TEST(aBatchMayHaveToReadItsSourcesAtOnce) {
  int *source, *target = zeroed<int>(1);
  OK(cudaMallocHost(&source, sizeof *source));
  cudaStream_t stream = makeStream();
  size_t bytes = sizeof *source, start = 0;
  cudaMemcpyAttributes attributes{};
  auto copy = [&] {
    return cudaMemcpyBatchAsync((void **)&target, (const void **)&source, &bytes, 1, &attributes, &start, 1, stream);
  };
  FAILS(invalid, copy());
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderDuringApiCall;
  *source = 1;
  OK(copy());
  if (!onNvidia()) // It may queue a copy of the source.
    OK(cudaStreamQuery(stream));
  *source = 2;
  CHECK(first(target) == 1);
  start = 1;
  FAILS(invalid, copy());
}

TEST(adviceIsKeptForEachPage) {
  constexpr size_t part = 1 << 16;
  char *memory;
  OK(cudaMallocManaged(&memory, 3 * part));
  auto read = [&](cudaMemRangeAttribute attribute, size_t from, size_t parts) {
    int value;
    OK(cudaMemRangeGetAttribute(&value, sizeof value, attribute, memory + from * part, parts * part));
    return value;
  };
  cudaMemLocation second{cudaMemLocationTypeDevice, secondDevice()}, host{cudaMemLocationTypeHost};
  OK(cudaMemAdvise(memory, 2 * part, cudaMemAdviseSetReadMostly, host));
  OK(cudaMemAdvise(memory + part, 2 * part, cudaMemAdviseSetAccessedBy, second));
  OK(cudaMemPrefetchAsync(memory, part, second, 0));
  OK(cudaMemPrefetchAsync(memory + part, part, host, 0));
  CHECK(read(cudaMemRangeAttributeReadMostly, 0, 2) == 1 && read(cudaMemRangeAttributeReadMostly, 0, 3) == 0);
  CHECK(read(cudaMemRangeAttributeAccessedBy, 1, 2) == second.id && read(cudaMemRangeAttributeAccessedBy, 0, 2) == -2);
  auto prefetched = cudaMemRangeAttributeLastPrefetchLocation;
  CHECK(read(prefetched, 0, 1) == second.id && read(prefetched, 1, 1) == cudaCpuDeviceId &&
        read(prefetched, 0, 2) == -2);
  FAILS(invalid, cudaMemAdvise(memory, part, cudaMemAdviseSetAccessedBy, {cudaMemLocationTypeHostNuma}));
}

TEST(streamsAndCaptures) {
  cudaStream_t stream = makeStream();
  cudaStreamAttrValue value;
  FAILS(invalid, cudaStreamGetAttribute(stream, cudaLaunchAttributeCooperative, &value));
  OK(cudaSetDevice(secondDevice()));
  FAILS(secondDevice() ? invalid : cudaSuccess, cudaStreamCopyAttributes(stream, makeStream()));

  int *digits = zeroed<int>(1);
  cudaGraph_t graph = captured([&](cudaStream_t s) { append<<<1, 1, 0, s>>>(digits, 1); });
  cudaGraphNode_t node = firstNode(graph);
  cudaGraphExec_t executable;
  cudaGraphEdgeData special{cudaGraphKernelNodePortProgrammatic, 0, cudaGraphDependencyTypeProgrammatic};
  cudaStreamCaptureStatus status;
  const cudaGraphNode_t *nodes;
  const cudaGraphEdgeData *edges;
  OK(cudaStreamBeginCaptureToGraph(stream, graph, &node, &special, 1, cudaStreamCaptureModeRelaxed));
  FAILS(cudaErrorLossyQuery, cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes));
  FAILS(invalid, cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, nullptr, &edges));
  if (!onNvidia()) // It does not refuse both.
    CHECK(cudaGraphInstantiate(&executable, graph, 0) != cudaSuccess && cudaGraphDestroy(graph) != cudaSuccess);
  OK(cudaStreamEndCapture(stream, &graph));
  instantiate(graph);
}

TEST(graphStructure) {
  cudaGraph_t graph = makeGraph(), parent = makeGraph();
  cudaGraphNode_t a, b;
  cudaGraphEdgeData special{cudaGraphKernelNodePortLaunchCompletion};
  OK(cudaGraphAddEmptyNode(&a, graph, nullptr, 0));
  OK(cudaGraphAddEmptyNode(&b, graph, &a, 1));
  OK(cudaGraphRemoveDependencies(graph, &a, &b, &special, 1)); // The manual asks for the edge's own data.
  FAILS(invalid, cudaGraphRemoveDependencies(graph, &a, &b, nullptr, 1));
  OK(cudaGraphAddDependencies(graph, &a, &b, nullptr, 1));
  OK(cudaGraphAddDependencies(graph, &b, &a, nullptr, 1));
  cudaGraphExec_t executable;
  cudaGraphInstantiateParams how{};
  FAILS(invalid, cudaGraphInstantiateWithParams(&executable, graph, &how));
  CHECK(how.result_out == cudaGraphInstantiateInvalidStructure);
  FAILS(invalid, cudaGraphInstantiate(&executable, parent, cudaGraphInstantiateFlagDeviceLaunch | 1));

  void *memory;
  cudaGraph_t owner = captured([&](cudaStream_t stream) {
    OK(cudaMallocAsync(&memory, 4, stream));
    OK(cudaMemsetAsync(memory, 1, 4, stream));
  });
  size_t count = 1;
  OK(cudaGraphGetEdges(owner, &a, &b, nullptr, &count));
  CHECK(cudaGraphRemoveDependencies(owner, &a, &b, nullptr, 1) != cudaSuccess);
  CHECK(cudaGraphAddChildGraphNode(&a, parent, nullptr, 0, owner) != cudaSuccess);
  cudaGraphNodeParams moved{cudaGraphNodeTypeGraph};
  moved.graph = {owner, cudaGraphChildGraphOwnershipMove};
  OK(cudaGraphAddNode(&a, parent, nullptr, nullptr, 0, &moved));
  CHECK(cudaGraphClone(&graph, parent) != cudaSuccess);
  executable = instantiate(parent);
  OK(cudaGraphLaunch(executable, 0));
  CHECK(first((char *)memory) == 1);
  FAILS(invalid, cudaGraphLaunch(executable, 0));
}

TEST(graphUpdates) {
  int *digits = zeroed<int>(64), *other = zeroed<int>(64), host[64];
  auto update = [](auto before, auto after) {
    cudaGraphExecUpdateResultInfo outcome;
    cudaError_t status = cudaGraphExecUpdate(instantiate(captured(before)), captured(after), &outcome);
    CHECK(status == (outcome.result ? cudaErrorGraphExecUpdateFailure : cudaSuccess));
    return outcome.result;
  };
  auto fill = [&](size_t rows) { return [=](cudaStream_t s) { OK(cudaMemset2DAsync(digits, 8, 0, 4, rows, s)); }; };
  auto copy = [&](int *to) {
    return [=](cudaStream_t s) { OK(cudaMemcpyAsync(to, digits, 4, cudaMemcpyDefault, s)); };
  };
  auto launch = [&](int digit) { return [=](cudaStream_t s) { append<<<1, 1, 0, s>>>(digits, digit); }; };
  auto cooperate = [&](cudaStream_t s) {
    void *arguments[] = {&digits, host};
    OK(cudaLaunchCooperativeKernel(append, 1, 1, arguments, 0, s));
  };
  CHECK(update(fill(2), fill(3)) == cudaGraphExecUpdateErrorParametersChanged);
  CHECK(update(copy(other), copy(other + 1)) == cudaGraphExecUpdateSuccess);
  if (!onNvidia()) // It takes the update, and the launch then faults.
    CHECK(update(copy(other), copy(host)) == cudaGraphExecUpdateErrorParametersChanged);
  CHECK(update(launch(1), cooperate) == cudaGraphExecUpdateErrorAttributesChanged);

  cudaGraph_t rows =
      captured([&](cudaStream_t s) { OK(cudaMemcpy2DAsync(other, 8, digits, 8, 4, 2, cudaMemcpyDefault, s)); });
  FAILS(invalid,
        cudaGraphExecMemcpyNodeSetParams1D(instantiate(rows), firstNode(rows), other, digits, 4, cudaMemcpyDefault));

  cudaGraph_t parent = makeGraph();
  cudaGraphNode_t child;
  OK(cudaGraphAddChildGraphNode(&child, parent, nullptr, 0, captured(launch(1))));
  cudaGraphExec_t executable = instantiate(parent);
  FAILS(cudaErrorGraphExecUpdateFailure, cudaGraphExecChildGraphNodeSetParams(executable, child, captured(fill(1))));
  OK(cudaGraphExecChildGraphNodeSetParams(executable, child, captured(launch(7))));
  OK(cudaGraphLaunch(executable, 0));
  CHECK(first(digits) == 7);
}
