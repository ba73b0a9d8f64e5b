// On RDNA a barrier's fences wait for every load, and then empty the first cache. Where no barrier of a kernel has a
// write to global memory to publish, the cache can stay. In a loop of the copies that defer-copies keeps in flight, the
// wait can go too.
#include "Loops.h"
#include "ptx2amd/Ops/Ops.h"
#include "ptx2amd/Optimize/Passes.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MemoryModelRelaxationAnnotations.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

bool isDeferredCopy(const Instruction &inst) { return isa<LoadInst>(inst) && inst.hasMetadata(ops::copyMetadata); }

bool mayAccessGlobal(const Instruction &inst) {
  if (const Value *address = getLoadStorePointerOperand(&inst))
    return !is_contained<unsigned>({AMDGPUAS::LOCAL_ADDRESS, AMDGPUAS::PRIVATE_ADDRESS, AMDGPUAS::CONSTANT_ADDRESS},
                                   address->getType()->getPointerAddressSpace());
  if (const auto *call = dyn_cast<IntrinsicInst>(&inst))
    return any_of(call->args(), [](const Use &argument) { return argument->getType()->isPointerTy(); });
  return inst.mayReadOrWriteMemory() && !isa<FenceInst>(inst);
}

bool isBlockFence(const Instruction &inst) {
  const auto *fence = dyn_cast<FenceInst>(&inst);
  return fence && fence->getSyncScopeID() == inst.getContext().getOrInsertSyncScopeID("workgroup");
}

/// A volatile or atomic load counts as a write, because it may acquire another block's. So does a wider fence.
bool mayWriteGlobal(const Instruction &inst) {
  if (const auto *fence = dyn_cast<FenceInst>(&inst))
    return is_contained({SyncScope::ID(SyncScope::System), inst.getContext().getOrInsertSyncScopeID("agent")},
                        fence->getSyncScopeID());
  return mayAccessGlobal(inst) && inst.mayWriteToMemory();
}

/// Waves may meet at different barriers, so this is asked of them all.
bool publishesWrites(Function &kernel) {
  auto mayPublish = [](const Instruction &inst) {
    return isa<FenceInst>(inst) || (isa<CallInst>(inst) && !isa<IntrinsicInst>(inst) && inst.mayWriteToMemory());
  };
  df_iterator_default_set<BasicBlock *> seen;
  for (BasicBlock &block : kernel) {
    auto write = find_if(block, mayWriteGlobal);
    if (write == block.end())
      continue;
    if (std::any_of(write, block.end(), mayPublish))
      return true;
    for (BasicBlock *successor : successors(&block))
      for (BasicBlock *later : depth_first_ext(successor, seen))
        if (any_of(*later, mayPublish))
          return true;
  }
  return false;
}

void orderOnlyLds(Instruction &fence) {
  fence.setMetadata(LLVMContext::MD_mmra, MMRAMetadata::getTagMD(fence.getContext(), "amdgpu-synchronize-as", "local"));
}

void narrowCopyLoops(Function &kernel) {
  DominatorTree dominators(kernel);
  LoopInfo loops(dominators);
  LLVMContext &context = kernel.getContext();
  auto isOtherAccess = [](const Instruction &inst) { return mayAccessGlobal(inst) && !isDeferredCopy(inst); };
  for (Loop *loop : loopsWith(isDeferredCopy, kernel, loops)) {
    if (any_of(loop->blocks(), [&](BasicBlock *block) { return any_of(*block, isOtherAccess); }))
      continue;
    BasicBlock *before = loop->getLoopPreheader();
    if (!before && !(before = InsertPreheaderForLoop(loop, &dominators, &loops, nullptr, /*PreserveLCSSA=*/false)))
      continue;
    // Earlier loads must end before another wave, past a barrier in the loop, writes what they read.
    IRBuilder<>(before->getTerminator())
        .CreateFence(AtomicOrdering::Release, context.getOrInsertSyncScopeID("workgroup"));
    for (BasicBlock *block : loop->blocks())
      for (Instruction &fence : make_filter_range(*block, isBlockFence))
        orderOnlyLds(fence);
  }
}

} // namespace

void narrowBarriers(Module &module, const PassContext &context) {
  if (context.target.generation == Generation::Gfx9)
    return;
  for (Function &kernel : make_filter_range(module, isKernel)) {
    if (none_of(instructions(kernel), isBlockFence) || publishesWrites(kernel))
      continue;
    for (Instruction &fence : make_filter_range(instructions(kernel), isBlockFence))
      if (cast<FenceInst>(fence).getOrdering() == AtomicOrdering::Acquire)
        orderOnlyLds(fence);
    if (any_of(instructions(kernel), isDeferredCopy))
      narrowCopyLoops(kernel);
  }
}

} // namespace ptx2amd::optimize
