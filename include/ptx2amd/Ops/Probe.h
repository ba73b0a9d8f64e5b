// Emits one of the probes of ABI/Probes.h.
#pragma once

#include "ptx2amd/Base/ABI/Probes.h"

#include <llvm/IR/IRBuilder.h>

namespace ptx2amd::ops {

void emitProbe(llvm::IRBuilderBase &b, abi::ProbeKind kind, llvm::ArrayRef<uint64_t> numbers = {},
               llvm::ArrayRef<llvm::Value *> values = {}, llvm::StringRef name = "");

} // namespace ptx2amd::ops
