// What is passed to the kernels, which a host generator runs as loops.
#pragma once

namespace ptx2amd::rng {

using Word64 = unsigned long long;

inline constexpr int blockThreads = 64;

enum class Engine : int { Xorwow, Mrg, Philox, Mt19937, Mtgp32, Sobol32, Sobol64 };

/// One of the subsequences that a pseudorandom generator interleaves.
struct State {
  unsigned words[6];
  float spare; ///< The second of a pair of normal numbers, which the next Poisson number uses.
  int hasSpare;
};

/// Advances a state by some number of steps. XORWOW's is a polynomial, and MRG32k3a's a matrix for each half.
union Jump {
  unsigned polynomial[5];
  unsigned matrices[2][3][3];
};

struct Seeding {
  static constexpr int subsequenceBits = 17;
  Engine engine;
  bool seedsEach; ///< Each subsequence has a seed of its own, and so needs no jump to its start.
  State *states;
  unsigned subsequences, ahead; ///< The first `ahead` of them take one step more.
  Word64 seed, steps;
  Jump bySteps, bySubsequences[subsequenceBits]; ///< The second is by each power of two.
};

enum class Distribution : int { Bits, Uniform, Normal, LogNormal, Histogram, Quantile, RoundedNormal };

constexpr bool isNormal(Distribution kind) { return kind == Distribution::Normal || kind == Distribution::LogNormal; }

/// Marsaglia's square histogram. Column j gives `first + j` below its limit, and else `first` plus its alias.
/// For a quantile, the limits are the distribution function.
struct Histogram {
  const double *limits;
  const unsigned *aliases;
  unsigned first, columns;
};

/// What the caller asks for.
struct Request {
  Distribution distribution;
  void *results;
  Word64 count;
  bool isWide; ///< A result has 64 bits.
  double mean, deviation;
  Histogram histogram;
};

/// The subsequences take turns. Each gives `width` results in its turn.
struct Pseudorandom {
  Request request;
  State *states;
  Word64 seed;
  unsigned subsequences, next, width;
  unsigned given; ///< How many results of the next turn an earlier call has had.
};

struct MtgpParameters {
  unsigned middle, leftShift, rightShift, mask, recursion[16], tempering[16];
};

/// One of a Mersenne Twister's subsequences. It makes a batch of words at a time, and has given `used` of them.
struct TwisterState {
  static constexpr unsigned length = 624;
  unsigned words[length], used;
  MtgpParameters parameters;
};

/// These subsequences take turns too.
struct Twisting {
  Request request;
  TwisterState *states;
  unsigned subsequences, next, given;
};

/// The results are `request.count` points, dimension after dimension.
struct Quasirandom {
  Request request;
  const Word64 *directions; ///< 64 for each dimension.
  Word64 firstPoint;
  int bits;
  int strideBits; ///< A thread takes every 2^strideBits-th point.
};

} // namespace ptx2amd::rng
