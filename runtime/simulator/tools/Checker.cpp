// Checks each thread's accesses for bounds, alignment, initialisation and races. It takes them from probes. For code
// without probes it makes do with the machine's accesses, which the compiler may have merged, widened or dropped.
#include "DeviceHeap.h"
#include "Event.h"
#include "Findings.h"
#include "Races.h"
#include "StreamOrder.h"
#include "exec/Image.h"

#include <algorithm>

namespace ptx2amd::sim {
namespace {

using Kind = Access::Kind;

class Checker final : public Tool {
public:
  Checker(const Launch &launch, Tool *debugger)
      : launch(launch), findings(launch, debugger), hasProbes(launch.kernel.image->probes().has(ProbeKind::Checked)) {
    if (static std::atomic<bool> told; !hasProbes && !told.exchange(true))
      std::fprintf(stderr,
                   "ptx2amd: note: '%s' has no probes, so it is checked only in part; load its PTX, or compile it "
                   "with --probes=check\n",
                   shortName(launch.kernel.name).c_str());
    if (work)
      work->launch(launch.kernel);
  }

  std::unique_ptr<Observer> observe() override;

  void afterFault(const std::string &, const Wave *wave, int) override {
    if (wave)
      findings.addFault(*wave);
  }
  std::optional<Stop> verdict() const override { return findings.verdict; }

  const Launch &launch;
  Findings findings;
  GridHistory history;
  std::unordered_map<u32, Coordinates> seats; ///< The %ctaid of each clustered block, by its number in the dispatch.
  const bool hasProbes;
  Work *const work = hasProbes ? static_cast<Work *>(launch.dispatch.work) : nullptr;
  /// A loop that looks for a value beyond the bounds would never end.
  u64 excusesLeft = 1 << 16;
};

class BlockChecker final : public Observer {
public:
  explicit BlockChecker(Checker &checker)
      : checker(checker), launch(checker.launch), findings(checker.findings),
        ordering(checker.history, checker.hasProbes ? 1 : launch.kernel.context.waveSize) {}

  void afterStart(const Block &block) override {
    const Coordinates &grid = launch.dispatch.grid;
    unsigned threads = block.waves.size() * launch.kernel.context.waveSize;
    number = (block.id[2] * grid[1] + block.id[1]) * grid[0] + block.id[0];
    ordering.start(number, threads);
    sharedCells.assign(alignUp(block.lds.size(), 4) / 4, {});
    sharedWritten.assign(block.lds.size(), 0);
    localWritten.assign(threads, {});
    hasStrayed.assign(threads, false);
  }

  void afterBarrier() override {
    if (!checker.hasProbes)
      ordering.joinAll();
  }

  void beforeInstruction(const Wave &running) override {
    wave = &running;
    const Probe *probe = running.current->probe;
    if (probe && probe->kind == ProbeKind::Seat && running.exec())
      checker.seats[number] = seatOf(running);
    if (probe && checker.hasProbes)
      forEachLane(running.exec(), [&](unsigned lane) { follow(*probe, lane); });
  }

  void beforeAccess(const Wave &, const Access &access, Space space, LaneMask lanes) override {
    if (checker.hasProbes && access.kind == Kind::Load)
      return;
    forEachLane(lanes, [&](unsigned lane) {
      Event event = eventOf(access, space, lane);
      if (!checker.hasProbes && space != Space::Scratch)
        check(event);
      else // The device library and the compiler's own stores have no probes.
        markWritten(event, 1);
    });
  }

  bool excuses(const Stop &fault) override {
    if (!checker.excusesLeft)
      return false;
    --checker.excusesLeft;
    if (!checker.hasProbes || !hasStrayed[threadOf(fault.lane)])
      findings.add(fault.fault == Fault::MisalignedAddress ? Finding::Alignment : Finding::Bounds, *wave,
                   [&] { return fault; });
    return fault.fault != Fault::MisalignedAddress || findings.wants(Finding::Alignment);
  }

private:
  unsigned threadOf(unsigned lane) const { return wave->index * wave->lanes + lane; }

