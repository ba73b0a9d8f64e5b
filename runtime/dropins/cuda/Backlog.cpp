#include "Backlog.h"

#include "Module.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <unistd.h>
#include <utility>

namespace ptx2amd::cuda {
namespace {

struct Waiting {
  KernelLaunch launch;
  std::shared_ptr<Stream> stream;
};

/// The first stays until it has been submitted, so the backlog is empty only when no thread serves it.
std::deque<Waiting> &waiting() { return immortal<std::deque<Waiting>>(); }

/// Counts of all the launches that have entered and left.
std::atomic<uint64_t> added, removed;

void waitForAll() {
  for (uint64_t wanted = added, seen; (seen = removed) < wanted;)
    removed.wait(seen);
}

/// The program has been told that the launch succeeded. So now it fails as a kernel that faults does: no later work
/// runs without its results.
void lose(const Waiting &failed, CUresult cause) {
  Context &context = *failed.stream->context;
  if (context.lostLaunch || ptx2amd_device_fault(context.device.ordinal) != PTX2AMD_OK)
    return;
  context.lostLaunch = cause;
  report("the launch of '" + failed.launch.function->name + "' had waited for the compiler, and then failed; " +
         "CUDA_LAUNCH_BLOCKING=1 makes the launch itself return the error");
}

void submit(const Waiting &next) try {
  next.stream->context->checkUsable();
  next.launch.function->load(next.launch.function->buildFor(next.launch.config));
  next.stream->submit(next.launch);
} catch (const Failure &failure) {
  lose(next, CUresult(failure.code));
} catch (const std::exception &) {
  lose(next, CUDA_ERROR_OUT_OF_MEMORY);
}

void serve() {
  Locked locked("cuLaunchKernel");
  for (; !waiting().empty(); removed.notify_all()) {
    submit(waiting().front());
    waiting().pop_front();
    ++removed;
  }
}

void finishAtExit() {
  static pid_t process; // A forked child has no thread to wait for.
  if (!std::exchange(process, getpid()))
    std::atexit([] {
      if (getpid() == process)
        waitForAll();
    });
}

} // namespace

bool hasBacklog() { return added != removed; }

void addToBacklog(KernelLaunch launch, std::shared_ptr<Stream> stream) {
  constexpr size_t longest = 4096;
  finishAtExit();
  if (waiting().empty())
    std::thread(serve).detach();
  waiting().push_back({std::move(launch), std::move(stream)});
  ++added;
  if (waiting().size() >= longest)
    finishBacklog();
}

void finishBacklog() {
  if (!hasBacklog())
    return;
  Unlocked unlocked;
  waitForAll();
}

void finishBacklogBefore(const char *call) {
  // By their beginnings. These are what frameworks call between two launches; the launches see to the order themselves.
  static constexpr std::string_view independent[] = {"cuLaunchKernel",
                                                     "cuCtxGet",
                                                     "cuCtxSetCurrent",
                                                     "cuCtxPushCurrent",
                                                     "cuCtxPopCurrent",
                                                     "cuDeviceGetAttribute",
                                                     "cuDeviceGetCount",
                                                     "cuDevicePrimaryCtxGetState",
                                                     "cuFuncGet",
                                                     "cuFuncSet",
                                                     "cuKernelGet",
                                                     "cuLibraryGet",
                                                     "cuLibraryLoad",
                                                     "cuModuleGet",
                                                     "cuModuleLoad",
                                                     "cuOccupancy",
                                                     "cuMemAlloc_",
                                                     "cuPointerGetAttribute",
                                                     "cuStreamGet",
                                                     "cuStreamIsCapturing",
                                                     "cuGet"};
  if (hasBacklog() &&
      std::ranges::none_of(independent, [&](auto start) { return std::string_view(call).starts_with(start); }))
    finishBacklog();
}

} // namespace ptx2amd::cuda
