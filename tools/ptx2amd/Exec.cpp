// ptx2amd exec: runs a program with the drop-in libraries in place of NVIDIA's.
#include "Installation.h"
#include "SimulatedRun.h"
#include "ptx2amd/Base/Places.h"

#include <llvm/ADT/StringExtras.h>

#include <cstring>
#include <unistd.h>

namespace ptx2amd::tool {
namespace {

/// The shell's statuses, which leave the low ones to the program.
constexpr int CannotRun = 126, NotFound = 127;

/// The loader library does the replacing. The search path is for tools that look for a library without loading it.
void redirectLibraries() {
  constexpr llvm::StringRef loader = "libptx2amd-loader.so";
  // That of an outer `exec` goes, since two would each wrap the same functions.
  std::string auditors = prefix() / "lib" / loader.str();
  for (llvm::StringRef other : llvm::split(std::getenv("LD_AUDIT"), ':'))
    if (!other.empty() && !other.ends_with(loader))
      auditors += ":" + other.str();
  setenv("LD_AUDIT", auditors.c_str(), true);
  prependTo("LD_LIBRARY_PATH", dropInFolder());
}

void offerAssembler() {
  if (const char *path = std::getenv("PATH"))
    setenv("PATH", (path + (":" + prefix().string()) + "/libexec/ptx2amd/fallback").c_str(), true);
}

struct Exec : Verb {
  std::string device, trace, suppressions;
  bool check = false, checksLeaks = false;
  std::vector<std::string> command;

  void declare(Options &options) override {
    options.option("--device", device, "DEVICE", "Run on this device, such as hip:0 or sim:gfx942 (PTX2AMD_DEVICE)");
    options.option("--trace", trace, "FILE",
                   "Log each CUDA call to stderr, a text file, or a .json Chrome trace (PTX2AMD_TRACE)");
    options.flag("--check", check, "Run on the simulator, and report races and bad accesses (PTX2AMD_CHECK)");
    options.flag("--leak-check", checksLeaks,
                 "As --check, and also report memory that is never freed (PTX2AMD_CHECK_LEAKS)");
    options.option("--suppressions", suppressions, "FILE",
                   "As --check, but leave out the findings that this file lists (PTX2AMD_CHECK_SUPPRESSIONS)");
    options.command(command);
    options.footer("Usage: ptx2amd exec [OPTIONS] -- PROGRAM [ARGUMENT...]\n\n"
                   "Examples:\n"
                   "  nvcc app.cu -o app && ptx2amd exec -- ./app\n"
                   "  ptx2amd exec --device sim:gfx942 --trace calls.json -- python3 train.py");
  }

  int run() override {
    if (command.empty() || command[0].empty())
      return fail("name a program to run: ptx2amd exec -- PROGRAM [ARGUMENT...]", BadUsage);
    if (!std::filesystem::exists(dropInFolder() / "libcuda.so.1"))
      return fail("the drop-in libraries are missing from " + dropInFolder().string() + "; build or reinstall ptx2amd");
    check |= checksLeaks || !suppressions.empty();
    if (checksLeaks)
      setenv("PTX2AMD_CHECK_LEAKS", "1", true);
    if (!suppressions.empty()) {
      if (access(suppressions.c_str(), R_OK))
        return fail("cannot read '" + suppressions + "': " + std::strerror(errno));
      setenv("PTX2AMD_CHECK_SUPPRESSIONS", std::filesystem::absolute(suppressions).c_str(), true);
    }
    if (check && !device.empty() && !device.starts_with("sim"))
      return fail("--check needs the simulator, but --device is " + device, BadUsage);
    if (!trace.empty())
      setenv("PTX2AMD_TRACE", trace.c_str(), true);
    if (check)
      return SimulatedRun{device, command}.check();
    redirectLibraries();
    offerAssembler();
    if (!device.empty())
      setenv("PTX2AMD_DEVICE", device.c_str(), true);

    std::vector<char *> arguments;
    for (std::string &word : command)
      arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    int error = errno;
    return fail("cannot run '" + command[0] + "': " + std::strerror(error), error == ENOENT ? NotFound : CannotRun);
  }
};

const RegisterVerb<Exec> exec("exec", "Run a CUDA program on the AMD GPU or the simulator");

} // namespace
} // namespace ptx2amd::tool
