// Copies and fills.
#include "Api/Copies.h"
#include "Array.h"
#include "Checker.h"
#include "Memory.h"
#include "Stream.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace ptx2amd::cuda {
namespace {

bool isEmpty(const CUDA_MEMCPY3D &copy) { return !copy.WidthInBytes || !copy.Height || !copy.Depth; }

bool fits(size_t offset, size_t size, size_t limit) { return size <= limit && offset <= limit - size; }

size_t multiplyAdd(size_t a, size_t b, size_t c) {
  require(!__builtin_mul_overflow(a, b, &a) && !__builtin_add_overflow(a, c, &a));
  return a;
}

Copy::End resolveArray(const Place &place, const CUDA_MEMCPY3D &copy) {
  std::shared_ptr<Array> array = Arrays::get(place.array);
  const abi::ImageLevel &level = array->level;
  require(fits(place.xBytes, copy.WidthInBytes, level.width * array->texel.bytes()) &&
          fits(place.y, copy.Height, level.height) && fits(place.z, copy.Depth, level.depth));
  return {toPointer(level.data + place.z * level.slicePitch + place.y * level.rowPitch + place.xBytes), level.rowPitch,
          level.slicePitch, true};
}

/// The range may have been registered in several pieces.
void checkRegistered(CUdeviceptr start, size_t bytes) {
  for (CUdeviceptr at = start; at - start < bytes;) {
    const Allocation &piece = allocationFor(at, 1);
    require(piece.kind == Allocation::Registered);
    at = piece.start + piece.bytes;
  }
}

Copy::End resolve(const Place &place, const CUDA_MEMCPY3D &copy) {
  if (place.type == CU_MEMORYTYPE_ARRAY)
    return resolveArray(place, copy);
  require(place.type == CU_MEMORYTYPE_HOST || place.type == CU_MEMORYTYPE_DEVICE ||
          place.type == CU_MEMORYTYPE_UNIFIED);
  bool oneSlice = copy.Depth == 1 && !place.z, oneRow = oneSlice && copy.Height == 1 && !place.y;
  require(place.address && (oneRow || fits(place.xBytes, copy.WidthInBytes, place.pitch)) &&
          (oneSlice || fits(place.y, copy.Height, place.height)));
  require(oneRow || place.pitch <= maxPitch);
  size_t pitch = oneRow ? copy.WidthInBytes : place.pitch;
  size_t slicePitch = multiplyAdd(pitch, oneSlice ? copy.Height : place.height, 0);
  CUdeviceptr start = multiplyAdd(place.z, slicePitch, multiplyAdd(place.y, pitch, place.address + place.xBytes));
  size_t span = multiplyAdd(copy.Depth - 1, slicePitch, multiplyAdd(copy.Height - 1, pitch, copy.WidthInBytes));
  const Allocation *allocation = findAllocation(start); // Ordinary host memory is in none.
  if (allocation && allocation->kind == Allocation::Registered)
    checkRegistered(start, span);
  else if (allocation || place.type == CU_MEMORYTYPE_DEVICE)
    allocationFor(start, span);
  return {toPointer(start), pitch, slicePitch,
          allocation && allocation->kind == Allocation::OnDevice && !allocation->syncOperations};
}

void copyAsync(const CUDA_MEMCPY3D &params, CUstream stream) {
  std::shared_ptr<Stream> order = streamFor(stream);
  if (!isEmpty(params))
    order->submit(makeCopy(params));
}

/// Only a copy within device memory may still be running on return. Programs take even that to be over, so the checker
/// does too.
void copyNow(const CUDA_MEMCPY3D &params) {
  std::shared_ptr<Stream> order = streamFor(nullptr);
  if (isEmpty(params))
    return;
  Copy copy = makeCopy(params);
  order->submit(copy);
  if (!copy.to.onDevice || !copy.from.onDevice || checksCalls())
    order->synchronize();
}

CUDA_MEMCPY3D widen(const CUDA_MEMCPY2D &c) {
  return {c.srcXInBytes,  c.srcY,   0, 0, c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray, nullptr, c.srcPitch, 0,
          c.dstXInBytes,  c.dstY,   0, 0, c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray, nullptr, c.dstPitch, 0,
          c.WidthInBytes, c.Height, 1};
}

void fillAsync(const CUDA_MEMSET_NODE_PARAMS &params, CUstream stream) {
  std::shared_ptr<Stream> order = streamFor(stream);
  if (params.width && params.height)
    order->submit(makeFill(params));
}

/// The host waits only if it could see the memory itself, or as in copyNow for the checker.
void fillNow(const CUDA_MEMSET_NODE_PARAMS &params) {
  fillAsync(params, nullptr);
  const Allocation *allocation = findAllocation(params.dst);
  if (allocation && (allocation->kind != Allocation::OnDevice || allocation->syncOperations || checksCalls()))
    streamFor(nullptr)->synchronize();
}

} // namespace

