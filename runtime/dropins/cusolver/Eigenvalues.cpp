#include "Solver.h"

#include <cstring>

namespace ptx2amd::solver {
namespace {

using enum Access;

void checkProblem(const Array &a, const Array &w, Index n) {
  checkSquare(a, n);
  checkType(w, realTypeOf(a.type));
}

/// Calls a routine that divides and conquers, with its workspaces.
int conquer(const char *name, NumberType type, Arguments arguments) {
  arguments.emplace_back(Workspace{type});
  if (isComplex(type))
    arguments.emplace_back(Workspace{realTypeOf(type)});
  arguments.emplace_back(Workspace{NumberType::I32});
  return callLapack(name, type, arguments);
}

bool triangleSpreadsNan(Option fill, const Staged &a, std::initializer_list<Staged> results) {
  for (int column = 0; column < a.rows; ++column)
    for (int row = fill.letter == 'L' ? column : 0; row < (fill.letter == 'L' ? a.rows : column + 1); ++row)
      if (spreadsNan({a.at(row, column), a.type, 1, 1}, results))
        return true;
  return false;
}

int solveSymmetric(Option vectors, Option fill, const Staged &a, const Staged &values) {
  if (triangleSpreadsNan(fill, a, {a, values}))
    return 1;
  return conquer(named(a.type, "?syevd", "?heevd"), a.type, {vectors, fill, a.rows, a, values.data});
}

void checkSelection(const Selection &wanted, Index n) {
  if (wanted.range != Range::All && wanted.range != Range::Interval && wanted.range != Range::Positions)
    invalid("range cannot be " + std::to_string(int(wanted.range)));
  if (wanted.range == Range::Interval && !(wanted.lowest < wanted.highest))
    invalid("vu must be above vl");
  if (wanted.range != Range::Positions)
    return;
  if (wanted.first < 1 || wanted.first > std::max<Index>(n, 1))
    invalid("il must be from 1 to n");
  if (wanted.last < std::min(n, wanted.first) || wanted.last > n)
    invalid("iu must be from il to n");
}

/// Moves the values and vectors that are wanted to the front, and counts them.
int keep(const Selection &wanted, const Staged &vectors, const Staged &values) {
  int found = 0;
  for (int i = 0; i < values.rows; ++i) {
    double value = values.get(i).real();
    if ((wanted.range == Range::Interval && (value <= wanted.lowest || value > wanted.highest)) ||
        (wanted.range == Range::Positions && (i + 1 < wanted.first || i + 1 > wanted.last)))
      continue;
    std::memmove(vectors.at(0, found), vectors.at(0, i), vectors.rows * bytesOf(vectors.type));
    values.set(found++, 0, value);
  }
  return found;
}

} // namespace

bool spreadsNan(const Staged &a, std::initializer_list<Staged> results) {
  bool isFinite = true;
  for (Index i = 0; i < Index(a.rows) * a.columns; ++i)
    isFinite &= std::isfinite(a.get(i).real()) && std::isfinite(a.get(i).imag());
  if (!isFinite)
    for (const Staged &result : results)
      std::memset(result.data, 0xff, result.bytes());
  return !isFinite;
}

void syevd(Handle &h, Array a, Array w, Vectors jobz, Triangle uplo, Index n, int *info, Index count) {
  Option vectors = optionOf(jobz), fill = uplo;
  checkProblem(a, w, n);
  checkSize(count, "batchSize");
  Words arguments{vectors.rocm, fill.rocm, n, a.data, a.step, w.data, nullptr, 0, info, count};
  if (count == 1 ? forward(h, named(a.type, "?syevd", "?heevd"), a.type, arguments)
                 : forward(h, named(a.type, "?syevjBatched", "?heevjBatched"), a.type, arguments,
                           RocmSettings{"SyevjInfo", 9}))
    return;
  HostJob job = onHost(h);
  w.batchStride = n;
  Staged matrices = stageMatrix(job, a, n, n, Update, count), values = stageMatrix(job, w, n, 1, Write, count);
  runEach(job, info, count, [=](Index i) { return solveSymmetric(vectors, fill, matrices[i], values[i]); });
}

Selection selection(Range range, NumberType type, const void *lowest, const void *highest, Index first, Index last) {
  auto end = [&](const void *value) {
    return range == Range::Interval ? loadNumber(type, &required(static_cast<const char *>(value), "vl or vu")).real()
                                    : 0;
  };
  return {range, end(lowest), end(highest), first, last};
}

int syevdx(Handle &h, Array a, Array w, Selection wanted, Vectors jobz, Triangle uplo, Index n, int *info) {
  Option vectors = optionOf(jobz), fill = uplo;
  checkProblem(a, w, n);
  checkSelection(wanted, n);
  HostJob job = onHost(h, Completion::BeforeReturn);
  Staged matrix = stageMatrix(job, a, n, n, Update), values = stageMatrix(job, w, n, 1, Write);
  int found = 0;
  runEach(job, info, 1, [&](Index) {
    int result = solveSymmetric(vectors, fill, matrix, values);
    found = keep(wanted, matrix, values);
    return result;
  });
  return found;
}

void sygvd(Handle &h, Array a, Array b, Array w, int itype, Vectors jobz, Triangle uplo, Index n, int *info) {
  sygvdx(h, a, b, w, {Range::All}, itype, jobz, uplo, n, info);
}

int sygvdx(Handle &h, Array a, Array b, Array w, Selection wanted, int itype, Vectors jobz, Triangle uplo, Index n,
           int *info) {
  const char *name = named(a.type, "?sygvd", "?hegvd");
  Option kind(itype - 1, "itype - 1", "123", {211, 212, 213}), vectors = optionOf(jobz), fill = uplo;
  checkProblem(a, w, n);
  checkMatrix(b, n, n, "ldb");
  checkSelection(wanted, n);
  bool selects = wanted.range != Range::All;
  int found = int(n);
  if (!selects &&
      forward(h, name, a.type,
              {kind.rocm, vectors.rocm, fill.rocm, n, a.data, a.step, b.data, b.step, w.data, nullptr, 0, info}))
    return found;
  HostJob job = onHost(h, selects ? Completion::BeforeReturn : Completion::InOrder);
  Staged first = stageMatrix(job, a, n, n, Update), second = stageMatrix(job, b, n, n, Update);
  Staged values = stageMatrix(job, w, n, 1, Write);
  runEach(job, info, 1, [=, &found](Index) {
    bool isNan = triangleSpreadsNan(fill, first, {first, values}) || triangleSpreadsNan(fill, second, {first, values});
    int result = isNan ? 1 : conquer(name, a.type, {itype, vectors, fill, first.rows, first, second, values.data});
    if (selects)
      found = keep(wanted, first, values);
    return result;
  });
  return found;
}

void geev(Handle &h, Array a, Array w, Array left, Array right, Vectors jobvl, Vectors jobvr, Index n, int *info) {
  Option wantsLeft = optionOf(jobvl, "jobvl"), wantsRight = optionOf(jobvr, "jobvr");
  checkSquare(a, n);
  if (realTypeOf(w.type) != a.type)
    checkType(w, a.type);
  HostJob job = onHost(h);
  auto stageVectors = [&](const Array &vectors, Vectors wanted, const char *leadingName) {
    Index size = wanted == Vectors::Yes ? n : 0;
    if (size) {
      checkMatrix(vectors, n, n, leadingName);
      checkType(vectors, a.type);
    }
    return stageMatrix(job, {vectors.data, a.type, vectors.step}, size, size, Write);
  };
  Staged lefts = stageVectors(left, jobvl, "ldvl"), rights = stageVectors(right, jobvr, "ldvr");
  // In an array of real numbers, the imaginary parts follow the real ones.
  Staged values = stageMatrix(job, {w.data, w.type, n}, n, isComplex(w.type) ? 1 : 2, Write);
  Staged matrix = stageMatrix(job, a, n, n, Update);
  runEach(job, info, 1, [=](Index) {
    if (spreadsNan(matrix, {values, lefts, rights}))
      return 1;
    Temporary parts(realTypeOf(a.type), matrix.rows, 2);
    if (isComplex(a.type))
      return callLapack(
          "?geev", a.type,
          {wantsLeft, wantsRight, matrix.rows, matrix, values.data, lefts, rights, Workspace{a.type}, parts.data});
    const Staged &split = isComplex(w.type) ? parts : values;
    int result = callLapack(
        "?geev", a.type,
        {wantsLeft, wantsRight, matrix.rows, matrix, split.at(0, 0), split.at(0, 1), lefts, rights, Workspace{a.type}});
    for (int i = 0; i < n && isComplex(w.type); ++i)
      values.set(i, 0, {parts.get(i, 0).real(), parts.get(i, 1).real()});
    return result;
  });
}

} // namespace ptx2amd::solver
