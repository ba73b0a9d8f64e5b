#include "Threads.h"
#include "Crash.h"

#include <llvm/Support/BuryPointer.h>
#include <llvm/Support/MathExtras.h>

#include <atomic>
#include <deque>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

using namespace llvm;

namespace ptx2amd::driver {
namespace {

/// LLVM recurses along chains of values, which are long in generated kernels.
constexpr size_t stackBytes = 64 << 20, stackGuardBytes = 1 << 20;
/// Under `ulimit -v`, a thread's stack and heap count in full, though little of them is used.
constexpr rlim_t addressSpacePerThread = 512 << 20;

thread_local bool hasDeepStack;

/// Asks for huge pages in the calling thread's heap, which glibc reserves whole. Faults on small ones cost a quarter of
/// a small kernel's time, and a long kernel is slowed by their translation.
void preferHugePages() {
  constexpr size_t page = 2 << 20, heapBytes = 64 << 20;
  void *passedOver = std::malloc(page); // The heap's first page is small already.
  BuryPointer(passedOver);
  if (passedOver)
    madvise(reinterpret_cast<void *>(alignDown(reinterpret_cast<uintptr_t>(passedOver), heapBytes)), heapBytes,
            MADV_HUGEPAGE);
}

} // namespace

void runInParallel(size_t count, unsigned threads, function_ref<void(size_t, unsigned)> work, Caller caller) {
  rlim_t room = RLIM_INFINITY;
  if (rlimit cap; !getrlimit(RLIMIT_AS, &cap))
    room = cap.rlim_cur / addressSpacePerThread;
  threads = std::clamp<rlim_t>(room, 1, threads);
  bool callerWorks = hasDeepStack && (caller == Caller::Works || room <= threads);
  std::atomic<size_t> next = 0;
  auto serve = [&](unsigned thread) {
    for (size_t index; (index = next++) < count;)
      work(index, thread);
  };
  struct Worker {
    function_ref<void(unsigned)> serve;
    unsigned number;
    pthread_t id;
  };
  auto start = [](void *worker) -> void * {
    hasDeepStack = true;
    preferHugePages();
    static_cast<Worker *>(worker)->serve(static_cast<Worker *>(worker)->number);
    return nullptr;
  };

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_attr_setguardsize(&attributes, stackGuardBytes);
  std::deque<Worker> workers;
  // Where the system allows no more threads, those that exist do the work.
  for (unsigned number = callerWorks; number < std::min<size_t>(threads, count); ++number) {
    Worker &worker = workers.emplace_back(Worker{serve, number});
    if (pthread_create(&worker.id, &attributes, start, &worker)) {
      workers.pop_back();
      break;
    }
  }
  pthread_attr_destroy(&attributes);
  if (workers.empty())
    serve(0);
  else if (callerWorks)
    if (std::optional<Crash> crash = runGuarded([&] { serve(0); })) // The other threads still use this frame.
      abortAfter(*crash);
  for (Worker &worker : workers)
    pthread_join(worker.id, nullptr);
}

} // namespace ptx2amd::driver
