// A trap ends only its own wave. Those that wait for that one, in a loop or at a barrier, must notice and end too, or
// they would wait for ever or go on without what it was to give them.
#include "Sites.h"
#include "SpinLoops.h"
#include "ptx2amd/Wave/Outliner.h"

#include "ptx2amd/Wave/Mapping.h"
#include "ptx2amd/Wave/Passes.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

/// A trap is followed by `unreachable`.
bool mayTrap(const Function &function, SmallPtrSetImpl<const Function *> &visited) {
  return visited.insert(&function).second && any_of(instructions(function), [&](const Instruction &inst) {
           const auto *call = dyn_cast<CallInst>(&inst);
           if (!call)
             return false;
           if (isa<UnreachableInst>(call->getNextNode()))
             return true;
           if (const Function *callee = call->getCalledFunction())
             return mayTrap(*callee, visited);
           return call->isIndirectCall() && any_of(*function.getParent(), [&](const Function &callee) {
                    return callee.hasAddressTaken() && mayTrap(callee, visited);
                  });
         });
}

/// Gives the edge a copy of the doomed path, which seems to go on at `join`.
void rejoin(BasicBlock *from, BasicBlock *doomed, BasicBlock *join) {
  BasicBlock *edge = SplitBlockPredecessors(doomed, {from}, ".trap");
  ValueToValueMapTy map;
  SmallVector<BasicBlock *> copies;
  for (BasicBlock *block : depth_first(edge))
    map[block] = copies.emplace_back(CloneBasicBlock(block, map, "", from->getParent()));
  remapInstructionsInBlocks(copies, map);
  from->getTerminator()->replaceSuccessorWith(edge, copies.front());
  for (BasicBlock *copy : copies) {
    for (PHINode &phi : copy->phis())
      phi.removeIncomingValueIf([&](unsigned i) { return !is_contained(copies, phi.getIncomingBlock(i)); },
                                /*DeletePHIIfEmpty=*/false);
    if (succ_empty(copy)) {
      auto *trap = cast<CallInst>(copy->getTerminator()->getPrevNode());
      trap->removeFnAttr(Attribute::NoReturn);
      if (Function *callee = trap->getCalledFunction())
        callee->removeFnAttr(Attribute::NoReturn);
      ReplaceInstWithInst(copy->getTerminator(), BranchInst::Create(join));
    }
    copy->getTerminator()->setMetadata(doomedHint, MDNode::get(copy->getContext(), {}));
  }
}

/// A way out runs last, once the wave's other lanes have finished. Those may wait for the lanes that take it, or crash
/// before an assertion has printed. So a trap becomes an `if` with no `else`, which runs where it stands.
void trapAtOnce(Function &function) {
  SmallPtrSet<BasicBlock *, 8> doomed = findDoomed(function);
  auto isDoomed = [&](BasicBlock *block) { return doomed.contains(block); };
  for (BasicBlock *fork : SmallVector<BasicBlock *>(depth_first(&function))) {
    auto other = find_if_not(successors(fork), isDoomed);
    SmallSetVector<BasicBlock *, 2> traps(from_range, make_filter_range(successors(fork), isDoomed));
    if (traps.empty() || other == succ_end(fork))
      continue;
    BasicBlock *join = SplitBlockPredecessors(*other, {fork}, ".passed");
    for (BasicBlock *trap : traps)
      rejoin(fork, trap, join);
  }
  EliminateUnreachableBlocks(function);
}

void addPolls(Function &function, const PassContext &context) {
  auto poll = [&](StringRef name, Instruction *before, const Instruction &wait) {
    IRBuilder<> b(before);
    b.SetCurrentDebugLocation(wait.getDebugLoc());
    b.CreateCall(function.getParent()->getOrInsertFunction(name, b.getVoidTy()));
  };
  for (const SpinLoop &spin : findSpinLoops(function, context.analyses))
    poll("__ptx_exit_if_aborted", spin.loop->getHeader()->getTerminator(), *spin.poll);
  for (CallInst *site : sitesOf(function))
    if (isBarrier(*site) && warp::opOf(site) != warp::Op::BarrierArrive)
      poll("__ptx_exit_if_block_aborted", site->getNextNode(), *site);
}

/// The kernel, and the functions that have its barriers.
SmallSetVector<Function *, 2> waitersOf(Function &kernel) {
  SmallSetVector<Function *, 2> found;
  found.insert(&kernel);
  for (Instruction &inst : instructions(kernel))
    if (auto *call = dyn_cast<CallInst>(&inst))
      if (Function *callee = call->getCalledFunction(); callee && callee->hasFnAttribute(outlinedAttribute))
        found.insert(callee);
  found.remove_if([](Function *function) { return !mayWait(*function); });
  return found;
}

} // namespace

void pollAbort(Module &module, const PassContext &context) {
  SmallVector<Function *> trapping; // All are found first, since a trap that has been rejoined looks like none.
  for (Function &function : module)
    if (SmallPtrSet<const Function *, 4> visited;
        !function.getName().starts_with("__ptx_") && mayTrap(function, visited))
      trapping.push_back(&function);
  for (Function *function : trapping) {
    if (isKernel(*function))
      for (Function *waiter : waitersOf(*function))
        addPolls(*waiter, context);
    trapAtOnce(*function);
  }
}

} // namespace ptx2amd::wave
