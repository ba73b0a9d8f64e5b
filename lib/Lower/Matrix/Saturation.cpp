// A clamp costs an instruction for each element after each product, but sums that start at zero take thousands of
// products to come near a limit. So a loop first runs without clamps, and hands over to a copy that has them.
#include "Saturation.h"

#include "Products.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

using Calls = SmallVector<const Call *>;

uint64_t largestTerm(const Op &op) {
  auto magnitude = [](Element element) {
    return uint64_t{1} << (bitsOf(element) - (element == Element::S8 || element == Element::S4));
  };
  return magnitude(op.a) * magnitude(op.b);
}

/// The most that one round adds to an accumulator. Empty unless each starts at zero, and only the products change it.
std::optional<uint64_t> gainPerRound(const Loop &loop, const Calls &products) {
  DenseMap<const Value *, uint64_t> gains;
  SmallPtrSet<PHINode *, 32> carried;
  uint64_t most = 0;
  for (const Call *product : products) {
    uint64_t before = 0;
    for (unsigned i = 0; i < product->op.registers(Role::C); ++i) {
      Value *sum = stripCasts(product->inst->getArgOperand(product->op.firstArgument(Role::C) + i));
      auto *phi = dyn_cast<PHINode>(sum);
      if (phi && phi->getParent() == loop.getHeader())
        carried.insert(phi);
      else if (!gains.contains(sum) && !PatternMatch::match(sum, PatternMatch::m_Zero()))
        return std::nullopt;
      before = std::max(before, gains.lookup(sum));
    }
    for (Value *result : product->results)
      most = std::max(most, gains[result] = before + product->op.shape.k * largestTerm(product->op));
  }
  bool isClosed = all_of(carried, [&](PHINode *phi) {
    return PatternMatch::match(phi->getIncomingValueForBlock(loop.getLoopPreheader()), PatternMatch::m_Zero()) &&
           gains.contains(stripCasts(phi->getIncomingValueForBlock(loop.getLoopLatch())));
  });
  return isClosed ? std::optional(most) : std::nullopt;
}

/// After `rounds`, the loop goes on in a copy of itself. It is in LCSSA form, and is left only at its latch.
void handOverToCopy(Loop &loop, uint32_t rounds) {
  BasicBlock *header = loop.getHeader(), *preheader = loop.getLoopPreheader(), *latch = loop.getLoopLatch();
  BasicBlock *exit = loop.getExitBlock();
  ValueToValueMapTy copies;
  SmallVector<BasicBlock *> blocks;
  for (BasicBlock *block : loop.blocks())
    copies[block] = blocks.emplace_back(CloneBasicBlock(block, copies, "", header->getParent()));
  remapInstructionsInBlocks(blocks, copies);

  auto *fork = BasicBlock::Create(header->getContext(), "", header->getParent(), exit);
  for (PHINode &phi : exit->phis()) {
    Value *value = phi.getIncomingValueForBlock(latch), *copy = copies.lookup(value);
    phi.replaceIncomingBlockWith(latch, fork);
    phi.addIncoming(copy ? copy : value, cast<BasicBlock>(copies[latch]));
  }
  for (PHINode &phi : header->phis()) {
    auto *copy = cast<PHINode>(copies[&phi]);
    copy->setIncomingValueForBlock(preheader, phi.getIncomingValueForBlock(latch));
    copy->replaceIncomingBlockWith(preheader, fork);
  }

  auto *branch = cast<BranchInst>(latch->getTerminator());
  IRBuilder<> b(branch);
  Value *goesOn = branch->getSuccessor(0) == header ? branch->getCondition() : b.CreateNot(branch->getCondition());
  PHINode *left = PHINode::Create(b.getInt32Ty(), 2, "", header->begin());
  Value *next = b.CreateSub(left, b.getInt32(1));
  left->addIncoming(b.getInt32(rounds), preheader);
  left->addIncoming(next, latch);
  ReplaceInstWithInst(branch, BranchInst::Create(header, fork, b.CreateAnd(goesOn, b.CreateIsNotNull(next))));
  BranchInst::Create(cast<BasicBlock>(copies[header]), exit, goesOn, fork);
}

void dropClamp(const Call &product) {
  Op op = product.op;
  op.saturate = false;
  IRBuilder<> b(product.inst);
  for (auto [result, value] :
       zip_equal(product.results, emit(b, op, Words(product.inst->arg_begin(), product.inst->arg_end())))) {
    result->replaceAllUsesWith(value);
    cast<Instruction>(result)->eraseFromParent();
  }
  product.inst->eraseFromParent();
}

} // namespace

bool putOffSaturation(Function &function, FunctionAnalysisManager &analyses) {
  constexpr uint32_t fewestRounds = 16;
  std::deque<Call> calls = collectCalls(function);
  const LoopInfo &loops = analyses.getResult<LoopAnalysis>(function);
  MapVector<Loop *, Calls> byLoop;
  for (const Call &call : calls)
    if (Loop *loop = loops.getLoopFor(call.inst->getParent()); loop && call.op.saturate)
      byLoop[loop].push_back(&call);
  DenseMap<const Loop *, uint32_t> rounds;
  byLoop.remove_if([&](const auto &entry) {
    const auto &[loop, products] = entry;
    if (!loop->isInnermost() || !loop->isLoopSimplifyForm() || !loop->getExitBlock() ||
        loop->getExitingBlock() != loop->getLoopLatch() || !isa<BranchInst>(loop->getLoopLatch()->getTerminator()) ||
        analyses.getResult<UniformityInfoAnalysis>(function).hasDivergentTerminator(*loop->getExitingBlock()))
      return true;
    std::optional<uint64_t> gain = gainPerRound(*loop, products);
    return (rounds[loop] = gain ? INT32_MAX / *gain : 0) < fewestRounds;
  });
  for (Loop *loop : make_first_range(byLoop))
    formLCSSA(*loop, analyses.getResult<DominatorTreeAnalysis>(function), &loops, nullptr);
  for (const auto &[loop, products] : byLoop) {
    handOverToCopy(*loop, rounds[loop]);
    for (const Call *product : products)
      dropClamp(*product);
  }
  return !byLoop.empty();
}

} // namespace ptx2amd::matrix
