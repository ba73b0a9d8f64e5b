// The back end stores all of a call's stack arguments in one scheduling region, and loads them all where the callee
// starts. Where there are very many, they go in a record instead, which is ordinary memory on both sides.
#include "Remedies.h"
#include "ptx2amd/Backend/Passes.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Local.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

size_t mostParameters() { return limit(64); }
size_t keptParameters() { return limit(24); }

/// A routine's placeholder uses none of its parameters, and so keeps them.
bool hasTooMany(const Function &function) {
  return function.hasLocalLinkage() && !function.hasAddressTaken() &&
         none_of(function.args(), std::mem_fn(&Argument::hasPassPointeeByValueCopyAttr)) &&
         size_t(count_if(function.args(), [](const Argument &given) { return !given.use_empty(); })) > mostParameters();
}

/// Those of a function or a call that still hold once it has the record.
AttributeList keptAttributes(AttributeList all, LLVMContext &context) {
  auto kept = map_to_vector(seq(keptParameters()), [&](unsigned index) { return all.getParamAttrs(index); });
  return AttributeList::get(context, all.getFnAttrs().removeAttribute(context, Attribute::Memory), all.getRetAttrs(),
                            kept);
}

/// Moves the body to a new function, which reads the record at each use.
Function *takeRecord(Function &old, StructType *record) {
  SmallVector<Type *> parameters(old.getFunctionType()->params().take_front(keptParameters()));
  parameters.push_back(old.getDataLayout().getAllocaPtrType(old.getContext()));
  Function *function = Function::Create(FunctionType::get(old.getReturnType(), parameters, /*isVarArg=*/false),
                                        old.getLinkage(), "", old.getParent());
  function->takeName(&old);
  function->copyAttributesFrom(&old);
  function->setAttributes(keptAttributes(old.getAttributes(), old.getContext()));
  function->copyMetadata(&old, 0);
  function->splice(function->end(), &old);
  for (unsigned index : seq(keptParameters()))
    old.getArg(index)->replaceAllUsesWith(function->getArg(index));
  for (auto [index, parameter] : enumerate(drop_begin(old.args(), keptParameters()))) {
    if (parameter.use_empty())
      continue;
    IRBuilder<> b(&function->front().front());
    Value *field = b.CreateStructGEP(record, function->getArg(keptParameters()), index);
    LoadInst *value = b.CreateLoad(parameter.getType(), field);
    parameter.replaceAllUsesWith(value);
    AllocaInst *slot = DemoteRegToStack(*value);
    value->user_back()->eraseFromParent(); // The store to the slot.
    value->eraseFromParent();
    slot->replaceAllUsesWith(field);
    slot->eraseFromParent();
  }
  return function;
}

void passRecord(CallInst &old, Function &callee, AllocaInst &record) {
  IRBuilder<> b(&old);
  for (auto [index, argument] : enumerate(drop_begin(old.args(), keptParameters())))
    b.CreateStore(argument, b.CreateStructGEP(record.getAllocatedType(), &record, index));
  SmallVector<Value *> arguments(old.arg_begin(), old.arg_begin() + keptParameters());
  arguments.push_back(&record);
  CallInst *call = b.CreateCall(&callee, arguments);
  call->setCallingConv(old.getCallingConv());
  call->setAttributes(keptAttributes(old.getAttributes(), old.getContext()));
  old.replaceAllUsesWith(call);
  old.eraseFromParent();
}

} // namespace

void packManyParameters(Module &module, const PassContext &context) {
  for (Function *old : to_vector(make_pointer_range(make_filter_range(module, hasTooMany)))) {
    auto *record = StructType::get(module.getContext(), old->getFunctionType()->params().drop_front(keptParameters()));
    Function *function = takeRecord(*old, record);
    DenseMap<Function *, AllocaInst *> records; // By caller.
    for (User *user : make_early_inc_range(old->users())) {
      auto &call = cast<CallInst>(*user);
      AllocaInst *&place = records[call.getFunction()];
      if (!place)
        place = IRBuilder<>(&call.getFunction()->front().front()).CreateAlloca(record);
      passRecord(call, *function, *place);
    }
    context.analyses.clear(*old, function->getName());
    old->eraseFromParent();
  }
}

} // namespace ptx2amd::backend