  Event eventOf(const Access &access, Space space, unsigned lane) const {
    Event event{access.kind, hasLane(access.halfOutside, lane) ? 2 : access.bytes};
    event.lane = access.scalar ? wave->firstActiveLane() : lane;
    event.space = space;
    event.address = u64(access.host[lane]);
    if (space == Space::Global)
      event.region = wave->processor->regions.find(event.address);
    else
      event.address -=
          u64(space == Space::Lds ? wave->block->lds.data() : wave->scratch + size_t(lane) * wave->scratchBytes);
    if (checker.hasProbes)
      return event;
    // The compiler merges neighbouring accesses into wider, less aligned ones, but never volatile ones.
    if (access.coherent && space == Space::Global && std::has_single_bit(access.bytes))
      event.alignment = access.bytes;
    // It widens a scalar load of three or seven words.
    if (access.scalar && access.bytes >= 16)
      event.usedElements = lowBits(access.bytes / 4 - 1);
    event.isStrong = access.kind == Kind::Atomic || (space == Space::Lds && sharedCells[event.address / 4].signalled);
    for (unsigned i = 0; access.data && i < access.bytes; ++i)
      event.data[i] = access.storedByte(*wave, lane, i);
    return event;
  }

  void follow(const Probe &probe, unsigned lane) {
    unsigned thread = threadOf(lane);
    u64 first = probe.value(*wave, lane, 0);
    switch (probe.kind) {
    case ProbeKind::Load:
      return followAccess(probe, Kind::Load, lane);
    case ProbeKind::Store:
      return followAccess(probe, Kind::Store, lane);
    case ProbeKind::Atomic:
      return followAccess(probe, Kind::Atomic, lane);
    case ProbeKind::Observe:
      return followObservation(first, probe.numbers[0], thread);
    case ProbeKind::Publish:
      return ordering.publish(thread);
    case ProbeKind::WarpArrive:
      checkMember(first, lane);
      return ordering.arriveInWarp(thread);
    case ProbeKind::Shuffle:
      return checkShuffle(first, probe.word(*wave, lane, 1), lane);
    case ProbeKind::WarpLeave:
      return ordering.leaveInWarp(thread, first);
    case ProbeKind::BlockArrive:
      if (probe.numbers[1])
        ordering.arriveInCluster(thread);
      return ordering.arriveAtBarrier(thread, first, probe.numbers[0]);
    case ProbeKind::BlockLeave:
      if (probe.numbers[0])
        ordering.leaveInCluster(thread);
      return ordering.leaveBarrier(thread, first);
    case ProbeKind::Variable:
      return startVariable(first, probe.numbers[0], thread);
    case ProbeKind::Allocate:
      return allocate(first, probe.value(*wave, lane, 1));
    case ProbeKind::Free:
      if (const Region *region = wave->processor->regions.find(first); region && region->heap)
        region->heap->free(first);
      return;
    default:
      return;
    }
  }

  void checkMember(u32 members, unsigned lane) {
    if (!hasLane(members, lane % Ordering::warpSize))
      findings.add(Finding::Mask, *wave, [&] {
        return Stop{Fault::None,
                    format("lane %u is not in its own member mask, 0x%08x", lane % Ordering::warpSize, members),
                    int(lane)};
      });
  }

  void checkShuffle(u32 source, u32 members, unsigned lane) {
    if (hasLane(members, lane % Ordering::warpSize) && !hasLane(members, source % Ordering::warpSize))
      findings.add(Finding::Mask, *wave, [&] {
        return Stop{Fault::None,
                    format("a shuffle reads lane %u, which is not in its member mask, 0x%08x", source, members),
                    int(lane)};
      });
  }

