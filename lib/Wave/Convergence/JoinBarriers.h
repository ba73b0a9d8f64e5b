#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::wave {

/// Where lanes of a wave part and each side then comes to a barrier of its own, makes them share one.
/// Returns whether there was any such place.
bool joinBarriers(llvm::Function &kernel, const PassContext &context);

} // namespace ptx2amd::wave
