// Writing one register of a tuple can declare the others undefined. If that happens in several blocks, computing the
// tuple's liveness afresh, as the pass that forms memory clauses does, can lose a part that is still needed.
#include "Hiding.h"
#include "MachineCode.h"
#include "Workarounds.h"

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

bool restartsTupleInSeveralBlocks(const MachineFunction &function) {
  const MachineRegisterInfo &registers = function.getRegInfo();
  for (const MachineBasicBlock &block : function)
    for (const MachineInstr &inst : block)
      for (const MachineOperand &start : inst.all_defs())
        if (start.isUndef() && start.getSubReg() &&
            any_of(registers.def_operands(start.getReg()), [&](const MachineOperand &other) {
              return !other.readsReg() && other.getParent()->getParent() != &block;
            }))
          return true;
  return false;
}

void skipIfTuplesRestart(MachineFunction &function) {
  if (restartsTupleInSeveralBlocks(function))
    skipOptionalPasses(function.getFunction());
}

} // namespace

const Workaround tupleLiveness{
    .id = "tuple-liveness",
    .cause = "Forming memory clauses loses the liveness of part of a register tuple",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/part-of-a-tuple-in-a-loop.ptx gfx942",
    .hooks = {before("si-form-memory-clauses", skipIfTuplesRestart),
              after("si-form-memory-clauses", resumeMachinePasses)},
    .lowestLevel = 2,
};

} // namespace ptx2amd::backend::workarounds
