#include "SimBackend.h"

#include "SimAddressSpace.h"
#include "SimMemory.h"
#include "SimQueue.h"
#include "core/OwnFolder.h"
#include "ptx2amd/Sim/Checks.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <unistd.h>

namespace ptx2amd::runtime {
namespace {

using Kind = SimMemory::Kind;

constexpr size_t pageBytes = 4096;
/// What the scratch size field of a wave64 can express for each lane.
constexpr uint32_t hardwareStackBytes = 128 * 1024 - 16;
constexpr std::chrono::seconds exitGrace{5};

/// The plugin lies beside this library.
sim::CreateDevice *loadPlugin() {
  std::string path = ownFolder() / sim::pluginFileName;
  void *plugin = dlopen(access(path.c_str(), F_OK) == 0 ? path.c_str() : sim::pluginFileName, RTLD_NOW | RTLD_LOCAL);
  void *entry = plugin ? dlsym(plugin, sim::pluginEntryName) : nullptr;
  if (!entry)
    throw Error(PTX2AMD_NO_DEVICE, "cannot load the simulator: ", dlerror());
  return reinterpret_cast<sim::CreateDevice *>(entry);
}

class SimProgram : public Program {
public:
  SimProgram(sim::Device &device, const object::CodeObject &object) : device(device) {
    std::string error;
    loaded = device.load(object.bytes, error);
    if (!loaded)
      throw Error(PTX2AMD_INVALID_IMAGE, "cannot load the code object: ", error);
    for (const std::string &name : object.dataSymbols) {
      if (std::optional<sim::Symbol> symbol = loaded->findSymbol(name); symbol && symbol->size) {
        variables.push_back(reinterpret_cast<void *>(symbol->address));
        SimMemory::instance().add(device, Kind::Variable, variables.back(), symbol->size);
      }
    }
  }

  ~SimProgram() override {
    for (void *address : variables)
      SimMemory::instance().remove(Kind::Variable, address);
    device.unload(loaded);
  }

  Function function(const object::Entry &entry) override { return {variable(entry.descriptor), &entry}; }

  void *variable(const std::string &name) override {
    std::optional<sim::Symbol> symbol = loaded->findSymbol(name);
    if (!symbol)
      throw Error(PTX2AMD_INVALID_IMAGE, "the code object lacks the symbol '", name, "'");
    return reinterpret_cast<void *>(symbol->address);
  }

private:
  sim::Device &device;
  sim::CodeObject *loaded;
  std::vector<void *> variables;
};

class SimBackend : public Backend {
public:
  SimBackend(sim::Device &device, const std::string &target, uint8_t serial) : device(device) {
    const sim::DeviceInfo &model = device.info();
    setText(info.name, "ptx2amd simulator (" + model.arch + ")");
    setText(info.selector, "sim:" + target);
    setText(info.target, target);
    std::memcpy(info.uuid, "ptx2amd-sim", 11);
    info.uuid[15] = serial;
    info.pci_bus = serial;
    info.memory_bytes = uint64_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    info.simulated = info.cooperative = true;
    info.wave_size = model.waveSize;
    info.compute_units = sim::computeUnits;
    info.max_threads_per_unit = 2048;
    info.shared_bytes_per_unit = info.shared_bytes_per_block = model.ldsBytes;
    // Nominal: the simulator models neither caches nor time, and programs divide by these.
    info.l2_bytes = 4 << 20;
    info.clock_khz = info.memory_clock_khz = 1'000'000;
    info.memory_bus_bits = 256;
    maxStackBytes = hardwareStackBytes;
    addressSpace = createSimAddressSpace(*this, device);
    SimMemory::instance().addDevice(device);
  }

