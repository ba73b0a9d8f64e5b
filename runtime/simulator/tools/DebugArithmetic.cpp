#include "DebugArithmetic.h"

#include "DebugSession.h"

namespace ptx2amd::sim {
namespace {

using enum Term::Kind;

Term promoted(const Term &term) {
  u64 bits = term.bits();
  return term.bytes < sizeof(int)
             ? Term::integer(Signed, bits, sizeof(int))
             : Term::integer(term.kind == Unsigned || term.kind == Pointer ? Unsigned : Signed, bits, term.bytes);
}

std::optional<Term> compare(std::string_view sign, long double a, long double b) {
  const std::pair<std::string_view, bool> comparisons[] = {{"==", a == b}, {"!=", a != b}, {"<", a < b},
                                                           {">", a > b},   {"<=", a <= b}, {">=", a >= b}};
  for (auto [name, holds] : comparisons)
    if (sign == name)
      return truth(holds);
  return {};
}

template <class Number> Term applyAs(std::string_view sign, Number a, Number b) {
  if (std::optional<Term> result = compare(sign, a, b))
    return *result;
  if (!isOneOf(sign, "+ - * /"))
    refuseCommand("'" + std::string(sign) + "' needs integers");
  return {Real, sign == "+" ? a + b : sign == "-" ? a - b : sign == "*" ? a * b : a / b, sizeof(Number)};
}

Term applyToReals(std::string_view sign, const Term &left, const Term &right) {
  long double a = left.valueBeside(right), b = right.valueBeside(left);
  // Unlike C, so that x == 0.1 can hold for a float.
  auto isFloatFor = [&](const Term &one, const Term &other) {
    return one.isLiteral && compare(sign, a, b) && other.bytes < sizeof(double) &&
           (other.kind == Real || other.kind == Bits);
  };
  auto isDouble = [&](const Term &one, const Term &other) {
    return (one.kind == Real || one.kind == Bits) && one.bytes == sizeof(double) && !isFloatFor(one, other);
  };
  return isDouble(left, right) || isDouble(right, left) ? applyAs<double>(sign, a, b) : applyAs<float>(sign, a, b);
}

Term shift(std::string_view sign, const Term &value, u64 count) {
  if (count >= 8 * value.bytes)
    refuseCommand(format("a shift of this value must be by 0 to %lu bits", 8 * value.bytes - 1));
  u64 bits = value.bits();
  return Term::integer(value.kind,
                       sign == "<<"           ? bits << count
                       : value.kind == Signed ? i64(bits) >> count
                                              : bits >> count,
                       value.bytes);
}

Term applyToIntegers(std::string_view sign, const Term &left, const Term &right) {
  if (isOneOf(sign, "<< >>"))
    return shift(sign, left, right.bits());
  const Term &wider = left.bytes > right.bytes || (left.bytes == right.bytes && left.kind == Unsigned) ? left : right;
  auto convert = [&](u64 bits) { return Term::integer(wider.kind, bits, wider.bytes); };
  auto a = __int128(convert(left.bits()).number), b = __int128(convert(right.bits()).number);
  if (std::optional<Term> result = compare(sign, a, b))
    return *result;
  if (!b && isOneOf(sign, "/ %"))
    refuseCommand("this divides by zero");
  return convert(sign == "+"   ? a + b
                 : sign == "-" ? a - b
                 : sign == "*" ? u64(a) * u64(b)
                 : sign == "/" ? a / b
                 : sign == "%" ? a % b
                 : sign == "&" ? a & b
                 : sign == "|" ? a | b
                               : a ^ b);
}

} // namespace

Term truth(bool holds) { return Term::integer(Signed, holds, sizeof(int)); }

Term operate(std::string_view sign, const Term &operand) {
  if (sign == "!")
    return truth(!operand.isTrue());
  if (operand.kind == Real && sign != "~")
    return {.kind = Real,
            .number = sign == "-" ? -operand.number : operand.number,
            .bytes = operand.bytes,
            .isLiteral = operand.isLiteral};
  Term term = promoted(operand);
  return Term::integer(term.kind, sign == "-" ? -term.bits() : sign == "~" ? ~term.bits() : term.bits(), term.bytes);
}

Term operate(std::string_view sign, const Term &left, const Term &right) {
  Term a = left.decayed(), b = right.decayed();
  if (a.kind == Aggregate || b.kind == Aggregate)
    refuseCommand("a structure is not a number");
  if (a.kind == Pointer && b.kind == Pointer && sign == "-")
    return Term::integer(Signed, __int128(i64(a.bits() - b.bits())) / a.stride(), sizeof(u64));
  if (a.kind == Pointer && isOneOf(sign, "+ -"))
    return a.advanced(sign == "+" ? b.bits() : -b.bits());
  if (b.kind == Pointer && sign == "+")
    return b.advanced(a.bits());
  return a.kind == Real || b.kind == Real ? applyToReals(sign, a, b) : applyToIntegers(sign, promoted(a), promoted(b));
}

} // namespace ptx2amd::sim
