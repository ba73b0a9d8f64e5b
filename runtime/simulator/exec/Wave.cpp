#include "Wave.h"

#include "Kernel.h"
#include "Observer.h"

namespace ptx2amd::sim {
namespace {

[[noreturn]] void stopForUnready(const CodeContext &context, unsigned reg) {
  unsigned vector = reg - sgpr::count;
  std::string name = reg < sgpr::count                  ? format("s%u", reg)
                     : vector < context.vectorRegisters ? format("v%u", vector)
                                                        : format("a%u", vector - context.vectorRegisters);
  stop(Fault::MissingWait, "%s is used before the wait for the load that fills it", name.c_str());
}

u64 hashOf(const Wave &wave) {
  auto bytes = [](const u32 *words, size_t count) {
    return std::string_view(reinterpret_cast<const char *>(words), count * sizeof(u32));
  };
  const CodeContext &context = wave.kernel->context;
  std::hash<std::string_view> hash;
  return hash(bytes(wave.vgprs, size_t(context.vectorRegisters + context.accumulators) * wave.lanes)) * 31 +
         hash(bytes(wave.sgprs.data(), wave.sgprs.size())) + wave.current->address;
}

} // namespace

inline void Wave::beginInstruction(const Instruction *instruction) {
  current = instruction;
  if (isObserved) [[unlikely]]
    for (auto &observer : block->observers)
      observer->beforeInstruction(*this);
}

/// Does nothing the first time that code runs, or if it lacks a wait. Single steps then find any fault.
[[gnu::always_inline]] inline void Wave::runStretch() {
  const Stretch *stretch = next->stretch.load(std::memory_order_acquire);
  if (!stretch) [[unlikely]] {
    if (!next->next.load(std::memory_order_acquire))
      return;
    stretch = kernel->stretchFrom(*next);
  }
  if (!waits.areReady(stretch->uses))
    return;
  waits.issued += stretch->instructions;
  processor->statistics.instructions += stretch->instructions;
  processor->statistics.vectorInstructions += stretch->vectorInstructions;
  beginInstruction(next);
  for (const Instruction *instruction : stretch->working)
    instruction->execute(*instruction, *this);
  current = stretch->last;
  next = stretch->following;
}

void Wave::run(u64 turnEnd) {
  Statistics &statistics = processor->statistics;
  state = State::Running;
  while (state == State::Running) {
    if (!next) [[unlikely]] {
      next = kernel->successorOf(*current, current->address + current->size);
      current->next.store(next, std::memory_order_release);
    }
    if (next->effect != Effect::Any && !isWatchedClosely && !(mode.bits & Mode::indexesRegisters))
      runStretch();
    const Instruction *instruction = next;
    if (instruction->unit == Unit::Memory && waits.time() >= turnEnd)
      return;
    next = instruction->next.load(std::memory_order_acquire);
    if (!waits.areReady(instruction->uses)) {
      current = instruction;
      stopForUnready(kernel->context, waits.firstUnready(instruction->uses));
    }
    ++waits.issued;
    ++statistics.instructions;
    statistics.vectorInstructions += instruction->unit == Unit::Vector;
    beginInstruction(instruction);
    instruction->execute(*instruction, *this);
  }
}

void Wave::signalBarrier() {
  if (signalled)
    stop(Fault::Deadlock, "the wave signals the barrier twice without waiting");
  signalled = true;
  ++block->signalledWaves;
  block->completeBarrierIfDue();
}

void Wave::waitAtBarrier() {
  // The last wave to arrive yields too, or it would always be the first to leave.
  state = barrierComplete || block->waves.size() == 1 ? State::Yielded : State::AtBarrier;
  barrierComplete = false;
  roundsAtBarrier = 0;
}

void Wave::end() {
  state = State::Ended;
  madeProgress = true;
  --block->liveWaves;
  block->signalledWaves -= signalled;
  block->completeBarrierIfDue();
}

Block::Block() = default;
Block::~Block() = default;

void Block::completeBarrierIfDue() {
  if (!liveWaves || signalledWaves < liveWaves)
    return;
  signalledWaves = 0;
  u64 now = 0;
  for (const Wave &wave : waves)
    now = std::max(now, wave.waits.time());
  for (Wave &wave : waves) {
    wave.signalled = false;
    wave.waits.stallUntil(now);
    if (wave.state == Wave::State::AtBarrier)
      wave.state = Wave::State::Yielded;
    else
      wave.barrierComplete = true;
  }
  for (auto &observer : observers)
    observer->afterBarrier();
}

void SpinDetector::observe(const Wave &wave, u64 epoch) {
  // Hashing costs as much as a hundred instructions, so it waits for a run of yields in which nothing changed.
  constexpr unsigned stride = 16;
  if (epoch != savedEpoch) {
    *this = {};
    savedEpoch = epoch;
  }
  if (stuck || ++yields % stride)
    return;
  u64 hash = hashOf(wave);
  stuck = hash == savedHash;
  if (++sinceSave >= period) {
    savedHash = hash;
    sinceSave = 0;
    period *= 2;
  }
}

} // namespace ptx2amd::sim
