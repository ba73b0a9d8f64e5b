// ptx2amd toolkit: makes a folder that looks like a CUDA toolkit, and builds for AMD.
#include "../toolkit/DefaultTargets.h"
#include "FileTree.h"
#include "RealToolkit.h"
#include "Verbs.h"
#include "ptx2amd/Base/Fatbin.h"
#include "ptx2amd/Base/Places.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/Regex.h>

#include <set>

using llvm::formatv;
using llvm::StringRef;
namespace fs = std::filesystem;

namespace ptx2amd::tool {
namespace {

constexpr unsigned markerVersion = 1;

/// NVIDIA's libraries that never touch a GPU, and so still work.
constexpr StringRef hostLibraries = "^lib(nvrtc.*|nvvm|nvToolsExt|nvtx3interop|culibos|cufilt|nvfatbin.*|OpenCL|"
                                    "nvJitLink.*|nvptxcompiler_static|metis_static)$";

/// Clang's device link compiles this file, which CUDA 12's wheels lack. Each object calls its own function as the
/// program starts, and the last call registers the linked code.
constexpr char linkStub[] = R"cpp(#ifndef __CUDA_ARCH__
#include <stdlib.h>
#include "fatbinary_section.h"
void **ptx2amdRegister(const void *) __asm__("__cudaRegisterFatBinary");
void ptx2amdRegisterEnd(void **) __asm__("__cudaRegisterFatBinaryEnd");
void ptx2amdUnregister(void **) __asm__("__cudaUnregisterFatBinary");
typedef void (*RegisterSymbols)(void **);
static inline void addObject(RegisterSymbols);

// The reference makes the linker take the object from a static library. The claim is for later device links.
#define DEFINE_REGISTER_FUNC(id) \
  extern "C" const __fatBinC_Wrapper_t __fatbinwrap##id; \
  __attribute__((used)) static const void *const reference##id = &__fatbinwrap##id; \
  __attribute__((used, aligned(1), section("__nv_module_id"))) static const char claim##id[] = "def " #id; \
  extern "C" void __cudaRegisterLinkedBinary##id(RegisterSymbols symbols, void *, void *, void (*)(void *)) { \
    addObject(symbols); \
  }
#include REGISTERLINKBINARYFILE

static void *__cudaPrelinkedFatbins[1];
#include FATBINFILE

static void **linkedCode;
static void removeCode() { ptx2amdUnregister(linkedCode); }

static inline void addObject(RegisterSymbols symbols) {
  static RegisterSymbols objects[NUM_PRELINKED_OBJECTS + 1];
  static int count;
  objects[count++] = symbols;
  if (count < NUM_PRELINKED_OBJECTS)
    return;
  linkedCode = ptx2amdRegister(&__fatDeviceText);
  for (int i = 0; i < count; ++i)
    objects[i](linkedCode);
  ptx2amdRegisterEnd(linkedCode);
  atexit(removeCode);
}
#endif
)cpp";

std::string shellQuoted(StringRef text) { return "'" + llvm::join(llvm::split(text, '\''), "'\\''") + "'"; }

struct Toolkit : Verb {
  std::string folder, cudaOption, compilerOption, flags, cudaArch;
  std::vector<std::string> archs;

  fs::path prefix = fs::path(llvm::sys::fs::getMainExecutable(nullptr, nullptr)).parent_path().parent_path();
  fs::path dropIns = prefix / "lib/ptx2amd", standIns = prefix / "libexec/ptx2amd/ptx2amd-toolkit";
  RealToolkit cuda;
  fs::path clang;
  toolkit::TargetChoice targets;
  FileTree tree;

  void declare(Options &options) override {
    options.option("folder", folder, "FOLDER", "The folder to make or update", Options::Required);
    options.option(
        "--arch", archs, "A[,B...]",
        "The targets; the default is the simulators in PTX2AMD_DEVICE, else this machine's GPUs, else gfx1200");
    options.option("--cuda", cudaOption, "FOLDER",
                   "The real toolkit: NVIDIA's folder, a conda environment, or site-packages/nvidia. The default is "
                   "CUDAToolkit_ROOT, CUDA_PATH or CUDA_HOME, else that of the nvcc on PATH, else /usr/local/cuda");
    options.option("--compiler", compilerOption, "PROGRAM", "An nvcc to use, or a clang++ to wrap as well");
    options.option("--flags", flags, "FLAGS", "Options for ptx2amd, as in --flags='--keep-going -g'");
    options.option("--cuda-arch", cudaArch, "N", "Build this PTX variant, such as 89, whatever the project asks for");
    options.footer("Example:\n  ptx2amd toolkit ~/amd-cuda --arch gfx1200,gfx942\n  PATH=~/amd-cuda/bin:$PATH make");
  }

