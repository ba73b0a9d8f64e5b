#include "Overflow.h"

#include "OwnFolder.h"
#include "ptx2amd/Base/Format.h"
#include "ptx2amd/Jit/Program.h"

#include <algorithm>
#include <cstdio>

namespace ptx2amd::runtime {
namespace {

jit::Result compileOverflow(const abi::LaunchInfo &info, const char *target, const ptx2amd_kernel_s &kernel) try {
  std::vector<jit::Unit> units;
  for (const container::FatbinEntry &entry : container::readFatbin(info.source).entries)
    units.emplace_back(std::string(entry.name), entry, jit::Lifetime::Lasting);
  if (units.empty())
    throw container::Error("there is none");
  Blocks blocks{kernel.description.requiredBlock, kernel.info.width_unit > 1 ? kernel.info.max_threads : 0};
  jit::Options options{.optimization = info.optLevel, .overflowOnly = true};
  return jit::Program(ownFolder().parent_path() / "bin/ptx2amd", std::move(units), options)
      .compileKernel(target, kernel.description.name, blocks);
} catch (const container::Error &error) {
  throw Error(PTX2AMD_INVALID_IMAGE, "cannot read the PTX in the code object: ", error.what());
}

} // namespace

std::unique_ptr<ptx2amd_module_s> loadOverflow(const ptx2amd_kernel_s &kernel) {
  ptx2amd_module_s &owner = kernel.module;
  jit::Result result = compileOverflow(owner.object.launchInfo, owner.device.backend.info.target, kernel);
  if (!result.ok())
    throw Error(PTX2AMD_NO_CODE, "'", kernel.info.name, "' needs more shared memory than LDS holds, and its variant ",
                "for that could not be compiled; --shared-in-global compiles it ahead of time\n", result.log);
  return std::make_unique<ptx2amd_module_s>(owner.device, std::as_bytes(std::span(result.object)),
                                            [&](const char *name) { return owner.addressOf(name); });
}

void announceOverflow(const ptx2amd_kernel_s &kernel, uint32_t dynamicBytes) {
  static std::atomic_flag announced;
  const ptx2amd_device_info &device = kernel.module.device.backend.info;
  if (!announced.test_and_set())
    std::fputs(concat("ptx2amd: note: '", kernel.info.name, "' needs ",
                      uint64_t(kernel.info.static_shared_bytes) + dynamicBytes, " bytes of shared memory, and ",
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
  constexpr uint64_t budget = 64 << 20;
  uint64_t blocks = budget / share;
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
