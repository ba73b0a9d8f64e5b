// Runs a command under AMD's real ROCm, with an emulated kernel driver inside each of its processes.
#include "Targets.h"
#include "ptx2amd/Base/Places.h"

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <sys/resource.h>
#include <unistd.h>

namespace {

constexpr char usage[] = R"(Usage: on-rocm ARCH[,ARCH] COMMAND...

Runs a command on one or two emulated GPUs, which AMD's own HIP and ROCr drive. The simulator runs their kernels.

  PTX2AMD_HIP_LIBRARY        The libamdhip64 to use. The default is the one that ./dev install-rocm installs
  ON_ROCM_LOG=FILE           Appends a line for each packet that a queue runs
  ON_ROCM_NO_PCIE_ATOMICS=1  The GPUs' links to the host have no atomic operations
)";

int refuse(int status, const std::string &cause) {
  std::fprintf(stderr, "on-rocm: error: %s\n", cause.c_str());
  return status;
}

} // namespace

int main(int count, char **words) {
  if (count < 3) {
    bool asked = count == 2 && std::string_view(words[1]) == "--help";
    std::fputs(usage, asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  if (std::string error; onrocm::parseTargets(words[1], error).empty())
    return refuse(2, error);

  setenv("PTX2AMD_HIP_LIBRARY", DEFAULT_HIP, /*replace=*/0);
  std::filesystem::path hip = std::filesystem::absolute(std::getenv("PTX2AMD_HIP_LIBRARY"));
  if (!exists(hip))
    return refuse(2, hip.string() + " is missing; run ./dev install-rocm, or set PTX2AMD_HIP_LIBRARY");
  // A ROCm that has its own libstdc++ needs one that new, whichever the program would load.
  if (auto library = hip.parent_path() / "libstdc++.so.6"; exists(library))
    ptx2amd::prependTo("LD_PRELOAD", library);
  ptx2amd::prependTo("LD_PRELOAD", DRIVER);
  setenv(onrocm::targetsVariable, words[1], /*replace=*/1);
  setenv("PTX2AMD_DEVICE", "hip", /*replace=*/1);
  setenv("HSA_ENABLE_SDMA", "0", /*replace=*/1); // There are no copy engines, so ROCr copies with kernels.

  // Each buffer of a GPU is an open file.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  execvp(words[2], words + 2);
  return refuse(errno == ENOENT ? 127 : 126, std::string(words[2]) + ": " + std::strerror(errno));
}
