// NVIDIA's compiler hoists every address out of every loop, and counts on ptxas to compute it again if registers run
// short. LLVM's back end spills it instead. So what follows from the thread's index is computed again here, between
// one run of products and the next, from a zero that the back end cannot see through.
#include "Pressure.h"

#include "Borrowing.h"
#include "Units.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/KnownBits.h>

#include <set>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace ptx2amd::matrix {
namespace {

/// Fewer registers than these are not worth the instructions.
constexpr unsigned manyIndices = 40, manyWindows = 12;

bool hasProducts(const BasicBlock *block) { return any_of(*block, isUnitInstruction); }

/// It stays in its block, and so does all that depends on it.
Value *pinnedZero(BasicBlock &block) {
  IRBuilder<> b(&*block.getFirstNonPHIOrDbgOrAlloca());
  return hideConstant(b, b.getInt32(0), Pinned::Yes);
}

/// The thread's or the lane's number, or that of a twin's original.
bool isRoot(const Instruction &inst) {
  Instruction *source = nullptr;
  return lower::tellsLanesApart(inst) ||
         (match(&inst, m_Intrinsic<Intrinsic::amdgcn_ds_bpermute>(m_Value(), m_Instruction(source))) &&
          lower::isThreadIndex(*source));
}

bool isCheap(const Instruction &inst) {
  return !inst.getType()->isFPOrFPVectorTy() && !inst.getType()->isVectorTy() && !inst.isIntDivRem() &&
         isa<BinaryOperator, CastInst, GetElementPtrInst, ICmpInst, SelectInst, MinMaxIntrinsic>(inst);
}

class Recomputer {
public:
  Recomputer(Function &function, FunctionAnalysisManager &analyses)
      : dominators(analyses.getResult<DominatorTreeAnalysis>(function)),
        loops(analyses.getResult<LoopAnalysis>(function)), order(&function) {
    findStages();
    findIndices(analyses.getResult<UniformityInfoAnalysis>(function));
  }

  void run() {
    std::vector<Use *> uses;
    SmallPtrSet<Value *, 32> held;
    for (BasicBlock *block : order)
      for (Instruction &inst : make_range(block->getFirstNonPHIIt(), block->end()))
        for (Use &use : inst.operands())
          if (isFromOtherStage(use, stages[block])) {
            uses.push_back(&use);
            if (!isa<GetElementPtrInst>(use) || !cast<GetElementPtrInst>(use)->hasAllConstantIndices())
              held.insert(use);
          }
    if (held.size() < manyIndices)
      return;
    for (Use *use : uses) {
      auto *at = cast<Instruction>(use->getUser());
      BasicBlock *stage = stages[at->getParent()];
      for (const Loop *loop = loops.getLoopFor(at->getParent()); loop && !loop->contains(stage);
           loop = loop->getParentLoop())
        at = dominators.getNode(loop->getHeader())->getIDom()->getBlock()->getTerminator();
      use->set(recompute(use->get(), stage, at));
    }
  }

private:
  /// A stage starts after products, and with each round of a loop around a loop of products.
  void findStages() {
    SmallPtrSet<const Loop *, 8> outer;
    for (BasicBlock *block : make_filter_range(order, hasProducts))
      if (const Loop *loop = loops.getLoopFor(block))
        while ((loop = loop->getParentLoop()))
          outer.insert(loop);
    DenseMap<const BasicBlock *, unsigned> earlierProducts;
    unsigned products = 0;
    for (BasicBlock *block : order) {
      earlierProducts[block] = products;
      products += hasProducts(block);
      const DomTreeNode *above = dominators.getNode(block)->getIDom();
      const Loop *loop = loops.getLoopFor(block);
      bool followsProducts = above && earlierProducts[above->getBlock()] < earlierProducts[block];
      bool starts =
          !above || (outer.contains(loop) ? loop->getHeader() == block || followsProducts : followsProducts && !loop);
      stages[block] = starts ? block : stages.lookup(above->getBlock());
    }
  }

  void findIndices(const UniformityInfo &uniformity) {
    constexpr unsigned depthLimit = 24;
    for (BasicBlock *block : order)
      for (Instruction &inst : *block) {
        unsigned depth = 0;
        for (const Use &operand : inst.operands())
          depth = std::max(depth, depths.lookup_or(operand, uniformity.isDivergentUse(operand) ? depthLimit : 0));
        if (isRoot(inst))
          depths[&inst] = 1;
        else if (depth > 0 && depth < depthLimit && isCheap(inst))
          depths[&inst] = depth + 1;
      }
  }

