#include "Factors.h"

#include "EigenTypes.h"

#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <Eigen/SparseQR>

namespace ptx2amd::sparse {
namespace {

HostDense nans(Index rows) {
  HostDense result(rows, 1);
  std::ranges::fill(result.values, NAN);
  return result;
}

/// Adds zeros to the pattern. Eigen's ordering needs them, and its LU never returns on a matrix that is nearly empty.
HostSparse withDiagonal(HostSparse a) {
  for (Index i = 0; i < a.rows; ++i)
    a.entries.push_back({i, i, 0});
  return a;
}

/// As L D L', whose pivots show where a matrix that is not positive went wrong.
template <class Scalar> class Cholesky : public Factorisation {
  using Types = EigenTypes<Scalar, Eigen::ColMajor>;
  using Vector = Eigen::Matrix<Scalar, Eigen::Dynamic, 1>;

public:
  explicit Cholesky(const HostSparse &a) : solver(Types::from(a)) {}

  Index firstSmallPivot(double tolerance) const override {
    const Vector pivots = solver.vectorD();
    for (Index i = 0; i < pivots.size(); ++i)
      if (!(std::sqrt(std::real(pivots[i])) > std::max(tolerance, 0.0)))
        return solver.permutationPinv().indices()[i];
    return -1;
  }

  HostDense solve(const HostDense &b) const override {
    return solver.info() == Eigen::Success ? Types::to(typename Types::Dense(solver.solve(Types::from(b))))
                                           : nans(b.rows);
  }

private:
  Eigen::SimplicialLDLT<typename Types::Sparse> solver;
};

/// Least squares is the square system [sI A; A' 0] [r; x] = [b; 0], on which LU is far faster than Eigen's QR on A.
template <class Scalar> class Lu : public Factorisation {
  using Types = EigenTypes<Scalar, Eigen::ColMajor>;
  using Solver = Eigen::SparseLU<typename Types::Sparse>;

public:
  explicit Lu(const HostSparse &a)
      : unknowns(a.columns), residuals(a.rows > a.columns ? a.rows : 0),
        tall(Types::from(residuals ? a : HostSparse())),
        solver(Types::from(residuals ? augmented(a) : withDiagonal(a))) {}

  Index firstSmallPivot(double tolerance) const override {
    Index suspect = firstSmallInU(tolerance);
    if (suspect < 0 || !residuals)
      return suspect;
    // The pivots of the square system are not A's own, so QR decides.
    Eigen::SparseQR<typename Types::Sparse, Eigen::COLAMDOrdering<Eigen::Index>> qr;
    qr.setPivotThreshold(std::max(tolerance, std::numeric_limits<double>::min()));
    qr.compute(tall);
    if (qr.rank() < unknowns)
      return qr.colsPermutation().indices()[qr.rank()];
    return solver.info() == Eigen::Success ? -1 : suspect;
  }

  HostDense solve(const HostDense &b) const override {
    if (solver.info() != Eigen::Success)
      return nans(unknowns);
    HostDense padded(residuals + unknowns, 1);
    std::ranges::copy(b.values, padded.values.begin());
    const typename Types::Dense solution = solver.solve(Types::from(padded));
    return Types::to(typename Types::Dense(solution.bottomRows(unknowns)));
  }

private:
  Index firstSmallInU(double tolerance) const {
    auto columnOf = [&](Index step) {
      const auto &steps = solver.colsPermutation().indices();
      return std::max<Index>(std::find(steps.begin(), steps.end(), step) - steps.begin() - residuals, 0);
    };
    if (solver.info() != Eigen::Success) { // Only its message tells where, counting from 1.
      std::string message = solver.lastErrorMessage();
      if (message.find("ZERO COLUMN") == message.npos)
        throw std::bad_alloc();
      return columnOf(std::stol(message.substr(message.rfind(' '))) - 1);
    }
    // The diagonal of U is stored with L.
    for (Index step = 0; step < solver.cols(); ++step)
      for (typename Solver::SCMatrix::InnerIterator entry(solver.matrixL().m_mapL, step); entry; ++entry)
        if (entry.index() == step && std::abs(entry.value()) <= tolerance)
          return columnOf(step);
    return -1;
  }

  static HostSparse augmented(const HostSparse &a) {
    HostSparse result{a.rows + a.columns, a.rows + a.columns};
    double largest = 0;
    for (auto [row, column, value] : a.entries) {
      result.entries.insert(result.entries.end(),
                            {{row, a.rows + column, value}, {a.rows + column, row, std::conj(value)}});
      largest = std::max(largest, std::abs(value));
    }
    for (Index row = 0; row < a.rows; ++row) // Duff and Reid's scale keeps the pivots among A's entries.
      result.entries.push_back({row, row, largest / 1000});
    return result;
  }

  Index unknowns, residuals;
  Types::Sparse tall;
  Solver solver;
};

template <template <class> class Method> std::unique_ptr<Factorisation> over(Field field, const HostSparse &a) {
  if (field == Field::Reals)
    return std::make_unique<Method<double>>(a);
  return std::make_unique<Method<DoubleComplex>>(a);
}

} // namespace

std::unique_ptr<Factorisation> factorise(Field field, const HostSparse &a, Factoring factoring) {
  return factoring == Factoring::Cholesky ? over<Cholesky>(field, a) : over<Lu>(field, a);
}

std::vector<int> minimumDegreeOrder(const HostSparse &a) {
  Eigen::AMDOrdering<Eigen::Index>::PermutationType order;
  Eigen::AMDOrdering<Eigen::Index>()(EigenTypes<double, Eigen::ColMajor>::from(withDiagonal(a)), order);
  return {order.indices().begin(), order.indices().end()};
}

} // namespace ptx2amd::sparse
