// What the runtime and the drop-ins tell the simulator's checker: the order of queues, copies, and their own findings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

namespace ptx2amd::sim {

enum class Finding : uint8_t {
  Bounds,
  Alignment,
  Uninitialised,
  Race,
  GlobalRace,
  StreamRace,
  Mask,
  ApiError,
  DoubleFree,
  Leak,
  Fault
};

/// Equal rows of memory.
struct CheckedRows {
  const void *start;
  size_t pitch, bytes, count;
};

/// One item of a queue. These are called by the thread that runs it, in the queue's order.
class CheckedWork {
public:
  virtual ~CheckedWork() = default;

  virtual void start() = 0;
  virtual void copy(CheckedRows to, CheckedRows from) = 0;
  virtual void fill(CheckedRows to) = 0;
  /// A host function can pass anything on to the host, and can wait for anything.
  virtual void beforeHostFunction() = 0;
  virtual void afterHostFunction() = 0;
  virtual void finish() = 0;
};

/// All that comes before some place in a queue.
struct Past;

class CheckedQueue {
public:
  virtual ~CheckedQueue() = default;

  /// The thread that submits the work calls this.
  virtual std::shared_ptr<CheckedWork> submit() = 0;
  virtual std::shared_ptr<Past> past() = 0;
  virtual void waitFor(const Past &past) = 0;
};

/// One for all devices. Every method is thread-safe.
class Checks {
public:
  virtual std::unique_ptr<CheckedQueue> createQueue() = 0;
  /// The host has seen that this is over, or that all the work which has finished is.
  virtual void noteHostWait(const Past &past) = 0;
  virtual void noteHostWaitForAll() = 0;
  /// For device memory that another device or process can write.
  virtual void assumeWritten(const void *start, size_t bytes) = 0;
  /// The allocation is freed in the order of a queue, at the empty host function that `submit` adds to it.
  virtual void freeInOrder(const void *start, const std::function<void()> &submit) = 0;

  virtual bool wants(Finding kind) const = 0;
  /// A finding about the CUDA call that this thread is making. `title` names it in the summary.
  virtual void report(Finding kind, std::string_view title, std::string_view cause) = 0;
  /// The same for one that stands only if it has not been withdrawn when its kind is announced, or at exit.
  virtual void hold(Finding kind, uint64_t key, std::string_view title, std::string_view cause) = 0;
  virtual void withdraw(Finding kind, uint64_t key) = 0;
  virtual void announceHeld(Finding kind) = 0;

protected:
  ~Checks() = default;
};

/// A function that the plugin exports. It returns null if the checker is off.
inline constexpr char checksEntryName[] = "ptx2amdSimChecks";
using FindChecks = Checks *();

} // namespace ptx2amd::sim
