// cublasLtMatmul is a GEMM, and then, if there is an epilogue, one more pass over the result.
#include "Descriptors.h"
#include "common/RocBlas.h"

#include <algorithm>
#include <list>
#include <optional>

namespace ptx2amd::blas {
namespace {

/// A matrix as the operation sees it.
struct Shaped {
  Matrix matrix;
  Index rows, columns, batches;

  Shaped(const Layout *given, const void *data, Operation operation, const char *name) {
    const Layout &layout = required(given, name);
    if (layout.order != 0 && layout.order != 1)
      unsupported("an order other than CUBLASLT_ORDER_COL or CUBLASLT_ORDER_ROW");
    rows = dimension(Index(layout.rows), "the number of rows");
    columns = dimension(Index(layout.columns), "the number of columns");
    batches = dimension(layout.batches, "the batch count");
    matrix = storedMatrix(data, layout.type, layout.order == 1, rows, columns, layout.leading, "the leading dimension");
    matrix.batchStride = layout.batchStride;
    matrix.indirect = layout.pointerArray;
    if (checked(operation, name) != Operation::None) {
      matrix = matrix.transposed();
      std::swap(rows, columns);
    }
  }

  /// Checks the shape. A batch of one serves every matrix of a larger batch.
  Matrix as(Index wantedRows, Index wantedColumns, Index wantedBatches, const char *name) const {
    auto shape = [](Index m, Index n, Index count) {
      return std::to_string(m) + " by " + std::to_string(n) + " in a batch of " + std::to_string(count);
    };
    if (rows != wantedRows || columns != wantedColumns ||
        (batches != wantedBatches && (batches != 1 || matrix.indirect)))
      invalid(std::string(name) + " is " + shape(rows, columns, batches) + ", but must be " +
              shape(wantedRows, wantedColumns, wantedBatches));
    Matrix result = matrix;
    result.batchStride = batches == 1 ? 0 : matrix.batchStride;
    return result;
  }
};

bool isEpilogue(uint32_t bits) {
  using namespace epilogue;
  uint32_t forward = bits & ~(bias | aux), backward = bits & ~biasGradient;
  return bits == plain || bits == bias || forward == relu || forward == gelu || backward == (reluGradient | aux) ||
         backward == (geluGradient | aux) || bits == biasGradientOfA || bits == biasGradientOfB;
}

Activation activationOf(uint32_t bits) {
  if (bits & (epilogue::relu | epilogue::gelu))
    return bits & epilogue::relu ? Activation::Relu : Activation::Gelu;
  if (bits & epilogue::reluGradient)
    return Activation::ReluGradient;
  return bits & epilogue::geluGradient ? Activation::GeluGradient : Activation::None;
}

class Matmul {
public:
  /// Checks everything but the data, which the heuristics do not have.
  Matmul(const MatmulDescriptor *given, const Layout *aLayout, const Layout *bLayout, const Layout *cLayout,
         const Layout *dLayout)
      : descriptor(required(given, "the operation's descriptor")) {
    Shaped a(aLayout, nullptr, descriptor.transa, "A"), b(bLayout, nullptr, descriptor.transb, "B");
    Shaped c(cLayout ? cLayout : dLayout, nullptr, descriptor.transc, "C"), d(dLayout, nullptr, Operation::None, "D");
    Index m = d.rows, n = d.columns, k = a.columns, count = d.batches;
    gemm = {int(m),
            int(n),
            int(k),
            int(count),
            a.as(m, k, count, "op(A)"),
            b.as(k, n, count, "op(B)"),
            c.as(m, n, count, "C"),
            d.matrix};
    checkTypes();
    if (descriptor.pointerMode < PointerMode::Host || descriptor.pointerMode > PointerMode::AlphaVectorBetaHost)
      invalid("there is no such pointer mode");
    if (descriptor.fillMode != MatmulDescriptor{}.fillMode) {
      if (m != n)
        invalid("a triangular result must be square");
      unsupported("a triangular result");
    }
    checkEpilogue();
  }

