// Between our matrices and Eigen's.
#pragma once

#include "Algebra.h"

#include <Eigen/SparseCore>

namespace ptx2amd::sparse {

template <class Scalar, int order = Eigen::RowMajor> struct EigenTypes {
  using Sparse = Eigen::SparseMatrix<Scalar, order, Eigen::Index>;
  using Dense = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;

  static Scalar narrow(DoubleComplex value) {
    if constexpr (std::is_same_v<Scalar, double>)
      return value.real();
    else
      return value;
  }

  static Sparse from(const HostSparse &matrix) {
    std::vector<Eigen::Triplet<Scalar, Eigen::Index>> triplets;
    triplets.reserve(matrix.entries.size());
    for (auto [row, column, value] : matrix.entries)
      triplets.emplace_back(row, column, narrow(value));
    Sparse result(matrix.rows, matrix.columns);
    result.setFromTriplets(triplets.begin(), triplets.end());
    return result;
  }

  static Dense from(const HostDense &matrix) {
    Dense result(matrix.rows, matrix.columns);
    std::transform(matrix.values.begin(), matrix.values.end(), result.data(), narrow);
    return result;
  }

  static HostSparse to(const Sparse &matrix) {
    HostSparse result{matrix.rows(), matrix.cols()};
    for (Index line = 0; line < matrix.outerSize(); ++line)
      for (typename Sparse::InnerIterator entry(matrix, line); entry; ++entry)
        result.entries.push_back({entry.row(), entry.col(), entry.value()});
    return result;
  }

  static HostDense to(const Dense &matrix) {
    HostDense result(matrix.rows(), matrix.cols());
    std::copy_n(matrix.data(), matrix.size(), result.values.begin());
    return result;
  }
};

} // namespace ptx2amd::sparse
