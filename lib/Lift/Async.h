// What bulk copies and tensor copies share.
#pragma once

#include "LiftBuilder.h"

namespace ptx2amd::lifting {

/// A block that a copy goes to.
struct Receiver {
  Value *rank = nullptr; ///< Null where the instruction's addresses name the block.

  /// Its own counterpart of a shared address.
  Value *locate(LiftBuilder &b, Value *address) const;
};

/// Runs `copy` for each block of a multicast, and once for any other instruction.
void forEachReceiver(const Inst &inst, LiftBuilder &b, llvm::function_ref<void(Receiver)> copy);

/// Lifts cp.async.bulk or its reduction to an operation that many threads share.
Value *shareBulkCopy(const Inst &inst, LiftBuilder &b);

} // namespace ptx2amd::lifting
