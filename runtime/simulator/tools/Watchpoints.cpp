#include "Watchpoints.h"

#include "exec/Image.h"

#include <utility>

namespace ptx2amd::sim {

Watchpoint::Watchpoint(unsigned number, std::string_view text, const ThreadView &view)
    : number(number), text(text), expression(parseExpression(text)), block(view.wave.block) {
  Term term = expression(view);
  shown = term.describe(view);
  if (!term.address) {
    writer = &view.wave;
    writerLane = view.lane;
    return;
  }
  memory = view.bytesAt(*term.address, term.bytes);
  if (u64(memory.data()) == *term.address)
    block = nullptr;
  // The place stays, whatever becomes of the names that led to it.
  expression = [term](const ThreadValues &writing) { return term.reloaded(writing); };
}

void Watchpoint::beforeStore(const Wave &wave, const Access &access, LaneMask lanes) {
  forEachLane(lanes, [&](unsigned lane) {
    if (u64 start = u64(access.host[lane]), watched = u64(memory.data());
        start < watched + memory.size() && watched < start + access.bytes) {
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
  if (!memory.empty())
    writer = nullptr;
  std::string before = std::exchange(shown, expression(view).describe(view));
  if (before == shown)
    return {};
  return format("Watchpoint %u: %s was %s and is %s,", number, text.c_str(), before.c_str(), shown.c_str());
} catch (const Stop &) {
  return {}; // It is out of scope for now.
}

} // namespace ptx2amd::sim
