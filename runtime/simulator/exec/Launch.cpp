#include "Launch.h"

#include "Observer.h"

namespace ptx2amd::sim {

using namespace llvm::amdhsa;

namespace {

/// hsa_kernel_dispatch_packet_t
struct DispatchPacket {
  u16 header, dimensions;
  u16 block[3], reserved;
  u32 gridInThreads[3];
  u32 scratchBytes, ldsBytes;
  u64 descriptor, arguments, reserved2, completionSignal;
};

/// The part of amd_queue_t that kernels read.
struct Queue {
  std::byte unread[0x40];
  u32 sharedApertureHigh, privateApertureHigh;
  std::byte rest[0x78];
};

Mode initialMode(const Kernel &kernel) {
  u32 rsrc1 = kernel.descriptor.compute_pgm_rsrc1;
  Mode mode{u32(bitField(rsrc1, COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_32_SHIFT, 8))};
  if (kernel.context.arch->generation >= 12 || (rsrc1 & COMPUTE_PGM_RSRC1_GFX6_GFX11_ENABLE_DX10_CLAMP))
    mode.bits |= Mode::dx10Clamp;
  if (kernel.context.ieeeMode)
    mode.bits |= Mode::ieee;
  if (rsrc1 & COMPUTE_PGM_RSRC1_GFX9_PLUS_FP16_OVFL)
    mode.bits |= Mode::halfOverflowSaturates;
  return mode;
}

} // namespace

Launch::Launch(const Kernel &kernel, const Dispatch &dispatch, Memory &memory)
    : kernel(kernel), dispatch(dispatch), memory(memory), threads(volume(dispatch.block)),
      ldsBytes(u64(kernel.descriptor.group_segment_fixed_size) + dispatch.dynamicLdsBytes),
      scratchBytes(kernel.descriptor.private_segment_fixed_size) {
  if (kernel.has(KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK))
    scratchBytes += dispatch.stackBytes;
  scratchBytes =
      kernel.descriptor.compute_pgm_rsrc2 & COMPUTE_PGM_RSRC2_ENABLE_PRIVATE_SEGMENT ? alignUp(scratchBytes, 4) : 0;
  validate();
  writeArguments();
  listUserRegisters();
  listThreadIds();
}

Launch::~Launch() { memory.remove(packet, Region::Kind::Arguments); }

void Launch::validate() const {
  constexpr unsigned mostThreads = 1024, mostScratch = 2 << 20;
  const Arch &arch = *kernel.context.arch;
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (!dispatch.block[axis] || dispatch.block[axis] > mostThreads || threads > mostThreads)
      stop(Fault::InvalidDispatch, "a block must have 1 to %u threads", mostThreads);
    if (!dispatch.grid[axis] || u64(dispatch.grid[axis]) * dispatch.block[axis] >> 32)
      stop(Fault::InvalidDispatch, "each dimension of the grid must have 1 to 2^32 - 1 threads");
    if (axis && arch.generation >= 12 && dispatch.grid[axis] > 1 << 16)
      stop(Fault::InvalidDispatch, "%s has 16 bits for a block's y and z", arch.name.c_str());
  }
  if (ldsBytes > arch.ldsBytes())
    stop(Fault::InvalidDispatch, "a block needs %lu bytes of LDS, and %s has %u", ldsBytes, arch.name.c_str(),
         arch.ldsBytes());
  if (scratchBytes > mostScratch)
    stop(Fault::InvalidDispatch, "a thread needs %lu bytes of scratch, and the limit is %u", scratchBytes, mostScratch);
}

void Launch::writeArguments() {
  // LLVM merges loads of arguments, and may read a little past the last one.
  size_t argumentBytes = alignUp(std::max<size_t>(dispatch.arguments.size(), kernel.descriptor.kernarg_size), 64);
  size_t size = sizeof(DispatchPacket) + sizeof(Queue) + argumentBytes;
  auto storage = allocateStorage(size, 256);
  if (!storage)
    throw std::bad_alloc();
  Random random{settings().seed};
  fillWithGarbage(storage.get(), size, random);
  packet = u64(storage.get());
  queue = packet + sizeof(DispatchPacket);
  arguments = queue + sizeof(Queue);

  auto &header = *new (storage.get()) DispatchPacket{.header = 2, .dimensions = 3};
  for (unsigned axis = 0; axis < 3; ++axis) {
    header.block[axis] = dispatch.block[axis];
    header.gridInThreads[axis] = dispatch.grid[axis] * dispatch.block[axis];
  }
  header.scratchBytes = scratchBytes;
  header.ldsBytes = ldsBytes;
  header.descriptor = kernel.descriptorAddress;
  header.arguments = arguments;
  new (&header + 1) Queue{.sharedApertureHigh = sharedAperture >> 32, .privateApertureHigh = privateAperture >> 32};
  std::copy(dispatch.arguments.begin(), dispatch.arguments.end(), reinterpret_cast<std::byte *>(arguments));
  memory.add({Region::Kind::Arguments, packet, size, storage});
}

