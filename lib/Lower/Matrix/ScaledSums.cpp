#include "ScaledSums.h"

#include "Subnormals.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

class Sums {
public:
  /// Starts from all that the results flow into, and drops whatever else may flow into.
  explicit Sums(ArrayRef<const Call *> products) {
    for (const Call *call : products) {
      calls[call->inst] = call;
      reached.insert(call->inst);
    }
    for (unsigned i = 0; i < reached.size(); ++i)
      for (Use &use : reached[i]->uses())
        if (auto *user = cast<Instruction>(use.getUser()); passesOn(use))
          reached.insert(user);
    scaled.insert_range(reached);
    for (SmallVector<Instruction *> pending(reached.getArrayRef()); !pending.empty();) {
      Instruction *inst = pending.pop_back_val();
      if (any_of(inst->operands(), [&](Use &use) { return passesOn(use) && !isScaled(use); }) && scaled.erase(inst))
        for (User *user : inst->users())
          pending.push_back(cast<Instruction>(user));
    }
  }

  bool isScaled(const Value *value) const {
    const auto *constant = dyn_cast<Constant>(value);
    return constant ? constant->isNullValue() || isa<UndefValue>(constant) : scaled.contains(value);
  }

  void scaleDownForOthers() {
    for (Instruction *sum : reached) {
      if (!isScaled(sum) || calls.contains(sum))
        continue;
      SmallMapVector<BasicBlock *, SmallVector<Use *, 2>, 2> others;
      for (Use &use : sum->uses())
        if (!passesOn(use) || !isScaled(use.getUser()))
          others[blockOfUse(use)].push_back(&use);
      for (auto &[block, uses] : others) {
        Instruction *at = block->getTerminator();
        for (Use *use : uses)
          if (auto *user = cast<Instruction>(use->getUser()); !isa<PHINode>(user) && user->comesBefore(at))
            at = user;
        IRBuilder<> b(at);
        Value *single =
            b.CreateFMul(b.CreateBitCast(sum, b.getFloatTy()), ConstantFP::get(b.getFloatTy(), 1 / sumScale));
        Value *plain = b.CreateBitCast(single, sum->getType());
        for (Use *use : uses)
          use->set(plain);
      }
    }
  }

private:
  /// Whether the user's value is, or is added to, this operand.
  bool passesOn(const Use &use) const {
    const User *user = use.getUser();
    if (const Call *call = calls.lookup(user))
      return use.getOperandNo() - call->op.firstArgument(Role::C) < call->op.registers(Role::C);
    if (isa<ExtractValueInst>(user))
      return calls.contains(use.get());
    return (user->getType()->isFloatTy() || user->getType()->isIntegerTy(32)) &&
           (isa<PHINode, BitCastInst>(user) || (isa<SelectInst>(user) && use.getOperandNo() > 0));
  }

  DenseMap<const Value *, const Call *> calls;
  SetVector<Instruction *> reached;
  DenseSet<const Value *> scaled;
};

} // namespace

DenseSet<const Call *> keepSumsScaled(ArrayRef<const Call *> products) {
  Sums sums(products);
  sums.scaleDownForOthers();
  return {from_range, make_filter_range(products, [&](const Call *call) { return sums.isScaled(call->inst); })};
}

} // namespace ptx2amd::matrix
