// What the timing model knows about an instruction before it runs.
#pragma once

#include "hazards/Footprint.h"
#include "isa/WaitCounts.h"

namespace ptx2amd::sim {

struct Cost {
  enum class Kind : u8 {
    Local, // It concerns only its wave: a wait, a hint or a no-op.
    Scalar,
    Vector,
    Jump,
    ScalarLoad,
    Memory, // LDS too.
    Barrier,
    End
  };
  /// A SIMD starts one instruction at a time through each port. The last two are pipes behind the vector port.
  enum Resource : u8 { Nothing, ScalarPort, VectorPort, MemoryPort, LdsPort, Transcendental, Matrix, ResourceCount };
  enum Counter : u8 { Loads, Stores, Lds, ScalarLoads, CounterCount };

  Kind kind = Kind::Local;
  Resource port = Nothing, pipe = Nothing;
  u16 issueCycles = 0; // Until the wave's next instruction.
  u16 portCycles = 0, pipeCycles = 0;
  u16 latency = 0, maskLatency = 0; // Until its own unit can use the vector and the scalar results.
  u8 drains = 0;                    // Footprint::Drain
  u8 counters = 0;                  // A bit for each Counter that counts it.
  u8 sendCycles = 0;                // To pass its addresses and data to LDS or the first cache.
  u8 firstLevel = 0;                // The nearest cache that may answer.
  bool isStore = false, isAtomic = false;
  bool isFree = false; // It takes no time, and waits for nothing.
  bool signals = false, awaitsBarrier = false;
  unsigned index = 0; // Among the decoded instructions of its kernel.
  u64 readFilter = 0, writeFilter = 0;
  std::optional<WaitCounts> waits;
  Footprint::List reads, writes;

  /// A bit for each register, modulo 64.
  static u64 filterOf(Registers registers) { return std::rotl(lowBits(registers.count), registers.first); }

  bool hasTraffic() const { return kind == Kind::Memory || kind == Kind::ScalarLoad; }

  static Cost of(std::string_view text, const CodeContext &context, std::span<const u8> bytes, unsigned index);
};

} // namespace ptx2amd::sim
