#include "Transfers.h"

#include "Lanes.h"

namespace ptx2amd::sim {
namespace {

template <class Visit> SIM_INLINE void forEachAccess(LaneMask mask, size_t lanes, Visit visit) {
  if (mask != lowBits(lanes))
    return forEachLane(mask, visit);
  forGroups(lanes, [&](size_t first) {
    SIM_UNROLLED
    for (size_t member = 0; member < groupLanes; ++member)
      visit(first + member);
  });
}

// Other host threads see each lane's access whole, as other compute units do. Volatile keeps it one host access.
using Word [[gnu::aligned(1)]] = u32;
using TwoWords [[gnu::aligned(1)]] = u64;
using FourWords [[gnu::vector_size(16), gnu::aligned(1)]] = u32;

template <unsigned words> void readWhole(const std::byte *from, u32 *to) {
  if constexpr (words == 4) {
    *reinterpret_cast<FourWords *>(to) = *reinterpret_cast<const volatile FourWords *>(from);
    return;
  }
  if constexpr (words >= 2)
    *reinterpret_cast<TwoWords *>(to) = *reinterpret_cast<const volatile TwoWords *>(from);
  if constexpr (words % 2)
    to[words - 1] = reinterpret_cast<const volatile Word *>(from)[words - 1];
}

template <unsigned words> void writeWhole(const u32 *from, std::byte *to) {
  if constexpr (words == 4) {
    *reinterpret_cast<volatile FourWords *>(to) = *reinterpret_cast<const FourWords *>(from);
    return;
  }
  if constexpr (words >= 2)
    *reinterpret_cast<volatile TwoWords *>(to) = *reinterpret_cast<const TwoWords *>(from);
  if constexpr (words % 2)
    reinterpret_cast<volatile Word *>(to)[words - 1] = from[words - 1];
}

/// Turns the words of four lanes into four lanes of each row.
template <unsigned words, class Places>
SIM_INLINE void loadFourLanes(Places places, size_t first, u32 *rows, size_t lanes) {
  FourWords data[4] = {};
  for (size_t lane = 0; lane < 4; ++lane)
    readWhole<words>(places[first + lane], reinterpret_cast<u32 *>(&data[lane]));
  FourWords low01 = __builtin_shufflevector(data[0], data[1], 0, 4, 1, 5),
            low23 = __builtin_shufflevector(data[2], data[3], 0, 4, 1, 5),
            high01 = __builtin_shufflevector(data[0], data[1], 2, 6, 3, 7),
            high23 = __builtin_shufflevector(data[2], data[3], 2, 6, 3, 7);
  FourWords turned[] = {
      __builtin_shufflevector(low01, low23, 0, 1, 4, 5), __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
      __builtin_shufflevector(high01, high23, 0, 1, 4, 5), __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
  for (size_t word = 0; word < words; ++word)
    *reinterpret_cast<FourWords *>(rows + word * lanes + first) = turned[word];
}

template <unsigned words, class Places> void loadWords(Places places, LaneMask mask, u32 *rows, size_t lanes) {
  auto loadLane = [=](size_t lane) {
    u32 data[words];
    readWhole<words>(places[lane], data);
    for (size_t word = 0; word < words; ++word)
      rows[word * lanes + lane] = data[word];
  };
  if constexpr (words == 1)
    forEachAccess(mask, lanes, loadLane);
  else if (mask != lowBits(lanes))
    forEachLane(mask, loadLane);
  else
    for (size_t first = 0; first < lanes; first += 4)
      loadFourLanes<words>(places, first, rows, lanes);
}

template <class T, class Places> void loadPart(Places places, LaneMask mask, u32 *row, size_t lanes) {
  forEachAccess(mask, lanes, [=](size_t lane) {
    T value;
    std::memcpy(&value, places[lane], sizeof value);
    row[lane] = value;
  });
}

template <class Differs, class Write>
SIM_INLINE bool storeLanes(LaneMask mask, size_t lanes, Differs differs, Write write) {
  LaneMask unchecked = mask;
  while (unchecked && !differs(std::countr_zero(unchecked)))
    unchecked &= unchecked - 1;
  forEachAccess(mask, lanes, write);
  return unchecked;
}

template <unsigned words, class Places>
bool storeWords(Places places, LaneMask mask, const u32 *rows, size_t lanes, unsigned) {
  auto dataOf = [=](size_t lane) {
    std::array<u32, words> data;
    for (size_t word = 0; word < words; ++word)
      data[word] = rows[word * lanes + lane];
    return data;
  };
  return storeLanes(
      mask, lanes, [=](size_t lane) { return std::memcmp(dataOf(lane).data(), places[lane], 4 * words) != 0; },
      [=](size_t lane) { writeWhole<words>(dataOf(lane).data(), places[lane]); });
}

template <class T, class Places>
bool storePart(Places places, LaneMask mask, const u32 *row, size_t lanes, unsigned shift) {
  using Unaligned [[gnu::aligned(1)]] = T;
  auto at = [=](size_t lane) { return reinterpret_cast<Unaligned *>(places[lane]); };
  return storeLanes(
      mask, lanes, [=](size_t lane) { return *at(lane) != T(row[lane] >> shift); },
      [=](size_t lane) { *at(lane) = row[lane] >> shift; });
}

template <class T> constexpr TransferShape part(std::string_view names) {
  using Stored = std::make_unsigned_t<T>;
  return {names, sizeof(T), {loadPart<T>, storePart<Stored>}, {loadPart<T>, storePart<Stored>}};
}

template <unsigned words> constexpr TransferShape whole(std::string_view names) {
  return {names, 4 * words, {loadWords<words>, storeWords<words>}, {loadWords<words>, storeWords<words>}};
}

constexpr TransferShape shapes[] = {
    part<u8>("u8 b8 ubyte byte"), part<i8>("i8 sbyte"),    part<u16>("u16 b16 ushort short"), part<i16>("i16 sshort"),
    whole<1>("b32 dword"),        whole<2>("b64 dwordx2"), whole<3>("b96 dwordx3"),           whole<4>("b128 dwordx4"),
    {"b256 dwordx8", 32},         {"b512 dwordx16", 64},
};

} // namespace

const TransferShape *findShape(std::string_view name) {
  for (const TransferShape &shape : shapes)
    if (isOneOf(name, shape.names))
      return &shape;
  return nullptr;
}

} // namespace ptx2amd::sim
