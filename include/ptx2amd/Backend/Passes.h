// The passes that save the back end time.
#pragma once

#include "ptx2amd/Ops/Pass.h"

namespace ptx2amd::backend {

PassFunction markDeepNests;
PassFunction shareWideDivisions;
PassFunction unchainLoops;
PassFunction cutLongBlocks;

} // namespace ptx2amd::backend
