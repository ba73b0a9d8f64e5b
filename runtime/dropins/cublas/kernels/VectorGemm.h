// GEMM on the vector units. A block takes a square of D, and walks along k through shared memory.
#pragma once

#include "Elements.h"

namespace ptx2amd::blas {

inline constexpr int vectorDepth = 16;
/// The padding keeps threads that run along k in different banks.
template <typename T, int Rows> using Slice = T[vectorDepth][Rows + 4];

/// Carries one operand's slices from global to shared memory by way of registers.
/// Neighbouring threads follow whichever of the two directions is contiguous.
template <typename T, Tiling Shape> class SliceLoader : public PlainColumns {
  static constexpr int Tile = Shape.rows, Depth = vectorDepth, Threads = Shape.threads;

public:
  DEVICE SliceLoader(const View &matrix, int firstRow, int rows) : rowsLeft(rows - firstRow) {
    bool alongK = matrix.columnStride == 1;
    unsigned thread = THREAD_INDEX;
    row = alongK ? thread / Depth : thread % Tile;
    k = alongK ? thread % Depth : thread / Tile;
    rowStep = alongK ? Threads / Depth : 0;
    kStep = alongK ? 0 : Threads / Tile;
    source = &matrix.at<T>(firstRow + row, k);
    sourceStep = rowStep * matrix.rowStride + kStep * matrix.columnStride;
    sliceStep = Depth * matrix.columnStride;
  }

  DEVICE void fetch(int kLeft) {
    if (rowsLeft >= Tile && kLeft >= Depth) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        held[i] = source[i * sourceStep];
    } else {
#pragma unroll
      for (int i = 0; i < count; ++i)
        held[i] = row + i * rowStep < rowsLeft && k + i * kStep < kLeft ? source[i * sourceStep] : 0;
    }
    source += sliceStep;
  }

  DEVICE void deposit(Slice<T, Tile> &slice) const {
    constexpr int pitch = sizeof slice[0] / sizeof(T);
#pragma unroll
    for (int i = 0; i < count; ++i)
      (&slice[k][row])[i * (kStep * pitch + rowStep)] = held[i];
  }

private:
  static constexpr int count = Tile * Depth / Threads;
  T held[count];
  Global<T> *source;
  Index sourceStep, sliceStep;
  int rowsLeft, row, k, rowStep, kStep;
};

/// A thread computes a square of elements, in runs of four that are spread evenly over the tile. `b` loads the tile's
/// columns, as a SliceLoader does.
template <typename T, Tiling Shape, typename Columns>
DEVICE void vectorGemm(const Gemm &gemm, Corner corner, Columns &b) {
  constexpr int depth = vectorDepth, Tile = Shape.rows, across = Shape.threads == 64 ? 8 : 16, Side = Tile / across;
  static_assert(across * across == Shape.threads && Shape.columns == Tile);
  static SHARED Slice<T, Tile> aSlice, bSlice;

  Output<T> output(gemm, BLOCK_INDEX(z));
  SliceLoader<T, Shape> a(View(gemm.a, BLOCK_INDEX(z)), corner.row, gemm.m);
  int row = unsigned(THREAD_INDEX) % across * 4, column = unsigned(THREAD_INDEX) / across * 4;
  auto offset = [](int i) { return i / 4 * (4 * across) + i % 4; };

  T sums[Side][Side] = {};
  // The first round only fetches. After that, each slice is in flight while the one before it is multiplied.
  for (int left = output.alpha == 0 ? 0 : gemm.k, ready = 0; left > 0 || ready > 0; ready = left, left -= depth) {
    if (left > 0) {
      a.fetch(left);
      b.fetch(left);
    }
#pragma unroll 1
    for (int first = 0; first < depth && first < ready; first += 4)
#pragma unroll
      for (int k = first; k < first + 4; ++k) {
        Run<T> x[Side / 4], y[Side / 4];
#pragma unroll
        for (int i = 0; i < Side; i += 4) {
          x[i / 4] = *(Run<T> *)&aSlice[k][row + offset(i)];
          y[i / 4] = *(Run<T> *)&bSlice[k][column + offset(i)];
        }
#pragma unroll
        for (int i = 0; i < Side * Side; ++i)
          sums[i / Side][i % Side] += x[i % Side / 4][i % 4] * y[i / Side / 4][i / Side % 4];
      }
    if (left <= 0)
      break;
    BARRIER();
    a.deposit(aSlice);
    b.deposit(bSlice);
    BARRIER();
  }

  b.placeColumns();
#pragma unroll
  for (int j = 0; j < Side; ++j)
    if (int n = corner.column + column + offset(j); n < gemm.n)
#pragma unroll
      for (int i = 0; i < Side; i += 4)
        output.template writeRun<T>(corner.row + row + offset(i), gemm.m, b.placeOf(n),
                                    Run<T>{sums[j][i], sums[j][i + 1], sums[j][i + 2], sums[j][i + 3]});
}

} // namespace ptx2amd::blas
