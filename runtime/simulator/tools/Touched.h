// The bytes of global memory that one kernel, copy or fill has read and written.
#pragma once

#include "exec/Observer.h"

#include <bitset>
#include <unordered_map>

namespace ptx2amd::sim {

class Touched {
public:
  struct Use {
    Access::Kind kind;
    u32 instruction; // Its offset in the code object.
  };
  struct Conflict {
    u64 address;
    Use own, other;
  };

  /// Two atomic uses do not conflict. What is past a limit on the size is left out.
  void add(u64 address, u64 bytes, Use use);
  std::optional<Conflict> findConflict(const Touched &other) const;
  size_t pageCount() const { return pages.size(); }

  static constexpr size_t mostPages = 1 << 18;

private:
  static constexpr size_t pageBytes = 256, kinds = 3;
  using Bytes = std::bitset<pageBytes>;
  struct Page {
    std::array<Bytes, kinds> bytes;
    std::array<u32, kinds> instructions; // The latest of each kind.
  };

  static std::optional<Conflict> findConflict(u64 number, const Page &own, const Page &other);

  std::unordered_map<u64, Page> pages;
};

} // namespace ptx2amd::sim
