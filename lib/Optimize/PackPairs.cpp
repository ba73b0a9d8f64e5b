#include "ptx2amd/Optimize/PackPairs.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Vectorize/SLPVectorizer.h>

#include <map>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

/// Accumulators pass through a phi or two for each loop around them.
constexpr unsigned longestPhiChain = 6;
/// The vectoriser grows a tree through every input of a phi. With more for each operation, values are merely being
/// moved about, as in an unrolled sort, and the search is long and fruitless.
constexpr size_t mostPhiInputsPerOperation = 48;

/// Numbers the instructions in order, and gives each phi the number of the last one that computes a value for it.
DenseMap<const Value *, unsigned> rankByDefinition(Function &function) {
  DenseMap<const Value *, unsigned> ranks;
  SmallVector<const PHINode *> phis;
  unsigned count = 0;
  for (const Instruction &instruction : instructions(function)) {
    if (const auto *phi = dyn_cast<PHINode>(&instruction))
      phis.push_back(phi);
    else
      ranks[&instruction] = ++count;
  }
  for (unsigned round = 0; round < longestPhiChain; ++round) {
    for (const PHINode *phi : phis) {
      unsigned rank = 0;
      for (const Value *incoming : phi->incoming_values())
        rank = std::max(rank, ranks.lookup(incoming));
      ranks[phi] = rank;
    }
  }
  return ranks;
}

/// The vectoriser pairs neighbouring phis, whose order follows from the names of PTX's registers. In the order in
/// which they are computed, a pair's operands tend to be neighbours too, and need no moves.
void orderPhis(Function &function) {
  DenseMap<const Value *, unsigned> ranks = rankByDefinition(function);
  for (BasicBlock &block : function) {
    std::multimap<unsigned, PHINode *> ordered;
    for (PHINode &phi : block.phis())
      ordered.emplace(ranks.lookup(&phi), &phi);
    for (PHINode *phi : make_second_range(reverse(ordered)))
      if (phi != &block.front())
        phi->moveBefore(block.begin());
  }
}

} // namespace

PreservedAnalyses PackPairs::run(Function &function, FunctionAnalysisManager &analyses) const {
  size_t operations = 0, phiInputs = 0;
  for (const Instruction &instruction : instructions(function)) {
    Type *type = instruction.getType()->getScalarType();
    if (type->getScalarSizeInBits() != 16 && !(packsF32 && type->isFloatTy()))
      continue;
    operations += isa<BinaryOperator, CallInst, FPTruncInst>(instruction);
    phiInputs += isa<PHINode>(instruction) ? instruction.getNumOperands() : 0;
  }
  if (phiInputs >= mostPhiInputsPerOperation * operations)
    return PreservedAnalyses::all();
  orderPhis(function); // No analysis depends on their order.
  return SLPVectorizerPass().run(function, analyses);
}

} // namespace ptx2amd::optimize
