// The driver's common ground. One lock guards every object; a call releases it while it waits, copies or compiles.
#pragma once

#include "Api/Common.h"
#include "cuda/Calls.h"
#include "kit/Handles.h"
#include "ptx2amd/runtime.h"

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace ptx2amd::cuda {

using kit::immortal;

struct Context;
struct Stream;

/// Held for the length of every call. It first waits for the backlog, unless the call is known not to depend on that.
struct Locked {
  explicit Locked(const char *call = "");
  ~Locked();
};

/// Lets other threads in. Only objects held by shared_ptr are sure to survive it.
struct Unlocked {
  Unlocked();
  ~Unlocked();
};

/// Prints the cause, the first time that it comes up.
[[noreturn]] void fail(CUresult code, const std::string &cause);

CUresult resultOf(ptx2amd_status status);
/// Prints the launch runtime's message for a failure.
void noteStatus(ptx2amd_status status);
/// The same, and fails with it.
void check(ptx2amd_status status);

/// Makes a call of the launch runtime that may block.
template <class Function, class... Arguments> void checkUnlocked(Function function, Arguments... arguments) {
  Unlocked unlocked;
  check(function(arguments...));
}

/// A number that no other object has had.
uint64_t nextId();

template <class T> std::span<T> spanOf(T *items, size_t count) {
  require(items || !count);
  return {items, count};
}

struct DriverTable {
  /// The driver's lock guards its handles.
  struct Mutex {
    void lock() {}
    void unlock() {}
  };
  /// Before cuInit no handle is valid, and that is then the cause.
  [[noreturn]] static void refuse(int code);
};

template <class Object, class Handle> struct Handles : kit::Handles<Object, Handle, DriverTable> {
  using kit::Handles<Object, Handle, DriverTable>::all;
  static void removeOwnedBy(const Context &context) {
    std::erase_if(all(), [&](const auto &entry) { return entry.second->context == &context; });
  }
};

struct ThreadState {
  std::vector<Context *> contexts; ///< The top one is current.
  std::unordered_map<Context *, std::weak_ptr<Stream>> perThreadStreams;
  CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool perThreadDefault = false;
  bool inCallback = false;
};
ThreadState &thisThread();

/// Runs a function of the program's that must not call CUDA, on a thread that may not hold the lock.
struct CallbackScope {
  CallbackScope() { thisThread().inCallback = true; }
  ~CallbackScope() { thisThread().inCallback = false; }
};

/// The threads that run streams do not survive a fork.
void refuseCallsAfterFork();
/// For the checker: a fault makes the process fail, even if the program ignores it.
void failOnExitAfterFault();

/// See DriverServices.
bool runOnNativeStream(CUstream stream, void (*work)(void *hipStream, void *user), void *user);

} // namespace ptx2amd::cuda