  void chooseTargets() {
    std::string list = llvm::join(archs, ",");
    std::ranges::replace(list, ';', ',');
    targets = list.empty() ? toolkit::defaultTargets() : toolkit::TargetChoice{list, "as asked"};
    std::set<std::string> ids;
    for (StringRef name : llvm::split(targets.list, ',')) {
      std::vector<std::string> names = name == "native" ? nativeProcessorNames() : std::vector{name.str()};
      if (names.empty())
        throw std::runtime_error("'native' finds no AMD GPU on this machine; name a target, such as gfx942");
      for (const std::string &id : names) {
        std::string error;
        std::optional<Target> target = Target::parse(id, error);
        if (!target)
          throw std::runtime_error(error);
        ids.insert(target->id());
      }
    }
    targets.list = llvm::join(ids, ",");
  }

  void findTools() {
    fs::path compiler = compilerOption.empty() ? fs::path() : findProgram(compilerOption);
    if (!compilerOption.empty() && compiler.empty())
      throw std::runtime_error("cannot find the CUDA compiler '" + compilerOption + "'");
    if (StringRef(compiler.filename().string()).contains("clang"))
      clang = compiler;
    cuda = !compiler.empty() && clang.empty() ? RealToolkit::ofNvcc(compiler)
           : cudaOption.empty()               ? RealToolkit::byDefault()
                                              : RealToolkit::at(cudaOption);
    if (cuda.nvcc.empty() && clang.empty())
      throw std::runtime_error("the toolkit at " + cuda.root.string() +
                               " has no nvcc; name a clang++ with --compiler, or CMAKE_CUDA_COMPILER");
  }

  /// Changes whenever the same source would give other device code.
  std::string stamp() const {
    std::string inputs = llvm::join_items('\n', targets.list, flags, cudaArch, cuda.release());
    for (const fs::path &program : {prefix / "bin/ptx2amd", standIns, cuda.nvcc, clang})
      if (!program.empty())
        inputs += digest(contentsOf(program));
    return digest(inputs);
  }

