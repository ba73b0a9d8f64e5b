// What the functions of one lifted module share.
#pragma once

#include "DebugLines.h"
#include "Probes.h"
#include "ptx2amd/Lift/Lift.h"
#include "ptx2amd/PTX/Program.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

namespace ptx2amd::lifting {

/// Why the kernels that reach some place cannot be translated.
struct Refusal {
  llvm::StringRef where;
  const char *name;
  std::string message;
};

struct LiftedFunction {
  llvm::Function *code = nullptr;
  llvm::SmallSetVector<const ptx::Function *, 4> callees;
  llvm::SmallSetVector<const ptx::Variable *, 4> sharedVariables;
  bool usesAtomics = false;                     ///< Outside shared memory.
  bool seesPeers = false, seesExplicit = false; ///< As in abi::Clusters.
  std::vector<Refusal> refusals;
};

class ModuleLifter {
public:
  ModuleLifter(const ptx::Program &program, const LiftOptions &options, llvm::Module &module, Diagnostics &diags);

  /// False after an error.
  bool run();

  /// The LLVM function for a definition. Its body is lifted in due course.
  llvm::Function *functionFor(const ptx::Function &function);
  /// Whether a call of this function can end the thread. It then returns a flag that says so.
  bool mayExit(const ptx::Function &function) const { return exiting.contains(&function); }
  /// The abi::DeviceRuntimeUse of the function, with all that it can call.
  uint32_t deviceRuntimeUse(const ptx::Function &function) const { return runtimeUses.lookup(&function); }
  /// Whether the program keeps addresses in .const or .param in 32 bits anywhere.
  bool hasShortAddresses(ptx::Space space) const { return shortSpaces.contains(space); }

  // Variables.cpp
  /// A shared variable, a variable that this object defines, or else the slot that holds its address.
  llvm::GlobalVariable *storageOf(const ptx::Variable &variable);
  bool isImported(const ptx::Variable &variable) const;

  const ptx::Program &program;
  llvm::Module &module;
  DebugLines lines;
  abi::LaunchInfo info;
  const LiftOptions &options;
  std::map<const llvm::Function *, ProbedVariables> probedVariables;

private:
  bool chooseKernels();
  void survey();
  llvm::SetVector<const ptx::Function *> reachedFrom(const ptx::Function &kernel);
  bool finishKernels();
  void describeRuntimeUse(const ptx::Function &kernel, abi::Kernel &entry);

  // Clusters.cpp
  void noteClusters(const ptx::Function &source);
  void chooseClusters(llvm::ArrayRef<const ptx::Function *> reached, abi::Clusters &clusters);

  // Variables.cpp
  void defineVariables();
  llvm::Constant *initialValue(const ptx::Variable &variable);
  llvm::Constant *addressIn(llvm::ArrayRef<ptx::Relocation> &relocations, uint64_t end);

  Diagnostics &diags;
  std::vector<const ptx::Function *> kernels;
  std::map<const ptx::Function *, LiftedFunction> functions;
  std::vector<const ptx::Function *> order;
  llvm::DenseSet<const ptx::Function *> exiting;
  llvm::DenseMap<const ptx::Function *, uint32_t> runtimeUses;
  llvm::SmallSetVector<ptx::Space, 2> shortSpaces;
  llvm::DenseMap<const ptx::Variable *, llvm::GlobalVariable *> defined, storage;
  llvm::GlobalVariable *dynamicShared = nullptr;
};

inline constexpr Error<llvm::StringRef> undefinedSymbol{
    "undefined-symbol", "'{0}' is declared but never defined; pass the PTX file that defines it too"};

} // namespace ptx2amd::lifting
