// Convolution and its two gradients, for both APIs.
#pragma once

#include "Work.h"

#include <array>

namespace ptx2amd::dnn {

/// Along one axis of space, tap t of result i reads the input at i stride + t dilation - padding.
struct Window {
  Index padding = 0, stride = 1, dilation = 1;
};

using Windows = std::array<Window, 3>;

/// Numbered as cudnnConvolutionMode_t.
enum class ConvolutionMode : int { Convolution, CrossCorrelation };

/// What a caller says of a convolution, with an entry for each of its axes of space.
struct Geometry {
  std::vector<Window> windows;
  std::vector<Index> paddingAfter;
  ConvolutionMode mode = ConvolutionMode::CrossCorrelation;

  void check() const;
  std::vector<Index> resultSizes(const Tensor &x, const Tensor &w) const;
  void checkSizes(const Tensor &x, const Tensor &w, const Tensor &y) const;
};

/// Which tensor is computed from the other two.
enum class Pass { Forward, BackwardData, BackwardFilter };

class Convolution {
public:
  /// Fails if the shapes disagree. There are as many groups as x has channels for each of w's.
  Convolution(Pass pass, const Geometry &geometry, const Tensor &x, const Tensor &w, const Tensor &y, Blend blend);

  void operator()(Work &work) const;

private:
  void backwardData(Work &work) const;

  Pass pass;
  /// The axes of x and y are group, image, three of space, and channel. Those of w are group, y's channel, x's
  /// channel, and three of space.
  Tensor x, w, y;
  Windows windows;
  Blend blend;
};

} // namespace ptx2amd::dnn
