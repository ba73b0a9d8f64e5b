// Executable graphs: private clones that can be launched and updated.
#include "Conditional.h"
#include "Graph.h"
#include "Memory.h"
#include "Module.h"

#include <algorithm>
#include <tuple>

namespace ptx2amd::cuda {
namespace {

struct Executable {
  std::shared_ptr<Graph> graph;
  uint64_t flags = 0;
  std::vector<Fill> defaults; ///< They set conditional handles, at the start of each launch.
  Marker lastLaunch;          ///< Launches of one graph never overlap, even in different streams.
};
using Executables = Handles<Executable, CUgraphExec>;

std::shared_ptr<Executable> executableFor(CUgraphExec handle) {
  return Executables::get(handle, CUDA_ERROR_INVALID_VALUE);
}

std::unordered_map<const Node *, size_t> positions(const Graph &graph) {
  std::unordered_map<const Node *, size_t> result;
  for (const std::shared_ptr<Node> &node : graph.nodes)
    result.emplace(node.get(), result.size());
  return result;
}

/// What an update may not change about an address: whether it is in an array, and whose memory it is otherwise.
std::pair<bool, const Device *> homeOf(const char *address, CUmemorytype type = CU_MEMORYTYPE_UNIFIED) {
  const Allocation *allocation = findAllocation(toDevice(address));
  bool onDevice = allocation && allocation->kind == Allocation::OnDevice;
  return {type == CU_MEMORYTYPE_ARRAY, onDevice ? &allocation->context->device : nullptr};
}

/// Memory that has been freed since tells nothing.
bool hasMoved(const Copy::End &before, CUmemorytype oldType, const Copy::End &after, CUmemorytype newType) {
  auto old = homeOf(before.start, oldType), fresh = homeOf(after.start, newType);
  return old.first != fresh.first || (old.second && before.onDevice && old.second != fresh.second);
}

CUgraphExecUpdateResultInfo compare(const Graph &old, const Graph &fresh);

/// The two are of one kind.
CUgraphExecUpdateResultInfo compare(const Operation &before, const Operation &after) {
  if (auto *old = std::get_if<Conditional>(&before)) {
    const auto &fresh = std::get<Conditional>(after);
    if (old->type != fresh.type || old->bodies.size() != fresh.bodies.size() ||
        old->condition->context != fresh.condition->context)
      return {CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED};
  }
  for (size_t i = 0; i < graphsIn(before).size(); ++i)
    if (CUgraphExecUpdateResultInfo outcome = compare(*graphsIn(before)[i], *graphsIn(after)[i]); outcome.result)
      return outcome;
  if (auto *old = std::get_if<KernelLaunch>(&before)) {
    const auto &fresh = std::get<KernelLaunch>(after);
    if (old->function->context != fresh.function->context)
      return {CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE};
    if (old->config.cooperative != fresh.config.cooperative)
      return {CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED};
  } else if (auto *copy = std::get_if<Copy>(&before)) {
    const auto &fresh = std::get<Copy>(after);
    if (hasMoved(copy->to, copy->params.dstMemoryType, fresh.to, fresh.params.dstMemoryType) ||
        hasMoved(copy->from, copy->params.srcMemoryType, fresh.from, fresh.params.srcMemoryType))
      return {CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED};
  } else if (auto *fill = std::get_if<Fill>(&before)) {
    const CUDA_MEMSET_NODE_PARAMS &a = fill->params, &b = std::get<Fill>(after).params;
    if (std::max(a.height, b.height) > 1 &&
        std::tie(a.pitch, a.elementSize, a.width, a.height) != std::tie(b.pitch, b.elementSize, b.width, b.height))
      return {CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED};
  }
  return {CU_GRAPH_EXEC_UPDATE_SUCCESS};
}

/// Nodes pair up by the order in which they were added.
CUgraphExecUpdateResultInfo compare(const Graph &old, const Graph &fresh) {
  if (old.nodes.size() != fresh.nodes.size())
    return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
  auto oldPositions = positions(old), freshPositions = positions(fresh);
  auto sameSource = [&](const Edge &a, const Edge &b) { return oldPositions[a.from] == freshPositions[b.from]; };
  for (size_t i = 0; i < old.nodes.size(); ++i) {
    const Node &before = *old.nodes[i], &after = *fresh.nodes[i];
    if (before.dependencies.size() != after.dependencies.size())
      return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, Nodes::of(&after)};
    if (auto edge = std::ranges::mismatch(before.dependencies, after.dependencies, sameSource).in2;
        edge != after.dependencies.end())
      return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, Nodes::of(&after), Nodes::of(edge->from)};
    if (before.type() != after.type())
      return {CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, Nodes::of(&after)};
    if (auto [result, node, from] = compare(before.operation, after.operation); result)
      return {result, node ? node : Nodes::of(&after), from};
  }
  return {CU_GRAPH_EXEC_UPDATE_SUCCESS};
}

void update(Graph &old, const Graph &fresh) {
  for (size_t i = 0; i < old.nodes.size(); ++i) {
    Operation &before = old.nodes[i]->operation;
    const Operation &after = fresh.nodes[i]->operation;
    for (size_t child = 0; child < graphsIn(before).size(); ++child)
      update(*graphsIn(before)[child], *graphsIn(after)[child]);
    if (auto *conditional = std::get_if<Conditional>(&before)) // The new kernels name the new handle.
      conditional->condition = std::get<Conditional>(after).condition;
    else if (graphsIn(before).empty())
      before = after;
  }
  old.userObjects.insert(old.userObjects.end(), fresh.userObjects.begin(), fresh.userObjects.end());
}

Node &executableNode(CUgraphExec executable, CUgraphNode node) {
  return deref(executableFor(executable)->graph->findClone(nodeFor(node)));
}

