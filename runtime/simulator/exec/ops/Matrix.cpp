// Dense and sparse matrix instructions, in the register layouts that AMD publishes. Like hardware, they ignore EXEC.
#include "Saturate.h"
#include "VectorOp.h"
#include "exec/Wave.h"
#include "isa/Decoder.h"

#include <cmath>
#include <cstdio>

namespace ptx2amd::sim {
namespace {

enum class Element : u8 { F64, F32, Xf32, F16, Bf16, Fp8, Bf8, Signed, Unsigned };

/// Where an element is: its lane, and its position among the elements of that lane.
struct Slot {
  unsigned lane, position;
};

struct Matrix {
  Operand operand;
  Element element = Element::F32;
  unsigned bits = 32;
  bool flushes = false;
  std::array<bool, 2> negates{}; // Elements at even and at odd positions.
  std::vector<u16> slots;        // For each block, row and column: position * 64 + lane.
  u64 positions = 0;             // A bit for each that a slot has.
};

/// A matrix's elements, by slot. Those of one row lie side by side, at least four at a time.
using Elements = std::array<double, 32 * maxLanes>;

bool takeElement(std::string_view &name, Matrix &matrix) {
  static constexpr std::tuple<std::string_view, Element, unsigned> types[] = {
      {"f64", Element::F64, 64},     {"f32", Element::F32, 32},    {"xf32", Element::Xf32, 32},
      {"f16", Element::F16, 16},     {"bf16", Element::Bf16, 16},  {"fp8", Element::Fp8, 8},
      {"bf8", Element::Bf8, 8},      {"i32", Element::Signed, 32}, {"i8", Element::Signed, 8},
      {"iu8", Element::Unsigned, 8}, {"iu4", Element::Unsigned, 4}};
  consumePrefix(name, "_");
  for (auto [text, element, bits] : types)
    if (consumePrefix(name, text)) {
      matrix.element = element;
      matrix.bits = bits;
      return true;
    }
  return false;
}

struct Shape {
  unsigned m = 0, n = 0, k = 0, blocks = 1;
};

class Layout {
public:
  Layout(const Shape &shape, const CodeContext &context)
      : shape(shape), generation(context.arch->generation), lanes(context.waveSize) {}

  /// Of A's element (row, k), and equally of B's element (k, row). A lane has at least `leastBits` of it.
  Slot input(unsigned block, unsigned row, unsigned k, unsigned bits, unsigned leastBits = 32) const {
    if (generation == 11)
      return {row, k};
    if (generation < 11) {
      unsigned run = shape.k * shape.m * shape.blocks / 64;
      return {(k / run * shape.blocks + block) * shape.m + row, k % run};
    }
    // gfx12 deals runs of k to the two rows of 16 lanes. A wave64 moves the second half of each lane's share up by 32.
    unsigned run = shape.k / (bits == 16 ? 4 : 2),
             share = lanes == 64 ? std::max(shape.k / 4, leastBits / bits) : shape.k / 2;
    unsigned position = k / (2 * run) * run + k % run;
    return {position / share * 32 + k / run % 2 * 16 + row, position % share};
  }

  /// A sparse A stores two of each four elements, in half the room.
  Slot stored(unsigned row, unsigned index, unsigned bits) const {
    Slot group = input(0, row, index / 2 * 4, bits, 64);
    return {group.lane, group.position / 2 + index % 2};
  }

