#include "Crossings.h"

#include "Products.h"

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

/// A change of layout, as one move for each value of the digits that stay in the registers.
class Division {
public:
  Division(const Layout &own, const Layout &ofUnit) : own(own), ofUnit(ofUnit) {
    for (Digit digit : own.registers)
      if (positionOf(ofUnit.registers, digit))
        staying.push_back(digit);
    for (Digit digit : ofUnit.lanes)
      if (positionOf(own.registers, digit))
        toLanes.push_back(digit);
    for (Digit digit : own.lanes)
      if (positionOf(ofUnit.registers, digit))
        toRegisters.push_back(digit);
  }

  unsigned count() const { return 1U << staying.size(); }
  std::vector<unsigned> ownRegisters(unsigned part) const { return numbers(own, toLanes, part); }
  std::vector<unsigned> unitRegisters(unsigned part) const { return numbers(ofUnit, toRegisters, part); }

  Move move(Extent extent) const {
    Layout from{digits(Axis::M, 0, toLanes.size()), digits(Axis::N, 0, own.lanes.size())};
    auto renamed = [&](Digits named) {
      for (Digit &digit : named)
        if (std::optional<unsigned> lane = positionOf(own.lanes, digit))
          digit = from.lanes[*lane];
        else if (std::optional<unsigned> reg = positionOf(toLanes, digit))
          digit = from.registers[*reg];
      return named;
    };
    return {from, {renamed(toRegisters), renamed(ofUnit.lanes)}, extent};
  }

private:
  std::vector<unsigned> numbers(const Layout &layout, const Digits &moving, unsigned part) const {
    Sources sources({layout.registers, {}}, {moving + staying, {}});
    std::vector<unsigned> result;
    for (unsigned i = 0; i < 1U << moving.size(); ++i)
      result.push_back(sources(part << moving.size() | i, 0).reg);
    return result;
  }

  const Layout &own, &ofUnit;
  Digits staying, toLanes, toRegisters;
};

/// Notes the crossing of some of `words` to some of `results`.
void cross(WaveBuilder &b, const Move &move, const Words &words, ArrayRef<unsigned> from, Words &results,
           ArrayRef<unsigned> to, std::vector<Crossing> &crossings) {
  Value *first = words[from[0]];
  bool isFixed = isa<Constant>(first) && all_of(from, [&](unsigned reg) { return words[reg] == first; });
  Crossing crossing{&move};
  for (unsigned reg : to)
    crossing.outputs.push_back(results[reg] = isFixed ? first : b.CreateFreeze(PoisonValue::get(first->getType())));
  if (isFixed)
    return;
  IRBuilder<> before(cast<Instruction>(crossing.outputs[0]));
  for (unsigned reg : from)
    crossing.inputs.push_back(before.CreateFreeze(words[reg]));
  crossings.push_back(crossing);
}

} // namespace

Words Crossings::enter(WaveBuilder &b, const Words &words, const Layout &own, const Layout &ofUnit, Extent extent) {
  // gfx11 repeats an operand in both halves of the wave. What is computed goes by way of the layout of a result.
  Layout halfway = ofUnit;
  auto isRead = [](Value *word) { return isa<LoadInst, ExtractElementInst>(stripCasts(word)); };
  auto last = find_if(reverse(own.lanes), [&](Digit digit) { return positionOf(ofUnit.registers, digit).has_value(); });
  if (ofUnit.lanes.back().axis == Axis::None && last != own.lanes.rend() && !all_of(words, isRead)) {
    halfway.lanes.back() = *last;
    erase(halfway.registers, *last);
  }
  erase(halfway.registers, Digit());

  Division division(own, halfway);
  const Move &move = *moves.insert(division.move(extent)).first;
  Words results(halfway.size());
  for (unsigned part = 0; part < division.count(); ++part)
    cross(b, move, words, division.ownRegisters(part), results, division.unitRegisters(part), entries);
  return lanes.convert(b, results, halfway, ofUnit);
}

Words Crossings::leave(WaveBuilder &b, const Words &words, const Layout &own, const Layout &ofUnit, Extent extent) {
  Division division(own, ofUnit);
  const Move &move = *moves.insert(division.move(extent)).first;
  Words results(own.size());
  for (unsigned part = 0; part < division.count(); ++part)
    cross(b, move, words, division.unitRegisters(part), results, division.ownRegisters(part), exits);
  return results;
}

} // namespace ptx2amd::matrix
