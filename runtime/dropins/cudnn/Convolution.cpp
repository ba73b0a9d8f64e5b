// A convolution is a product of the filter and the pixels' windows, which are read in place or else unfolded first.
#include "Convolution.h"

#include "Patches.h"

#include <algorithm>

namespace ptx2amd::dnn {
namespace {

using blas::Matrix;

/// The most that is unfolded at once.
constexpr Index unfoldedBytes = 64 << 20;

// Every operand of a product has six axes: the group, four that make a row number, and the column.
const std::vector<int> byRows{0, 1, 2, 3, 4, 5}, byColumns{0, 5, 1, 2, 3, 4};

std::optional<Matrix> asMatrix(const Tensor &tensor) {
  std::optional<Axis> rows = tensor.merged(1, 5);
  if (!rows)
    return {};
  // rocBLAS wants one stride of 1, and the other beyond it, even where an axis has a single position.
  Axis columns = tensor.axes[5];
  if (columns.size == 1)
    columns.stride = rows->stride == 1 ? rows->size : 1;
  if (rows->size == 1)
    rows->stride = columns.stride == 1 ? columns.size : 1;
  if (rows->stride != 1 && columns.stride != 1)
    return {};
  return Matrix{.data = tensor.data,
                .type = tensor.type,
                .rowStride = rows->stride,
                .columnStride = columns.stride,
                .batchStride = tensor.axes[0].stride};
}

Matrix fromRow(Matrix matrix, Index row) {
  matrix.data = advanced({matrix.data, matrix.type}, row * matrix.rowStride).data;
  return matrix;
}

/// The tensor itself if it can be, and else a copy.
Matrix readable(Work &work, const Tensor &tensor) {
  if (auto matrix = asMatrix(tensor))
    return *matrix;
  Tensor copy = work.takeLike(tensor, tensor.type, byColumns);
  work.copy(copy, tensor);
  return *asMatrix(copy);
}

/// Has `compute` write a matrix of unrounded sums, and blends that into the result.
void writeByWayOfCopy(Work &work, const Tensor &result, Blend blend,
                      const std::function<void(Matrix, Blend)> &compute) {
  Tensor sums = work.takeLike(result, arithmeticOf(result.type), result.axes[5].stride == 1 ? byRows : byColumns);
  compute(*asMatrix(sums), {});
  work.copy(result, sums, blend);
}

/// The matrix with a row for each pixel of y, that holds its window of x in the order of the filter's elements.
class Unfolded {
public:
  Unfolded(const Tensor &x, const Tensor &w, const Tensor &y, const Windows &windows)
      : x(x), y(y), w(w), windows(windows), pixels(y.count() / y.size(0) / y.size(5)),
        depth(w.count() / w.size(0) / w.size(1)) {
    bool fitsFirst = asMatrix(w.select({0, 2, 3, 4, 5, 1})).has_value();
    bool fitsLast = asMatrix(w.select({0, 3, 4, 5, 2, 1})).has_value();
    channelsLast = fitsFirst == fitsLast ? x.axes[5].stride == 1 : fitsLast;
    bool isIdentity = depth == x.size(5);
    for (int i = 0; i < 3; ++i)
      isIdentity &= windows[i].padding == 0 && windows[i].stride == 1 && x.size(i + 2) == y.size(i + 2);
    itself = isIdentity ? asMatrix(x) : std::nullopt;
    Index rowBytes = x.size(0) * depth * elementBytes(x.type);
    rowsAtOnce = itself ? pixels : std::clamp<Index>(unfoldedBytes / rowBytes, 1, pixels);
  }

  /// The filter, with a row for each column of this matrix.
  Tensor filter() const { return channelsLast ? w.select({0, 3, 4, 5, 2, 1}) : w.select({0, 2, 3, 4, 5, 1}); }
  Index columns() const { return depth; }
  bool isWhole() const { return rowsAtOnce == pixels; }

