// What a program hands over as a module: PTX, fatbins, AMDGPU code objects or bundles.
#pragma once

#include "Context.h"
#include "ptx2amd/Base/Cubin.h"
#include "ptx2amd/Jit/Program.h"

#include <functional>
#include <optional>

namespace ptx2amd::cuda {

/// The options of a JIT call, and the logs that it fills.
class JitOptions {
public:
  JitOptions() = default;
  JitOptions(unsigned count, const CUjit_option *options, void **values);

  /// Runs one compilation, without the lock. It logs and traces the outcome, and returns the object or fails.
  /// `since` is when it began, if that was earlier.
  std::string compile(const std::string &subject, const std::function<jit::Result()> &compilation, uint64_t since = 0);
  /// Fails, with the cause in the error log and on standard error.
  [[noreturn]] void refuse(CUresult code, const std::string &cause);

  jit::Options compiler;
  std::string firstKernel; ///< The one that the module is being loaded for, if that is known.
  Blocks firstBlocks;

private:
  struct Log {
    char *buffer = nullptr;
    size_t capacity = 0;
    void **filled = nullptr;
    void append(std::string_view text) const;
  };
  Log errors, info;
  void **wallTime = nullptr;
};

/// The device code in an image.
struct Image {
  std::vector<std::string> amdCode;
  std::vector<jit::Unit> ptx;
  std::string whyNoPtx;
  uint64_t unpackedBytes = 0; ///< Of the AMD code that came from fatbins.
  jit::Lifetime lifetime = jit::Lifetime::Passing;

  /// Adds what these bytes hold. `name` is what diagnostics call PTX text.
  void add(std::string_view bytes, const std::string &name, JitOptions &options);
  /// The same for an image of unknown size, which may also be a compiled program's wrapper.
  void addFromPointer(const void *image, JitOptions &options);
  void addPtx(std::vector<container::PtxUnit> units);
  void addFile(const char *path, JitOptions &options);
};

jit::Program makeProgram(std::vector<jit::Unit> units, const jit::Options &options);

} // namespace ptx2amd::cuda
