// Instructions that move values between lanes, or between a lane and a scalar register.
#include "IntegerMath.h"
#include "Lanes.h"
#include "exec/Wave.h"
#include "isa/Decoder.h"

namespace ptx2amd::sim {
namespace {

using Row = std::array<u32, maxLanes>;
using LaneNumbers = std::array<u8, maxLanes>;

/// What a lane gets when its source lane is not active.
enum class Inactive : u8 { Zero, Read, Keep };

SIM_INLINE void gather(Wave &wave, const Operand &result, const Operand &data, Inactive inactive,
                       const LaneNumbers &sources) {
  LaneMask exec = wave.exec(), readable = inactive == Inactive::Read ? wave.allLanes : exec;
  alignas(32) Row values;
  LaneMask valid = gatherLanes(wave.vgpr(data.reg), sources.data(), readable, values.data(), wave.lanes);
  zeroOtherLanes(values.data(), valid, wave.lanes);
  copyLanes(values.data(), wave.vgpr(result.reg), inactive == Inactive::Keep ? exec & valid : exec, wave.lanes);
}

template <class Source> LaneNumbers listSources(Source source) {
  LaneNumbers sources;
  for (unsigned lane = 0; lane < maxLanes; ++lane)
    sources[lane] = source(lane);
  return sources;
}

InstructionPtr decodeLaneAccess(Decoder &decoder, std::string_view name) {
  if (!isOneOf(name, "v_readfirstlane_b32 v_readlane_b32 v_writelane_b32"))
    return nullptr;
  Operand result = decoder.destination(), data = decoder.source();
  if (name == "v_readfirstlane_b32")
    return instruction([=](Wave &wave) { wave.write(result, wave.readLane(data, wave.firstActiveLane())); });
  Operand lane = decoder.source();
  if (name == "v_readlane_b32")
    return instruction([=](Wave &wave) { wave.write(result, wave.readLane(data, wave.read(lane) % wave.lanes)); });
  return instruction([=](Wave &wave) { wave.vgpr(result.reg)[wave.read(lane) % wave.lanes] = wave.read(data); });
}

InstructionPtr decodePermlane(Decoder &decoder, std::string_view name) {
  if (name == "v_permlane64_b32")
    return instruction([result = decoder.destination(), data = decoder.source(),
                        sources = listSources([](unsigned lane) { return lane ^ 32; })](Wave &wave) {
      if (wave.lanes == 64)
        vectorised<gather>(wave, result, data, Inactive::Read, sources);
    });
  if (!isOneOf(name, "v_permlane16_b32 v_permlanex16_b32 v_permlane16_var_b32 v_permlanex16_var_b32"))
    return nullptr;
  Operand result = decoder.destination(), data = decoder.source(), low = decoder.source();
  Operand high = low.isVector() ? Operand() : decoder.source();
  BitList control = decoder.bitList("op_sel");
  Inactive inactive = control[0] ? Inactive::Read : control[1] ? Inactive::Zero : Inactive::Keep;
  return instruction([=, flip = contains(name, "x16") ? 16u : 0u](Wave &wave) {
    u64 selectors = u32(wave.read(low)) | wave.read(high) << 32;
    LaneNumbers sources;
    for (unsigned place = 0; place < 16; ++place)
      sources[place] = sources[place + 16] = sources[place + 32] = sources[place + 48] = selectors >> place * 4;
    if (low.isVector())
      std::copy_n(wave.vgpr(low.reg), wave.lanes, sources.begin());
    for (unsigned lane = 0; lane < maxLanes; ++lane)
      sources[lane] = ((lane & ~15u) ^ flip) | sources[lane] % 16;
    vectorised<gather>(wave, result, data, inactive, sources);
  });
}

InstructionPtr decodeSwap(Decoder &decoder, std::string_view name) {
  if (isOneOf(name, "v_swap_b32 v_swap_b16"))
    return instruction([a = decoder.destination(), b = decoder.destination()](Wave &wave) {
      forEachLane(wave.exec(), [&](unsigned lane) {
        u32 &x = wave.vgpr(a.reg)[lane], &y = wave.vgpr(b.reg)[lane];
        u32 difference = (x >> a.shift ^ y >> b.shift) & lowBits(a.width);
        x ^= difference << a.shift;
        y ^= difference << b.shift;
      });
    });
  if (!isOneOf(name, "v_permlane16_swap_b32 v_permlane32_swap_b32"))
    return nullptr;
  // The odd rows (or the upper half) of the first register trade places with the even ones of the second.
  Operand a = decoder.destination(), b = decoder.destination();
  bool readsInactive = decoder.flag("fi"), zeroesInactive = decoder.flag("bound_ctrl");
  return instruction([=, distance = contains(name, "16") ? 16u : 32u](Wave &wave) {
    LaneMask exec = wave.exec();
    for (unsigned lane = 0; lane < wave.lanes; ++lane) {
      if (lane & distance)
        continue;
      u32 &upper = wave.vgpr(a.reg)[lane + distance], &lower = wave.vgpr(b.reg)[lane];
      u32 oldUpper = upper, oldLower = lower;
      auto move = [&](u32 &to, unsigned toLane, u32 value) {
        bool isValid = readsInactive || hasLane(exec, toLane ^ distance);
        if (hasLane(exec, toLane) && (isValid || zeroesInactive))
          to = isValid ? value : 0;
      };
      move(upper, lane + distance, oldLower);
      move(lower, lane, oldUpper);
    }
  });
}

unsigned swizzleSource(unsigned lane, u16 pattern) {
  unsigned low = bitField(pattern, 0, 5), middle = bitField(pattern, 5, 5), within = lane & 31;
  if (pattern >= 0xe000) // The order of an FFT.
    within = reverseBits(within) >> 27 >> std::popcount(low) | (within & low);
  else if (pattern >= 0xc000) // A rotation of the bits outside a mask.
    within = (within & low) | ((within + (bitField(pattern, 10, 1) ? -middle : middle)) & ~low);
  else if (pattern >= 0x8000)
    within = (within & ~3u) | bitField(pattern, 2 * (within & 3), 2);
  else
    within = ((within & low) | middle) ^ bitField(pattern, 10, 5);
  return (lane & 32) | (within & 31);
}

void scatter(Wave &wave, const Operand &result, const Operand &data, const LaneNumbers &targets) {
  Row values{};
  forEachLane(wave.exec(), [&](unsigned lane) { values[targets[lane]] = wave.readLane(data, lane); });
  forEachLane(wave.exec(), [&](unsigned lane) { wave.vgpr(result.reg)[lane] = values[lane]; });
}

/// These go through the LDS crossbar, so they count as LDS instructions although they touch no memory.
InstructionPtr decodeCrossbar(Decoder &decoder, std::string_view name) {
  if (name == "ds_swizzle_b32") {
    decoder.flag("offset");
    LaneNumbers sources = listSources([&](unsigned lane) { return swizzleSource(lane, decoder.immediate16()); });
    Operand result = decoder.parse(Type::U32, /*isDestination=*/true), data = decoder.source();
    return instruction([=](Wave &wave) {
      vectorised<gather>(wave, result, data, Inactive::Zero, sources);
      wave.waits.issue(Waits::Lds, RegisterBits::of(result));
    });
  }
  if (!isOneOf(name, "ds_bpermute_b32 ds_bpermute_fi_b32 ds_permute_b32"))
    return nullptr;
  Operand result = decoder.parse(Type::U32, /*isDestination=*/true), address = decoder.source(),
          data = decoder.source();
  u32 offset = decoder.number("offset").value_or(0);
  // On gfx10 and gfx11 each half of a wave64 keeps to itself.
  unsigned reach = decoder.arch.generation == 10 || decoder.arch.generation == 11 ? 31 : decoder.context.waveSize - 1;
  Inactive inactive = contains(name, "_fi_") ? Inactive::Read : Inactive::Zero;
  return instruction([=, pushes = name == "ds_permute_b32"](Wave &wave) {
    LaneNumbers others;
    forLanes(wave.lanes, [=, to = others.data(), row = wave.vgpr(address.reg)](size_t lane) {
      to[lane] = (u32(lane) & ~reach) | ((row[lane] + offset) / 4 & reach);
    });
    if (pushes)
      scatter(wave, result, data, others);
    else
      vectorised<gather>(wave, result, data, inactive, others);
    wave.waits.issue(Waits::Lds, RegisterBits::of(result));
  });
}

} // namespace

InstructionPtr decodeCrossLane(Decoder &decoder) {
  std::string_view name = decoder.mnemonic;
  consumeSuffix(name, "_e32");
  consumeSuffix(name, "_e64");
  for (auto group : {decodeLaneAccess, decodePermlane, decodeSwap})
    if (InstructionPtr result = group(decoder, name)) {
      result->unit = Unit::Vector;
      result->effect = Effect::Registers;
      return result;
    }
  return decodeCrossbar(decoder, name);
}

} // namespace ptx2amd::sim
