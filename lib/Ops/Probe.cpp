#include "ptx2amd/Ops/Probe.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>

using namespace llvm;

namespace ptx2amd::ops {
namespace {

using abi::ProbeKind;

/// A flat pointer, a word or a vector of words.
Value *inRegisters(IRBuilderBase &b, Value *value) {
  if (value->getType()->isPointerTy())
    return b.CreateAddrSpaceCast(value, b.getPtrTy());
  unsigned bits = value->getType()->getPrimitiveSizeInBits();
  if (bits <= 32)
    return b.CreateZExt(b.CreateBitCast(value, b.getIntNTy(bits)), b.getInt32Ty());
  return b.CreateBitCast(value, FixedVectorType::get(b.getInt32Ty(), bits / 32));
}

} // namespace

void emitProbe(IRBuilderBase &b, ProbeKind kind, ArrayRef<uint64_t> numbers, ArrayRef<Value *> values, StringRef name) {
  std::string text = PTX2AMD_PROBE_START;
  raw_string_ostream out(text);
  out << abi::probeKindNames[static_cast<unsigned>(kind)];
  for (uint64_t number : numbers)
    out << ' ' << number;
  SmallVector<Value *> operands;
  SmallVector<Type *> types;
  for (Value *value : values) {
    out << " $" << operands.size();
    types.push_back(operands.emplace_back(inRegisters(b, value))->getType());
  }
  out << " =" << join(split(name, '$'), "$$") << PTX2AMD_PROBE_END;

  auto *code = InlineAsm::get(FunctionType::get(b.getVoidTy(), types, false), text,
                              join(SmallVector<StringRef>(values.size(), "v"), ","), /*hasSideEffects=*/true);
  CallInst *call = b.CreateCall(code, operands);
  call->setDoesNotThrow();
  call->setCannotMerge();
  // The debugger shows memory, so no access may cross the start of a statement.
  if (kind != ProbeKind::Statement)
    call->setOnlyAccessesInaccessibleMemory();
}

} // namespace ptx2amd::ops
