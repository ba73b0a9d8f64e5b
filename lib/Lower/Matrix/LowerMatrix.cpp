// Lowers the calls of MatrixOps.h. It runs after the other wave passes, so control flow is what the hardware will see.
#include "Async/BatchLoads.h"
#include "Pressure.h"
#include "ReadAhead.h"
#include "Relayout.h"
#include "Saturation.h"
#include "ScaledSums.h"
#include "Sheaves.h"
#include "Sparse.h"
#include "Subnormals.h"
#include "Tiles.h"
#include "Twins.h"
#include "Unseen.h"
#include "ptx2amd/Wave/Mapping.h"

#include "ptx2amd/Lower/Passes.h"
#include "ptx2amd/Ops/WarpOps.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Scalar/ADCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

constexpr StringLiteral agprAttribute = "amdgpu-agpr-alloc";
/// Marks the copy of a kernel for blocks that end in part of a warp. Those lanes are too few to be a whole warp's
/// twins.
constexpr StringLiteral raggedAttribute = "ptx-ragged";

template <typename Pass> void runPass(Function &function, FunctionAnalysisManager &analyses) {
  analyses.invalidate(function, Pass().run(function, analyses));
}

/// Whether a zero that was put in a sparse A may be multiplied by an infinity or a NaN.
bool mayMeetNonFinite(const Op &op, const Unit &unit) { return op.selector && !isSparse(unit) && hasNonFinite(op.b); }

class Lowering {
public:
  Lowering(Function &function, const PassContext &context, RoleSet unseen)
      : function(function), target(context.target), calls(collectCalls(function)),
        flow(function, context.analyses, blocksOf(calls)), lanes(target, flow.loops),
        fullWaves(target.waveSize() == 32 || blocksAreMultiplesOf(function, 64)),
        twinsAllowed(!function.hasFnAttribute(raggedAttribute) && !fullWaves && allowsTwins(function)),
        loads(function, calls, flow, lanes, target, twinsAllowed), crossings(lanes),
        relayout(flow, lanes, loads, crossings, target) {
    for (Call &call : calls)
      call.op.unseen = unseen;
  }

  /// Returns whether a wave with one warp needs twins.
  bool run();

private:
  Route routeOf(const Call &call) const;
  bool scalesOperands(const Call &call) const;
  Product describe(const Call &call);
  std::vector<Product> findProducts();
  Plan plan(const Product &product) const;
  void emit(const Product &product, const Plan &plan);
  Words multiply(WaveBuilder &b, const Op &op, const Plan &plan, const ByRole<Words> &words);
  void emitInWholeWave(const Product &product, const Plan &plan);
  void emitRemainingLoads();

  Function &function;
  const Target &target;
  std::deque<Call> calls;
  Flow flow;
  Lanes lanes;
  bool fullWaves, twinsAllowed;
  Loads loads;
  Crossings crossings;
  Relayout relayout;
  std::map<std::tuple<BasicBlock *, Op, Words>, Words> sparseForms;
  Detours detours;
  /// Results are replaced last, because products and addresses refer to them until then.
  std::vector<std::pair<Value *, Value *>> substitutes;
};

Route Lowering::routeOf(const Call &call) const {
  if (!findUnit(target, call.op, 16))
    return Route::Vector;
  const BasicBlock *block = call.inst->getParent();
  if (target.waveSize() == 32 || flow.isForWarpgroups(block) ||
      ((fullWaves || twinsAllowed) && flow.keepsEveryWave(block)))
    return Route::Together;
  // Whole-wave mode protects the idle lanes of ordinary registers only, and the first MFMAs cannot write those.
  // A sparse product needs a register for its sums, or a detour.
  return target.has(Feature::MfmaF64) && !call.op.selector ? Route::WholeWave : Route::Vector;
}

/// Whether this is a dense product of scaled f16, into sums of f32.
bool Lowering::scalesOperands(const Call &call) const {
  const Op &op = call.op;
  return op.kind == Op::Product && flushesSubnormals(target, op) && op.a != Element::BF16 && !op.selector &&
         op.c == Element::F32 && op.d == Element::F32 && routeOf(call) == Route::Together;
}

