// How the optional checks, the profiler and the debugger watch a block run.
#pragma once

#include "Wave.h"

namespace ptx2amd::sim {

enum class Space : u8 { Global, Lds, Scratch };

/// One instruction's accesses, already checked against the bounds.
struct Access {
  enum class Kind : u8 { Load, Store, Atomic };

  Kind kind;
  unsigned bytes; // For each lane.
  LaneMask lanes;
  Scope scope = Scope::None;
  bool coherent = false; // It has a scope, as volatile and atomic accesses do.
  bool scalar = false;
  bool reachesLds = false;
  LaneMask halfOutside = 0;      // The lanes whose word has its high half past the end.
  const Operand *data = nullptr; // What a store writes.
  alignas(32) std::array<std::byte *, maxLanes> host;

  Access(Kind kind, unsigned bytes, LaneMask lanes) : kind(kind), bytes(bytes), lanes(lanes) {}
  const char *noun() const;
  std::byte storedByte(const Wave &wave, unsigned lane, unsigned index) const {
    return std::byte(wave.vgpr(data->reg + index / 4)[lane] >> (data->shift + index % 4 * 8));
  }
};

/// Where the lanes of a wave access LDS.
struct LdsPlaces {
  std::byte *base;
  const u32 *offsets;

  std::byte *operator[](size_t lane) const { return base + offsets[lane]; }
};

inline const char *nounFor(Access::Kind kind) {
  return kind == Access::Kind::Load ? "load" : kind == Access::Kind::Store ? "store" : "atomic";
}
inline const char *Access::noun() const { return nounFor(kind); }

/// The inner cache is a compute unit's, and the outer ones are all those between it and the device's memory.
enum class CacheEvent : u8 { WriteBack, InvalidateOuter, InvalidateInner, InvalidateScalar };

class Observer {
public:
  virtual ~Observer() = default;

  virtual void afterStart(const Block &block) {}
  /// Unless its tool watches closely, it sees only the first of a stretch.
  virtual void beforeInstruction(const Wave &wave) {}
  /// `lanes` are those of the access that are in this space.
  virtual void beforeAccess(const Wave &wave, const Access &access, Space space, LaneMask lanes) {}
  /// Unless its tool watches closely, this may come in place of that for a load or store of LDS.
  virtual void beforePlainLdsAccess(const Wave &wave, LdsPlaces places, unsigned bytes, LaneMask lanes) {}
  /// May send a global access elsewhere. It is called after every observer has seen the access.
  virtual void redirect(Wave &wave, Access &access, LaneMask lanes) {}
  /// May let the run go on after a lane's bad access, which is then left out.
  virtual bool excuses(const Stop &fault) { return false; }
  virtual void afterBarrier() {}
  virtual void afterCacheEvent(const Wave &wave, CacheEvent event) {}
  /// At most `allowed` of the accesses that the wave counts with its stores are still under way.
  virtual void afterWaitForStores(const Wave &wave, unsigned allowed) {}
};

/// A tool for one launch. Each block has its own observer, so that these need no locks.
class Tool {
public:
  virtual ~Tool() = default;

  virtual std::unique_ptr<Observer> observe() = 0;
  virtual bool watchesClosely() const { return true; }
  /// Called while the state at a fault is still there. `wave` is null if none was running, and `lane` is as in Stop.
  virtual void afterFault(const std::string &message, const Wave *wave, int lane) {}
  /// Why a launch that has run to its end fails all the same.
  virtual std::optional<Stop> verdict() const { return {}; }
  /// Called once every observer has gone.
  virtual void finish() {}
};

/// A tool that is only its observers.
template <class BlockObserver, class Argument> class ToolOf final : public Tool {
public:
  explicit ToolOf(Argument &argument) : argument(argument) {}
  std::unique_ptr<Observer> observe() override { return std::make_unique<BlockObserver>(argument); }

private:
  Argument &argument;
};

class Launch;
struct Estimate;
std::unique_ptr<Tool> createWeakMemory(const Launch &launch);
std::unique_ptr<Tool> createChecker(const Launch &launch, Tool *debugger);
/// It fills `estimate` when it finishes.
std::unique_ptr<Tool> createTimer(const Launch &launch, Estimate &estimate);
std::unique_ptr<Tool> createProfiler(const Launch &launch, const Estimate &estimate);
std::unique_ptr<Tool> createDebugger(const Launch &launch);

} // namespace ptx2amd::sim
