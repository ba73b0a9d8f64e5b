// The search for undefined parts of tuples overlooks a scalar with no value in a tuple of vector registers. The next
// pass drops that scalar, so a part is read that nothing writes, and later passes crash on its missing live range.
#include "MachineCode.h"
#include "Workarounds.h"

#include <llvm/CodeGen/DetectDeadLanes.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

bool hasGaps(const MachineInstr &inst) {
  return (inst.isRegSequence() || inst.isInsertSubreg()) &&
         any_of(inst.all_uses(), std::mem_fn(&MachineOperand::isUndef));
}

void markUndefinedParts(MachineFunction &function) {
  if (none_of(function, [](const MachineBasicBlock &block) { return any_of(block, hasGaps); }))
    return;
  const TargetRegisterInfo &classes = *function.getSubtarget().getRegisterInfo();
  DeadLaneDetector detector(&function.getRegInfo(), &classes);
  detector.computeSubRegisterLaneBitInfo();
  for (MachineBasicBlock &block : function) {
    for (MachineInstr &inst : block) {
      for (MachineOperand &use : inst.all_uses()) {
        if (!use.getSubReg() || !use.getReg().isVirtual())
          continue;
        LaneBitmask defined = detector.getVRegInfo(use.getReg().virtRegIndex()).DefinedLanes;
        if ((defined & classes.getSubRegIndexLaneMask(use.getSubReg())).none())
          use.setIsUndef();
      }
    }
  }
}

} // namespace

const Workaround undefinedParts{
    .id = "undefined-parts",
    .cause = "A read of a tuple's part that nothing writes is not marked as undefined, which crashes",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/lit/Backend/undefined-parts.ll",
    .hooks = {after("processimpdefs", markUndefinedParts)},
};

} // namespace ptx2amd::backend::workarounds
