// Loads, stores and atomics. Their mnemonics are regular, so they are taken apart rather than listed.
#include "Addressing.h"
#include "Atomics.h"
#include "Lanes.h"
#include "Transfers.h"
#include "exec/Memory.h"
#include "isa/Decoder.h"

#include <algorithm>

namespace ptx2amd::sim {
namespace {

using Kind = Addressing::Kind;

bool cutOut(std::string &text, std::string_view part) {
  size_t at = text.find(part);
  return at != text.npos && (text.erase(at, part.size()), true);
}

/// What every vector memory instruction has.
struct MemoryInstruction : Instruction {
  MemoryInstruction(Execute execute, Kind kind) : Instruction(execute), addressing(kind) {}

  Scope scope = Scope::None;
  bool countsAsVector = false;
  RegisterBits destination;
  Addressing addressing;

  /// A flat access is in both counters, but its data comes through LDS only for the lanes whose address is there.
  SIM_INLINE void issue(Wave &wave, const Access &access) const {
    if (addressing.kind == Kind::Lds || addressing.kind == Kind::Flat)
      wave.waits.issue(Waits::Lds, addressing.kind == Kind::Lds || access.reachesLds ? destination : RegisterBits());
    if (countsAsVector)
      wave.waits.issue(Waits::VectorMemory, destination);
  }

  SIM_INLINE Access resolve(Wave &wave, Access::Kind kind, unsigned bytes, const Addressing &where,
                            const Operand *stored = nullptr) const {
    Access access(kind, bytes, wave.exec());
    access.data = stored;
    access.coherent = scope != Scope::None;
    access.scope = scope;
    if (access.lanes)
      where.resolve(wave, access);
    return access;
  }

  static void notePoll(Wave &wave, const Access &access, const u32 *row) {
    if (unsigned lane = std::countr_zero(access.lanes); access.lanes)
      wave.notePoll(u64(access.host[lane]) * 31 + row[lane]);
  }
};

template <class Derived> void executeAs(const Instruction &self, Wave &wave) {
  static_cast<const Derived &>(self).run(wave);
}

/// Some LDS instructions make two accesses.
struct Transfer : MemoryInstruction {
  using MemoryInstruction::MemoryInstruction;

  const TransferShape *shape = nullptr;
  Operand data, secondData;
  std::optional<Addressing> second;

  /// Takes the short way for an access to LDS that is within bounds. Returns false if it needs the long one.
  /// `move` gets the places and lanes of one access, and the first register of its data.
  template <class Move> SIM_INLINE bool movesPlainly(Wave &wave, Move move) const {
    LaneMask lanes = wave.exec();
    if (wave.isWatchedClosely || !lanes)
      return false;
    alignas(32) u32 offsets[maxLanes];
    const u32 *row = wave.vgpr(addressing.vector.reg);
    u32 highest = 0;
    auto take = [&](size_t lane, u32 offset) { highest = std::max(highest, offsets[lane] = offset); };
    if (lanes == wave.allLanes)
      forLanes(wave.lanes, [&](size_t lane) { take(lane, row[lane]); });
    else
      forLanes(wave.lanes, lanes, [&, first = row[std::countr_zero(lanes)]](size_t lane, u32 active) {
        take(lane, active ? row[lane] : first);
      });
    std::vector<std::byte> &lds = wave.block->lds;
    u64 end = highest + std::max(addressing.offset, second ? second->offset : 0) + shape->bytes;
    if (end > lds.size())
      return false;
    auto moveAt = [&](const Addressing &where, const Operand &registers) SIM_INLINE_LAMBDA {
      LdsPlaces places{lds.data() + where.offset, offsets};
      ++wave.processor->statistics.ldsAccesses;
      if (wave.isObserved)
        for (auto &observer : wave.block->observers)
          observer->beforePlainLdsAccess(wave, places, shape->bytes, lanes);
      move(places, lanes, wave.vgpr(registers.reg));
    };
    moveAt(addressing, data);
    if (second)
      moveAt(*second, secondData);
    wave.waits.issue(Waits::Lds, destination);
    return true;
  }
};

struct LoadInstruction final : Transfer {
  explicit LoadInstruction(Kind kind) : Transfer(executeAs<LoadInstruction>, kind) {}

