// Turns the text of a vector ALU instruction, in any of its encodings, into steps.
#include "VectorStep.h"
#include "isa/Decoder.h"

#include <algorithm>

namespace ptx2amd::sim {
namespace {

using Rest = VectorStep::Rest;

const VectorOp *findOp(std::string_view name) {
  static const VectorTable &table = *[] {
    auto *all = new VectorTable;
    for (auto add : {addIntegerOps, addBitOps, addFloatOps, addConversions, addComparisons, addDotProducts})
      add(*all);
    return all;
  }();
  return table.find(name);
}

/// What a mnemonic says beside the operation.
struct Form {
  std::string name;
  bool isShort = false; // The operation has a 32-bit encoding.
  bool sdwa = false, packed = false, scalar = false, writesExec = false;
};

Form formOf(std::string_view name) {
  Form form;
  bool isDpp = consumeSuffix(name, "_dpp");
  form.sdwa = consumeSuffix(name, "_sdwa");
  form.isShort = consumeSuffix(name, "_e32") || consumeSuffix(name, "_e64") || isDpp || form.sdwa;
  if (consumePrefix(name, "v_s_") || consumePrefix(name, "s_")) {
    form.scalar = true;
    if (!contains(name, "_f16") && !contains(name, "_f32"))
      return {};
  } else if (!consumePrefix(name, "v_dual_") && !consumePrefix(name, "v_")) {
    return {};
  }
  form.packed = consumePrefix(name, "pk_");
  form.writesExec = consumePrefix(name, "cmpx_");
  form.name = (form.writesExec ? "cmp_" : "") + std::string(name);
  return form;
}

bool isPair(Type type) { return type == Type::HalfPair || type == Type::BFloatPair || type == Type::ShortPair; }
bool isInteger(Type type) { return type == Type::U16 || type == Type::U32 || type == Type::U64 || type == Type::I64; }

class StepBuilder {
public:
  StepBuilder(Decoder &decoder, const Form &form, const VectorOp &op) : decoder(decoder), form(form) {
    step.op = op;
    step.isScalar = form.scalar;
    step.writesExec = form.writesExec;
    while (step.sourceCount < maxSources && op.sources[step.sourceCount] != Type::None)
      ++step.sourceCount;
  }

  VectorStep buildPlain() {
    bool isMixed = contains(form.name, "_mix");
    BitList select = decoder.bitList("op_sel");
    if (isMixed)
      chooseMixedTypes();
    takeOperands();
    if (form.sdwa)
      selectSubwords();
    else if (isPair(step.sources[0].type) && bitsOf(step.result.type) == 32)
      selectPairs(select);
    else
      selectHalves(select, isMixed);
    step.dpp = Dpp::decode(decoder);
    takeOutputModifiers();
    return finish(step);
  }

  std::array<VectorStep, 2> buildPacked() {
    takeOperands();
    takeOutputModifiers();
    BitList select[] = {decoder.bitList("op_sel"), decoder.bitList("op_sel_hi", ~0u)};
    BitList negate[] = {decoder.bitList("neg_lo"), decoder.bitList("neg_hi")};
    step.dpp = Dpp::decode(decoder);
    std::array<VectorStep, 2> halves{step, step};
    for (unsigned half = 0; half < 2; ++half) {
      VectorStep &part = halves[half];
      narrowToPart(part.result, half);
      part.rest = Rest::Keep;
      for (unsigned i = 0; i < textSources; ++i) {
        narrowToPart(part.sources[i], select[half][i]);
        part.sources[i].neg = negate[half][i];
      }
      // v_pk_mov_b32 takes one half from each source, and has no use for op_sel_hi.
      if (form.name == "mov_b32") {
        part.sources[0] = step.sources[half];
        narrowToPart(part.sources[0], select[0][half]);
      }
      part = finish(part);
    }
    return halves;
  }

private:
  Operand maskRegister(u16 reg) const {
    Operand operand = Operand::scalar(reg, Type::Mask);
    operand.count = decoder.context.waveSize / 32;
    return operand;
  }

