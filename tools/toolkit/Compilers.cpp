// nvcc and clang++: the real compilers, run for one NVIDIA architecture however many the build asks for.
#include "CommandLine.h"
#include "ptx2amd/Base/Fatbin.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileUtilities.h>

#include <cstring>
#include <filesystem>
#include <unistd.h>

namespace ptx2amd::toolkit {
namespace {

/// CUDA 13 builds for nothing older.
constexpr unsigned oldestCapability = 75;

struct Dialect {
  llvm::ArrayRef<StringRef> architectureOptions;
  llvm::ArrayRef<StringRef> droppedOptions; ///< They take a value.
  llvm::ArrayRef<StringRef> droppedFlags;
};

/// Takes the options that name architectures out of `words`, and gives their values.
Words extractArchitectures(Words &words, const Dialect &dialect) {
  Words kept, values;
  for (size_t i = 0; i < words.size(); ++i) {
    StringRef word = words[i];
    auto [name, text] = word.split('=');
    bool separate = !word.contains('=') && i + 1 < words.size();
    if (llvm::is_contained(dialect.architectureOptions, name)) {
      values.push_back(separate ? words[++i] : text.str());
    } else if (llvm::is_contained(dialect.droppedOptions, name)) {
      i += separate;
    } else if (name != "--ptx2amd-stamp" && !llvm::is_contained(dialect.droppedFlags, name)) {
      kept.push_back(words[i]);
      if (separate && (word.starts_with("-X") || word.ends_with("-options"))) // The value is another tool's option.
        kept.push_back(words[++i]);
    }
  }
  words = std::move(kept);
  return values;
}

/// nvcc also takes options from files and from two variables. Those that name an architecture join the command line.
void gatherArchitectures(Words &words, const Dialect &dialect) {
  auto namesArchitecture = [&](Words options) { return !extractArchitectures(options, dialect).empty(); };
  for (StringRef variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    if (Words options = splitWords(environment(variable.data())); namesArchitecture(options)) {
      words.insert(variable.contains("PREPEND") ? words.begin() : words.end(), options.begin(), options.end());
      unsetenv(variable.data());
    }
  }
  Words gathered;
  for (size_t i = 0; i < words.size(); ++i) {
    auto [name, text] = StringRef(words[i]).split('=');
    bool separate = text.empty() && i + 1 < words.size();
    std::string file = separate ? words[i + 1] : text.str();
    bool isFile = (name == "-optf" || name == "--options-file") && isRegularFile(file);
    if (Words options = isFile ? splitWords(readFile(file)) : Words{}; namesArchitecture(options)) {
      llvm::append_range(gathered, options);
      i += separate;
    } else {
      gathered.push_back(words[i]);
    }
  }
  words = std::move(gathered);
}

/// Gives a suffix such as "80" or "90a". Without a number, as in "native" or "all", any architecture will do.
std::string chooseArchitecture(const Words &requests) {
  if (std::string forced = environment("PTX2AMD_CUDA_ARCH"); !forced.empty())
    return forced;
  std::string fallback = std::to_string(container::defaultCapability), best;
  for (StringRef request : requests) {
    for (StringRef part : llvm::split(request, ',')) {
      if (part.starts_with("code="))
        continue;
      std::string suffix = part.drop_until(llvm::isDigit).take_while(llvm::isAlnum).str();
      if (suffix.empty())
        suffix = fallback;
      if (best.empty() || container::preference(capabilityOf(suffix)) > container::preference(capabilityOf(best)))
        best = suffix;
    }
  }
  return best.empty() ? fallback : capabilityOf(best) < oldestCapability ? std::to_string(oldestCapability) : best;
}

std::string shadowRoot() {
  std::string root = environment("PTX2AMD_TOOLKIT");
  if (root.empty())
    throw Failure("run this through a folder that 'ptx2amd toolkit' has made", 2);
  return root;
}

[[noreturn]] void replaceProcess(const std::string &program, std::string name, Words words) {
  std::vector<char *> argv{name.data()};
  for (std::string &word : words)
    argv.push_back(word.data());
  argv.push_back(nullptr);
  execv(program.c_str(), argv.data());
  throw Failure("cannot run '" + program + "': " + std::strerror(errno));
}

/// The words of a link command that name objects and static libraries, and its output.
Words deviceLinkInputs(const Words &words, std::string &output) {
  Words expanded, inputs;
  for (StringRef word : words)
    llvm::append_range(expanded, word.consume_front("@") ? splitWords(readFile(word.str())) : Words{word.str()});
  for (size_t i = 0; i < expanded.size(); ++i) {
    StringRef word = expanded[i];
    bool hasNext = i + 1 < expanded.size();
    if (word == "-o" && hasNext)
      output = expanded[++i];
    else if ((word == "-L" || word == "-l") && hasNext)
      inputs.push_back(word.str() + expanded[++i]);
    else if (word.starts_with("-") ? word.starts_with("-L") || word.starts_with("-l")
                                   : word.ends_with(".o") || word.ends_with(".a"))
      inputs.push_back(word.str());
  }
  return inputs;
}

/// --offload-link asks clang to link the device code while it links the program. We do that as nvcc does, and give the
/// words that compile the toolkit's registration stub into the program.
Words linkDeviceCode(const Words &words) {
  std::string output = "a.out";
  Words inputs = deviceLinkInputs(words, output);
  output = std::filesystem::absolute(output);
  std::string modules = output + ".dlink-modules.h", image = output + ".dlink-image", code = output + ".dlink-code.h";
  inputs.insert(inputs.end(), {"--register-link-binaries", modules, "-o", image});
  runNvlink(inputs);
  llvm::FileRemover removeImage(image);
  if (!StringRef(readFile(modules)).contains("DEFINE_REGISTER_FUNC")) {
    std::filesystem::remove(modules);
    return {};
  }
  runFatbinary({"-link", "--image3=kind=elf,file=" + image, "--embedded-fatbin", code});
  return {"-fPIC",
          "-isystem" + shadowRoot() + "/include",
          "-D__CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__",
          "-D__NV_EXTRA_INITIALIZATION=",
          "-D__NV_EXTRA_FINALIZATION=",
          "-DREGISTERLINKBINARYFILE=\"" + modules + '"',
          "-DFATBINFILE=\"" + code + '"',
          "-xc++",
          shadowRoot() + "/bin/crt/link.stub",
          "-xnone"};
}

/// ccache preprocesses with -E and -o. Clang refuses that for CUDA, which has two outputs, but it will print both.
void redirectPreprocessor(Words &words) {
  auto option = llvm::find(words, "-o");
  if (!llvm::is_contained(words, "-E") || words.end() - option < 2 || option[1] == "-")
    return;
  if (!std::freopen(option[1].c_str(), "w", stdout))
    throw Failure("cannot write '" + option[1] + "': " + std::strerror(errno));
  words.erase(option, option + 2);
}

} // namespace

void runNvcc(Words words) {
  // Build systems ask nvcc about the toolkit even if clang is the compiler.
  if (environment("PTX2AMD_COMPILER").empty()) {
    if (!answersVersion("nvcc", words))
      throw Failure("the real toolkit has no nvcc; compile with " + shadowRoot() + "/bin/clang++");
    return;
  }
  constexpr StringRef architectures[] = {"-gencode", "--generate-code", "-arch", "--gpu-architecture"};
  constexpr StringRef codes[] = {"-code", "--gpu-code"};
  // Every device link is a whole-program optimisation already.
  constexpr StringRef linkTime[] = {"-dlto", "--dlink-time-opt", "-lto", "--lto", "-gen-opt-lto", "--gen-opt-lto"};
  Dialect dialect{architectures, codes, linkTime};
  gatherArchitectures(words, dialect);
  std::string suffix = chooseArchitecture(extractArchitectures(words, dialect));
  // Our libraries come before any folder of NVIDIA's that the build names. nvcc gives -Xlinker's value to a shell.
  std::string dropIns = std::filesystem::path(ownFolder()).parent_path().parent_path() / "lib/ptx2amd";
  words.insert(words.begin(), {"-gencode=arch=compute_" + suffix + ",code=sm_" + suffix, "-L" + shadowRoot() + "/lib64",
                               "-Xlinker", "\"-rpath=" + dropIns + '"'});
  // nvcc looks for its profile, and so for its tools, beside the name that it is run under.
  replaceProcess(environment("PTX2AMD_COMPILER"), shadowRoot() + "/bin/nvcc", std::move(words));
}

void runClang(Words words) {
  constexpr StringRef architectures[] = {"--cuda-gpu-arch", "--offload-arch"};
  constexpr StringRef paths[] = {"--cuda-path", "--ptxas-path"};
  constexpr StringRef newDriver[] = {"--offload-new-driver", "--offload-link"};
  if (llvm::is_contained(words, "--offload-link")) {
    Words stub = linkDeviceCode(words);
    words.insert(words.begin(), stub.begin(), stub.end());
  }
  std::string suffix = chooseArchitecture(extractArchitectures(words, {architectures, paths, newDriver}));
  redirectPreprocessor(words);
  std::string cuda = environment("PTX2AMD_CUDA_ROOT");
  if (cuda.empty())
    cuda = shadowRoot();
  // Clang's new driver reads relocatable device code as NVIDIA's ELF, which ours is not.
  words.insert(words.begin(), {"--start-no-unused-arguments", "--cuda-gpu-arch=sm_" + suffix, "--cuda-path=" + cuda,
                               "-B" + shadowRoot() + "/bin", "--no-offload-new-driver", "-Wno-unknown-cuda-version",
                               "--end-no-unused-arguments"});
  // Clang would take the headers of another release from the system's folders. Nor does it know that CUDA 13 moved the
  // C++ headers. The project's own folders still come first.
  words.insert(llvm::find(words, "--"), {"--start-no-unused-arguments", "-isystem", cuda + "/include", "-isystem",
                                         cuda + "/include/cccl", "--end-no-unused-arguments"});
  std::string compiler = environment("PTX2AMD_COMPILER");
  replaceProcess(compiler, compiler, std::move(words));
}

} // namespace ptx2amd::toolkit
