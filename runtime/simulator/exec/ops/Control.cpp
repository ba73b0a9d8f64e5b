// Branches, waits, barriers, clocks and hardware registers.
#include "exec/Kernel.h"
#include "exec/Observer.h"
#include "isa/WaitCounts.h"

#include <chrono>
#include <utility>

namespace ptx2amd::sim {
namespace {

constexpr std::string_view hints =
    "s_nop s_delay_alu s_clause s_setprio s_version s_waitcnt_depctr s_wait_alu s_inst_prefetch s_wakeup "
    "s_set_inst_prefetch_distance s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data s_prefetch_data_pc_rel "
    "s_buffer_prefetch_data s_incperflevel s_decperflevel s_ttracedata s_ttracedata_imm s_icache_inv "
    "s_dcache_wb s_dcache_wb_vol s_gl1_inv s_waitcnt_expcnt s_wait_expcnt s_wait_samplecnt "
    "s_wait_bvhcnt v_nop v_nop_e32 v_nop_e64 v_pipeflush";

void takeBranch(Wave &wave, i16 words) {
  const Instruction &branch = *wave.current;
  const Instruction *target = branch.target.load(std::memory_order_acquire);
  if (!target) {
    target = wave.kernel->successorOf(branch, branch.address + 4 + 4 * i64(words));
    branch.target.store(target, std::memory_order_release);
  }
  wave.jump(target);
}

void jumpTo(Wave &wave, u64 address) {
  const Instruction *target = wave.current->target.load(std::memory_order_acquire);
  if (!target || target->address != address) {
    target = wave.kernel->instructionAt(address);
    wave.current->target.store(target, std::memory_order_release);
  }
  wave.jump(target);
}

InstructionPtr decodeBranch(Decoder &decoder, std::string_view name) {
  i16 words = decoder.immediate16();
  if (name == "s_branch") {
    decoder.skipRest();
    return instruction([=](Wave &wave) { takeBranch(wave, words); });
  }
  if (consumePrefix(name, "s_cbranch_") && isOneOf(name, "scc0 scc1 vccz vccnz execz execnz")) {
    decoder.skipRest();
    Operand tested = Operand::scalar(name.starts_with("scc")   ? sgpr::scc
                                     : name.starts_with("vcc") ? sgpr::vcc
                                                               : sgpr::exec,
                                     Type::Mask);
    tested.count = tested.reg == sgpr::scc ? 1 : decoder.context.waveSize / 32;
    bool ifSet = name.ends_with("1") || name.ends_with("nz");
    return instruction([=, condition = ScalarSource::of(tested)](Wave &wave) {
      if (bool(wave.read(condition)) == ifSet)
        takeBranch(wave, words);
    });
  }
  if (!isOneOf(name, "s_getpc_b64 s_setpc_b64 s_swappc_b64 s_call_b64"))
    return nullptr;
  Operand link = name == "s_setpc_b64" ? Operand::scalar(sgpr::discard, Type::U64) : decoder.destination(Type::U64);
  Operand target = name == "s_getpc_b64" ? Operand() : decoder.source(Type::U64);
  InstructionPtr result = instruction([=](Wave &wave) {
    u64 address = wave.read(target);
    wave.write(link, wave.current->address + 4);
    if (target.isConstant())
      takeBranch(wave, words);
    else if (target.isScalar())
      jumpTo(wave, address);
  });
  result->isCall = isOneOf(name, "s_swappc_b64 s_call_b64");
  return result;
}

InstructionPtr decodeCacheControl(Decoder &decoder, std::string_view name) {
  bool writesBack = isOneOf(name, "buffer_wbl2 global_wb global_wbinv");
  bool invalidates = isOneOf(name, "buffer_inv global_inv global_wbinv");
  bool invalidatesAll = name.starts_with("buffer_wbinvl1"), isScalar = name.starts_with("s_dcache_inv");
  if (!writesBack && !invalidates && !invalidatesAll && !isScalar &&
      !isOneOf(name, "buffer_gl0_inv buffer_gl1_inv buffer_invl2"))
    return nullptr;
  Scope scope = takeScope(decoder);
  std::vector<CacheEvent> events;
  if (writesBack && scope >= Scope::Device)
    events.push_back(CacheEvent::WriteBack);
  if (invalidatesAll || (invalidates && scope >= Scope::Device) || name == "buffer_gl1_inv")
    events.push_back(CacheEvent::InvalidateOuter);
  if (invalidatesAll || (invalidates && scope >= Scope::Block) || name == "buffer_gl0_inv")
    events.push_back(CacheEvent::InvalidateInner);
  if (isScalar)
    events.push_back(CacheEvent::InvalidateScalar);
  bool isCounted = !isScalar && !name.starts_with("global_wb") && !name.starts_with("buffer_gl");
  return instruction([=](Wave &wave) {
    for (CacheEvent event : events)
      for (auto &observer : wave.block->observers)
        observer->afterCacheEvent(wave, event);
    if (isCounted)
      wave.waits.issue(Waits::VectorMemory);
  });
}

/// The host orders everything but a store before a load, so this is where it needs a fence.
void waitForStores(Wave &wave, unsigned allowed) {
  if (std::exchange(wave.processor->hasUnfencedStores, false))
    std::atomic_thread_fence(std::memory_order_seq_cst);
  for (auto &observer : wave.block->observers)
    observer->afterWaitForStores(wave, allowed);
}

InstructionPtr decodeWait(Decoder &decoder, std::string_view) {
  std::optional<WaitCounts> counts = WaitCounts::of(decoder);
  if (!counts)
    return nullptr;
  decoder.skipRest();
  return instruction([allowed = *counts](Wave &wave) {
    wave.waits.wait(Waits::VectorMemory, allowed.vector);
    wave.waits.wait(Waits::Lds, allowed.lds);
    wave.waits.wait(Waits::ScalarMemory, allowed.scalar);
    if (allowed.stores != WaitCounts::any)
      waitForStores(wave, allowed.stores);
  });
}

InstructionPtr decodeBarrier(Decoder &decoder, std::string_view name) {
  if (!isOneOf(name, "s_barrier s_barrier_signal s_barrier_signal_isfirst s_barrier_wait"))
    return nullptr;
  if (name != "s_barrier")
    if (Operand id = decoder.source(); !id.isConstant() || i16(id.value) != -1)
      unsupported("barrier number of", name);
  bool signals = name != "s_barrier_wait", waits = !contains(name, "signal"), reportsFirst = name.ends_with("isfirst");
  return instruction([=](Wave &wave) {
    if (reportsFirst)
      wave.setScc(wave.block->signalledWaves == 0);
    if (signals)
      wave.signalBarrier();
    if (waits)
      wave.waitAtBarrier();
  });
}

u64 nanoseconds() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

/// The shader clock counts one for each instruction that the host thread has simulated, and stands for 1 GHz.
u64 readCycles(Wave &wave) {
  wave.madeProgress = true;
  return wave.processor->cycles();
}

/// The 100 MHz clock is the host's. A sleep costs host time only if the wave goes on to look at it.
u64 readRealTime(Wave &wave) {
  wave.madeProgress = true;
  u64 now = nanoseconds();
  while (now < wave.wakeTime)
    now = nanoseconds();
  return now / 10;
}

InstructionPtr decodeTime(Decoder &decoder, std::string_view name) {
  if (isOneOf(name, "s_sleep s_sleep_var")) {
    return instruction([units = decoder.source()](Wave &wave) {
      constexpr u64 longestDebt = 100'000'000;
      u64 cycles = 64 * bitField(wave.read(units), 0, 7), now = nanoseconds();
      wave.processor->idleCycles += cycles;
      wave.wakeTime = std::min(std::max(wave.wakeTime, now) + cycles, now + longestDebt);
      wave.polls = true;
      wave.yield();
    });
  }
  constexpr unsigned getRealTime = 131;
  bool isMessage = name.starts_with("s_sendmsg_rtn_") && decoder.bytes[0] == getRealTime;
  if (!isMessage && !isOneOf(name, "s_memtime s_memrealtime"))
    return nullptr;
  Operand result = decoder.destination();
  decoder.skipRest();
  return instruction([result, read = name == "s_memtime" ? readCycles : readRealTime](Wave &wave) {
    wave.write(result, read(wave));
    wave.waits.issue(Waits::ScalarMemory, RegisterBits::of(result));
  });
}

struct HardwareField {
  unsigned id, first, width;

