#include "Loads.h"

#include "Tiles.h"

#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

Words pointersOf(Words loads) {
  for (Value *&load : loads)
    load = cast<LoadInst>(load)->getPointerOperand();
  return loads;
}

/// One reading of a matrix. A slot is a register of the result, or one element of it if the load transposes.
class Reload {
public:
  Reload(Loads &loads, std::vector<Loads::Loaded> registers, const Layout &from, const Layout &to, Extent extent,
         Instruction *at)
      : loads(loads), registers(std::move(registers)), sources(from, to), extent(extent),
        op(this->registers[0].call->op), given(layoutOfLoad(op, loads.target)),
        last(max_element(this->registers, [](auto &x, auto &y) { return x.position < y.position; })->call->inst),
        b(at ? at : last, loads.target), parts(op.transposed ? perRegister(op.d) : 1), slots(to.size() * parts),
        slotBits(std::max(bitsOf(op.d), 32U) / parts),
        crossesLanes(op.kind == Op::LoadRows || (extent == Extent::Wave && loads.lanes.count() == 64)) {}

  std::optional<Words> run() {
    if (op.kind != Op::LoadTile && !readAddresses())
      return std::nullopt;
    std::vector<unsigned> run = contiguousDigits();
    unsigned runMask = 0;
    for (unsigned digit : run)
      runMask |= digit;
    Words values(slots);
    for (unsigned slot = 0; slot < slots; ++slot) {
      if (slot & runMask)
        continue;
      Words pieces;
      appendElements(b, load(slot, 1U << run.size()), pieces);
      for (unsigned i = 0; i < pieces.size(); ++i) {
        unsigned target = slot;
        for (auto [place, digit] : enumerate(run))
          target |= i >> place & 1 ? digit : 0;
        values[target] = pieces[i];
      }
    }
    Words words;
    for (unsigned slot = 0; slot < slots; slot += parts)
      words.push_back(assemble(ArrayRef(values).slice(slot, parts)));
    return words;
  }

private:
  /// Where a slot is in memory: `column` slots into `row`, from the address that `lane` gave the call.
  struct Cell {
    const Call *call;
    unsigned lane, row, column;
    bool operator==(const Cell &) const = default;
  };

  Cell cellOf(unsigned slot, unsigned lane) const {
    Sources::Place place = sources(slot / parts, lane);
    const Loads::Loaded &reg = registers[place.reg];
    unsigned part = slot % parts;
    unsigned warp = place.lane & 32;
    if (op.kind == Op::LoadRows) {
      unsigned group = place.lane / 4 % 8;
      unsigned member = place.lane % 4;
      unsigned row = op.transposed ? 2 * member + part : group;
      return {reg.call, warp + 8 * reg.index + row, 0, op.transposed ? group : member};
    }
    unsigned index = op.role == Role::C ? reg.index * perRegister(op.d) : reg.index;
    unsigned outer = given.coordinate(outerAxis(op.role), index, place.lane);
    unsigned inner = given.coordinate(innerAxis(op.role), index, place.lane);
    if (op.transposed)
      return {reg.call, warp, inner + part, outer};
    return {reg.call, warp, outer, inner / perRegister(op.d)};
  }

  /// Two halves of wider loads take one v_perm, where the back end would choose up to three moves. On gfx11, whose
  /// operands are twice the size, the moves need fewer registers.
  Value *assemble(ArrayRef<Value *> elements) {
    if (parts != 2 || !isa<ExtractElementInst>(elements[0]) || loads.target.has(Feature::WmmaGfx11))
      return b.CreateBitCast(join(b, elements), b.getIntNTy(slotBits * parts));
    std::array<Value *, 2> words{};
    uint32_t selector = 0;
    for (auto [i, element] : enumerate(elements)) {
      auto *half = cast<ExtractElementInst>(element);
      uint64_t index = cast<ConstantInt>(half->getIndexOperand())->getZExtValue();
      Type *type = FixedVectorType::get(b.getInt32Ty(), half->getVectorOperandType()->getPrimitiveSizeInBits() / 32);
      words[i] = b.CreateExtractElement(b.CreateBitCast(half->getVectorOperand(), type), index / 2);
      selector |= (0x0100 + 0x0202 * (2 * i + index % 2)) << 16 * i;
    }
    return b.CreateIntrinsic(Intrinsic::amdgcn_perm, {words[1], words[0], b.getInt32(selector)});
  }

  /// The digits of a slot's number, as masks, that count through memory. One load covers them all.
  std::vector<unsigned> contiguousDigits() const {
    std::vector<unsigned> run;
    auto advances = [&](unsigned digit, unsigned step) {
      for (unsigned slot = 0; slot < slots; ++slot)
        for (unsigned lane = 0; !(slot & digit) && lane < loads.lanes.count(); ++lane) {
          Cell cell = cellOf(slot, lane);
          bool aligned = !(cell.column & step);
          cell.column += step;
          if (!aligned || cell != cellOf(slot | digit, lane))
            return false;
        }
      return true;
    };
    for (unsigned step = 1; step * slotBits < 128; step *= 2) {
      unsigned digit = 1;
      while (digit < slots && !advances(digit, step))
        digit *= 2;
      if (digit >= slots)
        break;
      run.push_back(digit);
    }
    return run;
  }

