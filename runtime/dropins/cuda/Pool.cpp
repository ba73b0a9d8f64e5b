// Stream-ordered memory: pools, and the allocations that graphs own.
#include "Checker.h"
#include "Graph.h"
#include "Memory.h"

#include <algorithm>
#include <array>
#include <bit>

namespace ptx2amd::cuda {

struct Pool {
  struct Usage {
    uint64_t now = 0, peak = 0;
    void add(uint64_t bytes) { peak = std::max(peak, now += bytes); }
  };
  struct FreeBlock {
    CUdeviceptr start;
    uint64_t streamId; ///< The stream that freed it may reuse it at once; others wait for `freed`.
    std::unique_ptr<Marker> freed;
  };

  explicit Pool(Device &device) : device(device) {}
  ~Pool() { trim(0); }

  void trim(uint64_t keep) {
    while (reserved.now > keep && !cached.empty()) {
      auto largest = std::prev(cached.end());
      retire(device, largest->second.start);
      reserved.now -= largest->first;
      cached.erase(largest);
    }
  }

  Device &device;
  uint64_t maxBytes = 0, releaseThreshold = 0;
  std::array<int, 3> reusePolicies{1, 1, 1};
  Usage reserved, used;
  std::multimap<size_t, FreeBlock> cached;
  std::map<int, int> access;
};

namespace {

using Pools = Handles<Pool, CUmemoryPool>;

/// Rounding sizes up lets a freed block serve later requests that are nearly the same. It would hide overruns
/// from the checker.
size_t blockSize(size_t bytes) {
  if (checksCalls())
    return bytes;
  size_t step = std::max(allocationAlignment, std::bit_floor(bytes) / 8);
  require(bytes <= SIZE_MAX - step, CUDA_ERROR_OUT_OF_MEMORY);
  return (bytes + step - 1) / step * step;
}

std::shared_ptr<Pool> poolFor(CUmemoryPool handle) { return Pools::get(handle, CUDA_ERROR_INVALID_VALUE); }

std::shared_ptr<Pool> defaultPool(Device &device) {
  if (!device.defaultPool)
    Pools::add(device.defaultPool = std::make_shared<Pool>(device));
  return device.defaultPool;
}

std::shared_ptr<Pool> currentPool(Device &device) {
  return device.currentPool ? device.currentPool : defaultPool(device);
}

Device &deviceFor(const CUmemLocation &location, int allocationType = CU_MEM_ALLOCATION_TYPE_PINNED) {
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE || allocationType != CU_MEM_ALLOCATION_TYPE_PINNED) {
    require(location.type != CU_MEM_LOCATION_TYPE_INVALID && allocationType);
    fail(CUDA_ERROR_NOT_SUPPORTED, "memory pools of host or managed memory are not supported");
  }
  return deviceAt(location.id);
}

void grantAccess(const Device &owner, const CUmemAccessDesc &access) {
  int device = deviceFor(access.location).ordinal;
  require(unsigned(access.flags) <= CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  if (device != owner.ordinal && access.flags)
    check(ptx2amd_set_peer_access(device, owner.ordinal, /*enabled=*/true));
}

CUdeviceptr takeBlock(Pool &pool, size_t size, const Stream &stream) {
  for (auto [block, end] = pool.cached.equal_range(size); block != end; ++block)
    if (block->second.streamId == stream.id || block->second.freed->isComplete())
      return pool.cached.extract(block).mapped().start;
  if (pool.maxBytes) {
    require(size <= pool.maxBytes && pool.used.now <= pool.maxBytes - size, CUDA_ERROR_OUT_OF_MEMORY);
    pool.trim(pool.maxBytes - size);
  }
  CUdeviceptr start = allocate(pool.device, PTX2AMD_MEMORY_DEVICE, size);
  pool.reserved.add(size);
  return start;
}

CUdeviceptr allocateInOrder(const std::shared_ptr<Pool> &pool, size_t bytes, Stream &stream) {
  if (!bytes)
    return 0;
  if (stream.capture) {
    CUDA_MEM_ALLOC_NODE_PARAMS params{.bytesize = bytes};
    params.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    params.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, pool->device.ordinal};
    Graph &graph = *stream.capture->graph;
    const std::vector<CUgraphNode> &before = stream.frontier.nodes;
    require(!stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    stream.submit(makeGraphAllocation(params, graph, makeEdges(graph, before.data(), nullptr, before.size())));
    return params.dptr;
  }
  CUdeviceptr start = takeBlock(*pool, blockSize(bytes), stream);
  pool->used.add(blockSize(bytes));
  addAllocation({start, bytes, Allocation::OnDevice, stream.context, Allocation::MemoryPool}).pool = pool;
  return start;
}

/// The counter behind one of a pool's four usage attributes, or null.
Pool::Usage *usageFor(Pool &pool, CUmemPool_attribute attribute) {
  if (attribute < CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT || attribute > CU_MEMPOOL_ATTR_USED_MEM_HIGH)
    return nullptr;
  return attribute < CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? &pool.reserved : &pool.used;
}

bool isPeak(CUmemPool_attribute attribute) {
  return attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
}

int &reusePolicy(Pool &pool, CUmemPool_attribute attribute) {
  size_t index = attribute - CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES;
  require(index < pool.reusePolicies.size());
  return pool.reusePolicies[index];
}

/// Graphs hold their memory for as long as they exist, so what they use and what they reserve are the same.
Pool::Usage &graphUsage(const Device &device) { return immortal<std::map<const Device *, Pool::Usage>>()[&device]; }

bool isPeak(CUgraphMem_attribute attribute) {
  require(unsigned(attribute) <= CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
  return attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH || attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
}

} // namespace

bool poolsHoldExcess(const Device &device) {
  return std::ranges::any_of(Pools::all(), [&](const auto &entry) {
    const Pool &pool = *entry.second;
    return &pool.device == &device && !pool.cached.empty() && pool.reserved.now > pool.releaseThreshold;
  });
}

void trimPools(Device &device, bool completely) {
  for (auto &[handle, pool] : Pools::all())
    if (&pool->device == &device)
      pool->trim(completely ? 0 : pool->releaseThreshold);
}

void releaseOrdered(Allocation &allocation, Stream *stream) {
  if (std::shared_ptr<GraphMemory> memory = allocation.graphMemory.lock()) {
    require(memory->live != nullptr);
    memory->live = nullptr;
    return;
  }
  std::shared_ptr<Pool> pool = allocation.pool;
  Pool::FreeBlock block{allocation.start, stream ? stream->id : 0, std::make_unique<Marker>()};
  if (stream) {
    stream->beginWork();
    block.freed->record(*stream);
  }
  size_t size = blockSize(allocation.bytes);
  removeAllocation(block.start);
  pool->used.now -= size;
  pool->cached.emplace(size, std::move(block));
  if (checksCalls()) { // A block that is given out again would hide any use of its old address.
    pool->trim(0);
    if (!stream)
      releaseIdleMemory(pool->device);
  }
}

void cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  require(address);
  *address = allocateInOrder(poolFor(pool), bytes, *streamFor(stream));
}

void cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
  cuMemAllocFromPoolAsync(address, bytes, Pools::of(currentPool(streamFor(stream)->context->device).get()), stream);
}

void cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  std::shared_ptr<Stream> order = streamFor(stream);
  if (!address)
    return;
  if (order->capture)
    return order->submit(makeGraphFree(address));
  Allocation &allocation = allocationFor(address, 1);
  require(allocation.start == address && !allocation.isOnHost() && allocation.owner != Allocation::Module);
  if (allocation.owner == Allocation::Program || allocation.owner == Allocation::MemoryPool)
    checkFreeInOrder(toPointer(address), *order);
  if (allocation.owner != Allocation::Program)
    return releaseOrdered(allocation, order.get());
  retire(allocation.context->device, address);
  removeAllocation(address);
}

void cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *props) {
  auto created = std::make_shared<Pool>(deviceFor(deref(props).location, props->allocType));
  if (props->handleTypes)
    fail(CUDA_ERROR_NOT_SUPPORTED, "memory pools that other processes can import are not supported");
  created->maxBytes = props->maxSize;
  require(pool);
  *pool = Pools::add(created);
}

void cuMemPoolDestroy(CUmemoryPool pool) {
  std::shared_ptr<Pool> doomed = poolFor(pool);
  require(doomed != doomed->device.defaultPool);
  if (doomed->device.currentPool == doomed)
    doomed->device.currentPool = nullptr;
  Pools::remove(pool);
}

void cuMemPoolTrimTo(CUmemoryPool pool, size_t keepBytes) {
  std::shared_ptr<Pool> trimmed = poolFor(pool);
  trimmed->trim(keepBytes);
  releaseIdleMemory(trimmed->device);
}

void cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  Pool &target = *poolFor(pool);
  require(value);
  if (Pool::Usage *usage = usageFor(target, attribute)) {
    require(isPeak(attribute) && *static_cast<uint64_t *>(value) == 0);
    usage->peak = usage->now;
  } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    target.releaseThreshold = *static_cast<uint64_t *>(value);
  } else {
    reusePolicy(target, attribute) = *static_cast<int *>(value) != 0;
  }
}

void cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  Pool &asked = *poolFor(pool);
  require(value);
  if (Pool::Usage *usage = usageFor(asked, attribute))
    *static_cast<uint64_t *>(value) = isPeak(attribute) ? usage->peak : usage->now;
  else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
    *static_cast<uint64_t *>(value) = asked.releaseThreshold;
  else
    *static_cast<int *>(value) = reusePolicy(asked, attribute);
}

void cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *accesses, size_t count) {
  Pool &target = *poolFor(pool);
  for (const CUmemAccessDesc &access : spanOf(accesses, count)) {
    grantAccess(target.device, access);
    target.access[access.location.id] = access.flags;
  }
}

void cuMemPoolGetAccess(int *flags, CUmemoryPool pool, CUmemLocation *location) {
  Pool &asked = *poolFor(pool);
  Device &device = deviceFor(deref(location));
  deref(flags) = &device == &asked.device ? int(CU_MEM_ACCESS_FLAGS_PROT_READWRITE) : asked.access[device.ordinal];
}

void cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
  deref(pool) = Pools::of(defaultPool(deviceAt(device)).get());
}

void cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
  deref(pool) = Pools::of(currentPool(deviceAt(device)).get());
}

void cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  require(&poolFor(pool)->device == &deviceAt(device));
  deviceAt(device).currentPool = poolFor(pool);
}

void cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
  cuDeviceGetDefaultMemPool(pool, deviceFor(deref(location), type).ordinal);
}

void cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
  cuDeviceGetMemPool(pool, deviceFor(deref(location), type).ordinal);
}

void cuMemSetMemPool(CUmemLocation *location, int type, CUmemoryPool pool) {
  cuDeviceSetMemPool(deviceFor(deref(location), type).ordinal, pool);
}

// Memory that graphs own

GraphBlock::GraphBlock(Device &device, size_t bytes)
    : device(device), bytes(bytes), start(allocate(device, PTX2AMD_MEMORY_DEVICE, bytes)) {
  graphUsage(device).add(bytes);
}

GraphBlock::~GraphBlock() {
  removeAllocation(start);
  retire(device, start);
  graphUsage(device).now -= bytes;
}

GraphMemory::GraphMemory(std::shared_ptr<GraphBlock> block, const CUDA_MEM_ALLOC_NODE_PARAMS &given)
    : block(std::move(block)), params(given), access(given.accessDescs, given.accessDescs + given.accessDescCount) {
  params.accessDescs = access.data();
  params.dptr = this->block->start;
}

GraphAllocation makeGraphAllocation(CUDA_MEM_ALLOC_NODE_PARAMS &params, Graph &graph,
                                    const std::vector<Edge> &dependencies) {
  Device &device = deviceFor(params.poolProps.location, params.poolProps.allocType);
  require(params.bytesize && !params.poolProps.handleTypes);
  for (const CUmemAccessDesc &access : spanOf(params.accessDescs, params.accessDescCount))
    grantAccess(device, access);
  std::shared_ptr<GraphBlock> block = graph.reuseBlock(device, params.bytesize, dependencies);
  if (!block)
    block = std::make_shared<GraphBlock>(device, params.bytesize);
  auto memory = std::make_shared<GraphMemory>(block, params);
  params.dptr = memory->params.dptr;
  addAllocation({block->start, block->bytes, Allocation::OnDevice, device.primary, Allocation::Graph}).graphMemory =
      memory;
  return {memory};
}

GraphFree makeGraphFree(CUdeviceptr address) {
  Allocation &allocation = allocationFor(address, 1);
  require(allocation.start == address && allocation.owner == Allocation::Graph);
  return {allocation.graphMemory.lock()};
}

void run(const GraphAllocation &allocation, Stream &) { allocation.memory->live = allocation.memory; }
void run(const GraphFree &release, Stream &) { release.memory->live = nullptr; }

void cuDeviceGraphMemTrim(CUdevice device) { releaseIdleMemory(deviceAt(device)); }

void cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value) {
  const Pool::Usage &usage = graphUsage(deviceAt(device));
  deref(static_cast<uint64_t *>(value)) = isPeak(attribute) ? usage.peak : usage.now;
}

void cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value) {
  Pool::Usage &usage = graphUsage(deviceAt(device));
  require(isPeak(attribute) && deref(static_cast<uint64_t *>(value)) == 0);
  usage.peak = usage.now;
}

} // namespace ptx2amd::cuda
