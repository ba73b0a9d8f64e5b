// A decoded instruction and its operands.
#pragma once

#include "Basics.h"

#include <llvm/ADT/SmallVector.h>

#include <atomic>
#include <memory>
#include <vector>

namespace ptx2amd::sim {

struct Cost;
struct Probe;
struct Stretch;
struct Wave;

/// Places in the scalar register file, beyond s0 to s105.
namespace sgpr {
inline constexpr u16 vcc = 106, ttmp = 108, m0 = 124, exec = 126, scc = 128, discard = 130, flatScratch = 132,
                     zero = 134, count = 136;
}

/// Where flat addresses of LDS and scratch lie. No host address is this high.
inline constexpr u64 sharedAperture = u64(1) << 48, privateAperture = u64(2) << 48;

enum class Type : u8 {
  None,
  U16,
  U32,
  U64,
  I64,
  F16,      // Widened to double for the operation.
  F16AsF32, // Widened to float, which quietens a signalling NaN.
  F32,
  F64,
  Bits16, // Takes neg and abs, but is never flushed.
  Bits32,
  Bits64,
  HalfPair,
  BFloatPair,
  ShortPair,
  Mask,      // A bit for each lane, in scalar registers.
  LaneId,    // Not in the text.
  Immediate, // Not among the operands in the text.
};

constexpr unsigned bitsOf(Type type) {
  using enum Type;
  if (type == U16 || type == F16 || type == F16AsF32 || type == Bits16)
    return 16;
  return type == U64 || type == I64 || type == F64 || type == Bits64 ? 64 : 32;
}

struct Operand {
  enum class Kind : u8 { Off, Scalar, Vector, Constant };

  Kind kind = Kind::Off;
  Type type = Type::None;
  u8 count = 1; // Registers.
  u8 shift = 0; // With `width`, the part of the register that is meant.
  u8 width = 32;
  bool signExtends = false;
  bool neg = false;
  bool abs = false;
  u16 reg = 0;
  u64 value = 0;

  bool isOff() const { return kind == Kind::Off; }
  bool isScalar() const { return kind == Kind::Scalar; }
  bool isVector() const { return kind == Kind::Vector; }
  bool isConstant() const { return kind == Kind::Constant; }

  static Operand constant(u64 value, Type type) { return {.kind = Kind::Constant, .type = type, .value = value}; }
  static Operand scalar(u16 reg, Type type) { return {.kind = Kind::Scalar, .type = type, .reg = reg}; }
};

/// A scalar register, a pair or a constant, in a form that is read without a branch.
struct ScalarSource {
  u64 constant = 0;
  u8 low = sgpr::zero, high = sgpr::zero;

  static ScalarSource of(const Operand &operand) {
    if (!operand.isScalar())
      return {.constant = operand.value};
    return {.low = u8(operand.reg), .high = u8(operand.count > 1 ? operand.reg + 1 : sgpr::zero)};
  }
};

/// Registers in one numbering, vector after scalar, for the check on waits.
struct RegisterRange {
  static constexpr u16 lowHalf = 1, highHalf = 2;

  u16 first = 0;
  u16 count = 0;
  u16 halves = lowHalf | highHalf;

  static RegisterRange of(const Operand &operand) {
    if (!operand.isScalar() && !operand.isVector())
      return {};
    RegisterRange range{u16(operand.reg + (operand.isVector() ? sgpr::count : 0)), operand.count};
    if (operand.width <= 16)
      range.halves = operand.shift >= 16 ? highHalf : lowHalf;
    return range;
  }
};

/// A range's part of a bitmap that has a bit for each half of each register. It lies within two words.
struct RegisterBits {
  static constexpr unsigned perWord = 32, words = (sgpr::count + 512) / perWord + 2;

  u64 low = 0, high = 0;
  unsigned word = 0;

  static RegisterBits of(const Operand &operand) {
    RegisterRange range = RegisterRange::of(operand);
    u64 bits = lowBits(2 * range.count) & ~u64(0) / 3 * range.halves;
    unsigned shift = 2 * (range.first % perWord);
    return {bits << shift, shift ? bits >> (64 - shift) : 0, range.first / perWord};
  }
};

/// The words of such a bitmap that are not zero.
struct RegisterSet {
  struct Part {
    unsigned word;
    u64 bits;
  };

  llvm::SmallVector<Part, 2> parts;

  void add(Part more) {
    for (Part &part : parts)
      if (part.word == more.word) {
        part.bits |= more.bits;
        return;
      }
    if (more.bits)
      parts.push_back(more);
  }
  void add(const RegisterBits &more) {
    add(Part{more.word, more.low});
    add(Part{more.word + 1, more.high});
  }
  void add(const RegisterSet &more) {
    for (Part part : more.parts)
      add(part);
  }
};

/// How far a memory or cache instruction reaches.
enum class Scope : u8 { None, Block, Device, System };

enum class Unit : u8 { Scalar, Vector, Matrix, Memory, Count };

/// What an instruction may do.
enum class Effect : u8 {
  None,
  Registers, // It only reads and writes them, and never stops the run.
  Any,
};

class Instruction {
public:
  using Execute = void (*)(const Instruction &self, Wave &wave);

  explicit Instruction(Execute execute) : execute(execute) {}
  virtual ~Instruction() = default;

  std::shared_ptr<const Cost> cost; // Only while the timing model is on.
  const Probe *probe = nullptr;
  u64 address = 0;
  RegisterSet uses;
  // Each is filled when execution first goes that way.
  mutable std::atomic<const Instruction *> next = nullptr, target = nullptr;
  mutable std::atomic<const Stretch *> stretch = nullptr; // The one that starts here.
  u8 size = 0;
  Unit unit = Unit::Scalar;
  Effect effect = Effect::Any;
  bool isCall = false;
  Execute execute; // It comes last, to share a cache line with what a derived class holds.
};

using InstructionPtr = std::unique_ptr<Instruction>;

/// An instruction with the data that its function needs.
template <class Data> struct InstructionWith final : Instruction {
  InstructionWith(Execute execute, Data data) : Instruction(execute), data(std::move(data)) {}

  static const Data &dataOf(const Instruction &self) { return static_cast<const InstructionWith &>(self).data; }

  Data data;
};

template <class Data> InstructionPtr instructionWith(Instruction::Execute execute, Data data, Effect effect) {
  InstructionPtr result(new InstructionWith<Data>(execute, std::move(data)));
  result->effect = effect;
  return result;
}

/// Makes an instruction of a function that takes the wave.
template <class Body> InstructionPtr instruction(Body body, Effect effect = Effect::Any) {
  return instructionWith([](const Instruction &self, Wave &wave) { InstructionWith<Body>::dataOf(self)(wave); },
                         std::move(body), effect);
}

} // namespace ptx2amd::sim
