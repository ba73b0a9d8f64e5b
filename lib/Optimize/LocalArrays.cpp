// PTX keeps a thread's arrays in one block of bytes. The back end can hold a small array in registers, but only one
// that is typed and indexed by element, so this pass gives it that form. Bytes and halves become fields of words.
#include "ptx2amd/Optimize/Passes.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/Utils/Local.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace ptx2amd::optimize {
namespace {

/// The back end promotes no more than 32 registers.
constexpr uint64_t maxBytes = 128;
/// A store of a field also reads its word, and so costs twice as much.
constexpr uint64_t maxBytesWithFields = 64;
constexpr uint64_t wordBytes = 4;
/// A vector that is stored to more often than this, for each element that is read with it, is slow to coalesce.
constexpr uint64_t mostStoresPerElement = 8;

/// Gives each element a block of its own, if the array has many stores and only a few loads have a run-time index.
/// Each user of `array` is the address of one element, for one load or store or both.
void separateElements(AllocaInst &array) {
  auto *type = cast<ArrayType>(array.getAllocatedType());
  uint64_t count = type->getNumElements(), stores = 0, indexedLoads = 0;
  auto slots = to_vector(map_range(array.users(), CastTo<GetElementPtrInst>));
  for (GetElementPtrInst *slot : slots) {
    auto *index = dyn_cast<ConstantInt>(slot->getOperand(1));
    bool isStored = any_of(slot->users(), IsaPred<StoreInst>);
    if (index ? index->uge(count) : isStored)
      return;
    stores += isStored;
    indexedLoads += !index;
  }
  if (!indexedLoads || stores <= mostStoresPerElement * count * indexedLoads)
    return;

  IRBuilder<> b(&array);
  SmallVector<Value *> elements;
  std::generate_n(std::back_inserter(elements), count, [&] { return b.CreateAlloca(type->getElementType()); });
  for (GetElementPtrInst *slot : slots) {
    if (auto *index = dyn_cast<ConstantInt>(slot->getOperand(1))) {
      slot->replaceAllUsesWith(elements[index->getZExtValue()]);
    } else {
      auto *load = cast<LoadInst>(slot->user_back());
      b.SetInsertPoint(load);
      Value *all = PoisonValue::get(FixedVectorType::get(load->getType(), count));
      for (auto [place, element] : enumerate(elements))
        all = b.CreateInsertElement(all, b.CreateLoad(load->getType(), element), place);
      load->replaceAllUsesWith(b.CreateExtractElement(all, slot->getOperand(1)));
      load->eraseFromParent();
    }
    slot->eraseFromParent();
  }
  array.eraseFromParent();
}

/// A block, together with any others that a pointer into it may also point into.
class LocalArray {
public:
  explicit LocalArray(AllocaInst &block) : first(block), layout(block.getDataLayout()), b(&block) {}

  /// Finds every use, and returns whether all are plain accesses to whole elements, or to fields of one.
  bool analyze() {
    pointers.insert(&first);
    for (unsigned next = 0; next < pointers.size(); ++next)
      if (!addSources(*pointers[next]) || !all_of(pointers[next]->uses(), [&](Use &use) { return follow(use); }))
        return false;
    elementBytes = std::clamp(std::min(narrowest, blockAlignment), wordBytes, 2 * wordBytes);
    bytes = alignTo(bytes, elementBytes);
    return bytes > elementBytes && std::min(widest, wordBytes) <= blockAlignment &&
           (narrowest >= wordBytes || bytes <= maxBytesWithFields);
  }

  void rewrite() {
    element = b.getIntNTy(elementBytes * 8);
    array = b.CreateAlloca(ArrayType::get(element, bytes / elementBytes), first.getAddressSpace());
    array->setAlignment(first.getAlign());
    for (Instruction *access : accesses)
      isa<LoadInst>(access) ? rewriteLoad(*cast<LoadInst>(access)) : rewriteStore(*cast<StoreInst>(access));
    for (Instruction *access : concat<Instruction *>(accesses, markers))
      access->eraseFromParent();
    for (Instruction *pointer : pointers)
      pointer->replaceAllUsesWith(PoisonValue::get(pointer->getType()));
    for (Instruction *pointer : pointers)
      pointer->eraseFromParent();
    separateElements(*array);
  }

private:
  bool addSources(Instruction &pointer) {
    if (auto *block = dyn_cast<AllocaInst>(&pointer)) {
      if (!block->isStaticAlloca())
        return false;
      bytes = alignTo(bytes, block->getAlign());
      offsets[block] = b.getInt32(bytes);
      bytes += *block->getAllocationSize(layout);
      blockAlignment = std::min(blockAlignment, block->getAlign().value());
      return bytes <= maxBytes;
    }
    for (Value *source : pointer.operand_values()) {
      if (isa<AllocaInst, GetElementPtrInst, PHINode, SelectInst>(source) && source->getType()->isPointerTy())
        pointers.insert(cast<Instruction>(source));
      else if (source->getType()->isPointerTy() && !isa<UndefValue>(source))
        return false;
    }
    return true;
  }

  bool follow(Use &use) {
    auto *user = cast<Instruction>(use.getUser());
    if (isa<GetElementPtrInst, PHINode, SelectInst>(user)) {
      pointers.insert(user);
      return user->getType()->isPointerTy();
    }
    if (user->isLifetimeStartOrEnd()) {
      markers.push_back(user);
      return true;
    }
    if (!isa<LoadInst, StoreInst>(user) || user->isVolatile() || user->isAtomic() ||
        (isa<StoreInst>(user) && use.getOperandNo() != StoreInst::getPointerOperandIndex()))
      return false;
    Type *type = getLoadStoreType(user);
    uint64_t size = layout.getTypeStoreSize(type);
    uint64_t unit = std::min(size & -size, getLoadStoreAlignment(user).value());
    narrowest = std::min(narrowest, unit);
    widest = std::max(widest, unit);
    accesses.push_back(user);
    return (unit >= wordBytes || unit == size) && type->getPrimitiveSizeInBits() == size * 8;
  }

