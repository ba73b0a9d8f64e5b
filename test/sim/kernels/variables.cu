// Variables of each kind, for the debugger. The tests find the lines by their comments.
#include "cuda.h"

struct Pair {
  short low;
  float high;
};

enum Mode { Slow, Fast = 5 };

struct Tagged : Pair {
  int level : 4;
  unsigned flags : 9;
  Mode mode;

  __device__ int doubled() const {
    return 2 * level; // method
  }
};

namespace limits {
__device__ int history[40];
}

__device__ float scaled(float value, int by) {
  float product = value * by;
  return product + 1; // callee
}

__device__ int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

extern "C" __global__ void named(float *out, int rounds) {
  __shared__ int table[2][3];
  Pair pair = {-7, 2.5f};
  Tagged tagged = {pair, -3, 300, Fast};
  double third = 1.0 / 3;
  unsigned char byte = 200;
  int rank = threadIdx.x + tagged.doubled() + 6;
  float sum = 0;
  if (rank < 6) // start
    table[rank / 3][rank % 3] = 10 + rank;
  __syncthreads();
  for (int round = 0; round < rounds; ++round)
    sum += scaled(rank, round);          // loop
  out[rank] = sum + pair.low;            // last
  int most = rank < 64 ? 4 : rounds + 1; // choice
  limits::history[30] = factorial(most);
}
