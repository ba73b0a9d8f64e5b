// The functions that a program declares and CUDA provides: the driver's services, and the device runtime.
#pragma once

#include "FunctionLifter.h"

namespace ptx2amd::lifting {

/// The abi::DeviceRuntimeUse of a call of this function itself; 0 if it is not the device runtime's.
uint32_t deviceRuntimeUseOf(const ptx::Function &function);

/// For a function without a definition. Refuses it at `where` unless it is provided, and declared rightly.
bool checkProvided(const ptx::Function &function, llvm::StringRef where, FunctionLifter &caller);
/// The result, if there is one.
Value *callProvided(const ptx::Function &function, llvm::ArrayRef<Value *> arguments, FunctionLifter &caller);

} // namespace ptx2amd::lifting
