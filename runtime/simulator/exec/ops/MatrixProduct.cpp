#include "MatrixProduct.h"

#include "Saturate.h"
#include "VectorOp.h"
#include "exec/Wave.h"

#include <cmath>

namespace ptx2amd::sim::matrix {
namespace {

/// A matrix's elements, by slot. Those of one row lie side by side, at least four at a time.
using Elements = std::array<double, 32 * maxLanes>;

/// A narrow product is exact in f64, so it need not fuse. The f32 and f64 forms are chains of fused multiply-adds.
struct Unfused {
  using Sum = double;
  SIM_INLINE static double add(double a, double b, double sum) { return sum + a * b; }
};
template <class T> struct Fused {
  using Sum = T;
  SIM_INLINE static T add(T a, T b, T sum) { return std::fma(a, b, sum); }
};

/// Keeps a tile's sums in the host's registers. `step` gives the slots of A's elements in the tile's rows, and of B's.
template <class Arithmetic, size_t height, size_t width, class Step>
SIM_INLINE void multiplyTile(const Elements &a, const Elements &b, Elements &sums, const u16 *sumSlots, size_t n,
                             size_t steps, Step step) {
  typename Arithmetic::Sum tile[height][width];
  SIM_UNROLLED
  for (size_t index = 0; index < height * width; ++index)
    tile[index / width][index % width] = sums[sumSlots[index / width * n] + index % width];
  for (size_t k = 0; k < steps; ++k) {
    auto [aSlots, bSlot] = step(k);
    SIM_UNROLLED
    for (size_t index = 0; index < height * width; ++index) {
      auto &sum = tile[index / width][index % width];
      sum = Arithmetic::add(a[aSlots[index / width * steps]], b[bSlot + index % width], sum);
    }
  }
  size_t firsts[height];
  for (size_t i = 0; i < height; ++i)
    firsts[i] = sumSlots[i * n];
  SIM_UNROLLED
  for (size_t index = 0; index < height * width; ++index)
    sums[firsts[index / width] + index % width] = tile[index / width][index % width];
}

template <class Arithmetic, size_t width>
SIM_INLINE void multiplyDense(const Product &product, const Elements &a, const Elements &b, Elements &sums) {
  constexpr size_t height = 4;
  const auto &[m, n, depth, blocks] = product.shape;
  for (size_t row = 0; row < size_t(blocks) * m; row += height)
    for (size_t column = 0; column < n; column += width) {
      const u16 *aSlots = &product.a.slots[row * depth], *bSlots = &product.b.slots[row / m * depth * n + column];
      multiplyTile<Arithmetic, height, width>(
          a, b, sums, &product.d.slots[row * n + column], n, depth,
          [=, n = n](size_t k) { return std::pair(aSlots + k, size_t(bSlots[k * n])); });
    }
}

template <class Arithmetic>
SIM_INLINE void multiply(const Product &product, const Elements &a, const Elements &b, Elements &sums) {
  if (product.shape.n == 4)
    multiplyDense<Arithmetic, 4>(product, a, b, sums);
  else
    multiplyDense<Arithmetic, 8>(product, a, b, sums);
}

SIM_INLINE void multiplySparse(const Product &product, const u32 *places, const Elements &a, const Elements &b,
                               Elements &sums) {
  constexpr size_t width = 16;
  size_t n = product.shape.n, stored = product.shape.k / 2;
  for (size_t row = 0; row < product.shape.m; ++row)
    for (size_t column = 0; column < n; column += width)
      multiplyTile<Unfused, 1, width>(a, b, sums, &product.d.slots[row * n + column], n, stored, [&](size_t index) {
        const u16 *slot = &product.a.slots[row * stored + index];
        size_t k =
            index / 2 * 4 + bitField(places[*slot % maxLanes], product.firstPlaceBit + 2 * (*slot / maxLanes), 2);
        return std::pair(slot, size_t(product.b.slots[k * n + column]));
      });
}

void checkCopies(const Wave &wave, const Matrix &matrix, const char *name) {
  for (unsigned reg = 0; reg < matrix.operand.count; ++reg) {
    const u32 *row = wave.vgpr(matrix.operand.reg + reg);
    if (!std::equal(row + 16, row + wave.lanes, row))
      stop(Fault::IllegalInstruction, "each row of 16 lanes must hold the same copy of matrix %s", name);
  }
}

/// `widen` takes an element's word, shifted down, and the next word.
template <class Widen> SIM_INLINE void readAs(const Wave &wave, const Matrix &matrix, Elements &values, Widen widen) {
  constexpr u64 sign = FloatBits<double>::sign;
  const Operand &operand = matrix.operand;
  size_t lanes = wave.lanes;
  LaneBuffer constant;
  for (size_t word = 0; !operand.isVector() && word < 2; ++word)
    broadcast(operand.value >> 32 * word, constant.words + word * lanes, lanes);
  forEachLane(matrix.positions, [&](size_t position) SIM_INLINE_LAMBDA {
    unsigned first = operand.isVector() ? position * matrix.bits : 0;
    const u32 *row = operand.isVector() ? wave.vgpr(operand.reg + first / 32) : constant.words;
    u64 keep = operand.abs ? ~sign : ~u64(0), flip = matrix.negates[position % 2] ? sign : 0;
    forLanes(lanes, [=, to = &values[position * maxLanes]](size_t lane) SIM_INLINE_LAMBDA {
      double value = widen(row[lane] >> first % 32, row + lanes + lane);
      to[lane] = std::bit_cast<double>((bitsOfFloat(value) & keep) ^ flip);
    });
  });
}

SIM_INLINE void read(const Wave &wave, const Product &product, const Matrix &matrix, Elements &values) {
  auto with = [&](auto widen) SIM_INLINE_LAMBDA { readAs(wave, matrix, values, widen); };
  auto flushedAt = [kept = matrix.flushes ? 0x8000u : ~0u](u32 bits, u32 exponent) {
    return u16(bits & (bits & exponent ? ~0u : kept));
  };
  switch (matrix.element) {
  case Element::F64:
    return with([](u32 low, const u32 *high) { return std::bit_cast<double>(low | u64(*high) << 32); });
  case Element::F32:
  case Element::Xf32:
    return with([kept = matrix.element == Element::Xf32 ? ~0x1fffu : ~0u](u32 bits, const u32 *) {
      return std::bit_cast<float>(bits & kept);
    });
  case Element::F16:
    return with([=](u32 bits, const u32 *) { return widenOnHost(flushedAt(bits, 0x7c00)); });
  case Element::Bf16:
    return with([=](u32 bits, const u32 *) { return bfloatToFloat(flushedAt(bits, 0x7f80)); });
  case Element::Fp8:
  case Element::Bf8:
    return with([table = &product.float8Values[matrix.element == Element::Bf8 ? 256 : 0]](u32 bits, const u32 *) {
      return table[u8(bits)];
    });
  case Element::Signed:
  case Element::Unsigned:
    return with([field = u32(lowBits(matrix.bits)), sign = u32(matrix.element == Element::Signed) << (matrix.bits - 1)](
                    u32 bits, const u32 *) { return i32(((bits & field) ^ sign) - sign); });
  }
}

template <class Narrow> SIM_INLINE void writeAs(Wave &wave, const Matrix &d, const Elements &sums, Narrow narrow) {
  size_t lanes = wave.lanes;
  forEachLane(d.positions, [&](size_t position) SIM_INLINE_LAMBDA {
    unsigned first = position * d.bits;
    forLanes(lanes, [=, row = wave.vgpr(d.operand.reg + first / 32), from = &sums[position * maxLanes]](size_t lane)
                        SIM_INLINE_LAMBDA {
                          auto value = narrow(from[lane]);
                          if constexpr (sizeof value == 2)
                            row[lane] = (row[lane] & ~(0xffffu << first % 32)) | u32(value) << first % 32;
                          else
                            storeLane(value, row, lane, lanes);
                        });
  });
}

SIM_INLINE void write(Wave &wave, const Product &product, const Elements &sums) {
  auto with = [&](auto narrow) SIM_INLINE_LAMBDA { writeAs(wave, product.d, sums, narrow); };
  switch (product.d.element) {
  case Element::F64:
    return with([](double sum) { return sum; });
  case Element::F32:
    return with([flushes = product.a.flushes](float sum) { return flushes ? flushed(sum) : sum; });
  case Element::F16:
    return with([](double sum) { return toHalf(sum); });
  case Element::Bf16:
    return with([](double sum) -> u16 { return bfloatFormat.encode(sum); });
  default:
    // The addition leaves the whole number's low bits at the bottom of the fraction.
    return with([clamps = product.clamps](double sum) -> u32 {
      return clamps ? saturate<i32>(sum) : bitsOfFloat(sum + 0x1.8p52);
    });
  }
}

void execute(const Instruction &self, Wave &wave) {
  const Product &product = InstructionWith<Product>::dataOf(self);
  ++wave.processor->statistics.matrixInstructions;
  if (product.needsCopies) {
    checkCopies(wave, product.a, "A");
    checkCopies(wave, product.b, "B");
  }
  alignas(32) Elements a, b, sums;
  vectorised<read>(wave, product, product.a, a);
  vectorised<read>(wave, product, product.b, b);
  vectorised<read>(wave, product, product.c, sums);
  if (product.places)
    vectorised<multiplySparse>(product, wave.vgpr(product.places->reg), a, b, sums);
  else if (product.a.element == Element::F64)
    vectorised<multiply<Fused<double>>>(product, a, b, sums);
  else if (product.a.element == Element::F32)
    vectorised<multiply<Fused<float>>>(product, a, b, sums);
  else
    vectorised<multiply<Unfused>>(product, a, b, sums);
  vectorised<write>(wave, product, sums);
}

} // namespace

InstructionPtr instructionOf(Product product) {
  InstructionPtr result = instructionWith(execute, std::move(product), Effect::Any);
  result->unit = Unit::Matrix;
  return result;
}

} // namespace ptx2amd::sim::matrix
