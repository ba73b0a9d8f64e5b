// Brings a warp back together after a loop that may spin. The dispatcher takes such a loop one round at a time, so the
// lanes that leave first would run on alone. They are held instead, while others of their warp are still going round.
// Those may be waiting for the held lanes, so patience is limited: it is short for lanes that have a write ahead of
// them to what such a loop reads, and long for the rest.
#pragma once

#include "LockStep.h"
#include "Spans.h"
#include "SpinLoops.h"
#include "ptx2amd/Wave/WaveBuilder.h"

#include <llvm/ADT/SetVector.h>

namespace ptx2amd::wave {

class Regrouping {
public:
  /// Splits some blocks, keeping LoopAnalysis current, and makes spin loops count their rounds in new `variables`.
  Regrouping(const Span &span, llvm::FunctionAnalysisManager &analyses, std::vector<llvm::AllocaInst *> &variables);

  /// Whether the loop may spin, or has one inside that may.
  bool spins(const llvm::Loop *loop) const { return states.contains(loop); }
  /// Whether lanes that have been let go should be held again at this block.
  bool gathersAt(const llvm::BasicBlock *block) const { return gatherings.contains(block); }

  // These build the dispatcher's round, and are called in running order.
  /// Ends a loop that spins. `goesRound` holds in the lanes that will run it again, and `isInside` in all that are in
  /// it.
  void close(WaveBuilder &b, const llvm::Loop &loop, llvm::Value *goesRound, llvm::Value *isInside);
  /// Narrows `isThere` to the lanes that may run `block` now.
  llvm::Value *admit(WaveBuilder &b, const llvm::BasicBlock *block, llvm::Value *isThere) const;

private:
  enum Patience : uint8_t { Short, Long };
  using Loops = llvm::SmallSetVector<const llvm::Loop *, 2>;

  struct State {
    bool holds = false;                 ///< Whether lanes can get ahead of those in it, and tell that they have.
    llvm::AllocaInst *waited = nullptr; ///< Null if the loop ends without help.
    /// For each patience, whether lanes are held for a loop inside this one; and for this one or any before it.
    std::array<llvm::Value *, 2> holdsWithin{}, holdsAfter{};
  };

  void findHolders(llvm::Function &kernel, llvm::FunctionAnalysisManager &analyses);
  void findLoopsBefore(const RunOrder &places, const llvm::LoopInfo &loops);
  void findGatherings(const RunOrder &places, const llvm::LoopInfo &loops, const llvm::BasicBlock *head);
  llvm::Value *isHeld(WaveBuilder &b, const llvm::BasicBlock *block, Patience patience) const;

  llvm::DenseMap<const llvm::Loop *, State> states;
  /// The last spinning loops on the paths to each block, within one round of the loops around it.
  llvm::DenseMap<const llvm::BasicBlock *, Loops> loopsBefore;
  llvm::DenseSet<const llvm::BasicBlock *> urgent, gatherings;
};

} // namespace ptx2amd::wave