  /// The scripts hold no path that depends on where the folder or ptx2amd is, so ccache can share their results.
  void addPrograms(const std::string &stamp) {
    auto standIn = [&](const std::string &name, const fs::path &compiler) {
      tree.script("bin/" + name,
                  formatv(R"sh(#!/bin/sh
# Written by 'ptx2amd toolkit', for the stamp {0}.
here=$(readlink -f "$0")
export PTX2AMD_TOOLKIT="${{here%/bin/*}" PTX2AMD_CUDA_ROOT={1} PTX2AMD_COMPILER={2}
export PTX2AMD_ARCH={3} PTX2AMD_FLAGS={4} PTX2AMD_CUDA_ARCH={5} PTX2AMD_CUDA_VERSION={6}
exec "$PTX2AMD_TOOLKIT/bin/ptx2amd-toolkit" {7} "$@"
)sh",
                          stamp, shellQuoted(cuda.rootForClang.string()), shellQuoted(compiler.string()),
                          shellQuoted(targets.list), shellQuoted(flags), shellQuoted(cudaArch), cuda.release(), name));
    };
    for (const fs::path &program : cuda.programs)
      tree.link("bin" / program.filename(), program);
    tree.link("bin/ptx2amd-toolkit", standIns);
    for (const char *name : {"ptxas", "nvlink", "fatbinary"})
      standIn(name, {});
    standIn("nvcc", cuda.nvcc);
    if (!clang.empty())
      standIn("clang++", clang);
    if (!tree.has("bin/crt"))
      tree.file("bin/crt/link.stub", linkStub);
    // Makefiles ask this for the architecture of the GPU. Like "native", it means the default.
    tree.script("bin/__nvcc_device_query", formatv("#!/bin/sh\nprintf {0}\n", container::defaultCapability));
    tree.link("on-path/nvcc", "../bin/nvcc"); // Alone, so that it hides no host compiler.
    tree.script("bin/ptx2amd-launch", R"sh(#!/bin/sh
# Runs a build's command so that a wrapper in it, which looks for nvcc, finds this one.
here=$(readlink -f "$0")
PATH="${here%/bin/*}/on-path:$PATH" exec "$@"
)sh");
    tree.file("bin/nvcc.profile",
              formatv(R"(TOP = $(_HERE_)/..
CICC_PATH = {0}/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(_HERE_):$(CICC_PATH):
INCLUDES += "-I{1}" $(_SPACE_)
SYSTEM_INCLUDES += "-isystem" "{1}/cccl" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64" "-Wl,--disable-new-dtags,-rpath={2}"
)",
                      cuda.nvvm.string(),
                      cuda.includeFolders.size() == 1 ? cuda.includeFolders[0].string() : "$(TOP)/include", runPath()));
  }

  std::string runPath() const {
    std::string folders = dropIns;
    for (const fs::path &libraries : cuda.libraryFolders)
      folders += ":" + libraries.string();
    return folders;
  }

  void addHeaders() {
    if (cuda.includeFolders.size() == 1)
      return tree.link("include", cuda.includeFolders[0]);
    for (const fs::path &headers : cuda.includeFolders)
      for (const fs::directory_entry &header : fs::directory_iterator(headers))
        tree.link("include" / header.path().filename(), header);
  }

  /// The rest of what build systems look for in NVIDIA's layout.
  void addLayout() {
    tree.link("lib", "lib64");
    tree.link("nvvm", cuda.nvvm);
    tree.link("targets/x86_64-linux/include", "../../include");
    tree.link("targets/x86_64-linux/lib", "../../lib64");
    tree.file("version.txt", "CUDA Version " + cuda.release() + ".0\n");
    tree.file("version.json", R"({"cuda": {"name": "CUDA SDK", "version": ")" + cuda.release() + ".0\"}}\n");
  }

  /// The libraries are linker scripts. A static one gives our shared library too, since the driver is shared anyway.
  void addLibraries() {
    fs::path release = dropIns / ("cuda-" + std::to_string(cuda.major));
    if (!fs::exists(release))
      throw std::runtime_error("the toolkit at " + cuda.root.string() + " is of CUDA " + cuda.release() +
                               ", and ptx2amd has the libraries of CUDA 11 to 13");
    for (const fs::directory_entry &link : fs::directory_iterator(release)) {
      std::string stem = link.path().stem();
      fs::path library = followLinkName(link.path());
      tree.link("lib64/" + stem + ".so", library);
      tree.link("lib64/stubs/" + stem + ".so", library);
      tree.link("lib64" / library.filename(), library);
      tree.file("lib64/" + stem + "_static.a", formatv("INPUT(\"{0}\")\n", library.string()));
    }
    // The linker looks for what the drop-ins need beside the links to them.
    for (const char *libraries : {"lib64/", "lib64/stubs/"})
      tree.link(libraries + std::string("libptx2amd-runtime.so.1"), prefix / "lib/libptx2amd-runtime.so.1");
    tree.file("lib64/libcudadevrt.a", "!<arch>\n");
    for (const fs::path &libraries : cuda.libraryFolders)
      for (const fs::path &library : std::set<fs::path>(fs::directory_iterator(libraries), {}))
        addRealLibrary(library, release);
  }

  void addRealLibrary(const fs::path &library, const fs::path &release) {
    std::string stem = StringRef(library.filename().string()).split('.').first.str();
    bool isArchive = library.extension() == ".a";
    if (!isArchive && !StringRef(library.filename().string()).contains(".so"))
      return;
    // Python's packages have each shared library under its soname alone.
    fs::path linkName = "lib64/" + stem + (isArchive ? ".a" : ".so");
    if (llvm::Regex(hostLibraries).match(stem)) {
      tree.link("lib64" / library.filename(), library);
      if (!tree.has(linkName) && !StringRef(library.filename().string()).contains(".alt."))
        tree.link(linkName, library);
    } else if (!tree.has(linkName) && !cuda.sharesFolderOf(library)) {
      // Some come in several archives, such as libcufft_static_nocallback.a. One that we lack is empty, so that only
      // a call into it fails the link.
      fs::path ours = release / (stem.substr(0, stem.find('_')) + ".so");
      tree.file(linkName, isArchive && fs::exists(ours)
                              ? formatv("INPUT(\"{0}\")\n", followLinkName(ours)).str()
                              : "/* ptx2amd does not replace " + stem + ", which needs an NVIDIA GPU. */\n");
    }
  }

  int run() override try {
    if (fs::exists(folder) && !fs::is_empty(folder) && !fs::exists(fs::path(folder) / shadowMarker))
      return fail("'" + folder + "' is neither empty nor a folder that this verb made");
    if (!llvm::Regex("^([0-9]+[af]?)?$").match(cudaArch))
      return fail("--cuda-arch takes a number such as 89 or 90a, not '" + cudaArch + "'", BadUsage);
    chooseTargets();
    findTools();
    std::string currentStamp = stamp();
    addPrograms(currentStamp);
    addLibraries();
    addHeaders();
    addLayout();
    tree.file(shadowMarker, formatv("version={0}\nstamp={1}\nrpath={2}\n", markerVersion, currentStamp, runPath()));
    tree.file("ptx2amd-stamp.h", "typedef char ptx2amd_stamp_" + currentStamp + ";\n");
    if (!fs::exists(fs::path(folder) /
                    shadowMarker)) { // So that the next run takes over what a kill leaves unfinished.
      FileTree marker;
      marker.file(shadowMarker, "");
      marker.apply(folder);
    }
    tree.apply(folder);
    llvm::outs() << formatv("Building CUDA for {0} ({1}), with {2}\n", targets.list, targets.reason,
                            (clang.empty() ? cuda.nvcc : clang).string());
    return Success;
  } catch (const std::runtime_error &error) {
    return fail(error.what());
  }
};

const RegisterVerb<Toolkit> toolkitVerb("toolkit", "Make a CUDA toolkit folder whose nvcc builds for AMD");

} // namespace
} // namespace ptx2amd::tool
