// The host's side of CUDA's device runtime: what it tells kernels, and the launches that they ask for.
#pragma once

#include "Memory.h"
#include "Operation.h"
#include "ptx2amd/Base/ABI/DeviceRuntime.h"

namespace ptx2amd::cuda {

struct Module;

/// For each function pointer, its kernel or null.
using AddressedKernels = std::vector<ptx2amd_kernel>;

/// A module's abi::Facts, with the tables that those point to.
class RuntimeFacts {
public:
  RuntimeFacts(Module &module, ptx2amd_kernel caller);

  /// Brings up to date what such a kernel reads. It compiles those that it may launch or ask about.
  void prepareFor(const ptx2amd_kernel_info &caller);

  uint64_t address() const;
  /// An abi::Grid without a log, which serves every kernel that launches nothing.
  uint64_t plainGrid() const { return memory.address; }

  std::shared_ptr<const AddressedKernels> kernels; ///< Null until they are loaded.
  uint32_t largestPayload = sizeof(abi::Box);      ///< Of a record.

private:
  struct Head;

  Head &head() const;
  std::span<abi::KernelFacts> kernelFacts() const;
  void loadKernels();
  void answerQueries();

  Context &context;
  std::vector<std::shared_ptr<Function>> functions; // By function pointer.
  OwnMemory memory;
  bool hasAnswers = false;
};

/// A kernel that launches work, with all that it takes to run that work without the driver's lock.
struct Family {
  /// At most this many grids have a log at a time.
  static constexpr size_t mostGrids = 256;

  ptx2amd_kernel kernel;
  ptx2amd_launch_config config;
  Cluster cluster;
  std::vector<char> params;
  std::shared_ptr<const AddressedKernels> kernels;
  int device;
  uint64_t facts, plainGrid;
  uint64_t grids;          ///< Room for that many abi::Grid.
  uint64_t logs, logBytes; ///< Zeros, which the running grids share out.
  uint64_t leastLogBytes;  ///< What a grid needs in order to reach the limit.
  uint64_t limit;          ///< On pending launches.
  bool limitIsSet;

  /// Launches the kernel, and returns when it is complete, with all its descendants.
  void operator()(ptx2amd_stream queue) const;
};

/// A kernel that calls the device runtime gets the address of an abi::Grid after its parameters.
void launchWithGrid(ptx2amd_stream queue, ptx2amd_kernel kernel, const ptx2amd_launch_config &config,
                    const Cluster &cluster, std::vector<char> params, uint64_t grid);

void runWithDeviceRuntime(const KernelLaunch &launch, Stream &stream);

} // namespace ptx2amd::cuda
