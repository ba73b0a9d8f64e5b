#include "SimAddressSpace.h"

#include "SimMemory.h"
#include "core/SharedFile.h"
#include "ptx2amd/Sim/Checks.h"

#include <bit>

namespace ptx2amd::runtime {
namespace {

using Kind = SimMemory::Kind;

/// As on NVIDIA's GPUs, whose programs may assume it.
constexpr size_t simulatedPageBytes = 2 << 20;

void *mapAnonymous(void *address, size_t bytes, int protection, int flags) {
  address = mmap(address, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
  if (address == MAP_FAILED)
    throw Error(PTX2AMD_OUT_OF_MEMORY, "cannot reserve ", bytes, " bytes of addresses");
  return address;
}

int duplicate(int file) { return fcntl(file, F_DUPFD_CLOEXEC, 0); }

struct Exports {
  static Exports &instance() {
    static auto *exports = new Exports;
    return *exports;
  }
  std::mutex mutex;
  std::map<void *, SharedFile> files;
};

struct Key {
  SharedFile::Name file;
  char unused[sizeof(ptx2amd_memory_key) - sizeof file] = {};
};

class SimPages : public Pages {
public:
  SimPages(sim::Device &device, size_t bytes) : device(device), ownBytes(bytes) {
    file.resize(bytes);
    SimMemory::instance().account(device, ownBytes);
  }
  SimPages(sim::Device &device, int imported) : device(device), file(duplicate(imported)) {}
  ~SimPages() override { SimMemory::instance().account(device, -ownBytes); }

  int exportFile() override {
    int copy = duplicate(file.descriptor);
    if (copy < 0)
      throw Error(PTX2AMD_INVALID_VALUE, "cannot export the pages: ", std::strerror(errno));
    return copy;
  }
  void map(void *address, size_t bytes) override {
    if (bytes > file.size())
      throw Error(PTX2AMD_INVALID_VALUE, "the mapping is larger than the pages");
    SimMemory::instance().add(device, Kind::Mapped, file.map(address, bytes), bytes);
  }
  void unmap(void *address, size_t bytes) override {
    if (!SimMemory::instance().remove(Kind::Mapped, address))
      throw Error(PTX2AMD_INVALID_VALUE, "the address is not the start of a mapping");
    mapAnonymous(address, bytes, PROT_NONE, MAP_FIXED);
  }

private:
  sim::Device &device;
  SharedFile file;
  int64_t ownBytes = 0;
};

class SimAddressSpace : public AddressSpace {
public:
  SimAddressSpace(Backend &backend, sim::Device &device) : backend(backend), device(device) {}

  size_t pageBytes() override { return simulatedPageBytes; }
  void *reserve(size_t bytes, void *hint) override { return mapAnonymous(hint, bytes, PROT_NONE, 0); }
  void free(void *address, size_t bytes) override { munmap(address, bytes); }

  std::unique_ptr<Pages> createPages(size_t bytes, Sharing) override {
    if (bytes > backend.freeMemory())
      throw Error(PTX2AMD_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes; ", backend.freeMemory(), " are free");
    return std::make_unique<SimPages>(device, bytes);
  }
  std::unique_ptr<Pages> importPages(int file) override { return std::make_unique<SimPages>(device, file); }

  void setAccess(void *address, size_t bytes, ptx2amd_access access) override {
    if (SimMemory::instance().sizeOf(Kind::Mapped, address) != bytes)
      throw Error(PTX2AMD_INVALID_VALUE, "the range is not one whole mapping");
    device.removeMapping(address);
    if (access != PTX2AMD_ACCESS_NONE)
      device.addMapping(address, bytes,
                        access == PTX2AMD_ACCESS_READ ? sim::Protection::ReadOnly : sim::Protection::ReadWrite);
  }

  /// The allocation's pages, which it has to itself, are moved into a file. No kernel may write them meanwhile.
  ptx2amd_memory_key exportMemory(void *address) override {
    size_t bytes = SimMemory::instance().sizeOf(Kind::Device, address);
    if (!bytes)
      throw Error(PTX2AMD_INVALID_VALUE, "the address is not the start of device memory");
    Exports &exports = Exports::instance();
    std::unique_lock lock(exports.mutex);
    if (!exports.files.contains(address)) {
      lock.unlock();
      backend.wait();
      lock.lock();
    }
    auto [entry, isNew] = exports.files.try_emplace(address);
    if (const SharedFile &file = entry->second; isNew) {
      file.resize(bytes);
      void *copy = file.map(nullptr, bytes);
      std::memcpy(copy, address, bytes);
      munmap(copy, bytes);
      file.map(address, bytes);
      if (sim::Checks *checks = device.checks())
        checks->assumeWritten(address, bytes);
    }
    return std::bit_cast<ptx2amd_memory_key>(Key{entry->second.name()});
  }

  std::span<std::byte> importMemory(const ptx2amd_memory_key &key) override {
    SharedFile file(std::bit_cast<Key>(key).file);
    std::span memory(static_cast<std::byte *>(file.map(nullptr, file.size())), file.size());
    SimMemory::instance().add(device, Kind::Mapped, memory.data(), memory.size());
    setAccess(memory.data(), memory.size(), PTX2AMD_ACCESS_READ_WRITE);
    return memory;
  }

  void closeMemory(void *address) override {
    size_t bytes = SimMemory::instance().sizeOf(Kind::Mapped, address);
    if (!SimMemory::instance().remove(Kind::Mapped, address))
      throw Error(PTX2AMD_INVALID_VALUE, "the address is not the start of imported memory");
    munmap(address, bytes);
  }

private:
  Backend &backend;
  sim::Device &device;
};

} // namespace

std::unique_ptr<AddressSpace> createSimAddressSpace(Backend &backend, sim::Device &device) {
  return std::make_unique<SimAddressSpace>(backend, device);
}

void withdrawExport(void *address) {
  Exports &exports = Exports::instance();
  std::lock_guard lock(exports.mutex);
  if (auto entry = exports.files.extract(address))
    mapAnonymous(address, entry.mapped().size(), PROT_READ | PROT_WRITE, MAP_FIXED);
}

} // namespace ptx2amd::runtime
