#include "ComputeUnit.h"

#include <utility>

namespace ptx2amd::sim {
namespace {

using Kind = Cost::Kind;

constexpr unsigned scalarCacheBytes = 16 << 10, instructionLineBytes = 128, vectorCounterLimit = 63;

constexpr u32 bitOf(Cost::Resource resource) { return 1u << resource & ~(1u << Cost::Nothing); }

/// The accesses that one counter has counted. They end in order.
struct Outstanding {
  struct Entry {
    u64 doneAt;
    const Cost *cause;
  };

  u64 count = 0, lastDoneAt = 0;
  std::array<Entry, 64> entries;

  void add(u64 doneAt, const Cost *cause) {
    lastDoneAt = std::max(lastDoneAt, doneAt);
    entries[count++ % entries.size()] = {lastDoneAt, cause};
  }
};

} // namespace

struct ComputeUnit::Resident {
  struct Result {
    u64 forVectorUnit = 0, forOthers = 0;
  };

  u64 readyAt = 0; // Never, while it is at a barrier.
  Cost::Resource port = Cost::Nothing, pipe = Cost::Nothing;
  const Instruction *instruction = nullptr;
  const Cost *cost = nullptr; // The instruction's.
  Group *group = nullptr;
  unsigned simd = 0, slot = 0;
  u64 fetchedLine = 0, arrivedAt = 0, awaitedBarrier = 0;
  u64 scalarResults = 0, vectorResults = 0, maskResults = 0; // When every unit can see all of them.
  u64 unfinished = 0; // A filter that passes every register whose result may be to come.
  WaveRecord trace;
  size_t traffic = 0, lines = 0, branches = 0, targets = 0; // How much of the trace it has used.
  std::vector<Result> results;
  std::array<Outstanding, Cost::CounterCount> counters;
};

struct ComputeUnit::Group {
  std::vector<Resident> waves;
  unsigned live = 0, signalled = 0;
  u64 barriers = 0, releasedAt = 0;
};

ComputeUnit::ComputeUnit(Chip &chip, unsigned number)
    : chip(chip), pipeline(chip.machine.pipeline), number(number),
      scalarCache{Cache(scalarCacheBytes / chip.lineBytes), pipeline.scalarCacheLatency},
      instructionCache(pipeline.instructionCacheBytes / instructionLineBytes) {
  const MemoryLevel &first = chip.machine.levels.front();
  while (halves.size() < pipeline.halves)
    halves.push_back({{Cache(first.bytes / chip.lineBytes), first.latency}});
}

ComputeUnit::~ComputeUnit() = default;

bool ComputeUnit::admit(BlockRecord &block) {
  if (groups.size() >= chip.blocksPerUnit)
    return false;
  unsigned span = chip.confinesBlocks ? simdCount / pipeline.halves : simdCount;
  auto wavesFrom = [&](unsigned first) {
    size_t waves = 0;
    for (const Simd &simd : std::span(simds).subspan(first, span))
      waves += simd.waves.size();
    return waves;
  };
  unsigned first = wavesFrom(0) <= wavesFrom(simdCount - span) ? 0 : simdCount - span;
  if (!groups.empty() && wavesFrom(first) + block.size() > span * chip.wavesPerSimd)
    return false;

  Group &group = groups.emplace_back();
  group.waves.resize(group.live = block.size());
  for (unsigned index = 0; Resident &wave : group.waves) {
    wave.simd = first + nextSimd++ % span;
    for (unsigned other = first; other < first + span; ++other)
      if (simds[other].waves.size() < simds[wave.simd].waves.size())
        wave.simd = other;
    Simd &simd = simds[wave.simd];
    wave.slot = std::countr_one(simd.usedSlots);
    simd.usedSlots |= 1u << wave.slot;
    simd.waves.push_back(&wave);
    wave.group = &group;
    wave.trace = std::move(block[index]);
    wave.results.resize(chip.registers);
    wave.instruction = chip.entry;
    wave.readyAt = now + pipeline.blockStart + index++;
    prepare(wave);
    enqueue(simd, simd.waves.size() - 1);
    simd.nextEvent = std::min(simd.nextEvent, wave.readyAt);
    chip.estimate.wavesPerSimd = std::max<unsigned>(chip.estimate.wavesPerSimd, simd.waves.size());
  }
  return true;
}

u64 ComputeUnit::nextEvent() const { return std::ranges::min_element(simds, {}, &Simd::nextEvent)->nextEvent; }

bool ComputeUnit::runUntil(u64 end) {
  while ((now = std::max(now, std::min(nextEvent(), end))) < end)
    for (Simd &simd : simds)
      if (simd.nextEvent <= now && step(simd))
        return true;
  return false;
}

/// Issues what can issue now. Returns true if a wave ended.
bool ComputeUnit::step(Simd &simd) {
  simd.nextEvent = never;
  IssueQueue::First first = simd.queue.first(now);
  while (first.wait == IssueQueue::noWait) {
    unsigned place = first.place;
    Resident &wave = *simd.waves[place];
    const Cost &cost = *wave.cost;
    if (cost.kind == Kind::End) {
      simd.nextEvent = now;
      retire(simd, wave);
      return true;
    }
    issue(simd, wave);
    if (cost.pipe != Cost::Nothing)
      simd.queue.after(place, now, bitOf(cost.pipe), cost.pipeCycles);
    first = simd.queue.after(place, now, bitOf(cost.port), cost.portCycles);
    simd.nextEvent = std::min(simd.nextEvent, enqueue(simd, place));
  }
  if (first.wait != IssueQueue::endlessWait)
    simd.nextEvent = std::min(simd.nextEvent, now + first.wait);
  return false;
}

/// Returns when the wave can issue.
inline u64 ComputeUnit::enqueue(Simd &simd, unsigned place) {
  const Resident &wave = *simd.waves[place];
  u64 start = std::max({wave.readyAt, simd.freeAt[wave.port], simd.freeAt[wave.pipe]});
  if (start == never)
    simd.queue.clear(place);
  else
    simd.queue.set(place, start, bitOf(wave.port) | bitOf(wave.pipe));
  return start;
}

inline void ComputeUnit::spend(Resident &wave, u64 until, Activity activity, const Cost &cause) {
  until = std::max(until, wave.readyAt); // The host could not predict a branch here.
  chip.estimate.byInstruction[cause.index][size_t(activity)] += until - std::exchange(wave.readyAt, until);
}

SIM_INLINE void ComputeUnit::issue(Simd &simd, Resident &wave) {
  const Instruction &instruction = *wave.instruction;
  const Cost &cost = *wave.cost;
  spend(wave, now, cost.pipe == Cost::Matrix ? Activity::Matrix : Activity::Issue, cost);
  spend(wave, now + cost.issueCycles, Activity::Issuing, cost);
  for (auto [resource, cycles] : {std::pair(cost.port, cost.portCycles), std::pair(cost.pipe, cost.pipeCycles)})
    if (resource != Cost::Nothing) {
      simd.freeAt[resource] = now + cycles;
      simd.busy[resource] += cycles;
    }
  if (cost.kind == Kind::Barrier)
    return arrive(wave, cost);
  if (cost.kind == Kind::Jump)
    return jump(wave);
  if (cost.hasTraffic())
    access(wave, cost);
  else
    writeResults(wave, cost);
  wave.instruction = instruction.next;
  prepare(wave);
}

/// Goes on to the next instruction that needs the SIMD, and finds when the wave could issue it.
void ComputeUnit::prepare(Resident &wave) {
  for (;; wave.instruction = wave.instruction->next) {
    const Cost &cost = *wave.instruction->cost;
    u32 line = u32(wave.instruction->address - chip.entry->address) / instructionLineBytes + 1;
    if (std::exchange(wave.fetchedLine, line) != line)
      fetch(wave, line);
    if (cost.isFree)
      continue;
    if (cost.kind == Kind::Local)
      spend(wave, wave.readyAt + cost.issueCycles, Activity::Issuing, cost);
    awaitOperands(wave, cost);
    if (cost.kind != Kind::Local) {
      wave.cost = &cost;
      wave.port = cost.port;
      wave.pipe = cost.pipe;
      __builtin_prefetch(wave.trace.traffic.data() + wave.traffic);
      return;
    }
  }
}

/// Code is taken to be in the cache until other code pushes it out. A wave fetches one line ahead.
void ComputeUnit::fetch(Resident &wave, u32 line) {
  auto arrivalOf = [&](u32 wanted) {
    auto [entry, hits] = instructionCache.touch(wanted);
    if (!hits && !fetchedLines.insert(wanted).second)
      entry.readyAt = wave.readyAt + chip.machine.levels[1].latency;
    return entry.readyAt;
  };
  u64 arrival = arrivalOf(line);
  arrivalOf(line + 1);
  spend(wave, arrival, Activity::Fetch, *wave.instruction->cost);
}

SIM_INLINE void ComputeUnit::awaitOperands(Resident &wave, const Cost &cost) {
  if (cost.waits) {
    awaitCounter(wave, Cost::Loads, cost.waits->vector);
    awaitCounter(wave, Cost::Stores, cost.waits->stores);
    awaitCounter(wave, Cost::Lds, cost.waits->lds);
    awaitCounter(wave, Cost::ScalarLoads, cost.waits->scalar);
  }
  forEachLane(cost.counters, [&](unsigned counter) { // A full counter stops the wave.
    awaitCounter(wave, Cost::Counter(counter), (counter >= Cost::Lds ? chip.ldsCounterLimit : vectorCounterLimit) - 1);
  });
  u64 ready = 0;
  if (cost.drains)
    ready =
        std::max({cost.drains & Footprint::SgprWritesOfScalar ? wave.scalarResults : 0,
                  cost.drains & Footprint::VgprWrites ? wave.vectorResults : 0,
                  cost.drains & (Footprint::SgprWritesOfVector | Footprint::VccWritesOfVector) ? wave.maskResults : 0});
  if (wave.unfinished & cost.readFilter && wave.readyAt < std::max(wave.scalarResults, wave.vectorResults))
    for (Registers source : cost.reads) {
      if (!(wave.unfinished & Cost::filterOf(source)))
        continue;
      SIM_KEEP_SMALL
      for (const Resident::Result &result : std::span(wave.results).subspan(source.first, source.count))
        ready = std::max(ready, cost.kind == Kind::Vector ? result.forVectorUnit : result.forOthers);
    }
  spend(wave, ready, cost.pipe == Cost::Matrix ? Activity::Matrix : Activity::Dependency, cost);
}

SIM_INLINE void ComputeUnit::awaitCounter(Resident &wave, Cost::Counter counter, unsigned allowed) {
  const Outstanding &outstanding = wave.counters[counter];
  if (allowed >= std::min<u64>(outstanding.count, outstanding.entries.size()))
    return;
  auto [doneAt, cause] = outstanding.entries[(outstanding.count - 1 - allowed) % outstanding.entries.size()];
  spend(wave, doneAt, cause->port == Cost::LdsPort ? Activity::Lds : Activity::Memory, *cause);
}

SIM_INLINE void ComputeUnit::writeResults(Resident &wave, const Cost &cost) {
  bool isVector = cost.kind == Kind::Vector;
  u64 done = now + cost.latency, exported = done + (isVector ? pipeline.vectorExport : pipeline.scalarExport);
  u64 &all = isVector ? wave.vectorResults : wave.scalarResults;
  wave.unfinished = (now < std::max(wave.scalarResults, wave.vectorResults) ? wave.unfinished : 0) | cost.writeFilter;
  all = std::max(all, exported);
  for (Registers result : cost.writes) {
    bool isMask = isVector && result.file == Sgprs;
    if (isMask)
      wave.maskResults = exported;
    SIM_KEEP_SMALL
    for (Resident::Result &each : std::span(wave.results).subspan(result.first, result.count))
      each = {isMask ? now + cost.maskLatency : done, isVector ? exported : done};
  }
}

void ComputeUnit::jump(Resident &wave) {
  bool isTaken = wave.trace.jumped[wave.branches++];
  spend(wave, now + (isTaken ? pipeline.takenBranch : pipeline.untakenBranch), Activity::Fetch,
        *wave.instruction->cost);
  wave.instruction = isTaken ? wave.trace.targets[wave.targets++] : wave.instruction->next.load();
  prepare(wave);
}

void ComputeUnit::access(Resident &wave, const Cost &cost) {
  Traffic traffic = wave.trace.traffic[wave.traffic++];
  Half &half = halves[wave.simd * halves.size() / simdCount];
  u64 done = cost.port == Cost::LdsPort ? now : accessLines(wave, cost, traffic);
  if (traffic.ldsCycles || cost.port == Cost::LdsPort) {
    unsigned cycles = std::max<unsigned>(traffic.ldsCycles, cost.sendCycles);
    done = std::max(done, half.lds.take(now, cycles) + cycles - 1 + pipeline.ldsLatency);
  }
  if (traffic.invalidates)
    half.cache.tags.clear();
  forEachLane(cost.counters, [&](unsigned counter) { wave.counters[counter].add(done, &cost); });
}

u64 ComputeUnit::accessLines(Resident &wave, const Cost &cost, Traffic traffic) {
  Half &half = halves[wave.simd * halves.size() / simdCount];
  u64 time = now, done = now;
  if (cost.port == Cost::MemoryPort) {
    unsigned cycles = std::max<unsigned>(traffic.cacheCycles, cost.sendCycles);
    done = time = half.lookups.take(now, cycles) + cycles - 1;
  }
  u32 scratch = ((wave.slot * simdCount + wave.simd) * computeUnits + number) * chip.scratchLinesPerWave;
  for (u32 line : std::span(wave.trace.lines).subspan(wave.lines, traffic.lines)) {
    line += line & scratchLine ? scratch : 0;
    done = std::max(done, cost.kind == Kind::ScalarLoad ? chip.caches.load(scalarCache, line, time)
                          : cost.isAtomic               ? chip.caches.update(line, time, traffic.repeats)
                          : cost.isStore                ? chip.caches.store(line, time)
                          : cost.firstLevel             ? chip.caches.load(cost.firstLevel, line, time)
                                                        : chip.caches.load(half.cache, line, time));
  }
  wave.lines += traffic.lines;
  return done;
}

void ComputeUnit::arrive(Resident &wave, const Cost &cost) {
  Group &group = *wave.group;
  if (cost.signals) {
    wave.awaitedBarrier = group.barriers + 1;
    ++group.signalled;
    releaseIfDue(group);
  }
  if (cost.awaitsBarrier && wave.awaitedBarrier > group.barriers) {
    wave.arrivedAt = std::exchange(wave.readyAt, never);
    return;
  }
  if (cost.awaitsBarrier)
    spend(wave, group.releasedAt, Activity::Barrier, *wave.instruction->cost);
  wave.instruction = wave.instruction->next;
  prepare(wave);
}

void ComputeUnit::releaseIfDue(Group &group) {
  if (group.signalled < group.live)
    return;
  group.signalled = 0;
  ++group.barriers;
  group.releasedAt = now + (group.waves.size() > 1 ? pipeline.barrier : 0);
  for (Resident &wave : group.waves)
    if (wave.readyAt == never) {
      wave.readyAt = wave.arrivedAt;
      spend(wave, group.releasedAt, Activity::Barrier, *wave.instruction->cost);
      wave.instruction = wave.instruction->next;
      prepare(wave);
      Simd &simd = simds[wave.simd];
      enqueue(simd, std::ranges::find(simd.waves, &wave) - simd.waves.begin());
      simd.nextEvent = std::min(simd.nextEvent, wave.readyAt);
    }
}

void ComputeUnit::retire(Simd &simd, Resident &wave) {
  Group &group = *wave.group;
  chip.estimate.cycles = std::max(chip.estimate.cycles, now);
  std::erase(simd.waves, &wave);
  for (unsigned place = 0; place < simd.waves.size(); ++place)
    enqueue(simd, place);
  simd.queue.clear(simd.waves.size());
  simd.usedSlots &= ~(1u << wave.slot);
  group.signalled -= wave.awaitedBarrier > group.barriers;
  if (--group.live)
    releaseIfDue(group);
  else
    groups.remove_if([&](const Group &each) { return &each == &group; });
}

void ComputeUnit::addBusyCycles() const {
  auto note = [&](Bound bound, u64 cycles) {
    u64 &most = chip.estimate.busy[size_t(bound)];
    most = std::max(most, cycles);
  };
  note(Bound::Memory, chip.caches.busiest());
  for (const Half &half : halves) {
    note(Bound::Memory, std::max(half.lookups.busy, half.cache.fill.busy));
    note(Bound::Lds, half.lds.busy);
  }
  for (const Simd &simd : simds) {
    u64 matrix = simd.busy[Cost::Matrix], vector = simd.busy[Cost::VectorPort];
    note(Bound::Matrix, matrix);
    // Where matrix instructions hold the vector port, they are the bound if they are most of its work.
    note(vector >= matrix && 2 * matrix > vector ? Bound::Matrix : Bound::Issue, vector);
    note(Bound::Issue, std::max(simd.busy[Cost::ScalarPort], simd.busy[Cost::Transcendental]));
  }
}

} // namespace ptx2amd::sim
