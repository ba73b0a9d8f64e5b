// The launches of one call, and its temporary memory.
#pragma once

#include "Tensor.h"

#include <functional>

namespace ptx2amd::dnn {

/// Memory that the caller lends.
struct Space {
  void *data = nullptr;
  size_t bytes = 0;
};

/// Hands out consecutive parts of some memory.
class Arena {
public:
  static constexpr size_t alignment = 256;

  explicit Arena(void *start) : start((uintptr_t(start) + alignment - 1) / alignment * alignment) {}

  template <typename T> T *take(Index count) { return static_cast<T *>(takeBytes(count * sizeof(T))); }
  Tensor take(DataType type, const std::vector<Index> &sizes);
  /// Of the same shape, and packed with the last axis of `order` fastest.
  Tensor takeLike(const Tensor &shape, DataType type, const std::vector<int> &order);
  /// Gives back whatever `use` takes.
  void borrow(const std::function<void()> &use);
  /// What is needed, wherever the memory starts.
  size_t bytesNeeded() const { return peak ? peak + alignment : 0; }

private:
  void *takeBytes(size_t bytes);

  uintptr_t start;
  size_t used = 0, peak = 0;
};

/// d = alpha a b + beta d, for each of a batch, where a is m by k.
blas::Gemm productOf(Index m, Index n, Index k, Index batches, blas::Matrix a, blas::Matrix b, blas::Matrix d,
                     Blend blend);

/// A task runs twice: without launches, which measures its memory and finds its errors, and then with them.
class Work : public Arena {
public:
  using Task = std::function<void(Work &)>;

  static size_t bytesFor(const Task &task);
  /// If the workspace is too small, the memory comes from the stream's pool.
  static void run(CUstream stream, Space workspace, const Task &task);

  void launch(const std::string &kernel, Grid grid, const void *job);
  /// Launches the form of a kernel for elements of that type.
  void launch(const char *kernel, DataType type, Grid grid, const void *job);
  static Grid threads(Index count) { return {blocksFor(narrow(count), blockThreads)}; }

  /// Fills in the job's operands. They have the shape of the result.
  void map(Map job, const Tensor &result, const Tensor &a = {}, const Tensor &b = {}, const Tensor &c = {});
  /// Without data, the source is zero.
  void copy(const Tensor &to, const Tensor &from, Blend blend = {});
  /// Fills in the job's operands, with a row for each position along the axes that are `kept`.
  void softmax(Softmax job, const std::vector<int> &kept, const Tensor &result, const Tensor &values,
               const Tensor &dy = {});
  void upload(int *to, std::span<const int> words);

  void multiply(Index m, Index n, Index k, Index batches, blas::Matrix a, blas::Matrix b, blas::Matrix d, Blend blend);
  /// The same for tensors of two axes.
  void multiply(const Tensor &d, const Tensor &a, const Tensor &b, Blend blend = {});
  /// Each row of `results` becomes the matrix times that row of `vectors`. Their types may differ.
  void multiplyEach(const Tensor &results, const Tensor &matrix, const Tensor &vectors);
  void convolve(Convolve job);
  /// Adds the sum of the rows of a matrix to a vector.
  void addRows(Buffer sum, const Tensor &matrix);

private:
  Work(void *memory, std::optional<CUstream> stream) : Arena(memory), stream(stream) {}

  std::optional<CUstream> stream;
};

} // namespace ptx2amd::dnn
