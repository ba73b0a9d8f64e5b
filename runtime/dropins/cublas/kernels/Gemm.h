// The products on the vector units. The benchmark builds these natively too.
#pragma once

#include "VectorGemm.h"

namespace ptx2amd::blas {

template <typename T, Tiling Shape> DEVICE void plainVectorGemm(const Gemm &gemm) {
  Corner corner(gemm, Shape);
  SliceLoader<T, Shape> b(View(gemm.b.transposed(), BLOCK_INDEX(z)), corner.column, gemm.n);
  vectorGemm<T, Shape>(gemm, corner, b);
}

KERNEL(largeTiling.threads) gemm_f32_large(Gemm gemm) { plainVectorGemm<float, largeTiling>(gemm); }
KERNEL(smallTiling.threads) gemm_f32_small(Gemm gemm) { plainVectorGemm<float, smallTiling>(gemm); }
KERNEL(mediumTiling.threads) gemm_f64(Gemm gemm) { plainVectorGemm<double, mediumTiling>(gemm); }

} // namespace ptx2amd::blas
