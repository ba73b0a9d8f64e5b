// Asynchronous copies and mbarrier. A copy is complete when its instruction ends, which is one of the orders that PTX
// allows. In a loop, defer-copies then puts off the store of a cp.async as far as its groups permit.
#include "Async.h"

#include "Atomic.h"
#include "FunctionLifter.h"
#include "ptx2amd/Ops/ClusterOps.h"

#include <llvm/IR/Module.h>

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

/// Runs `body` with 0, step, 2 * step and so on, while that is below `end`.
void forEachOffset(LiftBuilder &b, Value *end, unsigned step, function_ref<void(Value *)> body) {
  BasicBlock *before = b.GetInsertBlock();
  BasicBlock *after = BasicBlock::Create(b.getContext(), "", before->getParent(), before->getNextNode());
  BasicBlock *loop = BasicBlock::Create(b.getContext(), "", before->getParent(), after);
  b.CreateCondBr(b.CreateIsNull(end), after, loop);
  b.SetInsertPoint(loop);
  PHINode *offset = b.CreatePHI(b.getInt32Ty(), 2);
  body(offset);
  Value *next = b.CreateAdd(offset, b.getInt32(step));
  offset->addIncoming(b.getInt32(0), before);
  offset->addIncoming(next, b.GetInsertBlock());
  b.CreateCondBr(b.CreateICmpULT(next, end), loop, after);
  b.SetInsertPoint(after);
}

void onlyIf(LiftBuilder &b, Value *condition, function_ref<void()> body) {
  BasicBlock *before = b.GetInsertBlock();
  BasicBlock *after = BasicBlock::Create(b.getContext(), "", before->getParent(), before->getNextNode());
  BasicBlock *then = BasicBlock::Create(b.getContext(), "", before->getParent(), after);
  b.CreateCondBr(condition, then, after);
  b.SetInsertPoint(then);
  body();
  b.CreateBr(after);
  b.SetInsertPoint(after);
}

Type *chunkType(LiftBuilder &b, unsigned bytes) {
  return bytes > 4 ? FixedVectorType::get(b.getInt32Ty(), bytes / 4) : static_cast<Type *>(b.getIntNTy(8 * bytes));
}

StoreInst *copy(LiftBuilder &b, Value *to, Value *from, Value *offset, unsigned bytes) {
  Value *data = b.CreateAlignedLoad(chunkType(b, bytes), b.CreatePtrAdd(from, offset), Align(bytes));
  return b.CreateAlignedStore(data, b.CreatePtrAdd(to, offset), Align(bytes));
}

void awaitAllCopies(LiftBuilder &b) {
  ops::emit(b, ops::Op::CommitCopies);
  ops::emit(b, ops::Op::AwaitCopies, {b.getInt32(0)});
}

/// Reading these in place of an ignored source needs no branch, so the loads of several copies can be in flight.
Value *zeros(LiftBuilder &b) {
  constexpr StringLiteral name = "__ptx_zeros";
  if (GlobalVariable *existing = b.module().getNamedGlobal(name))
    return existing;
  Type *type = chunkType(b, 16);
  auto *variable = new GlobalVariable(b.module(), type, true, GlobalValue::PrivateLinkage, Constant::getNullValue(type),
                                      name, nullptr, GlobalValue::NotThreadLocal, AMDGPUAS::GLOBAL_ADDRESS);
  variable->setAlignment(Align(16));
  variable->setExternallyInitialized(true); // Or the optimiser would bring the branch back.
  return variable;
}

/// A generic address must point into shared memory.
Value *sharedAddress(const Inst &inst, LiftBuilder &b, StringRef name) {
  Value *address = b.address(name, inst.space() == Space::Generic ? Space::Generic : Space::Shared);
  return b.CreateAddrSpaceCast(address, b.getPtrTy(AMDGPUAS::LOCAL_ADDRESS));
}

Value *update(LiftBuilder &b, Value *barrier, Value *arrivals, Value *drops, Value *bytes) {
  return b.call("__ptx_mbarrier_update", b.getInt64Ty(), {barrier, arrivals, drops, bytes});
}

/// `copy` returns the bytes that it has moved, which go to the instruction's mbarrier, if there is one.
void deliver(const Inst &inst, LiftBuilder &b, function_ref<Value *(Receiver)> copy) {
  forEachReceiver(inst, b, [&](Receiver receiver) {
    Value *bytes = copy(receiver);
    if (inst.hasOperand("mbar"))
      update(b, receiver.locate(b, sharedAddress(inst, b, "mbar")), b.getInt32(0), b.getInt32(0), b.CreateNeg(bytes));
  });
}

