// cuRAND's one module.
#include "Twisters.h"
#include "kit/kernels/Upload.h"

namespace ptx2amd::rng {

DEVICE unsigned threadNumber() { return BLOCK_INDEX(x) * blockThreads + THREAD_INDEX; }

template <typename Twister> struct Block {
  static constexpr unsigned size = Twister::threads;
  unsigned rank;
  static DEVICE void meet() { BARRIER(); }
};

template <typename Twister> DEVICE void twistInBlock(const Twisting &job) {
  twist<Twister>(job, BLOCK_INDEX(x), Block<Twister>{unsigned(THREAD_INDEX)});
}

KERNEL(blockThreads) seed(Seeding job) { seedSubsequence(job, threadNumber()); }
KERNEL(blockThreads) xorwow(Pseudorandom job) { pseudorandom<Xorwow>(job, threadNumber()); }
KERNEL(blockThreads) mrg32k3a(Pseudorandom job) { pseudorandom<Mrg>(job, threadNumber()); }
KERNEL(blockThreads) philox4x32(Pseudorandom job) { pseudorandom<Philox>(job, threadNumber()); }
KERNEL(Mt19937::threads) mt19937(Twisting job) { twistInBlock<Mt19937>(job); }
KERNEL(Mtgp32::threads) mtgp32(Twisting job) { twistInBlock<Mtgp32>(job); }
KERNEL(blockThreads) sobol(Quasirandom job) { quasirandom(job, BLOCK_INDEX(y), threadNumber()); }

} // namespace ptx2amd::rng
