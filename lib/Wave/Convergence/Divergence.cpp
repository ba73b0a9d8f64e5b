// LLVM's uniformity analysis, told what it cannot know: what the ptx.* calls return, and which bits of %tid the
// lanes share.
#include "Divergence.h"

#include "Masks.h"
#include "Sites.h"
#include "SpinLoops.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CycleAnalysis.h>
#include <llvm/Analysis/TargetTransformInfoImpl.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/KnownBits.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::wave {
namespace {

using warp::Op;

using Values = DenseSet<const Value *>;

/// Each round can prove uniform what the round before left an operand short of.
constexpr unsigned maxRounds = 3;

/// Whether lanes that run this at different times can get different results from the same operands.
bool dependsOnTime(const Value *value, const BlockSet &dispatched) {
  const auto *inst = dyn_cast<Instruction>(value);
  if (!inst || !dispatched.contains(inst->getParent()))
    return false;
  if (const auto *load = dyn_cast<LoadInst>(inst))
    return load->getPointerAddressSpace() != AMDGPUAS::CONSTANT_ADDRESS;
  return inst->mayReadFromMemory() || isSite(*inst) || warp::opOf(inst) == Op::ActiveMask;
}

/// Whether all the lanes of a group, which is at most a warp, read one lane if they agree on the lane operand.
bool isBroadcast(const CallInst &call, unsigned lanes) {
  const auto *bounds = warp::opOf(&call) == Op::ShuffleIndex ? dyn_cast<ConstantInt>(call.getArgOperand(2)) : nullptr;
  if (!bounds)
    return false;
  uint32_t segment = bounds->getZExtValue() >> 8, clamp = bounds->getZExtValue();
  return !(segment & (lanes - 1)) && !(~(segment | clamp) & (warp::warpSize - 1));
}

/// The answer comes from one load, which the lanes of a warp make together.
bool pollsPlainBarrier(const Value *value) {
  const auto *call = dyn_cast<CallInst>(value);
  return call && call->getCalledOperand()->getName().split('.').first == barrierPollName &&
         match(call->getArgOperand(call->arg_size() - 1), m_Zero());
}

bool combinesMembers(const Value &value) {
  std::optional<Op> op = warp::opOf(&value);
  return op && (op == Op::Ballot || warp::isReduction(*op));
}

/// LLVM takes a result to vary if any operand does. While this lives, those that do not matter are constants.
class HiddenOperands {
public:
  HiddenOperands(Function &kernel, unsigned lanes) {
    for (CallInst *site : sitesOf(kernel)) {
      bool combines = combinesMembers(*site), broadcasts = isBroadcast(*site, lanes);
      if (combines || broadcasts)
        hide(site->getArgOperandUse(0));
      if (broadcasts || (combines && tileOf(membersOf(*site)) >= lanes))
        hide(*std::prev(site->arg_end()));
    }
  }
  ~HiddenOperands() {
    for (auto [use, value] : hidden)
      use->set(value);
  }

private:
  void hide(Use &use) {
    hidden.emplace_back(&use, use.get());
    use.set(PoisonValue::get(use->getType()));
  }

  SmallVector<std::pair<Use *, Value *>> hidden;
};

class Sources final : public TargetTransformInfoImplBase {
public:
  Sources(const Function &kernel, const TargetTransformInfo &target, unsigned lanes, const Values &proved,
          const BlockSet &dispatched)
      : TargetTransformInfoImplBase(kernel.getDataLayout()), target(target), proved(proved), dispatched(dispatched),
        lanes(lanes), hasStack(any_of(instructions(kernel), IsaPred<AllocaInst>)) {}

  bool hasBranchDivergence(const Function *) const override { return true; }

  InstructionUniformity getInstructionUniformity(const Value *value) const override {
    if (proved.contains(value))
      return InstructionUniformity::AlwaysUniform;
    if (dependsOnTime(value, dispatched))
      return InstructionUniformity::NeverUniform;
    if (lanes <= warp::warpSize && pollsPlainBarrier(value))
      return InstructionUniformity::AlwaysUniform;
    // One generic address is different memory in each lane only if it is the stack's.
    if (const auto *load = dyn_cast<LoadInst>(value); load && load->isSimple() && !hasStack)
      return InstructionUniformity::Default;
    std::optional<Op> op = warp::opOf(value);
    return op ? uniformityOf(*op, cast<CallInst>(*value)) : target.getInstructionUniformity(value);
  }

private:
  InstructionUniformity uniformityOf(Op op, const CallInst &call) const {
    bool withinWarp = lanes <= warp::warpSize;
    if (op == Op::UnitLimit || op == Op::UnitId || op == Op::Clock || op == Op::Nanoseconds ||
        (withinWarp && op == Op::ActiveMask))
      return InstructionUniformity::AlwaysUniform;
    if (op == Op::BarrierCount)
      return withinWarp || call.getArgOperand(BarrierThreads) == Constant::getNullValue(call.getType())
                 ? InstructionUniformity::AlwaysUniform
                 : InstructionUniformity::NeverUniform;
    // The lanes of a tile may read from different tiles.
    bool followsOperands = (withinWarp && (combinesMembers(call) || isBroadcast(call, lanes))) ||
                           (lanes >= warp::warpSize && warp::isShuffle(op));
    return followsOperands ? InstructionUniformity::Default : InstructionUniformity::NeverUniform;
  }

