// Bulk copies, with or without a tensor map. A team of threads shares each request's pieces of 16 bytes: the active
// lanes of a wave, or a whole block.
#include "BlockBarrier.h"
#include "TensorRun.h"

extern "C" uint64_t ballot(bool) __asm("llvm.amdgcn.ballot.i64");
extern "C" uint64_t __ptx_mbarrier_update(SHARED uint64_t *, uint32_t arrivals, uint32_t drops, int32_t bytes);
extern "C" decltype(__ptx_mbarrier_update) __ptx_mbarrier_update_cluster;

namespace ptx2amd::device {
namespace {

/// The loads that a lane has in flight, outside a sweep. A block's threads hold their own work's registers meanwhile.
constexpr uint32_t waveBatch = 8, blockBatch = 4;

/// NVIDIA's NaN has this in every 16 bits, whatever the type.
uint32_t fillWord(const TensorMap &map) { return map.fillsWithNaN ? 0x7ff77ff7 : 0; }

uint32_t roundedToTf32(uint32_t bits) {
  bool isNaN = (bits & INT32_MAX) > exponentBits;
  return (isNaN ? INT32_MAX : bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffU;
}

template <typename To, typename From> INLINE void copyBytes(To *to, From *from, uint32_t count) {
#pragma nounroll
  for (uint32_t i = 0; i < count; ++i)
    to[i] = from[i];
}

/// Nothing outside the tensor is read. The map stands in for it, so that the loads need no branch.
template <uint32_t batch, typename Box> INLINE void load(const Box &box, Team team, GLOBAL uint8_t *standIn) {
  bool rounds = box.map.element >= TensorElement::TF32, ragged = false;
#pragma nounroll
  for (uint32_t first = team.member; first < box.pieces; first += batch * team.size) {
    Piece data[batch];
    Place places[batch];
    for (uint32_t i = 0; i < batch; ++i) {
      places[i] = box.place(__builtin_elementwise_min(first + i * team.size, box.pieces - 1));
      data[i] = *reinterpret_cast<GLOBAL Piece *>(places[i].bytes == pieceBytes ? places[i].global : standIn);
      ragged |= places[i].bytes % pieceBytes != 0;
    }
    for (uint32_t i = 0; i < batch; ++i)
      if (first + i * team.size < box.pieces)
        *reinterpret_cast<SHARED Piece *>(places[i].shared) =
            places[i].bytes == pieceBytes ? data[i] : Piece(fillWord(box.map));
  }
  if (!ragged && !rounds)
    return;
#pragma nounroll
  for (uint32_t piece = team.member; piece < box.pieces; piece += team.size) {
    Place place = box.place(piece);
    copyBytes(place.shared, place.global, place.bytes % pieceBytes);
    auto *words = reinterpret_cast<SHARED uint32_t *>(place.shared);
#pragma nounroll
    for (uint32_t i = 0; rounds && i < place.bytes / 4; ++i)
      words[i] = roundedToTf32(words[i]);
  }
}

template <typename Box> INLINE void store(const Box &box, Team team) {
#pragma nounroll
  for (uint32_t piece = team.member; piece < box.pieces; piece += team.size) {
    Place place = box.place(piece);
    if (place.bytes == pieceBytes)
      *reinterpret_cast<GLOBAL Piece *>(place.global) = *reinterpret_cast<SHARED Piece *>(place.shared);
    else
      copyBytes(place.global, place.shared, place.bytes);
  }
}

template <typename Box> INLINE void reduce(const Box &box, Team team, TensorAction action) {
  uint32_t shift = log2Bytes(box.map.element);
#pragma nounroll
  for (uint32_t at = team.member << shift; at < box.pieces * pieceBytes; at += team.size << shift)
    if (Place place = box.place(at / pieceBytes); at % pieceBytes < place.bytes)
      reduceElement(place.global + at % pieceBytes, place.shared + at % pieceBytes, box.map.element, action);
}

/// The compiler then keeps the words that are used in scalar registers.
template <typename T, typename Read> INLINE T uniform(const T &value, Read read) {
  struct Words {
    uint32_t at[sizeof(T) / 4];
  } words = __builtin_bit_cast(Words, value);
#pragma unroll
  for (uint32_t &word : words.at)
    word = read(word);
  return __builtin_bit_cast(T, words);
}

INLINE uint32_t ofFirstLane(uint32_t word) { return __builtin_amdgcn_readfirstlane(word); }

/// The request is the same in the whole wave. Returns its bytes.
template <Way way, typename Box, uint32_t batch>
INLINE uint32_t serve(const Request &request, TensorAction action, Team team) {
  // Through a generic pointer, so that the scalar cache, which fences do not reach, is not used.
  TensorMap map = uniform(*reinterpret_cast<const TensorMap *>(request.map), ofFirstLane);
  if constexpr (way != Way::reduce && Box::tiledRank >= 2) {
    if (Sweep<way, Box::tiledRank> sweep(map, request, team); sweep.fits) {
      sweep.run();
      return sweep.bytes;
    }
  }
  Box box(map, request);
  if constexpr (way == Way::load)
    load<batch>(box, team, reinterpret_cast<GLOBAL uint8_t *>(request.map));
  else if constexpr (way == Way::store)
    store(box, team);
  else
    reduce(box, team, action);
  return box.pieces * pieceBytes;
}

template <Way way, IsRun Box, uint32_t batch>
INLINE uint32_t serve(const Request &request, TensorAction action, Team team) {
  Box run(request);
  run.template serve<way, batch>(action, team);
  return run.bytes;
}

template <Way way, typename Box> constexpr bool signals = way == Way::load || __is_same(Box, PeerRun<0>);

/// What is the same for all the requests of a call.
struct Kind {
  TensorAction action;
  bool signalsPeers;

  INLINE void complete(uint32_t mbarrier, uint32_t bytes) const {
    auto *word = reinterpret_cast<SHARED uint64_t *>(mbarrier);
    if (signalsPeers)
      __ptx_mbarrier_update_cluster(word, 0, 0, -bytes);
    else
      __ptx_mbarrier_update(word, 0, 0, -bytes);
  }
};

template <Way way, typename Box> INLINE void shareInWave(Kind kind, bool requests, const Request &own) {
  uint64_t active = ballot(true), pending = ballot(requests);
  auto countBelow = [](uint64_t mask) {
    return __builtin_amdgcn_mbcnt_hi(mask >> 32, __builtin_amdgcn_mbcnt_lo(mask, 0));
  };
  Team team{countBelow(active), uint32_t(__builtin_popcountll(active))};
  uint32_t ownBytes = 0;
  if constexpr (IsRun<Box>) {
    // Each turn of the loop below waits for memory, so many short runs are faster side by side.
    uint32_t turns = __builtin_popcountll(pending), bytesInTurn = way == Way::reduce ? 4 : waveBatch * pieceBytes;
    if (!ballot(requests && Box(own).bytes > turns * bytesInTurn)) {
      pending = 0;
      if (requests)
        ownBytes = serve<way, Box, waveBatch>(own, kind.action, {0, 1});
    }
  }
#pragma nounroll
  while (pending) {
    uint32_t lane = __builtin_ctzll(pending);
    pending &= pending - 1;
    Request request = uniform(own, [&](uint32_t word) { return __builtin_amdgcn_readlane(word, lane); });
    uint32_t bytes = serve<way, Box, waveBatch>(request, kind.action, team);
    ownBytes = lane == countBelow(~uint64_t{0}) ? bytes : ownBytes;
  }
  if (signals<way, Box> && requests)
    kind.complete(own.mbarrier, ownBytes);
}

/// Where a block's threads put their requests, a round's worth at a time.
struct Mailbox {
  static constexpr uint32_t capacity = 4;
  Request requests[capacity];
  struct {
    uint32_t mbarrier, bytes;
  } served[capacity]; ///< These outlast the requests, which the next round may overwrite at once.
};
SHARED Mailbox mailbox __attribute__((loader_uninitialized));

/// Teams of whole waves serve the requests side by side.
template <Way way, typename Box> INLINE void serveMailbox(Kind kind, Team team, uint32_t waveSize, uint32_t end) {
  uint32_t slot = 0, waveStart = ofFirstLane(team.member);
#pragma nounroll
  while (end - slot > 1 && team.size % (2 * waveSize) == 0) {
    team.size /= 2;
    bool isUpper = waveStart >= team.size;
    uint32_t middle = (slot + end) / 2, below = isUpper ? team.size : 0;
    slot = isUpper ? middle : slot;
    end = isUpper ? end : middle;
    waveStart -= below;
    team.member -= below;
  }
#pragma nounroll
  do {
    Request request = uniform(*(Request *)&mailbox.requests[slot], ofFirstLane);
    mailbox.served[slot].bytes = serve<way, Box, blockBatch>(request, kind.action, team);
    mailbox.served[slot].mbarrier = request.mbarrier;
  } while (++slot < end);
}

/// Every thread of the block calls this, after it has posted. Returns whether another round must follow.
template <Way way, typename Box>
INLINE bool shareInBlock(Kind kind, SHARED uint32_t *tickets, uint32_t round, Team block, uint32_t waveSize) {
  meetBlock();
  uint32_t left = ofFirstLane(*tickets) - round * Mailbox::capacity;
  uint32_t count = __builtin_elementwise_min(left, Mailbox::capacity);
  if (!count)
    return false;
  serveMailbox<way, Box>(kind, block, waveSize, count);
  meetBlock();
#pragma nounroll
  for (uint32_t slot = block.member; slot < count; slot += block.size) {
    if (signals<way, Box>)
      kind.complete(mailbox.served[slot].mbarrier, mailbox.served[slot].bytes);
    if (left == count)
      *tickets = 0;
  }
  return left > count;
}

} // namespace

#define REQUEST_PARAMETERS                                                                                             \
  uint32_t mbarrier, uint64_t map, uint32_t tile, uint64_t offsets, int32_t x0, int32_t x1, int32_t x2, int32_t x3,    \
      int32_t x4
#define REQUEST                                                                                                        \
  Request {                                                                                                            \
    map, offsets, tile, mbarrier, { x0, x1, x2, x3, x4 }                                                               \
  }

/// Gives a request its place among the block's, or none that any round reaches. `tickets` is 0 between two uses, which
/// a barrier parts.
extern "C" uint32_t __ptx_tensor_ticket(SHARED uint32_t *tickets, uint32_t requests) {
  return requests ? __scoped_atomic_fetch_add(tickets, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP) : UINT32_MAX;
}

extern "C" void __ptx_tensor_post(uint32_t ticket, uint32_t round, REQUEST_PARAMETERS) {
  if (ticket / Mailbox::capacity == round)
    *(Request *)&mailbox.requests[ticket % Mailbox::capacity] = REQUEST;
}

#define COPY(way, mode, Box, rank)                                                                                     \
  extern "C" __attribute__((convergent)) void __ptx_tensor_wave_##way##_##mode##rank(                                  \
      uint32_t action, uint32_t signalsPeers, uint32_t requests, REQUEST_PARAMETERS) {                                 \
    shareInWave<Way::way, Box<rank>>({TensorAction(action), signalsPeers != 0}, requests, REQUEST);                    \
  }                                                                                                                    \
  extern "C" __attribute__((convergent)) uint32_t __ptx_tensor_block_##way##_##mode##rank(                             \
      uint32_t action, uint32_t signalsPeers, SHARED uint32_t *tickets, uint32_t round, uint32_t thread,               \
      uint32_t threads, uint32_t waveSize) {                                                                           \
    return shareInBlock<Way::way, Box<rank>>({TensorAction(action), signalsPeers != 0}, tickets, round,                \
                                             {thread, threads}, waveSize);                                             \
  }
#define COPIES(...) COPY(load, __VA_ARGS__) COPY(store, __VA_ARGS__) COPY(reduce, __VA_ARGS__)

COPIES(tile, TiledBox, 1)
COPIES(tile, TiledBox, 2)
COPIES(tile, TiledBox, 3)
COPIES(tile, TiledBox, 4)
COPIES(tile, TiledBox, 5)
COPIES(im2col, PixelBox, 3)
COPIES(im2col, PixelBox, 4)
COPIES(im2col, PixelBox, 5)
COPIES(run, GlobalRun, 0)
COPY(load, peer, PeerRun, 0)
COPY(reduce, peer, PeerRun, 0)

} // namespace ptx2amd::device
