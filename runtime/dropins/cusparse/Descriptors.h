// Handles and descriptors. hipSPARSE numbers the enums alike.
#pragma once

#include "Algebra.h"
#include "kit/Handles.h"
#include "kit/Host.h"

#include <algorithm>
#include <atomic>

namespace ptx2amd::sparse {

using namespace kit;
using lapack::Diagonal, lapack::Operation, lapack::Triangle;

enum class Format : int { Csr = 1, Csc, Coo, Bsr = 6 };
enum class IndexType : int { U16 = 1, I32, I64 };
enum class Order : int { Columns = 1, Rows };
enum class Direction : int { Rows, Columns };

/// Checks an enum.
template <class T> T among(T value, int first, int last, const char *name) {
  if (int(value) < first || int(value) > last)
    invalid(std::string(name) + " cannot be " + std::to_string(int(value)));
  return value;
}

struct Handle {
  CUstream stream = nullptr;
  int pointerMode = 0;

  bool onDevice() const { return pointerMode; }
};

/// `outer` has the offsets, or for COO the rows. A vector is a COO matrix of one column, without `inner`.
struct Sparse {
  Format format;
  Index rows, columns, count;
  const void *outer, *inner, *values;
  IndexType outerType, innerType;
  int base;
  NumberType type;
  int batches = 1;
  Index outerStride = 0, innerStride = 0;
  Triangle fill = Triangle::Lower;
  Diagonal diagonal = Diagonal::NonUnit;
  /// For BSR, whose `count` counts blocks.
  Index blockRows = 1, blockColumns = 1;
  Order blockOrder = Order::Rows;
};

/// A vector has one column.
struct Dense {
  Index rows, columns, leading;
  const void *values;
  NumberType type;
  Order order = Order::Columns;
  int batches = 1;
  Index batchStride = 0;

  /// The length of the columns or rows that lie without gaps, and their number.
  std::pair<Index, Index> runs() const {
    return order == Order::Columns ? std::pair(rows, columns) : std::pair(columns, rows);
  }
};

/// cusparseMatDescr_t.
struct Properties {
  int kind = 0;
  Triangle fill = Triangle::Lower;
  Diagonal diagonal = Diagonal::NonUnit;
  int base = 0;
};

/// alpha and beta.
struct Factors {
  const void *alpha, *beta;
  NumberType type;
};

/// A pivot no larger than the tolerance becomes the value.
struct Boost {
  double tolerance;
  DoubleComplex value;
};

/// What a product of sparse matrices, a triangular solve or a factorisation keeps between its calls.
struct Progress {
  std::optional<std::tuple<Handle, Sparse, Sparse, Operation, Operation>> operands;
  std::optional<HostSparse> product;
  bool isCounted = false; ///< By hipSPARSE, which is yet to compute the product.
  std::optional<std::pair<Sparse, Operation>> analysed;
  std::shared_ptr<const HostSparse> updated; ///< op(A), once it has values other than its own.
  std::vector<int> sources;                  ///< Where each entry of a sorted matrix was.
  std::optional<Boost> boost;
  std::atomic<int> zeroPivot = -1;
};

template <class T> using Table = Handles<T, T *>;
template <class T> T &at(T *handle) { return *Table<T>::get(handle); }
template <class T> void destroy(T *handle) { Table<T>::remove(handle); }
template <class T, class... Values> void create(T **handle, Values... values) {
  T *&result = required(handle, "the result");
  result = Table<T>::add(std::make_shared<T>(values...));
}
void createHandle(Handle **handle);

Sparse checked(const Sparse &matrix);
Dense checked(const Dense &matrix);
Sparse inBlocks(Sparse matrix, Index rows, Index columns, Order order);
/// The matrices that the older calls spell out.
Sparse csr(Index rows, Index columns, Index count, const int *offsets, const int *indices, const void *values,
           NumberType type, const Properties &properties);
Sparse bsr(const Sparse &blocks, Index rows, Index columns, Direction direction);
inline Sparse bsr(const Sparse &blocks, Index size, Direction direction) { return bsr(blocks, size, size, direction); }
/// A dense matrix of the older calls, of which op(X) has this shape.
Dense dense(const void *values, NumberType type, Index leading, Index rows, Index columns,
            Operation operation = Operation::None);

void checkShape(const char *name, Index rows, Index columns, Index wantedRows, Index wantedColumns);
void checkRoom(const Sparse &result, Index entries);

void setPointers(Sparse &matrix, const void *outer, const void *inner, const void *values);
void setBatch(Sparse &matrix, int count, Index outerStride, Index innerStride);
void setBatch(Dense &matrix, int count, Index stride);
void setAttribute(Sparse &matrix, int attribute, const void *value, size_t bytes);
void getAttribute(const Sparse &matrix, int attribute, void *value, size_t bytes);
void getSize(const Sparse &matrix, Index *rows, Index *columns, Index *count);
void get(const Sparse &matrix, Format format, Index *rows, Index *columns, Index *count, const void **outer,
         const void **inner, const void **values, IndexType *outerType, IndexType *innerType, int *base,
         NumberType *type);
void get(const Dense &matrix, Index *rows, Index *columns, Index *leading, const void **values, NumberType *type,
         Order *order);

/// For a getter that has no status to return.
Properties propertiesOf(Properties *handle);

} // namespace ptx2amd::sparse
