#include "Module.h"

#include "MemoryMap.h"
#include "Recompile.h"
#include "ptx2amd/Base/ABI/Cluster.h"
#include "ptx2amd/Base/ABI/Services.h"

#include <algorithm>

using namespace ptx2amd;
using namespace ptx2amd::runtime;

namespace {

/// For a kernel whose overflow variants were compiled ahead of time.
constexpr uint32_t maxSharedInGlobal = 1 << 20;

/// Copies the code object that suits the device best.
std::vector<std::byte> selectCodeObject(Bytes image, const ptx2amd_device_info &device) {
  std::vector<object::BundleMember> members;
  if (object::isBundle(image)) {
    members = object::readBundle(image);
  } else {
    object::CodeObject only = object::readCodeObject(image);
    members.push_back({only.target, only.bytes});
  }
  auto score = [&](const object::BundleMember &member) { return object::suitability(member.target, device.target); };
  auto best = std::ranges::max_element(members, {}, score);
  if (best != members.end() && score(*best))
    return {best->bytes.begin(), best->bytes.end()};

  std::string targets;
  for (const object::BundleMember &member : members)
    targets += (targets.empty() ? "" : ", ") + member.target;
  throw Error(PTX2AMD_WRONG_TARGET, "the code is for ", targets.empty() ? "no AMD GPU" : targets, ", but ",
              device.selector, " is a ", device.target, "; compile it with --arch ", device.target);
}

} // namespace

ptx2amd_kernel_s::ptx2amd_kernel_s(ptx2amd_module_s &module, const abi::Kernel &description)
    : module(module), description(description) {
  for (const abi::Variant &variant : description.variants) {
    const object::Entry *entry = module.findEntry(variant.entry);
    if (!entry)
      throw object::FormatError("its metadata lacks the entry '" + variant.entry + "'");
    const object::Entry *guard = module.findEntry(concat(entry->name, abi::guardSuffix));
    variants.push_back({&variant, module.program->function(*entry), module.program->function(guard ? *guard : *entry)});
  }
  for (const abi::Param &param : description.params)
    params.push_back({param.offset, param.size});

  info = {.name = description.name.c_str(),
          .refusal = description.refusal.empty() ? nullptr : description.refusal.c_str(),
          .params = params.data(),
          .param_count = uint32_t(params.size()),
          .param_bytes = description.paramBytes,
          .has_code = !variants.empty(),
          .static_shared_bytes = description.staticShared,
          .max_threads = description.maxThreads,
          .ptx_version = description.ptxVersion,
          .sm = description.sm,
          .width_unit = variants.empty() ? 1 : variants.back().description->widthUnit,
          .device_runtime = description.deviceRuntime};
  std::ranges::copy(description.requiredBlock, info.required_block);
  const abi::Clusters &clusters = description.clusters;
  std::ranges::copy(clusters.required, info.required_cluster);
  info.max_cluster_blocks = std::min(clusters.maxBlocks ? clusters.maxBlocks : UINT32_MAX, abi::maxClusterBlocks);
  info.needs_cluster = clusters.mustBeExplicit;
  info.lock_step_width = variants.empty() ? 1 : variants.front().description->widthUnit;
  if (variants.empty())
    return;
  const Variant *largest =
      variantFor(std::min(info.max_threads, variants.back().description->maxThreads), info.width_unit, 0);
  const object::Entry &general = *largest->function.entry;
  info.registers = general.vgprs;
  info.local_bytes = general.scratchBytes;
  info.max_dynamic_shared_bytes = sharedLimit(*largest);
}

uint32_t ptx2amd_kernel_s::sharedLimit(const Variant &general) const {
  auto left = [](uint32_t limit, uint32_t taken) { return limit - std::min(limit, taken); };
  if (std::ranges::any_of(description.variants, &abi::Variant::takesGlobalShared))
    return maxSharedInGlobal;
  if (general.description->ignoresDynamicShared || !module.object.launchInfo.source.empty())
    return left(abi::maxSharedBytes, description.staticShared);
  return left(module.device.backend.info.shared_bytes_per_block, general.function.entry->ldsBytes);
}

uint32_t ptx2amd_kernel_s::Variant::dynamicLdsBytes(uint32_t sharedBytes, const ptx2amd_device_info &device) const {
  uint32_t room = device.shared_bytes_per_block - std::min(device.shared_bytes_per_block, function.entry->ldsBytes);
  return description->takesGlobalShared() ? 0 : std::min(sharedBytes, room);
}

const ptx2amd_kernel_s &ptx2amd_kernel_s::withOverflow() const {
  std::lock_guard lock(compileMutex);
  if (!overflow)
    overflow = compileAgain(*this, Need::Overflow);
  return *overflow->kernelsByName.at(description.name);
}

const ptx2amd_kernel_s &ptx2amd_kernel_s::withClusters() const {
  std::lock_guard lock(compileMutex);
  if (!clustered)
    clustered = compileAgain(*this, Need::Clusters);
  return *clustered->kernelsByName.at(description.name);
}

