// The device runtime's launches, copies, fills, streams and events. They go into the grid's log. No thread waits for
// another, and the host reads the log only after the grid has ended, so nothing needs a fence.
#include "DeviceRuntime.h"

using namespace ptx2amd;
using namespace ptx2amd::device;

namespace {

using Record = GLOBAL abi::LaunchRecord;
using Kind = abi::LaunchRecord::Kind;

constexpr uint64_t maxParamBytes = 32764;
constexpr uint32_t nonBlocking = 1, disableTiming = 2, deviceToDevice = 3, byAddress = 4;

struct Shape {
  uint32_t grid[3], block[3], sharedBytes;
};

GLOBAL abi::LaunchLog &logOf(Thread &thread) { return *at<abi::LaunchLog>(gridOf(thread).log); }

Status overflow(Thread &thread) {
  __scoped_atomic_store_n(&logOf(thread).overflowed, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
  return noted(thread, LaunchPendingCountExceeded);
}

/// Gives the address of a new record's payload, or 0.
uint64_t reserve(Thread &thread, uint64_t payload) {
  GLOBAL abi::Grid &grid = gridOf(thread);
  uint64_t bytes = abi::LaunchRecord::sizeFor(payload);
  uint64_t offset = sizeof(abi::LaunchLog) + fetchAdd(&grid.usedBytes, bytes);
  if (offset + bytes > grid.logBytes) {
    overflow(thread);
    return 0;
  }
  at<abi::LaunchRecord>(grid.log + offset)->bytes = bytes;
  return grid.log + offset + sizeof(abi::LaunchRecord);
}

Record &recordOf(uint64_t payload) { return *at<abi::LaunchRecord>(payload - sizeof(abi::LaunchRecord)); }

bool isUnusedBuffer(Thread &thread, uint64_t payload) {
  GLOBAL abi::Grid &grid = gridOf(thread);
  uint64_t offset = payload - grid.log - sizeof(abi::LaunchRecord);
  return offset < grid.logBytes && offset % sizeof(abi::LaunchRecord) == 0 && recordOf(payload).bytes &&
         recordOf(payload).kind == Kind::Reserved;
}

Status submit(Thread &thread, Record &record, Kind kind, uint64_t stream) {
  GLOBAL abi::Grid &grid = gridOf(thread);
  if (stream == abi::tailStream && fetchAdd(&grid.tailLaunches, 1) >= grid.tailLimit)
    return overflow(thread);
  uint64_t order = fetchAdd(&grid.launches, 1);
  if (order >= grid.launchLimit)
    return overflow(thread);
  record.order = order;
  record.stream = stream;
  record.owner = __builtin_amdgcn_workgroup_id_x() | uint64_t(__builtin_amdgcn_workgroup_id_y()) << 32 |
                 uint64_t(__builtin_amdgcn_workgroup_id_z()) << 48;
  record.kind = kind;
  return Success;
}

bool suits(const Shape &shape, GLOBAL abi::KernelFacts &kernel) {
  constexpr uint32_t maxGrid[] = {INT32_MAX, 65535, 65535}, maxBlock[] = {1024, 1024, 64};
  bool fits = shape.block[0] * shape.block[1] * shape.block[2] <= kernel.maxThreads &&
              shape.sharedBytes <= kernel.maxDynamicShared;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis)
    fits &= shape.grid[axis] - 1 < maxGrid[axis] && shape.block[axis] - 1 < maxBlock[axis] &&
            (!kernel.requiredBlock[axis] || shape.block[axis] == kernel.requiredBlock[axis]);
  return fits;
}

/// A shape that does not suit the kernel leaves an empty grid, for which the launch fails.
void describe(Record &record, uint64_t function, GLOBAL abi::KernelFacts &kernel, const Shape &shape) {
  bool fits = suits(shape, kernel);
  record.kernel = numberOf(function);
  record.sharedBytes = shape.sharedBytes;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    record.grid[axis] = fits ? shape.grid[axis] : 0;
    record.block[axis] = shape.block[axis];
  }
}

Status launch(Thread &thread, Record &record, uint64_t stream) {
  return record.grid[0] ? submit(thread, record, Kind::Launch, stream) : noted(thread, InvalidConfiguration);
}

