#include "Memory.h"

#include "Stream.h"

#include <utility>

namespace ptx2amd::cuda {
namespace {

constexpr size_t pitchAlignment = 512;
/// A program that never lets the device go idle waits for it after retiring this many blocks.
constexpr size_t maxRetired = 4096;

std::map<CUdeviceptr, Allocation> &table() { return immortal<std::map<CUdeviceptr, Allocation>>(); }

std::vector<CUdeviceptr> &retired(const Device &device) {
  return immortal<std::map<const Device *, std::vector<CUdeviceptr>>>()[&device];
}

void freeRetired(Device &device) {
  std::vector<CUdeviceptr> blocks = std::exchange(retired(device), {});
  Unlocked unlocked;
  for (CUdeviceptr block : blocks)
    ptx2amd_free(device.ordinal, toPointer(block));
}

CUdeviceptr allocateForProgram(Allocation::Kind kind, ptx2amd_memory_kind memory, size_t bytes, unsigned flags) {
  Context &context = currentContext();
  require(bytes);
  refuseUnsafeCall();
  return addAllocation({allocate(context.device, memory, bytes), bytes, kind, &context, Allocation::Program, flags})
      .start;
}

Allocation &allocationStartingAt(CUdeviceptr address) {
  devices();
  Allocation *allocation = findAllocation(address);
  require(allocation && allocation->start == address && allocation->owner != Allocation::Module &&
          allocation->owner != Allocation::Mapping && allocation->owner != Allocation::OtherProcess);
  return *allocation;
}

/// Waits for the device, and reports its fault only after the memory is gone.
void release(const Allocation &allocation) {
  int device = allocation.context->device.ordinal;
  bool registered = allocation.kind == Allocation::Registered;
  CUdeviceptr host = allocation.hostStart, mapped = allocation.deviceStart;
  removeAllocation(host);
  removeAllocation(mapped);
  checkUnlocked(registered ? ptx2amd_host_unregister : ptx2amd_free, device, toPointer(host));
}

Allocation &hostAllocation(const void *host) {
  currentContext();
  Allocation &allocation = allocationFor(toDevice(host), 1);
  require(allocation.isOnHost());
  return allocation;
}

} // namespace

Allocation &addAllocation(Allocation allocation) {
  CUdeviceptr start = allocation.start;
  return table().insert_or_assign(start, std::move(allocation)).first->second;
}

void removeAllocation(CUdeviceptr start) { table().erase(start); }

Allocation *findAllocation(CUdeviceptr address) {
  auto after = table().upper_bound(address);
  if (after == table().begin())
    return nullptr;
  Allocation &candidate = std::prev(after)->second;
  return address - candidate.start < candidate.bytes ? &candidate : nullptr;
}

Allocation &allocationFor(CUdeviceptr address, size_t bytes) {
  Allocation *allocation = findAllocation(address);
  require(allocation);
  for (const Allocation *piece = allocation; !piece->holds(address, bytes);) {
    require(piece->owner == Allocation::Mapping);
    bytes -= piece->start + piece->bytes - address;
    address = piece->start + piece->bytes;
    piece = findAllocation(address);
    require(piece && piece->owner == Allocation::Mapping);
  }
  return *allocation;
}

CUdeviceptr allocate(Device &device, ptx2amd_memory_kind kind, size_t bytes) {
  if (retired(device).size() > maxRetired)
    freeRetired(device);
  void *address = nullptr;
  ptx2amd_status status = ptx2amd_allocate(device.ordinal, kind, bytes, &address);
  if (status == PTX2AMD_OUT_OF_MEMORY) {
    trimPools(device, /*completely=*/true);
    freeRetired(device);
    status = ptx2amd_allocate(device.ordinal, kind, bytes, &address);
  }
  check(status);
  return toDevice(address);
}

void retire(Device &device, CUdeviceptr address) { retired(device).push_back(address); }

OwnMemory::OwnMemory(Device &device, ptx2amd_memory_kind kind, size_t bytes)
    : device(device), bytes(bytes), address(allocate(device, kind, bytes)) {
  if (kind == PTX2AMD_MEMORY_PINNED)
    std::fill_n(toPointer(address), bytes, 0);
}

void releaseIdleMemory(Device &device) {
  if ((!retired(device).empty() || poolsHoldExcess(device)) && isIdle(device)) {
    trimPools(device, /*completely=*/false);
    freeRetired(device);
  }
}

void freeAllocations(Context &context) {
  closeImportedMemory(context);
  // Stream-ordered memory belongs to the device's pools, and outlives the context.
  std::vector<Allocation> doomed;
  for (auto &[start, allocation] : table())
    if (allocation.context == &context && allocation.owner == Allocation::Program)
      doomed.push_back(allocation);
  for (const Allocation &allocation : doomed) {
    removeAllocation(allocation.start);
    if (allocation.kind != Allocation::Registered)
      retire(context.device, allocation.start);
    else if (allocation.start == allocation.hostStart)
      ptx2amd_host_unregister(context.device.ordinal, toPointer(allocation.start));
  }
  trimPools(context.device, /*completely=*/true);
  freeRetired(context.device);
}

void cuMemGetInfo_v2(size_t *free, size_t *total) {
  Device &device = currentContext().device;
  releaseIdleMemory(device);
  uint64_t bytes = 0;
  check(ptx2amd_device_free_memory(device.ordinal, &bytes));
  setIfAsked(free, bytes);
  setIfAsked(total, device.info->memory_bytes);
}

void cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  require(address);
  *address = allocateForProgram(Allocation::OnDevice, PTX2AMD_MEMORY_DEVICE, bytes, 0);
}

void cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t rowBytes, size_t rows, unsigned elementBytes) {
  require(elementBytes == 4 || elementBytes == 8 || elementBytes == 16);
  require(rowBytes <= INT32_MAX && rows <= UINT32_MAX, CUDA_ERROR_OUT_OF_MEMORY);
  deref(pitch) = (rowBytes + pitchAlignment - 1) / pitchAlignment * pitchAlignment;
  cuMemAlloc_v2(address, *pitch * rows);
}

void cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
  require(address && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
  *address = allocateForProgram(Allocation::Managed, PTX2AMD_MEMORY_MANAGED, bytes, flags);
}

void cuMemFree_v2(CUdeviceptr address) {
  if (!address)
    return void(currentContext());
  Allocation &allocation = allocationStartingAt(address);
  require(!allocation.isOnHost());
  refuseUnsafeCall();
  if (allocation.owner == Allocation::Program)
    release(allocation);
  else
    releaseOrdered(allocation, nullptr);
}

void cuMemHostAlloc(void **host, size_t bytes, unsigned flags) {
  require(host && !(flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED)));
  currentContext();
  *host = bytes ? toPointer(allocateForProgram(Allocation::Pinned, PTX2AMD_MEMORY_PINNED, bytes, flags)) : nullptr;
}

void cuMemAllocHost_v2(void **host, size_t bytes) { cuMemHostAlloc(host, bytes, 0); }

void cuMemFreeHost(void *host) {
  if (!host)
    return;
  Allocation &allocation = allocationStartingAt(toDevice(host));
  require(allocation.kind == Allocation::Pinned);
  refuseUnsafeCall();
  release(allocation);
}

void cuMemHostRegister_v2(void *host, size_t bytes, unsigned flags) {
  Context &context = currentContext();
  CUdeviceptr start = toDevice(host);
  require(host && bytes && start + bytes > start);
  require(!(flags & (CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_READ_ONLY)), CUDA_ERROR_NOT_SUPPORTED);
  require(!(flags & ~(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)));
  auto next = table().lower_bound(start);
  Allocation *overlap = next != table().end() && next->first < start + bytes ? &next->second : findAllocation(start);
  if (overlap)
    fail(overlap->kind == Allocation::Registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                 : CUDA_ERROR_INVALID_VALUE);
  refuseUnsafeCall();
  void *mapped = nullptr;
  check(ptx2amd_host_register(context.device.ordinal, host, bytes, &mapped));
  for (CUdeviceptr view : {start, toDevice(mapped)})
    addAllocation({view, bytes, Allocation::Registered, &context, Allocation::Program, flags, start, toDevice(mapped)});
}

void cuMemHostUnregister(void *host) {
  currentContext();
  Allocation *allocation = findAllocation(toDevice(host));
  require(allocation && allocation->kind == Allocation::Registered && allocation->hostStart == toDevice(host),
          CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  release(*allocation);
}

void cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags) {
  Allocation &allocation = hostAllocation(host);
  require(flags == 0);
  deref(address) = allocation.deviceStart + (toDevice(host) - allocation.start);
}

void cuMemHostGetFlags(unsigned *flags, void *host) {
  deref(flags) = hostAllocation(host).flags | CU_MEMHOSTALLOC_DEVICEMAP;
}

void cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address) {
  currentContext();
  Allocation *allocation = findAllocation(address);
  require(allocation, CUDA_ERROR_NOT_FOUND);
  setIfAsked(start, allocation->start);
  setIfAsked(bytes, allocation->bytes);
}

} // namespace ptx2amd::cuda
