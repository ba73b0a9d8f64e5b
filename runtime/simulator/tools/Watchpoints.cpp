#include "Watchpoints.h"

#include "DebugSession.h"
#include "exec/Image.h"

#include <utility>

namespace ptx2amd::sim {
namespace {

/// A copy of some memory, and nothing else of the thread.
class Snapshot final : public ThreadValues {
public:
  Snapshot(const SourceScope &scope, u64 start, std::span<const std::byte> bytes)
      : ThreadValues(scope), start(start), bytes(bytes) {}

  std::optional<Coordinates> builtIn(std::string_view) const override { return {}; }
  std::optional<RegisterValue> valueOf(std::string_view) const override { return {}; }
  std::optional<u64> addressOfVariable(std::string_view) const override { return {}; }
  std::span<const std::byte> bytesAt(u64 flat, u64 count) const override {
    if (flat - start > bytes.size() || count > bytes.size() - (flat - start))
      refuseCommand("a part of this value lies outside it");
    return bytes.subspan(flat - start, count);
  }

private:
  u64 start;
  std::span<const std::byte> bytes;
};

std::string describeChange(unsigned number, const std::string &name, const std::string &before,
                           const std::string &now) {
  return format("Watchpoint %u: %s was %s and is %s,", number, name.c_str(), before.c_str(), now.c_str());
}

} // namespace

Watchpoint::Watchpoint(unsigned number, std::string_view text, const ThreadView &view)
    : number(number), text(text), expression(parseExpression(text)), first(expression(view)),
      shown(first.describe(view)), block(view.wave.block) {
  if (!first.address) {
    writer = &view.wave;
    writerLane = view.lane;
    return;
  }
  memory = view.bytesAt(*first.address, first.bytes);
  if (u64(memory.data()) == *first.address)
    block = nullptr;
}

void Watchpoint::beforeStore(const Wave &wave, const Access &access, LaneMask lanes) {
  u64 watched = u64(memory.data());
  if (const Region *region = block ? nullptr : wave.processor->regions.find(watched);
      !block && !(region && region->holds(watched + memory.size() - 1)))
    return; // It has been freed.
  forEachLane(lanes, [&](unsigned lane) {
    if (u64 start = u64(access.host[lane]); start < watched + memory.size() && watched < start + access.bytes) {
      if (!writer) // The host may have changed it since the last store.
        beforeWriter.assign(memory.begin(), memory.end());
      writer = &wave;
      writerLane = lane;
    }
  });
}

std::optional<unsigned> Watchpoint::suspect(const Wave &wave) const {
  const Probe *probe = wave.current->probe;
  bool isBetweenStatements =
      !wave.kernel->image->probes().has(ProbeKind::Statement) || (probe && probe->kind == ProbeKind::Statement);
  if (writer != &wave || (memory.empty() && !(isBetweenStatements && hasLane(wave.exec(), writerLane))))
    return {};
  return writerLane;
}

std::optional<std::string> Watchpoint::change(const ThreadView &view) try {
  if (!memory.empty()) {
    writer = nullptr;
    return changeInMemory(view);
  }
  std::string before = std::exchange(shown, expression(view).describe(view));
  return before == shown ? std::nullopt : std::optional(describeChange(number, text, before, shown));
} catch (const Stop &) {
  return {}; // It is out of scope for now.
}

/// Of an array, it gives the first element that has changed.
std::optional<std::string> Watchpoint::changeInMemory(const ThreadView &view) const {
  auto changed = std::ranges::mismatch(memory, beforeWriter).in1;
  if (changed == memory.end())
    return {};
  Term part = first;
  std::string name = text;
  while (part.kind == Term::Kind::Aggregate && part.decayed().kind == Term::Kind::Pointer) {
    u64 index = (*first.address + (changed - memory.begin()) - *part.address) / part.decayed().stride();
    name += format("[%lu]", index);
    part = part.element(view, index);
  }
  Snapshot before(view.scope, *first.address, beforeWriter);
  return describeChange(number, name, part.reloaded(before).describe(before), part.reloaded(view).describe(view));
}

} // namespace ptx2amd::sim
