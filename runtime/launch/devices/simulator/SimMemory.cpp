#include "SimMemory.h"

#include "core/Error.h"
#include "ptx2amd/Sim/Checks.h"

namespace ptx2amd::runtime {
namespace {

/// The checker does not follow what a device writes to memory that is not its own.
void expose(sim::Device &device, void *start, size_t bytes) {
  device.registerHostMemory(start, bytes);
  if (sim::Checks *checks = device.checks())
    checks->assumeWritten(start, bytes);
}

} // namespace

SimMemory &SimMemory::instance() {
  static auto *memory = new SimMemory; // Never destroyed: programs free memory from their own exit handlers.
  return *memory;
}

void SimMemory::addDevice(sim::Device &device) {
  std::lock_guard lock(mutex);
  devices.push_back(&device);
}

bool SimMemory::maps(sim::Device *device, const Range &range) const {
  if (range.kind == Kind::Host || range.kind == Kind::Registered)
    return true;
  return range.kind != Kind::Mapped && peers.contains({device, range.owner});
}

void SimMemory::add(sim::Device &owner, Kind kind, void *start, size_t bytes) {
  std::lock_guard lock(mutex);
  auto address = reinterpret_cast<uintptr_t>(start);
  if (auto next = ranges.lower_bound(address + bytes); next != ranges.begin()) {
    auto &[before, range] = *std::prev(next);
    if (before + range.bytes > address) {
      if (kind == Kind::Variable) // An alias of another.
        return;
      throw Error(PTX2AMD_INVALID_VALUE, "the device can already reach part of this memory");
    }
  }
  const Range &range = ranges[address] = {&owner, kind, bytes};
  if (kind == Kind::Device)
    inUse[&owner] += bytes;
  for (sim::Device *device : devices)
    if (maps(device, range))
      expose(*device, start, bytes);
}

std::optional<SimMemory::Range> SimMemory::take(Kind kind, void *start) {
  std::lock_guard lock(mutex);
  auto found = ranges.find(reinterpret_cast<uintptr_t>(start));
  if (found == ranges.end() || found->second.kind != kind)
    return std::nullopt;
  Range range = ranges.extract(found).mapped();
  if (kind == Kind::Device)
    inUse[range.owner] -= range.bytes;
  for (sim::Device *device : devices)
    if (maps(device, range))
      device->unregisterHostMemory(start);
    else if (kind == Kind::Mapped)
      device->removeMapping(start);
  return range;
}

bool SimMemory::remove(Kind kind, void *start) { return take(kind, start).has_value(); }

bool SimMemory::release(void *start) {
  if (std::optional<Range> range = take(Kind::Device, start))
    return range->owner->release(start);
  if (!take(Kind::Host, start))
    return false;
  std::free(start);
  return true;
}

void SimMemory::setAccess(sim::Device &device, sim::Device &peer, bool enabled) {
  std::lock_guard lock(mutex);
  bool changed = enabled ? peers.insert({&device, &peer}).second : peers.erase({&device, &peer});
  for (auto &[address, range] : ranges) {
    if (!changed || range.owner != &peer || (range.kind != Kind::Device && range.kind != Kind::Variable))
      continue;
    if (enabled)
      expose(device, reinterpret_cast<void *>(address), range.bytes);
    else
      device.unregisterHostMemory(reinterpret_cast<void *>(address));
  }
}

size_t SimMemory::sizeOf(Kind kind, void *start) {
  std::shared_lock lock(mutex);
  auto found = ranges.find(reinterpret_cast<uintptr_t>(start));
  return found != ranges.end() && found->second.kind == kind ? found->second.bytes : 0;
}

void SimMemory::account(const sim::Device &device, int64_t bytes) {
  std::lock_guard lock(mutex);
  inUse[&device] += bytes;
}

uint64_t SimMemory::bytesInUse(const sim::Device &device) {
  std::lock_guard lock(mutex);
  return inUse[&device];
}

bool SimMemory::knows(const void *start, size_t bytes) {
  std::shared_lock lock(mutex);
  auto address = reinterpret_cast<uintptr_t>(start);
  auto next = ranges.upper_bound(address);
  if (next == ranges.begin())
    return false;
  auto &[base, range] = *std::prev(next);
  size_t offset = address - base;
  if (offset >= range.bytes)
    return false;
  size_t left = range.bytes - offset;
  auto continues = [&] {
    return next != ranges.end() && next->first == address + left && next->second.kind == Kind::Mapped;
  };
  for (; range.kind == Kind::Mapped && left < bytes && continues(); ++next)
    left += next->second.bytes;
  if (bytes <= left)
    return true;
  if (range.kind == Kind::Registered) // The rest is the caller's ordinary memory.
    return false;
  throw Error(PTX2AMD_INVALID_VALUE, bytes, " bytes at offset ", offset, " run past the end of an allocation of ",
              range.bytes);
}

} // namespace ptx2amd::runtime
