// A loop around wgmma starts its next copies after the products, and counts on the tensor core's working meanwhile.
// Here both end at once, so the copies' loads move up before the products. Their stores stay where they are.
#include "Hoisting.h"
#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

/// Each load keeps up to four registers while the products run.
constexpr unsigned loadLimit = 8;

/// The registers that one batch of loads may fill.
constexpr unsigned batchLimit = 40;

template <typename Access> bool isPlain(const Value &value, unsigned space) {
  const auto *access = dyn_cast<Access>(&value);
  return access && access->isSimple() && access->getPointerAddressSpace() == space;
}
bool loadsGlobal(const Value &value) { return isPlain<LoadInst>(value, AMDGPUAS::GLOBAL_ADDRESS); }
bool storesShared(const Value &value) { return isPlain<StoreInst>(value, AMDGPUAS::LOCAL_ADDRESS); }

bool isCopy(const Instruction &inst) {
  return loadsGlobal(inst) && inst.hasOneUse() && storesShared(*inst.user_back());
}

/// Whether this may write global memory, or learn that another thread has.
bool changesGlobalMemory(const Instruction &inst) {
  if (const auto *store = dyn_cast<StoreInst>(&inst))
    return store->getPointerAddressSpace() != AMDGPUAS::LOCAL_ADDRESS;
  if (const auto *call = dyn_cast<CallInst>(&inst))
    return warp::syncOf(inst) == warp::Sync::None && call->mayWriteToMemory() &&
           !call->onlyAccessesInaccessibleMemory();
  return !isa<FenceInst>(inst) && inst.mayWriteToMemory();
}

/// Whether all such code comes after the block, so that no barrier in it orders a global load.
bool seesFixedMemory(BasicBlock &block) {
  SmallPtrSet<const BasicBlock *, 16> later(from_range, depth_first(&block)),
      earlier(from_range, inverse_depth_first(&block));
  return all_of(*block.getParent(), [&](const BasicBlock &other) {
    return (later.contains(&other) && !earlier.contains(&other)) || none_of(other, changesGlobalMemory);
  });
}

/// Moves the arithmetic behind `value` before `at`. Returns false if anything else is in the way.
bool makeAvailable(Value *value, Instruction &at, unsigned depth = 0) {
  auto *inst = dyn_cast<Instruction>(value);
  if (!inst || inst->getParent() != at.getParent() || inst->comesBefore(&at))
    return true;
  if (depth > 2 * MaxAnalysisRecursionDepth || inst->mayReadOrWriteMemory() || !isSafeToSpeculativelyExecute(inst) ||
      !all_of(inst->operands(), [&](Value *operand) { return makeAvailable(operand, at, depth + 1); }))
    return false;
  inst->moveBefore(at.getIterator());
  return true;
}

void overlap(BasicBlock &block, const Target &target) {
  Instruction &first = *find_if(block, [](Instruction &inst) { return ops::opOf(&inst) == ops::Op::MatrixTile; });
  SmallVector<Instruction *> loads(
      make_pointer_range(make_filter_range(make_range(first.getIterator(), block.end()), isCopy)));
  if (loads.empty() || !seesFixedMemory(block))
    return;
  for (Instruction *load : ArrayRef(loads).take_front(loadLimit))
    if (makeAvailable(getLoadStorePointerOperand(load), first))
      load->moveBefore(first.getIterator());
  // This keeps the scheduler from undoing it. gfx11's operands are twice the size, and leave no room to insist.
  if (!target.has(Feature::WmmaGfx11))
    IRBuilder<>(&first).CreateIntrinsic(Intrinsic::amdgcn_wave_barrier, {});
}

bool endsBatch(const Instruction &inst, const LoopInfo &loops) {
  // In a loop, defer-copies tells a copy's group by the place of its load.
  if (ops::opOf(&inst) == ops::Op::CommitCopies)
    return loops.getLoopFor(inst.getParent());
  const auto *call = dyn_cast<CallInst>(&inst);
  return inst.isTerminator() || (call && call->isConvergent()) || (inst.mayHaveSideEffects() && !storesShared(inst));
}

/// Moves the loads that follow up to `first`. Returns where the next batch may start.
Instruction *gatherBatch(Instruction &first, const LoopInfo &loops) {
  auto registersOf = [](const Instruction &load) {
    return divideCeil(load.getDataLayout().getTypeStoreSize(load.getType()), 4);
  };
  Instruction *next = first.getNextNode();
  Instruction *end =
      new FenceInst(first.getContext(), AtomicOrdering::AcquireRelease, SyncScope::SingleThread, next->getIterator());
  uint64_t registers = registersOf(first);
  bool hasStored = false, hasOvertaken = false;
  while (!endsBatch(*next, loops)) {
    Instruction *inst = std::exchange(next, next->getNextNode());
    hasStored |= storesShared(*inst);
    if (!loadsGlobal(*inst))
      continue;
    if (registers += registersOf(*inst);
        registers > batchLimit || !makeAvailable(getLoadStorePointerOperand(inst), *end)) {
      next = inst;
      break;
    }
    inst->moveBefore(end->getIterator());
    hasOvertaken |= hasStored;
  }
  if (!hasOvertaken)
    end->eraseFromParent();
  return next;
}

} // namespace

void batchLoads(Function &function, const LoopInfo &loops) {
  for (BasicBlock &block : function)
    for (Instruction *inst = &block.front(); inst;)
      inst = loadsGlobal(*inst) ? gatherBatch(*inst, loops) : inst->getNextNode();
}

void overlapCopies(Module &module, const PassContext &context) {
  SmallSetVector<BasicBlock *, 8> blocks;
  for (CallInst *tile : ops::callsOf(module, ops::Op::MatrixTile))
    if (isKernel(*tile->getFunction()))
      blocks.insert(tile->getParent());
  for (BasicBlock *block : blocks)
    overlap(*block, context.target);
}

} // namespace ptx2amd::lower
