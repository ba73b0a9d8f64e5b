#include "Addressing.h"

#include "Lanes.h"
#include "exec/Report.h"

#include <algorithm>

namespace ptx2amd::sim {
namespace {

u64 addressIn(const Access &access, size_t lane) { return u64(access.host[lane]); }

/// Stops the run, unless a tool lets it go on without these lanes.
void reject(const Wave &wave, Access &access, LaneMask lanes, const Stop &fault) {
  if (std::ranges::none_of(wave.block->observers, [&](auto &observer) { return observer->excuses(fault); }))
    throw Stop(fault);
  access.lanes &= ~lanes;
}

void notifyObservers(Wave &wave, Access &access, Space space, LaneMask lanes) {
  for (auto &observer : wave.block->observers)
    observer->beforeAccess(wave, access, space, lanes);
  if (space == Space::Global)
    for (auto &observer : wave.block->observers)
      observer->redirect(wave, access, lanes);
}

SIM_INLINE void notify(Wave &wave, Access &access, Space space, LaneMask lanes) {
  lanes &= access.lanes;
  access.reachesLds |= space == Space::Lds && lanes;
  if (wave.isObserved && lanes)
    notifyObservers(wave, access, space, lanes);
}

/// AMD has no 16-bit atomics, so a load and a compare-and-swap of the whole word stand in, also at the very end.
bool admitLastWord(Access &access, unsigned lane, u64 address, u64 end) {
  if (access.kind == Access::Kind::Store || access.bytes != 4 || address % 4 || address + 2 != end)
    return false;
  access.halfOutside |= LaneMask(1) << lane;
  return true;
}

SIM_INLINE LaneMask lanesOutside(const Access &access, u64 base, u64 last, unsigned lanes) {
  // Most often there is none, and finding that needs no mask. A difference that is negative has its top bit set.
  u64 signs = 0;
  forLanes(lanes, [&](size_t lane) {
    u64 offset = addressIn(access, lane) - base;
    signs |= offset | (last - offset);
  });
  if (i64(signs) >= 0)
    return 0;
  return lanesWhere(lanes,
                    [&](size_t first, size_t member) { return addressIn(access, first + member) - base > last; });
}

/// Mappings that follow each other are one buffer to a program, so a wide access may run on into the next.
u64 endOfReach(RegionCache &regions, const Region &region, const Access &access) {
  u64 end = region.base + region.size;
  auto next = region.isMapping() ? regions.memory.find(end) : nullptr;
  return next && next->isMapping() && (access.kind == Access::Kind::Load || next->writable()) ? end + next->size : end;
}

/// For an access that no one region allows.
void checkEdge(Wave &wave, Access &access, unsigned lane, const Region *allowing) {
  u64 address = addressIn(access, lane), end = allowing ? endOfReach(wave.processor->regions, *allowing, access) : 0;
  if (!allowing || (address + access.bytes > end && !admitLastWord(access, lane, address, end)))
    reject(wave, access, LaneMask(1) << lane,
           outsideMemory(wave.processor->regions.memory, access.kind, access.bytes, address, lane));
}

/// `access.host` holds the addresses already. Most accesses are within one allocation, and take one turn.
SIM_INLINE void checkGlobal(Wave &wave, Access &access, LaneMask lanes) {
  Processor &processor = *wave.processor;
  ++processor.statistics.globalAccesses;
  processor.hasUnfencedStores |= access.kind != Access::Kind::Load;
  for (LaneMask left = lanes; left;) {
    unsigned lane = std::countr_zero(left);
    u64 address = addressIn(access, lane);
    const Region *region = processor.regions.find(address);
    bool isAllowed = region && (access.kind == Access::Kind::Load || region->writable());
    processor.touchedHostMemory |= region && (region->kind == Region::Kind::Host || region->isMapping());
    if (isAllowed && region->holds(address + access.bytes - 1)) {
      left &= lanesOutside(access, region->base, region->size - access.bytes, wave.lanes);
    } else {
      checkEdge(wave, access, lane, isAllowed ? region : nullptr);
      left &= left - 1;
    }
  }
  notify(wave, access, Space::Global, lanes);
}

/// Each lane's offset into LDS, scratch or a buffer.
class Offsets {
public:
  Offsets(const Wave &wave, const Operand &vector, u32 base)
      : row(wave.vgpr(vector.reg)), used(vector.isVector() ? ~0u : 0), base(base) {}

