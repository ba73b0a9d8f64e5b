#include "Decoder.h"

#include "SmallFloat.h"

#include <charconv>

namespace ptx2amd::sim {
namespace {

/// Takes text up to a space or comma that is outside all brackets.
std::string_view takeToken(std::string_view &text) {
  size_t end = 0;
  for (int depth = 0; end < text.size() && (depth || (text[end] != ' ' && text[end] != ',')); ++end)
    depth += contains("([", text.substr(end, 1)) - contains(")]", text.substr(end, 1));
  std::string_view token = text.substr(0, end);
  text.remove_prefix(end);
  return token;
}

bool unwrap(std::string_view &text, std::string_view open, std::string_view close) {
  return text.ends_with(close) && consumePrefix(text, open) && consumeSuffix(text, close);
}

std::optional<u64> parseInteger(std::string_view text) {
  bool negative = consumePrefix(text, "-");
  int base = consumePrefix(text, "0x") ? 16 : 10;
  u64 value = 0;
  auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (status != std::errc() || end != text.data() + text.size())
    return {};
  return negative ? -value : value;
}

u64 floatConstant(double value, Type type) {
  using enum Type;
  if (type == F16 || type == F16AsF32 || type == Bits16 || type == HalfPair)
    return toHalf(value);
  if (type == BFloatPair)
    return std::bit_cast<u32>(float(value)) >> 16;
  if (bitsOf(type) < 64)
    return std::bit_cast<u32>(float(value));
  constexpr u64 inverseTwoPi = 0x3fc45f306dc9c882; // One unit below the nearest double.
  return value > 0.15 && value < 0.16 ? inverseTwoPi : std::bit_cast<u64>(value);
}

std::optional<u64> parseConstant(std::string_view text, Type type) {
  unwrap(text, "lit(", ")");
  if (auto value = parseInteger(text)) {
    // A 32-bit literal, which is printed in hexadecimal, is the top of a double and is sign-extended in an i64.
    if (!text.starts_with("0x") || *value >> 32)
      return value;
    return type == Type::F64 || type == Type::Bits64 ? *value << 32
           : type == Type::I64                       ? signExtend(*value, 32)
                                                     : *value;
  }
  if (double value; std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size())
    return floatConstant(value, type);
  if (text == "null")
    return 0;
  u64 base = consumePrefix(text, "src_shared_")    ? sharedAperture
             : consumePrefix(text, "src_private_") ? privateAperture
                                                   : 0;
  if (base)
    return text == "limit" ? base + lowBits(32) : base;
  return {};
}

bool parseSpecialRegister(std::string_view text, Operand &operand) {
  bool high = consumeSuffix(text, "_hi");
  bool pair = !high && !consumeSuffix(text, "_lo");
  u16 reg = text == "vcc" ? sgpr::vcc : text == "exec" ? sgpr::exec : text == "flat_scratch" ? sgpr::flatScratch : 0;
  if (!reg) {
    reg = text == "m0" ? sgpr::m0 : text == "src_scc" ? sgpr::scc : 0;
    pair = false;
  }
  if (!reg)
    return false;
  operand.kind = Operand::Kind::Scalar;
  operand.reg = reg + high;
  operand.count = 1 + pair;
  return true;
}

} // namespace

void unsupported(const char *what, std::string_view text) {
  stop(Fault::IllegalInstruction, "the simulator does not support the %s '%.*s'", what, int(text.size()), text.data());
}

Decoder::Decoder(std::string_view text, const CodeContext &context, std::span<const u8> bytes)
    : mnemonic(takeWord(text)), context(context), arch(*context.arch), bytes(bytes) {
  // Only a comma tells an operand from a flag, and cache instructions begin with flags.
  for (bool isOperand = !text.starts_with("sc0") && !text.starts_with("sc1"); !text.empty();) {
    std::string_view token = takeToken(text);
    size_t colon = token.find_first_of(":[(");
    if (colon != token.npos && token[colon] == ':')
      modifiers.push_back({token.substr(0, colon), token.substr(colon + 1)});
    else if (isOperand)
      operands.push_back(token);
    else if (!token.empty())
      modifiers.push_back({token, {}});
    isOperand = consumePrefix(text, ",");
    consumePrefix(text, " ");
  }
}

bool Decoder::parseRegister(std::string_view text, Operand &operand) const {
  struct File {
    const char *prefix;
    Operand::Kind kind;
    unsigned base, size;
  };
  const File files[] = {{"v", Operand::Kind::Vector, 0, context.vectorRegisters},
                        {"s", Operand::Kind::Scalar, 0, context.scalarRegisters},
                        {"a", Operand::Kind::Vector, context.vectorRegisters, context.accumulators},
                        {"ttmp", Operand::Kind::Scalar, sgpr::ttmp, 16}};
  for (const File &file : files) {
    std::string_view range = text;
    if (!consumePrefix(range, file.prefix))
      continue;
    unwrap(range, "[", "]");
    auto first = parseInteger(range.substr(0, range.find(':')));
    auto last = parseInteger(range.substr(range.find(':') + 1));
    if (!first || !last)
      break;
    if (*last >= file.size)
      stop(Fault::IllegalInstruction, "%s%lu is beyond the %u registers that the kernel descriptor asks for",
           file.prefix, *last, file.size);
    operand.kind = file.kind;
    operand.reg = file.base + *first;
    operand.count = *last - *first + 1;
    return true;
  }
  return parseSpecialRegister(text, operand);
}

Operand Decoder::parse(Type type, bool isDestination) {
  if (!operandsLeft())
    unsupported("operands of", mnemonic);
  std::string_view text = operands[taken++];
  Operand operand{.type = type};
  if (text == "off")
    return operand;
  if (text == "null" && isDestination)
    return Operand::scalar(sgpr::discard, type);
  bool isNumber = text.size() > 1 && text[1] >= '0' && text[1] <= '9';
  operand.neg = unwrap(text, "neg(", ")") || (!isNumber && consumePrefix(text, "-"));
  operand.abs = unwrap(text, "|", "|");
  operand.signExtends = unwrap(text, "sext(", ")");
  if (consumeSuffix(text, ".h"))
    operand.shift = 16;
  if (operand.shift || consumeSuffix(text, ".l"))
    operand.width = 16;
  if (parseRegister(text, operand))
    return operand;
  auto value = parseConstant(text, type);
  if (!value || isDestination)
    unsupported("operand", text);
  operand.kind = Operand::Kind::Constant;
  operand.value = *value;
  return operand;
}

Operand Decoder::use(Operand operand) {
  uses.add(RegisterBits::of(operand));
  return operand;
}

Operand Decoder::source(Type type) {
  Operand operand = parse(type);
  if (operand.neg || operand.abs || operand.signExtends)
    unsupported("operand", operands[taken - 1]);
  return use(operand);
}

Operand Decoder::destination(Type type) { return use(parse(type, /*isDestination=*/true)); }

RegisterRange Decoder::takeRegisters() {
  std::string_view text = operands[taken];
  if (!text.starts_with("hwreg(") && !text.starts_with("sendmsg(") && !text.starts_with("gpr_idx(") && text != "null")
    return RegisterRange::of(parse(Type::U32));
  skipOperand();
  return {};
}

void Decoder::skipRest() {
  taken = operands.size();
  modifiers.clear();
}

std::optional<std::string_view> Decoder::text(std::string_view name) {
  for (auto modifier = modifiers.begin(); modifier != modifiers.end(); ++modifier)
    if (modifier->name == name) {
      std::string_view value = modifier->value;
      modifiers.erase(modifier);
      return value;
    }
  return {};
}

std::optional<i64> Decoder::number(std::string_view name) {
  auto value = text(name);
  if (!value)
    return {};
  auto parsed = parseInteger(*value);
  if (!parsed)
    unsupported("modifier", name);
  return *parsed;
}

std::vector<unsigned> Decoder::list(std::string_view name) {
  std::vector<unsigned> digits;
  for (char c : text(name).value_or(""))
    if (c >= '0' && c <= '9')
      digits.push_back(c - '0');
  return digits;
}

BitList Decoder::bitList(std::string_view name, u32 absent) {
  BitList result;
  for (unsigned bit : list(name))
    result.bits |= bit << result.size++;
  return result.size ? result : BitList{absent};
}

void Decoder::finish() const {
  if (operandsLeft())
    unsupported("operand", operands[taken]);
  if (!modifiers.empty())
    unsupported("modifier", modifiers[0].name);
}

Scope takeScope(Decoder &decoder, bool isAtomic) {
  bool glc = decoder.flag("glc"), dlc = decoder.flag("dlc"), sc0 = decoder.flag("sc0"), sc1 = decoder.flag("sc1");
  bool streams = decoder.flag("slc");
  std::string_view scope = decoder.text("scope").value_or("");
  for (const char *hint : {"nt", "th", "scc"})
    decoder.flag(hint);
  if (scope == "SCOPE_SYS" || (sc1 && (sc0 || isAtomic)))
    return Scope::System;
  if (isAtomic || sc1 || scope == "SCOPE_DEV")
    return Scope::Device;
  // With slc, glc only asks for streaming. On gfx10 it passes the first cache, and dlc passes the second.
  if (glc && !streams)
    return decoder.arch.generation == 10 && !dlc ? Scope::Block : Scope::Device;
  bool isVolatileStore = dlc && !streams && decoder.arch.generation == 11;
  return sc0 || scope == "SCOPE_SE" || isVolatileStore ? Scope::Block : Scope::None;
}

InstructionPtr decode(std::string_view text, const CodeContext &context, std::span<const u8> bytes) {
  if (contains(text, "/*"))
    unsupported("operands of", text);

  size_t split = text.find(dualSeparator);
  Decoder decoder(text.substr(0, split), context, bytes);
  InstructionPtr result;
  if (split != text.npos) {
    Decoder second(text.substr(split + dualSeparator.size()), context, bytes);
    result = decodeDual(decoder, second);
    second.finish();
    decoder.uses.add(second.uses);
  }
  for (auto family : {decodeVector, decodeScalar, decodeControl, decodeScalarMemory, decodeCrossLane,
                      decodeVectorMemory, decodeMatrix})
    if (!result)
      result = family(decoder);
  if (!result)
    unsupported("instruction", decoder.mnemonic);
  decoder.finish();
  result->uses = std::move(decoder.uses);
  return result;
}

} // namespace ptx2amd::sim