/// The checker must see each access of a bulk copy, and as the issuer's.
bool issuerCopiesAlone(const Inst &inst, LiftBuilder &b) {
  return b.lifter.owner.options.probes.check || inst.hasOperand("mask");
}

struct Bulk {
  Value *to, *from, *size;
};

Bulk bulkOperands(const Inst &inst, LiftBuilder &b) {
  return {b.address("dst", *ptx::spaceNamed(inst.choice("To"))),
          b.address("src", *ptx::spaceNamed(inst.choice("From"))), b.source("size")};
}

} // namespace

Value *Receiver::locate(LiftBuilder &b, Value *address) const {
  return rank ? cluster::mapAddress(b, address, rank) : address;
}

void forEachReceiver(const Inst &inst, LiftBuilder &b, function_ref<void(Receiver)> copy) {
  if (!inst.hasOperand("blocks"))
    return copy({});
  Value *mask = b.CreateZExt(b.source("blocks"), b.getInt32Ty());
  forEachOffset(b, cluster::blocks(b), 1, [&](Value *rank) {
    onlyIf(b, b.CreateTrunc(b.CreateLShr(mask, rank), b.getInt1Ty()), [&] { copy({rank}); });
  });
}

Value *liftNothing(const Inst &inst, LiftBuilder &b) { return nullptr; }

Value *liftCommitCopies(const Inst &inst, LiftBuilder &b) {
  if (!inst.has("bulk"))
    ops::emit(b, ops::Op::CommitCopies);
  return nullptr;
}

// Lanes rely on the order of these stores once they have waited, even without a barrier for the warp.
Value *liftWaitForCopies(const Inst &inst, LiftBuilder &b) {
  if (!inst.hasOperand("n"))
    awaitAllCopies(b);
  else if (!inst.has("bulk"))
    ops::emit(b, ops::Op::AwaitCopies, {b.getInt32(b.constant("n"))});
  b.CreateFence(AtomicOrdering::AcquireRelease, b.getContext().getOrInsertSyncScopeID("wavefront"));
  return nullptr;
}

Value *liftCopyAsync(const Inst &inst, LiftBuilder &b) {
  uint64_t size = b.constant("size");
  if (size != 16 && (inst.has("cg") || (size != 4 && size != 8)))
    return b.refuse(inst.has("cg") ? "the size must be 16" : "the size must be 4, 8 or 16");
  Value *to = b.address("dst", Space::Shared);
  Value *from = b.address("src", Space::Global);
  Value *bytes = inst.hasOperand("bytes") ? b.source("bytes") : nullptr;
  Value *ignore = inst.hasOperand("ignore") ? b.source("ignore") : nullptr;
  ignore = bytes ? b.CreateICmpULT(bytes, b.getInt32(size)) : ignore;
  copy(b, to, ignore ? b.CreateSelect(ignore, zeros(b), from) : from, b.getInt32(0), size)
      ->setMetadata(ops::copyMetadata, MDNode::get(b.getContext(), {}));
  // This folds away for the usual choice between all and nothing. No byte past the source's size may be read.
  if (bytes)
    forEachOffset(b, b.CreateAnd(bytes, size - 1), 1, [&](Value *offset) {
      awaitAllCopies(b); // The zeros come first.
      copy(b, to, from, offset, 1);
    });
  return nullptr;
}

Value *liftCopyArrive(const Inst &inst, LiftBuilder &b) {
  awaitAllCopies(b);
  // Without .noinc the arrival is also added to those pending, so all that is left is to publish the copies.
  if (inst.has("noinc"))
    update(b, sharedAddress(inst, b, "addr"), b.getInt32(1), b.getInt32(0), b.getInt32(0));
  else
    b.CreateFence(AtomicOrdering::Release, b.syncScope("cta"));
  return nullptr;
}

Value *liftCopyBulk(const Inst &inst, LiftBuilder &b) {
  if (!issuerCopiesAlone(inst, b))
    return shareBulkCopy(inst, b);
  Bulk bulk = bulkOperands(inst, b);
  Value *mask = inst.hasOperand("mask") ? b.CreateZExt(b.source("mask"), b.getInt32Ty()) : nullptr;
  deliver(inst, b, [&](Receiver receiver) {
    Value *to = receiver.locate(b, bulk.to);
    forEachOffset(b, bulk.size, mask ? 1 : 16, [&](Value *offset) {
      if (!mask)
        copy(b, to, bulk.from, offset, 16);
      else
        onlyIf(b, b.CreateTrunc(b.CreateLShr(mask, b.CreateAnd(offset, 15)), b.getInt1Ty()),
               [&] { copy(b, to, bulk.from, offset, 1); });
    });
    return bulk.size;
  });
  return nullptr;
}

