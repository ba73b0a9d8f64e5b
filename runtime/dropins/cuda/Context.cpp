#include "Context.h"

#include "Array.h"
#include "Conditional.h"
#include "Memory.h"
#include "Module.h"
#include "Stream.h"

#include <algorithm>
#include <optional>

namespace ptx2amd::cuda {
namespace {

constexpr size_t usualPendingLaunches = 2048, mostPendingLaunches = 1 << 24;
constexpr unsigned limitsOfCuda = 10; // The last three are for contexts shared with graphics.

std::vector<Context *> &contextStack() {
  devices();
  return thisThread().contexts;
}

Context &knownContext(CUcontext handle) {
  devices();
  Context &context = *Contexts::get(handle, CUDA_ERROR_INVALID_CONTEXT);
  require(context.references || &context == context.device.primary, CUDA_ERROR_INVALID_CONTEXT);
  return context;
}

/// The current context, even after a fault.
Context &topContext() {
  require(!contextStack().empty(), CUDA_ERROR_INVALID_CONTEXT);
  require(contextStack().back()->references, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *contextStack().back();
}

unsigned checkedFlags(unsigned flags) {
  unsigned scheduling = flags & CU_CTX_SCHED_MASK;
  require(!(flags & ~CU_CTX_FLAGS_MASK) && !(scheduling & (scheduling - 1)));
  return flags;
}

bool isAloneOnDevice(const Context &context) {
  return std::ranges::none_of(Contexts::all(), [&](const auto &entry) {
    return entry.second.get() != &context && &entry.second->device == &context.device && entry.second->references;
  });
}

std::optional<ptx2amd_limit> enforcedLimit(CUlimit limit) {
  switch (limit) {
  case CU_LIMIT_STACK_SIZE:
    return PTX2AMD_LIMIT_STACK;
  case CU_LIMIT_PRINTF_FIFO_SIZE:
    return PTX2AMD_LIMIT_PRINTF;
  case CU_LIMIT_MALLOC_HEAP_SIZE:
    return PTX2AMD_LIMIT_HEAP;
  case CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH:
    require(capability().report() < 90, CUDA_ERROR_UNSUPPORTED_LIMIT);
    return std::nullopt;
  case CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT:
  case CU_LIMIT_MAX_L2_FETCH_GRANULARITY:
  case CU_LIMIT_PERSISTING_L2_CACHE_SIZE:
    return std::nullopt;
  default:
    fail(unsigned(limit) < limitsOfCuda ? CUDA_ERROR_UNSUPPORTED_LIMIT : CUDA_ERROR_INVALID_VALUE);
  }
}

/// NVIDIA's driver raises a smaller limit to this, so programs that ask for too little work there.
size_t leastOf(CUlimit limit) {
  switch (limit) {
  case CU_LIMIT_PRINTF_FIFO_SIZE:
    return 512 << 10;
  case CU_LIMIT_MALLOC_HEAP_SIZE:
    return 4 << 20;
  case CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT:
    return 32;
  default:
    return 0;
  }
}

size_t &hintLimit(Context &context, CUlimit limit) {
  return context.hintLimits.try_emplace(limit, limit == CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH ? 2 : 0).first->second;
}

} // namespace

void Context::checkUsable() const {
  require(references, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  check(ptx2amd_device_fault(device.ordinal));
  require(!lostLaunch, lostLaunch);
}

size_t Context::limit(CUlimit which) {
  if (which == CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT)
    return pendingLaunchLimit.value_or(usualPendingLaunches);
  std::optional<ptx2amd_limit> enforced = enforcedLimit(which);
  if (!enforced)
    return hintLimit(*this, which);
  uint64_t value = 0;
  check(ptx2amd_device_get_limit(device.ordinal, *enforced, &value));
  return value;
}

void Context::synchronize() {
  refuseWhileCapturing(*this);
  checkUnlocked(ptx2amd_device_synchronize, device.ordinal);
  require(!lostLaunch, lostLaunch);
  releaseIdleMemory(device);
}

void Context::reset() {
  {
    Unlocked unlocked;
    noteStatus(ptx2amd_device_synchronize(device.ordinal));
    awaitCancelledBodies(device);
  }
  destroyStreams(*this);
  unloadModules(*this);
  destroyArrays(*this);
  freeAllocations(*this);
  for (auto &[handle, other] : Contexts::all())
    other->peers.erase(this);
  peers.clear();
  hintLimits.clear();
  pendingLaunchLimit.reset();
  cacheConfig = sharedConfig = 0;
  lostLaunch = CUDA_SUCCESS;
  if (isAloneOnDevice(*this) || ptx2amd_device_fault(device.ordinal) != PTX2AMD_OK)
    check(ptx2amd_device_reset(device.ordinal));
}

Context &makeContext(Device &device) { return *Contexts::get(Contexts::add(std::make_shared<Context>(device))); }

Context &currentContext() {
  Context &context = topContext();
  context.checkUsable();
  return context;
}

Context &contextFor(CUcontext handle) {
  if (!handle)
    return currentContext();
  Context &context = knownContext(handle);
  context.checkUsable();
  return context;
}

// Primary contexts

void cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  Context &primary = *deviceAt(device).primary;
  deref(context) = Contexts::of(&primary);
  ++primary.references;
}

void cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  Context &primary = *deviceAt(device).primary;
  require(primary.references, CUDA_ERROR_INVALID_CONTEXT);
  if (--primary.references == 0)
    primary.reset();
}

void cuDevicePrimaryCtxReset_v2(CUdevice device) {
  Context &primary = *deviceAt(device).primary;
  primary.flags = 0;
  primary.id = nextId();
  primary.reset();
}

void cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  deviceAt(device).primary->flags = checkedFlags(flags);
}

void cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  Context &primary = *deviceAt(device).primary;
  deref(flags) = primary.flags;
  deref(active) = primary.references != 0;
}

// Other contexts, and the stack

void cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
  require(context);
  checkedFlags(flags);
  Context &created = makeContext(deviceAt(device));
  created.flags = flags;
  created.references = 1;
  contextStack().push_back(&created);
  *context = Contexts::of(&created);
}

void cuCtxCreate_v3(CUcontext *context, void *affinities, int count, unsigned flags, CUdevice device) {
  require(!affinities || !count, CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY);
  cuCtxCreate_v2(context, flags, device);
}

void cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *params, unsigned flags, CUdevice device) {
  CUctxCreateParams given = params ? *params : CUctxCreateParams{};
  require(!given.cigParams, CUDA_ERROR_NOT_SUPPORTED);
  cuCtxCreate_v3(context, given.execAffinityParams, given.numExecAffinityParams, flags, device);
}

void cuCtxDestroy_v2(CUcontext context) {
  require(context);
  Context &doomed = knownContext(context);
  require(&doomed != doomed.device.primary, CUDA_ERROR_INVALID_CONTEXT);
  doomed.references = 0;
  if (!contextStack().empty() && contextStack().back() == &doomed)
    contextStack().pop_back();
  doomed.reset();
}

void cuCtxPushCurrent_v2(CUcontext context) { contextStack().push_back(&knownContext(context)); }

void cuCtxPopCurrent_v2(CUcontext *context) {
  require(!contextStack().empty(), CUDA_ERROR_INVALID_CONTEXT);
  setIfAsked(context, Contexts::of(contextStack().back()));
  contextStack().pop_back();
}

void cuCtxSetCurrent(CUcontext context) {
  Context *next = context ? &knownContext(context) : nullptr;
  if (!contextStack().empty())
    contextStack().pop_back();
  if (next)
    contextStack().push_back(next);
}

void cuCtxGetCurrent(CUcontext *context) {
  deref(context) = contextStack().empty() ? nullptr : Contexts::of(contextStack().back());
}

// Properties

void cuCtxGetDevice(CUdevice *device) { deref(device) = topContext().device.ordinal; }

void cuCtxGetDevice_v2(CUdevice *device, CUcontext context) {
  deref(device) = (context ? knownContext(context) : topContext()).device.ordinal;
}