Product Lowering::describe(const Call &call) {
  Product product{call.op, routeOf(call)};
  Use *argument = call.inst->arg_begin();
  for (Role role : {Role::A, Role::B, Role::C}) {
    for (unsigned i = 0; i < call.op.registers(role); ++i)
      product.words[role].push_back(stripCasts(*argument++));
    product.layouts[role] = inWave(call.op.layout(role), target);
  }
  if (call.op.selector) {
    Words given(call.inst->arg_begin(), call.inst->arg_begin() + product.words.a.size());
    given.push_back(*argument);
    Words &pairs = sparseForms[{call.inst->getParent(), call.op, given}];
    WaveBuilder b(call.inst, target);
    if (pairs.empty())
      pairs = pairWithMetadata(b, lanes, call.op, ArrayRef(given).drop_back(), given.back());
    product.words.a.clear();
    transform(pairs, std::back_inserter(product.words.a), stripCasts);
    product.op.selector = 0;
  }
  if (product.route == Route::Together)
    product.origins = {loads.originOf(product.words.a[0]), loads.originOf(product.words.b[0]), Origin::Registers};
  product.inWarpgroup = flow.isForWarpgroups(call.inst->getParent());
  product.results = call.results;
  product.front = call.inst;
  product.back = cast<Instruction>(call.results.back());
  return product;
}

/// In the order in which they run.
std::vector<Product> Lowering::findProducts() {
  DenseSet<const Call *> scaled = keepSumsScaled(to_vector(make_pointer_range(
      make_filter_range(std::as_const(calls), [&](const Call &call) { return scalesOperands(call); }))));
  std::vector<Product> all;
  for (const Call &call : calls)
    if (call.op.kind == Op::Product)
      all.emplace_back(describe(call)).scaledSums = scaled.contains(&call);
  findSettled(all, flow);
  for (Product &product : all) // The detour of a large tile would run out of registers.
    product.settled = product.settled && !mayMeetNonFinite(product.op, *findUnit(target, product.op, 16));
  DenseMap<BasicBlock *, std::vector<Product>> byBlock;
  for (Product &product : all)
    byBlock[product.front->getParent()].push_back(std::move(product));
  all.clear();
  for (BasicBlock *block : flow.order) {
    std::vector<Product> &products = byBlock[block];
    fuse(products, target);
    sort(products, [](const Product &x, const Product &y) { return x.front->comesBefore(y.front); });
    append_range(all, products);
  }
  return all;
}

Plan Lowering::plan(const Product &product) const {
  if (product.route == Route::Vector)
    return planVectorUnit(target, product.op);
  bool large = product.op.shape.m >= 32 && product.op.shape.n >= 32 && product.settled;
  const Unit *unit = large ? findUnit(target, product.op, 32) : nullptr;
  Plan plan = planMatrixUnit(target, unit ? *unit : *findUnit(target, product.op, 16), product.op, product.layouts,
                             product.origins);
  plan.scaledSums = product.scaledSums;
  return plan;
}

void Lowering::emit(const Product &product, const Plan &plan) {
  ByRole<Words> words;
  for (Role role : {Role::A, Role::B, Role::C})
    words[role] = relayout.supply(operandOf(product, plan, role), product.front);
  WaveBuilder b(product.front, target);
  Words d;
  if (std::optional<unsigned> digit = pairingDigit(product, plan)) {
    Words pairs = std::exchange(words.c, Words(plan.layouts.c.size(), b.getInt32(0)));
    d = multiply(b, product.op, plan, words);
    d = addToHalves(b, pairs, everyWith(d, *digit, 0), everyWith(d, *digit, 1));
  } else {
    d = multiply(b, product.op, plan, words);
    d = product.op.d == Element::F16 ? unpackHalves(b, packHalves(b, d)) : d;
  }
  relayout.fulfil(b, resultOf(product, plan), d);
}

Words Lowering::multiply(WaveBuilder &b, const Op &op, const Plan &plan, const ByRole<Words> &words) {
  if (!plan.unit)
    return multiplyOnVectorUnit(b, op, plan, words);
  Words d = multiplyOnMatrixUnit(b, op, plan, words, b.getInt32(0), &detours);
  if (!mayMeetNonFinite(op, *plan.unit))
    return d;
  return detours.add(b, anyIsNonFinite(b, words.b, op.b), d, [&] {
    Plan slow = planVectorUnit(target, op);
    ByRole<Words> moved;
    for (Role role : {Role::A, Role::B, Role::C})
      moved[role] = lanes.convert(b, words[role], plan.layouts[role], slow.layouts[role]);
    return lanes.convert(b, multiplyOnVectorUnit(b, op, slow, moved), slow.layouts.c, plan.layouts.c);
  });
}

