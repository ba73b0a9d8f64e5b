#include "Driver.h"

#include "Backlog.h"
#include "Stream.h"
#include "Trace.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <pthread.h>
#include <utility>

namespace ptx2amd::cuda {
namespace {

std::mutex driverLock;
std::atomic<bool> forked, sawFault;

thread_local ThreadState *threadState;

void endThread(void *) {
  if (!threadState->perThreadStreams.empty() && !forked) {
    Locked locked;
    for (auto &[context, stream] : threadState->perThreadStreams)
      if (std::shared_ptr<Stream> alive = stream.lock())
        alive->destroy();
  }
  delete std::exchange(threadState, nullptr);
}

} // namespace

/// A thread_local object would be destroyed before the exit handlers that still call us.
ThreadState &thisThread() {
  if (!threadState) {
    static pthread_key_t key = [] {
      pthread_key_t created;
      pthread_key_create(&created, endThread);
      return created;
    }();
    threadState = new ThreadState;
    pthread_setspecific(key, threadState);
  }
  return *threadState;
}

Locked::Locked(const char *call) {
  if (forked)
    fail(CUDA_ERROR_NOT_INITIALIZED,
         "CUDA cannot be used in a process forked after cuInit; start it with exec instead");
  if (thisThread().inCallback)
    fail(CUDA_ERROR_NOT_PERMITTED, "a host function or stream callback must not call CUDA");
  driverLock.lock();
  finishBacklogBefore(call);
}
Locked::~Locked() { driverLock.unlock(); }
Unlocked::Unlocked() { driverLock.unlock(); }
Unlocked::~Unlocked() { driverLock.lock(); }

void refuseCallsAfterFork() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

void failOnExitAfterFault() {
  auto handler = [](int exitStatus, void *) {
    if (forked || exitStatus)
      return;
    for (const Device &device : devices())
      noteStatus(ptx2amd_device_synchronize(device.ordinal));
    std::fflush(nullptr);
    if (sawFault)
      std::_Exit(EXIT_FAILURE);
  };
  on_exit(handler, nullptr);
}

void fail(CUresult code, const std::string &cause) {
  report(cause);
  fail(code);
}

void DriverTable::refuse(int code) {
  devices();
  fail(code);
}

CUresult resultOf(ptx2amd_status status) {
  static constexpr std::pair<ptx2amd_status, CUresult> results[] = {
      {PTX2AMD_OK, CUDA_SUCCESS},
      {PTX2AMD_NOT_READY, CUDA_ERROR_NOT_READY},
      {PTX2AMD_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE},
      {PTX2AMD_NO_DEVICE, CUDA_ERROR_NO_DEVICE},
      {PTX2AMD_INVALID_DEVICE, CUDA_ERROR_INVALID_DEVICE},
      {PTX2AMD_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY},
      {PTX2AMD_INVALID_IMAGE, CUDA_ERROR_INVALID_IMAGE},
      {PTX2AMD_WRONG_TARGET, CUDA_ERROR_NO_BINARY_FOR_GPU},
      {PTX2AMD_NOT_FOUND, CUDA_ERROR_NOT_FOUND},
      {PTX2AMD_NO_CODE, CUDA_ERROR_NO_BINARY_FOR_GPU},
      {PTX2AMD_INVALID_LAUNCH, CUDA_ERROR_INVALID_VALUE},
      {PTX2AMD_TOO_MANY_THREADS, CUDA_ERROR_INVALID_VALUE},
      {PTX2AMD_TOO_MUCH_SHARED, CUDA_ERROR_INVALID_VALUE},
      {PTX2AMD_TOO_MUCH_STACK, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES},
      {PTX2AMD_TOO_MANY_BLOCKS, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE},
      {PTX2AMD_INVALID_CLUSTER, CUDA_ERROR_INVALID_CLUSTER_SIZE},
      {PTX2AMD_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED},
      {PTX2AMD_EXITING, CUDA_ERROR_DEINITIALIZED},
      {PTX2AMD_FAULT_ASSERT, CUDA_ERROR_ASSERT},
      {PTX2AMD_FAULT_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS},
      {PTX2AMD_FAULT_MISALIGNED, CUDA_ERROR_MISALIGNED_ADDRESS},
      {PTX2AMD_FAULT_INSTRUCTION, CUDA_ERROR_ILLEGAL_INSTRUCTION},
      {PTX2AMD_FAULT_DEADLOCK, CUDA_ERROR_LAUNCH_TIMEOUT},
  };
  for (auto [from, to] : results)
    if (from == status)
      return to;
  return status >= PTX2AMD_FAULT ? CUDA_ERROR_LAUNCH_FAILED : CUDA_ERROR_UNKNOWN;
}

void noteStatus(ptx2amd_status status) {
  if (status >= PTX2AMD_FAULT)
    sawFault = true;
  // Programs poll, and probe for memory, so those results are not news.
  if (status != PTX2AMD_OK && status != PTX2AMD_NOT_READY && status != PTX2AMD_OUT_OF_MEMORY)
    report(ptx2amd_last_error());
}

void check(ptx2amd_status status) {
  if (status == PTX2AMD_OK)
    return;
  noteStatus(status);
  fail(resultOf(status));
}

uint64_t nextId() {
  static std::atomic<uint64_t> last;
  return ++last;
}

void cuGetErrorName(CUresult code, const char **name) {
  require(deref(name) = kit::findStatus(code) ? kit::statusName(code) : nullptr);
}

void cuGetErrorString(CUresult code, const char **text) {
  require(deref(text) = kit::findStatus(code) ? kit::statusText(code) : nullptr);
}

void cuDriverGetVersion(int *version) { deref(version) = CUDA_VERSION; }

} // namespace ptx2amd::cuda

const ptx2amd::kit::DriverServices &ptx2amd::kit::services() {
  using namespace cuda;
  static constexpr DriverServices table{
      .beginTrace = beginTrace,
      .endTrace = endTrace,
      .exchangePerThreadDefault =
          [](bool perThread) { return std::exchange(thisThread().perThreadDefault, perThread); },
      .report = [](const char *message) { report(message); },
      .runOnNativeStream = runOnNativeStream,
      .servedBy = servedBy,
      .targetOf = [](CUdevice device) -> const char * { return deviceAt(device).info->target; }};
  return table;
}
