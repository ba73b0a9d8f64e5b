// cuBLASXt's product, whose matrices may lie anywhere. It runs whole, on the current device.
#include "Routines.h"
#include "kit/Work.h"

namespace ptx2amd::blas {
namespace {

/// A matrix without gaps on the device.
class Resident {
public:
  Resident(const Term &matrix, Stream stream)
      : matrix(matrix), column(matrix.rows * bytesOf(matrix.array.type)),
        pitch(matrix.array.step * bytesOf(matrix.array.type)), stream(stream),
        copy(std::max<size_t>(column * matrix.columns, 1), stream) {
    if (column && matrix.columns && matrix.array.data)
      copyRows(copy.data(), column, matrix.array.data, pitch, column, matrix.columns, stream);
  }

  operator Operand() const {
    return {matrix.array.data ? copy.data() : nullptr, DataType(matrix.array.type), std::max<Index>(matrix.rows, 1)};
  }
  void copyBack() const {
    if (column && matrix.columns)
      copyRows(const_cast<void *>(matrix.array.data), pitch, copy.data(), column, column, matrix.columns, stream);
    synchronize(stream);
  }

private:
  Term matrix;
  size_t column, pitch;
  Stream stream;
  Scratch copy;
};

} // namespace

void gemmAnywhere(Handle &h, Array a, Array b, Array c, Operation transa, Operation transb, Index m, Index n, Index k,
                  const void *alpha, const void *beta) {
  Resident left(matrix(a, m, k, transa), h.stream), right(matrix(b, k, n, transb), h.stream);
  Resident result(matrix(c, m, n), h.stream);
  gemm(h, left, right, result, DataType(realTypeOf(c.type)), transa, transb, m, n, k, alpha, beta);
  result.copyBack();
}

} // namespace ptx2amd::blas
