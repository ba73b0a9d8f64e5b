#include "HostChecks.h"

#include "Padding.h"
#include "StreamOrder.h"

#include <llvm/Support/SaveAndRestore.h>

namespace ptx2amd::sim {
namespace {

Announcement aboutCall(Finding kind, std::string_view title, std::string_view cause, const HostStack &stack) {
  Announcement finding{kind, std::string(title) + stack.place(), std::string(cause)};
  stack.appendTo(finding);
  return finding;
}

class HostChecks final : public Checks {
public:
  static HostChecks &instance() {
    static HostChecks &value = *new HostChecks; // Never destroyed: exit handlers call CUDA.
    return value;
  }

  std::unique_ptr<CheckedQueue> createQueue() override { return StreamOrder::instance().createQueue(); }
  void noteHostWait(const Past &past) override { StreamOrder::instance().noteHostWait(past); }
  void noteHostWaitForAll() override { StreamOrder::instance().noteHostWaitForAll(); }
  void assumeWritten(const void *start, size_t bytes) override { markWritten({start, bytes, bytes, 1}); }
  void freeInOrder(const void *start, const std::function<void()> &submit) override {
    llvm::SaveAndRestore freeing(StreamOrder::beingFreed, start);
    submit();
  }

  bool wants(Finding kind) const override { return session.wants(kind); }
  void report(Finding kind, std::string_view title, std::string_view cause) override {
    if (wants(kind))
      session.report(aboutCall(kind, title, cause, HostStack::capture()));
  }
  void hold(Finding kind, u64 key, std::string_view title, std::string_view cause) override {
    if (wants(kind))
      session.hold(key, aboutCall(kind, title, cause, HostStack::capture()));
  }
  void withdraw(Finding kind, u64 key) override { session.withdraw(kind, key); }
  void announceHeld(Finding kind) override { session.announceHeld(kind); }

  std::shared_mutex mutex;
  std::set<const Memory *> memories;

private:
  Session &session = Session::instance();
};

/// The entries of Region::written for some rows, if they have any.
class Widths {
public:
  explicit Widths(CheckedRows rows) : rows(rows), region(findOnAnyDevice(u64(rows.start))) {}

  bool areKept() const { return region && region->written; }
  bool areOnHost() const { return !region || region->kind == Region::Kind::Host; }
  std::span<u8> operator[](size_t row) const {
    return {region->written.get() + (u64(rows.start) - region->base) + row * rows.pitch, rows.bytes};
  }

private:
  CheckedRows rows;
  std::shared_ptr<const Region> region;
};

void checkDownload(CheckedRows from, const Widths &source, const HostStack &stack) {
  std::vector<u8> widths;
  for (size_t row = 0; from.count > 1 && row < from.count; ++row)
    widths.insert(widths.end(), source[row].begin(), source[row].end());
  std::optional<Gap> gap = findMissingData(from.count > 1 ? widths : source[0], u64(from.start));
  // A copy that skips the ends of the rows has left out the pitch's padding already.
  if (!gap && from.count > 1 && from.bytes < from.pitch)
    gap = findMissingData(source[0], u64(from.start));
  if (!gap || !stack.isProgramsCall())
    return;
  u64 address = u64(from.start) + gap->start / from.bytes * from.pitch + gap->start % from.bytes;
  Session::instance().report(
      aboutCall(Finding::Uninitialised, "uninitialised copy",
                format("a copy of %zu bytes to the host reads %lu that are uninitialised, %s", from.bytes * from.count,
                       gap->end - gap->start, locateOnAnyDevice(address).c_str()),
                stack));
}

} // namespace

Checks *hostChecks() { return settings().check ? &HostChecks::instance() : nullptr; }

void addToHostChecks(const Memory &memory) {
  std::lock_guard lock(HostChecks::instance().mutex);
  HostChecks::instance().memories.insert(&memory);
}

void removeFromHostChecks(const Memory &memory) {
  std::lock_guard lock(HostChecks::instance().mutex);
  HostChecks::instance().memories.erase(&memory);
}

std::shared_ptr<const Region> findOnAnyDevice(u64 address) {
  std::shared_lock lock(HostChecks::instance().mutex);
  std::shared_ptr<const Region> best;
  for (const Memory *memory : HostChecks::instance().memories)
    if (std::shared_ptr<const Region> region = memory->find(address);
        region && (!best || region->kind != Region::Kind::Host))
      best = region;
  return best;
}

std::string locateOnAnyDevice(u64 address) {
  std::shared_ptr<const Region> region = findOnAnyDevice(address);
  return region ? region->locate(address) : format("at 0x%lx", address);
}

void markWritten(CheckedRows rows) {
  Widths widths(rows);
  for (size_t row = 0; widths.areKept() && row < rows.count; ++row)
    std::ranges::fill(widths[row], 1);
}

void checkCopy(CheckedRows to, CheckedRows from, const HostStack &stack) {
  Widths target(to), source(from);
  if (!source.areKept())
    return markWritten(to);
  if (target.areOnHost() && Session::instance().wants(Finding::Uninitialised))
    return checkDownload(from, source, stack);
  for (size_t row = 0; target.areKept() && row < to.count; ++row)
    std::memmove(target[row].data(), source[row].data(), to.bytes);
}

} // namespace ptx2amd::sim
