// The C API: devices and memory.
#include "Guard.h"
#include "core/MemoryMap.h"
#include "devices/hip/HipBackend.h"
#include "devices/hip/SelfTestRecord.h"

using namespace ptx2amd::runtime;

namespace {

ptx2amd_limit known(ptx2amd_limit limit) {
  require(unsigned(limit) <= PTX2AMD_LIMIT_PRINTF, "there is no such limit");
  return limit;
}

} // namespace

ptx2amd_status ptx2amd_device_count(int *count) {
  return guard([&] {
    nonNull(count) = 0;
    *count = int(devices().size());
  });
}

ptx2amd_status ptx2amd_device_get_info(int device, const ptx2amd_device_info **info) {
  return guard([&] { nonNull(info) = &deviceAt(device).backend.info; });
}

ptx2amd_status ptx2amd_device_free_memory(int device, uint64_t *bytes) {
  return guard([&] { nonNull(bytes) = deviceAt(device).backend.freeMemory(); });
}

ptx2amd_status ptx2amd_device_get_limit(int device, ptx2amd_limit limit, uint64_t *value) {
  return guard([&] { nonNull(value) = deviceAt(device).limit(known(limit)); });
}

ptx2amd_status ptx2amd_device_set_limit(int device, ptx2amd_limit limit, uint64_t value) {
  return guard([&] { healthy(deviceAt(device)).setLimit(known(limit), value); });
}

ptx2amd_status ptx2amd_device_synchronize(int device) {
  return guard([&] {
    deviceAt(device).quiesce();
    healthy(deviceAt(device));
  });
}

ptx2amd_status ptx2amd_device_fault(int device) {
  return guard([&] { healthy(deviceAt(device)); });
}

ptx2amd_status ptx2amd_device_reset(int device) {
  return guard([&] { deviceAt(device).reset(); });
}

ptx2amd_status ptx2amd_device_record_self_test(int device, int passed) {
  return guard([&] {
    const ptx2amd_device_info &info = deviceAt(device).backend.info;
    require(!info.simulated, "only a GPU's self-test is remembered");
    recordSelfTest(info, passed);
  });
}

const char *ptx2amd_diagnose_gpu() { return diagnoseGpu(); }

ptx2amd_status ptx2amd_allocate(int device, ptx2amd_memory_kind kind, size_t bytes, void **address) {
  return guard([&] {
    nonNull(address) = nullptr;
    require(bytes != 0, "an allocation cannot be empty");
    require(unsigned(kind) <= PTX2AMD_MEMORY_MANAGED, "there is no such kind of memory");
    *address = healthy(deviceAt(device)).backend.allocate(kind, bytes);
    MemoryMap::instance().add(*address, *address, bytes, kind == PTX2AMD_MEMORY_DEVICE ? &deviceAt(device) : nullptr);
  });
}

ptx2amd_status ptx2amd_free(int device, void *address) {
  return guard([&] {
    if (!address)
      return;
    deviceAt(device).quiesce();
    MemoryMap::instance().remove(address);
    deviceAt(device).backend.release(address);
  });
}

ptx2amd_status ptx2amd_host_register(int device, void *host, size_t bytes, void **device_address) {
  return guard([&] {
    nonNull(device_address) = nullptr;
    require(host && bytes, "the memory to register is null or empty");
    *device_address = healthy(deviceAt(device)).backend.registerHost(host, bytes);
    MemoryMap::instance().add(host, *device_address, bytes, nullptr);
  });
}

ptx2amd_status ptx2amd_host_unregister(int device, void *host) {
  return guard([&] {
    deviceAt(device).quiesce();
    MemoryMap::instance().remove(host);
    deviceAt(device).backend.unregisterHost(host);
  });
}

ptx2amd_status ptx2amd_advise(int device, const void *address, size_t bytes, ptx2amd_advice advice, int place) {
  return guard([&] {
    require(advice >= PTX2AMD_SET_READ_MOSTLY && advice <= PTX2AMD_UNSET_ACCESSED_BY, "there is no such advice");
    deviceAt(device).backend.advise(address, bytes, advice, place == PTX2AMD_HOST ? nullptr : &deviceAt(place).backend);
  });
}

ptx2amd_status ptx2amd_can_reach(int device, const void *address, size_t bytes, int *can) {
  return guard([&] {
    Backend &backend = deviceAt(device).backend;
    require(bytes && bytes <= UINTPTR_MAX - reinterpret_cast<uintptr_t>(address), "the bytes are none, or too many");
    nonNull(can) = MemoryMap::instance().find(address, bytes) ||
                   !(backend.isOrdinary(address) || backend.isOrdinary(static_cast<const char *>(address) + bytes - 1));
  });
}

ptx2amd_status ptx2amd_can_access_peer(int device, int peer, int *can) {
  return guard([&] {
    Backend &own = deviceAt(device).backend, &other = deviceAt(peer).backend;
    nonNull(can) = device != peer && own.canAccess(other);
  });
}

ptx2amd_status ptx2amd_set_peer_access(int device, int peer, int enabled) {
  return guard([&] {
    require(device != peer, "a device is not its own peer");
    deviceAt(device).backend.setAccess(deviceAt(peer).backend, enabled);
  });
}
