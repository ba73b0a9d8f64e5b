// What our steps on machine instructions share.
#pragma once

#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

namespace ptx2amd::backend {

/// The installed headers have no names for AMD's opcodes.
inline const llvm::MCInstrDesc &instructionNamed(const llvm::MachineFunction &function, llvm::StringRef name) {
  const llvm::TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
  for (unsigned opcode = 0; opcode < info.getNumOpcodes(); ++opcode)
    if (info.getName(opcode) == name)
      return info.get(opcode);
  llvm::reportFatalInternalError("LLVM has no instruction " + name);
}

inline void turnIntoCopy(llvm::MachineInstr &fence) {
  fence.untieRegOperand(0);
  fence.setDesc(fence.getMF()->getSubtarget().getInstrInfo()->get(llvm::TargetOpcode::COPY));
}

} // namespace ptx2amd::backend
