// Splits PTX text into tokens.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <optional>

namespace ptx2amd::ptx {

struct Token {
  enum Kind : uint8_t {
    End,
    Name,
    Dotted, ///< A directive, modifier or selector, with its dot.
    Number,
    String, ///< With its quotes.
    Punctuation,
    Preprocessor, ///< A line that starts with #.
    Invalid,
  };

  Kind kind = End;
  llvm::StringRef text;

  /// For a dotted word, the part after the dot.
  llvm::StringRef word() const { return text.drop_front(); }
};

class Lexer {
public:
  explicit Lexer(llvm::StringRef text) : start(text.begin()), at(text.begin()), end(text.end()) {}

  Token next();
  /// Takes a short decimal integer and the comma straight after it, if they come next. Long tables consist of those.
  std::optional<uint64_t> nextListedInteger();
  /// The last character that was taken.
  llvm::StringRef last() const { return {at - 1, 1}; }

private:
  char peek(size_t ahead = 0) const { return ahead < static_cast<size_t>(end - at) ? at[ahead] : '\0'; }
  llvm::StringRef rest() const { return {at, static_cast<size_t>(end - at)}; }
  void skipLine();
  void skipSpace();
  Token::Kind scan();
  Token::Kind scanNumber();
  Token::Kind scanString();

  const char *start;
  const char *at;
  const char *end;
};

} // namespace ptx2amd::ptx