  void *allocate(ptx2amd_memory_kind kind, size_t bytes) override {
    bool onDevice = kind == PTX2AMD_MEMORY_DEVICE;
    void *memory = nullptr;
    if (bytes <= freeMemory())
      memory = onDevice ? device.allocate(bytes) : std::aligned_alloc(pageBytes, (bytes + pageBytes - 1) & -pageBytes);
    if (!memory)
      throw Error(PTX2AMD_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes; ", freeMemory(), " are free");
    SimMemory::instance().add(device, onDevice ? Kind::Device : Kind::Host, memory, bytes);
    return memory;
  }

  void release(void *memory) override {
    withdrawExport(memory);
    if (!SimMemory::instance().release(memory))
      throw Error(PTX2AMD_INVALID_VALUE, "the address is not the start of an allocation");
  }

  void *registerHost(void *memory, size_t bytes) override {
    SimMemory::instance().add(device, Kind::Registered, memory, bytes);
    return memory;
  }

  void unregisterHost(void *memory) override {
    if (!SimMemory::instance().remove(Kind::Registered, memory))
      throw Error(PTX2AMD_INVALID_VALUE, "the address is not the start of registered memory");
  }

  bool isOrdinary(const void *address) override { return !SimMemory::instance().knows(address, 1); }

  uint64_t freeMemory() override {
    return info.memory_bytes - std::min(info.memory_bytes, SimMemory::instance().bytesInUse(device));
  }

  bool canAccess(Backend &peer) override { return true; }
  void setAccess(Backend &peer, bool enabled) override {
    SimMemory::instance().setAccess(device, dynamic_cast<SimBackend &>(peer).device, enabled);
  }

  std::unique_ptr<Program> load(const object::CodeObject &object) override {
    return std::make_unique<SimProgram>(device, object);
  }

  // A grid that this says will fit must really be resident, because its blocks may wait for each other.
  uint32_t blocksPerUnit(Function function, uint32_t threads, uint32_t dynamicLdsBytes) override {
    uint32_t lanes = (threads + info.wave_size - 1) / info.wave_size * info.wave_size;
    uint32_t lds = std::max(function.entry->ldsBytes + dynamicLdsBytes, 1u);
    return std::min({device.info().residentBlocks / info.compute_units, info.max_threads_per_unit / lanes,
                     info.shared_bytes_per_unit / lds});
  }

  std::unique_ptr<Queue> createQueue(int priority) override {
    auto worker = std::make_shared<Worker>();
    std::lock_guard lock(mutex);
    std::erase_if(workers, [](const std::shared_ptr<Worker> &old) { return old->finished(); });
    workers.push_back(worker);
    return createSimQueue(device, fault, std::move(worker));
  }

  std::unique_ptr<Marker> createMarker() override { return createSimMarker(device); }

  void wait() override {
    for (const std::shared_ptr<Worker> &worker : liveWorkers())
      worker->wait();
    if (sim::Checks *checks = device.checks())
      checks->noteHostWaitForAll();
  }

  /// A running kernel must not see LLVM's destructors, and an endless one must not keep the process alive.
  void finishBeforeExit() {
    auto deadline = std::chrono::steady_clock::now() + exitGrace;
    for (const std::shared_ptr<Worker> &worker : liveWorkers())
      worker->waitUntil(deadline);
  }

private:
  std::vector<std::shared_ptr<Worker>> liveWorkers() {
    std::lock_guard lock(mutex);
    return workers;
  }

  sim::Device &device;
  std::mutex mutex;
  std::vector<std::shared_ptr<Worker>> workers; // Those of destroyed queues too, since a wait must see their writes.
};

std::vector<SimBackend *> &simulators() {
  static auto *all = new std::vector<SimBackend *>;
  return *all;
}

} // namespace

Backend &openSimulator(const std::string &target) {
  std::string error;
  sim::Device *device = loadPlugin()(sim::pluginVersion, target.c_str(), error);
  if (!device)
    throw Error(PTX2AMD_NO_DEVICE, error);
  if (simulators().empty())
    std::atexit([] { std::ranges::for_each(simulators(), &SimBackend::finishBeforeExit); });
  return *simulators().emplace_back(new SimBackend(*device, target, uint8_t(simulators().size())));
}

} // namespace ptx2amd::runtime
