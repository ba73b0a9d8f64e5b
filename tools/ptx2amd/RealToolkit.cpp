#include "RealToolkit.h"

#include "FileTree.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/Regex.h>

using llvm::StringRef;
namespace fs = std::filesystem;

namespace ptx2amd::tool {
namespace {

constexpr char versionHeader[] = "cuda_runtime_api.h";
constexpr StringRef toolkitPrograms = R"(^(bin2c|crt|cu\+\+filt|cudafe\+\+|cuobjdump|nvdisasm|nvprune)$)";

/// The folder that nvcc says it runs from, or nothing.
fs::path askNvccForItsFolder(const fs::path &nvcc) {
  llvm::SmallString<128> log;
  if (llvm::sys::fs::createTemporaryFile("ptx2amd-nvcc", "txt", log))
    return {};
  llvm::FileRemover remover(log);
  std::string program = nvcc.string();
  llvm::sys::ExecuteAndWait(program, {program, "--dryrun", "-E", "-x", "cu", "/dev/null"}, std::nullopt,
                            {"", log.str(), log.str()});
  return StringRef(contentsOf(log.c_str())).split("#$ _HERE_=").second.split('\n').first.str();
}

std::vector<fs::path> sortedContents(const fs::path &folder) {
  std::error_code missing;
  std::vector<fs::path> paths(fs::directory_iterator(folder, missing), {});
  std::ranges::sort(paths);
  return paths;
}

/// The folders that each may have `include` and `lib`.
std::vector<fs::path> componentsOf(const fs::path &root) {
  for (const fs::path &whole : {root, root / "targets/x86_64-linux"})
    if (fs::exists(whole / "include" / versionHeader))
      return {whole};
  // CUDA 12's wheels have a folder for each package.
  return fs::exists(root / "cuda_runtime/include" / versionHeader) ? sortedContents(root) : std::vector<fs::path>{};
}

fs::path outermostRoot(fs::path root) {
  if (fs::exists(root / shadowMarker))
    root = fs::read_symlink(root / "nvvm").parent_path();
  root = fs::weakly_canonical(root);
  if (root.parent_path().filename() == "targets")
    return root.parent_path().parent_path();
  if (root.filename() == "cuda_nvcc" || root.filename() == "cuda_runtime")
    return root.parent_path();
  return fs::exists(root / "cu13/nvvm") ? root / "cu13" : root; // CUDA 13's wheels share that folder.
}

[[noreturn]] void refuse(const fs::path &root, const std::string &lacking) {
  throw std::runtime_error("there is no CUDA toolkit at " + root.string() + ": it lacks " + lacking +
                           "; name one with --cuda, or CUDAToolkit_ROOT");
}

} // namespace

fs::path findProgram(const std::string &name) {
  auto found = llvm::sys::findProgramByName(name);
  return found && fs::exists(*found) ? fs::absolute(*found) : fs::path();
}

RealToolkit RealToolkit::at(const Path &given) {
  RealToolkit cuda{outermostRoot(given)};
  std::vector<Path> components = componentsOf(cuda.root);
  if (components.empty())
    refuse(cuda.root, std::string("include/") + versionHeader);
  for (const Path &component : components) {
    if (fs::exists(component / "include"))
      cuda.includeFolders.push_back(component / "include");
    if (Path folder = component / (fs::exists(component / "lib64") ? "lib64" : "lib"); fs::exists(folder))
      cuda.libraryFolders.push_back(folder);
    if (Path header = component / "include" / versionHeader; fs::exists(header)) {
      unsigned version = 0;
      StringRef(contentsOf(header)).split("#define CUDART_VERSION").second.ltrim().consumeInteger(10, version);
      cuda.major = version / 1000;
      cuda.minor = version % 1000 / 10;
    }
  }

  // Such as PyTorch's conda environment, which has nvcc and the runtime's headers, but not the compiler's.
  if (std::ranges::none_of(cuda.includeFolders, [](const Path &folder) { return fs::exists(folder / "crt"); }))
    refuse(cuda.root, "include/crt, which comes with the package cuda-nvcc");

  Path compilers = components.size() == 1 ? cuda.root : cuda.root / "cuda_nvcc";
  cuda.nvvm = compilers / "nvvm";
  if (!fs::exists(cuda.nvvm / "libdevice"))
    refuse(compilers, "nvvm/libdevice");
  if (fs::exists(compilers / "bin/nvcc"))
    cuda.nvcc = compilers / "bin/nvcc";
  for (const Path &program : sortedContents(compilers / "bin"))
    if (!cuda.sharesFolderOf(program) || llvm::Regex(toolkitPrograms).match(program.filename().string()))
      cuda.programs.push_back(program);
  if (components.size() == 1 && fs::exists(components[0] / "bin") && fs::exists(components[0] / "nvvm"))
    cuda.rootForClang = components[0];
  return cuda;
}

bool RealToolkit::sharesFolderOf(const Path &file) const {
  return file.parent_path().parent_path() == root && fs::exists(root / "conda-meta");
}

/// The nvcc on PATH is often a script that starts the real one, which has its profile beside it.
RealToolkit RealToolkit::ofNvcc(const Path &nvcc) {
  Path folder = fs::canonical(nvcc).parent_path();
  if (!fs::exists(folder / "nvcc.profile"))
    if (Path said = askNvccForItsFolder(nvcc); fs::exists(said))
      folder = fs::canonical(said);
  return at(folder.parent_path());
}

RealToolkit RealToolkit::byDefault() {
  for (const char *variable : {"CUDAToolkit_ROOT", "CUDA_PATH", "CUDA_HOME"})
    if (const char *root = std::getenv(variable); root && *root)
      return at(root);
  Path nvcc = findProgram("nvcc");
  return nvcc.empty() ? at("/usr/local/cuda") : ofNvcc(nvcc);
}

} // namespace ptx2amd::tool
