// Where a scalar |a - b| has to move to the vector unit, its subtraction gets the short encoding, in which b cannot be
// a scalar register. LLVM leaves it one, and only sometimes swaps the operands later.
#include "MachineCode.h"
#include "Workarounds.h"

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

void copyScalarSubtrahends(MachineFunction &function) {
  MachineRegisterInfo &registers = function.getRegInfo();
  const TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
  for (MachineBasicBlock &block : function)
    for (MachineInstr &difference : block) {
      if (difference.getDesc().getNumOperands() != 3 || info.getName(difference.getOpcode()) != "V_SUB_U32_e32")
        continue;
      MachineOperand &subtrahend = difference.getOperand(2);
      const TargetRegisterClass *vectors = info.getRegClass(difference.getDesc(), 2);
      if (subtrahend.getSubReg() || vectors->hasSubClassEq(registers.getRegClass(subtrahend.getReg())))
        continue;
      Register copy = registers.createVirtualRegister(vectors);
      BuildMI(block, difference, difference.getDebugLoc(), info.get(TargetOpcode::COPY), copy)
          .addReg(subtrahend.getReg());
      subtrahend.setReg(copy);
    }
}

} // namespace

const Workaround absoluteDifference{
    .id = "absolute-difference",
    .cause = "An absolute difference that moves to the vector unit keeps an operand that it cannot encode",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/absolute-difference.ptx gfx1100",
    .hooks = {after("si-fix-sgpr-copies", copyScalarSubtrahends)},
};

} // namespace ptx2amd::backend::workarounds
