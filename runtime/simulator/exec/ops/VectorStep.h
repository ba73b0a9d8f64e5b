// The frame around a vector operation: EXEC, operand selection and modifiers, DPP, rounding and denormals.
#pragma once

#include "Dpp.h"
#include "VectorOp.h"

namespace ptx2amd::sim {

struct VectorSource : Operand {
  /// For a pair of 16-bit values: where each comes from, and their sign flips.
  u8 lowShift = 0, highShift = 16;
  u32 pairFlips = 0;

  // The rest follows from the above.
  u32 flushModes = 0; // See StepPlan::modes.
  bool isWholeWord = false;
};

/// What is needed to run a step that has nothing unusual. It is kept together for the host's cache.
struct StepPlan {
  /// A word of a scalar register or a constant, to be spread over a spare row.
  struct Uniform {
    u32 constant;
    i16 row;
    u8 reg;
  };

  LaneLoop loop = nullptr;
  /// The bits of MODE that give it more to do if they differ from rounding to nearest with denormals.
  u32 modes = 0;
  // Rows, in words from the wave's first vector register.
  std::array<i32, maxRows> sources{};
  i32 result = 0;
  u8 uniformCount = 0;
  u8 modified = 0, flushable = 0; // A bit for each source that has modifiers, and that those modes may flush.
  bool writesPlainly = false;     // Whole vector registers, with no output modifier.
  ScalarSource extra;
  std::array<Uniform, 2 * maxRows> uniforms;
};

/// A packed or dual instruction has two steps, which both read before either writes.
struct VectorStep {
  /// What becomes of the destination's bits outside the part that is written.
  enum class Rest : u8 { Zero, SignExtend, Keep };

  StepPlan plan;  // Set by derive().
  Operand result; // Off for a comparison.
  Operand flags;  // Where the carry or the comparison goes.
  bool writesExec = false;
  bool isScalar = false;
  Rest rest = Rest::Zero;
  bool clamps = false;
  float scale = 1;
  std::shared_ptr<const Dpp> dpp;
  VectorOp op;
  unsigned sourceCount = 0;
  std::array<VectorSource, maxSources> sources;

  // The rest follows from the above.
  u32 resultFlushModes = 0;
  bool hasFloatResult = false, roundsAsSingle = false;

  void derive(unsigned lanes);
};

InstructionPtr instructionOf(const VectorStep &step);
InstructionPtr instructionOf(const VectorStep &first, const VectorStep &second);
/// M0 is added to the registers of some operands. `which` has a bit for each source, then one for the destination.
InstructionPtr relativeInstructionOf(const VectorStep &step, unsigned which);

} // namespace ptx2amd::sim
