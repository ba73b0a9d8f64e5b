// cp.async is lifted as a load and a store, which makes the wave wait for memory at once. In a loop, this keeps the
// data in registers and moves the store on to the wait that covers it, or else to the same copy of the next iteration.
#include "EarlyLoads.h"
#include "Loops.h"
#include "ptx2amd/Ops/Ops.h"
#include "ptx2amd/Optimize/Passes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/LoopIterator.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopUtils.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

using ops::Op;

/// Each copy looks through all the events of its loop, and no more than this many could stay in registers.
constexpr unsigned mostCopies = 64;
/// For the values that live only within an iteration.
constexpr unsigned workingRegisters = 32;

/// What matters in one iteration, in an order that every path through it keeps.
struct Event {
  enum Kind { Copy, Commit, Wait, Work, EndOfBlock } kind;
  Instruction *at;
  bool runsOnce;    ///< Exactly once in each whole iteration.
  uint64_t count;   ///< The groups that a Commit may close, or that a Wait leaves. A Copy has the number of its batch.
  StoreInst *store; ///< Of a Copy, whose load is `at`.
};

/// Copies of one block that are finished together.
struct Group {
  SmallVector<StoreInst *> stores;
  Instruction *finishAt = nullptr;
  SmallVector<BasicBlock *> exits;
};

LoadInst *loadOfCopy(Instruction &inst) {
  auto *store = dyn_cast<StoreInst>(&inst);
  auto *load = store && store->hasMetadata(ops::copyMetadata) ? dyn_cast<LoadInst>(store->getValueOperand()) : nullptr;
  return load && load->hasOneUse() && load->getParent() == store->getParent() ? load : nullptr;
}

/// Whether it may wait for copies out of our sight, or is a probe that looks at them.
bool isOpaque(const CallInst &call) { return !isa<IntrinsicInst>(call) && call.mayWriteToMemory(); }

SmallVector<Event> eventsOf(Loop &loop, const LoopInfo &loops, const DominatorTree &dominators) {
  LoopBlocksRPO order(&loop);
  order.perform(&loops);
  SmallVector<Event> events;
  if (!loop.getLoopLatch() || containsIrreducibleCFG<const BasicBlock *>(order, loops))
    return events;
  uint64_t batch = 0;
  for (BasicBlock *block : order) {
    bool isOwn = loops.getLoopFor(block) == &loop, runsOnce = isOwn && dominators.dominates(block, loop.getLoopLatch());
    for (Instruction &inst : *block) {
      auto add = [&](Event::Kind kind, uint64_t count = 0) {
        events.push_back({kind, &inst, runsOnce, count, nullptr});
      };
      auto *call = dyn_cast<CallInst>(&inst);
      if (LoadInst *load = isOwn ? loadOfCopy(inst) : nullptr)
        events.push_back({Event::Copy, load, runsOnce, batch, cast<StoreInst>(&inst)});
      else if (ops::opOf(&inst) == Op::CommitCopies)
        add(Event::Commit, isOwn ? 1 : uint64_t(UINT32_MAX) + 1);
      else if (ops::opOf(&inst) == Op::AwaitCopies)
        add(Event::Wait, cast<ConstantInt>(call->getArgOperand(0))->getZExtValue());
      else if (call && isOpaque(*call)) {
        add(Event::Commit, 1);
        add(Event::Wait, 0);
      } else if (call && call->isConvergent()) // A barrier or a matrix instruction.
        add(Event::Work, ++batch);
      else if (inst.isTerminator())
        add(Event::EndOfBlock);
    }
  }
  return events;
}

/// The last place where every iteration can finish this copy in time. Null if no work would overlap with its load.
Instruction *latestFinish(ArrayRef<Event> events, size_t copy) {
  Instruction *latest = nullptr;
  uint64_t commits = 0;
  bool overlaps = false;
  for (size_t index = copy + 1;; ++index) {
    const Event &event = events[index % events.size()];
    if (event.runsOnce && overlaps)
      latest = event.at;
    bool isNextTurn = index >= events.size() && event.kind == Event::Copy && event.count == events[copy].count;
    if (isNextTurn || (event.kind == Event::Wait && commits > event.count))
      return latest;
    commits += event.kind == Event::Commit ? event.count : 0;
    overlaps |= event.kind == Event::Work;
  }
}

/// An estimate, from the values that are live all the way round the loop.
unsigned registersInUse(const Loop &loop, const UniformityInfo &uniformity) {
  SmallPtrSet<const Instruction *, 32> live(from_range, make_pointer_range(loop.getHeader()->phis()));
  for (BasicBlock *block : loop.blocks())
    for (Instruction &inst : make_range(block->getFirstNonPHIIt(), block->end()))
      for (Value *operand : inst.operand_values())
        if (auto *source = dyn_cast<Instruction>(operand); source && !loop.contains(source))
          live.insert(source);
  unsigned registers = workingRegisters;
  for (const Instruction *value : live)
    registers += uniformity.isDivergent(value) ? registersOf(*value) : 0;
  return registers;
}

