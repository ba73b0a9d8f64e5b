// The pseudorandom generators. Each is as published, but for how it turns a seed into a state, which is cuRAND's way.
#pragma once

#include "Arguments.h"
#include "kit/kernels/Device.h"
#include "kit/kernels/Philox.h"

namespace ptx2amd::rng {

/// Each of these is in (0, 1].
DEVICE float unitFloat(unsigned bits) { return float(bits) * 0x1p-32f + 0x1p-33f; }
DEVICE double unitDouble(unsigned bits) { return (double(bits) + 1) * 0x1p-32; }
DEVICE double centredDouble(unsigned bits) { return double(bits) * 0x1p-32 + 0x1p-33; }
DEVICE double unitDoubleOf53(Word64 bits) { return double(bits) * 0x1p-53 + 0x1p-54; }

/// A generator of words. A double takes two.
template <typename Self> struct WordSource {
  DEVICE unsigned word() { return static_cast<Self *>(this)->bits(); }
  DEVICE double coarseUniform() { return unitDouble(word()); }
  template <typename T> DEVICE T uniform() {
    unsigned first = word();
    if constexpr (sizeof(T) == 4)
      return unitFloat(first);
    else
      return unitDoubleOf53(first ^ Word64(word()) << 21);
  }
};

/// Marsaglia, "Xorshift RNGs" (2003): five words of xorshift, and a sixth that counts.
struct Xorwow : WordSource<Xorwow> {
  static constexpr unsigned perTurn = 1, increment = 362437;
  static constexpr int linearWords = 5;

  DEVICE Xorwow(const State &state, Word64, unsigned) : state(state) {}
  DEVICE Xorwow(const Seeding &job, unsigned subsequence) {
    Word64 seed = job.seed + (job.seedsEach ? Word64(subsequence) * 3133713 : 0);
    unsigned a = (unsigned(seed) ^ 0xaad26b49) * 1099087573, b = (unsigned(seed >> 32) ^ 0xf7dcefdd) * 2591861531u;
    state = {{123456789 + a, 362436069 ^ a, 521288629 + b, 88675123 ^ b, 5783321 + a,
              6615241 + a + b + unsigned(job.steps) * increment}};
  }

  static DEVICE void shift(unsigned *words) {
    unsigned oldest = words[0] ^ words[0] >> 2, newest = words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      words[i] = words[i + 1];
    words[4] = newest ^ newest << 4 ^ oldest ^ oldest << 1;
  }

  DEVICE unsigned bits() {
    shift(state.words);
    return state.words[4] + (state.words[5] += increment);
  }

  /// Sums the states that the polynomial's terms name (Haramoto et al., 2008). It leaves the counter alone.
  DEVICE void jump(const Jump &jump) {
    unsigned sum[linearWords] = {};
#pragma unroll 1
    for (int word = 0; word < linearWords; ++word)
#pragma unroll 1
      for (unsigned terms = jump.polynomial[word], left = 32; left; --left, terms >>= 1, shift(state.words))
#pragma unroll
        for (int i = 0; i < linearWords; ++i)
          sum[i] ^= terms & 1 ? state.words[i] : 0;
#pragma unroll
    for (int i = 0; i < linearWords; ++i)
      state.words[i] = sum[i];
  }

  State state;
};

/// L'Ecuyer, "Good parameters and implementations for combined multiple recursive random number generators" (1999).
struct Mrg {
  static constexpr unsigned perTurn = 1;
  static constexpr Word64 modulus(int half) { return half ? 4294944443 : 4294967087; }

  DEVICE Mrg(const State &state, Word64, unsigned) : state(state) {}
  DEVICE Mrg(const Seeding &job, unsigned) : state{} {
    Word64 low = unsigned(job.seed) ^ 0x55555555, high = job.seed >> 32 ^ 0xaaaaaaaa;
#pragma unroll
    for (int i = 0; i < 6; ++i)
      state.words[i] = 12345 * (!job.seed ? 1 : i % 2 ? high : low) % modulus(i / 3);
  }

  /// From 1 to the first modulus.
  DEVICE unsigned next() {
    unsigned *w = state.words;
    unsigned a = (1403580ull * w[1] + 810728 * (modulus(0) - w[0])) % modulus(0);
    unsigned b = (527612ull * w[5] + 1370589 * (modulus(1) - w[3])) % modulus(1);
    state = {{w[1], w[2], a, w[4], w[5], b}, state.spare, state.hasSpare};
    return a - b + (a > b ? 0 : unsigned(modulus(0)));
  }

  DEVICE unsigned bits() { return unsigned(__builtin_fmin(next() * 1.000000048662, 0xffffffff)); }
  DEVICE double coarseUniform() { return next() * (1.0 / modulus(0)); }
  template <typename T> DEVICE T uniform() { return T(coarseUniform()); }

  static DEVICE void multiply(const unsigned (&matrix)[3][3], unsigned *vector, Word64 modulus) {
    Word64 x = vector[0], y = vector[1], z = vector[2];
#pragma unroll
    for (int row = 0; row < 3; ++row)
      vector[row] = ((matrix[row][0] * x % modulus + matrix[row][1] * y) % modulus + matrix[row][2] * z) % modulus;
  }

  DEVICE void jump(const Jump &jump) {
    multiply(jump.matrices[0], state.words, modulus(0));
    multiply(jump.matrices[1], state.words + 3, modulus(1));
  }

  State state;
};

/// The state is the low half of the counter. The high half is the subsequence.
struct Philox : WordSource<Philox> {
  static constexpr unsigned perTurn = 4;

  DEVICE Philox(const State &state, Word64 seed, unsigned subsequence)
      : state(state), seed(seed), subsequence(subsequence) {}

  static DEVICE State stateAt(Word64 counter) { return {{unsigned(counter), unsigned(counter >> 32)}}; }

  DEVICE unsigned bits() {
    if (used % 4 == 0) {
      Word64 counter = Word64(state.words[1]) << 32 | state.words[0];
      block = philox(seed, counter, subsequence);
      state = stateAt(counter + 1);
    }
    return block.words[used++ % 4];
  }

  State state;
  Word64 seed;
  unsigned subsequence, used = 0;
  FourWords block{};
};

template <typename Source> DEVICE State startOf(const Seeding &job, unsigned subsequence) {
  Source source(job, subsequence);
  if (job.steps)
    source.jump(job.bySteps);
#pragma unroll 1
  for (unsigned bit = 0; !job.seedsEach && subsequence >> bit; ++bit)
    if (subsequence >> bit & 1)
      source.jump(job.bySubsequences[bit]);
  if (subsequence < job.ahead)
    source.bits();
  return source.state;
}

DEVICE void seedSubsequence(const Seeding &job, unsigned subsequence) {
  job.states[subsequence] = job.engine == Engine::Xorwow ? startOf<Xorwow>(job, subsequence)
                            : job.engine == Engine::Mrg  ? startOf<Mrg>(job, subsequence)
                                                         : Philox::stateAt(job.steps + (subsequence < job.ahead));
}

} // namespace ptx2amd::rng
