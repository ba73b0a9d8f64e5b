// Barriers that the hardware's cannot stand for: those with a thread count, and those whose arrival does not wait.
#include "Convergence/SpinLoops.h"
#include "Sites.h"
#include "ptx2amd/Ops/ClusterOps.h"
#include "ptx2amd/Wave/Mapping.h"
#include "ptx2amd/Wave/Outliner.h"
#include "ptx2amd/Wave/WaveBuilder.h"

#include "ptx2amd/Wave/Passes.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

using warp::emit;
using warp::Op;

constexpr StringLiteral arriveName = "__ptx_barrier_arrive";

/// A kernel calls its barriers if it has more than a few, and their copies would more than double it.
constexpr size_t fewBarriers = 16, barrierSize = 100;

bool isForWholeBlock(const CallInst &barrier) {
  const auto *threads = dyn_cast<ConstantInt>(barrier.getArgOperand(BarrierThreads));
  Op op = *warp::opOf(&barrier);
  return (op == Op::Barrier || op == Op::BarrierCount) && threads &&
         (threads->isZero() || threads->getZExtValue() >= maxWorkGroupSize(*barrier.getFunction()));
}

Value *callDevice(WaveBuilder &b, StringRef name, Type *result, ArrayRef<Value *> args) {
  SmallVector<Value *> all = {warp::threadRank(b)};
  append_range(all, args);
  auto *type = FunctionType::get(result, SmallVector<Type *>(all.size(), b.getInt32Ty()), false);
  return b.CreateCall(b.GetInsertBlock()->getModule()->getOrInsertFunction(name, type), all);
}

bool joinsBlocks(const CallInst *barrier) {
  return cluster::isClustered(*barrier->getFunction()) && cluster::isBarrier(*barrier);
}

/// The lanes of a warp may come by different instructions, so they gather as for any warp operation.
void arrive(WaveBuilder &b, CallInst &barrier, bool counts) {
  Value *everyLane = b.getInt32(warp::allLanes);
  Value *votes = b.getInt32(0);
  if (counts)
    votes =
        b.CreateUnaryIntrinsic(Intrinsic::ctpop, emit(b, Op::Ballot, {barrier.getArgOperand(BarrierVote), everyLane}));
  Value *leader = b.lowestBit(emit(b, Op::Ballot, {b.getTrue(), everyLane}));
  b.onlyIf(b.CreateICmpEQ(leader, emit(b, Op::Lane)), [&] {
    if (joinsBlocks(&barrier))
      callDevice(b, "__ptx_barrier_arrive_cluster", b.getVoidTy(), {});
    else
      callDevice(b, arriveName, b.getVoidTy(),
                 {barrier.getArgOperand(BarrierId), barrier.getArgOperand(BarrierThreads), b.getInt32(counts), votes});
  });
  emit(b, Op::WarpBarrier, {everyLane});
}

Value *wait(WaveBuilder &b, CallInst &barrier, bool counts) {
  Value *result = nullptr;
  b.repeatUntil([&] {
    result = joinsBlocks(&barrier) ? callDevice(b, (barrierPollName + "_cluster").str(), b.getInt32Ty(), {})
                                   : callDevice(b, barrierPollName, b.getInt32Ty(),
                                                {barrier.getArgOperand(BarrierId), b.getInt32(counts)});
    Value *isPending = b.CreateIsNeg(result);
    b.onlyIf(isPending, [&] { b.CreateIntrinsic(Intrinsic::amdgcn_s_sleep, {b.getInt32(1)}); });
    return b.CreateNot(isPending);
  });
  return result;
}

void expand(CallInst &barrier, const Target &target) {
  WaveBuilder b(&barrier, target);
  Op op = *warp::opOf(&barrier);
  bool counts = op == Op::BarrierCount;
  if (isWarpgroupBarrier(barrier))
    barrier.setArgOperand(BarrierId, b.CreateAdd(b.CreateLShr(warp::threadRank(b), Log2_32(warp::warpgroupSize)),
                                                 barrier.getArgOperand(BarrierId)));
  if (op != Op::BarrierWait)
    arrive(b, barrier, counts);
  if (op != Op::BarrierArrive)
    if (Value *result = wait(b, barrier, counts); counts)
      barrier.replaceAllUsesWith(result);
  barrier.eraseFromParent();
}

/// In lock step a whole barrier can be one call. Under the dispatcher only the steps that do not wait can.
void expandAsCalls(Function &kernel, ArrayRef<CallInst *> barriers, const Target &target) {
  Outliner outliner;
  for (CallInst *barrier : barriers)
    if (isDispatched(kernel) || joinsBlocks(barrier) || isWarpgroupBarrier(*barrier))
      expand(*barrier, target);
    else if (CallInst *inner = outliner.outline(*barrier, "__ptx_barrier.outlined"))
      expand(*inner, target);
  for (Instruction &inst : instructions(kernel))
    if (auto *call = dyn_cast<CallInst>(&inst))
      if (StringRef name = call->getCalledOperand()->getName(); name == arriveName || name == barrierPollName)
        outliner.outline(*call, name + ".outlined");
}

