// Tools that make the order of work visible.
#pragma once

#include "check.h"

#include <chrono>
#include <future>

/// Appends a decimal digit, so that the result spells the order in which kernels ran.
__global__ void append(int *digits, int digit) { *digits = *digits * 10 + digit; }

inline cudaStream_t makeStream(unsigned flags = cudaStreamDefault) {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t makeEvent(unsigned flags = cudaEventDefault) {
  cudaEvent_t event;
  OK(cudaEventCreateWithFlags(&event, flags));
  return event;
}

/// Holds up a stream until it is opened. It runs `append` first, because a kernel's first launch may wait for the
/// device, or hold up the kernel's launches in other streams.
class Gate {
public:
  explicit Gate(cudaStream_t stream) {
    int *spare;
    OK(cudaMalloc(&spare, sizeof *spare));
    append<<<1, 1, 0, stream>>>(spare, 0);
    auto wait = [](void *opened) {
      std::unique_ptr<std::future<void>>(static_cast<std::future<void> *>(opened))->wait_for(std::chrono::minutes(1));
    };
    OK(cudaLaunchHostFunc(stream, wait, new std::future<void>(opened.get_future())));
  }
  void open() { opened.set_value(); }

private:
  std::promise<void> opened;
};
