// On NVIDIA's GPUs every f32, f16 or bf16 NaN that arithmetic makes has all bits set but the sign. AMD's are often
// negative, and keep an operand's payload. Putting that right takes two instructions, so this pass works back from each
// place where a kernel looks at bits or leaves them in global memory, and does it only on the way to those. NaNs that
// are merely moved stay as they are.
#include "FloatPasses.h"
#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Ops/MatrixOps.h"
#include "ptx2amd/Ops/Regions.h"
#include "ptx2amd/Ops/TensorOps.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

#include <map>
#include <set>

using namespace llvm;
using namespace llvm::PatternMatch;
using namespace ptx2amd::floats;

namespace ptx2amd::lower {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN(), infinite = std::numeric_limits<double>::infinity();

double toDouble(APFloat value) {
  bool inexact = false;
  value.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven, &inexact);
  return value.convertToDouble();
}

/// A bound on the magnitude of `x`, which is itself NaN if `x` may be.
double boundOf(Value *x, unsigned depth = 8) {
  if (Value *source = withoutCasts(x); source->getType() == x->getType())
    x = source;
  if (auto *constant = dyn_cast_or_null<ConstantFP>(evaluate(x)))
    return std::abs(toDouble(constant->getValue()));
  auto *inst = dyn_cast<Instruction>(x);
  if (!inst || !depth)
    return unknown;
  if (isSaturated(x))
    return 1;
  auto operand = [&](unsigned i) { return boundOf(inst->getOperand(i), depth - 1); };
  if (isa<UnaryOperator>(inst) || match(x, m_CombineOr(m_FAbs(m_Value()), m_FCanonicalize(m_Value()))))
    return operand(0);
  if (match(x, m_CombineOr(m_Intrinsic<Intrinsic::minimumnum>(), m_Intrinsic<Intrinsic::maximumnum>())))
    return std::isnan(operand(0)) && std::isnan(operand(1)) ? unknown : infinite;

  double bound = unknown;
  if (isa<SIToFPInst, UIToFPInst>(inst)) {
    bound = 0x1p64;
  } else if (bool isFma = match(x, m_Intrinsic<Intrinsic::fma>()); isFma || inst->getOpcode() == Instruction::FMul) {
    if (bound = operand(0); std::isfinite(bound))
      bound = bound * operand(1) + (isFma ? operand(2) : 0);
    bound = std::isfinite(bound) ? bound : unknown;
  } else if (is_contained({Instruction::FAdd, Instruction::FSub}, inst->getOpcode())) {
    if (bound = operand(0); std::isfinite(bound))
      bound += operand(1);
    bound = std::isfinite(bound) ? bound : unknown;
  }
  double largest = toDouble(APFloat::getLargest(x->getType()->getScalarType()->getFltSemantics()));
  return bound > largest / 2 ? infinite : bound;
}

bool isUserCall(const Instruction &inst) {
  const auto *call = dyn_cast<CallInst>(&inst);
  const Function *callee = call ? call->getCalledFunction() : nullptr;
  return callee && !callee->isDeclaration() && !callee->getName().starts_with("__ptx_");
}

bool isShuffle(const Instruction &inst) {
  std::optional<warp::Op> op = warp::opOf(&inst);
  return op && warp::isShuffle(*op);
}

/// The matrix operation that returns this register.
std::optional<matrix::Op> matrixOpOf(const Instruction &inst) {
  const auto *call = isa<ExtractValueInst>(inst) ? dyn_cast<CallInst>(inst.getOperand(0)) : nullptr;
  return call && call->getCalledFunction() ? matrix::opOf(*call->getCalledFunction()) : std::nullopt;
}

bool isArranged(const Instruction &inst) {
  std::optional<matrix::Op> op = matrixOpOf(inst);
  return op && op->kind == matrix::Op::Arrange;
}

bool isLoaded(const Instruction &inst) {
  std::optional<matrix::Op> op = matrixOpOf(inst);
  return op ? op->isLoad() : isa<LoadInst, AtomicRMWInst>(inst);
}

/// The operands whose bits `inst` hands on.
iterator_range<Use *> movedOperands(Instruction &inst) {
  Use *first = inst.op_begin();
  if (isArranged(inst))
    return cast<CallInst>(*first)->args();
  if (isa<PHINode, ShuffleVectorInst, InsertValueInst>(inst))
    return inst.operands();
  if (isa<SelectInst>(inst))
    return drop_begin(inst.operands());
  if (isa<InsertElementInst>(inst))
    return {first, first + 2};
  bool widensToDouble = isa<FPExtInst>(inst) && inst.getType()->getScalarType()->isDoubleTy();
  bool movesFirst = isa<BitCastInst, FreezeInst, ExtractElementInst, ExtractValueInst>(inst) || widensToDouble ||
                    isShuffle(inst) || match(&inst, m_CopySign(m_Value(), m_Value())) ||
                    match(&inst, m_Intrinsic<Intrinsic::arithmetic_fence>());
  return {first, first + movesFirst};
}

