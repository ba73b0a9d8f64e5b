#include "StreamOrder.h"

#include "HostChecks.h"
#include "exec/Image.h"
#include "exec/Report.h"

namespace ptx2amd::sim {

class StreamOrder::Queue final : public CheckedQueue {
public:
  std::shared_ptr<CheckedWork> submit() override { return order.submit(id, before); }

  std::shared_ptr<Past> past() override {
    std::lock_guard lock(order.mutex);
    order.merge(before, {order.host});
    return std::make_shared<Past>(before);
  }

  void waitFor(const Past &past) override {
    std::lock_guard lock(order.mutex);
    order.merge(before, past);
  }

private:
  StreamOrder &order = instance();
  const u64 id = order.queues++;
  Past before;
};

StreamOrder &StreamOrder::instance() {
  static StreamOrder &value = *new StreamOrder; // Never destroyed: work may outlive the exit handlers.
  return value;
}

std::unique_ptr<CheckedQueue> StreamOrder::createQueue() { return std::make_unique<Queue>(); }

void StreamOrder::merge(Clock &into, const Clock &from) const {
  for (auto [queue, number] : from)
    into[queue] = std::max(into[queue], number);
  std::erase_if(into, [&](auto entry) { return !remembers(entry.second); });
}

/// It also takes in the clocks of the work that has finished since.
void StreamOrder::merge(Past &into, const Past &from) const {
  merge(into.clock, from.clock);
  into.unfinished.insert(from.unfinished.begin(), from.unfinished.end());
  std::erase_if(into.unfinished, [&](const std::shared_ptr<Work> &work) {
    if (work->isFinished)
      merge(into.clock, work->clock);
    return work->isFinished;
  });
}

std::shared_ptr<Work> StreamOrder::submit(u64 queue, Past &past) {
  auto work = std::make_shared<Work>();
  work->queue = queue;
  work->freed = beingFreed;
  work->stack = HostStack::capture();
  std::lock_guard lock(mutex);
  work->past = std::exchange(past, {.unfinished = {work}});
  merge(work->past, {host});
  return work;
}

void StreamOrder::noteHostWait(const Past &past) {
  std::lock_guard lock(mutex);
  Past over;
  merge(over, past);
  merge(host, over.clock);
}

void StreamOrder::noteHostWaitForAll() {
  std::lock_guard lock(mutex);
  merge(host, finished);
}

void StreamOrder::compareWithRecent(Work &work) {
  auto follows = [](const Work &later, const Work &earlier) {
    auto found = later.clock.find(earlier.queue);
    return found != later.clock.end() && found->second >= earlier.number;
  };
  while (!recent.empty() && (!remembers(recent.front()->number) || recentPages > 4 * Touched::mostPages)) {
    recentPages -= std::exchange(recent.front()->touched, {}).pageCount();
    recent.pop_front();
  }
  for (const std::shared_ptr<Work> &other : recent)
    if (remembers(work.number) && remembers(other->number) && !follows(work, *other) && !follows(*other, work))
      if (std::optional<Touched::Conflict> conflict = work.touched.findConflict(other->touched))
        reportRace(work, *other, *conflict);
  recentPages += work.touched.pageCount();
  recent.push_back(work.shared_from_this());
}

void StreamOrder::reportRace(const Work &work, const Work &other, const Touched::Conflict &conflict) {
  std::string places[] = {work.place(conflict.own), other.place(conflict.other)};
  auto [first, second] = std::minmax(places[0], places[1]);
  Announcement finding{Finding::StreamRace,
                       titleOf(Finding::StreamRace) + first + (first == second ? "" : " and" + second)};
  finding.message = format("a %s races with a %s in another stream, %s: no event or synchronisation orders them",
                           work.noun(conflict.own).c_str(), other.noun(conflict.other).c_str(),
                           locateOnAnyDevice(conflict.address).c_str());
  auto describe = [&](const char *which, const Work &each, Touched::Use use) {
    finding.message +=
        format("\n  %s is the %s%s", which, each.noun(use).c_str(), each.image ? each.place(use).c_str() : "");
    finding.fullNames += demangled(each.name) + "\n";
    each.stack.appendTo(finding);
  };
  describe("one", work, conflict.own);
  describe("the other", other, conflict.other);
  Session::instance().report(finding);
}

void Work::start() {
  StreamOrder &order = StreamOrder::instance();
  std::lock_guard lock(order.mutex);
  order.merge(past, {});
  clock = std::exchange(past, {}).clock;
  clock[queue] = number = ++order.started;
  if (number % StreamOrder::longestMemory == 0)
    std::erase_if(order.signals, [&](const auto &entry) {
      return std::ranges::none_of(entry.second, [&](auto latest) { return order.remembers(latest.second); });
    });
}

void Work::finish() {
  StreamOrder &order = StreamOrder::instance();
  std::lock_guard lock(order.mutex);
  isFinished = true;
  order.merge(order.finished, clock);
  if (touched.pageCount() && Session::instance().wants(Finding::StreamRace))
    order.compareWithRecent(*this);
}

void Work::free() {
  name = "free";
  if (std::shared_ptr<const Region> region = findOnAnyDevice(u64(freed))) {
    std::atomic_ref(region->isFreed) = true;
    touch(region->base, region->size, {Access::Kind::Store, 0});
  }
}

void Work::beforeHostFunction() {
  if (freed)
    return free();
  StreamOrder &order = StreamOrder::instance();
  std::lock_guard lock(order.mutex);
  order.merge(order.host, clock);
}

void Work::afterHostFunction() {
  if (freed)
    return;
  StreamOrder &order = StreamOrder::instance();
  std::lock_guard lock(order.mutex);
  order.merge(clock, order.finished);
  for (const auto &[base, signalled] : order.signals)
    order.merge(clock, signalled);
}

void Work::signal(const Region &region) {
  if (std::exchange(lastSignalled, region.base) == region.base)
    return;
  StreamOrder &order = StreamOrder::instance();
  std::lock_guard lock(order.mutex);
  order.merge(order.signals[region.base], clock);
  if (image && region.kind == Region::Kind::Host) // The host may be polling it.
    order.merge(order.host, clock);
}

void Work::observe(const Region &region) {
  StreamOrder &order = StreamOrder::instance();
  std::lock_guard lock(order.mutex);
  lastSignalled = 0;
  if (auto found = order.signals.find(region.base); found != order.signals.end())
    order.merge(clock, found->second);
  if (region.kind == Region::Kind::Host)
    order.merge(clock, order.host);
}

void Work::launch(const Kernel &kernel) {
  name = kernel.name;
  image = kernel.image;
}

void Work::touchRows(CheckedRows rows, Access::Kind kind) {
  constexpr size_t widestFlag = 8;
  std::shared_ptr<const Region> region = findOnAnyDevice(u64(rows.start));
  if (!region)
    return;
  // A kernel may be waiting for it, and a stream's write of a value is such a copy too.
  if (kind == Access::Kind::Store && rows.bytes * rows.count <= widestFlag)
    signal(*region);
  for (size_t row = 0; row < rows.count; ++row)
    touch(u64(rows.start) + row * rows.pitch, rows.bytes, {kind, 0});
}

void Work::copy(CheckedRows to, CheckedRows from) {
  name = "copy";
  touchRows(from, Access::Kind::Load);
  touchRows(to, Access::Kind::Store);
  checkCopy(to, from, stack);
}

void Work::fill(CheckedRows to) {
  name = "memset";
  touchRows(to, Access::Kind::Store);
  markWritten(to);
}

std::string Work::noun(Touched::Use use) const {
  return freed ? name : (image ? "kernel" : name) + "'s " + nounFor(use.kind);
}

std::string Work::place(Touched::Use use) const {
  if (!image)
    return stack.place();
  std::shared_ptr<const Image> code = image->lock();
  return (code ? " at " + placeOf(*code, code->base() + use.instruction) + "," : "") + " in " + shortName(name);
}

} // namespace ptx2amd::sim
