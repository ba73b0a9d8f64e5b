// Products on WMMA and MFMA. Such an instruction computes D[i][j] += X[i][k] * Y[k][j], with i in the low digits of X's
// lanes and j in those of Y's and D's. A product does not mind how its rows, columns and terms are numbered, so the
// digits of N, M and K may be dealt out to i, j and k in whichever way is cheapest.
#include "Sparse.h"
#include "Subnormals.h"
#include "Units.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

using enum Element;
using enum Feature;
using namespace Intrinsic;

// For each type and size, the widest comes first. The fp8 rows stand for all four pairs of e4m3 and e5m2.
constexpr Unit units[] = {
    {WmmaGfx11, F16, 16, 16, amdgcn_wmma_f32_16x16x16_f16},
    {WmmaGfx11, BF16, 16, 16, amdgcn_wmma_f32_16x16x16_bf16},
    {WmmaGfx11, S8, 16, 16, amdgcn_wmma_i32_16x16x16_iu8},
    {WmmaGfx11, S4, 16, 16, amdgcn_wmma_i32_16x16x16_iu4},
    {WmmaGfx12, F16, 16, 16, amdgcn_wmma_f32_16x16x16_f16},
    {WmmaGfx12, BF16, 16, 16, amdgcn_wmma_f32_16x16x16_bf16},
    {WmmaGfx12, E4M3, 16, 16, amdgcn_wmma_f32_16x16x16_fp8_fp8},
    {WmmaGfx12, S8, 16, 16, amdgcn_wmma_i32_16x16x16_iu8},
    {WmmaGfx12, S4, 16, 32, amdgcn_wmma_i32_16x16x32_iu4},
    {MfmaWideK, F16, 16, 32, amdgcn_mfma_f32_16x16x32_f16},
    {MfmaWideK, F16, 32, 16, amdgcn_mfma_f32_32x32x16_f16},
    {MfmaWideK, BF16, 16, 32, amdgcn_mfma_f32_16x16x32_bf16},
    {MfmaWideK, BF16, 32, 16, amdgcn_mfma_f32_32x32x16_bf16},
    {MfmaWideK, S8, 16, 64, amdgcn_mfma_i32_16x16x64_i8},
    {MfmaWideK, S8, 32, 32, amdgcn_mfma_i32_32x32x32_i8},
    // Earlier parts have these too, but for another encoding of fp8.
    {MfmaWideK, E4M3, 16, 32, amdgcn_mfma_f32_16x16x32_fp8_fp8},
    {MfmaWideK, E4M3, 32, 16, amdgcn_mfma_f32_32x32x16_fp8_fp8},
    {MfmaXf32, TF32, 16, 8, amdgcn_mfma_f32_16x16x8_xf32},
    {MfmaXf32, TF32, 32, 4, amdgcn_mfma_f32_32x32x4_xf32},
    {MfmaI8K32, S8, 16, 32, amdgcn_mfma_i32_16x16x32_i8},
    {MfmaI8K32, S8, 32, 16, amdgcn_mfma_i32_32x32x16_i8},
    {MfmaF64, BF16, 16, 16, amdgcn_mfma_f32_16x16x16bf16_1k},
    {MfmaF64, BF16, 32, 8, amdgcn_mfma_f32_32x32x8bf16_1k},
    {MfmaF64, F64, 16, 4, amdgcn_mfma_f64_16x16x4f64},
    {Mfma, F16, 16, 16, amdgcn_mfma_f32_16x16x16f16},
    {Mfma, F16, 32, 8, amdgcn_mfma_f32_32x32x8f16},
    {Mfma, TF32, 16, 4, amdgcn_mfma_f32_16x16x4f32},
    {Mfma, TF32, 32, 2, amdgcn_mfma_f32_32x32x2f32},
    {Mfma, S8, 16, 16, amdgcn_mfma_i32_16x16x16i8},
    {Mfma, S8, 32, 8, amdgcn_mfma_i32_32x32x8i8},
};