  Value *offsetOf(Value *pointer) {
    if (isa<UndefValue>(pointer))
      return b.getInt32(0);
    if (Value *known = offsets.lookup(pointer))
      return known;
    IRBuilder<> here(cast<Instruction>(pointer));
    if (auto *phi = dyn_cast<PHINode>(pointer)) {
      PHINode *merged = here.CreatePHI(here.getInt32Ty(), phi->getNumIncomingValues());
      offsets[pointer] = merged;
      for (Use &incoming : phi->incoming_values())
        merged->addIncoming(offsetOf(incoming), phi->getIncomingBlock(incoming));
      return merged;
    }
    Value *offset;
    if (auto *select = dyn_cast<SelectInst>(pointer)) {
      Value *ifTrue = offsetOf(select->getTrueValue());
      offset = here.CreateSelect(select->getCondition(), ifTrue, offsetOf(select->getFalseValue()));
    } else {
      auto *step = cast<GetElementPtrInst>(pointer);
      Value *start = offsetOf(step->getPointerOperand());
      offset = here.CreateAdd(start, emitGEPOffset(&here, layout, step, /*NoAssumptions=*/true));
    }
    return offsets[pointer] = offset;
  }

  static unsigned bitsOf(Instruction &access) { return getLoadStoreType(&access)->getPrimitiveSizeInBits(); }
  static bool isField(Instruction &access) { return bitsOf(access) < 8 * wordBytes; }

  /// Where a field starts in its word.
  Value *firstBitOf(Instruction &access) {
    return b.CreateShl(b.CreateAnd(offsetOf(getLoadStorePointerOperand(&access)), wordBytes - 1), 3);
  }

  Value *loadField(LoadInst &load) {
    Value *slot = slotsOf(load).front(), *word = b.CreateLoad(element, slot);
    return b.CreateTrunc(b.CreateLShr(word, firstBitOf(load)), b.getIntNTy(bitsOf(load)));
  }

  void storeField(StoreInst &store) {
    Value *slot = slotsOf(store).front(), *first = firstBitOf(store);
    Value *field = b.CreateZExt(b.CreateBitCast(store.getValueOperand(), b.getIntNTy(bitsOf(store))), element);
    Value *mask = b.CreateShl(b.getInt32(maskTrailingOnes<uint32_t>(bitsOf(store))), first);
    Value *rest = b.CreateAnd(b.CreateLoad(element, slot), b.CreateNot(mask));
    b.CreateStore(b.CreateOr(rest, b.CreateShl(field, first)), slot);
  }

  /// The address of each element that an access covers.
  SmallVector<Value *, 4> slotsOf(Instruction &access) {
    Value *offset = offsetOf(getLoadStorePointerOperand(&access));
    b.SetInsertPoint(&access);
    Value *start = b.CreateLShr(offset, Log2_64(elementBytes));
    SmallVector<Value *, 4> slots;
    for (unsigned i = 0; i < divideCeil(bitsOf(access), 8 * elementBytes); ++i)
      slots.push_back(b.CreateGEP(element, array, i ? b.CreateAdd(start, b.getInt32(i)) : start));
    return slots;
  }

  void rewriteLoad(LoadInst &load) {
    if (isField(load))
      return load.replaceAllUsesWith(b.CreateBitCast(loadField(load), load.getType()));
    SmallVector<Value *, 4> slots = slotsOf(load);
    Value *value = PoisonValue::get(FixedVectorType::get(element, slots.size()));
    for (auto [index, slot] : enumerate(slots)) {
      Value *part = b.CreateLoad(element, slot);
      value = slots.size() == 1 ? part : b.CreateInsertElement(value, part, index);
    }
    load.replaceAllUsesWith(b.CreateBitCast(value, load.getType()));
  }

  void rewriteStore(StoreInst &store) {
    if (isField(store))
      return storeField(store);
    SmallVector<Value *, 4> slots = slotsOf(store);
    bool whole = slots.size() == 1;
    Value *value =
        b.CreateBitCast(store.getValueOperand(), whole ? element : FixedVectorType::get(element, slots.size()));
    for (auto [index, slot] : enumerate(slots))
      b.CreateStore(whole ? value : b.CreateExtractElement(value, index), slot);
  }

  AllocaInst &first;
  const DataLayout &layout;
  IRBuilder<> b;
  SmallSetVector<Instruction *, 16> pointers;
  SmallVector<Instruction *> accesses, markers;
  uint64_t narrowest = maxBytes, widest = 0; ///< The units that accesses are made of and aligned to.
  uint64_t blockAlignment = maxBytes, elementBytes = 0, bytes = 0;
  Type *element = nullptr;
  AllocaInst *array = nullptr;
  DenseMap<Value *, Value *> offsets;
};

} // namespace

void typeLocalArrays(Module &module, const PassContext &) {
  SmallVector<WeakVH> blocks; // A block is erased with the first of its group.
  for (Function &function : module)
    if (!function.isDeclaration())
      for (Instruction &instruction : function.getEntryBlock())
        if (auto *block = dyn_cast<AllocaInst>(&instruction))
          blocks.push_back(block);
  for (Value *block : blocks)
    if (block)
      if (LocalArray array(*cast<AllocaInst>(block)); array.analyze())
        array.rewrite();
}

} // namespace ptx2amd::optimize
