// Drops the guards that kept floating-point operations exact through the optimiser, where the hardware needs none.
#include "FloatPasses.h"
#include "ptx2amd/Lower/Passes.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/KnownFPClass.h>
#include <llvm/Transforms/Utils/Local.h>

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace ptx2amd::floats;

namespace ptx2amd::lower {
namespace {

bool isArithmetic(Value *x) { return isa<BinaryOperator>(x) || match(x, m_Intrinsic<Intrinsic::fma>()); }

/// Whether the back end is sure to emit an instruction for `x`, which then flushes by itself.
bool isRealArithmetic(Value *x) {
  auto *inst = dyn_cast<Instruction>(x);
  if (!inst || !isArithmetic(inst))
    return false;
  auto identity = m_CombineOr(m_AnyZeroFP(), m_CombineOr(m_FPOne(), m_SpecificFP(-1)));
  return none_of(inst->operands(), [&](Value *operand) { return match(operand, identity); });
}

/// Whether a value may be a converted integer. The back end folds a plain conversion of one back into that integer.
bool mayBeConvertedInteger(const Value *x, unsigned depth = 4) {
  const auto *inst = dyn_cast<Instruction>(x);
  if (!inst || isa<BinaryOperator>(inst) || !x->getType()->isFPOrFPVectorTy())
    return false;
  return isa<SIToFPInst, UIToFPInst>(inst) || (depth > 0 && any_of(inst->operands(), [&](const Value *operand) {
                                                 return mayBeConvertedInteger(operand, depth - 1);
                                               }));
}

/// AMD's conversions to 32 bits saturate and turn NaN into zero, but LLVM adds six instructions to make sure.
/// With a constant, or without the freeze, a plain conversion out of range would be poison.
Value *plainConversion(IntrinsicInst &call) {
  Value *x = call.getArgOperand(0);
  if (call.getType()->getScalarSizeInBits() != 32 || x->getType()->getScalarSizeInBits() < 32 || evaluate(x) ||
      mayBeConvertedInteger(x))
    return nullptr;
  IRBuilder<> b(&call);
  bool isSigned = call.getIntrinsicID() == Intrinsic::fptosi_sat;
  return b.CreateFreeze(isSigned ? b.CreateFPToSI(x, call.getType()) : b.CreateFPToUI(x, call.getType()));
}

bool feedsOnlyFusableSums(Value *x) {
  return all_of(x->users(), [](User *user) {
    auto *inst = cast<Instruction>(user);
    if (inst->getOpcode() == Instruction::FNeg)
      return feedsOnlyFusableSums(inst);
    return (inst->getOpcode() == Instruction::FAdd || inst->getOpcode() == Instruction::FSub) &&
           inst->hasAllowContract();
  });
}

/// The back end would fuse a product into one use while others see it rounded, which breaks the extended-precision
/// arithmetic in CUDA's maths library. It would also fuse an f16 product into an f32 sum, which PTX does not allow.
void limitFusion(Function &function) {
  for (Instruction &inst : instructions(function))
    if (inst.getOpcode() == Instruction::FMul && !feedsOnlyFusableSums(&inst))
      inst.setHasAllowContract(false);
}

/// The back end negates a pair of f32 with a packed addition, which would flush.
void negateEachLane(Instruction &negation) {
  if (!flushesSubnormals(*negation.getFunction()) || all_of(negation.users(), isArithmetic))
    return;
  IRBuilder<> b(&negation);
  replaceAndErase(negation, Builder(b).eachLane(negation.getOperand(0), [&](Values x) { return b.CreateFNeg(x[0]); }));
}

/// Whether `x` may be a bare product once the back end has folded away what merely moves values or signs.
bool mayBeProduct(Value *x, unsigned depth = 6) {
  if (!depth || match(x, m_FMul(m_Value(), m_Value())))
    return true;
  if (!isa<UnaryOperator, BitCastInst, FreezeInst, ExtractElementInst, InsertElementInst, ShuffleVectorInst>(x) &&
      !match(x, m_FCanonicalize(m_Value())))
    return false;
  return any_of(cast<Instruction>(x)->operand_values(), [&](Value *source) { return mayBeProduct(source, depth - 1); });
}

/// The back end merges a product and its conversion to f16 into an fma with +0, which turns -0 into +0.
void separateFromProduct(Instruction &conversion) {
  Value *x = conversion.getOperand(0);
  if (isSingle(x) && mayBeProduct(x))
    conversion.setOperand(0, IRBuilder<>(&conversion).CreateArithmeticFence(x, x->getType()));
}

/// Whether the back end might still find a subnormal constant in `x`.
bool mayFoldToSubnormal(Value *x, const DataLayout &layout) {
  Value *source = nullptr;
  if (match(x, m_CombineOr(m_FNeg(m_Value(source)), m_FAbs(m_Value(source)))))
    return mayFoldToSubnormal(source, layout);
  bool isCast = match(x, m_BitCast(m_Value(source))) && source->getType()->isIntOrIntVectorTy();
  Value *bits = isCast ? source : x;
  if (auto *select = dyn_cast<SelectInst>(bits); select && any_of(select->operands(), IsaPred<Constant>))
    return !computeKnownFPClass(x, layout, fcSubnormal).isKnownNeverSubnormal();
  return isa<Constant>(bits) || (isCast && computeKnownBits(bits, layout).countMinLeadingZeros() > 1);
}

/// The instruction flushes its operands itself.
void dropOperandGuards(Instruction &inst) {
  for (Use &operand : inst.operands()) {
    Value *guarded = operand, *x = nullptr;
    if (!isSingle(guarded))
      continue;
    if (isa<FCmpInst>(inst) && match(guarded, m_Intrinsic<Intrinsic::arithmetic_fence>(m_Value(x))))
      operand.set(x);
    if (match(operand.get(), m_FCanonicalize(m_Value(x))) && !mayFoldToSubnormal(x, inst.getDataLayout()))
      operand.set(x);
    RecursivelyDeleteTriviallyDeadInstructions(guarded);
  }
}

/// Whether the back end may find a constant in a lane of a pair. A pair that is put together as an integer may have
/// one.
bool mayHaveConstantLane(Value *pair) {
  Value *source = nullptr;
  if (match(pair, m_CombineOr(m_ElementWiseBitCast(m_Value(source)), m_FCanonicalize(m_Value(source)))))
    return mayHaveConstantLane(source);
  if (match(pair, m_BitCast(m_Value(source))))
    return isa<BinaryOperator, CastInst>(source);
  auto isKnown = [&](unsigned lane) { return isa_and_nonnull<Constant>(findScalarElement(pair, lane)); };
  return isa<Constant>(pair) ? !getSplatValue(pair) : isKnown(0) || isKnown(1);
}

/// The back end may split a pair, and then fold a lane's constants without flushing them or the result.
void hideConstantLanes(Instruction &pair) {
  for (Use &operand : pair.operands())
    if (operand->getType()->isVectorTy() && mayHaveConstantLane(operand))
      operand.set(IRBuilder<>(&pair).CreateArithmeticFence(operand, operand->getType()));
}

/// The back end would take a pair of halves apart to replace its NaNs. As integers it stays whole.
Value *replacePairOfNaNs(Instruction &inst) {
  Type *type = inst.getType();
  Value *x = nullptr, *nan = canonicalNaN(type);
  if (!match(&inst,
             m_Select(m_SpecificFCmp(FCmpInst::FCMP_UNO, m_Value(x), m_AnyZeroFP()), m_Specific(nan), m_Deferred(x))) &&
      !match(&inst,
             m_Select(m_SpecificFCmp(FCmpInst::FCMP_ORD, m_Value(x), m_AnyZeroFP()), m_Deferred(x), m_Specific(nan))))
    return nullptr;
  IRBuilder<> b(&inst);
  Builder f(b);
  Value *bits = f.bitsOf(x), *ones = f.bitsOf(nan);
  Value *isNaN = b.CreateAShr(b.CreateSub(f.bitsOf(ConstantFP::getInfinity(type)), b.CreateAnd(bits, ones)), 15);
  return b.CreateBitCast(b.CreateXor(bits, b.CreateAnd(b.CreateXor(bits, ones), isNaN)), type);
}

void finish(Instruction &inst) {
  Value *x = nullptr;
  if (isArithmetic(&inst) && isSingle(&inst) && inst.getType()->isVectorTy() && flushesSubnormals(*inst.getFunction()))
    hideConstantLanes(inst);
  if (foldsSubnormalsExactly(inst) && flushesSubnormals(*inst.getFunction()))
    return dropOperandGuards(inst);
  if (isa<FPTruncInst>(inst) && inst.getType()->getScalarType()->isHalfTy())
    return separateFromProduct(inst);
  if (inst.getOpcode() == Instruction::FNeg && isSingle(&inst) && inst.getType()->isVectorTy())
    return negateEachLane(inst);
  if (inst.getType()->isVectorTy() && inst.getType()->getScalarType()->isHalfTy())
    if (Value *replaced = replacePairOfNaNs(inst))
      return replaceAndErase(inst, replaced);
  // The guard would stop a multiplication from fusing with an addition.
  if (match(&inst, m_FCanonicalize(m_Value(x))) && isRealArithmetic(x))
    return replaceAndErase(inst, x);
  auto *call = dyn_cast<IntrinsicInst>(&inst);
  if (call && is_contained({Intrinsic::fptosi_sat, Intrinsic::fptoui_sat}, call->getIntrinsicID()))
    if (Value *plain = plainConversion(*call))
      replaceAndErase(inst, plain);
}

} // namespace

void finishFloatOps(Module &module, const PassContext &context) {
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    // Outside IEEE mode, min and max pass over a signalling NaN as PTX's do, with no instruction to quieten it first.
    if (context.target.generation < Generation::Gfx12)
      function.addFnAttr("amdgpu-ieee", "false");
    releaseApproximations(function);
    for (Instruction &inst : make_early_inc_range(instructions(function)))
      finish(inst);
    limitFusion(function);
  }
}

} // namespace ptx2amd::lower
