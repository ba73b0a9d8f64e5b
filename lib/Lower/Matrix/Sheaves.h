// A program works on the few registers of a move alike: it scales rows 0 and 8 of a tile with the same instructions.
// Such work can be done in the unit's layout as well, and then the registers need not move.
#pragma once

#include "Crossings.h"
#include "Loads.h"

#include <deque>

namespace ptx2amd::matrix {

/// Values of the program, one for each register that a move takes.
struct Sheaf {
  enum Kind : uint8_t {
    Opaque,  ///< Can only be moved.
    Uniform, ///< One value for the whole wave, and so the same in every layout.
    Entry,   ///< The inputs of a crossing to a unit.
    Exit,    ///< The outputs of one from a unit.
    Arithmetic,
    Phi,
    Load,
    Shuffle,
  };

  const Move *move;
  Words words;
  Kind kind = Opaque;
  const Crossing *crossing = nullptr;
  llvm::Instruction *last = nullptr; ///< Of the words, which are in one block unless they are opaque or uniform.
  llvm::SmallVector<Sheaf *, 3> operands, users;
  bool derived = false; ///< From the result of a product.
  bool inUnitLayout = false;

  bool canMove() const {
    unsigned bits = words[0]->getType()->getPrimitiveSizeInBits();
    return bits && (bits <= 32 || bits == 64);
  }
};

/// Finds the sheaves around the crossings, and chooses a layout for each so that the fewest moves are executed.
std::deque<Sheaf> findSheaves(llvm::Function &function, const Crossings &crossings, const Flow &flow, Loads &loads);

/// Walks from the function's effects to all that they need. `replace` may name other values that are to serve a use.
llvm::DenseSet<const llvm::Value *> findLive(llvm::Function &function, const Crossings &crossings,
                                             llvm::function_ref<llvm::ArrayRef<Value *>(llvm::Use &)> replace);

/// The lane that each lane reads, if this is a shuffle within groups of four.
std::optional<std::array<unsigned, 4>> quadPatternOf(const Value *value);

/// Computes each sheaf in its layout, and makes the moves that remain.
void settleCrossings(llvm::Function &function, const Crossings &crossings, const Flow &flow, Lanes &lanes,
                     Loads &loads);

} // namespace ptx2amd::matrix
