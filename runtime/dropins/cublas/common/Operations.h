// The operations behind both libraries. They take checked arguments.
#pragma once

#include "Abi.h"
#include "kit/Driver.h"
#include "kit/Work.h"

#include <functional>

namespace ptx2amd::blas {

template <typename T>
inline constexpr DataType typeOf = sizeof(T) == 8   ? DataType::F64
                                   : sizeof(T) == 4 ? DataType::F32
                                                    : DataType::F16;

template <> inline constexpr DataType typeOf<BrainHalf> = DataType::BF16;

bool isFloating(DataType type);
inline bool isFp8(DataType type) { return Encoding(type) == Encoding::E4M3 || Encoding(type) == Encoding::E5M2; }
std::string nameOf(DataType type);

/// The type of alpha and beta. Modes that allow less precision than that get all of it.
DataType scaleTypeOf(ComputeType compute);

/// Fails unless GEMM has that combination of types.
void checkGemmTypes(DataType a, DataType b, DataType c, DataType scale);

/// alpha or beta, which is read now if it is on the host.
Factor factorAt(const void *pointer, DataType type, bool onDevice, const char *name);
inline bool isKnownZero(const Factor &factor) { return !factor.device.data && factor.value == 0; }

Operation checked(Operation operation, const char *name);

/// op(X) of `rows` by `columns`, where X is stored column by column.
Matrix storedMatrix(const void *data, DataType type, bool transposed, Index rows, Index columns, Index leading,
                    const char *leadingName);

/// A dimension, as the kernels take it.
int dimension(Index size, const char *name);

/// The best tiles for a product on this device, and how their kernel's name ends.
std::pair<std::string, Tiling> tilingFor(const Gemm &gemm, bool mayBeLarge = true);
Index tilesFor(const Gemm &gemm, Tiling shape);
/// Divides the batches among as many launches as they need. `gemm` begins at each one's first.
void forEachGrid(Gemm &gemm, Index blocks, const std::function<void(kit::Grid)> &use);

/// Runs on rocBLAS if it can, else on our kernels. `scale` is the type that alpha and beta have on the device.
void runGemm(const Gemm &gemm, DataType scale, Stream stream);
/// The same on our kernels, for one column. It takes any mixture of floating-point types.
void runGemv(Gemm gemm, Stream stream);

/// Substitution, for a triangle of a few rows.
void runSolve(const Solve &job, Stream stream);
void runCombine(const Combine &job, Stream stream);
/// It sets the encodings from the types.
void runConvert(Convert job, Stream stream);
void runRotate(const Rotate &job, Stream stream);
/// Leaves the result at `job.result`, which is on the device or else on the host.
void runReduce(Reduce job, bool resultOnDevice, Stream stream);

} // namespace ptx2amd::blas
