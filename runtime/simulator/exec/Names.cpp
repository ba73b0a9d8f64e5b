#include "Names.h"

#include "Basics.h"
#include "ptx2amd/Support/Names.h"

namespace ptx2amd::sim {
namespace {

/// Replaces what is within more than `kept` pairs of brackets.
std::string withoutDepths(std::string_view name, unsigned kept) {
  std::string result;
  for (unsigned depth = 0; !name.empty();) {
    // The brackets in these open and close nothing.
    size_t length = name.starts_with("(anonymous namespace)") ? name.find(')') + 1
                    : name.starts_with("operator()")          ? name.find(')') + 1
                    : name.starts_with("operator")            ? std::min(name.find_first_not_of("<>-=", 8), name.size())
                    : name.starts_with("->") || name.starts_with("()") ? 2
                                                                       : 1;
    bool opens = length == 1 && contains("<(", name.substr(0, 1));
    depth -= length == 1 && depth && contains(">)", name.substr(0, 1));
    if (depth <= kept)
      result.append(name.substr(0, length)).append(opens && depth == kept ? "..." : "");
    depth += opens;
    name.remove_prefix(length);
  }
  return result;
}

} // namespace

std::string demangled(const std::string &name) {
  // The compiler's variants of a kernel are called NAME.SUFFIX.
  return readableName(name.starts_with("_Z") ? name.substr(0, name.find('.')) : name);
}

std::string bareName(const std::string &name) {
  std::string bare = withoutDepths(name, 0);
  for (std::string_view noise : {"(anonymous namespace)::", "<...>"})
    for (size_t at = 0; (at = bare.find(noise, at)) != bare.npos;)
      bare.erase(at, noise.size());
  bare = bare.substr(0, bare.find('('));
  return bare.substr(bare.rfind(' ') + 1);
}

std::string shortened(const std::string &name) {
  constexpr size_t longest = 120;
  constexpr unsigned deepest = 4;
  std::string result = name;
  for (unsigned kept = deepest; result.size() > longest && kept--;)
    result = withoutDepths(name, kept);
  return result;
}

} // namespace ptx2amd::sim
