// What the rows of cusparse.manifest call.
#pragma once

#include "HipSparse.h"
#include "Staging.h"

namespace ptx2amd::sparse {

/// No route uses the program's buffer. A token size gives it an address, by which some calls tell their phases apart.
template <class Size> void measure(Handle *handle, Size *bytes) {
  at(handle);
  required(bytes, "the buffer's size") = 4;
}

/// A call that only prepares checks its arguments, and no more.
enum class Phase { Prepare, Run };

// Products.cpp

void spmv(Phase phase, const Handle &h, const Sparse &a, const Dense &x, const Dense &y, Factors factors,
          Operation opA);
void spmm(Phase phase, const Handle &h, const Sparse &a, const Dense &b, const Dense &c, Factors factors, Operation opA,
          Operation opB);
void sddmm(Phase phase, const Handle &h, const Dense &a, const Dense &b, const Sparse &c, Factors factors,
           Operation opA, Operation opB);
void spsv(Phase phase, const Handle &h, const Sparse &a, const Dense &x, const Dense &y, Factors factors, Operation opA,
          Progress *progress);
void spsm(Phase phase, const Handle &h, const Sparse &a, const Dense &b, const Dense &c, Factors factors, Operation opA,
          Operation opB, Progress *progress);
enum class Renewal : int { Values, Diagonal };
void updateSystem(const Handle &h, Progress &progress, const void *values, Renewal part);
/// The analysis of the older calls, which looks for a zero on the diagonal. Without values, it looks for a gap there.
void findZeroPivot(const Handle &h, const Sparse &a, Progress *progress, Parts parts = {});
/// op(A) op(X) = alpha op(B).
void solveBlocks(const Handle &h, const Sparse &a, const void *b, Index ldb, void *x, Index ldx, Index columns,
                 const void *alpha, Operation opA, Operation opX, Progress *progress);
void getZeroPivot(const Handle &h, Progress *progress, int *position);
void axpby(const Handle &h, const Sparse &x, const Dense &y, Factors factors);
void dot(const Handle &h, Operation opX, const Sparse &x, const Dense &y, void *result, NumberType compute);
/// The result lies where the pointer mode says.
void setResult(const Handle &h, int *result, int value);

// SparseResults.cpp

/// C = op(A) op(B).
struct Product {
  const Sparse &a, &b;
  Sparse &c;
  Operation opA, opB;
};
/// Without a buffer, these two give the sizes of theirs.
void spgemm(Phase phase, Handle *handle, const Product &product, Factors factors, Progress &progress, size_t *bytes,
            const void *buffer);
void findPattern(Goal goal, Handle *handle, const Product &product, std::initializer_list<size_t *> sizes,
                 const void *buffer);
void copyProduct(const Handle &h, const Product &product, Factors factors, const Progress &progress);
void fillPattern(const Handle &h, const Product &product, Factors factors);
Index countMultiplications(const Progress &progress);
void countSum(const Handle &h, const Sparse &a, const Sparse &b, const Sparse &c, int *count, void *buffer);
void add(const Handle &h, const Sparse &a, const Sparse &b, const Sparse &c, Factors factors, void *buffer);
void countLarge(const Handle &h, const Sparse &a, double tolerance, int *perRow, int *total);
void keepLarge(const Handle &h, const Sparse &a, const Sparse &c, double tolerance);
/// Between any sizes of block. CSR has blocks of one entry.
void changeBlocks(Goal goal, const Handle &h, const Sparse &a, const Sparse &arrays, int rows, int columns,
                  Direction direction, int *count = nullptr);

// Systems.cpp

enum class Incomplete { Lu, Cholesky };
void factorIncompletely(Phase phase, const Handle &h, Incomplete kind, const Sparse &a, Progress *progress);
void setBoost(Progress &progress, int isEnabled, const Handle &h, const double *tolerance, const void *value,
              NumberType type);

struct Bands {
  const void *lower, *diagonal, *upper;
  NumberType type;
};
void solveTridiagonal(const Handle &h, const Bands &a, int m, int n, void *b, int ldb);
void solveStrided(const Handle &h, const Bands &a, int m, void *x, int count, int stride);
void solveInterleaved(const Handle &h, const Bands &a, int algorithm, int m, void *x, int count);

// Conversions.cpp

void toDense(const Handle &h, const Sparse &a, const Dense &b);
void countNonzeros(const Handle &h, const Dense &a, Sparse &b);
void countByLines(const Handle &h, const Dense &a, Direction direction, int *perLine, int *total);
void storeCounts(const Handle &h, const std::vector<Entry> &entries, Index Entry::*line, Index lines, int *perLine,
                 int *total);
void toSparse(const Handle &h, const Dense &a, Sparse b);
void csrToCsc(const Handle &h, int m, int n, int count, const void *values, const int *offsets, const int *indices,
              void *toValues, int *toOffsets, int *toIndices, NumberType type, int copiesValues, int base);
void cooToCsr(const Handle &h, const int *rows, int count, int m, int *offsets, int base);
void csrToCoo(const Handle &h, const int *offsets, int count, int m, int *rows, int base);
void identity(const Handle &h, int count, int *permutation);
void sortCoo(const Handle &h, int m, int n, int count, int *major, int *minor, int *permutation);
void sortLines(const Handle &h, const Sparse &a, int *permutation);
/// Sorts the indices and values of each row. The other puts them back.
void sortValues(const Handle &h, const Sparse &a, Progress &progress);
void unsortValues(const Handle &h, const Sparse &a, const Progress &progress);
void gather(const Handle &h, const Dense &y, const Sparse &x);
void scatter(const Handle &h, const Sparse &x, const Dense &y);
void checkAlike(const Sparse &a, const Dense &b);

} // namespace ptx2amd::sparse
