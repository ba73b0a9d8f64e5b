#include "DebugExpressions.h"

#include "DebugArithmetic.h"
#include "DebugSession.h"

#include <llvm/ADT/StringExtras.h>

#include <charconv>

namespace ptx2amd::sim {
namespace {

/// From the loosest binding to the tightest.
constexpr std::string_view levels[] = {"||", "&&", "|", "^", "&", "== !=", "<= >= < >", "<< >>", "+ -", "* / %"};
/// A sign is not taken from the start of a longer one.
constexpr std::string_view longSigns = "|| && == != <= >= << >> ->";

class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  Expression whole() {
    constexpr size_t longest = 1000; // It bounds the depth of recursion too.
    if (rest.size() > longest)
      refuseCommand(format("an expression may have at most %zu characters", longest));
    Expression result = conditional();
    if (!rest.empty())
      refuse();
    return result;
  }

private:
  [[noreturn]] void refuse() const {
    refuseCommand(rest.empty() ? "the expression ends too soon"
                               : "the expression cannot go on with '" + std::string(rest) + "'");
  }

  bool accept(std::string_view sign) {
    consumePrefix(rest, " ");
    return (sign.size() != 1 || !isOneOf(rest.substr(0, 2), longSigns)) && consumePrefix(rest, sign);
  }

  void expect(std::string_view sign) {
    if (!accept(sign))
      refuse();
  }

  std::string_view acceptOneOf(std::string_view signs) {
    while (!signs.empty())
      if (std::string_view sign = takeWord(signs); accept(sign))
        return sign;
    return {};
  }

  std::string name() {
    accept("");
    size_t length = rest.starts_with('%');
    while (length < rest.size() && (std::isalnum(u8(rest[length])) || rest[length] == '_' || rest[length] == '$'))
      ++length;
    if (!length)
      refuse();
    std::string word(rest.substr(0, length));
    rest.remove_prefix(length);
    return word;
  }

  Expression conditional() {
    Expression test = binary(0);
    if (!accept("?"))
      return test;
    Expression ifTrue = conditional();
    expect(":");
    return [test = std::move(test), ifTrue = std::move(ifTrue), ifFalse = conditional()](const ThreadValues &view) {
      return test(view).isTrue() ? ifTrue(view) : ifFalse(view);
    };
  }

  Expression binary(size_t level) {
    if (level == std::size(levels))
      return unary();
    Expression left = binary(level + 1);
    for (std::string_view sign; !(sign = acceptOneOf(levels[level])).empty();)
      left = [sign, first = std::move(left), second = binary(level + 1)](const ThreadValues &view) {
        Term a = first(view);
        if (isOneOf(sign, "&& ||"))
          return truth(sign == "&&" ? a.isTrue() && second(view).isTrue() : a.isTrue() || second(view).isTrue());
        return operate(sign, a, second(view));
      };
    return left;
  }

  Expression unary() {
    std::string_view sign = acceptOneOf("- + ! ~ * &");
    if (sign.empty())
      return postfix(primary());
    return [sign, operand = unary()](const ThreadValues &view) {
      Term term = operand(view);
      return sign == "*" ? term.element(view, 0) : sign == "&" ? term.pointerTo() : operate(sign, term);
    };
  }

  Expression postfix(Expression base) {
    for (std::string_view sign; !(sign = acceptOneOf("[ . ->")).empty();) {
      if (sign == "[") {
        base = [array = std::move(base), index = conditional()](const ThreadValues &view) {
          return array(view).element(view, index(view).bits());
        };
        expect("]");
      } else {
        base = [sign, record = std::move(base), field = name()](const ThreadValues &view) {
          std::optional<Term> term = (sign == "." ? record(view) : record(view).element(view, 0)).member(view, field);
          if (!term)
            refuseCommand("there is no member '" + field + "'");
          return *term;
        };
      }
    }
    return base;
  }

  Expression primary() {
    if (accept("(")) {
      Expression inner = conditional();
      expect(")");
      return inner;
    }
    if (size_t digit = rest.starts_with('.'); digit < rest.size() && llvm::isDigit(rest[digit]))
      return [term = literal()](const ThreadValues &) { return term; };
    std::string word = name();
    while (accept("::"))
      word += "::" + name();
    if (isOneOf(word, "threadIdx blockIdx blockDim gridDim")) {
      expect(".");
      std::string_view axis = acceptOneOf("x y z");
      if (axis.empty())
        refuse();
      return [word, axis](const ThreadValues &view) {
        return Term::integer(Term::Kind::Unsigned, view.builtIn(word).value()[axis[0] - 'x'], sizeof(u32));
      };
    }
    return [word](const ThreadValues &view) { return Term::named(view, word); };
  }

  Term literal() {
    llvm::StringRef text = rest;
    bool isReal = text.drop_while(llvm::isDigit).find_first_of(".eE") == 0;
    return isReal ? realLiteral() : integerLiteral();
  }

  Term realLiteral() {
    double number = 0;
    auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    if (error != std::errc())
      refuse();
    rest.remove_prefix(end - rest.data());
    if (consumePrefix(rest, "f") || consumePrefix(rest, "F"))
      return {Term::Kind::Real, float(number), sizeof(float)};
    return {.kind = Term::Kind::Real, .number = number, .isLiteral = true};
  }

  Term integerLiteral() {
    llvm::StringRef text = rest;
    bool isDecimal = !text.starts_with("0");
    u64 number = 0;
    if (text.consumeInteger(0, number))
      refuse();
    rest = text.ltrim("uUlL");
    llvm::StringRef suffix = text.drop_back(rest.size());
    bool isUnsigned = suffix.contains_insensitive('u');
    u64 bytes = suffix.contains_insensitive('l') || number >> (isDecimal && !isUnsigned ? 31 : 32) ? 8 : 4;
    return Term::integer(isUnsigned || number >> (8 * bytes - 1) ? Term::Kind::Unsigned : Term::Kind::Signed, number,
                         bytes);
  }

  std::string_view rest;
};

} // namespace

Expression parseExpression(std::string_view text) { return Parser(text).whole(); }

} // namespace ptx2amd::sim
