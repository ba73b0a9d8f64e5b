// Which threads share a tile, a warp or a wave, as far as the block's shape and the branches on %tid tell.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Dominators.h>

namespace ptx2amd::wave {

using AxisBits = std::array<uint32_t, 3>; ///< Some bits of %tid.x, %tid.y and %tid.z.

/// The lanes that are compared: consecutive threads of a block, from a multiple of `size`.
struct LaneGroup {
  /// %ntid.x is a multiple of `rowUnit`.
  LaneGroup(const llvm::Function &kernel, unsigned size, unsigned rowUnit);

  unsigned size;
  unsigned rowUnit;
  AxisBits varying; ///< Those in which the lanes can differ.
};

/// 0, 1 or 2 if `value` is %tid.x, %tid.y or %tid.z.
std::optional<unsigned> axisOf(const llvm::Value *value);

/// What the conditions around each block, such as `%tid.x < 32`, leave of a group.
class Guards {
public:
  Guards(const llvm::DominatorTree &dominators, LaneGroup group);

  bool admitOneLane(const llvm::BasicBlock &block) const;
  bool admitOneWarp(const llvm::BasicBlock &block) const;

  /// The bits that are the same in all the threads that come to a block.
  struct Fixed {
    AxisBits tid{};
    uint32_t lane = 0;
  };

private:
  LaneGroup group, warp;
  llvm::DenseMap<const llvm::BasicBlock *, Fixed> fixed;
};

} // namespace ptx2amd::wave
