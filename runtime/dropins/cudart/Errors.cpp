#include "Runtime.h"
#include "kit/Frame.h"

#include <utility>

namespace ptx2amd::cudart {
namespace {

thread_local int lastError;

int traced(const char *name, int code) {
  Frame frame(name, "()", DefaultStream::Legacy);
  frame.status = code;
  return frame.finish();
}

} // namespace

void noteError(int code) {
  if (code != cudaErrorNotReady)
    lastError = code;
}

void forgetError() { lastError = cudaSuccess; }

int cudaGetLastError() { return traced(__func__, std::exchange(lastError, cudaSuccess)); }

int cudaPeekAtLastError() { return traced(__func__, lastError); }

// The checker learns from these that the program has looked at an error.
const char *cudaGetErrorName(int code) { return statusName(code ? traced(__func__, code) : code); }
const char *cudaGetErrorString(int code) { return statusText(code ? traced(__func__, code) : code); }

} // namespace ptx2amd::cudart
