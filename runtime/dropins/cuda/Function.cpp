// Chooses the code for a kernel's launch, and compiles it at its first use.
#include "Module.h"
#include "Trace.h"

#include <algorithm>
#include <utility>

namespace ptx2amd::cuda {
namespace {

constexpr uint32_t warpSize = 32;

bool takes(const Build &build, std::span<const uint32_t, 3> block) {
  const ptx2amd_kernel_info &info = build.info();
  if (!build.hasCode())
    return std::ranges::equal(build.blocks.shape, block);
  return volume(block) <= info.max_threads && block[0] % info.width_unit == 0 &&
         (!info.required_block[0] || std::ranges::equal(info.required_block, block));
}

bool needsCompiling(const Build &build, const Module &module) {
  return !build.hasCode() && !build.info().refusal && module.origin;
}

/// Only one compilation is specialised, so that a kernel with ever new blocks is compiled twice at most.
bool maySpecialise(const Function &function, uint64_t threads) {
  const Build &general = function.general;
  if (function.special || general.hasCode() || general.pending.valid() || general.failure)
    return false;
  std::shared_ptr<Module> module = function.module.lock();
  return module && needsCompiling(general, *module) && !general.info().required_block[0] && threads &&
         threads <= general.info().max_threads;
}

void specialise(Function &function, const Blocks &blocks) {
  function.special = Build{.kernel = function.general.kernel, .blocks = blocks, .borrowsKernel = true};
}

/// A block that would run the dispatched copy is worth a second compilation, unless a warm cache has promised none.
void avoidDispatchedCopy(Function &function, const ptx2amd_launch_config &launch) {
  const Build &general = function.general;
  if (!general.origin || function.special || function.toldOccupancy || !general.hasCode() ||
      launch.block[0] % general.info().lock_step_width == 0 || !volume(launch.block) || !takes(general, launch.block) ||
      std::exchange(function.metDispatchedCopy, true))
    return;
  Blocks blocks{.shape = std::to_array(launch.block), .insists = true};
  std::shared_ptr<Module> module = function.module.lock();
  if (!module || (general.origin == jit::Result::Cached &&
                  !module->source->program->hasCached(function.context->device.info->target, function.name, blocks)))
    return;
  specialise(function, blocks);
}

void compile(const Function &function, Build &build, Module &module) {
  require(!build.failure, build.failure);
  std::string object, target = module.context->device.info->target;
  jit::Result::Status origin{};
  try {
    std::shared_future<jit::Result> pending = build.pending;
    auto compilation = [&] {
      jit::Result result =
          pending.valid() ? pending.get() : module.source->program->compileKernel(target, function.name, build.blocks);
      origin = result.status;
      return result;
    };
    object = JitOptions().compile(function.name, compilation, build.pendingSince);
  } catch (const Failure &failure) {
    build.failure = failure.code;
    build.pending = {};
    throw;
  }
  if (build.hasCode()) // Another thread got here first.
    return;
  build.pending = {};
  build.kernel = module.addKernel(object, function.name);
  build.origin = origin;
  build.borrowsKernel = false;
}

} // namespace

Build &Function::buildFor(const ptx2amd_launch_config &launch) {
  if (maySpecialise(*this, volume(launch.block)))
    specialise(*this, {.shape = std::to_array(launch.block)});
  avoidDispatchedCopy(*this, launch);
  if (!special || !takes(*special, launch.block))
    return general;
  // A program may size its grid by the occupancy that it was told, so it gets the code that the answer was about.
  return toldOccupancy && special->blocks.shape[0] ? general : *special;
}

Build &Function::buildForOccupancy(uint32_t threads) {
  toldOccupancy = true;
  if (threads % warpSize == 0 && maySpecialise(*this, threads))
    specialise(*this, {.wholeWarps = threads});
  return special && threads <= special->blocks.wholeWarps && threads % warpSize == 0 ? *special : general;
}

std::shared_ptr<Module> Function::load(Build &build) {
  std::shared_ptr<Module> owner = module.lock();
  require(owner != nullptr, CUDA_ERROR_INVALID_HANDLE);
  if (needsCompiling(build, *owner))
    compile(*this, build, *owner);
  if (const ptx2amd_kernel_info &loaded = build.info(); !build.hasCode())
    fail(loaded.refusal ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NO_BINARY_FOR_GPU,
         "the kernel '" + name +
             "' has no code: " + (loaded.refusal ? loaded.refusal : "it was left out of the object"));
  return owner;
}

std::shared_ptr<Module> Function::startLoading(Build &build) {
  std::shared_ptr<Module> owner = module.lock();
  if (owner && needsCompiling(build, *owner) && !build.failure) {
    if (build.pending.valid())
      return owner;
    uint64_t start = nowInNanoseconds();
    jit::PendingKernel started = [&] {
      Unlocked unlocked;
      return owner->source->program->startKernel(context->device.info->target, name, build.blocks);
    }();
    if (!build.pending.valid() && !build.hasCode()) { // Or another thread got here first.
      build.pending = std::async(std::launch::deferred, std::move(started.finish));
      build.pendingSince = start;
      if (started.accepted)
        return owner;
    }
  }
  return load(build);
}

} // namespace ptx2amd::cuda