  bool readAddresses() {
    Words pointers;
    for (const Loads::Loaded &reg : registers) {
      pointers.push_back(reg.call->inst->getArgOperand(0));
      if (spaceOf(pointers.back()) != spaceOf(pointers[0]) ||
          (op.kind == Op::LoadFragment && reg.call->inst->getArgOperand(1) != stride()))
        return false;
    }
    addresses.emplace(loads.threads, pointers, last, crossesLanes ? std::optional(extent) : std::nullopt);
    return true;
  }

  Value *stride() const { return op.kind == Op::LoadFragment ? last->getArgOperand(1) : nullptr; }

  static bool isSmall(Value *stride) {
    auto *constant = dyn_cast<ConstantInt>(stride);
    return constant && constant->getValue().isIntN(20);
  }

  /// The bytes in the rows before each lane's, where the stride is no small constant.
  Value *skippedRows(WaveBuilder &at, const std::vector<Cell> &cells) {
    Lanes &lanes = loads.lanes;
    Value *elements = stride();
    if (crossesLanes && !loads.flow.isUniform(elements, last->getParent()))
      elements = lanes.fetch(at, elements, lanes.table([&](unsigned lane) { return cells[lane].lane; }));
    Value *row = lanes.lookUp(at, lanes.table([&](unsigned lane) { return cells[lane].row; }));
    Value *bytes = at.CreateZExt(elements, addresses->indexType);
    unsigned bits = bitsOf(op.d);
    bytes = bits < 8 ? at.CreateLShr(bytes, Log2_32(8 / bits)) : at.CreateShl(bytes, Log2_32(bits / 8));
    return at.CreateMul(at.CreateZExt(row, addresses->indexType), bytes);
  }

  Value *addressOf(const std::vector<Cell> &cells) {
    if (op.kind == Op::LoadTile) {
      std::vector<TileCell> inTile;
      for (const Cell &cell : cells)
        inTile.push_back({cell.call->inst, cell.lane / 32, cell.row, cell.column * slotBits / 8});
      return addressInTile(op, inTile, &*b.GetInsertPoint(), loads.flow, loads.lanes, loads.target);
    }
    bool isStrideKnown = stride() && isSmall(stride());
    uint32_t rowBytes = isStrideKnown ? cast<ConstantInt>(stride())->getZExtValue() * bitsOf(op.d) / 8 : 0;
    std::vector<Addresses::Source> wanted;
    for (const Cell &cell : cells)
      wanted.push_back(
          {cell.call->inst->getArgOperand(0), cell.lane, cell.row * rowBytes + cell.column * slotBits / 8});
    if (!stride() || isStrideKnown)
      return addresses->emit(b, wanted);
    return addresses->emit(b, wanted, stride(), [&](WaveBuilder &at) { return skippedRows(at, cells); });
  }

  Value *load(unsigned slot, unsigned count) {
    std::vector<Cell> cells;
    for (unsigned lane = 0; lane < loads.lanes.count(); ++lane)
      cells.push_back(cellOf(slot, lane));
    Value *pointer = addressOf(cells);
    Type *type = b.getIntNTy(slotBits);
    // NVIDIA's own accesses to an accumulator need no more than 8 bytes of alignment, and programs rely on that.
    unsigned alignment = std::min(count * slotBits / 8, op.kind == Op::LoadFragment && op.role == Role::C ? 8U : 16U);
    return b.CreateAlignedLoad(count > 1 ? FixedVectorType::get(type, count) : type, pointer, Align(alignment));
  }

  Loads &loads;
  std::vector<Loads::Loaded> registers;
  Sources sources;
  Extent extent;
  const Op &op;
  Layout given;
  CallInst *last;
  WaveBuilder b;
  unsigned parts, slots, slotBits;
  bool crossesLanes;
  std::optional<Addresses> addresses;
};

} // namespace

Layout layoutOfLoad(const Op &op, const Target &target) {
  if (op.kind != Op::LoadRows)
    return inWave(op.layout(op.role), target);
  return inWave({digits(Axis::N, 0, Log2_32(op.matrices)), digits(Axis::K, 1, 3) + digits(Axis::M, 0, 3)}, target);
}

