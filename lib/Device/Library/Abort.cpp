// Ends a kernel without s_trap, on which ROCm may abort the process.
#include "Services.h"
#include "ptx2amd/Base/ABI/Probes.h"

#define CONSTANT __attribute__((address_space(4)))

using namespace ptx2amd;
using namespace ptx2amd::device;

#pragma GCC visibility push(protected)
extern "C" {
GLOBAL abi::Services *__ptx2amd_services;
GLOBAL uint64_t *__ptx2amd_output_notice;
GLOBAL uint32_t *__ptx2amd_fault_notice;
CONSTANT uint64_t __ptx2amd_stop = 0;
}
#pragma GCC visibility pop

namespace {

/// To the compiler it returns, so that a poll adds no way out of a loop.
void endWave() {
  // The block's other waves share this scalar cache, and look at the fault through it after each barrier.
  __builtin_amdgcn_s_dcache_inv();
  // A wave may pass through the code of a branch that none of its lanes took.
  asm volatile("s_waitcnt lgkmcnt(0)\n\ts_cbranch_execz 1\n\ts_endpgm");
}

/// The host hears of a fault before any wave can stop for it. Of several at once, it may get any.
void record(abi::Fault fault) {
  auto *word = reinterpret_cast<GLOBAL uint32_t *>(&__ptx2amd_services->fault);
  if (loadShared(word))
    return;
  __scoped_atomic_store_n(__ptx2amd_fault_notice, uint32_t(fault), __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM);
  uint32_t none = 0;
  __scoped_atomic_compare_exchange_n(word, &none, uint32_t(fault), false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE,
                                     __MEMORY_SCOPE_DEVICE);
}

} // namespace

__attribute__((always_inline)) void device::abortKernel(abi::Fault fault) {
  asm volatile(PTX2AMD_PROBE_START "abort =" PTX2AMD_PROBE_END);
  if (hasServices())
    record(fault);
  else
    __builtin_trap();
  endWave();
  __builtin_unreachable();
}

extern "C" {

[[noreturn]] void __ptx_trap() { abortKernel(abi::Fault::Trap); }

[[noreturn]] void __ptx_brkpt() { abortKernel(abi::Fault::Breakpoint); }

/// For a loop that waits for another wave, since that wave may be gone.
void __ptx_exit_if_aborted() {
  if (__ptx2amd_stop && loadShared(at<uint32_t>(__ptx2amd_stop)))
    endWave();
}

/// For after a barrier. It hits in the scalar cache, and so does not wait for the wave's other loads.
void __ptx_exit_if_block_aborted() {
  uint64_t word = __ptx2amd_stop ? __ptx2amd_stop : uint64_t(&__ptx2amd_stop);
  asm volatile("" : "+s"(word));
  if (*reinterpret_cast<const CONSTANT uint32_t *>(word))
    endWave();
}
}
