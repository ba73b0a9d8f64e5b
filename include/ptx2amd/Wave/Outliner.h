// Lets many calls share one copy of the long code that they stand for.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Instructions.h>

namespace ptx2amd::wave {

/// On a function that Outliner has made.
inline constexpr llvm::StringLiteral outlinedAttribute = "ptx-outlined";

/// For the calls of one kernel.
class Outliner {
public:
  /// Redirects `call` to a function that is never inlined, and that makes the same call. Returns that inner call if the
  /// function is new, and otherwise null.
  llvm::CallInst *outline(llvm::CallInst &call, const llvm::Twine &name);

private:
  llvm::DenseMap<llvm::Function *, llvm::Function *> wrappers;
};

} // namespace ptx2amd::wave
