// Moves, loads, stores and cache hints.
#include "LiftBuilder.h"

#include "ptx2amd/Ops/Regions.h"

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

/// How an access must treat the caches and other threads.
struct Access {
  Access(const Inst &inst, LiftBuilder &b, StringRef data) : pointer(b.address("a")) {
    Type *element = b.typeOf(inst.type());
    unsigned count = inst.operand(data).items().size();
    type = count == 1 ? element : FixedVectorType::get(element, count);
    bits = type->getPrimitiveSizeInBits();
    streaming = inst.has("cs") || inst.has("lu") || inst.has("L1::no_allocate") || inst.has("L1::evict_first");
    unsigned space = pointer->getType()->getPointerAddressSpace();
    if (space == AMDGPUAS::PRIVATE_ADDRESS || space == AMDGPUAS::CONSTANT_ADDRESS || inst.has("nc"))
      return; // No other thread writes it.

    // .cg asks for the cache that the whole GPU shares, which is what an access at that scope uses.
    bool cached = space != AMDGPUAS::LOCAL_ADDRESS;
    ordering = b.ordering(cached && inst.has("cg") ? AtomicOrdering::Monotonic : AtomicOrdering::NotAtomic);
    scope = b.syncScope();
    isVolatile = inst.has("volatile") || inst.has("mmio") || (cached && (inst.has("cv") || inst.has("wt")));
  }

  bool isAtomic() const { return ordering != AtomicOrdering::NotAtomic; }
  /// LLVM has no wider atomic access. A volatile one is a single instruction, which is what CUB's 16-byte flags need.
  bool needsFences() const { return isAtomic() && bits > 64; }
  /// An atomic access cannot be a vector.
  Type *carrier(LiftBuilder &b) const { return isAtomic() && !needsFences() ? b.getIntNTy(bits) : type; }

  template <typename LoadOrStore> void describe(LoadOrStore &access) const {
    access.setAlignment(Align(bits / 8));
    access.setVolatile(isVolatile || needsFences());
    if (isAtomic() && !needsFences())
      access.setAtomic(ordering, scope);
    else if (streaming)
      access.setMetadata(LLVMContext::MD_nontemporal,
                         MDNode::get(access.getContext(), ConstantAsMetadata::get(ConstantInt::get(
                                                              Type::getInt32Ty(access.getContext()), 1))));
  }

  Value *pointer;
  Type *type;
  unsigned bits;
  AtomicOrdering ordering = AtomicOrdering::NotAtomic;
  SyncScope::ID scope = SyncScope::System;
  bool isVolatile = false;
  bool streaming = false;
};

Value *gather(LiftBuilder &b, ArrayRef<Value *> elements) {
  if (elements.size() == 1)
    return elements.front();
  Value *vector = PoisonValue::get(FixedVectorType::get(elements.front()->getType(), elements.size()));
  for (auto [index, element] : enumerate(elements))
    vector = b.CreateInsertElement(vector, element, index);
  return vector;
}

SmallVector<Value *, 8> scatter(LiftBuilder &b, Value *value) {
  auto *type = dyn_cast<FixedVectorType>(value->getType());
  if (!type)
    return {value};
  SmallVector<Value *, 8> elements;
  for (unsigned index = 0; index < type->getNumElements(); ++index)
    elements.push_back(b.CreateExtractElement(value, index));
  return elements;
}

/// Halves stay vector elements, which is how the back end finds packed arithmetic; the rest does best as integers.
bool packsAsVector(const Inst &inst, StringRef list) { return inst.operandType(list).bits() == 16; }

} // namespace

Value *liftMove(const Inst &inst, LiftBuilder &b) {
  b.setAll("d", b.sources("a"));
  return nullptr;
}

Value *liftPack(const Inst &inst, LiftBuilder &b) {
  SmallVector<Value *, 8> pieces = b.sources("a");
  Type *type = b.typeOf(inst.type());
  if (packsAsVector(inst, "a"))
    return b.CreateBitCast(gather(b, pieces), type);
  Value *whole = b.CreateZExt(pieces.front(), type);
  for (unsigned index = 1; index < pieces.size(); ++index)
    whole = b.CreateOr(whole,
                       b.CreateShl(b.CreateZExt(pieces[index], type), uint64_t{index} * inst.operandType("a").bits()));
  return whole;
}

Value *liftUnpack(const Inst &inst, LiftBuilder &b) {
  Value *whole = b.source("a");
  unsigned count = inst.operand("d").items().size(), bits = inst.operandType("d").bits();
  SmallVector<Value *, 8> pieces;
  if (packsAsVector(inst, "d"))
    pieces = scatter(b, b.CreateBitCast(whole, FixedVectorType::get(b.getInt16Ty(), count)));
  else
    for (uint64_t index = 0; index < count; ++index)
      pieces.push_back(b.CreateTrunc(b.CreateLShr(whole, index * bits), b.getIntNTy(bits)));
  b.setAll("d", pieces);
  return nullptr;
}

Value *liftLoad(const Inst &inst, LiftBuilder &b) {
  Access access(inst, b, "d");
  LoadInst *load = b.CreateLoad(access.carrier(b), access.pointer);
  access.describe(*load);
  if (inst.has("nc"))
    load->setMetadata(readOnlyHint, MDNode::get(b.getContext(), {}));
  if (access.needsFences() && access.ordering == AtomicOrdering::Acquire)
    b.CreateFence(access.ordering, access.scope);
  b.setAll("d", scatter(b, b.CreateBitCast(load, access.type)));
  return nullptr;
}

Value *liftStore(const Inst &inst, LiftBuilder &b) {
  Access access(inst, b, "b");
  if (access.pointer->getType()->getPointerAddressSpace() == AMDGPUAS::CONSTANT_ADDRESS)
    return b.refuse("a kernel's parameters are read-only");
  SmallVector<Value *, 8> values = b.sources("b");
  if (access.needsFences() && access.ordering == AtomicOrdering::Release)
    b.CreateFence(access.ordering, access.scope);

  ArrayRef<ptx::Operand> items = inst.operand("b").items();
  auto isSink = [](const ptx::Operand &item) { return item.kind == ptx::Operand::Sink; };
  if (none_of(items, isSink)) {
    StoreInst *store = b.CreateStore(b.CreateBitCast(gather(b, values), access.carrier(b)), access.pointer);
    access.describe(*store);
    return nullptr;
  }
  // Memory under a sink keeps its value.
  for (auto [index, item, value] : enumerate(items, values)) {
    if (isSink(item))
      continue;
    Value *pointer = b.CreateConstGEP1_64(value->getType(), access.pointer, index);
    b.CreateAlignedStore(value, pointer, Align(inst.type().bytes()), access.isVolatile || access.isAtomic());
  }
  return nullptr;
}

/// These change no result, and AMD's caches have nothing to match them.
Value *liftCacheHint(const Inst &, LiftBuilder &) { return nullptr; }

Value *liftCachePolicy(const Inst &, LiftBuilder &b) { return b.getInt64(0); }

} // namespace ptx2amd::lifting
