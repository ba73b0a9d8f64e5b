// Two passes that follow selection leave an operand in a class of registers that its instruction does not take. A lane
// mask takes the wider class of a phi that it replaces. A scalar fma of halves that moves to the vector unit keeps a
// scalar addend, though that is also its result. Every later pass trusts the classes.
#include "MachineCode.h"
#include "Workarounds.h"

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

void fitOperands(MachineFunction &function) {
  const TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
  MachineRegisterInfo &registers = function.getRegInfo();
  for (MachineBasicBlock &block : function) {
    for (MachineInstr &inst : block) {
      for (MachineOperand &use : inst.explicit_uses()) {
        if (!use.isReg() || !use.isUse() || !use.getReg().isVirtual() || use.getSubReg())
          continue;
        const TargetRegisterClass *wanted = info.getRegClass(inst.getDesc(), use.getOperandNo());
        if (!wanted || registers.constrainRegClass(use.getReg(), wanted) || !use.isTied())
          continue;
        Register copy = registers.createVirtualRegister(wanted);
        BuildMI(block, inst, inst.getDebugLoc(), info.get(TargetOpcode::COPY), copy).addReg(use.getReg());
        use.setReg(copy);
      }
    }
  }
}

} // namespace

const Workaround operandClasses{
    .id = "operand-classes",
    .cause = "A lane mask, or the addend of an fma of halves, is left in the wrong class of registers",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/half-fma-with-a-uniform-addend.ptx gfx1200",
    .hooks = {after("finalize-isel", fitOperands)},
};

} // namespace ptx2amd::backend::workarounds
