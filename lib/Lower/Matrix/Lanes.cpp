#include "Lanes.h"

#include "ptx2amd/Ops/Pass.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

/// Whether each entry is the first, combined with one fixed step for each set bit of its index.
template <typename Difference> bool isLinear(ArrayRef<uint32_t> table, Difference difference) {
  for (size_t i = 1; i < table.size(); ++i) {
    size_t lowest = i & -i;
    if (difference(table[i], table[i - lowest]) != difference(table[lowest], table[0]))
      return false;
  }
  return true;
}

bool isSwizzle(ArrayRef<uint32_t> table) { return isLinear(table, std::bit_xor<>()); }
bool isAffine(ArrayRef<uint32_t> table) { return isLinear(table, std::minus<>()); }

Value *combine(WaveBuilder &b, Instruction::BinaryOps operation, Value *sofar, Value *next) {
  return sofar ? b.CreateBinOp(operation, sofar, next) : next;
}

Value *emitSwizzle(WaveBuilder &b, ArrayRef<uint32_t> table, Value *index) {
  std::map<int, uint32_t> masks; // By distance shifted.
  for (int from = 0; 1U << from < table.size(); ++from)
    for (int to = 0; to < 32; ++to)
      if ((table[1U << from] ^ table[0]) >> to & 1)
        masks[to - from] |= 1U << from;
  Value *result = nullptr;
  for (auto [shift, mask] : masks) {
    Value *field = b.CreateAnd(index, mask);
    result = combine(b, Instruction::Xor, result, shift < 0 ? b.CreateLShr(field, -shift) : b.CreateShl(field, shift));
  }
  return combine(b, Instruction::Xor, result, b.getInt32(table[0]));
}

Value *emitAffine(WaveBuilder &b, ArrayRef<uint32_t> table, Value *index) {
  auto step = [&](unsigned place) { return table[1U << place] - table[0]; };
  unsigned places = Log2_32(table.size());
  Value *result = nullptr;
  for (unsigned first = 0, end = 1; first < places; first = end++) {
    while (end < places && step(end) == 2 * step(end - 1))
      ++end;
    Value *field = b.CreateAnd(b.CreateLShr(index, first), (1U << (end - first)) - 1);
    result = combine(b, Instruction::Add, result, b.CreateMul(field, b.getInt32(step(first))));
  }
  return combine(b, Instruction::Add, result, b.getInt32(table[0]));
}

Value *emitTable(WaveBuilder &b, ArrayRef<uint32_t> table, Value *index) {
  if (isSwizzle(table))
    return emitSwizzle(b, table, index);
  if (isAffine(table))
    return emitAffine(b, table, index);
  size_t half = table.size() / 2;
  Value *low = emitTable(b, table.take_front(half), index);
  Value *high = emitTable(b, table.drop_front(half), index);
  return b.CreateSelect(b.CreateIsNull(b.CreateAnd(index, half)), low, high);
}

/// A constant lane mask costs a scalar move and no comparison.
Value *selectLanes(WaveBuilder &b, uint64_t mask, Value *chosen, Value *other) {
  if (chosen == other)
    return chosen;
  Value *bits = ConstantInt::get(b.waveMaskTy(), mask);
  return b.CreateSelect(b.CreateIntrinsic(Intrinsic::amdgcn_inverse_ballot, b.waveMaskTy(), bits), chosen, other);
}

/// A digit that moves from the register's number to the lane's, paired with one that moves the other way.
struct Exchange {
  unsigned fromRegister, toLane, fromLane, toRegister;
};

std::vector<Exchange> exchangesBetween(const Layout &from, const Layout &to) {
  std::vector<unsigned> arriving, leaving;
  for (unsigned lane = 0; lane < to.lanes.size(); ++lane) {
    bool arrives = positionOf(from.registers, to.lanes[lane]).has_value();
    bool leaves = positionOf(to.registers, from.lanes[lane]).has_value();
    // Where both use the same digit of the lane's number, half the registers need not move. Those pair up first.
    if (arrives)
      arriving.insert(leaves ? arriving.begin() : arriving.end(), lane);
    if (leaves)
      leaving.insert(arrives ? leaving.begin() : leaving.end(), lane);
  }
  std::vector<Exchange> exchanges;
  for (auto [toLane, fromLane] : zip(arriving, leaving))
    exchanges.push_back({*positionOf(from.registers, to.lanes[toLane]), toLane, fromLane,
                         *positionOf(to.registers, from.lanes[fromLane])});
  return exchanges;
}

} // namespace

