// The structure of graphs: nodes, edges, clones and user objects.
#include "Graph.h"

#include "Memory.h"
#include "Module.h"
#include "ptx2amd/Base/Files.h"

#include <algorithm>
#include <queue>
#include <utility>

namespace ptx2amd::cuda {

/// Each shared_ptr to it is one of CUDA's references.
struct UserObject {
  UserObject(void *data, CUhostFn destroy) : data(data), destroy(destroy) {}
  ~UserObject() {
    CallbackScope scope;
    destroy(data);
  }
  void *data;
  CUhostFn destroy;
};

namespace {

struct NodeKind {
  CUgraphNodeType type;
  const char *label;
};

/// In the order of Operation's alternatives.
constexpr NodeKind nodeKinds[] = {
    {CU_GRAPH_NODE_TYPE_KERNEL, "KERNEL"},
    {CU_GRAPH_NODE_TYPE_MEMCPY, "MEMCPY"},
    {CU_GRAPH_NODE_TYPE_MEMSET, "MEMSET"},
    {CU_GRAPH_NODE_TYPE_HOST, "HOST"},
    {CU_GRAPH_NODE_TYPE_GRAPH, "GRAPH"},
    {CU_GRAPH_NODE_TYPE_EMPTY, "EMPTY"},
    {CU_GRAPH_NODE_TYPE_WAIT_EVENT, "EVENT_WAIT"},
    {CU_GRAPH_NODE_TYPE_EVENT_RECORD, "EVENT_RECORD"},
    {CU_GRAPH_NODE_TYPE_MEM_ALLOC, "MEM_ALLOC"},
    {CU_GRAPH_NODE_TYPE_MEM_FREE, "MEM_FREE"},
    {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, "BATCH_MEM_OP"},
    {CU_GRAPH_NODE_TYPE_CONDITIONAL, "CONDITIONAL"},
};
static_assert(std::size(nodeKinds) == std::variant_size_v<Operation>);

bool isMemoryOperation(const Operation &operation) {
  return std::holds_alternative<GraphAllocation>(operation) || std::holds_alternative<GraphFree>(operation);
}

/// Readies an operation to become a node's.
void adopt(Operation &operation) {
  if (auto *launch = std::get_if<KernelLaunch>(&operation); launch && !launch->function->module.expired())
    checkNode(*launch);
  if (auto *child = std::get_if<ChildGraph>(&operation)) {
    child->graph = child->graph->clone();
    child->graph->isChild = true;
  }
  if (auto *conditional = std::get_if<Conditional>(&operation))
    for (std::shared_ptr<Graph> &body : conditional->bodies) {
      body = body->clone();
      body->isChild = body->isBody = true;
    }
}

/// CUDA's list convention: a null array asks for the count, and an array that is too long is padded with zeros.
template <class T> void copyList(const std::vector<T> &items, T *results, size_t capacity) {
  for (size_t i = 0; results && i < capacity; ++i)
    results[i] = i < items.size() ? items[i] : T{};
}

void returnNodes(const Frontier &list, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count) {
  require(nodes || !edges);
  require(!nodes || edges || list.isPlain(), CUDA_ERROR_LOSSY_QUERY);
  copyList(list.nodes, nodes, deref(count));
  copyList(list.edges, edges, *count);
  *count = nodes ? std::min(*count, list.nodes.size()) : list.nodes.size();
}

void append(Frontier &list, const Node *node, CUgraphEdgeData edge = {}) {
  list.nodes.push_back(Nodes::of(node));
  list.edges.push_back(edge);
}

/// The references that the program itself holds.
std::vector<std::shared_ptr<UserObject>> &programReferences(CUuserObject handle) {
  return immortal<std::map<CUuserObject, std::vector<std::shared_ptr<UserObject>>>>()[handle];
}

std::map<CUuserObject, std::weak_ptr<UserObject>> &userObjects() {
  return immortal<std::map<CUuserObject, std::weak_ptr<UserObject>>>();
}

std::shared_ptr<UserObject> userObjectFor(CUuserObject handle, unsigned count) {
  auto found = userObjects().find(handle);
  require(found != userObjects().end() && !found->second.expired() && count && count <= INT32_MAX);
  return found->second.lock();
}

} // namespace

CUgraphNodeType Node::type() const { return nodeKinds[operation.index()].type; }

std::span<const std::shared_ptr<Graph>> graphsIn(const Operation &operation) {
  if (auto *child = std::get_if<ChildGraph>(&operation))
    return {&child->graph, 1};
  if (auto *conditional = std::get_if<Conditional>(&operation))
    return conditional->bodies;
  return {};
}

std::shared_ptr<Graph> makeGraph() { return Graphs::get(Graphs::add(std::make_shared<Graph>())); }

Graph::~Graph() {
  for (const std::shared_ptr<Node> &node : nodes)
    Nodes::all().erase(Nodes::of(node.get()));
}

Node::~Node() {
  for (const std::shared_ptr<Graph> &child : graphsIn(operation))
    Graphs::all().erase(Graphs::of(child.get()));
}

Node &Graph::add(Operation operation, std::vector<Edge> dependencies) {
  require(!isChild || !isMemoryOperation(operation), CUDA_ERROR_NOT_SUPPORTED);
  require(!isChild || isBody || !std::holds_alternative<Conditional>(operation), CUDA_ERROR_NOT_SUPPORTED);
  if (auto *release = std::get_if<GraphFree>(&operation))
    require(freed.insert(release->memory.get()).second);
  if (auto *allocation = std::get_if<GraphAllocation>(&operation))
    allocated.insert(allocation->memory.get());
  adopt(operation);
  nodes.emplace_back(new Node{this, std::move(operation), std::move(dependencies)});
  Nodes::add(nodes.back());
  Node &node = *nodes.back();
  if (auto *release = std::get_if<GraphFree>(&node.operation); release && allocated.contains(release->memory.get()))
    spareBlocks.emplace(release->memory->block->bytes, &node);
  return node;
}

// Such a graph can lose no node or edge, so a free that comes first now always will.
std::shared_ptr<GraphBlock> Graph::reuseBlock(const Device &device, size_t bytes,
                                              const std::vector<Edge> &dependencies) {
  std::set<const Node *> reached;
  std::priority_queue<std::pair<uint64_t, const Node *>> pending;
  auto follow = [&](const std::vector<Edge> &edges) {
    for (const Edge &edge : edges)
      if (reached.insert(edge.from).second)
        pending.emplace(edge.from->id, edge.from);
  };
  follow(dependencies);
  for (auto spare = spareBlocks.lower_bound(bytes); spare != spareBlocks.end(); ++spare) {
    const Node *release = spare->second;
    while (!pending.empty() && pending.top().first > release->id) { // Older nodes seldom lead to it.
      const Node *newest = pending.top().second;
      pending.pop();
      follow(newest->dependencies);
    }
    std::shared_ptr<GraphBlock> block = std::get<GraphFree>(release->operation).memory->block;
    if (reached.contains(release) && &block->device == &device) {
      spareBlocks.erase(spare);
      return block;
    }
  }
  return nullptr;
}

std::shared_ptr<Graph> Graph::clone() const {
  auto copy = std::make_shared<Graph>();
  std::unordered_map<const Node *, Node *> clones;
  for (const std::shared_ptr<Node> &node : nodes)
    (clones[node.get()] = &copy->add(node->operation, node->dependencies))->originalId = node->id;
  for (const std::shared_ptr<Node> &node : copy->nodes)
    for (Edge &edge : node->dependencies)
      edge.from = clones[edge.from];
  copy->userObjects = userObjects;
  copy->conditions = conditions;
  return copy;
}

std::vector<Node *> Graph::sorted() const {
  std::unordered_map<const Node *, std::vector<Node *>> dependents;
  std::unordered_map<const Node *, size_t> waiting;
  std::map<uint64_t, Node *> ready;
  for (const std::shared_ptr<Node> &node : nodes) {
    for (const Edge &edge : node->dependencies)
      dependents[edge.from].push_back(node.get());
    if ((waiting[node.get()] = node->dependencies.size()) == 0)
      ready[node->id] = node.get();
  }
  std::vector<Node *> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).mapped());
    for (Node *dependent : dependents[order.back()])
      if (--waiting[dependent] == 0)
        ready[dependent->id] = dependent;
  }
  require(order.size() == nodes.size());
  return order;
}