// In these X is sparse.
constexpr Unit sparseUnits[] = {
    {WmmaGfx12, F16, 16, 32, amdgcn_swmmac_f32_16x16x32_f16},
    {WmmaGfx12, BF16, 16, 32, amdgcn_swmmac_f32_16x16x32_bf16},
    {WmmaGfx12, E4M3, 16, 32, amdgcn_swmmac_f32_16x16x32_fp8_fp8},
    {WmmaGfx12, S8, 16, 32, amdgcn_swmmac_i32_16x16x32_iu8},
    {MfmaWideK, E4M3, 16, 64, amdgcn_smfmac_f32_16x16x64_fp8_fp8},
    {MfmaWideK, E4M3, 32, 32, amdgcn_smfmac_f32_32x32x32_fp8_fp8},
    {MfmaI8K32, F16, 16, 32, amdgcn_smfmac_f32_16x16x32_f16},
    {MfmaI8K32, F16, 32, 16, amdgcn_smfmac_f32_32x32x16_f16},
    {MfmaI8K32, BF16, 16, 32, amdgcn_smfmac_f32_16x16x32_bf16},
    {MfmaI8K32, BF16, 32, 16, amdgcn_smfmac_f32_32x32x16_bf16},
    {MfmaI8K32, S8, 16, 64, amdgcn_smfmac_i32_16x16x64_i8},
    {MfmaI8K32, S8, 32, 32, amdgcn_smfmac_i32_32x32x32_i8},
};

/// For X and Y of (e4m3, e4m3), (e4m3, e5m2), (e5m2, e4m3) and (e5m2, e5m2).
constexpr ID fp8Variants[][4] = {
    {amdgcn_wmma_f32_16x16x16_fp8_fp8, amdgcn_wmma_f32_16x16x16_fp8_bf8, amdgcn_wmma_f32_16x16x16_bf8_fp8,
     amdgcn_wmma_f32_16x16x16_bf8_bf8},
    {amdgcn_mfma_f32_16x16x32_fp8_fp8, amdgcn_mfma_f32_16x16x32_fp8_bf8, amdgcn_mfma_f32_16x16x32_bf8_fp8,
     amdgcn_mfma_f32_16x16x32_bf8_bf8},
    {amdgcn_mfma_f32_32x32x16_fp8_fp8, amdgcn_mfma_f32_32x32x16_fp8_bf8, amdgcn_mfma_f32_32x32x16_bf8_fp8,
     amdgcn_mfma_f32_32x32x16_bf8_bf8},
    {amdgcn_swmmac_f32_16x16x32_fp8_fp8, amdgcn_swmmac_f32_16x16x32_fp8_bf8, amdgcn_swmmac_f32_16x16x32_bf8_fp8,
     amdgcn_swmmac_f32_16x16x32_bf8_bf8},
    {amdgcn_smfmac_f32_16x16x64_fp8_fp8, amdgcn_smfmac_f32_16x16x64_fp8_bf8, amdgcn_smfmac_f32_16x16x64_bf8_fp8,
     amdgcn_smfmac_f32_16x16x64_bf8_bf8},
    {amdgcn_smfmac_f32_32x32x32_fp8_fp8, amdgcn_smfmac_f32_32x32x32_fp8_bf8, amdgcn_smfmac_f32_32x32x32_bf8_fp8,
     amdgcn_smfmac_f32_32x32x32_bf8_bf8},
};

/// The type under which `units` lists an element.
Element familyOf(Element element) { return element == U8 ? S8 : element == U4 ? S4 : element == E5M2 ? E4M3 : element; }

bool isWmma(const Unit &unit) { return unit.needs == WmmaGfx11 || unit.needs == WmmaGfx12; }

/// MFMA has no unsigned bytes.
bool isBiased(const Unit &unit, Element element) { return element == U8 && !isWmma(unit); }

bool isAvailable(const Target &target, const Unit &unit) {
  bool replaced = unit.needs == Mfma && unit.input == S8 && target.has(MfmaI8K32);
  return target.has(unit.needs) && !replaced;
}

/// The digits of a lane's number above those of i or j. They hold k in X and Y, and i in D.
unsigned upperLaneDigits(const Target &target, const Unit &unit) { return Log2_32(target.waveSize() / unit.size); }