std::optional<ThreadDigits> ThreadDigits::of(const Function &kernel, const Target &target) {
  const MDNode *size = kernel.getMetadata("reqd_work_group_size");
  if (!size && rowUnitOf(kernel) % target.waveSize() == 0)
    return ThreadDigits{Log2_32_Ceil(maxWorkGroupSize(kernel)), 0};
  if (!size)
    return std::nullopt;
  auto extent = [&](unsigned axis) { return mdconst::extract<ConstantInt>(size->getOperand(axis))->getZExtValue(); };
  if (extent(1) * extent(2) == 1 || extent(0) % target.waveSize() == 0)
    return ThreadDigits{Log2_32_Ceil(std::max<unsigned>(extent(0), target.waveSize())), 0};
  if (extent(2) == 1 && isPowerOf2_32(extent(0)))
    return ThreadDigits{Log2_32(extent(0)), Log2_32_Ceil(std::max<unsigned>(extent(1), target.waveSize() / extent(0)))};
  return std::nullopt;
}

Words everyWith(const Words &words, unsigned digit, unsigned value) {
  Words result;
  for (size_t i = 0; i < words.size(); ++i)
    if ((i >> digit & 1) == value)
      result.push_back(words[i]);
  return result;
}

bool isRegular(const Table &table) { return isSwizzle(table) || isAffine(table); }

uint32_t extractConstant(Table &table) {
  uint32_t constant = *min_element(table, [](int32_t x, int32_t y) { return x < y; });
  if (isSwizzle(table)) {
    uint32_t varying = 0;
    for (uint32_t entry : table)
      varying |= entry ^ table[0];
    constant = table[0] & ~varying;
  }
  for (uint32_t &entry : table)
    entry -= constant;
  return constant;
}

std::optional<unsigned> positionOf(const Digits &digits, Digit digit) {
  auto found = find(digits, digit);
  return digit.axis == Axis::None || found == digits.end() ? std::nullopt
                                                           : std::optional<unsigned>(found - digits.begin());
}

Sources::Sources(const Layout &from, const Layout &to) {
  auto tabulate = [&](const Digits &digits) {
    std::vector<Place> places(1);
    for (Digit digit : digits) {
      std::optional<unsigned> reg = positionOf(from.registers, digit);
      std::optional<unsigned> lane = positionOf(from.lanes, digit);
      for (size_t i = 0, half = places.size(); i < half; ++i)
        places.push_back({places[i].reg | (reg ? 1U << *reg : 0), places[i].lane | (lane ? 1U << *lane : 0)});
    }
    return places;
  };
  byRegister = tabulate(to.registers);
  byLane = tabulate(to.lanes);
  // Of several copies, a lane takes the nearest.
  for (unsigned place = 0; place < from.lanes.size(); ++place)
    if (from.lanes[place].axis == Axis::None)
      for (unsigned lane = 0; lane < byLane.size(); ++lane)
        byLane[lane].lane |= lane & 1U << place;
}

Table Lanes::table(function_ref<uint32_t(unsigned)> entry) const {
  Table result(count());
  for (unsigned lane = 0; lane < count(); ++lane)
    result[lane] = entry(lane);
  return result;
}

Value *Lanes::lookUp(WaveBuilder &b, const Table &table) {
  if (all_equal(table))
    return b.getInt32(table[0]);
  BasicBlock *home = b.GetInsertBlock();
  const Loop *loop = loops ? loops->getLoopFor(home) : nullptr;
  BasicBlock *preheader = loop ? loop->getOutermostLoop()->getLoopPreheader() : nullptr;
  home = preheader ? preheader : home;
  Value *&value = known[{home, table}];
  if (value)
    return value;
  if (wholeWaveLane)
    return value = emitTable(b, table, wholeWaveLane);
  WaveBuilder early(&*home->getFirstNonPHIOrDbgOrAlloca(), target);
  if (table.size() == count())
    return value = emitTable(early, table, early.waveLane());
  ThreadDigits digits = *ThreadDigits::of(*home->getParent(), target);
  Value *thread = warp::threadIndex(early, 0);
  if (digits.y)
    thread = early.CreateOr(early.CreateShl(warp::threadIndex(early, 1), digits.x), thread);
  return value = emitTable(early, table, thread);
}

