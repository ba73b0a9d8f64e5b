// GEMM on the matrix units. The block's warps lie in two rows over its tile of D, and each takes a square.
#pragma once

#include "Chunks.h"

namespace ptx2amd::blas {

/// Sixteen rows of two chunks: an A operand, or the B operands of two instructions interleaved.
template <int Rows> DEVICE Chunk loadFragment(ChunkSlice<Rows> &slice, unsigned row, unsigned chunk) {
  unsigned lane = THREAD_INDEX % 32u, w0, w1, w2, w3;
  // The slice's pattern repeats after 32 rows, so what lies beyond those is a constant offset.
  Chunk *own = &slice.at(row % 32 + lane % 16, chunk + lane / 16) + row / 32 * 32;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(w0), "=r"(w1), "=r"(w2), "=r"(w3)
               : "r"(unsigned(Index((Chunk __attribute__((address_space(3))) *)own)))
               : "memory");
  return {w0, w1, w2, w3};
}

#define MULTIPLY(Element, Sum, constraint, suffix)                                                                     \
  DEVICE void multiply(Element, Sum(&d)[4], Chunk a, unsigned b0, unsigned b1) {                                       \
    asm volatile("mma.sync.aligned." suffix " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"         \
                 : constraint(d[0]), constraint(d[1]), constraint(d[2]), constraint(d[3])                              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                                      \
  }
MULTIPLY(_Float16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MULTIPLY(__bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
MULTIPLY(signed char, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
#undef MULTIPLY

/// D is f32, or else `Stored`, which is scaled as `Sum`.
template <typename Element> struct Results {
  using Sum = float;
  using Stored = Element;
};
template <> struct Results<signed char> {
  using Sum = int;
  using Stored = int;
};

/// Eight columns of a warp's square, on their way to D.
template <typename Sum, int Side> struct Stage {
  static constexpr int width = 8;

  template <typename Scale, typename Stored, typename Columns>
  DEVICE void write(const Gemm &gemm, int firstRow, int firstColumn, const Columns &columns) const {
    Output<Scale> output(gemm, BLOCK_INDEX(z));
#pragma unroll 1
    for (unsigned run = THREAD_INDEX % 32u; run < width * Side / 4; run += 32) {
      // Neighbouring lanes follow whichever direction is contiguous.
      bool down = gemm.d.rowStride == 1;
      int row = (down ? run % (Side / 4) : run / width) * 4, column = down ? run / (Side / 4) : run % width;
      if (firstColumn + column < gemm.n)
        output.template writeRun<Stored>(firstRow + row, gemm.m, columns.placeOf(firstColumn + column),
                                         __builtin_convertvector(*(Run<Sum> *)&sums[column][row], Run<Scale>));
    }
  }

  alignas(16) Sum sums[width][Side + 4];
};

/// `b` loads the tile's columns, as a ChunkLoader does.
template <typename Element, Tiling Shape, Contiguous OfA, typename Columns>
DEVICE void matrixGemm(const Gemm &gemm, Corner corner, Columns &b) {
  using Sum = Results<Element>::Sum;
  constexpr int side = Shape.rows / 2, across = side / 16, depth = sliceDepth<Element>;
  static_assert(Shape.columns / side * 64 == Shape.threads);
  static SHARED union {
    struct {
      ChunkSlice<Shape.rows> a;
      ChunkSlice<Shape.columns> b;
    } slices;
    Stage<Sum, side> stages[Shape.threads / 32];
  } shared;

  ChunkLoader<Element, Shape.rows, Shape.threads, OfA> a(View(gemm.a, BLOCK_INDEX(z)), corner.row, gemm.m);
  unsigned warp = THREAD_INDEX / 32u, lane = THREAD_INDEX % 32u;
  unsigned row = warp % 2 * side, column = warp / 2 * side;

  Sum sums[2 * across][across][4] = {};
  int left = valueOf<float>(gemm.alpha) == 0 ? 0 : gemm.k;
  if (left > 0) {
    a.begin(shared.slices.a, left);
    b.begin(shared.slices.b, left);
  }
  // Each slice is in flight while the one before it is multiplied.
  while (left > 0) {
    BARRIER();
    left -= depth;
    if (left > 0) {
      a.fetch(left);
      b.fetch(left);
    }
#pragma unroll
    for (int chunk = 0; chunk < chunksPerRow; chunk += 2) {
      Chunk x[across], y[across];
#pragma unroll
      for (int i = 0; i < across; ++i) {
        x[i] = loadFragment(shared.slices.a, row + 16 * i, chunk);
        y[i] = loadFragment(shared.slices.b, column + 16 * i, chunk);
      }
#pragma unroll
      for (int j = 0; j < 2 * across; ++j)
#pragma unroll
        for (int i = 0; i < across; ++i)
          multiply(Element(), sums[j][i], x[i], y[j / 2][j % 2], y[j / 2][j % 2 + 2]);
    }
    BARRIER();
    if (left <= 0)
      break;
    a.deposit(shared.slices.a, left);
    b.deposit(shared.slices.b, left);
  }

  b.placeColumns();
  auto &stage = shared.stages[warp];
#pragma unroll 1
  for (int round = 0; round < 2 * across; ++round) {
#pragma unroll
    for (int j = 0; j < 2 * across; ++j)
      if (j == round)
#pragma unroll
        for (int i = 0; i < 4 * across; ++i)
          stage.sums[lane % 4 * 2 + i % 2][i / 2 * 8 + lane / 4] = sums[j][i / 4][i % 4];
    __nvvm_bar_warp_sync(-1);
    int firstRow = corner.row + row, firstColumn = corner.column + column + round * stage.width;
    if (gemm.d.type == DataType::F32)
      stage.template write<float, float>(gemm, firstRow, firstColumn, b);
    else
      stage.template write<Sum, typename Results<Element>::Stored>(gemm, firstRow, firstColumn, b);
    __nvvm_bar_warp_sync(-1);
  }
}

} // namespace ptx2amd::blas
