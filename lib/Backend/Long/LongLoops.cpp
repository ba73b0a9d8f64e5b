// A round of a dispatcher or an interpreter runs little of its loop. Hoisting every constant and address out of such a
// loop saves nothing, and leaves as many values live in each block as there are blocks.
#include "Remedies.h"
#include "ptx2amd/Backend/Passes.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/CodeGen/MachineDominators.h>
#include <llvm/CodeGen/MachineLoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/IR/ProfDataUtils.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::backend {
namespace {

/// In blocks. Structurizing about doubles them.
size_t longestLoop() { return limit(150); }
size_t longestMachineLoop() { return 2 * longestLoop(); }
/// In loops.
size_t deepestNest() { return limit(12); }

void keepInvariants(Loop &loop) { addStringMetadataToLoop(&loop, "llvm.licm.disable", 1); }

/// Returns how many loops are open at the deepest point.
size_t markOuterLoops(Loop &loop) {
  size_t inner = 0;
  for (Loop *child : loop)
    inner = std::max(inner, markOuterLoops(*child));
  if (inner >= deepestNest())
    keepInvariants(loop);
  return inner + 1;
}

/// To guess the odds of a branch on a phi, LLVM goes through all phis behind it: in a dispatcher, one for each segment.
void giveEvenOdds(const Loop &loop, const LoopInfo &loops) {
  MDNode *even = MDBuilder(loop.getHeader()->getContext()).createBranchWeights(1, 1);
  for (BasicBlock *block : loop.blocks()) {
    Instruction *branch = block->getTerminator();
    Value *tested = nullptr;
    if (match(branch, m_Br(m_ICmp(m_Value(tested), m_Constant()), m_BasicBlock(), m_BasicBlock())) &&
        isa<PHINode>(tested) && !hasProfMD(*branch) && !loops.getLoopFor(block)->isLoopExiting(block))
      branch->setMetadata(LLVMContext::MD_prof, even);
  }
}

} // namespace

/// What is hoisted climbs one loop at a time, and each step costs as much as the nest is deep.
void markDeepNests(Module &module, const PassContext &context) {
  for (Function &function : module)
    if (function.size() > deepestNest())
      for (Loop *loop : context.analyses.getResult<LoopAnalysis>(function))
        markOuterLoops(*loop);
}

void markLongLoops(Function &function) {
  if (function.size() <= longestLoop())
    return;
  LoopInfo loops{DominatorTree(function)};
  for (Loop *loop : loops.getLoopsInPreorder())
    if (loop->getNumBlocks() > longestLoop())
      keepInvariants(*loop);
  for (const Loop *loop : loops)
    if (loop->getNumBlocks() > mostRegions())
      giveEvenOdds(*loop, loops);
}

/// Nothing is hoisted from a loop whose header is a landing pad. AMDGPU has no real ones.
void hideLongLoops(MachineFunction &function) {
  if (function.size() <= longestMachineLoop())
    return;
  MachineDominatorTree dominators(function);
  MachineLoopInfo loops(dominators);
  for (MachineLoop *loop : loops)
    if (loop->getNumBlocks() > longestMachineLoop())
      loop->getHeader()->setIsEHPad();
}

void revealLongLoops(MachineFunction &function) {
  for (MachineBasicBlock &block : function)
    block.setIsEHPad(false);
}

} // namespace ptx2amd::backend
