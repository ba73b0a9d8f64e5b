// Finds the pieces. Whatever is not recognised here stays in every excerpt, for the compiler to judge.
#include "Outline.h"

#include "Words.h"
#include "ptx2amd/Base/Format.h"

namespace ptx2amd::jit {
namespace {

/// Eight bytes at a time, as this passes over all of the text.
size_t countLines(std::string_view text) {
  constexpr uint64_t ones = ~uint64_t(0) / 255, low = 0x7f * ones;
  size_t lines = 0;
  for (uint64_t bytes; text.size() >= sizeof bytes; text.remove_prefix(sizeof bytes)) {
    std::memcpy(&bytes, text.data(), sizeof bytes);
    bytes ^= '\n' * ones;
    uint64_t zeros = ~(((bytes & low) + low) | bytes | low) >> 7;
    lines += zeros * ones >> 56;
  }
  return lines + std::ranges::count(text, '\n');
}

/// Tells the directive in ".global .u32 x" from the modifier in "ld.global".
bool isDirective(const std::string &text, const char *dot) {
  const char *start = dot;
  while (start > text.data() && (continuesName(start[-1]) || start[-1] == '.'))
    --start;
  return !startsName(*start);
}

bool isLinkage(std::string_view word) { return isOneOf(word, {".visible", ".weak", ".extern", ".common"}); }

} // namespace

class Outline::Reader {
public:
  Reader(Outline &outline, unsigned file)
      : outline(outline), file(file), text(*outline.texts[file]), words(text.c_str()) {}

  void run() {
    size_t firstPiece = outline.pieces.size();
    const char *start = words.position(); // Of the statement, with the comments before it.
    for (std::string_view word, last; !(word = words.next()).empty(); last = word) {
      if (word == ".entry" || word == ".func")
        readFunction(start, word == ".entry" ? Piece::Kernel : Piece::Function);
      else if (word == "=")
        readValues(word.data());
      else if (word == ".alias")
        readAlias();
      else if (word == ".section")
        readSection(start);
      sizedByValues = word == "]" ? sizedByValues || last == "[" || last == "0" : sizedByValues && word != ";";
      if (!isLinkage(word))
        start = words.position();
    }
    if (words.position() != text.data() + text.size())
      throw Irregular();
    for (const char *directive : {".global", ".const", ".file"})
      markBodiesWith(directive, firstPiece);
  }

private:
  void add(Piece::Kind kind, std::string_view name, std::string_view head, std::string_view body = {}) {
    if (!name.empty())
      outline.piecesByName.emplace(name, outline.pieces.size());
    outline.pieces.push_back({kind, file, name, head, body, countLines(head), countLines(body)});
  }

  void readFunction(const char *start, Piece::Kind kind) {
    std::string_view name, last;
    for (int depth = 0;;) {
      Words before = words;
      std::string_view word = words.expect();
      depth += (word == "(") - (word == ")");
      if (depth)
        continue;
      if (name.empty() && isName(word)) {
        name = word;
      } else if (word == "{") {
        words.skipBlock();
        if (kind == Piece::Kernel)
          outline.kernelNames.push_back(name);
        return add(kind, name, {start, word.data()}, {word.data(), words.position()});
      } else if (word == ";" && last != ".pragma") {
        return add(kind, name, {start, words.position()});
      } else if (isLinkage(word) ||
                 isOneOf(word, {".entry", ".func", ".global", ".const", ".shared", ".local", ".reg", ".tex", ".alias",
                                ".file", ".section", ".target", ".address_size"})) {
        words = before; // A declaration may go without its semicolon.
        return add(kind, name, {start, words.position()});
      }
      if (word.starts_with('.') || word == ";")
        last = word;
    }
  }

  /// A kernel's object needs a variable's values only for its size, or for the addresses among them.
  void readValues(const char *start) {
    size_t names = outline.namedInValues.size();
    for (int depth = 0;;) {
      if (depth)
        words.skipListedNumbers();
      Words before = words;
      std::string_view word = words.expect();
      depth += (word == "{" || word == "(") - (word == "}" || word == ")");
      if (isName(word))
        outline.namedInValues.push_back(word);
      if (word == ";" || (word == "," && !depth)) {
        words = before;
        break;
      }
    }
    if (!sizedByValues && names == outline.namedInValues.size())
      add(Piece::Numbers, {}, {start, words.position()});
  }

