#include "ptx2amd/Backend/Variants.h"
#include "Long/LongFunctions.h"
#include "ptx2amd/Backend/CodeObject.h"
#include "ptx2amd/Backend/Split.h"
#include "ptx2amd/Lower/Overflow.h"
#include "ptx2amd/Ops/Pass.h"

#include <llvm/IR/DiagnosticHandler.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

/// A shorter kernel has too few values to run out of registers, and is spared the snapshot.
constexpr unsigned minimumSpillingSize = 100;
/// A kernel that wants this many times the registers of any variant would spill nearly as much there.
constexpr unsigned hopelessFactor = 4;
/// A kernel with this many instructions for each spill is not worth compiling again.
constexpr unsigned instructionsPerSpill = 2500;

/// The work-group sizes at which a wave's share of the registers grows, largest first.
ArrayRef<unsigned> smallerSizes(const Target &target) {
  static constexpr unsigned sizes[] = {512, 256};
  return ArrayRef(sizes).take_front(target.generation == Generation::Gfx9 ? 2 : 1);
}

unsigned maxThreads(const Function &kernel) {
  return kernel.getFnAttributeAsParsedInteger(maxThreadsAttribute, maxWorkGroupSize(kernel));
}

bool canShrinkTo(const Function &kernel, unsigned size) {
  return isKernel(kernel) && maxWorkGroupSize(kernel) > size && !kernel.hasMetadata("reqd_work_group_size") &&
         kernel.getFnAttribute("amdgpu-flat-work-group-size").getValueAsString().split(',').first.size() <= 1 &&
         kernel.getInstructionCount() >= minimumSpillingSize;
}

void shrink(Function &kernel, unsigned size) {
  unsigned threads = maxThreads(kernel) * size / maxWorkGroupSize(kernel);
  kernel.addFnAttr(variantOfAttribute, ptxNameOf(kernel).str());
  kernel.addFnAttr(maxThreadsAttribute, std::to_string(threads));
  kernel.addFnAttr("amdgpu-flat-work-group-size", "1," + std::to_string(size));
  kernel.setName(kernel.getName() + ".max" + Twine(threads));
}

EmittedObject emit(Module &module, Machine &machine) {
  EmittedObject object;
  for (const Function &kernel : make_filter_range(module, isKernel)) {
    std::string mapping = kernel.getFnAttribute(mappingAttribute).getValueAsString().str();
    auto globalShared = static_cast<uint32_t>(kernel.getFnAttributeAsParsedInteger(globalSharedAttribute));
    object.variants.emplace_back(ptxNameOf(kernel),
                                 abi::Variant{kernel.getName().str(), maxThreads(kernel), mapping, globalShared,
                                              kernel.hasFnAttribute(globalSharedAttribute),
                                              kernel.hasFnAttribute(lower::ignoresDynamicSharedAttribute),
                                              uint32_t(kernel.getFnAttributeAsParsedInteger(rowUnitAttribute, 1))});
  }
  object.bytes = machine.emitObject(module);
  return object;
}

/// The vector registers that an entry of the object would take if it kept none in scratch memory; 0 if it keeps no more
/// than `harmless` there.
uint64_t registersWanted(const EmittedObject &object, const Function &entry, uint64_t harmless) {
  uint64_t stored = entry.getFnAttributeAsParsedInteger(storedWordsAttribute);
  msgpack::Document metadata;
  readAmdMetadata(object.bytes, metadata);
  for (msgpack::DocNode &node : metadata.getRoot().getMap()["amdhsa.kernels"].getArray())
    if (msgpack::MapDocNode &kernel = node.getMap(); kernel[".name"].getString() == entry.getName())
      if (uint64_t spilled = kernel[".vgpr_spill_count"].getUInt() + stored; spilled > harmless)
        return kernel[".vgpr_count"].getUInt() + spilled;
  return 0;
}

} // namespace

std::vector<EmittedObject> emitWithVariants(Module &module, Machine &machine) {
  ArrayRef<unsigned> sizes = smallerSizes(machine.target);
  std::vector<std::pair<std::string, unsigned>> candidates; // With their lengths.
  for (const Function &kernel : module)
    if (canShrinkTo(kernel, sizes.back()))
      candidates.emplace_back(kernel.getName(), kernel.getInstructionCount());
  std::optional<Snapshot> optimized;
  if (!candidates.empty())
    optimized.emplace(module);

  std::vector<EmittedObject> objects = {emit(module, machine)};
  if (module.getContext().getDiagHandlerPtr()->HasErrors)
    return objects;
  for (const auto &[name, length] : candidates) {
    uint64_t wanted = registersWanted(objects.front(), *module.getFunction(name), length / instructionsPerSpill);
    if (!wanted || wanted > hopelessFactor * registersAllowed(sizes.back(), machine.target))
      continue;
    std::unique_ptr<Module> copy = optimized->load({{name}}, module.getContext());
    Function &kernel = *copy->getFunction(name);
    const unsigned *enough = find_if(sizes, [&](unsigned size) {
      return canShrinkTo(kernel, size) && wanted <= registersAllowed(size, machine.target);
    });
    shrink(kernel, enough == sizes.end() ? sizes.back() : *enough);
    objects.push_back(emit(*copy, machine));
  }
  return objects;
}

} // namespace ptx2amd::backend
