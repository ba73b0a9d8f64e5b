// A device, with what the runtime keeps for it, and its streams and events.
#pragma once

#include "Backend.h"
#include "Services.h"
#include "Transfers.h"

namespace ptx2amd::runtime {

class Device {
public:
  explicit Device(Backend &backend) : backend(backend) {}

  /// A queue for the runtime's own copies. Like the services, it is made on first use, so listing devices is cheap.
  Queue &ownQueue() { return *resources().queue; }
  Services &services() { return resources().services; }

  /// Whether work must look for a fault before it starts. The simulator drops work after one by itself.
  bool guardsWork() { return !backend.info.simulated && services().stopWord(); }

  /// Follows every wait: prints the device's output, and records its fault.
  void collect();
  /// The same, and throws the fault.
  void collectAndCheck();
  /// Waits for all work. A fault is recorded, not thrown.
  void quiesce();
  void reset();
  uint64_t limit(ptx2amd_limit limit);
  void setLimit(ptx2amd_limit limit, uint64_t value);

  static constexpr uint32_t defaultStackLimit = 1024;

  Backend &backend;
  Transfers transfers{*this, backend};
  Buffers deviceBuffers{backend, PTX2AMD_MEMORY_DEVICE}, pinnedBuffers{backend, PTX2AMD_MEMORY_PINNED};
  std::atomic<uint32_t> stackLimit = defaultStackLimit;
  std::mutex clusterMutex;
  std::unique_ptr<Marker> lastLargeClusters; ///< Launches whose clusters take much of the device run one at a time.

private:
  struct Resources {
    // HIP makes streams of one priority share some hardware queues. CUDA has no low priority, so at that one a copy of
    // ours is never stuck behind a program's kernel.
    explicit Resources(Backend &backend) : queue(backend.createQueue(1)), services(backend, *queue) {}
    std::unique_ptr<Queue> queue;
    Services services;
  };
  Resources &resources();

  std::once_flag made;
  std::optional<Resources> lazyResources;
};

/// The devices that PTX2AMD_DEVICE selects. They are opened by the first call.
const std::vector<Device *> &devices();

} // namespace ptx2amd::runtime

struct ptx2amd_stream_s {
  ptx2amd::runtime::Device &device;
  std::unique_ptr<ptx2amd::runtime::Queue> queue;

  // For indirect parameters, and for shared memory that lies in global memory. They are used in stream order, so one of
  // each serves every launch.
  std::mutex bufferMutex;
  ptx2amd::runtime::Buffer params, shared;

  // Small uploads wait here for their turn.
  std::mutex stagingMutex;
  ptx2amd::runtime::Buffer staging;
  size_t stagedBytes = 0;
};

struct ptx2amd_event_s {
  ptx2amd::runtime::Device &device;
  std::unique_ptr<ptx2amd::runtime::Marker> marker;
  std::atomic<bool> recorded = false;
};
