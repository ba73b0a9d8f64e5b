// To count the wait states since a hazard, LLVM 22 searches backwards and enters each block once, by whichever path it
// tries first. A shorter path then lacks its s_nop. This asks LLVM again, with only the shortest paths in its view.
#include "Workarounds.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/ScheduleHazardRecognizer.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

#include <map>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

using Block = MachineBasicBlock;

constexpr unsigned longestOrdinaryHazard = 5, longestMatrixHazard = 20;

/// Hides predecessors of blocks for as long as it lives. A repeated or an already visited one takes their place.
class HiddenEdges {
public:
  HiddenEdges() = default;
  HiddenEdges(const HiddenEdges &) = delete;
  ~HiddenEdges() {
    for (auto [place, original] : reverse(replaced))
      *place = original;
  }

  void replace(Block &block, Block *substitute, function_ref<bool(Block *)> isHidden) {
    for (Block *&predecessor : block.predecessors())
      if (isHidden(predecessor))
        replaced.emplace_back(&predecessor, std::exchange(predecessor, substitute));
  }

private:
  SmallVector<std::pair<Block **, Block *>> replaced;
};

class PathSearch {
public:
  explicit PathSearch(MachineFunction &function)
      : info(*function.getSubtarget().getInstrInfo()), recognizer(info.CreateTargetPostRAHazardRecognizer(function)) {
    for (Block &block : function)
      if (any_of(block.instrs(), [&](MachineInstr &inst) { return nameOf(inst).contains("MFMA"); }))
        withMatrix.insert(&block);
    window = withMatrix.empty() ? longestOrdinaryHazard : longestMatrixHazard;
  }

  void repair(Block &user) {
    bool hasSecondPath = findShortestPaths(user);
    // Where paths lead to different MFMAs, LLVM also pairs the distance of one with the latency of another.
    auto isMatrix = [&](const auto &step) { return withMatrix.contains(step.first); };
    if (!hasSecondPath && count_if(towardsUser, isMatrix) < 2)
      return;
    HiddenEdges tree;
    for (const auto &step : towardsUser)
      if (Block *block = step.first; block != &user)
        tree.replace(*block, block, [&](Block *predecessor) { return towardsUser.lookup(predecessor) != block; });
    for (const auto &step : towardsUser)
      if (step.second == &user || isMatrix(step))
        padForPathFrom(step.first, user);
  }

private:
  StringRef nameOf(const MachineInstr &inst) const { return info.getName(inst.getOpcode()); }

  unsigned waitStatesOf(const MachineInstr &inst) const {
    if (inst.isBundle() || inst.isInlineAsm() || inst.isMetaInstruction())
      return 0;
    return nameOf(inst) == "S_NOP" ? inst.getOperand(0).getImm() + 1 : 1;
  }

  /// Returns whether any block within the window can be reached in two ways.
  bool findShortestPaths(Block &user) {
    towardsUser.clear();
    bool hasSecondPath = false;
    for (std::multimap<unsigned, Block *> work{{0, &user}}; !work.empty(); work.erase(work.begin())) {
      auto [distance, block] = *work.begin();
      for (Block *predecessor : block->predecessors()) {
        bool isNew = towardsUser.insert({predecessor, block}).second;
        unsigned total = distance;
        for (auto inst = predecessor->instr_rbegin(); isNew && total < window && inst != predecessor->instr_rend();)
          total += waitStatesOf(*inst++);
        if (!isNew || (predecessor == &user && total < window))
          hasSecondPath = true;
        else if (total < window)
          work.emplace(total, predecessor);
      }
    }
    return hasSecondPath;
  }

  void padForPathFrom(Block *block, Block &user) {
    HiddenEdges path;
    do {
      Block *next = towardsUser.lookup(block);
      path.replace(*next, block, [&](Block *predecessor) { return predecessor != block; });
      block = next;
    } while (block != &user);

    unsigned distance = 0;
    for (auto inst = user.instr_begin(); distance < window && inst != user.instr_end(); ++inst) {
      if (unsigned missing = recognizer->PreEmitNoops(&*inst))
        info.insertNoops(user, getBundleStart(inst), missing);
      distance += waitStatesOf(*inst);
    }
  }

  const TargetInstrInfo &info;
  std::unique_ptr<ScheduleHazardRecognizer> recognizer;
  SmallPtrSet<Block *, 8> withMatrix;
  unsigned window;
  MapVector<Block *, Block *> towardsUser; // The next block on the shortest path.
};

/// From gfx10 on, hardware interlocks these hazards.
bool needsWaitStates(const MachineFunction &function) { return function.getSubtarget().getCPU().starts_with("gfx9"); }

/// LLVM also counts the jump that follows a taken branch. In a block of its own, that is not on the branch's path.
void separateJumps(MachineFunction &function) {
  if (!needsWaitStates(function))
    return;
  for (Block &block : function) {
    if (block.size() < 2 || !block.back().isUnconditionalBranch() || !std::prev(block.end(), 2)->isConditionalBranch())
      continue;
    Block *target = block.back().getOperand(0).getMBB();
    if (target == std::prev(block.end(), 2)->getOperand(0).getMBB())
      continue;
    Block *jump = function.CreateMachineBasicBlock();
    function.insert(std::next(block.getIterator()), jump);
    jump->splice(jump->end(), &block, block.back());
    block.replaceSuccessor(target, jump);
    jump->addSuccessor(target);
    for (const auto &live : target->liveins())
      jump->addLiveIn(live);
  }
}

void padShortPaths(MachineFunction &function) {
  if (!needsWaitStates(function))
    return;
  PathSearch paths(function);
  for (Block &block : function)
    paths.repair(block);
}

} // namespace

const Workaround shortPaths{
    .id = "short-paths",
    .cause = "Wait states are counted along one path to a block, which may not be the shortest",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/lit/Backend/short-paths.ll",
    .hooks = {before("post-RA-hazard-rec", separateJumps), after("post-RA-hazard-rec", padShortPaths)},
};

} // namespace ptx2amd::backend::workarounds
