// Gives each lane a program counter of its own. A span of the kernel is cut into segments at every site and at the top
// of every spin loop, and one loop offers each segment in turn to the lanes that are at it:
//
//   do {
//     if (pc == 1) { ...; pc = 2; }
//     if (pc == 2 && all members are here) { shuffle; ...; pc = 3; }
//     ...
//     lanes that wait for each other at different sites meet
//   } while (any lane has neither exited nor left the span);
//
// The segments stand in topological order, so lanes come together again as they would in lock step; Regrouping.h sees
// to that after a spin loop. No lane leaves before the last, so the back end has no lane to park.
#include "CarriedValues.h"
#include "Masks.h"
#include "Regrouping.h"
#include "Sites.h"
#include "Spans.h"
#include "ptx2amd/Wave/Mapping.h"
#include "ptx2amd/Wave/WaveBuilder.h"

#include "ptx2amd/Wave/Passes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

using warp::Op;
using warp::Sync;

/// The counter of a lane that has exited. The first segment, whose number this is, runs before the loop.
constexpr unsigned exited = 0;
/// That of a lane that waits at the end of the span, if it has one.
constexpr unsigned left = 1;
/// At a site of a meeting, the counter's high bits name the meeting, and its low bits the segment after the site.
constexpr unsigned meetingShift = 20;

constexpr StringLiteral gathersWarpsAttribute = "ptx-gathers-warps";

class Dispatcher {
public:
  Dispatcher(Span span, const PassContext &context)
      : span(span), kernel(*span.head->getParent()), analyses(context.analyses), b(span.head, context.target) {}

  void run() {
    cutAtSites();
    analyses.invalidate(kernel, PreservedAnalyses::none());
    findSegments();
    findExits();
    append_range(variables, carryBetweenSegments(kernel, segments));
    counter = addVariable(b.getInt32Ty(), "pc");
    buildLoop();
    // No variable lives round a loop that the span is in.
    b.SetInsertPoint(span.head->getFirstNonPHIOrDbgOrAlloca());
    for (AllocaInst *variable : variables)
      b.CreateStore(PoisonValue::get(variable->getAllocatedType()), variable);
    DominatorTree dominators(kernel);
    PromoteMemToReg(variables, dominators);
  }

private:
  /// The sites of one operation, if lanes at different ones may wait for each other.
  struct Meeting {
    SmallVector<CallInst *> sites;
    SmallVector<Value *> operands; ///< A constant that all sites share, or else a variable.
    AllocaInst *result = nullptr;
  };

  /// A part of the loop's body.
  struct Step {
    enum Kind { Segment, OpenRepeat, CloseRepeat, CloseSpin } kind;
    BasicBlock *block;          ///< The first of the segment or the loop.
    const Loop *loop = nullptr; ///< With the number after its last segment's, for CloseSpin.
    unsigned end = 0;
  };

  AllocaInst *addVariable(Type *type, StringRef name) {
    return variables.emplace_back(IRBuilder<>(&kernel.getEntryBlock().front()).CreateAlloca(type, nullptr, name));
  }

  /// A lane is at one site at a time, so all meetings share these.
  AllocaInst *operandVariable(unsigned index, Type *type) {
    AllocaInst *&variable = operandVariables[{index, type}];
    return variable ? variable : variable = addVariable(type, "operand");
  }

  BasicBlock *addBlock(StringRef name) { return BasicBlock::Create(kernel.getContext(), name, &kernel); }

  /// What comes before the first cut stays in lock step, and its values stay in scalar registers.
  void cutAtSites() {
    BlockSet blocks(from_range, span.blocks());
    SmallVector<CallInst *> sites = sitesOf(kernel);
    erase_if(sites, [&](CallInst *site) { return !blocks.contains(site->getParent()) || isInPrologue(*site); });
    const CallInst *last = nullptr;
    for (CallInst *site : sites) {
      bool isAligned = warp::syncOf(*site) == Sync::Warp;
      bool isGathered =
          isAligned && last && last->getParent() == site->getParent() && warp::syncOf(*last) == Sync::Warp;
      last = site;
      if (isGathered)
        continue;
      siteAt[site->getParent()->splitBasicBlock(site, "site")] = site;
      if (isAligned)
        kernel.addFnAttr(gathersWarpsAttribute);
      else
        meetings[site->getCalledFunction()].sites.push_back(site);
    }
    meetings.remove_if([](const auto &entry) { return entry.second.sites.size() < 2; });
    for (auto &[callee, meeting] : meetings)
      shareOperands(meeting);
  }

