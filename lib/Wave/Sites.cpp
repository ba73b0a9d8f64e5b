#include "Sites.h"

#include "Convergence/SpinLoops.h"
#include "ptx2amd/Wave/WaveBuilder.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::wave {

bool isWarpgroupBarrier(const Instruction &inst) {
  const auto *id = isBarrier(inst) ? dyn_cast<ConstantInt>(inst.getOperand(BarrierId)) : nullptr;
  return id && id->equalsInt(warp::warpgroupBarrier);
}

SmallVector<CallInst *> sitesOf(Function &function) {
  SmallVector<CallInst *> sites;
  for (Instruction &inst : instructions(function))
    if (isSite(inst))
      sites.push_back(cast<CallInst>(&inst));
  return sites;
}

bool mayWaitAt(const Instruction &inst) { return isSite(inst) || suggestsSpinning(inst); }

bool mayWait(const Function &function) {
  SmallPtrSet<const Function *, 8> searched; // A call may mean a search of everything below it.
  return any_of(instructions(function), [&](const Instruction &inst) {
    const auto *call = dyn_cast<CallInst>(&inst);
    const Function *callee = call ? call->getCalledFunction() : nullptr;
    return (!callee || callee->isDeclaration() || searched.insert(callee).second) && mayWaitAt(inst);
  });
}

Value *membersOf(const CallInst &site) {
  if (warp::syncOf(site) == warp::Sync::Members)
    return site.getArgOperand(site.arg_size() - 1);
  return ConstantInt::getAllOnesValue(Type::getInt32Ty(site.getContext()));
}

bool isWholeWarp(const Value *members) {
  const auto *constant = dyn_cast<Constant>(members);
  return constant && constant->isAllOnesValue();
}

bool waitsForWholeWarp(const Instruction &inst) { return isSite(inst) && isWholeWarp(membersOf(cast<CallInst>(inst))); }

SmallPtrSet<BasicBlock *, 8> findDoomed(Function &kernel) {
  SmallPtrSet<BasicBlock *, 8> doomed;
  for (BasicBlock *block : post_order(&kernel)) {
    const Instruction *last = block->getTerminator();
    bool traps = succ_empty(block) ? isa<UnreachableInst>(last) && isa_and_nonnull<CallInst>(last->getPrevNode())
                                   : all_of(successors(block), [&](BasicBlock *next) { return doomed.contains(next); });
    if (traps && none_of(*block, isSite))
      doomed.insert(block);
  }
  return doomed;
}

void replaceOps(Module &module, const Target &target,
                function_ref<Value *(WaveBuilder &, warp::Op, CallInst &)> lower) {
  for (Function &callee : make_early_inc_range(module)) {
    std::optional<warp::Op> op = warp::opOf(callee);
    if (!op)
      continue;
    for (User *user : make_early_inc_range(callee.users())) {
      auto *call = cast<CallInst>(user);
      WaveBuilder b(call, target);
      Value *result = lower(b, *op, *call);
      if (!result)
        continue;
      if (!call->use_empty())
        call->replaceAllUsesWith(result);
      call->eraseFromParent();
    }
    if (callee.use_empty())
      callee.eraseFromParent();
  }
}

GlobalVariable *sharedVariable(Module &module, StringRef name, Type *type) {
  if (GlobalVariable *variable = module.getNamedGlobal(name))
    return variable;
  auto *variable = new GlobalVariable(module, type, false, GlobalValue::InternalLinkage, PoisonValue::get(type), name,
                                      nullptr, GlobalValue::NotThreadLocal, AMDGPUAS::LOCAL_ADDRESS);
  variable->setAlignment(module.getDataLayout().getABITypeAlign(type));
  return variable;
}

} // namespace ptx2amd::wave
