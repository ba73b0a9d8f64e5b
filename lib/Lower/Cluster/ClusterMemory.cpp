// Gives the blocks of a clustered kernel their places in the grid, and their shares of global memory.
//
// AMD promises no order of dispatch, so a block's place comes from a ticket that it takes when it starts. All clusters
// but the newest are then complete, and that one gets the next blocks that start.
#include "Clusters.h"
#include "Memory/Redirect.h"
#include "ptx2amd/Ops/Pass.h"
#include "ptx2amd/Ops/Probe.h"

#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

using abi::ClusterLaunch;
using abi::ClusterSeat;

class ClusterRedirector final : public Redirector {
public:
  ClusterRedirector(Function &function, const Placement &placement)
      : Redirector(function, placement),
        allInLds(all_of(make_first_range(placement.offsets),
                        [&](const Value *variable) { return placement.isInLds(*cast<GlobalVariable>(variable)); })) {}

private:
  Value *loadField(size_t offset) { return loadLaunchField(b, b.getInt32Ty(), offset); }

  SyncScope::ID scope(StringRef name) const { return function.getContext().getOrInsertSyncScopeID(name); }

  void takeTicket(Value *shares) {
    Instruction *next = &*b.GetInsertPoint();
    b.SetInsertPoint(SplitBlockAndInsertIfThen(b.CreateIsNull(warp::threadRank(b)), next, /*Unreachable=*/false));
    Value *counter = b.CreateIntToPtr(b.CreateAdd(shares, b.getInt64(offsetof(abi::ClusterHead, tickets))),
                                      b.getPtrTy(AMDGPUAS::GLOBAL_ADDRESS));
    Value *ticket = b.CreateAtomicRMW(AtomicRMWInst::Add, counter, b.getInt32(1), MaybeAlign(),
                                      AtomicOrdering::Monotonic, scope("agent"));
    ops::emitProbe(b, abi::ProbeKind::Seat, {}, {ticket, b.CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {})});
    b.CreateStore(b.CreateUDiv(ticket, blocks), addressAt(offsetof(ClusterSeat, cluster)));
    b.CreateStore(b.CreateURem(ticket, blocks), addressAt(offsetof(ClusterSeat, rank)));
    b.CreateStore(blocks, addressAt(offsetof(ClusterSeat, blocks)));
    b.SetInsertPoint(next);
    b.CreateFence(AtomicOrdering::Release, scope("workgroup"));
    b.CreateIntrinsic(Intrinsic::amdgcn_s_barrier, {});
    b.CreateFence(AtomicOrdering::Acquire, scope("workgroup"));
  }

  Value *readSeat(size_t offset) {
    return b.CreateIntrinsic(b.getInt32Ty(), Intrinsic::amdgcn_readfirstlane,
                             b.CreateLoad(b.getInt32Ty(), addressAt(offset)));
  }

  void findPlace(Value *cluster, ArrayRef<Value *> sizes) {
    Value *inCluster = rank;
    for (auto [axis, size] : enumerate(sizes)) {
      Value *count = b.CreateUDiv(warp::gridSize(b, axis), size);
      cluster = b.CreateAdd(cluster, loadField(offsetof(ClusterLaunch, first) + axis * sizeof(uint32_t)));
      Value *corner = b.CreateMul(b.CreateURem(cluster, count), size);
      place[axis] = b.CreateAdd(corner, b.CreateURem(inCluster, size));
      cluster = b.CreateUDiv(cluster, count);
      inCluster = b.CreateUDiv(inCluster, size);
    }
  }

  Value *start() override {
    std::array sizes{clusterSize(b, 0), clusterSize(b, 1), clusterSize(b, 2)};
    blocks = b.CreateMul(b.CreateMul(sizes[0], sizes[1]), sizes[2]);
    Value *shares = loadLaunchField(b, b.getInt64Ty(), offsetof(ClusterLaunch, shares));
    if (isKernel(function))
      takeTicket(shares);
    rank = readSeat(offsetof(ClusterSeat, rank));
    Value *cluster = readSeat(offsetof(ClusterSeat, cluster));
    findPlace(cluster, sizes);

    shareBytes = loadField(offsetof(ClusterLaunch, shareBytes));
    Value *before = b.CreateZExt(b.CreateMul(cluster, blocks), b.getInt64Ty());
    Value *first = b.CreateAdd(shares, b.CreateMul(before, b.CreateZExt(shareBytes, b.getInt64Ty())));
    window = genericAddress(addressAt(0));
    toFirstShare = b.CreateSub(first, window);
    ownTag = b.CreateShl(b.CreateAdd(rank, b.getInt32(1)), abi::clusterTagShift);
    return loadField(offsetof(ClusterLaunch, dynamicBytes));
  }

  /// Where no variable is outside LDS, only the barriers' own accesses have tags, and their probes.
  bool mayStray(const Instruction &access, const Value *pointer) const override {
    return !allInLds || isa<CallInst>(access) || (isShared(pointer) && getAtomicSyncScopeID(&access) == scope("agent"));
  }

  /// An address outside the cluster's shares stays as it is, so that it cannot reach another cluster's.
  Value *displacementOf(Value *pointer) override {
    Value *address = b.CreatePtrToInt(pointer, b.getInt32Ty());
    Value *offset = b.CreateAnd(address, abi::clusterOffsetMask), *tag = b.CreateLShr(address, abi::clusterTagShift);
    Value *isUntagged = b.CreateIsNull(tag);
    Value *owner = b.CreateSelect(isUntagged, rank, b.CreateSub(tag, b.getInt32(1)));
    Value *moves = b.CreateICmpUGE(address, b.getInt32(placement.ldsBytes));
    if (placement.exposedStart < std::min(placement.exposedEnd, placement.ldsBytes))
      moves = b.CreateOr(moves, b.CreateICmpULT(b.CreateSub(address, b.getInt32(placement.exposedStart)),
                                                b.getInt32(placement.exposedEnd - placement.exposedStart)));
    moves = b.CreateAnd({moves, b.CreateICmpULT(offset, shareBytes), b.CreateICmpULT(owner, blocks)});
    if (!isShared(pointer))
      moves = b.CreateAnd(moves, b.CreateIsNull(b.CreateLShr(b.CreateXor(genericAddress(pointer), window), 32)));
    Value *toShare = b.CreateSub(b.CreateMul(owner, shareBytes), b.CreateAnd(address, ~abi::clusterOffsetMask));
    return b.CreateSelect(moves, b.CreateAdd(toFirstShare, b.CreateSExt(toShare, b.getInt64Ty())), b.getInt64(0));
  }

  Value *blockIndex(unsigned axis) override { return place[axis]; }

  /// An exposed variable's address means the same in every block of the cluster.
  Value *addressOfVariable(uint64_t offset) override {
    if (!placement.isExposed(offset))
      return addressAt(offset);
    return b.CreateIntToPtr(b.CreateOr(ownTag, offset), b.getPtrTy(AMDGPUAS::LOCAL_ADDRESS));
  }

  bool allInLds;
  Value *blocks = nullptr, *rank = nullptr, *ownTag = nullptr, *shareBytes = nullptr;
  Value *window = nullptr, *toFirstShare = nullptr; ///< From the generic address of LDS.
  std::array<Value *, 3> place{};
};

} // namespace

std::unique_ptr<Redirector> redirectCluster(Function &function, const Placement &placement) {
  return std::make_unique<ClusterRedirector>(function, placement);
}

} // namespace ptx2amd::lower
