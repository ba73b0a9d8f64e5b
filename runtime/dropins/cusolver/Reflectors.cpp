// What Householder's reflectors make: QR, and the tridiagonal and bidiagonal forms.
#include "Solver.h"

namespace ptx2amd::solver {
namespace {

using enum Access;

void checkAtMost(const char *name, Index value, const char *limitName, Index limit) {
  if (value > limit)
    invalid(name + (" is " + std::to_string(value)) + ", but cannot be more than " + limitName);
}

Index lessOne(Index n) { return std::max<Index>(n - 1, 0); }

/// For a real Q, both transposes are the same.
Option operationOn(NumberType type, Operation trans) {
  if (trans == Operation::Transpose && isComplex(type))
    invalid("trans cannot be a plain transpose for a complex Q");
  return trans == Operation::ConjugateTranspose && !isComplex(type) ? Operation::Transpose : trans;
}

/// Replaces reflectors with their product. `leading` are LAPACK's arguments before the matrix.
void generate(Handle &h, const char *name, const Arguments &leading, const Array &a, const Array &tau, Index m, Index n,
              Index reflectors, int *info) {
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, m, n, Update), scales = stageMatrix(job, tau, reflectors, 1, Read);
  Arguments arguments = leading;
  arguments.insert(arguments.end(), {matrix, scales.data, Workspace{a.type}});
  runEach(job, info, 1, [=](Index) { return callLapack(name, a.type, arguments); });
}

/// Multiplies C, of m by n, by the product of the reflectors.
void apply(HostJob &job, const char *name, Arguments arguments, const Staged &reflectors, const Staged &scales,
           const Array &c, Index m, Index n, int *info) {
  arguments.insert(arguments.end(), {reflectors, scales.data, stageMatrix(job, c, m, n, Update), Workspace{c.type}});
  runEach(job, info, 1, [=](Index) { return callLapack(name, c.type, arguments); });
}

} // namespace

void geqrf(Handle &h, Array a, Array tau, Index m, Index n, int *info) {
  checkShape(a, m, n);
  checkType(tau, a.type);
  if (forward(h, "?geqrf", a.type, {m, n, a.data, a.step, tau.data, nullptr, 0, info}))
    return;
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, m, n, Update), scales = stageMatrix(job, tau, std::min(m, n), 1, Write);
  runEach(job, info, 1, [=](Index) {
    return callLapack("?geqrf", a.type, {matrix.rows, matrix.columns, matrix, scales.data, Workspace{a.type}});
  });
}

void orgqr(Handle &h, Array a, Array tau, Index m, Index n, Index k, int *info) {
  const char *name = named(a.type, "?orgqr", "?ungqr");
  checkSizes({{"m", m}, {"n", n}, {"k", k}});
  checkAtMost("n", n, "m", m);
  checkAtMost("k", k, "n", n);
  checkShape(a, m, n);
  if (!forward(h, name, a.type, {m, n, k, a.data, a.step, tau.data, nullptr, 0, info}))
    generate(h, name, {int(m), int(n), int(k)}, a, tau, m, n, k, info);
}

void ormqr(Handle &h, Array a, Array tau, Array c, Side side, Operation trans, Index m, Index n, Index k, int *info) {
  const char *name = named(a.type, "?ormqr", "?unmqr");
  Option from = side, operation = operationOn(a.type, trans);
  Index order = side == Side::Left ? m : n;
  checkSizes({{"m", m}, {"n", n}, {"k", k}});
  checkAtMost("k", k, "the order of Q", order);
  checkMatrix(a, order, k, "lda");
  checkMatrix(c, m, n, "ldc");
  if (forward(h, name, a.type,
              {from.rocm, operation.rocm, m, n, k, a.data, a.step, tau.data, c.data, c.step, nullptr, 0, info}))
    return;
  HostJob job = onHost(h);
  Staged reflectors = stageMatrix(job, a, order, k, Read), scales = stageMatrix(job, tau, k, 1, Read);
  apply(job, name, {from, operation, int(m), int(n), int(k)}, reflectors, scales, c, m, n, info);
}