  void takeOperands() {
    const VectorOp &op = step.op;
    auto isInText = [](Type type) { return type != Type::None && type != Type::LaneId && type != Type::Immediate; };
    unsigned wanted = std::ranges::count_if(op.sources, isInText);
    if (op.result != Type::Mask)
      step.result = decoder.parse(op.result, /*isDestination=*/true);
    if (op.result == Type::Mask && decoder.operandsLeft() == wanted)
      step.flags = Operand::scalar(form.scalar ? sgpr::scc : sgpr::discard, Type::Mask);
    else if (op.result == Type::Mask || op.has(VectorOp::WritesFlag))
      step.flags = decoder.destination(Type::Mask);

    textSources = decoder.operandsLeft();
    if (textSources > maxSources)
      unsupported("operands of", decoder.mnemonic);
    for (unsigned i = 0; i < std::max(step.sourceCount, textSources); ++i) {
      Type type = i < step.sourceCount ? op.sources[i] : op.sources[0];
      Operand &source = step.sources[i];
      if (type == Type::Immediate || type == Type::LaneId)
        source = Operand::constant(type == Type::Immediate ? op.immediate(decoder) : 0, type);
      else if (i < textSources)
        source = decoder.parse(type);
      else if (type == Type::Mask)
        source = maskRegister(sgpr::vcc);
      else if (!op.has(VectorOp::Accumulates))
        unsupported("operands of", decoder.mnemonic);
      if (type == Type::Mask && source.isVector())
        unsupported("vector register as a mask in", decoder.mnemonic);
      if (isInteger(type) && (source.neg || source.abs))
        unsupported("integer operand with neg or abs in", decoder.mnemonic);
    }
  }

  void chooseMixedTypes() {
    BitList isHalf = decoder.bitList("op_sel_hi");
    for (unsigned i = 0; i < step.sourceCount; ++i)
      step.op.sources[i] = isHalf[i] ? Type::F16AsF32 : Type::F32;
  }

  static void narrowToPart(Operand &operand, bool high) {
    if (bitsOf(operand.type) == 16) {
      operand.width = 16;
      operand.shift = 16 * high;
    } else if (operand.isConstant()) {
      operand.value >>= 32 * high;
    } else {
      operand.reg += high;
      operand.count = 1;
    }
  }

  void selectHalves(BitList select, bool isMixed) {
    for (unsigned i = 0; i < textSources; ++i) {
      Operand &source = step.sources[i];
      if (bitsOf(source.type) == 16)
        narrowToPart(source, source.shift || select[i] || form.name == "cvt_hi_f32_f16");
      else if (select[i] && !isMixed)
        unsupported("op_sel on a 32-bit operand of", decoder.mnemonic);
    }
    if (unsigned byte = decoder.number("byte_sel").value_or(0)) {
      step.sources[0].shift = 8 * byte;
      step.sources[0].width = 8;
    }
    if (!step.result.isVector() || bitsOf(step.result.type) != 16)
      return;
    bool selected = select.size > textSources && select[select.size - 1];
    narrowToPart(step.result, step.result.shift || selected || contains(form.name, "_mixhi"));
    bool zeroes = decoder.arch.generation < 10 && form.isShort && !step.op.has(VectorOp::KeepsOtherHalf);
    step.rest = zeroes || (step.op.has(VectorOp::ZeroesOtherHalf) && !selected) ? Rest::Zero : Rest::Keep;
  }

  void selectPairs(BitList low) {
    BitList high = decoder.bitList("op_sel_hi", ~0u), negateLow = decoder.bitList("neg_lo"),
            negateHigh = decoder.bitList("neg_hi");
    for (unsigned i = 0; i < 2; ++i) {
      step.sources[i].lowShift = 16 * low[i];
      step.sources[i].highShift = 16 * high[i];
      step.sources[i].pairFlips = u32(negateLow[i]) << 15 | u32(negateHigh[i]) << 31;
    }
    step.sources[2].neg |= negateLow[2];
  }

  void selectSubword(Operand &operand, std::string_view modifier) {
    std::string_view part = decoder.text(modifier).value_or("DWORD");
    if (part == "DWORD")
      return;
    operand.width = part.starts_with("BYTE") ? 8 : 16;
    operand.shift = operand.width * (part.back() - '0');
  }

