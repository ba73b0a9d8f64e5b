// Chooses the pieces that one compilation needs, and blanks the rest.
#include "Outline.h"
#include "Words.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

namespace ptx2amd::jit {

class Outline::Excerpt {
public:
  enum Extent : uint8_t { Nothing, Head, All };

  explicit Excerpt(const Outline &outline) : outline(outline), extents(outline.pieces.size(), Nothing) {
    for (std::string_view name : outline.namedInValues)
      keep(name, Head);
    for (auto [alias, aliasee] : outline.aliases)
      for (std::string_view name : {alias, aliasee})
        keep(name, Head);
    // The names that the linker gives to variables and to static kernels depend on all the others.
    bool mayRename = outline.texts.size() > 1;
    for (const Piece &piece : outline.pieces)
      if (piece.declaresForAll) {
        keep(piece.name, All);
        mayRename = true;
      }
    if (mayRename)
      keepEvery(Piece::Kernel, Head);
  }

  void keep(std::string_view name, Extent extent) {
    if ((extent == All ? wholeNames : headNames).insert(name).second)
      work.emplace_back(name, extent);
  }

  void keepEvery(Piece::Kind kind, Extent extent) {
    for (size_t index = 0; index < extents.size(); ++index)
      if (outline.pieces[index].kind == kind)
        extents[index] = std::max(extents[index], extent);
  }

  Texts write() {
    while (!work.empty()) {
      auto [name, extent] = work.back();
      work.pop_back();
      follow(name, extent);
    }
    Texts texts;
    for (unsigned file = 0; file < outline.texts.size(); ++file)
      texts.push_back(std::make_shared<std::string>(writeFile(file)));
    return texts;
  }

private:
  void follow(std::string_view name, Extent extent) {
    for (auto [entry, end] = outline.piecesByName.equal_range(name); entry != end; ++entry) {
      extents[entry->second] = std::max(extents[entry->second], extent);
      if (extent == All)
        keepUses(outline.usesOf(outline.pieces[entry->second]));
    }
    for (auto [entry, end] = outline.aliases.equal_range(name); entry != end; ++entry)
      keep(entry->second, extent);
  }

  void keepUses(const Uses &uses) {
    for (std::string_view name : uses.named)
      keep(name, All);
    // The device runtime may be handed the pointer of any kernel.
    auto isRuntime = [](std::string_view name) { return name.starts_with("cuda") || name.starts_with("__cudaCDP"); };
    bool usesPointers = !uses.addressed.empty() || std::ranges::any_of(uses.named, isRuntime);
    Extent wanted = uses.callsIndirectly ? All : usesPointers ? Head : Nothing;
    if (wanted <= addressedExtent)
      return;
    addressedExtent = wanted;
    for (std::string_view name : outline.namedInValues)
      keep(name, wanted);
    for (const Names &names : outline.addressedInBodies())
      for (std::string_view name : names)
        keep(name, wanted);
  }

  /// Takes the place of some text, so that what follows keeps its position.
  static void blank(std::string &out, std::string_view text, size_t lines) {
    out.append(lines, '\n');
    const char *end = text.data() + text.size();
    if (char next = end[std::strspn(end, "; \t\r")]; next && next != '\n')
      out.append(text.size() - (text.rfind('\n') + 1), ' ');
  }

  std::string writeFile(unsigned file) const {
    const std::string &text = *outline.texts[file];
    std::string out;
    const char *done = text.data();
    auto inFile = std::ranges::equal_range(outline.pieces, file, {}, &Piece::file);
    for (const Piece &piece : inFile) {
      Extent extent = extents[&piece - outline.pieces.data()];
      if (extent == All || (extent == Head && piece.body.empty()))
        continue;
      std::string_view whole(piece.head.data(), piece.head.size() + piece.body.size());
      if (extent == Head) {
        out.append(done, piece.body.data()).append("{}");
        blank(out, piece.body.substr(2), piece.bodyLines);
      } else {
        blank(out.append(done, whole.data()), whole, piece.headLines + piece.bodyLines);
      }
      done = whole.data() + whole.size();
    }
    out.append(done, text.data() + text.size());
    if (addressedExtent != Nothing && !outline.addressedInBodies()[file].empty())
      takeAddresses(out, outline.addressedInBodies()[file]);
    return out;
  }

  /// Adds a function that takes the addresses that the missing bodies would, so that the linker counts the same ones.
  static void takeAddresses(std::string &out, const Names &names) {
    out += "\n.func __ptx2amd_addresses() { .reg .u64 __ptx2amd_address;";
    for (std::string_view name : names)
      out.append(" mov.u64 __ptx2amd_address, ").append(name).append(";");
    out += " }\n";
  }

  const Outline &outline;
  std::vector<Extent> extents;
  std::unordered_set<std::string_view> headNames, wholeNames;
  std::vector<std::pair<std::string_view, Extent>> work;
  Extent addressedExtent = Nothing; ///< Of the functions whose address is taken anywhere.
};

Texts Outline::excerptForBase() const try {
  if (!regular)
    return texts;
  Excerpt excerpt(*this);
  excerpt.keepEvery(Piece::Numbers, Excerpt::All);
  excerpt.keepEvery(Piece::Kernel, Excerpt::Head);
  excerpt.keepEvery(Piece::Function, Excerpt::Head);
  return excerpt.write();
} catch (const Irregular &) { // A body's words are read only now.
  return texts;
}

Texts Outline::excerptFor(std::string_view kernel) const try {
  if (!regular)
    return texts;
  Excerpt excerpt(*this);
  excerpt.keep(kernel, Excerpt::All);
  if (texts.size() > 1) // The second static kernel of one name is called NAME$1.
    excerpt.keep(kernel.substr(0, kernel.rfind('$')), Excerpt::All);
  return excerpt.write();
} catch (const Irregular &) {
  return texts;
}

} // namespace ptx2amd::jit
