// How PTX parameters become LLVM arguments.
#pragma once

#include "ptx2amd/Base/ABI/LaunchInfo.h"
#include "ptx2amd/Base/Blocks.h"
#include "ptx2amd/PTX/Program.h"

#include <llvm/IR/Module.h>

namespace ptx2amd::lifting {

/// The parameter layout and launch bounds.
abi::Kernel describeKernel(const ptx::Function &kernel);
inline uint32_t gridOffset(const abi::Kernel &described) { return llvm::alignTo(described.paramBytes, 8); }

/// A parameter that is only ever loaded is an integer argument, and any other a `byref` one. A parameter block too
/// large for HIP is one pointer argument instead.
/// `hidden` words follow the parameters, at `gridOffset`.
llvm::Function *declareKernel(const ptx::Function &kernel, size_t hidden, llvm::Module &module);

/// Narrows a lifted kernel's launch bounds. One whose own bounds exclude the blocks stays as it is.
void specialise(llvm::Function &kernel, abi::Kernel &info, const Blocks &blocks);

/// The type that carries a device function's parameter or result. It depends on the size alone, so that a prototype
/// fits every function that it may stand for. Null for a large one, which is passed as a pointer into the stack.
llvm::Type *carrierOf(const ptx::Variable &variable, llvm::LLVMContext &context);

/// The arguments are the large results, then the parameters, then `perThread` pointers to the thread's variables of
/// module scope. The other results are returned, followed by the flag of a
/// function that may exit; several make a struct.
llvm::FunctionType *functionTypeOf(const ptx::Signature &signature, bool mayExit, size_t perThread,
                                   llvm::LLVMContext &context);
llvm::Function *declareFunction(const ptx::Function &function, bool mayExit, size_t perThread, llvm::Module &module);

} // namespace ptx2amd::lifting
