// The operands of ptx.tensor.copy.
#pragma once

#include "ptx2amd/Base/ABI/TensorMap.h"
#include "ptx2amd/Ops/Ops.h"

namespace ptx2amd::tensor {

enum CopyOperand : unsigned {
  Action, ///< An abi::TensorAction.
  Rank,
  IsIm2col,
  SignalsPeers, ///< Whether its mbarrier is one that other blocks may use.
  Mbarrier,     ///< A load's, in shared memory.
  Map,          ///< A generic address.
  Tile,         ///< An address in shared memory.
  Offsets,      ///< im2col's, of 16 bits each.
  FirstCoordinate,
};

inline bool isCopy(const llvm::Instruction &inst) { return ops::opOf(&inst) == ops::Op::TensorCopy; }

inline uint64_t constantOf(const llvm::Instruction &copy, CopyOperand operand) {
  return llvm::cast<llvm::ConstantInt>(copy.getOperand(operand))->getZExtValue();
}

inline bool isLoad(const llvm::Instruction &inst) {
  return isCopy(inst) && abi::TensorAction(constantOf(inst, Action)) == abi::TensorAction::Load;
}

} // namespace ptx2amd::tensor