  /// Moves the operands and the result into variables, so that the operation can also run away from its sites.
  void shareOperands(Meeting &meeting) {
    CallInst *first = meeting.sites.front();
    for (auto [index, operand] : enumerate(first->args())) {
      auto agrees = [i = index, value = operand.get()](CallInst *site) { return site->getArgOperand(i) == value; };
      bool isShared = isa<Constant>(operand) && all_of(meeting.sites, agrees);
      meeting.operands.push_back(isShared ? operand.get() : operandVariable(index, operand->getType()));
    }
    if (!first->getType()->isVoidTy())
      meeting.result = operandVariable(0, first->getType());

    for (CallInst *site : meeting.sites) {
      for (auto [operand, variable] : zip(site->args(), meeting.operands)) {
        if (isa<Constant>(variable))
          continue;
        IRBuilder<>(site->getParent()->getSinglePredecessor()->getTerminator()).CreateStore(operand, variable);
        if (!isa<Constant>(operand))
          operand.set(IRBuilder<>(site).CreateLoad(operand->getType(), variable));
      }
      BasicBlock *resume = site->getParent()->splitBasicBlock(site->getNextNode(), "resume");
      resumes[site] = resume;
      if (meeting.result) {
        site->replaceAllUsesWith(IRBuilder<>(&resume->front()).CreateLoad(site->getType(), meeting.result));
        IRBuilder<>(site->getNextNode()).CreateStore(site, meeting.result);
      }
    }
  }

  /// A loop with a cut in it is taken apart. It still repeats on the spot, unless it may spin: then every other segment
  /// must have its turn in each round.
  void findSegments() {
    const LoopInfo &loops = analyses.getResult<LoopAnalysis>(kernel);
    regrouping.emplace(span, analyses, variables);
    BlockSet blocks(from_range, span.blocks());
    SmallPtrSet<const Loop *, 8> opened;
    for (const Loop *loop : loops.getLoopsInPreorder())
      if (regrouping->spins(loop))
        opened.insert(loop);
    SmallPtrSet<const BasicBlock *, 16> cuts = {span.head};
    cuts.insert_range(make_first_range(siteAt));
    cuts.insert_range(make_second_range(resumes));
    for (const BasicBlock *cut : cuts)
      for (const Loop *loop = loops.getLoopFor(cut); loop && blocks.contains(loop->getHeader());
           loop = loop->getParentLoop())
        opened.insert(loop);
    for (const Loop *loop : opened) {
      SmallVector<BasicBlock *> exits;
      loop->getExitBlocks(exits);
      cuts.insert_range(exits);
      cuts.insert(loop->getHeader());
    }

    RunOrder places(kernel, loops);
    for (unsigned index = 0; index < places.size(); ++index) {
      BasicBlock *block = places[index].block;
      if (!blocks.contains(block))
        continue;
      const Loop *loop = loops.getLoopFor(block);
      if (loops.isLoopHeader(block) && opened.contains(loop)) {
        if (!regrouping->spins(loop))
          steps.push_back({places[index].endsLoop ? Step::CloseRepeat : Step::OpenRepeat, block});
        else if (places[index].endsLoop)
          steps.push_back({Step::CloseSpin, block, loop, unsigned(segments.heads.size())});
      } else if (loops.isLoopHeader(block)) {
        wholeLoops[block] = loop;
      }
      if (!places[index].endsLoop)
        place(block, cuts.contains(block) || regrouping->gathersAt(block));
    }
  }

  /// A block that several segments lead to starts one of its own.
  void place(BasicBlock *block, bool isCut) {
    SmallPtrSet<BasicBlock *, 2> sources;
    for (BasicBlock *predecessor : predecessors(block))
      if (BasicBlock *head = segments.headOf.lookup(predecessor))
        sources.insert(head);
    if (!isCut && sources.size() == 1) {
      segments.headOf[block] = *sources.begin();
      return;
    }
    // The head of a segment runs once, so a loop that stays whole gets a block before it.
    BasicBlock *head = block;
    if (const Loop *loop = wholeLoops.lookup(block)) {
      SmallSetVector<BasicBlock *, 4> outside;
      outside.insert_range(
          make_filter_range(predecessors(block), [&](BasicBlock *from) { return !loop->contains(from); }));
      head = SplitBlockPredecessors(block, outside.getArrayRef(), ".head");
    }
    segments.headOf[block] = segments.headOf[head] = head;
    numbers[head] = segments.heads.size();
    if (!segments.heads.empty())
      steps.push_back({Step::Segment, block});
    segments.heads.push_back(head);
    if (head == span.head && span.end) {
      numbers[span.end] = left;
      segments.heads.push_back(segments.after = span.end);
    }
  }

