// LLVM's analysis of live variables clears and searches two tables of all physical registers for every block, and
// AMDGPU has thousands of them. Before allocation a block names only a few, so this gives the same answers sooner.
#include "Lean.h"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/CodeGen/LiveRegUnits.h>
#include <llvm/CodeGen/LiveVariables.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// Sets the kill and dead flags of the physical registers that the allocator may use, and of the condition bit.
void flagPhysicalRegisters(MachineBasicBlock &block, LiveRegUnits &live) {
  const MachineRegisterInfo &registers = block.getParent()->getRegInfo();
  auto isTracked = [&](const MachineOperand &operand) {
    return operand.getReg().isPhysical() && !registers.isReserved(operand.getReg());
  };
  live.clear();
  for (const MachineBasicBlock *next : block.successors())
    for (const auto &input : next->liveins())
      live.addReg(input.PhysReg);
  for (MachineInstr &instruction : reverse(block)) {
    for (MachineOperand &result : make_filter_range(instruction.all_defs(), isTracked))
      result.setIsDead(live.available(result.getReg()));
    for (MachineOperand &result : make_filter_range(instruction.all_defs(), isTracked))
      live.removeReg(result.getReg());
    for (MachineOperand &input : make_filter_range(instruction.all_uses(), isTracked)) {
      input.setIsKill(input.readsReg() && live.available(input.getReg()));
      if (input.readsReg())
        live.addReg(input.getReg());
    }
  }
}

struct Liveness : LiveVariablesWrapperPass {
  bool runOnMachineFunction(MachineFunction &function) override {
    bindTo(function);
    std::vector<SmallVector<Register, 4>> phiInputs(function.getNumBlockIDs());
    for (const MachineBasicBlock &block : function)
      for (const MachineInstr &phi : block.phis())
        for (unsigned index = 1; index < phi.getNumOperands(); index += 2)
          if (phi.getOperand(index).readsReg())
            phiInputs[phi.getOperand(index + 1).getMBB()->getNumber()].push_back(phi.getOperand(index).getReg());

    const MachineRegisterInfo &registers = function.getRegInfo();
    LiveRegUnits live(*registers.getTargetRegisterInfo());
    for (MachineBasicBlock *block : depth_first(&function)) { // A definition comes before its uses.
      flagPhysicalRegisters(*block, live);
      for (MachineInstr &instruction : instructionsWithoutDebug(block->begin(), block->end()))
        visit(instruction);
      for (Register value : phiInputs[block->getNumber()])
        getLV().MarkVirtRegAliveInBlock(getLV().getVarInfo(value), registers.getVRegDef(value)->getParent(), block);
    }
    flagVirtualRegisters(registers);
    return false;
  }

  /// Only LLVM's own analysis can tell the result which function it is for. From a new entry it reaches nothing.
  void bindTo(MachineFunction &function) {
    MachineBasicBlock *entry = function.CreateMachineBasicBlock();
    function.push_front(entry);
    LiveVariablesWrapperPass::runOnMachineFunction(function);
    entry->eraseFromParent();
  }

  void visit(MachineInstr &instruction) {
    if (!instruction.isPHI())
      for (MachineOperand &input : instruction.all_uses())
        if (input.getReg().isVirtual()) {
          input.setIsKill(false);
          if (input.readsReg())
            getLV().HandleVirtRegUse(input.getReg(), instruction.getParent(), instruction);
        }
    for (const MachineOperand &result : instruction.all_defs())
      if (result.getReg().isVirtual())
        getLV().HandleVirtRegDef(result.getReg(), instruction);
  }

  void flagVirtualRegisters(const MachineRegisterInfo &registers) {
    for (unsigned index = 0; index < registers.getNumVirtRegs(); ++index) {
      Register value = Register::index2VirtReg(index);
      for (MachineInstr *last : getLV().getVarInfo(value).Kills)
        if (last == registers.getVRegDef(value))
          last->addRegisterDead(value, registers.getTargetRegisterInfo());
        else
          last->addRegisterKilled(value, registers.getTargetRegisterInfo());
    }
  }
};

} // namespace

Pass *createLiveness() { return new Liveness; }

} // namespace ptx2amd::backend
