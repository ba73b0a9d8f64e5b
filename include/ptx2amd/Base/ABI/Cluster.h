// What the runtime and the code of a clustered kernel agree on. Device code includes this file too.
//
// Each block has a share of global memory, which mirrors its shared memory byte for byte. It holds what the block's
// peers can reach. A cluster's shares lie in the order of their ranks.
#pragma once

#include <stdint.h>

namespace ptx2amd::abi {

inline constexpr uint32_t maxClusterBlocks = 8;
inline constexpr uint32_t firstTargetWithClusters = 90;

/// A shared address has a tag from this bit on: 0 for the block's own memory, or else 1 more than a rank.
inline constexpr uint32_t clusterTagShift = 24;
inline constexpr uint32_t clusterOffsetMask = (1 << clusterTagShift) - 1;

/// The start of each cluster's first share. No variable lies there, and the runtime zeroes it.
struct ClusterHead {
  uint32_t barrier;
  uint32_t tickets; ///< Only the first cluster's is used. A block's ticket is its place in the dispatch.
};

/// The start of each block's LDS. No variable lies there either.
struct alignas(16) ClusterSeat {
  uint32_t cluster; ///< Counted from the dispatch's first.
  uint32_t rank;
  uint32_t blocks;
};

/// What a clustered kernel takes after its own parameters. Only the number of blocks in a dispatch matters.
struct ClusterLaunch {
  static constexpr uint32_t alignment = 256; ///< Of each share.
  uint64_t shares;
  uint32_t shareBytes;
  uint32_t dynamicBytes;
  uint32_t size[3];
  uint32_t first[3]; ///< The %clusterid of the dispatch's first cluster. The others follow, with x running fastest.
  uint32_t isExplicit;
};

} // namespace ptx2amd::abi
