#include "Operations.h"

#include "RocBlas.h"
#include "kit/Numbers.h"
#include "ptx2amd/Base/Target.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>
#include <utility>

namespace ptx2amd::blas {
namespace {

void launch(const char *kernel, Grid grid, int threads, Stream stream, const void *parameter) {
  static auto &kernels = *new BuiltInKernels("blas");
  kernels.launch(kernel, grid, threads, stream, parameter);
}

template <typename T> T read(const void *pointer) {
  T value;
  std::memcpy(&value, pointer, sizeof value);
  return value;
}

double fromHalf(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = std::ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
  if (exponent == 31)
    magnitude = fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

void skipBatches(Matrix &matrix, Index count) {
  if (matrix.data)
    matrix.data = static_cast<char *>(matrix.data) +
                  count * (matrix.indirect ? Index(sizeof(void *)) : matrix.batchStride * elementBytes(matrix.type));
}

Gemm transposed(const Gemm &g) {
  return {g.n,     g.m,   g.k, g.batches, g.b.transposed(), g.a.transposed(), g.c.transposed(), g.d.transposed(),
          g.alpha, g.beta};
}

/// `matrix` has a row for each of a tile's rows or columns.
const char *layoutOf(const Matrix &matrix, Index rows, Index k) {
  constexpr Index chunk = 16, slice = 64, strip = 8;
  Index bytes = elementBytes(matrix.type), start = Index(matrix.data) | matrix.batchStride * bytes;
  // The kernels keep offsets within a tile in 32 bits.
  auto fits = [&](Index stride) { return stride >= 0 && stride * bytes * largeMatrixTiling.columns <= INT_MAX; };
  if (matrix.indirect || k * bytes < slice)
    return nullptr;
  if (matrix.columnStride == 1 && (start | matrix.rowStride * bytes | k * bytes) % chunk == 0 && fits(matrix.rowStride))
    return "Rows";
  bool inStrips = bytes == 2 && (start | matrix.columnStride * bytes | rows * bytes) % strip == 0;
  return matrix.rowStride == 1 && inStrips && fits(matrix.columnStride) ? "Columns" : nullptr;
}

constexpr const char *anyLayouts = "_AnyAny";

/// How the name of a kernel for the matrix units ends.
std::string layoutsOf(const Gemm &gemm) {
  if (elementBytes(gemm.a.type) > 2)
    return "";
  const char *a = layoutOf(gemm.a, gemm.m, gemm.k), *b = layoutOf(gemm.b.transposed(), gemm.n, gemm.k);
  return a && b ? std::string("_") + a + b : anyLayouts;
}

/// Elsewhere a warp's operands take so many registers that a large tile's sums do not fit.
bool hasFastMatrixUnits(int device) {
  std::string_view target = services().targetOf(device);
  const Processor *processor = findProcessor(target.substr(0, target.find(':')));
  return processor && (processor->has(Feature::MfmaI8K32) || processor->has(Feature::WmmaGfx11) ||
                       processor->has(Feature::WmmaGfx12));
}

/// Large tiles need fewer loads, but pay off only if there are enough of them, and they are mostly full.
bool paysOff(const Gemm &gemm, Tiling large, Tiling small) {
  auto covered = [&](Tiling shape) { return tilesFor(gemm, shape) * shape.rows * shape.columns; };
  int units = 0;
  driver::cuDeviceGetAttribute(&units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, activeDevice());
  return tilesFor(gemm, large) * gemm.batches >= units && covered(large) * 3 <= covered(small) * 4;
}

} // namespace

Index tilesFor(const Gemm &gemm, Tiling shape) {
  return blocksFor(gemm.m, shape.rows) * blocksFor(gemm.n, shape.columns);
}

std::pair<std::string, Tiling> tilingFor(const Gemm &gemm, bool mayBeLarge) {
  DataType type = gemm.a.type;
  if (type == DataType::F64)
    return {"f64", mediumTiling};
  if (type == DataType::F32)
    return paysOff(gemm, largeTiling, smallTiling) ? std::pair("f32_large", largeTiling)
                                                   : std::pair("f32_small", smallTiling);
  std::string name = type == DataType::I8 ? "i8" : type == DataType::F16 ? "f16" : "bf16";
  bool isLarge = mayBeLarge && type != DataType::I8 && hasFastMatrixUnits(activeDevice()) &&
                 paysOff(gemm, largeMatrixTiling, smallMatrixTiling);
  return isLarge ? std::pair(name + "_large", largeMatrixTiling) : std::pair(name + "_small", smallMatrixTiling);
}

void forEachGrid(Gemm &gemm, Index blocks, const std::function<void(Grid)> &use) {
  for (Index left = gemm.batches; left > 0; left -= gridLimit) {
    use({blocks, 1, std::min(left, gridLimit)});
    for (Matrix *matrix : {&gemm.a, &gemm.b, &gemm.c, &gemm.d})
      skipBatches(*matrix, gridLimit);
  }
}

bool isFloating(DataType type) {
  return type == DataType::F16 || type == DataType::BF16 || type == DataType::F32 || type == DataType::F64;
}

std::string nameOf(DataType type) {
  switch (type) {
  case DataType::F32:
    return "CUDA_R_32F";
  case DataType::F64:
    return "CUDA_R_64F";
  case DataType::F16:
    return "CUDA_R_16F";
  case DataType::BF16:
    return "CUDA_R_16BF";
  case DataType::I8:
    return "CUDA_R_8I";
  case DataType::I32:
    return "CUDA_R_32I";
  }
  return "cudaDataType " + std::to_string(int(type));
}

DataType scaleTypeOf(ComputeType compute) {
  using enum ComputeType;
  switch (compute) {
  case F16:
  case F16Pedantic:
    return DataType::F16;
  case F32:
  case F32Pedantic:
  case F32FastF16:
  case F32FastBF16:
  case F32FastTF32:
  case F32Emulated:
    return DataType::F32;
  case F64:
  case F64Pedantic:
  case F64Emulated:
    return DataType::F64;
  case I32:
  case I32Pedantic:
    return DataType::I32;
  }
  // Before cuBLAS 11 this argument was a cudaDataType, and C programs still pass one.
  auto old = DataType(realTypeOf(NumberType(compute)));
  if (old != DataType::F16 && old != DataType::F32 && old != DataType::F64 && old != DataType::I32)
    invalid("there is no compute type " + std::to_string(int(compute)));
  return old;
}

void checkGemmTypes(DataType a, DataType b, DataType c, DataType scale) {
  using enum DataType;
  constexpr DataType combinations[][3] = {{F16, F16, F16},   {F16, F16, F32},  {F16, F32, F32},
                                          {BF16, BF16, F32}, {BF16, F32, F32}, {F32, F32, F32},
                                          {F64, F64, F64},   {I8, I32, I32},   {I8, F32, F32}};
  auto matches = [&](const DataType(&types)[3]) { return types[0] == a && types[1] == c && types[2] == scale; };
  if (a != b || std::ranges::none_of(combinations, matches))
    unsupported("a product of " + nameOf(a) + " and " + nameOf(b) + " into " + nameOf(c) + ", computed as " +
                nameOf(scale) + ",");
}

Factor factorAt(const void *pointer, DataType type, bool onDevice, const char *name) {
  required(static_cast<const char *>(pointer), name);
  if (onDevice)
    return {0, {const_cast<void *>(pointer), type}};
  switch (type) {
  case DataType::F16:
    return {fromHalf(read<uint16_t>(pointer))};
  case DataType::F32:
    return {read<float>(pointer)};
  case DataType::F64:
    return {read<double>(pointer)};
  case DataType::I32:
    return {double(read<int>(pointer))};
  default:
    unsupported(std::string(name) + " of " + nameOf(type));
  }
}

Operation checked(Operation operation, const char *name) {
  if (operation < Operation::None || operation > Operation::ConjugateTranspose)
    invalid(std::string(name) + " is not CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C");
  return operation;
}

Matrix storedMatrix(const void *data, DataType type, bool transposed, Index rows, Index columns, Index leading,
                    const char *leadingName) {
  requireAtLeast(leadingName, leading, std::max<Index>(1, transposed ? columns : rows));
  Matrix stored{const_cast<void *>(data), type, false, 1, leading};
  return transposed ? stored.transposed() : stored;
}

int dimension(Index size, const char *name) {
  requireAtLeast(name, size, 0);
  // A tile may overhang the edge, and its indices must fit too.
  if (size > INT_MAX - largeMatrixTiling.columns)
    unsupported(std::string(name) + " of " + std::to_string(size));
  return int(size);
}

void runGemm(const Gemm &given, DataType scale, Stream stream) {
  if (!given.m || !given.n || !given.batches)
    return;
  // Both providers want the columns of D contiguous.
  Gemm gemm = given.d.rowStride == 1 ? given : transposed(given);
  if (rocblas::gemm(gemm, scale, stream))
    return;
  if (isFloating(gemm.a.type) && (gemm.m == 1 || gemm.n == 1))
    return runGemv(gemm.n == 1 ? gemm : transposed(gemm), stream);
  std::string layouts = layoutsOf(gemm);
  auto [name, shape] = tilingFor(gemm, /*mayBeLarge=*/layouts != anyLayouts);
  name += layouts;
  forEachGrid(gemm, tilesFor(gemm, shape),
              [&](Grid grid) { launch(("gemm_" + name).c_str(), grid, shape.threads, stream, &gemm); });
}

void runGemv(Gemm gemm, Stream stream) {
  const char *kernel = gemm.a.type == DataType::F64 ? "gemv_f64" : "gemv_f32";
  if (gemm.m)
    forEachGrid(gemm, blocksFor(gemm.m, gemvRows(gemm.a)),
                [&](Grid grid) { launch(kernel, grid, vectorThreads, stream, &gemm); });
}

void runSolve(const Solve &job, Stream stream) {
  Index threads = std::min<Index>(blocksFor(job.columns, 32) * 32, vectorThreads);
  Grid grid{blocksFor(job.columns, threads), 1, std::min(job.batches, gridLimit)};
  launch(job.a.type == DataType::F64 ? "solve_f64" : "solve_f32", grid, int(threads), stream, &job);
}

void runCombine(const Combine &job, Stream stream) {
  if (!job.rows || !job.columns || !job.batches)
    return;
  Index threads = std::min<Index>(blocksFor(job.rows, 32) * 32, vectorThreads);
  Grid grid{blocksFor(job.rows, threads), std::min(job.columns, gridLimit), std::min(job.batches, gridLimit)};
  launch(job.d.type == DataType::F64 ? "combine_f64" : "combine_f32", grid, int(threads), stream, &job);
}

void runConvert(Convert job, Stream stream) {
  auto encodingOf = [](Matrix &matrix) {
    return isFp8(matrix.type) ? Encoding(std::exchange(matrix.type, DataType::I8)) : Encoding::Plain;
  };
  job.fromEncoding = encodingOf(job.from);
  job.toEncoding = encodingOf(job.to);
  if (job.rows && job.columns)
    launch("convert", {blocksFor(job.rows * job.columns, vectorThreads), 1, std::min(job.batches, gridLimit)},
           vectorThreads, stream, &job);
}

void runRotate(const Rotate &job, Stream stream) {
  launch(job.x.type == DataType::F64 ? "rotate_f64" : "rotate_f32", {blocksFor(job.count, vectorThreads)},
         vectorThreads, stream, &job);
}

void runReduce(Reduce job, bool resultOnDevice, Stream stream) {
  // The number of blocks depends on the length alone, so the result is the same from run to run.
  Index blocks = std::clamp<Index>(job.count / (16 * vectorThreads), 1, 1024);
  Scratch scratch((blocks + 1) * sizeof(Partial), stream);
  void *destination = job.result.data;
  job.partials = static_cast<Partial *>(scratch.data());
  if (!resultOnDevice)
    job.result.data = job.partials + blocks;
  launch("reduce", {blocks}, vectorThreads, stream, &job);
  if (blocks > 1) {
    job.count = blocks;
    job.readsPartials = true;
    launch("reduce", {}, vectorThreads, stream, &job);
  }
  if (!resultOnDevice) {
    size_t bytes = job.wideIndex ? sizeof(Index) : elementBytes(job.result.type);
    copyRows(destination, bytes, job.result.data, bytes, bytes, 1, stream);
    synchronize(stream);
  }
}

} // namespace ptx2amd::blas
