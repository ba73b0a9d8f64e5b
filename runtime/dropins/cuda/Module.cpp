#include "Module.h"

#include "Memory.h"

namespace ptx2amd::cuda {
namespace {

/// Loads an object whose imported and managed variables are those of `owner`, if there is one.
ptx2amd_status loadObject(const Context &context, std::string_view bytes, const CodeObject &owner, CodeObject &loaded) {
  auto resolve = [](void *user, const char *name) -> void * {
    const ptx2amd_variable *variable = nullptr;
    bool found = user && ptx2amd_module_find_variable(static_cast<ptx2amd_module>(user), name, &variable) == PTX2AMD_OK;
    return found ? variable->address : nullptr;
  };
  ptx2amd_module module = nullptr;
  ptx2amd_status status =
      ptx2amd_module_load(context.device.ordinal, bytes.data(), bytes.size(), resolve, owner.get(), &module);
  if (status == PTX2AMD_OK)
    loaded.reset(module, ptx2amd_module_unload);
  return status;
}

/// Takes AMD code for this device if the source has any, and otherwise compiles its PTX.
void loadBase(Module &module, JitOptions &options) {
  Source &source = *module.source;
  std::string mismatch;
  for (const std::string &code : source.amdCode) {
    ptx2amd_status status = loadObject(*module.context, code, source.managedOwner, module.base);
    if (status == PTX2AMD_OK)
      return;
    if (status != PTX2AMD_WRONG_TARGET)
      options.refuse(resultOf(status), ptx2amd_last_error());
    mismatch = ptx2amd_last_error();
  }
  if (!source.program)
    options.refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, mismatch.empty() ? source.whyNoPtx : mismatch);
  if (!mismatch.empty())
    report("falling back on the embedded PTX, which is compiled at run time: " + mismatch, "note");
  const jit::Program &program = *source.program;
  std::string target = module.context->device.info->target;
  std::string object = options.compile(program.name(), [&] {
    jit::Result result = program.compileBase(target, options.firstKernel, options.firstBlocks);
    module.origin = result.status;
    return result;
  });
  if (ptx2amd_status status = loadObject(*module.context, object, source.managedOwner, module.base))
    options.refuse(resultOf(status), ptx2amd_last_error());
}

void addFunctions(const std::shared_ptr<Module> &module) {
  const ptx2amd_kernel *kernels = nullptr;
  size_t count = 0;
  check(ptx2amd_module_kernels(module->base.get(), &kernels, &count));
  for (ptx2amd_kernel kernel : std::span(kernels, count)) {
    std::string name = ptx2amd_kernel_get_info(kernel)->name;
    Functions::add(module->functions[name] = std::make_shared<Function>(
                       Function{module, module->context, name, {.kernel = kernel, .origin = module->origin}}));
  }
}

void addVariables(Module &module) {
  Source &source = *module.source;
  bool ownsManaged = !source.managedOwner;
  for (const ptx2amd_variable &variable : module.variables()) {
    if (!variable.bytes || (variable.managed && !ownsManaged))
      continue;
    addAllocation({toDevice(variable.address), variable.bytes,
                   variable.managed ? Allocation::Managed : Allocation::OnDevice, module.context, Allocation::Module});
    if (variable.managed)
      source.managedOwner = module.base;
  }
}

std::span<const ptx2amd_variable> variablesOf(const CodeObject &object) {
  const ptx2amd_variable *variables = nullptr;
  size_t count = 0;
  if (object)
    ptx2amd_module_variables(object.get(), &variables, &count);
  return {variables, count};
}

CUmodule loadIntoCurrent(Image image, JitOptions &options) {
  return Modules::of(
      loadModule(currentContext(), std::make_shared<Source>(std::move(image), options.compiler), options).get());
}

} // namespace

Source::Source(Image image, const jit::Options &options)
    : amdCode(std::move(image.amdCode)), whyNoPtx(std::move(image.whyNoPtx)) {
  if (!image.ptx.empty())
    program = makeProgram(std::move(image.ptx), options);
  if (program && !jit::wantedProbes().empty()) // Code that was compiled ahead of time has none.
    amdCode.clear();
}

