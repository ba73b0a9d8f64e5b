// Sends a launch to its queue, in pieces if one dispatch cannot take it.
#pragma once

#include "Module.h"
#include "ptx2amd/Base/Blocks.h"

namespace ptx2amd::runtime {

/// The global memory that a stream keeps for the shared memory of one piece.
inline constexpr uint64_t sharedBudget = 64 << 20;

inline std::string shape(const Dim3 &size) { return concat("(", size[0], ", ", size[1], ", ", size[2], ")"); }

/// The caller holds the stream's lock until the launch that uses the buffer is queued.
void reserve(ptx2amd_stream_s &stream, Buffer &buffer, size_t bytes);
/// Fills in what the compiler has added after a kernel's own parameters.
void setLastArgument(const ptx2amd_kernel_s &kernel, std::span<std::byte> arguments, Bytes value);

/// Dispatches `grid` through the split alias, which takes its hidden arguments from us. `offset` goes into those, and
/// `firstBlock` into the profile.
void submitPiece(Queue &queue, const ptx2amd_kernel_s &kernel, const Dispatch &whole, const Dim3 &grid,
                 const Dim3 &offset, uint64_t firstBlock);
/// Dispatches the whole grid, in pieces no larger than this.
void submit(Queue &queue, const ptx2amd_kernel_s &kernel, const Dispatch &whole, const Dim3 &largest);

} // namespace ptx2amd::runtime
