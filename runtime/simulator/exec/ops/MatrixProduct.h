// A matrix instruction, once its layout is known. Like hardware, it ignores EXEC.
#pragma once

#include "isa/Instruction.h"

namespace ptx2amd::sim::matrix {

enum class Element : u8 { F64, F32, Xf32, F16, Bf16, Fp8, Bf8, Signed, Unsigned };

struct Matrix {
  Operand operand;
  Element element = Element::F32;
  unsigned bits = 32;
  bool flushes = false;
  std::array<bool, 2> negates{}; // Elements at even and at odd positions.
  std::vector<u16> slots;        // For each block, row and column: position * 64 + lane.
  u64 positions = 0;             // A bit for each that a slot has.
};

struct Shape {
  unsigned m = 0, n = 0, k = 0, blocks = 1;
};

struct Product {
  Shape shape;
  Matrix a, b, c, d;
  std::optional<Operand> places; // If A is sparse: two bits for each of its elements, from `firstPlaceBit` on.
  unsigned firstPlaceBit = 0;
  bool clamps = false;
  bool needsCopies = false;        // gfx11 wants A and B in every row of 16 lanes.
  std::vector<float> float8Values; // Of fp8, then of bf8.
};

InstructionPtr instructionOf(Product product);

} // namespace ptx2amd::sim::matrix
