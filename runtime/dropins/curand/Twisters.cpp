// The generators MT19937 and MTGP32. The host seeds each subsequence when a call first reaches it.
#include "kernels/Twisters.h"
#include "Generator.h"
#include "TwisterSeeds.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace ptx2amd::rng {
namespace {

unsigned subsequencesOf(Engine engine, Ordering ordering) {
  return engine == Engine::Mt19937 ? 8192 : ordering == Ordering::Legacy ? 64 : 192;
}

class TwisterGenerator : public Generator {
public:
  TwisterGenerator(Engine engine, Place place) : Generator(engine, place) {
    // The default ordering has the most subsequences. A graph may copy from the host's states, so they never move.
    hostStates.reserve(subsequences());
    if (place == Place::Device)
      deviceStates.emplace(subsequences() * sizeof(TwisterState));
  }

  void setSeed(Word64 value) override {
    if (std::exchange(seed, value) != value)
      forget();
  }

  void setOffset(Word64) override { throw Failure{typeError, "a Mersenne Twister cannot skip to an offset"}; }

  void setOrdering(Ordering value) override {
    // NVIDIA leaves one ordering of each to the device.
    Ordering open = engine == Engine::Mt19937 ? Ordering::Best : Ordering::Dynamic;
    if (value == open ? place == Place::Host
                      : value != Ordering::Best && value != Ordering::Default && value != Ordering::Legacy)
      refuse(value);
    if (std::exchange(ordering, value) != value)
      forget();
  }

  void restart() override {
    forget();
    seedUpTo(subsequences());
  }

  void generate(const Request &request) override {
    engine == Engine::Mt19937 ? run<Mt19937>("mt19937", request) : run<Mtgp32>("mtgp32", request);
  }

private:
  unsigned subsequences() const { return subsequencesOf(engine, ordering); }

  void forget() {
    hostStates.clear();
    next = given = 0;
  }

  void seedUpTo(size_t count) {
    size_t first = hostStates.size();
    for (size_t i = first; i < count; ++i) {
      latest = engine == Engine::Mtgp32 ? seedMtgp32(seed, i) : i ? nextSubsequence(latest) : seedMt19937(seed);
      hostStates.push_back(latest);
    }
    if (deviceStates && first < count)
      driver::cuMemcpyHtoDAsync_v2(CUdeviceptr(deviceStates->as<TwisterState>() + first), &hostStates[first],
                                   (count - first) * sizeof latest, stream);
  }

  template <typename Twister> void run(const char *kernel, const Request &request) {
    Word64 end = given + request.count;
    unsigned blocks = std::min<long long>(blocksFor(end, Twister::perTurn), subsequences());
    seedUpTo(std::min(next + blocks, subsequences()));
    Twisting job{request, deviceStates ? deviceStates->as<TwisterState>() : hostStates.data(), subsequences(), next,
                 given};
    if (place == Place::Device)
      kernels().launch(kernel, {blocks}, Twister::threads, stream, &job);
    else
      for (unsigned block = 0; block < blocks; ++block)
        twist<Twister>(job, block, Alone());
    next = (next + end / Twister::perTurn) % subsequences();
    given = end % Twister::perTurn;
  }

  Word64 seed = 0;
  Ordering ordering = Ordering::Default;
  unsigned next = 0, given = 0;
  TwisterState latest{}; ///< As the last subsequence that has been seeded started.
  std::vector<TwisterState> hostStates;
  std::optional<DeviceMemory> deviceStates;
};

} // namespace

std::shared_ptr<Generator> makeTwister(Engine engine, Place place) {
  if (engine == Engine::Mtgp32)
    requireMtgp32();
  return std::make_shared<TwisterGenerator>(engine, place);
}

} // namespace ptx2amd::rng