Status check(const abi::Box::End &end, const abi::Box &box) {
  auto *start = reinterpret_cast<const __attribute__((address_space(0))) void *>(end.start);
  if (!start || __builtin_amdgcn_is_shared(start) || __builtin_amdgcn_is_private(start))
    return InvalidValue;
  if (end.pitch < box.width)
    return InvalidPitchValue;
  return box.depth > 1 && end.slicePitch < end.pitch * box.height ? InvalidValue : Success;
}

Status transfer(Thread &thread, Kind kind, const abi::Box &box, uint64_t stream) {
  if (!box.width || !box.height || !box.depth)
    return Success;
  if (Status status = max(check(box.to, box), kind == Kind::Copy ? check(box.from, box) : Success))
    return noted(thread, kind == Kind::Copy ? status : InvalidValue);
  uint64_t payload = reserve(thread, sizeof box);
  if (!payload)
    return LaunchPendingCountExceeded;
  __builtin_memcpy(at<abi::Box>(payload), &box, sizeof box);
  return submit(thread, recordOf(payload), kind, stream);
}

Status copy(Thread &thread, const abi::Box &box, uint32_t direction, uint64_t stream) {
  return direction == deviceToDevice || direction == byAddress ? transfer(thread, Kind::Copy, box, stream)
                                                               : noted(thread, InvalidMemcpyDirection);
}

/// cudaMemcpy3DParms.
struct CopyParameters {
  struct End {
    uint64_t array, x, y, z, start, pitch, width, height;

    abi::Box::End resolve() const { return {start + x + (y + z * height) * pitch, pitch, pitch * height}; }
  };
  End from, to;
  uint64_t width, height, depth;
  uint32_t direction;
};

Status checkEventUse(uint64_t event, uint64_t stream, uint32_t flags) {
  if (stream == abi::tailStream || stream == abi::fireAndForgetStream || flags > 1)
    return InvalidValue;
  return event ? Success : InvalidResourceHandle;
}

} // namespace

