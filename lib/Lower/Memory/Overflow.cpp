// Makes the variants whose shared memory is not all in LDS: overflow variants, and those of a clustered kernel.
// Redirect.cpp rewrites the copies.
#include "ptx2amd/Lower/Overflow.h"

#include "Cluster/Clusters.h"
#include "Redirect.h"
#include "ptx2amd/Base/ABI/LaunchInfo.h"
#include "ptx2amd/Lower/Passes.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/AMDGPUAddrSpace.h>
#include <llvm/Support/OptimizedStructLayout.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace ptx2amd::lower {
namespace {

uint64_t sizeOf(const GlobalVariable *variable) {
  return variable->getDataLayout().getTypeAllocSize(variable->getValueType());
}

Align alignmentOf(const GlobalVariable *variable) { return variable->getPointerAlignment(variable->getDataLayout()); }

/// A routine's body is a placeholder in assembly, which a later pass finds by the function's name.
bool hasCode(const Function &function) {
  return any_of(instructions(function), [](const Instruction &inst) {
    const auto *call = dyn_cast<CallInst>(&inst);
    return !inst.isTerminator() && !(call && call->isInlineAsm());
  });
}

/// What a kernel and its callees do with shared memory.
struct Usage {
  SmallSetVector<Function *, 4> functions; ///< The kernel is first.
  SmallSetVector<GlobalVariable *, 8> variables;
  bool dynamic = false;

  explicit Usage(Function &kernel) {
    functions.insert(&kernel);
    for (size_t next = 0; next < functions.size(); ++next) {
      for (Instruction &inst : instructions(functions[next])) {
        dynamic |= readsAllocatedSize(inst);
        for (Value *operand : inst.operands())
          add(operand);
      }
    }
  }

  void add(Value *value) {
    if (auto *variable = dyn_cast<GlobalVariable>(value); variable && isShared(variable)) {
      variables.insert(variable);
      dynamic |= variable->isDeclaration();
    } else if (auto *callee = dyn_cast<Function>(value); callee && hasCode(*callee)) {
      functions.insert(callee);
    } else if (auto *expression = dyn_cast<ConstantExpr>(value)) {
      for (Value *operand : expression->operands())
        add(operand);
    }
  }

