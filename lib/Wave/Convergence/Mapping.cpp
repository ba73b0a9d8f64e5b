// Chooses between lock step and the dispatcher for each kernel, and says why.
#include "ptx2amd/Wave/Mapping.h"
#include "ptx2amd/Wave/Passes.h"

#include "JoinBarriers.h"
#include "Obstacles.h"
#include "Sites.h"
#include "Spans.h"
#include "ptx2amd/Support/Names.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace ptx2amd::wave {
namespace {

constexpr StringLiteral dispatcherMapping = "dispatcher";
constexpr StringLiteral copyMapping = "dispatched copy, for other widths";

cl::opt<bool> alwaysDispatch("ptx2amd-always-dispatch",
                             cl::desc("Use the dispatcher for every kernel that has a warp operation or a barrier"));

StringRef reasonFor(Obstacle::Kind kind) {
  switch (kind) {
  case Obstacle::SplitSite:
    return "lanes may have to meet here with members that are on another path";
  case Obstacle::SplitBarrier:
    return "lanes of one wave may come to this barrier by different paths";
  case Obstacle::OverlappingMasks:
    return "the member masks here may overlap without being equal";
  case Obstacle::Spin:
    return "a loop may wait here for a write by another lane of its wave";
  case Obstacle::PairedWarps:
    return "the two warps of a wave may wait for each other at this barrier, which is not for the whole block";
  case Obstacle::BusyExit:
    break;
  }
  return "threads that branch away here have much to do before their exit releases a barrier";
}

std::string describe(const Obstacle &obstacle) {
  std::string text = reasonFor(obstacle.kind).str();
  if (obstacle.branch && obstacle.branch->getDebugLoc() && obstacle.branch->getDebugLoc().getLine())
    text += formatv("; the lanes can part at line {0}", obstacle.branch->getDebugLoc().getLine());
  return text;
}

void remark(const Function &kernel, const DebugLoc &position, const Twine &text) {
  OptimizationRemark remark("ptx2amd", "warp-mapping", position, &kernel.getEntryBlock());
  kernel.getContext().diagnose(remark << ("'" + readableName(kernel.getName()) + "' " + text).str());
}

/// The entry with the kernel's own name takes every block, since any launcher may use it.
Function &variantForRows(Function &kernel, unsigned unit) {
  Function &inRows = *cloneVariant(kernel, "rows" + std::to_string(unit));
  inRows.addFnAttr(rowUnitAttribute, std::to_string(unit));
  if (!isPowerOf2_32(unit))
    requireBlock(inRows, {unit, 1, 1});
  return inRows;
}

void discard(Function &variant, const PassContext &context) {
  context.analyses.clear(variant, variant.getName());
  variant.eraseFromParent();
}

/// A bound that ends in half a wave, such as a warpgroup and a producer warp, is nearly always the block itself.
unsigned likelyUnit(const Function &kernel, unsigned unit) {
  unsigned bound = maxWorkGroupSize(kernel);
  return unit > warp::warpSize && bound % unit == warp::warpSize ? bound : unit;
}

std::string ifInRows(unsigned unit) { return ", if the block's width is a multiple of " + std::to_string(unit); }

/// Blocks whose width is a multiple of `unit`, unless that is 0, get a variant if it has far less to dispatch.
void dispatch(Function &kernel, const PassContext &context, const Obstacle &obstacle, unsigned unit) {
  Function *inRows = unit ? &variantForRows(kernel, unit) : nullptr;
  kernel.addFnAttr(mappingAttribute, dispatcherMapping);
  unsigned share = confineDispatcher(kernel, context);
  std::string condition;
  if (unsigned less = inRows ? confineDispatcher(*inRows, context) : share; 2 * less < share) {
    inRows->addFnAttr(mappingAttribute, dispatcherMapping);
    kernel.addFnAttr(mappingAttribute, copyMapping);
    share = less;
    condition = ifInRows(unit);
  } else if (inRows) {
    discard(*inRows, context);
  }
  remark(kernel, obstacle.where->getDebugLoc(),
         formatv("uses the dispatcher: {0}; {1}% of its code is dispatched{2}", describe(obstacle), share, condition));
}

std::optional<Obstacle> firstLastingObstacle(Function &kernel, const PassContext &context) {
  constexpr unsigned mostJoins = 4;
  for (unsigned joins = 0;; ++joins) {
    std::optional<Obstacle> obstacle = ObstacleAnalysis(kernel, context, rowUnitOf(kernel)).firstObstacle();
    if (!obstacle || obstacle->kind != Obstacle::SplitBarrier || joins == mostJoins || !joinBarriers(kernel, context))
      return obstacle;
  }
}

void choose(Function &kernel, const PassContext &context) {
  if (alwaysDispatch && !sitesOf(kernel).empty())
    return kernel.addFnAttr(mappingAttribute, dispatcherMapping);
  std::string plain = pairsWarps(kernel, context.target) ? "two warps per wave" : "one warp per wave";
  std::optional<Obstacle> obstacle = mayWait(kernel) ? firstLastingObstacle(kernel, context) : std::nullopt;
  if (!obstacle) {
    kernel.addFnAttr(mappingAttribute, plain);
    remark(kernel, {}, "runs in lock step, " + plain);
    return;
  }
  unsigned widest = pairsWarps(kernel, context.target) ? context.target.waveSize() : warp::warpSize;
  if (kernel.hasMetadata("reqd_work_group_size") || rowUnitOf(kernel) >= widest)
    return dispatch(kernel, context, *obstacle, 0);
  if (obstacle->isInEveryBlock(context.target))
    return dispatch(kernel, context, *obstacle, likelyUnit(kernel, widest));
  std::optional<Obstacle> left;
  for (unsigned unit = std::max(warp::warpSize, 2 * rowUnitOf(kernel)); unit <= widest; unit *= 2) {
    left = ObstacleAnalysis(kernel, context, unit).firstObstacle();
    if (left)
      continue;
    unsigned width = likelyUnit(kernel, unit);
    Function *inRows = &variantForRows(kernel, width);
    if (width != unit && ObstacleAnalysis(*inRows, context, rowUnitOf(*inRows)).firstObstacle()) {
      discard(*inRows, context);
      inRows = &variantForRows(kernel, width = unit);
    }
    plain += ifInRows(width);
    inRows->addFnAttr(mappingAttribute, plain);
    kernel.addFnAttr(mappingAttribute, copyMapping);
    confineDispatcher(kernel, context);
    return remark(kernel, obstacle->where->getDebugLoc(),
                  "runs in lock step, " + plain + "; otherwise " + describe(*obstacle));
  }
  dispatch(kernel, context, *left, likelyUnit(kernel, widest));
}

} // namespace

