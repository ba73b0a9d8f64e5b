// Finds what a deadlocked wave waits for.
#include "Image.h"
#include "Report.h"
#include "ptx2amd/Base/ABI/Services.h"

#include <utility>

namespace ptx2amd::sim {
namespace {

/// Throws what the wave reads next, other than its own stack and the flag that a trap raises.
class PollFinder final : public Observer {
public:
  explicit PollFinder(const Launch &launch) : launch(launch) {
    for (const char *name : {abi::servicesSymbol, abi::stopSymbol})
      if (std::optional<Symbol> symbol = launch.kernel.image->findSymbol(name); symbol && symbol->size == 8)
        std::memcpy(&services, reinterpret_cast<const void *>(slot = symbol->address), sizeof services);
  }

  void beforeAccess(const Wave &wave, const Access &access, Space space, LaneMask lanes) override {
    unsigned lane = std::countr_zero(lanes);
    u64 address = u64(access.host[lane]);
    if (space == Space::Scratch || access.kind == Access::Kind::Store || access.scalar || address == slot ||
        address - services < sizeof(abi::Services))
      return;
    bool isLds = space == Space::Lds;
    if (!isLds && !access.coherent && !takesPlainLoads)
      return;
    throw Stop{Fault::Deadlock,
               "  the thread waits for a change " +
                   (isLds ? format("at offset %ld of shared memory", access.host[lane] - wave.block->lds.data())
                          : launch.memory.locate(address)),
               int(lane)};
  }

  bool takesPlainLoads = false;

private:
  const Launch &launch;
  u64 slot = 0, services = 0;
};

std::optional<Stop> findPoll(const Launch &launch, Wave &wave) {
  constexpr unsigned slices = 64;
  std::vector<std::unique_ptr<Observer>> others = std::exchange(wave.block->observers, {});
  auto &finder = static_cast<PollFinder &>(*wave.block->observers.emplace_back(std::make_unique<PollFinder>(launch)));
  wave.isObserved = wave.isWatchedClosely = true;
  std::optional<Stop> poll;
  try {
    for (unsigned slice = 0; slice < slices && wave.canRun(); ++slice) {
      finder.takesPlainLoads = slice >= slices / 2;
      wave.run();
    }
  } catch (const Stop &found) {
    poll = found;
  }
  wave.block->observers = std::move(others);
  return poll;
}

} // namespace

Stop explainDeadlock(const Launch &launch, Wave &wave) {
  Stop stop{Fault::Deadlock,
            "deadlock: the wave spins with no change to its registers or to memory, and no other can run"};
  if (std::optional<Stop> poll = findPoll(launch, wave)) {
    stop.lane = poll->lane;
    stop.related = poll->cause;
  }
  for (const Wave &other : wave.block->waves)
    if (&other != &wave && other.state == Wave::State::AtBarrier) {
      stop.related += format("%s  %s waits at a barrier%s", stop.related.empty() ? "" : "\n",
                             describeThread(launch, other, other.firstActiveLane()).c_str(),
                             describeInstruction(launch.kernel, other.current->address).c_str());
      break;
    }
  return stop;
}

} // namespace ptx2amd::sim