void trackLiveWarps(Function &kernel, ArrayRef<CallInst *> barriers, const Target &target) {
  const DebugLoc &position = barriers.front()->getDebugLoc();
  bool tellsPeers = any_of(barriers, joinsBlocks);
  WaveBuilder b(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca(), target);
  b.SetCurrentDebugLocation(position);
  callDevice(b, tellsPeers ? "__ptx_barrier_start_cluster" : "__ptx_barrier_start", b.getVoidTy(),
             {warp::blockThreads(b)});
  for (BasicBlock &block : kernel)
    if (isa<ReturnInst>(block.getTerminator())) {
      b.SetInsertPoint(block.getTerminator());
      b.SetCurrentDebugLocation(position);
      callDevice(b, tellsPeers ? "__ptx_barrier_exit_cluster" : "__ptx_barrier_exit", b.getVoidTy(), {});
    }
}

/// The wait that follows an arrival with nothing between, if there is one.
CallInst *immediateWait(CallInst &arrival) {
  Instruction *next = arrival.getNextNode();
  while (!next->isTerminator() && !next->mayHaveSideEffects())
    next = next->getNextNode();
  return warp::opOf(next) == Op::BarrierWait ? cast<CallInst>(next) : nullptr;
}

/// Whether a thread can go on from `start` to tell others something, before its warpgroup meets again.
bool signalsBeforeMeeting(Instruction &start) {
  SmallSetVector<Instruction *, 8> pending;
  pending.insert(start.getNextNode());
  for (size_t i = 0; i < pending.size(); ++i)
    for (Instruction *inst = pending[i]; inst; inst = inst->getNextNode()) {
      if (isWarpgroupBarrier(*inst) || (isBarrier(*inst) && isForWholeBlock(cast<CallInst>(*inst))))
        break;
      auto *store = dyn_cast<StoreInst>(inst);
      bool isResult = store && store->isSimple() && store->getPointerAddressSpace() == AMDGPUAS::GLOBAL_ADDRESS;
      if (isBarrier(*inst) || (isVisibleWrite(*inst) && !isResult && warp::syncOf(*inst) != warp::Sync::Warp))
        return true;
      if (inst->isTerminator())
        for (BasicBlock *next : successors(inst))
          pending.insert(&next->front());
    }
  return false;
}

} // namespace

SmallVector<CallInst *> softwareBarriers(Function &kernel) {
  SmallVector<CallInst *> barriers = sitesOf(kernel);
  erase_if(barriers, [](CallInst *site) { return !isBarrier(*site); });
  // A barrier is in software at all its uses or at none, and an ID in a register may be any.
  SmallPtrSet<Value *, 4> ids;
  for (CallInst *barrier : barriers)
    if (!isForWholeBlock(*barrier))
      ids.insert(barrier->getArgOperand(BarrierId));
  if (ids.empty() || all_of(barriers, [](CallInst *site) { return isa<ConstantInt>(site->getArgOperand(BarrierId)); }))
    erase_if(barriers, [&](CallInst *site) { return !ids.contains(site->getArgOperand(BarrierId)); });
  return barriers;
}

/// Where a cluster is one block, and every arrival at its barrier waits at once, the pairs become the block's barriers.
void joinClusterBarriers(Module &module, const PassContext &) {
  for (Function &kernel : kernelsOf(module)) {
    SmallVector<CallInst *> halves = sitesOf(kernel);
    erase_if(halves, [](CallInst *site) { return !cluster::isBarrier(*site) || joinsBlocks(site); });
    auto isJoined = [](CallInst *half) { return warp::opOf(half) == Op::BarrierArrive && immediateWait(*half); };
    if (2 * size_t(count_if(halves, isJoined)) != halves.size())
      continue;
    for (CallInst *half : halves) {
      IRBuilder<> b(half);
      if (warp::opOf(half) == Op::BarrierArrive)
        emit(b, Op::Barrier, SmallVector<Value *>(half->args()));
      half->eraseFromParent();
    }
  }
}

void dropWarpgroupBarriers(Module &module, const PassContext &) {
  for (Function &kernel : kernelsOf(module))
    for (CallInst *site : sitesOf(kernel))
      if (isWarpgroupBarrier(*site) && !signalsBeforeMeeting(*site))
        site->eraseFromParent();
}

void expandNamedBarriers(Module &module, const PassContext &context) {
  for (Function &kernel : kernelsOf(module)) {
    SmallVector<CallInst *> barriers = softwareBarriers(kernel);
    if (barriers.empty())
      continue;
    trackLiveWarps(kernel, barriers, context.target);
    if (barriers.size() > std::max(fewBarriers, kernel.getInstructionCount() / barrierSize))
      expandAsCalls(kernel, barriers, context.target);
    else
      for (CallInst *barrier : barriers)
        expand(*barrier, context.target);
  }
}

} // namespace ptx2amd::wave
