// Inlines nearly everything. On an AMD GPU a call costs registers and a stack, and hides address spaces; and the wave
// passes reason best about a whole kernel.
#include "ptx2amd/Optimize/Passes.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/CallGraph.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

/// A function of up to this many instructions is inlined however often it is called.
constexpr uint64_t smallSize = 200;
/// A larger one stays a function if its copies would add more than this.
constexpr uint64_t growthLimit = 6000;
/// No function grows beyond this, or a deep call tree would take exponential time.
constexpr uint64_t callerLimit = 400'000;
/// The copies of all larger functions may add this much, and this many times the program. Otherwise none is copied.
constexpr uint64_t copyAllowance = 20'000, copyFactor = 8;
/// Each level of inlining lengthens every source position below it, so a long chain would take quadratic memory.
constexpr unsigned depthLimit = 200;
/// The dispatcher takes in a silent function only up to this size.
constexpr uint64_t dispatchedSize = 64;

struct Summary {
  uint64_t size = 0;
  bool inlinable = false;
  unsigned depth = 0; ///< Of the calls that have been inlined into it.
};

using Functions = std::vector<std::pair<Function *, bool>>; ///< Callees first, with whether each is recursive.

/// Whether the function can take part in an exchange between threads.
bool communicates(Function &function) {
  return any_of(instructions(function), [](Instruction &instruction) {
    auto *call = dyn_cast<CallBase>(&instruction);
    if (Function *callee = call ? call->getCalledFunction() : nullptr)
      return callee->isDeclaration() && (callee->isConvergent() || !callee->isIntrinsic());
    return instruction.isAtomic() || instruction.isVolatile();
  });
}

bool isAlwaysInlined(Function &function, uint64_t size) {
  return size <= smallSize || function.hasOneUse() || function.hasFnAttribute(Attribute::AlwaysInline);
}

bool isWorthInlining(Function &function, uint64_t size, bool calleesCommunicate = false) {
  if (function.hasFnAttribute(Attribute::NoInline))
    return false;
  return isAlwaysInlined(function, size) || size * function.getNumUses() <= growthLimit + size || calleesCommunicate ||
         communicates(function);
}

/// Whether the copies of large functions would add too much. It only adds up sizes.
bool wouldExplode(Module &module, const Functions &functions) {
  struct Unfolded {
    uint64_t size = 0;
    bool communicates = false;
  };
  uint64_t copies = 0, limit = copyAllowance + copyFactor * module.getInstructionCount();
  DenseMap<Function *, Unfolded> inlined;
  for (auto [function, recursive] : functions) {
    Unfolded whole{function->getInstructionCount(), communicates(*function)};
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallBase>(&instruction)) {
        Unfolded callee = inlined.lookup(call->getCalledFunction());
        whole = {whole.size + callee.size, whole.communicates || callee.communicates};
      }
    if (recursive || function->use_empty() || !isWorthInlining(*function, whole.size, whole.communicates))
      continue;
    inlined[function] = whole;
    if (!isAlwaysInlined(*function, whole.size) && (copies += whole.size * (function->getNumUses() - 1)) > limit)
      return true;
  }
  return false;
}

/// What is called below a recursive function with a warp operation or a barrier, as in OpenMP's runtime. All that is
/// inlined there ends up in the dispatcher, where it costs several times as much to compile and to run.
SmallSetVector<Function *, 8> calledUnderDispatcher(const Functions &functions) {
  auto meets = [](Instruction &instruction) {
    auto *call = dyn_cast<CallBase>(&instruction);
    return call && call->isConvergent() && call->getCalledFunction() && call->getCalledFunction()->isDeclaration();
  };
  SmallSetVector<Function *, 8> found;
  for (auto [function, recursive] : functions)
    if (recursive && any_of(instructions(function), meets))
      found.insert(function);
  for (size_t next = 0; next < found.size(); ++next)
    for (Instruction &instruction : instructions(found[next]))
      if (auto *call = dyn_cast<CallBase>(&instruction); call && call->getCalledFunction())
        found.insert(call->getCalledFunction());
  return found;
}

/// Returns the caller's new size and depth.
Summary inlineInto(Function &caller, const DenseMap<Function *, Summary> &summaries) {
  uint64_t size = 0;
  unsigned depth = 0;
  SmallVector<CallBase *> calls;
  for (Instruction &instruction : instructions(caller)) {
    ++size;
    if (auto *call = dyn_cast<CallBase>(&instruction); call && summaries.lookup(call->getCalledFunction()).inlinable)
      calls.push_back(call);
  }
  // Inlining splits the call's block. Going backwards keeps the part that moves short.
  for (CallBase *call : reverse(calls)) {
    Summary callee = summaries.lookup(call->getCalledFunction());
    InlineFunctionInfo info;
    if ((size + callee.size <= callerLimit || callee.size <= smallSize) && InlineFunction(*call, info).isSuccess()) {
      size += callee.size;
      depth = std::max(depth, callee.depth + 1);
    }
  }
  return {.size = size, .depth = depth};
}

} // namespace

void inlineCalls(Module &module, const PassContext &) {
  if (all_of(module, [](Function &function) { return function.isDeclaration() || isKernel(function); }))
    return;

  Functions calleesFirst;
  {
    CallGraph graph(module);
    for (auto component = scc_begin(&graph); !component.isAtEnd(); ++component)
      for (CallGraphNode *node : *component)
        if (Function *function = node->getFunction(); function && !function->isDeclaration())
          calleesFirst.emplace_back(function, component.hasCycle());
  }
  DenseMap<Function *, Summary> summaries;
  bool isFrugal = wouldExplode(module, calleesFirst);
  SmallSetVector<Function *, 8> dispatched = calledUnderDispatcher(calleesFirst);
  for (auto [function, recursive] : calleesFirst) {
    Summary summary = inlineInto(*function, summaries);
    bool staysOut = dispatched.contains(function) && summary.size > dispatchedSize &&
                    !function->hasFnAttribute(Attribute::AlwaysInline) && !communicates(*function);
    if (!isKernel(*function) &&
        (staysOut || summary.depth >= depthLimit || (isFrugal && !isAlwaysInlined(*function, summary.size))))
      function->addFnAttr(Attribute::NoInline);
    summary.inlinable = !recursive && !isKernel(*function) && isWorthInlining(*function, summary.size);
    summaries[function] = summary;
  }
}

} // namespace ptx2amd::optimize