  const TargetTransformInfo &target;
  const Values &proved;
  const BlockSet &dispatched;
  unsigned lanes;
  bool hasStack;
};

/// Follows the bits of %tid that differ within a group, to find values such as `%tid.x / 32` that have none left.
class VaryingBits {
public:
  VaryingBits(const UniformityInfo &uniformity, const CycleInfo &cycles, LaneGroup group, const BlockSet &dispatched)
      : uniformity(uniformity), cycles(cycles), group(group), dispatched(dispatched) {}

  void findUniform(const Function &kernel, Values &found) {
    for (const BasicBlock *block : ReversePostOrderTraversal(&kernel))
      for (const Instruction &inst : *block) {
        if (!inst.getType()->isIntegerTy() || uniformity.isUniform(cast<Value>(&inst)))
          continue;
        APInt bits = compute(inst);
        if (bits.isZero())
          found.insert(&inst);
        if (!bits.isAllOnes())
          varying[&inst] = bits;
      }
  }

private:
  APInt of(const Use &use) const {
    unsigned width = use->getType()->getIntegerBitWidth();
    if (!uniformity.isDivergentUse(use))
      return APInt::getZero(width);
    // After a loop, lanes may hold values from different rounds.
    const auto *inst = dyn_cast<Instruction>(use.get());
    const Cycle *cycle = inst ? cycles.getCycle(inst->getParent()) : nullptr;
    auto known = varying.find(use.get());
    bool isCurrent = !cycle || cycle->contains(cast<Instruction>(use.getUser())->getParent());
    return isCurrent && known != varying.end() ? known->second : APInt::getAllOnes(width);
  }

  unsigned lowZeros(const Value *value, const DataLayout &layout, unsigned depth = 0) const {
    if (warp::isBlockWidth(value))
      return Log2_32(group.rowUnit);
    const Value *x = nullptr, *y = nullptr;
    unsigned zeros = computeKnownBits(value, layout).countMinTrailingZeros();
    if (depth == MaxAnalysisRecursionDepth)
      return zeros;
    auto inner = [&](const Value *operand) { return lowZeros(operand, layout, depth + 1); };
    if (match(value, m_Mul(m_Value(x), m_Value(y))))
      return inner(x) + inner(y);
    if (match(value, m_Add(m_Value(x), m_Value(y))))
      return std::min(inner(x), inner(y));
    return match(value, m_CombineOr(m_ZExtOrSExt(m_Value(x)), m_Shl(m_Value(x), m_Value()))) ? std::max(zeros, inner(x))
                                                                                             : zeros;
  }

  /// A sum has no carry out of the varying bits if one term or the other is zero in each of them, and in those below.
  std::optional<APInt> ofSum(const Instruction &sum) const {
    APInt bits = of(sum.getOperandUse(0)) | of(sum.getOperandUse(1)), zero = APInt::getZero(bits.getBitWidth());
    if (bits.isAllOnes())
      return std::nullopt;
    for (const Value *term : sum.operand_values()) {
      zero |= computeKnownBits(term, sum.getDataLayout()).Zero;
      zero.setLowBits(std::min(lowZeros(term, sum.getDataLayout()), zero.getBitWidth()));
    }
    return bits.getActiveBits() <= zero.countr_one() ? std::optional(bits) : std::nullopt;
  }

  /// A counter keeps the varying bits that it starts with, if its steps are above them.
  std::optional<APInt> ofCounter(const PHINode &phi) const {
    BinaryOperator *sum = nullptr;
    Value *start = nullptr, *step = nullptr;
    if (!matchSimpleRecurrence(&phi, sum, start, step) || sum->getOpcode() != Instruction::Add ||
        uniformity.isDivergentUse(*find(sum->operands(), step)) ||
        cycles.getCycle(sum->getParent()) != cycles.getCycle(phi.getParent()))
      return std::nullopt;
    APInt bits = of(*find(phi.operands(), start));
    return bits.getActiveBits() <= lowZeros(step, phi.getDataLayout()) ? std::optional(bits) : std::nullopt;
  }

  /// An order comparison is uniform if the bound, operand `side`, lies between two runs of the other's varying bits.
  bool isUniformComparison(const ICmpInst &compare, unsigned side) const {
    const Use &bound = compare.getOperandUse(side);
    if (!compare.isRelational() || !bound->getType()->isIntegerTy() || !of(bound).isZero())
      return false;
    CmpInst::Predicate predicate = side ? compare.getPredicate() : compare.getSwappedPredicate();
    unsigned run = ICmpInst::isLT(predicate) || ICmpInst::isGE(predicate)
                       ? lowZeros(bound, compare.getDataLayout())
                       : computeKnownBits(bound, compare.getDataLayout()).countMinTrailingOnes();
    APInt bits = of(compare.getOperandUse(1 - side));
    return bits.getActiveBits() <= std::min(run, bits.getBitWidth() - 1);
  }