unsigned registersAllowed(const Function &kernel, const Target &target) {
  constexpr unsigned unbounded = 1024, smallestVariant = 256, addressable = 256;
  unsigned threads = maxWorkGroupSize(kernel);
  if (threads == unbounded && !kernel.hasMetadata("reqd_work_group_size"))
    threads = smallestVariant;
  return std::min(addressable, ptx2amd::registersAllowed(threads, target));
}

/// gfx11's WMMA is slow enough to hide the loads of other waves, and its operands need twice the registers.
bool gainsNothing(ArrayRef<Event> events, const Target &target) {
  return target.has(Feature::WmmaGfx11) && any_of(events, [](const Event &event) {
           const auto *call = dyn_cast<IntrinsicInst>(event.at);
           return call && call->getCalledFunction()->getName().starts_with("llvm.amdgcn.wmma");
         });
}

SmallVector<Group> groupsOf(ArrayRef<Event> events, unsigned spareRegisters) {
  if (count_if(events, [](const Event &event) { return event.kind == Event::Copy; }) > mostCopies)
    return {};
  MapVector<std::pair<BasicBlock *, Instruction *>, Group> groups;
  unsigned held = 0;
  for (auto [index, event] : enumerate(events))
    if (Instruction *finish = event.kind == Event::Copy ? latestFinish(events, index) : nullptr) {
      Group &group = groups[{event.at->getParent(), finish}];
      group.stores.push_back(event.store);
      group.finishAt = finish;
      held += registersOf(*event.at);
    }
  // The wave would wait for any copy that was left behind, so it is all or none.
  return held <= spareRegisters ? to_vector(make_second_range(groups)) : SmallVector<Group>();
}

/// Whether the group is finished just where its next turn starts, and all its destinations can be known and written
/// there. If so, this moves their addresses up.
bool claimDestinations(const Group &group) {
  if (group.finishAt != group.stores.front()->getValueOperand())
    return false;
  SmallPtrSet<const Value *, 32> own, needed;
  for (StoreInst *store : group.stores) {
    own.insert_range(std::array<Value *, 2>{store, store->getValueOperand()});
    needed.insert(store->getPointerOperand());
  }
  SmallVector<Instruction *> addresses;
  for (Instruction &inst : reverse(make_range(group.finishAt->getIterator(), group.stores.back()->getIterator()))) {
    auto *fence = dyn_cast<FenceInst>(&inst);
    bool isSilent = own.contains(&inst) || ops::opOf(&inst) == Op::CommitCopies ||
                    (fence && fence->getSyncScopeID() == SyncScope::SingleThread);
    if (!canComputeEarly(inst) && (!isSilent || needed.contains(&inst)))
      return false;
    if (needed.contains(&inst)) {
      needed.insert_range(inst.operand_values());
      addresses.push_back(&inst);
    }
  }
  for (Instruction *inst : reverse(addresses))
    inst->moveBefore(group.finishAt->getIterator());
  return true;
}

/// Holds the copies in variables, and makes them registers at the end.
class Rewriter {
public:
  explicit Rewriter(Function &kernel) : kernel(kernel), b(kernel.getContext()) {}

  void defer(const Group &group) {
    bool isClaimed = claimDestinations(group);
    AllocaInst *isPending = makeVariable(b.getFalse());
    SmallVector<Held> copies = map_to_vector(group.stores, [&](StoreInst *store) { return hold(*store); });
    b.CreateStore(b.getTrue(), isPending);
    if (isClaimed)
      finishOrFill(copies, isPending, group.finishAt->getIterator());
    else
      finish(copies, isPending, group.finishAt->getIterator());
    for (BasicBlock *exit : group.exits)
      finish(copies, isPending, exit->getFirstInsertionPt());
    bases.clear();
    append_range(replaced, group.stores);
  }

  void promote() {
    for (StoreInst *store : replaced)
      store->eraseFromParent();
    DominatorTree dominators(kernel);
    PromoteMemToReg(variables, dominators);
    // Within one iteration it is known whether a copy is pending.
    for (BasicBlock *block : finishes)
      ConstantFoldTerminator(block->getSinglePredecessor());
    for (BasicBlock *block : finishes)
      if (BasicBlock *after = block->getSingleSuccessor(); MergeBlockIntoPredecessor(block))
        MergeBlockIntoPredecessor(after);
    EliminateUnreachableBlocks(kernel);
  }

private:
  struct Held {
    StoreInst *store;
    AllocaInst *data, *base;
    Value *ownBase; ///< In the iteration that starts the copy.
    APInt offset;
  };

  AllocaInst *makeVariable(Constant *initial) {
    IRBuilder<> entry(&kernel.getEntryBlock(), kernel.getEntryBlock().begin());
    variables.push_back(entry.CreateAlloca(initial->getType()));
    entry.CreateStore(initial, variables.back());
    return variables.back();
  }

