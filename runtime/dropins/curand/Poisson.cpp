// The Poisson distribution: a square histogram or a quantile for a small mean, and else a rounded normal number.
#include "Generator.h"
#include "kit/Upload.h"

#include <cmath>
#include <numeric>
#include <optional>
#include <set>

namespace ptx2amd::rng {

/// What the device API's curand_discrete reads. It never follows the pointers to the host's copies.
struct DiscreteDistribution {
  struct Columns {
    const double *limits, *hostLimits;
    const unsigned *aliases, *hostAliases;
    unsigned isOnHost;
  };
  struct ShiftedColumns {
    const Columns *columns, *hostColumns;
    unsigned first, count, isOnHost;
  };
  enum class Method : int { Histogram = 5, RoundedNormal = 7 };

  const DiscreteDistribution *hostSelf;
  const ShiftedColumns *histogram, *hostHistogram;
  double deviation, mean;
  Method method;
  unsigned isOnHost;
};

namespace {

/// cuRAND's choice for each generator.
Distribution methodFor(double mean, Engine engine) {
  if (!(mean > 0 && mean <= 400000))
    invalid("lambda is not above 0 and at most 400000");
  if (engine == Engine::Mtgp32 || engine == Engine::Sobol32)
    return mean < (engine == Engine::Mtgp32 ? 32 : 10) ? Distribution::Histogram
           : mean <= 8000                              ? Distribution::Quantile
                                                       : Distribution::RoundedNormal;
  return mean >= 2000                ? Distribution::RoundedNormal
         : engine == Engine::Sobol64 ? Distribution::Quantile
                                     : Distribution::Histogram;
}

/// It has a column for each number whose probability does not underflow.
class HistogramImage {
public:
  HistogramImage(double mean, Distribution method) {
    std::vector<double> shares;
    for (unsigned k = 0;; ++k) {
      int sign = 0;
      if (double share = std::exp(k * std::log(mean) - mean - lgamma_r(k + 1, &sign)); share > 0)
        shares.push_back(share);
      else if (shares.empty())
        ++first;
      else
        break;
    }
    method == Distribution::Quantile ? accumulate(shares) : square(shares);
  }

  size_t bytes() const { return limits.size() * sizeof(double) + aliases.size() * sizeof(unsigned); }
  Histogram onHost() const { return {limits.data(), aliases.data(), first, unsigned(limits.size())}; }

  Histogram upload(void *to, CUstream stream) const {
    auto *deviceLimits = static_cast<double *>(to);
    auto *deviceAliases = reinterpret_cast<unsigned *>(deviceLimits + limits.size());
    kit::upload(kernels(), deviceLimits, std::as_bytes(std::span(limits)), stream);
    kit::upload(kernels(), deviceAliases, std::as_bytes(std::span(aliases)), stream);
    return {deviceLimits, deviceAliases, first, unsigned(limits.size())};
  }

private:
  void accumulate(const std::vector<double> &shares) {
    std::partial_sum(shares.begin(), shares.end(), std::back_inserter(limits));
    for (double &limit : limits)
      limit /= limits.back();
  }

  /// Fills each short column from a tall one. This order gives NVIDIA's numbers: round and round the short ones, each
  /// time from the last tall one.
  void square(std::vector<double> &shares) {
    double width = 1.0 / double(shares.size());
    std::set<unsigned> shortOnes;
    std::vector<unsigned> tallOnes;
    for (unsigned i = 0; i < shares.size(); ++i) {
      limits.push_back((i + 1) * width);
      aliases.push_back(i);
      if (shares[i] < width)
        shortOnes.insert(i);
      else
        tallOnes.push_back(i);
    }
    for (unsigned column = 0; !shortOnes.empty() && !tallOnes.empty();) {
      auto next = shortOnes.lower_bound(column);
      column = shortOnes.extract(next == shortOnes.end() ? shortOnes.begin() : next).value();
      unsigned donor = aliases[column] = tallOnes.back();
      limits[column] = column * width + shares[column];
      if ((shares[donor] -= width - shares[column]) < width) {
        shortOnes.insert(donor);
        tallOnes.pop_back();
      }
    }
  }

  unsigned first = 0;
  std::vector<double> limits;
  std::vector<unsigned> aliases;
};

/// A distribution's handle is its address on the device.
struct Distributions {
  std::mutex mutex;
  std::map<DiscreteDistribution *, std::unique_ptr<DeviceMemory>> memory;
};

} // namespace

void curandGeneratePoisson(Generator *handle, unsigned *results, size_t count, double lambda) {
  Generator &generator = at(handle);
  Distribution method = methodFor(lambda, generator.engine);
  if (method == Distribution::RoundedNormal)
    return generate(handle, results, count, method, lambda, std::sqrt(lambda));
  HistogramImage image(lambda, method);
  Request request{.distribution = method, .results = results, .count = count, .histogram = image.onHost()};
  std::optional<Scratch> table;
  if (generator.place == Place::Device)
    request.histogram = image.upload(table.emplace(image.bytes(), generator.stream).data(), generator.stream);
  generate(generator, request);
}

void curandCreatePoissonDistribution(double lambda, DiscreteDistribution **distribution) {
  if (!distribution)
    throw Failure{library.roles.invalidHandle, "discrete_distribution is null"};
  struct Head {
    DiscreteDistribution whole;
    DiscreteDistribution::ShiftedColumns shifted;
    DiscreteDistribution::Columns columns;
  } head{{.deviation = std::sqrt(lambda), .mean = lambda, .method = DiscreteDistribution::Method::RoundedNormal}};
  std::optional<HistogramImage> image;
  if (methodFor(lambda, Engine::Xorwow) == Distribution::Histogram)
    image.emplace(lambda, Distribution::Histogram);
  auto memory = std::make_unique<DeviceMemory>(sizeof head + (image ? image->bytes() : 0));
  Head *onDevice = memory->as<Head>();
  if (image) {
    Histogram histogram = image->upload(onDevice + 1, nullptr);
    head.whole.method = DiscreteDistribution::Method::Histogram;
    head.whole.histogram = &onDevice->shifted;
    head.shifted = {.columns = &onDevice->columns, .first = histogram.first, .count = histogram.columns};
    head.columns = {.limits = histogram.limits, .aliases = histogram.aliases};
  }
  memory->write(std::as_bytes(std::span(&head, 1)));
  auto &all = immortal<Distributions>();
  std::lock_guard guard(all.mutex);
  all.memory[ *distribution = &onDevice->whole] = std::move(memory);
}

void curandDestroyDistribution(DiscreteDistribution *distribution) {
  auto &all = immortal<Distributions>();
  std::lock_guard guard(all.mutex);
  if (!all.memory.erase(distribution))
    LockedTable::refuse(library.roles.invalidHandle);
}

} // namespace ptx2amd::rng
