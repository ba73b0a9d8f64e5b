// The arguments of dense linear algebra, and their copies on the host.
#pragma once

#include "Options.h"
#include "kit/Errors.h"
#include "kit/Host.h"

#include <algorithm>

namespace ptx2amd::lapack {

using namespace kit;

/// A checked enum, as Fortran spells it and as rocBLAS and hipSOLVER number it.
struct Option {
  Option() = default;
  Option(Operation operation) : Option(int(operation), "trans", "NTC", {111, 112, 113}) {}
  Option(Side side) : Option(int(side), "side", "LR", {141, 142}) {}
  Option(Triangle triangle) : Option(int(triangle), "uplo", "LU", {122, 121}) {}
  Option(Diagonal diagonal) : Option(int(diagonal), "diag", "NU", {131, 132}) {}
  Option(int value, const char *name, const char *letters, std::initializer_list<int> codes);

  char letter = 0;
  int rocm = 0;
};

/// A matrix or vector on the device, or a batch of them. `step` is its leading dimension or increment.
struct Array {
  Array() = default;
  Array(const void *data, NumberType type, Index step = 1, std::optional<Index> batchStride = {})
      : data(data), type(type), step(step), batchStride(batchStride) {}
  template <class T>
  Array(T *data, Index step = 1, std::optional<Index> batchStride = {})
      : data(data), type(numberTypeOf<std::remove_const_t<std::remove_pointer_t<T>>>()), step(step),
        batchStride(batchStride), indirect(std::is_pointer_v<T>), isConst(std::is_const_v<std::remove_pointer_t<T>>) {}

  const void *data = nullptr;
  NumberType type{};
  Index step = 1;
  /// Without it or `indirect`, the matrices of a batch follow each other.
  std::optional<Index> batchStride;
  bool indirect = false; ///< `data` is an array of pointers.
  bool isConst = false;
};

/// Fails unless it is from 0 to 2^31 - 1.
int checkSize(Index size, const char *name);
void checkMatrix(const Array &matrix, Index rows, Index columns, const char *leadingName);

/// The first of a batch of dense matrices on the host.
struct Staged {
  Staged operator[](Index member) const { return {at(0, member * columns), type, rows, columns}; }
  void *at(Index row, Index column = 0) const {
    return static_cast<char *>(data) + (row + column * rows) * bytesOf(type);
  }
  DoubleComplex get(Index row, Index column = 0) const { return loadNumber(type, data, row + column * rows); }
  void set(Index row, Index column, DoubleComplex value) const { storeNumber(type, data, row + column * rows, value); }
  size_t bytes() const { return size_t(rows) * columns * bytesOf(type); }

  void *data = nullptr;
  NumberType type{};
  int rows = 0, columns = 0;
};

Staged stageMatrix(HostJob &job, const Array &matrix, Index rows, Index columns, Access access, Index count = 1);
/// Elements that follow each other. If the program gave no array, they are only on the host.
Staged stageOptional(HostJob &job, const Array &list, Index length, Access access, Index count = 1);

/// Nothing, if the program gave no pivots.
std::optional<Staged> stagePivots(HostJob &job, const Array &pivots, Index length, Access access, Index count = 1);
inline std::optional<Staged> memberOf(const std::optional<Staged> &batch, Index member) {
  return batch ? (*batch)[member] : batch;
}

/// Runs `solve` for each member of a batch, and leaves its results in `info`.
void runEach(HostJob &job, int *info, Index count, std::function<int(Index member)> solve);

/// A matrix on the host for the length of a computation.
class Temporary : public Staged {
public:
  Temporary(NumberType type, int rows, int columns = 1);
  explicit Temporary(const Staged &original);
  Temporary(const Temporary &) = delete;

private:
  std::vector<char> storage;
};

} // namespace ptx2amd::lapack
