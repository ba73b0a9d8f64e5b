// Folding gives a register more uses, and leaves an earlier one marked as its last. Liveness is computed afresh before
// allocation, but the passes until then may believe the mark. It is optional, so it is kept only on a sole use.
#include "MachineCode.h"
#include "Workarounds.h"

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

void dropDoubtfulKills(MachineFunction &function) {
  const MachineRegisterInfo &registers = function.getRegInfo();
  for (MachineBasicBlock &block : function) {
    for (MachineInstr &inst : block) {
      for (MachineOperand &use : inst.all_uses()) {
        if (!use.isKill() || !use.getReg().isVirtual())
          continue;
        const MachineInstr *definition = registers.getVRegDef(use.getReg());
        use.setIsKill(definition && definition->getParent() == &block && registers.hasOneNonDBGUse(use.getReg()));
      }
    }
  }
}

} // namespace

const Workaround staleKills{
    .id = "stale-kills",
    .cause = "Folding leaves a use of a register marked as its last, though others follow",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/selected-extreme.ptx gfx1200 --llvm-option=-verify-machineinstrs",
    .hooks = {after("peephole-opt", dropDoubtfulKills), after("si-fold-operands", dropDoubtfulKills)},
};

} // namespace ptx2amd::backend::workarounds
