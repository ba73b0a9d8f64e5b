// Lowers ptx.tensor.copy to the device library, where all the lanes that are active share each copy. Those that
// BlockCopies.h finds are shared by the whole block.
//
// Programs let one lane issue copies, often in a loop of its own. So the lanes that the branch to such code would leave
// out enter as helpers: they take the values of a lane that enters, and therefore its path, but request nothing.
#include "BlockCopies.h"
#include "Borrowing.h"
#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Ops/TensorOps.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

using tensor::isCopy;
using wave::WaveBuilder;

CallInst *callLibrary(IRBuilder<> &b, const Twine &name, Type *result, ArrayRef<Value *> args) {
  SmallVector<Type *> types(map_range(args, [](Value *arg) { return arg->getType(); }));
  return b.CreateCall(b.GetInsertBlock()->getModule()->getOrInsertFunction(
                          ("__ptx_tensor_" + name).str(), FunctionType::get(result, types, /*isVarArg=*/false)),
                      args);
}

/// Calls the function by which a wave or a block serves copies like this one.
Value *serve(IRBuilder<> &b, StringRef team, const CallInst &copy, Type *result, ArrayRef<Value *> rest) {
  auto action = abi::TensorAction(constantOf(copy, tensor::Action));
  constexpr StringLiteral layouts[] = {"tile", "im2col", "run", "peer"};
  std::string name = formatv("{0}_{1}_{2}{3}", team,
                             action == abi::TensorAction::Load    ? "load"
                             : action == abi::TensorAction::Store ? "store"
                                                                  : "reduce",
                             layouts[constantOf(copy, tensor::Mode)], constantOf(copy, tensor::Rank));
  SmallVector<Value *> args{copy.getArgOperand(tensor::Action), b.getInt32(constantOf(copy, tensor::SignalsPeers))};
  append_range(args, rest);
  CallInst *call = callLibrary(b, name, result, args);
  call->setConvergent();
  return call;
}

auto requestOf(CallInst &copy) { return drop_begin(copy.args(), tensor::Mbarrier); }

/// `requests` says which lanes do more than help.
void shareInWave(CallInst &copy, Value *requests) {
  IRBuilder<> b(&copy);
  SmallVector<Value *> args{b.CreateZExt(requests, b.getInt32Ty())};
  append_range(args, requestOf(copy));
  serve(b, "wave", copy, b.getVoidTy(), args);
  copy.eraseFromParent();
}

