// The graph API. Any graph can be described. It has one engine, or none.
#include "Graph.h"

namespace ptx2amd::dnn {
namespace {

constexpr int notInitialized = 1001, notFinalized = 2004;

const Node &finalized(Node *descriptor) {
  if (!at(descriptor).isFinal)
    throw Failure{notFinalized, "a descriptor has not been finalized"};
  return *descriptor;
}

void checkOperation(const Node &operation, const OperationNames &names) {
  auto shape = [&](int name) { return shapeOf(operation.child(name, Kind::Tensor)); };
  geometryOf(operation.child(names.convolution, Kind::Convolution))
      .checkSizes(shape(names.x), shape(names.w), shape(names.y));
}

const Node &graphOf(const Node &configuration) {
  return configuration.child(configurationEngine, Kind::Engine).child(engineGraph, Kind::Graph);
}

Index countEngines(const Node &graph) {
  try {
    Work::bytesFor(engineFor(graph));
    return 1;
  } catch (const Failure &failure) {
    if (failure.code != library.roles.unsupported)
      throw;
    report("cuDNN has no engine for a graph: " + failure.cause, "warning");
    return 0;
  }
}

void finalize(Node &node);

void recommend(Node &heuristics) {
  const Node &graph = heuristics.child(heuristicsGraph, Kind::Graph);
  if (!graph.isSet(graphEngineCount))
    return;
  Node engine{Kind::Engine}, configuration{Kind::Configuration};
  engine.setChild(engineGraph, graph);
  engine.setInteger(engineIndex, 0);
  finalize(engine);
  configuration.setChild(configurationEngine, engine);
  finalize(configuration);
  heuristics.setChild(heuristicsResults, configuration);
}

/// Checks what has been set, and adds the attributes that follow from it.
void finalize(Node &node) {
  switch (node.kind) {
  case Kind::Tensor:
    shapeOf(node);
    node.get(tensorType, Type::DataType);
    node.get(tensorId, Type::Int64);
    break;
  case Kind::Convolution:
    geometryOf(node);
    break;
  case Kind::Graph:
    node.setInteger(graphEngineCount, countEngines(node));
    break;
  case Kind::Heuristics:
    recommend(node);
    break;
  case Kind::Engine:
    engineFor(node.child(engineGraph, Kind::Graph));
    if (Index index = node.integers(engineIndex)[0])
      unsupported("engine " + std::to_string(index));
    break;
  case Kind::Configuration:
    node.setInteger(configurationWorkspace, Work::bytesFor(engineFor(graphOf(node))));
    break;
  case Kind::Plan:
    node.setInteger(planWorkspace,
                    node.child(planConfiguration, Kind::Configuration).integers(configurationWorkspace)[0]);
    break;
  case Kind::VariantPack:
    if (node.get(packIds, Type::Int64).count() != node.get(packPointers, Type::Pointer).count())
      invalid("the variant pack's identifiers and addresses differ in number");
    break;
  default:
    if (auto names = namesOf(node.kind))
      checkOperation(node, *names);
  }
  node.isFinal = true;
}

void checkAttribute(int name, int type, Index count) {
  if (name == planJson)
    unsupported("the JSON form of an execution plan");
  oneOf(Type(type), Type::Last, "attributeType");
  requireAtLeast("the number of elements", count, 0);
}

} // namespace

Tensor shapeOf(const Node &node) {
  std::vector<Index> sizes = node.integers(tensorSizes), strides = node.integers(tensorStrides);
  if (sizes.size() != strides.size())
    invalid("a tensor's dimensions and strides differ in number");
  requireAtLeast("a dimension", std::ranges::min(sizes), 1);
  requireAtLeast("a stride", std::ranges::min(strides), 0);
  Tensor tensor = Tensor::packed({}, sizes);
  for (int i = 0; i < tensor.rank(); ++i)
    tensor.axes[i].stride = strides[i];
  return tensor;
}

Geometry geometryOf(const Node &node) {
  std::vector<Index> before = node.integers(convolutionPaddingBefore), strides = node.integers(convolutionStrides),
                     dilations = node.integers(convolutionDilations);
  Geometry geometry{{},
                    node.integers(convolutionPaddingAfter),
                    node.list<ConvolutionMode>(convolutionMode, Type::ConvolutionMode)[0]};
  for (size_t count : {before.size(), strides.size(), dilations.size(), geometry.paddingAfter.size()})
    if (Index(count) != node.integers(convolutionRank)[0])
      invalid("a convolution's paddings, strides and dilations are not one for each dimension");
  for (size_t i = 0; i < before.size(); ++i)
    geometry.windows.push_back({before[i], strides[i], dilations[i]});
  geometry.check();
  return geometry;
}

void cudnnBackendCreateDescriptor(int kind, Node **descriptor) {
  if (kind < 0 || Kind(kind) > Kind::Last)
    unsupported("cudnnBackendDescriptorType_t " + std::to_string(kind));
  create(descriptor);
  (*descriptor)->kind = Kind(kind);
}

void cudnnBackendDestroyDescriptor(Node *descriptor) { destroy(descriptor); }

void cudnnBackendInitialize(Node *descriptor) { at(descriptor) = {at(descriptor).kind}; }

void cudnnBackendFinalize(Node *descriptor) { finalize(at(descriptor)); }

void cudnnBackendSetAttribute(Node *descriptor, int name, int type, int64_t count, const void *values) {
  Node &node = at(descriptor);
  if (node.isFinal)
    throw Failure{notInitialized, "the descriptor has been finalized"};
  checkAttribute(name, type, count);
  if (count)
    required(static_cast<const char *>(values), "arrayOfElements");
  if (Type(type) != Type::Descriptor)
    return node.set(name, Type(type), values, count);
  Attribute attribute{Type::Descriptor};
  for (Node *child : std::span(static_cast<Node *const *>(values), count))
    attribute.nodes.push_back(std::make_shared<Node>(finalized(child)));
  node.attributes[name] = std::move(attribute);
}

/// What has not been set is an empty list. So an engine has no knobs or notes.
void cudnnBackendGetAttribute(Node *descriptor, int name, int type, int64_t requested, int64_t *count, void *values) {
  const Node &node = finalized(descriptor);
  checkAttribute(name, type, requested);
  if (!node.has(name) || !node.attributes.at(name).count())
    return setIfAsked(count, 0);
  const Attribute &attribute = node.get(name, Type(type));
  if (!requested || !values)
    return setIfAsked(count, attribute.count());
  Index given = std::min<Index>(requested, attribute.count());
  setIfAsked(count, given);
  if (attribute.type != Type::Descriptor)
    std::memcpy(values, attribute.bytes.data(), given * bytesOf(attribute.type));
  else
    for (Index i = 0; i < given; ++i)
      at(static_cast<Node **>(values)[i]) = Node(*attribute.nodes[i]);
}

void cudnnBackendExecute(Handle *handle, Node *planDescriptor, Node *packDescriptor) {
  const Node &plan = finalized(planDescriptor), &pack = finalized(packDescriptor);
  Space workspace{pack.has(packWorkspace) ? pack.list<void *>(packWorkspace, Type::Pointer)[0] : nullptr,
                  size_t(plan.integers(planWorkspace)[0])};
  run(handle, engineFor(graphOf(plan.child(planConfiguration, Kind::Configuration)), &pack), workspace);
}

} // namespace ptx2amd::dnn
