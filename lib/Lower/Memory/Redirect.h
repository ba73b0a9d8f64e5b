// Shared addresses, generic ones too, stay what they would be in a larger LDS, so arithmetic, comparisons and
// conversions need no change. Each access that may lie outside the real LDS becomes a flat one to the right place.
#pragma once

#include <llvm/IR/GlobalVariable.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

namespace llvm {
class TargetTransformInfo;
}

namespace ptx2amd::lower {

/// Where a kernel's shared variables lie, in a range that begins in LDS and goes on in global memory.
struct Placement {
  llvm::DenseMap<const llvm::Value *, uint64_t> offsets;
  uint64_t dynamicStart = 0;
  uint64_t ldsBytes = 0;
  bool dynamicFits = false; ///< The launch adds the dynamic part to LDS.
  /// The variables between these offsets are exposed, and so in global memory whether or not they would fit.
  uint64_t exposedStart = 0, exposedEnd = 0;

  bool isExposed(uint64_t offset) const { return offset >= exposedStart && offset < exposedEnd; }
  bool isInLds(const llvm::GlobalVariable &variable) const;
};

bool isShared(const llvm::Value *pointer);
/// Whether this is the load behind %dynamic_smem_size and its relatives.
bool readsAllocatedSize(llvm::Instruction &inst);
/// The hidden arguments follow the kernel's own, so any function can reach both through their address.
llvm::Value *loadArgument(llvm::IRBuilderBase &b, llvm::Type *type, int64_t fromHidden);

/// Rewrites one function. A subclass knows what the launch has given the kernel.
class Redirector {
public:
  virtual ~Redirector() = default;
  void run(const llvm::TargetTransformInfo &costs);

protected:
  static constexpr llvm::Intrinsic::ID blockIndices[] = {llvm::Intrinsic::amdgcn_workgroup_id_x,
                                                         llvm::Intrinsic::amdgcn_workgroup_id_y,
                                                         llvm::Intrinsic::amdgcn_workgroup_id_z};

  Redirector(llvm::Function &function, const Placement &placement)
      : function(function), placement(placement), b(function.getContext()) {}

  /// Builds what the others need, at the function's start. Returns the bytes of dynamic shared memory.
  virtual llvm::Value *start() = 0;
  /// Whether an access through an address of unknown origin has to be tested.
  virtual bool mayStray(const llvm::Instruction &access, const llvm::Value *pointer) const { return true; }
  /// What takes a shared or generic pointer's generic address to its byte: 0 unless that is in the block's share.
  virtual llvm::Value *displacementOf(llvm::Value *pointer) = 0;
  /// What stands for the hardware's number of the block. Null leaves it.
  virtual llvm::Value *blockIndex(unsigned axis) = 0;
  virtual llvm::Value *addressOfVariable(uint64_t offset) { return addressAt(offset); }

  llvm::Constant *addressAt(uint64_t offset);
  /// As an i64.
  llvm::Value *genericAddress(llvm::Value *pointer);

  llvm::Function &function;
  const Placement &placement;
  llvm::IRBuilder<> b;

private:
  llvm::SmallVector<llvm::Instruction *> snapshot();
  bool mayLeaveLds(const llvm::Instruction &access, const llvm::Value *pointer) const;
  void splitUnaligned(llvm::Instruction &access);
  void displace(llvm::Use &address, llvm::Value *displacement);
  void rewrite(llvm::Instruction &inst);
  void rewriteCall(llvm::CallInst &call);
  void placeVariables(llvm::Instruction &first);

  llvm::Value *allocated = nullptr;
};

/// For an overflow variant, whose kernel's last arguments are an abi::GlobalShared.
std::unique_ptr<Redirector> redirectOverflow(llvm::Function &function, const Placement &placement);
/// For a clustered kernel, whose last arguments are an abi::ClusterLaunch.
std::unique_ptr<Redirector> redirectCluster(llvm::Function &function, const Placement &placement);

} // namespace ptx2amd::lower