extern "C" {

uint64_t __ptx_cudaGetParameterBuffer(Thread &thread, uint64_t /*alignment*/, uint64_t bytes) {
  return noted(thread, bytes > maxParamBytes ? InvalidValue : Success) ? 0 : reserve(thread, bytes);
}

uint64_t __ptx_cudaGetParameterBufferV2(Thread &thread, uint64_t function, uint32_t gridX, uint32_t gridY,
                                        uint32_t gridZ, uint32_t x, uint32_t y, uint32_t z, uint32_t sharedBytes) {
  GLOBAL abi::KernelFacts *kernel = kernelAt(thread, function);
  if (noted(thread, kernel ? Success : InvalidDeviceFunction))
    return 0;
  uint64_t buffer = reserve(thread, kernel->paramBytes);
  if (buffer)
    describe(recordOf(buffer), function, *kernel, {{gridX, gridY, gridZ}, {x, y, z}, sharedBytes});
  return buffer;
}

Status __ptx_cudaLaunchDeviceV2(Thread &thread, uint64_t buffer, uint64_t stream) {
  return isUnusedBuffer(thread, buffer) ? launch(thread, recordOf(buffer), stream) : noted(thread, InvalidValue);
}

Status __ptx_cudaLaunchDevice(Thread &thread, uint64_t function, uint64_t buffer, uint32_t gridX, uint32_t gridY,
                              uint32_t gridZ, uint32_t x, uint32_t y, uint32_t z, uint32_t sharedBytes,
                              uint64_t stream) {
  GLOBAL abi::KernelFacts *kernel = kernelAt(thread, function);
  if (!kernel)
    return noted(thread, InvalidDeviceFunction);
  if (!buffer && !kernel->paramBytes && !(buffer = reserve(thread, 0)))
    return LaunchPendingCountExceeded;
  if (!isUnusedBuffer(thread, buffer) || recordOf(buffer).bytes < abi::LaunchRecord::sizeFor(kernel->paramBytes))
    return noted(thread, InvalidValue);
  describe(recordOf(buffer), function, *kernel, {{gridX, gridY, gridZ}, {x, y, z}, sharedBytes});
  return launch(thread, recordOf(buffer), stream);
}

// Copies and fills

Status __ptx_cudaMemcpy2DAsync(Thread &thread, uint64_t to, uint64_t toPitch, uint64_t from, uint64_t fromPitch,
                               uint64_t width, uint64_t height, uint32_t direction, uint64_t stream) {
  return copy(thread, {{to, toPitch, 0}, {from, fromPitch, 0}, width, height, 1, 0}, direction, stream);
}

Status __ptx_cudaMemcpyAsync(Thread &thread, uint64_t to, uint64_t from, uint64_t bytes, uint32_t direction,
                             uint64_t stream) {
  return __ptx_cudaMemcpy2DAsync(thread, to, bytes, from, bytes, bytes, 1, direction, stream);
}

Status __ptx_cudaMemcpy3DAsync(Thread &thread, uint64_t parameters, uint64_t stream) {
  const auto *given = reinterpret_cast<const CopyParameters *>(parameters);
  if (!given || given->from.array || given->to.array || !given->from.start || !given->to.start)
    return noted(thread, InvalidValue);
  return copy(thread, {given->to.resolve(), given->from.resolve(), given->width, given->height, given->depth, 0},
              given->direction, stream);
}

Status __ptx_cudaMemset3DAsync(Thread &thread, uint64_t to, uint64_t pitch, uint64_t /*rowBytes*/, uint64_t rows,
                               uint32_t value, uint64_t width, uint64_t height, uint64_t depth, uint64_t stream) {
  return transfer(thread, Kind::Fill, {{to, pitch, pitch * rows}, {}, width, height, depth, uint8_t(value)}, stream);
}

Status __ptx_cudaMemset2DAsync(Thread &thread, uint64_t to, uint64_t pitch, uint32_t value, uint64_t width,
                               uint64_t height, uint64_t stream) {
  return __ptx_cudaMemset3DAsync(thread, to, pitch, width, height, value, width, height, 1, stream);
}

Status __ptx_cudaMemsetAsync(Thread &thread, uint64_t to, uint32_t value, uint64_t bytes, uint64_t stream) {
  return __ptx_cudaMemset2DAsync(thread, to, bytes, value, bytes, 1, stream);
}

// Streams and events are only numbers

Status __ptx_cudaStreamCreateWithFlags(Thread &thread, uint64_t stream, uint32_t flags) {
  if (flags > nonBlocking)
    return noted(thread, InvalidValue);
  return give(thread, stream, abi::fireAndForgetStream + 1 + fetchAdd(&gridOf(thread).streams, 1));
}

Status __ptx_cudaStreamDestroy(Thread &thread, uint64_t stream) {
  return noted(thread, stream > abi::fireAndForgetStream ? Success : InvalidResourceHandle);
}

Status __ptx_cudaEventCreateWithFlags(Thread &thread, uint64_t event, uint32_t flags) {
  if (!(flags & disableTiming))
    return noted(thread, InvalidValue);
  uint64_t count = fetchAdd(&gridOf(thread).events, 1) + 1;
  return count > gridOf(thread).eventLimit ? noted(thread, MemoryAllocation) : give(thread, event, count);
}

Status __ptx_cudaEventDestroy(Thread &thread, uint64_t event) { return noted(thread, checkEventUse(event, 0, 0)); }

Status __ptx_cudaEventRecordWithFlags(Thread &thread, uint64_t event, uint64_t stream, uint32_t flags) {
  return noted(thread, checkEventUse(event, stream, flags));
}

Status __ptx_cudaEventRecord(Thread &thread, uint64_t event, uint64_t stream) {
  return __ptx_cudaEventRecordWithFlags(thread, event, stream, 0);
}

/// An event stands only for earlier launches, so the host honours every wait by keeping to the order of the launches.
Status __ptx_cudaStreamWaitEvent(Thread &thread, uint64_t stream, uint64_t event, uint32_t flags) {
  __scoped_atomic_store_n(&logOf(thread).waitsForEvents, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
  return noted(thread, checkEventUse(event, stream, flags));
}
}