  bool isFromOtherStage(const Value *value, const BasicBlock *stage) const {
    return depths.contains(value) && stages.lookup(cast<Instruction>(value)->getParent()) != stage;
  }

  Value *recompute(Value *value, BasicBlock *stage, Instruction *at) {
    if (!isFromOtherStage(value, stage))
      return value;
    if (Value *earlier = copies.lookup({value, stage}); earlier && dominators.dominates(earlier, at))
      return earlier;
    auto *original = cast<Instruction>(value);
    IRBuilder<> b(at);
    Value *copy = nullptr;
    if (isRoot(*original)) {
      Value *&zero = zeros[stage];
      zero = zero ? zero : pinnedZero(*stage);
      copy = b.CreateAnd(b.CreateXor(original, zero), ~computeKnownBits(original, at->getDataLayout()).Zero);
    } else {
      Instruction *clone = original->clone();
      for (Use &operand : clone->operands())
        operand.set(recompute(operand, stage, at));
      copy = b.Insert(clone);
    }
    return copies[{value, stage}] = copy;
  }

  const DominatorTree &dominators;
  const LoopInfo &loops;
  ReversePostOrderTraversal<Function *> order;
  DenseMap<const BasicBlock *, BasicBlock *> stages; ///< By their first blocks.
  DenseMap<const Value *, unsigned> depths;          ///< Of the values that follow from the thread's index.
  DenseMap<std::pair<Value *, BasicBlock *>, Value *> copies;
  DenseMap<BasicBlock *, Value *> zeros;
};

/// An instruction with two LDS addresses has short offsets. The back end makes a new base for each window that they can
/// reach, and would keep all of those in registers for the whole loop.
void pinBases(Loop &loop) {
  constexpr unsigned window = 1024, widestPaired = 8;
  struct Access {
    Use *address;
    APInt offset;
  };
  MapVector<Value *, SmallVector<Access>> byBase;
  std::set<std::pair<Value *, int64_t>> windows;
  for (BasicBlock *block : loop.blocks())
    for (Instruction &inst : *block) {
      if (!isa<LoadInst, StoreInst>(inst) || getLoadStoreAddressSpace(&inst) != AMDGPUAS::LOCAL_ADDRESS ||
          inst.getDataLayout().getTypeStoreSize(getLoadStoreType(&inst)) > widestPaired)
        continue;
      Access access{&inst.getOperandUse(inst.getNumOperands() - 1), APInt(32, 0)};
      Value *base = access.address->get()->stripAndAccumulateConstantOffsets(inst.getDataLayout(), access.offset,
                                                                             /*AllowNonInbounds=*/true);
      bool moved = false;
      if (base->getType() != access.address->get()->getType() || isa<Constant>(base) ||
          !loop.makeLoopInvariant(base, moved))
        continue;
      byBase[base].push_back(access);
      windows.emplace(base, access.offset.getSExtValue() / window);
    }
  if (windows.size() < byBase.size() + manyWindows)
    return;
  auto *zero = cast<Instruction>(pinnedZero(*loop.getHeader()));
  for (auto &[base, accesses] : byBase) {
    Value *pinned = IRBuilder<>(zero->getNextNode()).CreatePtrAdd(base, zero);
    for (const auto &[address, offset] : accesses) {
      IRBuilder<> b(cast<Instruction>(address->getUser()));
      address->set(b.CreatePtrAdd(pinned, b.getInt(offset)));
    }
  }
}

/// The scheduler starts as many loads as seem to fit, and the operands' alignment in the register file then makes it
/// spill. Barriers keep later operands from being read long before their turn.
void boundReadAhead(BasicBlock &block) {
  constexpr unsigned productsAtOnce = 8;
  unsigned products = 0;
  for (Instruction &inst : block) {
    products += isUnitInstruction(inst);
    if (products >= productsAtOnce && isa<LoadInst>(inst) &&
        getLoadStoreAddressSpace(&inst) == AMDGPUAS::LOCAL_ADDRESS) {
      IRBuilder<> b(&inst);
      b.CreateIntrinsic(Intrinsic::amdgcn_sched_barrier, {b.getInt32(0)});
      products = 0;
    }
  }
}

} // namespace

void relievePressure(Function &function, const PassContext &context) {
  FunctionAnalysisManager &analyses = context.analyses;
  if (context.target.waveSize() == 32)
    for_each(function, boundReadAhead);
  Recomputer(function, analyses).run();
  for (Loop *loop : analyses.getResult<LoopAnalysis>(function).getLoopsInPreorder())
    if (loop->isInnermost() && any_of(loop->blocks(), hasProducts))
      pinBases(*loop);
  analyses.invalidate(function, PreservedAnalyses::none());
}

} // namespace ptx2amd::matrix
