// Where a kernel's instructions are in the source, and whether a thread that goes from one to another meets a
// breakpoint.
#pragma once

#include "DebugSession.h"

namespace ptx2amd::sim {

struct Place {
  std::vector<SourcePosition> frames;
  SourcePosition line;                // In the user's code.
  std::vector<std::string> functions; // The frames' bare names.
  bool hasOwnLine = false;

  unsigned ptxLine() const { return frames.empty() ? 0 : frames.front().ptxLine; }
};

class Places {
public:
  explicit Places(const Kernel &kernel);

  const Place &at(u64 address);
  /// Whether the instruction is on the breakpoint's line, or in its kernel or function.
  bool isWithin(const Breakpoint &breakpoint, const Instruction &instruction);
  /// Whether a thread comes to such an instruction from elsewhere, or round a loop. `from` is null at its start.
  bool arrives(const Breakpoint &breakpoint, const Instruction *from, const Instruction &to);

private:
  bool namesKernel(const Breakpoint &breakpoint) const;
  bool goesBack(const Instruction &from, const Instruction &to);
  bool isInPrologue(const Instruction &instruction);

  const Kernel &kernel;
  const SourceLines &lines;
  const bool hasProbes;
  const std::string readableName;
  std::unordered_map<u64, Place> places;
  std::unordered_map<u64, bool> prologues;
};

} // namespace ptx2amd::sim