  void selectSubwords() {
    selectSubword(step.sources[0], "src0_sel");
    selectSubword(step.sources[1], "src1_sel");
    selectSubword(step.result, "dst_sel");
    std::string_view unused = decoder.text("dst_unused").value_or("");
    step.rest = unused == "UNUSED_PRESERVE" ? Rest::Keep : unused == "UNUSED_SEXT" ? Rest::SignExtend : Rest::Zero;
  }

  void takeOutputModifiers() {
    bool clamps = decoder.flag("clamp");
    if (clamps && step.op.saturatingLoop)
      step.op.loop = step.op.saturatingLoop;
    else if (clamps && (isInteger(step.op.result) || step.op.result == Type::Mask))
      unsupported("clamp on", decoder.mnemonic);
    else
      step.clamps = clamps;
    float scale = float(decoder.number("mul").value_or(1)) / float(decoder.number("div").value_or(1));
    // Hardware ignores the output scale in IEEE mode.
    step.scale = decoder.context.ieeeMode ? 1 : scale;
  }

  VectorStep finish(VectorStep part) {
    if (part.op.has(VectorOp::Accumulates) && textSources < part.sourceCount) {
      Operand &accumulator = part.sources[textSources];
      accumulator = part.result;
      accumulator.type = part.op.sources[textSources];
    }
    for (const VectorSource &source : std::span(part.sources).first(part.sourceCount)) {
      if (source.isVector() && source.count * 32u < bitsOf(source.type))
        unsupported("operand sizes of", decoder.mnemonic);
      decoder.use(source);
    }
    decoder.use(part.result);
    part.derive(decoder.context.waveSize);
    return part;
  }

  Decoder &decoder;
  const Form &form;
  VectorStep step;
  unsigned textSources = 0;
};

InstructionPtr makePair(const VectorStep &first, const VectorStep &second) {
  InstructionPtr result = instructionOf(first, second);
  result->unit = Unit::Vector;
  return result;
}

InstructionPtr makeSingle(const VectorStep &step, std::string_view name) {
  unsigned which = name == "movrels_b32" ? 1 : name == "movreld_b32" ? 8 : name == "movrelsd_b32" ? 9 : 0;
  return which ? relativeInstructionOf(step, which) : instructionOf(step);
}

VectorOp withTypeReplaced(VectorOp op, Type old, Type type) {
  std::ranges::replace(op.sources, old, type);
  op.result = op.result == old ? type : op.result;
  return op;
}

} // namespace

VectorOp VectorOp::with(unsigned more) const {
  VectorOp op = *this;
  op.traits |= more;
  return op;
}

VectorOp VectorOp::taking(u32 (*source)(Decoder &)) const {
  VectorOp op = *this;
  op.immediate = source;
  return op;
}

VectorOp VectorOp::saturating(const VectorOp &other) const {
  VectorOp op = *this;
  op.saturatingLoop = other.loop;
  return op;
}

VectorOp VectorOp::onHalves() const { return withTypeReplaced(*this, Type::F64, Type::F16); }
VectorOp VectorOp::onHalvesAsFloats() const { return withTypeReplaced(*this, Type::F32, Type::F16AsF32); }

InstructionPtr decodeVector(Decoder &decoder) {
  Form form = formOf(decoder.mnemonic);
  const VectorOp *op = findOp(form.name);
  if (!op)
    return nullptr;
  StepBuilder builder(decoder, form, *op);
  if (form.packed) {
    auto [low, high] = builder.buildPacked();
    return makePair(low, high);
  }
  InstructionPtr result = makeSingle(builder.buildPlain(), form.name);
  result->unit = decoder.mnemonic.starts_with("s_") ? Unit::Scalar : Unit::Vector;
  return result;
}

InstructionPtr decodeDual(Decoder &first, Decoder &second) {
  auto build = [](Decoder &decoder) {
    Form form = formOf(decoder.mnemonic);
    const VectorOp *op = findOp(form.name);
    if (!op)
      unsupported("instruction", decoder.mnemonic);
    return StepBuilder(decoder, form, *op).buildPlain();
  };
  return makePair(build(first), build(second));
}

} // namespace ptx2amd::sim
