#include "Masks.h"

#include "Sites.h"
#include "ptx2amd/Ops/Pass.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/DomConditionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownBits.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::wave {
namespace {

using warp::Op;
using warp::warpSize;

constexpr unsigned maxDepth = 8;

Constant *evaluate(Value *value, unsigned lane, unsigned depth) {
  if (auto *constant = dyn_cast<Constant>(value))
    return constant;
  if (warp::opOf(value) == Op::Lane)
    return ConstantInt::get(value->getType(), lane);
  auto *inst = dyn_cast<Instruction>(value);
  if (!inst || isa<PHINode>(inst) || inst->mayReadOrWriteMemory() || depth == maxDepth)
    return nullptr;
  SmallVector<Constant *, 4> operands;
  for (Value *operand : inst->operands())
    if (!operands.emplace_back(evaluate(operand, lane, depth + 1)))
      return nullptr;
  return ConstantFoldInstOperands(inst, operands, inst->getDataLayout());
}

/// The mask in each lane, if it depends on nothing but %laneid.
std::optional<std::array<uint32_t, warpSize>> tabulate(Value *mask) {
  std::array<uint32_t, warpSize> table;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    auto *bits = dyn_cast_or_null<ConstantInt>(evaluate(mask, lane, 0));
    if (!bits)
      return std::nullopt;
    table[lane] = bits->getZExtValue();
  }
  return table;
}

/// PTX's shifts give 0 past the last bit, and no thread can use that as its mask.
Value *unlessEmpty(Value *mask) {
  Value *x = nullptr;
  return match(mask, m_CombineOr(m_Select(m_Value(), m_Value(x), m_Zero()), m_Select(m_Value(), m_Zero(), m_Value(x))))
             ? x
             : mask;
}

/// The optimiser narrows a division of small numbers.
Value *atAnyWidth(Value *number) {
  for (Value *x = nullptr; match(number, m_CombineOr(m_ZExt(m_Value(x)), m_NUWTrunc(m_Value(x))));)
    number = x;
  return number;
}

bool isSameNumber(Value *a, Value *b) {
  const APInt *constant = nullptr;
  return match(a, m_APInt(constant)) ? match(b, m_SpecificInt(*constant)) : atAnyWidth(a) == atAnyWidth(b);
}

bool isAligned(const Value *number, unsigned bits, const DataLayout &layout) {
  return computeKnownBits(number, layout).countMinTrailingZeros() >= bits;
}

/// The term of a sum that alone decides its lowest `bits`.
Value *lowTermOf(Value *sum, unsigned bits, const DataLayout &layout) {
  Value *x = nullptr, *y = nullptr;
  while (match(sum, m_AddLike(m_Value(x), m_Value(y))) && (isAligned(x, bits, layout) || isAligned(y, bits, layout)))
    sum = isAligned(x, bits, layout) ? y : x;
  return sum;
}

/// Whether the lowest `bits` are zero. The optimiser may leave them as `(8 * y + x) - (x & 3)`.
bool isRoundedDown(Value *number, unsigned bits, const DataLayout &layout) {
  Value *whole = nullptr, *part = nullptr;
  if (match(number, m_Sub(m_Value(whole), m_And(m_Value(part), m_SpecificInt((1u << bits) - 1)))))
    return lowTermOf(whole, bits, layout) == lowTermOf(part, bits, layout);
  return isAligned(number, bits, layout);
}

/// Whether `condition` having the value `truth` means that `width` is at least a warp's.
bool impliesWholeWarp(Value *condition, bool truth, Value *width) {
  CmpPredicate predicate;
  Value *tested = nullptr;
  const APInt *bound = nullptr, *shift = nullptr;
  if (!match(condition, m_ICmp(predicate, m_Value(tested), m_APInt(bound))))
    return false;
  ConstantRange range = ConstantRange::makeExactICmpRegion(predicate, *bound);
  APInt least = (truth ? range : range.inverse()).getUnsignedMin();
  if (Value *x = nullptr; match(atAnyWidth(width), m_LShr(m_Value(x), m_APInt(shift))) && isSameNumber(x, tested))
    return least.lshr(*shift).uge(warpSize);
  return isSameNumber(width, tested) && least.uge(warpSize);
}

