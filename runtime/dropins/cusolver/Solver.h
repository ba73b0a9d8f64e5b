// What the rows of cusolver.manifest call. Each routine serves every type, and both widths of integer.
#pragma once

#include "kit/Handles.h"
#include "lapack/Fortran.h"

namespace ptx2amd::solver {

using namespace lapack;

/// The modes are hints, which are only stored.
struct Handle {
  CUstream stream = nullptr;
  int deterministicMode = 1, mathMode = 1, emulationStrategy = 0;
};
using SolverHandles = Handles<Handle, Handle *>;
inline Handle &at(Handle *handle) { return *SolverHandles::get(handle); }

/// cusolverDnParams_t, syevjInfo_t or gesvdjInfo_t. Results are always sorted and as exact as the type allows, so
/// nothing that these hold matters.
struct Settings {};
using AllSettings = Handles<Settings, Settings *>;
inline Settings &at(Settings *settings) { return *AllSettings::get(settings, library.roles.invalidValue); }

enum class Vectors : int { No, Yes };
Option optionOf(Vectors vectors, const char *name = "jobz");

// Handle.cpp

void create(Handle **handle);
/// Runs a call. If it fails with a cause that starts with a parameter's name, `info` gets minus that one's position.
void tellBadArgument(std::string_view parameters, Handle *handle, int *info, const std::function<void()> &call);
void checkSizes(std::initializer_list<std::pair<const char *, Index>> sizes);
/// These are for the matrix A.
void checkShape(const Array &a, Index m, Index n);
void checkSquare(const Array &a, Index n);
/// No route uses the program's workspace. These check a matrix's shape, and ask for a token amount.
void measure(Handle *handle, int *elements, Index rows, Index columns, std::optional<Index> leading = {});
void measure(Handle *handle, size_t *deviceBytes, size_t *hostBytes, Index rows, Index columns, Index leading);
void measure(Handle *handle, size_t *bytes, Index rows, Index columns, Index leading);

/// Fails unless `other` has the type.
void checkType(const Array &other, NumberType type);
/// The name that a routine has for the type.
inline const char *named(NumberType type, const char *real, const char *complex) {
  return isComplex(type) ? complex : real;
}

/// Stands for the settings that a function of hipSOLVER's wants, by the name that creates them.
struct RocmSettings {
  const char *kind;
  size_t position; ///< Among the arguments.
};
/// Offers a call to hipsolverDnNAME, whose ? is the type's letter. Given no workspace, hipSOLVER manages its own.
bool forward(const Handle &h, std::string name, NumberType type, Words arguments,
             std::optional<RocmSettings> settings = {});
HostJob onHost(const Handle &h, Completion completion = Completion::InOrder, const char *library = provider);

// Factorisations.cpp

void potrf(Handle &h, Array a, Triangle uplo, Index n, int *info, Index count = 1);
void potrs(Handle &h, Array a, Array b, Triangle uplo, Index n, Index nrhs, int *info, Index count = 1);
void potri(Handle &h, Array a, Triangle uplo, Index n, int *info);
void trtri(Handle &h, Array a, Triangle uplo, Diagonal diag, Index n, int *info);
void lauum(Handle &h, Array a, Triangle uplo, Index n, int *info);
void laswp(Handle &h, Array a, const int *pivots, int n, int k1, int k2, int incx);
void getrf(Handle &h, Array a, Array pivots, Index m, Index n, int *info);
void getrs(Handle &h, Array a, Array pivots, Array b, Operation trans, Index n, Index nrhs, int *info);
void sytrf(Handle &h, Array a, Array pivots, Triangle uplo, Index n, int *info);
void sytrs(Handle &h, Array a, Array pivots, Array b, Triangle uplo, Index n, Index nrhs, int *info);
void sytri(Handle &h, Array a, Array pivots, Triangle uplo, Index n, int *info);
/// These work in the matrix's own precision, and so have nothing to refine. They leave A and B as they are.
void gesv(Handle &h, Array a, Array pivots, Array b, Array x, Index n, Index nrhs, int *info);
void gels(Handle &h, Array a, Array b, Array x, Index m, Index n, Index nrhs, int *info);

// Reflectors.cpp

void geqrf(Handle &h, Array a, Array tau, Index m, Index n, int *info);
void orgqr(Handle &h, Array a, Array tau, Index m, Index n, Index k, int *info);
void ormqr(Handle &h, Array a, Array tau, Array c, Side side, Operation trans, Index m, Index n, Index k, int *info);
void sytrd(Handle &h, Array a, Array d, Array e, Array tau, Triangle uplo, Index n, int *info);
void orgtr(Handle &h, Array a, Array tau, Triangle uplo, Index n, int *info);
void ormtr(Handle &h, Array a, Array tau, Array c, Side side, Triangle uplo, Operation trans, Index m, Index n,
           int *info);
void gebrd(Handle &h, Array a, Array d, Array e, Array tauq, Array taup, Index m, Index n, int *info);
void orgbr(Handle &h, Array a, Array tau, Side side, Index m, Index n, Index k, int *info);

// Eigenvalues.cpp

enum class Range : int { All = 1001, Positions, Interval };
struct Selection {
  Range range;
  double lowest, highest;
  Index first, last;
};
/// The 64-bit form gives the interval's ends by address.
Selection selection(Range range, NumberType type, const void *lowest, const void *highest, Index first, Index last);

void syevd(Handle &h, Array a, Array w, Vectors jobz, Triangle uplo, Index n, int *info, Index count = 1);
void sygvd(Handle &h, Array a, Array b, Array w, int itype, Vectors jobz, Triangle uplo, Index n, int *info);
/// These return the number found.
int syevdx(Handle &h, Array a, Array w, Selection wanted, Vectors jobz, Triangle uplo, Index n, int *info);
int sygvdx(Handle &h, Array a, Array b, Array w, Selection wanted, int itype, Vectors jobz, Triangle uplo, Index n,
           int *info);
void geev(Handle &h, Array a, Array w, Array left, Array right, Vectors jobvl, Vectors jobvr, Index n, int *info);
/// LAPACK may not end on a matrix with a NaN or an infinity. For one, this fills the results with NaNs.
bool spreadsNan(const Staged &a, std::initializer_list<Staged> results);

// SingularValues.cpp

void gesvd(Handle &h, Array a, Array s, Array u, Array vt, char jobu, char jobvt, Index m, Index n, int *info);
/// These give V, where gesvd gives its adjoint.
void gesvdj(Handle &h, Array a, Array s, Array u, Array v, Vectors jobz, int economy, Index m, Index n, int *info,
            std::optional<Index> count = {});
void gesvda(Handle &h, Array a, Array s, Array u, Array v, Vectors jobz, Index rank, Index m, Index n, int *info,
            double *residuals, Index count);
/// Exact, where NVIDIA's estimates by random samples.
void gesvdr(Handle &h, Array a, Array s, Array u, Array v, char jobu, char jobv, Index m, Index n, Index k, int *info);

} // namespace ptx2amd::solver
