// From a generator's bits to the results of a request.
#pragma once

#include "Engines.h"
#include "Quantile.h"

namespace ptx2amd::rng {

/// gcc compiles these headers for the host, and lacks clang's built-in function.
template <typename T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }

template <typename T> DEVICE T scaled(const Request &request, T normal) {
  T value = normal * T(request.deviation) + T(request.mean);
  return request.distribution == Distribution::LogNormal ? elementary::exp(value) : value;
}

/// Box and Muller's pair of normal numbers.
template <typename T, typename Source> DEVICE elementary::Point<T> normalPair(Source &source) {
  T radius = elementary::sqrt(-2 * elementary::log(source.template uniform<T>()));
  elementary::Point<T> point = elementary::turned(source.template uniform<T>());
  return {radius * point.sine, radius * point.cosine};
}

DEVICE unsigned lookUp(const Histogram &histogram, double uniform) {
  unsigned column = lesser(unsigned(uniform * histogram.columns), histogram.columns - 1);
  return histogram.first + (uniform < histogram.limits[column] ? column : histogram.aliases[column]);
}

DEVICE unsigned rounded(const Request &request, float normal) {
  return unsigned(__builtin_floor(request.deviation * normal + request.mean + 0.5));
}

/// Makes the results of one turn, and passes each to `write` with its place in the turn.
template <typename T, typename Source, typename Write>
DEVICE void takeTurn(const Request &request, Source &source, Write write) {
  auto each = [&](auto make) __attribute__((always_inline)) {
#pragma unroll
    for (unsigned i = 0; i < Source::perTurn; ++i)
      write(i, make());
  };
  if (request.distribution == Distribution::Uniform)
    return each([&] { return source.template uniform<T>(); });
  if constexpr (sizeof(T) == 4) {
    if (request.distribution == Distribution::Bits)
      return each([&] { return source.bits(); });
    if (request.distribution == Distribution::Histogram)
      return each([&] { return lookUp(request.histogram, source.coarseUniform()); });
    if (request.distribution == Distribution::RoundedNormal && source.state.hasSpare) {
      source.state.hasSpare = false;
      return write(0, rounded(request, source.state.spare));
    }
  }
#pragma unroll
  for (unsigned i = 0; i < Source::perTurn; i += 2) {
    auto [first, second] = normalPair<T>(source);
    if (sizeof(T) == 8 || isNormal(request.distribution)) {
      write(i, scaled(request, first));
      write(i + 1, scaled(request, second));
    } else if (write(i, rounded(request, first)); Source::perTurn > 1) {
      write(i + 1, rounded(request, second));
    } else {
      source.state.spare = second;
      source.state.hasSpare = true;
    }
  }
}

/// The turns of one subsequence, of which the first is turn `first` of the call.
template <typename Source, typename T> DEVICE void takeTurns(const Pseudorandom &job, unsigned first) {
  const Request &request = job.request;
  Word64 end = job.given + request.count, start = Word64(first) * job.width;
  if (start >= end)
    return;
  unsigned subsequence = job.next + first - (job.next + first < job.subsequences ? 0 : job.subsequences);
  State state = job.states[subsequence];
#pragma unroll 1
  for (; start < end; start += job.subsequences * job.width) {
    Source source(state, job.seed, subsequence);
    takeTurn<T>(request, source, [&]<typename Result>(unsigned i, Result result) __attribute__((always_inline)) {
      if (Word64 at = start + i - job.given; at < request.count)
        static_cast<Result *>(request.results)[at] = result;
    });
    // The next call takes an unfinished turn again.
    if (start + job.width <= end)
      state = source.state;
  }
  job.states[subsequence] = state;
}

/// `bits` is a binary fraction. A generator of 32 bits leaves the low half zero.
template <typename T> DEVICE T quasiUniform(Word64 bits, int width) {
  if constexpr (sizeof(T) == 4)
    return unitFloat(bits >> 32);
  else
    return width == 32 ? unitDouble(bits >> 32) : unitDoubleOf53(bits >> 11);
}

template <typename T> DEVICE T quasiNormal(Word64 bits, int width) {
  bool isUpper = bits >> 32 > 1u << 31 || (sizeof(T) == 8 && bits > 1ull << 63);
  bits = isUpper ? ~bits : bits;
  double below = sizeof(T) == 8 && width == 32 ? centredDouble(bits >> 32) : quasiUniform<T>(bits, width);
  T quantile = T(normalQuantile(below));
  return isUpper ? -quantile : quantile;
}

DEVICE unsigned quantileIn(const Histogram &table, double uniform) {
  unsigned low = 0;
#pragma unroll 1
  for (unsigned high = table.columns - 1; low < high;)
    if (unsigned middle = (low + high) / 2; table.limits[middle] < uniform)
      low = middle + 1;
    else
      high = middle;
  return table.first + low;
}

/// Makes a result from a single fraction, by the inverse of its distribution.
template <typename T, typename Bits>
DEVICE void storeInverse(const Request &request, Word64 at, Word64 bits, int width) {
  Distribution kind = request.distribution;
  auto *integers = static_cast<Bits *>(request.results);
  if (kind == Distribution::Bits)
    integers[at] = bits >> (64 - 8 * sizeof(Bits));
  else if (kind == Distribution::Uniform)
    static_cast<T *>(request.results)[at] = quasiUniform<T>(bits, width);
  else if (sizeof(T) == 4 && kind == Distribution::Histogram)
    integers[at] = lookUp(request.histogram, quasiUniform<double>(bits, width));
  else if (sizeof(T) == 4 && kind == Distribution::Quantile)
    integers[at] = quantileIn(request.histogram, quasiUniform<double>(bits, width));
  else if (T normal = quasiNormal<T>(bits, width); sizeof(T) == 8 || isNormal(kind))
    static_cast<T *>(request.results)[at] = scaled(request, normal);
  else
    integers[at] = rounded(request, normal);
}

/// Sobol's points in Gray code order (Antonov and Saleev, 1979), from point `first` of the call.
template <typename T, typename Bits> DEVICE void takePoints(const Quasirandom &job, unsigned dimension, Word64 first) {
  const Request &request = job.request;
  const Word64 *directions = job.directions + dimension * 64;
  Word64 stride = 1ull << job.strideBits, top = 1ull << (job.bits - 1),
         point = (job.firstPoint + first) & (2 * top - 1);
  Word64 bits = 0;
#pragma unroll 1
  for (Word64 gray = point ^ point >> 1; gray; gray &= gray - 1)
    bits ^= directions[__builtin_ctzll(gray)];
#pragma unroll 1
  for (Word64 i = first; i < request.count; i += stride, point += stride) {
    storeInverse<T, Bits>(request, dimension * request.count + i, bits, job.bits);
    // A step of a power of two changes two bits of the Gray code.
    bits ^= directions[__builtin_ctzll(~(point | (stride - 1)) | top)] ^
            (job.strideBits ? directions[job.strideBits - 1] : 0);
  }
}

template <typename Source> DEVICE void pseudorandom(const Pseudorandom &job, unsigned thread) {
  job.request.isWide ? takeTurns<Source, double>(job, thread) : takeTurns<Source, float>(job, thread);
}

DEVICE void quasirandom(const Quasirandom &job, unsigned dimension, unsigned thread) {
  job.request.isWide ? takePoints<double, Word64>(job, dimension, thread)
                     : takePoints<float, unsigned>(job, dimension, thread);
}

} // namespace ptx2amd::rng
