// The compiler's threads.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

namespace ptx2amd::driver {

/// Whether the calling thread may be one of those that work. A new thread has a heap of its own.
enum class Caller { Works, Waits };

/// Calls work(index, thread) for each index below `count`, in order, on up to `threads` threads with deep stacks.
void runInParallel(size_t count, unsigned threads, llvm::function_ref<void(size_t, unsigned)> work,
                   Caller caller = Caller::Works);

} // namespace ptx2amd::driver
