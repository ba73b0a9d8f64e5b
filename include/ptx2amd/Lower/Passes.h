// The passes that give PTX's floats, atomics, matrices and memory their form on a target.
#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::lower {

PassFunction defineUndefined;
PassFunction lowerClusters;
PassFunction expandFloatOps;
PassFunction chooseFloatModes;
PassFunction holdApproximations;
PassFunction canonicalizeNaNs;
PassFunction shareDivisors;
PassFunction finishFloatOps;
PassFunction lowerFloatRounding;
PassFunction lowerDotProducts;
PassFunction guardAtomics;
PassFunction lowerTensorCopies;
PassFunction keepFragmentsScalar;
PassFunction lowerMatrices;
PassFunction addOverflowVariants;
PassFunction allowAddressesBelowWindows;
PassFunction checkLowered;

} // namespace ptx2amd::lower
