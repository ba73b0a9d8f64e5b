// Where each piece of a tensor copy lies, in global and in shared memory.
#pragma once

#include "ptx2amd/Base/ABI/TensorMap.h"

#define GLOBAL __attribute__((address_space(1)))
#define SHARED __attribute__((address_space(3)))
#define INLINE __attribute__((always_inline)) inline

namespace ptx2amd::device {

using abi::TensorAction;
using abi::TensorElement;
using abi::TensorMap;

constexpr uint32_t pieceBytes = 16;

struct Request {
  uint64_t map, offsets;
  uint32_t tile, mbarrier;
  int32_t start[TensorMap::maxRank];
};

struct Place {
  GLOBAL uint8_t *global;
  SHARED uint8_t *shared;
  uint32_t bytes; ///< Those that are inside the tensor.
};

/// The threads that share a copy.
struct Team {
  uint32_t member, size;
};

INLINE SHARED uint8_t *swizzled(const TensorMap &map, uint32_t at) {
  return reinterpret_cast<SHARED uint8_t *>(at ^ (at >> 3 & ((pieceBytes << map.swizzle) - pieceBytes)));
}

/// From one row of a box to the next, in shared memory.
INLINE uint32_t pitchOf(const TensorMap &map, uint32_t rowBytes) {
  return map.swizzle ? pieceBytes << map.swizzle : rowBytes;
}

/// Divides numbers below 2^15 with one multiplication.
class SmallDivisor {
public:
  SmallDivisor() = default;
  INLINE explicit SmallDivisor(uint32_t value) : value(value), inverse(__builtin_amdgcn_rcpf(float(value))) {}

  /// Leaves the quotient in `number`, and returns the remainder.
  INLINE uint32_t divide(uint32_t &number) const {
    uint32_t quotient = (float(number) + 0.5F) * inverse, remainder = number - (quotient & 0xffff) * (value & 0xffff);
    number = quotient;
    return remainder;
  }

  uint32_t value;

private:
  float inverse;
};

/// A box is a list of rows along axis 0, which lie one after another in shared memory.
template <unsigned rank> class Rows {
public:
  const TensorMap &map;
  uint32_t pieces;

protected:
  INLINE Rows(const TensorMap &map, const Request &request)
      : map(map), request(request), shift(log2Bytes(map.element)),
        rowPieces(((map.lastInBox[0] + 1) << shift) / pieceBytes) {
    pieces = rowPieces.value;
  }

  /// `index` has the row's coordinates, from axis 1 on.
  INLINE Place placeOf(uint32_t row, uint32_t inRow, const int32_t (&index)[rank]) const {
    int64_t along = (int64_t{request.start[0]} << shift) + inRow * pieceBytes;
    int64_t left = ((int64_t{map.lastIndex[0]} + 1) << shift) - along;
    uint64_t address = map.address + along;
    bool inside = along >= 0 && left > 0;
#pragma unroll
    for (unsigned axis = 1; axis < rank; ++axis) {
      inside &= index[axis] >= 0 && uint32_t(index[axis]) <= map.lastIndex[axis];
      address += uint32_t(index[axis]) * map.strides[axis - 1];
    }
    return {reinterpret_cast<GLOBAL uint8_t *>(address),
            swizzled(map, request.tile + row * pitchOf(map, rowPieces.value * pieceBytes) + inRow * pieceBytes),
            !inside             ? 0
            : left < pieceBytes ? uint32_t(left)
                                : pieceBytes};
  }

  INLINE uint32_t step(unsigned axis) const { return map.skipped[axis] + 1; }

  const Request &request;
  uint32_t shift;
  SmallDivisor rowPieces;
};

template <unsigned rank> class TiledBox : public Rows<rank> {
public:
  static constexpr unsigned tiledRank = rank;

  INLINE TiledBox(const TensorMap &map, const Request &request) : Rows<rank>(map, request) {
#pragma unroll
    for (unsigned axis = 1; axis < rank; ++axis) {
      uint32_t last = map.lastInBox[axis];
      SmallDivisor(this->step(axis)).divide(last);
      counts[axis] = SmallDivisor(last + 1);
      this->pieces *= last + 1;
    }
  }

  INLINE Place place(uint32_t piece) const {
    uint32_t inRow = this->rowPieces.divide(piece), rest = piece;
    int32_t index[rank];
#pragma unroll
    for (unsigned axis = 1; axis < rank; ++axis)
      index[axis] = this->request.start[axis] + (axis + 1 < rank ? counts[axis].divide(rest) : rest) * this->step(axis);
    return this->placeOf(piece, inRow, index);
  }

private:
  SmallDivisor counts[rank];
};

/// im2col: each row is a pixel's channels. The pixels run from the start to the upper corner, and on from the lower.
template <unsigned rank> class PixelBox : public Rows<rank> {
public:
  static constexpr unsigned tiledRank = 0;

  INLINE PixelBox(const TensorMap &map, const Request &request) : Rows<rank>(map, request) {
    this->pieces *= map.lastInBox[1] + 1;
  }

  INLINE Place place(uint32_t piece) const {
    uint32_t inRow = this->rowPieces.divide(piece), rest = piece;
    int32_t index[rank];
#pragma unroll
    for (unsigned axis = 1; axis + 1 < rank; ++axis) {
      int32_t from = this->request.start[axis], last = this->map.lastIndex[axis] + this->map.upperCorner[axis - 1];
      uint32_t step = this->step(axis), carried = 0;
      if (uint32_t inFirstRun = uint32_t(last - from) / step + 1; rest >= inFirstRun) {
        from = this->map.lowerCorner[axis - 1];
        uint32_t inRun = uint32_t(last - from) / step + 1;
        carried = 1 + (rest - inFirstRun) / inRun;
        rest = (rest - inFirstRun) % inRun;
      }
      index[axis] = from + rest * step + uint16_t(this->request.offsets >> 16 * (axis - 1));
      rest = carried;
    }
    index[rank - 1] = this->request.start[rank - 1] + rest * this->step(rank - 1);
    return this->placeOf(piece, inRow, index);
  }
};

} // namespace ptx2amd::device
