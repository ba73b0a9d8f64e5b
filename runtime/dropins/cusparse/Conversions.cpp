// Changes of format and of order.
#include "Routines.h"

#include <array>
#include <numeric>

namespace ptx2amd::sparse {
namespace {

using enum Access;

/// In the order of the format.
std::vector<Entry> nonzerosOf(const StagedDense &matrix, const Sparse &shape) {
  std::vector<Entry> entries;
  bool byColumns = shape.format == Format::Csc;
  for (Index line = 0; line < (byColumns ? shape.columns : shape.rows); ++line)
    for (Index across = 0; across < (byColumns ? shape.rows : shape.columns); ++across) {
      Index row = byColumns ? across : line, column = byColumns ? line : across;
      if (DoubleComplex value = matrix.get(row, column); value != 0.0)
        entries.push_back({row, column, value});
    }
  return entries;
}

/// Sorts by both keys, and then by position.
void sortIndices(int *major, int *minor, int *permutation, int count) {
  std::vector<std::array<int, 4>> keys;
  for (int i = 0; i < count; ++i)
    keys.push_back({major[i], minor[i], i, permutation ? permutation[i] : 0});
  std::ranges::sort(keys);
  for (int i = 0; i < count; ++i) {
    major[i] = keys[i][0];
    minor[i] = keys[i][1];
    if (permutation)
      permutation[i] = keys[i][3];
  }
}

/// The rows alone of a matrix, as offsets and as a list.
std::pair<Sparse, Sparse> rowsOf(int m, int count, const int *offsets, const int *rows, int base) {
  Sparse compressed = csr(m, 1, count, offsets, nullptr, nullptr, NumberType::F32, {.base = base}), listed = compressed;
  listed.format = Format::Coo;
  listed.outer = rows;
  return {compressed, listed};
}

void convertRows(const Handle &h, const Sparse &from, const Sparse &to) {
  HostJob job = onHost(h);
  StagedSparse source(job, from, {Read, {}, {}}), result(job, to, {Write, {}, {}});
  job.run([=] { result.write(source.read().entries); });
}

/// `choose` gives, for each position, the entry that is to come there from the same row.
void rearrange(const Handle &h, const Sparse &a, const std::function<std::vector<int>(std::vector<Entry> &)> &choose) {
  HostJob job = onHost(h, Completion::BeforeReturn);
  StagedSparse matrix(job, a, {Read, Update, Update});
  job.run([&] {
    std::vector<Entry> entries = matrix.read().entries, moved;
    for (int source : choose(entries))
      moved.push_back(entries[source]);
    matrix.write(moved);
  });
}

} // namespace

void checkAlike(const Sparse &a, const Dense &b) {
  checkShape("the dense matrix", b.rows, b.columns, a.rows, a.columns);
  if (a.type != b.type || a.batches != 1 || b.batches != 1 || a.format == Format::Bsr)
    unsupported("a conversion of types, batches or blocks");
}

void toDense(const Handle &h, const Sparse &a, const Dense &b) {
  checkAlike(a, b);
  if (forward(h, "SparseToDense", Protocol::Buffer, {a, b, 0}))
    return;
  HostJob job = onHost(h);
  StagedSparse source(job, a);
  StagedDense result(job, b, Write);
  job.run([=] {
    for (Index column = 0; column < b.columns; ++column)
      for (Index row = 0; row < b.rows; ++row)
        result.set(row, column, 0);
    for (auto [row, column, value] : source.read().entries)
      result.set(row, column, value);
  });
}

void countNonzeros(const Handle &h, const Dense &a, Sparse &b) {
  checkAlike(b, a);
  if (forwardToSparse(h, a, b, Goal::Count))
    return;
  HostJob job = onHost(h, Completion::BeforeReturn);
  StagedDense source(job, a, Read);
  std::vector<Entry> entries;
  job.run([&] { entries = nonzerosOf(source, b); });
  b.count = std::ssize(entries);
  if (b.format == Format::Coo || !b.outer)
    return;
  StagedSparse offsets(job, b, {Write, {}, {}});
  job.run([&] { offsets.write(entries); });
}

void storeCounts(const Handle &h, const std::vector<Entry> &entries, Index Entry::*line, Index lines, int *perLine,
                 int *total) {
  HostJob job = onHost(h, Completion::BeforeReturn);
  int *counts = job.stage(perLine, lines, Write);
  job.run([&] {
    for (const Entry &entry : entries)
      ++counts[entry.*line];
  });
  setResult(h, total, int(entries.size()));
}

void countByLines(const Handle &h, const Dense &a, Direction direction, int *perLine, int *total) {
  bool byRows = among(direction, 0, 1, "the direction") == Direction::Rows;
  HostJob job = onHost(h, Completion::BeforeReturn);
  StagedDense source(job, a, Read);
  job.run([&] {
    storeCounts(h, nonzerosOf(source, {Format::Csc, a.rows, a.columns}), byRows ? &Entry::row : &Entry::column,
                byRows ? a.rows : a.columns, perLine, total);
  });
}

void toSparse(const Handle &h, const Dense &a, Sparse b) {
  checkAlike(b, a);
  if (b.count && forwardToSparse(h, a, b, Goal::Entries))
    return;
  HostJob job = onHost(h);
  StagedDense source(job, a, Read);
  StagedSparse result(job, b, written);
  job.run([=] { result.write(nonzerosOf(source, b)); });
}

void csrToCsc(const Handle &h, int m, int n, int count, const void *values, const int *offsets, const int *indices,
              void *toValues, int *toOffsets, int *toIndices, NumberType type, int copiesValues, int base) {
  Sparse from = csr(m, n, count, offsets, indices, values, type, {.base = base});
  Sparse transposed = csr(n, m, count, toOffsets, toIndices, toValues, type, {.base = base});
  among(copiesValues, 0, 1, "the action");
  if (count && forward(h, type, "csr2csc", Protocol::NoBuffer,
                       {m, n, count, values, offsets, indices, toValues, toIndices, toOffsets, copiesValues, base}))
    return;
  HostJob job = onHost(h);
  StagedSparse source(job, from, copiesValues ? Parts() : pattern);
  StagedSparse result(job, transposed, copiesValues ? written : Parts{Write, Write, {}});
  job.run([=] {
    std::vector<Entry> entries = source.read(Operation::Transpose).entries;
    sortByRows(entries);
    result.write(entries);
  });
}

void cooToCsr(const Handle &h, const int *rows, int count, int m, int *offsets, int base) {
  auto [compressed, listed] = rowsOf(m, count, offsets, rows, base);
  if (!forward(h, "Xcoo2csr", Protocol::NoBuffer, {rows, count, m, offsets, base}))
    convertRows(h, listed, compressed);
}

void csrToCoo(const Handle &h, const int *offsets, int count, int m, int *rows, int base) {
  auto [compressed, listed] = rowsOf(m, count, offsets, rows, base);
  if (!forward(h, "Xcsr2coo", Protocol::NoBuffer, {offsets, count, m, rows, base}))
    convertRows(h, compressed, listed);
}

void identity(const Handle &h, int count, int *permutation) {
  requireAtLeast("n", count, 0);
  if (forward(h, "CreateIdentityPermutation", Protocol::NoBuffer, {count, permutation}))
    return;
  HostJob job = onHost(h);
  int *result = job.stage(permutation, count, Write);
  job.run([=] { std::iota(result, result + count, 0); });
}

void sortCoo(const Handle &h, int m, int n, int count, int *major, int *minor, int *permutation) {
  requireAtLeast("nnz", count, 0);
  if (forwardSort(h, "XcoosortByRow", "Xcoosort", {m, n, count, major, minor},
                  {m, n, count, major, minor, permutation}))
    return;
  HostJob job = onHost(h);
  int *first = job.stage(major, count, Update), *second = job.stage(minor, count, Update);
  int *order = permutation ? job.stage(permutation, count, Update) : nullptr;
  job.run([=] { sortIndices(first, second, order, count); });
}

void sortLines(const Handle &h, const Sparse &a, int *permutation) {
  if (forwardSort(h, "Xcsrsort", "Xcsrsort", {a.rows, a.columns, a.count, a.outer, a.inner},
                  {a.rows, a.columns, a.count, Properties{.base = a.base}, a.outer, a.inner, permutation}))
    return;
  HostJob job = onHost(h);
  StagedSparse offsets(job, a, {Read, {}, {}});
  int *indices = job.stage(static_cast<const int *>(a.inner), a.count, Update);
  int *order = permutation ? job.stage(permutation, a.count, Update) : nullptr;
  job.run([=] {
    std::vector<int> lines;
    for (const Entry &entry : offsets.read().entries)
      lines.push_back(int(entry.row));
    sortIndices(lines.data(), indices, order, int(lines.size()));
  });
}

void sortValues(const Handle &h, const Sparse &a, Progress &progress) {
  rearrange(h, a, [&](const std::vector<Entry> &entries) {
    std::vector<int> &sources = progress.sources = std::vector<int>(entries.size());
    std::iota(sources.begin(), sources.end(), 0);
    std::ranges::sort(sources, {}, [&](int i) { return std::tuple(entries[i].row, entries[i].column, i); });
    return sources;
  });
}

void unsortValues(const Handle &h, const Sparse &a, const Progress &progress) {
  checkRoom(a, std::ssize(progress.sources));
  std::vector<int> places(a.count);
  for (int i = 0; i < a.count; ++i)
    places[progress.sources[i]] = i;
  rearrange(h, a, [&](const std::vector<Entry> &) { return places; });
}

void gather(const Handle &h, const Dense &y, const Sparse &x) {
  checkAlike(x, y);
  if (forward(h, "Gather", Protocol::NoBuffer, {Vector{y}, Vector{x}}))
    return;
  HostJob job = onHost(h);
  StagedDense source(job, y, Read);
  StagedSparse result(job, x, {Read, {}, Write});
  job.run([=] {
    Index position = 0;
    for (const Entry &entry : result.read().entries)
      result.setValue(position++, source.get(entry.row, 0));
  });
}

void scatter(const Handle &h, const Sparse &x, const Dense &y) {
  checkAlike(x, y);
  if (forward(h, "Scatter", Protocol::NoBuffer, {Vector{x}, Vector{y}}))
    return;
  HostJob job = onHost(h);
  StagedSparse source(job, x, {Read, {}, Read});
  StagedDense result(job, y, Update);
  job.run([=] {
    for (const Entry &entry : source.read().entries)
      result.set(entry.row, 0, entry.value);
  });
}

} // namespace ptx2amd::sparse
