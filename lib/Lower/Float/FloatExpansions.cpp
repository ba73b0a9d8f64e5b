// Expands the floating-point operations that the target lacks, or that LLVM would get wrong.
#include "FloatPasses.h"
#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Support/WorksAround.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace ptx2amd::floats;

namespace ptx2amd::lower {
namespace {

Constant *evaluate(Value *value, unsigned depth) {
  auto *inst = dyn_cast<Instruction>(value);
  if (!inst || !depth || isa<PHINode>(inst) || inst->mayReadOrWriteMemory())
    return dyn_cast<Constant>(value);
  SmallVector<Constant *, 4> operands;
  for (Value *operand : inst->operands())
    if (!operands.emplace_back(evaluate(operand, depth - 1)))
      return nullptr;
  return ConstantFoldInstOperands(inst, operands, inst->getDataLayout());
}

template <typename Pattern> bool evaluatesTo(Value *value, Pattern pattern) {
  Constant *constant = lower::evaluate(value);
  return constant && match(constant, pattern);
}

Value *oddness(const Builder &f, Value *x) { return f.ir.CreateAnd(f.ir.CreateLShr(f.bitsOf(x), 16), 1); }

/// `tiesAway` is 1 where a tie goes away from zero, else 0.
Value *roundWithTies(const Builder &f, Value *x, Value *tiesAway) {
  IRBuilderBase &b = f.ir;
  Value *sum = b.CreateAdd(b.CreateAdd(f.bitsOf(x), tiesAway), integer(tiesAway, 0x7fff));
  return f.chopToBFloat(b.CreateSelect(f.isNaN(x), canonicalNaN(x->getType()), b.CreateBitCast(sum, x->getType())));
}

/// LLVM rounds to f32 and then again, which goes wrong where the first rounding makes a tie. Only a product that is a
/// tie itself, with an addend too small to show, does that; and then the residual below is exact.
Value *expandBFloatFma(IRBuilderBase &b, CallInst &fma) {
  Builder f(b);
  Value *x = f.widen(fma.getArgOperand(0)), *y = f.widen(fma.getArgOperand(1)), *z = f.widen(fma.getArgOperand(2));
  Value *sum = f.fma(x, y, z);
  // Before sm_90, additions and multiplications are spelt as fma.
  auto unit = m_CombineOr(m_FPOne(), m_SpecificFP(-1));
  if (evaluatesTo(fma.getArgOperand(0), unit) || evaluatesTo(fma.getArgOperand(1), unit) ||
      evaluatesTo(fma.getArgOperand(2), m_AnyZeroFP()))
    return f.convert(sum, b.getBFloatTy());
  Value *residual = f.add(f.fma(x, y, b.CreateFNeg(sum)), z);
  Value *sumBits = f.bitsOf(sum);
  Value *sameSign = b.CreateLShr(b.CreateNot(b.CreateXor(sumBits, f.bitsOf(residual))), 31);
  Value *exact = f.compare(CmpInst::FCMP_OEQ, residual, number(residual, 0));
  return roundWithTies(f, sum, b.CreateSelect(exact, oddness(f, sum), sameSign));
}

Value *expandFp8(IRBuilderBase &b, Value *pair, bool isE4m3, const Target &target) {
  if (target.has(Feature::ConvertFp8)) {
    Value *low = b.CreateExtractElement(pair, uint64_t(0)), *high = b.CreateExtractElement(pair, 1);
    Value *word = b.CreateIntrinsic(isE4m3 ? Intrinsic::amdgcn_cvt_pk_fp8_f32 : Intrinsic::amdgcn_cvt_pk_bf8_f32,
                                    {low, high, b.getInt32(0), b.getFalse()});
    return b.CreateTrunc(word, b.getInt16Ty());
  }
  Builder f(b);
  Value *codes = f.nearestCode(f.abs(pair), isE4m3 ? APFloat::Float8E4M3FN() : APFloat::Float8E5M2());
  codes = b.CreateOr(codes, b.CreateAnd(b.CreateLShr(f.bitsOf(pair), 24), 0x80));
  return b.CreateBitCast(b.CreateTrunc(codes, codes->getType()->getWithNewBitWidth(8)), b.getInt16Ty());
}

/// CUDA's expf rounds t*K + C down, with t clamped to [0, 1] and every result in one binade. There the residual is
/// easy to get, which spares the commonest directed operation a change of mode.
Value *expandBoundedFma(IRBuilderBase &b, CallInst &fma) {
  Value *t = fma.getArgOperand(0);
  auto *scale = dyn_cast_or_null<ConstantFP>(lower::evaluate(fma.getArgOperand(1)));
  auto *base = dyn_cast_or_null<ConstantFP>(lower::evaluate(fma.getArgOperand(2)));
  if (!isSingle(t) || !scale || !base || !isSaturated(withoutCasts(t)) ||
      !match(fma.getArgOperand(3), m_SpecificInt(unsigned(Rounding::Down))))
    return nullptr;
  float factor = scale->getValue().convertToFloat(), lowest = base->getValue().convertToFloat();
  if (!(factor >= 1 && lowest >= 1 && std::isfinite(lowest + factor)) ||
      std::ilogb(lowest) != std::ilogb(lowest + factor))
    return nullptr;
  Builder f(b, Subnormals::Either);
  Value *nearest = f.fma(t, scale, base);
  Value *residual = f.fma(t, scale, f.sub(base, nearest));
  Value *bits = f.bitsOf(nearest);
  return b.CreateBitCast(b.CreateAdd(bits, b.CreateAShr(f.bitsOf(residual), 31)), t->getType());
}

Value *expand(CallInst &call, const Target &target) {
  IRBuilder<> b(&call);
  Intrinsic::ID id = call.getIntrinsicID();
  if (id == Intrinsic::fma && isBFloat(&call) && worksAround("bfloat-fma"))
    return expandBFloatFma(b, call);
  std::optional<ops::Op> op = ops::opOf(&call);
  if (op == ops::Op::RoundedFma)
    return expandBoundedFma(b, call);
  if (op == ops::Op::NarrowE4m3 || op == ops::Op::NarrowE5m2)
    return expandFp8(b, call.getArgOperand(0), op == ops::Op::NarrowE4m3, target);
  return foldApproximation(call);
}

} // namespace

Constant *evaluate(Value *value) { return evaluate(value, 6); }

Value *withoutCasts(Value *value) {
  while (auto *cast = dyn_cast<BitCastInst>(value))
    value = cast->getOperand(0);
  return value;
}

bool isSaturated(Value *x) {
  auto floor = m_Intrinsic<Intrinsic::maximumnum>(m_Value(), m_PosZeroFP());
  return match(x, m_Intrinsic<Intrinsic::minimumnum>(floor, m_FPOne()));
}

Value *roundToBFloat(const Builder &f, Value *x) { return roundWithTies(f, x, oddness(f, x)); }

bool narrowsToBFloat(const Instruction &inst) {
  return isa<FPTruncInst>(inst) && isBFloat(&inst) && isSingle(inst.getOperand(0));
}

void replaceAndErase(Instruction &inst, Value *replacement) {
  inst.replaceAllUsesWith(replacement);
  inst.eraseFromParent();
}

void expandFloatOps(Module &module, const PassContext &context) {
  for (Function &function : module)
    for (Instruction &inst : make_early_inc_range(instructions(function)))
      if (auto *call = dyn_cast<CallInst>(&inst))
        if (Value *replacement = expand(*call, context.target))
          replaceAndErase(inst, replacement);
}

} // namespace ptx2amd::lower
