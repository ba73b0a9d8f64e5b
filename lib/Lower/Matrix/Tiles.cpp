#include "Tiles.h"

#include "ptx2amd/Ops/Ops.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/KnownBits.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

constexpr unsigned rowsPerWarp = 16, longestPeriodBits = 10;

/// The distance from the tile's start, before the swizzle. It is a sum over the bits of `line` and of `byte`.
Value *offsetOf(IRBuilderBase &b, const CallInst &tile, Value *line, Value *byte) {
  Value *spanBits = b.CreateAdd(tile.getArgOperand(TileSwizzle), b.getInt32(4));
  Value *span = b.CreateLShr(byte, spanBits);
  Value *inAtom = b.CreateAdd(b.CreateShl(b.CreateSub(b.CreateAnd(line, 7), span), spanBits), byte);
  Value *atom = b.CreateAdd(b.CreateMul(b.CreateLShr(line, 3), tile.getArgOperand(TileLineStride)),
                            b.CreateMul(span, tile.getArgOperand(TileSpanStride)));
  return b.CreateAdd(atom, inAtom);
}

Value *swizzled(IRBuilderBase &b, const CallInst &tile, Value *address) {
  Value *mask = b.CreateSub(b.CreateShl(b.getInt32(16), tile.getArgOperand(TileSwizzle)), b.getInt32(16));
  Value *line = b.CreateLShr(b.CreateSub(address, b.CreateShl(tile.getArgOperand(TilePhase), 7)), 3);
  return b.CreateXor(address, b.CreateAnd(line, mask));
}

/// Takes out of the table, and returns, the bits that all its entries have.
uint32_t extractCommonBits(Table &table) {
  uint32_t common = ~0U;
  for (uint32_t entry : table)
    common &= entry;
  for (uint32_t &entry : table)
    entry &= ~common;
  return common;
}

bool haveOneDescriptor(const CallInst &x, const CallInst &y) {
  return std::equal(x.arg_begin(), x.arg_begin() + TileFirst, y.arg_begin());
}

} // namespace

Value *addressInTile(const Op &op, ArrayRef<TileCell> cells, Instruction *at, const Flow &flow, Lanes &lanes,
                     const Target &target) {
  Table lines = lanes.table([&](unsigned lane) { return cells[lane].line; });
  Table bytes = lanes.table([&](unsigned lane) { return cells[lane].byte; });
  unsigned scale = op.transposed ? bitsOf(op.d) / 8 : 1;
  for (auto [entry, cell] : zip(op.transposed ? bytes : lines, cells))
    entry += scale * (op.role == Role::A ? rowsPerWarp * cell.warp
                                         : cast<ConstantInt>(cell.call->getArgOperand(TileFirst))->getZExtValue());
  uint32_t commonLine = extractCommonBits(lines), commonByte = extractCommonBits(bytes);

  WaveBuilder b(at, target);
  Table firstAlike = lanes.table([&](unsigned lane) {
    return find_if(cells, [&](const TileCell &cell) { return haveOneDescriptor(*cell.call, *cells[lane].call); }) -
           cells.begin();
  });
  Value *immediate = nullptr;
  Value *address = lanes.choose(b, firstAlike, [&](uint32_t lane) {
    const CallInst &tile = *cells[lane].call;
    WaveBuilder early(flow.hoist(at, Words(tile.arg_begin() + TileSwizzle, tile.arg_end()), Extent::Warp), target);
    Value *line = lanes.lookUp(early, lines), *byte = lanes.lookUp(early, bytes);
    if (op.role == Role::A) {
      Value *ofWave = early.CreateAnd(tile.getArgOperand(TileFirst), -rowsPerWarp * b.warpsPerWave());
      Value *&outer = op.transposed ? byte : line;
      outer = early.CreateAdd(outer, early.CreateMul(ofWave, b.getInt32(scale)));
    }
    // Whole periods of the swizzle are added after it, where they fit an instruction's offset field.
    Value *common = offsetOf(early, tile, b.getInt32(commonLine), b.getInt32(commonByte));
    Value *periods = early.CreateAnd(common, early.CreateShl(b.getInt32(-128), tile.getArgOperand(TileSwizzle)));
    Value *offset = early.CreateAdd(offsetOf(early, tile, line, byte), early.CreateSub(common, periods));
    Value *start = b.CreatePtrToInt(tile.getArgOperand(TileStart), b.getInt32Ty());
    // Where only whole periods of the start change in a loop, the swizzle is done before it.
    KnownBits low = computeKnownBits(start, tile.getDataLayout()).trunc(longestPeriodBits);
    Value *result = nullptr;
    if (low.isConstant()) {
      Value *phase = b.getInt32(low.getConstant().getZExtValue());
      result = b.CreateAdd(b.CreateSub(start, phase), swizzled(early, tile, early.CreateAdd(offset, phase)));
    } else {
      result = swizzled(b, tile, b.CreateAdd(start, offset));
    }
    if (!immediate)
      immediate = isa<Constant>(periods) ? periods : b.getInt32(0);
    return periods == immediate ? result : b.CreateAdd(result, b.CreateSub(periods, immediate));
  });
  return b.CreatePtrAdd(b.CreateIntToPtr(address, b.getPtrTy(AMDGPUAS::LOCAL_ADDRESS)), immediate);
}

void shareTiles(Function &function) {
  for (BasicBlock &block : function) {
    std::map<Words, Instruction *> loaded;
    for (Instruction &inst : make_early_inc_range(block)) {
      if (ops::opOf(&inst) != ops::Op::MatrixTile) {
        if (inst.mayWriteToMemory() && ops::opOf(&inst) != ops::Op::MatrixProduct)
          loaded.clear();
      } else if (auto [earlier, isNew] = loaded.try_emplace(Words(inst.op_begin(), inst.op_end()), &inst); !isNew) {
        inst.replaceAllUsesWith(earlier->second);
        inst.eraseFromParent();
      }
    }
  }
}

} // namespace ptx2amd::matrix
