// What the debugger keeps about each wave as it runs, and the commands that show a thread's values.
#pragma once

#include "DebugTerms.h"
#include "exec/Launch.h"
#include "exec/Probes.h"

#include <map>

namespace ptx2amd::sim {

class Places;

/// What a probe last gave in each lane: a PTX register's value, or a variable's address.
struct Recorded {
  const Probe *probe = nullptr;
  std::array<u64, maxLanes> values{};
  std::array<u64, maxLanes> times{}; // 0 in a lane that has not passed it.
};

class WaveTrace {
public:
  /// Call this before each instruction.
  void follow(const Wave &wave, Places &places);
  /// The registers of the function that a lane is in.
  const std::map<std::string_view, Recorded> *registersOf(unsigned lane) const;

  const Instruction *previous = nullptr;
  std::vector<u64> calls; // The call instructions that the wave has not returned to.
  /// Each lane's latest PTX instruction, and the last before that which has a line, or else the first.
  std::array<const Instruction *, maxLanes> statements{}, earlierStatements{};
  std::map<std::string_view, Recorded> variables;

private:
  void record(Recorded &recorded, const Wave &wave);

  const Instruction *current = nullptr;
  LaneMask onLines = 0; // Those whose latest PTX instruction has a line.
  u64 time = 0;
  /// By the depth of calls and the function's number.
  std::map<std::pair<size_t, u64>, std::map<std::string_view, Recorded>> registers;
  std::array<size_t, maxLanes> depths{};
};

struct ThreadView final : ThreadValues {
  ThreadView(const Launch &launch, const Wave &wave, const WaveTrace &trace, unsigned lane, const SourceScope &scope)
      : ThreadValues(scope), launch(launch), wave(wave), trace(trace), lane(lane) {}

  const Launch &launch;
  const Wave &wave;
  const WaveTrace &trace;
  unsigned lane;

  std::optional<std::array<u32, 3>> builtIn(std::string_view name) const override;
  std::optional<RegisterValue> valueOf(std::string_view name) const override;
  std::optional<u64> addressOfVariable(std::string_view name) const override;
  std::span<const std::byte> bytesAt(u64 flat, u64 count) const override;

  void print(std::string_view names) const;
  void printInHex(std::string_view text) const;
  void printLanes(std::string_view name) const;
  void printRegisters(std::string_view count) const;
  void printLocals() const;
  void printVariables() const;
  void printMemory(std::string_view words) const;
};

} // namespace ptx2amd::sim
