#include "Lexer.h"

#include <llvm/ADT/StringExtras.h>

using namespace llvm;

namespace ptx2amd::ptx {
namespace {

bool continuesName(char c) { return isAlnum(c) || c == '_' || c == '$'; }

/// What a preprocessor leaves behind: `# 12 "file"` or `#line 12`.
bool isLineMarker(StringRef text) {
  text = text.drop_front().ltrim(" \t");
  return text.starts_with("line") || (!text.empty() && isDigit(text.front()));
}

/// Tells the number .5e3 from a modifier such as .2d.
bool isFraction(StringRef afterDot) {
  StringRef tail = afterDot.drop_while(isDigit);
  return tail.size() < afterDot.size() &&
         (tail.empty() || !continuesName(tail.front()) || toLower(tail.front()) == 'e');
}

} // namespace

void Lexer::skipLine() {
  while (at < end && *at != '\n' && *at != '\r')
    ++at;
}

void Lexer::skipSpace() {
  while (at < end) {
    if (isSpace(*at)) {
      ++at;
    } else if (*at == '/' && peek(1) == '*') {
      size_t close = rest().find("*/", 2);
      if (close == StringRef::npos)
        return;
      at += close + 2;
    } else if ((*at == '/' && peek(1) == '/') || (*at == '#' && isLineMarker(rest())) ||
               (*at == '@' && rest().starts_with("@@DWARF"))) {
      skipLine();
    } else {
      return;
    }
  }
}

Token Lexer::next() {
  skipSpace();
  const char *first = at;
  Token::Kind kind = scan();
  return {kind, StringRef(first, at - first)};
}

std::optional<uint64_t> Lexer::nextListedInteger() {
  size_t first = peek() == ' ', length = 0;
  uint64_t value = 0;
  for (; isDigit(peek(first + length)); ++length)
    value = 10 * value + (peek(first + length) - '0');
  bool isOctal = length > 1 && peek(first) == '0';
  if (!length || length > std::numeric_limits<uint64_t>::digits10 || isOctal || peek(first + length) != ',')
    return std::nullopt;
  at += first + length + 1;
  return value;
}

Token::Kind Lexer::scan() {
  if (at == end)
    return Token::End;
  char c = *at;
  if (isAlpha(c) || c == '_' || c == '$' || (c == '%' && continuesName(peek(1)))) {
    do
      ++at;
    while (continuesName(peek()));
    return Token::Name;
  }
  bool afterName = at > start && continuesName(at[-1]);
  if (isDigit(c) || (c == '.' && !afterName && isFraction(rest().drop_front())))
    return scanNumber();
  if (c == '.' && continuesName(peek(1))) {
    const char *dot = at;
    do
      at += *at == ':' ? 2 : 1;
    while (continuesName(peek()) || (peek() == ':' && peek(1) == ':'));
    if (StringRef(dot, at - dot) == ".source_begin") // Text in another language follows.
      at += rest().substr(0, rest().find(".source_end")).size();
    return Token::Dotted;
  }
  if (c == '"')
    return scanString();
  if (c == '#') {
    skipLine();
    return Token::Preprocessor;
  }
  if (c == '/' && peek(1) == '*') {
    at = end;
    return Token::Invalid;
  }
  char second = peek(1);
  bool doubled = second == c && StringRef("<>&|=").contains(c);
  at += doubled || (second == '=' && StringRef("<>!").contains(c)) ? 2 : 1;
  return StringRef("{}[](),;:@!+-*/%<>=&|^~?").contains(c) ? Token::Punctuation : Token::Invalid;
}

Token::Kind Lexer::scanNumber() {
  bool decimal = !(peek() == '0' && StringRef("xXbBfFdD").contains(peek(1)));
  auto skipDigits = [&] {
    while (isDigit(peek()))
      ++at;
  };
  if (decimal) {
    skipDigits();
    // In `.align 8.b8` the dot starts the next word.
    if (peek() == '.' && (!isAlpha(peek(1)) || toLower(peek(1)) == 'e'))
      ++at;
    skipDigits();
    if (toLower(peek()) == 'e' && (peek(1) == '+' || peek(1) == '-'))
      at += 2;
  }
  while (continuesName(peek()))
    ++at;
  return Token::Number;
}

Token::Kind Lexer::scanString() {
  for (++at; at < end && *at != '\n'; ++at) {
    if (*at == '"') {
      ++at;
      return Token::String;
    }
    if (*at == '\\' && (peek(1) == '"' || peek(1) == '\\'))
      ++at;
  }
  return Token::Invalid;
}

} // namespace ptx2amd::ptx
