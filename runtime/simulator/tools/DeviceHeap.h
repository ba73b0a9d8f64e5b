// The blocks that kernels have taken with malloc. With the checker on, each allocation has one of these.
#pragma once

#include "Basics.h"

#include <atomic>
#include <map>
#include <mutex>

namespace ptx2amd::sim {

class DeviceHeap {
public:
  void allocate(u64 start, u64 bytes) {
    std::lock_guard lock(mutex);
    blocks.erase(blocks.lower_bound(start), blocks.lower_bound(start + bytes));
    blocks[start] = {bytes, false};
    isUsed = true;
  }

  void free(u64 start) {
    std::lock_guard lock(mutex);
    if (auto found = blocks.find(start); found != blocks.end())
      found->second.isFreed = true;
  }

  bool isInUse() const { return isUsed; }

  /// Says where an access lies, unless that is within a live block.
  std::optional<std::string> locateStray(u64 address, u64 bytes) const {
    if (!isUsed)
      return {};
    std::lock_guard lock(mutex);
    auto after = blocks.upper_bound(address);
    if (after == blocks.begin())
      return "before every block from malloc";
    auto [start, block] = *std::prev(after);
    if (address + bytes <= start + block.bytes && !block.isFreed)
      return {};
    bool isInside = address < start + block.bytes;
    return format("%lu bytes %s the %lu-byte block from malloc at 0x%lx%s",
                  address - start - (isInside ? 0 : block.bytes), isInside ? "into" : "past the end of", block.bytes,
                  start, block.isFreed ? ", which was freed" : "");
  }

private:
  struct Block {
    u64 bytes;
    bool isFreed;
  };

  std::atomic<bool> isUsed = false; // Nothing else tells the heap from other allocations.
  mutable std::mutex mutex;
  std::map<u64, Block> blocks;
};

} // namespace ptx2amd::sim
