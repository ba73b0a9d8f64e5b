#include "Probes.h"

#include "Report.h"
#include "ptx2amd/Base/ABI/Cluster.h"

#include <algorithm>
#include <cstdio>

namespace ptx2amd::sim {
namespace {

std::optional<Probe> parse(std::string_view text) {
  const auto *kind = std::ranges::find(abi::probeKindNames, takeWord(text));
  if (kind == std::end(abi::probeKindNames))
    return {};
  Probe probe{ProbeKind(kind - abi::probeKindNames)};
  for (unsigned numbers = 0, operands = 0; !consumePrefix(text, "=");) {
    std::string word(takeWord(text));
    unsigned first = 0, last = 0;
    bool isRange = std::sscanf(word.c_str(), "v[%3u:%3u]", &first, &last) == 2 && first <= last;
    if (operands < probe.operands.size() && (isRange || std::sscanf(word.c_str(), "v%3u", &first) == 1))
      probe.operands[operands++] = {first, isRange ? last - first + 1 : 1};
    else if (numbers == probe.numbers.size() || std::sscanf(word.c_str(), "%lu", &probe.numbers[numbers++]) != 1)
      return {};
  }
  probe.name = text;
  return probe;
}

} // namespace

bool Probe::fitsIn(unsigned vectorRegisters) const {
  return std::ranges::all_of(operands, [&](Registers each) { return u64(each.first) + each.count <= vectorRegisters; });
}

std::string Probe::variableName() const {
  std::string readable = demangled(name);
  size_t scope = readable.rfind("::");
  return scope == readable.npos ? readable : readable.substr(scope + 2);
}

Coordinates seatOf(const Wave &wave) {
  struct Arguments {
    abi::ClusterLaunch launch;
    Coordinates grid; // The first of the hidden ones.
  };
  const Probe &probe = *wave.current->probe;
  unsigned lane = wave.firstActiveLane();
  u64 address = probe.value(wave, lane, 1) - offsetof(Arguments, grid);
  const Region *region = wave.processor->regions.find(address);
  if (!region || !region->holds(address + sizeof(Arguments) - 1))
    return wave.block->id;
  auto [launch, grid] = *reinterpret_cast<const Arguments *>(address);
  Coordinates size = std::to_array(launch.size), counts;
  u32 blocks = size[0] * size[1] * size[2], ticket = probe.word(wave, lane, 0);
  for (unsigned axis = 0; axis < 3; ++axis)
    if (!blocks || !(counts[axis] = grid[axis] / size[axis]))
      return wave.block->id;
  u64 first = (u64(launch.first[2]) * counts[1] + launch.first[1]) * counts[0] + launch.first[0];
  Coordinates cluster = coordinatesOf(first + ticket / blocks, counts), place = coordinatesOf(ticket % blocks, size);
  for (unsigned axis = 0; axis < 3; ++axis)
    place[axis] += cluster[axis] * size[axis];
  return place;
}

void Probes::read(std::string_view section, u64 base) {
  for (u32 offset = 0; section.size() > sizeof offset;) {
    std::memcpy(&offset, section.data(), sizeof offset);
    std::string_view text = section.substr(sizeof offset);
    text = text.substr(0, text.find('\0'));
    section.remove_prefix(std::min(section.size(), sizeof offset + text.size() + 1));
    if (std::optional<Probe> probe = parse(text)) {
      kinds |= 1u << unsigned(probe->kind);
      byAddress.emplace(base + offset, std::move(*probe));
    }
  }
}

const Probe *Probes::at(u64 address) const {
  auto found = byAddress.find(address);
  return found == byAddress.end() ? nullptr : &found->second;
}

} // namespace ptx2amd::sim
