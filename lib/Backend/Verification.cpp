#include "Verification.h"

#include <llvm/CodeGen/LiveIntervals.h>
#include <llvm/CodeGen/LiveStacks.h>
#include <llvm/CodeGen/LiveVariables.h>
#include <llvm/CodeGen/MachineFunctionPass.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

struct Verifier : MachineFunctionPass {
  static inline char id;
  explicit Verifier(std::string when) : MachineFunctionPass(id), when(std::move(when)) {}

  StringRef getPassName() const override { return "Verify machine code"; }
  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addUsedIfAvailable<LiveStacksWrapperLegacy>();
    usage.addUsedIfAvailable<LiveVariablesWrapperPass>();
    usage.addUsedIfAvailable<SlotIndexesWrapperPass>();
    usage.addUsedIfAvailable<LiveIntervalsWrapperPass>();
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }
  bool runOnMachineFunction(MachineFunction &function) override {
    std::string report;
    raw_string_ostream out(report);
    if (function.getProperties().hasFailsVerification() ||
        function.verify(this, when.c_str(), &out, /*AbortOnError=*/false))
      return false;
    errs() << report;
    StringRef first = StringRef(report).split("*** Bad machine code: ").second.split(" ***").first;
    reportFatalInternalError("invalid machine code " + when + ": " + first);
  }

  std::string when;
};

} // namespace

Pass *createMachineVerifier(std::string when) { return new Verifier(std::move(when)); }

} // namespace ptx2amd::backend
