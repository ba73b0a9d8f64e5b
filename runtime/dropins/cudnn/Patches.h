// Where a convolution's windows lie in its input. The tensors' axes are as in Convolution.
#pragma once

#include "Convolution.h"

namespace ptx2amd::dnn {

class Patches {
public:
  Patches(const Tensor &x, const Tensor &w, const Tensor &y, const Windows &windows);

  /// Writes the windows of some pixels as the rows of a matrix, with the groups side by side.
  void unfold(Work &work, void *to, bool channelsLast, Index firstPixel, Index pixels) const;
  /// Of the product, it fills in only B.
  Convolve inPlace() const;

private:
  Walk walk(const Tensor &source, Index Window::*step, Index unit, const std::vector<int> &order,
            const Tensor &beside = {}) const;

  const Tensor &x, &y;
  const Windows &windows;
  Tensor origins, taps; ///< As x, with the pixels of y or the filter's taps in place of space.
};

/// Whether its channels are contiguous, and aligned to 16 bytes in every pixel.
bool movesInChunks(const Tensor &x);

} // namespace ptx2amd::dnn
