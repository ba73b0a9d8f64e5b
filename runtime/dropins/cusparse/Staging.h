// Copies of matrices for the host route. A batch of one stands for every member of a larger batch.
#pragma once

#include "Descriptors.h"

namespace ptx2amd::sparse {

inline Field fieldOf(NumberType type) { return isComplex(type) ? Field::Complexes : Field::Reals; }

class StagedScalar {
public:
  StagedScalar(HostJob &job, const Handle &h, const void *scalar, NumberType type)
      : data(job.scalar(scalar, bytesOf(type), h.onDevice())), type(type) {}
  DoubleComplex get() const { return loadNumber(type, data); }

private:
  const void *data;
  NumberType type;
};

class StagedDense {
public:
  StagedDense(HostJob &job, const Dense &matrix, Access access);

  HostDense read(Operation operation = Operation::None, Index member = 0) const;
  DoubleComplex get(Index row, Index column, Index member = 0) const;
  void set(Index row, Index column, DoubleComplex value, Index member = 0) const;

private:
  Index positionOf(Index row, Index column, Index member) const;

  Dense host;
};

/// What to do with each array of a sparse matrix. One without an access is left alone.
struct Parts {
  std::optional<Access> outer = Access::Read, inner = Access::Read, values = Access::Read;
};
inline constexpr Parts pattern{.values = {}}, written{Access::Write, Access::Write, Access::Write};

class StagedSparse {
public:
  StagedSparse(HostJob &job, const Sparse &matrix, Parts parts = {});

  /// The entries are in the order of their storage. Fails for an index that lies outside the matrix.
  HostSparse read(Operation operation = Operation::None, Index member = 0) const;
  void setValue(Index position, DoubleComplex value, Index member = 0) const;
  /// The entries must be in the format's order.
  void write(const std::vector<Entry> &entries) const;

private:
  Sparse host;
};

/// The job must complete before it returns.
HostSparse readNow(HostJob job, const Sparse &matrix, Parts parts, Operation operation = Operation::None);

} // namespace ptx2amd::sparse