  APInt compute(const Instruction &inst) const {
    unsigned width = inst.getType()->getIntegerBitWidth();
    APInt all = APInt::getAllOnes(width);
    const APInt *constant = nullptr;
    auto operand = [&](unsigned i) { return of(inst.getOperandUse(i)); };
    if (std::optional<unsigned> axis = axisOf(&inst))
      return APInt(width, group.varying[*axis]);
    if (warp::opOf(&inst) == Op::Lane)
      return APInt(width, std::min(group.size, warp::warpSize) - 1);
    if (match(&inst, m_And(m_Value(), m_APInt(constant))))
      return operand(0) & *constant;
    // A warp's lanes differ in no more bits than the wave's.
    if (warp::opOf(&inst) == Op::ShuffleIndex && group.size >= warp::warpSize && !dependsOnTime(&inst, dispatched))
      return operand(0);
    if (inst.isBitwiseLogicOp())
      return operand(0) | operand(1);
    if (match(&inst, m_Shift(m_Value(), m_APInt(constant)))) {
      APInt bits = operand(0);
      return inst.getOpcode() == Instruction::Shl ? bits.shl(*constant)
             : inst.isArithmeticShift()           ? bits.ashr(*constant)
                                                  : bits.lshr(*constant);
    }
    if (isa<TruncInst, ZExtInst, SExtInst>(inst))
      return isa<SExtInst>(inst) ? operand(0).sext(width) : operand(0).zextOrTrunc(width);
    if (inst.getOpcode() == Instruction::Add)
      return ofSum(inst).value_or(all);
    if (const auto *phi = dyn_cast<PHINode>(&inst))
      return ofCounter(*phi).value_or(all);
    if (match(&inst, m_UDiv(m_Value(), m_APInt(constant))) && operand(0).getActiveBits() <= constant->countr_zero())
      return APInt::getZero(width);
    const auto *compare = dyn_cast<ICmpInst>(&inst);
    return compare && (isUniformComparison(*compare, 0) || isUniformComparison(*compare, 1)) ? APInt::getZero(width)
                                                                                             : all;
  }

  const UniformityInfo &uniformity;
  const CycleInfo &cycles;
  LaneGroup group;
  const BlockSet &dispatched;
  DenseMap<const Value *, APInt> varying;
};

} // namespace

Divergence::Divergence(Function &kernel, FunctionAnalysisManager &analyses, LaneGroup group, const BlockSet &dispatched,
                       const Divergence *ofWarps) {
  const TargetTransformInfo &target = analyses.getResult<TargetIRAnalysis>(kernel);
  Values proved;
  FunctionAnalysisManager own;
  own.registerPass([&] {
    return TargetIRAnalysis([&](const Function &) {
      return TargetTransformInfo(std::make_unique<Sources>(kernel, target, group.size, proved, dispatched));
    });
  });
  own.registerPass([] { return PassInstrumentationAnalysis(); });
  own.registerPass([] { return DominatorTreeAnalysis(); });
  own.registerPass([] { return CycleAnalysis(); });

  auto analyse = [&] {
    std::optional<HiddenOperands> hidden;
    if (group.size <= warp::warpSize)
      hidden.emplace(kernel, group.size);
    return UniformityInfoAnalysis().run(kernel, own);
  };
  UniformityInfo uniformity = analyse();
  for (unsigned round = 0; round < maxRounds; ++round) {
    size_t before = proved.size();
    VaryingBits(uniformity, own.getResult<CycleAnalysis>(kernel), group, dispatched).findUniform(kernel, proved);
    if (proved.size() == before)
      break;
    uniformity = analyse();
  }

  Guards guards(own.getResult<DominatorTreeAnalysis>(kernel), group);
  for (const BasicBlock &block : kernel)
    if (uniformity.hasDivergentTerminator(block) && !guards.admitOneLane(block) &&
        (!ofWarps || !guards.admitOneWarp(block) || ofWarps->parts(block)))
      branches.insert(&block);
  for (const Instruction &inst : instructions(kernel))
    if (uniformity.isDivergent(cast<Value>(&inst)))
      values.insert(&inst);
  for (const CallInst *site : sitesOf(kernel))
    if (warp::syncOf(*site) == warp::Sync::Members && uniformity.isDivergentUse(*std::prev(site->arg_end())))
      sitesWithVaryingMembers.insert(site);
    else if (isBarrier(*site) && uniformity.isDivergentUse(site->getArgOperandUse(BarrierId)))
      barriersWithVaryingId.insert(site);
}

} // namespace ptx2amd::wave
