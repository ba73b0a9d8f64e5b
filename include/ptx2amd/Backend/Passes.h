// The passes that save the back end time.
#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::backend {

PassFunction markDeepNests;
PassFunction shareAtomicLoops;
PassFunction shareWideDivisions;
PassFunction packManyParameters;
PassFunction unchainLoops;
PassFunction cutLongBlocks;

} // namespace ptx2amd::backend
