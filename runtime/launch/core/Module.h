// A loaded module, and its kernels.
#pragma once

#include "Device.h"
#include "ptx2amd/Base/ABI/AtomicPromise.h"

#include <deque>
#include <unordered_map>

struct ptx2amd_kernel_s {
  struct Variant {
    const ptx2amd::abi::Variant *description;
    ptx2amd::runtime::Function function;
    ptx2amd::runtime::Function guard; ///< The function itself in a native code object, or in one from 0.1.0.

    /// What it takes of LDS, for a launch with this much dynamic shared memory that is within the kernel's limit.
    uint32_t dynamicLdsBytes(uint32_t sharedBytes, const ptx2amd_device_info &device) const;
  };

  ptx2amd_kernel_s(ptx2amd_module_s &module, const ptx2amd::abi::Kernel &description);
  ptx2amd_kernel_s(const ptx2amd_kernel_s &) = delete;

  void requireCode() const;
  /// Null if none takes the block. Shared memory goes to global memory only if it does not fit in LDS.
  const Variant *variantFor(uint32_t threads, uint32_t width, uint32_t dynamicSharedBytes) const;
  /// This kernel with its overflow variants, which the first call compiles.
  const ptx2amd_kernel_s &withOverflow() const;
  /// The same, for its clustered code.
  const ptx2amd_kernel_s &withClusters() const;

  ptx2amd_module_s &module;
  const ptx2amd::abi::Kernel &description;
  std::vector<Variant> variants;
  std::vector<ptx2amd_param> params;
  ptx2amd_kernel_info info{};

private:
  uint32_t sharedLimit(const Variant &general) const;

  mutable std::mutex compileMutex;
  mutable std::shared_ptr<ptx2amd_module_s> overflow, clustered;
};

struct ptx2amd_module_s {
  /// Gives null for a variable that it does not know.
  using Resolver = std::function<void *(const char *name)>;

  ptx2amd_module_s(ptx2amd::runtime::Device &device, ptx2amd::object::Bytes image, const Resolver &resolve);

  /// Null if there is none.
  const ptx2amd::object::Entry *findEntry(std::string_view name) const;
  /// Comes before each launch.
  void renewAtomicPromise();
  /// Of a variable that it defines or imports; otherwise null.
  void *addressOf(std::string_view name) const;

  ptx2amd::runtime::Device &device;
  const std::vector<std::byte> elf;
  const ptx2amd::object::CodeObject object;
  std::unordered_map<std::string_view, const ptx2amd::object::Entry *> entriesByName;
  std::unique_ptr<ptx2amd::runtime::Program> program;

  std::vector<ptx2amd_kernel> kernels;
  std::unordered_map<std::string_view, ptx2amd_kernel> kernelsByName;
  std::vector<ptx2amd_variable> variables;
  std::unordered_map<std::string_view, const ptx2amd_variable *> variablesByName;

private:
  struct Release {
    ptx2amd::runtime::Backend *backend;
    void operator()(void *memory) const noexcept;
  };

  struct Unmap {
    void operator()(void *variable) const noexcept;
  };

  void placeVariables(const Resolver &resolve);
  void *placeManaged(const ptx2amd::abi::Variable &variable, const Resolver &resolve);
  void fillSlots(const Resolver &resolve);

  std::unordered_map<std::string_view, void *> imported;
  std::deque<ptx2amd_kernel_s> kernelStorage;
  std::vector<std::unique_ptr<void, Release>> managedMemory;
  std::vector<std::unique_ptr<void, Unmap>> mappedVariables;

  std::mutex promiseMutex;
  ptx2amd::abi::AtomicPromise promise;
  void *promiseOnDevice = nullptr;
};