  void followAccess(const Probe &probe, Kind kind, unsigned lane) {
    constexpr u64 longest = 1024;
    const auto &numbers = probe.numbers;
    if (lane % Ordering::warpSize >= numbers[abi::AccessLanes])
      return;
    Event event{kind,
                unsigned(std::clamp<u64>(numbers[abi::AccessBytes], 1, longest)),
                std::max<u64>(numbers[abi::AccessAlignment], 1),
                unsigned(std::clamp<u64>(numbers[abi::AccessElementBytes], 1, longest)),
                numbers[abi::AccessUsedElements],
                numbers[abi::AccessIsStrong] != 0,
                &probe,
                lane};
    u64 flat = probe.value(*wave, lane, 0), start = probe.value(*wave, lane, 1);
    event.setFlatAddress(start);
    if (!flat && event.space != Space::Global) // The offset -1 is the null pointer of its space.
      flat = start | lowBits(32);
    event.setFlatAddress(flat);
    event.inVariable = event.space == Space::Global ? i64(flat - start) : i32(flat - start);
    for (unsigned i = 0; kind == Kind::Store && i < std::min<size_t>(event.bytes, event.data.size()); i += 4) {
      u32 word = probe.word(*wave, lane, 2, i / 4);
      std::memcpy(&event.data[i], &word, sizeof word);
    }
    event.isDiscarded = kind == Kind::Load && probe.operands[2].count && !probe.word(*wave, lane, 2);
    if (isWithinBounds(event))
      check(event);
    else
      hasStrayed[threadOf(lane)] = true;
  }

  void followObservation(u64 flat, u64 bytes, unsigned thread) {
    Event event{};
    event.setFlatAddress(flat);
    for (u64 address = event.address; address < event.address + std::min<u64>(bytes, event.data.size()); address += 4)
      if (const Cell *cell = cellAt(event.space, address))
        ordering.observe(thread, *cell);
    if (const Region *region =
            checker.work && event.space == Space::Global ? wave->processor->regions.find(flat) : nullptr)
      checker.work->observe(*region);
  }

  /// A local variable is new at each call.
  void startVariable(u64 flat, u64 bytes, unsigned thread) {
    u64 offset = flat - privateAperture;
    if (offset > wave->scratchBytes || bytes > wave->scratchBytes - offset)
      return;
    std::vector<u8> &written = localWritten[thread];
    written.resize(std::max(written.size(), offset + bytes), 1);
    std::fill_n(written.data() + offset, bytes, 0);
  }

  void allocate(u64 start, u64 bytes) {
    const Region *region = wave->processor->regions.find(start);
    if (!region || !region->heap || bytes > region->base + region->size - start)
      return;
    region->heap->allocate(start, bytes);
    checker.history.forget(start, bytes);
    std::fill_n(region->written.get() + (start - region->base), bytes, 0);
  }

  /// "offset 8 of the 64-byte shared array 'tile'"
  std::string locate(const Event &event, unsigned offset) const {
    const char *space = event.space == Space::Lds ? "shared" : event.space == Space::Scratch ? "local" : "module";
    if (event.hasVariable()) {
      u64 size = event.probe->numbers[abi::AccessVariableBytes];
      return format("at offset %ld of the %s %s variable '%s'", event.inVariable + offset,
                    size ? format("%lu-byte", size).c_str() : "dynamic", space, event.probe->variableName().c_str());
    }
    if (event.space == Space::Global)
      return launch.memory.locate(event.address + offset);
    return format("at offset %lu of %s memory", event.address + offset, space);
  }

