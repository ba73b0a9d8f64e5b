#include "Cost.h"

#include "Machine.h"

#include <llvm/ADT/STLExtras.h>

namespace ptx2amd::sim {
namespace {

using Kind = Cost::Kind;

class Pricer {
public:
  Pricer(std::string_view text, const CodeContext &context, std::span<const u8> bytes)
      : footprint(Footprint::of(text, context, bytes)), decoder(text, context, bytes), name(footprint.name),
        arch(*context.arch), machine(Machine::of(arch)), pipeline(machine.pipeline),
        passes(context.waveSize > arch.defaultWaveSize() ? 2 : 1) {}

  Cost price() {
    cost.issueCycles = cost.portCycles = pipeline.cadence;
    cost.reads = footprint.reads;
    if (footprint.is(Footprint::VectorAlu))
      priceVector();
    else if (footprint.is(Footprint::VectorMemory | Footprint::Lds))
      priceMemory();
    else
      priceScalar();
    llvm::erase_if(cost.reads, [](Registers some) { return !some.count; });
    for (Registers source : cost.reads)
      cost.readFilter |= Cost::filterOf(source);
    for (Registers result : cost.writes)
      cost.writeFilter |= Cost::filterOf(result);
    cost.isFree = cost.kind == Kind::Local && !cost.issueCycles && !cost.drains && cost.reads.empty();
    return cost;
  }

private:
  void priceVector() {
    cost.kind = Kind::Vector;
    cost.port = Cost::VectorPort;
    cost.writes = footprint.writes;
    unsigned cycles = vectorCycles() * passes;
    cost.latency = pipeline.vectorLatency + cycles - pipeline.cadence;
    if (footprint.is(Footprint::Matrix)) {
      cost.pipe = Cost::Matrix;
      cost.latency = cost.pipeCycles = matrixCycles();
      // Only CDNA's matrix core works beside the vector unit, and it has no part in the widest types.
      if (!arch.cdna || footprint.is(Footprint::DoubleMatrix | Footprint::SingleMatrix))
        cost.portCycles = cost.pipeCycles;
    } else if (footprint.is(Footprint::Transcendental) && arch.generation >= 10 && !isDouble()) {
      cost.pipe = Cost::Transcendental;
      cost.pipeCycles = cycles;
      cost.latency = 2 * pipeline.vectorLatency;
    } else {
      cost.portCycles = cycles;
    }
    // A carry or a comparison goes straight to the next vector instruction.
    cost.maskLatency = footprint.is(Footprint::ReadsLane) ? cost.latency : cycles;
  }

  bool isDouble() const { return contains(name, "_f64"); }

  unsigned vectorCycles() const {
    unsigned quarterRate = 4 * pipeline.cadence;
    if (footprint.is(Footprint::Transcendental))
      return isDouble() ? std::max(machine.doubleCycles, quarterRate) : quarterRate;
    if (isDouble())
      return machine.doubleCycles;
    if (isOneOf(name, "v_mul_lo_u32 v_mul_hi_u32 v_mul_hi_i32") || contains(name, "64_u32") || contains(name, "64_i32"))
      return pipeline.multiply;
    return contains(name, "_b64") || contains(name, "_i64") || contains(name, "_u64") ? pipeline.shift64
                                                                                      : pipeline.cadence;
  }

  unsigned matrixCycles() const {
    if (arch.cdna)
      return footprint.passes * pipeline.cadence;
    if (arch.generation == 11)
      return name.ends_with("iu4") ? 16 : 32;
    return name.ends_with("f16") ? 16 : 8;
  }

  void priceMemory() {
    bool isLds = footprint.is(Footprint::Lds);
    cost.kind = Kind::Memory;
    cost.port = isLds ? Cost::LdsPort : Cost::MemoryPort;
    cost.isAtomic = contains(name, "atomic");
    cost.isStore = contains(name, "store") || contains(name, "_wb");
    bool returnsNothing = cost.isStore || (cost.isAtomic && footprint.writes.empty());
    if (isLds || name.starts_with("flat_"))
      cost.counters |= 1 << Cost::Lds;
    if (!isLds && !name.starts_with("buffer_gl"))
      cost.counters |= 1 << (returnsNothing && arch.generation >= 10 ? Cost::Stores : Cost::Loads);
    unsigned sent = 0;
    for (Registers source : footprint.reads)
      sent += source.file == Sgprs ? 0 : source.count;
    cost.sendCycles = std::max(sent, 1u) * decoder.context.waveSize / 32;
    Scope scope = takeScope(decoder, cost.isAtomic);
    cost.firstLevel = scope >= Scope::Device ? machine.l2 : scope == Scope::Block && pipeline.halves > 1;
  }

  void priceScalar() {
    cost.drains = footprint.drains;
    cost.waits = WaitCounts::of(decoder);
    if (name.starts_with("s_load")) {
      cost.kind = Kind::ScalarLoad;
      cost.port = Cost::ScalarPort;
      cost.counters = 1 << Cost::ScalarLoads;
    } else if (footprint.is(Footprint::Branch | Footprint::JumpsIndirectly)) {
      cost.kind = Kind::Jump;
      cost.drains = contains(name, "_vcc") || name == "s_branch" ? 0 : Footprint::SgprWritesOfScalar;
      if (footprint.is(Footprint::ReadsExec))
        cost.reads.push_back(execRegister);
    } else if (name.starts_with("s_barrier")) {
      cost.kind = Kind::Barrier;
      cost.signals = name != "s_barrier_wait";
      cost.awaitsBarrier = !contains(name, "signal");
    } else if (name == "s_endpgm") {
      cost.kind = Kind::End;
      cost.waits = {.vector = 0, .lds = 0, .scalar = 0, .stores = 0};
    } else if (isOneOf(name, "s_delay_alu s_wait_alu s_waitcnt_depctr")) {
      cost.issueCycles = 0;
    } else if (name == "s_sleep") {
      cost.issueCycles += 64 * bitField(decoder.immediate16(), 0, 7);
    } else if (footprint.is(Footprint::Control)) {
      cost.issueCycles *= footprint.waitStates;
    } else {
      cost.kind = Kind::Scalar;
      cost.port = Cost::ScalarPort;
      cost.writes = footprint.writes;
      cost.latency = pipeline.scalarLatency * (name.ends_with("_f32") || name.ends_with("_f16") ? 2 : 1);
    }
  }

  const Footprint footprint;
  Decoder decoder;
  const std::string_view name;
  const Arch &arch;
  const Machine &machine;
  const Pipeline &pipeline;
  const unsigned passes; // RDNA takes a wave of 64 in two halves.
  Cost cost;
};

} // namespace

Cost Cost::of(std::string_view text, const CodeContext &context, std::span<const u8> bytes, unsigned index) {
  Cost cost = Pricer(text, context, bytes).price();
  cost.index = index;
  return cost;
}

} // namespace ptx2amd::sim
