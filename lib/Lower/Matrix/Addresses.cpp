// An address is taken apart into a sum. Terms that the whole wave shares stay as they are; terms that depend on the
// thread's index alone are worked out here for the lane that is wanted; the rest are fetched from that lane, outside
// the loop if they do not change in it.
#include "Addresses.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/KnownBits.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::matrix {
namespace {

class SumReader {
public:
  SumReader(Threads &threads, const BasicBlock *at, unsigned space)
      : threads(threads), at(at), space(space), width(at->getDataLayout().getIndexSizeInBits(space)) {}

  Sum read(Value *address) {
    sum.byThread.resize(threads.count);
    if (address->getType()->isPointerTy())
      addPointer(address);
    else
      add(address, 1);
    sum.constant = SignExtend64(sum.constant, width);
    return sum;
  }

private:
  static int64_t times(int64_t x, int64_t y) { return static_cast<int64_t>(static_cast<uint64_t>(x) * y); }
  static void increase(int64_t &x, int64_t y) { x = static_cast<int64_t>(static_cast<uint64_t>(x) + y); }

  void addPointer(Value *pointer) {
    const DataLayout &layout = at->getDataLayout();
    unsigned bits = layout.getIndexTypeSizeInBits(pointer->getType());
    SmallMapVector<Value *, APInt, 4> offsets;
    APInt constant(bits, 0);
    Value *source = nullptr;
    if (auto *gep = dyn_cast<GEPOperator>(pointer); gep && gep->collectOffset(layout, bits, offsets, constant)) {
      increase(sum.constant, constant.getSExtValue());
      for (auto &[index, scale] : offsets)
        add(index, scale.getSExtValue());
      addPointer(gep->getPointerOperand());
    } else if (pointer->getType()->getPointerAddressSpace() != space) {
      addPointer(cast<User>(pointer)->getOperand(0));
    } else if (match(pointer, m_IntToPtr(m_Value(source))) && source->getType()->getIntegerBitWidth() >= width) {
      add(source, 1);
    } else {
      addTerm(pointer, 1);
    }
  }

  void addTerm(Value *value, int64_t factor) {
    auto *phi = dyn_cast<PHINode>(value);
    if (phi && width == 32 && at->getDataLayout().getTypeSizeInBits(phi->getType()) == width)
      if (const Threads::Moving &moving = threads.divide(*phi); moving.rest && addTable(moving.table, factor))
        value = moving.rest;
    increase(sum.terms[value], factor);
  }

  bool addTable(const Table &table, int64_t factor) {
    if (width != 32 || table.empty() || !isRegular(table))
      return false;
    for (auto [total, entry] : zip(sum.byThread, table))
      total += static_cast<uint32_t>(factor) * entry;
    return true;
  }

  /// Narrower terms are sign-extended, as in a getelementptr.
  void add(Value *value, int64_t factor) {
    constexpr unsigned stepLimit = 64;
    Value *x = nullptr;
    Value *y = nullptr;
    int64_t number = 0;
    auto isNumber = [&](Value *candidate) {
      auto *constant = dyn_cast<ConstantInt>(candidate);
      number = constant ? constant->getValue().sextOrTrunc(64).getSExtValue() : 0;
      return constant != nullptr;
    };
    auto isWide = [&](Value *candidate) { return candidate->getType()->getIntegerBitWidth() >= width; };
    if (isNumber(value))
      return increase(sum.constant, times(factor, number));
    if (isWide(value) && ++steps < stepLimit) {
      if (addTable(threads.evaluate(value), factor))
        return;
      bool open = !threads.isUniform(value, at);
      if (match(value, m_AddLike(m_Value(x), m_Value(y))) && (open || isa<ConstantInt>(y))) {
        add(x, factor);
        return add(y, factor);
      }
      if (open && match(value, m_Mul(m_Value(x), m_Value(y))) && isNumber(y))
        return add(x, times(factor, number));
      if (open && match(value, m_Shl(m_Value(x), m_Value(y))) && isNumber(y) && number >= 0 && number < 63)
        return add(x, times(factor, int64_t{1} << number));
      if (match(value, m_CombineOr(m_Trunc(m_Value(x)), m_ZExtOrSExt(m_Value(x)))) && isWide(x))
        return add(x, factor);
    }
    addTerm(value, factor);
  }

  Threads &threads;
  const BasicBlock *at;
  unsigned space, width, steps = 0;
  Sum sum;
};

} // namespace

unsigned spaceOf(Value *pointer) {
  while (isa<GEPOperator, AddrSpaceCastOperator>(pointer) &&
         pointer->getType()->getPointerAddressSpace() == AMDGPUAS::FLAT_ADDRESS)
    pointer = cast<User>(pointer)->getOperand(0);
  return pointer->getType()->getPointerAddressSpace();
}

