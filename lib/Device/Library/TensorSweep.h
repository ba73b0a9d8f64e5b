// The usual tensor copy: a rectangle inside the tensor, of which a team takes whole rows at each turn. A thread's
// pieces are then evenly spaced, and finding them takes no division.
#pragma once

#include "TensorBox.h"

namespace ptx2amd::device {

enum class Way { load, store, reduce };

using Piece = uint32_t __attribute__((ext_vector_type(4)));

template <Way way, unsigned rank> class Sweep {
public:
  INLINE Sweep(const TensorMap &map, const Request &request, Team team) : map(map), rows(map.lastInBox[1] + 1) {
    uint32_t shift = log2Bytes(map.element), rowBytes = (map.lastInBox[0] + 1) << shift;
    uint32_t misfit = (rowBytes | team.size * pieceBytes) & (rowBytes - 1);
    misfit |= map.skipped[1] | (way == Way::load && map.element >= TensorElement::TF32);
    uint64_t corner = map.address;
#pragma unroll
    for (unsigned axis = 0; axis < rank; ++axis) {
      uint32_t start = request.start[axis];
      misfit |=
          start >> 31 | (start + map.lastInBox[axis] > map.lastIndex[axis]) | (axis < 2 ? 0 : map.lastInBox[axis]);
      corner += axis ? start * map.strides[axis - 1] : uint64_t{start} << shift;
    }
    fits = !misfit;
    bytes = rows * rowBytes;

    uint32_t rowShift = __builtin_ctz(rowBytes), inRow = team.member * pieceBytes & (rowBytes - 1);
    row = team.member * pieceBytes >> rowShift;
    rowsPerTurn = team.size * pieceBytes >> rowShift;
    global = reinterpret_cast<GLOBAL uint8_t *>(corner + row * map.strides[0] + inRow);
    globalStep = rowsPerTurn * map.strides[0];
    unswizzled = request.tile + row * pitchOf(map, rowBytes) + inRow;
    sharedStep = rowsPerTurn * pitchOf(map, rowBytes);
  }

  INLINE void run() {
#pragma nounroll
    while (rows >= 8 * rowsPerTurn)
      advance<8>();
    if (!rows)
      return;
    if (rows >= 4 * rowsPerTurn)
      advance<4>();
    if (rows >= 2 * rowsPerTurn)
      advance<2>();
#pragma nounroll
    while (int32_t(row) < int32_t(rows))
      advance<1>();
  }

  bool fits; ///< Whether the copy is such a one.
  uint32_t bytes;

private:
  template <uint32_t turns> INLINE void advance() {
    auto inGlobal = [&](uint32_t turn) { return reinterpret_cast<GLOBAL Piece *>(global + turn * globalStep); };
    auto inShared = [&](uint32_t turn) {
      return reinterpret_cast<SHARED Piece *>(swizzled(map, unswizzled + turn * sharedStep));
    };
    Piece data[turns];
    for (uint32_t turn = 0; turn < turns; ++turn)
      data[turn] = way == Way::load ? *inGlobal(turn) : *inShared(turn);
    for (uint32_t turn = 0; turn < turns; ++turn)
      if constexpr (way == Way::load)
        *inShared(turn) = data[turn];
      else
        *inGlobal(turn) = data[turn];
    global += turns * globalStep;
    unswizzled += turns * sharedStep;
    rows -= turns * rowsPerTurn;
  }

  const TensorMap &map;
  uint32_t rows, rowsPerTurn, row; ///< `rows` are those that are left, and `row` is the thread's in each turn.
  GLOBAL uint8_t *global;
  uint64_t globalStep;
  uint32_t unswizzled, sharedStep;
};

} // namespace ptx2amd::device
