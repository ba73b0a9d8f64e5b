// Making and checking conditional nodes. BodyRunner.cpp runs them.
#include "Conditional.h"

#include "Graph.h"
#include "Module.h"

#include <algorithm>

namespace ptx2amd::cuda {
namespace {

constexpr unsigned assignDefault = 1, mostBodies = 1 << 16;

std::map<CUdeviceptr, std::weak_ptr<Condition>> &conditions() {
  return immortal<std::map<CUdeviceptr, std::weak_ptr<Condition>>>();
}

/// Visits the nodes of the graph, and of all the graphs inside it.
template <class Visit> void forEachNode(const Graph &graph, const Visit &visit) {
  for (const std::shared_ptr<Node> &node : graph.nodes) {
    visit(*node);
    for (const std::shared_ptr<Graph> &child : graphsIn(node->operation))
      forEachNode(*child, visit);
  }
}

std::multiset<const Condition *> conditionsUsedIn(const Graph &graph) {
  std::multiset<const Condition *> used;
  forEachNode(graph, [&](const Node &node) {
    if (auto *conditional = std::get_if<Conditional>(&node.operation))
      used.insert(conditional->condition.get());
  });
  return used;
}

void checkNodeOfBody(const Node &node, const Context &context) {
  CUgraphNodeType type = node.type();
  if (type > CU_GRAPH_NODE_TYPE_MEMSET && type != CU_GRAPH_NODE_TYPE_GRAPH && type != CU_GRAPH_NODE_TYPE_EMPTY &&
      type != CU_GRAPH_NODE_TYPE_CONDITIONAL)
    fail(CUDA_ERROR_INVALID_VALUE,
         "the body of a conditional node may hold only kernels, copies, fills, child graphs, and empty and "
         "conditional nodes");
  auto *launch = std::get_if<KernelLaunch>(&node.operation);
  auto *inner = std::get_if<Conditional>(&node.operation);
  if ((launch && launch->function->context != &context) || (inner && inner->condition->context != &context))
    fail(CUDA_ERROR_INVALID_VALUE, "the body of a conditional node must belong to the context of its handle");
}

} // namespace

Condition::Condition(Context &context, std::optional<unsigned> initial)
    : context(&context), word(context.device), initial(initial) {}

Condition::~Condition() { conditions().erase(word.address); }

Conditional makeConditional(const CUDA_CONDITIONAL_NODE_PARAMS &params) {
  auto known = conditions().find(params.handle);
  require(known != conditions().end() && unsigned(params.type) <= CU_GRAPH_COND_TYPE_SWITCH && params.size);
  require(params.type == CU_GRAPH_COND_TYPE_SWITCH || params.size <= (params.type == CU_GRAPH_COND_TYPE_IF ? 2 : 1));
  if (params.size > mostBodies)
    fail(CUDA_ERROR_NOT_SUPPORTED, "a switch node may have at most " + std::to_string(mostBodies) + " bodies");
  std::shared_ptr<Condition> condition = known->second.lock();
  require(condition->context == &contextFor(params.ctx));
  // The node takes a copy of each.
  return {condition, params.type, std::vector(params.size, std::make_shared<Graph>())};
}

void checkHandlesAreUsed(const Graph &graph) {
  if (!graph.conditions.empty()) {
    std::multiset<const Condition *> used = conditionsUsedIn(graph);
    for (const std::shared_ptr<Condition> &condition : graph.conditions)
      if (!used.contains(condition.get()))
        fail(CUDA_ERROR_INVALID_VALUE, "a conditional handle has no conditional node in its graph");
  }
  for (const std::shared_ptr<Node> &node : graph.nodes)
    for (const std::shared_ptr<Graph> &child : graphsIn(node->operation))
      checkHandlesAreUsed(*child);
}

void checkConditionals(const Graph &graph) {
  checkHandlesAreUsed(graph);
  std::set<const Condition *> used;
  forEachNode(graph, [&](const Node &node) {
    auto *conditional = std::get_if<Conditional>(&node.operation);
    if (!conditional)
      return;
    if (!used.insert(conditional->condition.get()).second)
      fail(CUDA_ERROR_INVALID_VALUE, "two conditional nodes have the same handle");
    for (const std::shared_ptr<Graph> &body : conditional->bodies) {
      require(!isBeingCaptured(*body), CUDA_ERROR_ILLEGAL_STATE);
      body->sorted();
      forEachNode(*body, [&](const Node &inner) { checkNodeOfBody(inner, *conditional->condition->context); });
    }
  });
}

std::vector<Fill> defaultsOf(const Graph &graph) {
  std::vector<Fill> fills;
  for (const Condition *condition : conditionsUsedIn(graph))
    if (condition->initial)
      fills.push_back({{condition->word.address, 0, *condition->initial, sizeof(unsigned), 1, 1}});
  return fills;
}

std::vector<CUdeviceptr> handlesIn(const KernelLaunch &launch) {
  std::vector<CUdeviceptr> words(launch.params.size() / sizeof(CUdeviceptr));
  std::ranges::copy_n(launch.params.begin(), words.size() * sizeof(CUdeviceptr),
                      reinterpret_cast<char *>(words.data()));
  std::erase_if(words, [](CUdeviceptr word) { return !conditions().contains(word); });
  return words;
}

void cuGraphConditionalHandleCreate(uint64_t *handle, CUgraph graph, CUcontext context, unsigned initial,
                                    unsigned flags) {
  std::shared_ptr<Graph> owner = graphFor(graph);
  require(handle && flags <= assignDefault);
  auto condition = std::make_shared<Condition>(contextFor(context), flags ? std::optional(initial) : std::nullopt);
  conditions()[ *handle = condition->word.address] = condition;
  owner->conditions.push_back(condition);
}

} // namespace ptx2amd::cuda