const Table &Threads::evaluate(Value *value) {
  auto [entry, isNew] = evaluated.try_emplace(value);
  auto *type = dyn_cast<IntegerType>(value->getType());
  if (!isNew || !type || type->getBitWidth() > 32)
    return entry->second;
  if (auto *constant = dyn_cast<ConstantInt>(value))
    entry->second.assign(count, constant->getZExtValue());
  else if (auto *inst = dyn_cast<Instruction>(value))
    entry->second = evaluateInstruction(*inst);
  return entry->second;
}

Table Threads::evaluateInstruction(Instruction &inst) {
  auto tabulate = [&](function_ref<uint32_t(unsigned)> entry) {
    Table table;
    for (unsigned thread = 0; thread < count; ++thread)
      table.push_back(entry(thread));
    return table;
  };
  auto low = m_Intrinsic<Intrinsic::amdgcn_mbcnt_lo>(m_AllOnes(), m_Zero());
  if (match(&inst, low))
    return tabulate([&](unsigned thread) { return std::min(thread % lanes.count(), 32U); });
  if (match(&inst, m_Intrinsic<Intrinsic::amdgcn_mbcnt_hi>(m_AllOnes(), low)))
    return tabulate([&](unsigned thread) { return thread % lanes.count(); });
  if (digits && match(&inst, m_Intrinsic<Intrinsic::amdgcn_workitem_id_x>()))
    return tabulate([&](unsigned thread) { return thread % (1U << digits->x); });
  if (digits && digits->y && match(&inst, m_Intrinsic<Intrinsic::amdgcn_workitem_id_y>()))
    return tabulate([&](unsigned thread) { return thread >> digits->x; });
  if (!isa<BinaryOperator, CastInst, ICmpInst, SelectInst, FreezeInst>(inst) ||
      any_of(inst.operands(), [&](Value *operand) { return evaluate(operand).empty(); }))
    return {};
  bool defined = true;
  Table table = tabulate([&](unsigned thread) {
    SmallVector<Constant *, 3> operands;
    for (Value *operand : inst.operands())
      operands.push_back(ConstantInt::get(operand->getType(), evaluate(operand)[thread]));
    auto *result = dyn_cast_or_null<ConstantInt>(ConstantFoldInstOperands(&inst, operands, inst.getDataLayout()));
    defined &= result != nullptr;
    return result ? result->getZExtValue() : 0;
  });
  return defined ? table : Table();
}

const Threads::Moving &Threads::divide(PHINode &phi) {
  auto [entry, isNew] = divided.try_emplace(&phi);
  BasicBlock *block = phi.getParent();
  if (!isNew || flow.isUniform(&phi, block) || !flow.entersTogether(block, Extent::Wave))
    return entry->second;
  unsigned space = phi.getType()->isPointerTy() ? phi.getType()->getPointerAddressSpace() : AMDGPUAS::LOCAL_ADDRESS;
  Table table;
  for (auto [incoming, from] : zip(phi.incoming_values(), phi.blocks())) {
    Sum sum = SumReader(*this, from, space).read(incoming);
    bool isStep = sum.terms.lookup(&phi) == 1;
    if (isStep)
      sum.terms.erase(&phi);
    for (uint32_t first = sum.byThread[0]; uint32_t &offset : sum.byThread)
      offset -= first;
    if (!all_of(make_first_range(sum.terms), [&](Value *term) { return isUniform(term, block); }) ||
        (isStep ? !all_equal(sum.byThread) : !table.empty() && table != sum.byThread))
      return entry->second;
    table = isStep ? table : sum.byThread;
  }
  if (table.empty())
    return entry->second;
  WaveBuilder b(&*block->getFirstInsertionPt(), lanes.target);
  Value *rest = b.CreateSub(b.CreateBitOrPointerCast(&phi, b.getInt32Ty()), lanes.lookUp(b, table));
  rests.insert(rest);
  return entry->second = {table, rest};
}

Addresses::Addresses(Threads &threads, const Words &pointers, Instruction *at, std::optional<Extent> extent)
    : space(spaceOf(pointers[0])),
      indexType(IntegerType::get(at->getContext(), at->getDataLayout().getIndexSizeInBits(space))), threads(threads),
      user(at), extent(extent) {
  for (Value *pointer : pointers)
    if (!sums.contains(pointer))
      sums[pointer] = SumReader(threads, at->getParent(), space).read(pointer);
  Sum first = sums.front().second;
  for (auto [term, factor] : first.terms)
    if ((!extent || threads.isUniform(term, at->getParent())) &&
        all_of(sums, [&, t = term, f = factor](auto &other) { return other.second.terms.lookup(t) == f; }))
      common[term] = factor;
  commonConstant = first.constant;
  for (Sum &sum : make_second_range(sums)) {
    sum.terms.remove_if([&](const auto &term) { return common.contains(term.first); });
    sum.constant = static_cast<int64_t>(static_cast<uint64_t>(sum.constant) - commonConstant);
    if (!isInt<30>(sum.constant)) // Too far apart for a table.
      sum.terms[ConstantInt::get(indexType, 1)] = std::exchange(sum.constant, 0);
  }
}