  void run(Wave &wave) const {
    Access access = resolve(wave, Access::Kind::Load, shape->bytes, addressing);
    u32 *rows = wave.vgpr(data.reg);
    if (second)
      load(wave, resolve(wave, Access::Kind::Load, shape->bytes, *second), wave.vgpr(secondData.reg));
    if (data.width == 32)
      load(wave, access, rows);
    else
      loadHalf(wave, access, rows);
    if (addressing.kind == Kind::Buffer)
      for (unsigned word = 0; word < data.count; ++word)
        forEachLane(wave.exec() & ~access.lanes,
                    [&](unsigned lane) { rows[word * wave.lanes + lane] &= ~(lowBits(data.width) << data.shift); });
    if (scope != Scope::None)
      notePoll(wave, access, rows);
    issue(wave, access);
  }

  SIM_INLINE static void runInLds(const Instruction &self, Wave &wave) {
    const auto &load = static_cast<const LoadInstruction &>(self);
    if (!load.movesPlainly(wave, [&](LdsPlaces places, LaneMask lanes, u32 *rows) {
          load.shape->inLds.load(places, lanes, rows, wave.lanes);
        }))
      load.run(wave);
  }

  void load(const Wave &wave, const Access &access, u32 *rows) const {
    shape->anywhere.load(access.host.data(), access.lanes, rows, wave.lanes);
  }

  void loadHalf(const Wave &wave, const Access &access, u32 *row) const {
    std::array<u32, maxLanes> values{};
    load(wave, access, values.data());
    forLanes(wave.lanes, access.lanes, [&, shift = data.shift](size_t lane, u32 active) {
      u32 half = 0xffffu << shift & active;
      row[lane] = (row[lane] & ~half) | (values[lane] << shift & half);
    });
  }
};

struct StoreInstruction final : Transfer {
  explicit StoreInstruction(Kind kind) : Transfer(executeAs<StoreInstruction>, kind) {}

  void run(Wave &wave) const {
    Access access = store(wave, addressing, data);
    if (second)
      store(wave, *second, secondData);
    issue(wave, access);
  }

  SIM_INLINE static void runInLds(const Instruction &self, Wave &wave) {
    const auto &store = static_cast<const StoreInstruction &>(self);
    if (!store.movesPlainly(wave, [&](LdsPlaces places, LaneMask lanes, const u32 *rows) {
          wave.madeProgress |= store.shape->inLds.store(places, lanes, rows, wave.lanes, store.data.shift);
        }))
      store.run(wave);
  }

  Access store(Wave &wave, const Addressing &where, const Operand &from) const {
    Access access = resolve(wave, Access::Kind::Store, shape->bytes, where, &from);
    wave.madeProgress |=
        shape->anywhere.store(access.host.data(), access.lanes, wave.vgpr(from.reg), wave.lanes, from.shift);
    return access;
  }
};

struct AtomicInstruction final : MemoryInstruction {
  explicit AtomicInstruction(Kind kind) : MemoryInstruction(executeAs<AtomicInstruction>, kind) {}

  AtomicOp op;
  Operand result, data, second;
  bool flushesGlobal = false, losesHostUpdates = false;

  void run(Wave &wave) const {
    Access access = resolve(wave, Access::Kind::Atomic, op.bytes, addressing);
    auto read = [&](const Operand &operand, unsigned lane) -> u64 {
      const u32 *row = wave.vgpr(operand.reg);
      return operand.isOff() ? 0 : row[lane] | (op.bytes == 8 ? u64(row[wave.lanes + lane]) << 32 : 0);
    };
    forEachLane(access.lanes, [&](unsigned lane) {
      std::byte *place = access.host[lane];
      if (hasLane(access.halfOutside, lane) && (second.isOff() || (read(data, lane) ^ read(second, lane)) >> 16))
        stopLane(lane, Fault::IllegalAddress, "a 4-byte atomic changes 2 bytes past the end of its memory");
      Space space = size_t(place - wave.block->lds.data()) < wave.block->lds.size() ? Space::Lds : Space::Global;
      u64 old = applyAtomically(place, space, op.bytes, updateAt(wave, place, space, lane), read(data, lane),
                                read(second, lane), wave.madeProgress);
      for (unsigned word = 0; result.isVector() && word < op.bytes / 4; ++word)
        wave.vgpr(result.reg + word)[lane] = old >> 32 * word;
    });
    if (result.isVector())
      notePoll(wave, access, wave.vgpr(result.reg));
    issue(wave, access);
  }

