// Instruction selection looks up each register that assembly names, other than a numbered one, among all registers of
// all classes. That takes milliseconds, so a routine's assembly leaves out the condition registers, and gets them here.
#include "Lean.h"

#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>

using namespace llvm;

namespace ptx2amd::backend {

void clobberConditionsInRoutine(MachineFunction &function) {
  if (!function.getFunction().hasFnAttribute(Attribute::Naked))
    return;
  const TargetRegisterInfo &info = *function.getSubtarget().getRegisterInfo();
  for (MachineInstr &code : make_filter_range(function.front(), std::mem_fn(&MachineInstr::isInlineAsm)))
    for (MCPhysReg reg : seq<MCPhysReg>(1, info.getNumRegs()))
      if (StringRef name = info.getName(reg); name == "VCC" || name == "SCC")
        MachineInstrBuilder(function, code).addReg(reg, RegState::ImplicitDefine);
}

} // namespace ptx2amd::backend
