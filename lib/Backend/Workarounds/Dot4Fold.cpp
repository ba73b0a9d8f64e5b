// The fold of sums of products into v_dot4 mixes up their bytes, and takes wider factors for bytes. It runs only where
// the target has both the signed and the unsigned instruction.
#include "Hiding.h"
#include "Workarounds.h"
#include "ptx2amd/Backend/Machine.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

/// An unsigned byte is 128 more than the signed byte with its top bit flipped.
void makeDotProductSigned(Instruction &dot) {
  IRBuilder<> b(&dot);
  Value *x = dot.getOperand(0), *y = dot.getOperand(1), *bytes = b.getInt32(uint32_t(-4 * 128));
  for (Value *word : {x, y})
    bytes = b.CreateIntrinsic(Intrinsic::amdgcn_sad_u8, {word, b.getInt32(0), bytes});
  Value *start = b.CreateAdd(b.CreateShl(bytes, 7), dot.getOperand(2));
  x = b.CreateXor(x, 0x80808080);
  dot.replaceAllUsesWith(
      b.CreateIntrinsic(Intrinsic::amdgcn_sdot4, {x, b.CreateXor(y, 0x80808080), start, b.getFalse()}));
  dot.eraseFromParent();
}

/// The unsigned instruction is off for all functions. One that needs it, and not the signed one, swaps the two.
void keepOneDotProduct(Function &function, Machine &machine) {
  SmallVector<Instruction *> unsignedDots;
  bool hasSigned = false;
  for (Instruction &inst : instructions(function)) {
    hasSigned |= is_contained({Intrinsic::amdgcn_sdot4, Intrinsic::amdgcn_sudot4}, intrinsicOf(&inst));
    if (intrinsicOf(&inst) == Intrinsic::amdgcn_udot4)
      unsignedDots.push_back(&inst);
  }
  if (hasSigned)
    for (Instruction *dot : unsignedDots)
      makeDotProductSigned(*dot);
  else if (!unsignedDots.empty())
    function.addFnAttr("target-features", backEndFeatures(machine.target) + ",+dot7-insts,-dot1-insts,-dot8-insts");
}

} // namespace

const Workaround dot4Fold{
    .id = "dot4-fold",
    .cause = "The fold into v_dot4 mixes up bytes, and takes wider factors for bytes",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/dot4-fold.ptx gfx942",
    .hooks = {before("pre-isel-intrinsic-lowering", keepOneDotProduct)},
    .dropsFeature = "dot7-insts",
};

} // namespace ptx2amd::backend::workarounds
