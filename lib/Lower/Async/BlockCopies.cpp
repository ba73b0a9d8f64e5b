// Programs have one thread issue a copy just after a barrier for the block. No thread can wait for anything between
// that barrier and the end of the issuer's branch, so a second barrier there changes nothing, and the copy can follow
// it.
#include "BlockCopies.h"

#include "ptx2amd/Ops/Regions.h"
#include "ptx2amd/Ops/TensorOps.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

using tensor::isCopy;
using tensor::signals;

/// The most basic blocks between a barrier and the meeting.
constexpr size_t searchLimit = 64;

/// A wave has all of such a copy in flight at once, so the block's barriers would only slow it down.
bool isShort(const CallInst &copy) {
  constexpr uint64_t bytesInFlight = 4096;
  const auto *bytes = dyn_cast<ConstantInt>(copy.getArgOperand(tensor::RunBytes));
  return !tensor::hasMap(copy) && bytes && bytes->getZExtValue() <= bytesInFlight;
}

bool isBarrier(const Instruction &inst) {
  const auto *call = dyn_cast<IntrinsicInst>(&inst);
  return call && call->getIntrinsicID() == Intrinsic::amdgcn_s_barrier;
}

/// A function that is still a call may wait, or have barriers. The device library never does either by itself.
bool callsProgram(const Instruction &inst) {
  const auto *call = dyn_cast<CallInst>(&inst);
  const Function *callee = call ? call->getCalledFunction() : nullptr;
  return callee && !callee->isDeclaration() && !callee->getName().starts_with("__ptx_");
}

/// Whether the same operands may give two threads of a block different results.
bool tellsThreadsApart(const Instruction &inst) {
  if (const auto *load = dyn_cast<LoadInst>(&inst))
    return load->getPointerAddressSpace() != AMDGPUAS::CONSTANT_ADDRESS && !isMeantReadOnly(*load);
  const auto *call = dyn_cast<CallInst>(&inst);
  if (!call)
    return inst.mayReadFromMemory() || isa<AllocaInst>(inst);
  Intrinsic::ID id = call->getIntrinsicID();
  if (id && Intrinsic::isTargetIntrinsic(id))
    return !is_contained({Intrinsic::amdgcn_workgroup_id_x, Intrinsic::amdgcn_workgroup_id_y,
                          Intrinsic::amdgcn_workgroup_id_z, Intrinsic::amdgcn_implicitarg_ptr,
                          Intrinsic::amdgcn_kernarg_segment_ptr},
                         id);
  return !id || !call->doesNotAccessMemory();
}

class Finder {
public:
  Finder(Function &kernel, const PostDominatorTree &postDominators) : postDominators(postDominators) {
    varying.insert_range(make_pointer_range(make_filter_range(instructions(kernel), tellsThreadsApart)));
    for (size_t next = 0; next < varying.size(); ++next) {
      Instruction *inst = varying[next];
      varying.insert_range(map_range(inst->users(), CastTo<Instruction>));
      if (inst->isTerminator() && !partial.contains(inst->getParent()))
        followBranch(*inst->getParent());
    }
  }

  std::optional<BlockCopy> examine(CallInst &copy) const {
    BasicBlock *meeting = copy.getParent();
    while (meeting && partial.contains(meeting))
      meeting = joinOf(meeting);
    if (!meeting || meeting == copy.getParent() || isShort(copy))
      return std::nullopt;
    BlockCopy found{&copy, meeting};
    Visits visits;
    auto hasBarrier = [&](BasicBlock *block) {
      bool has = any_of(*block, isBarrier);
      if (has)
        found.barriers.push_back(block);
      return has;
    };
    if (!comesStraightFrom(hasBarrier, meeting, visits) || !visits.contains(copy.getParent()))
      return std::nullopt;
    // Only its mbarrier tells of a load, but the issuer may wait for any other copy, and act on that.
    return signals(copy) || !actsAfter(copy, meeting) ? std::optional(found) : std::nullopt;
  }

