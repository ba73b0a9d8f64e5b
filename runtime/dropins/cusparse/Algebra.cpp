#include "Algebra.h"

#include "EigenTypes.h"

namespace ptx2amd::sparse {
namespace {

template <class Scalar> struct Over : EigenTypes<Scalar> {
  using typename EigenTypes<Scalar>::Sparse, typename EigenTypes<Scalar>::Dense;
  using EigenTypes<Scalar>::from, EigenTypes<Scalar>::to;

  static HostDense multiply(const HostSparse &a, const HostDense &b) { return to(Dense(from(a) * from(b))); }
  static HostSparse multiply(const HostSparse &a, const HostSparse &b) { return to(Sparse(from(a) * from(b))); }

  static HostDense solve(const HostSparse &a, lapack::Triangle triangle, const HostDense &b) {
    const Sparse system = from(a);
    Dense x = from(b);
    if (triangle == lapack::Triangle::Lower)
      system.template triangularView<Eigen::Lower>().solveInPlace(x);
    else
      system.template triangularView<Eigen::Upper>().solveInPlace(x);
    return to(x);
  }
};
using Reals = Over<double>;
using Complexes = Over<DoubleComplex>;

} // namespace

HostDense multiply(Field field, const HostSparse &a, const HostDense &b) {
  return field == Field::Reals ? Reals::multiply(a, b) : Complexes::multiply(a, b);
}

HostSparse multiply(Field field, const HostSparse &a, const HostSparse &b) {
  return field == Field::Reals ? Reals::multiply(a, b) : Complexes::multiply(a, b);
}

HostDense solve(Field field, const HostSparse &a, lapack::Triangle triangle, const HostDense &b) {
  return field == Field::Reals ? Reals::solve(a, triangle, b) : Complexes::solve(a, triangle, b);
}

HostSparse sumDuplicates(const HostSparse &a) { return Complexes::to(Complexes::from(a)); }

void sortByRows(std::vector<Entry> &entries) {
  std::ranges::sort(entries, {}, [](const Entry &entry) { return std::pair(entry.row, entry.column); });
}

} // namespace ptx2amd::sparse
