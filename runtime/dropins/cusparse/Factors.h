// Sparse factorisations on the host, in f64 whatever the type.
#pragma once

#include "Algebra.h"

#include <memory>

namespace ptx2amd::sparse {

/// Cholesky reads only the lower triangle. A general system with more rows than columns is solved by least squares.
enum class Factoring { Cholesky, General };

class Factorisation {
public:
  virtual ~Factorisation() = default;
  /// The column of the first pivot that is no larger than the tolerance, or -1.
  virtual Index firstSmallPivot(double tolerance) const = 0;
  /// NaNs, if the factorisation broke down.
  virtual HostDense solve(const HostDense &b) const = 0;
};

std::unique_ptr<Factorisation> factorise(Field field, const HostSparse &a, Factoring factoring);
/// For the pattern of A and its transpose.
std::vector<int> minimumDegreeOrder(const HostSparse &a);

} // namespace ptx2amd::sparse