  u32 operator[](size_t lane) const { return base + (row[lane] & used); }

private:
  const u32 *row;
  u32 used, base;
};

void checkSegment(Wave &wave, Access &access, Space space, Offsets offsets, u32 size, LaneMask lanes) {
  forEachLane(lanes, [&](unsigned lane) {
    if (u64(offsets[lane]) + access.bytes > size && !admitLastWord(access, lane, offsets[lane], size))
      reject(wave, access, LaneMask(1) << lane,
             outsideSegment(wave, space, access.kind, access.bytes, offsets[lane], lane));
  });
}

/// LDS or scratch.
template <Space space> SIM_INLINE void resolveSegment(Wave &wave, Access &access, Offsets offsets, LaneMask lanes) {
  constexpr bool isLds = space == Space::Lds;
  std::byte *base = isLds ? wave.block->lds.data() : wave.scratch;
  u32 size = isLds ? wave.block->lds.size() : wave.scratchBytes, stride = isLds ? 0 : size, highest = 0;
  ++(isLds ? wave.processor->statistics.ldsAccesses : wave.processor->statistics.scratchAccesses);
  forLanes(wave.lanes, lanes, [&](size_t lane, u32 active) { highest = std::max(highest, offsets[lane] & active); });
  auto point = [=, host = access.host.data()](size_t lane) {
    host[lane] = base + (u32(lane) * stride + offsets[lane]);
  };
  if (lanes == access.lanes)
    forLanes(wave.lanes, point);
  else
    forEachLane(lanes, point);
  if (u64(highest) + access.bytes > size)
    checkSegment(wave, access, space, offsets, size, lanes);
  notify(wave, access, space, lanes);
}

SIM_INLINE void addAddresses(const Wave &wave, const Operand &vector, u64 base, Access &access) {
  const u32 *low = wave.vgpr(vector.reg), *high = low + wave.lanes * (vector.count - 1);
  u32 used = vector.count > 1 ? ~0u : 0;
  forLanes(wave.lanes, [=, host = access.host.data()](size_t lane) {
    host[lane] = reinterpret_cast<std::byte *>(base + (low[lane] | u64(high[lane] & used) << 32));
  });
}

SIM_INLINE LaneMask lanesInAperture(const Wave &wave, const Operand &vector, u64 aperture) {
  return lanesWhere(wave.lanes, [=, high = wave.vgpr(vector.reg + 1)](size_t first, size_t member) {
    return high[first + member] == u32(aperture >> 32);
  });
}

void checkFlatScratch(const Wave &wave) {
  if (wave.sgprPair(sgpr::flatScratch) != scratchBase + scratchWaveOffset)
    stop(Fault::IllegalAddress, "the kernel uses scratch but has not set FLAT_SCRATCH up");
}

/// Hardware chooses the space from the register alone, before it adds the instruction's offset.
SIM_INLINE void resolveFlat(const Addressing &addressing, Wave &wave, Access &access) {
  LaneMask lds = access.lanes & lanesInAperture(wave, addressing.vector, sharedAperture);
  LaneMask scratch = access.lanes & lanesInAperture(wave, addressing.vector, privateAperture);
  if (LaneMask global = access.lanes & ~lds & ~scratch) {
    addAddresses(wave, addressing.vector, addressing.offset, access);
    checkGlobal(wave, access, global);
  }
  Offsets offsets(wave, addressing.vector, addressing.offset);
  if (lds)
    resolveSegment<Space::Lds>(wave, access, offsets, lds);
  if (scratch) {
    if (access.kind == Access::Kind::Atomic)
      stopLane(std::countr_zero(scratch), Fault::IllegalAddress, "hardware has no atomics on local memory (scratch)");
    checkFlatScratch(wave);
    resolveSegment<Space::Scratch>(wave, access, offsets, scratch);
  }
}

SIM_INLINE void resolveBuffer(const Addressing &addressing, Wave &wave, Access &access) {
  u64 head = wave.sgprPair(addressing.resource.reg), base = bitField(head, 0, 48);
  u32 scalarOffset = wave.read(addressing.scalar);
  if (bool isSwizzled = head >> 63; isSwizzled) {
    // Scratch interleaves the lanes' words, so the base and the scalar offset count bytes for the whole wave.
    i64 waveOffset = i64(base + scalarOffset - scratchBase - scratchWaveOffset);
    if (waveOffset % (4 * wave.lanes) || waveOffset != i32(waveOffset))
      stop(Fault::IllegalAddress, "the buffer descriptor and scalar offset do not point into this wave's scratch");
    Offsets offsets(wave, addressing.vector, waveOffset / wave.lanes + addressing.offset);
    return resolveSegment<Space::Scratch>(wave, access, offsets, access.lanes);
  }
  if (head >> 48)
    stop(Fault::IllegalInstruction, "the simulator does not support buffers with a stride");
  Offsets offsets(wave, addressing.vector, addressing.offset);
  forEachLane(access.lanes, [&](unsigned lane) {
    access.host[lane] = reinterpret_cast<std::byte *>(base + scalarOffset + offsets[lane]);
    if (u64(offsets[lane]) + access.bytes > wave.sgprs[addressing.resource.reg + 2])
      access.lanes &= ~(LaneMask(1) << lane);
  });
  checkGlobal(wave, access, access.lanes);
}

SIM_INLINE void resolveGlobal(const Addressing &addressing, Wave &wave, Access &access) {
  addAddresses(wave, addressing.vector, wave.read(addressing.scalar) + addressing.offset, access);
  checkGlobal(wave, access, access.lanes);
}

template <Space space> SIM_INLINE void resolveIn(const Addressing &addressing, Wave &wave, Access &access) {
  if (space == Space::Scratch)
    checkFlatScratch(wave);
  Offsets offsets(wave, addressing.vector, wave.read(addressing.scalar) + addressing.offset);
  resolveSegment<space>(wave, access, offsets, access.lanes);
}

} // namespace

Addressing::Addressing(Kind kind)
    : kind(kind), resolver(kind == Kind::Flat      ? vectorised<resolveFlat>
                           : kind == Kind::Buffer  ? vectorised<resolveBuffer>
                           : kind == Kind::Global  ? vectorised<resolveGlobal>
                           : kind == Kind::Scratch ? vectorised<resolveIn<Space::Scratch>>
                                                   : vectorised<resolveIn<Space::Lds>>) {}

void loadScalar(Wave &wave, u64 address, unsigned bytes, void *into) {
  Access access(Access::Kind::Load, bytes, 1);
  access.scalar = true;
  access.host[0] = reinterpret_cast<std::byte *>(address);
  const Region *region = wave.processor->regions.find(address);
  u64 end = region ? region->base + region->size : 0;
  if (region && address + bytes > end)
    end = endOfReach(wave.processor->regions, *region, access);
  if (address + bytes > alignUp(end, std::min(std::bit_ceil(bytes), 16u)) || !region)
    reject(wave, access, 1,
           outsideMemory(wave.processor->regions.memory, access.kind, bytes, address, wave.firstActiveLane()));
  // Hardware would drop the low bits and read something else.
  else if (address % std::min(bytes, 4u))
    reject(wave, access, 1,
           {Fault::MisalignedAddress, format("a %u-byte scalar load at 0x%lx is misaligned", bytes, address),
            int(wave.firstActiveLane())});
  if (!access.lanes)
    return fillWithGarbage(into, bytes, wave.block->random);
  if (address + bytes > end) {
    fillWithGarbage(into, bytes, wave.block->random);
    access.bytes = end - address;
  }
  ++wave.processor->statistics.scalarLoads;
  notify(wave, access, Space::Global, 1);
  std::memcpy(into, access.host[0], access.bytes);
}

} // namespace ptx2amd::sim
