// C = A * B with CUTLASS's warp-specialised sm_90a kernel: one warp fetches tiles through tensor maps, and a warpgroup
// multiplies them with wgmma. A is row-major, B column-major, and C row-major. The program checks its own result.
// The headers come with `pip install nvidia-cutlass`, in cutlass_library/source/include.
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include <cstdio>

using namespace cute;
using Half = cutlass::half_t;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using TileShape = Shape<_64, _64, _64>;
// With -DCLUSTER_BLOCKS=2, two blocks share each tile of B by multicast.
#ifndef CLUSTER_BLOCKS
#define CLUSTER_BLOCKS 1
#endif
using Cluster = Shape<Int<CLUSTER_BLOCKS>, _1, _1>;
using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, TileShape, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, void,
    RowMajor, 4, float, RowMajor, 4, cutlass::epilogue::TmaWarpSpecialized>::CollectiveOp;
using MainLoop =
    cutlass::gemm::collective::CollectiveBuilder<Sm90, OpClassTensorOp, Half, RowMajor, 8, Half, ColumnMajor, 8, float,
                                                 TileShape, Cluster, cutlass::gemm::collective::StageCount<2>,
                                                 cutlass::gemm::KernelTmaWarpSpecialized>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, MainLoop, Epilogue>>;

template <typename T> T *managed(int count) {
  T *data = nullptr;
  cudaMallocManaged(&data, count * sizeof(T));
  return data;
}

int main() {
  constexpr int m = 150, n = 104, k = 328;
  Half *a = managed<Half>(m * k), *b = managed<Half>(n * k);
  float *c = managed<float>(m * n);
  for (int i = 0; i < m * k; ++i)
    a[i] = Half(rand() % 7 - 3);
  for (int i = 0; i < n * k; ++i)
    b[i] = Half(rand() % 7 - 3);

  auto rows = [](int64_t length) { return make_stride(length, _1{}, int64_t{0}); };
  Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                            {m, n, k},
                            {a, rows(k), b, rows(k)},
                            {{1, 0}, nullptr, rows(n), c, rows(n)}};
  if (Gemm()(arguments) != cutlass::Status::kSuccess || cudaDeviceSynchronize() != cudaSuccess) {
    std::puts("the kernel did not run");
    return 1;
  }

  int wrong = 0;
  for (int i = 0; i < m * n; ++i) {
    float sum = 0;
    for (int term = 0; term < k; ++term)
      sum += float(a[i / n * k + term]) * float(b[i % n * k + term]);
    wrong += c[i] != sum;
  }
  std::printf("%d of %d elements are wrong\n", wrong, m * n);
  return wrong != 0;
}
