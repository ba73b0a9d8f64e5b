// What the products and sums share.
#pragma once

#include "Routines.h"

namespace ptx2amd::sparse {

struct Shape {
  template <class Matrix>
  Shape(const Matrix &matrix, Operation operation = Operation::None)
      : rows(matrix.rows), columns(matrix.columns), batches(matrix.batches), type(matrix.type) {
    if (among(operation, 0, 2, "the operation") != Operation::None)
      std::swap(rows, columns);
  }

  Index rows, columns, batches;
  NumberType type;
};

void checkProduct(Shape a, Shape b, Shape c, NumberType compute);

/// alpha x + beta y, where y is not used if beta is zero.
class Blend {
public:
  Blend(HostJob &job, const Handle &h, Factors factors)
      : field(fieldOf(factors.type)), alpha(job, h, factors.alpha, factors.type),
        beta(job, h, factors.beta, factors.type) {}

  DoubleComplex operator()(DoubleComplex x, DoubleComplex y) const {
    return times(field, alpha.get(), x) + (beta.get() == 0.0 ? 0 : times(field, beta.get(), y));
  }

  Field field;
  StagedScalar alpha, beta;
};

} // namespace ptx2amd::sparse
