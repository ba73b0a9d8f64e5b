#pragma once

namespace ptx2amd::device {

/// The hardware's barrier, which orders memory for the block.
__attribute__((always_inline, convergent)) inline void meetBlock() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

} // namespace ptx2amd::device
