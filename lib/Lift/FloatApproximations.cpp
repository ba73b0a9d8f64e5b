// The .approx instructions. AMD's f32 rcp, sqrt, rsq, log and exp flush subnormals in every mode, which is what .ftz
// asks for. Without .ftz, operands are scaled clear of the subnormals.
#include "Floats.h"

#include <numbers>

using namespace llvm;
using namespace ptx2amd::floats;

namespace ptx2amd::lifting {
namespace {

constexpr double smallestNormal = 0x1p-126;

Value *hardware(const Builder &f, Intrinsic::ID id, Value *x) { return f.keeping().call(id, x); }

Value *isBelow(const Builder &f, Value *x, double limit) {
  return f.either().compare(CmpInst::FCMP_OLT, x, number(x, limit));
}

Value *choose(const Builder &f, Value *condition, float chosen, float otherwise) {
  llvm::Type *type = f.ir.getFloatTy();
  return f.ir.CreateSelect(condition, ConstantFP::get(type, chosen), ConstantFP::get(type, otherwise));
}

/// 1/x as a fraction in (1, 2] and a power of two.
std::pair<Value *, Value *> splitReciprocal(const Builder &f, Value *x) {
  Value *fraction = hardware(f, Intrinsic::amdgcn_rcp, f.call(Intrinsic::amdgcn_frexp_mant, x));
  return {fraction, f.ir.CreateNeg(f.ir.CreateIntrinsic(f.ir.getInt32Ty(), Intrinsic::amdgcn_frexp_exp, {x}))};
}

Value *reciprocal(const Builder &f, Value *x) {
  if (f.flushes())
    return hardware(f, Intrinsic::amdgcn_rcp, x);
  auto [fraction, exponent] = splitReciprocal(f, x);
  return f.call(Intrinsic::ldexp, {fraction, exponent});
}

/// sqrt, rsq or log. `undo` is the factor, or for log the term, that makes up for scaling the operand by 2^32.
Value *ofPositive(const Builder &f, Intrinsic::ID id, Value *x, float undo) {
  if (f.flushes())
    return hardware(f, id, x);
  Value *tiny = isBelow(f, x, smallestNormal);
  Value *result = hardware(f, id, f.mul(x, choose(f, tiny, 0x1p32, 1)));
  return id == Intrinsic::amdgcn_log ? f.either().add(result, choose(f, tiny, undo, 0))
                                     : f.either().mul(result, choose(f, tiny, undo, 1));
}

Value *powerOfTwo(const Builder &f, Value *x) {
  if (f.flushes())
    return hardware(f, Intrinsic::amdgcn_exp2, x);
  Value *tiny = isBelow(f, x, -126);
  Value *result = hardware(f, Intrinsic::amdgcn_exp2, f.either().add(x, choose(f, tiny, 64, 0)));
  return f.mul(result, choose(f, tiny, 0x1p-64, 1));
}

/// AMD's sine and cosine take whole turns. Their bounds are absolute, so they need not keep subnormals.
Value *ofAngle(const Builder &f, Intrinsic::ID id, Value *x) {
  Builder scale = f.flushes() && id == Intrinsic::amdgcn_sin ? f : f.either();
  return hardware(f, id, scale.mul(x, number(x, float(std::numbers::inv_pi / 2))));
}

/// 1 - 2 / (e^2x + 1), which cancels near zero, where x itself is close enough.
Value *hyperbolicTangent(const Builder &f, Value *x) {
  Builder any = f.either();
  Value *power = hardware(f, Intrinsic::amdgcn_exp2, any.mul(x, number(x, float(2 * std::numbers::log2e))));
  Value *fraction = hardware(f, Intrinsic::amdgcn_rcp, any.add(power, number(x, 1)));
  Value *result = any.fma(fraction, number(x, -2), number(x, 1));
  return f.ir.CreateSelect(isBelow(f, f.abs(x), 0x1p-7), x, result);
}

/// CUDA's rsqrt() is this instruction, and promises 1 ULP. One cubic step gets there from AMD's 23 bits.
Value *reciprocalRootOfDouble(const Builder &f, Value *x) {
  Value *guess = hardware(f, Intrinsic::amdgcn_rsq, x);
  Value *error = f.fma(f.mul(f.ir.CreateFNeg(guess), x), guess, number(x, 1));
  Value *series = f.fma(error, number(x, 0.375), number(x, 0.5));
  Value *refined = f.fma(f.mul(guess, error), series, guess);
  return f.ir.CreateSelect(f.ir.createIsFPClass(x, fcPosNormal | fcPosSubnormal), refined, guess);
}

Value *ofSingle(StringRef opcode, const Builder &f, Value *x) {
  if (opcode == "rcp")
    return reciprocal(f, x);
  if (opcode == "sqrt")
    return ofPositive(f, Intrinsic::amdgcn_sqrt, x, 0x1p-16);
  if (opcode == "rsqrt")
    return ofPositive(f, Intrinsic::amdgcn_rsq, x, 0x1p16);
  if (opcode == "lg2")
    return ofPositive(f, Intrinsic::amdgcn_log, x, -32);
  if (opcode == "ex2")
    return powerOfTwo(f, x);
  if (opcode == "tanh")
    return hyperbolicTangent(f, x);
  return ofAngle(f, opcode == "sin" ? Intrinsic::amdgcn_sin : Intrinsic::amdgcn_cos, x);
}

} // namespace

Value *liftFastDivide(const Inst &inst, LiftBuilder &b) {
  Builder f = floatBuilder(inst, b);
  Value *x = b.source("a"), *y = b.source("b");
  if (inst.has("full") && !f.flushes()) {
    auto [fraction, exponent] = splitReciprocal(f, y);
    return f.mul(f.call(Intrinsic::ldexp, {x, exponent}), fraction);
  }
  // The reciprocal of a huge divisor is flushed. That is as .approx is specified, but .full must avoid it.
  if (inst.has("full") || !f.flushes()) {
    Value *scale = f.flushes() ? choose(f, isBelow(f, f.abs(y), 0x1p126), 1, 0.25)
                               : choose(f, isBelow(f, f.abs(y), smallestNormal), 0x1p24, 1);
    x = f.mul(x, scale);
    y = f.mul(y, scale);
  }
  return f.mul(x, hardware(f, Intrinsic::amdgcn_rcp, y));
}

Value *liftFastFunction(const Inst &inst, LiftBuilder &b) {
  Builder f = floatBuilder(inst, b);
  Value *x = b.source("a");
  llvm::Type *element = x->getType()->getScalarType();
  if (element->isDoubleTy())
    return reciprocalRootOfDouble(f, x);
  if (element->isHalfTy() && inst.opcode() == "ex2")
    return f.call(Intrinsic::exp2, x);
  Value *result = f.eachLane(f.widen(x), [&](Values lane) { return ofSingle(inst.opcode(), f, lane[0]); });
  return element->isFloatTy() ? result : f.keeping().convert(result, element);
}

// Only the upper words take part, and RDNA tests those 32 times as fast as it does a double.
Value *liftCoarseReciprocal(const Inst &inst, LiftBuilder &b) {
  constexpr uint32_t sign = 0x80000000, exponent = 0x7ff00000;
  auto upperWord = [&](Value *bits) { return b.CreateTrunc(b.CreateLShr(bits, 32), b.getInt32Ty()); };
  auto whole = [&](Value *word) { return b.CreateShl(b.CreateZExt(word, b.getInt64Ty()), 32); };
  auto flushed = [&](Value *word) {
    return b.CreateSelect(b.CreateIsNull(b.CreateAnd(word, exponent)), b.CreateAnd(word, sign), word);
  };
  Builder f(b);
  bool isRoot = inst.opcode() == "rsqrt";
  Value *x = b.CreateBitCast(whole(flushed(upperWord(b.sourceBits("a")))), b.getDoubleTy());
  Value *result = f.bitsOf(hardware(f, isRoot ? Intrinsic::amdgcn_rsq : Intrinsic::amdgcn_rcp, x));
  Value *rounded = upperWord(b.CreateAdd(result, b.getInt64(sign)));
  Value *isNaN = b.CreateICmpUGT(b.CreateAnd(rounded, ~sign), b.getInt32(exponent));
  return whole(b.CreateSelect(isNaN, b.getInt32(~sign), isRoot ? rounded : flushed(rounded)));
}

} // namespace ptx2amd::lifting
