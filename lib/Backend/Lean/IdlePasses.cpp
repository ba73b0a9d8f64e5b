// A pass that finds nothing still walks the function, and has the analyses that it might want computed first.
#include "Lean.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/CommandLine.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

cl::list<std::string> alsoSkipped("ptx2amd-skip", cl::CommaSeparated,
                                  cl::desc("Leaves out passes of the back end, for experiments"));

/// These serve what no translation contains: other languages' constructs, libraries, sanitizers and debug values.
constexpr StringLiteral unused =
    "amdgpu-printf-runtime-binding amdgpu-lower-ctor-dtor amdgpu-image-intrinsic-opt amdgpu-lower-exec-sync "
    "amdgpu-export-kernel-runtime-handles amdgpu-sw-lower-lds amdgpu-lower-buffer-fat-pointers mergeicmps "
    "expand-memcmp replace-with-veclib partially-inline-libcalls post-inline-ee-instrument lowerinvoke "
    "objc-arc-contract callbrprepare safe-stack removeredundantdebugvalues fixup-statepoint-caller-saved fentry-insert "
    "xray-instrumentation remove-loads-into-fake-uses livedebugvalues machine-sanmd stack-frame-layout";

/// No constant has a cost on AMDGPU, and the other two run again before anything depends on them.
constexpr StringLiteral fruitless = "consthoist machine-cp#1 dead-mi-elimination#3";

/// From -O2 these run again once operands are folded, and then find all that they would find here.
constexpr StringLiteral repeated = "early-machinelicm#1 machine-cse#1";

bool contains(const Module &module, function_ref<bool(const Instruction &)> matches) {
  return any_of(module, [&](const Function &function) { return any_of(instructions(function), matches); });
}

bool foldsIfUniform(const Function &function) {
  return !function.use_empty() &&
         is_contained({Intrinsic::amdgcn_ballot, Intrinsic::amdgcn_permlane64, Intrinsic::amdgcn_readlane},
                      function.getIntrinsicID());
}

/// Part of such a division's expansion depends on the divisor alone.
bool divides(const Instruction &instruction) {
  return (instruction.isIntDivRem() || instruction.getOpcode() == Instruction::FDiv) &&
         !isa<Constant>(instruction.getOperand(1));
}

} // namespace

StringSet<> idlePasses(const Module &module, unsigned optLevel) {
  StringSet<> names(from_range, alsoSkipped);
  auto addIf = [&](bool isIdle, StringRef list) {
    if (isIdle)
      names.insert_range(split(list, ' '));
  };
  names.insert_range(split(unused, ' '));
  names.insert_range(split(fruitless, ' '));
  addIf(optLevel >= 2, repeated);
  addIf(!contains(module, IsaPred<AtomicRMWInst>), "amdgpu-atomic-optimizer");
  addIf(none_of(module, foldsIfUniform), "amdgpu-uniform-intrinsic-combine");
  addIf(!contains(module, divides), "licm"); // Our own pipeline has hoisted the rest.
  return names;
}

} // namespace ptx2amd::backend