// MFMA reads and writes all 64 lanes whatever EXEC says. Between set.inactive and strict.wwm all of them are switched
// on, in registers that hold nothing else.
void Lowering::emitInWholeWave(const Product &product, const Plan &plan) {
  WaveBuilder b(product.front, target);
  auto integers = [&](Words words) {
    for (Value *&word : words)
      word = b.CreateBitCast(word, b.getIntNTy(word->getType()->getPrimitiveSizeInBits()));
    return words;
  };
  auto borrow = [&](Value *word) {
    return b.CreateIntrinsic(Intrinsic::amdgcn_set_inactive, word->getType(),
                             {word, PoisonValue::get(word->getType())});
  };
  // The optimiser may know things about the usual lane number that hold for active lanes only.
  Value *zero = b.CreateIntrinsic(Intrinsic::amdgcn_set_inactive, b.getInt32Ty(), {b.getInt32(0), b.getInt32(0)});
  Value *low = b.CreateIntrinsic(Intrinsic::amdgcn_mbcnt_lo, {b.getInt32(~0U), zero});
  Lanes all(target, b.CreateIntrinsic(Intrinsic::amdgcn_mbcnt_hi, {b.getInt32(~0U), low}));

  // C is added afterwards, which spares it the journey. Only f64 promises an order of additions.
  Op op = product.op;
  op.saturate = false;
  bool addsLater = op.c != Element::F64;
  ByRole<Words> words{{}, {}, Words(plan.layouts.c.size(), b.getInt32(0))};
  for (Role role : {Role::A, Role::B, Role::C}) {
    if (role == Role::C && addsLater)
      break;
    Words own = integers(product.words[role]);
    transform(own, own.begin(), borrow);
    words[role] = all.convert(b, own, product.layouts[role], plan.layouts[role]);
  }
  Words d = all.convert(b, multiplyOnMatrixUnit(b, op, plan, words, zero, nullptr), plan.layouts.c, product.layouts.c);
  for (Value *&word : d)
    word = b.CreateIntrinsic(Intrinsic::amdgcn_strict_wwm, word->getType(), word);

  Words c = op.c == Element::F16 ? unpackHalves(b, integers(product.words.c)) : integers(product.words.c);
  for (auto [word, addend] : zip(d, c)) {
    if (isInteger(op.c)) {
      word =
          product.op.saturate ? b.CreateBinaryIntrinsic(Intrinsic::sadd_sat, addend, word) : b.CreateAdd(addend, word);
    } else if (addsLater) {
      Value *sum = b.CreateBitCast(word, b.getFloatTy());
      word = b.CreateBitCast(b.CreateFAdd(b.CreateBitCast(addend, b.getFloatTy()), sum), b.getInt32Ty());
    }
  }
  Words results = op.d == Element::F16 ? packHalves(b, d) : d;
  for (auto [result, value] : zip(product.results, results))
    substitutes.emplace_back(result, value);
}

void Lowering::emitRemainingLoads() {
  for (const Call &call : calls) {
    if (call.op.kind == Op::Product || all_of(call.results, [](Value *result) { return result->use_empty(); }))
      continue;
    Layout layout = packedInto(call.results, layoutOfLoad(call.op, target));
    Words words = *loads.reload(call.results, layout, layout, Extent::Warp);
    for (auto [result, word] : zip(call.results, words))
      substitutes.emplace_back(result, word);
  }
}

bool Lowering::run() {
  std::vector<Product> products = findProducts();
  bool needsTwins =
      !fullWaves && any_of(products, [](const Product &p) { return p.route == Route::Together && !p.inWarpgroup; });
  std::vector<BasicBlock *> full;
  if ((fullWaves || needsTwins) && blocksAreMultiplesOf(function, warp::warpSize))
    full.push_back(&function.getEntryBlock());
  for (const Product &product : products)
    if (product.route == Route::Together)
      full.push_back(product.front->getParent());
  flow.findFullWaves(full);
  std::vector<Plan> plans;
  for (const Product &product : products) {
    plans.push_back(plan(product));
    if (product.route != Route::WholeWave)
      relayout.promise(resultOf(product, plans.back()), product.front);
  }
  for (auto [product, plan] : zip(products, plans)) {
    if (product.route == Route::WholeWave)
      emitInWholeWave(product, plan);
    else
      emit(product, plan);
  }
  // The calls must no longer count as uses of their operands.
  for (const Call &call : calls)
    if (call.op.kind == Op::Product)
      for (Use &argument : call.inst->args())
        argument.set(PoisonValue::get(argument->getType()));
  emitRemainingLoads();
  relayout.finish();
  for (auto [result, value] : substitutes)
    result->replaceAllUsesWith(value);
  for (const Call &call : calls) {
    call.inst->replaceAllUsesWith(PoisonValue::get(call.inst->getType()));
    call.inst->eraseFromParent();
  }
  settleCrossings(function, crossings, flow, lanes, loads);
  detours.branch();

  auto uses = [&](Route route) { return any_of(products, [&](const Product &p) { return p.route == route; }); };
  if (uses(Route::WholeWave))
    function.addFnAttr(agprAttribute, "0");
  if (uses(Route::WholeWave) && !function.hasFnAttribute(raggedAttribute)) {
    function.getContext().diagnose(
        OptimizationRemark("ptx2amd", "MatrixWholeWave", &function)
        << "the two warps of a wave may reach a matrix instruction apart, so each one moves its operands and results");
  }
  return needsTwins;
}

