// The compute capability that devices report. Host code chooses its kernels by it, so it must agree with the PTX that
// runs: a fatbin's PTX is never for a later generation than the device's.
#pragma once

#include "ptx2amd/Base/Fatbin.h"

#include <stdexcept>

namespace ptx2amd::jit {

/// Whether a host ELF file's fatbins can reach us. Those of a library whose static CUDA runtime has been stripped of
/// its names, as NVIDIA's own are, cannot.
bool registersWithUs(std::string_view elf);

/// The least capability on which a fatbin has code that we can run, such as 90; 0 if it has none.
unsigned neededCapability(const container::Fatbin &fatbin);

/// It starts at the default, and rises to what the program's fatbins need until something depends on it.
class Capability {
public:
  /// Its text has the remedy.
  struct TooLow : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  /// PTX2AMD_COMPUTE_CAPABILITY settles it at once. Throws std::runtime_error if that is malformed.
  Capability();

  /// The program has a fatbin that needs this much.
  void expect(unsigned needed);
  /// For the program to see. It counts the fatbins of all that the process has loaded, and never changes afterwards.
  unsigned report();
  /// The capability by which to choose among a fatbin's PTX. Throws TooLow.
  unsigned admit(const container::Fatbin &fatbin);

private:
  unsigned value = container::defaultCapability;
  bool settled = false, fromEnvironment = false;
};

} // namespace ptx2amd::jit
