// The tool behind PTX2AMD_SIM_TIMING. It traces each block as it runs, and gives the trace to the model when it ends.
#include "Coalescing.h"
#include "Model.h"
#include "exec/Launch.h"
#include "exec/Report.h"

#include <llvm/ADT/STLExtras.h>

#include <cstdio>
#include <utility>

namespace ptx2amd::sim {
namespace {

/// For the blocks that the model has yet to take.
constexpr u64 mostTraceBytes = u64(1) << 30;

class Timer final : public Tool {
public:
  Timer(const Launch &launch, Estimate &estimate) : launch(launch), estimate(estimate), model(launch, estimate) {}

  std::unique_ptr<Observer> observe() override;
  bool watchesClosely() const override { return false; }

  void add(u64 number, BlockRecord trace, u64 bytes) {
    estimate.byInstruction.resize(launch.kernel.decodedCount());
    waiting.try_emplace(number, std::move(trace), bytes);
    for (; !waiting.empty() && waiting.begin()->first == added; ++added) {
      auto [next, size] = std::move(waiting.extract(waiting.begin()).mapped());
      model.add(std::move(next));
      traceBytes -= size;
    }
  }

  void finish() override {
    if (isOverLimit())
      std::fprintf(stderr, "ptx2amd: warning: %s is not timed: its trace passed %lu MiB; give each block less work\n",
                   shortName(launch.kernel.name).c_str(), mostTraceBytes >> 20);
    if (added == launch.blockCount())
      model.finish();
    else
      estimate = {};
  }

  bool isOverLimit() const { return traceBytes > mostTraceBytes; }

  /// Lays the regions out in the order of their first use, because the host's addresses differ from run to run.
  /// Returns what to add to the number of one of the region's lines.
  u64 shiftOf(const Region &region, unsigned lineBytes) {
    auto [entry, isNew] = shifts.try_emplace(region.base, nextLine - region.base / lineBytes);
    if (isNew)
      nextLine += region.size / lineBytes + 2;
    return entry->second;
  }

  const Launch &launch;
  Estimate &estimate;
  u64 traceBytes = 0;

private:
  Model model;
  std::map<u64, std::pair<BlockRecord, u64>> waiting;
  std::unordered_map<u64, u64> shifts;
  u64 added = 0, nextLine = 0;
};

class Recorder final : public Observer {
public:
  explicit Recorder(Timer &timer)
      : timer(timer), arch(*timer.launch.kernel.context.arch), lineBytes(arch.cacheLineBytes()),
        cacheWidth(Machine::of(arch).pipeline.firstCacheWidth) {}

  void afterStart(const Block &block) override {
    const auto &grid = timer.launch.dispatch.grid;
    number = (u64(block.id[2]) * grid[1] + block.id[1]) * grid[0] + block.id[0];
    trace.assign(liveWaves = block.waves.size(), {});
    branches.assign(liveWaves, nullptr);
    bytes = 0;
  }

  void beforeInstruction(const Wave &wave) override {
    const Cost *cost = wave.current->cost.get();
    traffic = nullptr;
    if (!cost || timer.isOverLimit()) // An instruction with no cost stops the run.
      return;
    WaveRecord &own = trace[wave.index];
    if (const Instruction *branch = std::exchange(branches[wave.index], nullptr)) {
      own.jumped.push_back(wave.current != branch->next);
      if (own.jumped.back())
        append(own.targets, wave.current);
    }
    if (cost->kind == Cost::Kind::Jump)
      branches[wave.index] = wave.current;
    else if (cost->hasTraffic())
      traffic = &append(own.traffic, {});
    else if (cost->kind == Cost::Kind::End && !--liveWaves)
      timer.add(number, std::move(trace), bytes);
  }

  void beforeAccess(const Wave &wave, const Access &access, Space space, LaneMask lanes) override {
    if (!traffic)
      return;
    unsigned repeats = access.kind == Access::Kind::Atomic ? mostRepeats(access, lanes) : 1;
    if (space == Space::Lds) {
      traffic->ldsCycles += BankUse::of(wave, access, lanes).cycles() + repeats - 1;
      return;
    }
    std::vector<u32> &lines = trace[wave.index].lines;
    std::span<u64> touched =
        space == Space::Global ? globalLines(wave, access, lanes) : scratchLines(wave, access, lanes);
    touched = touched.first(std::min<size_t>(touched.size(), UINT8_MAX - traffic->lines));
    for (u64 line : touched)
      append(lines, u32(line));
    traffic->lines += touched.size();
    traffic->repeats = repeats;
    unsigned cycles = std::max<unsigned>(touched.size(), wave.lanes * std::max(access.bytes, 4u) / cacheWidth);
    if (space == Space::Global && arch.generation == 9)
      cycles = std::max(cycles, quadCycles(access, lanes));
    traffic->cacheCycles = std::min<unsigned>(traffic->cacheCycles + cycles, UINT8_MAX);
  }

