// Addresses: of variables, in operands, and between state spaces.
#include "Address.h"

#include "FunctionLifter.h"
#include "Signature.h"
#include "ptx2amd/Ops/Ops.h"

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

using ptx::Operand;

constexpr Error<StringRef> opaqueVariable{"unsupported",
                                          "'{0}' is a reference that CUDA cannot bind; only a .texref or .surfref in "
                                          ".global, with no dimensions or initialiser, can be used"};

/// Whether a .param instruction means the kernel's parameters, as opposed to a device function's.
bool meansKernelParameters(const Inst &inst, const ptx::Function &function) {
  if (inst.opcode() == "cvta" || inst.has("param::entry"))
    return true;
  return function.isKernel && inst.opcode() != "st" && !inst.has("param::func");
}

Value *isWithin(LiftBuilder &b, Value *address, Value *start, uint64_t size) {
  return b.CreateICmpULT(b.CreateSub(address, b.CreatePtrToInt(start, b.getInt64Ty())), b.getInt64(size));
}

/// AMD has no window for constants, so this asks each variable.
Value *isConstant(LiftBuilder &b, Value *address) {
  Value *found = b.getFalse();
  for (const ptx::Variable *variable : b.lifter.owner.program.globals)
    if (variable->space == Space::Const)
      found = b.CreateOr(isWithin(b, address, b.lifter.pointerTo(*variable, b.current->text), variable->size), found);
  return found;
}

/// For a function, which cannot know its kernel: the parameters end where the hidden arguments start.
Value *isInArgumentSegment(LiftBuilder &b, Value *address) {
  constexpr unsigned segmentInPacket = 40; // HSA's kernarg_address.
  if (any_of(b.lifter.owner.program.kernels, [](const auto *kernel) { return describeKernel(*kernel).indirectParams; }))
    return b.refuse("with parameters this large, only the kernel knows where they are; test the address there");
  Value *packet = b.CreateIntrinsic(Intrinsic::amdgcn_dispatch_ptr, {});
  Value *start = b.CreateLoad(b.getInt64Ty(), b.CreatePtrAdd(packet, b.getInt32(segmentInPacket)));
  Value *end = b.CreatePtrToInt(b.CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {}), b.getInt64Ty());
  return b.CreateAnd(b.CreateICmpUGE(address, start), b.CreateICmpULT(address, end));
}

Value *isParameter(LiftBuilder &b, Value *address) {
  const ptx::Function &kernel = b.lifter.source;
  if (!kernel.isKernel)
    return isInArgumentSegment(b, address);
  abi::Kernel info = describeKernel(kernel);
  if (info.indirectParams)
    return isWithin(b, address, b.lifter.code.getArg(0), info.paramBytes);
  return isWithin(b, address, b.CreateIntrinsic(Intrinsic::amdgcn_kernarg_segment_ptr, {}), info.paramBytes);
}

} // namespace

Value *FunctionLifter::pointerTo(const ptx::Variable &declared, StringRef where) {
  const auto &variable = cast<ptx::Variable>(declared.resolved());
  bool opaque = variable.type.kind() == ptx::Type::Opaque && variable.defined && variable.symbolName.empty();
  if (opaque || (!variable.defined && variable.space != Space::Shared)) {
    refuse(where, opaque ? opaqueVariable : undefinedSymbol, variable.name);
    return UndefValue::get(b.getPtrTy(addressSpaceOf(variable.space)));
  }
  if (Value *known = pointers.lookup(&variable))
    return known;
  return pointers[&variable] = locate(variable);
}

Value *FunctionLifter::locate(const ptx::Variable &variable) {
  if (variable.space == Space::Local || variable.space == Space::Param) {
    Type *carrier = variable.space == Space::Param ? carrierOf(variable, code.getContext()) : nullptr;
    return allocate(carrier ? carrier : ArrayType::get(b.getInt8Ty(), variable.size), variable.align);
  }
  if (variable.space == Space::Shared && variable.defined)
    lifted.sharedVariables.insert(&variable);
  GlobalVariable *storage = owner.storageOf(variable);
  if (!owner.isImported(variable))
    return storage;
  IRBuilder<> entry(code.getEntryBlock().getTerminator());
  LoadInst *address = entry.CreateLoad(b.getPtrTy(addressSpaceOf(variable.space)), storage);
  address->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(code.getContext(), {}));
  return address;
}

Value *FunctionLifter::pointerTo(const Operand &named) {
  const auto &variable = cast<ptx::Variable>(*named.symbol);
  Value *pointer = pointerTo(variable, named.text);
  for (const Operand &index : named.elements) {
    Value *count = b.CreateSExtOrTrunc(readBits(index, source.registers[index.index].bits()), b.getInt64Ty());
    pointer = b.CreatePtrAdd(pointer, b.CreateMul(count, b.getInt64(variable.elementSize())));
  }
  return named.value ? b.CreatePtrAdd(pointer, b.getInt64(named.value)) : pointer;
}

