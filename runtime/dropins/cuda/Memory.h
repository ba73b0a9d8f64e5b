// The table of all memory that the driver has handed out, which checks copies and answers pointer queries.
#pragma once

#include "Context.h"

namespace ptx2amd::cuda {

inline constexpr size_t allocationAlignment = 256;

struct GraphMemory;

/// What the program has said about some pages of managed memory. It is only read back.
struct Advice {
  bool readMostly = false;
  CUmemLocation preferred{}, prefetched{};
  std::set<int> accessedBy;
};

struct Allocation {
  enum Kind { OnDevice, Pinned, Managed, Registered };
  /// Who frees it, if cuMemFree or cuMemFreeHost does not.
  enum Owner { Program, Module, MemoryPool, Graph, Mapping, OtherProcess };

  CUdeviceptr start;
  size_t bytes;
  Kind kind;
  Context *context;
  Owner owner = Program;
  unsigned flags = 0;
  CUdeviceptr hostStart = start, deviceStart = start; ///< These differ only for registered memory.
  uint64_t id = nextId();
  std::shared_ptr<Pool> pool;
  std::weak_ptr<GraphMemory> graphMemory; ///< The last node's that was given this address.
  bool syncOperations = false;

  std::map<CUdeviceptr, Advice> advice; ///< Each holds from its page up to the next one's.

  bool isOnHost() const { return kind == Pinned || kind == Registered; }
  bool canBeExported() const { return kind == OnDevice && owner == Program; }
  bool holds(CUdeviceptr address, size_t size) const { return size <= bytes - (address - start); }
};

Allocation &addAllocation(Allocation allocation);
void removeAllocation(CUdeviceptr start);
/// The allocation that holds this address, or null.
Allocation *findAllocation(CUdeviceptr address);
/// Fails unless one allocation holds the whole range, or mappings that follow each other do.
Allocation &allocationFor(CUdeviceptr address, size_t bytes);

/// Allocates without entering the table. When memory is short, it first takes back what is cached.
CUdeviceptr allocate(Device &device, ptx2amd_memory_kind kind, size_t bytes);
/// Frees memory once the device is next idle, since freeing waits for it.
void retire(Device &device, CUdeviceptr address);
/// The driver's own memory, which outlasts the work that is queued. In pinned memory it starts as zeros.
struct OwnMemory {
  OwnMemory(Device &device, ptx2amd_memory_kind kind, size_t bytes);
  OwnMemory(const OwnMemory &) = delete;
  ~OwnMemory() { retire(device, address); }

  Device &device;
  const size_t bytes;
  const CUdeviceptr address;
};
/// Frees retired memory and trims the pools, unless that would have to wait.
void releaseIdleMemory(Device &device);
void freeAllocations(Context &context);

/// Of virtual memory. It is 0 if the device has none.
size_t pageSize(const Device &device);
void closeImportedMemory(Context &context);

// Pools

bool poolsHoldExcess(const Device &device);
/// Retires the blocks that the device's pools cache beyond their thresholds, or all of them.
void trimPools(Device &device, bool completely);
/// Gives the memory back to its pool or graph, in the order of `stream` if there is one.
void releaseOrdered(Allocation &allocation, Stream *stream);

/// Memory that the allocation nodes of one graph take turns with. It lasts while a graph or the program can reach it.
struct GraphBlock {
  GraphBlock(Device &device, size_t bytes);
  GraphBlock(const GraphBlock &) = delete;
  ~GraphBlock();

  Device &device;
  const size_t bytes;
  const CUdeviceptr start;
};

/// The memory of an allocation node.
struct GraphMemory {
  GraphMemory(std::shared_ptr<GraphBlock> block, const CUDA_MEM_ALLOC_NODE_PARAMS &params);

  std::shared_ptr<GraphBlock> block;
  CUDA_MEM_ALLOC_NODE_PARAMS params;
  std::vector<CUmemAccessDesc> access;
  std::shared_ptr<GraphMemory> live; ///< Itself, from the launch that allocates it until it is freed.
};

} // namespace ptx2amd::cuda
