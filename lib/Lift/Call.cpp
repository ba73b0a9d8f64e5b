// Both sides of a call. Every value passes through a stack slot, which SROA then removes.
#include "Chooser.h"
#include "FunctionLifter.h"
#include "Provided.h"
#include "Signature.h"
#include "ptx2amd/Base/ABI/DeviceRuntime.h"

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

using ptx::Operand;

/// An indirect call with more targets than this leaves the choice to a function.
constexpr size_t mostTargetsInPlace = 8;

/// The registers of a .reg parameter, as operands.
SmallVector<Operand, 4> registersOf(const ptx::Variable &formal) {
  SmallVector<Operand, 4> registers;
  for (unsigned lane = 0; lane < formal.lanes; ++lane)
    registers.push_back({.kind = Operand::Register, .index = formal.firstRegister + lane});
  return registers;
}

Type *carrier(FunctionLifter &f, const ptx::Variable &formal) { return carrierOf(formal, f.code.getContext()); }

ptx::Type typeOfItem(FunctionLifter &f, const Operand &item, const ptx::Variable &formal) {
  return item.kind == Operand::Register ? f.source.registers[item.index] : formal.type;
}

/// Registers or a constant, as one value of the parameter's carrier type.
Value *pack(FunctionLifter &f, ArrayRef<Operand> items, const ptx::Variable &formal) {
  Value *slot = f.allocate(carrier(f, formal), formal.size > 8 ? 16 : 1);
  uint64_t offset = 0;
  for (const Operand &item : items) {
    ptx::Type type = typeOfItem(f, item, formal);
    f.b.CreateAlignedStore(f.read(item, type), f.b.CreatePtrAdd(slot, f.b.getInt32(offset)), Align());
    offset += type.bytes();
  }
  return f.b.CreateLoad(carrier(f, formal), slot);
}

void unpack(FunctionLifter &f, ArrayRef<Operand> items, const ptx::Variable &formal, Value *value) {
  Value *slot = f.allocate(value->getType());
  f.b.CreateStore(value, slot);
  uint64_t offset = 0;
  for (const Operand &item : items) {
    ptx::Type type = typeOfItem(f, item, formal);
    f.write(item, f.b.CreateAlignedLoad(f.b.typeOf(type), f.b.CreatePtrAdd(slot, f.b.getInt32(offset)), Align()), type);
    offset += type.bytes();
  }
  f.commit();
}

class CallLifter {
public:
  CallLifter(const Inst &inst, FunctionLifter &f) : inst(inst), f(f), b(f.b) {}

  void callDirectly(const ptx::Function &callee) {
    if (!callee.defined) {
      if (checkProvided(callee, inst.operands[ptx::CallCallee].text, f))
        receive(callProvided(callee, arguments(callee.signature), f), callee.signature, /*mayExit=*/false);
      return;
    }
    f.lifted.callees.insert(&callee);
    Function *target = f.owner.functionFor(callee);
    SmallVector<Value *> values = arguments(callee.signature);
    if (f.owner.deviceRuntimeUse(callee))
      values.push_back(f.threadState);
    receive(callDefinition(target, values), callee.signature, f.owner.mayExit(callee));
  }

  /// A function pointer is a number, so that every call is direct in the end: it can be inlined, its stack and
  /// registers are known, and the pointer means the same in each object that a module is compiled into.
  void callIndirectly() {
    const Operand &pointer = inst.operands[ptx::CallCallee];
    Value *number = b.CreateZExtOrTrunc(
        f.read(pointer, ptx::Type::get(ptx::Type::Bits, f.source.registers[pointer.index].bits())), b.getInt64Ty());
    SmallVector<const ptx::Function *> inPlace, shared;
    for (const ptx::Function *callee : candidates()) {
      bool fits = callee->defined && !f.owner.deviceRuntimeUse(*callee) &&
                  (shared.empty() || sameLayout(callee->signature, shared.front()->signature));
      (fits ? shared : inPlace).push_back(callee);
    }
    if (shared.size() <= mostTargetsInPlace)
      inPlace.append(std::exchange(shared, {}));

    BasicBlock *otherwise = f.newBlock(), *done = f.newBlock();
    SwitchInst *choice = b.CreateSwitch(number, otherwise);
    for (const ptx::Function *callee : inPlace) {
      b.SetInsertPoint(f.newBlock());
      choice->addCase(b.getInt64(callee->pointer), b.GetInsertBlock());
      callDirectly(*callee);
      b.CreateBr(done);
    }
    b.SetInsertPoint(otherwise);
    if (shared.empty()) {
      b.call("__ptx_trap", b.getVoidTy());
      b.CreateUnreachable();
    } else {
      callThroughChooser(shared, number);
      b.CreateBr(done);
    }
    b.SetInsertPoint(done);
  }

private:
  /// `choice` is a chooser's last argument.
  CallInst *callDefinition(FunctionCallee target, SmallVector<Value *> values, Value *choice = nullptr) {
    for (const ptx::Variable *variable : f.owner.program.perThread)
      values.push_back(f.pointerTo(*variable, inst.text));
    if (choice)
      values.push_back(choice);
    f.handOverRegisters(FunctionLifter::Handover::Give);
    CallInst *call = b.CreateCall(target, values);
    f.handOverRegisters(FunctionLifter::Handover::Take);
    return call;
  }

