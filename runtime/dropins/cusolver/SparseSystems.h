// cusolverSp, on the host.
#pragma once

#include "Solver.h"
#include "cusparse/Descriptors.h"
#include "cusparse/Factors.h"

namespace ptx2amd::solver {

using sparse::Factoring;
using sparse::Properties;

/// A CSR matrix without values. Its properties are cuSPARSE's object, which is read where it lies.
sparse::Sparse pattern(int m, int n, int count, const Properties *properties, const int *offsets, const int *indices);

/// csrqrInfo_t, csrcholInfo_t, and their forms for the host.
class SparseSystem {
public:
  /// Factors A less `shift` times the identity.
  void factor(Handle &h, sparse::Sparse a, const Array &values, Factoring factoring, DoubleComplex shift = 0);
  const sparse::Factorisation &factors() const;
  void solve(Handle &h, const Array &b, const Array &x, Index m, Index n) const;

private:
  std::unique_ptr<sparse::Factorisation> factored;
  Index rows = 0, columns = 0;
};
inline SparseSystem &at(SparseSystem *system) { return sparse::at(system); }

/// Leaves x alone if A is singular.
void solveSparse(Handle &h, const sparse::Sparse &a, const Array &values, Factoring factoring, const Array &b,
                 const Array &x, double tolerance, int *singularity);

// The arrays of these are on the host.

bool isSymmetric(Handle &h, const sparse::Sparse &a, const int *ends);
/// An order of rows and columns that keeps the factors sparse.
void reduceFill(Handle &h, const sparse::Sparse &a, int *order);
/// A becomes A(p, q), and the entries of `map` move with its own.
void permute(Handle &h, const sparse::Sparse &a, const int *p, const int *q, int *map);

} // namespace ptx2amd::solver