/// The N of a mask that has the lowest N lanes, or null.
Value *widthOf(Value *ones) {
  ones = unlessEmpty(ones);
  if (const APInt *constant = nullptr; match(ones, m_LowBitMask(constant)))
    return ConstantInt::get(ones->getType(), constant->popcount());
  Value *width = nullptr, *condition = nullptr, *x = nullptr;
  for (bool truth : {false, true})
    if (truth ? match(ones, m_Select(m_Value(condition), m_AllOnes(), m_Value(x)))
              : match(ones, m_Select(m_Value(condition), m_Value(x), m_AllOnes()))) {
      width = widthOf(x);
      return width && impliesWholeWarp(condition, truth, width) ? width : nullptr;
    }
  return match(ones, m_Not(m_Shl(m_AllOnes(), m_Value(width)))) ||
                 match(ones, m_Add(m_Shl(m_One(), m_Value(width)), m_AllOnes())) ||
                 match(ones, m_LShr(m_AllOnes(), m_Sub(m_SpecificInt(warpSize), m_Value(width))))
             ? width
             : nullptr;
}

/// Proofs about the masks of the lanes that are at one site together.
class Groups {
public:
  Groups(CallInst &site, FunctionAnalysisManager &analyses, const Divergence &divergence, const BlockSet &dispatched)
      : site(site), dominators(analyses.getResult<DominatorTreeAnalysis>(*site.getFunction())),
        loops(analyses.getResult<LoopAnalysis>(*site.getFunction())), divergence(divergence), dispatched(dispatched) {}

  /// Whether they are equal or disjoint.
  bool areSeparate(Value *mask, unsigned depth = 0) const {
    mask = unlessEmpty(mask);
    if (isUniform(mask) || tileOf(mask))
      return true;
    if (depth == maxDepth)
      return false;
    auto inner = [&](Value *operand) { return areSeparate(operand, depth + 1); };
    if (auto table = tabulate(mask))
      return all_of(*table, [&](uint32_t own) {
        return all_of(seq(warpSize), [&](unsigned other) { return !(own >> other & 1) || (*table)[other] == own; });
      });
    if (Value *members = dividedBy(mask))
      return inner(members);
    Value *condition = nullptr, *x = nullptr, *y = nullptr;
    if (match(mask, m_And(m_Value(x), m_Value(y))) ||
        (match(mask, m_Select(m_Value(condition), m_Value(x), m_Value(y))) && isUniform(condition)))
      return inner(x) && inner(y);
    if (auto *phi = dyn_cast<PHINode>(mask))
      return followsOneArm(*phi) && all_of(phi->incoming_values(), inner);
    Value *width = match(mask, m_Shl(m_Value(x), m_Value(y))) ? widthOf(x) : nullptr;
    return width && isUniform(width) && isMultiple(y, width);
  }

private:
  /// Whether all the lanes at the site computed it at once, if at all.
  bool isCurrent(const Value *value) const {
    const auto *inst = dyn_cast<Instruction>(value);
    const Loop *loop = inst ? loops.getLoopFor(inst->getParent()) : nullptr;
    return !loop || loop->contains(&site);
  }

  bool isUniform(const Value *value) const { return !divergence.varies(value) && isCurrent(value); }

  bool followsOneArm(const PHINode &phi) const {
    const BasicBlock *fork = dominators.getNode(phi.getParent())->getIDom()->getBlock();
    return isCurrent(&phi) && !divergence.parts(*fork) && all_of(phi.blocks(), [&](const BasicBlock *arm) {
             return arm == fork || (arm->getSinglePredecessor() == fork && arm->getSingleSuccessor());
           });
  }

  /// The members of the vote or match that has divided them into groups, such as `mask`; or null. The two sides of a
  /// ballot are as binary_partition builds them.
  Value *dividedBy(Value *mask) const {
    Value *vote = nullptr, *no = nullptr;
    if (auto *select = dyn_cast<SelectInst>(mask)) {
      vote = select->getCondition();
      mask = select->getTrueValue();
      no = select->getFalseValue();
    }
    std::optional<Op> op = warp::opOf(mask);
    if (op != Op::Ballot && (vote || (op != Op::Match32 && op != Op::Match64)))
      return nullptr;
    auto *call = cast<CallInst>(mask);
    Value *members = membersOf(*call);
    if (vote && (call->getArgOperand(0) != vote || !match(no, m_c_Xor(m_Specific(call), m_Specific(members)))))
      return nullptr;
    return isCurrent(call) && !dispatched.contains(call->getParent()) ? members : nullptr;
  }

  /// Whether `value` equals `width`, unless that is 0. The lifter guards each divisor.
  bool isWidth(Value *value, Value *width) const {
    if (Value *x = nullptr; match(atAnyWidth(value), m_UMax(m_Value(x), m_One())))
      value = x;
    if (!match(value, m_Intrinsic<Intrinsic::abs>(m_Specific(width))))
      return isSameNumber(value, width);
    DomConditionCache conditions;
    for (const DomTreeNode *node = dominators.getNode(site.getParent()); (node = node->getIDom());)
      if (auto *branch = dyn_cast<BranchInst>(node->getBlock()->getTerminator()); branch && branch->isConditional())
        conditions.registerBranch(branch);
    SimplifyQuery query(site.getDataLayout(), &dominators, nullptr, &site);
    query.DC = &conditions;
    return isKnownNonNegative(width, query);
  }

