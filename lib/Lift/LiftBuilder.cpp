#include "LiftBuilder.h"

#include "FunctionLifter.h"
#include "ptx2amd/Ops/ClusterOps.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringSwitch.h>

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

constexpr Error<StringRef, std::string> unsupported{"unsupported", "'{0}' cannot be translated: {1}"};

} // namespace

Type *LiftBuilder::typeOf(ptx::Type type) {
  if (type.lanes() > 1 && type.kind() != ptx::Type::Encoded)
    return FixedVectorType::get(typeOf(type.element()), type.lanes());
  if (!type.isFloat())
    return getIntNTy(type.bits());
  return type.is("f32") ? getFloatTy() : type.is("f64") ? getDoubleTy() : type.is("f16") ? getHalfTy() : getBFloatTy();
}

Value *LiftBuilder::source(StringRef name) {
  return lifter.read(current->operand(name).items().front(), current->operandType(name));
}

Value *LiftBuilder::sourceBits(StringRef name) {
  return CreateBitCast(source(name), getIntNTy(current->operandType(name).bits()));
}

SmallVector<Value *, 8> LiftBuilder::sources(StringRef name) {
  SmallVector<Value *, 8> values;
  if (current->hasOperand(name))
    for (const ptx::Operand &item : current->operand(name).items())
      values.push_back(lifter.read(item, current->operandType(name)));
  return values;
}

void LiftBuilder::set(StringRef name, Value *value) { setAll(name, value); }

void LiftBuilder::setAll(StringRef name, ArrayRef<Value *> values) {
  if (!current->hasOperand(name) || current->operand(name).kind == ptx::Operand::Sink)
    return;
  for (auto [item, value] : zip_equal(current->operand(name).items(), values))
    lifter.write(item, value, current->operandType(name));
}

Value *LiftBuilder::carry() { return CreateLoad(getInt1Ty(), lifter.carrySlot()); }

void LiftBuilder::setCarry(Value *flag) { lifter.writeSlot(lifter.carrySlot(), flag); }

AtomicOrdering LiftBuilder::ordering(AtomicOrdering otherwise) const {
  for (StringRef modifier : current->modifiers())
    otherwise = StringSwitch<AtomicOrdering>(modifier)
                    .Case("relaxed", AtomicOrdering::Monotonic)
                    .Case("acquire", AtomicOrdering::Acquire)
                    .Case("release", AtomicOrdering::Release)
                    .Case("acq_rel", AtomicOrdering::AcquireRelease)
                    .Case("sc", AtomicOrdering::SequentiallyConsistent)
                    .Default(otherwise);
  return otherwise;
}

SyncScope::ID LiftBuilder::syncScope(StringRef otherwise) {
  for (StringRef scope : {"cta", "cluster", "gpu", "sys"})
    if (current->has(scope))
      otherwise = scope;
  if (otherwise == "sys")
    return SyncScope::System;
  return Context.getOrInsertSyncScopeID(otherwise == "cta"       ? "workgroup"
                                        : otherwise == "cluster" ? cluster::scope.data()
                                                                 : "agent");
}

CallInst *LiftBuilder::call(StringRef name, Type *result, ArrayRef<Value *> args) {
  auto types = map_to_vector(args, [](Value *arg) { return arg->getType(); });
  FunctionCallee callee = module().getOrInsertFunction(name, FunctionType::get(result, types, false));
  cast<Function>(callee.getCallee())->setDoesNotThrow();
  return CreateCall(callee, args);
}

CallInst *LiftBuilder::callPure(StringRef name, Type *result, ArrayRef<Value *> args) {
  CallInst *made = call(name, result, args);
  auto *callee = cast<Function>(made->getCalledOperand());
  callee->setDoesNotAccessMemory();
  callee->setWillReturn();
  callee->setNoSync();
  return made;
}

Value *LiftBuilder::refuse(const Twine &reason) {
  lifter.refuse(current->text, unsupported, current->text, reason.str());
  return nullptr;
}

unsigned LiftBuilder::sm() const { return lifter.source.module->sm; }

unsigned LiftBuilder::ptxVersion() const { return lifter.source.module->version; }

} // namespace ptx2amd::lifting