/// The analyses want loops with a preheader and one latch, and no phi that merely renames.
void simplifyFlow(Function &function, FunctionAnalysisManager &analyses) {
  removeUnreachableBlocks(function);
  analyses.invalidate(function, PreservedAnalyses::none());
  runPass<LoopSimplifyPass>(function, analyses);
  for (BasicBlock &block : function)
    if (block.getSinglePredecessor())
      FoldSingleEntryPHINodes(&block);
  analyses.invalidate(function, PreservedAnalyses::none());
}

bool joinWarps(Function &function, const PassContext &context) {
  if (context.target.waveSize() == 32 || !allowsTwins(function))
    return false;
  std::deque<Call> calls = collectCalls(function);
  std::vector<const Call *> products;
  for (const Call &call : calls)
    if (call.op.kind == Op::Product && findUnit(context.target, call.op, 16))
      products.push_back(&call);
  return addTwinsAtBranches(function, products, Flow(function, context.analyses, blocksOf(calls)), context.target);
}

/// Returns whether twins enter any branch.
bool joinWarpsAtEveryDepth(Function &function, const PassContext &context) {
  constexpr unsigned nestingLimit = 12; // A loop counts twice.
  unsigned depth = 0;
  for (; depth < nestingLimit && joinWarps(function, context); ++depth)
    simplifyFlow(function, context.analyses);
  context.analyses.invalidate(function, PreservedAnalyses::none());
  return depth > 0;
}

void mergeRaggedCopy(Function &kernel, Function &copy, const PassContext &context, RoleSet unseen) {
  copy.addFnAttr(raggedAttribute);
  Lowering(copy, context, unseen).run();
  if (copy.hasFnAttribute(agprAttribute))
    kernel.addFnAttr(copy.getFnAttribute(agprAttribute));
  context.analyses.clear(copy, copy.getName());
  wave::mergeFallback(kernel, copy, warp::warpSize, warp::blockThreads);
}

void lowerFunction(Function &function, const PassContext &context) {
  simplifyFlow(function, context.analyses);
  shareTiles(function);
  RoleSet unseen = chooseLayouts(function, context);
  if (context.optLevel >= 2 && !wave::isDispatched(function) && putOffSaturation(function, context.analyses))
    simplifyFlow(function, context.analyses);
  bool mayBeRagged = wave::pairsWarps(function, context.target) && !blocksAreMultiplesOf(function, warp::warpSize);
  Function *copy = mayBeRagged ? cloneVariant(function, "ragged") : nullptr;
  bool readsTiles =
      any_of(instructions(function), [](Instruction &inst) { return ops::opOf(&inst) == ops::Op::MatrixTile; });
  bool joined = joinWarpsAtEveryDepth(function, context);
  bool needsTwins = Lowering(function, context, unseen).run();
  if (copy && joined)
    mergeRaggedCopy(function, *copy, context, unseen);
  else if (copy)
    copy->eraseFromParent();
  if (needsTwins)
    addTwinsAtEntry(function, context.target);
  context.analyses.invalidate(function, PreservedAnalyses::none());
  runPass<ADCEPass>(function, context.analyses);
  runPass<EarlyCSEPass>(function, context.analyses);
  if (context.optLevel >= 2) {
    lower::batchLoads(function, context.analyses.getResult<LoopAnalysis>(function));
    relievePressure(function, context);
    runPass<ADCEPass>(function, context.analyses);
    if (readsTiles && context.target.waveSize() == 64)
      for_each(function, readAhead);
  }
}

SmallSetVector<Function *, 8> callersIn(Module &module) {
  SmallSetVector<Function *, 8> callers;
  for (Function &callee : module)
    if (opOf(callee))
      for (User *user : callee.users())
        callers.insert(cast<CallInst>(user)->getFunction());
  return callers;
}

} // namespace
} // namespace ptx2amd::matrix

namespace ptx2amd::lower {

/// The SLP vectoriser would pair accumulators up for packed arithmetic, and so hide them. It heeds this attribute.
void keepFragmentsScalar(Module &module, const PassContext &) {
  for (Function *function : matrix::callersIn(module))
    function->addFnAttr(Attribute::NoImplicitFloat);
}

void lowerMatrices(Module &module, const PassContext &context) {
  for (Function *function : matrix::callersIn(module))
    matrix::lowerFunction(*function, context);
  for (Function &function : module)
    function.removeFnAttr(Attribute::NoImplicitFloat);
}

} // namespace ptx2amd::lower
