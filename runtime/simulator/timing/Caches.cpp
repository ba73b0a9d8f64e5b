#include "Caches.h"

#include <algorithm>
#include <utility>

namespace ptx2amd::sim {

Cache::Cache(u64 lines) : sets(lines / ways), pages(alignUp(sets, setsPerPage) / setsPerPage) {}

std::pair<Cache::Entry &, bool> Cache::touch(u32 line) {
  // Hardware hashes addresses too, so that a stride of a power of two does not stay in one set.
  u32 number = (line + (line / sets * 0x9e3779b1 >> 12)) % sets;
  std::unique_ptr<Page> &page = pages[number / setsPerPage];
  if (!page)
    page = std::make_unique<Page>();
  Entry *set = &(*page)[number % setsPerPage * ways];
  if (set->tag == line + 1)
    return {*set, true};
  Entry *found = std::find_if(set, set + ways - 1, [=](const Entry &entry) { return entry.tag == line + 1; });
  bool hits = found->tag == line + 1;
  Entry entry = hits ? *found : Entry{.tag = line + 1, .isDirty = false, .readyAt = 0};
  std::move_backward(set, found, found + 1);
  return {*set = entry, hits};
}

void Cache::clear() {
  for (std::unique_ptr<Page> &page : pages)
    if (page)
      *page = {};
}

SharedCaches::SharedCaches(const Machine &machine, unsigned lineBytes)
    : machine(machine), lineBytes(lineBytes), pipes(machine.levels.size()) {
  for (unsigned level = 1; level + 1 < machine.levels.size(); ++level)
    caches.emplace_back(machine.levels[level].bytes / lineBytes);
}

u64 SharedCaches::transfer(unsigned level, u64 time) {
  return std::max(time,
                  pipes[level].take(roundStart, lineBytes / (machine.levels[level].bytesPerCycle * computeUnits)));
}

u64 SharedCaches::load(FirstCache &first, u32 line, u64 time) {
  auto [entry, hits] = first.tags.touch(line);
  if (!hits)
    entry.readyAt = load(1, line, first.fill.take(time, lineBytes / machine.levels[0].bytesPerCycle));
  return std::max(entry.readyAt, time + first.latency);
}

u64 SharedCaches::load(unsigned level, u32 line, u64 time) {
  u64 done = transfer(level, time) + machine.levels[level].latency;
  if (level > caches.size())
    return done;
  auto [entry, hits] = cacheAt(level).touch(line);
  if (!hits)
    entry.readyAt = load(level + 1, line, time);
  return std::max(entry.readyAt, done);
}

/// A line pays for its way back to memory when it is first written.
u64 SharedCaches::makeDirty(Cache::Entry &entry, u64 time) {
  if (!std::exchange(entry.isDirty, true))
    for (unsigned level = machine.l2 + 1; level < pipes.size(); ++level)
      time = transfer(level, time);
  return time;
}

u64 SharedCaches::store(u32 line, u64 time) {
  return makeDirty(cacheAt(machine.l2).touch(line).first, transfer(machine.l2, time)) + machine.pipeline.storeLatency;
}

u64 SharedCaches::update(u32 line, u64 time, unsigned repeats) {
  u64 done = load(machine.l2, line, time) + repeats;
  Cache::Entry &entry = cacheAt(machine.l2).touch(line).first;
  makeDirty(entry, time);
  return entry.readyAt = done;
}

u64 SharedCaches::busiest() const { return std::ranges::max(pipes, {}, &Pipe::busy).busy; }

} // namespace ptx2amd::sim
