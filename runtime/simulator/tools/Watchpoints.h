// Stops when a value changes: in memory at any thread's store, and otherwise as its own thread runs.
#pragma once

#include "DebugExpressions.h"
#include "DebugValues.h"
#include "exec/Observer.h"

namespace ptx2amd::sim {

class Watchpoint {
public:
  Watchpoint(unsigned number, std::string_view text, const ThreadView &view);

  /// Global memory outlasts a launch. Anything else belongs to one block.
  bool endsWith(const Block &finished) const { return block == &finished; }
  void beforeStore(const Wave &wave, const Access &access, LaneMask lanes);
  /// The lane of this wave that may just have changed the value.
  std::optional<unsigned> suspect(const Wave &wave) const;
  /// Says how the value has changed, if it has. `view` is the suspect's.
  std::optional<std::string> change(const ThreadView &view);

  unsigned number;
  std::string text;

private:
  std::optional<std::string> changeInMemory(const ThreadView &view) const;

  Expression expression;
  Term first; // Its place in memory stays, whatever becomes of the names that led to it.
  std::string shown;
  const Block *block = nullptr;
  std::span<const std::byte> memory; // Empty if the value is not in memory.
  std::vector<std::byte> beforeWriter;
  const Wave *writer = nullptr;
  unsigned writerLane = 0;
};

} // namespace ptx2amd::sim
