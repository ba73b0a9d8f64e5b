// Uses AMD's atomic instructions wherever they give NVIDIA's result, and a compare-and-swap loop elsewhere:
// - NVIDIA's f32 addition flushes subnormals in global memory and keeps them in shared memory, where AMD's follows the
//   target and the kernel's mode. That only shows when the addend is tiny.
// - A NaN that it makes is NVIDIA's own. That takes an addend that is not finite.
// - On older targets, most instructions are safe only where abi::AtomicPromise says so.
// All are rare, so one test for the whole wave comes first, and only then one for each lane.
#include "ptx2amd/Base/ABI/AtomicPromise.h"
#include "ptx2amd/Lower/Passes.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

#include <bit>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

using abi::AtomicPromise;

constexpr StringLiteral ownMemoryMetadata = "amdgpu.no.fine.grained.memory";
constexpr float smallestOrdinary = std::bit_cast<float>(abi::smallestOrdinaryAddend);

bool isSingleAdd(AtomicRMWInst &atomic) {
  return atomic.getOperation() == AtomicRMWInst::FAdd && atomic.getType()->isFloatTy();
}

bool isOrdinaryConstant(Value *addend) {
  auto *known = dyn_cast<ConstantFP>(addend);
  return known && known->getValue().isFinite() && std::abs(known->getValue().convertToFloat()) >= smallestOrdinary;
}

/// Whether the instruction might flush a subnormal in shared memory.
bool flushesShared(AtomicRMWInst &add) {
  return add.getPointerAddressSpace() != AMDGPUAS::GLOBAL_ADDRESS &&
         add.getFunction()->getDenormalMode(APFloat::IEEEsingle()) != DenormalMode::getIEEE();
}

bool mayShowSubnormals(AtomicRMWInst &atomic) {
  return isSingleAdd(atomic) && !isOrdinaryConstant(atomic.getValOperand()) &&
         (atomic.getPointerAddressSpace() != AMDGPUAS::LOCAL_ADDRESS || flushesShared(atomic));
}

bool needsPromise(AtomicRMWInst &atomic, const Target &target) {
  if (target.has(Feature::FineGrainedAtomics) || atomic.getPointerAddressSpace() == AMDGPUAS::LOCAL_ADDRESS ||
      atomic.getSyncScopeID() == SyncScope::System || atomic.hasMetadata(ownMemoryMetadata))
    return false;
  Type *type = atomic.getType();
  if (type->isIntegerTy()) // PCIe itself can add and exchange.
    return atomic.getOperation() != AtomicRMWInst::Add && atomic.getOperation() != AtomicRMWInst::Xchg;
  if (isSingleAdd(atomic))
    return target.has(Feature::AtomicAddF32) || (atomic.use_empty() && target.has(Feature::AtomicAddF32NoReturn));
  bool isHalfPair = type->isVectorTy() && type->getScalarType()->isHalfTy();
  return atomic.getOperation() == AtomicRMWInst::FAdd && ((type->isDoubleTy() && target.has(Feature::AtomicAddF64)) ||
                                                          (isHalfPair && target.has(Feature::AtomicAddPackedF16)));
}

Value *promiseField(IRBuilder<> &b, size_t offset) {
  Type *whole = ArrayType::get(b.getInt64Ty(), sizeof(AtomicPromise) / 8);
  Value *promise = b.GetInsertBlock()->getModule()->getOrInsertGlobal(abi::atomicPromiseSymbol, whole);
  return b.CreateConstGEP1_32(b.getInt8Ty(), promise, offset);
}

Value *loadPromise(IRBuilder<> &b, Type *type, size_t offset) {
  LoadInst *load = b.CreateLoad(type, promiseField(b, offset));
  load->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(b.getContext(), {}));
  return load;
}

