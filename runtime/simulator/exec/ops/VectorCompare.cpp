// Vector comparisons. One loop serves all the predicates of a type.
#include "IntegerMath.h"
#include "VectorOp.h"
#include "isa/Decoder.h"

namespace ptx2amd::sim {
namespace {

template <class T> bool compare(T a, T b, Immediate predicate) { return satisfies(a, b, predicate); }

u32 predicateOf(Decoder &decoder) {
  std::string_view name = decoder.mnemonic;
  name.remove_prefix(name.find('_', 2) + 1);
  return predicateNamed(name.substr(0, name.find('_'))).value_or(0);
}

template <class Bits, class Classes, unsigned fractionBits> bool isInClass(Bits x, Classes classes) {
  constexpr unsigned width = bitsOf(Bits::type), exponentBits = width - 1 - fractionBits;
  u64 fraction = bitField(x, 0, fractionBits), exponent = bitField(x, fractionBits, exponentBits);
  bool isSpecial = exponent == lowBits(exponentBits);
  // Bits 2 to 5 are -infinity, normal, subnormal and zero. Bits 9 to 6 are the same for positive numbers.
  unsigned rank = isSpecial ? 0 : exponent ? 1 : fraction ? 2 : 3;
  unsigned bit = isSpecial && fraction       ? fraction >> (fractionBits - 1)
                 : bitField(x, width - 1, 1) ? 2 + rank
                                             : 9 - rank;
  return classes >> bit & 1;
}

} // namespace

void addComparisons(VectorTable &table) {
  const VectorTable::Row types[] = {
      {"i16", simd<compare<i16>>()},
      {"u16", simd<compare<u16>>()},
      {"i32", simd<compare<i32>>()},
      {"u32", simd<compare<u32>>()},
      {"i64", simd<compare<i64>>()},
      {"u64", simd<compare<u64>>()},
      {"f32", simd<compare<float>>()},
      {"f64", simd<compare<double>>()},
      {"f16", simd<compare<float>>().onHalvesAsFloats()},
  };
  for (const auto &[type, op] : types)
    for (std::string_view names = "f lt eq le gt lg ne ge o u nge nlg ngt nle neq nlt t tru"; !names.empty();)
      table.add({{"cmp_" + std::string(takeWord(names)) + "_" + std::string(type), op.taking(predicateOf)}});
  table.add({
      {"cmp_class_f16", perLane<isInClass<Bits16, u16, 10>>()},
      {"cmp_class_f32", simd<isInClass<Bits32, u32, 23>>()},
      {"cmp_class_f64", perLane<isInClass<Bits64, u32, 52>>()},
  });
}

} // namespace ptx2amd::sim
