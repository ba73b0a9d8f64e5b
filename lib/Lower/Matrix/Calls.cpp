#include "Products.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

/// The optimiser merges the results of two calls with a phi of structs, which would hide where each register is from.
void splitStructPhis(Value *aggregate) {
  auto found = find_if(aggregate->users(), IsaPred<PHINode>);
  if (found == aggregate->user_end())
    return;
  auto *phi = cast<PHINode>(*found);
  IRBuilder<> after(phi->getParent(), phi->getParent()->getFirstInsertionPt());
  Value *rebuilt = PoisonValue::get(phi->getType());
  for (auto [i, type] : enumerate(cast<StructType>(phi->getType())->elements())) {
    PHINode *field = IRBuilder<>(phi).CreatePHI(type, phi->getNumIncomingValues());
    for (auto [value, from] : zip(phi->incoming_values(), phi->blocks())) {
      int earlier = field->getBasicBlockIndex(from);
      field->addIncoming(earlier >= 0 ? field->getIncomingValue(earlier)
                                      : IRBuilder<>(from->getTerminator()).CreateExtractValue(value, i),
                         from);
    }
    rebuilt = after.CreateInsertValue(rebuilt, field, i);
  }
  phi->replaceAllUsesWith(rebuilt);
  phi->eraseFromParent();
  splitStructPhis(rebuilt);
  for (User *user : make_early_inc_range(rebuilt->users()))
    if (auto *extract = dyn_cast<ExtractValueInst>(user)) {
      extract->replaceAllUsesWith(FindInsertedValue(rebuilt, extract->getIndices()));
      extract->eraseFromParent();
    }
  splitStructPhis(aggregate);
}

struct Byte {
  Value *value;
  unsigned index;
  bool operator==(const Byte &) const = default;
};

/// Follows a byte back through whatever only moves it.
Byte trace(Byte byte) {
  using namespace PatternMatch;
  Value *value = stripCasts(byte.value), *x = nullptr, *y = nullptr;
  unsigned bytes = value->getType()->getPrimitiveSizeInBits() / 8;
  uint64_t number = 0;
  auto from = [&](Value *source, uint64_t index) {
    bool isInside = index < source->getType()->getPrimitiveSizeInBits() / 8;
    return isInside ? trace({source, static_cast<unsigned>(index)}) : Byte{value, byte.index};
  };
  if (value->getType()->isVectorTy() || value->getType()->getPrimitiveSizeInBits() % 8)
    return {value, byte.index};
  if (match(value, m_CombineOr(m_Trunc(m_Value(x)), m_ZExt(m_Value(x)))) ||
      (match(value, m_And(m_Value(x), m_ConstantInt(number))) && byte.index < 8 &&
       (number >> 8 * byte.index & 0xff) == 0xff))
    return from(x, byte.index);
  if (match(value, m_Shr(m_Value(x), m_ConstantInt(number))) && number % 8 == 0)
    return from(x, byte.index + number / 8);
  if (match(value, m_ExtractElt(m_Value(x), m_ConstantInt(number))))
    return from(x, byte.index + number * bytes);
  if (match(value, m_Intrinsic<Intrinsic::amdgcn_perm>(m_Value(x), m_Value(y), m_ConstantInt(number)))) {
    unsigned selector = number >> 8 * byte.index & 0xff;
    return selector < 4 ? from(y, selector) : from(x, selector - 4);
  }
  return {value, byte.index};
}

/// The 32-bit value that these pieces, lowest first, were taken from; or null.
Value *wholeOf(const Words &pieces) {
  Value *whole = trace({pieces[0], 0}).value;
  unsigned each = 4 / pieces.size();
  bool isIntact = each && whole->getType()->getPrimitiveSizeInBits() == 32 && all_of(seq(4U), [&](unsigned index) {
                    return trace({pieces[index / each], index % each}) == Byte{whole, index};
                  });
  return isIntact ? whole : nullptr;
}

/// Triton takes registers apart to carry their elements round a loop. This carries the registers whole.
class PhiJoiner {
public:
  void rejoin(Use &operand) {
    if (!operand->getType()->isIntegerTy(32))
      return;
    if (Value *whole = wholeOf({operand}); whole && whole != stripCasts(operand))
      operand.set(IRBuilder<>(cast<Instruction>(operand.getUser())).CreateBitCast(whole, operand->getType()));
    Value *vector = stripCasts(operand);
    auto *type = dyn_cast<FixedVectorType>(vector->getType());
    if (!type)
      return;
    Words elements;
    for (unsigned i = 0; i < type->getNumElements(); ++i)
      elements.push_back(findScalarElement(vector, i));
    if (arePhis(elements))
      operand.set(wordOf(elements, nullptr));
  }

private:
  static bool arePhis(const Words &elements) {
    return all_of(elements, [&](Value *element) {
      return isa_and_present<PHINode>(element) &&
             cast<PHINode>(element)->getParent() == cast<PHINode>(elements[0])->getParent();
    });
  }

