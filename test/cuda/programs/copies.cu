// Copies and fills whose shape or kind of memory a GPU's runtime treats specially.
#include "check.h"

#include <cstring>
#include <numeric>

namespace {

constexpr size_t page = 4096, bytes = 4 * page;

enum Kind { onDevice, ordinary, pinned, managed, registered, registeredInPieces };
// NVIDIA's driver refuses a copy that spans two registrations.
const int kinds = 1 + (onNvidia() ? registered : registeredInPieces);

unsigned char *allocate(Kind kind) {
  void *memory = nullptr;
  if (kind == onDevice)
    OK(cudaMalloc(&memory, bytes));
  else if (kind == pinned)
    OK(cudaMallocHost(&memory, bytes));
  else if (kind == managed)
    OK(cudaMallocManaged(&memory, bytes));
  else
    memory = std::aligned_alloc(page, bytes);
  auto *start = static_cast<unsigned char *>(memory);
  size_t piece = kind == registered ? bytes : page;
  for (size_t offset = 0; kind >= registered && offset < bytes; offset += piece)
    OK(cudaHostRegister(start + offset, piece, cudaHostRegisterDefault));
  return start;
}

std::vector<unsigned char> pattern(int seed) {
  std::vector<unsigned char> values(bytes);
  for (size_t i = 0; i < bytes; ++i)
    values[i] = i % 251 + seed;
  return values;
}

struct Shape {
  size_t toOffset, toPitch, fromOffset, fromPitch, width, height;
};

/// From every kind of memory to every other.
void copyEverywhere(Shape s) {
  std::vector<unsigned char *> sources(kinds);
  std::vector<unsigned char> source = pattern(1), before = pattern(100), after = before;
  for (size_t row = 0; row < s.height; ++row)
    std::memcpy(&after[s.toOffset + row * s.toPitch], &source[s.fromOffset + row * s.fromPitch], s.width);
  for (int from = 0; from < kinds; ++from)
    OK(cudaMemcpy(sources[from] = allocate(Kind(from)), source.data(), bytes, cudaMemcpyDefault));
  for (int to = 0; to < kinds; ++to) {
    unsigned char *target = allocate(Kind(to));
    for (int from = 0; from < kinds; ++from) {
      OK(cudaMemcpy(target, before.data(), bytes, cudaMemcpyDefault));
      OK(cudaMemcpy2D(target + s.toOffset, s.toPitch, sources[from] + s.fromOffset, s.fromPitch, s.width, s.height,
                      cudaMemcpyDefault));
      check(download(target, bytes) == after, "kind " + std::to_string(from) + " to " + std::to_string(to), __LINE__);
    }
  }
}

} // namespace

TEST(oneRowAcrossPages) { copyEverywhere({5, bytes, 1001, bytes, 3 * page, 1}); }
TEST(rowsWithAnOddPitch) { copyEverywhere({1, 1237, 2, 1141, 1013, 9}); }
TEST(aColumnThatEndsWithTheMemory) { copyEverywhere({page - 4, page, bytes - 16, 4, 4, 4}); }

TEST(fillsReachEveryKindOfMemory) {
  for (Kind kind : {onDevice, pinned, managed, registered}) {
    unsigned char *memory = allocate(kind);
    std::vector<unsigned char> expected(bytes, 5);
    expected[0] = 1;
    for (size_t row = 1; row <= 4; ++row)
      std::memset(&expected[row * page - 3], 9, 3);
    OK(cudaMemset(memory, 1, bytes));
    OK(cudaMemset(memory + 1, 5, bytes - 1));
    OK(cudaMemset2D(memory + page - 3, page, 9, 3, 4));
    CHECK(download(memory, bytes) == expected);
  }
}

TEST(manySmallUploadsKeepTheirValues) {
  constexpr int uploads = 40, words = 10000;
  int *memory = zeroed<int>(uploads * words);
  std::vector<int> values(words), expected(uploads * words);
  std::iota(expected.begin(), expected.end(), 0);
  for (int i = 0; i < uploads; ++i) {
    std::iota(values.begin(), values.end(), i * words);
    OK(cudaMemcpyAsync(memory + i * words, values.data(), words * sizeof(int), cudaMemcpyHostToDevice));
  }
  CHECK(download(memory, uploads * words) == expected);
}

__global__ void addFrom(int *sum, const int *term) { *sum += *term; }

TEST(peersCopyAndRead) {
  skipOnNvidia("needs two devices");
  std::vector<unsigned char> values = pattern(3);
  unsigned char *near = allocate(onDevice);
  OK(cudaMemcpy(near, values.data(), bytes, cudaMemcpyDefault));
  OK(cudaSetDevice(1));
  unsigned char *far = zeroed<unsigned char>(bytes);
  OK(cudaMemcpyPeer(far, 1, near, 0, bytes));
  CHECK(download(far, bytes) == values);

  OK(cudaDeviceEnablePeerAccess(0, 0));
  OK(cudaMemcpy2D(near + 1, 37, far, 41, 13, 20, cudaMemcpyDefault));
  OK(cudaDeviceSynchronize());
  CHECK(first(near + 1 + 19 * 37 + 12) == values[19 * 41 + 12]);
  int *sum = zeroed<int>(1), expected;
  std::memcpy(&expected, &values[page], sizeof expected);
  addFrom<<<1, 1>>>(sum, reinterpret_cast<int *>(near + page));
  CHECK(first(sum) == expected);
}

TEST(memoryIsAlignedOrRefused) {
  void *memory[3];
  for (size_t size : {1, 100, 300, 5000}) {
    OK(cudaMalloc(&memory[0], size));
    OK(cudaMallocManaged(&memory[1], size));
    OK(cudaMallocHost(&memory[2], size));
    for (void *each : memory)
      CHECK(size_t(each) % 256 == 0);
  }
  FAILS(cudaErrorMemoryAllocation, cudaMalloc(memory, size_t(1) << 40));
  FAILS(cudaErrorMemoryAllocation, cudaMallocHost(memory, size_t(1) << 46));
  if (!onNvidia()) // It finds pages only when they are touched.
    FAILS(cudaErrorMemoryAllocation, cudaMallocManaged(memory, size_t(1) << 46));
}
