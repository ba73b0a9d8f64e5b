#include "ptx2amd/Ops/WarpOps.h"

#include "Shapes.h"

#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;

namespace ptx2amd::warp {
namespace {

/// Offsets among the hidden kernel arguments of code object versions 5 and 6.
enum HiddenArgument : unsigned { BlockCount = 0, GroupSize = 12, GlobalOffset = 40, MultigridSync = 88 };

constexpr uint64_t maxBlockSize[] = {1024, 1024, 64};
constexpr uint64_t maxGridSize[] = {0x7fffffff, 0xffff, 0xffff};

std::optional<Op> ifWarpOp(std::optional<Op> op) { return op < Op::Dot4 ? op : std::nullopt; }

LoadInst *loadHidden(IRBuilderBase &b, Type *type, unsigned offset) {
  Value *arguments = b.CreateIntrinsic(Intrinsic::amdgcn_implicitarg_ptr, {});
  LoadInst *load = b.CreateLoad(type, b.CreateConstInBoundsGEP1_32(b.getInt8Ty(), arguments, offset));
  load->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(b.getContext(), {}));
  load->setMetadata(LLVMContext::MD_noundef, MDNode::get(b.getContext(), {}));
  return load;
}

Value *withRange(LoadInst *load, uint64_t lowest, uint64_t highest) {
  unsigned bits = load->getType()->getIntegerBitWidth();
  load->setMetadata(LLVMContext::MD_range,
                    MDBuilder(load->getContext()).createRange(APInt(bits, lowest), APInt(bits, highest + 1)));
  return load;
}

Value *readBelow(IRBuilderBase &b, Intrinsic::ID id, uint64_t limit) {
  CallInst *call = b.CreateIntrinsic(id, {});
  call->addRangeRetAttr(ConstantRange(APInt(32, 0), APInt(32, limit)));
  return call;
}

} // namespace

std::optional<Op> opOf(const Function &function) { return ifWarpOp(ops::opOf(function)); }
std::optional<Op> opOf(const Value *value) { return ifWarpOp(ops::opOf(value)); }

ShuffleSource shuffleSource(IRBuilderBase &b, Op mode, Value *lane, Value *offset, Value *bounds) {
  offset = b.CreateAnd(offset, warpSize - 1);
  Value *segment = b.CreateAnd(b.CreateLShr(bounds, 8), warpSize - 1);
  Value *within = b.CreateXor(segment, warpSize - 1);
  Value *first = b.CreateAnd(lane, segment);
  Value *limit = b.CreateOr(first, b.CreateAnd(bounds, within));
  Value *source = mode == Op::ShuffleUp     ? b.CreateNSWSub(lane, offset)
                  : mode == Op::ShuffleDown ? b.CreateNSWAdd(lane, offset)
                  : mode == Op::ShuffleXor  ? b.CreateXor(lane, offset)
                                            : b.CreateOr(first, b.CreateAnd(offset, within));
  Value *inRange = mode == Op::ShuffleUp ? b.CreateICmpSGE(source, limit) : b.CreateICmpSLE(source, limit);
  return {b.CreateSelect(inRange, source, lane), inRange};
}

Value *threadIndex(IRBuilderBase &b, unsigned axis) {
  constexpr Intrinsic::ID ids[] = {Intrinsic::amdgcn_workitem_id_x, Intrinsic::amdgcn_workitem_id_y,
                                   Intrinsic::amdgcn_workitem_id_z};
  return readBelow(b, ids[axis], maxBlockSize[axis]);
}

Value *blockSize(IRBuilderBase &b, unsigned axis) {
  return b.CreateZExt(withRange(loadHidden(b, b.getInt16Ty(), GroupSize + 2 * axis), 1, maxBlockSize[axis]),
                      b.getInt32Ty());
}

Value *blockIndex(IRBuilderBase &b, unsigned axis) {
  constexpr Intrinsic::ID ids[] = {Intrinsic::amdgcn_workgroup_id_x, Intrinsic::amdgcn_workgroup_id_y,
                                   Intrinsic::amdgcn_workgroup_id_z};
  Value *index = readBelow(b, ids[axis], maxGridSize[axis]);
  if (axis != 0)
    return index;
  // A grid that is too wide for HIP is launched in pieces: see abi::splitSuffix.
  Value *firstBlock = withRange(loadHidden(b, b.getInt32Ty(), GlobalOffset), 0, maxGridSize[0] - 1);
  return b.CreateAdd(index, firstBlock, "", /*HasNUW=*/true, /*HasNSW=*/true);
}

Value *gridSize(IRBuilderBase &b, unsigned axis) {
  return withRange(loadHidden(b, b.getInt32Ty(), BlockCount + 4 * axis), 1, maxGridSize[axis]);
}

Value *threadRank(IRBuilderBase &b) { return ops::rankOf(b, threadIndex, blockSize); }

Value *blockThreads(IRBuilderBase &b) { return ops::volumeOf(b, blockSize); }

Value *gridWorkspace(IRBuilderBase &b) {
  // HIP's block for a cooperative launch keeps the single-grid barrier here, and starts it as zeros.
  constexpr unsigned barrierOffset = 32;
  Value *block = loadHidden(b, b.getInt64Ty(), MultigridSync);
  Value *workspace = b.CreateAdd(block, b.getInt64(barrierOffset));
  return b.CreateSelect(b.CreateIsNull(block), block, workspace);
}

bool isBlockWidth(const Value *value) {
  using namespace PatternMatch;
  auto address = m_PtrAdd(m_Intrinsic<Intrinsic::amdgcn_implicitarg_ptr>(), m_SpecificInt(GroupSize));
  return match(value, m_ZExtOrSelf(m_Load(address)));
}

} // namespace ptx2amd::warp
