// What compiled programs register before main. A fatbin reaches the driver only when something in it is first used.
#include "References.h"
#include "Runtime.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ptx2amd::cudart {
namespace {

struct Binary {
  const void *wrapper;
  std::vector<std::pair<void **, const char *>> managedPointers; ///< Where host code keeps each managed address.
  std::mutex loading;
  CUlibrary library = nullptr;
  int failure = 0;
};

/// A kernel or a variable, known by the address of its stand-in on the host.
struct Symbol {
  Binary *binary;
  const char *name;
  CUkernel kernel = nullptr;
};

struct Registry {
  std::shared_mutex lock;
  std::unordered_map<const void *, Symbol> kernels, variables;
};

/// Never destroyed, because programs unregister from exit handlers.
Registry &registry() {
  static Registry *instance = new Registry;
  return *instance;
}

Binary &binaryOf(void **handle) { return *reinterpret_cast<Binary *>(handle); }

/// The first registration wins: several files can hold one template's kernel.
void addSymbol(std::unordered_map<const void *, Symbol> &table, const void *host, Binary &binary, const char *name) {
  std::lock_guard guard(registry().lock);
  table.try_emplace(host, Symbol{&binary, name});
}

Symbol findSymbol(const std::unordered_map<const void *, Symbol> &table, const void *host) {
  std::shared_lock guard(registry().lock);
  auto found = table.find(host);
  return found == table.end() ? Symbol{} : found->second;
}

/// A failure in the image is remembered, so that it is neither compiled nor reported again.
CUlibrary load(Binary &binary, const char *firstKernel = "", const dim3 *block = nullptr) {
  std::lock_guard guard(binary.loading);
  require(!binary.failure, binary.failure);
  if (binary.library)
    return binary.library;
  try {
    int options[] = {CU_LIBRARY_BINARY_IS_PRESERVED, firstKernelOption, firstBlockOption};
    void *values[] = {toPointer(1), const_cast<char *>(firstKernel), const_cast<dim3 *>(block)};
    driver::cuLibraryLoadData(&binary.library, binary.wrapper, nullptr, nullptr, 0, options, values,
                              block ? std::size(options) : 1);
  } catch (const cuda::Failure &failure) {
    if (failure.code == cudaErrorInvalidPtx || failure.code == cudaErrorNoKernelImageForDevice)
      binary.failure = failure.code;
    throw;
  }
  for (auto [pointer, name] : binary.managedPointers) {
    CUdeviceptr address = 0;
    driver::cuLibraryGetManaged(&address, nullptr, binary.library, name);
    *pointer = toPointer(address);
    addSymbol(registry().variables, *pointer, binary, name);
  }
  return binary.library;
}

std::pair<CUdeviceptr, size_t> locate(const void *host) {
  Symbol symbol = findSymbol(registry().variables, host);
  require(symbol.binary, cudaErrorInvalidSymbol);
  std::pair<CUdeviceptr, size_t> range;
  renamingFailure(CUDA_ERROR_NOT_FOUND, cudaErrorInvalidSymbol,
                  [&] { driver::cuLibraryGetGlobal(&range.first, &range.second, load(*symbol.binary), symbol.name); });
  return range;
}

int initializeModule(Binary &binary) try {
  load(binary);
  return cudaSuccess;
} catch (const cuda::Failure &failure) {
  noteError(failure.code);
  return failure.code;
}

} // namespace

CUlibrary libraryOf(void **binary) { return load(binaryOf(binary)); }

CUfunction functionFor(const void *stub, const dim3 *launchedWith) {
  require(stub, cudaErrorInvalidDeviceFunction);
  refreshTextures();
  Symbol symbol = findSymbol(registry().kernels, stub);
  if (!symbol.binary)
    return static_cast<CUfunction>(const_cast<void *>(stub));
  if (!symbol.kernel) {
    renamingFailure(CUDA_ERROR_NOT_FOUND, cudaErrorInvalidDeviceFunction, [&] {
      driver::cuLibraryGetKernel(&symbol.kernel, load(*symbol.binary, symbol.name, launchedWith), symbol.name);
    });
    std::lock_guard guard(registry().lock);
    registry().kernels[stub] = symbol;
  }
  return reinterpret_cast<CUfunction>(symbol.kernel);
}

const void *stubFor(CUkernel kernel) {
  std::shared_lock guard(registry().lock);
  for (const auto &[stub, symbol] : registry().kernels)
    if (kernel && symbol.kernel == kernel)
      return stub;
  return nullptr;
}

// Most code that reads the limit has a smaller form to fall back on, and so is told the size of LDS. Nothing in a
// program shows that it has none. These families of kernels are known to give up, below the limit of sm_86.
size_t leastSharedOptIn() {
  constexpr std::string_view families[] = {"fmha_cutlass"}; // Memory-efficient attention, in PyTorch and xFormers.
  auto givesUp = [&](const auto &entry) {
    std::string_view name = entry.second.name;
    return std::ranges::any_of(families, [&](std::string_view family) { return name.find(family) != name.npos; });
  };
  std::shared_lock guard(registry().lock);
  return std::ranges::any_of(registry().kernels, givesUp) ? 99 << 10 : 0;
}

CUdeviceptr symbolRange(const void *symbol, size_t offset, size_t bytes) {
  auto [start, size] = locate(symbol);
  require(bytes <= size && offset <= size - bytes);
  return start + offset;
}

void cudaGetSymbolAddress(void **address, const void *symbol) { deref(address) = toPointer(locate(symbol).first); }
void cudaGetSymbolSize(size_t *bytes, const void *symbol) { deref(bytes) = locate(symbol).second; }

void **__cudaRegisterFatBinary(void *wrapper) { return reinterpret_cast<void **>(new Binary{wrapper}); }

/// Nothing is loaded until it is used.
void __cudaRegisterFatBinaryEnd(void **handle) {}

/// At exit the binary stays, because unloading would wait for kernels that the program has abandoned.
void __cudaUnregisterFatBinary(void **handle) try {
  if (isExiting())
    return;
  forgetReferences(handle);
  std::unique_ptr<Binary> binary(&binaryOf(handle));
  {
    std::lock_guard guard(registry().lock);
    for (auto *table : {&registry().kernels, &registry().variables})
      std::erase_if(*table, [&](const auto &entry) { return entry.second.binary == binary.get(); });
  }
  if (binary->library)
    driver::cuLibraryUnload(binary->library);
} catch (const cuda::Failure &failure) {
  noteError(failure.code);
}

void __cudaRegisterFunction(void **handle, const void *stub, char *, const char *name, int, void *, void *, void *,
                            void *, int *) {
  addSymbol(registry().kernels, stub, binaryOf(handle), name);
}

void __cudaRegisterVar(void **handle, const void *host, char *, const char *name, int, size_t, int, int) {
  addSymbol(registry().variables, host, binaryOf(handle), name);
}

void __cudaRegisterManagedVar(void **handle, void **pointer, char *, const char *name, int, size_t, int, int) {
  binaryOf(handle).managedPointers.emplace_back(pointer, name);
  addSymbol(registry().variables, pointer, binaryOf(handle), name);
}

/// Host code calls this before it touches a managed variable.
char __cudaInitModule(void **handle) { return initializeModule(binaryOf(handle)) == cudaSuccess; }

} // namespace ptx2amd::cudart