void cuCtxGetFlags(unsigned *flags) { deref(flags) = topContext().flags; }
void cuCtxSetFlags(unsigned flags) { topContext().flags = checkedFlags(flags); }

void cuCtxGetId(CUcontext context, unsigned long long *id) {
  const Context &asked = context ? *Contexts::get(context, CUDA_ERROR_INVALID_CONTEXT) : topContext();
  require(asked.references, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  deref(id) = asked.id;
}

void cuCtxGetApiVersion(CUcontext context, unsigned *version) {
  contextFor(context);
  deref(version) = 3020; // The version that made addresses 64 bits wide.
}

void cuCtxSynchronize() { currentContext().synchronize(); }
void cuCtxSynchronize_v2(CUcontext context) { contextFor(context).synchronize(); }

void cuCtxSetLimit(CUlimit limit, size_t value) {
  Context &context = currentContext();
  value = std::max(value, leastOf(limit));
  if (auto enforced = enforcedLimit(limit))
    checkUnlocked(ptx2amd_device_set_limit, context.device.ordinal, *enforced, value);
  else if (limit == CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT && value > mostPendingLaunches)
    fail(CUDA_ERROR_OUT_OF_MEMORY, "at most " + std::to_string(mostPendingLaunches) + " launches can be pending");
  else if (limit == CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT)
    context.pendingLaunchLimit = value;
  else if (limit == CU_LIMIT_MAX_L2_FETCH_GRANULARITY)
    hintLimit(context, limit) = std::min<size_t>(value, 128);
  else if (limit != CU_LIMIT_PERSISTING_L2_CACHE_SIZE) // No L2 can be set aside, so that limit stays 0.
    hintLimit(context, limit) = value;
}

void cuCtxGetLimit(size_t *value, CUlimit limit) { deref(value) = currentContext().limit(limit); }

// These are preferences about hardware that AMD GPUs lack. CUDA defines them as hints, so they are only remembered.

void cuCtxGetCacheConfig(int *config) { deref(config) = currentContext().cacheConfig; }
void cuCtxGetSharedMemConfig(int *config) { deref(config) = currentContext().sharedConfig; }
void cuCtxResetPersistingL2Cache() { currentContext(); }

void cuCtxSetCacheConfig(int config) {
  require(unsigned(config) <= CU_FUNC_CACHE_PREFER_EQUAL);
  currentContext().cacheConfig = config;
}

void cuCtxSetSharedMemConfig(int config) {
  require(unsigned(config) <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
  currentContext().sharedConfig = config;
}

// CUDA defines these to do nothing when no profiler is attached.

void cuProfilerStart() { currentContext(); }
void cuProfilerStop() { currentContext(); }

// Peers

void cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  deref(can) = 0;
  if (&deviceAt(device) != &deviceAt(peer))
    check(ptx2amd_can_access_peer(device, peer, can));
}

void cuDeviceGetP2PAttribute(int *value, int attribute, CUdevice device, CUdevice peer) {
  require(device != peer, CUDA_ERROR_INVALID_DEVICE);
  require(attribute >= CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK &&
          attribute <= CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED);
  cuDeviceCanAccessPeer(value, device, peer);
  if (attribute != CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED)
    *value = 0;
}

void cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  Context &context = currentContext(), &other = knownContext(peer);
  require(flags == 0);
  require(&context != &other, CUDA_ERROR_INVALID_CONTEXT);
  require(!context.peers.contains(&other), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  int can = 0;
  cuDeviceCanAccessPeer(&can, context.device.ordinal, other.device.ordinal);
  require(can, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  check(ptx2amd_set_peer_access(context.device.ordinal, other.device.ordinal, /*enabled=*/true));
  context.peers.insert(&other);
}

void cuCtxDisablePeerAccess(CUcontext peer) {
  Context &context = currentContext(), &other = knownContext(peer);
  require(context.peers.erase(&other), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  check(ptx2amd_set_peer_access(context.device.ordinal, other.device.ordinal, /*enabled=*/false));
}

} // namespace ptx2amd::cuda
