#include "Expression.h"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>

#include <bit>

using namespace llvm;

namespace ptx2amd::ptx {
namespace {

constexpr Error<StringRef> badNumber{"bad-number", "'{0}' is not a number that fits in 64 bits"};
constexpr Error<> notInteger{"not-integer", "this must be an integer"};
constexpr Error<> mixedConstants{"mixed-constants", "a constant expression cannot mix integers and floating point"};
constexpr Error<> divisionByZero{"division-by-zero", "this constant expression divides by zero"};
constexpr Error<StringRef, uint64_t> outOfRange{"out-of-range", "{0} must be between 0 and {1}"};

struct Constant {
  Operand::Kind kind = Operand::Integer;
  uint64_t bits = 0;
  bool isUnsigned = false;

  static Constant truth(bool value) { return {Operand::Integer, value}; }
  static Constant real(double value) { return {Operand::Double, std::bit_cast<uint64_t>(value)}; }
  bool isInteger() const { return kind == Operand::Integer; }
  double toDouble() const {
    return kind == Operand::Single ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
  }
};

int precedenceOf(const Token &token) {
  if (token.kind != Token::Punctuation || token.text == "," || token.text == ";")
    return 0;
  return StringSwitch<int>(token.text)
      .Cases({"*", "/", "%"}, 10)
      .Cases({"+", "-"}, 9)
      .Cases({"<<", ">>"}, 8)
      .Cases({"<", ">", "<=", ">="}, 7)
      .Cases({"==", "!="}, 6)
      .Case("&", 5)
      .Case("^", 4)
      .Case("|", 3)
      .Case("&&", 2)
      .Case("||", 1)
      .Default(0);
}

template <typename T> std::optional<bool> compare(StringRef op, T a, T b) {
  return StringSwitch<std::optional<bool>>(op)
      .Case("<", a < b)
      .Case(">", a > b)
      .Case("<=", a <= b)
      .Case(">=", a >= b)
      .Case("==", a == b)
      .Case("!=", a != b)
      .Default(std::nullopt);
}

class Evaluator {
public:
  explicit Evaluator(TokenStream &in) : in(in) {}

  Constant expression() {
    Token first = in.peek();
    Constant condition = binary(unary(), 1);
    if (!in.at("?"))
      return condition;
    TokenStream::Nested nested(in);
    uint64_t chosen = integer(condition, in.since(first));
    in.advance();
    Constant yes = expression();
    in.expect(":");
    Constant no = expression();
    if (yes.isInteger() != no.isInteger())
      in.fail(in.since(first), mixedConstants);
    yes.isUnsigned = no.isUnsigned = yes.isUnsigned || no.isUnsigned;
    return chosen ? yes : no;
  }

  /// Applies every operator of at least this precedence that follows `left`.
  Constant binary(Constant left, int lowest) {
    for (int precedence; (precedence = precedenceOf(in.peek())) >= lowest;) {
      StringRef op = in.advance().text;
      Constant right = binary(unary(), precedence + 1);
      if (left.isInteger() != right.isInteger())
        in.fail(op, mixedConstants);
      left = left.isInteger() ? onIntegers(op, left, right) : onReals(op, left.toDouble(), right.toDouble());
    }
    return left;
  }

  Constant literal() {
    StringRef text = in.expect(Token::Number, "a number").text;
    char base = text.size() > 1 && text[0] == '0' ? toLower(text[1]) : 0;
    bool single = base == 'f', hex = base == 'x';
    uint64_t bits = 0;
    if (single || base == 'd') {
      if (text.size() == (single ? 10 : 18) && to_integer(text.drop_front(2), bits, 16))
        return {single ? Operand::Single : Operand::Double, bits};
    } else if (double real; !hex && any_of(text, [](char c) { return c == '.' || toLower(c) == 'e'; })) {
      if (!text.getAsDouble(real))
        return Constant::real(real);
    } else if (StringRef digits = isDigit(text.back()) ? text : text.rtrim("Uu"); to_integer(digits, bits, 0)) {
      return {Operand::Integer, bits, digits.size() < text.size() || bits >> 63};
    }
    in.fail(text, badNumber, text.take_front(60));
  }

