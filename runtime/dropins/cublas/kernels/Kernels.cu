// The one module that both libraries load.
#include "Convert.h"
#include "Gemm.h"
#include "MatrixGemm.h"
#include "Vectors.h"

namespace ptx2amd::blas {

template <typename Element, Tiling Shape, Contiguous OfA, Contiguous OfB>
DEVICE void plainMatrixGemm(const Gemm &gemm) {
  Corner corner(gemm, Shape);
  ChunkLoader<Element, Shape.columns, Shape.threads, OfB> b(View(gemm.b.transposed(), BLOCK_INDEX(z)), corner.column,
                                                            gemm.n);
  matrixGemm<Element, Shape, OfA>(gemm, corner, b);
}

// A loop that chose the layouts as it ran would wait for its loads at each join, so each pair has a kernel.
#define GEMM(type, Element, size, a, b)                                                                                \
  KERNEL(size##MatrixTiling.threads) gemm_##type##_##size##_##a##b(Gemm gemm) {                                        \
    plainMatrixGemm<Element, size##MatrixTiling, Contiguous::a, Contiguous::b>(gemm);                                  \
  }
#define GEMMS(type, Element, size)                                                                                     \
  GEMM(type, Element, size, Rows, Rows)                                                                                \
  GEMM(type, Element, size, Rows, Columns)                                                                             \
  GEMM(type, Element, size, Columns, Rows)                                                                             \
  GEMM(type, Element, size, Columns, Columns)
GEMMS(f16, _Float16, small)
GEMMS(f16, _Float16, large)
GEMMS(bf16, __bf16, small)
GEMMS(bf16, __bf16, large)
GEMM(i8, signed char, small, Rows, Rows)
GEMM(f16, _Float16, small, Any, Any)
GEMM(bf16, __bf16, small, Any, Any)
GEMM(i8, signed char, small, Any, Any)

} // namespace ptx2amd::blas
