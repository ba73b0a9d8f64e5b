// Operations on whole tensors: sums, activation, softmax and pooling.
#include "Api.h"

#include <algorithm>

namespace ptx2amd::dnn {
namespace {

/// cudnnSoftmaxAlgorithm_t and cudnnSoftmaxMode_t.
constexpr int logarithmicSoftmax = 2, softmaxOverChannels = 1;

void softmax(Handle *handle, int algorithm, int mode, Blend blend, const Tensor &result, const Tensor &values,
             const Tensor &dy) {
  requireAlike(result, values, "the tensors");
  std::vector<int> kept{0};
  if (oneOf(mode, softmaxOverChannels, "mode") == softmaxOverChannels)
    for (int axis = 2; axis < result.rank(); ++axis)
      kept.push_back(axis);
  Softmax job{.isLogarithmic = oneOf(algorithm, logarithmicSoftmax, "algo") == logarithmicSoftmax, .blend = blend};
  run(handle, [&](Work &work) { work.softmax(job, kept, result, values, dy); });
}

std::vector<Index> pooledSizes(const PoolingDescriptor &descriptor, const Tensor &x) {
  if (x.rank() != descriptor.rank + 2 || !descriptor.rank)
    invalid("the input and the pooling differ in their numbers of dimensions");
  const Pooling &pooling = descriptor.pooling;
  std::vector<Index> sizes = x.sizes();
  for (int axis = 2, i = 3 - descriptor.rank; i < 3; ++i, ++axis) {
    Index padded = narrow(sizes[axis] + Index(2) * pooling.padding[i]);
    if (pooling.window[i] > padded)
      invalid("the window is larger than the padded input");
    sizes[axis] = (padded - pooling.window[i]) / pooling.stride[i] + 1;
  }
  return sizes;
}

/// `y` is the result, or else dy. A caller that rounds its size up has windows that overhang the padding.
void pool(Handle *handle, PoolingDescriptor *descriptor, Blend blend, const Tensor &x, const Tensor &y,
          const Tensor &dx) {
  const Pooling &pooling = at(descriptor).pooling;
  if (x.rank() != at(descriptor).rank + 2 || y.rank() != x.rank() || x.size(0) != y.size(0) || x.size(1) != y.size(1) ||
      x.type != y.type)
    invalid("the input and the output differ in their images, channels, numbers of dimensions or data types");
  Images inputs = imagesOf(x), outputs = imagesOf(y);
  for (int i = 0; i < 3; ++i) {
    if (pooling.padding[i] >= pooling.window[i] ||
        Index(outputs.sizes[i + 2] - 1) * pooling.stride[i] - pooling.padding[i] >= inputs.sizes[i + 2])
      unsupported("a window that holds only padding");
    narrow(Index(inputs.sizes[i + 2]) + pooling.window[i]);
  }
  Tensor result = (dx.data ? dx : y).asImages();
  std::vector<Tensor> operands{result};
  for (int axis = 0; axis < 5; ++axis)
    operands.push_back(result.coordinate(axis));
  Pool job{pooling, inputs, dx.data ? outputs : Images{}, result, blend, walkOver(operands, result.storageOrder())};
  run(handle, [&](Work &work) { work.launch("pool", x.type, Work::threads(job.walk.count), &job); });
}

} // namespace

void cudnnAddTensor(Handle *handle, const void *alpha, TensorDescriptor *aDesc, const void *a, const void *beta,
                    TensorDescriptor *cDesc, void *c) {
  Tensor result = tensorAt(cDesc, c, "the result"), source = tensorAt(aDesc, a, "the source").broadcast(result);
  if (arithmeticOf(source.type) != arithmeticOf(result.type))
    unsupported("a conversion to or from CUDNN_DATA_DOUBLE");
  run(handle, [&](Work &work) { work.copy(result, source, blendOf(alpha, beta, result.type)); });
}

void cudnnTransformTensor(Handle *handle, const void *alpha, TensorDescriptor *xDesc, const void *x, const void *beta,
                          TensorDescriptor *yDesc, void *y) {
  if (at(xDesc).shape().sizes() != at(yDesc).shape().sizes())
    invalid("x and y differ in their dimensions");
  cudnnAddTensor(handle, alpha, xDesc, x, beta, yDesc, y);
}

void cudnnScaleTensor(Handle *handle, TensorDescriptor *yDesc, void *y, const void *alpha) {
  Tensor result = tensorAt(yDesc, y, "y");
  run(handle, [&](Work &work) { work.copy(result, result, {factorAt(alpha, result.type, "alpha")}); });
}

void cudnnSetTensor(Handle *handle, TensorDescriptor *yDesc, void *y, const void *value) {
  Tensor result = tensorAt(yDesc, y, "y");
  run(handle, [&](Work &work) { work.map({.constant = elementAt(value, result.type, "valuePtr")}, result); });
}

void cudnnSetActivationDescriptor(Activation *activation, Function function, int propagatesNan, double coefficient) {
  at(activation) = {oneOf(function, Function::Swish, "mode"), oneOf(propagatesNan, 1, "reluNanOpt"), coefficient,
                    at(activation).swishBeta};
}

void cudnnGetActivationDescriptor(Activation *activation, Function *function, int *propagatesNan, double *coefficient) {
  setIfAsked(function, at(activation).function);
  setIfAsked(propagatesNan, at(activation).propagatesNan);
  setIfAsked(coefficient, at(activation).coefficient);
}

void cudnnActivationForward(Handle *handle, Activation *activation, const void *alpha, TensorDescriptor *xDesc,
                            const void *x, const void *beta, TensorDescriptor *yDesc, void *y) {
  Tensor input = tensorAt(xDesc, x, "x"), result = tensorAt(yDesc, y, "y");
  requireAlike(input, result, "x and y");
  Map job{.activation = at(activation), .blend = blendOf(alpha, beta, result.type)};
  run(handle, [&](Work &work) { work.map(job, result, input); });
}

void cudnnActivationBackward(Handle *handle, Activation *activation, const void *alpha, TensorDescriptor *yDesc,
                             const void *y, TensorDescriptor *dyDesc, const void *dy, TensorDescriptor *xDesc,
                             const void *x, const void *beta, TensorDescriptor *dxDesc, void *dx) {
  Tensor output = tensorAt(yDesc, y, "y"), gradient = tensorAt(dyDesc, dy, "dy"), input = tensorAt(xDesc, x, "x");
  Tensor result = tensorAt(dxDesc, dx, "dx");
  for (const Tensor &tensor : {output, gradient, input})
    requireAlike(tensor, result, "the tensors");
  Map job{.formula = Formula::Gradient, .activation = at(activation), .blend = blendOf(alpha, beta, result.type)};
  run(handle, [&](Work &work) { work.map(job, result, gradient, input, output); });
}

void cudnnSoftmaxForward(Handle *handle, int algorithm, int mode, const void *alpha, TensorDescriptor *xDesc,
                         const void *x, const void *beta, TensorDescriptor *yDesc, void *y) {
  Tensor result = tensorAt(yDesc, y, "y");
  softmax(handle, algorithm, mode, blendOf(alpha, beta, result.type), result, tensorAt(xDesc, x, "x"), {});
}

void cudnnSoftmaxBackward(Handle *handle, int algorithm, int mode, const void *alpha, TensorDescriptor *yDesc,
                          const void *y, TensorDescriptor *dyDesc, const void *dy, const void *beta,
                          TensorDescriptor *dxDesc, void *dx) {
  Tensor result = tensorAt(dxDesc, dx, "dx"), gradient = tensorAt(dyDesc, dy, "dy");
  requireAlike(result, gradient, "dx and dy");
  softmax(handle, algorithm, mode, blendOf(alpha, beta, result.type), result, tensorAt(yDesc, y, "y"), gradient);
}

void cudnnSetPoolingNdDescriptor(PoolingDescriptor *descriptor, PoolingMode mode, int propagatesNan, int rank,
                                 const int *window, const int *padding, const int *strides) {
  requireAtLeast("nbDims", rank, 1);
  if (rank > 3)
    unsupported("pooling in " + std::to_string(rank) + " dimensions");
  Pooling pooling{oneOf(mode, PoolingMode::MaxDeterministic, "mode"),
                  oneOf(propagatesNan, 1, "maxpoolingNanOpt"),
                  {1, 1, 1},
                  {},
                  {1, 1, 1}};
  std::ranges::copy_backward(arrayAt(window, rank, "windowDimA"), std::end(pooling.window));
  std::ranges::copy_backward(arrayAt(padding, rank, "paddingA"), std::end(pooling.padding));
  std::ranges::copy_backward(arrayAt(strides, rank, "strideA"), std::end(pooling.stride));
  requireAtLeast("a window", std::ranges::min(pooling.window), 1);
  requireAtLeast("a padding", std::ranges::min(pooling.padding), 0);
  requireAtLeast("a stride", std::ranges::min(pooling.stride), 1);
  at(descriptor) = {pooling, rank};
}

void cudnnGetPoolingNdDescriptor(PoolingDescriptor *descriptor, int requested, PoolingMode *mode, int *propagatesNan,
                                 int *rank, int *window, int *padding, int *strides) {
  auto &[pooling, known] = at(descriptor);
  setIfAsked(mode, pooling.mode);
  setIfAsked(propagatesNan, pooling.propagatesNan);
  setIfAsked(rank, known);
  for (auto [results, values] :
       {std::pair<int *, int *>(window, pooling.window), {padding, pooling.padding}, {strides, pooling.stride}})
    if (results)
      std::copy_n(values + 3 - known, std::min(requested, known), results);
}

void cudnnGetPooling2dDescriptor(PoolingDescriptor *descriptor, PoolingMode *mode, int *propagatesNan, int *windowH,
                                 int *windowW, int *padH, int *padW, int *strideH, int *strideW) {
  int values[6] = {};
  cudnnGetPoolingNdDescriptor(descriptor, 2, mode, propagatesNan, nullptr, values, values + 2, values + 4);
  scatter(values, {windowH, windowW, padH, padW, strideH, strideW});
}

void cudnnGetPoolingNdForwardOutputDim(PoolingDescriptor *descriptor, TensorDescriptor *x, int rank, int *sizes) {
  std::vector<Index> result = pooledSizes(at(descriptor), at(x).shape());
  if (rank != int(result.size()))
    invalid("nbDims is not the input's number of dimensions");
  std::ranges::copy(result, &required(sizes, "outputTensorDimA"));
}

void cudnnGetPooling2dForwardOutputDim(PoolingDescriptor *descriptor, TensorDescriptor *x, int *n, int *c, int *h,
                                       int *w) {
  int sizes[4];
  cudnnGetPoolingNdForwardOutputDim(descriptor, x, 4, sizes);
  scatter(sizes, {n, c, h, w});
}

void cudnnPoolingForward(Handle *handle, PoolingDescriptor *descriptor, const void *alpha, TensorDescriptor *xDesc,
                         const void *x, const void *beta, TensorDescriptor *yDesc, void *y) {
  Tensor result = tensorAt(yDesc, y, "y");
  pool(handle, descriptor, blendOf(alpha, beta, result.type), tensorAt(xDesc, x, "x"), result, {});
}

void cudnnPoolingBackward(Handle *handle, PoolingDescriptor *descriptor, const void *alpha, TensorDescriptor *,
                          const void *, TensorDescriptor *dyDesc, const void *dy, TensorDescriptor *xDesc,
                          const void *x, const void *beta, TensorDescriptor *dxDesc, void *dx) {
  // An average's gradient does not depend on x, which may then be null.
  Tensor result = tensorAt(dxDesc, dx, "dx"),
         input = takesMax(at(descriptor).pooling.mode) ? tensorAt(xDesc, x, "x") : result;
  requireAlike(input, result, "x and dx");
  pool(handle, descriptor, blendOf(alpha, beta, result.type), input, tensorAt(dyDesc, dy, "dy"), result);
}

} // namespace ptx2amd::dnn
