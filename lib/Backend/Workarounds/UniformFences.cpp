// A fence of a value that is the same in all lanes wants a scalar register, even where only the vector unit can compute
// the value. A copy is moved to the right unit.
#include "MachineCode.h"
#include "Workarounds.h"

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

void turnFencesIntoCopies(MachineFunction &function) {
  for (MachineBasicBlock &block : function)
    for (MachineInstr &fence : block)
      if (fence.getOpcode() == TargetOpcode::ARITH_FENCE)
        turnIntoCopy(fence);
}

} // namespace

const Workaround uniformFences{
    .id = "uniform-fences",
    .cause = "An arithmetic fence, which only we insert, cannot be compiled for a uniform value",
    .origin = Origin::OurCode,
    .versions = {22, 22},
    .test = "test/random/reduced/fence-of-a-uniform-product.ptx gfx942",
    .hooks = {after("amdgpu-isel", turnFencesIntoCopies)},
};

} // namespace ptx2amd::backend::workarounds
