#include "Patches.h"

namespace ptx2amd::dnn {
namespace {

constexpr Index chunkBytes = 16;

/// How many neighbouring channels a thread can move as one.
Index channelsPerUnit(const Tensor &x) {
  if (x.axes[5].stride != 1)
    return 1;
  Index bytes = elementBytes(x.type), bits = chunkBytes / bytes | uintptr_t(x.data) / bytes | x.size(5);
  for (int i = 0; i < 5; ++i)
    bits |= x.size(i) > 1 ? x.axes[i].stride : 0;
  return bits & -bits;
}

template <typename Job> void setBounds(Job &job, const Tensor &x, const Windows &windows) {
  for (int i = 0; i < 3; ++i) {
    job.extents[i] = x.size(i + 2);
    job.padding[i] = windows[i].padding;
  }
}

} // namespace

Patches::Patches(const Tensor &x, const Tensor &w, const Tensor &y, const Windows &windows)
    : x(x), y(y), windows(windows), origins(x), taps(x) {
  for (int i = 0; i < 3; ++i) {
    Index stride = x.size(i + 2) > 1 ? x.axes[i + 2].stride : 0;
    origins.axes[i + 2] = {y.size(i + 2), stride * windows[i].stride};
    taps.axes[i + 2] = {w.size(i + 3), stride * windows[i].dilation};
    origins.data = advanced(origins, -stride * windows[i].padding).data;
  }
}

Walk Patches::walk(const Tensor &source, Index Window::*step, Index unit, const std::vector<int> &order,
                   const Tensor &beside) const {
  Tensor inUnits = source;
  inUnits.axes[5] = {source.size(5) / unit, source.axes[5].stride * unit};
  for (Axis &axis : inUnits.axes)
    axis.stride /= unit;
  auto along = [&](int i) { return inUnits.coordinate(i + 2, windows[i].*step); };
  return walkOver({inUnits, along(0), along(1), along(2), beside}, order);
}

void Patches::unfold(Work &work, void *to, bool channelsLast, Index firstPixel, Index pixels) const {
  Index unit = channelsLast ? channelsPerUnit(x) : 1;
  Unfold job{origins.data, to, int(unit * elementBytes(x.type)), unsigned(firstPixel), unsigned(pixels)};
  setBounds(job, x, windows);
  job.pixels = walk(origins, &Window::stride, unit, {1, 2, 3, 4});
  job.columns =
      walk(taps, &Window::dilation, unit, channelsLast ? std::vector{0, 2, 3, 4, 5} : std::vector{0, 5, 2, 3, 4});
  work.launch("unfold", {blocksFor(pixels, Unfold::tileRows) * blocksFor(job.columns.count, Unfold::tileColumns)},
              &job);
}

Convolve Patches::inPlace() const {
  Convolve job{.channels = int(x.size(5))};
  job.product.b = {.data = origins.data, .type = x.type, .batchStride = x.axes[0].stride};
  setBounds(job, x, windows);
  job.pixels = walk(origins, &Window::stride, 1, {1, 2, 3, 4}, y);
  job.taps = walk(taps, &Window::dilation, 1, {2, 3, 4});
  return job;
}

bool movesInChunks(const Tensor &x) { return channelsPerUnit(x) * elementBytes(x.type) == chunkBytes; }

} // namespace ptx2amd::dnn
