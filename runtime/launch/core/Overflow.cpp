#include "Overflow.h"

#include "Pieces.h"

#include <algorithm>
#include <cstdio>

namespace ptx2amd::runtime {

void announceOverflow(const ptx2amd_kernel_s &kernel, uint32_t dynamicBytes) {
  static std::atomic_flag announced;
  const ptx2amd_device_info &device = kernel.module.device.backend.info;
  uint64_t declared = uint64_t(kernel.info.static_shared_bytes) + dynamicBytes;
  if (!announced.test_and_set())
    std::fputs(concat("ptx2amd: note: '", kernel.info.name, "' needs ", declared, " bytes of shared memory",
                      declared <= device.shared_bytes_per_block ? " beside what the compiler adds" : "", ", and ",
                      device.target, " has ", device.shared_bytes_per_block,
                      "; such kernels keep the rest in global memory, which is slower than smaller tiles\n")
                   .c_str(),
               stderr);
}

uint64_t overflowShare(const ptx2amd_kernel_s::Variant &variant, uint32_t dynamicBytes) {
  constexpr uint64_t alignment = abi::GlobalShared::alignment;
  uint64_t all = uint64_t(variant.description->globalShared) + dynamicBytes;
  uint64_t inLds = variant.description->overflows ? variant.function.entry->ldsBytes : 0;
  return (std::max(all, inLds + 1) - inLds + alignment - 1) / alignment * alignment;
}

Dim3 overflowPiece(const abi::Variant &variant, Dim3 grid, uint64_t share) {
  uint64_t blocks = sharedBudget / share;
  if (!variant.overflows) // Release 0.1.0's code can be divided only along x.
    return {uint32_t(std::clamp<uint64_t>(blocks / grid[1] / grid[2], 1, grid[0])), grid[1], grid[2]};
  for (uint32_t &side : grid) {
    uint64_t remaining = blocks / side;
    side = uint32_t(std::clamp<uint64_t>(blocks, 1, side));
    blocks = remaining;
  }
  return grid;
}

} // namespace ptx2amd::runtime
