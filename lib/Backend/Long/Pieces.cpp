// The structurizer walks the whole dominator tree for each region. In a long function, small regions therefore move to
// functions of their own while it runs, and one block stands in for each.
#include "LongFunctions.h"
#include "Remedies.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/DominanceFrontier.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/RegionInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In blocks.
size_t largestPiece() { return limit(100); }

/// The first is the entry.
using Blocks = SetVector<BasicBlock *>;

std::vector<Blocks> smallRegions(Function &function) {
  function.renumberBlocks();
  DominatorTree dominators(function);
  PostDominatorTree postDominators(function);
  DominanceFrontier frontier;
  frontier.analyze(dominators);
  RegionInfo regions;
  regions.recalculate(function, &dominators, &postDominators, &frontier);

  std::vector<Blocks> found;
  for (SmallVector<Region *> large = {regions.getTopLevelRegion()}; !large.empty();)
    for (const std::unique_ptr<Region> &region : *large.pop_back_val()) {
      if (hasNItemsOrMore(region->blocks(), largestPiece() + 1)) {
        large.push_back(region.get());
        continue;
      }
      SmallVector<BasicBlock *> blocks(region->blocks());
      sort(drop_begin(blocks), [](BasicBlock *a, BasicBlock *b) { return a->getNumber() < b->getNumber(); });
      found.emplace_back(from_range, blocks);
    }
  return found;
}

/// A region, from when it leaves its function until it is back.
class Piece {
public:
  explicit Piece(const Blocks &blocks) {
    auto isInside = [&](BasicBlock *block) { return blocks.contains(block); };
    BasicBlock *entry = blocks.front(), *exit = nullptr;
    Blocks leaving;
    for (BasicBlock *block : blocks)
      for (BasicBlock *next : make_filter_range(successors(block), std::not_fn(isInside))) {
        exit = next;
        leaving.insert(block);
      }
    Blocks entering(from_range, make_filter_range(predecessors(entry), std::not_fn(isInside)));
    standIn = SplitBlockPredecessors(entry, entering.getArrayRef(), "");
    last = SplitBlockPredecessors(exit, leaving.getArrayRef(), "");

    LLVMContext &context = entry->getContext();
    code = Function::Create(FunctionType::get(Type::getVoidTy(context), /*isVarArg=*/false),
                            GlobalValue::PrivateLinkage, "", entry->getModule());
    IRBuilder<>(BasicBlock::Create(context, "", code)).CreateBr(entry);
    for (BasicBlock *block : blocks)
      code->splice(code->end(), standIn->getParent(), block->getIterator());
    code->splice(code->end(), standIn->getParent(), last->getIterator());
    entry->replacePhiUsesWith(standIn, &code->front());
    exit->replacePhiUsesWith(last, standIn);
    standIn->getTerminator()->setSuccessor(0, exit);
    ReplaceInstWithInst(last->getTerminator(), ReturnInst::Create(context));
    cutUses();
  }

  Function &function() const { return *code; }

  void putBack() {
    BasicBlock *rest = standIn->splitBasicBlock(place), *first = &code->front();
    standIn->getParent()->splice(rest->getIterator(), code);
    standIn->getTerminator()->setSuccessor(0, first);
    ReplaceInstWithInst(last->getTerminator(), BranchInst::Create(rest));
    code->eraseFromParent();
    place->eraseFromParent();
    for (auto [sent, received] : links) {
      received->replaceAllUsesWith(sent->getOperand(0));
      received->eraseFromParent();
      sent->eraseFromParent();
    }
    seams = {rest->getSingleSuccessor(), rest, first->getSingleSuccessor(), first, standIn};
  }

  /// The blocks that may only continue the one before them.
  SmallVector<WeakVH, 5> seams;

private:
  /// No use may cross from one function to the other. What the structurizer makes of a value shows in what is sent.
  void cutUses() {
    auto isInside = [&](const Value *value) { return cast<Instruction>(value)->getFunction() == code; };
    MapVector<Value *, SmallVector<Use *>> inputs, outputs;
    for (Instruction &inst : instructions(*code)) {
      for (Use &operand : inst.operands())
        if (isa<Argument>(operand) || (isa<Instruction>(operand) && !isInside(operand)))
          inputs[operand].push_back(&operand);
      for (Use &use : inst.uses())
        if (!isInside(use.getUser()))
          outputs[&inst].push_back(&use);
    }
    auto link = [&](const auto &crossings, BasicBlock &from, BasicBlock &to) {
      for (const auto &[value, uses] : crossings) {
        auto *received = new FreezeInst(PoisonValue::get(value->getType()), "", to.getTerminator()->getIterator());
        for (Use *use : uses)
          use->set(received);
        links.emplace_back(new FreezeInst(value, "", from.getTerminator()->getIterator()), received);
      }
    };
    link(inputs, *standIn, code->front());
    place = IRBuilder<>(standIn->getTerminator()).CreateIntrinsic(Intrinsic::donothing, {});
    link(outputs, *last, *standIn);
  }

  Function *code;
  BasicBlock *standIn, *last;
  Instruction *place; ///< Where in the stand-in the region runs.
  SmallVector<std::pair<FreezeInst *, FreezeInst *>> links;
};

} // namespace

void structurizeInPieces(Function &function, function_ref<void(Function &)> structurize) {
  if (function.size() <= mostRegions())
    return structurize(function);
  EliminateUnreachableBlocks(function);
  function.front().splitBasicBlock(function.front().getTerminator()); // So that no region starts with it.
  std::vector<Piece> pieces;
  for (const Blocks &blocks : smallRegions(function))
    structurize(pieces.emplace_back(blocks).function());
  structurize(function);
  for (Piece &piece : pieces)
    piece.putBack();
  for (Piece &piece : pieces)
    for (Value *block : piece.seams)
      if (block)
        MergeBlockIntoPredecessor(cast<BasicBlock>(block));
}

} // namespace ptx2amd::backend
