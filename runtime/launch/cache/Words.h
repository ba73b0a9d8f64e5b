// Just enough of PTX's lexical rules to find its structure, many times faster than the compiler reads it.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

namespace ptx2amd::jit {

/// Thrown for text that only the compiler can explain: something that never ends, or a line for the preprocessor.
struct Irregular {};

inline bool isDigit(char c) { return c >= '0' && c <= '9'; }
inline bool startsName(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '%'; }
inline bool continuesName(char c) { return isDigit(c) || (startsName(c) && c != '%'); }
inline bool isName(std::string_view word) { return !word.empty() && startsName(word.front()); }

inline bool isOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

/// A cursor in text that ends with a NUL.
class Words {
public:
  explicit Words(const char *start) : at(start) {}

  const char *position() const { return at; }

  /// A name, a number, a word with its dot, a string or one other character; empty at the end.
  std::string_view next() {
    do
      while (*at == ' ' || (*at >= '\t' && *at <= '\r'))
        ++at;
    while (skipComment());
    const char *first = at;
    if (*at == '"')
      skipString();
    else if (*at == '.' || startsName(*at) || isDigit(*at))
      while (continuesName(*++at)) {
      }
    else if (*at)
      ++at;
    if (std::string_view(first, at) == ".source_begin") // Text in another language follows.
      skipPast(".source_end");
    return {first, at};
  }

  /// The same, where the text may not end.
  std::string_view expect() {
    std::string_view word = next();
    return word.empty() ? throw Irregular() : word;
  }

  /// Moves past a run of decimal numbers, commas and spaces. Digits at its end may start a longer word, and stay.
  void skipListedNumbers() { at += std::string_view(at, std::strspn(at, "0123456789, ")).find_last_of(", ") + 1; }

  /// Moves past the brace that closes the one just read.
  void skipBlock() {
    for (size_t depth = 1; depth;) {
      at += std::strcspn(at, "{}/\"#");
      if (!*at)
        throw Irregular();
      if (*at == '"') {
        skipString();
      } else if (!skipComment()) {
        depth += (*at == '{') - (*at == '}');
        ++at;
      }
    }
  }

private:
  void skipPast(const char *end) {
    const char *found = std::strstr(at, end);
    at = found ? found + std::strlen(end) : throw Irregular();
  }

  bool skipComment() {
    if (*at == '/' && at[1] == '*') {
      at += 2;
      skipPast("*/");
      return true;
    }
    if (*at == '#') {
      const char *word = at + 1 + std::strspn(at + 1, " \t");
      if (!isDigit(*word) && std::strncmp(word, "line", 4))
        throw Irregular();
    } else if ((*at != '/' && *at != '@') || at[1] != *at) { // @@DWARF takes its line too.
      return false;
    }
    at += std::strcspn(at, "\r\n");
    return true;
  }

  void skipString() {
    for (++at; *at != '"'; ++at) {
      if (!*at || *at == '\n')
        throw Irregular();
      at += *at == '\\' && (at[1] == '"' || at[1] == '\\');
    }
    ++at;
  }

  const char *at;
};

} // namespace ptx2amd::jit
