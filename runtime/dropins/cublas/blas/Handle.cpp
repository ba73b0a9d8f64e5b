// Handles, their settings, and copies between host and device.
#include "Routines.h"
#include "common/RocBlas.h"

namespace ptx2amd::blas {

int inRange(int value, int highest, const char *name) {
  if (value < 0 || value > highest)
    invalid(std::string(name) + " has no setting " + std::to_string(value));
  return value;
}

void copyMatrix(Index rows, Index columns, Index size, const void *from, Index fromLeading, void *to, Index toLeading,
                std::optional<Stream> stream) {
  requireAtLeast("the number of rows", rows, 0);
  requireAtLeast("the number of columns", columns, 0);
  requireAtLeast("elemSize", size, 1);
  requireAtLeast("a stride", std::min(fromLeading, toLeading), 1);
  if (!rows || !columns)
    return;
  try {
    copyRows(to, toLeading * size, from, fromLeading * size, rows * size, columns, stream.value_or(nullptr));
  } catch (const DriverFailure &failure) {
    if (failure.code == CUDA_ERROR_INVALID_VALUE)
      throw Failure{mappingError, "the copy is outside device memory"};
    throw;
  }
  if (!stream)
    synchronize(nullptr);
}

void cublasCreate_v2(Handle **handle) {
  Handle *&result = required(handle, "handle");
  activeDevice();
  result = BlasHandles::add(std::make_shared<Handle>());
  rocblas::addUser();
}

void cublasDestroy_v2(Handle *handle) {
  BlasHandles::remove(handle);
  rocblas::removeUser();
}

void cublasSetWorkspace_v2(Handle *handle, void *workspace, size_t bytes) {
  at(handle);
  if (reinterpret_cast<uintptr_t>(workspace) % 256)
    invalid("the workspace is not aligned to 256 bytes");
}

} // namespace ptx2amd::blas
