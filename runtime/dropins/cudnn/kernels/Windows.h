// Kernels that look at the surroundings of a pixel.
#pragma once

#include "Access.h"

namespace ptx2amd::dnn {

/// Where a pixel's window begins.
struct Origin {
  Index offset;
  int d, h, w;
};

template <typename Unit>
DEVICE void unfoldColumn(const Unfold &job, const Origin *origins, unsigned firstRow, unsigned column) {
  constexpr unsigned rowStep = blockThreads / Unfold::tileColumns;
  Offsets tap = locate(job.columns, column);
  Global<Unit> *from = typed<Unit>(job.from) + tap[0];
  unsigned row = unsigned(THREAD_INDEX) / Unfold::tileColumns;
  Global<Unit> *to = typed<Unit>(job.to) + Index(firstRow + row) * job.columns.count + column;
  unsigned rows = __builtin_elementwise_min(job.rows - firstRow, unsigned(Unfold::tileRows));
#pragma unroll 1
  for (; row < rows; row += rowStep, to += Index(rowStep) * job.columns.count) {
    Origin origin = origins[row];
    bool isInside = (unsigned(origin.d + tap[1]) < job.extents[0]) && (unsigned(origin.h + tap[2]) < job.extents[1]) &&
                    (unsigned(origin.w + tap[3]) < job.extents[2]);
    *to = isInside ? from[origin.offset] : Unit(0);
  }
}

KERNEL(blockThreads) unfold(Unfold job) {
  static SHARED Origin origins[Unfold::tileRows];
  unsigned across = (job.columns.count - 1) / Unfold::tileColumns + 1, block = BLOCK_INDEX(x), thread = THREAD_INDEX;
  unsigned firstRow = block / across * Unfold::tileRows;
  unsigned column = block % across * Unfold::tileColumns + thread % Unfold::tileColumns;
  if (thread < Unfold::tileRows && firstRow + thread < job.rows) {
    Offsets at = locate(job.pixels, job.firstPixel + firstRow + thread);
    origins[thread] = {at[0], int(at[1]) - job.padding[0], int(at[2]) - job.padding[1], int(at[3]) - job.padding[2]};
  }
  BARRIER();
  if (column >= job.columns.count)
    return;
  if (job.unitBytes == 2)
    unfoldColumn<short>(job, origins, firstRow, column);
  else if (job.unitBytes == 4)
    unfoldColumn<int>(job, origins, firstRow, column);
  else if (job.unitBytes == 8)
    unfoldColumn<long long>(job, origins, firstRow, column);
  else
    unfoldColumn<int __attribute__((ext_vector_type(4)))>(job, origins, firstRow, column);
}

/// A box of pixels.
struct Box {
  DEVICE void limit(int axis, int from, int to, int size) {
    first[axis] = __builtin_elementwise_max(from, 0);
    end[axis] = __builtin_elementwise_min(to, size);
  }
  DEVICE int volume() const { return (end[0] - first[0]) * (end[1] - first[1]) * (end[2] - first[2]); }
  template <typename Visit> DEVICE void forEach(Visit visit) const {
#pragma unroll 1
    for (int d = first[0]; d < end[0]; ++d)
#pragma unroll 1
      for (int h = first[1]; h < end[1]; ++h)
#pragma unroll 1
        for (int w = first[2]; w < end[2]; ++w)
          visit(d, h, w);
  }

  int first[3], end[3];
};

/// The inputs of one result of pooling.
template <typename T> struct PoolingWindow : Box {
  DEVICE PoolingWindow(const Pool &job, const int (&pixel)[3]) : job(job), pooling(job.pooling) {
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      int from = pixel[i] * pooling.stride[i] - pooling.padding[i];
      limit(i, from, from + pooling.window[i], job.x.sizes[i + 2]);
    }
  }

  DEVICE T divisor() const {
    const int *window = pooling.window;
    return T(pooling.mode == PoolingMode::Average ? volume() : window[0] * window[1] * window[2]);
  }

  /// Finds the sum, and the first of the largest.
  DEVICE void scan(Index image, Index channel) {
    forEach([&](int d, int h, int w) __attribute__((always_inline)) {
      Index at = offsetIn(job.x, image, channel, d, h, w);
      T value = load<T>(job.x.buffer, at);
      sum += value;
      if (value != value ? pooling.propagatesNan && largest == largest : value > largest || largestAt < 0) {
        largest = value;
        largestAt = at;
      }
    });
  }

  const Pool &job;
  const Pooling &pooling;
  T sum = 0, largest = -infinity<T>;
  Index largestAt = -1;
};

