// The checker's view of the program's own calls: errors that it ignores, double frees and leaks.
#pragma once

#include "kit/Services.h"

namespace ptx2amd::cuda {

struct Stream;

/// Whether the simulator's checker is to see the calls. It may not have been loaded yet.
bool checksCalls();
void checkCall(const kit::CallRecord &call);
/// Tells the checker, if it is on, that the memory is free from this place in the stream.
void checkFreeInOrder(const void *start, Stream &stream);

} // namespace ptx2amd::cuda
