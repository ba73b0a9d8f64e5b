// Queues and markers of a simulated device. Each queue has a host thread, so queues really overlap.
#pragma once

#include "core/Backend.h"
#include "core/Worker.h"
#include "ptx2amd/Sim/Plugin.h"

namespace ptx2amd::runtime {

std::unique_ptr<Queue> createSimQueue(sim::Device &device, StickyFault &fault, std::shared_ptr<Worker> worker);
std::unique_ptr<Marker> createSimMarker(sim::Device &device);

} // namespace ptx2amd::runtime
