#include "ptx2amd/Ops/TensorOps.h"
#include "ptx2amd/Optimize/Passes.h"

#include <llvm/IR/Module.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::optimize {

/// The back end gives shared arrays this alignment anyway, but too late for neighbouring accesses to be merged.
void alignSharedArrays(Module &module, const PassContext &) {
  constexpr Align widestAccess = Align::Constant<16>();
  // On NVIDIA's GPUs shared memory starts where the swizzles' patterns do, and Triton relies on that without saying so.
  constexpr Align pattern = Align::Constant<1024>();
  bool swizzles =
      !ops::callsOf(module, ops::Op::MatrixTile).empty() ||
      any_of(ops::callsOf(module, ops::Op::TensorCopy), [](CallInst *copy) { return tensor::hasMap(*copy); });
  for (GlobalVariable &variable : module.globals()) {
    if (variable.getAddressSpace() != AMDGPUAS::LOCAL_ADDRESS)
      continue;
    uint64_t bytes = module.getDataLayout().getTypeAllocSize(variable.getValueType());
    if (bytes >= widestAccess.value() || variable.isDeclaration())
      variable.setAlignment(std::max(variable.getAlign().valueOrOne(), widestAccess));
    if (swizzles && isAligned(pattern, bytes))
      variable.setAlignment(std::max(variable.getAlign().valueOrOne(), pattern));
  }
}

} // namespace ptx2amd::optimize
