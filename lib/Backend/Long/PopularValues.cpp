// Many passes go through all uses of a register each time that they change one. Where a register has very many,
// as in the cases of a long switch, each group of them gets a relay: a copy that no pass sees through.
#include "MachineCode.h"
#include "Remedies.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/CodeGen/MachineDominators.h>

#include <list>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In uses.
size_t largestGroup() { return limit(64); }
size_t mostUses() { return 4 * largestGroup(); }

bool needsRelays(Register value, const MachineRegisterInfo &registers, ArrayRef<StringRef> kinds) {
  if (registers.hasAtMostUserInstrs(value, mostUses()) || !registers.hasOneDef(value))
    return false;
  StringRef kind = registers.getTargetRegisterInfo()->getRegClassName(registers.getRegClass(value));
  return any_of(kinds, [&](StringRef start) { return kind.starts_with(start); }) && !isConstant(value, registers) &&
         !registers.getVRegDef(value)->isImplicitDef();
}

MachineBasicBlock *placeOf(MachineOperand &use) {
  MachineInstr &user = *use.getParent();
  return user.isPHI() ? user.getOperand(use.getOperandNo() + 1).getMBB() : user.getParent();
}

/// A copy stands at the end of the lowest block that dominates a whole group.
void relay(Register value, MachineFunction &function, ArrayRef<MachineDomTreeNode *> upwards) {
  MachineRegisterInfo &registers = function.getRegInfo();
  const MCInstrDesc &fence = function.getSubtarget().getInstrInfo()->get(TargetOpcode::ARITH_FENCE);
  std::vector<std::list<MachineOperand *>> within(function.getNumBlockIDs()), below(within.size());
  registers.clearKillFlags(value);
  for (MachineOperand &use : registers.use_nodbg_operands(value))
    within[placeOf(use)->getNumber()].push_back(&use);
  for (const MachineDomTreeNode *node : upwards) {
    MachineBasicBlock &block = *node->getBlock();
    if (&block == registers.getVRegDef(value)->getParent())
      return;
    std::list<MachineOperand *> &group = below[block.getNumber()];
    if (group.size() >= largestGroup()) {
      Register copy = registers.cloneVirtualRegister(value);
      for (MachineOperand *use : group)
        use->setReg(copy);
      group = {&BuildMI(block, block.getFirstTerminator(), DebugLoc(), fence, copy).addReg(value)->getOperand(1)};
    }
    group.splice(group.end(), within[block.getNumber()]);
    if (node->getIDom()) {
      std::list<MachineOperand *> &above = below[node->getIDom()->getBlock()->getNumber()];
      above.splice(above.end(), group);
    }
  }
}

void relayAll(MachineFunction &function, ArrayRef<StringRef> kinds) {
  if (function.size() <= mostRegions())
    return;
  MachineDominatorTree dominators(function);
  auto upwards = to_vector(post_order(dominators.getRootNode()));
  for (unsigned index : seq(function.getRegInfo().getNumVirtRegs()))
    if (Register value = Register::index2VirtReg(index); needsRelays(value, function.getRegInfo(), kinds))
      relay(value, function, upwards);
}

} // namespace

void relayPopularVectors(MachineFunction &function) { relayAll(function, {"VGPR_32", "VReg_64", "AV_32", "AV_64"}); }

/// Only once it is settled which values stay scalar.
void relayPopularScalars(MachineFunction &function) { relayAll(function, {"SReg_32", "SReg_64"}); }

} // namespace ptx2amd::backend