/// NVIDIA's f64 NaNs are like AMD's, and keep their sign and payload when they are narrowed.
bool isComputed(Instruction &inst) {
  Type *element = inst.getType()->getScalarType();
  if (!element->isFloatingPointTy() || element->isDoubleTy())
    return false;
  if (isa<FPTruncInst>(inst))
    return isSingle(inst.getOperand(0));
  const auto *call = dyn_cast<CallInst>(&inst);
  return movedOperands(inst).empty() && (call ? !call->isInlineAsm() && !isUserCall(inst) && !call->mayReadFromMemory()
                                              : isa<UnaryOperator, BinaryOperator, CastInst>(inst));
}

/// The type of the NaNs that `inst` can make, or null. A product's registers are integers.
Type *computedType(Instruction &inst) {
  std::optional<matrix::Op> op = matrixOpOf(inst);
  if (!op || op->kind != matrix::Op::Product)
    return isComputed(inst) ? inst.getType() : nullptr;
  if (op->d == matrix::Element::F16)
    return FixedVectorType::get(Type::getHalfTy(inst.getContext()), 2);
  return op->d == matrix::Element::F32 ? Type::getFloatTy(inst.getContext()) : nullptr;
}

/// The arithmetic that a value comes from through any choices, such as a sum's in a loop. One repair then does for all.
/// It is empty if the value may also be something else, other than a constant that is no NaN.
SmallVector<Instruction *> computedOrigins(Instruction &value) {
  constexpr unsigned mostValues = 64;
  SmallSetVector<Value *, 8> values;
  SmallVector<Instruction *> origins;
  SmallVector<Constant *> constants;
  values.insert(&value);
  for (unsigned next = 0; next < values.size(); ++next) {
    auto *inst = dyn_cast<Instruction>(values[next]);
    if (isa<PHINode, SelectInst, BitCastInst, FreezeInst>(values[next]) && values.size() < mostValues &&
        inst->getNumOperands() < mostValues)
      values.insert_range(movedOperands(*inst));
    else if (inst && isArranged(*inst))
      values.insert_range(movedOperands(*inst));
    else if (inst && computedType(*inst) && (origins.empty() || computedType(*origins.front()) == computedType(*inst)))
      origins.push_back(inst);
    else if (Constant *constant = evaluate(values[next]))
      constants.push_back(constant);
    else
      return {};
  }
  auto isKept = [&](Constant *constant) {
    Constant *number = ConstantExpr::getBitCast(constant, computedType(*origins.front()));
    return isa<UndefValue>(number) || number == canonicalNaN(number->getType()) || match(number, m_NonNaN());
  };
  return origins.empty() || all_of(constants, isKept) ? origins : SmallVector<Instruction *>();
}

/// Whether an expansion has seen to it already.
bool isCanonical(Value *x) {
  Value *chosen = nullptr, *tested = nullptr;
  return match(x, m_Select(m_SpecificFCmp(FCmpInst::FCMP_UNO, m_Value(tested), m_Deferred(tested)), m_Value(chosen),
                           m_Value())) &&
         x->getType()->isFPOrFPVectorTy() && chosen == canonicalNaN(x->getType());
}

class Canonicalizer {
public:
  explicit Canonicalizer(Function &function) : function(function) {}

  void run() {
    for (Instruction &inst : instructions(function))
      if (isa<StoreInst>(inst) || (isa<AtomicRMWInst>(inst) && inst.getType()->isFPOrFPVectorTy()))
        unread[Region(inst)].push_back(&inst.getOperandUse(isa<AtomicRMWInst>(inst)));
    readAll([](const Region &region) { return region.mayBeGlobal(); }); // By the host, or a later kernel.
    for (Instruction &inst : instructions(function))
      findLooks(inst);
    follow();
    for (auto [use, type] : found)
      repair(*use, type);
  }

private:
  void findLooks(Instruction &inst) {
    if (isUserCall(inst) || (isa<ReturnInst>(inst) && !isKernel(function))) {
      append_range(pending, make_pointer_range(inst.operands()));
      return readAll([](const Region &) { return true; });
    }
    if (match(&inst, m_CopySign(m_Value(), m_Value())))
      return pending.push_back(&inst.getOperandUse(1));
    if (isa<StoreInst>(inst) || !movedOperands(inst).empty() || warp::syncOf(inst) == warp::Sync::Warp)
      return;
    if (isa<AtomicRMWInst, AtomicCmpXchgInst>(inst) && !inst.getType()->isFPOrFPVectorTy())
      read(inst);
    if (tensor::readsShared(inst))
      readAll([](const Region &region) { return !region.isPrivate(); });
    // printf shows the sign of a NaN, and takes its arguments from local memory.
    if (auto *call = dyn_cast<CallInst>(&inst); call && call->getCalledOperand()->getName().contains("printf"))
      readAll([](const Region &region) { return region.isPrivate(); });
    for (Use &operand : inst.operands())
      if (operand->getType()->isIntOrIntVectorTy() && isa<Instruction>(operand) && !isInnerBits(operand))
        pending.push_back(&operand);
  }

