// The coalescer gives one register to all values that phis and copies connect, and each step costs as much as that web
// is large. In a long function, a real move takes the place of a copy wherever a web of vector registers grows too
// large.
#include "MachineCode.h"
#include "Remedies.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/CodeGen/DetectDeadLanes.h>

#include <numeric>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// In phis.
size_t largestWeb() { return limit(32); }

class Webs {
public:
  explicit Webs(unsigned registers) : parents(registers), phis(registers) {
    std::iota(parents.begin(), parents.end(), 0);
  }

  void addPhi(Register value) { ++phis[rootOf(value)]; }

  /// False if the web would be too large. A value with no phi behind it always joins.
  bool join(Register a, Register b, size_t most = SIZE_MAX) {
    unsigned first = rootOf(a), second = rootOf(b);
    if (first == second)
      return true;
    if (phis[second] && phis[first] + phis[second] > most)
      return false;
    parents[first] = second;
    phis[second] += phis[first];
    return true;
  }

private:
  unsigned rootOf(Register value) {
    unsigned index = value.virtRegIndex();
    while (parents[index] != index)
      index = parents[index] = parents[parents[index]];
    return index;
  }

  std::vector<unsigned> parents, phis;
};

/// Whether many instructions use the value, or what it is a copy of.
bool isPopular(Register value, const MachineRegisterInfo &registers) {
  if (!registers.hasAtMostUserInstrs(value, largestWeb()))
    return true;
  const MachineInstr *source = registers.getVRegDef(value);
  return source && source->isFullCopy() && source->getOperand(1).getReg().isVirtual() &&
         isPopular(source->getOperand(1).getReg(), registers);
}

/// Adds moves of vector registers, alone or in pairs.
class Mover {
public:
  explicit Mover(MachineFunction &function)
      : registers(function.getRegInfo()), info(*function.getSubtarget().getInstrInfo()),
        classes(*registers.getTargetRegisterInfo()), move(instructionNamed(function, "V_MOV_B32_e32")),
        words(info.getRegClass(move, 0)), lanes(&registers, &classes) {
    lanes.computeSubRegisterLaneBitInfo();
    for (unsigned index = 1; index < classes.getNumSubRegIndices(); ++index)
      if (StringRef name = classes.getSubRegIndexName(index); name == "sub0" || name == "sub1")
        halves[name == "sub1"] = index;
  }

  bool isWord(const MachineOperand &value) const { return classFor(value) == words; }
  bool canMove(const MachineOperand &value) const { return classFor(value); }

  void moveBefore(MachineOperand &use, MachineBasicBlock &block, MachineBasicBlock::iterator place) {
    const TargetRegisterClass *kind = classFor(use);
    registers.constrainRegClass(use.getReg(), kind);
    auto moveWord = [&](unsigned half) {
      Register moved = registers.createVirtualRegister(words);
      BuildMI(block, place, DebugLoc(), move, moved)
          .addReg(use.getReg(), getUndefRegState(lacks(use.getReg(), half)), half);
      return moved;
    };
    if (kind == words)
      return use.setReg(moveWord(0));
    // The move of a pair would overwrite its own source where the two overlap.
    Register low = moveWord(halves[0]), high = moveWord(halves[1]), pair = registers.createVirtualRegister(kind);
    BuildMI(block, place, DebugLoc(), info.get(TargetOpcode::REG_SEQUENCE), pair)
        .addReg(low)
        .addImm(halves[0])
        .addReg(high)
        .addImm(halves[1]);
    use.setReg(pair);
  }

private:
  /// A half that nothing reads may have no definition.
  bool lacks(Register pair, unsigned half) const {
    return half && (lanes.getVRegInfo(pair.virtRegIndex()).DefinedLanes & classes.getSubRegIndexLaneMask(half)).none();
  }

  const TargetRegisterClass *classFor(const MachineOperand &value) const {
    if (value.isUndef() || value.getSubReg())
      return nullptr;
    const TargetRegisterClass *given = registers.getRegClass(value.getReg());
    if (classes.getRegSizeInBits(*given) == 64)
      return classes.getMatchingSuperRegClass(given, words, halves[0]);
    return given->hasSubClassEq(words) ? words : nullptr;
  }

  MachineRegisterInfo &registers;
  const TargetInstrInfo &info;
  const TargetRegisterInfo &classes;
  const MCInstrDesc &move;
  const TargetRegisterClass *words;
  DeadLaneDetector lanes;
  unsigned halves[2] = {};
};

} // namespace

bool isConstant(Register value, const MachineRegisterInfo &registers) {
  const MachineInstr *source = value.isVirtual() ? registers.getVRegDef(value) : nullptr;
  if (source && source->isFullCopy())
    return isConstant(source->getOperand(1).getReg(), registers);
  if (source && source->isRegSequence())
    return all_of(source->all_uses(), [&](const MachineOperand &part) { return isConstant(part.getReg(), registers); });
  return source && source->isMoveImmediate() && source->getOperand(1).isImm();
}

void cutPhiWebs(MachineFunction &function) {
  if (function.size() <= mostBlocks())
    return;
  MachineRegisterInfo &registers = function.getRegInfo();
  Mover mover(function);

  // A relay shares its source's register, and so would join the webs of all its groups.
  for (MachineBasicBlock &block : function)
    for (MachineInstr &relay : block)
      if (relay.getOpcode() == TargetOpcode::ARITH_FENCE) {
        turnIntoCopy(relay);
        if (mover.canMove(relay.getOperand(1)))
          mover.moveBefore(relay.getOperand(1), block, relay);
      }

  // A 32-bit multiply-add takes its addend as the low half of a pair. Each such pair would join the addend's web.
  for (MachineBasicBlock &block : function)
    for (MachineInstr &pair : block)
      if (pair.isRegSequence() && pair.getNumOperands() == 5 && pair.getOperand(3).isUndef() &&
          mover.isWord(pair.getOperand(1)) && isPopular(pair.getOperand(1).getReg(), registers))
        mover.moveBefore(pair.getOperand(1), block, pair);

  // The coalescer makes a constant again where it is needed, so the zero that starts many sums does not connect them.
  Webs webs(registers.getNumVirtRegs());
  for (MachineBasicBlock &block : function)
    for (MachineInstr &copy : block)
      if (copy.isFullCopy() && copy.getOperand(0).getReg().isVirtual() && copy.getOperand(1).getReg().isVirtual() &&
          !isConstant(copy.getOperand(1).getReg(), registers))
        webs.join(copy.getOperand(0).getReg(), copy.getOperand(1).getReg());

  for (MachineBasicBlock *block : ReversePostOrderTraversal(&function)) {
    for (MachineInstr &phi : block->phis()) {
      if (!mover.canMove(phi.getOperand(0)))
        continue;
      Register result = phi.getOperand(0).getReg();
      webs.addPhi(result);
      for (unsigned index = 1; index < phi.getNumOperands(); index += 2) {
        MachineOperand &input = phi.getOperand(index);
        if (!mover.canMove(input) || isConstant(input.getReg(), registers) ||
            webs.join(result, input.getReg(), largestWeb()))
          continue;
        MachineBasicBlock &from = *phi.getOperand(index + 1).getMBB();
        mover.moveBefore(input, from, from.getFirstTerminator());
      }
    }
  }
}

} // namespace ptx2amd::backend
