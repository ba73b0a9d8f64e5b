#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::matrix {

/// For a function whose products have been lowered. Keeps cheap values from taking registers while those run.
void relievePressure(llvm::Function &function, const PassContext &context);

} // namespace ptx2amd::matrix
