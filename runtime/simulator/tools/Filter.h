// The kinds of finding by name, and which findings the user has asked not to see.
#pragma once

#include "Basics.h"
#include "ptx2amd/Sim/Checks.h"

#include <vector>

namespace ptx2amd::sim {

/// Its readers throw Stop for what they cannot understand.
class Filter {
public:
  void ignore(Finding kind);
  /// Names of kinds, with commas between.
  void readIgnored(std::string words);
  void readSuppressions(std::string_view contents, const char *path);

  bool wants(Finding kind) const { return !(ignored >> unsigned(kind) & 1); }
  bool suppresses(Finding kind, std::string_view report) const;

private:
  struct Suppression {
    u32 kinds;
    std::string pattern;
  };

  u32 ignored = 0;
  std::vector<Suppression> suppressions;
};

/// "race in shared memory"
std::string titleOf(Finding kind);

} // namespace ptx2amd::sim
