#include "Probes.h"

#include "ptx2amd/Ops/ClusterOps.h"
#include "ptx2amd/Ops/MatrixOps.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

using abi::ProbeKind;

enum class Need : uint8_t { None, Copied, Computed };

/// What becomes of a loaded value. A copy within the thread's own memory, as of a half-filled struct, is no use of it.
Need needOf(const Value &value) {
  Need need = Need::None;
  for (const User *user : value.users()) {
    const auto *store = dyn_cast<StoreInst>(user);
    if (store && store->getValueOperand() == &value)
      need =
          std::max(need, isa<AllocaInst>(getUnderlyingObject(store->getPointerOperand())) ? Need::None : Need::Copied);
    else if (isa<ExtractElementInst, InsertElementInst, BitCastInst, ZExtInst, TruncInst>(user))
      need = std::max(need, needOf(*user));
    else
      return Need::Computed;
  }
  return need;
}

/// nvcc turns a load in a branch into a load for every thread and a `selp`. Returns that operand, if the load could as
/// well be made just before it.
Use *onlySelectedBy(LoadInst &load) {
  Value *value = &load;
  while (value->hasOneUse() && isa<CastInst>(value->user_back()))
    value = value->user_back();
  auto *select = value->hasOneUse() ? dyn_cast<SelectInst>(value->user_back()) : nullptr;
  if (!select || select->getParent() != load.getParent() || select->getCondition() == value ||
      select->getCondition()->getType()->isVectorTy())
    return nullptr;
  auto between = make_range(load.getIterator(), select->getIterator());
  return none_of(between, std::mem_fn(&Instruction::mayWriteToMemory)) ? &*value->use_begin() : nullptr;
}

/// Equal for two pointers that are made from the same PTX register and offset.
std::pair<const Value *, int64_t> identityOf(const Value *pointer, const DataLayout &layout) {
  int64_t offset = 0;
  const Value *base =
      GetPointerBaseWithConstantOffset(pointer->stripPointerCasts(), offset, layout)->stripPointerCasts();
  return {isa<IntToPtrInst>(base) ? cast<IntToPtrInst>(base)->getOperand(0) : base, offset};
}

struct Access {
  ProbeKind kind;
  Value *pointer;
  uint64_t bytes;
  uint64_t alignment = bytes;
  bool isStrong = false;
  uint64_t elementBytes = bytes;
  uint64_t usedElements = 1;
  uint64_t lanes = warp::warpSize;
  Value *data = nullptr; ///< What a store writes, or whether a load's value is taken.
  Use *selected = nullptr;
};

class CheckerProbes {
public:
  CheckerProbes(Function &code, const ProbedVariables &variables, Reach reach)
      : code(code), layout(code.getDataLayout()), variables(variables), reach(reach), b(code.getContext()) {}

  void run() {
    SmallVector<Instruction *> all(make_pointer_range(instructions(code)));
    for (Instruction *inst : all) {
      if (isa<AtomicRMWInst, AtomicCmpXchgInst>(inst))
        atomicPlaces.insert(identityOf(inst->getOperand(0), layout));
      // Probes are users too, so this comes before any is added.
      if (auto *load = dyn_cast<LoadInst>(inst))
        loads.emplace(load, describe(*load));
    }
    for (Instruction *inst : all) {
      b.SetInsertPoint(inst);
      probe(*inst);
    }
    if (code.getCallingConv() == CallingConv::AMDGPU_KERNEL) {
      b.SetInsertPoint(code.getEntryBlock().getTerminator());
      emitProbe(b, ProbeKind::Checked);
    }
  }

private:
  uint64_t sizeOf(Type *type) const { return layout.getTypeStoreSize(type); }

  void moveAfter(Instruction &inst) { b.SetInsertPoint(inst.getParent(), std::next(inst.getIterator())); }

  /// A copy may hold padding, so it needs only one written byte. A computation needs one in each element that it takes.
  Access describe(LoadInst &load) const {
    Access access{ProbeKind::Load, load.getPointerOperand(), sizeOf(load.getType()), load.getAlign().value(),
                  !load.isSimple()};
    access.selected = onlySelectedBy(load);
    Need need = needOf(load);
    access.usedElements = need != Need::None;
    if (need == Need::Computed && all_of(load.users(), IsaPred<ExtractElementInst>)) {
      access.elementBytes = sizeOf(load.getType()->getScalarType());
      access.usedElements = 0;
      for (User *element : load.users())
        if (auto *index = dyn_cast<ConstantInt>(element->getOperand(1)); index && needOf(*element) == Need::Computed)
          access.usedElements |= uint64_t{1} << index->getZExtValue();
    }
    return access;
  }