void Launch::listUserRegisters() {
  static std::atomic<u64> dispatchId = 0;
  constexpr u64 swizzled = u64(1) << 63, addsThreadId = u64(1) << 55;
  const std::pair<u32, u64> pairs[] = {
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER, scratchBase | swizzled},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_PRIVATE_SEGMENT_BUFFER, lowBits(32) | addsThreadId},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_DISPATCH_PTR, packet},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_QUEUE_PTR, queue},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_KERNARG_SEGMENT_PTR, arguments},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_DISPATCH_ID, dispatchId++},
      {KERNEL_CODE_PROPERTY_ENABLE_SGPR_FLAT_SCRATCH_INIT, scratchBase}};
  for (auto [property, value] : pairs)
    if (kernel.has(property))
      userRegisters.insert(userRegisters.end(), {u32(value), u32(value >> 32)});
  if (kernel.has(KERNEL_CODE_PROPERTY_ENABLE_SGPR_PRIVATE_SEGMENT_SIZE))
    userRegisters.push_back(scratchBytes);

  u32 preload = kernel.descriptor.kernarg_preload;
  u32 first = descriptorField(preload, KERNARG_PRELOAD_SPEC_OFFSET);
  for (u32 word = first; word < first + descriptorField(preload, KERNARG_PRELOAD_SPEC_LENGTH); ++word)
    userRegisters.push_back(word * 4 < dispatch.arguments.size() ? reinterpret_cast<const u32 *>(arguments)[word] : 0);
  u32 count = descriptorField(kernel.descriptor.compute_pgm_rsrc2, COMPUTE_PGM_RSRC2_GFX6_GFX120_USER_SGPR_COUNT);
  userRegisters.resize(std::min<size_t>(userRegisters.size(), count));
}

void Launch::allocate(Block &block, Processor &processor) const {
  const CodeContext &context = kernel.context;
  unsigned lanes = context.waveSize;
  size_t wordsPerWave = size_t(spareRows + context.vectorRegisters + context.accumulators) * lanes;
  constexpr size_t cacheLine = 64;
  block.waves.resize(alignUp(threads, lanes) / lanes);
  block.registers.resize(block.waves.size() * wordsPerWave + cacheLine / sizeof(u32));
  block.lds.reserve(alignUp(ldsBytes, 4)); // See Access::halfOutside.
  block.lds.resize(ldsBytes);
  if (scratchBytes && !(block.scratch = allocateStorage(block.waves.size() * lanes * scratchBytes, cacheLine)))
    throw std::bad_alloc();
  for (unsigned index = 0; Wave &wave : block.waves) {
    wave.vgprs = reinterpret_cast<u32 *>(alignUp(u64(block.registers.data()), cacheLine)) + index * wordsPerWave +
                 size_t(spareRows) * lanes;
    wave.scratch = static_cast<std::byte *>(block.scratch.get()) + index * scratchBytes * lanes;
    wave.scratchBytes = scratchBytes;
    wave.lanes = lanes;
    wave.allLanes = lowBits(lanes);
    wave.kernel = &kernel;
    wave.processor = &processor;
    wave.block = &block;
    wave.index = index++;
  }
}

void Launch::start(Block &block, u64 index, Processor &processor) const {
  if (block.waves.empty())
    allocate(block, processor);
  block.id = {u32(index % dispatch.grid[0]), u32(index / dispatch.grid[0] % dispatch.grid[1]),
              u32(index / dispatch.grid[0] / dispatch.grid[1])};
  block.random = {Random{settings().seed}.next() + index};
  block.computeUnit = index % computeUnits;
  block.liveWaves = block.waves.size();
  block.signalledWaves = 0;
  fillWithGarbage(block.lds.data(), block.lds.size(), block.random);
  const Instruction *entry = kernel.instructionAt(kernel.entry);
  for (Wave &wave : block.waves) {
    wave.current = wave.next = entry;
    startWave(wave);
  }
  processor.statistics.waves += block.waves.size();
}

