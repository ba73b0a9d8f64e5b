#include "EarlyLoads.h"

#include "ptx2amd/Ops/Ops.h"
#include "ptx2amd/Ops/Regions.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

#include <numeric>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

/// Two such accesses of one size are either the same or apart.
bool isNaturallyAligned(const Instruction &access) {
  uint64_t bytes = access.getDataLayout().getTypeStoreSize(getLoadStoreType(&access));
  return isPowerOf2_64(bytes) && getLoadStoreAlignment(&access) >= bytes;
}

/// The most divergent values that are live at once, if each lives from its definition to its last use.
unsigned peakRegisters(Function &kernel, const LoopInfo &loops, const UniformityInfo &uniformity) {
  DenseMap<const Instruction *, unsigned> positions;
  DenseMap<const Loop *, unsigned> loopEnds;
  for (BasicBlock *block : ReversePostOrderTraversal(&kernel)) {
    for (Instruction &inst : *block)
      positions.try_emplace(&inst, positions.size());
    for (Loop *loop = loops.getLoopFor(block); loop; loop = loop->getParentLoop())
      loopEnds[loop] = positions.size();
  }
  std::vector<int> changes(positions.size() + 1);
  for (auto [value, start] : positions) {
    if (value->use_empty() || !uniformity.isDivergent(value))
      continue;
    unsigned end = start;
    for (const Use &use : value->uses()) {
      const auto *user = cast<Instruction>(use.getUser());
      if (const auto *phi = dyn_cast<PHINode>(user))
        user = phi->getIncomingBlock(use)->getTerminator();
      end = std::max(end, positions.lookup(user));
      for (Loop *loop = loops.getLoopFor(user->getParent()); loop && !loop->contains(value);
           loop = loop->getParentLoop())
        end = std::max(end, loopEnds.lookup(loop));
    }
    int registers = int(registersOf(*value));
    changes[start] += registers;
    changes[end] -= registers;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return *max_element(changes);
}

/// A branch must not come between the instructions of such a stretch.
bool hasWholeWaveCode(const Function &kernel) {
  return any_of(*kernel.getParent(), [&](const Function &intrinsic) {
    return intrinsic.getIntrinsicID() == Intrinsic::amdgcn_strict_wwm &&
           any_of(intrinsic.users(), [&](const User *call) { return cast<CallInst>(call)->getFunction() == &kernel; });
  });
}

} // namespace

bool isPlainLoad(const Instruction &inst) {
  const auto *load = dyn_cast<LoadInst>(&inst);
  return load && load->isSimple() && load->getPointerAddressSpace() == AMDGPUAS::GLOBAL_ADDRESS &&
         !load->hasMetadata(ops::copyMetadata);
}

bool canComputeEarly(const Instruction &inst) {
  if (const auto *load = dyn_cast<LoadInst>(&inst);
      load && load->getPointerAddressSpace() != AMDGPUAS::CONSTANT_ADDRESS)
    return false;
  if (const auto *call = dyn_cast<CallInst>(&inst); call && call->isConvergent())
    return false;
  return inst.getOpcode() != Instruction::FDiv && isSafeToSpeculativelyExecute(&inst);
}

bool isEffect(const Instruction &inst) {
  if (const auto *call = dyn_cast<CallInst>(&inst); call && call->isInlineAsm())
    return cast<InlineAsm>(call->getCalledOperand())->hasSideEffects() || call->mayWriteToMemory();
  return inst.mayHaveSideEffects() && !isAssumeLikeIntrinsic(&inst);
}

Passage passageOf(const LoadInst &load, const Instruction &effect) {
  if (const auto *update = dyn_cast<AtomicRMWInst>(&effect))
    return update->getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS && update->use_empty() &&
                   update->getOrdering() == AtomicOrdering::Monotonic
               ? Passage::Free
               : Passage::Blocked;
  const auto *store = dyn_cast<StoreInst>(&effect);
  if (!store || !store->isSimple())
    return Passage::Blocked;
  if (is_contained<unsigned>({AMDGPUAS::LOCAL_ADDRESS, AMDGPUAS::PRIVATE_ADDRESS}, store->getPointerAddressSpace()))
    return Passage::Free;
  // Within one buffer a lane may well read what another has just written, and only its own stores are forwarded.
  return !Region(load).likelyOverlaps(Region(*store)) &&
                 store->getPointerOperandType() == load.getPointerOperandType() && isNaturallyAligned(load) &&
                 isNaturallyAligned(*store) &&
                 CastInst::isBitOrNoopPointerCastable(getLoadStoreType(store), load.getType(), load.getDataLayout())
             ? Passage::Forwarded
             : Passage::Blocked;
}

unsigned registersOf(const Instruction &value) {
  return value.getType()->isIntegerTy(1) ? 0 : divideCeil(value.getDataLayout().getTypeSizeInBits(value.getType()), 32);
}

unsigned registersHeld(const LoadInst &load, unsigned forwardedStores) {
  return registersOf(load) + (forwardedStores ? 2 : 0);
}

unsigned spareRegisters(Function &kernel, const Target &target, const LoopInfo &loops,
                        const UniformityInfo &uniformity) {
  // The margin is for addresses, and for what the scheduler moves. Beyond the limit, more loads at once gain little.
  constexpr int margin = 12, limit = 32, leastAllowed = 48;
  if (hasWholeWaveCode(kernel))
    return 0;
  int allowed = std::max(int(target.vgprsPerSimd / target.wavesPerSimd), leastAllowed);
  return std::clamp(allowed - margin - int(peakRegisters(kernel, loops, uniformity)), 0, limit);
}

} // namespace ptx2amd::optimize