  void readAll(function_ref<bool(const Region &)> isRead) {
    std::erase_if(unread, [&](const auto &stores) {
      bool reads = isRead(stores.first);
      if (reads)
        append_range(pending, stores.second);
      return reads;
    });
  }

  void read(const Instruction &access) {
    if (Region region(access); readRegions.insert(region).second)
      readAll([&](const Region &stored) { return region.mayOverlap(stored); });
  }

  /// An expansion that ends in integer operations hands on the NaNs that went into them.
  void followInnerBits(Instruction &inst, unsigned depth = 5) {
    for (Value *operand : inst.operand_values())
      if (isInnerBits(operand))
        pending.push_back(&cast<Instruction>(operand)->getOperandUse(0));
      else if (isa<BinaryOperator, CastInst, SelectInst, IntrinsicInst>(operand) && depth &&
               operand->getType()->isIntOrIntVectorTy() && !operand->getType()->isIntOrIntVectorTy(1))
        followInnerBits(*cast<Instruction>(operand), depth - 1);
  }

  void follow() {
    while (!pending.empty()) {
      Use *use = pending.pop_back_val();
      Value *value = *use;
      bool wasFloat = value->getType()->isFPOrFPVectorTy();
      while (auto *cast = dyn_cast<BitCastInst>(value))
        wasFloat |= (value = cast->getOperand(0))->getType()->isFPOrFPVectorTy();
      auto *source = dyn_cast<Instruction>(value);
      if (!source || isCanonical(source))
        continue;
      if (SmallVector<Instruction *> origins = computedOrigins(*source); !origins.empty()) {
        // A repair on the way into a phi could take an accumulator out of AMD's layout in every round of a loop.
        bool staysInLayout = isa<PHINode>(use->getUser()) &&
                             any_of(origins, [](Instruction *origin) { return matrixOpOf(*origin).has_value(); });
        if (!staysInLayout &&
            any_of(origins, [](Instruction *origin) { return matrixOpOf(*origin) || std::isnan(boundOf(origin)); }))
          found.insert({use, computedType(*origins.front())});
      } else if (isLoaded(*source)) {
        read(*source);
      } else if (auto moved = movedOperands(*source); !moved.empty()) {
        if (followed.insert(source).second)
          append_range(pending, make_pointer_range(moved));
      } else if (wasFloat && source->getType()->isIntOrIntVectorTy() && followed.insert(source).second) {
        followInnerBits(*source);
      }
    }
  }

  /// At the use, since that is often outside the loop that computes the value.
  static void repair(Use &use, Type *type) {
    auto *phi = dyn_cast<PHINode>(use.getUser());
    BasicBlock *from = phi ? phi->getIncomingBlock(use) : nullptr;
    IRBuilder<> b(phi ? from->getTerminator() : cast<Instruction>(use.getUser()));
    Value *computed = withoutCasts(use);
    if (computed->getType() != type)
      computed = b.CreateBitCast(computed, type);
    // The back end takes a choice between a root and a NaN for the root.
    if (auto root = m_Sqrt(m_Value()); match(computed, m_CombineOr(root, m_FCanonicalize(root))))
      computed = b.CreateArithmeticFence(computed, computed->getType());
    Value *canonical = b.CreateSelect(Builder(b).isNaN(computed), canonicalNaN(computed->getType()), computed);
    canonical = b.CreateBitCast(canonical, use->getType());
    phi ? phi->setIncomingValueForBlock(from, canonical) : use.set(canonical);
  }

  Function &function;
  SmallVector<Use *> pending;
  DenseSet<const Instruction *> followed;
  MapVector<Use *, Type *> found;
  std::map<Region, SmallVector<Use *>> unread; ///< The values that are stored in each region.
  std::set<Region> readRegions;
};

} // namespace

void canonicalizeNaNs(Module &module, const PassContext &) {
  for (Function &function : module)
    if (!function.isDeclaration() && !function.getName().starts_with("__ptx_"))
      Canonicalizer(function).run();
}

} // namespace ptx2amd::lower
