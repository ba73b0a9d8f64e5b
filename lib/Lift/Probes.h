// Inserts the probes of ABI/Probes.h. That is done before any optimisation, so they describe the PTX as it is written.
#pragma once

#include "ptx2amd/Ops/Probe.h"
#include "ptx2amd/PTX/Program.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/IRBuilder.h>

namespace ptx2amd::lifting {

/// A function's variables, other than parameters, by their addresses.
using ProbedVariables = llvm::MapVector<llvm::Value *, const ptx::Variable *>;

using ops::emitProbe;

/// This also keeps local variables in memory, where a wrong index cannot be folded away.
void probeVariables(llvm::Function &code, const ProbedVariables &variables);

/// The threads that barrier.cluster, an mbarrier and the cluster's scope can order.
enum class Reach { Block, Cluster };

/// Describes each access and each synchronisation. Registers must be SSA values, and addresses pointers.
void probeForChecker(llvm::Function &code, const ProbedVariables &variables, Reach reach);

} // namespace ptx2amd::lifting
