// ptx2amd profile: runs a program on the simulator, and shows what each source line costs.
#include "LineProfile.h"
#include "SimulatedRun.h"
#include "ptx2amd/Base/Files.h"

#include <llvm/Support/FileUtilities.h>

using namespace llvm;

namespace ptx2amd::tool {
namespace {

struct Profile : Verb {
  SimulatedRun program;
  std::string page, saved;
  uint64_t mostLines = 10;

  void declare(Options &options) override {
    options.option("--html", page, "FILE", "Also write a page with the annotated source");
    options.option("--top", mostLines, "N", "List this many lines of each kernel");
    options.option("--from", saved, "FILE", "Run nothing, and read what PTX2AMD_LINE_PROFILE recorded");
    program.declare(options);
    options.footer("Usage: ptx2amd profile [OPTIONS] -- PROGRAM [ARGUMENT...]\n\n"
                   "Example:\n"
                   "  nvcc -lineinfo app.cu -o app && ptx2amd profile --html app.html -- ./app");
  }

  int show(const std::string &path) const {
    Expected<LineProfile> profile = LineProfile::read(path);
    if (!profile)
      return fail(toString(profile.takeError()));
    if (profile->kernels.empty())
      return fail("no kernel ran on the simulator, so there is no profile");
    profile->printTable(outs(), mostLines);
    if (page.empty())
      return Success;
    std::string html;
    raw_string_ostream out(html);
    profile->printPage(out);
    outs().flush();
    std::error_code error = files::replace(page, html);
    return error ? fail("cannot write '" + page + "': " + error.message()) : Success;
  }

  int run() override {
    if (!saved.empty())
      return program.command.empty() ? show(saved) : fail("give --from or a program, not both", BadUsage);
    SmallString<128> path;
    if (std::error_code error = sys::fs::createTemporaryFile("ptx2amd-profile", "jsonl", path))
      return fail("cannot create a temporary file: " + error.message());
    FileRemover remover(path);
    const char *flags = std::getenv("PTX2AMD_FLAGS");
    setenv("PTX2AMD_FLAGS", (std::string(flags ? flags : "") + " -g").c_str(), true);
    setenv("PTX2AMD_SIM_TIMING", "1", /*overwrite=*/false);
    int status = program.run("PTX2AMD_LINE_PROFILE", path.c_str());
    uint64_t size = 0;
    if (status != Success && (sys::fs::file_size(path, size) || !size))
      return status;
    int shown = show(path.c_str());
    return status != Success ? status : shown;
  }
};

const RegisterVerb<Profile> profile("profile",
                                    "Count what each source line of a program's kernels does, and estimate its time");

} // namespace
} // namespace ptx2amd::tool
