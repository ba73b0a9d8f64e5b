// Convolution as one of cuBLAS's products, whose B is read straight from the pixels' windows.
#pragma once

#include "Access.h"
#include "cublas/kernels/MatrixGemm.h"
#include "cublas/kernels/VectorGemm.h"

namespace ptx2amd::dnn {

/// Loads a tile's columns, which are pixels. A slice of k is some neighbouring channels under one tap.
template <typename Element, blas::Tiling Shape> class WindowLoader {
public:
  DEVICE WindowLoader(const Convolve &job, int firstPixel) : job(job), firstPixel(firstPixel) {
    if (THREAD_INDEX < Shape.columns) {
      Offsets at = ownPixel();
      table().offsets[THREAD_INDEX] = at[0];
      for (int axis = 0; axis < 3; ++axis)
        table().origins[axis][THREAD_INDEX] = int(at[axis + 1]) - job.padding[axis];
    }
    BARRIER();
  }

  DEVICE void begin(blas::ChunkSlice<Shape.columns> &slice, int k) {
    fetch(k);
    deposit(slice, k);
  }

  DEVICE void fetch(int) {
    if (channel == 0)
      enterTap();
#pragma unroll
    for (int i = 0; i < Share::count; ++i) {
      held[i] = {};
      if (sources[i])
        held[i] = *(Global<blas::Chunk> *)(sources[i] + channel);
    }
    channel += blas::sliceDepth<Element>;
    if (channel == job.channels)
      channel = 0;
  }

  DEVICE void deposit(blas::ChunkSlice<Shape.columns> &slice, int) const {
#pragma unroll
    for (int i = 0; i < Share::count; ++i)
      slice.at(Share::row(i), Share::chunk()) = held[i];
  }

  DEVICE void deposit(blas::Slice<float, Shape.columns> &slice) const {
#pragma unroll
    for (int i = 0; i < Share::count * 4; ++i)
      slice[Share::chunk() * 4 + i % 4][Share::row(i / 4)] = __builtin_bit_cast(float, unsigned(held[i / 4][i % 4]));
  }

  DEVICE void placeColumns() const {
    BARRIER();
    if (THREAD_INDEX < Shape.columns)
      table().offsets[THREAD_INDEX] = ownPixel()[4];
    BARRIER();
  }
  DEVICE Index placeOf(int pixel) const { return table().offsets[pixel - firstPixel]; }

private:
  using Share = blas::RowShare<Shape.columns, Shape.threads>;

  /// For each pixel, where its window begins in x, and later where it lies in y.
  struct Table {
    Index offsets[Shape.columns];
    int origins[3][Shape.columns];
  };

  DEVICE static Table &table() {
    static SHARED Table table;
    return table;
  }

  /// Pixels beyond the edge give results that are not stored, so any will do for them.
  DEVICE Offsets ownPixel() const {
    return locate(job.pixels, firstPixel + THREAD_INDEX < job.product.n ? firstPixel + THREAD_INDEX : 0);
  }

  DEVICE void enterTap() {
    Offsets at = locate(job.taps, tap++);
    Global<Element> *x = &blas::View(job.product.b, BLOCK_INDEX(z)).at<Element>(0, 0) + at[0];
#pragma unroll
    for (int i = 0; i < Share::count; ++i) {
      bool isInside = true;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis)
        isInside &= unsigned(table().origins[axis][Share::row(i)] + int(at[axis + 1])) < job.extents[axis];
      Index offset = table().offsets[Share::row(i)] + Share::chunk() * (sizeof(blas::Chunk) / sizeof(Element));
      sources[i] = isInside ? x + offset : nullptr;
    }
  }

  const Convolve &job;
  int firstPixel, tap = 0, channel = 0;
  Global<Element> *sources[Share::count]; ///< Null in the padding.
  blas::Chunk held[Share::count];
};

template <typename Element, blas::Tiling Shape> DEVICE void convolve(const Convolve &job) {
  blas::Corner corner(job.product, Shape);
  WindowLoader<Element, Shape> pixels(job, corner.column);
  if constexpr (sizeof(Element) == 4)
    blas::vectorGemm<Element, Shape>(job.product, corner, pixels);
  else
    blas::matrixGemm<Element, Shape, blas::Contiguous::Rows>(job.product, corner, pixels);
}

#define CONVOLVE(name, Element, shape)                                                                                 \
  KERNEL(blas::shape.threads) convolve_##name(Convolve job) { convolve<Element, blas::shape>(job); }
CONVOLVE(f32_small, float, smallTiling)
CONVOLVE(f32_large, float, largeTiling)
CONVOLVE(f16_small, _Float16, smallMatrixTiling)
CONVOLVE(f16_large, _Float16, largeMatrixTiling)
CONVOLVE(bf16_small, __bf16, smallMatrixTiling)
CONVOLVE(bf16_large, __bf16, largeMatrixTiling)
#undef CONVOLVE

} // namespace ptx2amd::dnn