/// A branch with no else, which would cost the usual path several instructions.
class Detour {
public:
  Detour(IRBuilder<> &b, Value *condition, bool rare = true)
      : b(b), from(b.GetInsertBlock()), next(&*b.GetInsertPoint()) {
    MDNode *weights = rare ? MDBuilder(b.getContext()).createUnlikelyBranchWeights() : nullptr;
    end = SplitBlockAndInsertIfThen(condition, next, /*Unreachable=*/false, weights);
    b.SetInsertPoint(end);
  }

  /// Leaves the detour, and gives the value that depends on whether it was taken.
  Value *join(Value *taken, Value *skipped) {
    b.SetInsertPoint(next);
    if (taken == skipped)
      return taken;
    PHINode *result = b.CreatePHI(taken->getType(), 2);
    result->addIncoming(taken, end->getParent());
    result->addIncoming(skipped, from);
    return result;
  }

private:
  IRBuilder<> &b;
  BasicBlock *from;
  Instruction *next, *end;
};

/// Rewrites one atomic operation. A lane that cannot use the instruction runs a loop first, and then goes through the
/// instruction with operands that do nothing.
class Guard {
public:
  /// `threshold` is the promise's, and null if the operation needs no promise.
  Guard(AtomicRMWInst &atomic, Value *threshold)
      : b(&atomic), atomic(atomic), threshold(threshold), testsAddend(mayShowSubnormals(atomic)) {}

  void run(const Target &target) {
    Value *address = atomic.getPointerOperand(), *operand = atomic.getValOperand();
    Value *nothing = PoisonValue::get(atomic.getType());
    // Adding -0 changes nothing, except where it flushes a subnormal that must be kept.
    bool skips = testsAddend && flushesShared(atomic);

    Detour wave(b, waveIsUnsafe(target));
    Value *outside = threshold ? isOutsideWindow() : b.getFalse();
    Value *loops = testsAddend ? b.CreateOr(addendIsUnusual(ordinary()), outside) : outside;
    Detour lane(b, loops);
    Value *old = lane.join(emitLoop(), nothing);
    Value *idleAddress = threshold && !skips ? b.CreateSelect(outside, sink(), address) : address;
    Value *idleOperand = testsAddend && !skips ? b.CreateSelect(loops, negativeZero(), operand) : operand;
    atomic.setOperand(0, wave.join(idleAddress, address));
    atomic.setOperand(1, wave.join(idleOperand, operand));
    old = wave.join(old, nothing);
    loops = wave.join(loops, b.getFalse());

    Value *result = nullptr;
    if (skips) {
      Detour native(b, b.CreateNot(loops), /*rare=*/false);
      result = native.join(emitNative(), old);
    } else {
      result = b.CreateSelect(loops, old, emitNative());
    }
    atomic.replaceAllUsesWith(result);
    atomic.eraseFromParent();
    RecursivelyDeleteTriviallyDeadInstructions(result); // An atomic whose result is unused is cheaper.
  }

private:
  Value *ordinary() { return ConstantFP::get(b.getFloatTy(), smallestOrdinary); }
  Value *negativeZero() { return ConstantFP::getNegativeZero(b.getFloatTy()); }

  Value *sink() {
    return b.CreateAddrSpaceCast(promiseField(b, offsetof(AtomicPromise, sink)), atomic.getPointerOperand()->getType());
  }

  /// Whether the addend is below the limit or not finite. x * 0 + x makes a NaN of an infinity.
  Value *addendIsUnusual(Value *limit) {
    Value *x = atomic.getValOperand(), *finite = b.CreateFMA(x, ConstantFP::getZero(x->getType()), x);
    return b.CreateFCmpULT(b.CreateUnaryIntrinsic(Intrinsic::fabs, finite), limit);
  }

  Value *waveIsUnsafe(const Target &target) {
    if (!testsAddend)
      return b.CreateICmpNE(threshold, b.getInt32(abi::smallestOrdinaryAddend));
    Value *unsafe = addendIsUnusual(threshold ? b.CreateBitCast(threshold, b.getFloatTy()) : ordinary());
    return b.CreateIsNotNull(b.CreateIntrinsic(b.getIntNTy(target.waveSize()), Intrinsic::amdgcn_ballot, {unsafe}));
  }

