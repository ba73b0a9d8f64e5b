// The interface of the simulator plugin, libptx2amd-sim.so. It is at the level of HSA: memory, code objects, symbols
// and dispatches. AMD's metadata and the hidden kernel arguments are the caller's job.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ptx2amd::sim {

class CheckedWork;
class Checks;

inline constexpr uint32_t pluginVersion = 5;
inline constexpr char pluginFileName[] = "libptx2amd-sim.so";
inline constexpr char pluginEntryName[] = "ptx2amdSimCreateDevice";

/// Blocks take these in turn.
inline constexpr uint32_t computeUnits = 8;

struct DeviceInfo {
  std::string arch;
  uint32_t waveSize;       // The target's default; each kernel descriptor states its own.
  uint32_t ldsBytes;       // The most that one block may use.
  uint32_t residentBlocks; // This many blocks of any launch run at once, so they may wait for each other.
  uint32_t hostThreads;
};

struct Symbol {
  uint64_t address;
  uint64_t size;
};

struct Dispatch {
  uint64_t descriptor = 0;                // The address of the symbol KERNEL.kd.
  std::array<uint32_t, 3> grid{1, 1, 1};  // In blocks.
  std::array<uint32_t, 3> block{1, 1, 1}; // In work items.
  std::span<const std::byte> arguments;   // The whole argument segment, hidden arguments included. It is copied.
  uint32_t dynamicLdsBytes = 0;           // Added to the descriptor's fixed size.
  uint32_t stackBytes = 0;                // For each lane, added to the fixed size if the kernel has a dynamic stack.
  bool cooperative = false;               // Every block is resident at once, however many there are.
  CheckedWork *work = nullptr;            // For the checker: its place among the work of all queues.
};

enum class Fault : uint8_t {
  None,
  InvalidDispatch,    // No such descriptor, or a block shape or LDS size that the target cannot have.
  IllegalAddress,     // Outside every allocation, the block's LDS or the lane's scratch; a store to constant memory.
  MisalignedAddress,  // An atomic that is not naturally aligned.
  IllegalInstruction, // An unknown opcode or modifier, a register beyond the descriptor's count, a jump out of the
                      // code.
  MissingWait,        // A register was used before the wait for the load that fills it.
  Deadlock,
  Trap, // s_trap
};

/// Counts of wave instructions, not of lanes.
struct Statistics {
  uint64_t waves = 0;
  uint64_t instructions = 0; // Every one issued, waits and hints included.
  uint64_t vectorInstructions = 0;
  uint64_t matrixInstructions = 0;
  uint64_t scalarLoads = 0;
  uint64_t globalAccesses = 0;
  uint64_t ldsAccesses = 0;
  uint64_t scratchAccesses = 0;
};

struct DispatchResult {
  Fault fault = Fault::None;
  std::string message; // Names the kernel, block, thread and instruction. No final newline.
  Statistics statistics;
  std::string abortPlace; // Where PTX first trapped or failed an assertion: lines that each follow a newline.
  uint64_t cycles = 0;    // The timing model's estimate, if it made one.
  std::string_view bound; // What limits those cycles.
};

/// A kernel that another loader has placed.
struct PlacedKernel {
  uint64_t descriptor;
  std::string_view name;
  std::span<const std::byte> code; // All that it may run. It is decoded once.
  bool checksWaitStates = true;
};

enum class Protection : uint8_t { ReadOnly, ReadWrite };

/// A loaded code object, which its device owns.
class CodeObject {
public:
  /// Finds a kernel descriptor (KERNEL.kd), a variable or a function.
  virtual std::optional<Symbol> findSymbol(std::string_view name) const = 0;

protected:
  ~CodeObject() = default;
};

/// Device addresses are host addresses, so the caller copies with memcpy. Every method is thread-safe and none throws.
class Device {
public:
  virtual ~Device() = default;

  virtual const DeviceInfo &info() const = 0;

  /// Returns memory that has whole pages of 4096 bytes to itself, or null if the host has none left.
  virtual void *allocate(size_t bytes) = 0;
  /// Takes memory that the caller has mapped, and goes on owning, as an allocation. Returns false if it overlaps memory
  /// that kernels can reach.
  virtual bool addDeviceMemory(void *memory, size_t bytes) = 0;
  /// Returns false if `memory` is not the start of a live allocation.
  virtual bool release(void *memory) = 0;

  /// Lets kernels read and write host memory (pinned, managed). Returns false if it overlaps memory that they can
  /// reach.
  virtual bool registerHostMemory(void *memory, size_t bytes) = 0;
  virtual bool unregisterHostMemory(void *memory) = 0;

  /// Device memory that may also be mapped elsewhere, even by another process. An access may span two mappings.
  virtual bool addMapping(void *memory, size_t bytes, Protection protection) = 0;
  virtual bool removeMapping(void *memory) = 0;

  /// Null if the checker is off.
  virtual Checks *checks() = 0;

  /// Copies and relocates an ELF code object. Returns null and sets `error` if it is malformed, has undefined symbols,
  /// or was built for another target.
  virtual CodeObject *load(std::span<const std::byte> elf, std::string &error) = 0;
  virtual void unload(CodeObject *object) = 0;

  /// Lets it be dispatched, unless it can be already.
  virtual void adoptKernel(const PlacedKernel &kernel) = 0;
  /// For when the other loader may have put other code at the same addresses.
  virtual void forgetAdoptedKernels() = 0;

  /// Runs a kernel to its end or its first fault. Dispatches from several threads run at the same time.
  virtual DispatchResult dispatch(const Dispatch &dispatch) = 0;
};

/// The type of the function pluginEntryName. `arch` is a processor name or target ID. Returns a device for the
/// caller to delete, or null with `error` set. Do not dlclose the plugin.
using CreateDevice = Device *(uint32_t version, const char *arch, std::string &error);

} // namespace ptx2amd::sim