  /// As the back end would lay them out.
  uint64_t staticBytes() const {
    SmallVector<OptimizedStructLayoutField> fields;
    for (const GlobalVariable *variable : variables)
      if (sizeOf(variable))
        fields.emplace_back(variable, sizeOf(variable), alignmentOf(variable));
    return performOptimizedStructLayout(fields).first;
  }
};

/// Small variables come first, so that barriers and counters stay in LDS. Exposed ones follow the other static ones.
Placement place(const Usage &usage, const Target &target) {
  bool isClustered = cluster::isClustered(*usage.functions.front());
  auto isMarked = [&](const GlobalVariable *variable) { return isClustered && variable->hasMetadata(exposedMetadata); };
  // Dynamic arrays all start at one address.
  bool exposesDynamic =
      any_of(usage.variables, [&](auto *variable) { return variable->isDeclaration() && isMarked(variable); });
  auto isExposed = [&](const GlobalVariable *variable) {
    return variable->isDeclaration() ? exposesDynamic : isMarked(variable);
  };
  SmallVector<GlobalVariable *> variables(usage.variables.getArrayRef());
  auto rank = [&](const GlobalVariable *variable) {
    return std::tuple(variable->isDeclaration(), isExposed(variable), sizeOf(variable), variable->getName());
  };
  sort(variables, [&](const GlobalVariable *a, const GlobalVariable *b) { return rank(a) < rank(b); });

  Placement placement;
  placement.ldsBytes = target.ldsBytes;
  placement.dynamicStart = isClustered ? sizeof(abi::ClusterSeat) : 0;
  uint64_t &end = placement.dynamicStart, plainEnd = end;
  for (const GlobalVariable *variable : variables) {
    end = placement.offsets[variable] = alignTo(end, alignmentOf(variable));
    end += sizeOf(variable);
    if (!isExposed(variable))
      plainEnd = variable->isDeclaration() ? plainEnd : end;
    else if (placement.exposedStart == 0)
      placement.exposedStart = placement.offsets[variable];
  }
  if (placement.exposedStart)
    placement.exposedEnd = exposesDynamic ? abi::clusterOffsetMask : end;
  if (isClustered && (exposesDynamic || !usage.dynamic))
    placement.ldsBytes = std::min(placement.ldsBytes, plainEnd);
  return placement;
}

Function *declareCopy(Function &original, StringRef suffix, ValueToValueMapTy &map) {
  SmallVector<Type *> parameters(original.getFunctionType()->params());
  size_t added = cluster::isClustered(original) ? sizeof(abi::ClusterLaunch) : sizeof(abi::GlobalShared);
  if (isKernel(original))
    parameters.append(added / 8, Type::getInt64Ty(original.getContext()));
  Function *copy = Function::Create(FunctionType::get(original.getReturnType(), parameters, /*isVarArg=*/false),
                                    original.getLinkage(), original.getName() + suffix, original.getParent());
  map[&original] = copy;
  for (Argument &argument : original.args())
    map[&argument] = copy->getArg(argument.getArgNo());
  return copy;
}

/// The variables have become numbers. This one takes their place, so that the back end puts nothing else in LDS.
void claimLds(Function &kernel, uint64_t bytes) {
  IRBuilder<> b(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  Type *type = ArrayType::get(b.getInt8Ty(), bytes);
  Value *all = new GlobalVariable(*kernel.getParent(), type, /*isConstant=*/false, GlobalValue::InternalLinkage,
                                  PoisonValue::get(type), "shared.all", nullptr, GlobalValue::NotThreadLocal,
                                  AMDGPUAS::LOCAL_ADDRESS);
  b.CreateCall(Intrinsic::getOrInsertDeclaration(kernel.getParent(), Intrinsic::donothing), {},
               OperandBundleDef("ExplicitUse", all));
}

void addVariant(Function &kernel, const Usage &usage, const Placement &placement, StringRef suffix,
                const PassContext &context) {
  ValueToValueMapTy map;
  SmallVector<Function *> copies;
  for (Function *original : usage.functions)
    copies.push_back(declareCopy(*original, suffix, map));
  for (auto [original, copy] : zip(usage.functions, copies)) {
    SmallVector<ReturnInst *> returns;
    CloneFunctionInto(copy, original, map, CloneFunctionChangeType::GlobalChanges, returns);
    copy->removeFnAttr(Attribute::Memory);
    bool isClustered = cluster::isClustered(kernel);
    if (isClustered) // The device library's functions lack it.
      copy->addFnAttr(kernel.getFnAttribute(cluster::clusteredAttribute));
    (isClustered ? redirectCluster : redirectOverflow)(*copy, placement)
        ->run(context.analyses.getResult<TargetIRAnalysis>(*original));
  }
  Function &variant = *copies.front();
  claimLds(variant, placement.dynamicFits ? placement.dynamicStart : placement.ldsBytes);
  variant.addFnAttr(variantOfAttribute, ptxNameOf(kernel));
  if (!placement.dynamicFits)
    variant.addFnAttr(globalSharedAttribute, std::to_string(placement.dynamicStart));
}

/// The launch adds dynamic memory to LDS where no peer reaches it, unless it may not fit.
void addClusteredVariants(Function &kernel, const Usage &usage, Overflow mode, const PassContext &context) {
  Placement placement = place(usage, context.target);
  bool mayFit = usage.dynamic && placement.dynamicStart < placement.ldsBytes;
  if (!mayFit || mode != Overflow::Deferred)
    addVariant(kernel, usage, placement, mayFit ? ".overflow" : ".clustered", context);
  placement.dynamicFits = true;
  if (mayFit && mode != Overflow::Only)
    addVariant(kernel, usage, placement, ".clustered", context);
}

} // namespace

bool usesDynamicShared(Module &module) {
  return any_of(make_filter_range(module, isKernel), [](Function &kernel) { return Usage(kernel).dynamic; });
}

void addOverflowVariants(Module &module, const PassContext &context) {
  const auto *flag = mdconst::extract_or_null<ConstantInt>(module.getModuleFlag(overflowFlag));
  Overflow mode = flag ? Overflow(flag->getZExtValue()) : Overflow::Deferred;
  SmallVector<Function *> replaced;
  for (Function *kernel : to_vector(make_pointer_range(make_filter_range(module, isKernel)))) {
    Usage usage(*kernel);
    uint64_t bytes = usage.staticBytes();
    if (mode == Overflow::Deferred && bytes > abi::maxSharedBytes)
      continue; // No NVIDIA GPU runs it either. The back end refuses it.
    if (cluster::isClustered(*kernel)) {
      addClusteredVariants(*kernel, usage, mode, context);
      replaced.push_back(kernel);
      continue;
    }
    bool neverFits = bytes > context.target.ldsBytes;
    if (neverFits || (usage.dynamic && mode != Overflow::Deferred))
      addVariant(*kernel, usage, place(usage, context.target), ".overflow", context);
    if (neverFits || (usage.dynamic && mode == Overflow::Only))
      replaced.push_back(kernel);
    else if (!usage.dynamic)
      kernel->addFnAttr(ignoresDynamicSharedAttribute);
  }
  for (Function *kernel : replaced) {
    context.analyses.clear(*kernel, kernel->getName());
    kernel->eraseFromParent();
  }
}

} // namespace ptx2amd::lower
