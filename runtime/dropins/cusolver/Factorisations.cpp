// Cholesky, LU and LDL, and what is solved with them.
#include "Solver.h"
#include "kit/Work.h"

#include <cstring>

namespace ptx2amd::solver {
namespace {

using enum Access;

void checkSystem(const Array &a, const Array &b, Index n, Index nrhs) {
  checkSizes({{"n", n}, {"nrhs", nrhs}});
  checkMatrix(a, n, n, "lda");
  checkMatrix(b, n, nrhs, "ldb");
  checkType(b, a.type);
}

/// The routines that take a triangle, and put another in its place.
void replaceTriangle(Handle &h, const char *name, const Array &a, const Arguments &options, Index n, int *info,
                     Index count = 1) {
  HostJob job = onHost(h);
  Staged matrices = stageMatrix(job, a, n, n, Update, count);
  runEach(job, info, count, [=](Index i) {
    Arguments arguments = options;
    arguments.insert(arguments.end(), {matrices.rows, matrices[i]});
    return callLapack(name, a.type, arguments);
  });
}

std::vector<int> symmetricPivots(const Staged &given) {
  std::vector<int> rows = readPivots(given, -given.rows);
  for (size_t i = 0; i < rows.size(); ++i)
    if (rows[i] < 0 && (++i == rows.size() || rows[i] > 0))
      invalid("negative pivots must come in pairs");
  return rows;
}

} // namespace

void potrf(Handle &h, Array a, Triangle uplo, Index n, int *info, Index count) {
  Option fill = uplo;
  checkSquare(a, n);
  checkSize(count, "batchSize");
  if (!(a.indirect ? forward(h, "?potrfBatched", a.type, {fill.rocm, n, a.data, a.step, info, count})
                   : forward(h, "?potrf", a.type, {fill.rocm, n, a.data, a.step, nullptr, 0, info})))
    replaceTriangle(h, "?potrf", a, {fill}, n, info, count);
}

void potri(Handle &h, Array a, Triangle uplo, Index n, int *info) {
  Option fill = uplo;
  checkSquare(a, n);
  if (!forward(h, "?potri", a.type, {fill.rocm, n, a.data, a.step, nullptr, 0, info}))
    replaceTriangle(h, "?potri", a, {fill}, n, info);
}

void trtri(Handle &h, Array a, Triangle uplo, Diagonal diag, Index n, int *info) {
  Arguments options{Option(uplo), Option(diag)};
  checkSquare(a, n);
  replaceTriangle(h, "?trtri", a, options, n, info);
}

void lauum(Handle &h, Array a, Triangle uplo, Index n, int *info) {
  Option fill = uplo;
  checkSquare(a, n);
  replaceTriangle(h, "?lauum", a, {fill}, n, info);
}

void laswp(Handle &h, Array a, const int *pivots, int n, int k1, int k2, int incx) {
  checkMatrix(a, std::max(k2, 0), n, "lda");
  requireAtLeast("k1", k1, 1);
  if (k2 < k1 || !incx)
    return;
  // Only the pivots tell how many rows there are.
  HostJob job = onHost(h, Completion::BeforeReturn);
  Staged given = stageMatrix(job, {pivots + k1 - 1, std::abs(incx)}, 1, k2 - k1 + 1, Read);
  std::vector<int> rows(k2, 1);
  job.run([&] { std::memcpy(&rows[k1 - 1], given.data, given.bytes()); });
  auto [least, most] = std::ranges::minmax(rows);
  if (least < 1 || most > a.step)
    invalid("a pivot lies outside the matrix");
  Staged matrix = stageMatrix(job, a, std::max(most, k2), n, Update);
  job.run([&] { callBlas("?laswp", a.type, {n, matrix, k1, k2, rows.data(), incx > 0 ? 1 : -1}); });
}

void potrs(Handle &h, Array a, Array b, Triangle uplo, Index n, Index nrhs, int *info, Index count) {
  Option fill = uplo;
  checkSystem(a, b, n, nrhs);
  checkSize(count, "batchSize");
  // A batch has one `info`, where hipSOLVER clears one for each member.
  std::optional<Scratch> infos;
  if (count > 1)
    infos.emplace(count * sizeof(int), h.stream);
  if (forward(h, a.indirect ? "?potrsBatched" : "?potrs", a.type,
              {fill.rocm, n, nrhs, a.data, a.step, b.data, b.step, infos ? infos->data() : info, count})) {
    if (infos && info)
      copyRows(info, sizeof(int), infos->data(), sizeof(int), sizeof(int), 1, h.stream);
    return;
  }
  HostJob job = onHost(h);
  Staged factors = stageMatrix(job, a, n, n, Read, count), sides = stageMatrix(job, b, n, nrhs, Update, count);
  runEach(job, info, 1, [=](Index) {
    for (Index i = 0; i < count; ++i)
      callLapack("?potrs", a.type, {fill, sides.rows, sides.columns, factors[i], sides[i]});
    return 0;
  });
}

void getrf(Handle &h, Array a, Array pivots, Index m, Index n, int *info) {
  checkShape(a, m, n);
  if (pivots.type == NumberType::I32
          ? forward(h, "?getrf", a.type, {m, n, a.data, a.step, nullptr, pivots.data, info})
          : forward(h, "Xgetrf", a.type,
                    {m, n, a.type, a.data, a.step, pivots.data, a.type, nullptr, 0, nullptr, 0, info},
                    RocmSettings{"Params", 0}))
    return;
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, m, n, Update);
  auto rows = stagePivots(job, pivots, std::min(m, n), Write);
  runEach(job, info, 1, [=](Index) { return factorLu(matrix, rows); });
}

