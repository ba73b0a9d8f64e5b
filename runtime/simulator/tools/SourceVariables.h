// The variables of the source, from the DWARF sections that nvcc -G and clang -g write into PTX.
#pragma once

#include "Basics.h"

#include <llvm/DebugInfo/DWARF/DWARFDie.h>

#include <map>
#include <memory>

namespace ptx2amd::sim {

/// LLVM's own iterator runs past the end of a list that is cut short.
llvm::SmallVector<llvm::DWARFDie> childrenOf(llvm::DWARFDie parent);

struct SourceVariable {
  enum class Home : u8 {
    None,       // It has no value at this line.
    Register,   // `holder` is a PTX register.
    Symbol,     // It lies `offset` bytes into the PTX variable `holder`.
    AtRegister, // It lies `offset` bytes past the address in the register `holder`.
    Constant,   // `offset` is its value.
    Enumerator, // Likewise.
  };

  llvm::DWARFDie type;
  Home home = Home::None;
  std::string holder;
  i64 offset = 0;
};

using SourceScope = std::map<std::string, SourceVariable, std::less<>>;

class SourceVariables {
public:
  explicit SourceVariables(std::span<const std::string_view> ptxLines);
  ~SourceVariables();

  /// Those in scope at this line of the PTX.
  SourceScope at(unsigned ptxLine) const;

private:
  class Module;
  std::map<unsigned, std::unique_ptr<Module>> byFirstLine;
};

} // namespace ptx2amd::sim
