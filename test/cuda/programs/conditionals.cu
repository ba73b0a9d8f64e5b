// Conditional graph nodes.
#include "order.h"

#include <thread>

using Handle = cudaGraphConditionalHandle;

__global__ void choose(Handle handle, const int *value) { cudaGraphSetConditional(handle, *value); }
__global__ void countDown(Handle handle, int *left) { cudaGraphSetConditional(handle, --*left); }
__global__ void crash() { __trap(); }

static cudaGraph_t makeGraph() {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  return graph;
}

static Handle makeHandle(cudaGraph_t graph, unsigned initial = 0) {
  Handle handle;
  OK(cudaGraphConditionalHandleCreate(&handle, graph, initial, initial ? cudaGraphCondAssignDefault : 0));
  return handle;
}

static std::vector<cudaGraphNode_t> nodesOf(cudaGraph_t graph) {
  size_t count;
  OK(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count)
    OK(cudaGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

/// Captures work that comes after all of the graph's nodes.
template <class Work> static void extend(cudaGraph_t graph, Work work) {
  cudaStream_t stream = makeStream();
  std::vector<cudaGraphNode_t> nodes = nodesOf(graph);
  OK(cudaStreamBeginCaptureToGraph(stream, graph, nodes.data(), nullptr, nodes.size(), cudaStreamCaptureModeGlobal));
  work(stream);
  OK(cudaStreamEndCapture(stream, &graph));
}

static void addAppend(cudaGraph_t graph, int *digits, int digit) {
  extend(graph, [&](cudaStream_t stream) { append<<<1, 1, 0, stream>>>(digits, digit); });
}

static cudaGraph_t *addConditional(cudaGraph_t graph, Handle handle, cudaGraphConditionalNodeType type,
                                   unsigned size = 1, cudaError_t expected = cudaSuccess) {
  cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
  params.conditional = {handle, type, size};
  std::vector<cudaGraphNode_t> nodes = nodesOf(graph);
  cudaGraphNode_t node;
  FAILS(expected, cudaGraphAddNode(&node, graph, nodes.data(), nullptr, nodes.size(), &params));
  return params.conditional.phGraph_out;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

static void put(int *memory, int value) { OK(cudaMemcpy(memory, &value, sizeof value, cudaMemcpyDefault)); }

/// What a node spells for the conditions 0 to 3. Its bodies append 1, 2 and so on, and the node after it appends 9.
static std::vector<int> choices(cudaGraphConditionalNodeType type, unsigned size) {
  int *digits = zeroed<int>(1), *value = zeroed<int>(1);
  cudaGraph_t graph = makeGraph();
  Handle handle = makeHandle(graph);
  extend(graph, [&](cudaStream_t stream) { choose<<<1, 1, 0, stream>>>(handle, value); });
  cudaGraph_t *bodies = addConditional(graph, handle, type, size);
  for (unsigned i = 0; i < size; ++i)
    addAppend(bodies[i], digits, i + 1);
  addAppend(graph, digits, 9);
  cudaGraphExec_t executable = instantiate(graph);
  OK(cudaGraphDestroy(graph));
  std::vector<int> spelled;
  for (int i = 0; i < 4; ++i) {
    put(digits, 0);
    put(value, i);
    OK(cudaGraphLaunch(executable, 0));
    spelled.push_back(first(digits));
  }
  return spelled;
}

TEST(ifElseAndSwitch) {
  CHECK(choices(cudaGraphCondTypeIf, 1) == std::vector{9, 19, 19, 19});
  CHECK(choices(cudaGraphCondTypeIf, 2) == std::vector{29, 19, 19, 19});
  CHECK(choices(cudaGraphCondTypeSwitch, 3) == std::vector{19, 29, 39, 9});
}

TEST(aNodeWaitsForItsConditionEvenWithoutAnEdge) {
  skipOnNvidia("without an edge, CUDA leaves the order open");
  int *digits = zeroed<int>(1), *value = zeroed<int>(1);
  put(value, 1);
  cudaGraph_t graph = makeGraph();
  Handle handle = makeHandle(graph);
  extend(graph, [&](cudaStream_t stream) {
    OK(cudaLaunchHostFunc(stream, [](void *) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }, nullptr));
    choose<<<1, 1, 0, stream>>>(handle, value);
  });
  cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
  params.conditional = {handle, cudaGraphCondTypeIf, 1};
  cudaGraphNode_t node;
  OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &params));
  addAppend(*params.conditional.phGraph_out, digits, 7);
  OK(cudaGraphLaunch(instantiate(graph), 0));
  CHECK(first(digits) == 7);
}

