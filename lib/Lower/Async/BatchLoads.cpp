#include "BatchLoads.h"

#include "ptx2amd/Ops/Ops.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

/// The registers that one batch of loads may fill.
constexpr unsigned batchLimit = 40;

template <typename Access> bool isPlain(const Value &value, unsigned space) {
  const auto *access = dyn_cast<Access>(&value);
  return access && access->isSimple() && access->getPointerAddressSpace() == space;
}
bool loadsGlobal(const Value &value) { return isPlain<LoadInst>(value, AMDGPUAS::GLOBAL_ADDRESS); }
bool storesShared(const Value &value) { return isPlain<StoreInst>(value, AMDGPUAS::LOCAL_ADDRESS); }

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

} // namespace ptx2amd::lower