/// Each input gathers from the windows that hold it, so no two threads write one place.
template <typename T> DEVICE T poolingGradient(const Pool &job, Offsets at) {
  const Pooling &pooling = job.pooling;
  Box results;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    unsigned padded = at[i + 3] + pooling.padding[i], window = pooling.window[i], stride = pooling.stride[i];
    results.limit(i, padded < window ? 0 : (padded - window) / stride + 1, padded / stride + 1, job.dy.sizes[i + 2]);
  }
  Index own = offsetIn(job.x, at[1], at[2], at[3], at[4], at[5]);
  T sum = 0;
  results.forEach([&](int d, int h, int w) __attribute__((always_inline)) {
    PoolingWindow<T> window(job, {d, h, w});
    T dy = load<T>(job.dy.buffer, offsetIn(job.dy, at[1], at[2], d, h, w));
    if (takesMax(job.pooling.mode))
      window.scan(at[1], at[2]);
    sum += !takesMax(job.pooling.mode) ? dy / window.divisor() : window.largestAt == own ? dy : 0;
  });
  return sum;
}

template <typename T> DEVICE void pool(const Pool &job) {
  if (threadNumber() >= job.walk.count)
    return;
  Offsets at = locate(job.walk, threadNumber());
  T value;
  if (job.dy.buffer.data) {
    value = poolingGradient<T>(job, at);
  } else {
    PoolingWindow<T> window(job, {int(at[3]), int(at[4]), int(at[5])});
    window.scan(at[1], at[2]);
    value = takesMax(job.pooling.mode) ? window.largest : window.sum / window.divisor();
  }
  store(job.result, at[0], value, job.blend);
}
KERNELS(pool, Pool)

/// A thread takes one point of the grid, in every channel.
template <typename T> DEVICE void sample(const Sample &job) {
  const Images &x = job.x, &y = job.y;
  unsigned point = threadNumber(), columns = y.sizes[4], rows = y.sizes[3];
  unsigned image = point / columns / rows, row = point / columns % rows, column = point % columns;
  if (image >= unsigned(y.sizes[0]))
    return;
  T halfWidth = T(x.sizes[4] - 1) / 2, halfHeight = T(x.sizes[3] - 1) / 2;
  T u = (load<T>(job.grid, 2ll * point) + 1) * halfWidth, v = (load<T>(job.grid, 2ll * point + 1) + 1) * halfHeight;
  T left = __builtin_elementwise_floor(u), top = __builtin_elementwise_floor(v), du = 0, dv = 0;
#pragma unroll 1
  for (int channel = 0; channel < y.sizes[1]; ++channel) {
    Index at = offsetIn(y, image, channel, 0, row, column);
    T dy = job.dx.buffer.data ? load<T>(y.buffer, at) : 0, sum = 0;
#pragma unroll 1
    for (int corner = 0; corner < 4; ++corner) {
      T w = left + corner % 2, h = top + corner / 2;
      if (!(w >= 0 && w < x.sizes[4] && h >= 0 && h < x.sizes[3]))
        continue;
      T across = corner % 2 ? u - left : 1 - (u - left), down = corner / 2 ? v - top : 1 - (v - top);
      T value = load<T>(x.buffer, offsetIn(x, image, channel, 0, int(h), int(w)));
      sum += value * across * down;
      du += (corner % 2 ? dy : -dy) * value * down;
      dv += (corner / 2 ? dy : -dy) * value * across;
      if (job.dx.buffer.data)
        __atomic_fetch_add((T *)job.dx.buffer.data + offsetIn(job.dx, image, channel, 0, int(h), int(w)),
                           dy * across * down, __ATOMIC_RELAXED);
    }
    if (!job.dx.buffer.data)
      store(y.buffer, at, sum, job.blend);
  }
  if (job.dx.buffer.data) {
    store(job.gridGradient, 2ll * point, du * halfWidth, job.blend);
    store(job.gridGradient, 2ll * point + 1, dv * halfHeight, job.blend);
  }
}
KERNELS(sample, Sample)

template <typename T> DEVICE void mesh(const Mesh &job) {
  unsigned pixel = threadNumber();
  if (pixel >= job.rows * job.columns)
    return;
  auto spread = [](Index at, Index size) { return size == 1 ? T(-1) : T(2 * at - (size - 1)) / T(size - 1); };
  Global<T> *point = typed<T>(job.points) + 3ll * pixel;
  point[0] = spread(pixel % job.columns, job.columns);
  point[1] = spread(pixel / job.columns, job.rows);
  point[2] = 1;
}
KERNELS(mesh, Mesh)

} // namespace ptx2amd::dnn
