// Runs the stand-in that the program's name, or else its first argument, names.
#include "Toolkit.h"
#include "ptx2amd/Base/Files.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>

namespace ptx2amd::toolkit {

std::string ownFolder() {
  return llvm::sys::path::parent_path(llvm::sys::fs::getMainExecutable(nullptr, nullptr)).str();
}

std::string environment(const char *name) { return StringRef(std::getenv(name)).str(); }

bool answersVersion(StringRef program, const Words &words) {
  if (!llvm::is_contained(words, "--version") && !llvm::is_contained(words, "-V"))
    return false;
  // Tools choose a PTX version by this release.
  std::string release = environment("PTX2AMD_CUDA_VERSION");
  llvm::outs() << llvm::formatv("{0}: the stand-in of ptx2amd for NVIDIA's Cuda tool, which builds for AMD GPUs\n"
                                "Cuda compilation tools, release {1}, V{1}.0\n",
                                program, release.empty() ? "13.0" : release);
  return true;
}

bool isRegularFile(const std::string &path) { return llvm::sys::fs::is_regular_file(path); }

std::string readFile(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    throw Failure("cannot read '" + path + "': " + file.getError().message());
  return (*file)->getBuffer().str();
}

void writeFile(const std::string &path, StringRef contents) {
  if (std::error_code error = files::replace(path, contents))
    throw Failure("cannot write '" + path + "': " + error.message());
}

/// For clang's device link, CMake 3.25's Makefiles put paths in the build folder on the command line without quotes.
/// That folder holds the shadow toolkit, so the words that the shell has made of it can be joined again.
static Words withBuildFolderWhole(Words words) {
  constexpr StringRef gap("\0", 1);
  std::string folder = llvm::sys::path::parent_path(environment("PTX2AMD_TOOLKIT")).str();
  llvm::SmallVector<StringRef> parts;
  llvm::SplitString(folder, parts);
  if (parts.size() < 2 || words.empty())
    return words;
  std::string broken = llvm::join(parts, gap), line = llvm::join(words, gap);
  for (size_t at = 0; (at = line.find(broken, at)) != line.npos; at += folder.size())
    line.replace(at, broken.size(), folder);
  auto whole = llvm::split(line, gap);
  return {whole.begin(), whole.end()};
}

} // namespace ptx2amd::toolkit

int main(int argc, char **argv) {
  using namespace ptx2amd::toolkit;
  constexpr std::pair<StringRef, void (*)(Words)> standIns[] = {
      {"nvcc", runNvcc},     {"clang++", runClang},       {"ptxas", runPtxas},
      {"nvlink", runNvlink}, {"fatbinary", runFatbinary}, {"carry-ptx", runAndCarryPtx}};
  int first = argc > 1 && llvm::sys::path::filename(argv[0]) == "ptx2amd-toolkit";
  StringRef name = llvm::sys::path::filename(argv[first]);
  try {
    for (auto [known, run] : standIns) {
      if (name.starts_with(known)) {
        run(withBuildFolderWhole({argv + first + 1, argv + argc}));
        return 0;
      }
    }
    throw Failure("this program stands in for nvcc, clang++, ptxas, nvlink and fatbinary; see 'ptx2amd toolkit --help'",
                  2);
  } catch (const std::exception &error) {
    if (*error.what())
      llvm::errs() << name << " (ptx2amd): error: " << error.what() << '\n';
    const auto *failure = dynamic_cast<const Failure *>(&error);
    return failure ? failure->status : 1;
  }
}
