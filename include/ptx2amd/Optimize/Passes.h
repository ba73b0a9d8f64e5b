// Our passes for speed.
#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::optimize {

PassFunction inlineCalls;
PassFunction alignSharedArrays;
PassFunction typeLocalArrays;
PassFunction alignLoopAccesses;
PassFunction tidyLowered;
PassFunction deferCopies;
PassFunction narrowBarriers;
PassFunction unrollForLoads;
PassFunction hoistLoads;
PassFunction gatherArguments;
PassFunction formAddresses;

} // namespace ptx2amd::optimize
