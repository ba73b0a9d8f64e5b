// Arithmetic on the three sides of a block or a cluster.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace ptx2amd::ops {

using AxisReader = llvm::Value *(llvm::IRBuilderBase &, unsigned axis);

/// A member's number, with x running fastest.
inline llvm::Value *rankOf(llvm::IRBuilderBase &b, AxisReader &index, AxisReader &size) {
  llvm::Value *rank = index(b, 2);
  for (unsigned axis : {1, 0}) {
    llvm::Value *rows = b.CreateNUWMul(rank, size(b, axis));
    rank = b.CreateNUWAdd(rows, index(b, axis));
  }
  return rank;
}

inline llvm::Value *volumeOf(llvm::IRBuilderBase &b, AxisReader &size) {
  llvm::Value *volume = size(b, 0);
  for (unsigned axis : {1, 2})
    volume = b.CreateNUWMul(volume, size(b, axis));
  return volume;
}

} // namespace ptx2amd::ops