void Launch::startWave(Wave &wave) const {
  Random &random = wave.block->random;
  // Deep stacks are rarely used, and their pages cost nothing until they are.
  if (size_t filled = std::min<size_t>(scratchBytes, 1024))
    for (unsigned lane = 0; lane < wave.lanes; ++lane)
      fillWithGarbage(wave.scratch + lane * scratchBytes, filled, random);
  fillWithGarbage(wave.vgprs, sizeof(u32) * wave.lanes * (kernel.context.vectorRegisters + kernel.context.accumulators),
                  random);
  fillWithGarbage(wave.sgprs.data(), sizeof wave.sgprs, random);
  wave.sgprs[sgpr::zero] = 0;
  wave.setScc(random.below(2));
  wave.setSgprPair(sgpr::exec, lowBits(std::min<u64>(threads - u64(wave.index) * wave.lanes, wave.lanes)));
  std::copy(userRegisters.begin(), userRegisters.end(), wave.sgprs.begin());
  setSystemRegisters(wave);
  setThreadIds(wave);
  wave.mode = initialMode(kernel);
  wave.state = Wave::State::Yielded;
  wave.signalled = wave.barrierComplete = wave.seemsToWait = false;
  wave.wakeTime = 0;
  wave.spin = {};
  wave.waits.reset(lowBits(kernel.context.arch->ldsCounterBits()));
}

void Launch::setSystemRegisters(Wave &wave) const {
  const Arch &arch = *kernel.context.arch;
  const Block &block = *wave.block;
  u32 rsrc2 = kernel.descriptor.compute_pgm_rsrc2;
  u32 *reg = &wave.sgprs[descriptorField(rsrc2, COMPUTE_PGM_RSRC2_GFX6_GFX120_USER_SGPR_COUNT)];
  for (unsigned axis = 0; axis < 3; ++axis)
    if (rsrc2 & COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_X << axis)
      *reg++ = block.id[axis];
  if (rsrc2 & COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_INFO)
    *reg++ = u32(wave.index == 0) << 31 | block.waves.size();
  if (arch.setsUpScratch())
    wave.setSgprPair(sgpr::flatScratch, scratchBase + scratchWaveOffset);
  else if (rsrc2 & COMPUTE_PGM_RSRC2_ENABLE_PRIVATE_SEGMENT)
    *reg = scratchWaveOffset;
  if (arch.generation >= 12) {
    bool hasZ = rsrc2 & COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_Z;
    wave.sgprs[sgpr::ttmp + 7] = block.id[1] | (hasZ ? block.id[2] << 16 : 0);
    wave.sgprs[sgpr::ttmp + 8] = wave.index << 25;
    wave.sgprs[sgpr::ttmp + 9] = block.id[0];
  }
}

std::array<u32, 3> Launch::threadId(const Wave &wave, unsigned lane) const {
  u32 linear = wave.index * wave.lanes + lane;
  return {linear % dispatch.block[0], linear / dispatch.block[0] % dispatch.block[1],
          linear / dispatch.block[0] / dispatch.block[1]};
}

void Launch::listThreadIds() {
  unsigned axes =
      std::min(descriptorField(kernel.descriptor.compute_pgm_rsrc2, COMPUTE_PGM_RSRC2_ENABLE_VGPR_WORKITEM_ID), 2u) + 1;
  bool packed = kernel.context.arch->packsThreadIds();
  threadIds.resize(threads * (packed ? 1 : axes));
  std::array<u32, 3> id{};
  for (size_t thread = 0; thread < threads; ++thread) {
    if (packed)
      threadIds[thread] = id[0] | (axes > 1 ? id[1] << 10 : 0) | (axes > 2 ? id[2] << 20 : 0);
    else
      for (unsigned axis = 0; axis < axes; ++axis)
        threadIds[axis * threads + thread] = id[axis];
    for (unsigned axis = 0; axis < 3 && ++id[axis] == dispatch.block[axis]; ++axis)
      id[axis] = 0;
  }
}

void Launch::setThreadIds(Wave &wave) const {
  size_t count = std::countr_one(wave.exec());
  for (size_t reg = 0, first = size_t(wave.index) * wave.lanes; first < threadIds.size(); ++reg, first += threads)
    std::copy_n(&threadIds[first], count, wave.vgpr(reg));
}

} // namespace ptx2amd::sim