  void beforePlainLdsAccess(const Wave &wave, LdsPlaces places, unsigned laneBytes, LaneMask lanes) override {
    if (traffic)
      traffic->ldsCycles += BankUse::of(wave, places, laneBytes, lanes).cycles();
  }

  void afterCacheEvent(const Wave &, CacheEvent event) override {
    if (traffic && event == CacheEvent::InvalidateInner)
      traffic->invalidates = 1;
  }

private:
  template <class T> T &append(std::vector<T> &list, T value) {
    bytes += sizeof(T);
    timer.traceBytes += sizeof(T);
    return list.emplace_back(value);
  }

  std::span<u64> globalLines(const Wave &wave, const Access &access, LaneMask lanes) {
    std::span<u64> lines = unitsTouched(access, lanes, lineBytes, units);
    // Most accesses stay in one region.
    const Region *region = wave.processor->regions.find(u64(access.host[std::countr_zero(lanes)]));
    if (lines.front() >= region->base / lineBytes && lines.back() <= (region->base + region->size) / lineBytes) {
      for (u64 shift = timer.shiftOf(*region, lineBytes); u64 &line : lines)
        line = (line + shift) % scratchLine;
      return lines;
    }
    units.clear();
    forEachLane(lanes, [&](unsigned lane) {
      u64 address = u64(access.host[lane]);
      addOnce((address / lineBytes + timer.shiftOf(*wave.processor->regions.find(address), lineBytes)) % scratchLine);
    });
    return units;
  }

  /// Scratch holds the same word of all the lanes side by side.
  std::span<u64> scratchLines(const Wave &wave, const Access &access, LaneMask lanes) {
    unsigned lanesPerLine = lineBytes / 4, linesPerWord = wave.lanes / lanesPerLine;
    units.clear();
    u64 latest = ~u64(0);
    forEachLane(lanes, [&](unsigned lane) {
      u64 word = (access.host[lane] - wave.scratch - u64(lane) * wave.scratchBytes) / 4;
      u64 line = scratchLine + word * linesPerWord + (lane >> std::countr_zero(lanesPerLine));
      if (std::exchange(latest, line) != line)
        for (unsigned part = 0; part * 4 < access.bytes; ++part)
          addOnce(line + part * linesPerWord);
    });
    return units;
  }

  void addOnce(u64 line) {
    if (!llvm::is_contained(units, line))
      units.push_back(line);
  }

  /// gfx9 takes four lanes a cycle, and a cycle more for each further 64 bytes that they reach into. It takes sixteen
  /// if each four have one word, or neighbouring words.
  unsigned quadCycles(const Access &access, LaneMask lanes) const {
    unsigned cycles = 0;
    bool isPacked = access.bytes <= 4;
    for (unsigned first = 0; first < maxLanes; first += 4) {
      u64 low = ~u64(0), high = 0, latest = ~u64(0);
      forEachLane(lanes & LaneMask(15) << first, [&](unsigned lane) {
        u64 address = u64(access.host[lane]);
        low = std::min(low, address);
        high = std::max(high, address);
        cycles += std::exchange(latest, address / 64) != address / 64;
      });
      isPacked &= high < low || high - low < 16;
    }
    return isPacked ? 0 : cycles;
  }

  Timer &timer;
  const Arch &arch;
  const unsigned lineBytes, cacheWidth;
  u64 number = 0, bytes = 0;
  unsigned liveWaves = 0;
  BlockRecord trace;
  std::vector<const Instruction *> branches; // For each wave, the one that it has just run.
  Traffic *traffic = nullptr;                // Of the instruction that is running.
  std::vector<u64> units;
};

std::unique_ptr<Observer> Timer::observe() { return std::make_unique<Recorder>(*this); }

} // namespace

std::unique_ptr<Tool> createTimer(const Launch &launch, Estimate &estimate) {
  return std::make_unique<Timer>(launch, estimate);
}

} // namespace ptx2amd::sim
