// Finds the shared variables that a block's peers can reach, by following each one's address forward. It errs towards
// more, which costs speed only.
#include "Clusters.h"
#include "Memory/Redirect.h"
#include "ptx2amd/Ops/TensorOps.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

using ops::Op;

class Exposure {
public:
  explicit Exposure(const SmallPtrSetImpl<const Function *> &functions) : functions(functions) {}

  bool isExposed(const GlobalVariable &variable) {
    addresses.insert({&variable, Own});
    for (size_t next = 0; next < addresses.size(); ++next) {
      auto [address, kind] = addresses[next];
      for (const Use &use : address->uses())
        if (exposes(use, Kind(kind)))
          return true;
    }
    return false;
  }

private:
  enum Kind : uint8_t { Own, Mapped };

  bool exposes(const Use &use, Kind kind) {
    const auto *inst = dyn_cast<Instruction>(use.getUser());
    if (inst && !functions.contains(inst->getFunction()))
      return false;
    if (const auto *call = dyn_cast_if_present<CallInst>(inst))
      return exposesInCall(*call, use, kind);
    if (isa_and_present<ReturnInst>(inst)) {
      for (const User *call : inst->getFunction()->users())
        addresses.insert({call, kind});
      return false;
    }
    // An address in memory may be anyone's.
    if (inst && inst->mayReadOrWriteMemory())
      return kind == Mapped || use.getOperandNo() != (isa<StoreInst>(inst) ? 1 : 0);
    // Only an exposed variable's own address equals its mapped one.
    if (isa_and_present<CmpInst>(inst))
      return kind == Mapped;
    if (!inst || inst->getOpcode() != Instruction::Sub || use.getOperandNo() == 0 || kind == Mapped)
      addresses.insert({use.getUser(), kind});
    return false;
  }

  bool exposesInCall(const CallInst &call, const Use &use, Kind kind) {
    std::optional<Op> op = ops::opOf(&call);
    const Function *callee = call.getCalledFunction();
    if (!callee || isMbarrierCall(call) || op == Op::ClusterRank || op == Op::ClusterOwns ||
        (op == Op::TensorCopy && use.getOperandNo() == tensor::Mbarrier))
      return false;
    if (!callee->isDeclaration())
      addresses.insert({callee->getArg(use.getOperandNo()), kind});
    else if (call.onlyAccessesInaccessibleMemory())
      addresses.insert({&call, op == Op::ClusterMap ? Mapped : kind});
    else
      return kind == Mapped;
    return false;
  }

  const SmallPtrSetImpl<const Function *> &functions;
  SetVector<std::pair<const Value *, unsigned>> addresses;
};

} // namespace

bool markExposedVariables(ArrayRef<Function *> functions) {
  SmallPtrSet<const Function *, 4> within(from_range, functions);
  Module &module = *functions.front()->getParent();
  bool found = false;
  for (GlobalVariable &variable : module.globals())
    if (isShared(&variable) && Exposure(within).isExposed(variable)) {
      variable.setMetadata(exposedMetadata, MDNode::get(module.getContext(), {}));
      found = true;
    }
  return found;
}

} // namespace ptx2amd::lower
