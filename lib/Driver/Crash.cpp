#include "Crash.h"
#include "ptx2amd/Driver/Driver.h"
#include "ptx2amd/Support/Activity.h"
#include "ptx2amd/Support/Names.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/Path.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <malloc.h>
#include <mutex>
#include <unistd.h>

using namespace llvm;

namespace ptx2amd::driver {
namespace {

constexpr int signalStatusBase = 128;
constexpr unsigned secondsForLock = 5;

/// Text that needs no heap, which a crash may have left damaged, locked or full.
struct FixedText {
  char bytes[PATH_MAX] = {};
  size_t size = 0;

  FixedText &operator<<(StringRef text) {
    size += std::string_view(text).copy(bytes + size, sizeof bytes - 1 - size);
    return *this;
  }
  StringRef str() const { return {bytes, size}; }
};

thread_local FixedText fatalError;
ArrayRef<StringRef> fallbackTexts;
FixedText reproducerPrefix, lastReason;
Activity::Subject lastSubject;
std::atomic<unsigned> openGuards;

bool writeAll(int file, StringRef text) {
  for (ssize_t written; !text.empty(); text = text.drop_front(written))
    if ((written = write(file, text.data(), text.size())) < 0)
      return false;
  return true;
}

FixedText save(StringRef extension, StringRef contents) {
  FixedText path = reproducerPrefix;
  path << "XXXXXX." << extension;
  int file = mkostemps(path.bytes, static_cast<int>(extension.size()) + 1, O_CLOEXEC);
  if (file < 0)
    return {};
  bool whole = writeAll(file, contents);
  if (close(file) == 0 && whole)
    return path;
  unlink(path.bytes);
  return {};
}

FixedText savePtx() {
  constexpr size_t mostFiles = 32;
  FixedText advice;
  for (StringRef text : fallbackTexts.size() <= mostFiles ? fallbackTexts : ArrayRef<StringRef>())
    if (FixedText path = save("ptx", text); path.size)
      advice << (advice.size ? " " : "; please report it with ") << path.str();
  return advice;
}

/// Reports a crash from which there is no way back. It is safe in a signal handler.
[[noreturn]] void giveUp(StringRef reason, const Activity::Subject &subject) {
  static std::atomic_flag taken;
  while (taken.test_and_set()) // Another thread is about to end the process.
    pause();
  FixedText line;
  line << "ptx2amd: error: internal compiler error";
  if (!subject.name.empty())
    line << " in " << subject.kind << " '" << subject.name.take_front(1000) << "'";
  line << ": " << reason << savePtx().str() << " [internal-error]\n";
  writeAll(STDERR_FILENO, line.str());
  std::_Exit(static_cast<int>(Status::InternalError));
}

[[noreturn]] void abandon(void *, const char *reason, bool) {
  (fatalError = {}) << StringRef(reason).split('\n').first.take_front(1000);
  if (CrashRecoveryContext *context = CrashRecoveryContext::GetCurrent())
    context->HandleExit(1);
  giveUp(fatalError.str(), Activity::current);
}

/// What abandoned work holds is never freed, so nothing could go on.
[[noreturn]] void runOutOfMemory() { giveUp("out of memory", Activity::current); }

[[noreturn]] void abandonException() try {
  if (std::exception_ptr thrown = std::current_exception())
    std::rethrow_exception(thrown);
  abandon(nullptr, "std::terminate was called", false);
} catch (const std::exception &error) {
  abandon(nullptr, error.what(), false);
} catch (...) {
  abandon(nullptr, "an unknown exception", false);
}

void installHandlers() {
  SmallString<128> folder;
  sys::path::system_temp_directory(/*erasedOnReboot=*/true, folder);
  reproducerPrefix << folder << "/ptx2amd-crash-";
  install_fatal_error_handler(abandon);
  install_bad_alloc_error_handler([](void *, const char *, bool) { runOutOfMemory(); });
  std::set_new_handler(runOutOfMemory);
  std::set_terminate(abandonException);
  std::signal(SIGXFSZ, SIG_IGN); // A write past `ulimit -f` then fails like any other.
  CrashRecoveryContext::Enable();
  // A stack overflow can only be handled on another stack.
  struct sigaction action;
  sigaction(SIGSEGV, nullptr, &action);
  action.sa_flags |= SA_ONSTACK;
  sigaction(SIGSEGV, &action, nullptr);
}

void installSignalStack() {
  thread_local char bytes[64 << 10];
  stack_t stack = {.ss_sp = bytes, .ss_size = sizeof bytes};
  sigaltstack(&stack, nullptr);
}

/// Abandoned work keeps its locks: the heap's, LLVM's, or a static variable's. Whatever needs one next waits for ever,
/// and in the end no thread runs.
void giveUpIfStalled(int) {
  constexpr std::clock_t leastWork = CLOCKS_PER_SEC / 500;
  static std::clock_t before;
  static unsigned idleSeconds;
  std::clock_t now = std::clock();
  idleSeconds = now - std::exchange(before, now) < leastWork ? idleSeconds + 1 : 0;
  if (idleSeconds == secondsForLock)
    giveUp(lastReason.str(), lastSubject);
  if (openGuards)
    alarm(1);
}

void giveUpIfDamaged() {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  lastReason = fatalError;
  lastSubject = Activity::current;
  std::signal(SIGALRM, giveUpIfStalled);
  alarm(1);
  if (!CrashRecoveryContext().RunSafely([] { mallinfo2(); })) // It locks and walks each arena.
    giveUp(lastReason.str(), lastSubject);
}

} // namespace

std::optional<Crash> runGuarded(function_ref<void()> work) {
  static std::once_flag once;
  std::call_once(once, installHandlers);
  installSignalStack();
  ++openGuards;
  scope_exit leave([] { --openGuards; });
  fatalError = {};
  Activity::Subject outer = Activity::current;
  CrashRecoveryContext context;
  // An exception that nothing catches goes to abandonException, while the context still stands.
  if (context.RunSafely([&]() noexcept { work(); }))
    return std::nullopt;
  if (!fatalError.size)
    fatalError << strsignal(context.RetCode - signalStatusBase);
  giveUpIfDamaged();
  Crash crash{fatalError.str().str()};
  if (auto [name, kind] = std::exchange(Activity::current, outer); !name.empty())
    crash.place = std::string(" in ") + kind + " '" + readableName(name) + "'";
  return crash;
}

void abortAfter(const Crash &crash) { giveUp(crash.reason, {}); }

void setFallbackReproducer(ArrayRef<StringRef> texts) { fallbackTexts = texts; }

std::string saveReproducer(StringRef extension, StringRef contents) { return save(extension, contents).str().str(); }

std::string adviseWithPtx() { return savePtx().str().str(); }

} // namespace ptx2amd::driver
