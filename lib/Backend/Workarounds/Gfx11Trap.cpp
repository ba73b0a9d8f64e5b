// On gfx11, LLVM expands llvm.trap into several blocks during instruction selection. The pseudo-instructions of the
// block that follows are then never expanded, so a call there is lost. This gives the trap as assembly.
#include "Hiding.h"
#include "Workarounds.h"
#include "ptx2amd/Backend/Machine.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

using namespace llvm;

namespace ptx2amd::backend::workarounds {
namespace {

void spellOutTraps(Function &function, Machine &machine) {
  if (!StringRef(machine.target.name).starts_with("gfx11"))
    return;
  for (Instruction &trap : make_early_inc_range(instructions(function))) {
    if (intrinsicOf(&trap) != Intrinsic::trap)
      continue;
    IRBuilder<> b(&trap);
    // A wave may pass through the code of a branch that none of its lanes took.
    b.CreateCall(InlineAsm::get(FunctionType::get(b.getVoidTy(), /*isVarArg=*/false),
                                "s_cbranch_execz 2\n\ts_trap 2\n\ts_endpgm", "", /*hasSideEffects=*/true));
    trap.eraseFromParent();
  }
}

} // namespace

const Workaround gfx11Trap{
    .id = "gfx11-trap",
    .cause = "On gfx11, a call in the block after llvm.trap is dropped",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/lit/Backend/gfx11-trap.ll",
    .hooks = {before("amdgpu-codegenprepare", spellOutTraps)},
};

} // namespace ptx2amd::backend::workarounds