  Value *isOutsideWindow() {
    Value *window = loadPromise(b, b.getInt64Ty(), offsetof(AtomicPromise, window));
    Value *page = b.CreateLShr(b.CreatePtrToInt(atomic.getPointerOperand(), b.getInt64Ty()), AtomicPromise::pageBits);
    Value *offset = b.CreateSub(page, b.CreateAnd(window, UINT32_MAX));
    return b.CreateICmpUGE(offset, b.CreateLShr(window, 32));
  }

  Value *emitNative() {
    Instruction *copy = b.Insert(atomic.clone());
    if (threshold) {
      MDNode *empty = MDNode::get(b.getContext(), {});
      copy->setMetadata(ownMemoryMetadata, empty);
      copy->setMetadata("amdgpu.no.remote.memory", empty);
      if (isSingleAdd(atomic))
        copy->setMetadata("amdgpu.ignore.denormal.mode", empty);
    }
    return copy;
  }

  /// Without the metadata the back end writes the loop itself, but not with NVIDIA's rule for subnormals.
  Value *emitLoop() {
    if (!testsAddend)
      return b.Insert(atomic.clone());
    unsigned space = atomic.getPointerAddressSpace();
    StringRef name = space == AMDGPUAS::GLOBAL_ADDRESS  ? "__ptx_atomic_add_global"
                     : space == AMDGPUAS::LOCAL_ADDRESS ? "__ptx_atomic_add_shared"
                                                        : "__ptx_atomic_add_generic";
    Value *address = atomic.getPointerOperand();
    auto callee = atomic.getModule()->getOrInsertFunction(name, b.getFloatTy(), address->getType(), b.getFloatTy());
    if (isReleaseOrStronger(atomic.getOrdering()))
      b.CreateFence(AtomicOrdering::Release, atomic.getSyncScopeID());
    Value *old = b.CreateCall(callee, {address, atomic.getValOperand()});
    if (isAcquireOrStronger(atomic.getOrdering()))
      b.CreateFence(AtomicOrdering::Acquire, atomic.getSyncScopeID());
    return old;
  }

  IRBuilder<> b;
  AtomicRMWInst &atomic;
  Value *threshold;
  bool testsAddend;
};

/// A generic address may turn out to be a constant's, for which the back end has no atomic access, not even a load.
void leaveConstantSpace(Function &function) {
  for (Instruction &access : instructions(function)) {
    if (!access.isAtomic() || isa<FenceInst>(access))
      continue;
    Use &address = access.getOperandUse(isa<StoreInst>(access) ? StoreInst::getPointerOperandIndex() : 0);
    IRBuilder<> b(&access);
    if (address->getType()->getPointerAddressSpace() == AMDGPUAS::CONSTANT_ADDRESS)
      address.set(b.CreateAddrSpaceCast(address, b.getPtrTy(AMDGPUAS::GLOBAL_ADDRESS)));
  }
}

void guardAtomicsOf(Function &function, const Target &target) {
  leaveConstantSpace(function);
  SmallVector<AtomicRMWInst *> atomics;
  for (Instruction &instruction : instructions(function))
    if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
      atomics.push_back(atomic);
  Value *threshold = nullptr;
  for (AtomicRMWInst *atomic : atomics) {
    bool promised = needsPromise(*atomic, target);
    if (promised && !threshold) {
      IRBuilder<> b(&function.getEntryBlock(), function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
      threshold = loadPromise(b, b.getInt32Ty(), offsetof(AtomicPromise, threshold));
    }
    if (promised || mayShowSubnormals(*atomic))
      Guard(*atomic, promised ? threshold : nullptr).run(target);
  }
}

} // namespace

void guardAtomics(Module &module, const PassContext &context) {
  for (Function &function : module)
    guardAtomicsOf(function, context.target);
}

} // namespace ptx2amd::lower
