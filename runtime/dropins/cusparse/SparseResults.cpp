// Calls whose result has a pattern of its own. One call counts its entries, and another writes them.
#include "Operands.h"
#include "kit/Work.h"

namespace ptx2amd::sparse {
namespace {

using enum Access;
constexpr Parts offsetsOnly{Write, {}, {}};

HostSparse fetch(const Handle &h, const Sparse &a, Parts parts = {}, Operation operation = Operation::None) {
  return readNow(onHost(h, Completion::BeforeReturn), a, parts, operation);
}

void store(const Handle &h, const Sparse &c, const std::vector<Entry> &entries, Parts parts) {
  HostJob job = onHost(h, Completion::BeforeReturn);
  StagedSparse result(job, c, parts);
  job.run([&] { result.write(entries); });
}

/// For the older calls, which do not say how much room there is.
void storeAll(const Handle &h, Sparse c, const std::vector<Entry> &entries, Parts parts) {
  c.count = std::ssize(entries);
  store(h, c, entries, parts);
}

/// alpha X + beta Y.
HostSparse combine(const Blend &blend, HostSparse x, const HostSparse &y = {}) {
  for (Entry &entry : x.entries)
    entry.value = times(blend.field, blend.alpha.get(), entry.value);
  for (auto [row, column, value] : y.entries)
    x.entries.push_back({row, column, blend(0, value)});
  return sumDuplicates(x);
}

void check(const Product &p) {
  checkProduct({p.a, p.opA}, {p.b, p.opB}, p.c, p.c.type);
  if (p.c.format != Format::Csr || p.c.batches != 1)
    unsupported("a result other than one CSR matrix");
}

HostSparse multiplyOnHost(const Handle &h, const Product &p, Parts parts) {
  return multiply(fieldOf(p.c.type), fetch(h, p.a, parts, p.opA), fetch(h, p.b, parts, p.opB));
}

/// `old` is C, if it has entries that may count.
HostSparse productOf(const Handle &h, const Product &p, Factors factors, const Sparse *old) {
  HostJob job = onHost(h, Completion::BeforeReturn);
  Blend blend(job, h, factors);
  HostSparse result;
  job.run([&] {
    result = combine(blend, multiplyOnHost(h, p, {}), old && blend.beta.get() != 0.0 ? fetch(h, *old) : HostSparse());
  });
  return result;
}

/// The entries that are larger than the tolerance.
std::vector<Entry> largeEntries(const Handle &h, const Sparse &a, Parts parts, double tolerance) {
  if (tolerance < 0)
    invalid("tol cannot be negative");
  std::vector<Entry> entries = fetch(h, a, parts).entries;
  std::erase_if(entries, [&](const Entry &entry) { return std::abs(entry.value) <= tolerance; });
  return entries;
}

/// For the older calls that leave the number of entries to the offsets.
Sparse withCount(const Handle &h, Sparse a) {
  HostJob job = onHost(h, Completion::BeforeReturn);
  const int *offsets = job.stage(static_cast<const int *>(a.outer), a.rows / a.blockRows + 1, Read);
  job.run([&] { a.count = offsets[a.rows / a.blockRows] - a.base; });
  return checked(a);
}

Terms arraysOf(const Sparse &a) { return {Properties{.base = a.base}, a.count, a.values, a.outer, a.inner}; }

} // namespace

void spgemm(Phase phase, Handle *handle, const Product &p, Factors factors, Progress &progress, size_t *bytes,
            const void *buffer) {
  check(p);
  checkProduct({p.a, p.opA}, {p.b, p.opB}, p.c, factors.type);
  if (!buffer)
    return measure(handle, bytes);
  const Handle &h = at(handle);
  progress.operands = {h, p.a, p.b, p.opA, p.opB};
  progress.product.reset();
  if (phase == Phase::Prepare)
    return;
  const Sparse *old = p.c.count && p.c.values ? &p.c : nullptr;
  progress.isCounted = p.opA == Operation::None && p.opB == Operation::None && !old &&
                       forwardProduct(h, p.a, p.b, p.c, factors, Goal::Count);
  if (progress.isCounted)
    return;
  progress.product = productOf(h, p, factors, old);
  p.c.count = std::ssize(progress.product->entries);
}

void copyProduct(const Handle &h, const Product &p, Factors factors, const Progress &progress) {
  check(p);
  if (progress.product) {
    checkShape("C", p.c.rows, p.c.columns, progress.product->rows, progress.product->columns);
    return store(h, p.c, progress.product->entries, written);
  }
  if (!progress.isCounted)
    invalid("cusparseSpGEMM_compute has not been called with a buffer");
  if (!forwardProduct(h, p.a, p.b, p.c, factors, Goal::Entries))
    store(h, p.c, productOf(h, p, factors, nullptr).entries, written);
}

Index countMultiplications(const Progress &progress) {
  if (!progress.operands)
    invalid("cusparseSpGEMM_workEstimation has not been called with a buffer");
  auto [h, a, b, opA, opB] = *progress.operands;
  HostSparse right = fetch(h, b, pattern, opB);
  std::vector<Index> lengths(right.rows);
  for (const Entry &entry : right.entries)
    ++lengths[entry.row];
  Index count = 0;
  for (const Entry &entry : fetch(h, a, pattern, opA).entries)
    count += lengths[entry.column];
  return count;
}

void findPattern(Goal goal, Handle *handle, const Product &p, std::initializer_list<size_t *> sizes,
                 const void *buffer) {
  check(p);
  if (!buffer) {
    for (size_t *bytes : sizes)
      measure(handle, bytes);
    return;
  }
  std::vector<Entry> entries = multiplyOnHost(at(handle), p, pattern).entries;
  if (goal == Goal::Count)
    p.c.count = std::ssize(entries);
  else
    store(at(handle), p.c, entries, {Write, Write, {}});
}

void fillPattern(const Handle &h, const Product &p, Factors factors) {
  check(p);
  store(h, p.c, productOf(h, p, factors, &p.c).entries, written);
}

void countSum(const Handle &h, const Sparse &a, const Sparse &b, const Sparse &c, int *count, void *buffer) {
  if (a.count && b.count && count &&
      forward(h, "Xcsrgeam2Nnz", Protocol::NoBuffer,
              {a.rows, a.columns, Properties{.base = a.base}, a.count, a.outer, a.inner, Properties{.base = b.base},
               b.count, b.outer, b.inner, Properties{.base = c.base}, c.outer, count, buffer}))
    return;
  HostSparse sum = fetch(h, a, pattern);
  std::ranges::copy(fetch(h, b, pattern).entries, std::back_inserter(sum.entries));
  sum = sumDuplicates(sum);
  storeAll(h, c, sum.entries, offsetsOnly);
  setResult(h, count, int(sum.entries.size()));
}

void add(const Handle &h, const Sparse &a, const Sparse &b, const Sparse &c, Factors f, void *buffer) {
  Terms terms{a.rows, a.columns};
  for (const Terms &part : {Terms{f.alpha}, arraysOf(a), Terms{f.beta}, arraysOf(b),
                            Terms{Properties{.base = c.base}, c.values, c.outer, c.inner, buffer}})
    terms.insert(terms.end(), part.begin(), part.end());
  if (a.count && b.count && forward(h, f.type, "csrgeam2", Protocol::NoBuffer, terms))
    return;
  HostJob job = onHost(h, Completion::BeforeReturn);
  Blend blend(job, h, f);
  job.run([&] { storeAll(h, c, combine(blend, fetch(h, a), fetch(h, b)).entries, written); });
}

void countLarge(const Handle &h, const Sparse &a, double tolerance, int *perRow, int *total) {
  storeCounts(h, largeEntries(h, withCount(h, a), {.inner = {}}, tolerance), &Entry::row, a.rows, perRow, total);
}

void keepLarge(const Handle &h, const Sparse &a, const Sparse &c, double tolerance) {
  storeAll(h, c, largeEntries(h, a, {}, tolerance), written);
}

void changeBlocks(Goal goal, const Handle &h, const Sparse &a, const Sparse &arrays, int rows, int columns,
                  Direction direction, int *count) {
  Sparse c = bsr(arrays, rows, columns, direction);
  c.rows = blocksFor(a.rows, rows) * rows;
  auto blockOf = [&](const Entry &entry) { return std::pair(entry.row / c.blockRows, entry.column / c.blockColumns); };
  std::vector<Entry> entries = fetch(h, withCount(h, a), goal == Goal::Count ? pattern : Parts()).entries;
  std::ranges::sort(entries, {}, blockOf);
  std::vector<Entry> blocks;
  std::vector<Index> positions;
  for (const Entry &entry : entries) {
    auto [row, column] = blockOf(entry);
    if (blocks.empty() || blocks.back().row != row || blocks.back().column != column)
      blocks.push_back({row, column});
    Index down = entry.row % c.blockRows, across = entry.column % c.blockColumns;
    positions.push_back((std::ssize(blocks) - 1) * c.blockRows * c.blockColumns +
                        (c.blockOrder == Order::Rows ? down * c.blockColumns + across : across * c.blockRows + down));
  }
  c.count = std::ssize(blocks);
  HostJob job = onHost(h, Completion::BeforeReturn);
  StagedSparse result(job, c, goal == Goal::Count ? offsetsOnly : written);
  job.run([&] {
    result.write(blocks);
    for (size_t i = 0; i < entries.size(); ++i)
      result.setValue(positions[i], entries[i].value);
  });
  if (goal == Goal::Count)
    setResult(h, count, int(c.count));
}

} // namespace ptx2amd::sparse