  Value *wordOf(const Words &elements, Instruction *at) {
    if (!arePhis(elements)) {
      IRBuilder<> b(at);
      Value *whole = wholeOf(elements);
      return b.CreateBitCast(whole ? whole : join(b, elements), b.getInt32Ty());
    }
    if (auto found = joined.find(elements); found != joined.end())
      return found->second;
    auto *first = cast<PHINode>(elements[0]);
    PHINode *word = IRBuilder<>(first).CreatePHI(Type::getInt32Ty(first->getContext()), first->getNumIncomingValues());
    joined[elements] = word;
    for (BasicBlock *from : first->blocks()) {
      Words incoming;
      for (Value *element : elements)
        incoming.push_back(cast<PHINode>(element)->getIncomingValueForBlock(from));
      int earlier = word->getBasicBlockIndex(from);
      word->addIncoming(earlier >= 0 ? word->getIncomingValue(earlier) : wordOf(incoming, from->getTerminator()), from);
    }
    return word;
  }

  std::map<Words, PHINode *> joined;
};

Words exposeResults(CallInst &call) {
  SmallVector<User *, 8> users(call.users());
  IRBuilder<> b(call.getNextNode());
  b.SetCurrentDebugLocation(call.getDebugLoc());
  Words results;
  for (unsigned i = 0; i < call.getType()->getStructNumElements(); ++i)
    results.push_back(b.CreateExtractValue(&call, i));
  for (User *user : users) {
    if (auto *extract = dyn_cast<ExtractValueInst>(user)) {
      extract->replaceAllUsesWith(results[extract->getIndices()[0]]);
      extract->eraseFromParent();
      continue;
    }
    Value *rebuilt = PoisonValue::get(call.getType());
    for (auto [i, result] : enumerate(results))
      rebuilt = b.CreateInsertValue(rebuilt, result, i);
    user->replaceUsesOfWith(&call, rebuilt);
  }
  return results;
}

} // namespace

std::deque<Call> collectCalls(Function &function) {
  DenseMap<const Function *, Op> ops;
  for (const Function &callee : *function.getParent())
    if (std::optional<Op> op = opOf(callee))
      ops[&callee] = *op;
  std::deque<Call> calls;
  for (Instruction &inst : instructions(function))
    if (auto *call = dyn_cast<CallInst>(&inst); call && ops.contains(call->getCalledFunction()))
      calls.push_back({call, ops[call->getCalledFunction()], {}});
  for (Call &call : calls)
    splitStructPhis(call.inst);
  for (Call &call : calls)
    call.results = exposeResults(*call.inst);
  PhiJoiner joiner;
  for (Call &call : calls)
    for (Use &operand : call.inst->args())
      joiner.rejoin(operand);
  return calls;
}

std::vector<BasicBlock *> blocksOf(const std::deque<Call> &calls) {
  std::vector<BasicBlock *> blocks;
  for (const Call &call : calls)
    blocks.push_back(call.inst->getParent());
  return blocks;
}

Value *stripCasts(Value *value) {
  while (auto *cast = dyn_cast<BitCastInst>(value))
    value = cast->getOperand(0);
  return value;
}

Instruction *lastOf(const Words &words) {
  return cast<Instruction>(
      *max_element(words, [](Value *x, Value *y) { return cast<Instruction>(x)->comesBefore(cast<Instruction>(y)); }));
}

SmallVector<Use *> usesOf(Value *value, function_ref<bool(const User *)> counts) {
  SmallVector<Use *> uses;
  for (Use &use : value->uses())
    if (isa<BitCastInst>(use.getUser()))
      append_range(uses, usesOf(use.getUser(), counts));
    else if (counts(use.getUser()))
      uses.push_back(&use);
  return uses;
}

Layout inWave(Layout layout, const Target &target) {
  append_range(layout.lanes, digits(Axis::Warp, 0, target.waveSize() / 64));
  return layout;
}

Layout packedInto(const Words &words, Layout layout) {
  if (layout.size() > words.size())
    layout.registers.erase(layout.registers.begin());
  return layout;
}

} // namespace ptx2amd::matrix
