// The plugin's entry point and its device.
#include "exec/Image.h"
#include "exec/Report.h"
#include "exec/Scheduler.h"
#include "tools/DeviceHeap.h"
#include "tools/HostChecks.h"

namespace ptx2amd::sim {
namespace {

class Simulator final : public Device {
public:
  explicit Simulator(const Arch &arch)
      : arch(arch),
        description{arch.name, arch.defaultWaveSize(), arch.ldsBytes(), residentBlocks, settings().threads} {
    addToHostChecks(memory);
  }
  ~Simulator() override { removeFromHostChecks(memory); }

  const DeviceInfo &info() const override { return description; }

  void *allocate(size_t bytes) override {
    // Programs rely on the page alignment that HIP and CUDA give to larger allocations. Small ones have their
    // own pages too, so that they can be shared with another process.
    constexpr size_t page = 4096;
    auto storage = allocateStorage(std::max(bytes, alignUp(bytes, page)), page);
    return storage && addAllocation(storage.get(), bytes, storage) ? storage.get() : nullptr;
  }

  bool addDeviceMemory(void *start, size_t bytes) override { return addAllocation(start, bytes, nullptr); }

  bool release(void *start) override { return memory.remove(u64(start), Region::Kind::Allocation); }

  bool registerHostMemory(void *start, size_t bytes) override {
    return memory.add({Region::Kind::Host, u64(start), bytes});
  }

  bool unregisterHostMemory(void *start) override { return memory.remove(u64(start), Region::Kind::Host); }

  bool addMapping(void *start, size_t bytes, Protection protection) override {
    auto kind = protection == Protection::ReadOnly ? Region::Kind::ReadOnlyMapping : Region::Kind::Mapping;
    return memory.add({kind, u64(start), bytes});
  }

  bool removeMapping(void *start) override {
    return memory.remove(u64(start), Region::Kind::Mapping) || memory.remove(u64(start), Region::Kind::ReadOnlyMapping);
  }

  Checks *checks() override { return hostChecks(); }

  CodeObject *load(std::span<const std::byte> elf, std::string &error) override {
    try {
      auto image = std::make_shared<Image>(elf, arch, memory);
      std::lock_guard lock(mutex);
      return (images[image->base()] = image).get();
    } catch (const Stop &refusal) {
      error = refusal.cause;
      return nullptr;
    }
  }

  void unload(CodeObject *object) override {
    std::lock_guard lock(mutex);
    std::erase_if(kernels, [&](const auto &entry) { return entry.second->image.get() == object; });
    std::erase_if(images, [&](const auto &entry) { return entry.second.get() == object; });
  }

  void adoptKernel(const PlacedKernel &placed) override {
    std::lock_guard lock(mutex);
    if (auto &kernel = kernels[placed.descriptor]; !kernel)
      kernel = std::make_shared<Kernel>(std::make_shared<Image>(placed, memory), placed.descriptor, arch);
  }

  void forgetAdoptedKernels() override {
    std::lock_guard lock(mutex);
    std::erase_if(kernels, [](const auto &entry) { return entry.second->image->isAdopted(); });
  }

  DispatchResult dispatch(const Dispatch &dispatch) override {
    auto kernel = findKernel(dispatch.descriptor);
    if (!kernel)
      return {Fault::InvalidDispatch, format("there is no kernel descriptor at 0x%lx", dispatch.descriptor)};
    try {
      return run(Launch(*kernel, dispatch, memory), epoch);
    } catch (const Stop &refusal) {
      return {refusal.fault, "cannot launch " + shortName(kernel->name) + ": " + refusal.cause};
    } catch (const std::bad_alloc &) {
      return {Fault::InvalidDispatch, "the host has no memory to launch " + shortName(kernel->name)};
    }
  }

private:
  bool addAllocation(void *start, size_t bytes, std::shared_ptr<void> storage) {
    Region region{Region::Kind::Allocation, u64(start), bytes, std::move(storage)};
    if (settings().check && !(region.written = std::static_pointer_cast<u8>(allocateStorage(bytes, 1))))
      return false;
    if (settings().check)
      region.heap = std::make_shared<DeviceHeap>();
    return memory.add(std::move(region));
  }

  std::shared_ptr<const Kernel> findKernel(u64 descriptor) {
    std::lock_guard lock(mutex);
    if (auto known = kernels.find(descriptor); known != kernels.end())
      return known->second;
    auto after = images.upper_bound(descriptor);
    if (after == images.begin() || std::prev(after)->second->kernelAt(descriptor).empty())
      return nullptr;
    return kernels[descriptor] = std::make_shared<Kernel>(std::prev(after)->second, descriptor, arch);
  }

  const Arch arch;
  const DeviceInfo description;
  Memory memory;
  std::atomic<u64> epoch = 1;
  std::mutex mutex;
  std::map<u64, std::shared_ptr<Image>> images;
  std::map<u64, std::shared_ptr<const Kernel>> kernels;
};

} // namespace

extern "C" [[gnu::visibility("default")]] Checks *ptx2amdSimChecks() { return hostChecks(); }

extern "C" [[gnu::visibility("default")]] Device *ptx2amdSimCreateDevice(uint32_t version, const char *targetId,
                                                                         std::string &error) {
  auto arch = Arch::parse(targetId);
  if (version != pluginVersion)
    error = format("the simulator has interface version %u, and the runtime asks for %u", pluginVersion, version);
  else if (!arch)
    error = format("the simulator has no target '%s'; it has gfx9 to gfx12.0, such as gfx942 and gfx1200", targetId);
  else if (!settings().error.empty())
    error = settings().error;
  else if (error = settings().check ? Session::instance().start() : ""; error.empty())
    return new Simulator(*arch);
  return nullptr;
}

} // namespace ptx2amd::sim