/// The lowest digit of i that D keeps in the lane's number.
unsigned firstLaneDigitOfD(const Unit &unit) {
  return unit.needs == WmmaGfx11 || unit.input == F64 ? 0 : unit.needs == WmmaGfx12 ? 3 : 2;
}

/// Splits M or N between one instruction and the tiles. A lane reads neighbouring tiles with one load if the lowest
/// digits count tiles and the operand lies across K.
std::pair<Digits, Digits> splitAxis(Axis axis, unsigned extent, const Unit &unit, Origin origin) {
  unsigned total = Log2_32(extent);
  unsigned inner = Log2_32(unit.size);
  unsigned low = origin == Origin::AcrossK && total > inner ? total - inner : 0;
  Digits inside = digits(axis, low, std::min(low + inner, total));
  inside.resize(inner);
  return {inside, digits(axis, 0, low) + digits(axis, low + inner, total)};
}

/// Removes `count` digits from `pool`: the highest of those among `preferred`, and then the highest of the others.
Digits takeDigits(Digits &pool, unsigned count, const Digits &preferred) {
  Digits ranked = pool;
  auto rank = [&](Digit digit) { return std::pair(positionOf(preferred, digit).has_value(), digit); };
  sort(ranked, [&](Digit x, Digit y) { return rank(x) < rank(y); });
  Digits taken(ranked.end() - count, ranked.end());
  erase_if(pool, [&](Digit digit) { return is_contained(taken, digit); });
  return taken;
}

class Multiplier {
public:
  Multiplier(WaveBuilder &b, const Op &op, const Unit &unit, Value *zeroWord)
      : b(b), op(op), unit(unit), zeroWord(zeroWord), xElement(isSparse(unit) ? op.a : op.b),
        yElement(isSparse(unit) ? op.b : op.a) {
    unsigned groups = unit.needs == WmmaGfx11 ? 1 : b.target.waveSize() / unit.size;
    inputWords = unit.k / groups / perRegister(unit.input);
  }

  /// Makes a lane's share of a row or a column fit the instruction.
  Words prepare(Words words, Role role) {
    Element element = op.element(role);
    if (role == Role::A && isSparse(unit))
      return op.unordered ? sortSlots(b, words, element) : words;
    if (role == Role::A && op.selector)
      words = spread(b, words, element);
    if (element == TF32 && unit.input == BF16)
      return splitTf32(b, words, role);
    Words result = familyOf(element) == unit.input && element != TF32 ? words : widen(b, words, element);
    if (isBiased(unit, element))
      for (Value *&word : result)
        word = b.CreateXor(word, 0x80808080);
    return result;
  }

  Value *multiply(const Words &row, const Words &column, Value *c) {
    const Words &x = isSparse(unit) ? row : column, &y = isSparse(unit) ? column : row;
    Value *zero = Constant::getNullValue(c->getType());
    Value *d = chain(x, y, op.saturate ? zero : c);
    // Each biased byte was made 128 smaller. Further products put that right.
    auto bytes = [&](int value) {
      return Words(x.size(), b.CreateOr(zeroWord, static_cast<uint8_t>(value) * 0x01010101U));
    };
    if (isBiased(unit, op.a) && isBiased(unit, op.b)) // (x + 128)(y + 128) = xy - 128 ~x - 128 ~y + 128 * 126
      d = chain(bytes(-128), bytes(-126), chain(bytes(-128), inverted(y), chain(inverted(x), bytes(-128), d)));
    else if (isBiased(unit, op.a))
      d = chain(x, bytes(64), chain(x, bytes(64), d));
    else if (isBiased(unit, op.b))
      d = chain(bytes(64), y, chain(bytes(64), y, d));
    return op.saturate ? b.CreateBinaryIntrinsic(sadd_sat, c, d) : d;
  }

private:
  Words inverted(Words words) {
    for (Value *&word : words)
      word = b.CreateNot(word);
    return words;
  }

  Value *padded(Words words, size_t count) {
    Type *type = words[0]->getType();
    words.resize(count, type == zeroWord->getType() ? zeroWord : Constant::getNullValue(type));
    return join(b, words);
  }

