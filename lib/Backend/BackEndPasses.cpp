#include "BackEndPasses.h"

#include "CallResources.h"
#include "Lean/Lean.h"
#include "Long/LongFunctions.h"
#include "Verification.h"
#include "ptx2amd/Backend/Machine.h"

#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/PassInfo.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

struct Step : FunctionPass {
  static inline char id;
  Step(StringRef name, std::function<void(Function &)> run) : FunctionPass(id), name(name), run(std::move(run)) {}

  StringRef getPassName() const override { return name; }
  bool runOnFunction(Function &function) override {
    run(function);
    return true;
  }

  StringRef name;
  std::function<void(Function &)> run;
};

/// Runs between two passes, and changes nothing.
struct Mark : Step {
  using Step::Step;
  void getAnalysisUsage(AnalysisUsage &usage) const override { usage.setPreservesAll(); }
};

struct MachineStep : MachineFunctionPass {
  static inline char id;
  MachineStep(StringRef name, void (*run)(MachineFunction &)) : MachineFunctionPass(id), name(name), run(run) {}

  StringRef getPassName() const override { return name; }
  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }
  bool runOnMachineFunction(MachineFunction &function) override {
    run(function);
    return true;
  }

  StringRef name;
  void (*run)(MachineFunction &);
};

Pass *passFor(Hook::Action action, StringRef name, Machine &machine) {
  return std::visit(makeVisitor([&](void (*run)(Function &)) -> Pass * { return new Step(name, run); },
                                [&](void (*run)(Function &, Machine &)) -> Pass * {
                                  return new Step(name,
                                                  [run, &machine](Function &function) { run(function, machine); });
                                },
                                [&](void (*run)(MachineFunction &)) -> Pass * { return new MachineStep(name, run); },
                                [](Pass *(*make)()) { return make(); }),
                    action);
}

Pass *createVerifier() { return createMachineVerifier("at a checkpoint"); }

} // namespace

BackEndPasses::BackEndPasses(const Module &module, Machine &machine, TimeReport *times)
    : machine(machine), idle(idlePasses(module, machine.optLevel)), times(times) {
  PassManager::add(createEvictionAdvisor());
  install("long functions", hooksForLongFunctions(module, machine.optLevel));
  install("live variables", inPlaceOf("livevars", createLiveness));
  install("routines", after("finalize-isel", clobberConditionsInRoutine));
  install("calls", after("stack-frame-layout", createCallResources));
  for (const Workaround *row : allWorkarounds())
    if (machine.optLevel >= row->lowestLevel && worksAround(row->id))
      install(row->id, row->hooks);
  // After selection, before and after register allocation, and at the end.
  if (verification() == Verification::Checkpoints)
    install("the verifier",
            {after("finalize-isel", createVerifier), before("amdgpu-pre-ra-long-branch-reg", createVerifier),
             before("si-fix-vgpr-copies", createVerifier), before("stack-frame-layout", createVerifier)});
}

void BackEndPasses::install(StringRef owner, ArrayRef<Hook> hooks) {
  for (const Hook &hook : hooks)
    entries.push_back({owner, hook});
}

/// A pass's time includes the analyses that it asks for. Loop passes take turns on each loop, so they are timed as one.
void BackEndPasses::addTimed(Pass *pass) {
  bool isLoopPass = pass->getPassKind() == PT_Loop;
  if (times && !pass->getAsImmutablePass() && !(isLoopPass && inLoopPasses)) {
    std::string name = isLoopPass ? "Loop passes" : pass->getPassName().str();
    PassManager::add(
        new Mark("Time", [this, name](Function &) { timer.emplace(times, name, TimeReport::BackEndPasses); }));
  }
  inLoopPasses = isLoopPass;
  isVerified = false;
  PassManager::add(pass);
}

bool BackEndPasses::addHooks(Hook::Place place, StringRef anchor) {
  bool found = false;
  for (Entry &entry : entries) {
    if (entry.hook.place != place || entry.hook.anchor != anchor)
      continue;
    addTimed(passFor(entry.hook.action, entry.owner, machine));
    entry.met = found = true;
  }
  return found;
}

void BackEndPasses::add(Pass *pass) {
  const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
  StringRef name = info ? info->getPassArgument() : "";
  if (name == "machineverifier") {
    delete pass;
    if (!isVerified)
      addTimed(createMachineVerifier(("after " + lastAnchor).str()));
    isVerified = true;
    return;
  }
  lastAnchor = name;
  addHooks(Hook::Before, name);
  if (addHooks(Hook::InPlaceOf, name) || idle.contains(name) || idle.contains((name + "#" + Twine(++runs[name])).str()))
    delete pass;
  else
    addTimed(pass);
  addHooks(Hook::After, name);
}

void BackEndPasses::checkAnchors() const {
  for (const Entry &entry : entries)
    if (!entry.met)
      reportFatalInternalError("the back end has no pass '" + entry.hook.anchor + "', which is the anchor of " +
                               entry.owner);
}

} // namespace ptx2amd::backend