  void receive(Value *call, const ptx::Signature &signature, bool mayExit) {
    unsigned next = 0;
    auto nextResult = [&] { return call->getType()->isStructTy() ? b.CreateExtractValue(call, next++) : call; };
    for (auto [actual, formal] : zip(inst.operands[ptx::CallResults].elements, signature.results)) {
      if (!carrier(f, *formal))
        continue;
      if (actual.kind == Operand::Named)
        b.CreateStore(nextResult(), f.pointerTo(actual));
      else
        unpack(f, actual.items(), *formal, nextResult());
    }
    if (mayExit) {
      BasicBlock *exited = f.newBlock(), *returned = f.newBlock();
      b.CreateCondBr(nextResult(), exited, returned);
      b.SetInsertPoint(exited);
      f.leave(true);
      b.SetInsertPoint(returned);
    }
  }

  void callThroughChooser(ArrayRef<const ptx::Function *> targets, Value *number) {
    f.lifted.callees.insert_range(targets);
    bool mayExit = any_of(targets, [&](const ptx::Function *target) { return f.owner.mayExit(*target); });
    const ptx::Signature &signature = targets.front()->signature;
    SmallVector<Value *> values = arguments(signature);
    receive(callDefinition(chooserFor(f.owner, targets, mayExit, f.code), values, number), signature, mayExit);
  }

  SetVector<const ptx::Function *> candidates() const {
    const ptx::Symbol &list = inst.operands[ptx::CallCandidates].symbol->resolved();
    const auto *label = dyn_cast<ptx::Label>(&list);
    SetVector<const ptx::Function *> found;
    auto add = [&](const ptx::Symbol *symbol) {
      const auto *function = dyn_cast<ptx::Function>(&symbol->resolved());
      // The stand-ins for pure and deleted virtual functions are never defined, and trap.
      if (function && function->pointer && !function->isKernel &&
          (function->defined || !function->name.starts_with("__cxa_")))
        found.insert(function);
    };
    if (!label) {
      for (const ptx::Relocation &entry : cast<ptx::Variable>(list).relocations)
        add(entry.symbol);
    } else if (label->role == ptx::Label::Role::CallTargets) {
      for_each(label->targets, add);
    } else {
      for (const ptx::Function *function : f.owner.program.addressTaken)
        if (sameLayout(function->signature, label->prototype))
          add(function);
    }
    return found;
  }

  Value *addressOf(const Operand &actual, const ptx::Variable &formal) {
    if (actual.kind == Operand::Named)
      return f.pointerTo(actual);
    if (actual.kind != Operand::Sink)
      b.refuse("a parameter this large must be passed in a .param variable");
    return f.allocate(ArrayType::get(b.getInt8Ty(), formal.size), formal.align);
  }

  SmallVector<Value *> arguments(const ptx::Signature &signature) {
    SmallVector<Value *> values;
    for (auto [actual, formal] : zip(inst.operands[ptx::CallResults].elements, signature.results))
      if (!carrier(f, *formal))
        values.push_back(addressOf(actual, *formal));
    ArrayRef<Operand> actuals = inst.operands[ptx::CallArguments].elements;
    for (auto [actual, formal] : zip(actuals, signature.params)) {
      if (!carrier(f, *formal))
        values.push_back(addressOf(actual, *formal));
      else if (actual.kind == Operand::Named)
        values.push_back(b.CreateLoad(carrier(f, *formal), f.pointerTo(actual)));
      else
        values.push_back(pack(f, actual.items(), *formal));
    }
    if (actuals.size() < signature.params.size()) // An unsized array may be left out.
      values.push_back(PoisonValue::get(b.getPtrTy(AMDGPUAS::PRIVATE_ADDRESS)));
    return values;
  }

