// What a launch needs beyond AMD's own metadata. The compiler writes it into an ELF note, and the runtime reads it.
// The note is a MessagePack map whose keys are the field names below; a reader ignores keys that it does not know.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ptx2amd::abi {

inline constexpr std::string_view noteOwner = "ptx2amd";
inline constexpr uint32_t noteType = 1;
/// From 2 on, a variant may take only some blocks, which a reader of 1 would not notice. A note of 1 reads as it is.
inline constexpr uint32_t noteVersion = 2;

/// Larger parameter blocks are passed indirectly: HIP takes 4 KiB, and the hidden arguments need part of that.
inline constexpr uint32_t maxDirectParamBytes = 3584;

/// Each entry has a guard, named with this suffix: a kernel of a few instructions that ends if the device has recorded
/// a fault, and otherwise jumps to the entry. HIP cannot take back a launch that is queued behind a trap.
inline constexpr std::string_view guardSuffix = ".guard";

/// AMD's metadata lists each entry and guard again, under this suffix and with the same descriptor. That split alias
/// declares the whole argument segment, hidden arguments included, as one value. A grid too large for HIP is launched
/// in pieces through it: hidden_block_count_x holds the whole grid's width, and hidden_global_offset_x the piece's
/// first block. A variant that `overflows` also takes hidden_global_offset_y and _z in that way.
inline constexpr std::string_view splitSuffix = ".split";

/// An imported variable is reached through an 8-byte slot named with this prefix, which the runtime fills at load.
/// It ends in no dot, because HIP takes any symbol with ".managed" in it for one of its own managed variables.
inline constexpr std::string_view importPrefix = "__ptx2amd_import_";

/// The most shared memory that any NVIDIA GPU gives a block.
inline constexpr uint32_t maxSharedBytes = 227 << 10;

struct Param {
  uint32_t offset = 0;
  uint32_t size = 0;
};

/// One compiled form of a kernel.
struct Variant {
  std::string entry; ///< The name in AMD's metadata.
  uint32_t maxThreads = 1024;
  std::string mapping; ///< How warps map to wavefronts, for reports.
  /// The bytes of shared memory before the dynamic part, if it `overflows`. Release 0.1.0 set this alone, for code that
  /// keeps all its shared memory in global memory.
  uint32_t globalShared = 0;
  bool overflows = false;            ///< Shared memory fills the entry's LDS, and goes on in global memory.
  bool ignoresDynamicShared = false; ///< It runs the same with less than the launch asks for.
  uint32_t widthUnit = 1;            ///< It is only for blocks whose width is a multiple of this.

  bool takesGlobalShared() const { return overflows || globalShared; }
};

/// What a variant with shared memory in global memory takes after the kernel's own parameters.
struct GlobalShared {
  static constexpr uint32_t alignment = 256; ///< Each block's share is rounded up to this.
  uint64_t base;
  uint64_t gridWidth; ///< Of this dispatch, which may be one piece of the grid.
  uint64_t dynamicBytes;
};

/// What a kernel has to do with clusters.
struct Clusters {
  std::array<uint32_t, 3> required{}; ///< From .reqnctapercluster; zeros without it.
  uint32_t maxBlocks = 0;             ///< From .maxclusterrank.
  bool mustBeExplicit = false;
  bool fillGrid = false;     ///< .blocksareclusters: a launch's grid counts clusters.
  bool seesPeers = false;    ///< The ordinary code would be wrong in a cluster of several blocks.
  bool seesExplicit = false; ///< It would be wrong in any explicit cluster.
  bool clustered = false; ///< This is not the ordinary code. Every variant takes a ClusterLaunch, and no GlobalShared.

  /// Whether only clustered code can run clusters of this size. Zeros stand for a launch that gives none.
  bool needClusteredCode(const std::array<uint32_t, 3> &size) const {
    return (seesExplicit && size[0]) || (seesPeers && (size[0] > 1 || size[1] > 1 || size[2] > 1));
  }
  /// Whether some launch could need code that has not been compiled.
  bool mayNeedOtherCode() const { return !clustered && !required[0] && seesPeers; }
};

struct Kernel {
  std::string name;
  std::vector<Param> params;
  uint32_t paramBytes = 0;
  bool indirectParams = false; ///< The only argument is a device pointer to the parameter block.
  bool usesAtomics = false;    ///< It has an atomic that may act outside shared memory.
  uint32_t deviceRuntime = 0;  ///< Bits of DeviceRuntimeUse.
  uint32_t maxThreads = 1024;
  std::array<uint32_t, 3> requiredBlock{}; ///< From .reqntid; zeros without it.
  uint32_t staticShared = 0;               ///< The bytes that the PTX declares, without what the compiler adds.
  uint32_t ptxVersion = 0;                 ///< 85 for .version 8.5.
  uint32_t sm = 0;                         ///< 80 for .target sm_80.
  std::vector<Variant> variants;           ///< Launch the first that takes the block.
  std::string refusal;                     ///< Why there is no code, under --keep-going.
  Clusters clusters;
};

/// A .global or .const variable, which is an ELF symbol of the same name.
struct Variable {
  std::string name;
  uint64_t size = 0;
  bool constant = false;
  bool managed = false; ///< The symbol holds the initial value only; code imports the copy in managed memory.
};

struct LaunchInfo {
  uint32_t version = noteVersion;
  std::vector<Kernel> kernels;
  std::vector<Variable> variables;
  std::vector<std::string> imports; ///< The variables that have a slot in this object.
  /// If a kernel calls the device runtime: for each function pointer in turn, the name of its kernel, if it is one.
  std::vector<std::string> addressed;
  /// A fatbin with the PTX, if a launch may need an overflow variant or clustered code that has not been compiled.
  std::string source;
  uint32_t optLevel = 0; ///< For compiling it.
};

} // namespace ptx2amd::abi
