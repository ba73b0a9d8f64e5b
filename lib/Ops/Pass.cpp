#include "ptx2amd/Ops/Pass.h"

#include <llvm/IR/Function.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace ptx2amd {

bool isKernel(const Function &function) {
  return function.getCallingConv() == CallingConv::AMDGPU_KERNEL && !function.isDeclaration();
}

StringRef ptxNameOf(const Function &entry) {
  Attribute original = entry.getFnAttribute(variantOfAttribute);
  return original.isValid() ? original.getValueAsString() : entry.getName();
}

Function *cloneVariant(Function &kernel, StringRef suffix) {
  ValueToValueMapTy map;
  Function *copy = CloneFunction(&kernel, map);
  copy->setName(kernel.getName() + "." + suffix);
  if (!copy->hasFnAttribute(variantOfAttribute))
    copy->addFnAttr(variantOfAttribute, kernel.getName());
  return copy;
}

unsigned maxWorkGroupSize(const Function &kernel) {
  unsigned size = 1024;
  kernel.getFnAttribute("amdgpu-flat-work-group-size").getValueAsString().split(',').second.getAsInteger(10, size);
  return size;
}

void requireBlock(Function &kernel, const std::array<uint32_t, 3> &shape) {
  std::string threads = std::to_string(shape[0] * shape[1] * shape[2]);
  kernel.addFnAttr("amdgpu-flat-work-group-size", threads + "," + threads);
  SmallVector<Metadata *, 3> sizes;
  for (uint32_t size : shape)
    sizes.push_back(ConstantAsMetadata::get(ConstantInt::get(Type::getInt32Ty(kernel.getContext()), size)));
  kernel.setMetadata("reqd_work_group_size", MDNode::get(kernel.getContext(), sizes));
}

unsigned rowUnitOf(const Function &kernel) {
  return 1u << countr_zero(kernel.getFnAttributeAsParsedInteger(rowUnitAttribute, 1));
}

unsigned registersAllowed(unsigned threads, const Target &target) {
  constexpr unsigned simds = 4;
  return target.vgprsPerSimd / divideCeil(threads, simds * target.waveSize());
}

} // namespace ptx2amd
