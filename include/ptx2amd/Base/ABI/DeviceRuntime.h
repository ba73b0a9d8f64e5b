// What CUDA's device runtime shares with the host. A grid only writes its launches down, and the host makes them once
// that grid has ended. Device code includes this file too.
#pragma once

#include <stdint.h>

namespace ptx2amd::abi {

/// Function pointers are numbers, spaced as code would be: C++ keeps a flag in the low bit of a member pointer.
inline constexpr uint32_t firstFunctionPointer = 0x1000, functionPointerStep = 16;

/// The bits of Kernel::deviceRuntime. With any, the last 8 bytes of the parameter block are the address of a Grid.
enum DeviceRuntimeUse : uint32_t {
  CallsRuntime = 1,
  LaunchesWork = 2,
  QueriesRuntime = 4, ///< It asks for attributes or occupancy.
};

/// What a function pointer stands for. All is zero unless that is a kernel.
struct KernelFacts {
  static constexpr uint32_t mostWarps = 32, mostBlocks = 64;

  uint32_t paramBytes, maxThreads, requiredBlock[3], maxDynamicShared;

  // Only for QueriesRuntime.
  uint64_t sizeAttributes[3];         ///< As cudaFuncAttributes starts,
  int32_t otherAttributes[13];        ///< and goes on.
  uint32_t blocksByWarps[mostWarps];  ///< The occupancy of a block of 1, 2 and more warps.
  uint32_t sharedByCount[mostBlocks]; ///< The most dynamic shared memory with which 1, 2 and more blocks fit.
};

struct StatusFacts {
  int32_t code;
  char name[60], text[96];
};

/// What the host knows for a module, in pinned memory.
struct Facts {
  static constexpr uint32_t attributeCount = 148, limitCount = 7;

  uint64_t kernels;    ///< A KernelFacts for each function pointer.
  uint64_t statuses;   ///< StatusFacts. The last is for any other code.
  uint64_t attributes; ///< A row of integers for each device.
  uint32_t kernelCount, statusCount, deviceCount;
  int32_t device, runtimeVersion, cacheConfig, sharedConfig;
  uint64_t limits[limitCount];
};

/// A log is in pinned memory, and starts as zeros. Records follow this head, up to the first of no size.
struct alignas(64) LaunchLog {
  uint32_t overflowed;
  uint32_t waitsForEvents;
};

inline constexpr uint64_t lastDefaultStream = 2, tailStream = 3, fireAndForgetStream = 4;

/// The parameters of a launch follow, or else a Box.
struct alignas(64) LaunchRecord {
  enum Kind : uint32_t { Reserved, Launch, Copy, Fill };

  uint32_t bytes; ///< Includes this head, and is a multiple of its size.
  Kind kind;
  uint32_t order;  ///< Among the grid's launches.
  uint32_t kernel; ///< An index into Facts::kernels.
  uint64_t stream;
  uint64_t owner; ///< Tells apart the blocks, each of which has default streams of its own.
  uint32_t grid[3], block[3], sharedBytes;

  static constexpr uint64_t sizeFor(uint64_t payload) {
    return sizeof(LaunchRecord) + (payload + sizeof(LaunchRecord) - 1) / sizeof(LaunchRecord) * sizeof(LaunchRecord);
  }
};

/// The bytes of a copy or a fill.
struct Box {
  struct End {
    uint64_t start, pitch, slicePitch;
  };
  End to, from;
  uint64_t width, height, depth;
  uint32_t value;
};

/// One running grid. It is in device memory if it has a log, since not every machine has atomics across PCIe.
struct Grid {
  uint64_t facts;
  uint64_t log, logBytes;
  uint64_t launchLimit, tailLimit, eventLimit;
  uint64_t usedBytes, launches, tailLaunches, streams, events;
};

/// On the stack of each thread. A function that reaches the device runtime gets its address.
struct ThreadState {
  uint64_t grid;
  int32_t lastError;
};

} // namespace ptx2amd::abi
