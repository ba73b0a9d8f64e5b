#include "Signature.h"
#include "ptx2amd/Ops/Pass.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Constants.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

constexpr uint64_t largestByValue = 128;

uint64_t product(const std::array<uint32_t, 3> &sizes) { return uint64_t{sizes[0]} * sizes[1] * sizes[2]; }

Function *create(const ptx::Function &source, FunctionType *type, GlobalValue::LinkageTypes linkage, Module &module) {
  // A device function must not be taken for one of the device library's.
  StringRef prefix = !source.isKernel && source.name.starts_with("__ptx") ? "user." : "";
  Function *function = Function::Create(type, linkage, prefix + source.name, module);
  function->setConvergent();
  function->setDoesNotThrow();
  // An access at address 0 must fault as it does on NVIDIA, not vanish as undefined behaviour.
  function->addFnAttr(Attribute::NullPointerIsValid);
  function->addFnAttr("ptx-sm", std::to_string(source.module->sm));
  function->addFnAttr("uniform-work-group-size", "true");
  return function;
}

/// The kernel's parameters that need an address, being more than loaded in place.
DenseSet<const ptx::Symbol *> addressedParameters(const ptx::Function &kernel) {
  DenseSet<const ptx::Symbol *> addressed;
  for (const ptx::Inst &inst : kernel.body) {
    for (const ptx::Operand &operand : inst.operands) {
      addressed.insert(operand.symbol);
      for (const ptx::Operand &element : operand.elements) {
        const auto *variable = dyn_cast_if_present<ptx::Variable>(element.symbol);
        if (variable && (inst.opcode() != "ld" || element.value >= variable->size ||
                         element.value + uint64_t{inst.type().bytes()} * inst.count("V") > variable->size))
          addressed.insert(variable);
      }
    }
  }
  return addressed;
}

void setLaunchBounds(Function &function, const abi::Kernel &info) {
  if (product(info.requiredBlock) == info.maxThreads)
    requireBlock(function, info.requiredBlock);
  else
    function.addFnAttr("amdgpu-flat-work-group-size", "1," + std::to_string(info.maxThreads));
}

} // namespace

abi::Kernel describeKernel(const ptx::Function &kernel) {
  abi::Kernel info{.name = kernel.name.str()};
  uint64_t end = 0;
  for (const ptx::Variable *param : kernel.signature.params) {
    end = alignTo(end, param->align);
    info.params.push_back({static_cast<uint32_t>(end), static_cast<uint32_t>(param->size)});
    end += param->size;
  }
  info.paramBytes = std::min<uint64_t>(end, UINT32_MAX);
  info.indirectParams = end > abi::maxDirectParamBytes;
  for (uint64_t bound : {product(kernel.maxThreads), product(kernel.requiredThreads)})
    if (bound)
      info.maxThreads = std::min<uint64_t>(info.maxThreads, bound);
  info.requiredBlock = kernel.requiredThreads;
  info.clusters = {kernel.requiredCluster, kernel.maxClusterBlocks, kernel.explicitCluster, kernel.blocksAreClusters};
  info.ptxVersion = kernel.module->version;
  info.sm = kernel.module->sm;
  return info;
}

Function *declareKernel(const ptx::Function &kernel, size_t hidden, Module &module) {
  LLVMContext &context = module.getContext();
  abi::Kernel info = describeKernel(kernel);
  Type *pointer = PointerType::get(context, AMDGPUAS::CONSTANT_ADDRESS);
  ArrayRef<const ptx::Variable *> params = kernel.signature.params;
  SmallVector<Type *> types;
  if (info.indirectParams) {
    types.push_back(pointer);
  } else {
    DenseSet<const ptx::Symbol *> addressed = addressedParameters(kernel);
    for (const ptx::Variable *param : params) {
      bool scalar = param->size == param->align && param->size <= 8 && !addressed.contains(param);
      types.push_back(scalar ? Type::getIntNTy(context, 8 * param->size) : pointer);
    }
    types.append(hidden, Type::getInt64Ty(context));
  }

  Function *function =
      create(kernel, FunctionType::get(Type::getVoidTy(context), types, false), GlobalValue::ExternalLinkage, module);
  function->setCallingConv(CallingConv::AMDGPU_KERNEL);
  function->setVisibility(GlobalValue::ProtectedVisibility);
  setLaunchBounds(*function, info);
  if (info.indirectParams)
    return function;
  for (auto [argument, param] : zip(function->args(), params)) {
    argument.setName(param->name);
    if (argument.getType() != pointer)
      continue;
    argument.addAttr(Attribute::getWithByRefType(context, ArrayType::get(Type::getInt8Ty(context), param->size)));
    argument.addAttr(Attribute::getWithAlignment(context, Align(param->align)));
  }
  return function;
}

void specialise(Function &kernel, abi::Kernel &info, const Blocks &blocks) {
  uint64_t threads = blocks.wholeWarps ? blocks.wholeWarps : product(blocks.shape);
  if (!threads || threads > info.maxThreads || info.requiredBlock[0])
    return;
  info.maxThreads = threads;
  info.requiredBlock = blocks.shape;
  setLaunchBounds(kernel, info);
  // Blocks that wait for each other need the occupancy that a query gave, so one piece of code takes every width.
  if (blocks.wholeWarps && !info.usesAtomics)
    kernel.addFnAttr(rowUnitAttribute, "32");
}

Type *carrierOf(const ptx::Variable &variable, LLVMContext &context) {
  if (variable.type.isPred())
    return Type::getInt1Ty(context);
  if (variable.unsized || variable.size > largestByValue)
    return nullptr;
  if (variable.size <= 8)
    return Type::getIntNTy(context, 8 * PowerOf2Ceil(variable.size));
  unsigned word = variable.size % 8 ? 4 : 8;
  return ArrayType::get(Type::getIntNTy(context, 8 * word), divideCeil(variable.size, word));
}

FunctionType *functionTypeOf(const ptx::Signature &signature, bool mayExit, size_t perThread, LLVMContext &context) {
  Type *pointer = PointerType::get(context, AMDGPUAS::PRIVATE_ADDRESS);
  SmallVector<Type *> results, params;
  for (const ptx::Variable *result : signature.results) {
    if (Type *carrier = carrierOf(*result, context))
      results.push_back(carrier);
    else
      params.push_back(pointer);
  }
  if (mayExit)
    results.push_back(Type::getInt1Ty(context));
  for (const ptx::Variable *param : signature.params) {
    Type *carrier = carrierOf(*param, context);
    params.push_back(carrier ? carrier : pointer);
  }
  params.append(perThread, pointer);
  Type *result = results.empty()       ? Type::getVoidTy(context)
                 : results.size() == 1 ? results[0]
                                       : StructType::get(context, results);
  return FunctionType::get(result, params, false);
}

Function *declareFunction(const ptx::Function &function, bool mayExit, size_t perThread, Module &module) {
  return create(function, functionTypeOf(function.signature, mayExit, perThread, module.getContext()),
                GlobalValue::InternalLinkage, module);
}

} // namespace ptx2amd::lifting
