// Products with a dense operand, and triangular solves.
#include "Operands.h"
#include "kit/Work.h"

namespace ptx2amd::sparse {
namespace {

using enum Access;
constexpr int defaultAlgorithm = 0;

/// hipSPARSE's kernels for the rows of CSR heed a beta of zero. The others scale the result first, and then add to it.
std::optional<Scaled> scaledBy(Factors factors, const Dense &result, const Sparse &a, Operation opA) {
  return a.format == Format::Csr && opA == Operation::None ? std::nullopt : std::optional(Scaled{result, factors});
}

void multiplyOnHost(const Handle &h, const Sparse &a, const Dense &b, const Dense &c, Factors factors, Operation opA,
                    Operation opB) {
  HostJob job = onHost(h);
  Blend blend(job, h, factors);
  StagedSparse left(job, a);
  StagedDense right(job, b, Read), result(job, c, Update);
  job.run([=] {
    for (Index i = 0; i < c.batches; ++i) {
      HostDense product = multiply(blend.field, left.read(opA, i), right.read(opB, i));
      for (Index column = 0; column < c.columns; ++column)
        for (Index row = 0; row < c.rows; ++row)
          result.set(row, column, blend(product(row, column), result.get(row, column, i)), i);
    }
  });
}

/// Returns whether there is more to do.
bool startSystem(Phase phase, const Sparse &a, Shape b, const Dense &c, Factors factors, Operation opA,
                 Progress &progress) {
  checkShape("A", a.rows, a.columns, a.rows, a.rows);
  checkProduct({a, opA}, b, c, factors.type);
  if (c.batches != 1)
    unsupported("a batch of triangular systems");
  if (phase == Phase::Prepare) {
    progress.analysed = {a, opA};
    progress.updated.reset();
  }
  return phase == Phase::Run;
}

void solveOnHost(const Handle &h, const Sparse &a, const Dense &b, const Dense &c, Factors factors, Operation opA,
                 Operation opB, const Progress &progress) {
  HostJob job = onHost(h);
  StagedScalar alpha(job, h, factors.alpha, factors.type);
  StagedSparse matrix(job, a);
  StagedDense sides(job, b, Read), result(job, c, Write);
  job.run([=, updated = progress.updated] {
    bool isLower = (a.fill == Triangle::Lower) == (opA == Operation::None), isUnit = a.diagonal == Diagonal::Unit;
    HostSparse system = updated ? *updated : matrix.read(opA);
    checkShape("the matrix that was analysed", system.rows, system.columns, a.rows, a.rows);
    std::erase_if(system.entries,
                  [&](const Entry &e) { return e.row == e.column ? isUnit : (e.row > e.column) != isLower; });
    for (Index i = 0; i < a.rows; ++i)
      system.entries.push_back({i, i, isUnit ? 1 : 0});
    Field field = fieldOf(factors.type);
    HostDense x = solve(field, system, isLower ? Triangle::Lower : Triangle::Upper, sides.read(opB));
    for (Index column = 0; column < c.columns; ++column)
      for (Index row = 0; row < c.rows; ++row)
        result.set(row, column, times(field, alpha.get(), x(row, column)));
  });
}

} // namespace

void checkProduct(Shape a, Shape b, Shape c, NumberType compute) {
  checkShape("op(B)", b.rows, b.columns, a.columns, c.columns);
  checkShape("the result", c.rows, c.columns, a.rows, b.columns);
  for (Index batches : {a.batches, b.batches})
    if (batches != 1 && batches != c.batches)
      invalid("the batches differ in size");
  bytesOf(compute);
  if (isComplex(c.type) != isComplex(compute) || (!isComplex(compute) && (isComplex(a.type) || isComplex(b.type))))
    unsupported("this mixture of real and complex types");
}

void setResult(const Handle &h, int *result, int value) {
  required(result, "the result");
  if (h.onDevice())
    copyRows(result, sizeof value, &value, sizeof value, sizeof value, 1, h.stream);
  else
    *result = value;
}

void spmv(Phase phase, const Handle &h, const Sparse &a, const Dense &x, const Dense &y, Factors f, Operation opA) {
  checkProduct({a, opA}, x, y, f.type);
  // The default for CSR starts with an analysis on the host, which no later call could use.
  constexpr int csrWithoutAnalysis = 3;
  int algorithm = a.format == Format::Csr ? csrWithoutAnalysis : defaultAlgorithm;
  if (phase == Phase::Run &&
      !forward(h, "SpMV", Protocol::Preprocess, {opA, f.alpha, a, Vector{x}, f.beta, Vector{y}, f.type, algorithm},
               scaledBy(f, y, a, opA)))
    multiplyOnHost(h, a, x, y, f, opA, Operation::None);
}

void spmm(Phase phase, const Handle &h, const Sparse &a, const Dense &b, const Dense &c, Factors f, Operation opA,
          Operation opB) {
  checkProduct({a, opA}, {b, opB}, c, f.type);
  if (phase == Phase::Run &&
      !forward(h, "SpMM", Protocol::Preprocess, {opA, opB, f.alpha, a, b, f.beta, c, f.type, defaultAlgorithm},
               scaledBy(f, c, a, opA)))
    multiplyOnHost(h, a, b, c, f, opA, opB);
}

void sddmm(Phase phase, const Handle &h, const Dense &a, const Dense &b, const Sparse &c, Factors f, Operation opA,
           Operation opB) {
  checkProduct({a, opA}, {b, opB}, c, f.type);
  // hipSPARSE accepts a conjugate transpose, and does not conjugate.
  bool conjugates = opA == Operation::ConjugateTranspose || opB == Operation::ConjugateTranspose;
  if (phase == Phase::Prepare || (!conjugates && forward(h, "SDDMM", Protocol::Preprocess,
                                                         {opA, opB, f.alpha, a, b, f.beta, c, f.type, defaultAlgorithm},
                                                         Scaled{dense(c.values, c.type, c.count, c.count, 1), f})))
    return;
  HostJob job = onHost(h);
  Blend blend(job, h, f);
  StagedDense first(job, a, Read), second(job, b, Read);
  StagedSparse result(job, c, {.values = Update});
  job.run([=] {
    for (Index i = 0; i < c.batches; ++i) {
      HostDense left = first.read(opA, i), right = second.read(opB, i);
      Index position = 0;
      for (auto [row, column, old] : result.read(Operation::None, i).entries) {
        DoubleComplex sum = 0;
        for (Index k = 0; k < left.columns; ++k)
          sum += times(blend.field, left(row, k), right(k, column));
        result.setValue(position++, blend(sum, old), i);
      }
    }
  });
}

void spsv(Phase phase, const Handle &h, const Sparse &a, const Dense &x, const Dense &y, Factors f, Operation opA,
          Progress *progress) {
  if (!startSystem(phase, a, x, y, f, opA, at(progress)))
    return;
  if (progress->updated ||
      !forward(h, "SpSV", Protocol::Analysis, {opA, f.alpha, a, Vector{x}, Vector{y}, f.type, defaultAlgorithm}))
    solveOnHost(h, a, x, y, f, opA, Operation::None, *progress);
}

void spsm(Phase phase, const Handle &h, const Sparse &a, const Dense &b, const Dense &c, Factors f, Operation opA,
          Operation opB, Progress *progress) {
  if (!startSystem(phase, a, {b, opB}, c, f, opA, at(progress)))
    return;
  // Before ROCm 6.2 it accepts rows and transposes, and gets them wrong.
  if (progress->updated || hipSparseVersion() < rocm62 ||
      !forward(h, "SpSM", Protocol::Analysis, {opA, opB, f.alpha, a, b, c, f.type, defaultAlgorithm}))
    solveOnHost(h, a, b, c, f, opA, opB, *progress);
}

void updateSystem(const Handle &h, Progress &progress, const void *values, Renewal part) {
  if (!progress.analysed)
    invalid("no matrix has been analysed");
  auto [a, opA] = *progress.analysed;
  bool isWhole = among(part, 0, 1, "updatePart") == Renewal::Values;
  if (isWhole && values == a.values)
    return progress.updated.reset();
  a.values = isWhole ? values : a.values;
  HostSparse system =
      !isWhole && progress.updated ? *progress.updated : readNow(onHost(h, Completion::BeforeReturn), a, {}, opA);
  HostJob job = onHost(h, Completion::BeforeReturn);
  Index length = isWhole ? 0 : a.rows;
  StagedDense given(job, dense(values, a.type, length, length, 1), Read);
  job.run([&, operation = opA] {
    std::vector<DoubleComplex> diagonal = given.read(operation).values;
    for (Entry &entry : system.entries)
      if (!isWhole && entry.row == entry.column)
        entry.value = diagonal[entry.row];
  });
  progress.updated = std::make_shared<HostSparse>(std::move(system));
}

void findZeroPivot(const Handle &h, const Sparse &a, Progress *progress, Parts parts) {
  std::shared_ptr<Progress> record = Table<Progress>::get(progress);
  HostJob job = onHost(h);
  StagedSparse matrix(job, a, parts);
  job.run([=] {
    std::vector<bool> isSet(a.rows, parts.values && a.diagonal == Diagonal::Unit);
    for (auto [row, column, value] : matrix.read().entries)
      if (row == column && (!parts.values || value != 0.0))
        isSet[row] = true;
    Index first = std::ranges::find(isSet, false) - isSet.begin();
    record->zeroPivot = first == a.rows ? -1 : int(first / a.blockRows) + a.base;
  });
}

void solveBlocks(const Handle &h, const Sparse &a, const void *b, Index ldb, void *x, Index ldx, Index columns,
                 const void *alpha, Operation opA, Operation opX, Progress *progress) {
  Order order = among(opX, 0, 1, "transX") == Operation::None ? Order::Columns : Order::Rows;
  spsm(Phase::Run, h, a, checked(Dense{a.rows, columns, ldb, b, a.type, order}),
       checked(Dense{a.rows, columns, ldx, x, a.type, order}), {alpha, alpha, a.type}, opA, Operation::None, progress);
  findZeroPivot(h, a, progress);
}

void getZeroPivot(const Handle &h, Progress *progress, int *position) {
  constexpr int zeroPivot = 9;
  synchronize(h.stream);
  int found = at(progress).zeroPivot;
  setResult(h, position, found);
  require(found < 0, zeroPivot);
}

void axpby(const Handle &h, const Sparse &x, const Dense &y, Factors f) {
  checkAlike(x, y);
  if (forward(h, "Axpby", Protocol::NoBuffer, {f.alpha, Vector{x}, f.beta, Vector{y}}, Scaled{y, f}))
    return;
  HostJob job = onHost(h);
  f.type = isStandard(f.type) ? f.type : isComplex(f.type) ? NumberType::C32 : NumberType::F32;
  Blend blend(job, h, f);
  StagedSparse terms(job, x, {.inner = {}});
  StagedDense result(job, y, Update);
  job.run([=] {
    HostDense spread(y.rows, 1);
    for (const Entry &entry : terms.read().entries)
      spread(entry.row, 0) += entry.value;
    for (Index row = 0; row < y.rows; ++row)
      result.set(row, 0, blend(spread(row, 0), result.get(row, 0)));
  });
}

void dot(const Handle &h, Operation opX, const Sparse &x, const Dense &y, void *result, NumberType compute) {
  checkAlike(x, y);
  among(opX, 0, 2, "the operation");
  required(static_cast<char *>(result), "result");
  HostJob job = onHost(h, h.onDevice() ? Completion::InOrder : Completion::BeforeReturn);
  StagedSparse left(job, x, {.inner = {}});
  StagedDense right(job, y, Read);
  void *sum = h.onDevice() ? job.stage({result, bytesOf(compute)}, Write) : result;
  job.run([=] {
    Operation operation = opX == Operation::ConjugateTranspose ? opX : Operation::Transpose;
    storeNumber(compute, sum, 0, multiply(fieldOf(compute), left.read(operation), right.read())(0, 0));
  });
}

} // namespace ptx2amd::sparse
