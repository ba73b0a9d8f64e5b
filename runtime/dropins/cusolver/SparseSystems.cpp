#include "SparseSystems.h"

#include "cusparse/Staging.h"

#include <utility>

namespace ptx2amd::solver {
namespace {

using sparse::Entry, sparse::Factorisation, sparse::HostDense, sparse::HostSparse, sparse::Parts, sparse::Sparse,
    sparse::StagedDense, sparse::StagedSparse;
using enum Access;

HostJob withEigen(const Handle &h) { return onHost(h, Completion::BeforeReturn, sparse::provider); }

HostSparse fetch(const Handle &h, const Sparse &a) {
  return readNow(withEigen(h), a, a.values ? Parts() : sparse::pattern);
}

std::vector<Index> inverseOf(const int *order, Index size, const char *name) {
  std::vector<Index> places(size, -1);
  required(order, name);
  for (Index i = 0; i < size; ++i)
    if (order[i] < 0 || order[i] >= size || std::exchange(places[order[i]], i) >= 0)
      invalid(name + std::string(" is not a permutation"));
  return places;
}

} // namespace

Sparse pattern(int m, int n, int count, const Properties *properties, const int *offsets, const int *indices) {
  return sparse::csr(m, n, count, offsets, indices, nullptr, NumberType::F32, required(properties, "descrA"));
}

void SparseSystem::factor(Handle &h, Sparse a, const Array &values, Factoring factoring, DoubleComplex shift) {
  requireAtLeast("n", a.columns, 1);
  requireAtLeast("m", a.rows, a.columns);
  a.values = &required(static_cast<const char *>(values.data), "csrValA");
  a.type = values.type;
  HostSparse matrix = fetch(h, a);
  for (Index i = 0; i < a.columns && shift != 0.0; ++i)
    matrix.entries.push_back({i, i, -shift});
  factored = factorise(sparse::fieldOf(a.type), matrix, factoring);
  rows = a.rows;
  columns = a.columns;
}

const Factorisation &SparseSystem::factors() const {
  if (!factored)
    invalid("no matrix has been factored");
  return *factored;
}

void SparseSystem::solve(Handle &h, const Array &b, const Array &x, Index m, Index n) const {
  const Factorisation &system = factors();
  sparse::checkShape("the system", m, n, rows, columns);
  HostJob job = withEigen(h);
  StagedDense side(job, sparse::dense(b.data, b.type, m, m, 1), Read),
      result(job, sparse::dense(x.data, x.type, n, n, 1), Write);
  job.run([&] {
    HostDense solution = system.solve(side.read());
    for (Index i = 0; i < n; ++i)
      result.set(i, 0, solution(i, 0));
  });
}

void solveSparse(Handle &h, const Sparse &a, const Array &values, Factoring factoring, const Array &b, const Array &x,
                 double tolerance, int *singularity) {
  SparseSystem system;
  system.factor(h, a, values, factoring);
  if ((required(singularity, "singularity") = int(system.factors().firstSmallPivot(tolerance))) < 0)
    system.solve(h, b, x, a.rows, a.columns);
}

bool isSymmetric(Handle &h, const Sparse &a, const int *ends) {
  const int *starts = &required(static_cast<const int *>(a.outer), "csrRowPtrA");
  requireAtLeast("m", a.rows, 1);
  if (!std::equal(starts + 1, starts + a.rows, &required(ends, "csrEndPtrA")))
    unsupported("a matrix with gaps between its rows");
  std::vector<int> offsets(starts, starts + a.rows);
  offsets.push_back(int(a.count) + a.base);
  Sparse whole = a;
  whole.outer = offsets.data();
  std::vector<std::pair<Index, Index>> places, mirrored;
  for (const Entry &entry : fetch(h, whole).entries) {
    places.emplace_back(entry.row, entry.column);
    mirrored.emplace_back(entry.column, entry.row);
  }
  std::ranges::sort(places);
  std::ranges::sort(mirrored);
  return places == mirrored;
}

void reduceFill(Handle &h, const Sparse &a, int *order) {
  std::ranges::copy(minimumDegreeOrder(fetch(h, a)), &required(order, "p"));
}

void permute(Handle &h, const Sparse &a, const int *p, const int *q, int *map) {
  std::vector<Index> rows = inverseOf(p, a.rows, "p"), columns = inverseOf(q, a.columns, "q");
  std::vector<Entry> entries = fetch(h, a).entries;
  required(map, "map");
  for (size_t i = 0; i < entries.size(); ++i)
    entries[i] = {rows[entries[i].row], columns[entries[i].column], map[i]};
  sortByRows(entries);
  std::ranges::transform(entries, map, [](const Entry &entry) { return int(entry.value.real()); });
  HostJob job = withEigen(h);
  StagedSparse result(job, a, {Write, Write, {}});
  job.run([&] { result.write(entries); });
}

} // namespace ptx2amd::solver