  Value *chain(const Words &x, const Words &y, Value *c) {
    for (size_t first = 0; first < x.size(); first += inputWords) {
      auto piece = [&](const Words &words) { return ArrayRef(words).drop_front(first).take_front(inputWords).vec(); };
      Value *places = isSparse(unit) ? placesOf(b, piece(x), op.a) : nullptr;
      Value *xPiece = places ? padded(storedOf(piece(x)), inputWords / 2) : padded(piece(x), inputWords);
      c = issue(xPiece, padded(piece(y), inputWords), c, places);
    }
    return c;
  }

  Function *declaration(Value *x, Value *y, Value *c) const {
    ID intrinsic = unit.intrinsic;
    for (const auto &variants : fp8Variants)
      if (variants[0] == unit.intrinsic)
        intrinsic = variants[(xElement == E5M2 ? 2 : 0) + (yElement == E5M2 ? 1 : 0)];
    Module *module = b.GetInsertBlock()->getModule();
    if (!isWmma(unit))
      return getOrInsertDeclaration(module, intrinsic);
    auto input = [&](Value *words) -> Type * {
      if (bitsOf(unit.input) != 16)
        return words->getType();
      return FixedVectorType::get(unit.input == F16 ? b.getHalfTy() : b.getInt16Ty(),
                                  words->getType()->getPrimitiveSizeInBits() / 16);
    };
    SmallVector<Type *, 4> types{isInteger(op.a) ? c->getType() : c->getType()->getWithNewType(b.getFloatTy()),
                                 input(x)};
    if (isSparse(unit))
      types.append({input(y), b.getInt32Ty()});
    return getOrInsertDeclaration(module, intrinsic, types);
  }

  Value *issue(Value *x, Value *y, Value *c, Value *places) {
    Function *callee = declaration(x, y, c);
    auto isSigned = [&](Element element) { return b.getInt1(element == S8 || element == S4); };
    SmallVector<Value *, 8> args{x, y, c, places};
    if (isWmma(unit) && isInteger(op.a))
      args = {isSigned(xElement), x, isSigned(yElement), y, c, places};
    args.resize(callee->arg_size()); // The rest are modifiers, all off.
    for (auto [arg, type] : zip(args, callee->getFunctionType()->params()))
      arg = arg ? b.CreateBitCast(arg, type) : Constant::getNullValue(type);
    return b.CreateBitCast(b.CreateCall(callee, args), c->getType());
  }

  WaveBuilder &b;
  const Op &op;
  const Unit &unit;
  Value *zeroWord;
  Element xElement, yElement;
  unsigned inputWords;
};

/// What one instruction, or a chain of them along K, works on.
struct Tile {
  const Words &row, &column;
  Value *c;
};

/// For a unit that flushes.
class SubnormalKeeper {
public:
  SubnormalKeeper(WaveBuilder &b, Multiplier &usual, const Unit &unit, Value *zeroWord, Detours *detours)
      : b(b), usual(usual), exact(b, onSingles, *findUnit(b.target, onSingles, unit.size), zeroWord),
        element(unit.input), detours(detours) {}

  /// The product is added to C afterwards, which also undoes the scaling.
  Value *multiply(const Words &row, const Words &column, Value *c) {
    if (!detours)
      return multiplyExactly(row, column, c);
    const Scaled &x = scaled(row), &y = scaled(column);
    Value *unusable = b.CreateOr(x.unusable, y.unusable);
    Value *d = multiplyAndAdd(x.words, y.words, element == F16 ? 1 / sumScale : 1, c);
    return detours->add(b, unusable, {d}, [&] { return multiplyUnscaled(row, column, c); })[0];
  }

