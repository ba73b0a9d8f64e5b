#include "Recompile.h"

#include "OwnFolder.h"
#include "ptx2amd/Base/Format.h"
#include "ptx2amd/Jit/Program.h"

namespace ptx2amd::runtime {
namespace {

jit::Result compile(const ptx2amd_kernel_s &kernel, Need need) try {
  const abi::LaunchInfo &info = kernel.module.object.launchInfo;
  std::vector<jit::Unit> units;
  for (const container::FatbinEntry &entry : container::readFatbin(info.source).entries)
    units.emplace_back(std::string(entry.name), entry, jit::Lifetime::Lasting);
  if (units.empty())
    throw container::Error("there is none");
  Blocks blocks{kernel.description.requiredBlock, kernel.info.width_unit > 1 ? kernel.info.max_threads : 0};
  jit::Options options{.optimization = info.optLevel,
                       .overflowOnly = need == Need::Overflow,
                       .clusters = need == Need::Clusters || kernel.description.clusters.clustered};
  return jit::Program(ownFolder().parent_path() / "bin/ptx2amd", std::move(units), options)
      .compileKernel(kernel.module.device.backend.info.target, kernel.description.name, blocks);
} catch (const container::Error &error) {
  throw Error(PTX2AMD_INVALID_IMAGE, "cannot read the PTX in the code object: ", error.what());
}

} // namespace

std::unique_ptr<ptx2amd_module_s> compileAgain(const ptx2amd_kernel_s &kernel, Need need) {
  jit::Result result = compile(kernel, need);
  if (!result.ok() && need == Need::Overflow)
    throw Error(PTX2AMD_NO_CODE, "'", kernel.info.name, "' needs more shared memory than LDS holds, and its variant ",
                "for that could not be compiled; --shared-in-global compiles it ahead of time\n", result.log);
  if (!result.ok())
    throw Error(PTX2AMD_NO_CODE, "'", kernel.info.name, "' is launched with clusters, and its code for that could ",
                "not be compiled; --clusters compiles it ahead of time\n", result.log);
  ptx2amd_module_s &owner = kernel.module;
  return std::make_unique<ptx2amd_module_s>(owner.device, std::as_bytes(std::span(result.object)),
                                            [&](const char *name) { return owner.addressOf(name); });
}

} // namespace ptx2amd::runtime
