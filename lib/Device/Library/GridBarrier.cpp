// The middle of cudaCGSynchronize, which lies between two barriers of the block.
#include "Services.h"

using namespace ptx2amd;
using namespace ptx2amd::device;

/// The blocks' amounts add up to the word's top bit, so the last to arrive flips that and leaves the rest as it was.
extern "C" void __ptx_meet_grid(uint64_t workspace, uint32_t threadRank, uint32_t blockRank, uint32_t blocks) {
  constexpr uint32_t top = 1u << 31;
  if (!workspace) // The launch is not cooperative.
    abortKernel(abi::Fault::Trap);
  if (threadRank)
    return;
  GLOBAL uint32_t *word = at<uint32_t>(workspace) + 1;
  uint32_t before =
      __scoped_atomic_fetch_add(word, blockRank ? 1 : top - (blocks - 1), __ATOMIC_RELEASE, __MEMORY_SCOPE_DEVICE);
  while (!((__scoped_atomic_load_n(word, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_DEVICE) ^ before) & top)) {
  }
}
