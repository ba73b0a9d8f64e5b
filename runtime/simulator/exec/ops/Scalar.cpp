// Scalar integer instructions. Scalar floating point shares the vector unit's meanings.
#include "IntegerMath.h"
#include "exec/Wave.h"
#include "isa/Decoder.h"

namespace ptx2amd::sim {
namespace {

struct ScalarOperands {
  std::array<ScalarSource, 2> sources;
  Operand result;
};

/// A `bool` parameter is SCC, and so is a `bool` result or a flag.
struct ScalarOp {
  using Function = u64 (*)(const u64 *sources, u32 &scc);

  Function function;
  Instruction::Execute execute; // The function, on ScalarOperands.
  Type result;
  std::array<Type, 3> sources;
  bool readsDestination = false; // As its first source.

  ScalarOp updating() const { return {function, execute, result, sources, true}; }
};

template <auto f, bool testsResult, class R, class... A, size_t... index>
u64 invoke(R (*)(A...), const u64 *sources, u32 &scc, std::index_sequence<index...>) {
  R result = f(A(std::is_same_v<A, bool> ? scc : sources[index])...);
  if constexpr (isFlagged<R>) {
    scc = result.flag;
    return result.value;
  } else {
    if (testsResult || std::is_same_v<R, bool>)
      scc = result != 0;
    return result;
  }
}

template <ScalarOp::Function function> void executeAlu(const Instruction &self, Wave &wave) {
  const auto &[sources, result] = InstructionWith<ScalarOperands>::dataOf(self);
  u64 values[3] = {wave.read(sources[0]), wave.read(sources[1])};
  wave.write(result, function(values, wave.sgprs[sgpr::scc]));
}

template <auto f, bool testsResult, class... A> u64 functionOf(const u64 *sources, u32 &scc) {
  return invoke<f, testsResult>(+f, sources, scc, std::index_sequence_for<A...>());
}

template <auto f, bool testsResult, class R, class... A> constexpr ScalarOp describe(R (*)(A...)) {
  constexpr ScalarOp::Function function = functionOf<f, testsResult, A...>;
  return {function, executeAlu<function>, typeOf<R>(), {typeOf<A>()...}};
}

template <auto f> constexpr ScalarOp plain = describe<f, false>(+f);
/// Sets SCC if the result is not zero.
template <auto f> constexpr ScalarOp tested = describe<f, true>(+f);

template <class T> T extractField(T value, u32 control) {
  unsigned width = std::min<unsigned>(bitField(control, 16, 7), 8 * sizeof(T));
  u64 field = (value >> (control & shiftMask<T>)) & lowBits(width);
  return std::is_signed_v<T> ? signExtend(field, width) : field;
}

template <unsigned shift> Flagged<u32> shiftAndAdd(u32 a, u32 b) {
  u64 sum = (u64(a) << shift) + b;
  return {u32(sum), sum >> 32 != 0};
}

Flagged<i32> addSigned(i32 a, i32 b) { return {i32(u32(a) + b), i64(a) + b != i32(u32(a) + b)}; }
Flagged<i32> subtractSigned(i32 a, i32 b) { return {i32(u32(a) - b), i64(a) - b != i32(u32(a) - b)}; }
template <class T> Flagged<T> lesser(T a, T b) { return {std::min(a, b), a < b}; }
template <class T> Flagged<T> greater(T a, T b) { return {std::max(a, b), a >= b}; }
u32 magnitude(u32 x) { return i32(x) < 0 ? -x : x; }

template <class T> T quadMask(T x) {
  T result = 0;
  for (unsigned quad = 0; quad < 2 * sizeof(T); ++quad)
    result |= T(bitField(x, 4 * quad, 4) != 0) << quad;
  return result;
}

u64 replicateBits(u64 x, unsigned copies) {
  u64 result = 0;
  for (unsigned bit = 0; bit < 64; ++bit)
    result |= bitField(x, bit / copies, 1) << bit;
  return result;
}

/// The instructions that come in a 32-bit and a 64-bit form, without the suffix.
template <class T> OpTable<ScalarOp> bitOps() {
  OpTable<ScalarOp> table;
  table.add({
      {"mov", plain<[](T a) { return a; }>},
      {"cmov", plain<[](T old, T a, bool scc) { return scc ? a : old; }>.updating()},
      {"cselect", plain<[](T a, T b, bool scc) { return scc ? a : b; }>},
      {"not", tested<[](T a) { return ~a; }>},
      {"and", tested<[](T a, T b) { return a & b; }>},
      {"or", tested<[](T a, T b) { return a | b; }>},
      {"xor", tested<[](T a, T b) { return a ^ b; }>},
      {"nand", tested<[](T a, T b) { return ~(a & b); }>},
      {"nor", tested<[](T a, T b) { return ~(a | b); }>},
      {"xnor", tested<[](T a, T b) { return ~(a ^ b); }>},
      {"andn1 and_not0", tested<[](T a, T b) { return ~a & b; }>},
      {"andn2 and_not1", tested<[](T a, T b) { return a & ~b; }>},
      {"orn1 or_not0", tested<[](T a, T b) { return ~a | b; }>},
      {"orn2 or_not1", tested<[](T a, T b) { return a | ~b; }>},
      {"lshl", tested<[](T a, u32 n) { return a << (n & shiftMask<T>); }>},
      {"lshr", tested<[](T a, u32 n) { return (a >> (n & shiftMask<T>)); }>},
      {"bfm", plain<fieldMask<T>>},
      {"brev", plain<reverseBits<T>>},
      {"bcnt0_i32", tested<[](T a) { return std::popcount(~a); }>},
      {"bcnt1_i32", tested<[](T a) { return std::popcount(a); }>},
      {"ff0_i32", plain<[](T a) { return firstBitFromBottom(~a); }>},
      {"ff1_i32 ctz_i32", plain<firstBitFromBottom<T>>},
      {"flbit_i32", plain<firstBitFromTop<T>>},
      {"bitset0", plain<[](T old, u32 n) { return old & ~(T(1) << (n & shiftMask<T>)); }>.updating()},
      {"bitset1", plain<[](T old, u32 n) { return old | T(1) << (n & shiftMask<T>); }>.updating()},
      {"bitcmp0", plain<[](T a, u32 n) { return !hasLane(a, n & shiftMask<T>); }>},
      {"bitcmp1", plain<[](T a, u32 n) { return hasLane(a, n & shiftMask<T>); }>},
      {"quadmask", tested<quadMask<T>>},
      {"wqm", tested<[](T a) { return T(replicateBits(quadMask(a), 4)); }>},
  });
  return table;
}

OpTable<ScalarOp> otherOps() {
  OpTable<ScalarOp> table;
  table.add({
      {"add_u32 add_co_u32", plain<addCarryOut>},
      {"sub_u32 sub_co_u32", plain<subtractBorrowOut>},
      {"addc_u32 add_co_ci_u32", plain<addWithCarry>},
      {"subb_u32 sub_co_ci_u32", plain<subtractWithBorrow>},
      {"add_i32 add_co_i32", plain<addSigned>},
      {"sub_i32 sub_co_i32", plain<subtractSigned>},
      {"add_nc_u64", plain<[](u64 a, u64 b) { return a + b; }>},
      {"sub_nc_u64", plain<[](u64 a, u64 b) { return a - b; }>},
      {"mul_i32", plain<[](u32 a, u32 b) { return a * b; }>},
      {"mul_u64", plain<[](u64 a, u64 b) { return a * b; }>},
      {"mul_hi_u32", plain<multiplyHigh>},
      {"mul_hi_i32", plain<multiplyHighSigned>},
      {"min_i32", plain<lesser<i32>>},
      {"min_u32", plain<lesser<u32>>},
      {"max_i32", plain<greater<i32>>},
      {"max_u32", plain<greater<u32>>},
      {"abs_i32", tested<magnitude>},
      {"absdiff_i32", tested<[](u32 a, u32 b) { return magnitude(a - b); }>},
      {"ashr_i32", tested<[](i32 a, u32 n) { return (a >> (n & 31)); }>},
      {"ashr_i64", tested<[](i64 a, u32 n) { return (a >> (n & 63)); }>},
      {"lshl1_add_u32", plain<shiftAndAdd<1>>},
      {"lshl2_add_u32", plain<shiftAndAdd<2>>},
      {"lshl3_add_u32", plain<shiftAndAdd<3>>},
      {"lshl4_add_u32", plain<shiftAndAdd<4>>},
      {"bfe_u32", tested<extractField<u32>>},
      {"bfe_i32", tested<extractField<i32>>},
      {"bfe_u64", tested<extractField<u64>>},
      {"bfe_i64", tested<extractField<i64>>},
      {"clz_i32_u32", plain<firstBitFromTop<u32>>},
      {"clz_i32_u64", plain<firstBitFromTop<u64>>},
      {"flbit_i32 cls_i32", plain<firstBitUnlikeSign<i32>>},
      {"flbit_i32_i64 cls_i32_i64", plain<firstBitUnlikeSign<i64>>},
      {"bitreplicate_b64_b32", plain<[](u32 a) { return replicateBits(a, 2); }>},
      {"sext_i32_i8", plain<[](u32 a) -> i32 { return i8(a); }>},
      {"sext_i32_i16 movk_i32", plain<[](u32 a) -> i32 { return i16(a); }>},
      {"cmovk_i32", plain<[](i32 old, u32 k, bool scc) { return scc ? i16(k) : old; }>.updating()},
      {"addk_i32 addk_co_i32", plain<[](i32 old, u32 k) { return addSigned(old, i16(k)); }>.updating()},
      {"mulk_i32", plain<[](u32 old, u32 k) { return old * i16(k); }>.updating()},
      {"pack_ll_b32_b16", plain<[](u32 a, u32 b) { return (a & 0xffff) | b << 16; }>},
      {"pack_lh_b32_b16", plain<[](u32 a, u32 b) { return (a & 0xffff) | (b & 0xffff0000); }>},
      {"pack_hl_b32_b16", plain<[](u32 a, u32 b) { return (a >> 16 | b << 16); }>},
      {"pack_hh_b32_b16", plain<[](u32 a, u32 b) { return (a >> 16 | (b & 0xffff0000)); }>},
  });
  return table;
}

InstructionPtr decodeAlu(Decoder &decoder, const ScalarOp &op) {
  Operand result = op.result == Type::Mask ? Operand::scalar(sgpr::discard, Type::U32) : decoder.destination(op.result);
  std::array<ScalarSource, 2> sources;
  for (unsigned i = 0; i < sources.size(); ++i)
    if (i == 0 && op.readsDestination)
      sources[i] = ScalarSource::of(result);
    else if (op.sources[i] != Type::None)
      sources[i] = ScalarSource::of(decoder.source(op.sources[i]));
  return instructionWith(op.execute, ScalarOperands{sources, result}, Effect::Registers);
}

/// s_*_saveexec gives the old EXEC, and s_*_wrexec the new one.
InstructionPtr decodeExecUpdate(Decoder &decoder, const ScalarOp &op, bool givesOld) {
  Operand result = decoder.destination(op.result), source = decoder.source(op.result);
  Operand exec = Operand::scalar(sgpr::exec, op.result);
  exec.count = bitsOf(op.result) / 32;
  return instruction(
      [=, function = op.function](Wave &wave) {
        u64 values[] = {wave.read(source), wave.read(exec)};
        wave.write(exec, function(values, wave.sgprs[sgpr::scc]));
        wave.write(result, givesOld ? values[1] : wave.read(exec));
      },
      Effect::Registers);
}

InstructionPtr decodeCompare(Decoder &decoder, std::string_view name, bool hasShortImmediate) {
  bool isSigned = consumeSuffix(name, "_i32"), wide = consumeSuffix(name, "_u64");
  consumeSuffix(name, "_u32");
  auto predicate = predicateNamed(name);
  if (!predicate)
    return nullptr;
  Operand a = decoder.source(wide ? Type::U64 : Type::U32), b = decoder.source(a.type);
  if (hasShortImmediate)
    b.value = isSigned ? signExtend(b.value, 16) : u16(b.value);
  // Flipping the sign bits turns a signed order into an unsigned one.
  u64 mask = lowBits(bitsOf(a.type)), flip = isSigned ? 1u << 31 : 0;
  return instruction(
      [=, left = ScalarSource::of(a), right = ScalarSource::of(b), predicate = *predicate](Wave &wave) {
        wave.setScc(satisfies((wave.read(left) ^ flip) & mask, (wave.read(right) ^ flip) & mask, predicate));
      },
      Effect::Registers);
}

InstructionPtr decodeRelativeMove(Decoder &decoder, Type type, bool movesSource) {
  Operand result = decoder.destination(type), source = decoder.source(type);
  return instruction([=, limit = decoder.context.scalarRegisters](Wave &wave) {
    Operand to = result, from = source, &moved = movesSource ? from : to;
    u64 reg = u64(moved.reg) + wave.sgprs[sgpr::m0];
    if (reg + moved.count > limit)
      stop(Fault::IllegalInstruction, "M0 selects s%lu, which is beyond the kernel's %u registers", reg, limit);
    moved.reg = reg;
    wave.write(to, wave.read(from));
  });
}

} // namespace

InstructionPtr decodeScalar(Decoder &decoder) {
  static const auto &narrowOps = *new auto(bitOps<u32>()), &wideOps = *new auto(bitOps<u64>()),
                    &others = *new auto(otherOps());
  std::string_view name = decoder.mnemonic;
  if (!consumePrefix(name, "s_"))
    return nullptr;
  if (const ScalarOp *op = others.find(name))
    return decodeAlu(decoder, *op);
  if (bool hasImmediate = consumePrefix(name, "cmpk_"); hasImmediate || consumePrefix(name, "cmp_"))
    return decodeCompare(decoder, name, hasImmediate);

  bool wide = consumeSuffix(name, "_b64");
  if (!wide && !consumeSuffix(name, "_b32"))
    return nullptr;
  if (isOneOf(name, "movrels movreld"))
    return decodeRelativeMove(decoder, wide ? Type::U64 : Type::U32, name == "movrels");
  bool saves = consumeSuffix(name, "_saveexec"), updatesExec = saves || consumeSuffix(name, "_wrexec");
  const ScalarOp *op = (wide ? wideOps : narrowOps).find(name);
  return !op ? nullptr : updatesExec ? decodeExecUpdate(decoder, *op, saves) : decodeAlu(decoder, *op);
}

} // namespace ptx2amd::sim
