// Before the allocator spills a value, it weighs every register in every block that the value crosses. Where more
// values cross many blocks than there are registers, this keeps those that are wanted last in scratch memory from the
// start.
#include "LongFunctions.h"
#include "Remedies.h"
#include "Workarounds/Hiding.h"
#include "ptx2amd/Backend/Machine.h"
#include "ptx2amd/Ops/Pass.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CycleAnalysis.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Local.h>

#include <map>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In blocks.
size_t shortestSpan() { return limit(32); }

struct Span {
  Instruction *value;
  unsigned first, last; ///< Blocks, in running order.
  unsigned words;
};

/// Those of values that no loop computes or reads, in order of their starts.
std::vector<Span> longSpans(Function &function, const CycleInfo &cycles) {
  ReversePostOrderTraversal<Function *> order(&function);
  DenseMap<const BasicBlock *, unsigned> places;
  for (auto [place, block] : enumerate(order))
    places[block] = place;
  std::vector<Span> spans;
  for (BasicBlock *block : order)
    for (Instruction &value : *block) {
      Type *type = value.getType();
      if (!type->isSingleValueType() || type->isIntOrIntVectorTy(1))
        continue;
      Span span{&value, places.at(block), places.at(block),
                unsigned(divideCeil(function.getDataLayout().getTypeSizeInBits(type), 32))};
      bool repeats = cycles.getCycle(block);
      for (User *user : value.users()) {
        BasicBlock *place = cast<Instruction>(user)->getParent();
        span.last = std::max(span.last, places.lookup(place));
        repeats = repeats || cycles.getCycle(place);
      }
      if (!repeats && span.last - span.first >= shortestSpan())
        spans.push_back(span);
    }
  return spans;
}

/// The values that must go for the others to fit in so many registers.
std::vector<const Span *> surplus(ArrayRef<Span> spans, size_t registers) {
  std::vector<const Span *> values;
  std::multimap<unsigned, const Span *> byEnd;
  size_t words = 0;
  for (const Span &span : spans) {
    for (; !byEnd.empty() && byEnd.begin()->first <= span.first; byEnd.erase(byEnd.begin()))
      words -= byEnd.begin()->second->words;
    byEnd.emplace(span.last, &span);
    for (words += span.words; words > registers; byEnd.erase(std::prev(byEnd.end()))) {
      words -= byEnd.rbegin()->second->words;
      values.push_back(byEnd.rbegin()->second);
    }
  }
  return values;
}

} // namespace

void storeDistantValues(Function &function, Machine &machine) {
  // An idle lane may have no scratch memory.
  if (function.size() <= mostBlocks() || workarounds::wakesIdleLanes(function))
    return;
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return CycleAnalysis(); });
  analyses.registerPass([] { return UniformityInfoAnalysis(); });
  analyses.registerPass([&] { return machine.llvmMachine().getTargetIRAnalysis(); });
  std::vector<Span> spans = longSpans(function, analyses.getResult<CycleAnalysis>(function));
  size_t registers = std::min(mostRegisters(), limit(registersAllowed(maxWorkGroupSize(function), machine.target)));
  if (surplus(spans, registers).empty())
    return;

  // What is loaded from scratch memory counts as divergent.
  UniformityInfo &uniformity = analyses.getResult<UniformityInfoAnalysis>(function);
  erase_if(spans, [&](const Span &span) { return uniformity.isUniform(span.value); });
  if (surplus(spans, registers).empty())
    return;
  size_t stored = 0;
  // The addend of a 32-bit multiply-add takes a pair of registers, and short-lived values need some too.
  for (const Span *span : surplus(spans, registers / 3)) {
    DemoteRegToStack(*span->value);
    stored += span->words;
  }
  if (surplus(spans, mostRegisters()).empty())
    function.addFnAttr(storedWordsAttribute, std::to_string(stored));
}

} // namespace ptx2amd::backend
