#include "Touched.h"

namespace ptx2amd::sim {

void Touched::add(u64 address, u64 bytes, Use use) {
  for (u64 end = address + bytes, count; address < end; address += count) {
    if (pages.size() >= mostPages && !pages.contains(address / pageBytes))
      return;
    count = std::min(end - address, pageBytes - address % pageBytes);
    Page &page = pages[address / pageBytes];
    page.bytes[size_t(use.kind)] |= ~Bytes() >> (pageBytes - count) << address % pageBytes;
    page.instructions[size_t(use.kind)] = use.instruction;
  }
}

std::optional<Touched::Conflict> Touched::findConflict(u64 number, const Page &own, const Page &other) {
  for (size_t first = 0; first < kinds; ++first)
    for (size_t second = 0; second < kinds; ++second) {
      Bytes both = own.bytes[first] & other.bytes[second];
      if (both.none() || (first == second && Access::Kind(first) != Access::Kind::Store))
        continue;
      size_t offset = 0;
      while (!both[offset])
        ++offset;
      return Conflict{number * pageBytes + offset,
                      {Access::Kind(first), own.instructions[first]},
                      {Access::Kind(second), other.instructions[second]}};
    }
  return {};
}

std::optional<Touched::Conflict> Touched::findConflict(const Touched &other) const {
  std::optional<Conflict> lowest;
  for (const auto &[number, page] : (pages.size() < other.pages.size() ? pages : other.pages))
    if (pages.contains(number) && other.pages.contains(number) && (!lowest || number * pageBytes < lowest->address))
      if (std::optional<Conflict> conflict = findConflict(number, pages.at(number), other.pages.at(number)))
        lowest = conflict;
  return lowest;
}

} // namespace ptx2amd::sim
