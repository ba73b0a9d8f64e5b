// In an overflow variant each block has a share of global memory, for what lies past the end of LDS.
#include "Redirect.h"

#include "ptx2amd/Base/ABI/LaunchInfo.h"
#include "ptx2amd/Ops/WarpOps.h"

using namespace llvm;

namespace ptx2amd::lower {
namespace {

class OverflowRedirector final : public Redirector {
public:
  OverflowRedirector(Function &function, const Placement &placement) : Redirector(function, placement) {}

private:
  Value *loadField(size_t offset) { return loadArgument(b, b.getInt64Ty(), offset - sizeof(abi::GlobalShared)); }

  Value *inPiece(unsigned axis) { return b.CreateIntrinsic(blockIndices[axis], {}); }

  Value *start() override {
    auto wide = [&](Value *value) { return b.CreateZExt(value, b.getInt64Ty()); };
    Value *dynamic = b.CreateTrunc(loadField(offsetof(abi::GlobalShared, dynamicBytes)), b.getInt32Ty());
    Value *excess = b.CreateBinaryIntrinsic(
        Intrinsic::usub_sat, b.CreateAdd(dynamic, b.getInt32(placement.dynamicStart)), b.getInt32(placement.ldsBytes));
    share =
        b.CreateAnd(b.CreateAdd(excess, b.getInt32(abi::GlobalShared::alignment - 1)), -abi::GlobalShared::alignment);

    // A piece with several layers has the grid's whole height.
    Value *block = b.CreateMul(wide(inPiece(2)), wide(warp::gridSize(b, 1)));
    block = b.CreateAdd(block, wide(inPiece(1)));
    block = b.CreateMul(block, loadField(offsetof(abi::GlobalShared, gridWidth)));
    block = b.CreateAdd(block, wide(inPiece(0)));
    Value *first = b.CreateAdd(loadField(offsetof(abi::GlobalShared, base)), b.CreateMul(block, wide(share)));
    boundary = genericAddress(addressAt(placement.ldsBytes));
    displacement = b.CreateSub(first, boundary);
    return dynamic;
  }

  /// An address past the block's share stays as it is, so that it cannot reach another block's.
  Value *displacementOf(Value *pointer) override {
    Value *beyond = isShared(pointer)
                        ? b.CreateSub(b.CreatePtrToInt(pointer, b.getInt32Ty()), b.getInt32(placement.ldsBytes))
                        : b.CreateSub(genericAddress(pointer), boundary);
    return b.CreateSelect(b.CreateICmpULT(beyond, b.CreateZExt(share, beyond->getType())), displacement, b.getInt64(0));
  }

  /// The kernel itself adds the piece's start along x. See abi::splitSuffix.
  Value *blockIndex(unsigned axis) override {
    constexpr int64_t globalOffsets = 40; // Among the hidden arguments.
    if (axis == 0)
      return nullptr;
    Value *first = loadArgument(b, b.getInt32Ty(), globalOffsets + int64_t{8} * axis);
    return b.CreateAdd(inPiece(axis), first);
  }

  Value *share = nullptr, *boundary = nullptr, *displacement = nullptr;
};

} // namespace

std::unique_ptr<Redirector> redirectOverflow(Function &function, const Placement &placement) {
  return std::make_unique<OverflowRedirector>(function, placement);
}

} // namespace ptx2amd::lower