TEST(aLoopHoldsOtherNodesAndStartsFromItsDefault) {
  int *digits = zeroed<int>(1), *left = zeroed<int>(1), *copy = zeroed<int>(2);
  cudaGraph_t graph = makeGraph();
  Handle loop = makeHandle(graph, 1);
  cudaGraph_t body = *addConditional(graph, loop, cudaGraphCondTypeWhile);
  Handle inner = makeHandle(body);
  extend(body, [&](cudaStream_t stream) {
    countDown<<<1, 1, 0, stream>>>(loop, left);
    choose<<<1, 1, 0, stream>>>(inner, left);
  });
  cudaGraph_t *arms = addConditional(body, inner, cudaGraphCondTypeSwitch, 3);
  for (int i = 0; i < 3; ++i)
    addAppend(arms[i], digits, i + 1);
  extend(body, [&](cudaStream_t stream) {
    OK(cudaMemcpyAsync(copy, digits, sizeof(int), cudaMemcpyDefault, stream));
    OK(cudaMemsetAsync(copy + 1, 7, 1, stream));
  });
  cudaGraphExec_t executable = instantiate(graph);
  for (int turns : {4, 2}) {
    put(left, turns);
    OK(cudaGraphLaunch(executable, 0));
  }
  CHECK(download(copy, 2) == std::vector{32121, 7});
}

static cudaGraph_t appendingSwitch(int *digits, unsigned choice, int base) {
  cudaGraph_t graph = makeGraph();
  cudaGraph_t *arms = addConditional(graph, makeHandle(graph, choice), cudaGraphCondTypeSwitch, 3);
  for (int i = 0; i < 3; ++i)
    addAppend(arms[i], digits, base + i);
  return graph;
}

TEST(launchesKeepTheirOrderAndTheirParametersWithoutBlocking) {
  int *digits = zeroed<int>(1);
  cudaGraph_t graph = appendingSwitch(digits, 1, 0), other = appendingSwitch(digits, 2, 5);
  cudaGraphExec_t executable = instantiate(graph);
  cudaStream_t stream = makeStream();
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaStreamSynchronize(stream));

  Gate gate(stream);
  append<<<1, 1, 0, stream>>>(digits, 2);
  OK(cudaGraphLaunch(executable, stream));
  append<<<1, 1, 0, stream>>>(digits, 3);
  cudaGraphExecUpdateResultInfo outcome;
  OK(cudaGraphExecUpdate(executable, other, &outcome));
  OK(cudaGraphLaunch(executable, stream));
  if (!onNvidia()) // It waits for the launches of a graph with conditional nodes.
    OK(cudaGraphExecDestroy(executable));
  OK(cudaGraphDestroy(graph));
  OK(cudaGraphDestroy(other));
  FAILS(cudaErrorNotReady, cudaStreamQuery(stream));
  OK(cudaStreamDestroy(stream));
  gate.open();
  OK(cudaDeviceSynchronize());
  CHECK(first(digits) == 12137);
}

TEST(aFaultEndsALoop) {
  cudaGraph_t graph = makeGraph();
  cudaGraph_t body = *addConditional(graph, makeHandle(graph, 1), cudaGraphCondTypeWhile);
  extend(body, [](cudaStream_t stream) { crash<<<1, 1, 0, stream>>>(); });
  cudaGraphLaunch(instantiate(graph), 0); // It may already see the fault.
  FAILS(cudaErrorLaunchFailure, cudaDeviceSynchronize());
  if (resetAfterFault())
    CHECK(choices(cudaGraphCondTypeIf, 1) == std::vector{9, 19, 19, 19});
}

TEST(restrictions) {
  cudaGraph_t graph = makeGraph(), clone;
  cudaGraphExec_t executable;
  cudaGraphNode_t node;
  Handle handle = makeHandle(graph);
  cudaGraphInstantiateParams params{};
  FAILS(cudaErrorInvalidValue, cudaGraphInstantiateWithParams(&executable, graph, &params));
  CHECK(params.result_out == cudaGraphInstantiateConditionalHandleUnused);
  addConditional(graph, handle + 1, cudaGraphCondTypeIf, 1, cudaErrorInvalidValue);
  addConditional(graph, handle, cudaGraphCondTypeIf, 3, cudaErrorInvalidValue);
  addConditional(graph, handle, cudaGraphCondTypeWhile, 2, cudaErrorInvalidValue);
  addConditional(graph, handle, cudaGraphCondTypeSwitch, 0, cudaErrorInvalidValue);

  cudaGraph_t body = *addConditional(graph, handle, cudaGraphCondTypeIf);
  FAILS(cudaErrorInvalidValue, cudaGraphDestroy(body));
  FAILS(cudaErrorNotSupported, cudaGraphClone(&clone, graph));
  FAILS(cudaErrorNotSupported, cudaGraphAddChildGraphNode(&node, makeGraph(), nullptr, 0, graph));
  cudaGraphExec_t only = instantiate(graph);
  FAILS(cudaErrorNotSupported, cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphExecDestroy(only));
  OK(cudaGraphAddEventRecordNode(&node, body, nullptr, 0, makeEvent()));
  FAILS(cudaErrorInvalidValue, cudaGraphInstantiate(&executable, graph));
}