  void probe(Instruction &inst) {
    if (auto *load = dyn_cast<LoadInst>(&inst)) {
      Access access = loads.at(load);
      // The first guess of a compare-and-swap loop, or a test that spares an atomic, may be stale and do no harm.
      access.isStrong |= atomicPlaces.contains(identityOf(access.pointer, layout));
      if (access.selected && !access.isStrong) {
        auto *select = cast<SelectInst>(access.selected->getUser());
        b.SetInsertPoint(select);
        b.SetCurrentDebugLocation(load->getDebugLoc());
        access.data =
            access.selected->getOperandNo() == 1 ? select->getCondition() : b.CreateNot(select->getCondition());
      }
      probeAccess(inst, access);
    } else if (auto *store = dyn_cast<StoreInst>(&inst)) {
      Value *data = store->getValueOperand();
      publishIfReleasing(store->getOrdering(), store->getSyncScopeID());
      probeAccess(inst, {.kind = ProbeKind::Store,
                         .pointer = store->getPointerOperand(),
                         .bytes = sizeOf(data->getType()),
                         .alignment = store->getAlign().value(),
                         .isStrong = !store->isSimple(),
                         .data = data});
    } else if (auto *update = dyn_cast<AtomicRMWInst>(&inst)) {
      publishIfReleasing(update->getOrdering(), update->getSyncScopeID());
      probeAtomic(inst, ProbeKind::Atomic, sizeOf(update->getType()),
                  update->getOperation() != AtomicRMWInst::Xchg || !update->use_empty());
    } else if (auto *swap = dyn_cast<AtomicCmpXchgInst>(&inst)) {
      publishIfReleasing(swap->getSuccessOrdering(), swap->getSyncScopeID());
      probeAtomic(inst, ProbeKind::Atomic, sizeOf(swap->getCompareOperand()->getType()));
    } else if (auto *fence = dyn_cast<FenceInst>(&inst)) {
      publishIfReleasing(fence->getOrdering(), fence->getSyncScopeID());
      if (scopeName(fence->getSyncScopeID()) == "wavefront")
        joinWarp();
    } else if (auto *call = dyn_cast<CallInst>(&inst); call && call->getCalledFunction()) {
      probeCall(*call);
    }
  }

  StringRef scopeName(SyncScope::ID scope) const { return code.getContext().getSyncScopeName(scope).value_or(""); }

  void publishIfReleasing(AtomicOrdering order, SyncScope::ID scope) {
    bool leavesBlock = scope == SyncScope::System || scopeName(scope) == "agent" ||
                       (scopeName(scope) == cluster::scope && reach == Reach::Cluster);
    if (isReleaseOrStronger(order) && leavesBlock)
      emitProbe(b, ProbeKind::Publish);
  }

  void joinWarp() {
    for (ProbeKind kind : {ProbeKind::WarpArrive, ProbeKind::WarpLeave})
      emitProbe(b, kind, {}, b.getInt32(warp::allLanes));
  }

  /// The address is the first operand.
  void probeAtomic(Instruction &inst, ProbeKind kind, uint64_t bytes, bool reads = true) {
    probeAccess(inst,
                {.kind = kind, .pointer = inst.getOperand(0), .bytes = bytes, .isStrong = true, .usedElements = reads});
  }

  /// Parameters, special registers and the addresses of imported variables are the lifter's own business.
  bool isInternal(const Instruction &inst, Value *object) const {
    if (variables.contains(object))
      return false;
    return variables.contains(const_cast<Instruction *>(&inst)) || isa<IntrinsicInst>(object) ||
           (isa<AllocaInst>(object) && cast<AllocaInst>(object)->isStaticAlloca()) ||
           (isa<Argument>(object) && object->getType()->getPointerAddressSpace() == AMDGPUAS::CONSTANT_ADDRESS);
  }

  void probeAccess(Instruction &inst, const Access &access) {
    SmallVector<const Value *> objects;
    getUnderlyingObjects(access.pointer, objects, nullptr, /*MaxLookup=*/0);
    auto *object = const_cast<Value *>(objects.size() == 1 ? objects.front() : access.pointer);
    if (isInternal(inst, object))
      return;
    const ptx::Variable *variable = variables.lookup(object);
    SmallVector<Value *> values{access.pointer, variable ? object : access.pointer};
    if (access.data && access.data->getType()->getPrimitiveSizeInBits())
      values.push_back(access.data);
    emitProbe(b, access.kind,
              {access.bytes, access.alignment, access.elementBytes, access.usedElements, access.isStrong, access.lanes,
               variable ? variable->size : 0},
              values, variable ? variable->name : "");
    if (access.isStrong && !inst.use_empty()) {
      moveAfter(inst);
      emitProbe(b, ProbeKind::Observe, access.bytes, access.pointer);
    }
  }

