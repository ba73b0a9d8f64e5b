#include "ptx2amd/Backend/Split.h"
#include "ptx2amd/Ops/Pass.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// A part has a fixed cost of a few milliseconds, which is a fortieth of what this many instructions take.
constexpr uint64_t minimumPartSize = 3000;
/// What each kernel costs the back end however short it is, in instructions.
constexpr uint64_t kernelOverhead = 40;

/// Visits the roots and everything that they call. A function's calls are read after its visit.
template <typename F> void forEachReachable(ArrayRef<F *> roots, function_ref<void(F &)> visit) {
  SmallSetVector<F *, 16> reached(roots.begin(), roots.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    visit(*reached[next]);
    for (const Instruction &instruction : instructions(reached[next]))
      if (auto *call = dyn_cast<CallBase>(&instruction))
        if (auto *callee = dyn_cast<Function>(call->getCalledOperand()))
          reached.insert(callee);
  }
}

bool isInMemory(const GlobalVariable &variable) {
  return !variable.isDeclaration() && variable.getAddressSpace() != AMDGPUAS::LOCAL_ADDRESS &&
         !variable.getName().starts_with("llvm.");
}

/// Whether only one part may define the variable.
bool isProgramWide(const GlobalVariable &variable) {
  return isInMemory(variable) && !variable.hasLocalLinkage() && !variable.isWeakForLinker();
}

void leaveToAnotherPart(GlobalVariable &variable) {
  if (variable.isConstant() && variable.hasDefinitiveInitializer()) {
    variable.setLinkage(GlobalValue::AvailableExternallyLinkage); // Loads from it still fold.
  } else {
    variable.setInitializer(nullptr);
    variable.setLinkage(GlobalValue::ExternalLinkage);
  }
}

} // namespace

std::vector<Part> split(const Module &module, unsigned maxParts) {
  std::vector<std::pair<StringRef, uint64_t>> kernels;
  uint64_t total = 0;
  for (const Function &kernel : make_filter_range(module, isKernel)) {
    uint64_t size = kernelOverhead;
    forEachReachable<const Function>(&kernel,
                                     [&](const Function &function) { size += function.getInstructionCount(); });
    kernels.emplace_back(kernel.getName(), size);
    total += size;
  }
  uint64_t goal = std::max(minimumPartSize, total / maxParts);
  std::vector<Part> parts = {{.definesVariables = true}};
  for (auto [name, size] : kernels) {
    if (parts.size() < maxParts && parts.back().size && parts.back().size + size / 2 > goal)
      parts.emplace_back();
    parts.back().kernels.push_back(name.str());
    parts.back().size += size;
  }
  return parts;
}

void shareVariables(Module &module) {
  for (GlobalVariable &variable : module.globals()) {
    bool mayBeCopied = variable.isConstant() && variable.hasGlobalUnnamedAddr();
    if (!isInMemory(variable) || !variable.hasLocalLinkage() || mayBeCopied)
      continue;
    if (!variable.hasName())
      variable.setName("__ptx2amd_unnamed");
    variable.setLinkage(GlobalValue::ExternalLinkage);
    variable.setVisibility(GlobalValue::HiddenVisibility);
  }
}

Snapshot::Snapshot(const Module &module) {
  raw_svector_ostream stream(bitcode);
  BitcodeWriter writer(stream);
  writer.writeModule(module);
  writer.writeStrtab();
}

std::unique_ptr<Module> Snapshot::load(const Part &part, LLVMContext &context) const {
  std::unique_ptr<Module> module = cantFail(getLazyBitcodeModule(MemoryBufferRef(bitcode, "ptx"), context));
  module->setSourceFileName("ptx"); // The output must not depend on the input's path.
  SmallVector<Function *> kernels;
  for (const std::string &name : part.kernels)
    kernels.push_back(module->getFunction(name));
  forEachReachable<Function>(kernels, [](Function &function) { cantFail(function.materialize()); });
  for (Function &function : *module)
    if (function.isMaterializable())
      function.deleteBody();
  cantFail(module->materializeAll());

  for (Function &function : make_early_inc_range(*module))
    if (function.isDeclaration() && function.use_empty())
      function.eraseFromParent();
  if (!part.definesVariables) {
    module->setModuleInlineAsm("");
    for (GlobalVariable &variable : make_filter_range(module->globals(), isProgramWide))
      leaveToAnotherPart(variable);
  }
  return module;
}

} // namespace ptx2amd::backend
