// How the matrix units' operands get from global to shared memory, a slice of k at a time.
#pragma once

#include "Elements.h"

namespace ptx2amd::blas {

/// Sixteen bytes of one row, along k.
using Chunk = unsigned __attribute__((ext_vector_type(4)));

inline constexpr int chunksPerRow = 4;
template <typename Element> inline constexpr int sliceDepth = chunksPerRow * sizeof(Chunk) / sizeof(Element);

/// One operand's slice in shared memory. Eight lanes have different banks if they take neighbouring rows, every second
/// or fourth row, or two whole rows.
template <int Rows> struct ChunkSlice {
  DEVICE Chunk &at(unsigned row, unsigned chunk) { return chunks[chunk][row ^ row / 8 % 4]; }
  Chunk chunks[chunksPerRow][Rows + 2];
};

/// The chunks that a thread moves when rows are contiguous: one from each of several rows.
template <int Rows, int Threads> struct RowShare {
  static constexpr int count = Rows * chunksPerRow / Threads;
  DEVICE static unsigned chunk() { return unsigned(THREAD_INDEX) % chunksPerRow; }
  DEVICE static unsigned row(int i) { return unsigned(THREAD_INDEX) / chunksPerRow + i * (Threads / chunksPerRow); }
};

/// The rows of a matrix that a tile needs, from some k on.
template <typename Element, int Rows, int Threads> class Panel : public PlainColumns {
public:
  DEVICE Panel(const View &matrix, int firstRow, int rows)
      : source((Global<char> *)&matrix.at<Element>(firstRow, 0)), rowStep(matrix.rowStride * sizeof(Element)),
        kStep(matrix.columnStride * sizeof(Element)), rowsLeft(rows - firstRow) {}

protected:
  using Share = RowShare<Rows, Threads>;
  static constexpr int count = Share::count, depth = sliceDepth<Element>, perChunk = depth / chunksPerRow;

  /// Rows beyond the edge give results that are not stored, so any row will do for them.
  DEVICE unsigned inside(unsigned row) const { return int(row) < rowsLeft ? row : 0; }

  /// The first `length` elements of each row, and then zeros.
  DEVICE void copyElements(ChunkSlice<Rows> &slice, int length) const {
    using Elements = Element __attribute__((ext_vector_type(perChunk)));
    bool alongK = kStep == sizeof(Element);
#pragma unroll 1
    for (unsigned number = THREAD_INDEX; number < Rows * chunksPerRow; number += Threads) {
      unsigned row = alongK ? number / chunksPerRow : number % Rows;
      int chunk = alongK ? number % chunksPerRow : number / Rows;
      Elements elements;
#pragma unroll
      for (int j = 0; j < perChunk; ++j) {
        // A read beyond the end is redirected to the first element, and then dropped.
        int k = chunk * perChunk + j;
        Element element = *(Global<Element> *)(source + inside(row) * rowStep + (k < length ? k : 0) * kStep);
        elements[j] = k < length ? element : Element();
      }
      slice.at(row, chunk) = __builtin_bit_cast(Chunk, elements);
    }
  }

  Global<char> *source;
  Index rowStep, kStep; ///< In bytes.
  int rowsLeft;
};

/// `begin` fills the first slice. For each later one, `fetch` starts the loads and `deposit` stores them.
template <typename Element, int Rows, int Threads, Contiguous Kind>
class ChunkLoader : public Panel<Element, Rows, Threads> {
  using Base = Panel<Element, Rows, Threads>;
  using Base::count, Base::depth, Base::source, Base::kStep, Base::inside, typename Base::Share;

public:
  using Base::Base;

  /// What does not fill a slice comes first, so that the loop has no edge to look out for.
  DEVICE void begin(ChunkSlice<Rows> &slice, int k) {
    for (int i = 0; i < count; ++i)
      offsets[i] = Kind == Contiguous::Rows
                       ? inside(Share::row(i)) * unsigned(this->rowStep) + Share::chunk() * sizeof(Chunk)
                       : inside(patchRow()) * 2 + patchChunk() * 8 * unsigned(kStep);
    if (int part = k % depth) {
      this->copyElements(slice, part);
      source += part * kStep;
    } else {
      fetch(k);
      deposit(slice, k);
    }
  }

  DEVICE void fetch(int) {
    asm("" : "+l"(source)); // Or clang gives each load a pointer of its own, which every lane must advance.
    if constexpr (Kind == Contiguous::Rows) {
#pragma unroll
      for (int i = 0; i < count; ++i)
        chunks[i] = *(Global<Chunk> *)(source + offsets[i]);
    } else {
#pragma unroll
      for (int k = 0; k < 8; ++k)
        strips[k] = *(Global<Strip> *)(source + (offsets[0] + k * unsigned(kStep)));
    }
    source += depth * kStep;
  }

  DEVICE void deposit(ChunkSlice<Rows> &slice, int) const {
#pragma unroll
    for (int i = 0; i < count; ++i)
      if constexpr (Kind == Contiguous::Rows)
        slice.at(Share::row(i), Share::chunk()) = chunks[i];
      else
        slice.at(patchRow() + i, patchChunk()) = transposedRow(i);
  }

private:
  /// One element from each of `count` neighbouring rows.
  using Strip = unsigned __attribute__((ext_vector_type(count / 2)));

  /// Where columns are contiguous, a thread has one chunk of `count` neighbouring rows.
  DEVICE static unsigned patchRow() { return unsigned(THREAD_INDEX) % (Rows / count) * count; }
  DEVICE static unsigned patchChunk() { return unsigned(THREAD_INDEX) / (Rows / count); }

  DEVICE Chunk transposedRow(int row) const {
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      chunk[i] = __nvvm_prmt(strips[2 * i][row / 2], strips[2 * i + 1][row / 2], row % 2 ? 0x7632 : 0x5410);
    return chunk;
  }

  unsigned offsets[count];
  Chunk chunks[count];
  Strip strips[8];
};

/// It can go only with another of its kind, since it takes k in its own order.
template <typename Element, int Rows, int Threads>
class ChunkLoader<Element, Rows, Threads, Contiguous::Any> : public Panel<Element, Rows, Threads> {
  using Base = Panel<Element, Rows, Threads>;
  using Base::source, Base::rowStep, Base::kStep, typename Base::Share;

public:
  using Base::Base;

  DEVICE void begin(ChunkSlice<Rows> &slice, int k) { deposit(slice, k); }
  DEVICE void fetch(int) {}

  DEVICE void deposit(ChunkSlice<Rows> &slice, int kLeft) {
    if (kLeft >= Base::depth && kStep == sizeof(Element) && (Index(source) | rowStep) % sizeof(Chunk) == 0) {
#pragma unroll
      for (int i = 0; i < Base::count; ++i)
        slice.at(Share::row(i), Share::chunk()) =
            ((Global<Chunk> *)(source + this->inside(Share::row(i)) * rowStep))[Share::chunk()];
    } else {
      this->copyElements(slice, kLeft);
    }
    source += Base::depth * kStep;
  }
};

} // namespace ptx2amd::blas
