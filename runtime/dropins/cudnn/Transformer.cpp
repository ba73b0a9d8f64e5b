// The spatial transformer: an affine grid, and sampling at its points.
#include "Api.h"

#include <algorithm>

namespace ptx2amd::dnn {
namespace {

/// The x or the y of the grid is the mesh times one row of theta. Both have a row for each image.
struct Coordinate {
  Tensor mesh, theta, grid;
};

void forEachCoordinate(Handle *handle, const SamplerDescriptor &sampler, const void *theta, const void *grid,
                       void (*use)(Work &, const Coordinate &)) {
  if (sampler.sizes.empty())
    unsupported("a transformer whose descriptor has not been set");
  Index images = sampler.sizes[0], rows = sampler.sizes[2], columns = sampler.sizes[3], pixels = narrow(rows * columns);
  Tensor maps = Tensor::packed(bufferAt(theta, sampler.type, "theta"), {images, 2, 3});
  Tensor points = Tensor::packed(bufferAt(grid, sampler.type, "the grid"), {images, pixels, 2});
  run(handle, [&](Work &work) {
    Tensor mesh = work.take(arithmeticOf(sampler.type), {pixels, 3});
    Mesh job{mesh.data, unsigned(rows), unsigned(columns)};
    work.launch("mesh", mesh.type, Work::threads(pixels), &job);
    for (int i = 0; i < 2; ++i)
      use(work, {mesh, maps.slice(1, i, 1).select({0, 2}), points.slice(2, i, 1).select({0, 1})});
  });
}

Sample samplingOf(SamplerDescriptor *sampler, const Tensor &x, const Tensor &y, const void *grid) {
  if (x.rank() != 4 || y.sizes() != at(sampler).sizes || x.size(0) != y.size(0) || x.size(1) != y.size(1) ||
      x.type != y.type)
    invalid("the input, the output and the transformer do not match");
  return {.x = imagesOf(x), .y = imagesOf(y), .grid = bufferAt(grid, x.type, "grid")};
}

} // namespace

void cudnnSetSpatialTransformerNdDescriptor(SamplerDescriptor *sampler, int kind, TypeCode type, int rank,
                                            const int *sizes) {
  oneOf(kind, 0, "samplerType");
  if (rank != 4)
    unsupported("a spatial transformer of " + std::to_string(rank) + " dimensions");
  std::span<const int> given = arrayAt(sizes, rank, "dimA");
  requireAtLeast("a dimension", std::ranges::min(given), 1);
  at(sampler) = {typeOf(type), {given.begin(), given.end()}};
}

void cudnnSpatialTfGridGeneratorForward(Handle *handle, SamplerDescriptor *sampler, const void *theta, void *grid) {
  forEachCoordinate(handle, at(sampler), theta, grid, [](Work &work, const Coordinate &coordinate) {
    work.multiplyEach(coordinate.grid, coordinate.mesh, coordinate.theta);
  });
}

void cudnnSpatialTfGridGeneratorBackward(Handle *handle, SamplerDescriptor *sampler, const void *gridGradient,
                                         void *thetaGradient) {
  forEachCoordinate(handle, at(sampler), thetaGradient, gridGradient, [](Work &work, const Coordinate &coordinate) {
    work.multiplyEach(coordinate.theta, coordinate.mesh.select({1, 0}), coordinate.grid);
  });
}

void cudnnSpatialTfSamplerForward(Handle *handle, SamplerDescriptor *sampler, const void *alpha,
                                  TensorDescriptor *xDesc, const void *x, const void *grid, const void *beta,
                                  TensorDescriptor *yDesc, void *y) {
  Tensor result = tensorAt(yDesc, y, "y");
  Sample job = samplingOf(sampler, tensorAt(xDesc, x, "x"), result, grid);
  job.blend = blendOf(alpha, beta, result.type);
  run(handle,
      [&](Work &work) { work.launch("sample", result.type, Work::threads(result.count() / result.size(1)), &job); });
}

void cudnnSpatialTfSamplerBackward(Handle *handle, SamplerDescriptor *sampler, const void *alpha,
                                   TensorDescriptor *xDesc, const void *x, const void *beta, TensorDescriptor *dxDesc,
                                   void *dx, const void *gridAlpha, TensorDescriptor *dyDesc, const void *dy,
                                   const void *grid, const void *gridBeta, void *gridGradient) {
  Tensor input = tensorAt(xDesc, x, "x"), result = tensorAt(dxDesc, dx, "dx"), gradient = tensorAt(dyDesc, dy, "dy");
  requireAlike(input, result, "x and dx");
  Sample job = samplingOf(sampler, input, gradient, grid);
  job.gridGradient = bufferAt(gridGradient, result.type, "dgrid");
  job.blend = blendOf(gridAlpha, gridBeta, result.type);
  run(handle, [&](Work &work) {
    Tensor sums = work.takeLike(result, arithmeticOf(result.type), result.storageOrder());
    job.dx = imagesOf(sums);
    work.copy(sums, {});
    work.launch("sample", result.type, Work::threads(gradient.count() / gradient.size(1)), &job);
    work.copy(result, sums, blendOf(alpha, beta, result.type));
  });
}

} // namespace ptx2amd::dnn
