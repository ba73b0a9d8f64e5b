// Compiles PTX that arrives at run time, by running the compiler as a child process.
#pragma once

#include "ptx2amd/Base/Blocks.h"
#include "ptx2amd/Base/Fatbin.h"

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace ptx2amd::jit {

/// Whether PTX2AMD_CHECK has turned on the simulator's checker.
bool isChecking();
/// The value of --probes for the simulator's tools that are on. Empty if they need none.
std::string wantedProbes();

/// A kernel's name as a line of progress shows it.
std::string shortName(const std::string &name);

/// Whether the bytes of an image outlive what is made from them.
enum class Lifetime { Passing, Lasting };

/// One PTX file. It stays as its fatbin stored it until the compiler needs it.
class Unit {
public:
  Unit(std::string name, std::string text);
  Unit(std::string name, const container::FatbinEntry &entry, Lifetime lifetime);

  /// `taken` is as for FatbinEntry::contents, and this throws as that does.
  std::shared_ptr<const std::string> text(uint64_t taken = 0) const;
  const container::FatbinEntry &stored() const { return entry; }

  std::string name; ///< For diagnostics.

private:
  std::shared_ptr<const std::string> copy;
  container::FatbinEntry entry;
  bool isText = false;
};

/// Appends the PTX that suits the capability best. After a device link that is one entry for each linked file.
void appendPtx(std::vector<Unit> &units, const container::Fatbin &fatbin, unsigned capability, Lifetime lifetime);

struct Options {
  /// A kernel that cannot be translated fails when it is launched, and leaves the others usable.
  bool keepGoing = false;
  unsigned optimization = 3;
  /// The caller runs a compiler on each core, and shows the progress itself.
  bool inBatch = false;
  bool overflowOnly = false; ///< Compile for launches that want more shared memory than LDS holds.
  bool clusters = false;     ///< Compile for clusters of any size.

  /// Whether the code joins an object that has the kernel already.
  bool addsToObject() const { return overflowOnly || clusters; }
};

struct Result {
  enum Status { Compiled, Cached, BadInput, CompilerFailed, NoCompiler } status;
  std::string object;
  std::string log;
  bool inCache = false;

  bool ok() const { return status == Compiled || status == Cached; }
};

/// A kernel that the compiler may still be working on.
struct PendingKernel {
  /// Its PTX has been checked and nothing was refused, but its code is not there yet.
  bool accepted = false;
  /// Waits for the result. One thread calls it, once.
  std::function<Result()> finish;
};

/// PTX files that link into one module. A small program compiles whole. A large one compiles into a base object, which
/// holds the variables and lists the kernels, and one object for each kernel, which imports those variables.
/// Any thread may compile. It throws container::Error if a unit turns out to be damaged.
class Program {
public:
  Program(std::filesystem::path compiler, std::vector<Unit> units, Options options);

  const std::string &name() const;
  Result compileWhole(const std::string &target) const;
  /// The whole program, unless it is split: its kernels then have neither code nor a refusal.
  /// A kernel that is sure to be wanted next is started too: in the same process if the base is small, or else on an
  /// idle core.
  Result compileBase(const std::string &target, const std::string &nextKernel = "", const Blocks &blocks = {}) const;
  /// Code for any block serves instead, if the cache has that or it is being compiled.
  Result compileKernel(const std::string &target, const std::string &kernel, const Blocks &blocks = {}) const;
  bool hasCached(const std::string &target, const std::string &kernel, const Blocks &blocks) const;
  /// As compileKernel, but if a core is left for the next kernel, it returns as soon as the PTX is accepted.
  PendingKernel startKernel(const std::string &target, const std::string &kernel, const Blocks &blocks) const;

private:
  class State;
  std::shared_ptr<State> state;
};

} // namespace ptx2amd::jit