Node &switchableNode(CUgraphExec executable, CUgraphNode handle) {
  Node &node = executableNode(executable, handle);
  require(node.type() <= CU_GRAPH_NODE_TYPE_MEMSET);
  return node;
}

bool holdsUserObjects(const Graph &graph) {
  return !graph.userObjects.empty() || std::ranges::any_of(graph.nodes, [](const auto &node) {
    return std::ranges::any_of(graphsIn(node->operation), [](const auto &child) { return holdsUserObjects(*child); });
  });
}

bool holdsLiveMemory(const Graph &graph) {
  return std::ranges::any_of(graph.nodes, [](const auto &node) {
    auto *allocation = std::get_if<GraphAllocation>(&node->operation);
    auto *child = std::get_if<ChildGraph>(&node->operation);
    return allocation ? allocation->memory->live != nullptr : child && holdsLiveMemory(*child->graph);
  });
}

} // namespace

void run(const ChildGraph &child, Stream &stream) { child.graph->scheduled().run(stream); }

void replaceInExecutable(CUgraphExec executable, CUgraphNode node, Operation operation) {
  Node &target = executableNode(executable, node);
  require(operation.index() == target.operation.index());
  CUgraphExecUpdateResult result = compare(target.operation, operation).result;
  require(!result || target.type() != CU_GRAPH_NODE_TYPE_GRAPH, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  // A kernel's parameters do not say whether it is cooperative.
  require(!result ||
          (result == CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED && target.type() == CU_GRAPH_NODE_TYPE_KERNEL));
  for (const Operation *side : {&target.operation, &operation})
    if (auto *copy = std::get_if<Copy>(side))
      require(copy->params.Height == 1 && copy->params.Depth == 1);
  if (auto *child = std::get_if<ChildGraph>(&target.operation)) // In place, so that its nodes can still be named.
    update(*child->graph, *std::get<ChildGraph>(operation).graph);
  else
    replaceOperation(target, std::move(operation));
}

void cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  require(executable && flags < 2 * CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) {
    require(!(flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
    fail(CUDA_ERROR_NOT_SUPPORTED, "launching a graph from device code is not supported");
  }
  std::shared_ptr<Graph> source = graphFor(graph);
  require(!isBeingCaptured(*source), CUDA_ERROR_ILLEGAL_STATE);
  require(source->lastExecutable.expired() || !(source->hasMemoryNodes() || source->hasConditionalNodes()),
          CUDA_ERROR_NOT_SUPPORTED);
  checkConditionals(*source);
  auto created = std::make_shared<Executable>();
  source->lastExecutable = created->graph = source->clone();
  created->graph->scheduled();
  created->defaults = defaultsOf(*created->graph);
  created->flags = flags & ~uint64_t(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD);
  *executable = Executables::add(created);
}

void cuGraphInstantiateWithParams(CUgraphExec *executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
  deref(params).hErrNode_out = nullptr;
  params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  std::shared_ptr<Graph> source = graphFor(graph);
  params->result_out = CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE;
  source->sorted();
  params->result_out = CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED;
  checkHandlesAreUsed(*source);
  params->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  cuGraphInstantiateWithFlags(executable, graph, params->flags);
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void cuGraphInstantiate_v2(CUgraphExec *executable, CUgraph graph, CUgraphNode *errorNode, char *log, size_t logBytes) {
  setIfAsked(errorNode, nullptr);
  if (logBytes)
    setIfAsked(log, '\0');
  cuGraphInstantiateWithFlags(executable, graph, 0);
}

void cuGraphExecGetFlags(CUgraphExec executable, uint64_t *flags) { deref(flags) = executableFor(executable)->flags; }

void cuGraphExecDestroy(CUgraphExec executable) {
  std::shared_ptr<Executable> doomed = Executables::remove(executable, CUDA_ERROR_INVALID_VALUE);
  // A user object must outlive the launches that may use it.
  if (holdsUserObjects(*doomed->graph) && doomed->lastLaunch.event)
    checkUnlocked(ptx2amd_event_synchronize, doomed->lastLaunch.event);
}

/// Instantiation has already loaded all that a launch needs.
void cuGraphUpload(CUgraphExec executable, CUstream stream) {
  streamFor(stream);
  executableFor(executable);
}

void cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  std::shared_ptr<Stream> target = streamFor(stream);
  std::shared_ptr<Executable> launched = executableFor(executable);
  if (target->capture)
    target->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  if (!(launched->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH))
    require(!holdsLiveMemory(*launched->graph));
  launched->lastLaunch.blockStream(*target);
  for (const Fill &fill : std::vector(launched->defaults)) // Submitting lets an update in.
    target->submit(fill);
  target->submit(ChildGraph{launched->graph});
  launched->lastLaunch.record(*target);
}

void cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo *outcome) {
  std::shared_ptr<Graph> old = executableFor(executable)->graph, fresh = graphFor(graph);
  deref(outcome) = compare(*old, *fresh);
  require(outcome->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  update(*old, *fresh);
  executableFor(executable)->defaults = defaultsOf(*old);
}

void cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphNode *errorNode, CUgraphExecUpdateResult *result) {
  CUgraphExecUpdateResultInfo outcome = compare(*executableFor(executable)->graph, *graphFor(graph));
  setIfAsked(errorNode, outcome.errorNode);
  setIfAsked(result, outcome.result);
  cuGraphExecUpdate_v2(executable, graph, &outcome);
}

void cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  switchableNode(executable, node).enabled = enabled;
}
void cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode node, unsigned *enabled) {
  deref(enabled) = switchableNode(executable, node).enabled;
}

} // namespace ptx2amd::cuda