  void forEachPart(Work &work, const std::function<void(Matrix, Index first, Index rows)> &use) const {
    if (itself)
      return use(*itself, 0, pixels);
    Tensor part = work.take(x.type, {rowsAtOnce, x.size(0), depth});
    Matrix matrix{
        .data = part.data, .type = x.type, .rowStride = part.axes[0].stride, .columnStride = 1, .batchStride = depth};
    for (Index first = 0; first < pixels; first += rowsAtOnce) {
      Index rows = std::min(rowsAtOnce, pixels - first);
      Patches(x, w, y, windows).unfold(work, part.data, channelsLast, first, rows);
      use(matrix, first, rows);
    }
  }

private:
  const Tensor &x, &y, &w;
  const Windows &windows;
  const Index pixels, depth;
  bool channelsLast;
  std::optional<Matrix> itself;
  Index rowsAtOnce;
};

Tensor packChannelsLast(Work &work, const Tensor &tensor) {
  Tensor copy = work.takeLike(tensor, tensor.type, byRows);
  work.copy(copy, tensor);
  return copy;
}

/// One tap is left to cuBLAS, which may then need no copy at all.
bool readsInPlace(const Tensor &x, const Tensor &w) {
  return x.type != DataType::F64 && x.size(5) * elementBytes(x.type) % Convolve::sliceBytes == 0 &&
         w.select({3, 4, 5}).count() > 1;
}

void forwardInPlace(Work &work, const Tensor &x, const Tensor &w, const Tensor &y, const Windows &windows,
                    Blend blend) {
  // As a tensor of pixels, the filter has an image for each of y's channels.
  Tensor filter = w.select({0, 1, 3, 4, 5, 2}), input = movesInChunks(x) ? x : packChannelsLast(work, x);
  if (!filter.merged(2, 6) || !movesInChunks(filter))
    filter = packChannelsLast(work, filter);
  std::optional<Axis> depth = filter.merged(2, 6);
  Matrix a{filter.data, x.type, false, filter.axes[1].stride, 1, filter.axes[0].stride};
  Matrix d{y.data, y.type, false, y.axes[5].stride, 1, y.axes[0].stride};
  Convolve job = Patches(input, w, y, windows).inPlace();
  job.product = productOf(y.size(5), job.pixels.count, depth->size, y.size(0), a, job.product.b, d, blend);
  work.convolve(job);
}

void forward(Work &work, Tensor x, const Tensor &w, Tensor y, const Windows &windows, Blend blend) {
  if (readsInPlace(x, w))
    return forwardInPlace(work, x, w, y, windows, blend);
  // With channels first, each image is a matrix of its own. If they are not tiny, they take the place of the groups.
  const std::vector<int> byImages{1, 0, 2, 3, 4, 5};
  if (y.size(0) == 1 && !asMatrix(y) && asMatrix(y.select(byImages)) && y.select({2, 3, 4}).count() >= 32) {
    x = x.select(byImages);
    y = y.select(byImages);
  }
  Unfolded unfolded(x, w, y, windows);
  Matrix filter = readable(work, unfolded.filter());
  if (w.size(0) == 1)
    filter.batchStride = 0;
  auto compute = [&](Matrix result, Blend blend) {
    unfolded.forEachPart(work, [&](Matrix part, Index first, Index rows) {
      work.multiply(rows, y.size(5), unfolded.columns(), y.size(0), part, filter, fromRow(result, first), blend);
    });
  };
  if (auto result = asMatrix(y))
    return compute(*result, blend);
  writeByWayOfCopy(work, y, blend, compute);
}

void backwardFilter(Work &work, const Tensor &x, const Tensor &dw, const Tensor &dy, const Windows &windows,
                    Blend blend) {
  Unfolded unfolded(x, dw, dy, windows);
  Matrix gradient = readable(work, dy);
  auto compute = [&](Matrix result, Blend blend) {
    unfolded.forEachPart(work, [&](Matrix part, Index first, Index rows) {
      work.multiply(unfolded.columns(), dy.size(5), rows, dy.size(0), part.transposed(), fromRow(gradient, first),
                    result, {blend.alpha, first ? 1 : blend.beta});
    });
  };
  // Sums over several parts are not rounded in between.
  if (auto result = asMatrix(unfolded.filter()); result && (unfolded.isWhole() || dw.type == arithmeticOf(dw.type)))
    return compute(*result, blend);
  writeByWayOfCopy(work, unfolded.filter(), blend, compute);
}

/// The inputs along one axis that have the same remainder by the stride. They meet the same taps, which are evenly
/// spaced, so their gradient is a convolution of dy with those taps alone, at a stride of 1.
struct Residue {
  Residue(Index remainder, Index size, Index filterSize, Window original)
      : first(remainder), count(blocksFor(size - remainder, original.stride)) {
    auto distance = [&](Index tap) { return remainder + original.padding - tap * original.dilation; };
    for (Index tap = 0; tap < filterSize; ++tap) {
      if (distance(tap) % original.stride)
        continue;
      if (++taps == 1)
        firstTap = tap;
      else if (taps == 2)
        tapStep = tap - firstTap;
    }
    window = {-distance(firstTap) / original.stride, 1, -tapStep * original.dilation / original.stride};
  }

