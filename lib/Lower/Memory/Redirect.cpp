#include "Redirect.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/LowerMemIntrinsics.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

void expand(MemIntrinsic &block, const TargetTransformInfo &costs) {
  if (auto *set = dyn_cast<MemSetInst>(&block))
    expandMemSetAsLoop(set);
  else if (auto *copy = dyn_cast<MemCpyInst>(&block))
    expandMemCpyAsLoop(copy, costs);
  else if (!expandMemMoveAsLoop(cast<MemMoveInst>(&block), costs))
    return; // Its two sides are in spaces that cannot be compared, and the lifter makes no such move.
  block.eraseFromParent();
}

/// Returns the first instruction after the function's variables, all of which it moves to the start.
Instruction &gatherAllocas(BasicBlock &entry) {
  Instruction &first = *entry.getFirstNonPHIOrDbgOrAlloca();
  for (Instruction &inst : make_early_inc_range(make_range(first.getIterator(), entry.end())))
    if (auto *variable = dyn_cast<AllocaInst>(&inst); variable && variable->isStaticAlloca())
      variable->moveBefore(first.getIterator());
  return first;
}

} // namespace

bool Placement::isInLds(const GlobalVariable &variable) const {
  uint64_t offset = offsets.at(&variable);
  if (isExposed(offset))
    return false;
  if (variable.isDeclaration())
    return dynamicFits;
  return offset + variable.getDataLayout().getTypeAllocSize(variable.getValueType()) <= ldsBytes;
}

bool isShared(const Value *pointer) {
  return pointer->getType()->isPointerTy() && pointer->getType()->getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS;
}

bool readsAllocatedSize(Instruction &inst) {
  constexpr int64_t groupSegmentSize = 28; // In HSA's dispatch packet.
  int64_t offset = 0;
  return isa<LoadInst>(inst) &&
         PatternMatch::match(GetPointerBaseWithConstantOffset(inst.getOperand(0), offset, inst.getDataLayout()),
                             PatternMatch::m_Intrinsic<Intrinsic::amdgcn_dispatch_ptr>()) &&
         offset == groupSegmentSize;
}

Value *loadArgument(IRBuilderBase &b, Type *type, int64_t fromHidden) {
  Value *hidden = b.CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {});
  LoadInst *load = b.CreateLoad(type, b.CreatePtrAdd(hidden, b.getInt64(fromHidden)));
  load->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(b.getContext(), {}));
  return load;
}

void Redirector::run(const TargetTransformInfo &costs) {
  for (Instruction *inst : snapshot())
    if (auto *block = dyn_cast<MemIntrinsic>(inst);
        block && any_of(block->args(), [&](const Value *operand) { return mayLeaveLds(*inst, operand); }))
      expand(*block, costs);
  for (Instruction *inst : snapshot())
    if (isa<LoadInst, StoreInst>(inst) && mayLeaveLds(*inst, getLoadStorePointerOperand(inst)))
      splitUnaligned(*inst);
  SmallVector<Instruction *> original = snapshot();
  b.SetInsertPoint(&gatherAllocas(function.getEntryBlock()));
  // All that is built for the original code comes after this.
  Instruction *mark = b.CreateIntrinsic(Intrinsic::donothing, {});
  b.SetInsertPoint(mark);
  allocated = b.CreateAdd(start(), b.getInt32(placement.dynamicStart));
  for (Instruction *inst : original)
    rewrite(*inst);
  placeVariables(*mark);
  mark->eraseFromParent();
}

SmallVector<Instruction *> Redirector::snapshot() {
  return SmallVector<Instruction *>(make_pointer_range(instructions(function)));
}

bool Redirector::mayLeaveLds(const Instruction &access, const Value *pointer) const {
  auto mayLeave = [&](const Value *object) {
    if (placement.offsets.contains(object))
      return !placement.isInLds(*cast<GlobalVariable>(object));
    return (isShared(object) || object->getType()->getPointerAddressSpace() == AMDGPUAS::FLAT_ADDRESS) &&
           mayStray(access, pointer);
  };
  if (!pointer->getType()->isPointerTy() || !is_contained<unsigned>({AMDGPUAS::LOCAL_ADDRESS, AMDGPUAS::FLAT_ADDRESS},
                                                                    pointer->getType()->getPointerAddressSpace()))
    return false;
  SmallVector<const Value *> objects;
  getUnderlyingObjects(pointer, objects);
  return any_of(objects, mayLeave);
}

