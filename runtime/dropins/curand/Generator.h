// A generator, on the device or on the host.
#pragma once

#include "kernels/Arguments.h"
#include "kit/Driver.h"
#include "kit/Handles.h"
#include "kit/Work.h"

#include <vector>

namespace ptx2amd::rng {

using namespace kit;

/// The kit's roles give the other statuses.
inline constexpr int typeError = 103, lengthNotMultiple = 105;

/// curandOrdering_t.
enum class Ordering : int { Best = 100, Default, Seeded, Legacy, Dynamic, Quasi = 201 };

enum class Place { Host, Device };

BuiltInKernels &kernels();

class DeviceMemory {
public:
  explicit DeviceMemory(size_t bytes);
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;
  ~DeviceMemory();

  template <typename T> T *as() const { return reinterpret_cast<T *>(address); }
  /// Returns when any stream can read it.
  void write(std::span<const std::byte> bytes) const;

private:
  CUdeviceptr address = 0;
  unsigned long long identity = 0;
};

class Generator {
public:
  Generator(Engine engine, Place place) : engine(engine), place(place) {}
  virtual ~Generator() = default;

  virtual void setSeed(Word64 seed);
  virtual void setDimensions(unsigned count);
  virtual void setOffset(Word64 offset) = 0;
  virtual void setOrdering(Ordering ordering) = 0;
  /// Makes the states anew, from the seed and the offset that has been reached.
  virtual void restart() {}
  virtual void generate(const Request &request) = 0;

  const Engine engine;
  const Place place;
  CUstream stream = nullptr;

protected:
  [[noreturn]] static void refuse(Ordering ordering);
};

std::shared_ptr<Generator> makePseudorandom(Engine engine, Place place);
std::shared_ptr<Generator> makeTwister(Engine engine, Place place);
std::shared_ptr<Generator> makeSobol(Engine engine, Place place);

using Generators = Handles<Generator, Generator *>;
inline Generator &at(Generator *generator) { return *Generators::get(generator); }

void createGenerator(Generator **generator, int type, Place place);
void generate(Generator &generator, const Request &request);

template <typename T>
void generate(Generator *generator, T *results, size_t count, Distribution distribution, double mean = 0,
              double deviation = 1) {
  generate(at(generator), {distribution, results, count, sizeof(T) == 8, mean, deviation});
}

struct DiscreteDistribution;

/// One dimension's direction vectors.
template <typename Word> using Directions = Word[8 * sizeof(Word)];
template <typename Word> void getDirections(Directions<Word> **vectors, int set);

} // namespace ptx2amd::rng

#include "curand/Calls.h"