  void findExits() {
    for (BasicBlock *head : drop_begin(segments.heads))
      for (BasicBlock *from : SmallSetVector<BasicBlock *, 4>(from_range, predecessors(head))) {
        BasicBlock *exit = SplitBlockPredecessors(head, {from}, ".exit");
        BasicBlock *source = segments.headOf.at(from);
        segments.headOf[exit] = source;
        segments.exits.push_back(exit);
      }
    for (BasicBlock &block : kernel)
      if (BasicBlock *head = segments.headOf.lookup(&block);
          head && (succ_empty(&block) || numbers.contains(block.getSingleSuccessor()))) {
        ends[head].push_back(&block);
        hasExits |= succ_empty(&block);
      }

    DominatorTree dominators(kernel);
    BasicBlock *&common = segments.lastCommonBlock;
    for (BasicBlock *end : ends[span.head])
      common = common ? dominators.findNearestCommonDominator(common, end) : end;
    if (!common)
      common = span.head;
  }

  unsigned counterAt(const BasicBlock *head) const {
    const CallInst *site = siteAt.lookup(head);
    const BasicBlock *resume = resumes.lookup(site);
    if (!resume)
      return numbers.at(head);
    return meetingNumber(site->getCalledFunction()) << meetingShift | numbers.at(resume);
  }

  unsigned meetingNumber(Function *callee) const { return meetings.find(callee) - meetings.begin() + 1; }
  Value *loadCounter() { return b.CreateLoad(b.getInt32Ty(), counter); }
  Value *segmentOf(Value *pc) { return b.CreateAnd(pc, (1 << meetingShift) - 1); }

  /// Whether a lane is to run the segment that starts with `block`.
  Value *enters(const BasicBlock *block) {
    Value *isThere = b.CreateICmpEQ(loadCounter(), b.getInt32(counterAt(segments.headOf.at(block))));
    return regrouping->admit(b, block, isThere);
  }

  /// A trap, too, only sets the counter: as a way out of the loop it would have to wait for the other lanes.
  void closeSegment(const BasicBlock *head, BasicBlock *after) {
    for (BasicBlock *end : ends.lookup(head)) {
      const BasicBlock *next = end->getSingleSuccessor();
      end->getTerminator()->eraseFromParent();
      IRBuilder<> closer(end);
      closer.CreateStore(closer.getInt32(next ? counterAt(next) : exited), counter);
      closer.CreateBr(after);
    }
  }

  /// Lets a lane into `site` only when all that it waits for are active too.
  void gate(CallInst &site, BasicBlock *otherwise) {
    site.setMetadata(gatedMark, MDNode::get(site.getContext(), {}));
    BasicBlock *block = site.getParent();
    BasicBlock *body = block->splitBasicBlock(&site, "met");
    block->getTerminator()->eraseFromParent();
    b.SetInsertPoint(block);
    b.SetCurrentDebugLocation(site.getDebugLoc());
    Value *missing = b.CreateAnd(live, b.CreateNot(b.waveBallot(b.getTrue())));
    if (!isBarrier(site)) {
      Value *members = membersOf(site);
      // A member that is here with another mask is busy with other lanes.
      missing = isa<Constant>(members)
                    ? b.ownWarp(missing)
                    : b.CreateAnd(b.ownWarp(live), b.CreateNot(warp::emit(b, Op::Match32, {members, b.getInt32(~0u)})));
      missing = b.CreateAnd(missing, members);
    }
    b.CreateCondBr(b.CreateIsNull(missing), body, otherwise);
  }

  void addSegment(const BasicBlock *block) {
    BasicBlock *head = segments.headOf.at(block), *after = addBlock("next");
    b.CreateCondBr(enters(block), head, after);
    closeSegment(head, after);
    if (CallInst *site = siteAt.lookup(head))
      gate(*site, after);
    b.SetInsertPoint(after);
  }

