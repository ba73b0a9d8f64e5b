// Parts of LLVM's back end take quadratic time, or worse, in a long function. What is done about it here changes no
// value, and leaves functions of ordinary size alone.
#include "LongFunctions.h"
#include "Remedies.h"
#include "Workarounds/Hiding.h"
#include "ptx2amd/Backend/Machine.h"
#include "ptx2amd/Backend/Passes.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/CodeGen/MachineFrameInfo.h>
#include <llvm/CodeGen/RegAllocEvictionAdvisor.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/CommandLine.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::backend {
namespace {

cl::opt<unsigned> shrinkLimits("ptx2amd-shrink-limits", cl::init(1),
                               cl::desc("Divides the sizes at which a function counts as long, for tests"));

/// In instructions.
size_t longestRegion() { return limit(700); }
size_t mostOrderedAccesses() { return limit(64); }
size_t mostLoops() { return limit(12); }
size_t mostMachineInstructions() { return limit(20'000); }
size_t mostSpills() { return limit(512); }
size_t mostSharedScopes() { return limit(64); }

/// Matrix code is mostly the others, which only name registers. A barrier among its products causes spills.
bool takesTime(const Instruction &instruction) {
  return !isa<PHINode, AllocaInst, BitCastInst, InsertElementInst, ExtractElementInst>(instruction);
}

size_t lengthOf(const BasicBlock &block) { return count_if(block, takesTime); }

bool isVeryLong(const BasicBlock &block) { return lengthOf(block) > 3 * longestRegion(); }

void addSchedulingBarriers(BasicBlock &block) {
  size_t length = lengthOf(block), ordered = count_if(block, std::mem_fn(&Instruction::isVolatile));
  size_t regions = std::max(divideCeil(length, longestRegion()), divideCeil(ordered, mostOrderedAccesses()));
  size_t regionLength = divideCeil(length, regions), count = 0;
  for (Instruction &instruction : make_filter_range(block, takesTime)) {
    if (++count % regionLength == 0 && count < length) {
      IRBuilder<> b(&instruction);
      b.CreateIntrinsic(Intrinsic::amdgcn_sched_barrier, {b.getInt32(0)});
    }
  }
}

/// A counter that runs on from loop to loop becomes one recurrence, nested as deep as there are loops.
void hideEarlierLoops(const Loop &loop, ScalarEvolution &evolution) {
  BasicBlock *before = loop.getLoopPredecessor();
  auto isEarlier = [&](const SCEV *part) {
    const auto *recurrence = dyn_cast<SCEVAddRecExpr>(part);
    return recurrence && !recurrence->getLoop()->contains(&loop);
  };
  for (PHINode &phi : loop.getHeader()->phis()) {
    Value *start = before && evolution.isSCEVable(phi.getType()) ? phi.getIncomingValueForBlock(before) : nullptr;
    if (start && SCEVExprContains(evolution.getSCEV(start), isEarlier)) {
      phi.setIncomingValueForBlock(before, IRBuilder<>(before->getTerminator()).CreateFreeze(start));
      evolution.forgetValue(&phi);
    }
  }
}

/// Returns whether any block had been split.
bool releaseBlocks(Function &function) {
  bool found = false;
  for (BasicBlock &block : function) {
    if (BlockAddress *address = BlockAddress::lookup(&block); address && address->use_empty()) {
      address->destroyConstant();
      found = true;
    }
  }
  return found;
}

/// Of each divergent integer with as many bits as a wave has lanes, instruction selection asks whether it reaches a
/// branch's mask. The search follows all its users, and ends only at an intrinsic. This one selects to nothing.
void endUserSearches(Function &function, unsigned waveSize) {
  auto values = to_vector(make_pointer_range(make_filter_range(instructions(function), [&](Instruction &value) {
    return value.getType()->isIntegerTy(waveSize) && value.isUsedOutsideOfBlock(value.getParent());
  })));
  for (Instruction *value : values) {
    IRBuilder<> b(value->getParent()->getTerminator());
    Value *same = b.CreateIntrinsic(value->getType(), Intrinsic::expect, {value, b.getIntN(waveSize, 0)});
    value->replaceUsesWithIf(same, [&](const Use &use) {
      auto *user = cast<Instruction>(use.getUser());
      return isa<PHINode>(user) || user->getParent() != value->getParent();
    });
  }
}

/// Ends a very long block at scheduling barriers. The pieces stay apart until `prepareForSelection`. They must not be
/// short: the allocator weighs every register in every piece for each value that it spills.
void splitLongBlocks(Function &function) {
  SmallVector<Instruction *> cuts;
  for (BasicBlock &block : make_filter_range(function, isVeryLong)) {
    size_t length = 0;
    for (Instruction &instruction : block) {
      length += takesTime(instruction);
      if (length > longestRegion() / 2 && match(&instruction, m_Intrinsic<Intrinsic::amdgcn_sched_barrier>())) {
        cuts.push_back(&instruction);
        length = 0;
      } else if (isa<AllocaInst>(instruction) ||
                 match(&instruction, m_Intrinsic<Intrinsic::amdgcn_init_whole_wave>())) {
        cuts.clear(); // These mean something else outside the first block.
      }
    }
  }
  // No pass merges a block whose address has been taken.
  for (Instruction *cut : reverse(cuts))
    BlockAddress::get(cut->getParent()->splitBasicBlock(cut));
}

/// The structurizer scatters its blocks, and a live range has a segment for each run of blocks that it covers.
void sortBlocks(Function &function) {
  auto backwards = to_vector(post_order(&function));
  for (BasicBlock *block : drop_end(backwards))
    block->moveAfter(&function.front());
}

void prepareForSelection(Function &function, Machine &machine) {
  if (function.size() > mostRegions())
    sortBlocks(function);
  if (releaseBlocks(function) || function.size() > mostBlocks())
    endUserSearches(function, machine.target.waveSize());
}

/// Each shared variable's accesses get an alias scope, and the pass that adds waits compares each access with all.
void dropManyScopes(Function &function) {
  SmallPtrSet<const MDNode *, 8> scopes;
  for (const Instruction &access : instructions(function))
    scopes.insert(access.getMetadata(LLVMContext::MD_alias_scope));
  if (scopes.size() > mostSharedScopes())
    for (Instruction &access : instructions(function))
      access.setAAMetadata(AAMDNodes());
}

void skipIfVeryLong(MachineFunction &function) {
  if (function.getInstructionCount() > mostMachineInstructions())
    workarounds::skipOptionalPasses(function.getFunction());
}

/// For each v_cmpx that it forms, the pass goes through every use of the operands' registers.
void skipIfManyComparisons(MachineFunction &function) {
  if (function.size() > 3 * mostRegions() && function.getSubtarget().checkFeatures("+gfx10-3-insts"))
    workarounds::skipOptionalPasses(function.getFunction());
}

/// That pass also makes ordinary instructions of the writes to EXEC that have ended blocks. Left as they are, they
/// would end up in the middle of blocks that are merged.
void resumeAfterComparisons(MachineFunction &function) {
  if (!function.getFunction().hasOptNone())
    return;
  workarounds::resumeMachinePasses(function);
  const TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
  for (MachineBasicBlock &block : function)
    for (MachineInstr &write : block.terminators())
      if (info.getName(write.getOpcode()).ends_with("_term"))
        info.expandPostRAPseudo(write);
}

void skipIfMostlySpills(MachineFunction &function) {
  if (function.getFrameInfo().getNumObjects() > mostSpills())
    workarounds::skipOptionalPasses(function.getFunction());
}

/// Before it evicts a value from a register, LLVM's allocator looks for another register for each value that it might
/// evict instead. With hundreds of registers, all taken, that search costs a hundred times the rest.
struct PlainAdvisor : DefaultEvictionAdvisor {
  PlainAdvisor(const MachineFunction &function, const RAGreedy &allocator)
      : DefaultEvictionAdvisor(function, allocator) {
    const_cast<bool &>(EnableLocalReassign) = false; // LLVM's option can only turn it on, and the rest is private.
  }
};

struct PlainAdvisorProvider : RegAllocEvictionAdvisorProvider {
  explicit PlainAdvisorProvider(LLVMContext &context)
      : RegAllocEvictionAdvisorProvider(AdvisorMode::Default, context) {}

  std::unique_ptr<RegAllocEvictionAdvisor> getAdvisor(const MachineFunction &function, const RAGreedy &allocator,
                                                      MachineBlockFrequencyInfo *, MachineLoopInfo *) override {
    return std::make_unique<PlainAdvisor>(function, allocator);
  }
};

struct PlainAdvisorAnalysis : RegAllocEvictionAdvisorAnalysisLegacy {
  PlainAdvisorAnalysis() : RegAllocEvictionAdvisorAnalysisLegacy(AdvisorMode::Default) {}

  bool doInitialization(Module &module) override {
    Provider = std::make_unique<PlainAdvisorProvider>(module.getContext());
    return false;
  }
};

} // namespace

size_t limit(size_t usual) { return std::max<size_t>(usual / shrinkLimits, 2); }

/// For the schedulers and the memory-bound analysis.
void cutLongBlocks(Module &module, const PassContext &) {
  for (Function &function : module) {
    markLongLoops(function);
    // The usual scheduler goes on to weigh every value against every region, for a better occupancy. This one does not.
    if (function.size() > mostRegions())
      function.addFnAttr("amdgpu-sched-strategy", "max-memory-clause");
    for (BasicBlock &block : function) {
      if (lengthOf(block) <= longestRegion())
        continue;
      delayWaitingValues(block);
      addSchedulingBarriers(block);
      // The analysis is skipped where both of its answers are given.
      function.addFnAttr("amdgpu-memory-bound", "false");
      function.addFnAttr("amdgpu-wave-limiter", "false");
    }
  }
}

/// For loop strength reduction.
void unchainLoops(Module &module, const PassContext &context) {
  for (Function &function : module) {
    if (function.isDeclaration() || function.size() <= mostLoops())
      continue;
    auto loops = context.analyses.getResult<LoopAnalysis>(function).getLoopsInPreorder();
    if (loops.size() > mostLoops())
      for (const Loop *loop : loops)
        hideEarlierLoops(*loop, context.analyses.getResult<ScalarEvolutionAnalysis>(function));
  }
}

SmallVector<Hook> hooksForLongFunctions(const Module &module, unsigned optLevel) {
  SmallVector<Hook> hooks = {after("amdgpu-lower-module-lds", dropManyScopes),
                             before("amdgpu-codegenprepare", flattenEarly),
                             before("lowerswitch", mergeSwitches),
                             before("structurizecfg", narrowWideJoins),
                             before("structurizecfg", flattenDeepNests),
                             before("amdgpu-annotate-uniform", storeDistantValues),
                             before("amdgpu-annotate-uniform", prepareForSelection),
                             before("si-fix-sgpr-copies", relayPopularVectors),
                             after("finalize-isel", relayPopularScalars),
                             before("early-machinelicm", hideLongLoops),
                             after("early-machinelicm", revealLongLoops),
                             after("processimpdefs", cutPhiWebs),
                             before("si-optimize-exec-masking", skipIfManyComparisons),
                             after("si-optimize-exec-masking", resumeAfterComparisons),
                             before("postmisched", skipIfMostlySpills),
                             after("postmisched", workarounds::resumeMachinePasses)};
  if (optLevel >= 2)
    for (StringRef pass : {"si-peephole-sdwa", "si-form-memory-clauses"})
      hooks.append({before(pass, skipIfVeryLong), after(pass, workarounds::resumeMachinePasses)});
  bool splits = any_of(module, [](const Function &function) { return any_of(function, isVeryLong); });
  if (splits)
    hooks.push_back(before("codegenprepare", splitLongBlocks));
  // Sinking would gather everything in the last piece. Across many blocks, it leaves operands live in all of them.
  if (splits || any_of(module, [](const Function &function) { return function.size() > mostRegions(); }))
    hooks.push_back(inPlaceOf("sink", [](Function &) {}));
  return hooks;
}

Pass *createEvictionAdvisor() { return new PlainAdvisorAnalysis; }

} // namespace ptx2amd::backend
