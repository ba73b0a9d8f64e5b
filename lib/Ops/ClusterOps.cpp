#include "ptx2amd/Ops/ClusterOps.h"

#include "Shapes.h"

#include <llvm/IR/Module.h>

using namespace llvm;

namespace ptx2amd::cluster {

using ops::Op;

Value *size(IRBuilderBase &b, unsigned axis) { return ops::emit(b, Op::ClusterSize, b.getInt32(axis)); }

Value *blockIndex(IRBuilderBase &b, unsigned axis) {
  Value *inGrid = warp::blockIndex(b, axis);
  return b.CreateURem(inGrid, size(b, axis));
}

Value *index(IRBuilderBase &b, unsigned axis) {
  Value *inGrid = warp::blockIndex(b, axis);
  return b.CreateUDiv(inGrid, size(b, axis));
}

Value *count(IRBuilderBase &b, unsigned axis) {
  Value *inGrid = warp::gridSize(b, axis);
  return b.CreateUDiv(inGrid, size(b, axis));
}

Value *blockRank(IRBuilderBase &b) { return ops::rankOf(b, blockIndex, size); }

Value *blocks(IRBuilderBase &b) { return ops::volumeOf(b, size); }

Value *mapAddress(IRBuilderBase &b, Value *address, Value *rank) {
  Type *type = address->getType();
  Type *number = b.getIntNTy(b.GetInsertBlock()->getDataLayout().getTypeSizeInBits(type));
  Value *wide = b.CreateZExt(b.CreateBitOrPointerCast(address, number), b.getInt64Ty());
  return b.CreateBitOrPointerCast(b.CreateTrunc(ops::emit(b, Op::ClusterMap, {wide, rank}), number), type);
}

bool isBarrier(const Instruction &inst) {
  const auto *id = ops::syncOf(inst) == ops::Sync::Block ? dyn_cast<ConstantInt>(inst.getOperand(0)) : nullptr;
  return id && id->equalsInt(warp::clusterBarrier);
}

bool hasClusterScope(const Instruction &inst) {
  std::optional<SyncScope::ID> id = getAtomicSyncScopeID(&inst);
  return id && inst.getContext().getSyncScopeName(*id) == scope;
}

} // namespace ptx2amd::cluster