Source::~Source() {
  for (const ptx2amd_variable &variable : variablesOf(managedOwner))
    if (variable.managed && variable.bytes)
      removeAllocation(toDevice(variable.address));
}

Module::~Module() {
  for (const auto &[name, function] : functions)
    Functions::all().erase(Functions::of(function.get()));
  for (const ptx2amd_variable &variable : variables())
    if (!variable.managed && variable.bytes)
      removeAllocation(toDevice(variable.address));
}

std::span<const ptx2amd_variable> Module::variables() const { return variablesOf(base); }

std::shared_ptr<Function> Module::function(const char *name) const {
  require(name);
  auto found = functions.find(std::string_view(name));
  require(found != functions.end(), CUDA_ERROR_NOT_FOUND);
  return found->second;
}

const ptx2amd_variable &Module::variable(const char *name) const {
  require(name);
  const ptx2amd_variable *found = nullptr;
  require(ptx2amd_module_find_variable(base.get(), name, &found) == PTX2AMD_OK, CUDA_ERROR_NOT_FOUND);
  return *found;
}

ptx2amd_kernel Module::addKernel(std::string_view object, const std::string &name) {
  CodeObject loaded;
  ptx2amd_kernel kernel = nullptr;
  check(loadObject(*context, object, base, loaded));
  check(ptx2amd_module_find_kernel(loaded.get(), name.c_str(), &kernel));
  kernelObjects.push_back(loaded);
  return kernel;
}

std::shared_ptr<Module> loadModule(Context &context, std::shared_ptr<Source> source, JitOptions &options) {
  auto module = std::make_shared<Module>(context, std::move(source));
  loadBase(*module, options);
  addFunctions(module);
  addVariables(*module);
  Modules::add(module);
  return module;
}

void unloadModules(Context &context) { Modules::removeOwnedBy(context); }

void cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
  currentContext();
  require(module);
  JitOptions jit(count, options, values);
  Image parsed;
  parsed.addFromPointer(image, jit);
  *module = loadIntoCurrent(std::move(parsed), jit);
}

void cuModuleLoadData(CUmodule *module, const void *image) { cuModuleLoadDataEx(module, image, 0, nullptr, nullptr); }
void cuModuleLoadFatBinary(CUmodule *module, const void *fatbin) { cuModuleLoadData(module, fatbin); }

void cuModuleLoad(CUmodule *module, const char *path) {
  currentContext();
  require(module);
  JitOptions jit;
  Image parsed;
  parsed.addFile(path, jit);
  *module = loadIntoCurrent(std::move(parsed), jit);
}

void cuModuleUnload(CUmodule module) {
  require(!Modules::get(module)->inLibrary, CUDA_ERROR_NOT_PERMITTED);
  std::shared_ptr<Module> doomed = Modules::remove(module);
  checkUnlocked(ptx2amd_device_synchronize, doomed->context->device.ordinal);
}

void cuModuleGetLoadingMode(int *mode) { deref(mode) = CU_MODULE_LAZY_LOADING; }

void cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  std::shared_ptr<Function> found = Modules::get(module)->function(name);
  require(function);
  found->load(found->general);
  *function = Functions::of(found.get());
}

void cuModuleGetFunctionCount(unsigned *count, CUmodule module) {
  deref(count) = Modules::get(module)->functions.size();
}

void cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module) {
  std::span<CUfunction> results = spanOf(functions, count);
  size_t next = 0;
  for (const auto &[name, function] : Modules::get(module)->functions)
    if (next < results.size())
      results[next++] = Functions::of(function.get());
}

void cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
  const ptx2amd_variable &variable = Modules::get(module)->variable(name);
  require(address || bytes);
  setIfAsked(address, toDevice(variable.address));
  setIfAsked(bytes, variable.bytes);
}

} // namespace ptx2amd::cuda
