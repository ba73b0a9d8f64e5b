// Adding each kind of node, and reading and changing its parameters.
#include "Conditional.h"
#include "Graph.h"
#include "Memory.h"
#include "Module.h"

namespace ptx2amd::cuda {
namespace {

template <class Kind> Kind &operationOf(CUgraphNode node) { return deref(std::get_if<Kind>(&nodeFor(node).operation)); }

void addNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count, Operation operation,
             const CUgraphEdgeData *edges = nullptr) {
  std::shared_ptr<Graph> target = graphFor(graph);
  require(node);
  *node = Nodes::of(&target->add(std::move(operation), makeEdges(*target, dependencies, edges, count)));
}

void addAllocationNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                       CUDA_MEM_ALLOC_NODE_PARAMS &params, const CUgraphEdgeData *edges = nullptr) {
  std::shared_ptr<Graph> target = graphFor(graph);
  require(node);
  require(!target->isChild, CUDA_ERROR_NOT_SUPPORTED); // Nothing may fail once the node has taken a block.
  std::vector<Edge> before = makeEdges(*target, dependencies, edges, count);
  *node = Nodes::of(&target->add(makeGraphAllocation(params, *target, before), before));
}

void setNode(CUgraphNode node, Operation operation) { replaceOperation(nodeFor(node), std::move(operation)); }

/// A copy of a graph with memory nodes would share its addresses, so only a move can make it a child.
ChildGraph childGraph(CUgraph handle, CUgraphChildGraphNodeOwnership ownership = CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE) {
  std::shared_ptr<Graph> graph = graphFor(handle);
  require(unsigned(ownership) <= CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE);
  require(ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE || !graph->hasMemoryNodes(), CUDA_ERROR_NOT_SUPPORTED);
  require(!graph->hasConditionalNodes(), CUDA_ERROR_NOT_SUPPORTED);
  return {graph};
}

KernelLaunch kernelNode(const CUDA_KERNEL_NODE_PARAMS_v1 *params) {
  return makeLaunch(deref(params), currentContext());
}

KernelLaunch kernelNode(const CUDA_KERNEL_NODE_PARAMS *params) {
  CUDA_KERNEL_NODE_PARAMS_v1 launch = deref(params);
  if (launch.func)
    return kernelNode(&launch);
  launch.func = reinterpret_cast<CUfunction>(params->kern);
  return makeLaunch(launch, contextFor(params->ctx));
}

Operation makeOperation(CUgraphNodeParams &params) {
  switch (params.type) {
  case CU_GRAPH_NODE_TYPE_KERNEL:
    return kernelNode(&params.kernel);
  case CU_GRAPH_NODE_TYPE_MEMCPY:
    return makeCopy(params.memcpy.copyParams);
  case CU_GRAPH_NODE_TYPE_MEMSET:
    return makeFill(params.memset);
  case CU_GRAPH_NODE_TYPE_HOST:
    return makeHostCall(params.host);
  case CU_GRAPH_NODE_TYPE_GRAPH:
    return childGraph(params.graph.graph, params.graph.ownership);
  case CU_GRAPH_NODE_TYPE_EMPTY:
    return Empty{};
  case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    return EventWait{Events::get(params.eventWait.event)};
  case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
    return EventRecord{Events::get(params.eventRecord.event)};
  case CU_GRAPH_NODE_TYPE_MEM_FREE:
    return makeGraphFree(params.free.dptr);
  case CU_GRAPH_NODE_TYPE_CONDITIONAL:
    return makeConditional(params.conditional);
  default:
    require(unsigned(params.type) < CU_GRAPH_NODE_TYPE_CONDITIONAL);
    fail(CUDA_ERROR_NOT_SUPPORTED, "semaphore and memory-operation graph nodes are not supported");
  }
}

Operation makeReplacement(CUgraphNodeParams *params) {
  require(deref(params).type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && params->type != CU_GRAPH_NODE_TYPE_MEM_FREE &&
          params->type != CU_GRAPH_NODE_TYPE_CONDITIONAL);
  return makeOperation(*params);
}

} // namespace

// Any kind

void cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, const CUgraphEdgeData *edges,
                       size_t count, CUgraphNodeParams *params) {
  if (deref(params).type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
    return addAllocationNode(node, graph, dependencies, count, params->alloc, edges);
  addNode(node, graph, dependencies, count, makeOperation(*params), edges);
  if (params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    Node &added = nodeFor(*node);
    for (const std::shared_ptr<Graph> &body : graphsIn(added.operation))
      added.bodyHandles.push_back(Graphs::add(body));
    params->conditional.phGraph_out = added.bodyHandles.data();
  }
}
void cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                    CUgraphNodeParams *params) {
  cuGraphAddNode_v2(node, graph, dependencies, nullptr, count, params);
}
void cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams *params) { setNode(node, makeReplacement(params)); }
void cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraphNodeParams *params) {
  replaceInExecutable(executable, node, makeReplacement(params));
}
void cuGraphAddEmptyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count) {
  addNode(node, graph, dependencies, count, Empty{});
}

// Kernels

void cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                          const CUDA_KERNEL_NODE_PARAMS_v1 *params) {
  addNode(node, graph, dependencies, count, kernelNode(params));
}
void cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                             const CUDA_KERNEL_NODE_PARAMS *params) {
  addNode(node, graph, dependencies, count, kernelNode(params));
}
void cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1 *params) {
  setNode(node, kernelNode(params));
}
void cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *params) {
  setNode(node, kernelNode(params));
}
void cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                    const CUDA_KERNEL_NODE_PARAMS_v1 *params) {
  replaceInExecutable(executable, node, kernelNode(params));
}
void cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                       const CUDA_KERNEL_NODE_PARAMS *params) {
  replaceInExecutable(executable, node, kernelNode(params));
}

void cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v1 *params) {
  KernelLaunch &launch = operationOf<KernelLaunch>(node);
  std::shared_ptr<Module> module = launch.function->load(launch.function->buildFor(launch.config));
  const ptx2amd_kernel_info &info = launch.function->info();
  std::vector<void *> &pointers = nodeFor(node).argumentPointers;
  pointers.clear();
  for (const ptx2amd_param &param : std::span(info.params, info.param_count))
    pointers.push_back(launch.params.data() + param.offset);
  const auto &[grid, block, sharedBytes, cooperative] = launch.config;
  deref(params) = {Functions::of(launch.function.get()),
                   grid[0],
                   grid[1],
                   grid[2],
                   block[0],
                   block[1],
                   block[2],
                   sharedBytes,
                   pointers.data()};
}

void cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *params) {
  cuGraphKernelNodeGetParams(node, params);
  params->kern = operationOf<KernelLaunch>(node).kernel;
  params->ctx = Contexts::of(operationOf<KernelLaunch>(node).function->context);
}

void cuGraphKernelNodeSetAttribute(CUgraphNode node, CUlaunchAttributeID id, const CUlaunchAttributeValue *value) {
  applyAttribute(operationOf<KernelLaunch>(node), id, deref(value));
}

void cuGraphKernelNodeGetAttribute(CUgraphNode node, CUlaunchAttributeID id, CUlaunchAttributeValue *value) {
  KernelLaunch &launch = operationOf<KernelLaunch>(node);
  deref(value) = launch.hints.contains(id) ? launch.hints[id] : CUlaunchAttributeValue{};
  if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
    value->cooperative = launch.config.cooperative;
}

void cuGraphKernelNodeCopyAttributes(CUgraphNode to, CUgraphNode from) {
  KernelLaunch &target = operationOf<KernelLaunch>(to), &source = operationOf<KernelLaunch>(from);
  require(target.function->context == source.function->context, CUDA_ERROR_INVALID_CONTEXT);
  target.hints = source.hints;
  target.config.cooperative = source.config.cooperative;
}

// Copies and fills. Addresses are unified, so these need no context.

void cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                          const CUDA_MEMCPY3D *params, CUcontext context) {
  addNode(node, graph, dependencies, count, makeCopy(deref(params)));
}
void cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D *params) {
  deref(params) = operationOf<Copy>(node).params;
}
void cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D *params) {
  setNode(node, makeCopy(deref(params)));
}
void cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *params,
                                    CUcontext context) {
  replaceInExecutable(executable, node, makeCopy(deref(params)));
}
void cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                          const CUDA_MEMSET_NODE_PARAMS *params, CUcontext context) {
  addNode(node, graph, dependencies, count, makeFill(deref(params)));
}
void cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS *params) {
  deref(params) = operationOf<Fill>(node).params;
}
void cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params) {
  setNode(node, makeFill(deref(params)));
}
void cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params,
                                    CUcontext context) {
  replaceInExecutable(executable, node, makeFill(deref(params)));
}

// Host functions

void cuGraphAddHostNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                        const CUDA_HOST_NODE_PARAMS *params) {
  addNode(node, graph, dependencies, count, makeHostCall(deref(params)));
}
void cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS *params) {
  deref(params) = operationOf<HostCall>(node).params;
}
void cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS *params) {
  setNode(node, makeHostCall(deref(params)));
}
void cuGraphExecHostNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_HOST_NODE_PARAMS *params) {
  replaceInExecutable(executable, node, makeHostCall(deref(params)));
}

// Child graphs

void cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                              CUgraph child) {
  addNode(node, graph, dependencies, count, childGraph(child));
}
void cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child) {
  deref(child) = Graphs::add(operationOf<ChildGraph>(node).graph);
}
void cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraph child) {
  replaceInExecutable(executable, node, childGraph(child));
}

// Events

void cuGraphAddEventRecordNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                               CUevent event) {
  addNode(node, graph, dependencies, count, EventRecord{Events::get(event)});
}
void cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent *event) {
  deref(event) = Events::of(operationOf<EventRecord>(node).event.get());
}
void cuGraphEventRecordNodeSetEvent(CUgraphNode node, CUevent event) { setNode(node, EventRecord{Events::get(event)}); }
void cuGraphExecEventRecordNodeSetEvent(CUgraphExec executable, CUgraphNode node, CUevent event) {
  replaceInExecutable(executable, node, EventRecord{Events::get(event)});
}
void cuGraphAddEventWaitNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                             CUevent event) {
  addNode(node, graph, dependencies, count, EventWait{Events::get(event)});
}
void cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent *event) {
  deref(event) = Events::of(operationOf<EventWait>(node).event.get());
}
void cuGraphEventWaitNodeSetEvent(CUgraphNode node, CUevent event) { setNode(node, EventWait{Events::get(event)}); }
void cuGraphExecEventWaitNodeSetEvent(CUgraphExec executable, CUgraphNode node, CUevent event) {
  replaceInExecutable(executable, node, EventWait{Events::get(event)});
}

// Memory

void cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                            CUDA_MEM_ALLOC_NODE_PARAMS *params) {
  addAllocationNode(node, graph, dependencies, count, deref(params));
}
void cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *params) {
  deref(params) = operationOf<GraphAllocation>(node).memory->params;
}
void cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                           CUdeviceptr address) {
  addNode(node, graph, dependencies, count, makeGraphFree(address));
}
void cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *address) {
  deref(address) = operationOf<GraphFree>(node).memory->params.dptr;
}

} // namespace ptx2amd::cuda