  /// Whether a load can be put off further, to be served with the next.
  bool canJoin(const BlockCopy &first, const BlockCopy &next) const {
    auto isSame = [&](tensor::CopyOperand operand) {
      return first.copy->getOperand(operand) == next.copy->getOperand(operand);
    };
    if (!signals(*first.copy) || !all_of(std::array{tensor::Action, tensor::Rank, tensor::Mode}, isSame))
      return false;
    if (first.meeting == next.meeting)
      return true;
    Visits between;
    auto leadsOn = [&](BasicBlock *to) { return to == next.meeting || (to != first.meeting && between.contains(to)); };
    return comesStraightFrom([&](BasicBlock *block) { return block == first.meeting; }, next.meeting, between) &&
           all_of(make_first_range(between), [&](BasicBlock *block) { return all_of(successors(block), leadsOn); });
  }

  /// Otherwise two threads may meet at different barriers, and would also at those that are added.
  bool barriersAreUniform() const {
    return none_of(partial, [](BasicBlock *block) { return any_of(*block, isBarrier); });
  }

private:
  enum class Visit { Open, Done };
  using Visits = DenseMap<BasicBlock *, Visit>;

  BasicBlock *joinOf(BasicBlock *block) const { return postDominators.getNode(block)->getIDom()->getBlock(); }

  void followBranch(BasicBlock &fork) {
    BasicBlock *join = joinOf(&fork);
    for (SmallVector<BasicBlock *> pending(successors(&fork)); !pending.empty();) {
      BasicBlock *block = pending.pop_back_val();
      if (block == join) {
        varying.insert_range(make_pointer_range(block->phis()));
      } else if (partial.insert(block).second) {
        varying.insert_range(make_pointer_range(*block));
        append_range(pending, successors(block));
      }
    }
  }

  /// Whether every path to `block` comes from a start, and waits for nothing but barriers on the way.
  static bool comesStraightFrom(function_ref<bool(BasicBlock *)> isStart, BasicBlock *block, Visits &visits) {
    return !pred_empty(block) && all_of(predecessors(block), [&](BasicBlock *before) {
      auto [visit, isNew] = visits.try_emplace(before, Visit::Open);
      if (!isNew)
        return visit->second == Visit::Done;
      bool isStraight = visits.size() <= searchLimit && (isStart(before) || comesStraightFrom(isStart, before, visits));
      visits[before] = Visit::Done;
      return isStraight;
    });
  }

  static bool actsAfter(CallInst &copy, BasicBlock *meeting) {
    auto acts = [](const Instruction &inst) {
      return isCopy(inst) ? signals(inst) : inst.mayReadOrWriteMemory() && !isa<FenceInst>(inst);
    };
    SmallSetVector<BasicBlock *, 8> later(from_range, successors(copy.getParent()));
    for (size_t next = 0; next < later.size(); ++next)
      if (later[next] != meeting)
        later.insert_range(successors(later[next]));
    return std::any_of(copy.getIterator(), copy.getParent()->end(), acts) ||
           any_of(later, [&](BasicBlock *block) { return block != meeting && any_of(*block, acts); });
  }

  const PostDominatorTree &postDominators;
  SetVector<Instruction *> varying;
  SmallPtrSet<BasicBlock *, 16> partial; ///< Some of the block's threads may skip these, or run them more often.
};

} // namespace

std::vector<BlockCopies> findBlockCopies(Function &kernel, FunctionAnalysisManager &analyses) {
  Finder finder(kernel, analyses.getResult<PostDominatorTreeAnalysis>(kernel));
  if (!finder.barriersAreUniform() || any_of(instructions(kernel), callsProgram))
    return {};
  std::vector<BlockCopies> groups;
  for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&kernel))
    for (Instruction &copy : make_filter_range(*block, isCopy))
      if (std::optional<BlockCopy> found = finder.examine(cast<CallInst>(copy))) {
        if (groups.empty() || !finder.canJoin(groups.back().back(), *found))
          groups.emplace_back();
        groups.back().push_back(std::move(*found));
      }
  return groups;
}

} // namespace ptx2amd::lower
