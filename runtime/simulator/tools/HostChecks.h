// The part of the checker that follows the host: its copies, and what the runtime and the drop-ins report.
#pragma once

#include "HostStack.h"
#include "exec/Memory.h"

namespace ptx2amd::sim {

/// Null if the checker is off.
Checks *hostChecks();
/// Copies reach the memory of every device, so each is added here while it lives.
void addToHostChecks(const Memory &memory);
void removeFromHostChecks(const Memory &memory);

/// The owner's region, if a peer has one too.
std::shared_ptr<const Region> findOnAnyDevice(u64 address);
std::string locateOnAnyDevice(u64 address);

void markWritten(CheckedRows rows);
/// A copy within device memory takes along which bytes are uninitialised. One that takes them to the host is a finding.
void checkCopy(CheckedRows to, CheckedRows from, const HostStack &stack);

} // namespace ptx2amd::sim