  void probeCall(CallInst &call) {
    StringRef name = call.getCalledFunction()->getName();
    if (name.consume_front("__ptx_mbarrier_") && name != "pending") {
      if (name == "update" && reach == Reach::Cluster)
        emitProbe(b, ProbeKind::Publish);
      probeAtomic(call, name.starts_with("test") ? ProbeKind::Load : ProbeKind::Atomic, 8, name != "init");
    } else if (name == "__ptx_free") {
      emitProbe(b, ProbeKind::Free, {}, call.getArgOperand(0));
    } else if (name == "__ptx_malloc") {
      moveAfter(call);
      emitProbe(b, ProbeKind::Allocate, {}, {&call, call.getArgOperand(0)});
    } else if (warp::Sync sync = warp::syncOf(call); sync == warp::Sync::Block) {
      probeBarrier(call);
    } else if (sync != warp::Sync::None) {
      if (auto op = matrix::opOf(*call.getCalledFunction()); op && op->isLoad())
        probeMatrixLoad(call, *op);
      Value *members = sync == warp::Sync::Warp ? b.getInt32(warp::allLanes) : call.getArgOperand(call.arg_size() - 1);
      if (std::optional<warp::Op> op = warp::opOf(&call); op && warp::isShuffle(*op)) {
        Value *lane = warp::emit(b, warp::Op::Lane);
        Value *source = warp::shuffleSource(b, *op, lane, call.getArgOperand(1), call.getArgOperand(2)).lane;
        emitProbe(b, ProbeKind::Shuffle, {}, {source, members});
      }
      emitProbe(b, ProbeKind::WarpArrive, {}, members);
      moveAfter(call);
      emitProbe(b, ProbeKind::WarpLeave, {}, members);
    }
  }

  void probeBarrier(CallInst &call) {
    Value *id = call.getArgOperand(0);
    if (id == b.getInt32(warp::warpgroupBarrier)) // It orders only wgmma's reads, which have no probes.
      return;
    std::optional<warp::Op> op = warp::opOf(&call);
    bool onlyArrives = op == warp::Op::BarrierArrive;
    bool joinsBlocks = reach == Reach::Cluster && cluster::isBarrier(call);
    if (op != warp::Op::BarrierWait)
      emitProbe(b, ProbeKind::BlockArrive, {!onlyArrives || cluster::isBarrier(call), joinsBlocks}, id);
    moveAfter(call);
    if (!onlyArrives)
      emitProbe(b, ProbeKind::BlockLeave, joinsBlocks, id);
  }

  /// Each of the first lanes stands for one row in memory.
  void probeMatrixLoad(CallInst &call, const matrix::Op &op) {
    constexpr uint64_t rowBytes = 16, rowsPerMatrix = 8;
    Access access{.kind = ProbeKind::Load,
                  .pointer = call.getArgOperand(0),
                  .bytes = rowBytes,
                  .lanes = rowsPerMatrix * op.matrices};
    if (op.kind == matrix::Op::LoadFragment) {
      uint64_t bits = bitsOf(op.element(op.role)), rows = op.shape[outerAxis(op.role)],
               length = op.shape[innerAxis(op.role)];
      if (op.transposed)
        std::swap(rows, length);
      Value *elements = b.CreateZExt(b.CreateMul(warp::emit(b, warp::Op::Lane), call.getArgOperand(1)), b.getInt64Ty());
      access.pointer = b.CreatePtrAdd(access.pointer, b.CreateLShr(b.CreateMul(elements, b.getInt64(bits)), 3));
      access.bytes = access.elementBytes = length * bits / 8;
      access.alignment = 4;
      access.lanes = rows;
    }
    joinWarp();
    probeAccess(call, access);
  }

  Function &code;
  const DataLayout &layout;
  const ProbedVariables &variables;
  Reach reach;
  IRBuilder<> b;
  std::map<const LoadInst *, Access> loads;
  DenseSet<std::pair<const Value *, int64_t>> atomicPlaces;
};

} // namespace

void probeVariables(Function &code, const ProbedVariables &variables) {
  IRBuilder<> b(code.getEntryBlock().getTerminator());
  for (auto [start, variable] : variables)
    emitProbe(b, ProbeKind::Variable, variable->size, start, variable->name);
}

void probeForChecker(Function &code, const ProbedVariables &variables, Reach reach) {
  CheckerProbes(code, variables, reach).run();
}

} // namespace ptx2amd::lifting
