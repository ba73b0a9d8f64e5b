// Libraries and their kernels.
#include "Module.h"

#include <cstring>

namespace ptx2amd::cuda {
namespace {

/// Library calls need no context, so without one they use the first device's.
Context &homeContext() {
  Device &first = deviceAt(0);
  std::vector<Context *> &stack = thisThread().contexts;
  return !stack.empty() && stack.back()->references ? *stack.back() : *first.primary;
}

std::shared_ptr<Module> moduleIn(const std::shared_ptr<Library> &library, Context &context, JitOptions options = {}) {
  if (std::shared_ptr<Module> loaded = library->modules[&context].lock())
    return loaded;
  std::shared_ptr<Module> module = loadModule(context, library->source, options);
  module->inLibrary = true;
  // Another thread may have loaded it while this one compiled.
  if (library->modules[&context].expired())
    library->modules[&context] = module;
  else
    Modules::remove(Modules::of(module.get()));
  return library->modules[&context].lock();
}

/// `read` fills an image.
template <class Read> void loadLibrary(CUlibrary *result, JitOptions options, Read read) {
  Context &home = homeContext();
  require(result);
  Image image;
  read(image, options);
  auto library = std::make_shared<Library>(Library{std::make_shared<Source>(std::move(image), options.compiler)});
  std::shared_ptr<Module> module = moduleIn(library, home, options);
  for (const auto &[name, function] : module->functions)
    Kernels::add(library->kernels[name] = std::make_shared<Kernel>(Kernel{library.get(), name}));
  *result = Libraries::add(library);
}

CUfunction functionOn(CUkernel kernel, Context &context) {
  Kernels::get(kernel);
  return Functions::of(functionFor(reinterpret_cast<CUfunction>(kernel), context).get());
}

/// The current context if it is on that device, or else the device's primary one.
Context &contextOn(CUdevice device) {
  return &homeContext().device == &deviceAt(device) ? homeContext() : *deviceAt(device).primary;
}

} // namespace

std::shared_ptr<Function> functionFor(CUfunction handle, Context &context) {
  if (std::shared_ptr<Function> function = Functions::find(handle))
    return function;
  std::shared_ptr<Kernel> kernel = Kernels::get(reinterpret_cast<CUkernel>(handle));
  if (std::shared_ptr<Function> function = kernel->functions[&context].lock(); function && !function->module.expired())
    return function;
  std::shared_ptr<Function> function =
      moduleIn(Libraries::get(Libraries::of(kernel->library)), context)->function(kernel->name.c_str());
  kernel->functions[&context] = function;
  return function;
}

void cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *options, void **values, unsigned count,
                       int *libraryOptions, void **libraryValues, unsigned libraryCount) {
  loadLibrary(library, {count, options, values}, [&](Image &parsed, JitOptions &jit) {
    for (const int &option : spanOf(libraryOptions, libraryCount)) {
      auto value = [&] { return libraryValues[&option - libraryOptions]; };
      if (option == CU_LIBRARY_BINARY_IS_PRESERVED)
        parsed.lifetime = jit::Lifetime::Lasting;
      else if (option == firstKernelOption)
        jit.firstKernel = static_cast<const char *>(value());
      else if (option == firstBlockOption)
        std::memcpy(jit.firstBlocks.shape.data(), value(), sizeof(dim3));
    }
    parsed.addFromPointer(image, jit);
  });
}

void cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *options, void **values, unsigned count,
                           int *libraryOptions, void **libraryValues, unsigned libraryCount) {
  loadLibrary(library, {count, options, values}, [&](Image &parsed, JitOptions &jit) { parsed.addFile(path, jit); });
}

void cuLibraryUnload(CUlibrary library) {
  std::shared_ptr<Library> doomed = Libraries::remove(library);
  for (const auto &[name, kernel] : doomed->kernels)
    Kernels::remove(Kernels::of(kernel.get()));
  for (const auto &[context, weak] : doomed->modules)
    if (std::shared_ptr<Module> module = weak.lock()) {
      Modules::all().erase(Modules::of(module.get()));
      Unlocked unlocked;
      ptx2amd_device_synchronize(context->device.ordinal);
    }
}

void cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
  const auto &kernels = Libraries::get(library)->kernels;
  require(kernel && name);
  auto found = kernels.find(std::string_view(name));
  require(found != kernels.end(), CUDA_ERROR_NOT_FOUND);
  *kernel = Kernels::of(found->second.get());
}

void cuLibraryGetKernelCount(unsigned *count, CUlibrary library) {
  deref(count) = Libraries::get(library)->kernels.size();
}

void cuLibraryEnumerateKernels(CUkernel *kernels, unsigned count, CUlibrary library) {
  std::span<CUkernel> results = spanOf(kernels, count);
  size_t next = 0;
  for (const auto &[name, kernel] : Libraries::get(library)->kernels)
    if (next < results.size())
      results[next++] = Kernels::of(kernel.get());
}

void cuLibraryGetModule(CUmodule *module, CUlibrary library) {
  deref(module) = Modules::of(moduleIn(Libraries::get(library), currentContext()).get());
}

void cuLibraryGetGlobal(CUdeviceptr *address, size_t *bytes, CUlibrary library, const char *name) {
  cuModuleGetGlobal_v2(address, bytes, Modules::of(moduleIn(Libraries::get(library), currentContext()).get()), name);
}

void cuLibraryGetManaged(CUdeviceptr *address, size_t *bytes, CUlibrary library, const char *name) {
  std::shared_ptr<Module> module = moduleIn(Libraries::get(library), homeContext());
  require(module->variable(name).managed, CUDA_ERROR_NOT_FOUND);
  cuModuleGetGlobal_v2(address, bytes, Modules::of(module.get()), name);
}

void cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
  CUfunction found = functionOn(kernel, currentContext());
  cuFuncLoad(found);
  deref(function) = found;
}

void cuKernelGetLibrary(CUlibrary *library, CUkernel kernel) {
  deref(library) = Libraries::of(Kernels::get(kernel)->library);
}

void cuKernelGetName(const char **name, CUkernel kernel) {
  require(kernel);
  deref(name) = Kernels::get(kernel)->name.c_str();
}

void cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
  cuFuncGetAttribute(value, attribute, functionOn(kernel, contextOn(device)));
}

void cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  cuFuncSetAttribute(functionOn(kernel, contextOn(device)), attribute, value);
}

void cuKernelSetCacheConfig(CUkernel kernel, int config, CUdevice device) {
  cuFuncSetCacheConfig(functionOn(kernel, contextOn(device)), config);
}

void cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *bytes) {
  cuFuncGetParamInfo(functionOn(kernel, homeContext()), index, offset, bytes);
}

} // namespace ptx2amd::cuda
