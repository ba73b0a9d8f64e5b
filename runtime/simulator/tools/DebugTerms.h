// The values of the debugger's expressions. Whatever cannot be done refuses the command.
#pragma once

#include "SourceVariables.h"

namespace ptx2amd::sim {

struct RegisterValue {
  u64 bits;
  unsigned width;
};

/// What an expression can read in a thread.
class ThreadValues {
public:
  explicit ThreadValues(const SourceScope &scope) : scope(scope) {}
  virtual ~ThreadValues() = default;

  const SourceVariable *sourceVariable(std::string_view name) const;
  /// threadIdx, blockIdx, blockDim or gridDim.
  virtual std::optional<std::array<u32, 3>> builtIn(std::string_view name) const = 0;
  /// Of a PTX register, a machine register or a number. Nothing if the thread has not set it.
  virtual std::optional<RegisterValue> valueOf(std::string_view name) const = 0;
  /// The flat address of a variable of the PTX.
  virtual std::optional<u64> addressOfVariable(std::string_view name) const = 0;
  virtual std::span<const std::byte> bytesAt(u64 flat, u64 count) const = 0;

  const SourceScope &scope;
};

struct Term {
  enum class Kind : u8 {
    Signed,
    Unsigned,
    Bits, // A register that has no type. It is signed, but beside a real number it is one too.
    Real,
    Pointer,
    Aggregate, // An array or a structure, which has only its address.
  };

  Kind kind = Kind::Signed;
  long double number = 0; // It holds any 64-bit integer exactly.
  u64 bytes = 8;
  llvm::DWARFDie type, pointee;
  std::optional<u64> address; // Flat, if it is in memory.
  bool isLiteral = false;     // A real number that was typed without an f.

  static Term integer(Kind kind, u64 bits, u64 bytes);
  /// A constant such as `true`, a source variable, a member of `this`, or a register.
  static Term named(const ThreadValues &view, std::string_view name);
  static std::optional<Term> constant(std::string_view name);
  static std::optional<Term> memberOfThis(const ThreadValues &view, std::string_view name);

  Term element(const ThreadValues &view, u64 index) const;
  std::optional<Term> member(const ThreadValues &view, std::string_view name) const;
  /// What its place in memory holds now.
  Term reloaded(const ThreadValues &view) const;
  Term pointerTo() const;
  /// An array becomes a pointer to its first element.
  Term decayed() const;
  /// Of a pointer.
  Term advanced(u64 count) const;
  u64 stride() const;

  bool isInteger() const { return kind <= Kind::Bits; }
  bool isTrue() const { return decayed().valueBeside({}) != 0; }
  /// Of an integer or a pointer.
  u64 bits() const;
  long double valueBeside(const Term &other) const;
  std::string describe(const ThreadValues &view) const;
};

} // namespace ptx2amd::sim