  explicit HardwareField(u16 code)
      : id(bitField(code, 0, 6)), first(bitField(code, 6, 5)), width(bitField(code, 11, 5) + 1) {}
  u32 replaceIn(u32 word, u32 value) const {
    u32 mask = lowBits(width) << first;
    return (word & ~mask) | (value << first & mask);
  }
};

enum HardwareRegister {
  ModeId = 1,
  Gfx9HwId = 4,
  ShMemBases = 15,
  ScratchLo = 20,
  ScratchHi,
  XccId = 20,
  HwId1 = 23,
  HwId2,
  CyclesLo = 29,
  CyclesHi
};

/// Consecutive compute units lie in different shader engines, and on different dies or in different shader arrays where
/// the target has those. A block's waves are spread over the SIMDs.
u32 readHardwareRegister(Wave &wave, unsigned id) {
  const Arch &arch = *wave.kernel->context.arch;
  unsigned unit = wave.block->computeUnit, slot = wave.index / 4, simd = wave.index % 4;
  unsigned half = unit % 2, engine = unit / 2 % 2, position = unit / 4;
  if (id == ModeId)
    return wave.mode.bits;
  if (id == ShMemBases && arch.generation < 12)
    return sharedAperture >> 48 << 16 | privateAperture >> 48;
  if (arch.generation < 10) {
    if (id == Gfx9HwId)
      return slot | simd << 4 | position << 8 | (arch.cdna >= 3 ? engine : unit % 4) << 13;
    if (id == XccId && arch.cdna >= 3)
      return half;
  } else if (id == HwId1 || id == HwId2) {
    return id == HwId1 ? slot | simd << 8 | position << 10 | half << 16 | engine << 18 : 0;
  } else if (id == ScratchLo || id == ScratchHi) {
    return wave.sgprs[sgpr::flatScratch + id - ScratchLo];
  } else if (id == CyclesLo) {
    return bitField(readCycles(wave), 0, arch.generation >= 12 ? 32 : 20);
  } else if (id == CyclesHi && arch.generation >= 12) {
    return readCycles(wave) >> 32;
  }
  stop(Fault::IllegalInstruction, "the simulator cannot read hardware register %u", id);
}

InstructionPtr writeHardwareRegister(HardwareField field, Operand value, const Arch &arch) {
  if (arch.generation >= 10 && (field.id == ScratchLo || field.id == ScratchHi))
    return instruction([=](Wave &wave) {
      u32 &word = wave.sgprs[sgpr::flatScratch + field.id - ScratchLo];
      word = field.replaceIn(word, wave.read(value));
    });
  if (field.id != ModeId)
    stop(Fault::IllegalInstruction, "the simulator cannot write hardware register %u", field.id);
  return instruction([=](Wave &wave) {
    constexpr u32 changeable = 0xff | Mode::dx10Clamp | Mode::halfOverflowSaturates;
    u32 bits = field.replaceIn(wave.mode.bits, wave.read(value));
    if (u32 others = (bits ^ wave.mode.bits) & ~changeable)
      stop(Fault::IllegalInstruction, "the simulator cannot change bits 0x%x of MODE", others);
    wave.mode.bits = bits;
  });
}

InstructionPtr decodeHardwareRegister(Decoder &decoder, std::string_view name) {
  if (isOneOf(name, "s_round_mode s_denorm_mode"))
    return writeHardwareRegister(HardwareField(ModeId | (name == "s_round_mode" ? 0 : 4) << 6 | 3 << 11),
                                 decoder.source(), decoder.arch);
  HardwareField field(decoder.immediate16());
  if (name == "s_getreg_b32") {
    Operand result = decoder.destination();
    decoder.skipRest();
    return instruction([=](Wave &wave) {
      wave.write(result, bitField(readHardwareRegister(wave, field.id), field.first, field.width));
    });
  }
  if (!isOneOf(name, "s_setreg_b32 s_setreg_imm32_b32"))
    return nullptr;
  decoder.skipOperand();
  return writeHardwareRegister(field, decoder.source(), decoder.arch);
}

/// gfx9's way to index vector registers: M0 holds the index, and which operands it applies to.
InstructionPtr decodeIndexing(Decoder &decoder, std::string_view name) {
  if (name == "s_set_gpr_idx_off")
    return instruction([](Wave &wave) { wave.mode.bits &= ~Mode::indexesRegisters; });
  if (name != "s_set_gpr_idx_on")
    return nullptr;
  Operand index = decoder.source();
  decoder.skipRest();
  return instruction([index, operands = decoder.bytes[1] & 15u](Wave &wave) {
    wave.sgprs[sgpr::m0] = (wave.sgprs[sgpr::m0] & ~0xf0ffu) | u8(wave.read(index)) | operands << 12;
    wave.mode.bits |= Mode::indexesRegisters;
  });
}

InstructionPtr decodeMiscellaneous(Decoder &decoder, std::string_view name) {
  constexpr unsigned deallocateVgprs = 3;
  InstructionPtr result;
  if (isOneOf(name, hints) ||
      (name == "s_sendmsg" && decoder.arch.generation >= 11 && decoder.immediate16() == deallocateVgprs))
    result = instruction([](Wave &) {}, Effect::None);
  else if (name == "s_endpgm")
    result = instruction([](Wave &wave) { wave.end(); });
  else if (name == "s_trap")
    result =
        instruction([id = decoder.immediate16()](Wave &) { stop(Fault::Trap, "the kernel executed s_trap %u", id); });
  else if (name == "s_code_end")
    stop(Fault::IllegalInstruction, "control runs off the end of the code");
  if (result)
    decoder.skipRest();
  return result;
}

} // namespace

InstructionPtr decodeControl(Decoder &decoder) {
  for (auto group : {decodeWait, decodeCacheControl, decodeMiscellaneous, decodeBranch, decodeBarrier, decodeTime,
                     decodeHardwareRegister, decodeIndexing})
    if (InstructionPtr result = group(decoder, decoder.mnemonic))
      return result;
  return nullptr;
}

} // namespace ptx2amd::sim
