// The parser's cursor over the tokens, and how it gives up on a statement.
#pragma once

#include "Lexer.h"
#include "ptx2amd/Support/Diagnostics.h"

namespace ptx2amd::ptx {

/// Thrown once an error has been reported. The parser catches it and goes on with the next statement.
struct SyntaxError {};

class TokenStream {
public:
  /// The most levels of braces or parentheses.
  static constexpr unsigned nestingLimit = 256;

  TokenStream(llvm::StringRef text, Diagnostics &diags) : diags(diags), lexer(text) { advance(); }

  const Token &peek() const { return token; }
  Token peekSecond() const { return Lexer(lexer).next(); }
  bool at(Token::Kind kind) const { return token.kind == kind; }
  bool at(llvm::StringRef text) const { return token.text == text; }

  Token advance() {
    previous = token;
    token = lexer.next();
    return previous;
  }
  bool accept(llvm::StringRef text) {
    if (!at(text))
      return false;
    advance();
    return true;
  }
  /// At a comma, moves to the next one if only a plain integer lies between them.
  std::optional<uint64_t> acceptListedInteger() {
    std::optional<uint64_t> value = at(",") ? lexer.nextListedInteger() : std::nullopt;
    if (value)
      token.text = lexer.last();
    return value;
  }
  void expect(llvm::StringRef text);
  Token expect(Token::Kind kind, llvm::StringRef what);
  /// A string's contents, with its escapes undone.
  std::string expectString();

  /// The text from `first` to the end of the last token taken.
  llvm::StringRef since(const Token &first) const {
    return {first.text.begin(), static_cast<size_t>(previous.text.end() - first.text.begin())};
  }

  template <typename... Args>
  [[noreturn]] void fail(llvm::StringRef where, const Error<Args...> &kind, const std::type_identity_t<Args> &...args) {
    diags.report(rangeOf(where), kind, args...);
    throw SyntaxError();
  }
  [[noreturn]] void failExpected(llvm::StringRef what);

  /// Skips what is left of the statement that began at `first`, short of a brace that closes its block.
  void recover(const Token &first);

  /// Counts one level of nesting while it lives.
  class Nested {
  public:
    explicit Nested(TokenStream &in);
    ~Nested() { --in.depth; }

  private:
    TokenStream &in;
  };

  Diagnostics &diags;

private:
  Lexer lexer;
  Token token;
  Token previous;
  unsigned depth = 0;
};

} // namespace ptx2amd::ptx
