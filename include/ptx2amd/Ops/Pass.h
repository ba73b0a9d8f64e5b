// What our passes are given, and how they mark a kernel's variants. lib/Driver/Pipeline.cpp gives their order.
#pragma once

#include "ptx2amd/Base/Target.h"

#include <llvm/IR/PassManager.h>

namespace ptx2amd {

/// A module holds some of the program's kernels and all that they call. Modules are compiled on several threads.
struct PassContext {
  const Target &target;
  /// Knows the target, so UniformityInfoAnalysis works. It is cleared after each pass; a pass that asks again about a
  /// function that it has changed must invalidate that function first.
  llvm::FunctionAnalysisManager &analyses;
  unsigned optLevel;
};

using PassFunction = void(llvm::Module &, const PassContext &);

/// These attributes of a kernel function become its abi::Variant. All are optional.
inline constexpr llvm::StringLiteral variantOfAttribute = "ptx-variant-of";   ///< The PTX kernel's name.
inline constexpr llvm::StringLiteral mappingAttribute = "ptx-mapping";        ///< Variant::mapping.
inline constexpr llvm::StringLiteral maxThreadsAttribute = "ptx-max-threads"; ///< Else the flat work-group size.
inline constexpr llvm::StringLiteral rowUnitAttribute = "ptx-row-unit";       ///< Variant::widthUnit.

/// As a module flag, asks for variants that keep shared memory in global memory. On those, Variant::globalShared.
inline constexpr llvm::StringLiteral globalSharedAttribute = "ptx-global-shared";

bool isKernel(const llvm::Function &function);

/// The name of the PTX kernel that an entry is a variant of.
llvm::StringRef ptxNameOf(const llvm::Function &entry);

/// Copies a kernel as the entry NAME.SUFFIX. A launch takes the choosiest variant that takes its block.
llvm::Function *cloneVariant(llvm::Function &kernel, llvm::StringRef suffix);

/// The upper bound of the kernel's "amdgpu-flat-work-group-size".
unsigned maxWorkGroupSize(const llvm::Function &kernel);

/// Makes the entry one for blocks of this shape alone.
void requireBlock(llvm::Function &kernel, const std::array<uint32_t, 3> &shape);

/// A power of two that divides the width of every block that the entry takes.
unsigned rowUnitOf(const llvm::Function &kernel);

/// A wave's share of the vector registers when a block of this size must fit.
unsigned registersAllowed(unsigned threads, const Target &target);

} // namespace ptx2amd
