// The host memory that kernels may touch. Every access is looked up here first.
#pragma once

#include "Basics.h"

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <shared_mutex>

namespace ptx2amd::sim {

class DeviceHeap;

struct Region {
  enum class Kind : u8 { Allocation, Host, Variables, Constants, Arguments, Mapping, ReadOnlyMapping };

  Kind kind;
  u64 base;
  u64 size;
  std::shared_ptr<void> storage;
  std::shared_ptr<u8> written; // For the checker: for each byte 0, or the size of the widest store to it.
  std::shared_ptr<DeviceHeap> heap;
  mutable bool isFreed = false; // For the checker: a queue has freed it, but it is still there. Use it atomically.

  bool holds(u64 address) const { return address - base < size; }
  bool writable() const { return kind != Kind::Constants && kind != Kind::Arguments && kind != Kind::ReadOnlyMapping; }
  bool isMapping() const { return kind == Kind::Mapping || kind == Kind::ReadOnlyMapping; }
  std::string describe() const;
  /// "4 bytes into the 256-byte allocation at 0x1000"
  std::string locate(u64 address) const { return format("%lu bytes into %s", address - base, describe().c_str()); }
};

/// Zeroed host memory with a gap on each side, so that a small overrun does not land in a neighbour.
std::shared_ptr<void> allocateStorage(size_t bytes, size_t alignment);

class Memory {
public:
  /// Returns false if the region overlaps another.
  bool add(Region region);
  /// On return no running kernel can reach the region, so the caller may give its memory back to the host.
  bool remove(u64 base, Region::Kind kind);
  std::shared_ptr<const Region> find(u64 address) const;
  /// Says where a bad address lies, as in "4 bytes past the end of the 256-byte allocation at 0x1000".
  std::string locate(u64 address) const;
  u64 removals() const { return removalCount; }

private:
  void remember(Region freed);

  mutable std::shared_mutex mutex;
  std::map<u64, std::shared_ptr<const Region>> regions;
  std::deque<Region> freed;
  u64 freedBytes = 0;
  std::atomic<u64> removalCount = 0;
};

/// One host thread's recently used regions, which it reads without a lock.
class RegionCache {
  struct Entry {
    u64 base = 0, size = 0;
    std::shared_ptr<const Region> region;
  };

public:
  explicit RegionCache(const Memory &memory) : memory(memory) {}

  const Region *find(u64 address) {
    for (const Entry &entry : recent)
      if (address - entry.base < entry.size)
        return entry.region.get();
    return fill(address);
  }
  /// Call this often: a removal waits for it.
  void dropRemoved();
  void clear() {
    recent.fill({});
    filled = 0;
  }

  const Memory &memory;

private:
  const Region *fill(u64 address);

  std::array<Entry, 16> recent;
  unsigned filled = 0;
  u64 removals = 0;
};

} // namespace ptx2amd::sim
