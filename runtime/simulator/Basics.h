// Types and small helpers that the whole simulator uses.
#pragma once

#include "ptx2amd/Sim/Plugin.h"

#include <bit>
#include <cstring>

namespace ptx2amd::sim {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;

using LaneMask = u64;
inline constexpr unsigned maxLanes = 64;

/// Thrown to stop a run. The scheduler adds the kernel, block, thread and instruction.
struct Stop {
  Fault fault;
  std::string cause;
  int lane = -1;       // The lane at fault, if it is only one.
  std::string related; // More lines for the end of the message.
};

[[gnu::format(printf, 1, 2)]] std::string format(const char *pattern, ...);
[[noreturn, gnu::format(printf, 2, 3)]] void stop(Fault fault, const char *pattern, ...);
[[noreturn, gnu::format(printf, 3, 4)]] void stopLane(unsigned lane, Fault fault, const char *pattern, ...);

constexpr u64 lowBits(unsigned count) { return count >= 64 ? ~u64(0) : (u64(1) << count) - 1; }
constexpr u64 bitField(u64 value, unsigned first, unsigned count) { return (value >> first) & lowBits(count); }
constexpr i64 signExtend(u64 value, unsigned bits) { return bits ? i64(value << (64 - bits)) >> (64 - bits) : 0; }
constexpr u64 alignUp(u64 value, u64 alignment) { return (value + alignment - 1) / alignment * alignment; }
constexpr bool hasLane(LaneMask mask, unsigned lane) { return (mask >> lane) & 1; }

template <class Visit> void forEachLane(LaneMask mask, Visit visit) {
  for (; mask; mask &= mask - 1)
    visit(unsigned(std::countr_zero(mask)));
}

/// Takes the next word off a list that spaces separate.
inline std::string_view takeWord(std::string_view &list) {
  std::string_view word = list.substr(0, list.find(' '));
  list.remove_prefix(word.size() + (word.size() < list.size()));
  return word;
}
bool isOneOf(std::string_view word, std::string_view list);

inline bool consumePrefix(std::string_view &text, std::string_view prefix) {
  return text.starts_with(prefix) && (text.remove_prefix(prefix.size()), true);
}
inline bool consumeSuffix(std::string_view &text, std::string_view suffix) {
  return text.ends_with(suffix) && (text.remove_suffix(suffix.size()), true);
}
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

/// SplitMix64.
struct Random {
  u64 state = 0;

  u64 next() {
    u64 z = state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  u32 below(u32 bound) { return (next() >> 32) * bound >> 32; }
};

void fillWithGarbage(void *memory, size_t bytes, Random &random);

/// What the environment asks for. It is read once.
struct Settings {
  u64 seed = 0;
  bool unkindOrder = false; // Waves run in a random order, and far apart.
  unsigned threads = 1;
  bool worstApproximations = false;
  std::optional<double> patience; // Seconds that a stuck kernel waits, whatever the host does.
  bool checksWaitStates = true;
  bool weakMemory = false;
  bool check = false, checksLeaks = false;
  bool timing = false;
  std::string lineProfile;
  std::optional<std::string> debugger; // The file that its commands come from.
  std::string error;                   // Set if a variable has a bad value.
};
const Settings &settings();

} // namespace ptx2amd::sim
