#include "Rounds.h"

#include "ptx2amd/Wave/WaveBuilder.h"

#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

/// A round goes from `top` to `bottom`, through the body or past it.
class Round {
public:
  explicit Round(Loop &loop)
      : header(loop.getHeader()), preheader(loop.getLoopPreheader()), latch(loop.getLoopLatch()),
        exit(loop.getUniqueExitBlock()), top(blockBefore(header)), bottom(blockBefore(exit)) {}

  void share(const Target &target) {
    auto *back = cast<BranchInst>(latch->getTerminator());
    IRBuilder<> b(back);
    Value *goesOn = back->isUnconditional()           ? b.getTrue()
                    : back->getSuccessor(0) == header ? back->getCondition()
                                                      : b.CreateNot(back->getCondition());
    auto carried = to_vector(make_pointer_range(header->phis())), results = to_vector(make_pointer_range(exit->phis()));
    ReplaceInstWithInst(back, BranchInst::Create(bottom));
    for (BasicBlock *from : to_vector(predecessors(exit)))
      from->getTerminator()->replaceSuccessorWith(exit, bottom);
    preheader->getTerminator()->replaceSuccessorWith(header, top);
    BranchInst *guard = BranchInst::Create(header, bottom, b.getTrue(), top);
    BranchInst *again = BranchInst::Create(top, exit, b.getTrue(), bottom);

    PHINode *stays = fromLatch(goesOn, b.getFalse());
    for (PHINode *result : results)
      keep(*result, carried);
    for (PHINode *phi : carried)
      carry(*phi, fromLatch(phi->getIncomingValueForBlock(latch), PoisonValue::get(phi->getType())));
    guard->setCondition(atTop(b.getTrue(), stays));
    wave::WaveBuilder end(again, target);
    again->setCondition(end.CreateIsNotNull(end.waveBallot(stays)));
  }

private:
  static BasicBlock *blockBefore(BasicBlock *next) {
    return BasicBlock::Create(next->getContext(), "", next->getParent(), next);
  }

  PHINode *atTop(Value *first, Value *next) {
    PHINode *phi = PHINode::Create(next->getType(), 2, "", top->begin());
    phi->addIncoming(first, preheader);
    phi->addIncoming(next, bottom);
    return phi;
  }

  PHINode *fromLatch(Value *value, Value *otherwise) {
    PHINode *phi = PHINode::Create(value->getType(), 2, "", bottom->begin());
    for (BasicBlock *from : predecessors(bottom))
      phi->addIncoming(from == latch ? value : otherwise, from);
    return phi;
  }

  PHINode *carry(PHINode &phi, Value *next) {
    PHINode *moved = atTop(phi.getIncomingValueForBlock(preheader), next);
    phi.replaceAllUsesWith(moved);
    phi.eraseFromParent();
    return moved;
  }

  /// A lane that has left keeps its result, if possible in the variable that carried it round, as with an accumulator.
  void keep(PHINode &result, SmallVectorImpl<PHINode *> &carried) {
    Value *nothing = PoisonValue::get(result.getType());
    result.moveBefore(bottom->begin());
    if (result.getBasicBlockIndex(latch) < 0)
      result.addIncoming(nothing, latch);
    auto *same = find_if(carried, [&](const PHINode *phi) {
      return phi->getIncomingValueForBlock(latch) == result.getIncomingValueForBlock(latch);
    });
    result.addIncoming(same == carried.end() ? atTop(nothing, &result) : carry(**same, &result), top);
    if (same != carried.end())
      carried.erase(same);
  }

  BasicBlock *header, *preheader, *latch, *exit, *top, *bottom;
};

} // namespace

bool canShareRounds(const Loop &loop) {
  if (!loop.isLoopSimplifyForm() || !loop.getUniqueExitBlock())
    return false;
  auto *back = dyn_cast<BranchInst>(loop.getLoopLatch()->getTerminator());
  return back && (back->isUnconditional() || loop.isLoopExiting(back->getParent()));
}

void shareRounds(Loop &loop, const Target &target) { Round(loop).share(target); }

} // namespace ptx2amd::matrix
