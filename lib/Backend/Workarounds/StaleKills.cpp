// Folding and hoisting give a register more uses, and leave an earlier one marked as its last. The marks are optional
// until liveness is computed, so they are dropped after the passes that set them.
#include "MachineCode.h"
#include "Workarounds.h"

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

void dropKills(MachineFunction &function) {
  for (MachineBasicBlock &block : function)
    for (MachineInstr &inst : block)
      for (MachineOperand &use : inst.all_uses())
        if (use.getReg().isVirtual())
          use.setIsKill(false);
}

} // namespace

const Workaround staleKills{
    .id = "stale-kills",
    .cause = "Folding or hoisting leaves a use of a register marked as its last, though others follow",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/selected-extreme.ptx gfx1200 --llvm-option=-verify-machineinstrs",
    .hooks = {after("finalize-isel", dropKills), after("si-fold-operands", dropKills),
              after("si-load-store-opt", dropKills)},
};

} // namespace ptx2amd::backend::workarounds
