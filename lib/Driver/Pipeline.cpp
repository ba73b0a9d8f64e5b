// The one list of passes. It is much shorter than LLVM's -O3, because PTX has been through an optimiser already.
#include "ptx2amd/Backend/Passes.h"
#include "ptx2amd/Device/Passes.h"
#include "ptx2amd/Driver/Driver.h"
#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Ops/Ops.h"
#include "ptx2amd/Optimize/Passes.h"
#include "ptx2amd/Wave/Passes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CommandLine.h>

using namespace llvm;

namespace ptx2amd::driver {
namespace {

cl::opt<std::string> chosenPipeline("ptx2amd-pipeline", cl::desc("Replaces ptx2amd's passes, for experiments"));

/// The lowest optimisation level at which a step runs.
enum Level : unsigned { Always, O1, O2, O3 };

struct Step {
  Level level;
  std::string text;             ///< In the syntax of opt's -passes.
  PassFunction *pass = nullptr; ///< Null for LLVM's own.
};

Step perFunction(Level level, std::initializer_list<StringRef> names) {
  return {level, "function(" + join(names, ",") + ")"};
}

/// Checks the ptx.* operations once a stage has run, or before any has.
template <ops::Stage... finished> void verifyOps(Module &module, const PassContext &) {
  if (llvm::Error error = ops::verify(module, finished...))
    reportFatalInternalError(std::move(error));
}

ArrayRef<Step> steps() {
  // Without the option, this pass checks its own work, and aborts where one more round would find more.
  constexpr StringLiteral combine = "instcombine<no-verify-fixpoint>,repair-casts";
  constexpr StringLiteral sroa = "sroa,define-undefined";
  constexpr StringLiteral simplifyCfg = "simplifycfg<switch-range-to-icmp>";
  // These three end each stage, so any pass may add calls to the device library's __ptx_* functions.
  static const Step linkLibrary = {Always, "link-device-library", device::linkDeviceLibrary};
  static const Step inlineCalls = {Always, "inline-calls", optimize::inlineCalls};
  static const Step dropUnused = {Always, "globaldce"};

  static const Step list[] = {
      {Always, "verify-ops", verifyOps<>},

      // On the lifter's output: the device library is not linked yet, and nothing is inlined.
      {Always, "define-unwritten-registers", lower::defineUndefined},
      {Always, "lower-clusters", lower::lowerClusters},
      {Always, "expand-float-ops", lower::expandFloatOps},
      {Always, "choose-float-modes", lower::chooseFloatModes},
      {Always, "hold-approximations", lower::holdApproximations},
      linkLibrary,
      inlineCalls,
      dropUnused,
      {Always, "verify-lifted", verifyOps<ops::Stage::Lifted>},
      perFunction(Always, {sroa}),
      {Always, "recover-pointers", [](Module &module, const PassContext &) { recoverPointers(module); }},
      {Always, "canonicalize-nans", lower::canonicalizeNaNs},
      {Always, "nest-spin-loops", wave::nestSpinLoops},
      {Always, "align-shared-arrays", optimize::alignSharedArrays},
      // LLVM makes a known %ntid a constant only while each read has an address of its own.
      perFunction(Always, {"amdgpu-lower-kernel-attributes", "early-cse", simplifyCfg, "infer-address-spaces"}),
      perFunction(O1, {sroa, combine}),

      // After inlining and a first clean-up, so constant operands are visible. Loops are still rolled.
      {Always, "flatten-waiting-calls", wave::flattenWaitingCalls},
      {Always, "join-cluster-barriers", wave::joinClusterBarriers},
      {Always, "lower-dot-products", lower::lowerDotProducts},
      linkLibrary,
      inlineCalls,
      dropUnused,
      {Always, "verify-inlined", verifyOps<ops::Stage::Inlined>},
      {O2, "mark-deep-nests", backend::markDeepNests},
      perFunction(O2, {"correlated-propagation", simplifyCfg, "reassociate",
                       "loop-mssa(loop-rotate,licm<allowspeculation>)", "loop(loop-deletion,loop-unroll-full)", sroa,
                       "early-cse<memssa>", "bdce", "dse", "infer-address-spaces"}),
      {O2, "share-divisors", lower::shareDivisors},
      {O2, "type-local-arrays", optimize::typeLocalArrays},
      {O2, "align-loop-accesses", optimize::alignLoopAccesses},
      perFunction(O2, {"amdgpu-promote-alloca-to-vector"}),

      // After unrolling and address-space inference. One more clean-up follows.
      {Always, "keep-fragments-scalar", lower::keepFragmentsScalar},
      linkLibrary,
      inlineCalls,
      dropUnused,
      {Always, "verify-unrolled", verifyOps<ops::Stage::Unrolled>},
      perFunction(O3, {"loop-unroll<O3>"}),
      perFunction(O1,
                  {sroa, "adce", "simplifycfg<switch-range-to-icmp;no-keep-loops;hoist-common-insts;sink-common-insts>",
                   combine}),
      perFunction(O3, {"pack-pairs", "vector-combine", combine}), // This round is skipped if those change nothing.
      perFunction(O1, {"infer-address-spaces", "infer-alignment", "separate-const-offset-from-gep", "early-cse<memssa>",
                       "loop-mssa(licm<allowspeculation>)", "div-rem-pairs", simplifyCfg}),

      // After all optimisation. No ptx.* operation outlasts this stage.
      {Always, "publish-flags", wave::publishFlags},
      {Always, "drop-warpgroup-barriers", wave::dropWarpgroupBarriers},
      {Always, "shape-loops", wave::shapeLoops},
      {Always, "choose-mapping", wave::chooseMapping},
      {Always, "exit-first", wave::exitFirst},
      {Always, "expand-named-barriers", wave::expandNamedBarriers},
      {Always, "poll-abort", wave::pollAbort},
      {Always, "dispatch-lanes", wave::dispatchLanes},
      {Always, "lower-barriers", wave::lowerBarriers},
      {Always, "lower-warp-ops", wave::lowerWarpOps},
      {Always, "lower-clocks", wave::lowerClocks},
      {Always, "tidy-lowered", optimize::tidyLowered},
      {Always, "guard-atomics", lower::guardAtomics},
      {Always, "share-atomic-loops", backend::shareAtomicLoops},
      {Always, "finish-float-ops", lower::finishFloatOps},
      {Always, "lower-tensor-copies", lower::lowerTensorCopies},
      {Always, "lower-matrices", lower::lowerMatrices},            // The control flow must be final.
      {Always, "lower-float-rounding", lower::lowerFloatRounding}, // It must see the MFMAs.
      {Always, "defer-copies", optimize::deferCopies},
      linkLibrary,
      inlineCalls,
      dropUnused,
      {Always, "verify-final", verifyOps<ops::Stage::Final>},

      // For the back end.
      {Always, "check-lowered", lower::checkLowered},
      {Always, "add-overflow-variants", lower::addOverflowVariants},
      {Always, "allow-addresses-below-windows", lower::allowAddressesBelowWindows},
      {O2, "narrow-barriers", optimize::narrowBarriers},
      {O1, "share-wide-divisions", backend::shareWideDivisions},
      {O3, "unroll-for-loads", optimize::unrollForLoads},
      {O2, "hoist-loads", optimize::hoistLoads},
      {Always, "pack-many-parameters", backend::packManyParameters},
      {Always, "amdgpu-attributor"},
      {O1, "gather-arguments", optimize::gatherArguments},
      {O1, "form-addresses", optimize::formAddresses},
      {Always, "unchain-loops", backend::unchainLoops},
      {Always, "cut-long-blocks", backend::cutLongBlocks},
      {Always, "insert-routines", device::insertRoutines},
  };
  return list;
}

} // namespace

PassFunction *findPass(StringRef name) {
  const Step *step = find_if(steps(), [&](const Step &step) { return step.text == name; });
  return step == steps().end() ? nullptr : step->pass;
}

std::string passPipeline(unsigned optLevel) {
  if (!chosenPipeline.empty())
    return chosenPipeline;
  std::vector<StringRef> texts;
  for (const Step &step : steps())
    if (optLevel >= step.level)
      texts.push_back(step.text);
  return join(texts, ",");
}

} // namespace ptx2amd::driver
