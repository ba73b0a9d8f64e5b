#include "Twins.h"

#include "Borrowing.h"
#include "Rounds.h"
#include "ptx2amd/Ops/Ops.h"
#include "ptx2amd/Ops/Pass.h"
#include "ptx2amd/Wave/Mapping.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::matrix {
namespace {

using namespace lower;

bool isBallot(const Value *value) { return match(value, m_Intrinsic<Intrinsic::amdgcn_ballot>()); }
/// Whether this counts a ballot's lanes or finds the first, and so must not see twins.
bool searchesBallot(const Value *value) {
  return (match(value, m_Intrinsic<Intrinsic::ctpop>()) || match(value, m_Intrinsic<Intrinsic::cttz>())) &&
         isBallot(cast<User>(value)->getOperand(0));
}

/// A ballot may be cut down to one warp's half, tested, searched for its first lane, or counted.
bool noticesTwins(const Instruction &inst) {
  if (isBallot(&inst))
    return !all_of(inst.users(), [](const User *user) {
      return isa<LShrOperator, TruncInst, ICmpInst>(user) || searchesBallot(user);
    });
  const auto *call = dyn_cast<CallInst>(&inst);
  const Function *callee = call ? call->getCalledFunction() : nullptr;
  bool marksCopies = ops::opOf(&inst) == ops::Op::CommitCopies || ops::opOf(&inst) == ops::Op::AwaitCopies;
  return callee && !callee->isIntrinsic() && !opOf(*callee) && !marksCopies;
}

Value *sourceLane(WaveBuilder &b, Value *isOriginal) {
  Value *lane = b.waveLane();
  return b.CreateSelect(isOriginal, lane, b.CreateXor(lane, 32));
}

Value *isLaneIn(WaveBuilder &b, Value *mask) {
  return b.CreateIntrinsic(Intrinsic::amdgcn_inverse_ballot, mask->getType(), mask);
}

/// Which lanes are no twins: as a condition, and as its ballot in the whole wave.
struct Originals {
  Value *inLane, *mask;
};

/// Turns all lanes on at the end of the entry block, and leaves `b` in a new block where they are. LLVM allows only a
/// branch on the result of init.whole.wave, so the lanes that were launched count themselves behind one.
Originals wakeIdleLanes(WaveBuilder &b) {
  BasicBlock *entry = b.GetInsertBlock();
  Instruction *end = entry->getTerminator();
  Value *wasActive = b.CreateIntrinsic(Intrinsic::amdgcn_init_whole_wave, {});
  b.SetInsertPoint(SplitBlockAndInsertIfThen(wasActive, end->getIterator(), /*Unreachable=*/false));
  auto *ballot = cast<Instruction>(b.waveBallot(b.getTrue()));
  b.SetInsertPoint(end);
  PHINode *merged = b.CreatePHI(ballot->getType(), 2);
  merged->addIncoming(ballot, ballot->getParent());
  merged->addIncoming(PoisonValue::get(ballot->getType()), entry);
  Value *mask = b.CreateIntrinsic(merged->getType(), Intrinsic::amdgcn_readfirstlane, merged); // Lane 0 is launched.
  return {isLaneIn(b, mask), mask};
}

/// Only the original makes an atomic update, and only it is counted.
void hideTwins(ArrayRef<Instruction *> instructions, Originals originals, const Target &target) {
  Value *isOriginal = originals.inLane;
  for (Instruction *inst : instructions) {
    WaveBuilder b(inst, target);
    if (searchesBallot(inst))
      inst->setOperand(0, b.CreateAnd(inst->getOperand(0), originals.mask));
    if (isUpdate(*inst))
      runInOriginals(*inst, isOriginal, [&](WaveBuilder &at) { return sourceLane(at, isOriginal); }, target);
  }
}

/// The blocks that one side of a branch leads to, before they join the other side.
class Guarded {
public:
  static std::optional<Guarded> behind(BasicBlock *head, const Flow &flow) {
    BasicBlock *guard = head->getSinglePredecessor();
    auto *branch = guard ? dyn_cast<BranchInst>(guard->getTerminator()) : nullptr;
    if (!branch || branch->isUnconditional() || !flow.isTogether(guard, Extent::Wave) ||
        !flow.isTogether(head, Extent::Warp))
      return std::nullopt;
    Guarded region(*branch, head, flow);
    bool closed = all_of(region.blocks, [&](BasicBlock *block) {
      return !isa<ReturnInst>(block->getTerminator()) &&
             all_of(successors(block), [&](BasicBlock *next) { return next == region.join || region.contains(next); });
    });
    bool sameLoop = flow.loops.getLoopFor(guard) == flow.loops.getLoopFor(region.join);
    return closed && sameLoop ? std::optional(std::move(region)) : std::nullopt;
  }

