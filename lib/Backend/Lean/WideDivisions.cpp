// NVIDIA's compiler puts a 32-bit division beside each 64-bit one, and takes it whenever the operands allow. The wide
// one then hardly ever runs, but its 150 instructions are often most of a kernel. Such divisions share one function.
#include "Workarounds/Hiding.h"
#include "ptx2amd/Backend/Passes.h"

#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace ptx2amd::backend {
namespace {

bool dividesByVariable(const Instruction &instruction, unsigned bits) {
  return is_contained({Instruction::UDiv, Instruction::URem}, instruction.getOpcode()) &&
         instruction.getType()->isIntegerTy(bits) && !isa<Constant>(instruction.getOperand(1));
}

bool isBypassed(const Instruction &division) {
  const BasicBlock *test = dividesByVariable(division, 64) ? division.getParent()->getSinglePredecessor() : nullptr;
  return test && any_of(successors(test), [&](const BasicBlock *other) {
           return other != division.getParent() &&
                  any_of(*other, [](const Instruction &narrow) { return dividesByVariable(narrow, 32); });
         });
}

Function *createDivider(Module &module) {
  Type *wide = Type::getInt64Ty(module.getContext());
  Function *divider = Function::Create(FunctionType::get(wide, {wide, wide}, /*isVarArg=*/false),
                                       GlobalValue::InternalLinkage, "__ptx_divide", module);
  for (Attribute::AttrKind kind :
       {Attribute::NoInline, Attribute::NoUnwind, Attribute::NoRecurse, Attribute::WillReturn})
    divider->addFnAttr(kind);
  divider->setDoesNotAccessMemory();
  IRBuilder<> b(BasicBlock::Create(module.getContext(), "", divider));
  b.CreateRet(b.CreateUDiv(divider->getArg(0), divider->getArg(1)));
  return divider;
}

struct Site {
  Instruction *division;
  bool isUniform;
};

void replace(Site site, Function &divider) {
  IRBuilder<> b(site.division);
  Value *x = site.division->getOperand(0), *y = site.division->getOperand(1);
  Value *result = b.CreateCall(&divider, {x, y});
  if (site.isUniform) // A call's result counts as different in each lane.
    result = b.CreateIntrinsic(result->getType(), Intrinsic::amdgcn_readfirstlane, {result});
  if (site.division->getOpcode() == Instruction::URem)
    result = b.CreateSub(x, b.CreateMul(result, y));
  site.division->replaceAllUsesWith(result);
  site.division->eraseFromParent();
}

} // namespace

void shareWideDivisions(Module &module, const PassContext &context) {
  SmallVector<Site> sites;
  for (Function &function : module) {
    auto divisions = to_vector(make_pointer_range(make_filter_range(instructions(function), isBypassed)));
    // A call would cost any other function a frame, and lanes without a thread have no part in one.
    if (divisions.empty() || !isKernel(function) || workarounds::wakesIdleLanes(function))
      continue;
    const UniformityInfo &uniformity = context.analyses.getResult<UniformityInfoAnalysis>(function);
    for (Instruction *division : divisions)
      sites.push_back({division, uniformity.isUniform(division)});
  }
  if (sites.size() < 2)
    return;
  Function *divider = createDivider(module);
  for (Site site : sites)
    replace(site, *divider);
}

} // namespace ptx2amd::backend
