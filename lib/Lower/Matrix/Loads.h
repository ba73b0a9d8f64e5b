// Reads a matrix from memory straight into any layout, by changing which address each lane reads.
#pragma once

#include "Addresses.h"
#include "Products.h"

namespace ptx2amd::matrix {

/// The layout in which a load returns its registers.
Layout layoutOfLoad(const Op &op, const Target &target);

class Loads {
public:
  /// With `lanesOnly`, %tid.x is not taken to tell a thread's place in its block.
  Loads(llvm::Function &function, const std::deque<Call> &calls, const Flow &flow, Lanes &lanes, const Target &target,
        bool lanesOnly);

  /// Follows phis to the load that a register comes from.
  Origin originOf(Value *word) const;

  /// `words` in the layout `to`, if they all come from loads that can be done over. The result dominates every use of
  /// all of `words`, unless it is read `at` a later place.
  std::optional<Words> reload(const Words &words, const Layout &from, const Layout &to, Extent extent,
                              llvm::Instruction *at = nullptr);
  /// Whether `words` are of a tile that is still the same at `product`. It may be read there, and takes no registers
  /// before.
  bool lastsUntil(const Words &words, const llvm::Instruction *product) const;

  /// The same for ordinary loads from shared memory, in a block where the lanes are together.
  bool canReadAgain(const Words &words, Extent extent);
  Words readAgain(const Words &words, const Layout &from, const Layout &to, Extent extent);

  /// Part of a block in which shared memory does not change. It has no start if it is the block's first.
  struct Stretch {
    llvm::Instruction *start, *end;
    bool fenced = false;
  };

  /// A register that a load returns.
  struct Loaded {
    const Call *call;
    unsigned index;
    unsigned position; ///< Grows through a block.
    unsigned epoch;    ///< Is the same for loads with no store or barrier between them.
    const Stretch *stretch;
  };

  const Flow &flow;
  Lanes &lanes;
  const Target &target;
  Threads threads;

private:
  void fence(Stretch &stretch) const;

  llvm::DenseMap<Value *, Loaded> loaded;
  std::deque<Stretch> stretches;
  llvm::DenseMap<const Value *, Stretch *> stretchOf;
};

} // namespace ptx2amd::matrix
