#include "Staging.h"

namespace ptx2amd::sparse {
namespace {

NumberType numbersOf(IndexType type) {
  return type == IndexType::U16 ? NumberType::U16 : type == IndexType::I32 ? NumberType::I32 : NumberType::I64;
}

/// The rows, columns or rows of blocks that have offsets.
Index linesOf(const Sparse &matrix) {
  return matrix.format == Format::Csc ? matrix.columns : matrix.rows / matrix.blockRows;
}
Index outerLength(const Sparse &matrix) { return matrix.format == Format::Coo ? matrix.count : linesOf(matrix) + 1; }
Index blockSize(const Sparse &matrix) { return matrix.blockRows * matrix.blockColumns; }

void store(NumberType type, const void *array, Index position, DoubleComplex value) {
  if (array)
    storeNumber(type, const_cast<void *>(array), position, value);
}

} // namespace

StagedDense::StagedDense(HostJob &job, const Dense &matrix, Access access) : host(matrix) {
  auto [run, runs] = matrix.runs();
  host.values = job.stage(
      {matrix.values, bytesOf(matrix.type), {{run}, {runs, matrix.leading}, {matrix.batches, matrix.batchStride}}},
      access);
}

Index StagedDense::positionOf(Index row, Index column, Index member) const {
  return member % host.batches * host.rows * host.columns +
         (host.order == Order::Columns ? row + column * host.rows : row * host.columns + column);
}

DoubleComplex StagedDense::get(Index row, Index column, Index member) const {
  return loadNumber(host.type, host.values, positionOf(row, column, member));
}

void StagedDense::set(Index row, Index column, DoubleComplex value, Index member) const {
  store(host.type, host.values, positionOf(row, column, member), value);
}

HostDense StagedDense::read(Operation operation, Index member) const {
  bool isPlain = operation == Operation::None;
  HostDense result(isPlain ? host.rows : host.columns, isPlain ? host.columns : host.rows);
  for (Index column = 0; column < host.columns; ++column)
    for (Index row = 0; row < host.rows; ++row) {
      DoubleComplex value = get(row, column, member);
      (isPlain ? result(row, column) : result(column, row)) =
          operation == Operation::ConjugateTranspose ? std::conj(value) : value;
    }
  return result;
}

StagedSparse::StagedSparse(HostJob &job, const Sparse &matrix, Parts parts) : host(matrix) {
  auto stage = [&](const void *data, NumberType type, Index length, Index stride, std::optional<Access> access) {
    return access ? job.stage({data, bytesOf(type), {{length}, {matrix.batches, stride}}}, *access) : nullptr;
  };
  if (!matrix.count && !matrix.outer)
    parts.outer = {};
  host.outer = stage(matrix.outer, numbersOf(matrix.outerType), outerLength(matrix), matrix.outerStride, parts.outer);
  host.inner = stage(matrix.inner, numbersOf(matrix.innerType), matrix.count, matrix.innerStride, parts.inner);
  host.values = stage(matrix.values, matrix.type, matrix.count * blockSize(matrix), matrix.innerStride, parts.values);
}

HostSparse StagedSparse::read(Operation operation, Index member) const {
  member %= host.batches;
  auto index = [&](IndexType type, const void *array, Index position, Index end) {
    Index value = array ? Index(loadNumber(numbersOf(type), array, position).real()) - host.base : 0;
    if (value < 0 || value >= end)
      invalid("the index or offset " + std::to_string(value + host.base) + " lies outside the matrix");
    return value;
  };
  auto outer = [&](Index i, Index end) {
    return index(host.outerType, host.outer, member * outerLength(host) + i, end);
  };
  bool swaps = (host.format == Format::Csc) != (operation != Operation::None);
  HostSparse result{host.rows, host.columns};
  if (operation != Operation::None)
    std::swap(result.rows, result.columns);

  Index width = host.format == Format::Csc ? host.rows : host.columns / host.blockColumns;
  auto add = [&](Index line, Index position) {
    position += member * host.count;
    Index across = index(host.innerType, host.inner, position, width);
    for (Index i = 0; i < blockSize(host); ++i) {
      bool byRows = host.blockOrder == Order::Rows;
      Index row = line * host.blockRows + (byRows ? i / host.blockColumns : i % host.blockRows);
      Index column = across * host.blockColumns + (byRows ? i % host.blockColumns : i / host.blockRows);
      DoubleComplex value = host.values ? loadNumber(host.type, host.values, position * blockSize(host) + i) : 0;
      result.entries.push_back({swaps ? column : row, swaps ? row : column,
                                operation == Operation::ConjugateTranspose ? std::conj(value) : value});
    }
  };
  if (host.format == Format::Coo) {
    for (Index position = 0; position < host.count; ++position)
      add(outer(position, host.rows), position);
  } else if (host.count) {
    for (Index line = 0, position = 0; line < linesOf(host); ++line) {
      if (outer(line, host.count + 1) != position)
        invalid("the offsets must start at the index base, and never fall");
      for (Index end = outer(line + 1, host.count + 1); position < end; ++position)
        add(line, position);
    }
  }
  return result;
}

void StagedSparse::setValue(Index position, DoubleComplex value, Index member) const {
  store(host.type, host.values, member * host.count * blockSize(host) + position, value);
}

void StagedSparse::write(const std::vector<Entry> &entries) const {
  checkRoom(host, std::ssize(entries));
  auto setOuter = [&](Index i, Index value) {
    store(numbersOf(host.outerType), host.outer, i, double(value + host.base));
  };
  Index nextLine = 0;
  for (Index position = 0; position < host.count; ++position) {
    auto [line, across, value] = entries[position];
    if (host.format == Format::Csc)
      std::swap(line, across);
    if (host.format == Format::Coo)
      setOuter(position, line);
    while (host.format != Format::Coo && nextLine <= line)
      setOuter(nextLine++, position);
    store(numbersOf(host.innerType), host.inner, position, double(across + host.base));
    setValue(position, value);
  }
  while (host.format != Format::Coo && nextLine <= linesOf(host))
    setOuter(nextLine++, host.count);
}

HostSparse readNow(HostJob job, const Sparse &matrix, Parts parts, Operation operation) {
  StagedSparse staged(job, matrix, parts);
  HostSparse result;
  job.run([&] { result = staged.read(operation); });
  return result;
}

} // namespace ptx2amd::sparse
