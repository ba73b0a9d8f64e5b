// What spares the back end work on functions of any size.
#pragma once

#include <llvm/ADT/StringSet.h>
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>

namespace ptx2amd::backend {

/// The back end's passes that would gain nothing on this module, by their registered names. NAME#2 is a pass's second
/// run.
llvm::StringSet<> idlePasses(const llvm::Module &module, unsigned optLevel);

/// Stands in for LLVM's analysis of live variables.
llvm::Pass *createLiveness();

void clobberConditionsInRoutine(llvm::MachineFunction &function);

} // namespace ptx2amd::backend