Value *liftReduceBulk(const Inst &inst, LiftBuilder &b) {
  if (!issuerCopiesAlone(inst, b))
    return shareBulkCopy(inst, b);
  Bulk bulk = bulkOperands(inst, b);
  Type *element = b.typeOf(inst.type());
  Type *word = inst.type().bits() == 16 ? FixedVectorType::get(element, 2) : element;
  deliver(inst, b, [&](Receiver) {
    forEachOffset(b, bulk.size, std::max(inst.type().bytes(), 4U), [&](Value *offset) {
      Value *value = b.CreateLoad(word, b.CreatePtrAdd(bulk.from, offset));
      atomicUpdate(inst, b, b.CreatePtrAdd(bulk.to, offset), value);
    });
    return bulk.size;
  });
  return nullptr;
}

Value *liftStoreAsync(const Inst &inst, LiftBuilder &b) {
  deliver(inst, b, [&](Receiver) {
    Value *address = sharedAddress(inst, b, "a");
    for (auto [i, value] : enumerate(b.sources("b")))
      b.CreateStore(value, b.CreateConstGEP1_32(value->getType(), address, i));
    return b.getInt32(inst.count("V") * inst.type().bytes());
  });
  return nullptr;
}

Value *liftReduceAsync(const Inst &inst, LiftBuilder &b) {
  deliver(inst, b, [&](Receiver) {
    Value *address = sharedAddress(inst, b, "a");
    atomicUpdate(inst, b, address, b.source("b"));
    return b.getInt32(inst.type().bytes());
  });
  return nullptr;
}

Value *liftStoreBulk(const Inst &inst, LiftBuilder &b) {
  if (b.constant("value") != 0)
    return b.refuse("the value must be 0");
  Value *address = sharedAddress(inst, b, "a");
  forEachOffset(b, b.CreateTrunc(b.source("size"), b.getInt32Ty()), 8,
                [&](Value *offset) { b.CreateStore(b.getInt64(0), b.CreatePtrAdd(address, offset)); });
  return nullptr;
}

Value *liftBarrierInit(const Inst &inst, LiftBuilder &b) {
  b.call("__ptx_mbarrier_init", b.getVoidTy(), {sharedAddress(inst, b, "addr"), b.source("count")});
  return nullptr;
}

Value *liftBarrierTransfer(const Inst &inst, LiftBuilder &b) {
  Value *barrier = sharedAddress(inst, b, "addr");
  Value *bytes = b.source("bytes");
  update(b, barrier, b.getInt32(0), b.getInt32(0), inst.has("expect_tx") ? bytes : b.CreateNeg(bytes));
  return nullptr;
}

Value *liftBarrierArrival(const Inst &inst, LiftBuilder &b) {
  Value *barrier = sharedAddress(inst, b, "addr");
  Value *count = inst.hasOperand("count") ? b.source("count") : b.getInt32(1);
  Value *bytes = inst.hasOperand("bytes") ? b.source("bytes") : b.getInt32(0);
  return update(b, barrier, count, inst.has("arrive_drop") ? count : b.getInt32(0), bytes);
}

Value *liftBarrierTest(const Inst &inst, LiftBuilder &b) {
  bool parity = inst.has("parity");
  return b.CreateIsNotNull(b.call(parity ? "__ptx_mbarrier_test_parity" : "__ptx_mbarrier_test", b.getInt32Ty(),
                                  {sharedAddress(inst, b, "addr"), b.source(parity ? "parity" : "state")}));
}

Value *liftBarrierPending(const Inst &inst, LiftBuilder &b) {
  return b.callPure("__ptx_mbarrier_pending", b.getInt32Ty(), b.source("state"));
}

Value *liftMapAddress(const Inst &inst, LiftBuilder &b) {
  Value *address = b.source("a");
  return cluster::mapAddress(b, address, b.source("rank"));
}

Value *liftRankOfAddress(const Inst &inst, LiftBuilder &b) {
  return ops::emit(b, ops::Op::ClusterRank, b.CreateTrunc(b.source("a"), b.getInt32Ty()));
}

} // namespace ptx2amd::lifting
