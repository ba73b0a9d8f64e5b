// What the host passes to the kernels. It includes nothing, since device code is built without any headers.
#pragma once

namespace ptx2amd::blas {

using Index = long long;

/// Numbered as cudaDataType.
enum class DataType : int { F32 = 0, F64 = 1, F16 = 2, I8 = 3, I32 = 10, BF16 = 14 };

constexpr int elementBytes(DataType type) {
  return type == DataType::F64 ? 8 : type == DataType::I8 ? 1 : type == DataType::F16 || type == DataType::BF16 ? 2 : 4;
}

/// A batch of matrices. Strides count elements, and may be zero or negative.
struct Matrix {
  void *data = nullptr;
  DataType type = DataType::F32;
  bool indirect = false; ///< `data` is an array of pointers, one for each matrix.
  Index rowStride = 0;
  Index columnStride = 0;
  Index batchStride = 0;

  constexpr Matrix transposed() const { return {data, type, indirect, columnStride, rowStride, batchStride}; }
};

/// alpha or beta: `value`, unless there is a matrix on the device to read it from. Every int and float fits a double.
struct Factor {
  double value = 0;
  Matrix device;
};

/// D = alpha A B + beta C, with A of m by k and B of k by n.
struct Gemm {
  int m, n, k, batches;
  Matrix a, b, c, d;
  Factor alpha, beta;
};

enum class Activation : int { None, Relu, Gelu, ReluGradient, GeluGradient };

/// D = activation(alpha A + beta B + bias), element by element. A term without data is left out.
struct Combine {
  Index rows, columns, batches;
  Matrix a, b, d;
  Factor alpha, beta;
  bool skipsZeroTerms = true; ///< A matrix whose factor is zero is not read.
  Matrix bias;
  Activation activation = Activation::None;
  Matrix aux;  ///< The activation's input, or for ReLU a bit for each element, with strides in bytes.
  Matrix copy; ///< Also receives the result.
};

/// An 8-bit float is numbered as cudaDataType, and its matrix has the type I8.
enum class Encoding : int { Plain, E4M3 = 28, E5M2 = 29 };

/// `to` = scale `from`, element by element.
struct Convert {
  Index rows, columns, batches;
  Matrix from, to;
  Factor scale;
  int *maximum; ///< If set, it rises to the bits of the largest magnitude in `from`.
  Encoding fromEncoding, toEncoding;
};

/// B becomes the X of A X = alpha B, where A is triangular.
struct Solve {
  Index rows, columns, batches;
  Matrix a, b;
  Factor alpha;
  bool isLower, hasUnitDiagonal;
};

/// A plane rotation of two vectors, or their exchange.
struct Rotate {
  Index count;
  Matrix x, y;
  Factor cosine, sine;
  bool swaps;
};

enum class Reduction : int { Dot, Norm, AbsoluteSum, Largest, Smallest };

/// A sum; a norm's sums of middling, huge and tiny squares; or an extreme magnitude and its position.
struct Partial {
  double parts[3];
};

/// Each block leaves a Partial. A launch of one block, which may read those in place of x, writes the result.
struct Reduce {
  Reduction kind;
  Index count;
  Matrix x, y;
  Partial *partials;
  bool readsPartials;
  Matrix result;
  bool wideIndex; ///< A position is written as 64 bits.
};

/// The tile of D that a block computes, and its threads.
struct Tiling {
  int rows, columns, threads;
};
inline constexpr Tiling smallTiling{32, 32, 64}, mediumTiling{64, 64, 256}, largeTiling{128, 128, 256};
inline constexpr Tiling smallMatrixTiling{64, 64, 128}, largeMatrixTiling{128, 256, 256};

/// Which of an operand's directions the matrix units' kernels may read in wide pieces. Its rows run along k.
enum class Contiguous { Any, Rows, Columns };

/// The block size of all other kernels.
inline constexpr int vectorThreads = 256;

/// The rows that a block of a matrix-vector product computes, so that neighbouring threads read neighbouring elements.
constexpr int gemvRows(const Matrix &a) { return a.columnStride == 1 ? 8 : 64; }

} // namespace ptx2amd::blas
