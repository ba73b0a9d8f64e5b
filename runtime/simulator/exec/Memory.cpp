#include "Memory.h"

#include <cstdlib>
#include <mutex>
#include <sys/mman.h>
#include <thread>

namespace ptx2amd::sim {
namespace {

std::shared_ptr<void> mapPages(size_t bytes) {
  void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return nullptr;
  return {start, [bytes](void *pages) { munmap(pages, bytes); }};
}

} // namespace

std::string Region::describe() const {
  static constexpr const char *nouns[] = {"allocation",
                                          "host buffer",
                                          "segment of module variables",
                                          "segment of module constants",
                                          "argument segment",
                                          "mapping",
                                          "read-only mapping"};
  return format("the %lu-byte %s at 0x%lx", size, nouns[unsigned(kind)], base);
}

std::shared_ptr<void> allocateStorage(size_t bytes, size_t alignment) {
  constexpr size_t gap = 512;
  size_t padded;
  if (__builtin_add_overflow(bytes, alignment + 2 * gap, &padded))
    return nullptr;
  std::shared_ptr<void> raw(std::calloc(padded, 1), std::free);
  // A GPU's addresses do not fit 32 bits, and a pointer that is cut to them must not work here either.
  if (raw && !(u64(raw.get()) >> 32))
    raw = mapPages(padded);
  if (!raw)
    return nullptr;
  return {raw, reinterpret_cast<void *>(alignUp(u64(raw.get()) + gap, alignment))};
}

bool Memory::add(Region region) {
  std::lock_guard lock(mutex);
  auto after = regions.lower_bound(region.base);
  if (after != regions.end() && (after->first == region.base || region.holds(after->first)))
    return false;
  if (after != regions.begin() && std::prev(after)->second->holds(region.base))
    return false;
  u64 base = region.base;
  regions.emplace_hint(after, base, std::make_shared<Region>(std::move(region)));
  return true;
}

bool Memory::remove(u64 base, Region::Kind kind) {
  std::unique_lock lock(mutex);
  auto found = regions.find(base);
  if (found == regions.end() || found->second->kind != kind)
    return false;
  if (kind == Region::Kind::Allocation)
    remember(*found->second);
  std::weak_ptr<const Region> removed = found->second;
  regions.erase(found);
  ++removalCount;
  lock.unlock();
  while (!removed.expired())
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  return true;
}

void Memory::remember(Region region) {
  constexpr size_t mostRegions = 4096, mostBytes = 256 << 20;
  region.written.reset();
  // The checker keeps the storage, so that a new allocation cannot take the address and hide a use after free.
  if (!settings().check)
    region.storage.reset();
  freedBytes += region.size;
  freed.push_back(std::move(region));
  while (freed.size() > mostRegions || (freedBytes > mostBytes && freed.size() > 1)) {
    freedBytes -= freed.front().size;
    freed.pop_front();
  }
}

std::shared_ptr<const Region> Memory::find(u64 address) const {
  std::shared_lock lock(mutex);
  auto after = regions.upper_bound(address);
  if (after == regions.begin() || !std::prev(after)->second->holds(address))
    return nullptr;
  return std::prev(after)->second;
}

std::string Memory::locate(u64 address) const {
  constexpr u64 near = 1 << 20, adjacent = 256;
  std::shared_lock lock(mutex);
  auto after = regions.upper_bound(address);
  const Region *below = after == regions.begin() ? nullptr : std::prev(after)->second.get();
  if (below && below->holds(address))
    return below->locate(address);
  u64 past = below ? address - below->base - below->size : near;
  u64 before = after == regions.end() ? near : after->first - address;
  if (std::min(past, before) >= adjacent)
    for (auto region = freed.rbegin(); region != freed.rend(); ++region)
      if (region->holds(address))
        return region->locate(address) + ", which was freed";
  if (std::min(past, before) >= near)
    return "in no allocation";
  if (past <= before)
    return format("%lu bytes past the end of %s", past, below->describe().c_str());
  return format("%lu bytes before %s", before, after->second->describe().c_str());
}

const Region *RegionCache::fill(u64 address) {
  auto region = memory.find(address);
  if (region)
    recent[filled++ % recent.size()] = {region->base, region->size, region};
  return region.get();
}

void RegionCache::dropRemoved() {
  if (removals == memory.removals())
    return;
  removals = memory.removals();
  clear();
}

} // namespace ptx2amd::sim
