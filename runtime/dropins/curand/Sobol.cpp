// Sobol's sequences, with the polynomials and first direction numbers of Joe and Kuo (2008), which Boost has.
#include "Generator.h"
#include "kernels/Distributions.h"

#include <boost/random/detail/sobol_table.hpp>

#include <algorithm>
#include <bit>
#include <optional>
#include <sys/mman.h>
#include <unistd.h>

namespace ptx2amd::rng {
namespace {

using Table = boost::random::detail::qrng_tables::sobol;

constexpr unsigned knownDimensions = Table::max_dimension, nvidiasDimensions = 20000;

/// Bratley and Fox's recurrence. The vectors are binary fractions, so those of 32 bits are their upper halves.
void fillDirections(Word64 *vectors, unsigned dimension) {
  unsigned polynomial = dimension ? Table::polynomial(dimension - 1) : 0;
  int degree = dimension ? std::bit_width(polynomial) - 1 : 64;
  for (int i = 0; i < degree; ++i)
    vectors[i] = Word64(dimension ? Table::minit(dimension - 1, i) : 1) << (63 - i);
  for (int i = degree; i < 64; ++i) {
    vectors[i] = vectors[i - degree] >> degree;
    for (int back = 1; back <= degree; ++back)
      if (polynomial >> (degree - back) & 1)
        vectors[i] ^= vectors[i - back];
  }
}

const std::vector<Word64> &allDirections() {
  static const auto &all = *[] {
    auto *vectors = new std::vector<Word64>(knownDimensions * size_t(64));
    for (size_t dimension = 0; dimension < knownDimensions; ++dimension)
      fillDirections(&(*vectors)[dimension * 64], dimension);
    return vectors;
  }();
  return all;
}

/// Programs expect NVIDIA's number of dimensions. Reading one that we lack faults, and so gives no wrong number.
template <typename Word> Directions<Word> *publishDirections() {
  size_t page = getpagesize(), known = knownDimensions * sizeof(Directions<Word>),
         readable = blocksFor(known, page) * page;
  void *start =
      mmap(nullptr, page + nvidiasDimensions * sizeof(Directions<Word>), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start, readable, PROT_READ | PROT_WRITE))
    throw std::bad_alloc();
  auto *table = reinterpret_cast<Directions<Word> *>(static_cast<char *>(start) + readable - known);
  constexpr size_t bits = 8 * sizeof(Word);
  for (size_t i = 0; i < knownDimensions * bits; ++i)
    table[i / bits][i % bits] = allDirections()[i / bits * 64 + i % bits] >> (64 - bits);
  return table;
}

class SobolGenerator : public Generator {
public:
  SobolGenerator(Engine engine, Place place) : Generator(engine, place) {
    std::span bytes = std::as_bytes(std::span(allDirections()));
    if (place == Place::Device)
      deviceDirections.emplace(bytes.size()).write(bytes);
  }

  void setDimensions(unsigned count) override {
    if (count < 1 || count > nvidiasDimensions)
      invalid("num_dimensions is not between 1 and " + std::to_string(nvidiasDimensions));
    if (count > knownDimensions)
      unsupported("a Sobol sequence in more than " + std::to_string(knownDimensions) + " dimensions");
    dimensions = count;
  }

  void setOffset(Word64 value) override { offset = value; }

  void setOrdering(Ordering ordering) override {
    if (ordering != Ordering::Quasi)
      refuse(ordering);
  }

  void generate(const Request &request) override {
    if (request.count % dimensions)
      throw Failure{lengthNotMultiple, "the count is not a multiple of the number of dimensions"};
    Quasirandom job{request, allDirections().data(), offset, engine == Engine::Sobol32 ? 32 : 64};
    Word64 points = job.request.count /= dimensions;
    if (place == Place::Host) {
      for (unsigned dimension = 0; dimension < dimensions; ++dimension)
        quasirandom(job, dimension, 0);
    } else {
      // A thread's first point costs the most, so it should have several.
      Word64 threads = std::bit_ceil(std::clamp<Word64>(points / 16, blockThreads, 1 << 18));
      job.directions = deviceDirections->as<Word64>();
      job.strideBits = std::countr_zero(threads);
      kernels().launch("sobol", {blocksFor(threads, blockThreads), dimensions}, blockThreads, stream, &job);
    }
    offset += points;
  }

private:
  unsigned dimensions = 1;
  Word64 offset = 0;
  std::optional<DeviceMemory> deviceDirections;
};

} // namespace

std::shared_ptr<Generator> makeSobol(Engine engine, Place place) {
  return std::make_shared<SobolGenerator>(engine, place);
}

template <typename Word> void getDirections(Directions<Word> **vectors, int set) {
  constexpr int plain = sizeof(Word) == 4 ? 101 : 103, scrambled = plain + 1;
  if (set == scrambled)
    unsupported("a set of scrambled direction vectors");
  if (set != plain)
    invalid("there is no set " + std::to_string(set) + " of direction vectors of this width");
  static Directions<Word> *table = publishDirections<Word>();
  required(vectors, "vectors") = table;
  report("cuRAND has direction vectors for the first " + std::to_string(knownDimensions) +
             " dimensions; reading more is a fault",
         "note");
}
template void getDirections<unsigned>(Directions<unsigned> **, int);
template void getDirections<Word64>(Directions<Word64> **, int);

} // namespace ptx2amd::rng