  bool isWithinBounds(Event &event) {
    auto refuse = [&](auto describe) { return findings.add(Finding::Bounds, *wave, describe), false; };
    u64 end = event.address + event.bytes;
    if (event.space == Space::Global)
      event.region = wave->processor->regions.find(event.address);
    bool isMapped = event.space == Space::Lds       ? end <= wave->block->lds.size()
                    : event.space == Space::Scratch ? end <= wave->scratchBytes
                                                    : event.region && event.region->holds(end - 1) &&
                                                          (event.kind == Kind::Load || event.region->writable());
    u64 size = event.probe->numbers[abi::AccessVariableBytes];
    if (event.hasVariable() && (event.inVariable < 0 || (size && u64(event.inVariable) + event.bytes > size)))
      return refuse([&] {
        return Stop{isMapped ? Fault::None : Fault::IllegalAddress,
                    event.describe() + " is out of bounds, " + locate(event, 0), int(event.lane)};
      });
    if (!isMapped)
      return refuse([&] {
        return event.space == Space::Global
                   ? outsideMemory(launch.memory, event.kind, event.bytes, event.address, event.lane)
                   : outsideSegment(*wave, event.space, event.kind, event.bytes, event.address, event.lane);
      });
    if (event.region && event.region->heap)
      if (std::optional<std::string> place = event.region->heap->locateStray(event.address, event.bytes))
        return refuse([&] {
          return Stop{Fault::None, format("%s at 0x%lx is %s", event.describe().c_str(), event.address, place->c_str()),
                      int(event.lane)};
        });
    return true;
  }

  void check(const Event &event) {
    if (event.address & (event.alignment - 1)) {
      hasStrayed[threadOf(event.lane)] = true;
      findings.add(Finding::Alignment, *wave, [&] {
        return Stop{Fault::MisalignedAddress, event.describe() + " is misaligned, " + locate(event, 0),
                    int(event.lane)};
      });
    }
    if (event.isDiscarded)
      return;
    if (event.region && std::atomic_ref(event.region->isFreed))
      return findings.add(Finding::Bounds, *wave, [&] {
        return Stop{Fault::None,
                    format("%s at 0x%lx is %s, which was freed", event.describe().c_str(), event.address,
                           event.region->locate(event.address).c_str()),
                    int(event.lane)};
      });
    if (checker.work && event.region && event.region->writable())
      tellOtherStreams(event);
    if (event.kind != Kind::Store)
      checkWritten(event);
    if (event.kind != Kind::Load)
      markWritten(event, std::min<size_t>(event.bytes, event.data.size()));
    bool isShared = event.space == Space::Lds;
    if (isShared || (checker.hasProbes && event.region && event.region->writable()))
      checkRaces(event, isShared ? Finding::Race : Finding::GlobalRace);
  }

  void tellOtherStreams(const Event &event) {
    if (event.isStrong && event.kind != Kind::Load)
      checker.work->signal(*event.region);
    // Nothing shows how malloc hands a block from one kernel to another.
    if ((event.isStrong && event.kind == Kind::Load) || (event.region->heap && event.region->heap->isInUse()) ||
        storesWhatIsThere(event))
      return;
    checker.work->touch(
        event.address, event.bytes,
        {event.isStrong ? Kind::Atomic : event.kind, u32(wave->current->address - launch.kernel.image->base())});
  }

  bool storesWhatIsThere(const Event &event) {
    if (event.kind != Kind::Store || event.bytes > event.data.size())
      return false;
    const u8 *flags = writtenFlags(event);
    return (!flags || *flags) &&
           !std::memcmp(reinterpret_cast<const void *>(event.address), event.data.data(), event.bytes);
  }

  /// A flag for each byte of the access, or null if none is kept.
  u8 *writtenFlags(const Event &event) {
    if (event.space == Space::Global)
      return event.region->written ? event.region->written.get() + (event.address - event.region->base) : nullptr;
    std::vector<u8> &flags = event.space == Space::Lds ? sharedWritten : localWritten[threadOf(event.lane)];
    if (event.address >= flags.size())
      return nullptr;
    flags.resize(std::max(flags.size(), event.address + event.bytes), 1);
    return &flags[event.address];
  }

  void markWritten(const Event &event, u8 width) {
    if (u8 *flags = writtenFlags(event))
      for (u8 &flag : std::span(flags, event.bytes))
        flag = std::max(flag, width);
  }

