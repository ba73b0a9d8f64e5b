#include "Api/PciAddress.h"
#include "Array.h"
#include "Context.h"
#include "Memory.h"
#include "ptx2amd/Base/ABI/Cluster.h"
#include "ptx2amd/Jit/Program.h"

#include <climits>
#include <cstdio>
#include <cstring>
#include <optional>

namespace ptx2amd::cuda {
namespace {

std::vector<Device> *opened;

/// The register file that CUDA's occupancy formulas should assume: no block is ever refused for its registers.
constexpr int registersPerBlock = 65536;

#define ATTRIBUTE(name) case CU_DEVICE_ATTRIBUTE_##name

std::optional<int64_t> hardwareAttribute(const Device &device, CUdevice_attribute attribute) {
  const ptx2amd_device_info &info = *device.info;
  // clang-format off
  switch (attribute) {
  ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR): return capability().report() / 10;
  ATTRIBUTE(COMPUTE_CAPABILITY_MINOR): return capability().report() % 10;
  ATTRIBUTE(MULTIPROCESSOR_COUNT): return info.compute_units;
  ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR): return info.max_threads_per_unit;
  ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR): return info.max_threads_per_unit / info.wave_size;
  ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK):
  ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN): return info.shared_bytes_per_block;
  ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR): return info.shared_bytes_per_unit;
  ATTRIBUTE(CONCURRENT_MANAGED_ACCESS): return !info.lacks_link_atomics;
  ATTRIBUTE(L2_CACHE_SIZE): return info.l2_bytes;
  ATTRIBUTE(CLOCK_RATE): return info.clock_khz;
  ATTRIBUTE(MEMORY_CLOCK_RATE): return info.memory_clock_khz;
  ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH): return info.memory_bus_bits;
  ATTRIBUTE(INTEGRATED): return info.integrated;
  ATTRIBUTE(CLUSTER_LAUNCH): return capability().report() >= abi::firstTargetWithClusters;
  ATTRIBUTE(COOPERATIVE_LAUNCH): return info.cooperative;
  ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM): return info.simulated;
  // ROCr backs reserved addresses with the host's RAM, and programs that ask this reserve tens of gigabytes.
  ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED): return info.simulated;
  ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED): return pageSize(device) != 0;
  ATTRIBUTE(PCI_DOMAIN_ID): return info.pci_domain;
  ATTRIBUTE(PCI_BUS_ID): return info.pci_bus;
  ATTRIBUTE(PCI_DEVICE_ID): return info.pci_device;
  ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO): return info.wave_size == 64 ? 2 : 32;
  default: return std::nullopt;
  }
  // clang-format on
}

/// What the compiler and these libraries provide on every device. A feature that is not listed is absent.
int fixedAttribute(CUdevice_attribute attribute) {
  // clang-format off
  switch (attribute) {
  ATTRIBUTE(WARP_SIZE): return 32;
  ATTRIBUTE(MAX_THREADS_PER_BLOCK): ATTRIBUTE(MAX_BLOCK_DIM_X): ATTRIBUTE(MAX_BLOCK_DIM_Y): return 1024;
  ATTRIBUTE(MAX_BLOCK_DIM_Z): return 64;
  ATTRIBUTE(MAX_GRID_DIM_X): ATTRIBUTE(MAX_PITCH): return INT_MAX;
  ATTRIBUTE(MAX_GRID_DIM_Y): ATTRIBUTE(MAX_GRID_DIM_Z): return 65535;
  ATTRIBUTE(TOTAL_CONSTANT_MEMORY): return 64 << 10;
  ATTRIBUTE(MAX_REGISTERS_PER_BLOCK): ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR): return registersPerBlock;
  ATTRIBUTE(ASYNC_ENGINE_COUNT): return 2;
  ATTRIBUTE(HOST_NUMA_ID): return -1;
  ATTRIBUTE(GPU_OVERLAP): ATTRIBUTE(CONCURRENT_KERNELS): ATTRIBUTE(STREAM_PRIORITIES_SUPPORTED):
  ATTRIBUTE(UNIFIED_ADDRESSING): ATTRIBUTE(CAN_MAP_HOST_MEMORY): ATTRIBUTE(HOST_REGISTER_SUPPORTED):
  ATTRIBUTE(MANAGED_MEMORY): ATTRIBUTE(MEMORY_POOLS_SUPPORTED):
  ATTRIBUTE(GLOBAL_L1_CACHE_SUPPORTED): ATTRIBUTE(LOCAL_L1_CACHE_SUPPORTED): ATTRIBUTE(CAN_TEX2D_GATHER):
  ATTRIBUTE(CAN_USE_STREAM_MEM_OPS_V1): ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS_V1):
  ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR_V1): ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS):
  ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR): ATTRIBUTE(IPC_EVENT_SUPPORTED):
  ATTRIBUTE(MEM_SYNC_DOMAIN_COUNT): return 1;

  ATTRIBUTE(TEXTURE_ALIGNMENT): ATTRIBUTE(SURFACE_ALIGNMENT): return allocationAlignment;
  ATTRIBUTE(TEXTURE_PITCH_ALIGNMENT): return texturePitchAlignment;
  ATTRIBUTE(MAXIMUM_TEXTURE1D_LINEAR_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_PITCH): return maxLinearTexels;
  ATTRIBUTE(MAXIMUM_TEXTURE1D_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE1D_LAYERED_WIDTH):
  ATTRIBUTE(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE2D_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE2D_HEIGHT):
  ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_HEIGHT):
  ATTRIBUTE(MAXIMUM_TEXTURE2D_GATHER_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE2D_GATHER_HEIGHT):
  ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT):
  ATTRIBUTE(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT):
  ATTRIBUTE(MAXIMUM_TEXTURECUBEMAP_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH):
  ATTRIBUTE(MAXIMUM_SURFACE1D_WIDTH): ATTRIBUTE(MAXIMUM_SURFACE1D_LAYERED_WIDTH): ATTRIBUTE(MAXIMUM_SURFACE2D_WIDTH):
  ATTRIBUTE(MAXIMUM_SURFACE2D_HEIGHT): ATTRIBUTE(MAXIMUM_SURFACE2D_LAYERED_WIDTH):
  ATTRIBUTE(MAXIMUM_SURFACE2D_LAYERED_HEIGHT): ATTRIBUTE(MAXIMUM_SURFACECUBEMAP_WIDTH):
  ATTRIBUTE(MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH): return maxArrayWidth;
  ATTRIBUTE(MAXIMUM_TEXTURE3D_WIDTH): ATTRIBUTE(MAXIMUM_TEXTURE3D_HEIGHT): ATTRIBUTE(MAXIMUM_TEXTURE3D_DEPTH):
  ATTRIBUTE(MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE): ATTRIBUTE(MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE):
  ATTRIBUTE(MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE): ATTRIBUTE(MAXIMUM_SURFACE3D_WIDTH): ATTRIBUTE(MAXIMUM_SURFACE3D_HEIGHT):
  ATTRIBUTE(MAXIMUM_SURFACE3D_DEPTH): ATTRIBUTE(MAXIMUM_TEXTURE1D_LAYERED_LAYERS):
  ATTRIBUTE(MAXIMUM_TEXTURE2D_LAYERED_LAYERS): ATTRIBUTE(MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS):
  ATTRIBUTE(MAXIMUM_SURFACE1D_LAYERED_LAYERS): ATTRIBUTE(MAXIMUM_SURFACE2D_LAYERED_LAYERS):
  ATTRIBUTE(MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS): return maxArrayDepth;
  default: return 0;
  }
  // clang-format on
}

} // namespace

