#include "Solver.h"

#include <cstring>

namespace ptx2amd::solver {
namespace {

using enum Access;

void checkVectors(const Array &vectors, NumberType type, Index rows, Index columns, const char *leadingName) {
  if (rows && columns) {
    checkMatrix(vectors, rows, columns, leadingName);
    checkType(vectors, type);
  }
}

char checkedJob(char job, const char *name, std::string_view letters) {
  job = char(std::toupper(job));
  if (letters.find(job) == letters.npos)
    invalid(name + (" must be one of the letters " + std::string(letters)));
  return job;
}

void checkRank(Index rank, const char *name, Index m, Index n) {
  checkSizes({{name, rank}, {"m", m}, {"n", n}});
  if (rank > std::min(m, n))
    invalid(name + std::string(" cannot be more than m or n"));
}

int decompose(char jobu, char jobvt, const Staged &a, const Staged &s, const Staged &u, const Staged &vt) {
  if (spreadsNan(a, {s, u, vt}))
    return 1;
  Arguments arguments{jobu, jobvt, a.rows, a.columns, a, s.data, u, vt, Workspace{a.type}};
  Temporary realWork(s.type, s.rows, 5);
  if (isComplex(a.type))
    arguments.emplace_back(realWork.data);
  return callLapack("?gesvd", a.type, arguments);
}

/// A batch of decompositions, of which the leading part is wanted.
struct Problem {
  Array a, s, u, v;
  Index m, n, count;
  Index values, leftVectors, rightVectors;

  void check() const {
    checkShape(a, m, n);
    checkType(s, realTypeOf(a.type));
    checkVectors(u, a.type, m, leftVectors, "ldu");
    checkVectors(v, a.type, n, rightVectors, "ldv");
    checkSize(count, "batchSize");
  }

  /// `residuals`, on the host, receives the norm of what is left out of each.
  void solveOnHost(Handle &h, int *info, double *residuals = nullptr) const {
    HostJob job = onHost(h, residuals ? Completion::BeforeReturn : Completion::InOrder);
    auto stageVectors = [&](Array vectors, Index rows, Index columns) {
      vectors.type = a.type;
      return stageMatrix(job, vectors, rows, columns, Write, count);
    };
    Staged matrices = stageMatrix(job, a, m, n, Read, count);
    Staged sigmas = stageMatrix(job, {s.data, s.type, values, s.batchStride}, values, 1, Write, count);
    Staged lefts = stageVectors(u, m, leftVectors), rights = stageVectors(v, n, rightVectors);
    runEach(job, info, count, [=](Index i) {
      int rank = std::min(matrices.rows, matrices.columns);
      auto jobFor = [&](const Staged &vectors) { return !vectors.columns ? 'N' : vectors.columns > rank ? 'A' : 'S'; };
      auto computed = [&](const Staged &vectors) { return vectors.columns ? std::max(vectors.columns, rank) : 0; };
      Temporary all(sigmas.type, rank), left(lefts.type, lefts.rows, computed(lefts));
      Temporary adjoint(rights.type, computed(rights), rights.rows);
      int result = decompose(jobFor(lefts), jobFor(rights), matrices[i], all, left, adjoint);
      std::memcpy(sigmas[i].data, all.data, sigmas.bytes());
      std::memcpy(lefts[i].data, left.data, lefts.bytes());
      Staged right = rights[i];
      for (int column = 0; column < right.columns; ++column)
        for (int row = 0; row < right.rows; ++row)
          right.set(row, column, std::conj(adjoint.get(column, row)));
      double norm = 0;
      for (int k = sigmas.rows; k < rank; ++k)
        norm = std::hypot(norm, all.get(k).real());
      if (residuals)
        residuals[i] = norm;
      return result;
    });
  }
};

} // namespace

void gesvd(Handle &h, Array a, Array s, Array u, Array vt, char jobu, char jobvt, Index m, Index n, int *info) {
  jobu = checkedJob(jobu, "jobu", "ASON");
  jobvt = checkedJob(jobvt, "jobvt", jobu == 'O' ? "ASN" : "ASON");
  checkShape(a, m, n);
  checkType(s, realTypeOf(a.type));
  auto countFor = [&](char job, Index all) { return job == 'A' ? all : job == 'S' ? std::min(m, n) : 0; };
  Index leftVectors = countFor(jobu, m), rightVectors = countFor(jobvt, n);
  checkVectors(u, a.type, m, leftVectors, "ldu");
  checkVectors(vt, a.type, rightVectors, n, "ldvt");
  if (forward(h, "?gesvd", a.type,
              {jobu, jobvt, m, n, a.data, a.step, s.data, u.data, std::max<Index>(u.step, 1), vt.data,
               std::max<Index>(vt.step, 1), nullptr, 0, nullptr, info}))
    return;
  HostJob job = onHost(h);
  Staged matrix = stageMatrix(job, a, m, n, Update), values = stageMatrix(job, s, std::min(m, n), 1, Write);
  Staged left = stageMatrix(job, {u.data, a.type, u.step}, m, leftVectors, Write);
  Staged adjoint = stageMatrix(job, {vt.data, a.type, vt.step}, rightVectors, n, Write);
  runEach(job, info, 1, [=](Index) { return decompose(jobu, jobvt, matrix, values, left, adjoint); });
}

void gesvdj(Handle &h, Array a, Array s, Array u, Array v, Vectors jobz, int economy, Index m, Index n, int *info,
            std::optional<Index> count) {
  Option vectors = optionOf(jobz);
  auto countFor = [&](Index all) { return jobz == Vectors::No ? 0 : economy ? std::min(m, n) : all; };
  Problem problem{a, s, u, v, m, n, count.value_or(1), std::min(m, n), countFor(m), countFor(n)};
  problem.check();
  Words arguments{vectors.rocm, m, n, a.data, a.step, s.data, u.data, u.step, v.data, v.step, nullptr, 0, info};
  if (!count)
    arguments.insert(arguments.begin() + 1, economy);
  RocmSettings settings{"GesvdjInfo", arguments.size()};
  arguments.emplace_back(problem.count);
  if (!forward(h, count ? "?gesvdjBatched" : "?gesvdj", a.type, arguments, settings))
    problem.solveOnHost(h, info);
}

void gesvda(Handle &h, Array a, Array s, Array u, Array v, Vectors jobz, Index rank, Index m, Index n, int *info,
            double *residuals, Index count) {
  Index vectors = optionOf(jobz).letter == 'V' ? rank : 0;
  Problem problem{a, s, u, v, m, n, count, rank, vectors, vectors};
  checkRank(rank, "rank", m, n);
  problem.check();
  problem.solveOnHost(h, info, residuals);
}

void gesvdr(Handle &h, Array a, Array s, Array u, Array v, char jobu, char jobv, Index m, Index n, Index k, int *info) {
  auto countFor = [&](char job, const char *name) { return checkedJob(job, name, "SN") == 'S' ? k : 0; };
  Problem problem{a, s, u, v, m, n, 1, k, countFor(jobu, "jobu"), countFor(jobv, "jobv")};
  checkRank(k, "k", m, n);
  problem.check();
  problem.solveOnHost(h, info);
}

} // namespace ptx2amd::solver
