// The descriptors of the graph API.
#pragma once

#include "Api.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace ptx2amd::dnn {

inline constexpr int wrongAttributeType = 2010;

/// cudnnBackendDescriptorType_t.
enum class Kind : int {
  Pointwise = 0,
  Convolution = 1,
  Engine = 2,
  Configuration = 3,
  Heuristics = 4,
  Plan = 5,
  Forward = 10,
  BackwardFilter = 11,
  BackwardData = 12,
  Graph = 15,
  VariantPack = 16,
  Tensor = 17,
  Last = 43,
};

/// cudnnBackendAttributeType_t.
enum class Type : int {
  Handle = 0,
  DataType = 1,
  Boolean = 2,
  Int64 = 3,
  Float = 4,
  Double = 5,
  Pointer = 6,
  ConvolutionMode = 7,
  PointwiseMode = 14,
  Descriptor = 15,
  Char = 24,
  Fraction = 26,
  Last = 30,
};

/// cudnnBackendAttributeName_t.
enum Name : int {
  pointwiseMode = 0,
  reluLowerClip = 3,
  reluUpperClip = 4,
  reluSlope = 5,
  eluAlpha = 6,
  swishBeta = 8,
  convolutionMode = 101,
  convolutionDilations = 102,
  convolutionStrides = 103,
  convolutionPaddingAfter = 104,
  convolutionPaddingBefore = 105,
  convolutionRank = 106,
  heuristicsGraph = 201,
  heuristicsResults = 202,
  configurationEngine = 300,
  configurationWorkspace = 303,
  planConfiguration = 401,
  planWorkspace = 402,
  planJson = 405,
  pointwiseFunction = 750,
  pointwiseX = 751,
  pointwiseB = 752,
  pointwiseY = 753,
  pointwiseXFactor = 754,
  pointwiseBFactor = 755,
  graphOperations = 801,
  graphEngineCount = 802,
  graphHasDynamicShapes = 803,
  tensorType = 901,
  tensorSizes = 902,
  tensorStrides = 903,
  tensorVectorCount = 904,
  tensorId = 906,
  tensorIsVirtual = 907,
  tensorIsByValue = 908,
  tensorReordering = 909,
  tensorRaggedOffsets = 913,
  packIds = 1000,
  packPointers = 1001,
  packWorkspace = 1003,
  engineGraph = 1300,
  engineIndex = 1301,
};

/// The names of an operation's attributes.
struct OperationNames {
  Pass pass;
  int alpha, beta, convolution, w, x, y;
};

inline std::optional<OperationNames> namesOf(Kind kind) {
  if (kind == Kind::Forward)
    return {{Pass::Forward, 700, 701, 702, 703, 704, 705}};
  if (kind == Kind::BackwardData)
    return {{Pass::BackwardData, 706, 707, 708, 709, 710, 711}};
  if (kind == Kind::BackwardFilter)
    return {{Pass::BackwardFilter, 712, 713, 714, 715, 716, 717}};
  return {};
}

inline size_t bytesOf(Type type) {
  switch (type) {
  case Type::Boolean:
  case Type::Char:
    return 1;
  case Type::Handle:
  case Type::Int64:
  case Type::Double:
  case Type::Pointer:
  case Type::Descriptor:
    return 8;
  case Type::Fraction:
    return 16;
  default:
    return 4;
  }
}

/// A finalized descriptor never changes, so others share it. It outlives its handle.
using Shared = std::shared_ptr<const Node>;

struct Attribute {
  Type type;
  std::vector<char> bytes;
  std::vector<Shared> nodes;

  Index count() const { return type == Type::Descriptor ? nodes.size() : bytes.size() / bytesOf(type); }
};

struct Node {
  Kind kind{};
  bool isFinal = false;
  std::map<int, Attribute> attributes;

  bool has(int name) const { return attributes.contains(name); }
  /// Whether an attribute has been given a value other than zero.
  bool isSet(int name) const {
    return has(name) &&
           (!attributes.at(name).nodes.empty() || std::ranges::any_of(attributes.at(name).bytes, std::identity()));
  }

  const Attribute &get(int name, Type type) const {
    if (!has(name) || !attributes.at(name).count())
      invalid("attribute " + std::to_string(name) + " has not been set");
    if (attributes.at(name).type != type)
      throw Failure{wrongAttributeType, "attribute " + std::to_string(name) + " has the wrong type"};
    return attributes.at(name);
  }
  template <typename T> std::vector<T> list(int name, Type type) const {
    const Attribute &attribute = get(name, type);
    std::vector<T> values(attribute.count());
    std::memcpy(values.data(), attribute.bytes.data(), attribute.bytes.size());
    return values;
  }
  std::vector<Index> integers(int name) const { return list<Index>(name, Type::Int64); }
  double factor(int name, double otherwise) const {
    if (!has(name))
      return otherwise;
    return attributes.at(name).type == Type::Float ? list<float>(name, Type::Float)[0]
                                                   : list<double>(name, Type::Double)[0];
  }
  const Node &child(int name, Kind expected) const {
    const Node &node = *get(name, Type::Descriptor).nodes[0];
    if (node.kind != expected)
      invalid("attribute " + std::to_string(name) + " is the wrong kind of descriptor");
    return node;
  }

  void set(int name, Type type, const void *values, Index count) {
    auto *first = static_cast<const char *>(values);
    attributes[name] = {type, {first, first + count * bytesOf(type)}};
  }
  void setInteger(int name, Index value) { set(name, Type::Int64, &value, 1); }
  void setChild(int name, Node node) {
    attributes[name] = {Type::Descriptor, {}, {std::make_shared<Node>(std::move(node))}};
  }
};

/// It has no type or data yet.
Tensor shapeOf(const Node &node);
Geometry geometryOf(const Node &node);
/// Fails as unsupported if there is no engine. Without a variant pack, the tensors have no data.
Work::Task engineFor(const Node &graph, const Node *pack = nullptr);

} // namespace ptx2amd::dnn
