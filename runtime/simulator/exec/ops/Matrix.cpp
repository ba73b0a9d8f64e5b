// Decodes dense and sparse matrix instructions, in the register layouts that AMD publishes.
#include "MatrixProduct.h"
#include "isa/Decoder.h"
#include "isa/SmallFloat.h"

#include <cstdio>

namespace ptx2amd::sim {
namespace {

using namespace matrix;

/// Where an element is: its lane, and its position among the elements of that lane.
struct Slot {
  unsigned lane, position;
};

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
  return instructionOf(std::move(product));
}

} // namespace ptx2amd::sim
