// Exact conversions of packed elements, for the types that a target cannot multiply as they are.
#include "Units.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAMDGPU.h>
#include <llvm/IR/PatternMatch.h>

#include <cmath>

using namespace llvm;

namespace ptx2amd::matrix {
namespace {

Type *halfPair(IRBuilderBase &b) { return FixedVectorType::get(b.getHalfTy(), 2); }

/// A small float in the high byte of a 16-bit field. Its magnitude, moved under f16's exponent, is short by a power of
/// two, which also holds for subnormals.
struct SmallFloat {
  uint32_t sign, magnitude;
  unsigned shift;
  int bias;
};

SmallFloat formatOf(Element element) {
  switch (element) {
  case Element::E4M3:
    return {0x8000, 0x7f00, 1, 7};
  case Element::E3M2:
    return {0x2000, 0x1f00, 0, 3};
  case Element::E2M3:
    return {0x2000, 0x1f00, 1, 1};
  default:
    return {0x2000, 0x1c00, 1, 1};
  }
}

Value *highBytesToHalves(WaveBuilder &b, Value *word, Element element) {
  constexpr uint32_t both = 0x10001;
  if (element == Element::E5M2)
    return b.CreateAnd(word, 0xff00 * both);
  SmallFloat format = formatOf(element);
  Value *magnitude = b.CreateLShr(b.CreateAnd(word, format.magnitude * both), format.shift);
  Value *sign = b.CreateShl(b.CreateAnd(word, format.sign * both), countl_zero(static_cast<uint16_t>(format.sign)));
  Value *bits = b.CreateOr(magnitude, sign);
  // Only the magnitude of all ones, a NaN, carries into the exponent's top bit.
  if (element == Element::E4M3)
    bits = b.CreateOr(bits, b.CreateAnd(b.CreateAdd(magnitude, b.getInt32(0x80 * both)), 0x4000 * both));
  Value *scale = ConstantFP::get(halfPair(b), std::ldexp(1.0, 15 - format.bias));
  return b.CreateBitCast(b.CreateFMul(b.CreateBitCast(bits, halfPair(b)), scale), b.getInt32Ty());
}

Value *lowNibblesToBytes(WaveBuilder &b, Value *word, Element element) {
  Value *nibbles = b.CreateAnd(word, 0x0f0f0f0f);
  if (element == Element::U4)
    return nibbles;
  Value *signs = b.CreateAnd(word, 0x08080808);
  return b.CreateOr(nibbles, b.CreateSub(b.CreateShl(signs, 5), b.CreateShl(signs, 1)));
}

} // namespace

Element widened(Element element) {
  if (element >= Element::E4M3 && element <= Element::E2M1)
    return Element::F16;
  return element == Element::S4 || element == Element::U4 ? Element::S8 : element;
}

Words widen(WaveBuilder &b, ArrayRef<Value *> words, Element element) {
  Words result;
  for (Value *word : words) {
    if (element == Element::TF32) { // NVIDIA ignores the low bits.
      result.push_back(b.CreateAnd(word, 0xffffe000));
    } else if (widened(element) == element) {
      result.push_back(word);
    } else if (isInteger(element)) {
      result.push_back(lowNibblesToBytes(b, word, element));
      result.push_back(lowNibblesToBytes(b, b.CreateLShr(word, 4), element));
    } else {
      result.push_back(highBytesToHalves(b, b.CreateShl(word, 8), element));
      result.push_back(highBytesToHalves(b, word, element));
    }
  }
  return result;
}

// With x = high + low, the terms are high * high, high * low, low * high and low * low. An infinity or a NaN takes part
// in the first alone, because the other factor's low part may be zero.
Words splitTf32(WaveBuilder &b, ArrayRef<Value *> words, Role role) {
  auto pair = [&](Value *first, Value *second) {
    return b.CreateIntrinsic(Intrinsic::amdgcn_perm, {b.CreateBitCast(second, b.getInt32Ty()),
                                                      b.CreateBitCast(first, b.getInt32Ty()), b.getInt32(0x07060302)});
  };
  Words result;
  for (Value *word : widen(b, words, Element::TF32)) {
    // Quieting a NaN sets a bit that bf16 keeps.
    Value *whole = b.CreateUnaryIntrinsic(Intrinsic::canonicalize, b.CreateBitCast(word, b.getFloatTy()));
    Value *finite = b.CreateSelect(b.createIsFPClass(whole, fcFinite), word, b.getInt32(0));
    Value *high = b.CreateBitCast(b.CreateAnd(finite, 0xffff0000), b.getFloatTy());
    Value *low = b.CreateFSub(b.CreateBitCast(finite, b.getFloatTy()), high);
    result.push_back(pair(whole, role == Role::A ? high : low));
    result.push_back(pair(role == Role::A ? low : high, low));
  }
  return result;
}

Words unpackHalves(WaveBuilder &b, const Words &pairs) {
  Words singles;
  for (Value *pair : pairs)
    appendElements(b, b.CreateBitCast(pair, halfPair(b)), singles);
  for (Value *&single : singles)
    single = b.CreateBitCast(b.CreateFPExt(single, b.getFloatTy()), b.getInt32Ty());
  return singles;
}

Words packHalves(WaveBuilder &b, const Words &singles) {
  Words halves, pairs;
  for (Value *single : singles)
    halves.push_back(b.CreateFPTrunc(b.CreateBitCast(single, b.getFloatTy()), b.getHalfTy()));
  for (size_t i = 0; i < halves.size(); i += 2)
    pairs.push_back(b.CreateBitCast(join(b, ArrayRef(halves).slice(i, 2)), b.getInt32Ty()));
  return pairs;
}

// One v_fma_mix widens, adds and rounds. The back end would make an addition of it if it knew the factor.
Words addToHalves(WaveBuilder &b, const Words &pairs, const Words &first, const Words &second) {
  Value *one = hideConstant(b, ConstantFP::get(b.getFloatTy(), 1), Pinned::No);
  Words sums = unpackHalves(b, pairs);
  for (auto [i, sum] : enumerate(sums))
    sum = b.CreateFMA(b.CreateBitCast((i % 2 ? second : first)[i / 2], b.getFloatTy()), one,
                      b.CreateBitCast(sum, b.getFloatTy()));
  return packHalves(b, sums);
}

Words unpackBfloats(WaveBuilder &b, const Words &pairs) {
  Words singles;
  for (Value *pair : pairs) {
    singles.push_back(b.CreateShl(pair, 16));
    singles.push_back(b.CreateAnd(pair, 0xffff0000));
  }
  return singles;
}

Value *hideConstant(IRBuilderBase &b, Constant *constant, Pinned pinned) {
  auto *type = FunctionType::get(constant->getType(), {constant->getType()}, /*isVarArg=*/false);
  CallInst *call = b.CreateCall(InlineAsm::get(type, "", "=s,0", /*hasSideEffects=*/pinned == Pinned::Yes), {constant});
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(Attribute::WillReturn);
  if (pinned == Pinned::Yes)
    call->setConvergent();
  return call;
}

Value *join(IRBuilderBase &b, ArrayRef<Value *> words) {
  using namespace PatternMatch;
  if (words.size() == 1)
    return words[0];
  Type *type = FixedVectorType::get(words[0]->getType(), words.size());
  Value *vector = nullptr;
  if (match(words[0], m_ExtractElt(m_Value(vector), m_Value())) && vector->getType() == type &&
      all_of(enumerate(words), [&](const auto &word) {
        return match(word.value(), m_ExtractElt(m_Specific(vector), m_SpecificInt(word.index())));
      }))
    return vector;
  vector = PoisonValue::get(type);
  for (auto [i, word] : enumerate(words))
    vector = b.CreateInsertElement(vector, word, i);
  return vector;
}

void appendElements(IRBuilderBase &b, Value *vector, Words &words) {
  auto *type = dyn_cast<FixedVectorType>(vector->getType());
  for (uint64_t i = 0; i < (type ? type->getNumElements() : 1); ++i)
    words.push_back(type ? b.CreateExtractElement(vector, i) : vector);
}

} // namespace ptx2amd::matrix
