// One run of the compiler, as a child process.
#pragma once

#include "Cores.h"
#include "Outline.h"
#include "ptx2amd/Jit/Cache.h"
#include "ptx2amd/Jit/Program.h"

#include <chrono>

namespace ptx2amd::jit {

/// Something to compile, and where the cache keeps it.
struct Request {
  std::filesystem::path compiler;
  std::string build; ///< Which compiler that was when the key was made.
  std::vector<std::string> flags;
  std::string key;
  Cache cache;
};

/// The linker's build ID, which survives copying and packaging; without one, the file's size and time.
std::string identifyCompiler(const std::filesystem::path &compiler);

class Compilation {
public:
  /// Starts the compiler on `texts`, under the names of `units`. Throws std::system_error.
  /// Given `baseTexts`, it first makes the module's base object from those.
  Compilation(Request request, const std::vector<Unit> &units, const Texts &texts, const Texts &baseTexts = {});
  /// Stops the compiler if it still runs.
  ~Compilation();

  const std::string &key() const { return request.key; }
  /// Returns whether the compiler has ended. It returns early when the PTX is accepted, too.
  bool waitFor(std::chrono::milliseconds limit);
  /// Whether the compiler has checked all of the PTX, and refused nothing. Little can go wrong after that.
  bool isAccepted() const { return accepted; }
  /// How long it has worked. Unlike the time of day, this does not depend on what else the machine does.
  std::chrono::nanoseconds processorTime() const { return worked; }
  /// Once it has ended. The first call stores a good result in the cache.
  const Result &result();
  /// Waits for the base object, and stores it for that request. There is none if the compiler had anything to report.
  std::optional<Result> awaitBase(const Request &forBase);

private:
  Request request;
  File output, log;
  std::optional<File> base;
  std::optional<Lifeline> lifeline;
  bool accepted = false;
  pid_t child = 0;
  int status = 0;
  std::chrono::nanoseconds worked{};
  std::optional<Result> outcome;
};

} // namespace ptx2amd::jit
