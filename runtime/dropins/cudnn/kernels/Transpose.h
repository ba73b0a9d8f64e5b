// A copy between layouts, by way of shared memory so that both its reads and its writes are of neighbours.
#pragma once

#include "Access.h"

namespace ptx2amd::dnn {

template <typename Bits> DEVICE void transposeTile(const Transpose &job, void *memory, Index *places) {
  constexpr unsigned side = Transpose::side, step = blockThreads / side;
  auto *tile = (Bits(*)[side + 1]) memory;
  unsigned across = (job.columns - 1) / side + 1, block = BLOCK_INDEX(x), thread = THREAD_INDEX;
  unsigned firstRow = block / across * side, firstColumn = block % across * side, own = thread % side;
  unsigned rows = __builtin_elementwise_min(job.rows.count - firstRow, side);
  unsigned columns = __builtin_elementwise_min(job.columns - firstColumn, side);

  // What lies beyond an edge repeats the edge.
  Offsets at = locate(job.rows, firstRow + __builtin_elementwise_min(own, rows - 1));
  if (thread < side)
    places[own] = at[1];
  Global<Bits> *from = typed<Bits>(job.from.data) + at[0] + firstColumn * job.fromStride;
  Bits held[side / step];
#pragma unroll
  for (unsigned i = 0; i < side / step; ++i)
    held[i] = from[__builtin_elementwise_min(thread / side + i * step, columns - 1) * job.fromStride];
#pragma unroll
  for (unsigned i = 0; i < side / step; ++i)
    tile[own][thread / side + i * step] = held[i];
  BARRIER();
  Global<Bits> *to = typed<Bits>(job.to.data) + (firstColumn + own) * job.toStride;
  if (own < columns)
#pragma unroll 1
    for (unsigned row = thread / side; row < rows; row += step)
      to[places[row]] = tile[row][own];
}

KERNEL(blockThreads) transpose(Transpose job) {
  static SHARED int tile[Transpose::side * (Transpose::side + 1)];
  static SHARED Index places[Transpose::side];
  if (blas::elementBytes(job.to.type) == 2)
    transposeTile<short>(job, tile, places);
  else
    transposeTile<int>(job, tile, places);
}

} // namespace ptx2amd::dnn
