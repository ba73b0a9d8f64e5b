// From a checked PTX program to LLVM IR that suits any AMD target.
#pragma once

#include "ptx2amd/Base/ABI/LaunchInfo.h"
#include "ptx2amd/Base/Blocks.h"
#include "ptx2amd/Support/Diagnostics.h"

#include <llvm/IR/Module.h>

#include <optional>

namespace ptx2amd {
namespace ptx {
struct Program;
}

/// The tools of the simulator that the code is to have probes for. See ABI/Probes.h.
struct Probes {
  bool check = false;
  bool debug = false;

  static Probes named(llvm::StringRef list) { return {list.contains("check"), list.contains("debug")}; }
};

struct LiftOptions {
  enum Variables : uint8_t {
    Define, ///< Code and variables in one object.
    Import, ///< Code that reaches another object's variables through slots.
    Only,   ///< That other object: no code, and a note that lists every kernel.
  };

  std::vector<std::string> kernels; ///< Empty means all.
  Variables variables = Define;
  bool keepGoing = false;   ///< Leave out a refused kernel, with a warning, instead of failing.
  bool sourceLines = false; ///< Debug locations follow .loc where there is one, instead of the PTX.
  Probes probes;
  Blocks blocks;
  bool clusters = false; ///< Kernels that leave the size of a cluster to the launch become clustered too.
};

struct LiftedModule {
  std::unique_ptr<llvm::Module> module;
  abi::LaunchInfo info; ///< Complete but for the kernels' variants.
};

/// Empty after an error. Only what the chosen kernels reach is lifted, and so only that can be refused.
std::optional<LiftedModule> lift(const ptx::Program &program, const LiftOptions &options, llvm::LLVMContext &context,
                                 Diagnostics &diags);

/// Turns integer address arithmetic back into pointers. `lift` does this itself; it finds more once calls are inlined
/// and SROA has run, and should then come before InstCombine. The control flow is not changed.
void recoverPointers(llvm::Module &module);

} // namespace ptx2amd
