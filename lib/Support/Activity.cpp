#include "ptx2amd/Support/Activity.h"

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>

#include <csignal>
#include <mutex>
#include <stdexcept>

using namespace llvm;

namespace ptx2amd {
namespace {

cl::opt<std::string> plannedFailure("ptx2amd-fail", cl::value_desc("PHASE,NAME,HOW"),
                                    cl::desc("Fails on purpose, to test the recovery from crashes"));

void *volatile escaped;

// NOLINTBEGIN(misc-no-recursion,clang-analyzer-unix.Malloc): these faults are the purpose.
void overflowStack(volatile char *outer) {
  volatile char frame[512] = {*outer};
  if (!escaped)
    overflowStack(frame);
  *outer = frame[0];
}

void failOnPurpose(StringRef how) {
  if (how == "error")
    report_fatal_error("a failure on purpose");
  if (static std::mutex mutex; how == "lock") {
    std::scoped_lock lock(mutex);
    report_fatal_error("a failure with a lock held");
  }
  if (how == "signal")
    std::raise(SIGSEGV);
  if (char first = 0; how == "stack")
    overflowStack(&first);
  if (how == "memory")
    escaped = ::operator new(PTRDIFF_MAX);
  if (how == "exception")
    throw std::out_of_range("an exception on purpose");
  if (how == "heap") { // The C library notices while it holds its lock, and aborts.
    escaped = std::malloc(1 << 14);
    [[maybe_unused]] void *volatile neighbour = std::malloc(1 << 14);
    std::free(escaped);
    std::free(escaped);
  }
}
// NOLINTEND(misc-no-recursion,clang-analyzer-unix.Malloc)

} // namespace

Activity::Activity(StringRef phase, const char *kind, StringRef name) {
  current = {name, kind};
  if (auto [place, how] = StringRef(plannedFailure).rsplit(','); place.split(',') == std::pair(phase, name))
    failOnPurpose(how);
}

} // namespace ptx2amd
