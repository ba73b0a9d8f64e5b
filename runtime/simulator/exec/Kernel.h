// A kernel descriptor, and the code that its waves have reached so far, decoded.
#pragma once

#include "isa/Decoder.h"
#include "isa/Disassembler.h"

#include <llvm/Support/AMDHSAKernelDescriptor.h>

#include <deque>
#include <mutex>
#include <unordered_map>

namespace ptx2amd::sim {

class HazardCheck;
class Image;

/// Reads a field of the descriptor by one of LLVM's masks.
constexpr u32 descriptorField(u32 word, u32 mask) { return (word & mask) >> std::countr_zero(mask); }

/// Instructions in a row that touch only registers. They are checked for waits and counted all at once.
struct Stretch {
  RegisterSet uses;
  unsigned instructions = 0, vectorInstructions = 0;
  const Instruction *last = nullptr, *following = nullptr;
  llvm::SmallVector<const Instruction *, 8> working; // Without those that have no effect.
};

class Kernel {
public:
  Kernel(std::shared_ptr<const Image> image, u64 descriptorAddress, const Arch &arch);
  ~Kernel();

  /// Decodes an instruction on first use. One that the simulator cannot run stops the run when it executes.
  const Instruction *instructionAt(u64 address) const;
  /// The same, for where control goes from `from`. It stops the run if that brings two instructions too close.
  const Instruction *successorOf(const Instruction &from, u64 address) const;
  /// It goes only as far as a wave has gone before, which must be past `first`.
  const Stretch *stretchFrom(const Instruction &first) const;
  size_t decodedCount() const;
  Disassembly disassembleAt(u64 address) const;
  bool has(u32 property) const { return descriptor.kernel_code_properties & property; }

  const std::shared_ptr<const Image> image;
  const std::string name;
  const u64 descriptorAddress;
  llvm::amdhsa::kernel_descriptor_t descriptor;
  CodeContext context;
  u64 entry;

private:
  InstructionPtr decodeAt(u64 address) const;

  mutable std::mutex mutex;
  mutable std::unordered_map<u64, InstructionPtr> instructions;
  mutable std::deque<Stretch> stretches;
  std::unique_ptr<HazardCheck> hazards; // Null if wait states are ignored.
};

} // namespace ptx2amd::sim