  /// An element with one written byte may well be a narrow value and its padding.
  void checkWritten(const Event &event) {
    const u8 *flags = writtenFlags(event);
    u64 used = event.usedElements;
    for (unsigned offset = 0; flags && offset < event.bytes; offset += event.elementBytes, used >>= 1)
      if (used & 1 && !flags[offset] &&
          !std::memchr(flags + offset, 1, std::min(event.elementBytes, event.bytes - offset)))
        return findings.add(Finding::Uninitialised, *wave, [&] {
          return Stop{Fault::None, event.describe() + " reads uninitialised memory, " + locate(event, offset),
                      int(event.lane)};
        });
  }

  Cell *cellAt(Space space, u64 address) {
    if (space == Space::Global)
      return &checker.history.cellAt(address);
    return space == Space::Lds && address / 4 < sharedCells.size() ? &sharedCells[address / 4] : nullptr;
  }

  void checkRaces(const Event &event, Finding finding) {
    // A flag in global memory can order accesses to shared memory.
    if (!findings.wants(finding) && !event.isStrong)
      return;
    u64 base = launch.kernel.image->base();
    for (unsigned done = 0; done < event.bytes;) {
      unsigned first = (event.address + done) % 4, count = std::min(4 - first, event.bytes - done);
      Touch touch{.instruction = u32(wave->current->address - base),
                  .thread = u16(threadOf(event.lane)),
                  .kind = event.kind,
                  .bytes = u8(lowBits(count) << first),
                  .isStrong = event.isStrong};
      if (event.kind == Kind::Store && done + count <= event.data.size())
        std::memcpy(reinterpret_cast<std::byte *>(&touch.value) + first, &event.data[done], count);
      Cell &cell = *cellAt(event.space, event.address + done);
      if (!checker.hasProbes && event.isStrong)
        for (unsigned lane = 0; lane < wave->lanes; ++lane)
          ordering.observe(threadOf(lane), cell);
      if (const Touch *rival = ordering.touch(cell, touch))
        findings.add(finding, *wave, [&] { return describeRace(event, *rival, done); }, base + rival->instruction);
      done += count;
    }
  }

  Stop describeRace(const Event &event, const Touch &rival, unsigned offset) const {
    auto seat = checker.seats.find(rival.block);
    Coordinates block = seat == checker.seats.end() ? coordinatesOf(rival.block, launch.dispatch.grid) : seat->second;
    const char *cure = block != wave->block->id ? "no fence and flag order the two blocks"
                       : rival.thread / Ordering::warpSize == threadOf(event.lane) / Ordering::warpSize
                           ? "they are in one warp, and no __syncwarp or barrier separates them"
                           : "no barrier separates them";
    return {Fault::None,
            format("%s races with another thread's %s, %s: %s", event.describe().c_str(), nounFor(rival.kind),
                   locate(event, offset).c_str(), cure),
            int(event.lane),
            format("  the other %s is by %s%s", nounFor(rival.kind),
                   describeThread(launch, block, rival.thread).c_str(),
                   describeInstruction(launch.kernel, launch.kernel.image->base() + rival.instruction).c_str())};
  }

  Checker &checker;
  const Launch &launch;
  Findings &findings;
  Ordering ordering;
  u32 number = 0; // In the dispatch.
  const Wave *wave = nullptr;
  std::vector<Cell> sharedCells;
  std::vector<u8> sharedWritten;
  std::vector<std::vector<u8>> localWritten; // For each thread, as far up its stack as variables have reached.
  std::vector<bool> hasStrayed;              // A probe has reported the thread's bad address already.
};

std::unique_ptr<Observer> Checker::observe() { return std::make_unique<BlockChecker>(*this); }

} // namespace

std::unique_ptr<Tool> createChecker(const Launch &launch, Tool *debugger) {
  return std::make_unique<Checker>(launch, debugger);
}

} // namespace ptx2amd::sim