/// An access that is wider than its alignment may lie on both sides of the boundary.
void Redirector::splitUnaligned(Instruction &access) {
  const DataLayout &layout = function.getDataLayout();
  Type *type = getLoadStoreType(&access);
  uint64_t bytes = layout.getTypeStoreSize(type);
  if (bytes <= getLoadStoreAlignment(&access).value())
    return;
  Align step = commonAlignment(getLoadStoreAlignment(&access), bytes);
  auto *pieces = FixedVectorType::get(b.getIntNTy(8 * step.value()), bytes / step.value());
  Type *numbers = type->isPtrOrPtrVectorTy() ? layout.getIntPtrType(type) : type;
  b.SetInsertPoint(&access);
  auto *store = dyn_cast<StoreInst>(&access);
  Value *data = store ? b.CreateBitCast(b.CreateBitOrPointerCast(store->getValueOperand(), numbers), pieces)
                      : PoisonValue::get(pieces);
  for (unsigned index = 0; index < pieces->getNumElements(); ++index) {
    Value *address = b.CreatePtrAdd(getLoadStorePointerOperand(&access), b.getInt32(index * step.value()));
    if (store)
      b.CreateAlignedStore(b.CreateExtractElement(data, index), address, step, access.isVolatile());
    else
      data = b.CreateInsertElement(
          data, b.CreateAlignedLoad(pieces->getElementType(), address, step, access.isVolatile()), index);
  }
  if (!store)
    access.replaceAllUsesWith(b.CreateBitOrPointerCast(b.CreateBitCast(data, numbers), type));
  access.eraseFromParent();
}

Constant *Redirector::addressAt(uint64_t offset) {
  return ConstantExpr::getIntToPtr(b.getInt32(offset), b.getPtrTy(AMDGPUAS::LOCAL_ADDRESS));
}

Value *Redirector::genericAddress(Value *pointer) {
  if (isShared(pointer))
    pointer = b.CreateIntrinsic(b.getPtrTy(), Intrinsic::amdgcn_addrspacecast_nonnull, pointer);
  return b.CreatePtrToInt(pointer, b.getInt64Ty());
}

/// It goes through an integer, or the back end would infer the address space from the original.
void Redirector::displace(Use &address, Value *displacement) {
  address.set(b.CreateIntToPtr(b.CreateAdd(genericAddress(address), displacement), b.getPtrTy()));
}

void Redirector::rewrite(Instruction &inst) {
  b.SetInsertPoint(&inst);
  if (readsAllocatedSize(inst)) {
    inst.replaceAllUsesWith(allocated);
  } else if (isa<LoadInst, StoreInst, AtomicRMWInst, AtomicCmpXchgInst>(inst)) {
    if (Use &address = inst.getOperandUse(isa<StoreInst>(inst) ? 1 : 0); mayLeaveLds(inst, address))
      displace(address, displacementOf(address));
  } else if (auto *call = dyn_cast<CallInst>(&inst)) {
    rewriteCall(*call);
  }
}

void Redirector::rewriteCall(CallInst &call) {
  Intrinsic::ID id = call.getIntrinsicID();
  if (id == Intrinsic::amdgcn_groupstaticsize) {
    call.replaceAllUsesWith(b.getInt32(placement.dynamicStart));
  } else if (const auto *axis = find(blockIndices, id); axis != std::end(blockIndices)) {
    if (Value *index = blockIndex(axis - blockIndices))
      call.replaceAllUsesWith(index);
  } else if (call.isInlineAsm() && call.arg_size() && mayLeaveLds(call, call.getArgOperand(0))) {
    // A probe. The start of its variable moves with its address.
    Value *displacement = displacementOf(call.getArgOperand(0));
    for (Use &operand : call.args())
      if (operand->getType()->isPointerTy())
        displace(operand, displacement);
  }
}

void Redirector::placeVariables(Instruction &first) {
  SmallVector<Constant *> variables;
  for (const Value *variable : make_first_range(placement.offsets))
    variables.push_back(cast<Constant>(const_cast<Value *>(variable)));
  convertUsersOfConstantsToInstructions(variables, &function, /*RemoveDeadConstants=*/false);
  b.SetInsertPoint(&first);
  DenseMap<uint64_t, Value *> addresses;
  for (Instruction *inst : snapshot())
    for (Use &operand : inst->operands())
      if (auto placed = placement.offsets.find(operand); placed != placement.offsets.end()) {
        Value *&address = addresses[placed->second];
        operand.set(address ? address : address = addressOfVariable(placed->second));
      }
}

} // namespace ptx2amd::lower