Value *Addresses::total(WaveBuilder &at, const Terms &terms) const {
  Value *result = nullptr;
  for (auto [term, factor] : terms) {
    Value *value = term->getType()->isPointerTy() ? at.CreatePtrToInt(term, indexType) : term;
    value = at.CreateMul(at.CreateSExtOrTrunc(value, indexType), ConstantInt::getSigned(indexType, factor, true));
    result = result ? at.CreateAdd(result, value) : value;
  }
  return result ? result : ConstantInt::get(indexType, 0);
}

/// What differs from lane to lane and cannot be worked out here.
Value *Addresses::emitUnknown(WaveBuilder &at, ArrayRef<Source> sources) {
  Lanes &lanes = threads.lanes;
  Table owners = lanes.table([&](unsigned lane) { return sources[lane].lane; });
  Table groups = lanes.table([&](unsigned lane) {
    const Terms &terms = sums[sources[lane].pointer].terms;
    return find_if(sums, [&](auto &other) { return equal(other.second.terms, terms); }) - sums.begin();
  });
  return lanes.choose(at, groups, [&](uint32_t group) {
    const Terms &terms = sums.begin()[group].second.terms;
    return extent && !isUniform(terms) ? lanes.fetch(at, total(at, terms), owners) : total(at, terms);
  });
}

/// The bytes that can be worked out here, for each thread.
Table Addresses::knownOffsets(ArrayRef<Source> sources) const {
  Table offsets(threads.count);
  for (unsigned thread = 0; thread < offsets.size(); ++thread) {
    const Source &source = sources[thread % sources.size()];
    const Sum &sum = sums.find(source.pointer)->second;
    offsets[thread] = sum.byThread[thread - thread % sources.size() + source.lane] +
                      static_cast<uint32_t>(sum.constant) + source.bytes;
  }
  return offsets;
}

Instruction *Addresses::earliestPlace(Value *input) const {
  Words needed(input ? 1 : 0, input);
  for (const Sum &sum : make_second_range(sums))
    append_range(needed, make_first_range(sum.terms));
  return threads.flow.hoist(user, needed, extent.value_or(Extent::Warp));
}

bool Addresses::isCostly() const {
  return earliestPlace(nullptr) == user && any_of(make_second_range(sums), [&](const Sum &sum) {
           return !isUniform(sum.terms) && !equal(sum.terms, sums.front().second.terms);
         });
}

bool Addresses::isUniform(const Terms &terms) const {
  return all_of(make_first_range(terms), [&](Value *term) { return threads.isUniform(term, user->getParent()); });
}

Align Addresses::alignmentOf(ArrayRef<Source> sources) const {
  uint64_t bits = 16;
  for (uint32_t offset : knownOffsets(sources))
    bits |= offset + commonConstant;
  auto include = [&](const Terms &terms) {
    for (auto [term, factor] : terms)
      bits |= static_cast<uint64_t>(factor)
              << std::min(computeKnownBits(term, user->getDataLayout()).countMinTrailingZeros(), 4U);
  };
  include(common);
  for (const Sum &sum : make_second_range(sums))
    include(sum.terms);
  return Align(bits & -bits);
}

Value *Addresses::emit(WaveBuilder &b, ArrayRef<Source> sources, Value *input,
                       function_ref<Value *(WaveBuilder &)> further) {
  Table offsets = knownOffsets(sources);
  int64_t constant = commonConstant + static_cast<int32_t>(extractConstant(offsets));
  WaveBuilder early(earliestPlace(input), b.target);
  Value *offset = emitUnknown(early, sources);
  if (further)
    offset = early.CreateAdd(offset, further(early));
  offset = early.CreateAdd(offset, early.CreateSExt(threads.lanes.lookUp(early, offsets), indexType));

  Terms numbers = common;
  auto *base = find_if(numbers, [](const auto &term) { return term.first->getType()->isPointerTy(); });
  Value *pointer = base == numbers.end() ? nullptr : base->first;
  numbers.erase(pointer);
  Value *shared = total(b, numbers);
  pointer = pointer ? b.CreatePtrAdd(b.CreatePtrAdd(pointer, shared), offset)
                    : b.CreateIntToPtr(b.CreateAdd(shared, offset), b.getPtrTy(space));
  return b.CreatePtrAdd(pointer, ConstantInt::getSigned(indexType, constant, /*ImplicitTrunc=*/true));
}

} // namespace ptx2amd::matrix