  void run(const void *alpha, const void *a, const void *b, const void *beta, const void *c, void *d, Stream stream) {
    readFactors(alpha, beta);
    gemm.a.data = const_cast<void *>(a);
    gemm.b.data = const_cast<void *>(b);
    gemm.d.data = d;
    gemm.c.data = const_cast<void *>(c);
    if (isKnownZero(gemm.beta))
      gemm.c = {d, gemm.c.type, gemm.d.indirect, gemm.d.rowStride, gemm.d.columnStride, gemm.d.batchStride};
    if (!gemm.m || !gemm.n || !gemm.batches)
      return;
    if (!gemm.c.data || !d || (gemm.k && (!a || !b)))
      invalid("a matrix is null");
    if (has(epilogue::bias | epilogue::biasGradient | epilogue::biasGradientOfA | epilogue::biasGradientOfB))
      required(static_cast<char *>(descriptor.bias), "the bias pointer");
    if (has(epilogue::aux))
      required(static_cast<char *>(descriptor.aux), "the epilogue's auxiliary pointer");

    if (isFp8(gemm.a.type))
      multiplyNarrow(stream);
    else if (has(epilogue::bias) || activationOf(descriptor.epilogue) != Activation::None || hasVectorFactors())
      multiplyAndFinish(stream);
    else
      runGemm(gemm, descriptor.scale, stream);
    if (has(epilogue::biasGradientOfA))
      sumRows(gemm.a, gemm.m, gemm.k, stream);
    if (has(epilogue::biasGradientOfB))
      sumRows(gemm.b.transposed(), gemm.n, gemm.k, stream);
  }

private:
  bool has(uint32_t bits) const { return descriptor.epilogue & bits; }
  bool hasVectorFactors() const { return descriptor.pointerMode >= PointerMode::Vectors; }
  bool hasReluMask() const { return has(epilogue::relu | epilogue::reluGradient); }
  DataType resolved(DataType type) const {
    if (type != typeOfOutput || !isFp8(gemm.a.type))
      return type == typeOfOutput ? gemm.d.type : type;
    return gemm.c.type == DataType::F16 ? DataType::F16 : DataType::BF16;
  }

  void checkNarrow() const {
    auto isSingleOrLess = [](DataType type) { return isFloating(type) && type != DataType::F64; };
    if (!isFp8(gemm.b.type) || !isSingleOrLess(gemm.c.type) || !(isFp8(gemm.d.type) || gemm.d.type == gemm.c.type) ||
        scaleTypeOf(descriptor.compute) != DataType::F32 || descriptor.scale != DataType::F32)
      unsupported("this combination of types with 8-bit floats");
    for (int place = 0; int32_t mode : descriptor.narrowScaleModes)
      if (bool isOfFactor = place++ <= ScaleOfB; mode && (mode != outerVectorScale || !isOfFactor))
        unsupported("scaling by blocks");
    if (has(~(epilogue::plain | epilogue::relu | epilogue::bias | epilogue::gelu | epilogue::aux)) ||
        std::ranges::any_of(std::span(descriptor.narrowScales).subspan(FirstOtherScale), std::identity()))
      unsupported("with 8-bit floats, a gradient or a scaled auxiliary output");
  }

  void checkTypes() const {
    if (isFp8(gemm.a.type))
      return checkNarrow();
    DataType compute = scaleTypeOf(descriptor.compute);
    checkGemmTypes(gemm.a.type, gemm.b.type, gemm.d.type, compute);
    if (gemm.c.type != gemm.d.type)
      unsupported("C of another type than D");
    if (descriptor.scale != compute)
      unsupported("scaling by " + nameOf(descriptor.scale) + " a product computed as " + nameOf(compute));
    if (std::ranges::any_of(descriptor.narrowScales, std::identity()))
      invalid("scale factors and maxima are for 8-bit floats only");
  }

  void checkEpilogue() const {
    if (!isEpilogue(descriptor.epilogue))
      invalid("there is no epilogue " + std::to_string(descriptor.epilogue));
    if (has(epilogue::plain) && !hasVectorFactors())
      return;
    for (DataType type : {isFp8(gemm.a.type) ? DataType::F16 : gemm.a.type, resolved(descriptor.biasType),
                          resolved(descriptor.auxType)})
      if (!isFloating(type))
        unsupported("an epilogue or a vector of factors with " + nameOf(type));
    if (gemm.d.type == DataType::F64 && has(epilogue::gelu | epilogue::geluGradient))
      unsupported("GELU on CUDA_R_64F");
    if (gemm.d.indirect)
      unsupported("an epilogue or a vector of factors with arrays of pointers");
    if (!has(epilogue::aux))
      return;
    int64_t unit = hasReluMask() ? 128 : 8;
    requireAtLeast("the auxiliary leading dimension", descriptor.auxLeading, gemm.m);
    if (descriptor.auxLeading % unit || descriptor.auxBatchStride % unit)
      invalid("the auxiliary strides must be multiples of " + std::to_string(unit));
  }

  void readFactors(const void *alpha, const void *beta) {
    PointerMode mode = descriptor.pointerMode;
    gemm.alpha = factorAt(alpha, descriptor.scale, mode != PointerMode::Host, "alpha");
    if (mode != PointerMode::AlphaVectorBetaZero)
      gemm.beta = factorAt(beta, descriptor.scale, mode == PointerMode::Device || mode == PointerMode::Vectors, "beta");
    gemm.alpha.device.rowStride = gemm.beta.device.rowStride = hasVectorFactors();
    gemm.alpha.device.batchStride = hasVectorFactors() ? descriptor.alphaBatchStride : 0;
  }

