// Incomplete factorisations, and tridiagonal systems.
#include "Routines.h"
#include "lapack/Fortran.h"

#include <cstring>
#include <numeric>

namespace ptx2amd::sparse {
namespace {

using enum Access;
using lapack::callLapack, lapack::Staged;

/// Gaussian elimination that drops whatever falls outside the pattern. No library has it without reordering or fill.
class Elimination {
public:
  explicit Elimination(HostSparse matrix)
      : entries(std::move(matrix.entries)), starts(matrix.rows + 1), diagonals(matrix.rows, -1), places(diagonals) {
    for (Index at = 0; at < std::ssize(entries); ++at) {
      ++starts[entries[at].row + 1];
      if (entries[at].row == entries[at].column)
        diagonals[entries[at].row] = at;
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
  }

  /// Returns the first row whose pivot is missing or zero, or -1.
  Index run(Incomplete kind, const std::optional<Boost> &boost) {
    Index broken = -1;
    for (Index row = 0; row < std::ssize(diagonals); ++row) {
      for (Index at = starts[row]; at < starts[row + 1]; ++at)
        places[entries[at].column] = at;
      kind == Incomplete::Lu ? eliminate(row) : takeRoot(row);
      if (boost && diagonals[row] >= 0 && std::abs(pivot(row)) <= boost->tolerance)
        entries[diagonals[row]].value = boost->value;
      if (broken < 0 && pivot(row) == 0.0)
        broken = row;
      for (Index at = starts[row]; at < starts[row + 1]; ++at)
        places[entries[at].column] = -1;
    }
    return broken;
  }

  std::vector<Entry> entries;

private:
  DoubleComplex pivot(Index row) const { return diagonals[row] < 0 ? 0 : entries[diagonals[row]].value; }

  void eliminate(Index row) {
    for (Index at = starts[row]; at < starts[row + 1] && entries[at].column < row; ++at) {
      Index above = entries[at].column;
      DoubleComplex multiple = entries[at].value /= pivot(above);
      for (Index other = starts[above]; other < starts[above + 1]; ++other)
        if (Index column = entries[other].column; column > above && places[column] >= 0)
          entries[places[column]].value -= multiple * entries[other].value;
    }
  }

  void takeRoot(Index row) {
    for (Index at = starts[row]; at < starts[row + 1] && entries[at].column <= row; ++at) {
      Index above = entries[at].column;
      DoubleComplex &value = entries[at].value;
      for (Index other = starts[above]; other < starts[above + 1] && entries[other].column < above; ++other)
        if (Index place = places[entries[other].column]; place >= 0)
          value -= entries[place].value * std::conj(entries[other].value);
      value = above < row ? value / pivot(above) : std::sqrt(std::max(value.real(), 0.0));
    }
  }

  std::vector<Index> starts, diagonals, places;
};

void solveBands(const Handle &h, const Bands &a, const void *sides, int m, Axis down, Axis columns, Axis systems) {
  HostJob job = onHost(h, Completion::InOrder, lapack::provider);
  auto stage = [&](const void *data, Axis across, Access access) {
    return Staged{job.stage({data, bytesOf(a.type), {down, across, systems}}, access), a.type, m, int(across.count)};
  };
  Staged lower = stage(a.lower, {1}, Read), diagonal = stage(a.diagonal, {1}, Read), upper = stage(a.upper, {1}, Read);
  Staged x = stage(sides, columns, Update);
  job.run([=] {
    for (Index i = 0; i < systems.count; ++i)
      if (callLapack("?gtsv", a.type, {m, x.columns, lower[i].at(1), diagonal[i].data, upper[i].data, x[i]}))
        std::memset(x[i].data, 0xff, x.bytes()); // A singular system gives NaNs, and no status.
  });
}

} // namespace

void setBoost(Progress &progress, int isEnabled, const Handle &h, const double *tolerance, const void *value,
              NumberType type) {
  progress.boost.reset();
  if (!isEnabled)
    return;
  HostJob job = onHost(h, Completion::BeforeReturn);
  StagedScalar least(job, h, tolerance, NumberType::F64), substitute(job, h, value, type);
  job.run([&] { progress.boost = {least.get().real(), substitute.get()}; });
}

void factorIncompletely(Phase phase, const Handle &h, Incomplete kind, const Sparse &a, Progress *progress) {
  std::shared_ptr<Progress> record = Table<Progress>::get(progress);
  if (phase == Phase::Prepare)
    return findZeroPivot(h, a, progress, pattern);
  HostJob job = onHost(h);
  StagedSparse matrix(job, a, {.values = Update});
  job.run([=, boost = record->boost] {
    Elimination elimination(matrix.read());
    Index broken = elimination.run(kind, boost), position = 0;
    record->zeroPivot = broken < 0 ? -1 : int(broken) + a.base;
    for (const Entry &entry : elimination.entries)
      matrix.setValue(position++, entry.value);
  });
}

void solveTridiagonal(const Handle &h, const Bands &a, int m, int n, void *b, int ldb) {
  requireAtLeast("m", m, 1);
  requireAtLeast("n", n, 0);
  requireAtLeast("ldb", ldb, m);
  if (!forward(h, a.type, "gtsv2", Protocol::BufferExt, {m, n, a.lower, a.diagonal, a.upper, b, ldb}))
    solveBands(h, a, b, m, {m}, {n, ldb}, {1});
}

void solveStrided(const Handle &h, const Bands &a, int m, void *x, int count, int stride) {
  requireAtLeast("m", m, 1);
  requireAtLeast("batchCount", count, 1);
  requireAtLeast("batchStride", stride, m);
  if (!forward(h, a.type, "gtsv2StridedBatch", Protocol::BufferExt,
               {m, a.lower, a.diagonal, a.upper, x, count, stride}))
    solveBands(h, a, x, m, {m}, {1}, {count, stride});
}

void solveInterleaved(const Handle &h, const Bands &a, int algorithm, int m, void *x, int count) {
  among(algorithm, 0, 2, "algo");
  requireAtLeast("m", m, 1);
  requireAtLeast("batchCount", count, 1);
  solveBands(h, a, x, m, {m, count}, {1}, {count});
}

} // namespace ptx2amd::sparse
