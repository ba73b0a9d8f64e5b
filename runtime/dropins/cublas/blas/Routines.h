// What the rows of cublas.manifest call. Each routine serves every type, and both widths of integer.
#pragma once

#include "Standard.h"
#include "cublas/Calls.h"

namespace ptx2amd::blas {

/// A matrix or vector argument, or a batch of them. `step` is its leading dimension or increment.
struct Operand {
  Operand(const void *data, DataType type, Index step, Index batchStride = 0)
      : data(data), type(type), step(step), batchStride(batchStride) {}
  Operand(const void *const *pointers, DataType type, Index step)
      : data(pointers), type(type), step(step), indirect(true) {}
  template <typename T>
  Operand(const T *data, Index step, Index batchStride = 0) : Operand(data, typeOf<T>, step, batchStride) {}
  template <typename T>
  Operand(T *const *pointers, Index step) : Operand(reinterpret_cast<const void *const *>(pointers), typeOf<T>, step) {}

  /// op(X) of `rows` by `columns`.
  Matrix matrix(Operation operation, Index rows, Index columns, const char *stepName) const;
  /// `count` elements, as one column. With a negative increment, the first is at the highest address.
  Matrix vector(Index count) const;

  const void *data;
  DataType type;
  Index step, batchStride = 0;
  bool indirect = false; ///< `data` is an array of pointers.
};

// Level1.cpp
void axpy(Handle &h, Index n, const void *alpha, DataType scale, Operand x, Operand y, DataType compute);
void scal(Handle &h, Index n, const void *alpha, DataType scale, Operand x, DataType compute);
void copy(Handle &h, Index n, Operand x, Operand y);
void swap(Handle &h, Index n, Operand x, Operand y);
void rot(Handle &h, Index n, Operand x, Operand y, const void *c, const void *s);
void dot(Handle &h, Index n, Operand x, Operand y, void *result, DataType resultType, DataType compute);
void sum(Handle &h, Reduction kind, Index n, Operand x, void *result, DataType resultType, DataType compute);
void position(Handle &h, Reduction kind, Index n, Operand x, void *result, size_t resultBytes);

// Products.cpp
void gemm(Handle &h, Operand a, Operand b, Operand c, DataType scale, Operation transa, Operation transb, Index m,
          Index n, Index k, const void *alpha, const void *beta, Index batches = 1);
/// Each group is a batch with arguments of its own, and its pointers follow those of the group before.
template <class Int>
void gemmGroups(Handle &h, Operand a, Operand b, Operand c, DataType scale, const Operation *transa,
                const Operation *transb, const Int *m, const Int *n, const Int *k, const void *alpha, const Int *lda,
                const Int *ldb, const void *beta, const Int *ldc, Int groups, const Int *sizes) {
  if (dimension(groups, "group_count") &&
      !(transa && transb && m && n && k && alpha && lda && ldb && beta && ldc && sizes))
    invalid("an array of the groups' arguments is null");
  for (Index i = 0, first = 0; i < groups; first += sizes[i++]) {
    auto part = [&](const Operand &all, const Int *leading) {
      return Operand(static_cast<const void *const *>(all.data) + first, all.type, leading[i]);
    };
    auto factor = [&](const void *all) { return static_cast<const char *>(all) + i * elementBytes(scale); };
    gemm(h, part(a, lda), part(b, ldb), part(c, ldc), scale, transa[i], transb[i], m[i], n[i], k[i], factor(alpha),
         factor(beta), sizes[i]);
  }
}
void gemv(Handle &h, Operand a, Operand x, Operand y, Operation trans, Index m, Index n, const void *alpha,
          const void *beta, Index batches = 1);
void ger(Handle &h, Operand x, Operand y, Operand a, Index m, Index n, const void *alpha);
void geam(Handle &h, Operand a, Operand b, Operand c, Operation transa, Operation transb, Index m, Index n,
          const void *alpha, const void *beta);
void dgmm(Handle &h, Operand a, Operand x, Operand c, Side side, Index m, Index n);

// Xt.cpp
void gemmAnywhere(Handle &h, Array a, Array b, Array c, Operation transa, Operation transb, Index m, Index n, Index k,
                  const void *alpha, const void *beta);

// Triangular.cpp
void trsm(Handle &h, Operand a, Operand b, Side side, Triangle uplo, Operation trans, Diagonal diag, Index m, Index n,
          const void *alpha, Index batches = 1);
void trsv(Handle &h, Operand a, Operand x, Triangle uplo, Operation trans, Diagonal diag, Index n);

} // namespace ptx2amd::blas
