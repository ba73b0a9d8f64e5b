// The two Mersenne Twisters. A state is too large for a thread, so a block works on each, in place.
#pragma once

#include "Distributions.h"

namespace ptx2amd::rng {

/// On the host, one thread stands for the block.
struct Alone {
  static constexpr unsigned size = 1, rank = 0;
  static DEVICE void meet() {}
};

/// Sets words in rising order. None may depend on the new value of one that is less than a team's size before it.
template <typename Team, typename Make>
DEVICE void assign(const Team &team, unsigned *words, unsigned first, unsigned end, Make make) {
  for (unsigned start = first; start < end; start += team.size) {
    unsigned at = start + team.rank, word = at < end ? make(at) : 0;
    team.meet();
    if (at < end)
      words[at] = word;
    team.meet();
  }
}

/// Matsumoto and Nishimura, "Mersenne Twister" (1998).
struct Mt19937 {
  static constexpr unsigned length = TwisterState::length, middle = 397, batch = length, perTurn = 8, threads = 64;
  static constexpr bool centresUniforms = true, scalesPoissonInFloat = true;

  /// The word that comes `length` after `first`.
  static DEVICE unsigned successor(unsigned first, unsigned second, unsigned inMiddle) {
    return inMiddle ^ ((first & 0x80000000) | (second & 0x7fffffff)) >> 1 ^ (-(second & 1) & 0x9908b0df);
  }

  template <typename Team> static DEVICE void refill(const Team &team, TwisterState &state) {
    unsigned *words = state.words;
    assign(team, words, 0, length,
           [&](unsigned at) { return successor(words[at], words[(at + 1) % length], words[(at + middle) % length]); });
  }

  /// cuRAND's order: eight words first, and then the rest in tables of 8 by 7, each transposed.
  static DEVICE unsigned placeOf(unsigned number) {
    constexpr unsigned firsts[perTurn] = {0, 113, 170, 283, 340, 397, 510, 567};
    unsigned turn = number / perTurn - 1, place = turn / 7 * 56 + number % perTurn * 7 + turn % 7;
#pragma unroll
    for (unsigned i = 0; i < perTurn; ++i)
      place = number >= perTurn ? place + (place >= firsts[i]) : number == i ? firsts[i] : place;
    return place;
  }

  static DEVICE unsigned bits(const TwisterState &state, unsigned number) {
    unsigned word = state.words[placeOf(number)];
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680;
    word ^= word << 15 & 0xefc60000;
    return word ^ word >> 18;
  }
};

/// Saito and Matsumoto, "Variants of Mersenne Twister suitable for graphic processors" (2013), of period 2^11213 - 1.
/// The batch follows the `length` words that it was made from.
struct Mtgp32 {
  static constexpr unsigned length = 351, batch = 256, perTurn = batch, threads = batch;
  static constexpr bool centresUniforms = false, scalesPoissonInFloat = false;

  template <typename Team> static DEVICE void refill(const Team &team, TwisterState &state) {
    unsigned *words = state.words;
    const MtgpParameters &own = state.parameters;
    assign(team, words, 0, length, [&](unsigned at) { return words[at + batch]; });
    assign(team, words + length, 0, batch, [&](unsigned at) {
      unsigned joined = (words[at] & own.mask) ^ words[at + 1];
      unsigned mixed = joined ^ joined << own.leftShift ^ words[at + own.middle] >> own.rightShift;
      return mixed ^ own.recursion[mixed % 16];
    });
  }

  static DEVICE unsigned bits(const TwisterState &state, unsigned number) {
    unsigned key = state.words[number + state.parameters.middle - 1];
    key ^= key >> 16;
    return state.words[length + number] ^ state.parameters.tempering[(key ^ key >> 8) % 16];
  }
};

template <typename Twister, typename T> DEVICE void storeWord(const Request &request, Word64 at, unsigned word) {
  if (Twister::centresUniforms && request.distribution == Distribution::Uniform)
    static_cast<T *>(request.results)[at] = T(centredDouble(word));
  else if (Twister::scalesPoissonInFloat && sizeof(T) == 4 && request.distribution == Distribution::RoundedNormal)
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it must round as NVIDIA's does.
    static_cast<unsigned *>(request.results)[at] = scaled(request, quasiNormal<float>(Word64(word) << 32, 32)) + 0.5;
  else
    storeInverse<T, unsigned>(request, at, Word64(word) << 32, 32);
}

/// The results of the subsequence that has turn `first` of the call.
template <typename Twister, typename Team> DEVICE void twist(const Twisting &job, unsigned first, const Team &team) {
  constexpr unsigned width = Twister::perTurn;
  const Request &request = job.request;
  TwisterState &state = job.states[(job.next + first) % job.subsequences];
  // Its results are numbered from the start of that turn, though an earlier call may have had some.
  Word64 round = Word64(job.subsequences) * width, span = job.given + request.count - first * width;
  Word64 number = first ? 0 : job.given, end = span / round * width + lesser(span % round, Word64(width));
  unsigned used = state.used;
  team.meet();
#pragma unroll 1
  while (number < end) {
    if (used == Twister::batch) {
      Twister::refill(team, state);
      used = 0;
    }
    unsigned count = lesser(end - number, Word64(Twister::batch - used));
#pragma unroll 1
    for (unsigned i = team.rank; i < count; i += team.size) {
      Word64 at = (number + i) / width * round + (number + i) % width + first * width - job.given;
      unsigned word = Twister::bits(state, used + i);
      request.isWide ? storeWord<Twister, double>(request, at, word) : storeWord<Twister, float>(request, at, word);
    }
    number += count;
    used += count;
  }
  if (team.rank == 0)
    state.used = used;
}

} // namespace ptx2amd::rng
