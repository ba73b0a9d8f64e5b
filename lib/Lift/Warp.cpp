// Warp operations and barriers.
#include "LiftBuilder.h"

#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/ADT/StringSwitch.h>

using namespace llvm;

namespace ptx2amd::lifting {

using warp::emit;
using warp::Op;

namespace {

/// The forms without .sync act on whichever lanes are active.
Value *members(const Inst &inst, LiftBuilder &b) {
  return inst.hasOperand("members") ? b.source("members") : emit(b, Op::ActiveMask);
}

Value *liveMembers(Value *mask, LiftBuilder &b) { return emit(b, Op::Ballot, {b.getTrue(), mask}); }

Op reductionOf(const Inst &inst) {
  bool isSigned = inst.has("s32");
  if (inst.has("min"))
    return isSigned ? Op::ReduceSMin : Op::ReduceUMin;
  if (inst.has("max"))
    return isSigned ? Op::ReduceSMax : Op::ReduceUMax;
  return inst.has("add")   ? Op::ReduceAdd
         : inst.has("and") ? Op::ReduceAnd
         : inst.has("or")  ? Op::ReduceOr
                           : Op::ReduceXor;
}

/// Turns a float's bits into a signed integer of the same order, and back.
Value *flipNegative(Value *bits, LiftBuilder &b) { return b.CreateXor(bits, b.CreateLShr(b.CreateAShr(bits, 31), 1)); }

} // namespace

Value *liftShuffle(const Inst &inst, LiftBuilder &b) {
  Op mode = StringSwitch<Op>(inst.choice("M"))
                .Case("up", Op::ShuffleUp)
                .Case("down", Op::ShuffleDown)
                .Case("bfly", Op::ShuffleXor)
                .Default(Op::ShuffleIndex);
  Value *offset = b.source("b"), *bounds = b.source("c");
  if (inst.hasOperand("p"))
    b.set("p", warp::shuffleSource(b, mode, emit(b, Op::Lane), offset, bounds).inRange);
  return emit(b, mode, {b.source("a"), offset, bounds, members(inst, b)});
}

Value *liftVote(const Inst &inst, LiftBuilder &b) {
  Value *vote = b.source("a"), *mask = members(inst, b);
  auto none = [&](Value *condition) { return b.CreateIsNull(emit(b, Op::Ballot, {condition, mask})); };
  if (inst.has("ballot"))
    return emit(b, Op::Ballot, {vote, mask});
  if (inst.has("any"))
    return b.CreateNot(none(vote));
  Value *all = none(b.CreateNot(vote));
  return inst.has("all") ? all : b.CreateOr(all, none(vote));
}

Value *liftActiveMask(const Inst &inst, LiftBuilder &b) { return emit(b, Op::ActiveMask); }

Value *liftMatch(const Inst &inst, LiftBuilder &b) {
  Value *mask = b.source("members");
  Value *equal = emit(b, inst.has("b64") ? Op::Match64 : Op::Match32, {b.source("a"), mask});
  if (inst.has("any"))
    return equal;
  Value *all = b.CreateICmpEQ(equal, liveMembers(mask, b));
  b.set("p", all);
  return b.CreateSelect(all, equal, b.getInt32(0));
}

Value *liftWarpReduce(const Inst &inst, LiftBuilder &b) {
  return emit(b, reductionOf(inst), {b.source("a"), b.source("members")});
}

Value *liftWarpReduceFloat(const Inst &inst, LiftBuilder &b) {
  constexpr uint32_t canonicalNaN = 0x7fffffff;
  Value *value = b.source("a");
  if (inst.has("abs"))
    value = b.CreateUnaryIntrinsic(Intrinsic::fabs, value);
  // A NaN takes the key that always wins under .NaN, and otherwise the one that always loses.
  Value *nanKey = b.getInt32(inst.has("NaN") == inst.has("max") ? INT32_MAX : uint32_t(INT32_MIN));
  Value *ordered = flipNegative(b.CreateBitCast(value, b.getInt32Ty()), b);
  Value *key = b.CreateSelect(b.CreateFCmpUNO(value, value), nanKey, ordered);
  Value *best = emit(b, inst.has("max") ? Op::ReduceSMax : Op::ReduceSMin, {key, b.source("members")});
  Value *bits = flipNegative(best, b);
  return b.CreateSelect(b.CreateICmpEQ(best, nanKey), b.getInt32(canonicalNaN), bits);
}

Value *liftElect(const Inst &inst, LiftBuilder &b) {
  Value *leader = b.CreateBinaryIntrinsic(Intrinsic::cttz, liveMembers(b.source("members"), b), b.getFalse());
  b.set("p", b.CreateICmpEQ(leader, emit(b, Op::Lane)));
  return leader;
}

Value *liftWarpBarrier(const Inst &inst, LiftBuilder &b) {
  emit(b, Op::WarpBarrier, {b.source("members")});
  return nullptr;
}

Value *liftBarrier(const Inst &inst, LiftBuilder &b) {
  if (inst.operand("a").isConstant() && b.constant("a") >= warp::clusterBarrier)
    return b.refuse("a block has barriers 0 to 15");
  if (inst.hasOperand("b") && inst.operand("b").isConstant() && b.constant("b") % warp::warpSize != 0)
    return b.refuse("the thread count must be a multiple of 32");

  SmallVector<Value *> args = {b.source("a"), inst.hasOperand("b") ? b.source("b") : b.getInt32(0),
                               b.getInt1(inst.opcode() == "bar" || inst.has("aligned"))};
  if (!inst.has("red")) {
    emit(b, inst.has("arrive") ? Op::BarrierArrive : Op::Barrier, args);
    return nullptr;
  }
  args.push_back(inst.has("and") ? b.CreateNot(b.source("c")) : b.source("c"));
  Value *count = emit(b, Op::BarrierCount, args);
  return inst.has("popc") ? count : inst.has("and") ? b.CreateIsNull(count) : b.CreateIsNotNull(count);
}

Value *liftClusterBarrier(const Inst &inst, LiftBuilder &b) {
  emit(b, inst.has("arrive") ? Op::BarrierArrive : Op::BarrierWait,
       {b.getInt32(warp::clusterBarrier), b.getInt32(0), b.getInt1(inst.has("aligned"))});
  return nullptr;
}

Value *liftSleep(const Inst &inst, LiftBuilder &b) {
  emit(b, Op::Sleep, {b.source("t")});
  return nullptr;
}

} // namespace ptx2amd::lifting
