// Says where a run stopped, in the user's terms.
#pragma once

#include "Launch.h"
#include "Names.h"
#include "Observer.h"

namespace ptx2amd::sim {

using Coordinates = std::array<u32, 3>;

/// `wave` is null if none was running.
std::string describeStop(const Stop &stop, const Launch &launch, const Wave *wave);

Coordinates coordinatesOf(u64 linear, const Coordinates &size);
/// "block (1,0,0), thread (5,0,0)"
std::string describeThread(const Launch &launch, const Coordinates &block, unsigned thread);
std::string describeThread(const Launch &launch, const Wave &wave, unsigned lane);
/// A line for each source position of an instruction, one for its PTX and one for its text, each after a newline.
std::string describeInstruction(const Kernel &kernel, u64 address);
/// The line of an instruction in the user's code, or else its offset.
std::string placeOf(const Image &image, u64 address);

/// "a 4-byte load"
std::string describeAccess(Access::Kind kind, unsigned bytes);
/// The faults of an access that no allocation allows, and of one beyond the block's LDS or the thread's scratch.
Stop outsideMemory(const Memory &memory, Access::Kind kind, unsigned bytes, u64 address, unsigned lane);
Stop outsideSegment(const Wave &wave, Space space, Access::Kind kind, unsigned bytes, u32 offset, unsigned lane);

/// Runs a wave that spins for ever a little further, to see what it waits for. It stops at that instruction.
Stop explainDeadlock(const Launch &launch, Wave &wave);

} // namespace ptx2amd::sim
