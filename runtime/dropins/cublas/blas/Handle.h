#pragma once

#include "common/Operations.h"
#include "common/RocBlas.h"
#include "kit/Handles.h"

#include <climits>
#include <optional>

namespace ptx2amd::blas {

/// What a cublasHandle_t points to.
struct Handle {
  Stream stream = nullptr;
  PointerMode pointerMode = PointerMode::Host;
  // These are hints, which are only stored.
  int mathMode = 0, atomicsMode = 0, smCountTarget = 0, emulationStrategy = 0, blockDim = 1024, pinningMode = 0;

  bool onDevice() const { return pointerMode == PointerMode::Device; }
  Factor factor(const void *pointer, DataType type, const char *name) const {
    return factorAt(pointer, type, onDevice(), name);
  }

  /// Offers a call to rocBLAS's function for f32 or f64. `pattern` has ? for the letter of the type.
  template <typename... Arguments> bool forward(std::string pattern, DataType type, Arguments... arguments) const {
    if ((type != DataType::F32 && type != DataType::F64) || !(fitsInt(arguments) && ...))
      return false;
    pattern[pattern.find('?')] = type == DataType::F32 ? 's' : 'd';
    return rocblas::call(pattern, stream, onDevice(), narrowed(arguments)...);
  }

private:
  static bool fitsInt(Index value) { return value >= INT_MIN && value <= INT_MAX; }
  static bool fitsInt(auto) { return true; }
  static int narrowed(Index value) { return int(value); }
  static auto narrowed(auto value) { return value; }
};

using BlasHandles = Handles<Handle, Handle *>;
inline Handle &at(Handle *handle) { return *BlasHandles::get(handle); }

/// Checks a setting that counts from 0.
int inRange(int value, int highest, const char *name);

/// A vector is a matrix of one row. Without a stream, the copy is complete on return.
void copyMatrix(Index rows, Index columns, Index size, const void *from, Index fromLeading, void *to, Index toLeading,
                std::optional<Stream> stream = {});

} // namespace ptx2amd::blas
