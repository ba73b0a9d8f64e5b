#include "Coalescing.h"

#include "exec/Kernel.h"
#include "exec/ops/Lanes.h"

namespace ptx2amd::sim {
namespace {

/// The distinct words of one group of lanes, in a list for each bank.
class Banks {
public:
  explicit Banks(unsigned count) : mask(count - 1) {}

  void add(u32 word) {
    u8 &head = heads[word & mask];
    unsigned depth = 1;
    for (u8 entry = head; entry; entry = earlier[entry], ++depth)
      if (words[entry] == word)
        return;
    words[++size] = word;
    earlier[size] = head;
    head = size;
    deepest = std::max(deepest, depth);
  }

  unsigned deepest = 1;

private:
  static constexpr unsigned mostWords = 2 * maxLanes + 1;

  const unsigned mask;
  unsigned size = 0;
  std::array<u8, maxLanes> heads{};
  std::array<u8, mostWords> earlier;
  std::array<u32, mostWords> words;
};

/// All that decides the use of banks. Moving every lane's address by a multiple of its width changes none of it.
struct Pattern {
  alignas(32) std::array<u32, maxLanes> offsets;
  LaneMask lanes;
  u32 bytes, banks, waveSize;
  BankUse use;
};

unsigned widthOf(unsigned bytes) { return std::bit_ceil(std::max(bytes, 4u)); }

BankUse countBankUse(const Pattern &pattern) {
  const auto &[offsets, lanes, bytes, banks, waveSize, unknown] = pattern;
  unsigned width = widthOf(bytes), group = std::min(banks * 4 / width, waveSize);
  u32 allBits = 0;
  forEachLane(lanes, [&](unsigned lane) { allBits |= pattern.offsets[lane]; });
  // Aligned accesses collide in all of their banks or in none, so each counts as one wide word.
  bool isAligned = allBits % std::bit_ceil(bytes) == 0;
  unsigned shift = isAligned ? std::countr_zero(width) : 2;
  BankUse use{.groups = waveSize / group, .conflicts = 0};
  for (unsigned first = 0; first < waveSize; first += group) {
    Banks used(banks * 4 >> shift);
    forEachLane(lanes & lowBits(group) << first, [&](unsigned lane) {
      u32 offset = pattern.offsets[lane];
      used.add(offset >> shift);
      for (u32 word = offset / 4 + 1; !isAligned && word * 4 < offset + pattern.bytes; ++word)
        used.add(word);
    });
    use.conflicts += used.deepest - 1;
  }
  return use;
}

/// Counting is slow, and a kernel has few patterns. Most often it repeats the latest.
struct Patterns {
  static constexpr unsigned hashBits = 7;

  std::array<Pattern, 1 << hashBits> known;
  unsigned latest;
};

SIM_INLINE BankUse recallBankUse(const Wave &wave, LdsPlaces places, unsigned bytes, LaneMask lanes) {
  constexpr u32 start = 1 << 24; // So that no offset is negative.
  thread_local Patterns patterns;
  u32 banks = wave.kernel->context.arch->ldsBanks();
  unsigned first = std::countr_zero(lanes);
  u32 moved = start + (u32(places[first] - wave.block->lds.data()) & (widthOf(bytes) - 1)) - places.offsets[first];
  auto matches = [&](const Pattern &pattern) SIM_INLINE_LAMBDA {
    u32 differences = 0;
    forLanes(wave.lanes, [&](size_t lane) { differences |= (places.offsets[lane] + moved) ^ pattern.offsets[lane]; });
    return !differences && pattern.lanes == lanes && pattern.bytes == bytes && pattern.banks == banks &&
           pattern.waveSize == wave.lanes;
  };
  if (const Pattern &latest = patterns.known[patterns.latest]; matches(latest))
    return latest.use;
  u32 hash = bytes;
  forLanes(wave.lanes, [&](size_t lane) { hash += (places.offsets[lane] + moved) * (2 * u32(lane) + 1); });
  patterns.latest = hash * 0x9e3779b1 >> (32 - Patterns::hashBits);
  Pattern &pattern = patterns.known[patterns.latest];
  if (!matches(pattern)) {
    pattern = {.lanes = lanes, .bytes = bytes, .banks = banks, .waveSize = wave.lanes};
    forLanes(wave.lanes, [&](size_t lane) { pattern.offsets[lane] = places.offsets[lane] + moved; });
    pattern.use = countBankUse(pattern);
  }
  return pattern.use;
}

} // namespace

std::span<u64> unitsTouched(const Access &access, LaneMask lanes, unsigned bytes, std::vector<u64> &units) {
  unsigned shift = std::countr_zero(bytes);
  units.clear();
  u64 latest = ~u64(0);
  forEachLane(lanes, [&](unsigned lane) {
    u64 start = u64(access.host[lane]);
    for (u64 number = start >> shift; number <= (start + access.bytes - 1) >> shift; latest = number++)
      if (number != latest)
        units.push_back(number);
  });
  if (!std::ranges::is_sorted(units))
    std::ranges::sort(units);
  return {units.begin(), std::unique(units.begin(), units.end())};
}

BankUse BankUse::of(const Wave &wave, const Access &access, LaneMask lanes) {
  std::byte *lds = wave.block->lds.data();
  std::array<u32, maxLanes> offsets;
  u32 first = access.host[std::countr_zero(lanes)] - lds;
  forLanes(wave.lanes, lanes,
           [&](size_t lane, u32 active) { offsets[lane] = active ? u32(u64(access.host[lane]) - u64(lds)) : first; });
  return of(wave, {lds, offsets.data()}, access.bytes, lanes);
}

BankUse BankUse::of(const Wave &wave, LdsPlaces places, unsigned bytes, LaneMask lanes) {
  return vectorised<recallBankUse>(wave, places, bytes, lanes);
}

unsigned mostRepeats(const Access &access, LaneMask lanes) {
  std::array<const std::byte *, maxLanes> addresses;
  unsigned count = 0, most = 1;
  forEachLane(lanes, [&](unsigned lane) { addresses[count++] = access.host[lane]; });
  std::sort(addresses.begin(), addresses.begin() + count);
  for (unsigned i = 1; i < count; ++i)
    most += addresses[i] == addresses[i - most];
  return most;
}

} // namespace ptx2amd::sim
