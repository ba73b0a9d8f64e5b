// Answers beforehand all that a kernel can ask of the device runtime.
#include "Api/Statuses.h"
#include "DeviceRuntime.h"
#include "Module.h"

#include <algorithm>
#include <cstdio>
#include <ranges>
#include <utility>

namespace ptx2amd::cuda {
namespace {

constexpr uint32_t warpSize = 32;
static_assert(abi::Facts::attributeCount == CU_DEVICE_ATTRIBUTE_MAX);

std::vector<std::shared_ptr<Function>> addressedFunctions(const Module &module, ptx2amd_kernel caller) {
  std::vector<std::shared_ptr<Function>> functions;
  while (const char *name = ptx2amd_kernel_addressed(caller, functions.size())) {
    auto found = module.functions.find(std::string_view(name));
    functions.push_back(found == module.functions.end() ? nullptr : found->second);
  }
  return functions;
}

void describe(abi::StatusFacts &facts, const kit::Status &status) {
  facts.code = status.code;
  std::snprintf(facts.name, sizeof facts.name, "%s", status.name);
  std::snprintf(facts.text, sizeof facts.text, "%s", status.text);
}

/// That of the toolkit that wrote the PTX, as its libcudart here reports it.
int runtimeVersionFor(uint32_t ptxVersion) {
  return ptxVersion >= 90 ? CUDA_VERSION : ptxVersion >= 80 ? 12090 : 11080;
}

void describeOccupancy(abi::KernelFacts &facts, ptx2amd_kernel kernel) {
  const ptx2amd_kernel_info &info = *ptx2amd_kernel_get_info(kernel);
  auto resident = [&](uint32_t warps, uint32_t sharedBytes) {
    uint32_t blocks = 0;
    check(ptx2amd_kernel_occupancy(kernel, std::min(warps * warpSize, info.max_threads), sharedBytes, &blocks));
    return std::min(blocks, abi::KernelFacts::mostBlocks);
  };
  for (uint32_t warps = 1; warps <= abi::KernelFacts::mostWarps; ++warps)
    facts.blocksByWarps[warps - 1] = resident(warps, 0);
  for (uint32_t count = 1; count <= facts.blocksByWarps[0]; ++count) {
    auto sizes = std::views::iota(1u, info.max_dynamic_shared_bytes + 1);
    auto fits = [&](uint32_t bytes) { return resident(1, bytes) >= count; };
    facts.sharedByCount[count - 1] = std::ranges::partition_point(sizes, fits) - sizes.begin();
  }
}

void describeAttributes(abi::KernelFacts &facts, Function &function) {
  constexpr CUfunction_attribute sizes[] = {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES,
                                            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES};
  constexpr int others[] = {0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14}; // In the order of cudaFuncAttributes.
  auto get = [&](int attribute) {
    int value = 0;
    cuFuncGetAttribute(&value, CUfunction_attribute(attribute), Functions::of(&function));
    return value;
  };
  std::ranges::transform(sizes, facts.sizeAttributes, get);
  std::ranges::transform(others, facts.otherAttributes, get);
}

} // namespace

/// The table of kernels follows, and then that of the devices' attributes.
struct RuntimeFacts::Head {
  abi::Grid plainGrid;
  abi::Facts facts;
  alignas(abi::KernelFacts) abi::StatusFacts statuses[std::size(runtimeStatuses) + 1];
};

RuntimeFacts::RuntimeFacts(Module &module, ptx2amd_kernel caller)
    : context(*module.context), functions(addressedFunctions(module, caller)),
      memory(context.device, PTX2AMD_MEMORY_PINNED,
             sizeof(Head) + functions.size() * sizeof(abi::KernelFacts) +
                 devices().size() * abi::Facts::attributeCount * sizeof(int32_t)) {
  uint64_t table = memory.address + sizeof(Head);
  head().plainGrid.facts = address();
  head().facts = {.kernels = table,
                  .statuses = toDevice(head().statuses),
                  .attributes = table + functions.size() * sizeof(abi::KernelFacts),
                  .kernelCount = uint32_t(functions.size()),
                  .statusCount = uint32_t(std::size(head().statuses)),
                  .deviceCount = uint32_t(devices().size()),
                  .device = context.device.ordinal,
                  .runtimeVersion = runtimeVersionFor(ptx2amd_kernel_get_info(caller)->ptx_version)};
  abi::StatusFacts *next = head().statuses;
  for (const kit::Status &status : runtimeStatuses)
    describe(*next++, status);
  describe(*next, {-1, kit::statusName(-1), kit::statusText(-1)});
}

RuntimeFacts::Head &RuntimeFacts::head() const { return *reinterpret_cast<Head *>(memory.address); }
uint64_t RuntimeFacts::address() const { return toDevice(&head().facts); }

std::span<abi::KernelFacts> RuntimeFacts::kernelFacts() const {
  return {reinterpret_cast<abi::KernelFacts *>(head().facts.kernels), functions.size()};
}

// A kernel without code is an error only if it is launched.
void RuntimeFacts::loadKernels() {
  for (auto step : {&Function::startLoading, &Function::load})
    for (const std::shared_ptr<Function> &function : functions)
      try {
        if (function && !function->info().refusal)
          (*function.*step)(function->general);
      } catch (const Failure &) {
        context.checkUsable();
      }
  AddressedKernels loaded(functions.size());
  for (size_t index = 0; index < functions.size(); ++index) {
    if (!functions[index])
      continue;
    const ptx2amd_kernel_info &info = *ptx2amd_kernel_get_info(loaded[index] = functions[index]->general.kernel);
    abi::KernelFacts &facts = kernelFacts()[index];
    facts.paramBytes =
        info.param_count ? info.params[info.param_count - 1].offset + info.params[info.param_count - 1].bytes : 0;
    facts.maxThreads = info.max_threads;
    std::ranges::copy(info.required_block, facts.requiredBlock);
    largestPayload = std::max(largestPayload, facts.paramBytes);
  }
  kernels = std::make_shared<AddressedKernels>(std::move(loaded));
}

void RuntimeFacts::answerQueries() {
  bool isFirst = !std::exchange(hasAnswers, true);
  auto *attributes = reinterpret_cast<int32_t *>(head().facts.attributes);
  for (size_t i = 0; isFirst && i < devices().size() * abi::Facts::attributeCount; ++i)
    attributes[i] =
        attributeOf(devices()[i / abi::Facts::attributeCount], CUdevice_attribute(i % abi::Facts::attributeCount));
  for (size_t index = 0; index < functions.size(); ++index) {
    if (!functions[index] || !functions[index]->info().has_code)
      continue;
    if (isFirst)
      describeOccupancy(kernelFacts()[index], (*kernels)[index]);
    describeAttributes(kernelFacts()[index], *functions[index]);
  }
}

void RuntimeFacts::prepareFor(const ptx2amd_kernel_info &caller) {
  if (caller.device_runtime != abi::CallsRuntime && !kernels)
    loadKernels();
  abi::Facts &facts = head().facts;
  facts.cacheConfig = context.cacheConfig;
  facts.sharedConfig = context.sharedConfig;
  for (uint32_t limit = 0; limit < abi::Facts::limitCount; ++limit)
    facts.limits[limit] = limit == CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH ? 0 : context.limit(CUlimit(limit));
  if (!kernels)
    return;
  uint32_t uses = caller.device_runtime;
  for (size_t index = 0; index < functions.size(); ++index) {
    if (!functions[index])
      continue;
    const ptx2amd_kernel_info &info = functions[index]->info();
    uses |= info.device_runtime;
    kernelFacts()[index].maxDynamicShared =
        info.has_code ? functions[index]->maxDynamicShared.value_or(info.max_dynamic_shared_bytes) : UINT32_MAX;
  }
  if (uses & abi::QueriesRuntime)
    answerQueries();
}

} // namespace ptx2amd::cuda