  /// One detour adds the products of all operands that cannot be scaled, and puts zeros in their place. Those that
  /// can are finite, so the instructions that follow add nothing for these tiles, and need no branch between them.
  Words multiplyIntoScaledSums(ArrayRef<Tile> tiles) {
    SetVector<const Words *> operands;
    Words state; // The sums, and then the operands.
    for (const Tile &tile : tiles) {
      operands.insert_range(std::array{&tile.row, &tile.column});
      state.push_back(tile.c);
    }
    Value *anyUnusable = b.getFalse();
    DenseMap<const Words *, size_t> places;
    for (const Words *operand : operands) {
      places[operand] = state.size();
      append_range(state, scaled(*operand).words);
      anyUnusable = b.CreateOr(scaled(*operand).unusable, anyUnusable);
    }
    state = detours->add(b, anyUnusable, state, [&] {
      Words rare;
      for (const Tile &tile : tiles)
        rare.push_back(addIfUnusable(tile));
      for (const Words *operand : operands)
        for (Value *word : scaled(*operand).words)
          rare.push_back(b.CreateSelect(scaled(*operand).unusable, b.getInt32(0), word));
      return rare;
    });
    auto usable = [&](const Words &operand) { return ArrayRef(state).slice(places[&operand], operand.size()).vec(); };
    Words sums;
    for (auto [tile, c] : zip_first(tiles, state))
      sums.push_back(usual.multiply(usable(tile.row), usable(tile.column), c));
    return sums;
  }

private:
  Value *addScaled(Value *product, double factor, Value *c) {
    Type *singles = c->getType()->getWithNewType(b.getFloatTy());
    Value *term = b.CreateBitCast(product, singles);
    return b.CreateBitCast(b.CreateFMA(term, ConstantFP::get(singles, factor), b.CreateBitCast(c, singles)),
                           c->getType());
  }

  Value *multiplyAndAdd(const Words &row, const Words &column, double factor, Value *c) {
    return addScaled(usual.multiply(row, column, Constant::getNullValue(c->getType())), factor, c);
  }

  Value *addIfUnusable(const Tile &tile) {
    return detours->add(b, b.CreateOr(scaled(tile.row).unusable, scaled(tile.column).unusable), {tile.c}, [&] {
      Value *product = multiplyUnscaled(tile.row, tile.column, Constant::getNullValue(tile.c->getType()))[0];
      return Words{addScaled(product, sumScale, tile.c)};
    })[0];
  }

  const Scaled &scaled(const Words &words) {
    auto found = known.find(words);
    return found != known.end() ? found->second : known[words] = scaleUp(b, words, element);
  }

  Words multiplyUnscaled(const Words &row, const Words &column, Value *c) {
    auto exactly = [&] { return Words{multiplyExactly(row, column, c)}; };
    if (element == BF16)
      return exactly();
    Value *inRow = mayBeFlushed(b, row, element);
    Value *inEither = b.CreateOr(inRow, mayBeFlushed(b, column, element));
    return detours->add(b, inEither, {multiplyAndAdd(row, column, 1, c)}, exactly);
  }

  Value *multiplyExactly(const Words &row, const Words &column, Value *c) {
    auto unpack = element == F16 ? unpackHalves : unpackBfloats;
    Words first = unpack(b, row);
    return exact.multiply(first, unpack(b, column), c);
  }

  const Op onSingles{.a = TF32, .b = TF32, .c = F32, .d = F32};
  WaveBuilder &b;
  Multiplier &usual;
  Multiplier exact;
  Element element;
  Detours *detours;
  std::map<Words, Scaled> known;
};

} // namespace

bool isSparse(const Unit &unit) { return is_contained(make_pointer_range(sparseUnits), &unit); }

bool isUnitInstruction(const Instruction &inst) {
  const auto *call = dyn_cast<IntrinsicInst>(&inst);
  auto isOf = [&](const Unit &unit) { return unit.intrinsic == call->getIntrinsicID(); };
  return call && call->isConvergent() &&
         (any_of(units, isOf) || any_of(sparseUnits, isOf) ||
          any_of(fp8Variants, [&](const auto &variants) { return is_contained(variants, call->getIntrinsicID()); }));
}