void getrs(Handle &h, Array a, Array pivots, Array b, Operation trans, Index n, Index nrhs, int *info) {
  Option operation = trans;
  checkSystem(a, b, n, nrhs);
  if (pivots.data &&
      (pivots.type == NumberType::I32
           ? forward(h, "?getrs", a.type, {operation.rocm, n, nrhs, a.data, a.step, pivots.data, b.data, b.step, info})
           : forward(h, "Xgetrs", a.type,
                     {operation.rocm, n, nrhs, a.type, a.data, a.step, pivots.data, b.type, b.data, b.step, info},
                     RocmSettings{"Params", 0})))
    return;
  HostJob job = onHost(h);
  Staged factors = stageMatrix(job, a, n, n, Read), sides = stageMatrix(job, b, n, nrhs, Update);
  auto rows = stagePivots(job, pivots, n, Read);
  runEach(job, info, 1, [=](Index) {
    solveLu(operation, factors, rows, sides);
    return 0;
  });
}

void sytrf(Handle &h, Array a, Array pivots, Triangle uplo, Index n, int *info) {
  Option fill = uplo;
  checkSquare(a, n);
  if (n && !pivots.data)
    unsupported("a symmetric factorisation without pivots");
  if (forward(h, "?sytrf", a.type, {fill.rocm, n, a.data, a.step, pivots.data, nullptr, 0, info}))
    return;
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, n, n, Update), rows = stageOptional(job, pivots, n, Write);
  runEach(job, info, 1, [=](Index) {
    return callLapack("?sytrf", a.type, {fill, matrix.rows, matrix, rows.data, Workspace{a.type}});
  });
}

void sytrs(Handle &h, Array a, Array pivots, Array b, Triangle uplo, Index n, Index nrhs, int *info) {
  Option fill = uplo;
  checkSystem(a, b, n, nrhs);
  HostJob job = onHost(h);
  Staged factors = stageMatrix(job, a, n, n, Read), sides = stageMatrix(job, b, n, nrhs, Update);
  Staged given = stageMatrix(job, pivots, n, 1, Read);
  runEach(job, info, 1, [=](Index) {
    return callLapack("?sytrs", a.type,
                      {fill, sides.rows, sides.columns, factors, symmetricPivots(given).data(), sides});
  });
}

void sytri(Handle &h, Array a, Array pivots, Triangle uplo, Index n, int *info) {
  Option fill = uplo;
  checkSquare(a, n);
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, n, n, Update), given = stageMatrix(job, pivots, n, 1, Read);
  runEach(job, info, 1, [=](Index) {
    Temporary work(a.type, matrix.rows, 2);
    return callLapack("?sytri", a.type, {fill, matrix.rows, matrix, symmetricPivots(given).data(), work.data});
  });
}

void gesv(Handle &h, Array a, Array pivots, Array b, Array x, Index n, Index nrhs, int *info) {
  checkSystem(a, b, n, nrhs);
  checkMatrix(x, n, nrhs, "ldx");
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, n, n, Read), sides = stageMatrix(job, b, n, nrhs, Read);
  Staged rows = stageOptional(job, pivots, n, Write), solution = stageMatrix(job, x, n, nrhs, Write);
  runEach(job, info, 1, [=](Index) {
    std::memcpy(solution.data, sides.data, sides.bytes());
    int zeroPivot = factorLu(matrix, rows);
    if (!zeroPivot)
      solveLu(Operation::None, matrix, rows, solution);
    return zeroPivot;
  });
}

void gels(Handle &h, Array a, Array b, Array x, Index m, Index n, Index nrhs, int *info) {
  checkSizes({{"m", m}, {"n", n}, {"nrhs", nrhs}});
  if (m < n)
    unsupported("an underdetermined system");
  checkMatrix(a, m, n, "lda");
  checkMatrix(b, m, nrhs, "ldb");
  checkMatrix(x, n, nrhs, "ldx");
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, m, n, Read), sides = stageMatrix(job, b, m, nrhs, Read);
  Staged solution = stageMatrix(job, x, n, nrhs, Write);
  runEach(job, info, 1, [=](Index) {
    int result = callLapack("?gels", a.type,
                            {'N', matrix.rows, matrix.columns, sides.columns, matrix, sides, Workspace{a.type}});
    for (int column = 0; column < nrhs; ++column)
      std::memcpy(solution.at(0, column), sides.at(0, column), n * bytesOf(a.type));
    return result;
  });
}

} // namespace ptx2amd::solver