  /// Returns which lanes would have entered.
  Originals admitTwins(const DenseMap<const Value *, const Call *> &products, const Target &target) {
    WaveBuilder b(&branch, target);
    Value *enters = branch.getSuccessor(0) == head ? branch.getCondition() : b.CreateNot(branch.getCondition());
    for (auto &[value, uses] : incomingValues()) {
      if (flow.isUniform(value, head) || all_of(uses, [&](Use *use) { return staysInAccumulators(*use, products); }))
        continue;
      WaveBuilder early(flow.hoist(&*head->getFirstInsertionPt(), {value, enters}, Extent::Wave), target);
      Value *copy = copyFrom(early, value, sourceLane(early, enters));
      for (Use *use : uses)
        use->set(copy);
    }
    for (PHINode &phi : join->phis()) {
      Value *skipped = phi.getIncomingValueForBlock(branch.getParent());
      for (Use &incoming : phi.incoming_values())
        if (BasicBlock *from = phi.getIncomingBlock(incoming); contains(from) && !isa<PoisonValue>(skipped))
          incoming.set(IRBuilder<>(from->getTerminator()).CreateSelect(enters, incoming, skipped));
    }
    Value *mask = b.waveBallot(enters);
    branch.setCondition(b.CreateIsNotNull(mask));
    if (branch.getSuccessor(0) != head)
      branch.swapSuccessors();
    return {enters, mask};
  }

  std::vector<Instruction *> instructions() const {
    std::vector<Instruction *> all;
    for (BasicBlock *block : blocks)
      append_range(all, make_pointer_range(*block));
    return all;
  }

private:
  Guarded(BranchInst &branch, BasicBlock *head, const Flow &flow)
      : branch(branch), head(head), join(branch.getSuccessor(branch.getSuccessor(0) == head ? 1 : 0)), flow(flow) {
    flow.dominators.getDescendants(head, blocks);
  }

  bool contains(const BasicBlock *block) const { return flow.dominators.dominates(head, block); }

  MapVector<Value *, SmallVector<Use *, 2>> incomingValues() {
    for (Instruction *inst : instructions())
      if (tellsLanesApart(*inst)) // The lane's number picks a warp's half of an earlier ballot.
        inst->moveBefore(branch.getIterator());
    MapVector<Value *, SmallVector<Use *, 2>> values;
    for (Instruction *inst : instructions())
      for (Use &use : inst->operands())
        if (auto *source = dyn_cast<Instruction>(use); source && !contains(source->getParent()))
          values[source].push_back(&use);
    return values;
  }

  /// An accumulator that only goes through products to the join need not be copied: a twin's is thrown away there.
  bool staysInAccumulators(Use &first, const DenseMap<const Value *, const Call *> &products) {
    SmallVector<Use *> pending{&first};
    SmallPtrSet<User *, 16> seen;
    while (!pending.empty()) {
      Use *use = pending.pop_back_val();
      auto *user = cast<Instruction>(use->getUser());
      if (const Call *call = products.lookup(user)) {
        unsigned firstOfC = call->op.firstArgument(Role::C);
        if (use->getOperandNo() - firstOfC >= call->op.registers(Role::C))
          return false;
      } else if (!isa<PHINode, BitCastInst, ExtractValueInst>(user)) {
        return false;
      }
      if (contains(user->getParent()) && seen.insert(user).second)
        append_range(pending, make_pointer_range(user->uses()));
    }
    return true;
  }