const Unit *findUnit(const Target &target, const Op &op, unsigned size) {
  auto takes = [&](const Unit &unit, Element a, Element b) {
    return isAvailable(target, unit) && unit.size == size && unit.input == familyOf(a) && unit.input == familyOf(b);
  };
  for (const Unit &unit : sparseUnits)
    if (op.selector && takes(unit, op.a, op.b) && !isBiased(unit, op.a) && !isBiased(unit, op.b))
      return &unit;
  auto substitute = [](Element element) { return element == TF32 ? BF16 : widened(element); };
  for (auto [a, b] : {std::pair(op.a, op.b), std::pair(substitute(op.a), substitute(op.b))}) {
    const Unit *best = nullptr;
    for (const Unit &unit : units)
      if (takes(unit, a, b) && (!best || best->k > op.shape.k))
        best = &unit;
    if (best)
      return best;
  }
  return nullptr;
}

Plan planMatrixUnit(const Target &target, const Unit &unit, const Op &op, const ByRole<Layout> &given,
                    ByRole<Origin> origins) {
  auto [rows, mTiles] = splitAxis(Axis::M, op.shape.m, unit, origins.a);
  auto [columns, nTiles] = splitAxis(Axis::N, op.shape.n, unit, origins.b);
  Digits &i = isSparse(unit) ? rows : columns, &j = isSparse(unit) ? columns : rows;
  Digits iInRegisters = i;
  unsigned upper = upperLaneDigits(target, unit);
  Digits iInLanes = takeDigits(iInRegisters, upper, given.c.lanes);
  i = iInRegisters;
  i.insert(i.begin() + firstLaneDigitOfD(unit), iInLanes.begin(), iInLanes.end());

  // Loads are widest with the highest digits of K in the lanes. The terms of an f64 sum keep their order.
  Digits kInRegisters = digits(Axis::K, Log2_32(perRegister(op.a)), Log2_32(op.shape.k));
  Digits preferred = op.a == F64 ? digits(Axis::K, 0, 2) : given.a.lanes;
  if (op.a != F64 && (origins.a == Origin::AlongK || origins.b == Origin::AlongK))
    preferred.clear();
  Digits kInLanes = unit.needs == WmmaGfx11 ? Digits(1) : takeDigits(kInRegisters, upper, preferred);

  Digits warps = digits(Axis::Warp, 0, target.waveSize() / 64);
  return {&unit,
          {{kInRegisters + mTiles + warps, rows + kInLanes},
           {kInRegisters + nTiles + warps, columns + kInLanes},
           {iInRegisters + nTiles + mTiles + warps, j + iInLanes}},
          1U << kInRegisters.size(),
          1U << iInRegisters.size()};
}

Words multiplyOnMatrixUnit(WaveBuilder &b, const Op &op, const Plan &plan, const ByRole<Words> &words, Value *zeroWord,
                           Detours *detours) {
  Multiplier multiplier(b, op, *plan.unit, zeroWord);
  std::optional<SubnormalKeeper> keeper;
  if (flushesSubnormals(b.target, op))
    keeper.emplace(b, multiplier, *plan.unit, zeroWord, detours);
  auto tiles = [&](Role role) {
    std::vector<Words> result;
    for (size_t first = 0; first < words[role].size(); first += plan.rowWords)
      result.push_back(multiplier.prepare(ArrayRef(words[role]).slice(first, plan.rowWords).vec(), role));
    return result;
  };
  std::vector<Words> rows = tiles(Role::A);
  std::vector<Words> columns = tiles(Role::B);
  size_t rowsPerWarp = rows.size() / b.warpsPerWave();
  size_t columnsPerWarp = columns.size() / b.warpsPerWave();
  std::vector<Tile> all;
  for (size_t row = 0; row < rows.size(); ++row)
    for (const Words &column : ArrayRef(columns).slice(row / rowsPerWarp * columnsPerWarp, columnsPerWarp))
      all.push_back({rows[row], column, join(b, ArrayRef(words.c).slice(all.size() * plan.tileWords, plan.tileWords))});
  Words d;
  if (keeper && plan.scaledSums)
    for (Value *sum : keeper->multiplyIntoScaledSums(all))
      appendElements(b, sum, d);
  else
    for (const auto &[row, column, c] : all)
      appendElements(b, keeper ? keeper->multiply(row, column, c) : multiplier.multiply(row, column, c), d);
  return d;
}

} // namespace ptx2amd::matrix
