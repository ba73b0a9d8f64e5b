// Conditional graph nodes and their handles.
#pragma once

#include "Memory.h"
#include "Operation.h"

#include <optional>

namespace ptx2amd::cuda {

/// Eight bytes that the host and the device both reach.
struct PinnedWord : OwnMemory {
  explicit PinnedWord(Device &device) : OwnMemory(device, PTX2AMD_MEMORY_PINNED, sizeof(uint64_t)) {}
};

/// The program's handle is the address of the word, which cudaGraphSetConditional stores to.
struct Condition {
  Condition(Context &context, std::optional<unsigned> initial);
  ~Condition();

  Context *context;
  PinnedWord word;
  std::optional<unsigned> initial; ///< Its value at the start of each launch.
};

/// The bodies are empty.
Conditional makeConditional(const CUDA_CONDITIONAL_NODE_PARAMS &params);
/// Fails if a handle that was created for the graph, or for one inside it, has no node there.
void checkHandlesAreUsed(const Graph &graph);
/// The same, and the other rules that instantiation enforces.
void checkConditionals(const Graph &graph);
/// What gives the handles of the graph's nodes their default values.
std::vector<Fill> defaultsOf(const Graph &graph);
/// The handles among a kernel's parameters.
std::vector<CUdeviceptr> handlesIn(const KernelLaunch &launch);
/// After a fault, streams no longer wait for their bodies, so this does. The caller does not hold the lock.
void awaitCancelledBodies(const Device &device);

} // namespace ptx2amd::cuda
