// The operands of ptx.tensor.copy, which stands for bulk copies without a map too.
#pragma once

#include "ptx2amd/Base/ABI/TensorMap.h"
#include "ptx2amd/Ops/Ops.h"

namespace ptx2amd::tensor {

enum class Layout : unsigned {
  Tile,
  Im2col,
  Run,       ///< Bytes in a row, to or from global memory.
  RunToPeer, ///< The same, from the block's own shared memory to `Tile`.
};

enum CopyOperand : unsigned {
  Action,       ///< An abi::TensorAction.
  Rank,         ///< 0 for a run.
  Mode,         ///< A Layout.
  SignalsPeers, ///< Whether its mbarrier is one that other blocks may use.
  Mbarrier,     ///< In shared memory, if the copy `signals`.
  Map,          ///< A generic address. A run has the address of its other side here.
  Tile,         ///< An address in shared memory.
  Offsets,      ///< im2col's, of 16 bits each.
  FirstCoordinate,
  RunBytes = FirstCoordinate,
  RunElement, ///< An abi::TensorElement.
  OperandCount = FirstCoordinate + abi::TensorMap::maxRank,
};

inline bool isCopy(const llvm::Instruction &inst) { return ops::opOf(&inst) == ops::Op::TensorCopy; }

inline uint64_t constantOf(const llvm::Instruction &copy, CopyOperand operand) {
  return llvm::cast<llvm::ConstantInt>(copy.getOperand(operand))->getZExtValue();
}

inline Layout layoutOf(const llvm::Instruction &copy) { return Layout(constantOf(copy, Mode)); }

inline bool hasMap(const llvm::Instruction &copy) { return layoutOf(copy) < Layout::Run; }

/// Whether it is a copy into shared memory, which tells an mbarrier when it is complete.
inline bool signals(const llvm::Instruction &inst) {
  return isCopy(inst) && (abi::TensorAction(constantOf(inst, Action)) == abi::TensorAction::Load ||
                          layoutOf(inst) == Layout::RunToPeer);
}

inline bool readsShared(const llvm::Instruction &inst) {
  return isCopy(inst) && (!signals(inst) || layoutOf(inst) == Layout::RunToPeer);
}

} // namespace ptx2amd::tensor
