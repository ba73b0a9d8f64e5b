#include "ReadAhead.h"

#include "Units.h"

#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

bool readsLds(const Instruction &inst) {
  return isa<LoadInst>(inst) && getLoadStoreAddressSpace(&inst) == AMDGPUAS::LOCAL_ADDRESS;
}

/// Moves the reads between the starts of two runs, and their addresses, ahead of the first.
void hoistReads(Instruction &run, Instruction &next) {
  SmallPtrSet<const Value *, 32> needed;
  SmallVector<Instruction *> moving;
  for (Instruction &inst : reverse(make_range(run.getIterator(), next.getIterator()))) {
    if (!readsLds(inst) && !needed.contains(&inst))
      continue;
    if (isUnitInstruction(inst))
      return;
    needed.insert_range(inst.operand_values());
    moving.push_back(&inst);
  }
  for (Instruction *inst : reverse(moving))
    inst->moveBefore(run.getIterator());
}

void keepReadsAbove(Instruction &run) {
  constexpr unsigned arithmeticMayCross = 0b110;
  IRBuilder<> b(&run);
  b.CreateIntrinsic(Intrinsic::amdgcn_sched_barrier, {b.getInt32(arithmeticMayCross)});
}

} // namespace

void readAhead(BasicBlock &block) {
  SmallVector<std::pair<Instruction *, Instruction *>> neighbours;
  Instruction *run = nullptr;
  bool hasRead = false;
  for (Instruction &inst : block) {
    if (inst.mayWriteToMemory())
      run = nullptr;
    hasRead |= readsLds(inst);
    if (!isUnitInstruction(inst) || !std::exchange(hasRead, false))
      continue;
    if (run)
      neighbours.emplace_back(run, &inst);
    run = &inst;
  }
  for (auto [first, second] : neighbours) {
    hoistReads(*first, *second);
    keepReadsAbove(*first);
  }
}

} // namespace ptx2amd::matrix