Loads::Loads(Function &function, const std::deque<Call> &calls, const Flow &flow, Lanes &lanes, const Target &target,
             bool lanesOnly)
    : flow(flow), lanes(lanes), target(target),
      threads(flow, lanes, lanesOnly ? std::nullopt : ThreadDigits::of(function, target)) {
  DenseMap<const Instruction *, const Call *> byInstruction;
  for (const Call &call : calls)
    byInstruction[call.inst] = &call;
  unsigned position = 0;
  for (BasicBlock &block : function) {
    unsigned anyWrite = ++position;
    unsigned sharedWrite = position;
    stretches.push_back({nullptr, block.getTerminator()});
    for (Instruction &inst : block) {
      ++position;
      const Call *call = byInstruction.lookup(&inst);
      if (!call && inst.mayWriteToMemory()) {
        auto *store = dyn_cast<StoreInst>(&inst);
        anyWrite = position;
        if (!store || !store->isSimple() || store->getPointerAddressSpace() != AMDGPUAS::GLOBAL_ADDRESS) {
          sharedWrite = position;
          stretches.back().end = &inst;
          stretches.push_back({&inst, block.getTerminator()});
        }
      } else if (auto *load = dyn_cast<LoadInst>(&inst)) {
        if (load->isSimple() && load->getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS)
          stretchOf[load] = &stretches.back();
      } else if (call && call->op.kind != Op::Product) {
        bool shared = spaceOf(call->inst->getArgOperand(0)) == AMDGPUAS::LOCAL_ADDRESS;
        for (unsigned i = 0; i < call->results.size(); ++i)
          loaded[call->results[i]] = {call, i, position, shared ? sharedWrite : anyWrite, &stretches.back()};
      }
    }
  }
}

Origin Loads::originOf(Value *word) const {
  constexpr unsigned phiLimit = 8;
  SmallVector<Value *> pending{word};
  for (unsigned i = 0; i < pending.size() && i < phiLimit; ++i) {
    Value *value = stripCasts(pending[i]);
    if (auto found = loaded.find(value); found != loaded.end())
      return found->second.call->op.transposed ? Origin::AcrossK : Origin::AlongK;
    if (auto *phi = dyn_cast<PHINode>(value))
      append_range(pending, phi->incoming_values());
  }
  return Origin::Registers;
}

bool Loads::lastsUntil(const Words &words, const Instruction *product) const {
  auto found = loaded.find(words[0]);
  if (found == loaded.end() || found->second.call->op.kind != Op::LoadTile)
    return false;
  const Instruction *end = found->second.stretch->end;
  return product->getParent() == end->getParent() && product->comesBefore(end);
}

std::optional<Words> Loads::reload(const Words &words, const Layout &from, const Layout &to, Extent extent,
                                   Instruction *at) {
  std::vector<Loaded> registers;
  for (Value *word : words) {
    auto found = loaded.find(word);
    if (found == loaded.end())
      return std::nullopt;
    registers.push_back(found->second);
    Op op = found->second.call->op;
    op.matrices = registers[0].call->op.matrices;
    if (op != registers[0].call->op || found->second.epoch != registers[0].epoch)
      return std::nullopt;
  }
  if (!flow.isTogether(registers[0].call->inst->getParent(), extent))
    return std::nullopt;
  return Reload(*this, std::move(registers), from, to, extent, at).run();
}

bool Loads::canReadAgain(const Words &words, Extent extent) {
  const Stretch *stretch = stretchOf.lookup(words[0]);
  return stretch && all_of(words, [&](Value *word) { return stretchOf.lookup(word) == stretch; }) &&
         !Addresses(threads, pointersOf(words), lastOf(words), extent).isCostly();
}

Words Loads::readAgain(const Words &words, const Layout &from, const Layout &to, Extent extent) {
  auto *last = cast<LoadInst>(lastOf(words));
  Align promised = last->getAlign();
  for (Value *word : words)
    promised = std::min(promised, cast<LoadInst>(word)->getAlign());
  fence(*stretchOf[last]);
  Words pointers = pointersOf(words);
  Addresses addresses(threads, pointers, last, extent);
  Sources sources(from, to);
  WaveBuilder b(last, target);
  Words result;
  for (unsigned reg = 0; reg < to.size(); ++reg) {
    std::vector<Addresses::Source> wanted;
    for (unsigned lane = 0; lane < lanes.count(); ++lane)
      wanted.push_back({pointers[sources(reg, lane).reg], sources(reg, lane).lane, 0});
    result.push_back(b.CreateAlignedLoad(last->getType(), addresses.emit(b, wanted),
                                         std::max(promised, addresses.alignmentOf(wanted))));
  }
  return result;
}

/// A lane now reads what its neighbour may write, with no barrier between. The hardware keeps a wave's accesses in
/// order, and these fences make LLVM do so.
void Loads::fence(Stretch &stretch) const {
  if (std::exchange(stretch.fenced, /*new_value=*/true))
    return;
  auto fenceBefore = [&](Instruction *at) {
    WaveBuilder(at, target).fence(AtomicOrdering::AcquireRelease, "wavefront");
  };
  if (!isa_and_present<FenceInst>(stretch.start))
    fenceBefore(stretch.start ? stretch.start->getNextNode()
                              : &*stretch.end->getParent()->getFirstNonPHIOrDbgOrAlloca());
  if (!isa<FenceInst>(stretch.end))
    fenceBefore(stretch.end);
}

} // namespace ptx2amd::matrix