  void readAlias() {
    std::string_view alias = words.expect();
    words.expect();
    outline.aliases.emplace(alias, words.expect());
  }

  /// The compiler reads only the strings that .loc names inlined functions by.
  void readSection(const char *start) {
    bool strings = false;
    for (std::string_view word; (word = words.expect()) != "{";)
      strings |= word == ".debug_str";
    if (!strings) {
      words.skipBlock();
      return add(Piece::Unused, {}, {start, words.position()});
    }
    for (std::string_view label, last, word; last != "}"; last = word) {
      word = words.expect();
      if (word != ":" && word != "}")
        continue;
      if (!label.empty())
        add(Piece::DebugString, label, {label.data(), word == ":" ? last.data() : word.data()});
      label = last;
    }
  }

  void markBodiesWith(const char *directive, size_t index) {
    std::vector<Piece> &pieces = outline.pieces;
    auto endOf = [](const Piece &piece) { return piece.head.data() + piece.head.size() + piece.body.size(); };
    for (const char *at = text.c_str(); index < pieces.size() && (at = std::strstr(at, directive));) {
      while (index < pieces.size() && endOf(pieces[index]) <= at)
        ++index;
      if (index == pieces.size())
        break;
      Piece &piece = pieces[index];
      piece.declaresForAll |= !piece.body.empty() && at >= piece.body.data() && isDirective(text, at);
      // The rest of a word is passed over, so that a long one is not read again and again.
      while (continuesName(*at) || *at == '.')
        ++at;
    }
  }

  Outline &outline;
  unsigned file;
  const std::string &text;
  Words words;
  bool sizedByValues = false;
};

Outline::Outline(Texts sources) : texts(std::move(sources)) {
  try {
    for (unsigned file = 0; file < texts.size(); ++file) {
      if (container::isUtf16(*texts[file]))
        throw Irregular();
      Reader(*this, file).run();
    }
  } catch (const Irregular &) {
    regular = false;
  }
}

Outline::Uses Outline::usesOf(const Piece &piece) const {
  Uses uses;
  if (piece.body.empty())
    return uses;
  enum { Other, BeforeCallee, AfterCallee, Listing } place = Other;
  int depth = 0;
  for (Words words(piece.body.data()); words.position() < piece.body.data() + piece.body.size();) {
    std::string_view word = words.next();
    if (!isName(word)) {
      depth += (word == "(") - (word == ")");
      place = word == ";" ? Other : word == ".calltargets" ? Listing : place;
    } else if (word == "call" && place == Other && !piecesByName.contains(word)) {
      place = BeforeCallee;
    } else {
      bool inCall = !depth && (place == BeforeCallee || place == AfterCallee);
      uses.callsIndirectly |= word == "call" || (inCall && place == AfterCallee); // Only then does a list follow.
      if (auto found = piecesByName.find(word); found != piecesByName.end()) {
        uses.named.push_back(word);
        if (!inCall && place != Listing && pieces[found->second].kind != Piece::DebugString)
          uses.addressed.push_back(word);
      }
      place = inCall ? AfterCallee : place;
    }
  }
  return uses;
}

const std::vector<Outline::Names> &Outline::addressedInBodies() const {
  std::call_once(bodiesRead, [&] {
    addressed.resize(texts.size());
    for (const Piece &piece : pieces)
      for (std::string_view name : usesOf(piece).addressed)
        addressed[piece.file].push_back(name);
    for (unsigned file = 0; file < texts.size(); ++file) {
      Names &names = addressed[file];
      std::ranges::sort(names);
      names.erase(std::unique(names.begin(), names.end()), names.end());
      std::erase_if(names, [&](std::string_view name) { // A variable here may share its name with a function elsewhere.
        auto [first, last] = piecesByName.equal_range(name);
        return std::none_of(first, last, [&](const auto &entry) { return pieces[entry.second].file == file; });
      });
    }
  });
  return addressed;
}

} // namespace ptx2amd::jit
