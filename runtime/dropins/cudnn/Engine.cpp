// The graph API's one engine: a convolution, and what cudnnConvolutionBiasActivationForward would do after it.
#include "Graph.h"

#include <cfloat>

namespace ptx2amd::dnn {
namespace {

/// cudnnPointwiseMode_t.
enum class Pointwise : int { Add = 0, Identity = 21, Relu = 100, Tanh, Sigmoid, Elu, Swish = 106 };

[[noreturn]] void hasNoEngine() {
  unsupported("a graph other than one convolution of a fixed shape, alone or with sums and then an activation,");
}

Index idOf(const Node &operation, int name) { return operation.child(name, Kind::Tensor).integers(tensorId)[0]; }

void *addressOf(const Node &pack, Index id) {
  std::vector<Index> ids = pack.integers(packIds);
  size_t place = std::ranges::find(ids, id) - ids.begin();
  void *address = place < ids.size() ? pack.list<void *>(packPointers, Type::Pointer)[place] : nullptr;
  if (!address)
    invalid("the variant pack has no address for tensor " + std::to_string(id));
  return address;
}

Tensor tensorOf(const Node &operation, int name, const Node *pack) {
  const Node &node = operation.child(name, Kind::Tensor);
  if (std::ranges::any_of(std::array{tensorIsVirtual, tensorIsByValue, tensorReordering, tensorRaggedOffsets},
                          [&](int attribute) { return node.isSet(attribute); }) ||
      (node.has(tensorVectorCount) && node.integers(tensorVectorCount)[0] > 1))
    unsupported("a convolution of a virtual, by-value, reordered, ragged or vectorized tensor");
  return {{pack ? addressOf(*pack, idOf(operation, name)) : nullptr,
           typeOf(node.list<TypeCode>(tensorType, Type::DataType)[0])},
          shapeOf(node).axes};
}

/// activation(scale convolution + the terms), from a chain of pointwise operations.
class Epilogue {
public:
  /// `input` is the attribute by which the operation takes the result so far.
  void add(const Node &operation, int input, const Node *pack) {
    const Node &function = operation.child(pointwiseFunction, Kind::Pointwise);
    auto mode = function.list<Pointwise>(pointwiseMode, Type::PointwiseMode)[0];
    double own = operation.factor(pointwiseXFactor, 1), other = operation.factor(pointwiseBFactor, 1);
    if (input == pointwiseB)
      std::swap(own, other);
    if (isActivated || (mode != Pointwise::Add && (!hasSum || own != 1)))
      hasNoEngine();
    if (mode != Pointwise::Add)
      return activate(mode, function);
    hasSum = true;
    scale *= own;
    for (auto &term : terms)
      term.first *= own;
    if (other) // Otherwise it may hold anything.
      terms.emplace_back(other, tensorOf(operation, input == pointwiseX ? pointwiseB : pointwiseX, pack));
  }

  void operator()(Work &work, const Tensor &sums, const Tensor &result) const {
    auto term = [&](size_t i) { return i < terms.size() ? terms[i].second.broadcast(result) : Tensor{}; };
    // One pass takes two terms, if the second needs no factor.
    size_t first = 0;
    for (; first + 1 < terms.size() && !(first + 2 == terms.size() && terms.back().first == 1); ++first)
      work.copy(sums, term(first), {terms[first].first, 1});
    Map job{.activation = activation, .factor = first < terms.size() ? terms[first].first : 0};
    work.map(job, slope ? sums : result, sums, term(first), term(first + 1));
    if (!slope)
      return;
    work.map({.activation = {Function::Relu, 1}, .blend = {1 - slope, slope}}, sums, sums);
    work.copy(result, sums);
  }

  double scale = 1;

private:
  void activate(Pointwise mode, const Node &function) {
    isActivated = true;
    activation = {
        .propagatesNan = 1, .coefficient = function.factor(eluAlpha, 1), .swishBeta = function.factor(swishBeta, 1)};
    switch (mode) {
    case Pointwise::Identity:
      return;
    case Pointwise::Relu:
      return rectify(function);
    case Pointwise::Tanh:
      activation.function = Function::Tanh;
      return;
    case Pointwise::Sigmoid:
      activation.function = Function::Sigmoid;
      return;
    case Pointwise::Elu:
      activation.function = Function::Elu;
      return;
    case Pointwise::Swish:
      activation.function = Function::Swish;
      return;
    default:
      hasNoEngine();
    }
  }

  void rectify(const Node &function) {
    activation.coefficient = function.factor(reluUpperClip, FLT_MAX);
    slope = function.factor(reluSlope, 0);
    bool isClipped = activation.coefficient < FLT_MAX;
    if (function.factor(reluLowerClip, 0) || (slope && isClipped))
      hasNoEngine();
    activation.function = slope ? Function::Identity : isClipped ? Function::ClippedRelu : Function::Relu;
  }

  std::vector<std::pair<double, Tensor>> terms;
  Activation activation;
  double slope = 0; ///< Of a leaky ReLU.
  bool hasSum = false, isActivated = false;
};

} // namespace

Work::Task engineFor(const Node &graph, const Node *pack) {
  std::vector<Shared> rest = graph.get(graphOperations, Type::Descriptor).nodes;
  auto take = [&](auto isWanted) {
    auto found = std::ranges::find_if(rest, isWanted);
    if (found == rest.end() || graph.isSet(graphHasDynamicShapes))
      hasNoEngine();
    Shared operation = *found;
    rest.erase(found);
    return operation;
  };
  Shared first = take([](const Shared &node) { return namesOf(node->kind).has_value(); });
  OperationNames names = *namesOf(first->kind);
  Geometry geometry = geometryOf(first->child(names.convolution, Kind::Convolution));
  Tensor x = tensorOf(*first, names.x, pack), w = tensorOf(*first, names.w, pack);
  Blend blend{first->factor(names.alpha, 1), first->factor(names.beta, 0)};
  if (rest.empty())
    return Convolution(names.pass, geometry, x, w, tensorOf(*first, names.y, pack), blend);

  Epilogue epilogue;
  Shared last = first;
  for (int output = names.y; !rest.empty(); output = pointwiseY) {
    if (names.pass != Pass::Forward || blend.beta || !last->child(output, Kind::Tensor).isSet(tensorIsVirtual))
      hasNoEngine();
    Index id = idOf(*last, output);
    auto reads = [&](const Shared &node, int name) { return node->has(name) && idOf(*node, name) == id; };
    last = take([&](const Shared &node) { return reads(node, pointwiseX) || reads(node, pointwiseB); });
    epilogue.add(*last, reads(last, pointwiseX) ? pointwiseX : pointwiseB, pack);
  }
  return [=, result = tensorOf(*last, pointwiseY, pack)](Work &work) {
    Tensor sums = work.takeLike(result, arithmeticOf(x.type), result.storageOrder());
    Convolution(Pass::Forward, geometry, x, w, sums, {blend.alpha * epilogue.scale})(work);
    epilogue(work, sums, result);
  };
}

} // namespace ptx2amd::dnn
