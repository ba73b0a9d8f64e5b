#include "Basics.h"

#include <algorithm>
#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <sched.h>

namespace ptx2amd::sim {
namespace {

std::string formatList(const char *pattern, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  std::string text(std::vsnprintf(nullptr, 0, pattern, arguments), '\0');
  std::vsnprintf(text.data(), text.size() + 1, pattern, again);
  va_end(again);
  return text;
}

std::string_view variable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

template <class T> std::optional<T> numberVariable(const char *name, T least, std::string &error) {
  std::string_view text = variable(name);
  if (text.empty())
    return {};
  T value{};
  auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status == std::errc() && end == text.data() + text.size() && value >= least)
    return value;
  error = format("%s is '%s'; use a number that is at least %g", name, text.data(), double(least));
  return {};
}

bool choosesSecond(const char *name, const char *first, const char *second, std::string &error) {
  std::string_view text = variable(name);
  if (!text.empty() && text != first && text != second)
    error = format("%s is '%s'; use %s or %s", name, text.data(), first, second);
  return text == second;
}

unsigned usableProcessors() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof set, &set) ? 1 : CPU_COUNT(&set);
}

Settings readSettings() {
  Settings result;
  std::optional<u64> seed = numberVariable<u64>("PTX2AMD_SIM_SEED", 0, result.error);
  result.seed = seed.value_or(0);
  result.threads = numberVariable<unsigned>("PTX2AMD_SIM_THREADS", 1, result.error).value_or(usableProcessors());
  result.patience = numberVariable<double>("PTX2AMD_SIM_PATIENCE", 0, result.error);
  result.worstApproximations = choosesSecond("PTX2AMD_SIM_APPROX", "nearest", "worst", result.error);
  result.checksWaitStates = !choosesSecond("PTX2AMD_SIM_WAIT_STATES", "check", "ignore", result.error);
  result.weakMemory = choosesSecond("PTX2AMD_SIM_MEMORY", "coherent", "weak", result.error);
  if (result.weakMemory)
    result.threads = 1;
  std::string_view check = variable("PTX2AMD_CHECK");
  result.check = !check.empty() && check != "0";
  if (result.check)
    result.threads = 1;
  result.checksLeaks = choosesSecond("PTX2AMD_CHECK_LEAKS", "0", "1", result.error);
  result.unkindOrder = seed || result.check || result.weakMemory;
  result.timing = choosesSecond("PTX2AMD_SIM_TIMING", "0", "1", result.error);
  if (result.timing)
    result.threads = 1;
  result.lineProfile = variable("PTX2AMD_LINE_PROFILE");
  if (std::string_view commands = variable("PTX2AMD_DEBUG"); !commands.empty()) {
    result.debugger = commands;
    result.threads = 1;
  }
  return result;
}

} // namespace

std::string format(const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string text = formatList(pattern, arguments);
  va_end(arguments);
  return text;
}

void stop(Fault fault, const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string cause = formatList(pattern, arguments);
  va_end(arguments);
  throw Stop{fault, std::move(cause)};
}

void stopLane(unsigned lane, Fault fault, const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string cause = formatList(pattern, arguments);
  va_end(arguments);
  throw Stop{fault, std::move(cause), int(lane)};
}

bool isOneOf(std::string_view word, std::string_view list) {
  while (!list.empty())
    if (takeWord(list) == word)
      return true;
  return false;
}

void fillWithGarbage(void *memory, size_t bytes, Random &random) {
  constexpr size_t chunk = 8192, cacheLine = 64;
  alignas(cacheLine) static const auto pool = [] {
    std::array<u64, 2 * chunk / sizeof(u64)> words;
    Random source;
    for (u64 &word : words)
      word = source.next();
    return words;
  }();
  for (size_t done = 0; done < bytes; done += chunk)
    std::memcpy(static_cast<char *>(memory) + done, &pool[random.below(chunk / cacheLine) * cacheLine / sizeof(u64)],
                std::min(chunk, bytes - done));
}

const Settings &settings() {
  // Never destroyed: a dispatch may outlive the exit handlers.
  static const Settings &value = *new Settings(readSettings());
  return value;
}

} // namespace ptx2amd::sim
