#include "TwisterSeeds.h"

#include "kernels/Twisters.h"
#include "kit/Errors.h"

#ifdef PTX2AMD_MTGP32_PARAMETERS
#include PTX2AMD_MTGP32_PARAMETERS
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <vector>

namespace ptx2amd::rng {
namespace {

constexpr unsigned length = Mt19937::length, degree = 19937;
/// cuRAND's manual says 1000, but its sequences are this far apart.
constexpr unsigned subsequenceBits = 2048;

/// Both generators spread a seed over their words in this way.
void spread(unsigned *words, unsigned count) {
  for (unsigned i = 1; i < count; ++i)
    words[i] ^= 1812433253 * (words[i - 1] ^ words[i - 1] >> 30) + i;
}

/// Makes the word that follows the state at `window`.
void extend(unsigned *window) { window[length] = Mt19937::successor(window[0], window[1], window[Mt19937::middle]); }

std::vector<unsigned> sequenceFrom(const TwisterState &state, size_t steps) {
  std::vector<unsigned> words(state.words, state.words + length);
  words.resize(length + steps);
  for (size_t step = 0; step < steps; ++step)
    extend(&words[step]);
  return words;
}

/// The powers in MT19937's characteristic polynomial, but for the highest, by the algorithm of Berlekamp and Massey.
std::vector<unsigned> lowerTerms() {
  std::bitset<degree + 1> recent, connection = 1, previous = 1;
  std::vector<unsigned> words = sequenceFrom(seedMt19937(1), size_t(2) * degree);
  for (unsigned step = 0, order = 0, gap = 1; step < 2 * degree; ++step, ++gap) {
    (recent <<= 1)[0] = words[step] >> 31;
    if ((recent & connection).count() % 2 == 0)
      continue;
    auto corrected = connection ^ previous << gap;
    if (2 * order <= step) {
      order = step + 1 - order;
      previous = connection;
      gap = 0;
    }
    connection = corrected;
  }
  std::vector<unsigned> terms;
  for (unsigned back = 1; back <= degree; ++back)
    if (connection[back])
      terms.push_back(degree - back);
  return terms;
}

/// x^(2^subsequenceBits) modulo that polynomial, with a byte for each coefficient.
std::vector<unsigned char> jumpPolynomial() {
  std::vector<unsigned> terms = lowerTerms();
  unsigned gap = degree - terms.front(); // Reducing this many coefficients at once changes none of them.
  std::vector<unsigned char> power(2 * size_t(degree) + gap), square(power.size());
  power[1] = 1;
  for (unsigned bit = 0; bit < subsequenceBits; ++bit, power.swap(square)) {
    std::ranges::fill(square, 0);
    for (size_t i = 0; i < degree; ++i)
      square[2 * i] = power[i];
    for (size_t part = degree / gap + 1; part--;)
      for (unsigned term : terms) {
        unsigned char *low = &square[part * gap + term], *high = &square[part * gap + degree];
        std::transform(low, low + gap, high, low, std::bit_xor());
      }
  }
  std::fill(power.begin() + degree, power.end(), 0);
  return power;
}

} // namespace

TwisterState seedMt19937(Word64 seed) {
  TwisterState state{.words = {unsigned(seed)}, .used = Mt19937::batch};
  spread(state.words, length);
  return state;
}

// Horner's rule, for several coefficients at a time (Haramoto et al., 2008).
TwisterState nextSubsequence(const TwisterState &mt19937) {
  constexpr size_t stride = 7, strides = degree / stride + 1;
  static const auto &polynomial = *new std::vector(jumpPolynomial());
  auto add = [](unsigned *to, const unsigned *a, const unsigned *b) {
    std::transform(a, a + length, b, to, std::bit_xor());
  };

  std::vector<unsigned> start = sequenceFrom(mt19937, stride);
  std::vector<std::array<unsigned, length>> sums(1 << stride);
  for (size_t terms = 1; terms < sums.size(); ++terms)
    add(sums[terms].data(), sums[terms & (terms - 1)].data(), &start[std::countr_zero(terms)]);

  std::vector<unsigned> words(length + strides * stride);
  unsigned *window = words.data();
  for (size_t power = strides * stride; power;) {
    size_t terms = 0;
    for (size_t step = 0; step < stride; ++step, extend(window++))
      terms = 2 * terms + polynomial[--power];
    add(window, window, sums[terms].data());
  }
  TwisterState later = mt19937;
  std::copy_n(window, length, later.words);
  return later;
}

#ifdef PTX2AMD_MTGP32_PARAMETERS
void requireMtgp32() {}

static MtgpParameters parameterSet(unsigned number) {
  const auto &given = mtgp32dc_params_fast_11213[number];
  MtgpParameters set{unsigned(given.pos), unsigned(given.sh1), unsigned(given.sh2), given.mask};
  std::ranges::copy(given.tbl, set.recursion);
  std::ranges::copy(given.tmp_tbl, set.tempering);
  return set;
}
#else
void requireMtgp32() { kit::unsupported("CURAND_RNG_PSEUDO_MTGP32, in a build of ptx2amd without cuRAND's headers,"); }

static MtgpParameters parameterSet(unsigned) { return {}; }
#endif

TwisterState seedMtgp32(Word64 seed, unsigned subsequence) {
  TwisterState state{.used = Mtgp32::batch, .parameters = parameterSet(subsequence)};
  unsigned hidden = state.parameters.recursion[4] ^ state.parameters.recursion[8] << 16,
           filler = hidden + (hidden >> 16);
  unsigned *words = state.words + Mtgp32::batch; // The first refill moves them down.
  std::fill_n(words, Mtgp32::length, (filler + (filler >> 8)) % 256 * 0x01010101);
  words[0] = unsigned(seed ^ seed >> 32) + subsequence + 1;
  words[1] = hidden;
  spread(words, Mtgp32::length);
  return state;
}

} // namespace ptx2amd::rng
