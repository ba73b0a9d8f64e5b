// Access to matrices whose type is known only at run time.
#pragma once

#include "../../kit/kernels/Device.h"
#include "Arguments.h"

namespace ptx2amd::blas {

/// One matrix of a batch.
struct View {
  DEVICE View(const Matrix &matrix, Index batch)
      : type(matrix.type), rowStride(matrix.rowStride), columnStride(matrix.columnStride) {
    address = matrix.indirect ? ((Global<Index> *)matrix.data)[batch]
                              : Index(matrix.data) + batch * matrix.batchStride * elementBytes(type);
  }

  template <typename T> DEVICE Global<T> &at(Index row, Index column) const {
    return ((Global<T> *)address)[row * rowStride + column * columnStride];
  }

  template <typename T> DEVICE T load(Index row, Index column) const {
    if (type == DataType::F32)
      return T(at<float>(row, column));
    if (type == DataType::F64)
      return T(at<double>(row, column));
    if (type == DataType::I32)
      return T(at<int>(row, column));
    return type == DataType::F16 ? T(at<_Float16>(row, column)) : T(float(at<__bf16>(row, column)));
  }

  template <typename T> DEVICE void store(Index row, Index column, T value) const {
    if (type == DataType::F32)
      at<float>(row, column) = float(value);
    else if (type == DataType::F64)
      at<double>(row, column) = value;
    else if (type == DataType::F16)
      at<_Float16>(row, column) = _Float16(float(value));
    else
      at<__bf16>(row, column) = __bf16(float(value));
  }

  Index address;
  DataType type;
  Index rowStride, columnStride;
};

template <typename T> DEVICE T valueOf(const Factor &factor, Index batch = 0, Index row = 0, Index column = 0) {
  return factor.device.data ? View(factor.device, batch).load<T>(row, column) : T(factor.value);
}

template <typename T> using Run = T __attribute__((ext_vector_type(4)));

/// The last step of a product, for results of the type `Stored`.
template <typename T> struct Output {
  DEVICE Output(const Gemm &gemm, int batch)
      : c(gemm.c, batch), d(gemm.d, batch), alpha(valueOf<T>(gemm.alpha)), beta(valueOf<T>(gemm.beta)) {}

  template <typename Stored> DEVICE void write(int row, Index column, T sum) const {
    blend(&c.at<Stored>(row, column), &d.at<Stored>(row, column), sum);
  }

  template <typename Stored> DEVICE void blend(Global<Stored> *from, Global<Stored> *to, T sum) const {
    T value = alpha * sum;
    if (beta != 0)
      value += beta * T(*from);
    *to = Stored(value);
  }

  /// For four rows, or as many as lie before `rows`.
  template <typename Stored> DEVICE void writeRun(int row, int rows, Index column, Run<T> sums) const {
    Global<Stored> *from = &c.at<Stored>(row, column), *to = &d.at<Stored>(row, column);
    if (c.rowStride != 1 || d.rowStride != 1 || row + 4 > rows || (Index(from) | Index(to)) % sizeof(Run<Stored>)) {
#pragma unroll 1
      for (int end = __builtin_elementwise_min(row + 4, rows); row < end;
           ++row, from += c.rowStride, to += d.rowStride) {
        blend(from, to, sums[0]);
        sums = sums.yzww;
      }
      return;
    }
    Run<T> values = alpha * sums;
    if (beta != 0)
      values += beta * __builtin_convertvector(*(Global<Run<Stored>> *)from, Run<T>);
    *(Global<Run<Stored>> *)to = __builtin_convertvector(values, Run<Stored>);
  }

  View c, d;
  T alpha, beta;
};

/// Where a block's tile lies. Blocks are numbered along x alone, where there is room for any shape; z is the batch.
struct Corner {
  DEVICE Corner(const Gemm &gemm, Tiling shape) {
    // They go across bands of a few tiles' height, so that those which run together share both A and B.
    constexpr unsigned band = 8;
    unsigned down = (gemm.m - 1u) / shape.rows + 1, across = (gemm.n - 1u) / shape.columns + 1, block = BLOCK_INDEX(x);
    unsigned first = block / (band * across) * band, height = __builtin_elementwise_min(down - first, band);
    block -= first * across;
    row = (first + block % height) * shape.rows;
    column = block / height * shape.columns;
  }
  int row, column;
};

/// For a loader of B whose columns are those of D. Another kind may move them, once the whole block has asked it to.
struct PlainColumns {
  DEVICE static void placeColumns() {}
  DEVICE static Index placeOf(int column) { return column; }
};

} // namespace ptx2amd::blas
