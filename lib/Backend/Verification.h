// How much of LLVM's verifiers the setting PTX2AMD_VERIFY asks for.
#pragma once

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Pass.h>

#include <cstdlib>

namespace ptx2amd::backend {

enum class Verification {
  Off,
  Checkpoints, ///< The IR after our last step, and machine code at a few points.
  EveryPass,
};

/// Empty if the setting has no meaning.
inline std::optional<Verification> verification() {
  return llvm::StringSwitch<std::optional<Verification>>(std::getenv("PTX2AMD_VERIFY"))
      .Cases({"", "0"}, Verification::Off)
      .Case("1", Verification::Checkpoints)
      .Case("all", Verification::EveryPass)
      .Default(std::nullopt);
}

/// LLVM's own pass fails with a lock held, for which the next failure would wait. `when` is such as "after PASS".
llvm::Pass *createMachineVerifier(std::string when);

} // namespace ptx2amd::backend