  uint64_t integer(const Constant &value, StringRef where) {
    if (!value.isInteger())
      in.fail(where, notInteger);
    return value.bits;
  }

private:
  Constant unary() {
    if (in.at(Token::Number) || !startsExpression(in.peek()))
      return literal();
    if (in.accept("WARP_SZ"))
      return {Operand::Integer, 32};
    TokenStream::Nested nested(in);
    StringRef op = in.advance().text;
    if (op == "(")
      return parenthesised();
    Constant value = unary();
    if (op == "!")
      return Constant::truth(!integer(value, op));
    if (op == "~")
      return {Operand::Integer, ~integer(value, op), true};
    if (op == "-")
      value.bits = value.isInteger() ? -value.bits : value.bits ^ 1ULL << (value.kind == Operand::Single ? 31 : 63);
    return value;
  }

  Constant parenthesised() {
    if (in.at(".s64") || in.at(".u64")) {
      StringRef type = in.advance().text;
      in.expect(")");
      return {Operand::Integer, integer(unary(), type), type == ".u64"};
    }
    Constant value = expression();
    in.expect(")");
    return value;
  }

  Constant onReals(StringRef op, double a, double b) {
    if (auto result = compare(op, a, b))
      return Constant::truth(*result);
    if (!StringRef("+-*/").contains(op))
      in.fail(op, notInteger);
    return Constant::real(op == "+" ? a + b : op == "-" ? a - b : op == "*" ? a * b : a / b);
  }

  Constant onIntegers(StringRef op, const Constant &left, const Constant &right) {
    uint64_t a = left.bits, b = right.bits;
    auto signedA = static_cast<int64_t>(a), signedB = static_cast<int64_t>(b);
    bool isUnsigned = left.isUnsigned || right.isUnsigned;
    if (auto result = isUnsigned ? compare(op, a, b) : compare(op, signedA, signedB))
      return Constant::truth(*result);
    if (op == "&&" || op == "||")
      return Constant::truth(op == "&&" ? a && b : a || b);
    if (op == "<<")
      return {Operand::Integer, a << (b & 63), left.isUnsigned};
    if (op == ">>")
      return {Operand::Integer, left.isUnsigned ? a >> (b & 63) : signedA >> (b & 63), left.isUnsigned};
    if ((op == "/" || op == "%") && b == 0)
      in.fail(op, divisionByZero);
    if (op == "%")
      return {Operand::Integer, a % b, true};
    if (op == "/")
      return {Operand::Integer, isUnsigned ? a / b : signedB == -1 ? -a : signedA / signedB, isUnsigned};
    uint64_t bits = StringSwitch<uint64_t>(op)
                        .Case("+", a + b)
                        .Case("-", a - b)
                        .Case("*", a * b)
                        .Case("&", a & b)
                        .Case("|", a | b)
                        .Default(a ^ b);
    return {Operand::Integer, bits, isUnsigned};
  }

  TokenStream &in;
};

} // namespace

bool startsExpression(const Token &token) {
  return token.kind == Token::Number || token.text == "WARP_SZ" ||
         (token.kind == Token::Punctuation && token.text.size() == 1 && StringRef("(+-!~").contains(token.text));
}

Operand parseExpression(TokenStream &in) {
  Token first = in.peek();
  Constant value = Evaluator(in).expression();
  return {.kind = value.kind, .value = value.bits, .text = in.since(first)};
}

uint64_t parseInteger(TokenStream &in) {
  Operand value = parseExpression(in);
  if (value.kind != Operand::Integer)
    in.fail(value.text, notInteger);
  return value.value;
}

uint64_t parseBounded(TokenStream &in, uint64_t limit, StringRef what) {
  Token first = in.peek();
  uint64_t value = parseInteger(in);
  if (value > limit)
    in.fail(in.since(first), outOfRange, what, limit);
  return value;
}

uint64_t parseOffset(TokenStream &in) {
  if (in.accept("+") || in.at("-"))
    return parseInteger(in);
  return 0;
}

uint64_t parseLiteral(TokenStream &in) {
  Evaluator evaluator(in);
  StringRef text = in.peek().text;
  return evaluator.integer(evaluator.literal(), text);
}

} // namespace ptx2amd::ptx
