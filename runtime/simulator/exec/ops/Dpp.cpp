#include "Dpp.h"

#include "Lanes.h"
#include "exec/Wave.h"
#include "isa/Decoder.h"

namespace ptx2amd::sim {
namespace {

/// Each gives the lane that `lane` reads, or a number outside the wave if there is none.
struct Pattern {
  const char *name;
  int (*source)(int lane, int n);
};

constexpr int inRow(int lane, int place) { return place < 0 || place > 15 ? -1 : (lane & ~15) + place; }

constexpr Pattern patterns[] = {
    {"row_shl", [](int lane, int n) { return inRow(lane, lane % 16 + n); }},
    {"row_shr", [](int lane, int n) { return inRow(lane, lane % 16 - n); }},
    {"row_ror", [](int lane, int n) { return inRow(lane, (lane - n) & 15); }},
    {"row_share", [](int lane, int n) { return inRow(lane, n); }},
    {"row_newbcast", [](int lane, int n) { return inRow(lane, n); }},
    {"row_xmask", [](int lane, int n) { return lane ^ n; }},
    {"row_bcast", [](int lane, int n) { return n == 15 ? (lane & ~15) - 1 : (lane & ~31) - 1; }},
    {"wave_shl", [](int lane, int) { return lane + 1; }},
    {"wave_shr", [](int lane, int) { return lane - 1; }},
    {"wave_rol", [](int lane, int) { return (lane + 1) & 63; }},
    {"wave_ror", [](int lane, int) { return (lane - 1) & 63; }},
};

template <class Source> void route(Dpp &dpp, unsigned lanes, Source source) {
  for (int lane = 0; lane < int(lanes); ++lane) {
    unsigned from = source(lane);
    dpp.sourceLane[lane] = from % lanes;
    dpp.hasSource |= LaneMask(from < lanes) << lane;
  }
}

bool decodePattern(Decoder &decoder, Dpp &dpp) {
  for (const char *name : {"quad_perm", "dpp8"})
    if (std::vector<unsigned> order = decoder.list(name); !order.empty()) {
      route(dpp, decoder.context.waveSize,
            [&](int lane) { return lane - lane % order.size() + order[lane % order.size()]; });
      dpp.zeroesInvalid = order.size() == 8;
      return true;
    }
  if (int flip = decoder.flag("row_mirror") ? 15 : decoder.flag("row_half_mirror") ? 7 : 0) {
    route(dpp, decoder.context.waveSize, [&](int lane) { return lane ^ flip; });
    return true;
  }
  for (const Pattern &pattern : patterns)
    if (auto n = decoder.number(pattern.name)) {
      route(dpp, decoder.context.waveSize, [&](int lane) { return pattern.source(lane, *n); });
      return true;
    }
  return false;
}

SIM_INLINE LaneMask gatherSource(const Dpp &dpp, const Wave &wave, const Operand &source, u32 *rows) {
  LaneMask readable = dpp.readsInactive ? wave.allLanes : wave.exec(), valid = 0;
  for (unsigned word = 0; word < source.count; ++word, rows += wave.lanes) {
    valid =
        dpp.hasSource & gatherLanes(wave.vgpr(source.reg + word), dpp.sourceLane.data(), readable, rows, wave.lanes);
    zeroOtherLanes(rows, valid, wave.lanes);
  }
  return wave.exec() & dpp.enabled & (dpp.zeroesInvalid ? wave.allLanes : valid);
}

} // namespace

std::shared_ptr<const Dpp> Dpp::decode(Decoder &decoder) {
  Dpp dpp;
  if (!decodePattern(decoder, dpp))
    return {};
  dpp.zeroesInvalid |= decoder.flag("bound_ctrl");
  dpp.readsInactive = decoder.flag("fi");
  u64 rows = decoder.number("row_mask").value_or(15), banks = decoder.number("bank_mask").value_or(15);
  for (unsigned lane = 0; lane < maxLanes; ++lane)
    if (!hasLane(rows, lane / 16) || !hasLane(banks, lane / 4 % 4))
      dpp.enabled &= ~(LaneMask(1) << lane);
  return std::make_shared<Dpp>(dpp);
}

LaneMask Dpp::permute(const Wave &wave, const Operand &source, u32 *rows) const {
  return vectorised<gatherSource>(*this, wave, source, rows);
}

} // namespace ptx2amd::sim
