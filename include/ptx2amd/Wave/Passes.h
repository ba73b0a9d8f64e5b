// The passes that turn warps into wavefronts.
#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::wave {

PassFunction nestSpinLoops;
PassFunction flattenWaitingCalls;
PassFunction joinClusterBarriers;
PassFunction dropWarpgroupBarriers;
PassFunction publishFlags;
PassFunction shapeLoops;
PassFunction chooseMapping;
PassFunction exitFirst;
PassFunction expandNamedBarriers;
PassFunction pollAbort;
PassFunction dispatchLanes;
PassFunction lowerBarriers;
PassFunction lowerWarpOps;
PassFunction lowerClocks;

} // namespace ptx2amd::wave
