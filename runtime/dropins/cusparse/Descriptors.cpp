#include "Descriptors.h"

#include "kit/Driver.h"

namespace ptx2amd::sparse {
namespace {

void checkAttribute(int attribute, const void *value, size_t bytes) {
  among(attribute, 0, 1, "the attribute");
  if (!value || bytes != sizeof(int))
    invalid("the attribute's value must be given, in 4 bytes");
}

} // namespace

void createHandle(Handle **handle) {
  activeDevice();
  create(handle);
}

Sparse checked(const Sparse &matrix) {
  requireAtLeast("rows", matrix.rows, 0);
  requireAtLeast("cols", matrix.columns, 0);
  requireAtLeast("nnz", matrix.count, 0);
  among(matrix.outerType, 1, 3, "the index type");
  among(matrix.innerType, 1, 3, "the index type");
  among(matrix.base, 0, 1, "the index base");
  bytesOf(matrix.type);
  return matrix;
}

Dense checked(const Dense &matrix) {
  requireAtLeast("rows", matrix.rows, 0);
  requireAtLeast("cols", matrix.columns, 0);
  bool byColumns = among(matrix.order, 1, 2, "the order") == Order::Columns;
  requireAtLeast("ld", matrix.leading, byColumns ? matrix.rows : matrix.columns);
  bytesOf(matrix.type);
  return matrix;
}

Sparse inBlocks(Sparse matrix, Index rows, Index columns, Order order) {
  requireAtLeast("the size of a block", std::min(rows, columns), 1);
  matrix.format = Format::Bsr;
  matrix.rows *= matrix.blockRows = rows;
  matrix.columns *= matrix.blockColumns = columns;
  matrix.blockOrder = among(order, 1, 2, "the order");
  return checked(matrix);
}

Sparse csr(Index rows, Index columns, Index count, const int *offsets, const int *indices, const void *values,
           NumberType type, const Properties &properties) {
  constexpr int matrixTypeNotSupported = 8, triangular = 3;
  if (properties.kind && properties.kind != triangular)
    throw Failure{matrixTypeNotSupported, "a matrix cannot be symmetric or Hermitian"};
  Sparse matrix{Format::Csr, rows,           columns,        count,           offsets, indices,
                values,      IndexType::I32, IndexType::I32, properties.base, type};
  matrix.fill = properties.fill;
  matrix.diagonal = properties.diagonal;
  return checked(matrix);
}

Sparse bsr(const Sparse &blocks, Index rows, Index columns, Direction direction) {
  return inBlocks(blocks, rows, columns,
                  among(direction, 0, 1, "the direction") == Direction::Rows ? Order::Rows : Order::Columns);
}

void checkShape(const char *name, Index rows, Index columns, Index wantedRows, Index wantedColumns) {
  auto shape = [](Index m, Index n) { return std::to_string(m) + " by " + std::to_string(n); };
  if (rows != wantedRows || columns != wantedColumns)
    invalid(std::string(name) + " is " + shape(rows, columns) + ", but must be " + shape(wantedRows, wantedColumns));
}

Dense dense(const void *values, NumberType type, Index leading, Index rows, Index columns, Operation operation) {
  if (operation != Operation::None)
    std::swap(rows, columns);
  return checked(Dense{rows, columns, leading, values, type});
}

void checkRoom(const Sparse &result, Index entries) {
  if (entries != result.count)
    invalid("the result has " + std::to_string(entries) + " entries, and room for " + std::to_string(result.count));
}

void setPointers(Sparse &matrix, const void *outer, const void *inner, const void *values) {
  matrix.outer = outer;
  matrix.inner = inner;
  matrix.values = values;
}

void setBatch(Sparse &matrix, int count, Index outerStride, Index innerStride) {
  requireAtLeast("batchCount", count, 1);
  requireAtLeast("the stride", std::min(outerStride, innerStride), 0);
  matrix.batches = count;
  matrix.outerStride = outerStride;
  matrix.innerStride = innerStride;
}

void setBatch(Dense &matrix, int count, Index stride) {
  requireAtLeast("batchCount", count, 1);
  requireAtLeast("the stride", stride, 0);
  matrix.batches = count;
  matrix.batchStride = stride;
}

void setAttribute(Sparse &matrix, int attribute, const void *value, size_t bytes) {
  checkAttribute(attribute, value, bytes);
  int chosen = among(*static_cast<const int *>(value), 0, 1, "the attribute's value");
  if (attribute)
    matrix.diagonal = Diagonal(chosen);
  else
    matrix.fill = Triangle(chosen);
}

void getAttribute(const Sparse &matrix, int attribute, void *value, size_t bytes) {
  checkAttribute(attribute, value, bytes);
  *static_cast<int *>(value) = attribute ? int(matrix.diagonal) : int(matrix.fill);
}

void getSize(const Sparse &matrix, Index *rows, Index *columns, Index *count) {
  setIfAsked(rows, matrix.rows);
  setIfAsked(columns, matrix.columns);
  setIfAsked(count, matrix.count);
}

void get(const Sparse &matrix, Format format, Index *rows, Index *columns, Index *count, const void **outer,
         const void **inner, const void **values, IndexType *outerType, IndexType *innerType, int *base,
         NumberType *type) {
  if (matrix.format != format)
    invalid("the matrix has another format");
  getSize(matrix, rows, columns, count);
  setIfAsked(outer, matrix.outer);
  setIfAsked(inner, matrix.inner);
  setIfAsked(values, matrix.values);
  setIfAsked(outerType, matrix.outerType);
  setIfAsked(innerType, matrix.innerType);
  setIfAsked(base, matrix.base);
  setIfAsked(type, matrix.type);
}

void get(const Dense &matrix, Index *rows, Index *columns, Index *leading, const void **values, NumberType *type,
         Order *order) {
  setIfAsked(rows, matrix.rows);
  setIfAsked(columns, matrix.columns);
  setIfAsked(leading, matrix.leading);
  setIfAsked(values, matrix.values);
  setIfAsked(type, matrix.type);
  setIfAsked(order, matrix.order);
}

Properties propertiesOf(Properties *handle) {
  std::shared_ptr<Properties> found = Table<Properties>::find(handle);
  return found ? *found : Properties();
}

} // namespace ptx2amd::sparse
