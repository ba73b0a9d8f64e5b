// Code that is compiled at the first launch that needs it, from the PTX that a code object has kept.
#pragma once

#include "Module.h"

namespace ptx2amd::runtime {

enum class Need { Overflow, Clusters };

/// Returns a module with that one kernel, which uses the variables of the kernel's own.
std::unique_ptr<ptx2amd_module_s> compileAgain(const ptx2amd_kernel_s &kernel, Need need);

} // namespace ptx2amd::runtime
