// The special registers.
#include "LiftBuilder.h"

#include "ptx2amd/Ops/ClusterOps.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

using warp::emit;
using warp::Op;

/// Takes a register's component or number.
using Reader = Value *(*)(LiftBuilder &, unsigned);

/// Cooperative groups keeps 288 bytes there for tiles of several warps.
constexpr unsigned reservedSharedBytes = 288;

template <uint32_t N> Value *constant(LiftBuilder &b, unsigned) { return b.getInt32(N); }
template <Op O> Value *operation(LiftBuilder &b, unsigned) { return emit(b, O); }
template <Op O> Value *lowHalf(LiftBuilder &b, unsigned) { return b.CreateTrunc(emit(b, O), b.getInt32Ty()); }
template <Op O> Value *highHalf(LiftBuilder &b, unsigned) {
  return b.CreateTrunc(b.CreateLShr(emit(b, O), 32), b.getInt32Ty());
}

template <Value *(*Read)(IRBuilderBase &, unsigned)> Value *vector(LiftBuilder &b, unsigned axis) {
  return axis < 3 ? Read(b, axis) : b.getInt32(0);
}

template <uint32_t Bits, bool Invert> Value *laneMask(LiftBuilder &b, unsigned) {
  Value *shifted = b.CreateShl(b.getInt32(Bits), emit(b, Op::Lane));
  return Invert ? b.CreateNot(shifted) : shifted;
}

/// Cooperative groups looks for its grid barrier at the address whose high half is register 1 and low half register 2.
Value *environment(LiftBuilder &b, unsigned number) {
  if (number != 1 && number != 2)
    return b.getInt32(0);
  return b.CreateTrunc(b.CreateLShr(warp::gridWorkspace(b), number == 1 ? 32 : 0), b.getInt32Ty());
}

template <unsigned Offset> Value *reservedShared(LiftBuilder &b, unsigned) {
  constexpr StringLiteral name = "__ptx_reserved_shared";
  GlobalVariable *region = b.module().getNamedGlobal(name);
  if (!region) {
    auto *type = ArrayType::get(b.getInt8Ty(), reservedSharedBytes);
    region = new GlobalVariable(b.module(), type, false, GlobalValue::InternalLinkage, PoisonValue::get(type), name,
                                nullptr, GlobalValue::NotThreadLocal, AMDGPUAS::LOCAL_ADDRESS);
    region->setAlignment(Align(16));
  }
  return b.CreatePtrToInt(b.CreatePtrAdd(region, b.getInt32(Offset)), b.getInt32Ty());
}

/// The group_segment_size of HSA's dispatch packet.
Value *allocatedShared(LiftBuilder &b, unsigned = 0) {
  Value *packet = b.CreateIntrinsic(Intrinsic::amdgcn_dispatch_ptr, {});
  return b.CreateLoad(b.getInt32Ty(), b.CreatePtrAdd(packet, b.getInt32(28)));
}

Value *dynamicShared(LiftBuilder &b, unsigned) {
  Value *allocated = allocatedShared(b);
  return b.CreateSub(allocated, b.CreateIntrinsic(Intrinsic::amdgcn_groupstaticsize, {}));
}

Value *totalShared(LiftBuilder &b, unsigned) {
  unsigned unit = b.sm() >= 30 && b.sm() < 80 ? 256 : 128;
  return b.CreateAnd(b.CreateAdd(allocatedShared(b), b.getInt32(unit - 1)), -unit);
}

const StringMap<Reader> &readers() {
  static const StringMap<Reader> table = {
      {"tid", vector<warp::threadIndex>},
      {"ntid", vector<warp::blockSize>},
      {"ctaid", vector<warp::blockIndex>},
      {"nctaid", vector<warp::gridSize>},
      {"clusterid", vector<cluster::index>},
      {"nclusterid", vector<cluster::count>},
      {"cluster_ctaid", vector<cluster::blockIndex>},
      {"cluster_nctaid", vector<cluster::size>},
      {"cluster_ctarank", [](LiftBuilder &b, unsigned) { return cluster::blockRank(b); }},
      {"cluster_nctarank", [](LiftBuilder &b, unsigned) { return cluster::blocks(b); }},
      {"is_explicit_cluster", operation<Op::ClusterIsExplicit>},
      {"laneid", operation<Op::Lane>},
      {"warpid", [](LiftBuilder &b, unsigned) { return b.CreateLShr(warp::threadRank(b), Log2_32(warp::warpSize)); }},
      {"nwarpid", constant<64>},
      {"smid", operation<Op::UnitId>},
      {"nsmid", operation<Op::UnitLimit>},
      {"gridid",
       [](LiftBuilder &b, unsigned) -> Value * { return b.CreateIntrinsic(Intrinsic::amdgcn_dispatch_id, {}); }},
      {"lanemask_eq", laneMask<1, false>},
      {"lanemask_ge", laneMask<~0u, false>},
      {"lanemask_gt", laneMask<~1u, false>},
      {"lanemask_lt", laneMask<~0u, true>},
      {"lanemask_le", laneMask<~1u, true>},
      {"clock", lowHalf<Op::Clock>},
      {"clock_hi", highHalf<Op::Clock>},
      {"clock64", operation<Op::Clock>},
      {"globaltimer_lo", lowHalf<Op::Nanoseconds>},
      {"globaltimer_hi", highHalf<Op::Nanoseconds>},
      {"globaltimer", operation<Op::Nanoseconds>},
      {"reserved_smem_offset_begin", reservedShared<0>},
      {"reserved_smem_offset_", reservedShared<0>},
      {"reserved_smem_offset_end", reservedShared<reservedSharedBytes>},
      {"reserved_smem_offset_cap", constant<reservedSharedBytes>},
      {"total_smem_size", totalShared},
      {"aggr_smem_size", allocatedShared},
      {"dynamic_smem_size", dynamicShared},
      {"current_graph_exec", constant<0>},
      {"pm", constant<0>},
      {"envreg", environment},
  };
  return table;
}

} // namespace

Value *liftSpecialRegister(const ptx::SpecialRegister &special, unsigned index, LiftBuilder &b) {
  return readers().at(special.name)(b, index);
}

} // namespace ptx2amd::lifting
