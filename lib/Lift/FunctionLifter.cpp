#include "FunctionLifter.h"

#include "Signature.h"
#include "ptx2amd/PTX/Form.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Support/xxhash.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

/// A guarded instruction that lifts to no more than this many is computed for all lanes, and selected.
constexpr size_t speculationLimit = 16;

bool isCheapAndHarmless(const BasicBlock &block) {
  return block.size() <= speculationLimit && all_of(block, [](const Instruction &instruction) {
           const auto *call = dyn_cast<CallBase>(&instruction);
           return isSafeToSpeculativelyExecute(&instruction) && !(call && call->isConvergent());
         });
}

bool sameGuard(const Inst &a, const Inst &b) {
  return a.guard && b.guard && a.guard->index == b.guard->index && a.guard->inverted == b.guard->inverted;
}

MDNode *noUnrollMetadata(LLVMContext &context) {
  MDNode *loop =
      MDNode::getDistinct(context, {nullptr, MDNode::get(context, MDString::get(context, "llvm.loop.unroll.disable"))});
  loop->replaceOperandWith(0, loop);
  return loop;
}

} // namespace

void FunctionLifter::run() {
  slots.resize(source.registers.size() + 1);
  b.SetCurrentDebugLocation(owner.lines.enter(source, code));
  b.SetInsertPoint(newBlock());
  if (source.isKernel)
    receiveKernelParameters();
  else
    receiveParameters();
  receiveThreadState();
  receivePerThreadVariables();
  // The entry block stays apart, for what is added to it later.
  BasicBlock *start = newBlock();
  b.CreateBr(start);
  b.SetInsertPoint(start);

  createBlocks();
  liftBody();
  if (lifted.refusals.empty())
    simplify();
}

void FunctionLifter::createBlocks() {
  auto add = [&](const ptx::Symbol &label) {
    BasicBlock *&block = blocks[cast<ptx::Label>(label.resolved()).position];
    if (!block)
      block = BasicBlock::Create(code.getContext(), label.name.ltrim("$%"), &code);
  };
  for (const Inst &inst : source.body) {
    if (inst.opcode() == "bra")
      add(*inst.operand("target").symbol);
    else if (inst.opcode() == "brx")
      for (const ptx::Symbol *target : cast<ptx::Label>(inst.operand("targets").symbol->resolved()).targets)
        add(*target);
  }
}

BasicBlock *FunctionLifter::blockAt(const ptx::Symbol &label) const {
  return blocks.at(cast<ptx::Label>(label.resolved()).position);
}

void FunctionLifter::liftBody() {
  ArrayRef<size_t> noUnroll = source.noUnroll;
  BasicBlock *lastLabel = nullptr;
  for (size_t position = 0;; ++position) {
    if (BasicBlock *block = blocks.lookup(position)) {
      b.CreateBr(block);
      block->moveAfter(b.GetInsertBlock());
      b.SetInsertPoint(lastLabel = block);
    }
    for (; !noUnroll.empty() && noUnroll.front() <= position; noUnroll.consume_front())
      loopsKeptRolled[lastLabel] = noUnrollMetadata(code.getContext());
    if (position == source.body.size())
      break;
    const Inst &inst = source.body[position];
    startStatement(inst);
    if (inst.guard) {
      position = liftGuarded(position);
    } else {
      liftPlain(inst);
      commit();
    }
  }
  leave(false);
}

uint32_t FunctionLifter::number() const { return xxh3_64bits(source.name); }

void FunctionLifter::startStatement(const Inst &inst) {
  b.SetCurrentDebugLocation(owner.lines.locate(inst));
  if (owner.options.probes.debug)
    emitProbe(b, abi::ProbeKind::Statement, number());
}

void FunctionLifter::liftPlain(const Inst &inst) {
  b.current = &inst;
  const ptx::Form &form = inst.form();
  if (form.support == ptx::Support::Refused) {
    b.refuse(form.reason);
  } else if (Value *result = dispatch(inst, b); result && !result->getType()->isVoidTy()) {
    auto isDestination = [](const ptx::OperandRule &rule) { return rule.role == ptx::OperandRule::Role::Destination; };
    if (const auto *destination = find_if(form.operands, isDestination); destination != form.operands.end())
      b.set(destination->name, result);
  }
}

/// Returns the position of the last instruction lifted: neighbours under one guard share a branch.
size_t FunctionLifter::liftGuarded(size_t position) {
  const Inst &inst = source.body[position];
  Value *guard = read(*inst.guard, ptx::Type::named("pred"));
  if (inst.opcode() == "bra") {
    branch(*inst.operand("target").symbol, guard);
    return position;
  }

  BasicBlock *before = b.GetInsertBlock(), *guarded = newBlock();
  b.SetInsertPoint(guarded);
  liftPlain(inst);
  if (b.GetInsertBlock() == guarded && !owner.options.probes.check && isCheapAndHarmless(*guarded)) {
    before->splice(before->end(), guarded);
    guarded->eraseFromParent();
    b.SetInsertPoint(before);
    commit(guard);
    return position;
  }

  DebugLoc location = b.getCurrentDebugLocation();
  for (;;) {
    bool guardChanges = is_contained(make_first_range(pending), slotOf(inst.guard->index));
    commit();
    size_t next = position + 1;
    if (guardChanges || next == source.body.size() || blocks.contains(next) || !sameGuard(inst, source.body[next]) ||
        source.body[next].opcode() == "bra")
      break;
    startStatement(source.body[next]);
    liftPlain(source.body[position = next]);
  }
  BasicBlock *after = newBlock();
  b.CreateBr(after);
  BranchInst::Create(guarded, after, guard, before)->setDebugLoc(location);
  b.SetInsertPoint(after);
  return position;
}

void FunctionLifter::branch(const ptx::Symbol &label, Value *condition) {
  BasicBlock *target = blockAt(label), *next = newBlock();
  BranchInst *jump = condition ? b.CreateCondBr(condition, target, next) : b.CreateBr(target);
  jump->setMetadata(LLVMContext::MD_loop, loopsKeptRolled.lookup(target));
  b.SetInsertPoint(next);
}

AllocaInst *FunctionLifter::allocate(Type *type, uint64_t align) {
  Align alignment = std::max(Align(align), code.getDataLayout().getABITypeAlign(type));
  return new AllocaInst(type, AMDGPUAS::PRIVATE_ADDRESS, nullptr, alignment, "", code.getEntryBlock().begin());
}

/// Makes SSA values of registers and .param variables.
void FunctionLifter::simplify() {
  EliminateUnreachableBlocks(code);
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return AssumptionAnalysis(); });
  analyses.registerPass([] { return TargetIRAnalysis(); });
  llvm::erase(slots, nullptr);
  PromoteMemToReg(slots, analyses.getResult<DominatorTreeAnalysis>(code));
  if (owner.options.probes.check || owner.options.probes.debug) {
    ProbedVariables &variables = owner.probedVariables[&code];
    for (auto [variable, start] : pointers)
      if (variable->space != Space::Param && variable->space != Space::Reg && !isa<Argument>(start))
        variables.insert({start, variable});
    probeVariables(code, variables);
  }
  SROAPass(SROAOptions::PreserveCFG).run(code, analyses);
}

} // namespace ptx2amd::lifting
