// Lowers the ptx.cluster.* operations and the cluster's scope. In ordinary code a cluster is one block, and they fold
// away. In a clustered kernel they become arithmetic on %ctaid and on the tags of ABI/Cluster.h; its barrier is
// lib/Wave's, and ClusterMemory.cpp does the rest once the code is final.
#include "Clusters.h"
#include "Memory/Redirect.h"
#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Ops/TensorOps.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

using ops::Op;

/// The kernel and its callees. It gets copies of those, since other kernels may call them too.
SmallVector<Function *> takeCallees(Function &kernel) {
  SmallVector<Function *> functions{&kernel};
  DenseMap<Function *, Function *> copies;
  for (size_t next = 0; next < functions.size(); ++next)
    for (Instruction &inst : instructions(functions[next])) {
      auto *call = dyn_cast<CallInst>(&inst);
      Function *callee = call ? call->getCalledFunction() : nullptr;
      if (!callee || callee->isDeclaration())
        continue;
      Function *&copy = copies[callee];
      if (ValueToValueMapTy map; !copy) {
        copy = functions.emplace_back(CloneFunction(callee, map));
        copy->addFnAttr(kernel.getFnAttribute(cluster::clusteredAttribute));
      }
      call->setCalledFunction(copy);
    }
  return functions;
}

SmallVector<CallInst *> callsIn(ArrayRef<Function *> functions, function_ref<bool(const Instruction &)> isWanted) {
  SmallVector<CallInst *> calls;
  for (Function *function : functions)
    for (Instruction &inst : make_filter_range(instructions(function), isWanted))
      calls.push_back(cast<CallInst>(&inst));
  return calls;
}

/// An mbarrier is opaque, so it can lie in its block's share while its variable stays in LDS. A tag sends it there.
void moveToShare(Use &address) {
  IRBuilder<> b(cast<Instruction>(address.getUser()));
  Value *rank = ops::emit(b, Op::ClusterRank, b.CreateBitOrPointerCast(address, b.getInt32Ty()));
  address.set(cluster::mapAddress(b, address, rank));
}

void shareMbarrier(CallInst &call) {
  // The checker's probes on either side of it move too.
  auto moveProbe = [&](auto instructions) {
    auto next = find_if_not(instructions, IsaPred<CastInst>);
    auto *probe = next == instructions.end() ? nullptr : dyn_cast<CallInst>(&*next);
    if (probe && probe->isInlineAsm() &&
        probe->getOperand(0)->stripPointerCasts() == call.getOperand(0)->stripPointerCasts())
      for (Use &operand : probe->args())
        if (operand->getType()->isPointerTy())
          moveToShare(operand);
  };
  moveProbe(make_range(std::next(call.getReverseIterator()), call.getParent()->rend()));
  moveProbe(make_range(std::next(call.getIterator()), call.getParent()->end()));
  moveToShare(call.getArgOperandUse(0));
  call.setCalledFunction(call.getModule()->getOrInsertFunction((call.getCalledFunction()->getName() + "_cluster").str(),
                                                               call.getFunctionType()));
}

void prepareClustered(Function &kernel) {
  SmallVector<Function *> functions = takeCallees(kernel);
  auto isMap = [](const Instruction &inst) { return ops::opOf(&inst) == Op::ClusterMap; };
  if (!markExposedVariables(functions) && callsIn(functions, isMap).empty())
    return;
  for (CallInst *call : callsIn(functions, isMbarrierCall))
    shareMbarrier(*call);
  for (CallInst *copy : callsIn(functions, tensor::signals)) {
    moveToShare(copy->getArgOperandUse(tensor::Mbarrier));
    copy->setArgOperand(tensor::SignalsPeers, ConstantInt::getTrue(kernel.getContext()));
  }
}

Value *lowerForOneBlock(IRBuilder<> &b, Op op, CallInst &call) {
  if (op == Op::ClusterMap)
    return call.getArgOperand(0);
  return ConstantInt::get(call.getType(), op == Op::ClusterSize || op == Op::ClusterOwns);
}

Value *lowerForSeveral(IRBuilder<> &b, Op op, CallInst &call) {
  switch (op) {
  case Op::ClusterSize:
    return clusterSize(b, cast<ConstantInt>(call.getArgOperand(0))->getZExtValue());
  case Op::ClusterIsExplicit:
    return b.CreateIsNotNull(loadLaunchField(b, b.getInt32Ty(), offsetof(abi::ClusterLaunch, isExplicit)));
  case Op::ClusterMap: {
    Value *tag = b.CreateShl(b.CreateAdd(call.getArgOperand(1), b.getInt32(1)), abi::clusterTagShift);
    Value *untagged = b.CreateAnd(call.getArgOperand(0), ~uint64_t{~abi::clusterOffsetMask});
    return b.CreateOr(untagged, b.CreateZExt(tag, b.getInt64Ty()));
  }
  default:
    break;
  }
  Value *own = cluster::blockRank(b), *tag = b.CreateLShr(call.getArgOperand(0), abi::clusterTagShift);
  Value *isUntagged = b.CreateIsNull(tag);
  Value *rank = b.CreateSelect(isUntagged, own, b.CreateSub(tag, b.getInt32(1)));
  return op == Op::ClusterRank ? rank : b.CreateICmpEQ(rank, own);
}

} // namespace

bool isMbarrierCall(const Instruction &inst) {
  const auto *call = dyn_cast<CallInst>(&inst);
  return call && call->getCalledOperand()->getName().starts_with("__ptx_mbarrier_") && isShared(call->getArgOperand(0));
}

Value *loadLaunchField(IRBuilderBase &b, Type *type, size_t offset) {
  return loadArgument(b, type, int64_t(offset) - int64_t(sizeof(abi::ClusterLaunch)));
}

Value *clusterSize(IRBuilderBase &b, unsigned axis) {
  StringRef sizes = b.GetInsertBlock()->getParent()->getFnAttribute(cluster::clusteredAttribute).getValueAsString();
  if (SmallVector<StringRef, 3> sides; !sizes.empty()) {
    sizes.split(sides, ',');
    return ConstantInt::get(b.getInt32Ty(), sides[axis], /*Radix=*/10);
  }
  auto *load =
      cast<LoadInst>(loadLaunchField(b, b.getInt32Ty(), offsetof(abi::ClusterLaunch, size) + axis * sizeof(uint32_t)));
  load->setMetadata(LLVMContext::MD_range,
                    MDBuilder(b.getContext()).createRange(APInt(32, 1), APInt(32, abi::maxClusterBlocks + 1)));
  return load;
}

void lowerClusters(Module &module, const PassContext &) {
  for (Function *kernel : to_vector(make_pointer_range(make_filter_range(module, cluster::isClustered))))
    prepareClustered(*kernel);
  // The size is last, since the others are built on it.
  for (Op op : {Op::ClusterIsExplicit, Op::ClusterMap, Op::ClusterRank, Op::ClusterOwns, Op::ClusterSize})
    for (CallInst *call : ops::callsOf(module, op)) {
      IRBuilder<> b(call);
      call->replaceAllUsesWith(cluster::isClustered(*call->getFunction()) ? lowerForSeveral(b, op, *call)
                                                                          : lowerForOneBlock(b, op, *call));
      call->eraseFromParent();
    }
  for (Function &function : module)
    for (Instruction &inst : make_filter_range(instructions(function), cluster::hasClusterScope))
      setAtomicSyncScopeID(
          &inst, module.getContext().getOrInsertSyncScopeID(cluster::isClustered(function) ? "agent" : "workgroup"));
}

} // namespace ptx2amd::lower
