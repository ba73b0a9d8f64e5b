// Reads one instruction's text. An operand or modifier that nobody takes stops the run.
#pragma once

#include "Arch.h"
#include "Instruction.h"

namespace ptx2amd::sim {

/// What a kernel descriptor says about the meaning of its code.
struct CodeContext {
  const Arch *arch = nullptr;
  unsigned waveSize = 0;
  unsigned scalarRegisters = 0;
  unsigned vectorRegisters = 0;
  unsigned accumulators = 0; // They follow the vector registers.
  bool ieeeMode = false;
};

/// A list modifier such as op_sel:[0,1,0].
struct BitList {
  u32 bits = 0;
  unsigned size = 0;

  bool operator[](unsigned index) const { return (bits >> index) & 1; }
};

class Decoder {
public:
  Decoder(std::string_view text, const CodeContext &context, std::span<const u8> bytes);

  std::string_view mnemonic;
  const CodeContext &context;
  const Arch &arch;
  const std::span<const u8> bytes;
  RegisterSet uses;

  unsigned operandsLeft() const { return operands.size() - taken; }
  /// The next operand, with whatever modifiers its text has. The caller passes it to `use`.
  Operand parse(Type type, bool isDestination = false);
  /// Notes that the instruction must not run while a load into these registers is outstanding.
  Operand use(Operand operand);
  /// The next operand, which may have no modifiers.
  Operand source(Type type = Type::U32);
  Operand destination(Type type = Type::U32);
  /// The registers that the next operand names, if it names any.
  RegisterRange takeRegisters();
  /// Ignores the operands and modifiers of an instruction that is read from its encoding or has no effect.
  void skipRest();
  void skipOperand() { ++taken; }
  u16 immediate16() const { return bytes[0] | bytes[1] << 8; }

  bool flag(std::string_view name) { return text(name).has_value(); }
  std::optional<std::string_view> text(std::string_view name);
  std::optional<i64> number(std::string_view name);
  std::vector<unsigned> list(std::string_view name);
  BitList bitList(std::string_view name, u32 absent = 0);

  /// Stops the run if any of the text was not taken.
  void finish() const;

private:
  struct Modifier {
    std::string_view name, value;
  };

  bool parseRegister(std::string_view text, Operand &operand) const;

  std::vector<std::string_view> operands;
  std::vector<Modifier> modifiers;
  unsigned taken = 0;
};

/// Takes the cache modifiers. In an atomic, one of them asks for the old value instead.
Scope takeScope(Decoder &decoder, bool isAtomic = false);

inline constexpr std::string_view dualSeparator = " :: ";

[[noreturn]] void unsupported(const char *what, std::string_view text);

/// Each returns null if the mnemonic is not its own.
InstructionPtr decodeControl(Decoder &decoder);
InstructionPtr decodeScalar(Decoder &decoder);
InstructionPtr decodeScalarMemory(Decoder &decoder);
InstructionPtr decodeVectorMemory(Decoder &decoder);
InstructionPtr decodeCrossLane(Decoder &decoder);
InstructionPtr decodeMatrix(Decoder &decoder);
InstructionPtr decodeVector(Decoder &decoder);
InstructionPtr decodeDual(Decoder &first, Decoder &second);

/// Throws Stop if the simulator cannot run the instruction exactly.
InstructionPtr decode(std::string_view text, const CodeContext &context, std::span<const u8> bytes);

} // namespace ptx2amd::sim