Copy makeCopy(const CUDA_MEMCPY3D &params) {
  require(!isEmpty(params) && !params.srcLOD && !params.dstLOD);
  return {params, resolve(destinationOf(params), params), resolve(sourceOf(params), params)};
}

void run(const Copy &copy, Stream &stream) {
  Copy own = copy; // Another thread may change the node.
  Unlocked unlocked;
  enqueue(own, stream.queue);
}

void enqueue(const Copy &copy, ptx2amd_stream queue) {
  auto [to, from] = std::pair(copy.to, copy.from);
  size_t rowBytes = copy.params.WidthInBytes, rows = copy.params.Height, slices = copy.params.Depth;
  if (to.slicePitch == to.pitch * rows && from.slicePitch == from.pitch * rows)
    rows *= std::exchange(slices, 1);
  bool dense = rows == 1 || (to.pitch == rowBytes && from.pitch == rowBytes);
  for (; slices--; to.start += to.slicePitch, from.start += from.slicePitch)
    check(dense ? ptx2amd_copy(queue, to.start, from.start, rowBytes * rows)
                : ptx2amd_copy_rows(queue, to.start, to.pitch, from.start, from.pitch, rowBytes, rows));
}

Fill makeFill(const CUDA_MEMSET_NODE_PARAMS &params) {
  unsigned size = params.elementSize;
  require((size == 1 || size == 2 || size == 4) && params.width && params.height && params.dst % size == 0);
  size_t rowBytes = multiplyAdd(params.width, size, 0);
  require(params.height == 1 || (params.pitch >= rowBytes && params.pitch % size == 0));
  allocationFor(params.dst, multiplyAdd(params.height - 1, params.pitch, rowBytes));
  return {params};
}

void run(const Fill &fill, Stream &stream) {
  Fill own = fill; // Another thread may change the node.
  Unlocked unlocked;
  enqueue(own, stream.queue);
}

void enqueue(const Fill &fill, ptx2amd_stream queue) {
  auto [to, pitch, value, size, count, rows] = fill.params;
  if (rows == 1)
    check(ptx2amd_fill(queue, toPointer(to), value, size, count));
  else
    check(ptx2amd_fill_rows(queue, toPointer(to), pitch, value, size, count, rows));
}

void cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  copyNow(describeCopy(anywhere(to), anywhere(from), bytes));
}
void cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  copyNow(describeCopy(inDevice(to), inHost(from), bytes));
}
void cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
  copyNow(describeCopy(inHost(to), inDevice(from), bytes));
}
void cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  copyNow(describeCopy(inDevice(to), inDevice(from), bytes));
}
void cuMemcpyDtoA_v2(CUarray to, size_t offset, CUdeviceptr from, size_t bytes) {
  copyNow(describeCopy(inArray(to, offset), inDevice(from), bytes));
}
void cuMemcpyAtoD_v2(CUdeviceptr to, CUarray from, size_t offset, size_t bytes) {
  copyNow(describeCopy(inDevice(to), inArray(from, offset), bytes));
}
void cuMemcpyHtoA_v2(CUarray to, size_t offset, const void *from, size_t bytes) {
  copyNow(describeCopy(inArray(to, offset), inHost(from), bytes));
}
void cuMemcpyAtoH_v2(void *to, CUarray from, size_t offset, size_t bytes) {
  copyNow(describeCopy(inHost(to), inArray(from, offset), bytes));
}
void cuMemcpyAtoA_v2(CUarray to, size_t toOffset, CUarray from, size_t fromOffset, size_t bytes) {
  copyNow(describeCopy(inArray(to, toOffset), inArray(from, fromOffset), bytes));
}
void cuMemcpy2D_v2(const CUDA_MEMCPY2D *copy) { copyNow(widen(deref(copy))); }
void cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D *copy) { cuMemcpy2D_v2(copy); }
void cuMemcpy3D_v2(const CUDA_MEMCPY3D *copy) { copyNow(deref(copy)); }

void cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  copyAsync(describeCopy(anywhere(to), anywhere(from), bytes), stream);
}
void cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  copyAsync(describeCopy(inDevice(to), inHost(from), bytes), stream);
}
void cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  copyAsync(describeCopy(inHost(to), inDevice(from), bytes), stream);
}
void cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  copyAsync(describeCopy(inDevice(to), inDevice(from), bytes), stream);
}
void cuMemcpyHtoAAsync_v2(CUarray to, size_t offset, const void *from, size_t bytes, CUstream stream) {
  copyAsync(describeCopy(inArray(to, offset), inHost(from), bytes), stream);
}
void cuMemcpyAtoHAsync_v2(void *to, CUarray from, size_t offset, size_t bytes, CUstream stream) {
  copyAsync(describeCopy(inHost(to), inArray(from, offset), bytes), stream);
}
void cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream) { copyAsync(widen(deref(copy)), stream); }
void cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D *copy, CUstream stream) { copyAsync(deref(copy), stream); }

void cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *bytes, size_t count, void *attributes,
                           size_t *attributeStarts, size_t attributeCount, CUstream stream) {
  require(to && from && bytes && count && attributes && attributeStarts && attributeCount);
  std::span starts(attributeStarts, attributeCount);
  require(starts.front() == 0 && starts.back() < count &&
          std::ranges::adjacent_find(starts, std::greater_equal()) == starts.end());
  bool readsSourcesNow = false;
  for (const CUmemcpyAttributes &given : std::span(static_cast<CUmemcpyAttributes *>(attributes), attributeCount)) {
    require(given.srcAccessOrder >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM &&
            given.srcAccessOrder <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY);
    readsSourcesNow |= given.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
  }
  for (size_t i = 0; i < count; ++i)
    cuMemcpyAsync(to[i], from[i], bytes[i], stream);
  if (readsSourcesNow) // The program may change them as soon as this returns.
    cuStreamSynchronize(stream);
}

// Addresses are unified, so a peer copy needs no help from its contexts. It does come after their earlier work.

void cuMemcpyPeer(CUdeviceptr to, CUcontext toContext, CUdeviceptr from, CUcontext fromContext, size_t bytes) {
  CUDA_MEMCPY3D copy = describeCopy(inDevice(to), inDevice(from), bytes);
  copy.reserved0 = fromContext;
  copy.reserved1 = toContext;
  cuMemcpy3DPeer(&copy);
}

void cuMemcpy3DPeer(const CUDA_MEMCPY3D *copy) {
  for (void *context : {deref(copy).reserved0, copy->reserved1})
    contextFor(static_cast<CUcontext>(context)).synchronize();
  copyNow(*copy);
  streamFor(nullptr)->synchronize();
}

void cuMemcpyPeerAsync(CUdeviceptr to, CUcontext toContext, CUdeviceptr from, CUcontext fromContext, size_t bytes,
                       CUstream stream) {
  contextFor(toContext);
  contextFor(fromContext);
  cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

void cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D *copy, CUstream stream) { copyAsync(deref(copy), stream); }

void cuMemsetD8_v2(CUdeviceptr to, uint8_t value, size_t count) { fillNow({to, 0, value, 1, count, 1}); }
void cuMemsetD16_v2(CUdeviceptr to, uint16_t value, size_t count) { fillNow({to, 0, value, 2, count, 1}); }
void cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) { fillNow({to, 0, value, 4, count, 1}); }
void cuMemsetD2D8_v2(CUdeviceptr to, size_t pitch, uint8_t value, size_t count, size_t rows) {
  fillNow({to, pitch, value, 1, count, rows});
}
void cuMemsetD2D16_v2(CUdeviceptr to, size_t pitch, uint16_t value, size_t count, size_t rows) {
  fillNow({to, pitch, value, 2, count, rows});
}
void cuMemsetD2D32_v2(CUdeviceptr to, size_t pitch, unsigned value, size_t count, size_t rows) {
  fillNow({to, pitch, value, 4, count, rows});
}
void cuMemsetD8Async(CUdeviceptr to, uint8_t value, size_t count, CUstream stream) {
  fillAsync({to, 0, value, 1, count, 1}, stream);
}
void cuMemsetD16Async(CUdeviceptr to, uint16_t value, size_t count, CUstream stream) {
  fillAsync({to, 0, value, 2, count, 1}, stream);
}
void cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  fillAsync({to, 0, value, 4, count, 1}, stream);
}
void cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, uint8_t value, size_t count, size_t rows, CUstream stream) {
  fillAsync({to, pitch, value, 1, count, rows}, stream);
}
void cuMemsetD2D16Async(CUdeviceptr to, size_t pitch, uint16_t value, size_t count, size_t rows, CUstream stream) {
  fillAsync({to, pitch, value, 2, count, rows}, stream);
}
void cuMemsetD2D32Async(CUdeviceptr to, size_t pitch, unsigned value, size_t count, size_t rows, CUstream stream) {
  fillAsync({to, pitch, value, 4, count, rows}, stream);
}

} // namespace ptx2amd::cuda