bool pairsWarps(const Function &kernel, const Target &target) {
  return target.waveSize() > warp::warpSize && maxWorkGroupSize(kernel) > warp::warpSize;
}

bool isDispatched(const Function &kernel) {
  return is_contained({dispatcherMapping, copyMapping}, kernel.getFnAttribute(mappingAttribute).getValueAsString());
}

bool dispatchesEverySite() { return alwaysDispatch; }

void chooseMapping(Module &module, const PassContext &context) {
  for (Function *kernel : SmallVector<Function *>(make_pointer_range(kernelsOf(module))))
    choose(*kernel, context);
}

void mergeFallback(Function &kernel, Function &fallback, unsigned unit, function_ref<Value *(IRBuilderBase &)> count) {
  fallback.setCallingConv(CallingConv::C);
  Instruction *first = &*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
  IRBuilder<> b(first);
  if (DISubprogram *scope = kernel.getSubprogram())
    b.SetCurrentDebugLocation(DILocation::get(kernel.getContext(), scope->getLine(), 0, scope));
  Value *isRagged = b.CreateIsNotNull(b.CreateAnd(count(b), unit - 1));
  Instruction *end = SplitBlockAndInsertIfThen(isRagged, first, /*Unreachable=*/true);
  b.SetInsertPoint(end->getParent());
  end->eraseFromParent();
  CallInst *call = b.CreateCall(&fallback, SmallVector<Value *>(make_pointer_range(kernel.args())));
  b.CreateRetVoid();
  InlineFunctionInfo info;
  InlineFunction(*call, info);
  fallback.eraseFromParent();
}

} // namespace ptx2amd::wave
