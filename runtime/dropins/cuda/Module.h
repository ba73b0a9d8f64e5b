// Modules belong to one context. A library is loaded into each context that uses it, as a module.
#pragma once

#include "Image.h"

#include <future>

namespace ptx2amd::cuda {

class References;
class RuntimeFacts;
struct Library;
struct Module;

using CodeObject = std::shared_ptr<ptx2amd_module_s>;

/// An image, ready to load into any context.
struct Source {
  Source(Image image, const jit::Options &options);
  ~Source();

  std::vector<std::string> amdCode;
  std::optional<jit::Program> program;
  std::string whyNoPtx;
  /// Every context shares the managed variables of the first object loaded, which therefore stays loaded.
  CodeObject managedOwner;
};

/// What the old launch calls have set, for the next cuLaunch.
struct LegacyLaunch {
  dim3 block{1, 1, 1};
  unsigned sharedBytes = 0;
  size_t paramBytes = 0;
  std::vector<char> params;
};

/// One compilation of a kernel.
struct Build {
  ptx2amd_kernel kernel; ///< In a split module it has no code until Function::load().
  Blocks blocks;
  int failure = 0;
  std::shared_future<jit::Result> pending; ///< Between startLoading() and load(). Whoever asks first does the waiting.
  uint64_t pendingSince = 0;
  std::optional<jit::Result::Status> origin; ///< Unless it was compiled ahead of time.
  bool borrowsKernel = false; ///< Until it is loaded, `kernel` is another build's, whose code does not count.

  const ptx2amd_kernel_info &info() const { return *ptx2amd_kernel_get_info(kernel); }
  bool hasCode() const { return !borrowsKernel && info().has_code; }
};

struct Function {
  std::weak_ptr<Module> module;
  Context *context;
  std::string name;
  Build general;                ///< For any block.
  std::optional<Build> special; ///< For the blocks of its first use, or for the first that `general` is slow for.
  bool toldOccupancy = false, metDispatchedCopy = false;
  std::optional<int> maxDynamicShared; ///< Unless the program sets it, all that the device has.
  int preferredCarveout = -1;
  std::array<uint32_t, 3> requiredCluster{};      ///< What the program has set, for a kernel whose PTX requires none.
  int allowsLargeClusters = 0, clusterPolicy = 0; ///< These are only remembered.
  LegacyLaunch legacy;

  Build &buildFor(const ptx2amd_launch_config &launch);
  Build &buildForOccupancy(uint32_t threads);
  /// Compiles the kernel if need be, or fails with the reason why it has no code. The module stays loaded for as long
  /// as the result is held.
  std::shared_ptr<Module> load(Build &build);
  /// The same, but it may return as soon as the compiler has accepted the PTX. load() then does the rest.
  std::shared_ptr<Module> startLoading(Build &build);
  const ptx2amd_kernel_info &info() const { return general.info(); }
};

struct Module {
  Module(Context &context, std::shared_ptr<Source> source) : context(&context), source(std::move(source)) {}
  ~Module();

  std::shared_ptr<Function> function(const char *name) const;
  const ptx2amd_variable &variable(const char *name) const;
  std::span<const ptx2amd_variable> variables() const;
  /// Loads the object of one kernel of a split module.
  ptx2amd_kernel addKernel(std::string_view object, const std::string &name);

  Context *context;
  std::shared_ptr<Source> source;
  bool inLibrary = false;
  std::optional<jit::Result::Status> origin; ///< If it is from PTX, so that its kernels can be compiled.
  CodeObject base;
  std::vector<CodeObject> kernelObjects;
  std::map<std::string, std::shared_ptr<Function>, std::less<>> functions;
  std::shared_ptr<References> references; ///< Null until the program asks for one.
  std::shared_ptr<RuntimeFacts> facts;    ///< Null until a kernel that calls the device runtime is launched.
};

struct Kernel {
  Library *library;
  std::string name;
  std::map<Context *, std::weak_ptr<Function>> functions; ///< Spares each launch a search by name.
};

struct Library {
  std::shared_ptr<Source> source;
  std::map<Context *, std::weak_ptr<Module>> modules;
  std::map<std::string, std::shared_ptr<Kernel>, std::less<>> kernels;
};

using Modules = Handles<Module, CUmodule>;
using Functions = Handles<Function, CUfunction>;
using Libraries = Handles<Library, CUlibrary>;
using Kernels = Handles<Kernel, CUkernel>;

std::shared_ptr<Module> loadModule(Context &context, std::shared_ptr<Source> source, JitOptions &options);
void unloadModules(Context &context);
/// Takes a function, or a library's kernel, which it loads into `context`.
std::shared_ptr<Function> functionFor(CUfunction handle, Context &context);

} // namespace ptx2amd::cuda
