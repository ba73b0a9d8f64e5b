// The pass manager that runs LLVM's back end.
#pragma once

#include "ptx2amd/Backend/Workaround.h"
#include "ptx2amd/Support/TimeReport.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/IR/LegacyPassManager.h>

namespace ptx2amd::backend {

/// Puts hooks among the passes that the back end adds: the workarounds', those for long functions, and the verifier's.
/// Leaves out the passes that would be idle.
class BackEndPasses : public llvm::legacy::PassManager {
public:
  BackEndPasses(const llvm::Module &module, Machine &machine, TimeReport *times);

  void add(llvm::Pass *pass) override;

  /// Call once the back end has added its passes. It is a fatal error if a hook's anchor was not among them.
  void checkAnchors() const;

private:
  struct Entry {
    llvm::StringRef owner;
    Hook hook;
    bool met = false;
  };

  void install(llvm::StringRef owner, llvm::ArrayRef<Hook> hooks);
  /// Returns whether there was any.
  bool addHooks(Hook::Place place, llvm::StringRef anchor);
  void addTimed(llvm::Pass *pass);

  Machine &machine;
  std::vector<Entry> entries;
  llvm::StringSet<> idle;
  llvm::StringMap<unsigned> runs; ///< How often each pass has been added.
  llvm::StringRef lastAnchor;
  bool isVerified = false; ///< Whether the verifier is the last pass so far.
  TimeReport *times;
  std::optional<TimeReport::Scope> timer;
  bool inLoopPasses = false;
};

} // namespace ptx2amd::backend
