// What is done to PTX without parsing it. The loader runs this on threads where <cctype> does not work.
#include "ptx2amd/Base/Cubin.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

namespace ptx2amd::container {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool isWord(char c) {
  return isDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

/// The first name in a declaration, after its directives, numbers and any return parameter.
std::string declaredName(std::string_view text) {
  for (size_t at = 0, depth = 0; at < text.size(); ++at) {
    depth += (text[at] == '(') - (text[at] == ')');
    bool starts = at && isWord(text[at]) && !isWord(text[at - 1]) && text[at - 1] != '.' && !isDigit(text[at]);
    if (starts && !depth)
      return {text.begin() + at, std::find_if_not(text.begin() + at, text.end(), isWord)};
  }
  return "";
}

std::set<std::string> namesWith(std::string_view ptx, std::initializer_list<std::string_view> linkages) {
  std::set<std::string> names;
  for (std::string_view linkage : linkages)
    for (size_t at = 0; (at = ptx.find(linkage, at)) != ptx.npos; ++at)
      if (at == 0 || std::strchr(" \t\r\n;}", ptx[at - 1]))
        names.insert(declaredName(ptx.substr(at)));
  return names;
}

std::set<std::string> definitionsIn(std::string_view ptx) { return namesWith(ptx, {".visible", ".weak", ".common"}); }

bool isUnroundedProduct(std::string_view opcode) {
  auto hasAny = [&](std::initializer_list<const char *> parts) {
    std::string dotted = std::string(opcode) + '.';
    return std::ranges::any_of(parts, [&](const char *part) { return dotted.find(part) != dotted.npos; });
  };
  return opcode.starts_with("mul.") && !hasAny({".rn.", ".rz.", ".rm.", ".rp."}) &&
         hasAny({".f16.", ".f16x2.", ".bf16.", ".bf16x2.", ".f32.", ".f32x2.", ".f64."});
}

} // namespace

// It has no name, so a public symbol tells. Only a fatbin of its build, with code for every GPU, is unpacked for that.
bool isDeviceRuntime(const Fatbin &fatbin) {
  constexpr size_t fewestCubins = 5, mostBytes = 4 << 20;
  const FatbinEntry *ptx = fatbin.bestPtx();
  return ptx && ptx->size() <= mostBytes &&
         size_t(std::ranges::count(fatbin.entries, EntryKind::Cubin, &FatbinEntry::kind)) >= fewestCubins &&
         definitionsIn(ptx->contents()).contains("cudaGetParameterBuffer");
}

std::vector<PtxUnit> neededMembers(std::vector<PtxUnit> units, const std::vector<PtxUnit> &members) {
  size_t given = units.size();
  std::set<std::string> defined;
  std::map<std::string, const PtxUnit *> providers;
  for (const PtxUnit &member : members)
    for (const std::string &name : definitionsIn(member.text))
      providers.emplace(name, &member);
  for (const PtxUnit &unit : units)
    defined.merge(definitionsIn(unit.text));
  for (size_t i = 0; i < units.size(); ++i)
    for (const std::string &name : namesWith(units[i].text, {".extern"}))
      if (providers.contains(name) && !defined.contains(name)) {
        units.push_back(*providers[name]);
        defined.merge(definitionsIn(units.back().text));
      }
  return {units.begin() + given, units.end()};
}

std::string withoutContraction(std::string_view ptx) {
  auto inOpcode = [](char c) { return isWord(c) || c == '.'; };
  std::string result;
  while (!ptx.empty()) {
    std::string_view word(ptx.begin(), std::ranges::find(ptx, !inOpcode(ptx.front()), inOpcode));
    result += isUnroundedProduct(word) ? "mul.rn" + std::string(word.substr(3)) : std::string(word);
    ptx.remove_prefix(word.size());
  }
  return result;
}

} // namespace ptx2amd::container
