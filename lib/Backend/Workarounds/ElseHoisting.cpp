// StructurizeCFG hoists instructions that cost nothing, such as fabs, out of "else" blocks. Where such a block has
// several predecessors, the value then arrives as poison on one path. LLVM has no option to stop it, so the pass runs
// here with a cost model in which nothing is free.
#include "Long/LongFunctions.h"
#include "Workarounds.h"

#include <llvm/Analysis/DominanceFrontier.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/RegionInfo.h>
#include <llvm/Analysis/TargetTransformInfoImpl.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Transforms/Scalar/StructurizeCFG.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

struct NothingIsFree final : TargetTransformInfoImplBase {
  explicit NothingIsFree(const DataLayout &layout) : TargetTransformInfoImplBase(layout) {}

  InstructionCost getInstructionCost(const User *, ArrayRef<const Value *>, TTI::TargetCostKind) const override {
    return TTI::TCC_Basic;
  }
};

void structurize(Function &function) {
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return PostDominatorTreeAnalysis(); });
  analyses.registerPass([] { return DominanceFrontierAnalysis(); });
  analyses.registerPass([] { return RegionInfoAnalysis(); });
  analyses.registerPass([] {
    return TargetIRAnalysis(
        [](const Function &one) { return TargetTransformInfo(std::make_unique<NothingIsFree>(one.getDataLayout())); });
  });
  StructurizeCFGPass().run(function, analyses);
}

} // namespace

const Workaround elseHoisting{
    .id = "else-hoisting",
    .cause = "The structurizer hoists a value out of an else block, and other paths get it or poison",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/lit/Backend/else-hoisting.ll",
    .hooks = {inPlaceOf("structurizecfg", [](Function &function) { structurizeInPieces(function, structurize); })},
};

} // namespace ptx2amd::backend::workarounds