/// Some address in the space, from which the upper half of a 32-bit one can be told.
Value *FunctionLifter::anchorOf(Space space) {
  if (space == Space::Const) {
    const auto &globals = owner.program.globals;
    auto first = find_if(globals, [](const ptx::Variable *variable) { return variable->space == Space::Const; });
    return first == globals.end() ? nullptr : pointerTo(**first, b.current->text);
  }
  if (space == Space::Param && source.isKernel)
    for (Argument &argument : code.args())
      if (argument.getType()->isPointerTy())
        return &argument;
  return nullptr;
}

Value *FunctionLifter::toPointer(Value *address, Space space) {
  if (space == Space::Param && !meansKernelParameters(*b.current, source))
    space = Space::Local;
  PointerType *type = b.getPtrTy(addressSpaceOf(space));
  if (space == Space::Shared || space == Space::Local)
    return b.CreateIntToPtr(b.CreateZExtOrTrunc(address, b.getInt32Ty()), type);

  bool narrow = address->getType()->getIntegerBitWidth() < 64;
  if (Value *anchor = narrow || owner.hasShortAddresses(space) ? anchorOf(space) : nullptr) {
    Value *distance =
        b.CreateSub(b.CreateZExtOrTrunc(address, b.getInt32Ty()), b.CreatePtrToInt(anchor, b.getInt32Ty()));
    // Through integers, because the anchor is not the variable that is meant.
    address = b.CreateAdd(b.CreatePtrToInt(anchor, b.getInt64Ty()), b.CreateSExt(distance, b.getInt64Ty()));
  } else if (narrow) {
    b.refuse("a " + ptx::nameOf(space) + " address needs a 64-bit register");
  }
  return b.CreateIntToPtr(address, type);
}

Value *LiftBuilder::address(StringRef name, Space space) {
  const Operand &operand = current->operand(name);
  Operand base = operand.kind == Operand::Brackets ? operand.elements.front() : operand;
  if (base.kind == Operand::Named) {
    Value *pointer = lifter.pointerTo(base);
    return space == Space::Generic ? CreateAddrSpaceCast(pointer, getPtrTy()) : pointer;
  }
  if (base.kind == Operand::Integer)
    return lifter.toPointer(getInt64(base.value), space);
  uint64_t offset = std::exchange(base.value, 0);
  Value *pointer = lifter.toPointer(lifter.read(base, lifter.source.registers[base.index]), space);
  return offset ? CreatePtrAdd(pointer, getInt64(offset)) : pointer;
}

Value *liftToGeneric(const Inst &inst, LiftBuilder &b) {
  const Operand &a = inst.operand("a");
  Value *pointer = isa_and_present<ptx::Variable>(a.symbol) ? b.lifter.pointerTo(a)
                                                            : b.lifter.toPointer(b.source("a"), inst.space());
  return b.CreateAddrSpaceCast(pointer, b.getPtrTy());
}

Value *liftFromGeneric(const Inst &inst, LiftBuilder &b) {
  PointerType *type = b.getPtrTy(addressSpaceOf(inst.space()));
  if (inst.space() == Space::Shared || inst.space() == Space::Local)
    return b.CreateAddrSpaceCast(b.CreateIntToPtr(b.source("a"), b.getPtrTy()), type);
  return b.CreateIntToPtr(b.source("a"), type);
}

Value *liftIsSpace(const Inst &inst, LiftBuilder &b) {
  Value *address = b.CreateZExt(b.source("a"), b.getInt64Ty());
  auto isIn = [&](Intrinsic::ID window) {
    return b.CreateIntrinsic(window, {b.CreateIntToPtr(address, b.getPtrTy())});
  };
  switch (inst.space()) {
  case Space::Shared: {
    Value *inCluster = isIn(Intrinsic::amdgcn_is_shared);
    if (inst.has("shared::cluster"))
      return inCluster;
    return b.CreateAnd(inCluster, ops::emit(b, ops::Op::ClusterOwns, b.CreateTrunc(address, b.getInt32Ty())));
  }
  case Space::Local:
    return isIn(Intrinsic::amdgcn_is_private);
  case Space::Const:
    return isConstant(b, address);
  case Space::Param:
    return isParameter(b, address);
  default:
    return b.CreateNot(
        b.CreateOr({isIn(Intrinsic::amdgcn_is_shared), isIn(Intrinsic::amdgcn_is_private), isConstant(b, address)}));
  }
}

} // namespace ptx2amd::lifting
