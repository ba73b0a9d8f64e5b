// The address space that all simulated devices share: who owns each range, and who may reach it.
#pragma once

#include "ptx2amd/Sim/Plugin.h"

#include <map>
#include <set>
#include <shared_mutex>
#include <vector>

namespace ptx2amd::runtime {

class SimMemory {
public:
  /// Each device is given access to Mapped memory by itself.
  enum class Kind { Device, Variable, Host, Registered, Mapped };

  static SimMemory &instance();

  /// Every device is added before any memory is.
  void addDevice(sim::Device &device);
  /// Throws if the range overlaps another.
  void add(sim::Device &owner, Kind kind, void *start, size_t bytes);
  /// Returns false unless a range of that kind starts there.
  bool remove(Kind kind, void *start);
  /// Frees what `add` was given as Device or Host memory.
  bool release(void *start);
  void setAccess(sim::Device &device, sim::Device &peer, bool enabled);
  /// 0 unless a range of that kind starts there.
  size_t sizeOf(Kind kind, void *start);
  /// Counts device memory that is no range.
  void account(const sim::Device &device, int64_t bytes);
  uint64_t bytesInUse(const sim::Device &device);

  /// False for ordinary host memory. Throws if the bytes start in device memory and run past its end.
  bool knows(const void *start, size_t bytes);

private:
  struct Range {
    sim::Device *owner;
    Kind kind;
    size_t bytes;
  };

  /// Whether `device` reaches the range through a mapping, rather than by owning it.
  bool maps(sim::Device *device, const Range &range) const;
  std::optional<Range> take(Kind kind, void *start);

  std::shared_mutex mutex;
  std::vector<sim::Device *> devices;
  std::map<uintptr_t, Range> ranges;
  std::map<const sim::Device *, uint64_t> inUse;
  std::set<std::pair<sim::Device *, sim::Device *>> peers;
};

} // namespace ptx2amd::runtime
