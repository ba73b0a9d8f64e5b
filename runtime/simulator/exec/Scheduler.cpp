#include "Scheduler.h"

#include "HostThreads.h"
#include "Observer.h"
#include "Probes.h"
#include "Report.h"
#include "timing/Estimate.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <cstdio>
#include <thread>
#include <utility>

namespace ptx2amd::sim {
namespace {

using Clock = std::chrono::steady_clock;

constexpr unsigned longestWaveSlice = 1024; // Instructions.
constexpr unsigned longestLead = 64;        // In even order: how far ahead of the others a wave may access memory.
constexpr unsigned blockSlice = 1 << 16;
constexpr unsigned workBeforeThreads = 1 << 13; // A short launch is over before a thread could start.
constexpr unsigned settledRounds = 64; // A wave that has been at a barrier this long is not cycling through it.
constexpr std::chrono::milliseconds timeBetweenLooks{100}, timeBeforeNotice{10'000};

/// The caller may have set flush-to-zero or a rounding mode.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

void add(Statistics &total, const Statistics &part) {
  for (auto count :
       {&Statistics::waves, &Statistics::instructions, &Statistics::vectorInstructions, &Statistics::matrixInstructions,
        &Statistics::scalarLoads, &Statistics::globalAccesses, &Statistics::ldsAccesses, &Statistics::scratchAccesses})
    total.*count += part.*count;
}

/// What the workers of one launch share.
struct Run {
  const Launch &launch;
  std::atomic<u64> &epoch;
  std::vector<std::unique_ptr<Tool>> tools;
  std::atomic<u64> nextBlock = 0, resident = 0;
  std::atomic<bool> stopped = false;

  std::mutex mutex;
  DispatchResult result;
  unsigned workers = 1;
  // The workers that have found all their waves stuck, in which epoch, and since when.
  unsigned stuckWorkers = 0;
  u64 stuckEpoch = 0, confirmingEpoch = 0;
  Clock::time_point stuckSince;
  bool pollsGlobalMemory = false, pollsHostMemory = false;
  // When the host was last looked at, and when it last could have acted.
  Clock::time_point lastLook, hostIdleSince;
  bool gaveNotice = false;
};

class Worker {
public:
  Worker(Run &run, bool isFirst) : run(run), regions(run.launch.memory), processor{regions}, mayHire(isFirst) {}

  void work() {
    DefaultFloatEnvironment environment;
    try {
      while (!run.stopped && pass())
        hireIfWorthIt();
    } catch (const Stop &stop) {
      fail(stop);
    } catch (const std::bad_alloc &) {
      running = nullptr;
      fail({Fault::InvalidDispatch, "the host has no memory for another block"});
    }
    stuck.reset();
    regions.clear();
    blocks.clear();
    spare.reset();
    {
      std::lock_guard lock(run.mutex);
      add(run.result.statistics, processor.statistics);
      --run.workers;
    }
    for (std::thread &helper : helpers)
      helper.join();
  }

private:
  /// Gives each resident block a slice. Returns false when nothing is left to do.
  bool pass() {
    // Blocks that outlast a slice may be waiting for one that has not started.
    bool admitted = admit();
    if (blocks.empty())
      return false;
    std::rotate(blocks.begin(), blocks.begin() + blocks.back()->random.below(blocks.size()), blocks.end());
    for (auto &block : blocks) {
      regions.dropRemoved();
      runSlice(*block);
      if (!block->liveWaves) {
        spare = std::move(block);
        --run.resident;
      }
    }
    std::erase(blocks, nullptr);
    u64 epoch = run.epoch;
    running = admitted ? nullptr : findStuckWave(epoch);
    checkForDeadlock(epoch);
    return true;
  }

  bool admit() {
    if (run.nextBlock >= run.launch.blockCount())
      return false;
    bool hasRoom = run.resident++ < residentBlocks || run.launch.dispatch.cooperative || blocks.empty();
    u64 index = hasRoom ? run.nextBlock++ : ~u64(0);
    if (index >= run.launch.blockCount()) {
      --run.resident;
      return false;
    }
    running = nullptr;
    Block &block = *blocks.emplace_back(spare ? std::move(spare) : std::make_unique<Block>());
    run.launch.start(block, index, processor);
    for (size_t i = block.observers.size(); i < run.tools.size(); ++i)
      block.observers.push_back(run.tools[i]->observe());
    for (auto &observer : block.observers)
      observer->afterStart(block);
    bool isWatchedClosely = std::ranges::any_of(run.tools, &Tool::watchesClosely);
    for (Wave &wave : block.waves) {
      wave.isObserved = !run.tools.empty();
      wave.isWatchedClosely = isWatchedClosely;
    }
    return true;
  }

  void runSlice(Block &block) {
    u64 end = processor.statistics.instructions + blockSlice;
    bool busy = true, progress = false;
    while (busy && block.liveWaves && processor.statistics.instructions < end)
      busy = runRound(block, progress);
    if (progress)
      ++run.epoch;
  }

  /// Gives a turn to each wave that can run. Returns false if they all seem to be waiting.
  bool runRound(Block &block, bool &progress) {
    std::array<Wave *, 32> order;
    unsigned count = 0, waiting = 0;
    u64 earliest = ~u64(0);
    for (Wave &wave : block.waves) {
      if (wave.state == Wave::State::AtBarrier) {
        order[order.size() - ++waiting] = running = &wave;
      } else if (wave.canRun()) {
        order[count++] = &wave;
        earliest = std::min(earliest, wave.waits.time());
        if (unkind)
          std::swap(order[count - 1], order[block.random.below(count)]);
      }
    }
    if (!count)
      stop(Fault::Deadlock, "deadlock: every wave of the block waits at a barrier that not all of them signalled");

    u64 turnEnd = unkind || count == 1 ? ~u64(0) : earliest + longestLead;
    bool busy = false, sliceEnded = false;
    for (Wave *wave : std::span(order).first(count)) {
      if (wave->waits.time() < turnEnd)
        sliceEnded |= takeTurn(*wave, turnEnd, progress);
      busy |= !wave->seemsToWait;
    }
    if (sliceEnded)
      for (Wave *wave : std::span(order).last(waiting))
        ++wave->roundsAtBarrier;
    return busy;
  }

  /// Returns false if the wave has only paused within its slice.
  bool takeTurn(Wave &wave, u64 turnEnd, bool &progress) {
    running = &wave;
    if (wave.state != Wave::State::Running)
      wave.sliceEnd = wave.waits.issued + (unkind ? wave.block->random.below(longestWaveSlice) : longestWaveSlice);
    runWave(wave, turnEnd);
    progress |= std::exchange(wave.madeProgress, false);
    if (wave.state == Wave::State::Running)
      return false;
    u64 epoch = run.epoch.load(std::memory_order_relaxed);
    if (!progress)
      wave.spin.observe(wave, epoch);
    wave.seemsToWait = std::exchange(wave.polls, false) || (!progress && wave.spin.isStuck(epoch));
    return true;
  }

  void runWave(Wave &wave, u64 turnEnd) try { wave.run(turnEnd); } catch (const Aborted &) {
    std::string place = describeStop({}, run.launch, &wave);
    if (std::lock_guard lock(run.mutex); run.result.abortPlace.empty())
      run.result.abortPlace = place;
    else
      return;
    for (auto &tool : run.tools)
      tool->afterFault("a trap or a failed assertion" + place, &wave, -1);
  }

  /// A wave that spins, if no wave of this worker can make progress.
  Wave *findStuckWave(u64 epoch) const {
    Wave *spinning = nullptr;
    for (const auto &block : blocks)
      for (Wave &wave : block->waves) {
        if (wave.state == Wave::State::Ended)
          continue;
        if (wave.spin.isStuck(epoch))
          spinning = spinning ? spinning : &wave;
        else if (wave.state != Wave::State::AtBarrier || wave.roundsAtBarrier < settledRounds)
          return nullptr;
      }
    return spinning;
  }

  /// `running` is the wave that findStuckWave gave.
  void checkForDeadlock(u64 epoch) {
    u64 accesses = processor.statistics.globalAccesses + processor.statistics.scalarLoads;
    bool touchedGlobalMemory = std::exchange(accessesSeen, accesses) != accesses;
    bool touchedHostMemory = std::exchange(processor.touchedHostMemory, false);
    if (!running)
      return stuck.reset();
    if (!stuck)
      stuck.emplace();
    if (waitedLongEnough(epoch, touchedGlobalMemory, touchedHostMemory)) {
      Stop deadlock = explainDeadlock(run.launch, *running);
      deadlock.cause += run.nextBlock < run.launch.blockCount() ? " (later blocks cannot start until one ends)" : "";
      throw Stop(deadlock);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }

  /// The host, or a kernel that is launched later, can still end a spin. It gets some time to.
  bool waitedLongEnough(u64 epoch, bool touchedGlobalMemory, bool touchedHostMemory) {
    std::lock_guard lock(run.mutex);
    if (epoch < run.stuckEpoch)
      return false;
    if (epoch > run.stuckEpoch) {
      run.stuckEpoch = epoch;
      run.stuckWorkers = 0;
      run.stuckSince = run.hostIdleSince = run.lastLook = Clock::now();
      run.pollsGlobalMemory = run.pollsHostMemory = false;
    }
    run.stuckWorkers += std::exchange(reportedEpoch, epoch) != epoch;
    run.pollsGlobalMemory |= touchedGlobalMemory;
    run.pollsHostMemory |= touchedHostMemory;
    if (run.stuckWorkers < run.workers)
      return false;
    if (epoch == run.confirmingEpoch)
      return true;
    if (run.pollsGlobalMemory && !settings().patience)
      lookAtHost();
    // The host's writes do not show in the epoch, so the proof is made once more at the end.
    std::chrono::duration<double> patience(settings().patience.value_or(run.pollsHostMemory ? 10 : 2));
    if (Clock::now() - run.hostIdleSince >= patience)
      run.confirmingEpoch = ++run.epoch;
    return false;
  }

  void lookAtHost() {
    Clock::time_point now = Clock::now();
    if (now - run.lastLook < timeBetweenLooks)
      return;
    run.lastLook = now;
    if (!hostMayAct())
      return;
    run.hostIdleSince = now;
    if (now - run.stuckSince < timeBeforeNotice || std::exchange(run.gaveNotice, true))
      return;
    Stop notice{.cause = "a kernel spins, and only the host can end that; PTX2AMD_SIM_PATIENCE limits the wait"};
    std::fprintf(stderr, "ptx2amd: note: %s\n", describeStop(notice, run.launch, running).c_str());
  }

  void hireIfWorthIt() {
    if (!mayHire || processor.statistics.instructions < workBeforeThreads)
      return;
    mayHire = false;
    u64 waiting = run.launch.blockCount() - std::min<u64>(run.nextBlock, run.launch.blockCount());
    std::lock_guard lock(run.mutex);
    try {
      for (; helpers.size() < std::min<u64>(settings().threads - 1, waiting); ++run.workers)
        helpers.emplace_back([&shared = run] { Worker(shared, /*isFirst=*/false).work(); });
    } catch (const std::system_error &) {
      // The threads that did start do all the work.
    }
  }

  void fail(const Stop &stop) {
    if (run.stopped.exchange(true))
      return;
    std::string message = describeStop(stop, run.launch, running);
    for (auto &tool : run.tools)
      tool->afterFault(message, running, stop.lane);
    std::lock_guard lock(run.mutex);
    run.result.fault = stop.fault;
    run.result.message = std::move(message);
  }

  Run &run;
  RegionCache regions;
  Processor processor;
  std::vector<std::unique_ptr<Block>> blocks;
  std::unique_ptr<Block> spare;
  Wave *running = nullptr;
  u64 reportedEpoch = 0, accessesSeen = 0;
  std::optional<StuckThread> stuck;
  const bool unkind = settings().unkindOrder;
  bool mayHire;
  std::vector<std::thread> helpers;
};

} // namespace

DispatchResult run(const Launch &launch, std::atomic<u64> &epoch) {
  Estimate estimate;
  Run shared{launch, epoch};
  if (settings().debugger)
    shared.tools.push_back(createDebugger(launch));
  if (settings().weakMemory)
    shared.tools.push_back(createWeakMemory(launch));
  if (settings().check)
    shared.tools.push_back(createChecker(launch, settings().debugger ? shared.tools.front().get() : nullptr));
  if (settings().timing)
    shared.tools.push_back(createTimer(launch, estimate));
  if (!settings().lineProfile.empty())
    shared.tools.push_back(createProfiler(launch, estimate));
  Worker(shared, /*isFirst=*/true).work();
  for (auto &tool : shared.tools) {
    tool->finish();
    if (std::optional<Stop> verdict = tool->verdict(); verdict && shared.result.fault == Fault::None)
      std::tie(shared.result.fault, shared.result.message) = std::pair(verdict->fault, verdict->cause);
  }
  shared.result.cycles = estimate.cycles;
  shared.result.bound = estimate.bound();
  return std::move(shared.result);
}

} // namespace ptx2amd::sim