  Matrix biasVector() const {
    return {descriptor.bias, resolved(descriptor.biasType), false, 1, 0, descriptor.biasBatchStride};
  }

  Matrix auxMatrix() const {
    int64_t perElement = hasReluMask() ? 8 : 1;
    DataType type = hasReluMask() ? DataType::I8 : resolved(descriptor.auxType);
    return {descriptor.aux, type, false, 1, descriptor.auxLeading / perElement, descriptor.auxBatchStride / perElement};
  }

  void multiplyAndFinish(Stream stream) const {
    DataType wide = gemm.d.type == DataType::F64 ? DataType::F64 : DataType::F32;
    Combine finish{gemm.m, gemm.n, gemm.batches, gemm.d, {}, gemm.d, {1}};
    // A 16-bit result is rounded only once, so until then the product waits in f32.
    std::optional<Scratch> scratch;
    if (gemm.d.type != wide || hasVectorFactors()) {
      Index elements = Index(gemm.m) * gemm.n;
      scratch.emplace(elements * gemm.batches * elementBytes(wide), stream);
      Matrix product{scratch->data(), wide, false, 1, gemm.m, elements};
      runGemm({gemm.m, gemm.n, gemm.k, gemm.batches, gemm.a, gemm.b, product, product, {1}}, wide, stream);
      finish = {gemm.m, gemm.n, gemm.batches, product, gemm.c, gemm.d, gemm.alpha, gemm.beta};
      if (has(epilogue::biasGradient))
        finish.copy = product;
    } else {
      runGemm(gemm, descriptor.scale, stream);
    }
    runEpilogue(finish, stream);
  }

  void runEpilogue(Combine finish, Stream stream) const {
    finish.activation = activationOf(descriptor.epilogue);
    if (has(epilogue::bias))
      finish.bias = biasVector();
    if (has(epilogue::aux))
      finish.aux = auxMatrix();
    runCombine(finish, stream);
    if (has(epilogue::biasGradient))
      sumRows(finish.a, gemm.m, gemm.n, stream);
  }

  Factor scaleAt(NarrowScale place) const {
    Factor scale{1, {descriptor.narrowScales[place]}};
    (place == ScaleOfA ? scale.device.rowStride : scale.device.columnStride) =
        descriptor.narrowScaleModes[place] == outerVectorScale;
    return scale;
  }

  /// 8-bit floats become f16, which holds them exactly. All else is done in f32, and D is rounded once.
  void multiplyNarrow(Stream stream) const {
    std::list<Scratch> scratch;
    auto temporary = [&](DataType type, Index rows, Index columns) {
      void *data =
          scratch.emplace_back(std::max<Index>(rows * columns, 1) * gemm.batches * elementBytes(type), stream).data();
      return Matrix{data, type, false, 1, std::max<Index>(rows, 1), rows * columns};
    };
    auto widened = [&](const Matrix &matrix, DataType type, Index rows, Index columns, Factor scale = {1}) {
      Matrix wide = temporary(type, rows, columns);
      runConvert({rows, columns, gemm.batches, matrix, wide, scale}, stream);
      return wide;
    };
    int m = gemm.m, n = gemm.n, k = gemm.k;
    Matrix a = widened(gemm.a.transposed(), DataType::F16, k, m).transposed(), b = widened(gemm.b, DataType::F16, k, n);
    Matrix product = temporary(DataType::F32, m, n);
    runGemm({m, n, k, gemm.batches, a, b, product, product, {1}}, DataType::F32, stream);
    for (NarrowScale place : {ScaleOfA, ScaleOfB})
      if (descriptor.narrowScales[place])
        runConvert({m, n, gemm.batches, product, product, scaleAt(place)}, stream);
    Matrix c = isKnownZero(gemm.beta) ? Matrix() : widened(gemm.c, DataType::F32, m, n, scaleAt(ScaleOfC));
    runEpilogue({m, n, gemm.batches, product, c, product, gemm.alpha, gemm.beta}, stream);
    auto *maximum = static_cast<int *>(descriptor.narrowScales[MaximumOfD]);
    if (maximum)
      driver::cuMemsetD32Async(CUdeviceptr(maximum), 0, 1, stream);
    runConvert({m, n, gemm.batches, product, gemm.d, isFp8(gemm.d.type) ? scaleAt(ScaleOfD) : Factor{1}, maximum},
               stream);
  }

  void sumRows(const Matrix &matrix, int rows, int columns, Stream stream) const {
    runGemv({rows, 1, columns, gemm.batches, matrix, {}, biasVector(), biasVector(), {1}}, stream);
  }

