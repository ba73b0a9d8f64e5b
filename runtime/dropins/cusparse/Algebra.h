// Sparse algebra on the host, in f64 whatever the type.
#pragma once

#include "kit/Numbers.h"
#include "lapack/Options.h"

#include <vector>

namespace ptx2amd::sparse {

using kit::DoubleComplex;
using kit::Index;

inline constexpr const char *provider = "Eigen on the host";

struct Entry {
  Index row, column;
  DoubleComplex value;
};

struct HostSparse {
  Index rows = 0, columns = 0;
  std::vector<Entry> entries;
};

/// Column by column.
struct HostDense {
  HostDense(Index rows, Index columns) : rows(rows), columns(columns), values(rows * columns) {}
  DoubleComplex &operator()(Index row, Index column) { return values[row + column * rows]; }

  Index rows, columns;
  std::vector<DoubleComplex> values;
};

/// Real numbers are not computed as complex ones, where an infinity would become a NaN.
enum class Field { Reals, Complexes };
inline DoubleComplex times(Field field, DoubleComplex a, DoubleComplex b) {
  return field == Field::Reals ? a.real() * b.real() : a * b;
}

HostDense multiply(Field field, const HostSparse &a, const HostDense &b);
/// The X of A X = B, where A has entries only in the triangle, and one in every place of its diagonal.
HostDense solve(Field field, const HostSparse &a, lapack::Triangle triangle, const HostDense &b);

// These give their entries in order, row by row, and keep those that come to zero.

HostSparse multiply(Field field, const HostSparse &a, const HostSparse &b);
HostSparse sumDuplicates(const HostSparse &a);
void sortByRows(std::vector<Entry> &entries);

} // namespace ptx2amd::sparse
