#include "Trace.h"

#include "Checker.h"
#include "Driver.h"
#include "ptx2amd/Base/Files.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <unistd.h>

namespace ptx2amd::cuda {
namespace {

using kit::Argument;
using Fields = std::vector<std::pair<std::string, std::string>>;

template <class... Values> std::string format(const char *pattern, Values... values) {
  char text[128];
  std::snprintf(text, sizeof text, pattern, values...);
  return text;
}

/// A JSON string. Bytes outside ASCII are escaped too, since they need not be valid UTF-8.
std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (unsigned char c : text)
    quoted += c == '"' || c == '\\' ? format("\\%c", c) : c < ' ' || c > '~' ? format("\\u%04x", c) : std::string(1, c);
  return quoted + '"';
}

/// Avoids "%f", whose decimal point follows the program's locale.
std::string microseconds(uint64_t nanoseconds) {
  return format("%" PRIu64 ".%03" PRIu64, nanoseconds / 1000, nanoseconds % 1000);
}

class Sink {
public:
  Sink() {
    const char *value = std::getenv("PTX2AMD_TRACE");
    std::string path = value ? value : "";
    if (path.empty() || path == "0")
      return;
    if (path == "1" || path == "stderr") {
      file = STDERR_FILENO;
      return;
    }
    if (size_t at = path.find("%p"); at != path.npos)
      path.replace(at, 2, std::to_string(getpid()));
    chrome = path.ends_with(".json");
    file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (chrome ? O_TRUNC : O_APPEND), 0666);
    if (file < 0)
      report("cannot write the trace to '" + path + "': " + std::strerror(errno), "warning");
  }

  bool isOn() const { return file >= 0; }

  void log(const char *name, const Fields &fields, const char *result, uint64_t start) {
    std::string duration = microseconds(nowInNanoseconds() - start);
    std::string list;
    for (const auto &[key, value] : fields)
      list += chrome ? quote(key) + ": " + quote(value) + ", " : (list.empty() ? "" : ", ") + key + "=" + value;
    std::lock_guard guard(lock);
    if (!chrome)
      return put(format("[%d] ", gettid()) + name + "(" + list + ") = " + result + " (" + duration + " us)\n");
    appendEvent("{\"name\": " + quote(name) + format(", \"ph\": \"X\", \"pid\": %d, \"tid\": %d", getpid(), gettid()) +
                ", \"ts\": " + microseconds(start) + ", \"dur\": " + duration + ", \"args\": {" + list +
                "\"result\": " + quote(result) + "}}");
  }

private:
  void put(const std::string &text, const files::Frame &frame = {}) const {
    if (std::error_code error = files::append(file, text, frame))
      report("cannot write the trace: " + error.message(), "warning");
  }

  /// Each event overwrites the closing brackets and adds them again, so the file is whole even after a crash.
  void appendEvent(const std::string &event) const { put(event, {"{\"traceEvents\": [\n", ",\n", "\n]}\n"}); }

  std::mutex lock;
  int file = -1;
  bool chrome = false;
};

thread_local bool insideCall;
thread_local std::array<const char *, 4> providers;

std::string describe(Argument::Kind kind, const uint64_t *values) {
  switch (kind) {
  case Argument::Long:
    return std::to_string(int64_t(values[0]));
  case Argument::Real: {
    char text[32];
    return {text, std::to_chars(text, std::end(text), std::bit_cast<double>(values[0])).ptr};
  }
  case Argument::Int:
    return std::to_string(int(values[0]));
  case Argument::Unsigned:
    return std::to_string(values[0]);
  case Argument::Address:
    return format("%#" PRIx64, values[0]);
  case Argument::Text:
    return values[0] ? quote(toPointer(values[0])) : "0";
  case Argument::Triple:
    return format("%" PRIu64 "x%" PRIu64 "x%" PRIu64, values[0], values[1], values[2]);
  default:
    return "{...}";
  }
}

} // namespace

uint64_t nowInNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t beginTrace() {
  if ((!immortal<Sink>().isOn() && !checksCalls()) || insideCall)
    return 0;
  insideCall = true;
  providers = {};
  return nowInNanoseconds();
}

void endTrace(const kit::CallRecord &record) {
  insideCall = false;
  if (checksCalls())
    checkCall(record);
  if (!immortal<Sink>().isOn())
    return;
  if (record.succeeded && std::string_view(record.name) == "cuGetExportTable") // Only our own libraries get a table.
    return;
  Fields fields;
  const char *names = record.argumentNames;
  for (const Argument &argument : record.arguments) {
    names += std::strspn(names, "(, ");
    std::string name(names, std::strcspn(names, ",)")), value = describe(argument.kind, argument.values);
    names += name.size();
    // CUDA returns its results through the first argument. A later pointer may be an empty array.
    if (fields.empty() && record.succeeded && argument.pointee && argument.values[0]) {
      uint64_t returned = 0;
      std::memcpy(&returned, toPointer(argument.values[0]), argument.pointeeBytes);
      value += " -> " + describe(argument.pointee, &returned);
    }
    fields.emplace_back(name, value);
  }
  std::string served;
  for (const char *provider : providers)
    served += !provider ? "" : (served.empty() ? "" : " and ") + std::string(provider);
  if (!served.empty())
    fields.emplace_back("servedBy", quote(served));
  immortal<Sink>().log(record.name, fields, record.result ? record.result : "?", record.startNanoseconds);
}

void servedBy(const char *provider) {
  if (!insideCall)
    return;
  auto isFreeOrSame = [&](const char *known) { return !known || known == std::string_view(provider); };
  if (auto place = std::ranges::find_if(providers, isFreeOrSame); place != providers.end())
    *place = provider;
}

void traceStep(const char *name, const std::string &subject, const char *result, uint64_t startNanoseconds) {
  if (immortal<Sink>().isOn())
    immortal<Sink>().log(name, {{"subject", subject}}, result, startNanoseconds);
}

} // namespace ptx2amd::cuda
