// The state of running waves and blocks.
#pragma once

#include "Waits.h"
#include "isa/SmallFloat.h"

namespace ptx2amd::sim {

class Kernel;
class Observer;
class RegionCache;
struct Block;

/// What the waves on one host thread share.
struct Processor {
  RegionCache &regions;
  Statistics statistics;
  u64 idleCycles = 0;
  bool touchedHostMemory = false;
  bool hasUnfencedStores = false;

  u64 cycles() const { return statistics.instructions + idleCycles; }
};

/// The MODE register.
struct Mode {
  static constexpr u32 dx10Clamp = 1 << 8, ieee = 1 << 9, halfOverflowSaturates = 1 << 23;
  static constexpr u32 indexesRegisters = 1 << 27; // s_set_gpr_idx_on

  static constexpr u32 keepsDenormals = 0xf0;

  u32 bits = 0;

  /// f16 shares its fields with f64.
  static constexpr u32 roundingField(bool single) { return single ? 0x03 : 0x0c; }
  static constexpr u32 inputDenormals(bool single) { return single ? 0x10 : 0x40; }
  static constexpr u32 outputDenormals(bool single) { return single ? 0x20 : 0x80; }

  Rounding rounding(bool single) const { return Rounding(bitField(bits, single ? 0 : 2, 2)); }
  bool flushesOutputs(bool single) const { return !(bits & outputDenormals(single)); }
};

/// Finds a wave whose registers return to an earlier state while no memory changes (Brent's cycle detection).
class SpinDetector {
public:
  void observe(const Wave &wave, u64 epoch);
  bool isStuck(u64 epoch) const { return stuck && epoch == savedEpoch; }

private:
  u64 savedHash = 0, savedEpoch = 0;
  u64 yields = 0, sinceSave = 0, period = 1;
  bool stuck = false;
};

/// What a buffer descriptor or FLAT_SCRATCH holds for scratch, on targets whose kernels set that up themselves.
inline constexpr u64 scratchBase = 0x8000'0000'0000, scratchWaveOffset = 0x40000;

/// In these, an instruction spreads its scalar sources over the lanes.
inline constexpr int spareRows = 6;

struct Wave {
  /// A wave that is still Running after run() has only paused, for the others to catch up.
  enum class State : u8 { Running, Yielded, AtBarrier, Ended };

  std::array<u32, sgpr::count> sgprs;
  u32 *vgprs = nullptr; // A row of `lanes` words for each register, after `spareRows` others.
  unsigned lanes = 0;
  LaneMask allLanes = 0;
  Mode mode;
  State state = State::Running;
  bool madeProgress = false; // It changed memory or read a clock.
  bool polls = false;        // It read the same thing again, so others should run first.
  bool seemsToWait = false;  // When it last yielded, it polled or was stuck.
  const Instruction *current = nullptr, *next = nullptr;
  u64 sliceEnd = 0; // It yields at the first backward jump after it has issued this many instructions.

  const Kernel *kernel = nullptr;
  Processor *processor = nullptr;
  Block *block = nullptr;
  bool isObserved = false;
  bool isWatchedClosely = false; // An observer must see each instruction and access in full.
  unsigned index = 0;            // In its block.
  std::byte *scratch = nullptr;
  u32 scratchBytes = 0; // For each lane.

  bool signalled = false;       // It has arrived at the barrier that is now open.
  bool barrierComplete = false; // A barrier has completed that it has yet to wait for.
  unsigned roundsAtBarrier = 0;
  u64 wakeTime = 0;
  std::array<u64, 8> lastPolls{};
  SpinDetector spin;
  Waits waits;

  u32 *vgpr(unsigned reg) const { return vgprs + size_t(reg) * lanes; }
  u64 sgprPair(unsigned reg) const { return sgprs[reg] | u64(sgprs[reg + 1]) << 32; }
  void setSgprPair(unsigned reg, u64 value) { std::memcpy(&sgprs[reg], &value, sizeof value); }
  /// It reads words singly, because a host that reads a pair just after a write of one of them stalls.
  LaneMask maskIn(unsigned reg) const { return (sgprs[reg] | u64(sgprs[reg + lanes / 64]) << 32) & allLanes; }
  LaneMask exec() const { return maskIn(sgpr::exec); }
  unsigned firstActiveLane() const { return std::countr_zero(exec()) % maxLanes; }
  bool canRun() const { return state == State::Running || state == State::Yielded; }
  bool scc() const { return sgprs[sgpr::scc]; }
  void setScc(bool value) { sgprs[sgpr::scc] = value; }

  /// Of a scalar register or a constant. The caller drops the bits that it does not need.
  u64 read(const Operand &operand) const {
    return !operand.isScalar() ? operand.value : operand.count > 1 ? sgprPair(operand.reg) : sgprs[operand.reg];
  }
  u64 read(const ScalarSource &source) const {
    return source.constant | sgprs[source.low] | u64(sgprs[source.high]) << 32;
  }
  void write(const Operand &operand, u64 value) {
    if (operand.count > 1)
      setSgprPair(operand.reg, value);
    else
      sgprs[operand.reg] = value;
  }
  u32 readLane(const Operand &operand, unsigned lane) const {
    return operand.isVector() ? vgpr(operand.reg)[lane] : read(operand);
  }

  /// Runs until the wave yields, waits or ends. It pauses before an access to memory once its time is `turnEnd`.
  void run(u64 turnEnd = ~u64(0));
  void jump(const Instruction *target) {
    next = target;
    if (target->address <= current->address && waits.issued >= sliceEnd)
      yield();
  }
  void yield() {
    state = State::Yielded;
    if (polls) // It would otherwise go round many times for each load of the waves that work.
      waits.stallUntil(waits.time() + Waits::latency[Waits::VectorMemory]);
  }
  /// Notes what a volatile load or an atomic saw, and where. It affects only the order in which waves run.
  void notePoll(u64 seen) {
    u64 &last = lastPolls[current->address / 4 % lastPolls.size()];
    if (last == seen) {
      polls = true;
      sliceEnd = 0;
    }
    last = seen;
  }
  void signalBarrier();
  void waitAtBarrier();
  void end();

private:
  void beginInstruction(const Instruction *instruction);
  void runStretch();
};

struct Block {
  Block();
  ~Block();

  std::array<u32, 3> id{};
  unsigned computeUnit = 0;
  std::vector<Wave> waves;
  std::vector<std::byte> lds;
  std::vector<u32> registers;
  std::shared_ptr<void> scratch;
  std::vector<std::unique_ptr<Observer>> observers;
  unsigned liveWaves = 0;
  unsigned signalledWaves = 0;
  Random random;

  void completeBarrierIfDue();
};

} // namespace ptx2amd::sim