  const MatmulDescriptor &descriptor;
  Gemm gemm{};
};

void checkHandle(const LtHandle *handle) {
  if (!handle)
    throw Failure{library.roles.invalidHandle, "the handle is null"};
}

void checkAlgorithmTypes(ComputeType compute, DataType scale, DataType a, DataType b, DataType c, DataType d) {
  MatmulDescriptor descriptor{compute, scale};
  Layout layouts[] = {{a, 1, 1, 1}, {b, 1, 1, 1}, {c, 1, 1, 1}, {d, 1, 1, 1}};
  Matmul valid(&descriptor, &layouts[0], &layouts[1], &layouts[2], &layouts[3]);
}

} // namespace

void cublasLtCreate(LtHandle **handle) {
  activeDevice();
  create(handle, {});
  rocblas::addUser();
}

void cublasLtDestroy(LtHandle *handle) {
  checkHandle(handle);
  delete handle;
  rocblas::removeUser();
}

void cublasLtMatmul(LtHandle *handle, const MatmulDescriptor *descriptor, const void *alpha, const void *a,
                    const Layout *aLayout, const void *b, const Layout *bLayout, const void *beta, const void *c,
                    const Layout *cLayout, void *d, const Layout *dLayout, const Algorithm *, void *, size_t,
                    Stream stream) {
  checkHandle(handle);
  Matmul(descriptor, aLayout, bLayout, cLayout, dLayout).run(alpha, a, b, beta, c, d, stream);
}

void cublasLtMatmulAlgoGetHeuristic(LtHandle *handle, const MatmulDescriptor *descriptor, const Layout *a,
                                    const Layout *b, const Layout *c, const Layout *d, const Preference *preference,
                                    int requested, HeuristicResult *results, int *returned) {
  checkHandle(handle);
  required(returned, "returnAlgoCount") = 0;
  required(preference, "preference");
  requireAtLeast("requestedAlgoCount", requested, 1);
  Matmul valid(descriptor, a, b, c, d);
  required(results, "heuristicResultsArray") = {};
  std::fill(results + 1, results + requested, HeuristicResult{.state = library.roles.unsupported});
  *returned = 1;
}

void cublasLtMatmulAlgoCheck(LtHandle *handle, const MatmulDescriptor *descriptor, const Layout *a, const Layout *b,
                             const Layout *c, const Layout *d, const Algorithm *, HeuristicResult *result) {
  checkHandle(handle);
  Matmul valid(descriptor, a, b, c, d);
  required(result, "result");
  *result = {.algorithm = result->algorithm};
}

void cublasLtMatmulAlgoGetIds(LtHandle *handle, ComputeType compute, DataType scale, DataType a, DataType b, DataType c,
                              DataType d, int requested, int *ids, int *returned) {
  checkHandle(handle);
  required(returned, "returnAlgoCount") = 0;
  requireAtLeast("requestedAlgoCount", requested, 1);
  checkAlgorithmTypes(compute, scale, a, b, c, d);
  required(ids, "algoIdsArray") = 0;
  *returned = 1;
}

void cublasLtMatmulAlgoInit(LtHandle *handle, ComputeType compute, DataType scale, DataType a, DataType b, DataType c,
                            DataType d, int id, Algorithm *algorithm) {
  checkHandle(handle);
  required(algorithm, "algo") = {};
  checkAlgorithmTypes(compute, scale, a, b, c, d);
  if (id != 0)
    unsupported("algorithm " + std::to_string(id));
}

void cublasLtMatrixTransform(LtHandle *handle, const TransformDescriptor *given, const void *alpha, const void *a,
                             const Layout *aLayout, const void *beta, const void *b, const Layout *bLayout, void *c,
                             const Layout *cLayout, Stream stream) {
  checkHandle(handle);
  const TransformDescriptor &descriptor = required(given, "transformDesc");
  if (descriptor.pointerMode != PointerMode::Host && descriptor.pointerMode != PointerMode::Device)
    unsupported("a vector of factors");
  bool onDevice = descriptor.pointerMode == PointerMode::Device;
  Shaped result(cLayout, c, Operation::None, "C");
  Combine job{result.rows, result.columns, result.batches, {}, {}, result.matrix};
  if (a) {
    job.a = Shaped(aLayout, a, descriptor.transa, "A").as(job.rows, job.columns, job.batches, "op(A)");
    job.alpha = factorAt(alpha, descriptor.scale, onDevice, "alpha");
  }
  if (b) {
    job.b = Shaped(bLayout, b, descriptor.transb, "B").as(job.rows, job.columns, job.batches, "op(B)");
    job.beta = factorAt(beta, descriptor.scale, onDevice, "beta");
  }
  for (DataType type : {job.a.type, job.b.type, job.d.type})
    if (!isFloating(type))
      unsupported("a transform of " + nameOf(type));
  runCombine(job, stream);
}

} // namespace ptx2amd::blas