  BranchInst &branch;
  BasicBlock *head, *join;
  const Flow &flow;
  SmallVector<BasicBlock *> blocks;
};

/// Turns each loop at one of `heads` that the warps leave apart into one around an `if`. Returns whether there was any.
bool guardLoops(Function &kernel, ArrayRef<BasicBlock *> heads, const Flow &flow, const Target &target) {
  SmallVector<Loop *> loops;
  for (BasicBlock *head : heads)
    if (Loop *loop = flow.loops.getLoopFor(head); flow.loops.isLoopHeader(head) && canShareRounds(*loop) &&
                                                  flow.isTogether(head, Extent::Warp) && !wave::gathersWarps(kernel))
      loops.push_back(loop);
  for (Loop *loop : loops)
    formLCSSARecursively(*loop, flow.dominators, &flow.loops, /*SE=*/nullptr);
  for (Loop *loop : loops)
    shareRounds(*loop, target);
  return !loops.empty();
}

} // namespace

bool blocksAreMultiplesOf(const Function &kernel, unsigned threads) {
  const MDNode *size = kernel.getMetadata("reqd_work_group_size");
  uint64_t required = 1;
  for (unsigned axis = 0; size && axis < size->getNumOperands(); ++axis)
    required *= mdconst::extract<ConstantInt>(size->getOperand(axis))->getZExtValue();
  return required % threads == 0 || rowUnitOf(kernel) % threads == 0;
}

bool allowsTwins(const Function &kernel) { return none_of(instructions(kernel), noticesTwins); }

void addTwinsAtEntry(Function &kernel, const Target &target) {
  BasicBlock &entry = kernel.getEntryBlock();
  for (Instruction &inst : make_early_inc_range(entry))
    if (auto *variable = dyn_cast<AllocaInst>(&inst); variable && variable->isStaticAlloca() && &inst != &entry.front())
      inst.moveBefore(entry.begin());
  auto original = to_vector(make_pointer_range(instructions(kernel)));
  BasicBlock *rest = entry.splitBasicBlock(entry.getFirstNonPHIOrDbgOrAlloca());
  WaveBuilder b(entry.getTerminator(), target);
  Originals launched = wakeIdleLanes(b);
  DenseMap<Function *, Value *> copied;
  for (Instruction *inst : original) {
    if (!isThreadIndex(*inst))
      continue;
    Function *intrinsic = cast<CallInst>(inst)->getCalledFunction();
    Value *&copy = copied[intrinsic];
    if (!copy) {
      Value *source = sourceLane(b, launched.inLane);
      copy = b.readWaveLane(b.CreateCall(intrinsic), source);
    }
    inst->replaceAllUsesWith(copy);
  }

  // Part of a warp may not run a matrix instruction, so it needs no twin.
  Value *oneWarp = b.CreateICmpEQ(launched.mask, b.getInt64(0xffffffff));
  Value *runs = isLaneIn(b, b.CreateSelect(oneWarp, b.getInt64(-1), launched.mask));
  BasicBlock *leave = BasicBlock::Create(b.getContext(), "", &kernel);
  ReturnInst::Create(b.getContext(), leave);
  ReplaceInstWithInst(b.GetInsertBlock()->getTerminator(), BranchInst::Create(rest, leave, runs));
  hideTwins(original, launched, target);
}

bool addTwinsAtBranches(Function &kernel, ArrayRef<const Call *> products, const Flow &flow, const Target &target) {
  // A lane's private memory cannot be copied.
  if (any_of(instructions(kernel), IsaPred<AllocaInst>))
    return false;
  SmallSetVector<BasicBlock *, 4> heads;
  DenseMap<const Value *, const Call *> byInstruction;
  for (const Call *call : products) {
    byInstruction[call->inst] = call;
    BasicBlock *head = nullptr;
    for (const DomTreeNode *node = flow.dominators.getNode(call->inst->getParent());
         node && !flow.isTogether(node->getBlock(), Extent::Wave); node = node->getIDom())
      head = node->getBlock();
    if (head)
      heads.insert(head);
  }
  // Hiding splits blocks, so it waits until the dominators are no longer needed.
  std::vector<std::pair<std::vector<Instruction *>, Originals>> admitted;
  for (BasicBlock *head : heads)
    if (std::optional<Guarded> region = Guarded::behind(head, flow)) {
      Originals originals = region->admitTwins(byInstruction, target);
      admitted.emplace_back(region->instructions(), originals);
    }
  for (const auto &[inside, originals] : admitted)
    hideTwins(inside, originals, target);
  return !admitted.empty() || guardLoops(kernel, heads.getArrayRef(), flow, target);
}

} // namespace ptx2amd::matrix
