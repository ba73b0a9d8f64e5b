// The kinds of work that a stream runs, or records as a graph's node while it captures.
#pragma once

#include "Driver.h"

#include <functional>
#include <map>
#include <variant>

namespace ptx2amd::cuda {

struct Condition;
struct Event;
struct Function;
struct Graph;
struct GraphMemory;

/// Attributes of a stream or a kernel node that are only hints, kept so that they can be read back.
using Hints = std::map<CUlaunchAttributeID, CUlaunchAttributeValue>;

struct KernelLaunch {
  std::shared_ptr<Function> function;
  ptx2amd_launch_config config;
  std::vector<char> params;
  CUkernel kernel = nullptr; ///< Set if the program named the function by its library kernel.
  Hints hints;               ///< The size of its clusters is among them.
};

/// A size in blocks, or zeros for the one that the kernel's PTX requires.
using Cluster = std::array<uint32_t, 3>;
/// What the launch or the function's attributes ask for.
Cluster clusterOf(const KernelLaunch &launch);

struct Copy {
  struct End {
    char *start;
    size_t pitch, slicePitch;
    bool onDevice;
  };
  CUDA_MEMCPY3D params;
  End to, from;
};

struct Fill {
  CUDA_MEMSET_NODE_PARAMS params;
};

struct HostCall {
  CUDA_HOST_NODE_PARAMS params;
};

struct ChildGraph {
  std::shared_ptr<Graph> graph;
};

struct Empty {};

struct EventWait {
  std::shared_ptr<Event> event;
};

struct EventRecord {
  std::shared_ptr<Event> event;
};

struct GraphAllocation {
  std::shared_ptr<GraphMemory> memory;
};

struct GraphFree {
  std::shared_ptr<GraphMemory> memory;
};

/// A write of a word, or a wait until `((word ^ flip) - value) & mask` is zero, or until it is not.
struct WordOperation {
  enum Kind : uint32_t { Write, WaitForZero, WaitForNonzero };
  CUdeviceptr address;
  uint64_t value, flip, mask;
  Kind kind;
  uint32_t bytes;
};

struct WordOperations {
  std::vector<WordOperation> list;
};

struct Conditional {
  std::shared_ptr<Condition> condition;
  CUgraphConditionalNodeType type;
  std::vector<std::shared_ptr<Graph>> bodies;
};

using Operation = std::variant<KernelLaunch, Copy, Fill, HostCall, ChildGraph, Empty, EventWait, EventRecord,
                               GraphAllocation, GraphFree, WordOperations, Conditional>;

// These check their arguments, and resolve handles in `context`.
KernelLaunch makeLaunch(const CUDA_KERNEL_NODE_PARAMS_v1 &params, Context &context);
Copy makeCopy(const CUDA_MEMCPY3D &params);
Fill makeFill(const CUDA_MEMSET_NODE_PARAMS &params);
HostCall makeHostCall(const CUDA_HOST_NODE_PARAMS &params);
GraphFree makeGraphFree(CUdeviceptr address);
WordOperation makeWait(CUdeviceptr address, uint32_t bytes, uint64_t value, unsigned flags);
WordOperation makeWrite(CUdeviceptr address, uint32_t bytes, uint64_t value);
/// The launch runtime checks a launch when it runs, which for a graph's node would be too late.
void checkNode(const KernelLaunch &launch);
/// Applies one of CUDA's launch attributes, or refuses it.
void applyAttribute(KernelLaunch &launch, CUlaunchAttributeID id, const CUlaunchAttributeValue &value);

// These enqueue the work at once: Stream::submit has seen to capture and to the legacy stream.
void run(const KernelLaunch &launch, Stream &stream);
void run(const Copy &copy, Stream &stream);
void run(const Fill &fill, Stream &stream);
void run(const HostCall &call, Stream &stream);
void run(const ChildGraph &child, Stream &stream);
inline void run(const Empty &, Stream &) {}
void run(const EventWait &wait, Stream &stream);
void run(const EventRecord &record, Stream &stream);
void run(const GraphAllocation &allocation, Stream &stream);
void run(const GraphFree &release, Stream &stream);
void run(const WordOperations &operations, Stream &stream);
void run(const Conditional &conditional, Stream &stream);
void runAny(const Operation &operation, Stream &stream);
/// For a node of a graph that spans contexts.
void runInContext(Context &home, const Operation &operation, Stream &stream);

// The same, for a thread that does not hold the lock.
void enqueue(const Copy &copy, ptx2amd_stream queue);
void enqueue(const Fill &fill, ptx2amd_stream queue);

/// A copy of some work, which later updates of a graph leave alone. It needs no lock, and may wait for its queue.
using Work = std::function<void(ptx2amd_stream)>;
/// For the stream's thread, which keeps the memory that it needs.
Work workOf(const KernelLaunch &launch, Stream &stream);
/// Has the stream's thread do the work, in a queue of its own. The stream waits for it, but the caller does not.
void runOnThread(Work work, Stream &stream);

} // namespace ptx2amd::cuda