  const Inst &inst;
  FunctionLifter &f;
  LiftBuilder &b;
};

} // namespace

Value *liftCall(const Inst &inst, LiftBuilder &b) {
  CallLifter lifter(inst, b.lifter);
  if (const ptx::Symbol *callee = inst.operands[ptx::CallCallee].symbol)
    lifter.callDirectly(cast<ptx::Function>(callee->resolved()));
  else
    lifter.callIndirectly();
  return nullptr;
}

void FunctionLifter::receiveKernelParameters() {
  abi::Kernel info = describeKernel(source);
  for (auto [index, param] : enumerate(source.signature.params)) {
    if (info.indirectParams)
      pointers[param] = b.CreatePtrAdd(code.getArg(0), b.getInt64(info.params[index].offset));
    else if (Argument *argument = code.getArg(index); argument->getType()->isPointerTy())
      pointers[param] = argument;
    else
      b.CreateStore(argument, pointers[param] = locate(*param));
  }
}

void FunctionLifter::receiveParameters() {
  Argument *argument = code.arg_begin();
  for (const ptx::Variable *result : source.signature.results)
    if (!carrier(*this, *result))
      pointers[result] = argument++;
  for (const ptx::Variable *param : source.signature.params) {
    if (param->space == Space::Reg)
      unpack(*this, registersOf(*param), *param, argument);
    else if (param->unsized)
      pointers[param] = argument;
    else if (carrier(*this, *param))
      b.CreateStore(argument, pointers[param] = locate(*param));
    else // The callee may change its copy through the address.
      b.CreateMemCpy(pointers[param] = locate(*param), Align(param->align), argument, Align(param->align), param->size);
    ++argument;
  }
}

void FunctionLifter::receiveThreadState() {
  if (!owner.deviceRuntimeUse(source))
    return;
  if (!source.isKernel) {
    threadState = code.getArg(code.arg_size() - owner.program.perThread.size() - 1);
    return;
  }
  Value *grid = code.getArg(code.arg_size() - 1);
  if (abi::Kernel info = describeKernel(source); info.indirectParams)
    grid = b.CreateLoad(b.getInt64Ty(), b.CreatePtrAdd(grid, b.getInt64(gridOffset(info))));
  threadState = allocate(ArrayType::get(b.getInt8Ty(), sizeof(abi::ThreadState)), alignof(abi::ThreadState));
  b.CreateStore(grid, threadState);
  b.CreateStore(b.getInt32(0), b.CreatePtrAdd(threadState, b.getInt32(offsetof(abi::ThreadState, lastError))));
}

/// The kernel has them on its stack, and every other function gets their addresses.
void FunctionLifter::receivePerThreadVariables() {
  ArrayRef<const ptx::Variable *> variables = owner.program.perThread;
  for (auto [index, variable] : enumerate(variables)) {
    if (!source.isKernel)
      pointers[variable] = code.getArg(code.arg_size() - variables.size() + index);
    else if (variable->space == Space::Reg)
      pointers[variable] = allocate(ArrayType::get(b.typeOf(variable->type), variable->lanes));
    else
      pointers[variable] = locate(*variable);
  }
  if (!source.isKernel)
    handOverRegisters(Handover::Take);
}

void FunctionLifter::handOverRegisters(Handover direction) {
  for (const ptx::Variable *variable : owner.program.perThread) {
    auto named = source.moduleRegisters.find(variable);
    if (named == source.moduleRegisters.end())
      continue;
    Type *type = b.typeOf(variable->type);
    for (unsigned lane = 0; lane < variable->lanes; ++lane) {
      Value *from = slotOf(named->second + lane), *to = b.CreateConstGEP1_32(type, pointers[variable], lane);
      if (direction == Handover::Take)
        std::swap(from, to);
      b.CreateStore(b.CreateLoad(type, from), to);
    }
  }
}

void FunctionLifter::leave(bool exiting) {
  if (!source.isKernel)
    handOverRegisters(Handover::Give);
  SmallVector<Value *> values;
  for (const ptx::Variable *result : source.signature.results) {
    if (result->space == Space::Reg)
      values.push_back(pack(*this, registersOf(*result), *result));
    else if (Type *type = carrier(*this, *result))
      values.push_back(b.CreateLoad(type, pointerTo(*result, result->name)));
  }
  if (owner.mayExit(source))
    values.push_back(b.getInt1(exiting));
  if (values.empty())
    b.CreateRetVoid();
  else if (values.size() == 1)
    b.CreateRet(values.front());
  else
    b.CreateAggregateRet(values.data(), values.size());
}

} // namespace ptx2amd::lifting
