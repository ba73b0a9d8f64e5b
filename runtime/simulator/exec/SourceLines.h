// Source positions of instructions, from a code object's DWARF.
#pragma once

#include "Basics.h"

#include <memory>
#include <set>
#include <vector>

namespace ptx2amd::sim {

struct SourcePosition {
  std::string file;
  unsigned line = 0;
  std::string function;
  unsigned ptxLine = 0;

  std::string describe() const { return format("%s:%u", file.c_str(), line); }
  bool isPtx() const { return file.ends_with(".ptx") || file == "<stdin>"; }
  /// Whether it is in a source file, and that file is not an installed header or package.
  bool isUsers() const;
  /// Whether `name` is the end of the file's path.
  bool isIn(const std::string &name) const { return file == name || file.ends_with("/" + name); }
};

class SourceLines {
public:
  /// `elf` must outlive this. It is read on first use.
  SourceLines(std::string_view elf, u64 base);
  ~SourceLines();

  /// The instruction's own position, then the calls that it was inlined through. Empty without debug information.
  std::vector<SourcePosition> at(u64 address) const;
  /// False where the PTX gives line 0, as it does for what the compiler made up.
  bool hasOwnLine(u64 address) const;
  /// As `at`, but an instruction that the compiler made up takes the position of one shortly before it.
  std::vector<SourcePosition> near(u64 address) const;

  /// From the symbol table, so it needs no debug information.
  std::string functionAt(u64 address) const;
  /// The innermost position that is the user's. Failing that, the innermost that is not in a library.
  SourcePosition inUserCode(u64 address) const;
  /// The lines of a file that have code; of any file if the name is empty.
  std::set<unsigned> linesWithCode(const std::string &file) const;

  /// Nothing if the line cannot be read.
  std::optional<std::string> textOf(const SourcePosition &position) const;
  /// A line of the PTX that the code object holds, with its white space tidied. Empty if it holds none.
  std::string ptxText(unsigned line) const;
  /// All its lines, as they are.
  std::vector<std::string_view> ptx() const;

private:
  struct Reader;
  std::unique_ptr<Reader> reader;
  u64 base;
};

} // namespace ptx2amd::sim
