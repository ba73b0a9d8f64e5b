#include "Session.h"

#include "ptx2amd/Base/Files.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/LineIterator.h>
#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <cstdlib>
#include <unistd.h>

namespace ptx2amd::sim {
namespace {

struct Kind {
  std::string_view option;
  const char *title;
};
/// In the order of Finding.
constexpr Kind kinds[] = {{"bounds", "bad address"},
                          {"alignment", "misaligned access"},
                          {"uninitialised", "uninitialised read"},
                          {"races", "race in shared memory"},
                          {"global-races", "race in global memory"},
                          {"stream-races", "race between streams"},
                          {"masks", "bad member mask"},
                          {"api-errors", "ignored error"},
                          {"double-frees", "double free"},
                          {"leaks", "leak"},
                          {"", "fault"}};

constexpr u32 bitOf(Finding kind) { return 1u << unsigned(kind); }

/// Returns 0 unless the word names a kind from `first` on.
u32 kindNamed(std::string_view word, Finding first) {
  const Kind *kind = std::find_if(&kinds[unsigned(first)], &kinds[unsigned(Finding::Fault)],
                                  [&](const Kind &each) { return each.option == word; });
  return bitOf(Finding(kind - kinds)) & ~bitOf(Finding::Fault);
}

std::string listKinds(Finding first) {
  std::string list;
  for (auto kind = unsigned(first); kind < unsigned(Finding::Fault); ++kind)
    list += (list.empty() ? "" : kind + 1 < unsigned(Finding::Fault) ? ", " : " or ") + std::string(kinds[kind].option);
  return list;
}

/// Only * is special, since C++ names are full of what else a glob gives a meaning.
bool hasMatch(llvm::StringRef text, llvm::StringRef pattern) {
  return llvm::any_of(llvm::split(text, '\n'), [&](llvm::StringRef line) {
    return llvm::all_of(llvm::split(pattern, '*'), [&](llvm::StringRef part) {
      size_t at = line.find(part);
      line = line.substr(at).substr(part.size());
      return at != line.npos;
    });
  });
}

/// This comes after the program's exit handlers and static destructors, which may still free memory.
[[gnu::destructor]] void finishSession() {
  if (settings().check)
    Session::instance().finish();
}

} // namespace

std::string titleOf(Finding kind) { return kinds[unsigned(kind)].title; }

Session &Session::instance() {
  static Session &value = *new Session;
  return value;
}

Session::Session() {
  if (!settings().checksLeaks)
    ignored = bitOf(Finding::Leak);
  if (const char *words = std::getenv("PTX2AMD_CHECK_IGNORE"))
    readIgnored(words);
  if (const char *path = std::getenv("PTX2AMD_CHECK_SUPPRESSIONS"); path && *path)
    readSuppressions(path);
}

void Session::readIgnored(std::string words) {
  std::ranges::replace(words, ',', ' ');
  for (std::string_view rest = words; !rest.empty();) {
    std::string word(takeWord(rest));
    u32 kind = kindNamed(word, Finding::Alignment);
    if (!kind && !word.empty())
      error = "the checker cannot ignore '" + word + "'; use " + listKinds(Finding::Alignment);
    ignored |= kind;
  }
}

void Session::readSuppressions(const char *path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) {
    error = format("cannot read the suppressions '%s': %s", path, file.getError().message().c_str());
    return;
  }
  for (llvm::line_iterator line(**file); !line.is_at_eof() && error.empty(); ++line) {
    llvm::StringRef text = line->trim();
    auto [word, pattern] = text.split(':');
    u32 chosen = word.trim() == "*" ? ~0u : kindNamed(word.trim(), Finding::Bounds);
    if (chosen && !pattern.empty())
      suppressions.push_back({chosen, pattern.trim().str()});
    else if (!text.empty() && !text.starts_with("#"))
      error = format("%s:%ld: a suppression is KIND:PATTERN, where the kind is *, %s", path, line.line_number(),
                     listKinds(Finding::Bounds).c_str());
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
  if (exitStatus || announced.empty())
    return;
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

bool Session::isSuppressed(const Announcement &finding) const {
  return std::ranges::any_of(suppressions, [&](const Suppression &each) {
    return (each.kinds & bitOf(finding.kind)) &&
           hasMatch(finding.headline + "\n" + finding.message + "\n" + finding.fullNames, each.pattern);
  });
}

Session::Outcome Session::announce(const Announcement &finding) {
  constexpr size_t mostPrinted = 100;
  if (isSuppressed(finding))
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