  Index first, count, taps = 0, firstTap = 0, tapStep = 0;
  Window window;
};

} // namespace

void Geometry::check() const {
  if (mode != ConvolutionMode::Convolution && mode != ConvolutionMode::CrossCorrelation)
    invalid("there is no convolution mode " + std::to_string(int(mode)));
  for (size_t i = 0; i < windows.size(); ++i) {
    requireAtLeast("a padding", std::min(windows[i].padding, paddingAfter[i]), 0);
    requireAtLeast("a stride", windows[i].stride, 1);
    requireAtLeast("a dilation", windows[i].dilation, 1);
    narrow(std::max({windows[i].padding, paddingAfter[i], windows[i].stride, windows[i].dilation}));
  }
}

std::vector<Index> Geometry::resultSizes(const Tensor &x, const Tensor &w) const {
  if (x.rank() != w.rank() || x.axes.size() != windows.size() + 2 || windows.empty())
    invalid("the input, the filter and the convolution differ in their numbers of dimensions");
  if (x.size(1) % w.size(1) || w.size(0) % (x.size(1) / w.size(1)))
    invalid("the channels of the input and the filter do not make whole groups");
  std::vector<Index> sizes{x.size(0), w.size(0)};
  for (size_t i = 0; i < windows.size(); ++i) {
    Index padded = narrow(x.size(i + 2) + windows[i].padding + paddingAfter[i]);
    Index reach = (narrow(w.size(i + 2)) - 1) * windows[i].dilation + 1;
    if (reach > padded)
      invalid("the filter is larger than the padded input");
    sizes.push_back((padded - reach) / windows[i].stride + 1);
  }
  return sizes;
}

void Geometry::checkSizes(const Tensor &x, const Tensor &w, const Tensor &y) const {
  if (y.sizes() != resultSizes(x, w))
    invalid("the output's dimensions are not those that the convolution gives");
}

Convolution::Convolution(Pass pass, const Geometry &geometry, const Tensor &input, const Tensor &filter,
                         const Tensor &output, Blend blend)
    : pass(pass), blend(blend) {
  geometry.checkSizes(input, filter, output);
  bool keepsSums = pass == Pass::Forward && output.type == arithmeticOf(input.type);
  if (input.type != filter.type || (input.type != output.type && !keepsSums))
    unsupported("a convolution of mixed data types");
  Index groups = input.size(1) / filter.size(1);
  x = input.asImages().split(1, groups).select({1, 0, 3, 4, 5, 2});
  y = output.asImages().split(1, groups).select({1, 0, 3, 4, 5, 2});
  w = filter.asImages().split(0, groups);
  std::ranges::copy_backward(geometry.windows, windows.end());
  if (geometry.mode == ConvolutionMode::Convolution)
    for (int i = 0; i < 3; ++i) {
      windows[i].padding -= (w.size(i + 3) - 1) * windows[i].dilation;
      windows[i].dilation *= -1;
    }
}

void Convolution::operator()(Work &work) const {
  if (pass == Pass::Forward)
    forward(work, x, w, y, windows, blend);
  else if (pass == Pass::BackwardFilter)
    backwardFilter(work, x, w, y, windows, blend);
  else
    backwardData(work);
}

void Convolution::backwardData(Work &work) const {
  std::vector<Residue> residues[3];
  bool hasGaps = false;
  for (int i = 0; i < 3; ++i)
    for (Index remainder = 0; remainder < std::min(windows[i].stride, x.size(i + 2)); ++remainder) {
      if (Residue residue(remainder, x.size(i + 2), w.size(i + 3), windows[i]); residue.taps)
        residues[i].push_back(residue);
      else
        hasGaps = true;
    }
  if (hasGaps) // No window holds some of the inputs.
    work.copy(x, {}, blend);
  for (const Residue &d : residues[0])
    for (const Residue &h : residues[1])
      for (const Residue &across : residues[2]) {
        Tensor dx = x, taps = w.select({0, 2, 1, 3, 4, 5});
        for (int i = 0; const Residue &residue : {d, h, across}) {
          dx = dx.slice(i + 2, residue.first, residue.count, windows[i].stride);
          taps = taps.slice(i + 3, residue.firstTap, residue.taps, residue.tapStep);
          ++i;
        }
        Blend part{blend.alpha, hasGaps ? 1 : blend.beta};
        work.borrow([&] { forward(work, y, taps, dx, {d.window, h.window, across.window}, part); });
      }
}

} // namespace ptx2amd::dnn
