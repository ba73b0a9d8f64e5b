// The route to hipSPARSE. Each function returns false if the host must serve.
#pragma once

#include "Descriptors.h"

#include <variant>

namespace ptx2amd::sparse {

/// hipSPARSE's own numbers, in those releases of ROCm.
inline constexpr int rocm60 = 300000, rocm62 = 300100;
/// Without the library it is the highest, and `forward` declines.
int hipSparseVersion();

/// A matrix of one column, which hipSPARSE is to see as a vector.
template <class Matrix> struct Vector {
  Matrix matrix;
};
using Term = std::variant<Word, Sparse, Dense, Vector<Sparse>, Vector<Dense>, Properties>;
using Terms = std::vector<Term>;

/// How a function of hipSPARSE's comes by its buffer, which is its last argument.
enum class Protocol {
  NoBuffer,
  Buffer,     ///< NAME_bufferSize, then NAME.
  BufferExt,  ///< NAME_bufferSizeExt, then NAME.
  Preprocess, ///< NAME_bufferSize, NAME_preprocess and NAME.
  Analysis,   ///< NAME_bufferSize, NAME_analysis and NAME_solve, with a descriptor.
};
/// What hipSPARSE multiplies by beta even if that is zero, so that a NaN would stay. It is cleared first.
struct Scaled {
  Dense result;
  Factors factors;
};
/// Offers a call, with descriptors made for it. Batches, blocks, empty matrices and narrow types are never offered.
bool forward(const Handle &h, const std::string &name, Protocol protocol, const Terms &terms,
             const std::optional<Scaled> &scaled = {});
/// The same for a name that starts with the letter of a type.
bool forward(const Handle &h, NumberType type, const std::string &name, Protocol protocol, const Terms &terms);
/// `query` asks for the buffer of a sort, from `shape`.
bool forwardSort(const Handle &h, const std::string &name, const std::string &query, const Terms &shape,
                 const Terms &terms);

/// A result's entries are counted, and then written once the program has made room. Nothing is kept in between.
enum class Goal { Count, Entries };
bool forwardToSparse(const Handle &h, const Dense &a, Sparse &b, Goal goal);
bool forwardProduct(const Handle &h, const Sparse &a, const Sparse &b, Sparse &c, Factors factors, Goal goal);

HostJob onHost(const Handle &h, Completion completion = Completion::InOrder, const char *library = provider);

} // namespace ptx2amd::sparse