/// A word of LDS that is 0 by the kernel's first barrier.
Value *addCounter(Function &kernel) {
  IRBuilder<> b(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto *counter =
      new GlobalVariable(*kernel.getParent(), b.getInt32Ty(), /*isConstant=*/false, GlobalValue::InternalLinkage,
                         PoisonValue::get(b.getInt32Ty()), "__ptx_tensor_requests", nullptr,
                         GlobalValue::NotThreadLocal, AMDGPUAS::LOCAL_ADDRESS);
  counter->setAlignment(Align(4));
  b.CreateStore(b.getInt32(0), counter);
  return counter;
}

/// A value from the copy's block, or else `otherwise`.
Value *atMeeting(const BlockCopy &found, Value *value, Value *otherwise) {
  SSAUpdater updater;
  updater.Initialize(value->getType(), "");
  for (BasicBlock *block : found.barriers)
    updater.AddAvailableValue(block, otherwise);
  updater.AddAvailableValue(found.copy->getParent(), value);
  return updater.GetValueInMiddleOfBlock(found.meeting);
}

/// Copies that wait to be served, once the analysis has no more need of the control flow.
struct Posting {
  Value *tickets;
  Instruction *before = nullptr;
  SmallVector<SmallVector<Value *>, 2> requests; ///< The operands of each __ptx_tensor_post.
};

/// `starts` has each meeting's first instruction of its own.
Posting takeTickets(const BlockCopies &group, DenseMap<BasicBlock *, Instruction *> &starts) {
  Posting posting{addCounter(*group.front().meeting->getParent())};
  for (const BlockCopy &found : group) {
    posting.before = starts.try_emplace(found.meeting, &*found.meeting->getFirstInsertionPt()).first->second;
    IRBuilder<> b(posting.before);
    b.SetCurrentDebugLocation(found.copy->getDebugLoc());
    Value *requests = atMeeting(found, b.getInt32(1), b.getInt32(0));
    auto &request = posting.requests.emplace_back();
    request = {callLibrary(b, "ticket", b.getInt32Ty(), {posting.tickets, requests}), /*round=*/nullptr};
    for (Value *operand : requestOf(*found.copy))
      request.push_back(isa<Constant>(operand) ? operand
                                               : atMeeting(found, operand, UndefValue::get(operand->getType())));
  }
  return posting;
}

void shareInBlock(const BlockCopies &group, Posting &posting, const Target &target) {
  WaveBuilder b(posting.before, target);
  BasicBlock *before = b.GetInsertBlock();
  b.repeatUntil([&] {
    b.SetCurrentDebugLocation(group.back().copy->getDebugLoc());
    PHINode *round = b.CreatePHI(b.getInt32Ty(), 2);
    round->addIncoming(b.getInt32(0), before);
    round->addIncoming(b.CreateAdd(round, b.getInt32(1)), b.GetInsertBlock());
    for (auto &request : posting.requests) {
      request[1] = round;
      callLibrary(b, "post", b.getVoidTy(), request);
    }
    return b.CreateIsNull(
        serve(b, "block", *group.back().copy, b.getInt32Ty(),
              {posting.tickets, round, warp::threadRank(b), warp::blockThreads(b), b.getInt32(target.waveSize())}));
  });
  for (const BlockCopy &found : group)
    found.copy->eraseFromParent();
}

void shareInBlocks(Function &kernel, const PassContext &context) {
  std::vector<BlockCopies> groups = findBlockCopies(kernel, context.analyses);
  DenseMap<BasicBlock *, Instruction *> starts;
  std::vector<Posting> postings;
  for (const BlockCopies &group : groups)
    postings.push_back(takeTickets(group, starts));
  for (auto [group, posting] : zip(groups, postings))
    shareInBlock(group, posting, context.target);
  context.analyses.invalidate(kernel, PreservedAnalyses::none());
}

/// A loop that waits has these: a mark that emits no code, and a look for a trap.
bool belongsToWait(const CallInst &call) {
  return call.getIntrinsicID() == Intrinsic::amdgcn_wave_barrier ||
         call.getCalledOperand()->getName() == "__ptx_exit_if_aborted";
}

/// Whether a helper that runs this does just what its original does.
bool canBeFollowed(const Instruction &inst, bool hasStack) {
  if (const auto *call = dyn_cast<CallInst>(&inst))
    return isCopy(inst) || tellsLanesApart(inst) || belongsToWait(*call) ||
           (call->getIntrinsicID() && !call->isConvergent() && (!hasStack || !call->mayReadOrWriteMemory()) &&
            !is_contained({Intrinsic::amdgcn_mbcnt_lo, Intrinsic::amdgcn_mbcnt_hi}, call->getIntrinsicID()));
  const Value *address = getLoadStorePointerOperand(&inst);
  return !isa<ReturnInst, AllocaInst>(inst) &&
         !(hasStack && address &&
           is_contained<unsigned>({AMDGPUAS::PRIVATE_ADDRESS, AMDGPUAS::FLAT_ADDRESS},
                                  address->getType()->getPointerAddressSpace()));
}

/// The blocks behind one side of a branch, all of whose ways out lead to one block.
struct Guarded {
  BranchInst *branch;
  BasicBlock *head, *skip, *exit = nullptr;
  SmallVector<BasicBlock *> blocks;
  SmallSetVector<BasicBlock *, 4> exiting;
  std::vector<Instruction *> inside;
  MapVector<Value *, SmallVector<Use *, 2>> incoming; ///< Those that differ between lanes.
};

class Finder {
public:
  Finder(Function &function, FunctionAnalysisManager &analyses)
      : dominators(analyses.getResult<DominatorTreeAnalysis>(function)),
        loops(analyses.getResult<LoopAnalysis>(function)),
        uniformity(analyses.getResult<UniformityInfoAnalysis>(function)),
        hasStack(any_of(instructions(function), IsaPred<AllocaInst>)) {}

  /// The outermost ones that hold a copy.
  std::vector<Guarded> find(Function &function) {
    SmallPtrSet<const BasicBlock *, 16> aboveCopies, taken;
    for (Instruction &copy : make_filter_range(instructions(function), isCopy))
      for (const DomTreeNode *node = dominators.getNode(copy.getParent()); node; node = node->getIDom())
        aboveCopies.insert(node->getBlock());
    std::vector<Guarded> found;
    SmallVector<const DomTreeNode *> pending{dominators.getRootNode()};
    while (!pending.empty()) {
      const DomTreeNode *node = pending.pop_back_val();
      if (!aboveCopies.contains(node->getBlock()))
        continue;
      if (std::optional<Guarded> region = behind(node->getBlock());
          region && taken.insert(node->getIDom()->getBlock()).second)
        found.push_back(std::move(*region));
      else
        append_range(pending, node->children());
    }
    return found;
  }

private:
  std::optional<Guarded> behind(BasicBlock *head) {
    BasicBlock *guard = head->getSinglePredecessor();
    auto *branch = guard ? dyn_cast<BranchInst>(guard->getTerminator()) : nullptr;
    if (!branch || branch->isUnconditional() || !uniformity.hasDivergentTerminator(*guard))
      return std::nullopt;
    Guarded region{branch, head, branch->getSuccessor(branch->getSuccessor(0) == head ? 1 : 0)};
    dominators.getDescendants(head, region.blocks);
    for (BasicBlock *block : region.blocks) {
      append_range(region.inside, make_pointer_range(*block));
      for (BasicBlock *next : successors(block)) {
        if (dominators.dominates(head, next))
          continue;
        if (region.exit && region.exit != next)
          return std::nullopt;
        region.exit = next;
        region.exiting.insert(block);
      }
    }
    auto liesAhead = [&](BasicBlock *block) {
      return loops.getLoopFor(block) == loops.getLoopFor(guard) && !loops.isLoopHeader(block);
    };
    if (!region.exit || !liesAhead(region.exit) || !liesAhead(region.skip) ||
        !all_of(region.inside, [&](Instruction *inst) { return canBeFollowed(*inst, hasStack); }))
      return std::nullopt;
    for (Instruction *inst : region.inside)
      for (Use &use : inst->operands())
        if (auto *source = dyn_cast<Instruction>(use);
            isa<Argument, Instruction>(use) && !tellsLanesApart(*inst) && uniformity.isDivergentUse(use) &&
            (!source || tellsLanesApart(*source) || !dominators.dominates(head, source->getParent())))
          region.incoming[use].push_back(&use);
    return region;
  }

  const DominatorTree &dominators;
  const LoopInfo &loops;
  UniformityInfo &uniformity;
  bool hasStack;
};

/// The helpers go on from where the branch would have sent them.
void dismissHelpers(const Guarded &region, Value *enters) {
  BasicBlock *guard = region.branch->getParent();
  BasicBlock *last = SplitBlockPredecessors(region.exit, region.exiting.getArrayRef(), ".dismiss");
  IRBuilder<> b(last->getTerminator());
  for (PHINode &phi : region.skip->phis()) {
    Value *skipped = phi.getIncomingValueForBlock(guard);
    if (region.exit == region.skip)
      phi.setIncomingValueForBlock(last, b.CreateSelect(enters, phi.getIncomingValueForBlock(last), skipped));
    else
      phi.addIncoming(skipped, last);
  }
  if (region.exit != region.skip)
    ReplaceInstWithInst(last->getTerminator(), BranchInst::Create(region.exit, region.skip, enters));
}

struct Helpers {
  Value *isOriginal, *source;
};

Helpers admitHelpers(const Guarded &region, const Target &target) {
  BranchInst &branch = *region.branch;
  for (Instruction *inst : region.inside)
    if (tellsLanesApart(*inst))
      inst->moveBefore(branch.getIterator());
  WaveBuilder b(&branch, target);
  Value *enters = branch.getSuccessor(0) == region.head ? branch.getCondition() : b.CreateNot(branch.getCondition());
  Value *mask = b.waveBallot(enters);
  branch.setCondition(b.CreateIsNotNull(mask));
  if (branch.getSuccessor(0) != region.head)
    branch.swapSuccessors();
  b.SetInsertPoint(region.head->getFirstInsertionPt());
  Value *first = b.CreateTrunc(b.lowestBit(mask), b.getInt32Ty());
  Value *source = b.CreateSelect(enters, b.waveLane(), first);
  for (const auto &[value, uses] : region.incoming) {
    Value *copy = copyFrom(b, value, source);
    for (Use *use : uses)
      use->set(copy);
  }
  dismissHelpers(region, enters);
  return {enters, source};
}

void lowerFunction(Function &function, const PassContext &context) {
  removeUnreachableBlocks(function);
  for (BasicBlock &block : function)
    if (block.getSinglePredecessor())
      FoldSingleEntryPHINodes(&block);
  context.analyses.invalidate(function, PreservedAnalyses::none());
  if (isKernel(function))
    shareInBlocks(function, context);
  std::vector<Guarded> regions = Finder(function, context.analyses).find(function);
  std::vector<Helpers> admitted;
  for (const Guarded &region : regions)
    admitted.push_back(admitHelpers(region, context.target));
  // This splits blocks, so it comes last.
  for (auto [region, helpers] : zip(regions, admitted))
    for (Instruction *inst : region.inside) {
      if (isCopy(*inst))
        shareInWave(cast<CallInst>(*inst), helpers.isOriginal);
      else if (isUpdate(*inst))
        runInOriginals(*inst, helpers.isOriginal, [&](WaveBuilder &) { return helpers.source; }, context.target);
    }
  context.analyses.invalidate(function, PreservedAnalyses::none());
}

} // namespace

void lowerTensorCopies(Module &module, const PassContext &context) {
  SmallSetVector<Function *, 4> callers;
  for (CallInst *copy : ops::callsOf(module, ops::Op::TensorCopy))
    callers.insert(copy->getFunction());
  for (Function *function : callers)
    lowerFunction(*function, context);
  for (CallInst *copy : ops::callsOf(module, ops::Op::TensorCopy))
    shareInWave(*copy, ConstantInt::getTrue(module.getContext()));
}

} // namespace ptx2amd::lower
