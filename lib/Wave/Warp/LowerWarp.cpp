// Lowers warp operations. The members of each are active together by now, so it acts on the active lanes in its mask.
#include "Convergence/Masks.h"
#include "Sites.h"
#include "ptx2amd/Wave/WaveBuilder.h"

#include "ptx2amd/Wave/Passes.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::wave {
namespace {

using warp::Op;
using warp::warpSize;

Value *lowerBallot(WaveBuilder &b, Value *vote, Value *members) { return b.CreateAnd(b.warpBallot(vote), members); }

/// Radix sorts find the lanes with equal digits by `p ? ballot(p) : ~ballot(p)`, where `p` is each bit in turn. That
/// bit, spread over a word, gives both the vote and the inversion.
void shortenVoteOnBit(WaveBuilder &b, CallInst &ballot) {
  Value *vote = ballot.getArgOperand(0), *digit = nullptr, *opposite = nullptr;
  const APInt *bit = nullptr;
  bool testsBit = match(vote, m_SpecificICmp(CmpInst::ICMP_NE, m_And(m_Value(digit), m_Power2(bit)), m_Zero())) ||
                  match(vote, m_Trunc(m_Value(digit)));
  if (!testsBit || !digit->getType()->isIntegerTy(32) || !ballot.hasOneUse() ||
      !match(ballot.user_back(), m_c_Xor(m_Specific(&ballot), m_SExt(m_Value(opposite)))) ||
      !(match(opposite, m_Not(m_Specific(vote))) || isKnownInversion(opposite, vote)))
    return;
  FunctionCallee spread =
      ballot.getModule()->getOrInsertFunction("__ptx_spread_bit", b.getInt32Ty(), b.getInt32Ty(), b.getInt32Ty());
  CallInst *word = b.CreateCall(spread, {digit, b.getInt32(isa<TruncInst>(vote) ? 0 : bit->logBase2())});
  word->setDoesNotAccessMemory();
  ballot.setArgOperand(0, b.CreateIsNotNull(word));
  User *inversion = ballot.user_back();
  inversion->setOperand(inversion->getOperand(0) == &ballot ? 1 : 0, b.CreateNot(word));
}

Value *lowerShuffle(WaveBuilder &b, Op mode, Value *value, Value *offset, Value *bounds) {
  if (isa<ConstantInt>(offset) && isa<ConstantInt>(bounds)) {
    LanePattern pattern;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      pattern[lane] =
          cast<ConstantInt>(warp::shuffleSource(b, mode, b.getInt32(lane), offset, bounds).lane)->getZExtValue();
    if (Value *result = b.tryPermute(value, pattern))
      return result;
  }
  return b.readWarpLane(value, warp::shuffleSource(b, mode, b.warpLane(), offset, bounds).lane);
}

/// Takes one value of the wave in each round. All lanes stay to the end, so the loop is a scalar one.
Value *lowerMatch(WaveBuilder &b, Value *value, Value *members) {
  Value *active = b.waveBallot(b.getTrue());
  BasicBlock *before = b.GetInsertBlock();
  Value *found = nullptr;
  b.repeatUntil([&] {
    PHINode *pending = b.CreatePHI(b.waveMaskTy(), 2);
    PHINode *earlier = b.CreatePHI(b.getInt32Ty(), 2);
    Value *lane = b.CreateTrunc(b.CreateBinaryIntrinsic(Intrinsic::cttz, pending, b.getTrue()), b.getInt32Ty());
    Value *same = b.CreateICmpEQ(value, b.CreateIntrinsic(value->getType(), Intrinsic::amdgcn_readlane, {value, lane}));
    Value *group = b.waveBallot(same);
    found = b.CreateSelect(same, b.ownWarp(group), earlier);
    Value *left = b.CreateXor(pending, group);
    pending->addIncoming(active, before);
    pending->addIncoming(left, b.GetInsertBlock());
    earlier->addIncoming(b.getInt32(0), before);
    earlier->addIncoming(found, b.GetInsertBlock());
    return b.CreateIsNull(left);
  });
  return b.CreateAnd(found, members);
}

Value *combine(WaveBuilder &b, Op op, Value *x, Value *y) {
  switch (op) {
  case Op::ReduceAdd:
    return b.CreateAdd(x, y);
  case Op::ReduceAnd:
    return b.CreateAnd(x, y);
  case Op::ReduceOr:
    return b.CreateOr(x, y);
  case Op::ReduceXor:
    return b.CreateXor(x, y);
  case Op::ReduceSMin:
    return b.CreateBinaryIntrinsic(Intrinsic::smin, x, y);
  case Op::ReduceSMax:
    return b.CreateBinaryIntrinsic(Intrinsic::smax, x, y);
  case Op::ReduceUMin:
    return b.CreateBinaryIntrinsic(Intrinsic::umin, x, y);
  default:
    return b.CreateBinaryIntrinsic(Intrinsic::umax, x, y);
  }
}

/// Needs every lane. Mirrors stand in for the xor of 4 and of 8, which not every target has as DPP.
Value *reduceWholeWarp(WaveBuilder &b, Op op, Value *value) {
  for (unsigned flip : {1, 2, 7, 15, 16}) {
    Value *other = lowerShuffle(b, Op::ShuffleXor, value, b.getInt32(flip), b.getInt32(warpSize - 1));
    value = combine(b, op, other, value);
  }
  return value;
}

/// Any set of lanes, by pointer jumping: each takes in twice as many of the members above it in every round.
Value *reduceMembers(WaveBuilder &b, Op op, Value *value, Value *present) {
  Value *next = b.lowestBit(b.CreateAnd(present, b.CreateShl(b.getInt32(~1u), b.warpLane())));
  for (unsigned covered = 1; covered < warpSize; covered *= 2) {
    Value *hasNext = b.CreateICmpULT(next, b.getInt32(warpSize));
    Value *other = b.readWarpLane(value, next);
    value = b.CreateSelect(hasNext, combine(b, op, value, other), value);
    next = b.CreateSelect(hasNext, b.readWarpLane(next, next), next);
  }
  return b.readWarpLane(value, b.lowestBit(present));
}

Value *lowerReduction(WaveBuilder &b, Op op, Value *value, Value *members) {
  Value *present = lowerBallot(b, b.getTrue(), members);
  if (isa<Constant>(members) && !isWholeWarp(members))
    return reduceMembers(b, op, value, present);

  Instruction *next = &*b.GetInsertPoint(), *whole = nullptr, *part = nullptr;
  Value *hasGaps = b.CreateICmpNE(present, b.getInt32(warp::allLanes));
  SplitBlockAndInsertIfThenElse(b.anyInWave(hasGaps), next, &part, &whole,
                                MDBuilder(b.getContext()).createUnlikelyBranchWeights());
  b.SetInsertPoint(next);
  PHINode *result = b.CreatePHI(b.getInt32Ty(), 2);
  b.SetInsertPoint(whole);
  result->addIncoming(reduceWholeWarp(b, op, value), whole->getParent());
  b.SetInsertPoint(part);
  result->addIncoming(reduceMembers(b, op, value, present), part->getParent());
  return result;
}

/// The lanes run in lock step and a wave's accesses stay in order, so this only restrains the compiler.
Value *lowerWarpBarrier(WaveBuilder &b) {
  b.fence(AtomicOrdering::Release, "wavefront");
  Value *barrier = b.anchor();
  b.fence(AtomicOrdering::Acquire, "wavefront");
  return barrier;
}

Value *lower(WaveBuilder &b, Op op, CallInst &call) {
  auto arg = [&](unsigned i) { return call.getArgOperand(i); };
  if (warp::isShuffle(op))
    return lowerShuffle(b, op, arg(0), arg(1), arg(2));
  if (warp::isReduction(op))
    return lowerReduction(b, op, arg(0), arg(1));
  switch (op) {
  case Op::Lane:
    return b.warpLane();
  case Op::ActiveMask:
    return b.warpBallot(b.getTrue());
  case Op::Ballot:
    shortenVoteOnBit(b, call);
    return lowerBallot(b, arg(0), arg(1));
  case Op::Match32:
  case Op::Match64:
    return lowerMatch(b, arg(0), arg(1));
  case Op::WarpBarrier:
    return lowerWarpBarrier(b);
  default:
    return nullptr;
  }
}

} // namespace

void lowerWarpOps(Module &module, const PassContext &context) {
  for (Function &function : module)
    for (CallInst *site : sitesWithOverlaps(function, context.analyses)) {
      IRBuilder<> b(site);
      site->setArgOperand(site->arg_size() - 1, warp::emit(b, Op::Match32, {membersOf(*site), membersOf(*site)}));
    }
  replaceOps(module, context.target, lower);
}

} // namespace ptx2amd::wave
