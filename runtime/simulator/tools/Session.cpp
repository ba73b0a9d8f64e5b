#include "Session.h"

#include "ptx2amd/Base/Files.h"

#include <llvm/Support/MemoryBuffer.h>

#include <cstdlib>
#include <unistd.h>
#include <utility>

namespace ptx2amd::sim {
namespace {

/// This comes after the program's exit handlers and static destructors, which may still free memory.
[[gnu::destructor]] void finishSession() {
  if (settings().check)
    Session::instance().finish();
}

} // namespace

Session &Session::instance() {
  static Session &value = *new Session;
  return value;
}

Session::Session() {
  if (!settings().checksLeaks)
    filter.ignore(Finding::Leak);
  try {
    if (const char *words = std::getenv("PTX2AMD_CHECK_IGNORE"))
      filter.readIgnored(words);
    if (const char *path = std::getenv("PTX2AMD_CHECK_SUPPRESSIONS"); path && *path) {
      auto file = llvm::MemoryBuffer::getFile(path);
      if (!file)
        stop(Fault::None, "cannot read the suppressions '%s': %s", path, file.getError().message().c_str());
      filter.readSuppressions((*file)->getBuffer(), path);
    }
  } catch (const Stop &refusal) {
    error = refusal.cause;
  }
}

std::string Session::start() {
  std::lock_guard lock(mutex);
  if (!std::exchange(process, getpid()))
    on_exit([](int status, void *) { instance().exitStatus = status; }, nullptr);
  return error;
}

void Session::finish() {
  if (process != getpid()) // A forked child has only copies of its parent's findings.
    return;
  announceHeld(Finding::ApiError);
  announceHeld(Finding::Leak);
  std::lock_guard lock(mutex);
  if (exitStatus || (announced.empty() && error.empty()))
    return;
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

Session::Outcome Session::announce(const Announcement &finding) {
  constexpr size_t mostPrinted = 100;
  if (filter.suppresses(finding.kind, finding.headline + "\n" + finding.message + "\n" + finding.fullNames))
    return Outcome::Suppressed;
  std::lock_guard lock(mutex);
  if (!announced.insert(finding.headline).second)
    return Outcome::Repeated;
  if (announced.size() <= mostPrinted)
    std::fprintf(stderr, "ptx2amd: check: %s\n", finding.message.c_str());
  else if (announced.size() == mostPrinted + 1)
    std::fprintf(stderr, "ptx2amd: check: only the first %zu findings are printed in full\n", mostPrinted);
  return Outcome::New;
}

void Session::count(const std::map<std::string, u64> &timesByHeadline) {
  const char *path = std::getenv("PTX2AMD_CHECK_LOG");
  if (timesByHeadline.empty() || !path)
    return;
  std::string lines;
  for (const auto &[headline, times] : timesByHeadline)
    lines += format("%lu %s\n", times, headline.c_str());
  if (std::error_code error = files::append(path, lines))
    std::fprintf(stderr, "ptx2amd: warning: cannot add the findings to '%s': %s\n", path, error.message().c_str());
}

void Session::report(const Announcement &finding, u64 times) {
  if (announce(finding) != Outcome::Suppressed)
    count({{finding.headline, times}});
}

void Session::hold(u64 key, Announcement finding) {
  std::lock_guard lock(mutex);
  Held &entry = held[{finding.kind, key}][finding.headline];
  if (!entry.times++)
    entry.finding = std::move(finding);
}

void Session::withdraw(Finding kind, u64 key) {
  std::lock_guard lock(mutex);
  held.erase({kind, key});
}

void Session::announceHeld(Finding kind) {
  std::unique_lock lock(mutex);
  auto first = held.lower_bound({kind, 0}), last = held.upper_bound({kind, ~u64(0)});
  decltype(held) due(std::make_move_iterator(first), std::make_move_iterator(last));
  held.erase(first, last);
  lock.unlock();
  if (process == getpid())
    for (const auto &[key, findings] : due)
      for (const auto &[headline, entry] : findings)
        report(entry.finding, entry.times);
}

} // namespace ptx2amd::sim
