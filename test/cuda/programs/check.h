// A program is a list of tests, and runs the one that its argument names.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define FAILS(expected, ...) checkStatus((__VA_ARGS__), expected, #__VA_ARGS__, __LINE__)
#define OK(...) FAILS(cudaSuccess, __VA_ARGS__)
#define TEST(name)                                                                                                     \
  static void name();                                                                                                  \
  static const bool name##Added = tests().emplace(#name, name).second;                                                 \
  static void name()

inline std::map<std::string, void (*)()> &tests() {
  static std::map<std::string, void (*)()> all;
  return all;
}

inline void check(bool holds, const std::string &text, int line) {
  if (!holds) {
    std::fprintf(stderr, "line %d: %s\n", line, text.c_str());
    std::exit(1);
  }
}

inline void checkStatus(cudaError_t status, cudaError_t expected, const std::string &text, int line) {
  check(status == expected, text + " returned " + cudaGetErrorName(status), line);
}

#ifdef CUDA_VERSION
inline void checkStatus(CUresult status, int expected, const std::string &text, int line) {
  check(status == expected, text + " returned " + std::to_string(status), line);
}
#endif

/// Whether the tests themselves are being checked, on NVIDIA's driver and one GPU.
inline bool onNvidia() { return std::getenv("PTX2AMD_TEST_DRIVER"); }

inline int secondDevice() { return onNvidia() ? 0 : 1; }

inline void skipOnNvidia(const char *reason) {
  if (onNvidia()) {
    std::fputs(reason, stderr);
    std::exit(77);
  }
}

/// False on NVIDIA's driver, which serves only a new process after a fault.
inline bool resetAfterFault() {
  OK(cudaDeviceReset());
  return !onNvidia();
}

template <class T> T *zeroed(size_t count) {
  T *memory = nullptr;
  OK(cudaMalloc(&memory, count * sizeof(T)));
  OK(cudaMemset(memory, 0, count * sizeof(T)));
  OK(cudaDeviceSynchronize());
  return memory;
}

template <class T> std::vector<T> download(const T *memory, size_t count) {
  std::vector<T> values(count);
  OK(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDefault));
  return values;
}

template <class T> T first(const T *memory) { return download(memory, 1)[0]; }

int main(int, char **arguments) {
  tests().at(arguments[1])();
  std::puts("passed");
}
