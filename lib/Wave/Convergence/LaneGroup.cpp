#include "LaneGroup.h"

#include "Sites.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownBits.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::wave {
namespace {

using warp::Op;
using warp::warpSize;

constexpr uint32_t anyIndex = 1023;
constexpr unsigned maxDepth = 6;

AxisBits varyingIn(ArrayRef<uint64_t> shape, unsigned lanes) {
  AxisBits bits = {anyIndex, anyIndex, anyIndex};
  for (auto [axis, extent] : enumerate(shape)) {
    bool isLast = all_of(shape.drop_front(axis + 1), [](uint64_t later) { return later == 1; });
    uint64_t taken = isLast || extent % lanes == 0 ? lanes : extent;
    if (!isPowerOf2_64(taken))
      break;
    bits[axis] = taken - 1;
    lanes /= taken;
  }
  return bits;
}

void fixBits(const Value *value, uint32_t bits, Guards::Fixed &fixed, unsigned depth) {
  const Value *x = nullptr;
  uint64_t constant = 0;
  if (std::optional<unsigned> axis = axisOf(value))
    fixed.tid[*axis] |= bits;
  else if (warp::opOf(value) == Op::Lane)
    fixed.lane |= bits;
  else if (depth < maxDepth && match(value, m_LShr(m_Value(x), m_ConstantInt(constant))) && constant < 32)
    fixBits(x, bits << constant, fixed, depth + 1);
  else if (depth < maxDepth && match(value, m_And(m_Value(x), m_ConstantInt(constant))))
    fixBits(x, bits & constant, fixed, depth + 1);
}

void fixZero(const Value *value, Guards::Fixed &fixed, unsigned depth) {
  const Value *x = nullptr, *y = nullptr;
  if (depth == maxDepth || !match(value, m_Or(m_Value(x), m_Value(y))))
    return fixBits(value, ~0u, fixed, depth);
  fixZero(x, fixed, depth + 1);
  fixZero(y, fixed, depth + 1);
}

/// Whether `elect` for the whole warp has made this value.
bool isLeader(const Value *value) {
  const Value *lanes = nullptr;
  return match(value, m_Intrinsic<Intrinsic::cttz>(m_Value(lanes))) && warp::opOf(lanes) == Op::Ballot &&
         match(cast<CallInst>(lanes)->getArgOperand(0), m_One()) && waitsForWholeWarp(*cast<CallInst>(lanes));
}

void assume(const Value *condition, bool truth, Guards::Fixed &fixed, unsigned depth) {
  const Value *x = nullptr, *y = nullptr;
  if (depth == maxDepth)
    return;
  if (match(condition, m_Not(m_Value(x))))
    return assume(x, !truth, fixed, depth + 1);
  if (truth ? match(condition, m_LogicalAnd(m_Value(x), m_Value(y)))
            : match(condition, m_LogicalOr(m_Value(x), m_Value(y)))) {
    assume(x, truth, fixed, depth + 1);
    return assume(y, truth, fixed, depth + 1);
  }
  const auto *compare = dyn_cast<ICmpInst>(condition);
  if (!compare || !compare->getOperand(0)->getType()->isIntegerTy(32))
    return;
  CmpInst::Predicate predicate = truth ? compare->getPredicate() : compare->getInversePredicate();
  x = compare->getOperand(0);
  y = compare->getOperand(1);
  auto isElected = [](const Value *lane, const Value *leader) {
    return warp::opOf(lane) == Op::Lane && isLeader(leader);
  };
  if (predicate == CmpInst::ICMP_EQ && (isElected(x, y) || isElected(y, x)))
    fixed.lane = warpSize - 1;
  const APInt *bound = nullptr;
  if (!match(y, m_APInt(bound)))
    return;
  ConstantRange possible =
      ConstantRange::fromKnownBits(computeKnownBits(x, compare->getDataLayout()), /*IsSigned=*/false);
  KnownBits known = possible.intersectWith(ConstantRange::makeExactICmpRegion(predicate, *bound)).toKnownBits();
  known.isZero() ? fixZero(x, fixed, depth) : fixBits(x, (known.Zero | known.One).getZExtValue(), fixed, depth);
}

/// Whether lanes that agree in the `fixed` ones of the `varying` bits can differ only in the `allowed` ones.
bool differWithin(const AxisBits &varying, const AxisBits &fixed, const AxisBits &allowed) {
  return all_of(seq(3), [&](unsigned axis) { return !(varying[axis] & ~fixed[axis] & ~allowed[axis]); });
}

} // namespace

LaneGroup::LaneGroup(const Function &kernel, unsigned size, unsigned rowUnit)
    : size(size), rowUnit(rowUnit), varying{anyIndex, anyIndex, anyIndex} {
  if (const MDNode *required = kernel.getMetadata("reqd_work_group_size")) {
    SmallVector<uint64_t, 3> shape;
    for (const MDOperand &extent : required->operands())
      shape.push_back(mdconst::extract<ConstantInt>(extent)->getZExtValue());
    varying = varyingIn(shape, size);
    this->rowUnit = std::max<unsigned>(rowUnit, shape[0] & -shape[0]);
  }
  if (rowUnit % size == 0)
    varying = {size - 1, 0, 0};
}

std::optional<unsigned> axisOf(const Value *value) {
  constexpr Intrinsic::ID ids[] = {Intrinsic::amdgcn_workitem_id_x, Intrinsic::amdgcn_workitem_id_y,
                                   Intrinsic::amdgcn_workitem_id_z};
  const auto *call = dyn_cast<CallInst>(value);
  const Intrinsic::ID *id = call ? find(ids, call->getIntrinsicID()) : std::end(ids);
  return id == std::end(ids) ? std::nullopt : std::optional<unsigned>(id - ids);
}

Guards::Guards(const DominatorTree &dominators, LaneGroup group)
    : group(group), warp(*dominators.getRoot()->getParent(), std::min(group.size, warpSize), group.rowUnit) {
  for (const DomTreeNode *node : depth_first(dominators.getRootNode())) {
    const BasicBlock *block = node->getBlock(), *from = node->getIDom() ? node->getIDom()->getBlock() : nullptr;
    Fixed here = fixed.lookup(from);
    if (const auto *branch = from ? dyn_cast<BranchInst>(from->getTerminator()) : nullptr;
        branch && branch->isConditional() && is_contained(branch->successors(), block) &&
        dominators.dominates(BasicBlockEdge(from, block), block))
      assume(branch->getCondition(), branch->getSuccessor(0) == block, here, 0);
    fixed[block] = here;
  }
}

bool Guards::admitOneLane(const BasicBlock &block) const {
  Fixed here = fixed.lookup(&block);
  return admitOneWarp(block) && (!((warp.size - 1) & ~here.lane) || differWithin(warp.varying, here.tid, {}));
}

bool Guards::admitOneWarp(const BasicBlock &block) const {
  // Only where the wave's lanes have a bit each for their number does one bit tell its warps apart.
  bool isExact = !is_contained(group.varying, anyIndex);
  return group.size <= warpSize ||
         differWithin(group.varying, fixed.lookup(&block).tid, isExact ? warp.varying : AxisBits());
}

} // namespace ptx2amd::wave
