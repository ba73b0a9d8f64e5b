// Checks a launch against CUDA's limits, and fits it to the device's.
#include "Launch.h"

#include "Clusters.h"
#include "MemoryMap.h"
#include "Overflow.h"
#include "Pieces.h"
#include "Profile.h"

#include <algorithm>
#include <cstring>

namespace ptx2amd::runtime {
namespace {

using Kernel = ptx2amd_kernel_s;

constexpr Dim3 maxGrid{INT32_MAX, 65535, 65535};
constexpr Dim3 maxBlock{1024, 1024, 64};
constexpr uint32_t maxThreads = 1024;
constexpr size_t maxCudaParamBytes = 32 * 1024;
/// A stack limit is chosen for NVIDIA's frames. AMD's are larger, because callees save more registers.
constexpr uint32_t stackGrowth = 8;

void checkRange(const Kernel &kernel, const char *what, const Dim3 &size, const Dim3 &limit) {
  for (size_t axis = 0; axis < 3; ++axis)
    if (size[axis] == 0 || size[axis] > limit[axis])
      throw Error(PTX2AMD_INVALID_LAUNCH, "cannot launch '", kernel.info.name, "' with the ", what, " ", shape(size),
                  "; it must be from (1, 1, 1) to ", shape(limit));
}

const Kernel::Variant &chooseVariant(const Kernel &kernel, const Dim3 &block, uint32_t sharedBytes) {
  const Dim3 &required = kernel.description.requiredBlock;
  if (required[0] && block != required)
    throw Error(PTX2AMD_INVALID_LAUNCH, "'", kernel.info.name, "' requires the block ", shape(required), ", not ",
                shape(block));
  if (block[0] % kernel.info.width_unit)
    throw Error(PTX2AMD_INVALID_LAUNCH, "'", kernel.info.name,
                "' was compiled with --whole-warps, so it cannot take the block ", shape(block));
  auto threads = uint32_t(volume(block));
  const Kernel::Variant *variant = kernel.variantFor(threads, block[0], sharedBytes);
  if (!variant)
    throw Error(threads > maxThreads ? PTX2AMD_INVALID_LAUNCH : PTX2AMD_TOO_MANY_THREADS, "'", kernel.info.name,
                "' takes at most ", kernel.info.max_threads, " threads in a block, not ", threads);
  return *variant;
}

uint64_t ldsBytes(Function function, uint32_t dynamicBytes) {
  return uint64_t(function.entry->ldsBytes) + dynamicBytes;
}

void checkShared(const Kernel &kernel, const Kernel::Variant &variant, uint32_t dynamicBytes) {
  const ptx2amd_device_info &device = kernel.module.device.backend.info;
  uint32_t limit = kernel.info.max_dynamic_shared_bytes;
  bool staticFits = variant.function.entry->ldsBytes <= device.shared_bytes_per_block;
  if (dynamicBytes > limit || !staticFits)
    throw Error(PTX2AMD_TOO_MUCH_SHARED, "'", kernel.info.name, "' needs ",
                uint64_t(kernel.info.static_shared_bytes) + dynamicBytes, " bytes of shared memory (", dynamicBytes,
                " of them dynamic, and it can take ", limit, "); ", device.target, " has ",
                device.shared_bytes_per_block,
                "; use smaller tiles or fewer stages, or compile with --shared-in-global");
}

/// Whether the launch needs an overflow variant that is not in the kernel's code object.
bool lacksOverflow(const Kernel &kernel, const Kernel::Variant &variant, uint32_t dynamicBytes) {
  return !variant.description->takesGlobalShared() && !variant.description->ignoresDynamicShared &&
         variant.dynamicLdsBytes(dynamicBytes, kernel.module.device.backend.info) < dynamicBytes;
}

void checkResidency(const Kernel &kernel, const Dispatch &dispatch) {
  Backend &backend = kernel.module.device.backend;
  const ptx2amd_device_info &device = backend.info;
  if (!dispatch.cooperative)
    return;
  if (!device.cooperative)
    throw Error(PTX2AMD_NOT_SUPPORTED, device.selector, " has no cooperative launch with this version of ROCm");
  uint32_t perUnit = backend.blocksPerUnit(dispatch.function, volume(dispatch.block), dispatch.dynamicLdsBytes);
  if (uint64_t resident = uint64_t(perUnit) * device.compute_units; volume(dispatch.grid) > resident)
    throw Error(PTX2AMD_TOO_MANY_BLOCKS, "a cooperative launch of '", kernel.info.name, "' has ", volume(dispatch.grid),
                " blocks, and only ", resident, " can be resident");
}

uint32_t stackBytes(const Kernel &kernel, const object::Entry &entry) {
  if (!entry.dynamicStack)
    return 0;
  const Device &device = kernel.module.device;
  uint64_t limit = device.stackLimit, available = device.backend.maxStackBytes;
  if (entry.scratchBytes + limit > available)
    throw Error(PTX2AMD_TOO_MUCH_STACK, "'", kernel.info.name, "' needs ", entry.scratchBytes,
                " bytes of local memory and a stack of ", limit, " for each thread, and ", device.backend.info.selector,
                " allows ", available, " in all");
  return uint32_t(std::min((entry.scratchBytes + stackGrowth * limit + 15) & ~uint64_t(15), available));
}

std::string describe(const Kernel &kernel, const Kernel::Variant &variant, const Dispatch &dispatch) {
  const object::Entry &entry = *variant.function.entry;
  return ProfileLine()
      .add("kernel", kernel.description.name)
      .add("device", kernel.module.device.backend.info.selector)
      .add("entry", entry.name)
      .add("mapping", variant.description->mapping)
      .add("grid", dispatch.grid)
      .add("block", dispatch.block)
      .add("shared_bytes", ldsBytes(dispatch.function, dispatch.dynamicLdsBytes))
      .add("scratch_bytes", std::max(entry.scratchBytes, dispatch.stackBytes))
      .add("vgprs", entry.vgprs)
      .add("sgprs", entry.sgprs)
      .unfinished();
}

void uploadParams(ptx2amd_stream_s &stream, Bytes params) {
  reserve(stream, stream.params, std::max(params.size(), maxCudaParamBytes));
  stream.device.transfers.copy(stream, stream.params.memory, params.size(), params.data(), params.size(),
                               {params.size()});
}

/// Nothing can make such an atomic work, and which pointers a kernel uses for its atomics is not known.
void checkAtomics(const Kernel &kernel, Bytes params) {
  const Backend &backend = kernel.module.device.backend;
  if (!backend.losesRemoteAtomics || !kernel.description.usesAtomics)
    return;
  bool isRemote = std::ranges::any_of(kernel.module.variables, &ptx2amd_variable::managed);
  for (size_t offset = 0; offset + sizeof(void *) <= params.size(); offset += sizeof(void *)) {
    void *address;
    std::memcpy(&address, &params[offset], sizeof address);
    auto range = MemoryMap::instance().find(address, 1);
    isRemote |= range && range->owner != &kernel.module.device;
  }
  if (isRemote)
    throw Error(PTX2AMD_NOT_SUPPORTED, "'", kernel.info.name, "' has atomics and is given memory outside ",
                backend.info.selector,
                ", whose PCIe link would drop an atomic there; use device memory or another slot, or set "
                "PTX2AMD_TRUST_ATOMICS=1 if they act only on device memory");
}

/// The CUDA driver ends the parameters with an address, and makes the launches that the kernel asks for.
void checkDeviceRuntime(const Kernel &kernel, Bytes params) {
  if (kernel.description.deviceRuntime &&
      (params.size() < sizeof(uint64_t) || std::ranges::count(params.last<sizeof(uint64_t)>(), std::byte()) == 8))
    throw Error(PTX2AMD_NOT_SUPPORTED, "'", kernel.info.name,
                "' calls CUDA's device runtime, so only CUDA's own APIs can launch it; use 'ptx2amd exec'");
}

} // namespace

void launch(ptx2amd_stream_s &stream, const Kernel &kernel, const ptx2amd_launch_config &config, Bytes params,
            const Dim3 &askedCluster) {
  if (&stream.device != &kernel.module.device)
    throw Error(PTX2AMD_INVALID_VALUE, "'", kernel.info.name, "' is loaded on another device than the stream's");
  kernel.requireCode();
  if (params.size() < kernel.info.param_bytes)
    throw Error(PTX2AMD_INVALID_VALUE, "'", kernel.info.name, "' takes ", kernel.info.param_bytes,
                " bytes of parameters, not ", params.size());
  Dim3 cluster = chooseCluster(kernel, askedCluster);
  Dispatch dispatch{.grid = gridOfBlocks(kernel, std::to_array(config.grid), cluster),
                    .block = std::to_array(config.block),
                    .cooperative = config.cooperative != 0,
                    .arguments = params.first(kernel.info.param_bytes)};
  checkRange(kernel, "grid", dispatch.grid, maxGrid);
  checkRange(kernel, "block", dispatch.block, maxBlock);
  checkAtomics(kernel, dispatch.arguments);
  checkDeviceRuntime(kernel, dispatch.arguments);
  const Kernel::Variant &variant = chooseVariant(kernel, dispatch.block, config.shared_bytes);
  checkShared(kernel, variant, config.shared_bytes);
  if (const Kernel &code = codeFor(kernel, cluster); &code != &kernel)
    return launch(stream, code, config, params, cluster);
  if (lacksOverflow(kernel, variant, config.shared_bytes))
    return launch(stream, kernel.withOverflow(), config, params, cluster);
  bool isClustered = kernel.description.clusters.clustered;
  bool sharedInGlobal = variant.description->takesGlobalShared();
  dispatch.dynamicLdsBytes = variant.dynamicLdsBytes(config.shared_bytes, stream.device.backend.info);
  dispatch.function = stream.device.guardsWork() ? variant.guard : variant.function;
  checkResidency(kernel, dispatch);
  dispatch.stackBytes = stackBytes(kernel, *variant.function.entry);
  std::string profile = ProfileLine::enabled() ? describe(kernel, variant, dispatch) : "";
  dispatch.profile = profile;

  std::unique_lock lock(stream.bufferMutex, std::defer_lock);
  if (kernel.description.indirectParams || sharedInGlobal || isClustered)
    lock.lock();
  if (kernel.description.indirectParams) {
    uploadParams(stream, dispatch.arguments);
    dispatch.arguments = std::as_bytes(std::span(&stream.params.memory, 1));
  }
  std::vector<std::byte> padded; // The entry may round the last parameter up.
  if (size_t needed = variant.function.entry->explicitBytes(); needed > dispatch.arguments.size()) {
    padded.assign(dispatch.arguments.begin(), dispatch.arguments.end());
    padded.resize(needed);
    dispatch.arguments = padded;
  }
  kernel.module.renewAtomicPromise();
  stream.device.services().flush();
  if (sharedInGlobal &&
      (!isClustered || variant.function.entry->ldsBytes == stream.device.backend.info.shared_bytes_per_block))
    announceOverflow(kernel, config.shared_bytes);
  if (isClustered)
    return submitClusters(stream, kernel, *variant.description, dispatch, cluster, config.shared_bytes, padded);
  Dim3 piece = dispatch.grid;
  piece[0] = std::min({piece[0], kernel.module.device.backend.maxGridWidth, UINT32_MAX / dispatch.block[0]});
  if (sharedInGlobal) {
    uint64_t share = overflowShare(variant, config.shared_bytes);
    if (!dispatch.cooperative)
      piece = overflowPiece(*variant.description, piece, share);
    reserve(stream, stream.shared, volume(piece) * share);
    abi::GlobalShared shared{reinterpret_cast<uintptr_t>(stream.shared.memory), piece[0], config.shared_bytes};
    setLastArgument(kernel, padded, std::as_bytes(std::span(&shared, 1)));
  }
  submit(*stream.queue, kernel, dispatch, piece);
}

uint32_t occupancy(const Kernel &kernel, uint32_t threads, uint32_t sharedBytes) {
  kernel.requireCode();
  if (threads == 0)
    throw Error(PTX2AMD_INVALID_VALUE, "a block has at least one thread");
  Backend &backend = kernel.module.device.backend;
  auto resident = [&](uint32_t width) -> uint32_t {
    const Kernel::Variant *variant = kernel.variantFor(threads, width, sharedBytes);
    if (!variant || sharedBytes > kernel.info.max_dynamic_shared_bytes)
      return 0;
    // An overflow variant takes all of LDS, and that alone decides, so it need not have been compiled yet.
    return backend.blocksPerUnit(variant->function, threads, variant->dynamicLdsBytes(sharedBytes, backend.info));
  };
  // The width is not known. Blocks that may wait for each other must fit whatever it is.
  return kernel.description.usesAtomics ? std::min(resident(threads), resident(kernel.info.width_unit))
                                        : resident(threads);
}

uint32_t residentClusters(const Kernel &kernel, uint32_t threads, uint32_t sharedBytes, const Dim3 &asked) {
  kernel.requireCode();
  Dim3 cluster = chooseCluster(kernel, asked);
  if (cluster == Dim3())
    throw Error(PTX2AMD_INVALID_CLUSTER, "'", kernel.info.name, "' requires no size of a cluster, and none was given");
  uint32_t units = kernel.module.device.backend.info.compute_units;
  return occupancy(codeFor(kernel, cluster), threads, sharedBytes) * units / uint32_t(volume(cluster));
}

} // namespace ptx2amd::runtime
