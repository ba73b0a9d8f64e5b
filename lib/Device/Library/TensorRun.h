// A bulk copy with no map: bytes in a row. Its request has the other side's address in place of the map's.
#pragma once

#include "TensorReduce.h"
#include "TensorSweep.h"

namespace ptx2amd::device {

/// `Byte` is of the other side's address space. Shared memory there is the source of a copy to a peer.
template <typename Byte> class Run {
public:
  static constexpr bool toPeer = __is_same(Byte, SHARED uint8_t);

  INLINE explicit Run(const Request &request)
      : bytes(request.start[0]), element(TensorElement(request.start[1])),
        tile(reinterpret_cast<SHARED uint8_t *>(request.tile)), other(reinterpret_cast<Byte *>(request.map)) {}

  template <Way way, uint32_t batch> INLINE void serve(TensorAction action, Team team) const {
    if constexpr (way == Way::load)
      copy<batch>(pointerTo<Piece>(tile), pointerTo<Piece>(other), team);
    else if constexpr (way == Way::store)
      copy<batch>(pointerTo<Piece>(other), pointerTo<Piece>(tile), team);
    else if constexpr (toPeer)
      reduce(tile, other, action, team);
    else
      reduce(other, tile, action, team);
  }

  uint32_t bytes;

private:
  template <uint32_t batch, typename To, typename From> INLINE void copy(To *to, From *from, Team team) const {
    uint32_t pieces = bytes / pieceBytes;
#pragma nounroll
    for (uint32_t first = team.member; first < pieces; first += batch * team.size) {
      Piece data[batch];
      for (uint32_t i = 0; i < batch; ++i)
        data[i] = from[__builtin_elementwise_min(first + i * team.size, pieces - 1)];
      for (uint32_t i = 0; i < batch; ++i)
        if (first + i * team.size < pieces)
          to[first + i * team.size] = data[i];
    }
  }

  template <typename To> INLINE void reduce(To *to, SHARED uint8_t *from, TensorAction action, Team team) const {
    uint32_t shift = log2Bytes(element);
#pragma nounroll
    for (uint32_t at = team.member << shift; at < bytes; at += team.size << shift)
      reduceElement(to + at, from + at, element, action);
  }

  TensorElement element;
  SHARED uint8_t *tile;
  Byte *other;
};

template <unsigned> using GlobalRun = Run<GLOBAL uint8_t>;
template <unsigned> using PeerRun = Run<SHARED uint8_t>;

template <typename Box>
concept IsRun = requires { Box::toPeer; };

} // namespace ptx2amd::device
