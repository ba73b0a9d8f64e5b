// Sets up blocks and waves from the kernel descriptor, as the command processor does.
#pragma once

#include "Kernel.h"
#include "Memory.h"
#include "Wave.h"
#include "ptx2amd/Base/Blocks.h"

namespace ptx2amd::sim {

class Launch {
public:
  /// Throws Stop if the target could not run this dispatch.
  Launch(const Kernel &kernel, const Dispatch &dispatch, Memory &memory);
  ~Launch();

  u64 blockCount() const { return volume(dispatch.grid); }
  /// Starts the block with this linear index. `block` may hold a finished one, whose storage is used again.
  void start(Block &block, u64 index, Processor &processor) const;
  std::array<u32, 3> threadId(const Wave &wave, unsigned lane) const;

  const Kernel &kernel;
  const Dispatch &dispatch;
  Memory &memory;
  u64 threads, ldsBytes, scratchBytes; // Of a block, of a block, and of a thread.

private:
  void validate() const;
  void writeArguments();
  void listUserRegisters();
  void listThreadIds();
  void allocate(Block &block, Processor &processor) const;
  void startWave(Wave &wave) const;
  void setSystemRegisters(Wave &wave) const;
  void setThreadIds(Wave &wave) const;

  u64 packet = 0, queue = 0, arguments = 0;
  std::vector<u32> userRegisters;
  std::vector<u32> threadIds; // For each register that gets them, a word for each thread.
};

} // namespace ptx2amd::sim
