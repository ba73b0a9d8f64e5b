// The initial values of .global and .const variables.
#include "Expression.h"
#include "Parser.h"

#include <bit>

using namespace llvm;

namespace ptx2amd::ptx {
namespace {

constexpr Error<uint64_t> tooManyValues{"too-many-values", "there is room for only {0} values here"};
constexpr Error<StringRef> badValue{"bad-initialiser", "this cannot be the initial value of a .{0}"};
constexpr Error<StringRef> badAddress{"bad-initial-address", "'{0}' is not a .global or .const variable or a function"};
constexpr Error<> badMask{"bad-mask", "a mask must pick one whole byte, as 0xff00 does"};
constexpr Warning<> shortRow{"short-row",
                             "this row is short; the next one follows it without padding, as in ptxas but unlike in C"};

class InitializerParser {
public:
  InitializerParser(TokenStream &in, Scopes &scopes, Totals &totals, Variable &variable)
      : in(in), scopes(scopes), totals(totals), variable(variable) {}

  /// Returns the number of items in the outermost list.
  uint64_t parseList(ArrayRef<uint64_t> extents) {
    if (extents.empty()) {
      parseValue();
      return 1;
    }
    TokenStream::Nested nested(in);
    in.expect("{");
    uint64_t count = 0;
    while (!in.at("}")) {
      if (extents.front() && count == extents.front())
        in.fail(in.peek().text, tooManyValues, count);
      Token first = in.peek();
      uint64_t items = parseList(extents.drop_front());
      ++count;
      StringRef row = in.since(first);
      if (extents.size() == 1)
        count += parsePlainIntegers(extents.front() ? extents.front() - count : UINT64_MAX);
      if (!in.accept(","))
        break;
      if (extents.size() > 1 && items < extents[1] && !std::exchange(warned, true) &&
          totals.shortRows++ < Diagnostics::errorLimit)
        in.diags.report(rangeOf(row), shortRow);
    }
    in.expect("}");
    return count;
  }

private:
  bool atAddress() const { return in.at(Token::Name) && !startsExpression(in.peek()); }

  /// A fast path for the bulk of a table. Returns how many it took.
  uint64_t parsePlainIntegers(uint64_t room) {
    if (variable.type.kind() != Type::Bits && !variable.type.isInteger())
      return 0;
    uint64_t count = 0;
    for (std::optional<uint64_t> value; count < room && (value = in.acceptListedInteger()); ++count)
      append(*value);
    return count;
  }

  void parseValue() {
    Type type = variable.type;
    if (in.at(Token::Number) && in.peekSecond().text == "(")
      return parseMasked();
    if (atAddress())
      return parseAddress(type.bytes(), 0);
    Operand value = parseExpression(in);
    bool integer = value.kind == Operand::Integer;
    if (type.kind() != Type::Bits && (integer ? !type.isInteger() : !type.is("f32") && !type.is("f64")))
      in.fail(value.text, badValue, type.name());
    // ptxas narrows a double to 32 bits, and otherwise takes a constant's bits as they are.
    if (value.kind == Operand::Double && type.bits() == 32)
      value.value = std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(value.value)));
    append(value.value);
  }

  void parseMasked() {
    StringRef text = in.peek().text;
    uint64_t mask = parseLiteral(in);
    unsigned shift = mask ? std::countr_zero(mask) : 0;
    if (shift % 8 || mask >> shift != 0xff)
      in.fail(text, badMask);
    in.expect("(");
    if (atAddress())
      parseAddress(1, shift / 8);
    else
      append((parseInteger(in) & mask) >> shift);
    in.expect(")");
  }

  /// A global or constant address is already a generic one here, so generic() changes nothing.
  void parseAddress(unsigned size, unsigned firstByte) {
    Token first = in.peek();
    bool generic = in.peekSecond().text == "(" && in.accept("generic") && in.accept("(");
    StringRef name = in.expect(Token::Name, "a name").text;
    Binding *binding = scopes.find(name);
    if (!binding)
      in.fail(name, undeclared, name);
    const auto *target = dyn_cast_if_present<Variable>(binding->symbol);
    if (target ? target->space != Space::Global && target->space != Space::Const
               : !isa_and_present<Function>(binding->symbol))
      in.fail(name, badAddress, name);
    if (!variable.type.isInteger())
      in.fail(name, badValue, variable.type.name());
    uint64_t addend = parseOffset(in);
    if (generic) {
      in.expect(")");
      addend += parseOffset(in);
    }
    variable.relocations.push_back(
        {variable.initial.size(), size, firstByte, binding->symbol, addend, in.since(first)});
    append(0);
  }

  void append(uint64_t bits) {
    for (unsigned i = 0; i < variable.type.bytes(); ++i)
      variable.initial.push_back(i < sizeof bits ? bits >> 8 * i : 0);
  }

  TokenStream &in;
  Scopes &scopes;
  Totals &totals;
  Variable &variable;
  bool warned = false;
};

} // namespace

void parseInitializer(TokenStream &in, Scopes &scopes, Totals &totals, Variable &variable,
                      MutableArrayRef<uint64_t> extents) {
  if (variable.type.kind() == Type::Opaque) { // Its uses are refused, so its fields do not matter.
    variable.initial.resize(variable.elementSize());
    in.expect("{");
    while (!in.at("}") && !in.at(Token::End))
      in.advance();
    return in.expect("}");
  }
  SmallVector<uint64_t, 3> shape(extents);
  if (variable.lanes > 1)
    shape.push_back(variable.lanes);
  uint64_t count = InitializerParser(in, scopes, totals, variable).parseList(shape);
  if (variable.unsized) {
    extents.front() = count;
    variable.unsized = false;
    variable.size = variable.elementSize();
    for (uint64_t extent : extents)
      variable.size = SaturatingMultiply(variable.size, extent);
    variable.size = std::max<uint64_t>(variable.size, variable.initial.size());
  }
}

} // namespace ptx2amd::ptx
