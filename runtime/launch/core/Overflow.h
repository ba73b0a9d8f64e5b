// Launches that want more shared memory than LDS holds.
#pragma once

#include "Module.h"

namespace ptx2amd::runtime {

/// Says, once for the process, that a kernel runs slowly for this reason.
void announceOverflow(const ptx2amd_kernel_s &kernel, uint32_t dynamicBytes);

/// The bytes of global memory that each block takes.
uint64_t overflowShare(const ptx2amd_kernel_s::Variant &variant, uint32_t dynamicBytes);

/// The largest piece of a grid whose blocks' shares fit in a stream's buffer. Pieces take turns with it.
Dim3 overflowPiece(const abi::Variant &variant, Dim3 grid, uint64_t share);

} // namespace ptx2amd::runtime
