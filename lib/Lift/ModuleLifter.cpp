#include "ModuleLifter.h"

#include "Chooser.h"
#include "FunctionLifter.h"
#include "Provided.h"
#include "Signature.h"
#include "ptx2amd/Ops/ClusterOps.h"
#include "ptx2amd/Support/Activity.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/TargetParser/Triple.h>

using namespace llvm;

namespace ptx2amd {

std::optional<LiftedModule> lift(const ptx::Program &program, const LiftOptions &options, LLVMContext &context,
                                 Diagnostics &diags) {
  auto module = std::make_unique<Module>("ptx", context);
  module->setTargetTriple(Triple("amdgcn-amd-amdhsa"));
  module->setDataLayout(module->getTargetTriple().computeDataLayout());
  lifting::ModuleLifter lifter(program, options, *module, diags);
  if (!lifter.run())
    return std::nullopt;
  for (abi::Kernel &kernel : lifter.info.kernels)
    if (Function *code = module->getFunction(kernel.name); code && !code->isDeclaration())
      lifting::specialise(*code, kernel, options.blocks);
  recoverPointers(*module);
  auto reach = any_of(*module, cluster::isClustered) ? lifting::Reach::Cluster : lifting::Reach::Block;
  for (Function &function : *module)
    if (options.probes.check && !function.isDeclaration())
      lifting::probeForChecker(function, lifter.probedVariables[&function], reach);
  return LiftedModule{std::move(module), std::move(lifter.info)};
}

namespace lifting {
namespace {

/// The back end adds up shared memory in 32 bits, and would not notice a sum that wraps.
constexpr uint64_t sharedLimit = 64 << 20;

constexpr Error<StringRef> unknownKernel{"unknown-kernel", "there is no kernel named '{0}'"};
constexpr Error<StringRef, uint64_t, uint64_t> tooMuchShared{
    "shared-limit", "'{0}' declares {1} bytes of shared memory, and the limit is {2} MiB on any target"};
constexpr Note<StringRef> leftOut{"", "the kernel '{0}' is left out"};

/// The function that a `call` names; null if it is indirect.
const ptx::Function *calleeOf(const ptx::Inst &call) {
  const ptx::Symbol *callee = call.operands[ptx::CallCallee].symbol;
  return callee ? cast<ptx::Function>(&callee->resolved()) : nullptr;
}

/// Adds the spaces of the addresses that the function puts in a 32-bit register, or cuts down to 32 bits. With imported
/// variables the other kernels may be unseen, so a constant's address that the function did not make may be short too.
void findShortAddresses(const ptx::Function &function, LiftOptions::Variables variables,
                        SmallSetVector<ptx::Space, 2> &spaces) {
  DenseMap<uint32_t, ptx::Space> addresses; // By register.
  auto spaceOf = [&](const ptx::Operand &source) {
    if (const auto *variable = dyn_cast_if_present<ptx::Variable>(source.symbol))
      return variable->space;
    return source.kind == ptx::Operand::Register ? addresses.lookup(source.index) : ptx::Space::Generic;
  };
  auto isForeign = [&](const ptx::Operand &address) {
    return address.kind == ptx::Operand::Register && spaceOf(address) != ptx::Space::Const;
  };
  for (const ptx::Inst &inst : function.body) {
    if (variables == LiftOptions::Import && inst.space() == ptx::Space::Const && !inst.has("to") &&
        inst.operands.size() > 1 &&
        isForeign(inst.operands[1].kind == ptx::Operand::Brackets ? inst.operands[1].elements[0] : inst.operands[1]))
      spaces.insert(ptx::Space::Const);
    if (!is_contained({"mov", "cvt", "cvta", "add", "sub", "mad", "selp"}, inst.opcode()) || inst.operands.empty())
      continue;
    ptx::Space space = inst.has("to") ? inst.space() : ptx::Space::Generic;
    for (const ptx::Operand &source : inst.operands.drop_front())
      if (space == ptx::Space::Generic && inst.opcode() != "cvta")
        space = spaceOf(source);
    const ptx::Operand &result = inst.operands.front().items().front();
    if ((space != ptx::Space::Const && space != ptx::Space::Param) || result.kind != ptx::Operand::Register)
      continue;
    addresses[result.index] = space;
    if (function.registers[result.index].bits() == 32)
      spaces.insert(space);
  }
}

bool isAtomicBeyondShared(const Instruction &instruction) {
  return isa<AtomicRMWInst, AtomicCmpXchgInst>(instruction) &&
         instruction.getOperand(0)->getType()->getPointerAddressSpace() != AMDGPUAS::LOCAL_ADDRESS;
}

} // namespace

ModuleLifter::ModuleLifter(const ptx::Program &program, const LiftOptions &options, Module &module, Diagnostics &diags)
    : program(program), module(module), lines(module, diags, options.sourceLines), options(options), diags(diags) {}

bool ModuleLifter::run() {
  unsigned errors = diags.errorCount();
  if (!chooseKernels())
    return false;
  if (options.variables != LiftOptions::Import)
    defineVariables();
  for (const ptx::Function *kernel : kernels)
    info.kernels.push_back(describeKernel(*kernel));
  if (options.variables == LiftOptions::Only)
    return diags.errorCount() == errors;

  survey();
  for (const ptx::Function *kernel : kernels)
    functionFor(*kernel);
  for (size_t next = 0; next < order.size(); ++next) { // Lifting a call adds to the list.
    Activity activity("lift", order[next]->isKernel ? "kernel" : "function", order[next]->name);
    FunctionLifter(*this, *order[next], functions[order[next]]).run();
    functions[order[next]].usesAtomics = any_of(instructions(functions[order[next]].code), isAtomicBeyondShared);
    noteClusters(*order[next]);
  }
  lines.finish();
  return finishKernels() && diags.errorCount() == errors;
}

bool ModuleLifter::chooseKernels() {
  StringSet<> wanted(from_range, options.kernels);
  for (const ptx::Function *kernel : program.kernels)
    if (wanted.erase(kernel->name) || options.kernels.empty())
      kernels.push_back(kernel);
  for (const std::string &name : options.kernels)
    if (wanted.contains(name))
      diags.report({}, unknownKernel, name);
  return wanted.empty();
}

/// Finds the facts about the whole program that lifting one function depends on.
void ModuleLifter::survey() {
  DenseMap<const ptx::Function *, SmallVector<const ptx::Function *, 2>> callers; // Under null: indirect callers.
  SmallVector<const ptx::Function *> work;
  for (const ptx::Variable *variable : program.globals)
    for (const ptx::Relocation &address : variable->relocations)
      if (address.size == 4 && isa<ptx::Variable>(address.symbol))
        shortSpaces.insert(ptx::Space::Const);
  for (const ptx::Function &function : program.functions) {
    findShortAddresses(function, options.variables, shortSpaces);
    for (const ptx::Inst &inst : function.body) {
      if (inst.opcode() == "exit")
        work.push_back(&function);
      else if (inst.opcode() == "call")
        callers[calleeOf(inst)].push_back(&function);
    }
  }
  while (!work.empty()) {
    const ptx::Function *function = work.pop_back_val();
    if (function->isKernel || !exiting.insert(function).second)
      continue;
    work.append(callers.lookup(function));
    if (function->pointer)
      work.append(callers.lookup(nullptr));
  }

  for (const ptx::Function &called : program.functions) {
    uint32_t use = deviceRuntimeUseOf(called);
    for (work.assign(use != 0, &called); !work.empty();) {
      const ptx::Function *function = work.pop_back_val();
      uint32_t &known = runtimeUses[function];
      if ((std::exchange(known, known | use) & use) == use || (function && function->isKernel))
        continue;
      work.append(callers.lookup(function));
      if (function && function->pointer)
        work.push_back(nullptr);
    }
  }
}

Function *ModuleLifter::functionFor(const ptx::Function &function) {
  Function *&code = functions[&function].code;
  if (!code) {
    size_t hidden = deviceRuntimeUse(function) != 0;
    code = function.isKernel ? declareKernel(function, hidden, module)
                             : declareFunction(function, mayExit(function), hidden + program.perThread.size(), module);
    order.push_back(&function);
  }
  return code;
}

SetVector<const ptx::Function *> ModuleLifter::reachedFrom(const ptx::Function &kernel) {
  SetVector<const ptx::Function *> reached;
  reached.insert(&kernel);
  for (size_t next = 0; next < reached.size(); ++next)
    reached.insert_range(functions[reached[next]].callees);
  return reached;
}

void ModuleLifter::describeRuntimeUse(const ptx::Function &kernel, abi::Kernel &entry) {
  if (!(entry.deviceRuntime = deviceRuntimeUse(kernel)))
    return;
  entry.paramBytes = gridOffset(entry) + sizeof(uint64_t);
  if (info.addressed.empty())
    for (const ptx::Function *function : program.addressTaken)
      info.addressed.emplace_back(function->isKernel ? function->name : "");
}

/// Reports the refusals, or under --keep-going drops the kernels that reach one.
bool ModuleLifter::finishKernels() {
  auto render = [&](const Refusal &refusal, Severity severity) {
    return diags.render(rangeOf(refusal.where), severity, refusal.name, refusal.message);
  };
  if (!options.keepGoing) {
    bool refused = false;
    for (const ptx::Function *function : order)
      for (const Refusal &refusal : functions[function].refusals) {
        diags.print(Severity::Error, render(refusal, Severity::Error));
        refused = true;
      }
    if (refused)
      return false;
  }

  DenseSet<const ptx::Function *> kept;
  for (auto [kernel, entry] : zip(kernels, info.kernels)) {
    SetVector<const ptx::Function *> reached = reachedFrom(*kernel);
    const auto *faulty =
        find_if(reached, [&](const ptx::Function *function) { return !functions[function].refusals.empty(); });
    if (faulty != reached.end()) {
      const Refusal &refusal = functions[*faulty].refusals.front();
      entry.refusal = render(refusal, Severity::Error);
      diags.print(Severity::Warning, render(refusal, Severity::Warning) + diags.render({}, leftOut, kernel->name));
      continue;
    }
    kept.insert_range(reached);
    SetVector<const ptx::Variable *> shared;
    for (const ptx::Function *function : reached)
      shared.insert_range(functions[function].sharedVariables);
    uint64_t bytes = 0;
    for (const ptx::Variable *variable : shared)
      bytes = alignTo(bytes, variable->align) + variable->size;
    entry.staticShared = bytes;
    describeRuntimeUse(*kernel, entry);
    entry.usesAtomics = any_of(reached, [&](const ptx::Function *function) { return functions[function].usesAtomics; });
    chooseClusters(reached.getArrayRef(), entry.clusters);
    if (bytes > sharedLimit)
      diags.report(rangeOf(kernel->name), tooMuchShared, kernel->name, bytes, sharedLimit >> 20);
  }

  auto dropped = make_filter_range(order, [&](const ptx::Function *function) { return !kept.contains(function); });
  for (const ptx::Function *function : dropped)
    functions[function].code->deleteBody();
  for (Function &function : make_early_inc_range(module))
    if (function.hasFnAttribute(chooserAttribute) && function.use_empty())
      function.eraseFromParent();
  for (const ptx::Function *function : dropped)
    functions[function].code->eraseFromParent();
  return true;
}

} // namespace lifting
} // namespace ptx2amd
