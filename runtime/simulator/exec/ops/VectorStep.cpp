#include "VectorStep.h"

#include "exec/Kernel.h"
#include "exec/Wave.h"

#include <cfenv>

namespace ptx2amd::sim {
namespace {

constexpr bool isHalf(Type type) { return type == Type::F16 || type == Type::F16AsF32; }
constexpr bool isFloat(Type type) { return isHalf(type) || type == Type::F32 || type == Type::F64; }
constexpr u32 signBit(Type type) { return bitsOf(type) == 16 ? 0x8000 : 0x80000000; }
constexpr u32 exponentMask(Type type) { return isHalf(type) ? 0x7c00 : type == Type::F32 ? 0x7f800000 : 0x7ff00000; }

/// A bit that MODE never has, for what is flushed in every mode.
constexpr u32 everyMode = 1u << 31;

struct Outcome {
  LaneBuffer values;
  LaneMask lanes, flags;
  bool isWritten;
};

SIM_INLINE u32 unusualModes(const Wave &wave, u32 modes) {
  return (wave.mode.bits ^ (Mode::keepsDenormals | everyMode)) & modes;
}

SIM_INLINE void flushDenormals(u32 *row, Type type, unsigned lanes) {
  u32 exponent = exponentMask(type), sign = signBit(type);
  u32 *top = type == Type::F64 ? row + lanes : row;
  if (type == Type::F64)
    forLanes(lanes, [=](size_t lane) { row[lane] = top[lane] & exponent ? row[lane] : 0; });
  forLanes(lanes, [=](size_t lane) { top[lane] &= top[lane] & exponent ? ~0u : sign; });
}

/// The common case of applyModifiers, in one pass.
SIM_INLINE void applySigns(const VectorSource &source, const u32 *in, u32 *out, unsigned lanes, bool flushes) {
  constexpr u32 sign = signBit(Type::F32);
  u32 keep = source.abs ? ~sign : ~0u, flip = source.neg ? sign : 0, keptIfDenormal = flushes ? sign : ~0u;
  forLanes(lanes, [=](size_t lane) {
    out[lane] = ((in[lane] & keep) ^ flip) & (in[lane] & exponentMask(Type::F32) ? ~0u : keptIfDenormal);
  });
}

SIM_INLINE void applyModifiers(const VectorSource &source, const u32 *in, u32 *out, unsigned lanes, bool flushes) {
  u32 sign = signBit(source.type), keep = source.abs ? ~sign : ~0u, flip = source.neg ? sign : source.pairFlips;
  unsigned up = 32 - source.shift - source.width, down = 32 - source.width;
  if (bitsOf(source.type) == 64) {
    forLanes(lanes, [=](size_t lane) {
      out[lane] = in[lane];
      out[lanes + lane] = (in[lanes + lane] & keep) ^ flip;
    });
  } else if (unsigned low = source.lowShift, high = source.highShift; low != 0 || high != 16) {
    forLanes(lanes, [=](size_t lane) { out[lane] = (u16(in[lane] >> low) | in[lane] >> high << 16) ^ flip; });
  } else if (source.signExtends) {
    forLanes(lanes, [=](size_t lane) { out[lane] = i32(in[lane] << up) >> down; });
  } else {
    forLanes(lanes, [=](size_t lane) { out[lane] = (in[lane] << up >> down & keep) ^ flip; });
  }
  if (flushes)
    flushDenormals(out, source.type, lanes);
  if (source.type == Type::F16)
    forLanes(lanes, [=](size_t lane) { storeLane(halfToDouble(out[lane]), out, lane, lanes); });
  else if (source.type == Type::F16AsF32)
    forLanes(lanes, [=](size_t lane) { out[lane] = std::bit_cast<u32>(widenOnHost(out[lane])); });
}

template <class T> SIM_INLINE void scaleAndClamp(u32 *row, unsigned lanes, T scale, bool clamps, bool zeroesNan) {
  forLanes(lanes, [=](size_t lane) {
    T x = loadLane<T>(row, lane, lanes) * scale;
    T clamped = x > 1 ? 1 : x > 0 || (isNan(x) && !zeroesNan) ? x : 0;
    storeLane(clamps ? clamped : x, row, lane, lanes);
  });
}

SIM_INLINE Rounding roundingOf(const Wave &wave, const VectorStep &step) {
  return step.op.has(VectorOp::RoundsToNearest) ? Rounding::Nearest
         : step.op.has(VectorOp::RoundsToZero)  ? Rounding::Zero
                                                : wave.mode.rounding(step.roundsAsSingle);
}

template <class T> SIM_INLINE void narrowToHalves(u32 *row, unsigned lanes, Rounding rounding, bool saturates) {
  if (rounding == Rounding::Nearest && !saturates)
    return forLanes(lanes, [=](size_t lane) {
      T value = loadLane<T>(row, lane, lanes);
      row[lane] = sizeof(T) == 4 ? narrowOnHost(value) : toHalf(double(value));
    });
  for (unsigned lane = 0; lane < lanes; ++lane)
    row[lane] = halfFormat.encode(loadLane<T>(row, lane, lanes), rounding, saturates);
}

SIM_INLINE void finishFloat(const Wave &wave, const VectorStep &step, u32 *row, bool flushes) {
  unsigned lanes = wave.lanes;
  Type type = step.result.type;
  bool isWide = type == Type::F16 || type == Type::F64;
  if (step.clamps || step.scale != 1) {
    bool zeroesNan = wave.mode.bits & Mode::dx10Clamp;
    if (isWide)
      scaleAndClamp<double>(row, lanes, step.scale, step.clamps, zeroesNan);
    else
      scaleAndClamp<float>(row, lanes, step.scale, step.clamps, zeroesNan);
  }
  bool saturates = wave.mode.bits & Mode::halfOverflowSaturates;
  if (type == Type::F16AsF32)
    narrowToHalves<float>(row, lanes, roundingOf(wave, step), saturates);
  else if (type == Type::F16)
    narrowToHalves<double>(row, lanes, roundingOf(wave, step), saturates);
  if (flushes)
    flushDenormals(row, type, lanes);
}

SIM_INLINE LaneMask run(LaneLoop loop, const LaneRows &rows) {
  return loop(rows.sources[0], rows.sources[1], rows.sources[2], rows.result, rows.extra, rows.lanes);
}

LaneMask runWithRounding(LaneLoop loop, const LaneRows &rows, Rounding rounding) {
  static constexpr int hostModes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  std::fesetround(hostModes[unsigned(rounding)]);
  LaneMask flags = run(loop, rows);
  std::fesetround(FE_TONEAREST);
  return flags;
}

/// The sources as they are in their registers, and the result's register.
SIM_INLINE LaneRows rowsOf(const Wave &wave, const StepPlan &plan) {
  u32 *first = wave.vgprs;
  size_t lanes = wave.lanes;
  SIM_KEEP_SMALL
  for (const StepPlan::Uniform &uniform : std::span(plan.uniforms).first(plan.uniformCount))
    broadcast(uniform.constant | wave.sgprs[uniform.reg], first + uniform.row, lanes);
  return {{first + plan.sources[0], first + plan.sources[1], first + plan.sources[2]},
          first + plan.result,
          wave.read(plan.extra),
          lanes};
}

/// Reads the sources and runs the operation. With `mayWrite`, a simple result goes straight to its register.
SIM_INLINE void compute(Wave &wave, const VectorStep &step, Outcome &outcome, bool mayWrite) {
  const StepPlan &plan = step.plan;
  LaneBuffer buffers[maxRows];
  LaneRows rows = rowsOf(wave, plan);
  outcome.lanes = step.isScalar ? 1 : wave.exec();
  if (step.dpp) {
    outcome.lanes = step.dpp->permute(wave, step.sources[0], buffers[0].words);
    rows.sources[0] = buffers[0].words;
  }
  u32 modes = unusualModes(wave, plan.modes);
  forEachLane(plan.modified | (modes ? plan.flushable : 0), [&](unsigned i) SIM_INLINE_LAMBDA {
    const VectorSource &source = step.sources[i];
    if (source.isWholeWord)
      applySigns(source, rows.sources[i], buffers[i].words, rows.lanes, modes & source.flushModes);
    else
      vectorised<applyModifiers>(source, rows.sources[i], buffers[i].words, rows.lanes, modes & source.flushModes);
    rows.sources[i] = buffers[i].words;
  });

  outcome.isWritten = mayWrite && plan.writesPlainly && outcome.lanes == wave.allLanes;
  if (!outcome.isWritten)
    rows.result = outcome.values.words;
  Rounding rounding = modes ? roundingOf(wave, step) : Rounding::Nearest;
  outcome.flags = rounding == Rounding::Nearest || !step.hasFloatResult ? run(plan.loop, rows)
                                                                        : runWithRounding(plan.loop, rows, rounding);
  if (bool flushes = modes & step.resultFlushModes; step.hasFloatResult && !plan.writesPlainly)
    vectorised<finishFloat>(wave, step, rows.result, flushes);
  else if (flushes)
    flushDenormals(rows.result, step.result.type, rows.lanes);
}

/// Moves a result that is narrower than a register into place, and fills in the rest.
SIM_INLINE void placeField(const VectorStep &step, u32 *values, const u32 *old, unsigned lanes) {
  unsigned shift = step.result.shift, spare = 32 - step.result.width;
  u32 field = ~0u >> spare << shift, kept = step.rest == VectorStep::Rest::Keep ? ~field : 0;
  if (step.rest == VectorStep::Rest::SignExtend)
    forLanes(lanes, [=](size_t lane) { values[lane] = u32(i32(values[lane] << spare) >> spare) << shift; });
  else
    forLanes(lanes, [=](size_t lane) { values[lane] = (values[lane] << shift & field) | (old[lane] & kept); });
}

SIM_INLINE void writeVector(Wave &wave, const VectorStep &step, Outcome &outcome) {
  unsigned lanes = wave.lanes;
  u32 *values = outcome.values.words, *row = wave.vgpr(step.result.reg);
  if (step.result.width < 32)
    placeField(step, values, row, lanes);
  for (unsigned word = 0; word < step.result.count; ++word)
    copyLanes(values + word * lanes, row + word * lanes, outcome.lanes, lanes);
}

SIM_INLINE void writeFlags(Wave &wave, const VectorStep &step, LaneMask mask) {
  wave.write(step.flags, mask);
  if (step.writesExec)
    wave.setSgprPair(sgpr::exec, mask);
}

SIM_INLINE void commit(Wave &wave, const VectorStep &step, Outcome &outcome) {
  if (!outcome.isWritten && step.result.isVector())
    writeVector(wave, step, outcome);
  else if (step.result.isScalar())
    wave.write(step.result, outcome.values.words[0]);
  if (!step.flags.isOff())
    writeFlags(wave, step, outcome.flags & outcome.lanes);
}

SIM_INLINE void runStep(Wave &wave, const VectorStep &step) {
  Outcome outcome;
  compute(wave, step, outcome, /*mayWrite=*/true);
  commit(wave, step, outcome);
}

void shiftRegister(const Wave &wave, Operand &operand, u32 by) {
  unsigned limit = wave.kernel->context.vectorRegisters;
  if (!operand.isVector())
    return;
  u64 reg = u64(operand.reg) + by;
  if (reg + operand.count > limit)
    stop(Fault::IllegalInstruction, "M0 selects v%lu, which is beyond the kernel's %u registers", reg, limit);
  operand.reg = reg;
}

[[gnu::noinline]] void runIndexed(Wave &wave, const VectorStep &written, u32 index, unsigned which) {
  if (!wave.exec())
    return;
  VectorStep step = written;
  for (unsigned i = 0; i < 4; ++i)
    if (hasLane(which, i))
      shiftRegister(wave, i < 3 ? step.sources[i] : step.result, index);
  step.derive(wave.lanes);
  vectorised<runStep>(wave, step);
}

void executeOne(const Instruction &self, Wave &wave) {
  const VectorStep &step = InstructionWith<VectorStep>::dataOf(self);
  if (wave.mode.bits & Mode::indexesRegisters)
    runIndexed(wave, step, u8(wave.sgprs[sgpr::m0]), bitField(wave.sgprs[sgpr::m0], 12, 4));
  else
    vectorised<runStep>(wave, step);
}

struct StepPair {
  bool firstMayWrite; // The second does not read its result.
  VectorStep first, second;
};

SIM_INLINE void executeTwo(const Instruction &self, Wave &wave) {
  const auto &[firstMayWrite, first, second] = InstructionWith<StepPair>::dataOf(self);
  Outcome held, outcome;
  compute(wave, first, held, firstMayWrite);
  compute(wave, second, outcome, /*mayWrite=*/true);
  commit(wave, first, held);
  commit(wave, second, outcome);
}

// A plain step is nothing but its loop, provided that every lane is active and MODE asks for no more.
bool isPlain(const VectorStep &step) {
  return !step.dpp && !step.isScalar && !step.plan.modified && (step.plan.writesPlainly || step.result.isOff());
}

SIM_INLINE bool staysPlain(const Wave &wave, u32 modes) {
  return !unusualModes(wave, modes | Mode::indexesRegisters) && wave.exec() == wave.allLanes;
}

SIM_INLINE void executePlain(const Instruction &self, Wave &wave) {
  const StepPlan &plan = InstructionWith<VectorStep>::dataOf(self).plan;
  if (!staysPlain(wave, plan.modes))
    return executeOne(self, wave);
  run(plan.loop, rowsOf(wave, plan));
}

SIM_INLINE void executePlainWithFlags(const Instruction &self, Wave &wave) {
  const VectorStep &step = InstructionWith<VectorStep>::dataOf(self);
  if (!staysPlain(wave, step.plan.modes))
    return executeOne(self, wave);
  writeFlags(wave, step, run(step.plan.loop, rowsOf(wave, step.plan)));
}

SIM_INLINE void executeTwoPlain(const Instruction &self, Wave &wave) {
  const StepPair &pair = InstructionWith<StepPair>::dataOf(self);
  if (!staysPlain(wave, pair.first.plan.modes | pair.second.plan.modes))
    return vectorised<executeTwo>(self, wave);
  run(pair.first.plan.loop, rowsOf(wave, pair.first.plan));
  run(pair.second.plan.loop, rowsOf(wave, pair.second.plan));
}

/// Says where the plan finds a source.
void place(StepPlan &plan, unsigned index, const Operand &source, int lanes) {
  static_assert(spareRows == 2 * maxRows);
  ScalarSource value = ScalarSource::of(source);
  if (source.type == Type::Mask || source.type == Type::Immediate) {
    plan.extra = value;
  } else if (source.isVector()) {
    plan.sources[index] = source.reg * lanes;
  } else if (source.type != Type::LaneId) {
    int row = plan.sources[index] = (2 * int(index) - spareRows) * lanes;
    plan.uniforms[plan.uniformCount++] = {u32(value.constant), i16(row), value.low};
    if (bitsOf(source.type) == 64)
      plan.uniforms[plan.uniformCount++] = {u32(value.constant >> 32), i16(row + lanes), value.high};
  }
}

u32 flushModesOf(const VectorOp &op, Type type, u32 (*field)(bool single)) {
  if (type == Type::F32 && op.has(VectorOp::FlushesDenormals))
    return everyMode;
  return isFloat(type) ? field(type == Type::F32) : 0;
}

} // namespace

void VectorStep::derive(unsigned lanes) {
  plan = {.loop = op.loop, .result = i32(result.reg * lanes)};
  plan.writesPlainly = result.isVector() && result.width == 32 && !isHalf(result.type) && !clamps && scale == 1;
  roundsAsSingle = result.type == Type::F32;
  for (unsigned i = 0; i < sourceCount; ++i) {
    VectorSource &source = sources[i];
    place(plan, i, source, lanes);
    bool isReshaped = source.shift || source.width < bitsOf(source.type) % 64 || isHalf(source.type) ||
                      source.lowShift != 0 || source.highShift != 16 || source.pairFlips;
    source.isWholeWord = !isReshaped && bitsOf(source.type) == 32;
    source.flushModes = op.has(VectorOp::KeepsDenormalInputs) ? 0 : flushModesOf(op, source.type, Mode::inputDenormals);
    plan.modified |= (isReshaped || source.neg || source.abs) << i;
    plan.flushable |= (source.flushModes != 0) << i;
    plan.modes |= source.flushModes;
    roundsAsSingle &= source.type != Type::F64;
  }
  resultFlushModes = flushModesOf(op, result.type, Mode::outputDenormals);
  hasFloatResult = isFloat(result.type);
  if (hasFloatResult)
    plan.modes |= resultFlushModes | (op.has(VectorOp::RoundsToZero) ? everyMode : Mode::roundingField(roundsAsSingle));
}

InstructionPtr instructionOf(const VectorStep &step) {
  Instruction::Execute plain = step.flags.isOff() ? vectorised<executePlain> : vectorised<executePlainWithFlags>;
  return instructionWith(isPlain(step) ? plain : executeOne, step, Effect::Registers);
}

InstructionPtr instructionOf(const VectorStep &first, const VectorStep &second) {
  bool readsResult = std::ranges::any_of(second.sources, [&](const Operand &source) {
    return source.isVector() && source.reg < first.result.reg + first.result.count &&
           first.result.reg < source.reg + source.count;
  });
  bool arePlain = !readsResult && isPlain(first) && isPlain(second);
  return instructionWith(arePlain ? vectorised<executeTwoPlain> : vectorised<executeTwo>,
                         StepPair{!readsResult, first, second}, Effect::Registers);
}

InstructionPtr relativeInstructionOf(const VectorStep &step, unsigned which) {
  return instruction([=](Wave &wave) { runIndexed(wave, step, wave.sgprs[sgpr::m0], which); });
}

} // namespace ptx2amd::sim
