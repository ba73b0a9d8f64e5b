#include "Filter.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>

#include <algorithm>

namespace ptx2amd::sim {
namespace {

struct Kind {
  std::string_view option;
  const char *title;
};
/// In the order of Finding.
constexpr Kind kinds[] = {{"bounds", "bad address"},
                          {"alignment", "misaligned access"},
                          {"uninitialised", "uninitialised read"},
                          {"races", "race in shared memory"},
                          {"global-races", "race in global memory"},
                          {"stream-races", "race between streams"},
                          {"masks", "bad member mask"},
                          {"api-errors", "ignored error"},
                          {"double-frees", "double free"},
                          {"leaks", "leak"},
                          {"", "fault"}};

constexpr u32 bitOf(Finding kind) { return 1u << unsigned(kind); }

/// Returns 0 unless the word names a kind from `first` on.
u32 kindNamed(std::string_view word, Finding first) {
  const Kind *kind = std::find_if(&kinds[unsigned(first)], &kinds[unsigned(Finding::Fault)],
                                  [&](const Kind &each) { return each.option == word; });
  return bitOf(Finding(kind - kinds)) & ~bitOf(Finding::Fault);
}

std::string listKinds(Finding first) {
  std::string list;
  for (auto kind = unsigned(first); kind < unsigned(Finding::Fault); ++kind)
    list += (list.empty() ? "" : kind + 1 < unsigned(Finding::Fault) ? ", " : " or ") + std::string(kinds[kind].option);
  return list;
}

/// A part that ends in a line's number does not match a longer number.
size_t findPart(llvm::StringRef line, llvm::StringRef part) {
  llvm::StringRef stem = part.rtrim("0123456789");
  bool endsInLine = stem != part && stem.ends_with(":");
  size_t at = line.find(part);
  while (endsInLine && at != line.npos && at + part.size() < line.size() && llvm::isDigit(line[at + part.size()]))
    at = line.find(part, at + 1);
  return at;
}

/// Only * is special, since C++ names are full of what else a glob gives a meaning.
bool hasMatch(llvm::StringRef text, llvm::StringRef pattern) {
  return llvm::any_of(llvm::split(text, '\n'), [&](llvm::StringRef line) {
    return llvm::all_of(llvm::split(pattern, '*'), [&](llvm::StringRef part) {
      size_t at = findPart(line, part);
      line = line.substr(at).substr(part.size());
      return at != line.npos;
    });
  });
}

} // namespace

std::string titleOf(Finding kind) { return kinds[unsigned(kind)].title; }

void Filter::ignore(Finding kind) { ignored |= bitOf(kind); }

void Filter::readIgnored(std::string words) {
  std::ranges::replace(words, ',', ' ');
  for (std::string_view rest = words; !rest.empty();) {
    std::string word(takeWord(rest));
    u32 kind = kindNamed(word, Finding::Alignment);
    if (!kind && !word.empty())
      stop(Fault::None, "the checker cannot ignore '%s'; use %s", word.c_str(), listKinds(Finding::Alignment).c_str());
    ignored |= kind;
  }
}

void Filter::readSuppressions(std::string_view contents, const char *path) {
  llvm::ArrayRef<char> bytes(contents.data(), contents.size());
  std::string decoded;
  bool isUtf16 = bytes.size() % 2 == 0 && llvm::hasUTF16ByteOrderMark(bytes);
  llvm::StringRef lines = isUtf16 && llvm::convertUTF16ToUTF8String(bytes, decoded) ? decoded : contents;
  lines.consume_front("\xef\xbb\xbf");
  for (unsigned number = 0; llvm::StringRef line : llvm::split(lines, '\n')) {
    ++number;
    llvm::StringRef text = line.split(" # ").first.split("\t# ").first.trim();
    auto [word, pattern] = text.split(':');
    u32 chosen = word.trim() == "*" ? ~0u : kindNamed(word.trim(), Finding::Bounds);
    if (chosen && !pattern.empty())
      suppressions.push_back({chosen, pattern.trim().str()});
    else if (!text.empty() && !text.starts_with("#"))
      stop(Fault::None, "%s:%u: a suppression is KIND:PATTERN, where the kind is *, %s", path, number,
           listKinds(Finding::Bounds).c_str());
  }
}

bool Filter::suppresses(Finding kind, std::string_view report) const {
  return std::ranges::any_of(suppressions, [&](const Suppression &each) {
    return (each.kinds & bitOf(kind)) && hasMatch(report, each.pattern);
  });
}

} // namespace ptx2amd::sim