bool Graph::hasMemoryNodes() const {
  return std::ranges::any_of(nodes, [](const auto &node) {
    auto *child = std::get_if<ChildGraph>(&node->operation);
    return child ? child->graph->hasMemoryNodes() : isMemoryOperation(node->operation);
  });
}

bool Graph::hasConditionalNodes() const {
  return std::ranges::count(nodes, CU_GRAPH_NODE_TYPE_CONDITIONAL, &Node::type);
}

Node *Graph::findClone(const Node &original) const {
  // Cloning keeps the order of the nodes, and so of their originals' numbers.
  auto found = std::ranges::lower_bound(
      nodes, original.id, {}, [](const auto &node) { return node->originalId ? node->originalId : UINT64_MAX; });
  if (found != nodes.end() && (*found)->originalId == original.id)
    return found->get();
  for (const std::shared_ptr<Node> &node : nodes)
    for (const std::shared_ptr<Graph> &child : graphsIn(node->operation))
      if (Node *clone = child->findClone(original))
        return clone;
  return nullptr;
}

std::vector<Edge> makeEdges(const Graph &graph, const CUgraphNode *nodes, const CUgraphEdgeData *data, size_t count) {
  std::vector<Edge> edges;
  std::set<CUgraphNode> seen;
  for (CUgraphNode handle : spanOf(nodes, count)) {
    require(nodeFor(handle).graph == &graph && seen.insert(handle).second);
    edges.push_back({&nodeFor(handle), data ? data[edges.size()] : CUgraphEdgeData{}});
  }
  return edges;
}

