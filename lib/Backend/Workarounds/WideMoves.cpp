// A copy of a 64-bit constant can be folded into a scalar move, whose encoding has room for only 32 bits. Such
// copies come from the arithmetic fences that we insert, and from the expansion of integers wider than 64 bits.
#include "MachineCode.h"
#include "Workarounds.h"

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

/// A negative number beyond these would be a literal, which the move extends with zeros.
bool isInline(int64_t constant) { return constant >= -16 && constant < 0; }

void repairWideMoves(MachineFunction &function) {
  const MCInstrDesc *inHalves = nullptr;
  const TargetInstrInfo &info = *function.getSubtarget().getInstrInfo();
  for (MachineBasicBlock &block : function)
    for (MachineInstr &move : block)
      if (info.getName(move.getOpcode()) == "S_MOV_B64" && move.getOperand(1).isImm() &&
          !isUInt<32>(move.getOperand(1).getImm()) && !isInline(move.getOperand(1).getImm())) {
        inHalves = inHalves ? inHalves : &instructionNamed(function, "S_MOV_B64_IMM_PSEUDO");
        move.setDesc(*inHalves);
      }
}

} // namespace

const Workaround wideMoves{
    .id = "wide-moves",
    .cause = "A copy of a 64-bit constant becomes a move that cannot encode it",
    .origin = Origin::OurCode,
    .versions = {22, 22},
    .test = "test/random/reduced/wide-moves.ptx gfx942",
    .hooks = {after("prologepilog", repairWideMoves)},
};

} // namespace ptx2amd::backend::workarounds