  Slot output(unsigned block, unsigned i, unsigned j, unsigned bits, bool highHalves) const {
    if (generation == 11)
      return {(16 * i + j) % lanes, i / (lanes / 16) * (32 / bits) + highHalves};
    if (generation > 11)
      return lanes == 32 ? Slot{i / 8 * 16 + j, i % 8} : Slot{i / 4 % 2 * 32 + i / 8 * 16 + j, i % 4};
    unsigned height = bits == 64 ? 1 : 4, groups = 64 / shape.n, area = shape.m * shape.n;
    unsigned blocksPerRegister = std::max(64 * height / area, 1u);
    return {(block % blocksPerRegister + i / height % groups * blocksPerRegister) * shape.n + j,
            block / blocksPerRegister * (area / 64) + i / (height * groups) * height + i % height};
  }

private:
  Shape shape;
  unsigned generation, lanes;
};

/// The lane that B is really read from, under MFMA's `blgp`.
unsigned laneInPattern(unsigned lane, unsigned pattern) {
  return pattern == 0   ? lane
         : pattern < 3  ? lane % 32 + 32 * (pattern - 1)
         : pattern == 3 ? (lane + 16) % 64
                        : lane % 16 + 16 * (pattern - 4);
}

template <class Place> void layOut(Matrix &matrix, unsigned blocks, unsigned rows, unsigned columns, Place place) {
  for (unsigned index = 0; index < blocks * rows * columns; ++index) {
    Slot slot = place(index / columns / rows, index / columns % rows, index % columns);
    matrix.slots.push_back(slot.position * maxLanes + slot.lane);
    matrix.positions |= u64(1) << slot.position;
  }
}

struct Product {
  Shape shape;
  Matrix a, b, c, d;
  std::optional<Operand> places; // If A is sparse: two bits for each of its elements, from `firstPlaceBit` on.
  unsigned firstPlaceBit = 0;
  bool clamps = false;
  bool needsCopies = false;        // gfx11 wants A and B in every row of 16 lanes.
  std::vector<float> float8Values; // Of fp8, then of bf8.
};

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

/// Reads a mnemonic such as f32_16x16x16_f16, f32_32x32x4_2b_bf16, f32_16x16x16bf16_1k or f32_16x16x32_fp8_bf8.
bool takeName(std::string_view name, Product &result) {
  Shape &shape = result.shape;
  int length = 0;
  consumeSuffix(name, "_1k");
  if (!takeElement(name, result.d) ||
      std::sscanf(std::string(name).c_str(), "_%ux%ux%u%n", &shape.m, &shape.n, &shape.k, &length) != 3)
    return false;
  name.remove_prefix(length);
  for (std::string_view blocks : {"_2b", "_4b", "_16b"})
    consumePrefix(name, blocks);
  if (!takeElement(name, result.a))
    return false;
  result.b = result.a;
  result.c = result.d;
  takeElement(name, result.b);
  return name.empty();
}

void takeSigns(Decoder &decoder, Product &result) {
  BitList both = decoder.bitList("neg"), low = decoder.bitList("neg_lo"), high = decoder.bitList("neg_hi");
  for (unsigned index = 0; Matrix *input : {&result.a, &result.b}) {
    if (input->element == Element::Unsigned)
      input->element = low[index] ? Element::Signed : Element::Unsigned;
    else
      input->negates = {both[index] || low[index], both[index] || high[index]};
    input->flushes = decoder.arch.cdna == 2 && input->bits == 16;
    ++index;
  }
  result.c.negates.fill(both[2] || low[2]);
  result.c.operand.abs = high[2];
}

/// The register of places has room for several sets, and a modifier picks one.
void choosePlaces(Decoder &decoder, Product &result) {
  unsigned setBits = 2 * result.a.operand.count * 32 / result.a.bits;
  unsigned set = decoder.number(decoder.arch.cdna ? "abid" : "index_key").value_or(0);
  result.firstPlaceBit = decoder.number("cbsz").value_or(0) ? 0 : set * setBits;
  // gfx950's forms with twice the K have other layouts.
  if (result.firstPlaceBit >= 32 || (decoder.arch.cdna && result.a.operand.count > 2))
    unsupported("this form of", decoder.mnemonic);
}

void layOutA(Decoder &decoder, const Layout &layout, Product &result) {
  const Shape &shape = result.shape;
  if (result.places) {
    choosePlaces(decoder, result);
    return layOut(result.a, 1, shape.m, shape.k / 2,
                  [&](unsigned, unsigned i, unsigned index) { return layout.stored(i, index, result.a.bits); });
  }
  unsigned sharing = 1 << decoder.number("cbsz").value_or(0), shared = decoder.number("abid").value_or(0);
  if (sharing > shape.blocks || shared >= sharing)
    unsupported("cbsz and abid of", decoder.mnemonic);
  layOut(result.a, shape.blocks, shape.m, shape.k, [&](unsigned block, unsigned i, unsigned k) {
    return layout.input(block / sharing * sharing + shared, i, k, result.a.bits);
  });
}

void layOutAll(Decoder &decoder, Product &result) {
  const Shape &shape = result.shape;
  Layout layout(shape, decoder.context);
  unsigned pattern = decoder.number("blgp").value_or(0);
  bool highHalves = decoder.arch.generation == 11 && decoder.bitList("op_sel")[2];
  layOutA(decoder, layout, result);
  layOut(result.b, shape.blocks, shape.k, shape.n, [&](unsigned block, unsigned k, unsigned j) {
    Slot slot = layout.input(block, j, k, result.b.bits);
    return Slot{laneInPattern(slot.lane, pattern), slot.position};
  });
  layOut(result.d, shape.blocks, shape.m, shape.n,
         [&](unsigned block, unsigned i, unsigned j) { return layout.output(block, i, j, result.d.bits, highHalves); });
  result.c.positions = result.d.positions;
}

} // namespace

InstructionPtr decodeMatrix(Decoder &decoder) {
  std::string_view name = decoder.mnemonic;
  bool isMfma = consumePrefix(name, "v_mfma_");
  bool isSparse = consumePrefix(name, "v_smfmac_") || consumePrefix(name, "v_swmmac_");
  Product product;
  if ((!isMfma && !isSparse && !consumePrefix(name, "v_wmma_")) || !takeName(name, product))
    return nullptr;
  Element sum = product.d.element;
  product.d.operand = decoder.destination();
  product.a.operand = decoder.source();
  product.b.operand = decoder.source();
  if (isSparse)
    product.places = decoder.source();
  product.c.operand = isSparse ? product.d.operand
                               : decoder.source(sum == Element::F64    ? Type::F64
                                                : sum == Element::F16  ? Type::F16
                                                : sum == Element::Bf16 ? Type::BFloatPair
                                                                       : Type::F32);
  if (!product.a.operand.isVector() || !product.b.operand.isVector() || product.c.operand.isScalar())
    unsupported("operands of", decoder.mnemonic);
  if (isMfma)
    product.shape.blocks =
        product.d.operand.count * 32 * maxLanes / (product.shape.m * product.shape.n * product.d.bits);
  product.clamps = sum == Element::Signed && decoder.flag("clamp");
  product.needsCopies = decoder.arch.generation == 11;
  if (product.a.element == Element::Fp8 || product.a.element == Element::Bf8)
    for (unsigned bits = 0; bits < 512; ++bits)
      product.float8Values.push_back(float8Format(bits / 256, decoder.arch.hasFnuzFloat8()).decode(u8(bits)));
  takeSigns(decoder, product);
  layOutAll(decoder, product);
  InstructionPtr result = instructionWith(execute, std::move(product), Effect::Any);
  result->unit = Unit::Matrix;
  return result;
}

} // namespace ptx2amd::sim
