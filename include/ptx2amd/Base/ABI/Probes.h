// Probes tell the simulator's tools what the PTX does, whatever the optimiser makes of it. A probe is an s_nop, which
// hardware ignores, and a record in a section that is not loaded.
//
// A record is the s_nop's 4-byte address, then a string that ends in a zero byte:
//   KIND NUMBER... REGISTER... =NAME
// The registers are vector registers as the assembler writes them. Addresses in them are flat.
#pragma once

/// Starts the assembly of a probe. The string and PTX2AMD_PROBE_END follow. The section's name has the version.
#define PTX2AMD_PROBE_SECTION ".debug_ptx2amd_probes.1"
#define PTX2AMD_PROBE_START "1: s_nop 0\n.pushsection " PTX2AMD_PROBE_SECTION ",\"\",@progbits\n.long 1b\n.asciz \""
#define PTX2AMD_PROBE_END "\"\n.popsection"

namespace ptx2amd::abi {

/// The comments give the numbers, the registers and the name.
enum class ProbeKind : unsigned char {
  // With --probes=check:
  Checked,     ///< A kernel starts.
  Load,        ///< AccessNumber; the address, the variable's start, perhaps whether it is used; the variable.
  Store,       ///< As Load, with the data as the third register.
  Atomic,      ///< As Load.
  Observe,     ///< Bytes; the address. It follows a volatile or atomic read whose result is used.
  Publish,     ///< A fence or a release for the whole device.
  WarpArrive,  ///< ; the members.
  WarpLeave,   ///< ; the members.
  BlockArrive, ///< Whether the thread will wait, and whether other blocks take part; the barrier.
  BlockLeave,  ///< Whether other blocks take part; the barrier.
  Allocate,    ///< ; what malloc returned, and the size.
  Free,        ///< ; the address.
  // With --probes=debug:
  Statement, ///< The function's number. A PTX instruction starts.
  Assign,    ///< The function's number and the bits; the value; the PTX register.
  // With either:
  Variable, ///< The size; the start; the variable. A function that uses it starts.
  // Always:
  Abort, ///< A trap or a failed assertion.
  // With --probes=check:
  Shuffle, ///< ; the lane of its warp that a thread reads, and the members.
  // Always:
  Seat, ///< ; a clustered block's ticket, and the address of the hidden arguments. See Cluster.h.
};

inline constexpr const char *probeKindNames[] = {
    "checked",     "load",     "store", "atomic",    "observe", "publish",  "warp-arrive", "warp-leave", "block-arrive",
    "block-leave", "allocate", "free",  "statement", "assign",  "variable", "abort",       "shuffle",    "seat"};

enum AccessNumber : unsigned char {
  AccessBytes,
  AccessAlignment,
  AccessElementBytes,
  AccessUsedElements,  ///< A bit for each element whose value matters.
  AccessIsStrong,      ///< Threads may use it to communicate: it is volatile or atomic.
  AccessLanes,         ///< Only this many lanes at the start of each warp take part.
  AccessVariableBytes, ///< 0 for dynamic shared memory.
  AccessNumberCount
};

} // namespace ptx2amd::abi