  AtomicOp::Update updateAt(const Wave &wave, std::byte *place, Space space, unsigned lane) const {
    if (u64(place) & (op.bytes - 1))
      stopLane(lane, Fault::MisalignedAddress, "a %u-byte atomic is misaligned by %lu", op.bytes,
               u64(place) % op.bytes);
    if (!op.flushing && !losesHostUpdates)
      return op.update;
    bool isLds = space == Space::Lds;
    if (!isLds && losesHostUpdates && wave.processor->regions.find(u64(place))->kind == Region::Kind::Host)
      stopLane(lane, Fault::IllegalAddress,
               "PCIe has only integer add, exchange and compare-and-swap, so %s on pinned or managed memory, or on "
               "another device's",
               scope == Scope::System ? "this operation is not atomic for the whole system"
                                      : "this atomic can be lost");
    return op.flushing && (isLds ? wave.mode.flushesOutputs(true) : flushesGlobal) ? op.flushing : op.update;
  }
};

/// Takes what follows the vector operands.
void finishAddressing(Decoder &decoder, MemoryInstruction &instruction, bool returnsData, bool isAtomic = false) {
  Addressing &addressing = instruction.addressing;
  if (addressing.kind == Kind::Buffer) {
    addressing.vector = decoder.source();
    addressing.resource = decoder.source();
    decoder.flag("offen");
  }
  if (decoder.operandsLeft())
    addressing.scalar = ScalarSource::of(decoder.source());
  addressing.offset = decoder.number("offset").value_or(0);
  instruction.unit = Unit::Memory;
  instruction.scope = takeScope(decoder, isAtomic);
  // From gfx10 on, what returns nothing has a counter of its own.
  instruction.countsAsVector = addressing.kind != Kind::Lds && (returnsData || decoder.arch.generation < 10);
}

InstructionPtr decodeTransfer(Decoder &decoder, Kind kind, bool isLoad, std::string name) {
  bool isHigh = cutOut(name, "_d16_hi"), isHalf = isHigh || cutOut(name, "_d16");
  unsigned stride = cutOut(name, "st64") || cutOut(name, "_stride64") ? 64 : 1;
  bool isDouble = cutOut(name, "_2addr") || (name.starts_with("2") && cutOut(name, "2"));
  const TransferShape *shape = findShape(std::string_view(name).substr(!name.empty()));
  if (!shape || !shape->anywhere.load)
    return nullptr;

  std::unique_ptr<Transfer> result(isLoad ? static_cast<Transfer *>(new LoadInstruction(kind))
                                          : new StoreInstruction(kind));
  result->shape = shape;
  if (!isLoad && kind != Kind::Buffer)
    result->addressing.vector = decoder.source();
  result->data = decoder.parse(Type::U32, isLoad);
  if (isLoad ? isHalf : shape->bytes < 4) {
    result->data.width = 16;
    result->data.shift = 16 * isHigh;
  }
  if (!isLoad)
    decoder.use(result->data);
  else if (kind != Kind::Buffer)
    result->addressing.vector = decoder.source();
  if (isDouble && !isLoad)
    result->secondData = decoder.source();
  if (isLoad)
    result->destination = RegisterBits::of(result->data);
  finishAddressing(decoder, *result, isLoad);
  if (isDouble) {
    result->second = result->addressing;
    result->addressing.offset = decoder.number("offset0").value_or(0) * stride * shape->bytes;
    result->second->offset = decoder.number("offset1").value_or(0) * stride * shape->bytes;
    if (isLoad)
      result->secondData.reg = result->data.reg + result->data.count / 2;
  }
  if (kind == Kind::Lds && !(isLoad && isHalf))
    result->execute = isLoad ? vectorised<LoadInstruction::runInLds> : vectorised<StoreInstruction::runInLds>;
  return result;
}

InstructionPtr decodeAtomic(Decoder &decoder, Kind kind, std::string name) {
  bool returns = kind == Kind::Lds ? cutOut(name, "_rtn") : decoder.operandsLeft() == (kind == Kind::Flat ? 3u : 4u);
  const AtomicOp *op = findAtomic(name);
  if (!op)
    return nullptr;
  auto result = std::make_unique<AtomicInstruction>(kind);
  result->op = *op;
  result->flushesGlobal = decoder.arch.cdna == 1 || decoder.arch.cdna == 2;
  if (kind != Kind::Buffer) {
    if (returns)
      result->result = decoder.parse(Type::U32, /*isDestination=*/true);
    result->addressing.vector = decoder.source();
  }
  result->data = decoder.source();
  if (unsigned words = op->bytes / 4; result->data.count > words) {
    result->second = result->data;
    result->second.reg += words;
  } else if (kind == Kind::Lds && decoder.operandsLeft()) {
    result->second = decoder.source();
  }
  if (kind == Kind::Buffer) {
    returns = decoder.flag("glc") || decoder.flag("sc0") || contains(decoder.text("th").value_or(""), "RETURN");
    result->result = returns ? result->data : Operand();
  }
  result->destination = RegisterBits::of(result->result);
  finishAddressing(decoder, *result, returns, /*isAtomic=*/true);
  result->losesHostUpdates = kind != Kind::Lds && !isPcieAtomic(name) &&
                             (result->scope == Scope::System || !decoder.arch.allAtomicsReachHostMemory());
  return result;
}

} // namespace

InstructionPtr decodeVectorMemory(Decoder &decoder) {
  static constexpr std::pair<std::string_view, Kind> prefixes[] = {{"flat_", Kind::Flat},
                                                                   {"global_", Kind::Global},
                                                                   {"scratch_", Kind::Scratch},
                                                                   {"buffer_", Kind::Buffer},
                                                                   {"ds_", Kind::Lds}};
  for (auto [prefix, kind] : prefixes) {
    std::string_view name = decoder.mnemonic;
    if (!consumePrefix(name, prefix))
      continue;
    if (consumePrefix(name, "load") || consumePrefix(name, "read"))
      return decodeTransfer(decoder, kind, /*isLoad=*/true, std::string(name));
    if (!name.starts_with("storexchg") && (consumePrefix(name, "store") || consumePrefix(name, "write")))
      return decodeTransfer(decoder, kind, /*isLoad=*/false, std::string(name));
    if (kind == Kind::Lds || consumePrefix(name, "atomic_"))
      return decodeAtomic(decoder, kind, std::string(name));
  }
  return nullptr;
}

InstructionPtr decodeScalarMemory(Decoder &decoder) {
  std::string_view name = decoder.mnemonic;
  const TransferShape *shape = consumePrefix(name, "s_load_") ? findShape(name) : nullptr;
  if (!shape)
    return nullptr;
  Operand result = decoder.destination();
  ScalarSource base = ScalarSource::of(decoder.source(Type::U64)), index = ScalarSource::of(decoder.source());
  i64 offset = decoder.number("offset").value_or(0);
  takeScope(decoder);
  InstructionPtr load = instruction(
      [=, destination = RegisterBits::of(result), bytes = shape->bytes, isSigned = name.starts_with("i")](Wave &wave) {
        std::array<u32, 16> discarded;
        u32 *words = result.reg == sgpr::discard ? discarded.data() : &wave.sgprs[result.reg];
        loadScalar(wave, wave.read(base) + wave.read(index) + offset, bytes, words);
        if (bytes < 4)
          *words = isSigned ? signExtend(*words, 8 * bytes) : bitField(*words, 0, 8 * bytes);
        wave.waits.issue(Waits::ScalarMemory, destination);
      });
  load->unit = Unit::Memory;
  return load;
}

} // namespace ptx2amd::sim
