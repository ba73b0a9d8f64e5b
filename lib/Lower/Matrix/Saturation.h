#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::matrix {

/// Loops must be in simplified form. Returns whether the control flow has changed.
bool putOffSaturation(llvm::Function &function, llvm::FunctionAnalysisManager &analyses);

} // namespace ptx2amd::matrix