void addAncestors(std::set<const Node *> &reached, const Node &node) {
  for (std::vector<const Node *> pending{&node}; !pending.empty();) {
    const Node *next = pending.back();
    pending.pop_back();
    if (reached.insert(next).second)
      for (const Edge &edge : next->dependencies)
        pending.push_back(edge.from);
  }
}

void replaceOperation(Node &node, Operation operation) {
  require(operation.index() == node.operation.index());
  if (auto *launch = std::get_if<KernelLaunch>(&operation)) {
    auto &old = std::get<KernelLaunch>(node.operation);
    launch->config.cooperative = old.config.cooperative;
    launch->hints = old.hints;
  }
  adopt(operation);
  if (auto *child = std::get_if<ChildGraph>(&node.operation))
    Graphs::all().erase(Graphs::of(child->graph.get()));
  node.operation = std::move(operation);
}

void cuGraphCreate(CUgraph *graph, unsigned flags) {
  devices();
  require(graph && flags == 0);
  *graph = Graphs::of(makeGraph().get());
}

void cuGraphDestroy(CUgraph graph) {
  require(!graphFor(graph)->isChild);
  require(!isBeingCaptured(*graphFor(graph)), CUDA_ERROR_ILLEGAL_STATE);
  Graphs::remove(graph);
}

void cuGraphClone(CUgraph *clone, CUgraph original) {
  require(clone);
  require(!graphFor(original)->hasMemoryNodes() && !graphFor(original)->hasConditionalNodes(),
          CUDA_ERROR_NOT_SUPPORTED);
  *clone = Graphs::add(graphFor(original)->clone());
}

void cuGraphNodeFindInClone(CUgraphNode *node, CUgraphNode original, CUgraph clone) {
  require(deref(node) = Nodes::of(graphFor(clone)->findClone(nodeFor(original))));
}

void cuGraphDestroyNode(CUgraphNode node) {
  Node *doomed = &nodeFor(node);
  Graph &graph = *doomed->graph;
  require(!graph.hasMemoryNodes(), CUDA_ERROR_NOT_SUPPORTED);
  for (const std::shared_ptr<Node> &other : graph.nodes)
    std::erase_if(other->dependencies, [&](const Edge &edge) { return edge.from == doomed; });
  std::erase(graph.nodes, Nodes::remove(node));
}

void cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) { deref(type) = nodeFor(node).type(); }

void cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  Frontier list;
  for (const std::shared_ptr<Node> &node : graphFor(graph)->nodes)
    append(list, node.get());
  returnNodes(list, nodes, nullptr, count);
}

void cuGraphGetRootNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  Frontier list;
  for (const std::shared_ptr<Node> &node : graphFor(graph)->nodes)
    if (node->dependencies.empty())
      append(list, node.get());
  returnNodes(list, nodes, nullptr, count);
}

void cuGraphGetEdges_v2(CUgraph graph, CUgraphNode *from, CUgraphNode *to, CUgraphEdgeData *edges, size_t *count) {
  Frontier sources, targets;
  for (const std::shared_ptr<Node> &node : graphFor(graph)->nodes)
    for (const Edge &edge : node->dependencies) {
      append(sources, edge.from, edge.data);
      append(targets, node.get());
    }
  require(!from == !to);
  copyList(targets.nodes, to, deref(count));
  returnNodes(sources, from, edges, count);
}

void cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count) {
  Frontier list;
  for (const Edge &edge : nodeFor(node).dependencies)
    append(list, edge.from, edge.data);
  returnNodes(list, nodes, edges, count);
}

