// The matrix calls of a function, and the joining of small products into those that fill a matrix unit.
#pragma once

#include "Flow.h"
#include "Units.h"

#include <deque>

namespace ptx2amd::matrix {

/// A call with one extractvalue right after it for each result.
struct Call {
  llvm::CallInst *inst;
  Op op;
  Words results;
};

/// Brings each call into that form, and returns them in the order of their blocks.
std::deque<Call> collectCalls(llvm::Function &function);
std::vector<llvm::BasicBlock *> blocksOf(const std::deque<Call> &calls);

Value *stripCasts(Value *value);
/// Of instructions in one block.
llvm::Instruction *lastOf(const Words &words);
/// The uses by users that count, seen through casts.
llvm::SmallVector<llvm::Use *> usesOf(Value *value, llvm::function_ref<bool(const llvm::User *)> counts);
/// A layout of PTX's, as the whole wave holds it.
Layout inWave(Layout layout, const Target &target);
/// C's layouts count elements, and so have one digit too many for registers that hold two.
Layout packedInto(const Words &words, Layout layout);

enum class Route : uint8_t {
  Together,  ///< On the matrix unit, with the whole wave active.
  WholeWave, ///< On the matrix unit of a wave64 that may have an idle warp, whose lanes are borrowed.
  Vector,
};

/// One or more calls. The instructions from `front` to `back` are those calls and their results, and nothing else.
struct Product {
  Op op; ///< With the shape of the whole.
  Route route = Route::Vector;
  ByRole<Words> words;
  ByRole<Layout> layouts;
  ByRole<Origin> origins{};
  Words results;
  llvm::Instruction *front = nullptr, *back = nullptr;
  /// Whether the accumulators stay put for long enough that a costlier change of their layout does not matter.
  bool settled = false;
  bool inWarpgroup = false;
  bool scaledSums = false; ///< See ScaledSums.h.

  Extent extent() const { return route == Route::Together && layouts.c.lanes.size() > 5 ? Extent::Wave : Extent::Warp; }
};

void findSettled(std::vector<Product> &products, const Flow &flow);
/// `products` are those of one block, in order.
void fuse(std::vector<Product> &products, const Target &target);

} // namespace ptx2amd::matrix
