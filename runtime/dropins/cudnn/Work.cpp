#include "Work.h"

#include "kit/Upload.h"

#include <algorithm>
#include <climits>

namespace ptx2amd::dnn {
namespace {

BuiltInKernels &kernels() {
  static auto &module = *new BuiltInKernels("dnn");
  return module;
}

blas::Matrix matrixOf(const Tensor &tensor) {
  return {.data = tensor.data,
          .type = tensor.type,
          .rowStride = tensor.axes[0].stride,
          .columnStride = tensor.axes[1].stride};
}

} // namespace

void *Arena::takeBytes(size_t bytes) {
  uintptr_t address = start + used;
  used += blocksFor(bytes, alignment) * alignment;
  peak = std::max(peak, used);
  return reinterpret_cast<void *>(address);
}

Tensor Arena::take(DataType type, const std::vector<Index> &sizes) {
  Tensor tensor = Tensor::packed({nullptr, type}, sizes);
  tensor.data = takeBytes(tensor.count() * elementBytes(type));
  return tensor;
}

Tensor Arena::takeLike(const Tensor &shape, DataType type, const std::vector<int> &order) {
  Tensor stored = take(type, shape.select(order).sizes()), result = stored;
  for (int i = 0; i < stored.rank(); ++i)
    result.axes[order[i]] = stored.axes[i];
  return result;
}

void Arena::borrow(const std::function<void()> &use) {
  size_t before = used;
  use();
  used = before;
}

size_t Work::bytesFor(const Task &task) {
  Work rehearsal(nullptr, std::nullopt);
  task(rehearsal);
  return rehearsal.bytesNeeded();
}

void Work::run(CUstream stream, Space workspace, const Task &task) {
  std::optional<Scratch> scratch;
  if (size_t bytes = bytesFor(task); bytes > (workspace.data ? workspace.bytes : 0))
    workspace.data = scratch.emplace(bytes, stream).data();
  Work work(workspace.data, stream);
  task(work);
}

void Work::launch(const std::string &kernel, Grid grid, const void *job) {
  if (stream)
    kernels().launch(kernel.c_str(), grid, blockThreads, *stream, job);
}

void Work::launch(const char *kernel, DataType type, Grid grid, const void *job) {
  launch(std::string(kernel) + (type == DataType::F64 ? "_f64" : "_f32"), grid, job);
}

void Work::map(Map job, const Tensor &result, const Tensor &a, const Tensor &b, const Tensor &c) {
  if (!stream)
    return;
  std::vector<int> order = result.storageOrder();
  if (result.count() > INT_MAX) {
    int axis = *std::ranges::find_if(order, [&](int axis) { return result.size(axis) > 1; });
    Index size = result.size(axis);
    for (auto [first, count] : {std::pair(Index(0), size / 2), std::pair(size / 2, size - size / 2)}) {
      auto half = [&](const Tensor &tensor) { return tensor.data ? tensor.slice(axis, first, count) : tensor; };
      map(job, half(result), half(a), half(b), half(c));
    }
    return;
  }
  job.result = result;
  job.a = a;
  job.b = b;
  job.c = c;
  job.walk = walkOver({result, a, b, c}, order);
  launch("map", result.type, threads(job.walk.count), &job);
}

void Work::copy(const Tensor &to, const Tensor &from, Blend blend) {
  auto fastest = [](const Tensor &tensor) {
    std::vector<int> order = tensor.storageOrder();
    std::erase_if(order, [&](int axis) { return tensor.size(axis) == 1; });
    return order.empty() ? 0 : order.back();
  };
  int across = fastest(to);
  if (!from.rank() || !from.data || from.type != to.type || to.type == DataType::F64 || blend.alpha != 1 ||
      blend.beta != 0 || to.count() > INT_MAX || across == fastest(from) || to.size(across) < Transpose::side / 4)
    return map({.blend = blend}, to, from);
  std::vector<int> others = from.storageOrder();
  std::erase(others, across);
  Transpose job{from,
                to,
                unsigned(to.size(across)),
                from.axes[across].stride,
                to.axes[across].stride,
                walkOver({from, to}, others)};
  launch("transpose", {blocksFor(job.rows.count, Transpose::side) * blocksFor(job.columns, Transpose::side)}, &job);
}

void Work::softmax(Softmax job, const std::vector<int> &kept, const Tensor &result, const Tensor &values,
                   const Tensor &dy) {
  job.result = result;
  job.values = values;
  job.dy = dy;
  job.shape = rowsOver({result, values, dy}, kept);
  launch("softmax", result.type, {blocksFor(job.shape.rows.count, job.shape.perBlock)}, &job);
}

void Work::upload(int *to, std::span<const int> words) {
  if (stream)
    kit::upload(kernels(), to, std::as_bytes(words), *stream);
}

blas::Gemm productOf(Index m, Index n, Index k, Index batches, blas::Matrix a, blas::Matrix b, blas::Matrix d,
                     Blend blend) {
  auto side = [](Index size) { return blas::dimension(size, "a product with a side"); };
  return {side(m), side(n), side(k), side(batches), a, b, d, d, {blend.alpha}, {blend.beta}};
}

void Work::multiply(Index m, Index n, Index k, Index batches, blas::Matrix a, blas::Matrix b, blas::Matrix d,
                    Blend blend) {
  blas::Gemm gemm = productOf(m, n, k, batches, a, b, d, blend);
  if (stream)
    blas::runGemm(gemm, arithmeticOf(a.type), *stream);
}

void Work::multiply(const Tensor &d, const Tensor &a, const Tensor &b, Blend blend) {
  multiply(d.size(0), d.size(1), a.size(1), 1, matrixOf(a), matrixOf(b), matrixOf(d), blend);
}

void Work::multiplyEach(const Tensor &results, const Tensor &matrix, const Tensor &vectors) {
  auto batchOf = [](const Tensor &rows) {
    return blas::Matrix{
        .data = rows.data, .type = rows.type, .rowStride = rows.axes[1].stride, .batchStride = rows.axes[0].stride};
  };
  int m = narrow(matrix.size(0)), k = narrow(matrix.size(1)), count = narrow(vectors.size(0));
  if (stream)
    blas::runGemv({m, 1, k, count, matrixOf(matrix), batchOf(vectors), batchOf(results), batchOf(results), {1}},
                  *stream);
}

void Work::convolve(Convolve job) {
  if (!stream)
    return;
  auto [name, shape] = blas::tilingFor(job.product);
  blas::forEachGrid(job.product, blas::tilesFor(job.product, shape), [&](Grid grid) {
    kernels().launch(("convolve_" + name).c_str(), grid, shape.threads, *stream, &job);
  });
}

void Work::addRows(Buffer sum, const Tensor &matrix) {
  blas::Matrix vector{.data = sum.data, .type = sum.type, .rowStride = 1}, ones{};
  int length = narrow(matrix.size(1)), rows = narrow(matrix.size(0));
  if (stream)
    blas::runGemv({length, 1, rows, 1, matrixOf(matrix).transposed(), ones, vector, vector, {1}, {1}}, *stream);
}

} // namespace ptx2amd::dnn