jit::Capability &capability() try { return immortal<jit::Capability>(); } catch (const std::runtime_error &error) {
  fail(CUDA_ERROR_INVALID_VALUE, error.what());
}

std::vector<Device> &devices() {
  require(opened, CUDA_ERROR_NOT_INITIALIZED);
  return *opened;
}

Device &deviceAt(int ordinal) {
  require(size_t(ordinal) < devices().size(), CUDA_ERROR_INVALID_DEVICE);
  return devices()[ordinal];
}

int attributeOf(const Device &device, CUdevice_attribute attribute) {
  return hardwareAttribute(device, attribute).value_or(fixedAttribute(attribute));
}

void cuInit(unsigned flags) {
  require(flags == 0);
  if (opened)
    return;
  capability();
  int count = 0;
  check(ptx2amd_device_count(&count));
  require(count, CUDA_ERROR_NO_DEVICE);
  auto list = std::make_unique<std::vector<Device>>(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Device &device = (*list)[ordinal] = {.ordinal = ordinal};
    check(ptx2amd_device_get_info(ordinal, &device.info));
  }
  for (Device &device : *list)
    device.primary = &makeContext(device);
  opened = list.release();
  refuseCallsAfterFork();
  if (jit::isChecking())
    failOnExitAfterFault();
}

void cuDeviceGetCount(int *count) { deref(count) = devices().size(); }
void cuDeviceGet(CUdevice *device, int ordinal) { deref(device) = deviceAt(ordinal).ordinal; }
void cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) { deref(bytes) = deviceAt(device).info->memory_bytes; }

void cuDeviceGetName(char *name, int size, CUdevice device) {
  require(name && size > 0);
  std::snprintf(name, size, "%s", deviceAt(device).info->name);
}

void cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  std::memcpy(&deref(uuid), deviceAt(device).info->uuid, sizeof *uuid);
}

void cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  const Device &asked = deviceAt(device);
  require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
  deref(value) = attributeOf(asked, attribute);
}

void cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
  cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

void cuDeviceGetPCIBusId(char *text, int size, CUdevice device) {
  const ptx2amd_device_info &info = *deviceAt(device).info;
  require(text && size > 0);
  std::snprintf(text, size, "%04X:%02X:%02X.0", info.pci_domain, info.pci_bus, info.pci_device);
}

void cuDeviceGetByPCIBusId(CUdevice *device, const char *text) {
  std::optional<PciAddress> address = parsePciAddress(&deref(text));
  require(address.has_value());
  for (const Device &candidate : devices())
    if (address->isOf(*candidate.info))
      return cuDeviceGet(device, candidate.ordinal);
  fail(CUDA_ERROR_INVALID_DEVICE);
}

void cuDeviceGetTexture1DLinearMaxWidth(size_t *texels, CUarray_format format, unsigned channels, CUdevice device) {
  deviceAt(device);
  describeTexel(format, channels);
  deref(texels) = maxLinearTexels;
}

} // namespace ptx2amd::cuda