  bool isMultiple(Value *value, Value *width) const {
    auto unlessZeroWidth = [&](Value *result) {
      Value *tested = nullptr, *x = nullptr;
      auto isZero = m_SpecificICmp(CmpInst::ICMP_EQ, m_Value(tested), m_Zero());
      bool guards = match(result, m_Select(isZero, m_Value(), m_Value(x))) && isSameNumber(tested, width);
      return atAnyWidth(guards ? x : result);
    };
    Value *x = nullptr, *y = nullptr, *dividend = nullptr, *divisor = nullptr;
    value = unlessZeroWidth(value);
    if (match(value, m_Sub(m_Value(x), m_Value(y))))
      return match(unlessZeroWidth(y), m_URem(m_Value(dividend), m_Value(divisor))) && isSameNumber(dividend, x) &&
             isWidth(divisor, width);
    return match(value, m_c_Mul(m_Specific(width), m_Value(x))) &&
           (cast<Instruction>(value)->hasNoUnsignedWrap() ||
            (match(unlessZeroWidth(x), m_UDiv(m_Value(), m_Value(divisor))) && isWidth(divisor, width)));
  }

  CallInst &site;
  const DominatorTree &dominators;
  const LoopInfo &loops;
  const Divergence &divergence;
  const BlockSet &dispatched;
};

const CallInst *originOf(const Value *mask, unsigned depth) {
  std::optional<Op> op = warp::opOf(mask);
  if (op == Op::ActiveMask || op == Op::Ballot || op == Op::Match32 || op == Op::Match64)
    return cast<CallInst>(mask);
  const Value *x = nullptr, *y = nullptr;
  if (depth == maxDepth ||
      !match(mask, m_CombineOr(m_BitwiseLogic(m_Value(x), m_Value(y)), m_Select(m_Value(), m_Value(x), m_Value(y)))))
    return nullptr;
  const CallInst *first = originOf(x, depth + 1), *second = originOf(y, depth + 1);
  if (match(mask, m_And(m_Value(), m_Value())))
    return first ? first : second;
  return first && second && first->getParent() == second->getParent() ? first : nullptr;
}

} // namespace

bool mayAgree(Value *first, Value *second) {
  if (first == second || (isa<ConstantInt>(first) && isa<ConstantInt>(second)))
    return first == second;
  auto a = tabulate(first), b = tabulate(second);
  return !a || !b || any_of(*a, [&](uint32_t mask) { return is_contained(*b, mask); });
}

unsigned tileOf(Value *mask) {
  const APInt *ones = nullptr;
  Value *first = nullptr;
  mask = unlessEmpty(mask);
  if (!match(mask, m_APInt(ones)) && !match(mask, m_Shl(m_APInt(ones), m_Value(first))))
    return 0;
  unsigned size = ones->popcount();
  bool isTile = ones->isShiftedMask() && isPowerOf2_32(size) && ones->countr_zero() % size == 0;
  return isTile && (!first || isRoundedDown(first, Log2_32(size), cast<Instruction>(mask)->getDataLayout())) ? size : 0;
}

bool hasSeparateGroups(CallInst &site, FunctionAnalysisManager &analyses, const Divergence &divergence,
                       const BlockSet &dispatched) {
  return !divergence.variesMembers(site) || Groups(site, analyses, divergence, dispatched).areSeparate(membersOf(site));
}

SmallVector<CallInst *> sitesWithOverlaps(Function &function, FunctionAnalysisManager &analyses) {
  SmallVector<CallInst *> sites = sitesOf(function);
  erase_if(sites, [](CallInst *site) {
    return site->use_empty() || warp::syncOf(*site) != warp::Sync::Members || warp::isShuffle(*warp::opOf(site)) ||
           site->hasMetadata(gatedMark) || isa<Constant>(membersOf(*site)) || tileOf(membersOf(*site));
  });
  if (sites.empty())
    return {};
  Divergence divergence(function, analyses, {function, warpSize, rowUnitOf(function)});
  erase_if(sites, [&](CallInst *site) { return hasSeparateGroups(*site, analyses, divergence, {}); });
  return sites;
}

const CallInst *originOf(const Value *mask) { return originOf(mask, 0); }

} // namespace ptx2amd::wave
