#include "ptx2amd/Wave/Outliner.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace ptx2amd::wave {

CallInst *Outliner::outline(CallInst &call, const Twine &name) {
  Function *callee = call.getCalledFunction(), *&wrapper = wrappers[callee];
  CallInst *inner = nullptr;
  if (!wrapper) {
    wrapper = Function::Create(callee->getFunctionType(), GlobalValue::InternalLinkage, name, call.getModule());
    for (Attribute::AttrKind kind :
         {Attribute::NoInline, Attribute::Convergent, Attribute::NoUnwind, Attribute::NoRecurse})
      wrapper->addFnAttr(kind);
    wrapper->addFnAttr(outlinedAttribute);
    IRBuilder<> b(BasicBlock::Create(call.getContext(), "", wrapper));
    inner = b.CreateCall(callee, SmallVector<Value *>(make_pointer_range(wrapper->args())));
    inner->getType()->isVoidTy() ? b.CreateRetVoid() : b.CreateRet(inner);
  }
  call.setCalledFunction(wrapper);
  return inner;
}

} // namespace ptx2amd::wave