  AllocaInst *keep(Value *value) {
    AllocaInst *variable = makeVariable(PoisonValue::get(value->getType()));
    b.CreateStore(value, variable);
    return variable;
  }

  /// Neighbouring copies share the register of their address.
  Held hold(StoreInst &store) {
    b.SetInsertPoint(&store);
    const DataLayout &layout = kernel.getDataLayout();
    Value *address = store.getPointerOperand();
    APInt offset(layout.getIndexTypeSizeInBits(address->getType()), 0);
    Value *base = address->stripAndAccumulateConstantOffsets(layout, offset, /*AllowNonInbounds=*/true);
    if (base->getType() != address->getType()) {
      base = address;
      offset.clearAllBits();
    }
    AllocaInst *&kept = bases[base];
    kept = kept ? kept : keep(base);
    cast<LoadInst>(store.getValueOperand())->setMetadata(ops::copyMetadata, store.getMetadata(ops::copyMetadata));
    return {&store, keep(store.getValueOperand()), kept, base, offset};
  }

  Value *read(AllocaInst *variable) { return b.CreateLoad(variable->getAllocatedType(), variable); }

  void write(const Held &copy, Value *base) {
    b.SetCurrentDebugLocation(copy.store->getDebugLoc());
    b.CreateAlignedStore(read(copy.data), b.CreatePtrAdd(base, b.getInt(copy.offset)), copy.store->getAlign());
  }

  /// Without a branch, the scheduler can put the copies among the work before them. While none is pending, this
  /// writes anything to the destinations of those that start here, which hold nothing defined until they finish.
  void finishOrFill(ArrayRef<Held> copies, AllocaInst *isPending, BasicBlock::iterator before) {
    b.SetInsertPoint(before);
    DenseMap<AllocaInst *, Value *> chosen;
    for (const Held &copy : copies) {
      Value *&base = chosen[copy.base];
      base = base ? base : b.CreateSelect(read(isPending), read(copy.base), copy.ownBase);
      write(copy, base);
    }
  }

  void finish(ArrayRef<Held> copies, AllocaInst *isPending, BasicBlock::iterator before) {
    b.SetInsertPoint(before);
    Instruction *end = SplitBlockAndInsertIfThen(read(isPending), before, /*Unreachable=*/false);
    finishes.push_back(end->getParent());
    b.SetInsertPoint(end);
    for (const Held &copy : copies)
      write(copy, read(copy.base));
    b.SetInsertPoint(before);
    b.CreateStore(b.getFalse(), isPending);
    for (const Held &copy : copies)
      for (AllocaInst *variable : {copy.data, copy.base})
        b.CreateStore(PoisonValue::get(variable->getAllocatedType()), variable);
  }

  Function &kernel;
  IRBuilder<> b;
  SmallVector<AllocaInst *> variables;
  DenseMap<Value *, AllocaInst *> bases;
  SmallVector<StoreInst *> replaced;
  SmallVector<BasicBlock *> finishes;
};

void deferIn(Function &kernel, const PassContext &context) {
  DominatorTree dominators(kernel);
  LoopInfo loops(dominators);
  MapVector<Loop *, SmallVector<Group>> plans;
  for (Loop *loop : loopsWith(loadOfCopy, kernel, loops)) {
    SmallVector<Event> events = eventsOf(*loop, loops, dominators);
    unsigned allowed = registersAllowed(kernel, context.target);
    unsigned used = registersInUse(*loop, context.analyses.getResult<UniformityInfoAnalysis>(kernel));
    if (used < allowed && !gainsNothing(events, context.target))
      plans[loop] = groupsOf(events, allowed - used);
  }
  plans.remove_if([](const auto &plan) { return plan.second.empty(); });
  if (plans.empty())
    return;
  for (Loop *loop : make_first_range(plans))
    formDedicatedExitBlocks(loop, &dominators, &loops, nullptr, /*PreserveLCSSA=*/false);
  SmallVector<Group> all;
  for (auto &[loop, groups] : plans)
    for (Group &group : groups) {
      loop->getUniqueExitBlocks(group.exits);
      all.push_back(std::move(group));
    }
  Rewriter rewriter(kernel);
  for (const Group &group : all)
    rewriter.defer(group);
  rewriter.promote();
}

} // namespace

void deferCopies(Module &module, const PassContext &context) {
  SmallVector<CallInst *> marks = ops::callsOf(module, Op::CommitCopies);
  append_range(marks, ops::callsOf(module, Op::AwaitCopies));
  if (context.optLevel >= 2 && !marks.empty())
    for (Function &kernel : make_filter_range(module, isKernel))
      deferIn(kernel, context);
  for (CallInst *mark : marks)
    mark->eraseFromParent();
}

} // namespace ptx2amd::optimize