void sytrd(Handle &h, Array a, Array d, Array e, Array tau, Triangle uplo, Index n, int *info) {
  const char *name = named(a.type, "?sytrd", "?hetrd");
  Option fill = uplo;
  checkSquare(a, n);
  if (forward(h, name, a.type, {fill.rocm, n, a.data, a.step, d.data, e.data, tau.data, nullptr, 0, info}))
    return;
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, n, n, Update), diagonal = stageMatrix(job, d, n, 1, Write);
  Staged beside = stageMatrix(job, e, lessOne(n), 1, Write), scales = stageMatrix(job, tau, lessOne(n), 1, Write);
  runEach(job, info, 1, [=](Index) {
    return callLapack(name, a.type,
                      {fill, matrix.rows, matrix, diagonal.data, beside.data, scales.data, Workspace{a.type}});
  });
}

void orgtr(Handle &h, Array a, Array tau, Triangle uplo, Index n, int *info) {
  const char *name = named(a.type, "?orgtr", "?ungtr");
  Option fill = uplo;
  checkSquare(a, n);
  if (!forward(h, name, a.type, {fill.rocm, n, a.data, a.step, tau.data, nullptr, 0, info}))
    generate(h, name, {fill, int(n)}, a, tau, n, n, lessOne(n), info);
}

void ormtr(Handle &h, Array a, Array tau, Array c, Side side, Triangle uplo, Operation trans, Index m, Index n,
           int *info) {
  const char *name = named(a.type, "?ormtr", "?unmtr");
  Option from = side, fill = uplo, operation = operationOn(a.type, trans);
  Index order = side == Side::Left ? m : n;
  checkSizes({{"m", m}, {"n", n}});
  checkSquare(a, order);
  checkMatrix(c, m, n, "ldc");
  if (forward(h, name, a.type,
              {from.rocm, fill.rocm, operation.rocm, m, n, a.data, a.step, tau.data, c.data, c.step, nullptr, 0, info}))
    return;
  HostJob job = onHost(h);
  Staged reflectors = stageMatrix(job, a, order, order, Read), scales = stageMatrix(job, tau, lessOne(order), 1, Read);
  apply(job, name, {from, fill, operation, int(m), int(n)}, reflectors, scales, c, m, n, info);
}

void gebrd(Handle &h, Array a, Array d, Array e, Array tauq, Array taup, Index m, Index n, int *info) {
  checkShape(a, m, n);
  if (forward(h, "?gebrd", a.type, {m, n, a.data, a.step, d.data, e.data, tauq.data, taup.data, nullptr, 0, info}))
    return;
  HostJob job = onHost(h);
  Index rank = std::min(m, n);
  Staged matrix = stageMatrix(job, a, m, n, Update);
  Staged diagonal = stageMatrix(job, d, rank, 1, Write), beside = stageMatrix(job, e, lessOne(rank), 1, Write);
  Staged left = stageMatrix(job, tauq, rank, 1, Write), right = stageMatrix(job, taup, rank, 1, Write);
  runEach(job, info, 1, [=](Index) {
    return callLapack(
        "?gebrd", a.type,
        {matrix.rows, matrix.columns, matrix, diagonal.data, beside.data, left.data, right.data, Workspace{a.type}});
  });
}

void orgbr(Handle &h, Array a, Array tau, Side side, Index m, Index n, Index k, int *info) {
  const char *name = named(a.type, "?orgbr", "?ungbr");
  Option factor(int(side), "side", "QP", {141, 142});
  checkSizes({{"m", m}, {"n", n}, {"k", k}});
  auto [length, count] = side == Side::Left ? std::pair(m, n) : std::pair(n, m);
  if (count > length || count < std::min(length, k))
    invalid("n does not suit m and k");
  checkShape(a, m, n);
  if (!forward(h, name, a.type, {factor.rocm, m, n, k, a.data, a.step, tau.data, nullptr, 0, info}))
    generate(h, name, {factor, int(m), int(n), int(k)}, a, tau, m, n, std::min(length, k), info);
}

} // namespace ptx2amd::solver
