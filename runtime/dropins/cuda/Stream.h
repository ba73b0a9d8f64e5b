// Streams and events, with CUDA's rules for the default streams and for capture.
#pragma once

#include "Context.h"
#include "Operation.h"

#include <thread>

namespace ptx2amd::cuda {

class BodyRunner;
struct LaunchPool;

/// An event of the launch runtime, made on first use.
class Marker {
public:
  Marker() = default;
  Marker(const Marker &) = delete;
  Marker &operator=(const Marker &) = delete;
  ~Marker();

  void record(Stream &stream);
  /// Later work in the stream waits for the latest record.
  void blockStream(Stream &stream) const;
  bool isComplete() const;

  ptx2amd_event event = nullptr;

private:
  int device = -1;
};

/// The nodes that a capturing stream's next node depends on.
struct Frontier {
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> edges;

  void add(CUgraphNode node, CUgraphEdgeData edge = {});
  /// Whether no edge has data.
  bool isPlain() const;
};

struct Capture {
  std::shared_ptr<Graph> graph;
  bool ownsGraph = true;
  uint64_t id = nextId();
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<Stream *> streams; ///< The origin comes first.
  bool invalidated = false;

  [[noreturn]] void invalidate(CUresult cause) {
    invalidated = true;
    fail(cause);
  }
};

struct Stream {
  Stream(Context &context, unsigned flags, int priority);
  ~Stream();

  /// Runs the operation in stream order, or adds it to the graph being captured.
  void submit(Operation operation);
  /// Brackets work that is not an Operation. The first keeps the order between the legacy and the blocking streams.
  void beginWork();
  void endWork() { ++submitted; }
  void synchronize();
  /// Later work waits for all that `other` holds now.
  void waitFor(Stream &other);
  /// A stream without a handle, for the nodes of this one's graphs that run beside it or in another context.
  Stream &branch(Context &home, size_t index);
  /// Gives up the handle. Work already in the stream still runs.
  void destroy();
  bool isLegacy() const { return this == context->legacyStream.get(); }

  Context *context;
  ptx2amd_stream queue = nullptr;
  unsigned flags;
  int priority;
  uint64_t id = nextId();
  Hints hints;
  std::shared_ptr<Capture> capture;
  Frontier frontier;
  std::shared_ptr<BodyRunner> bodyRunner; ///< Made for the first work that needs a thread.
  std::shared_ptr<LaunchPool> launchPool; ///< Made for its first kernel that launches others.

private:
  Marker progress;
  std::map<std::pair<Context *, size_t>, std::unique_ptr<Stream>> branches;
  /// Counts of work, so that streams wait for each other only when there is something new to wait for.
  uint64_t submitted = 0, seenByLegacy = 0, legacySeen = 0;
};

/// How long a thread of the host sleeps between looks at memory that something else will change.
inline constexpr std::chrono::microseconds pollingInterval{50};

/// The state of an interprocess event. Its records take tickets, and streams mark those as they reach them.
class SharedEvent {
public:
  struct Page;

  explicit SharedEvent(const Device &device);
  SharedEvent(const Device &device, const CUipcEventHandle &handle);
  SharedEvent(const SharedEvent &) = delete;
  SharedEvent &operator=(const SharedEvent &) = delete;
  ~SharedEvent();

  CUipcEventHandle handle() const;
  void record(Stream &stream) const;
  // These three are about the latest record of any process.
  void blockStream(Stream &stream) const;
  bool isComplete() const;
  void wait(const Device &device) const;

private:
  Page &page;
};

struct Event {
  Context *context;
  unsigned flags;
  Marker marker;
  /// Set while the latest record is in a capture, which has ended if the pointer has expired.
  bool captured = false;
  std::weak_ptr<Capture> capture;
  Frontier frontier;
  std::unique_ptr<SharedEvent> shared;
};

using Streams = Handles<Stream, CUstream>;
using Events = Handles<Event, CUevent>;

/// Resolves a handle, or a name of the current context's default streams.
std::shared_ptr<Stream> streamFor(CUstream handle);
std::shared_ptr<Stream> makeStream(Context &context, unsigned flags, int priority = 0);
/// Destroys the context's events too.
void destroyStreams(Context &context);
bool isIdle(const Device &device);
void submitWordOperation(CUstreamBatchMemOpType kind, CUstream stream, CUdeviceptr address, uint64_t value,
                         unsigned flags);

/// `function` gets the device's fault, if there is one.
template <class Function> void callInOrder(Stream &stream, Function function) {
  auto owned = std::make_unique<Function>(function);
  auto trampoline = [](void *user, ptx2amd_status status) {
    std::unique_ptr<Function> called(static_cast<Function *>(user));
    CallbackScope scope;
    (*called)(resultOf(status));
  };
  check(ptx2amd_stream_call(stream.queue, trampoline, owned.get()));
  static_cast<void>(owned.release()); // The trampoline frees it.
}

// Capture

void captureOperation(Stream &stream, Operation operation);
void captureWait(Stream &stream, const Event &event);
/// Takes a stream that is going away out of its capture.
void abandonCapture(Stream &stream);
bool isBeingCaptured(const Graph &graph);
/// For a call that waits for the whole context.
void refuseWhileCapturing(const Context &context);
/// For a call that a graph would not replay, such as an allocation. The capture modes decide whether it may go on.
void refuseUnsafeCall();

} // namespace ptx2amd::cuda