  void addMeeting(Function *callee, const Meeting &meeting) {
    BasicBlock *waiting = addBlock("meeting"), *after = addBlock("next");
    Value *pc = loadCounter();
    b.CreateCondBr(b.CreateICmpEQ(b.CreateLShr(pc, meetingShift), b.getInt32(meetingNumber(callee))), waiting, after);
    b.SetInsertPoint(waiting);
    SmallVector<Value *> args;
    for (auto [operand, type] : zip(meeting.operands, callee->getFunctionType()->params()))
      args.push_back(isa<Constant>(operand) ? operand : b.CreateLoad(type, operand));
    CallInst *call = b.CreateCall(callee, args);
    if (meeting.result)
      b.CreateStore(call, meeting.result);
    b.CreateStore(segmentOf(pc), counter);
    b.CreateBr(after);
    gate(*call, after);
    b.SetInsertPoint(after);
  }

  void closeSpin(const Step &step) {
    unsigned first = numbers.at(step.block);
    Value *offset = b.CreateSub(segmentOf(loadCounter()), b.getInt32(first));
    Value *isInside = b.CreateICmpULT(offset, b.getInt32(step.end - first));
    regrouping->close(b, *step.loop, enters(step.block), isInside);
  }

  void leave() {
    if (span.end && !hasExits) {
      b.CreateBr(span.end);
      return;
    }
    if (span.end) {
      BasicBlock *exit = addBlock("exit");
      b.CreateCondBr(b.CreateICmpEQ(loadCounter(), b.getInt32(left)), span.end, exit);
      b.SetInsertPoint(exit);
    }
    b.CreateRetVoid();
  }

  void buildLoop() {
    BasicBlock *top = addBlock("dispatch"), *body = addBlock("next"), *done = addBlock("done");
    closeSegment(span.head, top);
    b.SetInsertPoint(top);
    // A lane that exits during a round is waited for until the next.
    live = b.waveBallot(b.CreateICmpUGT(loadCounter(), b.getInt32(span.end ? left : exited)));
    b.CreateCondBr(b.CreateIsNull(live), done, body);
    b.SetInsertPoint(done);
    leave();

    b.SetInsertPoint(body);
    SmallVector<BasicBlock *> repeats;
    for (const Step &step : steps) {
      if (step.kind == Step::Segment || step.kind == Step::CloseSpin) {
        step.kind == Step::Segment ? addSegment(step.block) : closeSpin(step);
        continue;
      }
      BasicBlock *next = addBlock(step.kind == Step::OpenRepeat ? "repeat" : "next");
      if (step.kind == Step::OpenRepeat)
        b.CreateBr(repeats.emplace_back(next));
      else
        b.CreateCondBr(b.anyInWave(enters(step.block)), repeats.pop_back_val(), next);
      b.SetInsertPoint(next);
    }
    for (const auto &[callee, meeting] : meetings)
      addMeeting(callee, meeting);
    b.anchor();
    b.CreateBr(top);
  }

  Span span;
  Function &kernel;
  FunctionAnalysisManager &analyses;
  WaveBuilder b;

  DenseMap<const BasicBlock *, CallInst *> siteAt;
  MapVector<Function *, Meeting> meetings;
  DenseMap<const CallInst *, BasicBlock *> resumes;
  DenseMap<std::pair<unsigned, Type *>, AllocaInst *> operandVariables;

  Segments segments;
  DenseMap<const BasicBlock *, const Loop *> wholeLoops; ///< By header.
  DenseMap<const BasicBlock *, unsigned> numbers;
  DenseMap<const BasicBlock *, SmallVector<BasicBlock *>> ends; ///< The blocks that leave each segment.
  bool hasExits = false;
  std::vector<Step> steps;
  std::optional<Regrouping> regrouping;

  std::vector<AllocaInst *> variables;
  AllocaInst *counter = nullptr;
  Value *live = nullptr;
};

} // namespace

bool gathersWarps(const Function &kernel) { return kernel.hasFnAttribute(gathersWarpsAttribute); }

void dispatchLanes(Module &module, const PassContext &context) {
  for (Function &kernel : make_filter_range(kernelsOf(module), isDispatched)) {
    removeUnreachableBlocks(kernel);
    for (Span span : takeSpans(kernel))
      Dispatcher(span, context).run();
  }
}

} // namespace ptx2amd::wave
