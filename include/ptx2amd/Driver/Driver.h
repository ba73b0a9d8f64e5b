// The compiler as a library.
#pragma once

#include "ptx2amd/Inspect/Inspect.h"
#include "ptx2amd/Lift/Lift.h"
#include "ptx2amd/Lower/Overflow.h"
#include "ptx2amd/Ops/Pass.h"
#include "ptx2amd/Support/Diagnostics.h"
#include "ptx2amd/Support/TimeReport.h"

namespace ptx2amd::driver {

enum class Emit { Object, Assembly, IR, LiftedIR, FormsUsed, Nothing };

struct Options {
  std::vector<Target> targets; ///< Exactly one for Assembly and IR; the kinds after those need none.
  Emit emit = Emit::Object;
  unsigned optLevel = 3;
  unsigned codeObjectVersion = 5; ///< Raised for a target that needs more.
  bool debugInfo = false;         ///< Line tables, and a copy of the PTX.
  bool lineTables = false;        ///< A code object also gets them if its PTX has .loc.
  Probes probes;
  bool remarks = false;
  lower::Overflow overflow = lower::Overflow::Deferred;
  bool clusters = false;            ///< See LiftOptions.
  bool keepGoing = false;           ///< A kernel that cannot be compiled gets a refusal in the launch note.
  std::vector<std::string> kernels; ///< Empty means all.
  Blocks blocks;
  LiftOptions::Variables variables = LiftOptions::Define;
  std::vector<std::string> inputNames; ///< What messages and line tables call the first inputs, instead of their paths.
  unsigned jobs = 1;
  TimeReport *times = nullptr;
  std::function<void()> onAccepted; ///< Called once the PTX has been checked and lifted, if nothing was refused.
};

/// The values are the command's exit statuses.
enum class Status { Success = 0, BadInput = 1, InternalError = 70 };

struct Result {
  Status status = Status::Success;
  std::string output;
  std::vector<inspect::Finding> findings; ///< Filled whether or not remarks are printed.
};

/// Compiles and links files that hold PTX; "-" is standard input. backend::initializeLlvm must have been called.
Result compile(llvm::ArrayRef<std::string> paths, const Options &options, Diagnostics &diagnostics);

/// The second half of `compile`: everything after lifting. `info` lacks the kernels' variants.
Result compileLifted(llvm::Module &module, const abi::LaunchInfo &info, const Options &options,
                     Diagnostics &diagnostics);

/// The passes between lifting and the back end, for backend::runPasses.
std::string passPipeline(unsigned optLevel);
/// Finds a pass of any stage, the lifter's included.
PassFunction *findPass(llvm::StringRef name);

/// Writes a whole file or leaves it as it was; "-" is standard output.
llvm::Error writeFile(llvm::StringRef path, llvm::StringRef contents);

} // namespace ptx2amd::driver
