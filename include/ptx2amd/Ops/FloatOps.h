// How lifted IR says what PTX's floating-point instructions add to IEEE arithmetic: a rounding direction, and a rule
// for subnormals, for each operation. lib/Lower/Float/FloatModes.cpp lowers both.
#pragma once

#include "ptx2amd/Ops/Ops.h"

namespace ptx2amd::floats {

using llvm::Value;
using Values = llvm::ArrayRef<Value *>;

/// The first four are numbered as in AMD's MODE register. Rounding to odd makes a second, coarser rounding harmless.
enum class Rounding : uint8_t { Nearest, Up, Down, Zero, Odd };

/// An operation's rule for subnormal operands and results: for its f32 values if it has any, else for all.
/// It is held as the metadata !ptx.ftz or !ptx.either. An operation with neither keeps subnormals.
enum class Subnormals : uint8_t { Keep, Flush, Either };

Subnormals subnormalsOf(const llvm::Instruction &inst);
void setSubnormals(llvm::Instruction &inst, Subnormals rule);

/// Added to the rounding of a ptx.rounded.* call that keeps f32 subnormals in a function that flushes them.
inline constexpr unsigned keepSubnormalsFlag = 4;

/// Whether this is a call of ptx.rounded.*.
bool isRounded(const llvm::Instruction &inst);

/// The 16-bit NaN that marks an element outside a tensor, and that fma.oob turns into zero.
inline constexpr uint16_t outOfBoundsNaN = 0x7ff7;

/// Builds operations under one rule for subnormals, on scalars or vectors. They are never folded, as LLVM's folder does
/// not know the rule.
class Builder {
public:
  explicit Builder(llvm::IRBuilderBase &ir, Subnormals rule = Subnormals::Keep) : ir(ir), rule(rule) {}

  Builder keeping() const { return Builder(ir, Subnormals::Keep); }
  Builder either() const { return Builder(ir, Subnormals::Either); }
  bool flushes() const { return rule == Subnormals::Flush; }

  Value *binary(llvm::Instruction::BinaryOps opcode, Value *x, Value *y) const;
  Value *add(Value *x, Value *y) const { return binary(llvm::Instruction::FAdd, x, y); }
  Value *sub(Value *x, Value *y) const { return binary(llvm::Instruction::FSub, x, y); }
  Value *mul(Value *x, Value *y) const { return binary(llvm::Instruction::FMul, x, y); }
  Value *fma(Value *x, Value *y, Value *z) const { return call(llvm::Intrinsic::fma, {x, y, z}); }
  Value *compare(llvm::CmpInst::Predicate predicate, Value *x, Value *y) const;
  /// To the element type `element`, rounding to nearest.
  Value *convert(Value *x, llvm::Type *element) const;
  /// An intrinsic whose result has the type of its first operand.
  Value *call(llvm::Intrinsic::ID id, Values operands) const;
  /// `x`, with the rule applied to it.
  Value *apply(Value *x) const { return flushes() ? call(llvm::Intrinsic::canonicalize, x) : x; }
  /// Gives the rule to an instruction that was built elsewhere.
  Value *tag(llvm::Instruction *inst) const;

  // The rest work on bits, and so ignore the rule.
  Value *bitsOf(Value *x) const;
  Value *abs(Value *x) const { return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }
  Value *isNaN(Value *x) const;
  Value *isNegative(Value *x) const { return ir.CreateIsNeg(bitsOf(x)); }
  /// Zero of the same sign in place of a subnormal.
  Value *flushed(Value *x) const;
  /// f16 or bf16 as f32, exactly. A wider type is left as it is.
  Value *widen(Value *x) const;
  /// The upper half of an f32, as bf16.
  Value *chopToBFloat(Value *x) const;
  /// The code, as i32, of the number in a narrower format that is nearest to an f32 in [0, the format's largest].
  Value *nearestCode(Value *magnitude, const llvm::fltSemantics &format) const;

  /// Applies `operation` to each lane of vectors, or once to scalars.
  Value *eachLane(Values operands, llvm::function_ref<Value *(Values)> operation) const;
  /// A vector, lowest lane first.
  Value *pack(Values lanes) const;

  llvm::IRBuilderBase &ir;

private:
  Subnormals rule;
};

/// Constants of the type of `like`.
inline llvm::Constant *number(Value *like, double value) { return llvm::ConstantFP::get(like->getType(), value); }
inline llvm::Constant *integer(Value *like, uint64_t value) { return llvm::ConstantInt::get(like->getType(), value); }

/// Whether this came from Builder::bitsOf, and so is part of a floating-point instruction.
bool isInnerBits(const Value *value);

/// PTX's canonical NaN: every bit but the sign.
llvm::Constant *canonicalNaN(llvm::Type *type);

inline bool isSingle(const Value *x) { return x->getType()->getScalarType()->isFloatTy(); }
inline bool isBFloat(const Value *x) { return x->getType()->getScalarType()->isBFloatTy(); }

} // namespace ptx2amd::floats