void cuGraphNodeGetDependentNodes_v2(CUgraphNode node, CUgraphNode *nodes, CUgraphEdgeData *edges, size_t *count) {
  const Node &source = nodeFor(node);
  Frontier list;
  for (const std::shared_ptr<Node> &other : source.graph->nodes)
    for (const Edge &edge : other->dependencies)
      if (edge.from == &source)
        append(list, other.get(), edge.data);
  returnNodes(list, nodes, edges, count);
}

void cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                               const CUgraphEdgeData *edges, size_t count) {
  std::shared_ptr<Graph> target = graphFor(graph);
  require(!count || (from && to));
  for (size_t i = 0; i < count; ++i) {
    Edge edge = makeEdges(*target, from + i, edges ? edges + i : nullptr, 1).front();
    Node &node = nodeFor(to[i]);
    require(node.graph == target.get() && edge.from != &node &&
            !std::ranges::count(node.dependencies, edge.from, &Edge::from));
    node.dependencies.push_back(edge);
  }
}

/// Two nodes have one edge at most, and NVIDIA's driver removes it whatever data is given.
void cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                  const CUgraphEdgeData *edges, size_t count) {
  std::shared_ptr<Graph> target = graphFor(graph);
  require(!count || (from && to));
  require(!count || !target->hasMemoryNodes(), CUDA_ERROR_NOT_SUPPORTED);
  for (size_t i = 0; i < count; ++i) {
    Node &node = nodeFor(to[i]), *source = &nodeFor(from[i]);
    auto isMeant = [&](const Edge &edge) { return edge.from == source; };
    require(node.graph == target.get() && std::erase_if(node.dependencies, isMeant));
  }
}

// The forms from before edges had data.

void cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count) {
  cuGraphGetEdges_v2(graph, from, to, nullptr, count);
}
void cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode *nodes, size_t *count) {
  cuGraphNodeGetDependencies_v2(node, nodes, nullptr, count);
}
void cuGraphNodeGetDependentNodes(CUgraphNode node, CUgraphNode *nodes, size_t *count) {
  cuGraphNodeGetDependentNodes_v2(node, nodes, nullptr, count);
}
void cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count) {
  cuGraphAddDependencies_v2(graph, from, to, nullptr, count);
}
void cuGraphRemoveDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count) {
  cuGraphRemoveDependencies_v2(graph, from, to, nullptr, count);
}

/// The flags ask for more detail than the kind of each node and the name of each kernel, which is all that it prints.
void cuGraphDebugDotPrint(CUgraph graph, const char *path, unsigned flags) {
  std::string text = "digraph dot {\n";
  for (const std::shared_ptr<Node> &node : graphFor(graph)->nodes) {
    std::string name = "node" + std::to_string(node->id), label = nodeKinds[node->operation.index()].label;
    if (auto *launch = std::get_if<KernelLaunch>(&node->operation))
      label += "\\n" + launch->function->name;
    text += "  " + name + " [label=\"" + label + "\"];\n";
    for (const Edge &edge : node->dependencies)
      text += "  node" + std::to_string(edge.from->id) + " -> " + name + ";\n";
  }
  require(path);
  require(!files::replace(path, text + "}\n"), CUDA_ERROR_OPERATING_SYSTEM);
}

// User objects

void cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned count, unsigned flags) {
  require(object && destroy && count && count <= INT32_MAX && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  auto created = std::make_shared<UserObject>(data, destroy);
  *object = reinterpret_cast<CUuserObject>(created.get());
  userObjects()[*object] = created;
  cuUserObjectRetain(*object, count);
}

void cuUserObjectRetain(CUuserObject object, unsigned count) {
  std::shared_ptr<UserObject> retained = userObjectFor(object, count);
  programReferences(object).insert(programReferences(object).end(), count, retained);
}

void cuUserObjectRelease(CUuserObject object, unsigned count) {
  std::shared_ptr<UserObject> released = userObjectFor(object, count);
  require(count <= programReferences(object).size());
  programReferences(object).resize(programReferences(object).size() - count);
}

void cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  std::shared_ptr<UserObject> retained = userObjectFor(object, count);
  auto &held = graphFor(graph)->userObjects;
  require(flags <= CU_GRAPH_USER_OBJECT_MOVE);
  if (flags)
    cuUserObjectRelease(object, count);
  held.insert(held.end(), count, retained);
}

void cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned count) {
  std::shared_ptr<UserObject> released = userObjectFor(object, count);
  auto &held = graphFor(graph)->userObjects;
  require(count <= std::ranges::count(held, released));
  while (count--)
    held.erase(std::ranges::find(held, released));
}

} // namespace ptx2amd::cuda