void ptx2amd_kernel_s::requireCode() const {
  if (info.refusal)
    throw Error(PTX2AMD_NO_CODE, "the kernel '", info.name, "' was refused: ", info.refusal);
  if (variants.empty())
    throw Error(PTX2AMD_NO_CODE, "the kernel '", info.name, "' was left out of this code object");
}

const ptx2amd_kernel_s::Variant *ptx2amd_kernel_s::variantFor(uint32_t threads, uint32_t width,
                                                              uint32_t dynamicSharedBytes) const {
  auto first = [&](bool inGlobal) {
    auto found = std::ranges::find_if(variants, [&](const Variant &variant) {
      return threads <= std::min(variant.description->maxThreads, info.max_threads) &&
             width % variant.description->widthUnit == 0 && variant.description->takesGlobalShared() == inGlobal;
    });
    return found == variants.end() ? nullptr : &*found;
  };
  const Variant *inLds = first(false), *inGlobal = first(true);
  uint32_t limit = module.device.backend.info.shared_bytes_per_block;
  bool fits = inLds && uint64_t(inLds->function.entry->ldsBytes) + dynamicSharedBytes <= limit;
  return fits || !inGlobal ? inLds : inGlobal;
}

ptx2amd_module_s::ptx2amd_module_s(Device &device, Bytes image, const Resolver &resolve)
    : device(device), elf(selectCodeObject(image, device.backend.info)), object(object::readCodeObject(elf)),
      program(device.backend.load(object)) {
  for (const object::Entry &entry : object.entries)
    entriesByName[entry.name] = &entry;
  for (const abi::Kernel &kernel : object.launchInfo.kernels)
    kernels.push_back(kernelsByName[kernel.name] = &kernelStorage.emplace_back(*this, kernel));
  placeVariables(resolve);
  fillSlots(resolve);
}

const object::Entry *ptx2amd_module_s::findEntry(std::string_view name) const {
  auto found = entriesByName.find(name);
  return found == entriesByName.end() ? nullptr : found->second;
}

void ptx2amd_module_s::placeVariables(const Resolver &resolve) {
  for (const abi::Variable &variable : object.launchInfo.variables) {
    void *address = variable.managed ? placeManaged(variable, resolve) : program->variable(variable.name);
    variables.push_back({variable.name.c_str(), address, variable.size, variable.constant, variable.managed});
    if (!variable.managed) {
      mappedVariables.emplace_back(address);
      MemoryMap::instance().add(address, address, variable.size, &device);
    }
  }
  for (const ptx2amd_variable &variable : variables)
    variablesByName[variable.name] = &variable;
}

void *ptx2amd_module_s::placeManaged(const abi::Variable &variable, const Resolver &resolve) {
  if (void *existing = resolve(variable.name.c_str()))
    return existing;
  void *memory = device.backend.allocate(PTX2AMD_MEMORY_MANAGED, std::max<size_t>(variable.size, 1));
  managedMemory.emplace_back(memory, Release{&device.backend});
  MemoryMap::instance().add(memory, memory, std::max<size_t>(variable.size, 1), nullptr);
  if (variable.size)
    device.ownQueue().copyNow(memory, program->variable(variable.name), variable.size);
  return memory;
}

void *ptx2amd_module_s::addressOf(std::string_view name) const {
  if (auto own = variablesByName.find(name); own != variablesByName.end())
    return own->second->address;
  auto found = imported.find(name);
  return found == imported.end() ? nullptr : found->second;
}

void ptx2amd_module_s::fillSlots(const Resolver &resolve) {
  auto fill = [this](const std::string &slot, void *address) {
    device.ownQueue().copyNow(program->variable(slot), &address, sizeof address);
  };
  for (const std::string &name : object.launchInfo.imports) {
    void *address = addressOf(name);
    if (!address)
      address = imported[name] = resolve(name.c_str());
    if (!address)
      throw Error(PTX2AMD_NOT_FOUND, "the code object imports the variable '", name, "', and nothing provides it");
    fill(concat(abi::importPrefix, name), address);
  }
  for (auto [slot, address] : device.services().serve(object.dataSymbols))
    fill(slot, address);
  if (std::ranges::count(object.dataSymbols, abi::atomicPromiseSymbol))
    promiseOnDevice = program->variable(abi::atomicPromiseSymbol);
}

// A kernel that is running already may see either promise. Both hold for all the memory that it can reach.
void ptx2amd_module_s::renewAtomicPromise() {
  if (!promiseOnDevice)
    return;
  std::lock_guard lock(promiseMutex);
  abi::AtomicPromise current = MemoryMap::instance().promiseFor(device);
  if (current != promise)
    device.ownQueue().copyNow(promiseOnDevice, &current, sizeof current);
  promise = current;
}

void ptx2amd_module_s::Unmap::operator()(void *variable) const noexcept { MemoryMap::instance().remove(variable); }

void ptx2amd_module_s::Release::operator()(void *memory) const noexcept {
  try {
    MemoryMap::instance().remove(memory);
    backend->release(memory);
  } catch (const Error &) { // A device that is lost cannot free, and there is nobody left to tell.
  }
}