Value *Lanes::choose(WaveBuilder &b, const Table &keys, function_ref<Value *(uint32_t)> option) const {
  std::map<uint32_t, uint64_t> masks;
  for (unsigned lane = 0; lane < count(); ++lane)
    masks[keys[lane]] |= uint64_t{1} << lane;
  Value *result = nullptr;
  for (auto [key, mask] : masks)
    result = result ? selectLanes(b, mask, option(key), result) : option(key);
  return result;
}

Value *Lanes::fetch(WaveBuilder &b, Value *value, const Table &sources) {
  if (isa<Constant>(value) || sources == table([](unsigned lane) { return lane; }))
    return value;
  Type *type = value->getType();
  if (type->getPrimitiveSizeInBits() == 64) {
    Value *halves = b.CreateBitCast(value, FixedVectorType::get(b.getInt32Ty(), 2));
    for (uint64_t half : {0, 1})
      halves = b.CreateInsertElement(halves, fetch(b, b.CreateExtractElement(halves, half), sources), half);
    return b.CreateBitCast(halves, type);
  }
  if (!wholeWaveLane && all_equal(sources))
    return b.CreateIntrinsic(Intrinsic::amdgcn_readlane, type, {value, b.getInt32(sources[0])});
  if (!wholeWaveLane && sources == table([&](unsigned lane) { return (sources[lane % 32] % 32) | (lane & 32); })) {
    wave::LanePattern pattern;
    std::copy_n(sources.begin(), pattern.size(), pattern.begin());
    if (Value *moved = b.tryPermute(value, pattern))
      return moved;
  }
  Value *address = lookUp(b, table([&](unsigned lane) { return sources[lane] * 4; }));
  Value *word = b.CreateBitCast(value, b.getInt32Ty());
  return b.CreateBitCast(b.CreateIntrinsic(Intrinsic::amdgcn_ds_bpermute, {address, word}), type);
}

Value *Lanes::gather(WaveBuilder &b, const Words &words, function_ref<Sources::Place(unsigned)> source) {
  Table sourceLanes = table([&](unsigned lane) { return source(lane).lane; });
  Table registers = table([&](unsigned lane) { return find(words, words[source(lane).reg]) - words.begin(); });
  return choose(b, registers, [&](uint32_t reg) { return fetch(b, words[reg], sourceLanes); });
}

void Lanes::swapRegisters(WaveBuilder &b, Words &words, unsigned registerDigit, unsigned laneDigit) const {
  uint64_t mask = 0;
  for (unsigned lane = 0; lane < count(); ++lane)
    mask |= uint64_t{lane >> laneDigit & 1} << lane;
  Words before = words;
  for (unsigned reg = 0; reg < words.size(); ++reg)
    words[reg] = selectLanes(b, mask, before[reg ^ 1U << registerDigit], before[reg]);
}

// A move takes one value from each lane, but an exchange wants two registers of half the lanes. So half the lanes swap
// that pair of registers beforehand, every move is then a full permutation, and half the lanes swap back afterwards.
Words Lanes::convert(WaveBuilder &b, Words words, const Layout &from, const Layout &to) {
  if (from == to)
    return words;
  std::vector<Exchange> exchanges;
  if (!all_of(words, IsaPred<Constant>))
    exchanges = exchangesBetween(from, to);
  // Where both registers are the same, each lane can fetch what it wants at once.
  erase_if(exchanges, [&](const Exchange &exchange) {
    return everyWith(words, exchange.fromRegister, 0) == everyWith(words, exchange.fromRegister, 1);
  });
  for (const Exchange &exchange : exchanges)
    swapRegisters(b, words, exchange.fromRegister, exchange.fromLane);

  Sources sources(from, to);
  Words result;
  for (unsigned reg = 0; reg < to.size(); ++reg)
    result.push_back(gather(b, words, [&](unsigned lane) {
      Sources::Place place = sources(reg, lane);
      for (const Exchange &exchange : exchanges) {
        unsigned odd = lane >> exchange.toLane & 1;
        place.lane ^= odd << exchange.fromLane;
        place.reg ^= (odd ^ (reg >> exchange.toRegister & 1)) << exchange.fromRegister;
      }
      return place;
    }));
  for (const Exchange &exchange : exchanges)
    swapRegisters(b, result, exchange.toRegister, exchange.toLane);
  return result;
}

} // namespace ptx2amd::matrix
