// What the host passes to the kernels.
#pragma once

#include "cublas/kernels/Arguments.h"

namespace ptx2amd::dnn {

using blas::DataType;
using blas::Index;

inline constexpr int blockThreads = 256, maxRank = 8;

struct Buffer {
  void *data = nullptr;
  DataType type = DataType::F32;
};

/// A result becomes alpha times the new value, plus beta times the old one. If beta is zero, that is not read.
struct Blend {
  double alpha = 1, beta = 0;
};

/// Divides numbers below 2^31 by multiplying (Granlund and Montgomery, 1994).
struct Divisor {
  unsigned value, multiplier, shift;
};

/// Numbers the positions of a shape, and gives each one's offset in several operands. The first axis runs fastest.
struct Walk {
  static constexpr int operands = 6;
  int rank;
  unsigned count;
  struct {
    Divisor size;
    Index strides[operands];
  } axes[maxRank];
};

/// Numbered as cudnnActivationMode_t.
enum class Function : int { Sigmoid, Relu, Tanh, ClippedRelu, Elu, Identity, Swish };

struct Activation {
  Function function = Function::Identity;
  int propagatesNan = 0;
  double coefficient = 0, swishBeta = 1;
};

enum class Formula : int {
  Sum,       ///< activation(a + factor b + c)
  Normalize, ///< activation((a - b[0]) b[1] + b[2] + c b[3])
  Gradient,  ///< a times the activation's slope, where its input was b and its result c
};

/// Element by element. Without data, a is the constant, and b and c are zero. The walk is over result, a, b and c.
struct Map {
  Formula formula = Formula::Sum;
  Activation activation;
  double factor = 1, constant = 0;
  Blend blend;
  Buffer result, a, b, c;
  Walk walk;
};

/// A copy from a tensor whose rows are near each other, to one whose columns are. The walk is over both.
struct Transpose {
  static constexpr int side = 64;
  Buffer from, to;
  unsigned columns;
  Index fromStride, toStride; ///< Between columns.
  Walk rows;
};

/// Writes the window of each pixel as a row of a matrix. Both walks are over the source, and its three coordinates.
struct Unfold {
  static constexpr int tileRows = 128, tileColumns = 32;
  void *from, *to;
  int unitBytes; ///< What a thread moves at once. Offsets count these.
  unsigned firstPixel, rows, extents[3];
  int padding[3];
  Walk pixels, columns;
};

/// A product of the filter and the windows of B's pixels. The walks are over x and its three coordinates, and that of
/// the pixels also over y, in place of D's columns.
struct Convolve {
  static constexpr int sliceBytes = 64; ///< A pixel's channels are contiguous, and fill a number of these.
  blas::Gemm product;
  int channels, padding[3];
  unsigned extents[3];
  Walk pixels, taps;
};

/// A tensor as rows, each of which a part of a block works on together.
struct Rows {
  Walk rows, elements;
  unsigned perBlock;
  bool areInterleaved; ///< Neighbouring threads take different rows.
};

/// Over a part of a channel, the sums of u, u², dy and dy u, where u is x less the shift.
struct Moments {
  double shift, sums[4];
};

/// The walks are over x, dy and the channel's number. Each block along y sums a part.
struct Measure {
  Buffer x, dy;
  Moments *moments;
  unsigned parts;
  Rows shape;
};

enum class Phase : int { Inference, Training, Backward };

/// From each channel's moments to its statistics, its gradients, and four coefficients for Formula::Normalize.
struct Summarize {
  Phase phase;
  unsigned channels, parts;
  double count, epsilon, momentum;
  Moments *moments;
  Buffer scale, bias, runningMean, runningVariance, savedMean, savedInverse, scaleGradient, biasGradient, coefficients;
  Blend gradientBlend;
};

/// The walks are over result, values and dy. With dy, the values are the forward results.
struct Softmax {
  Buffer result, values, dy;
  bool isLogarithmic;
  Blend blend;
  Rows shape;
};

/// A tensor of five axes: image, channel, and three of space.
struct Images {
  Buffer buffer;
  int sizes[5];
  Index strides[5];
};

/// Numbered as cudnnPoolingMode_t.
enum class PoolingMode : int { Max, AverageWithPadding, Average, MaxDeterministic };

constexpr bool takesMax(PoolingMode mode) { return mode == PoolingMode::Max || mode == PoolingMode::MaxDeterministic; }

struct Pooling {
  PoolingMode mode;
  int propagatesNan;
  int window[3], padding[3], stride[3];
};

/// The walk is over the result and its five coordinates. With dy, the result is dx.
struct Pool {
  Pooling pooling;
  Images x, dy;
  Buffer result;
  Blend blend;
  Walk walk;
};

/// Bilinear sampling at the points of a grid. With dy, it adds to dx, which has the type of the arithmetic.
struct Sample {
  Images x, y, dx;
  Buffer grid, gridGradient;
  Blend blend;
};

/// For each pixel, (x, y, 1), where x and y run from -1 to 1.
struct Mesh {
  void *points;
  unsigned rows, columns;
};

/// A block takes one sequence. The tensors are packed, by step, sequence and class.
struct Ctc {
  float *values, *costs, *gradients;
  bool areLogarithms, keepsImpossibleGradients;
  int steps, batch, classes, longestLabel;
  const int *labels, *labelLengths, *inputLengths;
  /// For each sequence, steps + 2 rows with a place for each label and each blank around them.
  float *lattice;
};

struct DropoutKey {
  unsigned long long seed, draw;
};

/// Takes the key for one forward pass, and advances the state.
struct Draw {
  DropoutKey *state, *key;
};

struct Dropout {
  Buffer values;
  unsigned count, layer;
  float probability;
  DropoutKey *key;
};

/// Moves sequences between the caller's layout and ours, which is by step, sequence and element, with zeros as padding.
struct Arrange {
  Buffer theirs, ours;
  unsigned count, batch, width;
  Index stepStride, sequenceStride; ///< In vectors.
  int *lengths, *stepStarts;        ///< Null if all sequences are full, and if the layout is not packed.
  bool isOutput, fillsPadding;
  double padding;
};

/// Numbered as cudnnRNNMode_t.
enum class Cell : int { Relu, Tanh, Lstm, Gru };

constexpr int gatesOf(Cell cell) { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }

/// One step of one layer, for every sequence. One that has ended keeps its state. Bare pointers are to the type of the
/// arithmetic.
struct Step {
  Cell cell;
  int step, batch, hidden, outputs;
  int *lengths;
  void *gates;                  ///< The input's products. The forward step replaces them with the gates' values.
  void *cellBefore, *cellAfter; ///< A GRU keeps the recurrent part of its candidate in the second.
  Buffer before, after;         ///< The hidden state.
  Buffer unprojected;           ///< With a projection, the cell's result, or its gradient, is here.
  void *recurrent;              ///< Forward: the hidden state's products.
  Buffer inputBias, recurrentBias;
  Buffer dy; ///< Backward, with this stride between sequences.
  Index dyStride;
  void *dHidden, *dCell; ///< Backward: updated in place, but for the share that the next product adds.
  Buffer dInputGates, dRecurrentGates;
};

} // namespace ptx2amd::dnn
