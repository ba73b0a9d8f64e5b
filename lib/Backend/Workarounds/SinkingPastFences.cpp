// Machine sinking moves a load out of its block unless a store follows it there. A fence does not count as one, so a
// load between two barriers can end up after the second. While that pass runs, each fence has a stand-in that does.
#include "MachineCode.h"
#include "Workarounds.h"

#include <llvm/IR/InlineAsm.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

/// Its address tells the stand-ins from other assembly.
constexpr char noText[] = "";

void addStandIns(MachineFunction &function) {
  const TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
  for (MachineBasicBlock &block : function)
    for (MachineInstr &fence : block)
      if (fence.hasUnmodeledSideEffects() && info.getName(fence.getOpcode()) == "ATOMIC_FENCE")
        BuildMI(block, fence, DebugLoc(), info.get(TargetOpcode::INLINEASM))
            .addExternalSymbol(noText)
            .addImm(InlineAsm::Extra_HasSideEffects | InlineAsm::Extra_MayStore);
}

void removeStandIns(MachineFunction &function) {
  for (MachineBasicBlock &block : function)
    for (MachineInstr &inst : make_early_inc_range(block))
      if (inst.isInlineAsm() && inst.getOperand(InlineAsm::MIOp_AsmString).getSymbolName() == noText)
        inst.eraseFromParent();
}

} // namespace

const Workaround sinkingPastFences{
    .id = "sinking-past-fences",
    .cause = "A load is moved to a later block past the fences of a barrier in its own",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/lit/Backend/sinking-past-fences.ll",
    .hooks = {before("machine-sink", addStandIns), after("machine-sink", removeStandIns)},
    .lowestLevel = 1,
};

} // namespace ptx2amd::backend::workarounds
