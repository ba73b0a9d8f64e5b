// Devices and contexts.
#pragma once

#include "Driver.h"
#include "ptx2amd/Jit/Capability.h"

#include <atomic>
#include <map>
#include <optional>
#include <set>

namespace ptx2amd::cuda {

struct Pool;

struct Device {
  int ordinal = 0;
  const ptx2amd_device_info *info = nullptr;
  Context *primary = nullptr;
  std::shared_ptr<Pool> defaultPool, currentPool;
};

/// Fails before cuInit.
std::vector<Device> &devices();
Device &deviceAt(int ordinal);
/// One for all devices. Fails if PTX2AMD_COMPUTE_CAPABILITY is malformed.
jit::Capability &capability();
int attributeOf(const Device &device, CUdevice_attribute attribute);

/// The record outlives the context, so that objects can point at it and a stale handle is recognised.
struct Context {
  explicit Context(Device &device) : device(device) {}

  Device &device;
  uint64_t id = nextId();
  unsigned flags = 0;
  unsigned references = 0;                         ///< The context is usable while it has any.
  std::atomic<CUresult> lostLaunch = CUDA_SUCCESS; ///< Why a launch failed after its call. It lasts until a reset.
  int cacheConfig = 0, sharedConfig = 0;
  std::map<CUlimit, size_t> hintLimits;
  std::optional<size_t> pendingLaunchLimit; ///< If the program has set one.
  std::set<Context *> peers;
  std::shared_ptr<Stream> legacyStream;  ///< Made on first use.
  std::shared_ptr<Stream> uploadStream;  ///< Carries the driver's own data to the device.
  std::vector<Stream *> blockingStreams; ///< Those that take turns with the legacy stream.

  /// Fails if the context has been destroyed, or its device has faulted.
  void checkUsable() const;
  size_t limit(CUlimit which);
  void synchronize();
  /// Frees everything that the context owns, and clears a fault.
  void reset();
};

using Contexts = Handles<Context, CUcontext>;

Context &makeContext(Device &device);
/// The usable context on top of this thread's stack.
Context &currentContext();
/// Null stands for the current context.
Context &contextFor(CUcontext handle);

} // namespace ptx2amd::cuda
