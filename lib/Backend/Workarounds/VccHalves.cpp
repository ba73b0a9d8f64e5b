// On gfx12 a scalar register that has just been written may need a wait before it is read. LLVM remembers one pending
// write for all of VCC, so a write of one half makes it forget that of the other. Short of registers, it keeps an
// ordinary value in the high half or in both, and this waits for both halves after each write of that. Where paths
// meet, a pending vector write hides a scalar one likewise, so this also waits for a scalar write that outlives its
// block.
#include "MachineCode.h"
#include "Workarounds.h"

#include <llvm/CodeGen/TargetRegisterInfo.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

constexpr unsigned scalarAndVccWrites = 0xff9c; ///< sa_sdst(0) and va_vcc(0)

/// The last write of VCC in the block, if it is a scalar one and a later block reads it.
const MachineInstr *scalarWriteForOthers(const MachineBasicBlock &block) {
  const TargetSubtargetInfo &target = block.getParent()->getSubtarget();
  auto isVcc = [&](MCRegister reg) { return StringRef(target.getRegisterInfo()->getName(reg)).starts_with("VCC"); };
  auto readsVcc = [&](const MachineBasicBlock *next) {
    return any_of(next->liveins(), [&](const auto &live) { return isVcc(live.PhysReg); });
  };
  if (any_of(block.successors(), readsVcc))
    for (const MachineInstr &write : reverse(block.instrs()))
      if (!write.isMetaInstruction() &&
          any_of(write.all_defs(), [&](const MachineOperand &result) { return isVcc(result.getReg()); }))
        return target.getInstrInfo()->getName(write.getOpcode()).starts_with("S_") ? &write : nullptr;
  return nullptr;
}

void waitForHiddenWrites(MachineFunction &function) {
  const TargetSubtargetInfo &target = function.getSubtarget();
  if (!target.getCPU().starts_with("gfx12"))
    return;
  auto coversHighHalf = [&](const MachineOperand &result) {
    StringRef name = target.getRegisterInfo()->getName(result.getReg());
    return !result.isImplicit() && (name == "VCC_HI" || name == "VCC");
  };
  const MCInstrDesc *wait = nullptr;
  for (MachineBasicBlock &block : function) {
    const MachineInstr *outliving = scalarWriteForOthers(block);
    for (MachineInstr &write : block.instrs())
      if (!write.isMetaInstruction() && !write.isTerminator() &&
          (&write == outliving || any_of(write.all_defs(), coversHighHalf))) {
        wait = wait ? wait : &instructionNamed(function, "S_WAITCNT_DEPCTR");
        BuildMI(block, getBundleEnd(write.getIterator()), write.getDebugLoc(), *wait).addImm(scalarAndVccWrites);
      }
  }
}

} // namespace

const Workaround vccHalves{
    .id = "vcc-halves",
    .cause = "On gfx12, a write of one half of VCC loses the wait for a write of the other",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/lit/Backend/vcc-halves.ll",
    .hooks = {before("amdgpu-wait-sgpr-hazards", waitForHiddenWrites)},
};

} // namespace ptx2amd::backend::workarounds
