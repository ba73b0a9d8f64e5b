// A loop such as `for (i = threadIdx.x; i < n; i += blockDim.x)` usually arrives rolled, and waits for memory in every
// round. This unrolls it where hoist-loads can then start the loads of several rounds together. Each round keeps its
// exit, so there is no remainder loop. nvcc marks most such loops "nounroll" by itself, so that mark is passed over.
#include "EarlyLoads.h"
#include "Loops.h"
#include "ptx2amd/Optimize/Passes.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/OptimizationRemarkEmitter.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/LoopUtils.h>
#include <llvm/Transforms/Utils/UnrollLoop.h>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

constexpr unsigned mostRounds = 4;
/// A loop with more loads has enough in flight, and has most likely been unrolled already.
constexpr unsigned mostLoads = 3;
/// In instructions. A longer round hides the loads of other waves, and copies cost compile time.
constexpr unsigned mostGrowthOfLoop = 160, mostGrowthOfKernel = 600;

/// Tells which values of a later round can be computed in this one.
class Foresight {
public:
  explicit Foresight(const Loop &loop) : loop(loop) {}

  bool foresees(const Value *value) {
    SmallPtrSet<const Value *, 16> seen;
    return foresees(value, seen);
  }

  bool foreseesBranch(const BasicBlock *block) {
    const auto *branch = dyn_cast<BranchInst>(block->getTerminator());
    return branch && (branch->isUnconditional() || foresees(branch->getCondition()));
  }

private:
  bool foresees(const Value *value, SmallPtrSetImpl<const Value *> &seen) {
    const auto *inst = dyn_cast<Instruction>(value);
    if (!inst || !loop.contains(inst) || !seen.insert(inst).second)
      return true;
    return (isa<PHINode>(inst) ? inst->getParent() == loop.getHeader() : canComputeEarly(*inst)) &&
           all_of(inst->operand_values(), [&](const Value *operand) { return foresees(operand, seen); });
  }

  const Loop &loop;
};

struct Candidate {
  Loop *loop;
  SmallVector<LoadInst *> loads;
  SmallVector<Instruction *> effects;
  unsigned size = 0, stores = 0, registers = 0, rounds = mostRounds;
};

std::optional<Candidate> examine(Loop &loop, const DominatorTree &dominators) {
  BasicBlock *latch = loop.getLoopLatch();
  if (!loop.isInnermost() || !latch || loop.getExitingBlock() != latch)
    return std::nullopt;
  Candidate candidate{&loop, {}, {}};
  for (BasicBlock *block : loop.blocks())
    for (Instruction &inst : *block) {
      auto *call = dyn_cast<CallInst>(&inst);
      if ((call && call->isConvergent()) || ++candidate.size > mostGrowthOfLoop)
        return std::nullopt;
      if (isPlainLoad(inst))
        candidate.loads.push_back(cast<LoadInst>(&inst));
      else if (isEffect(inst))
        candidate.effects.push_back(&inst);
    }

  Foresight foresight(loop);
  bool foreseesPath = all_of(loop.blocks(), [&](BasicBlock *block) { return foresight.foreseesBranch(block); });
  auto canStart = [&](LoadInst *load) {
    return (foreseesPath || dominators.dominates(load->getParent(), latch)) &&
           !loop.isLoopInvariant(load->getPointerOperand()) && foresight.foresees(load->getPointerOperand());
  };
  if (candidate.loads.size() > mostLoads || !foresight.foreseesBranch(latch) || none_of(candidate.loads, canStart))
    return std::nullopt;

  for (LoadInst *load : candidate.loads) {
    candidate.stores = 0;
    for (Instruction *effect : candidate.effects) {
      Passage passage = passageOf(*load, *effect);
      if (passage == Passage::Blocked ||
          (passage == Passage::Forwarded && !dominators.dominates(effect->getParent(), latch)))
        return std::nullopt;
      candidate.stores += passage == Passage::Forwarded;
    }
    candidate.registers += registersHeld(*load, candidate.stores);
  }
  return candidate;
}

/// Whether it makes the last few rounds of a loop that is unrolled already.
bool isRemainder(const Loop &loop, ScalarEvolution &evolution) {
  const SCEV *repeats = evolution.getBackedgeTakenCount(&loop);
  return !isa<SCEVCouldNotCompute>(repeats) &&
         evolution.getUnsignedRangeMax(evolution.getAddExpr(repeats, evolution.getOne(repeats->getType())))
             .ult(2 * mostRounds);
}

void unrollIn(Function &kernel, const PassContext &context) {
  FunctionAnalysisManager &analyses = context.analyses;
  auto &dominators = analyses.getResult<DominatorTreeAnalysis>(kernel);
  auto &loops = analyses.getResult<LoopAnalysis>(kernel);
  SmallVector<Candidate> candidates;
  for (Loop *loop : loopsWith(isPlainLoad, kernel, loops))
    if (std::optional<Candidate> candidate = examine(*loop, dominators))
      candidates.push_back(*candidate);
  if (candidates.empty())
    return;

  auto &evolution = analyses.getResult<ScalarEvolutionAnalysis>(kernel);
  const UniformityInfo &uniformity = analyses.getResult<UniformityInfoAnalysis>(kernel);
  unsigned spare = spareRegisters(kernel, context.target, loops, uniformity), growth = 0;
  erase_if(candidates, [&](Candidate &candidate) {
    unsigned &rounds = candidate.rounds;
    auto fits = [&](unsigned copies) {
      return copies * candidate.registers <= spare && copies * candidate.stores <= mostForwardedStores &&
             copies * candidate.size <= std::min(mostGrowthOfLoop, mostGrowthOfKernel - growth);
    };
    while (!fits(rounds - 1))
      rounds /= 2;
    if (isRemainder(*candidate.loop, evolution) ||
        all_of(candidate.loads, [&](LoadInst *load) { return uniformity.isUniform(load); }))
      rounds = 1;
    growth += (rounds - 1) * candidate.size;
    return rounds == 1;
  });

  auto &assumptions = analyses.getResult<AssumptionAnalysis>(kernel);
  OptimizationRemarkEmitter remarks(&kernel);
  for (const Candidate &candidate : candidates) {
    simplifyLoop(candidate.loop, &dominators, &loops, &evolution, &assumptions, nullptr, /*PreserveLCSSA=*/false);
    formLCSSA(*candidate.loop, dominators, &loops, &evolution);
    UnrollLoopOptions options{};
    options.Count = candidate.rounds;
    UnrollLoop(candidate.loop, options, &loops, &evolution, &dominators, &assumptions,
               &analyses.getResult<TargetIRAnalysis>(kernel), &remarks, /*PreserveLCSSA=*/false);
  }
}

} // namespace

void unrollForLoads(Module &module, const PassContext &context) {
  for (Function &kernel : make_filter_range(module, isKernel))
    unrollIn(kernel, context);
}

} // namespace ptx2amd::optimize
