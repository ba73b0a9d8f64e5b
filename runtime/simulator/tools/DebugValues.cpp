#include "DebugValues.h"

#include "DebugExpressions.h"
#include "DebugSession.h"
#include "Places.h"
#include "exec/Image.h"

#include <llvm/Support/Regex.h>

#include <algorithm>
#include <utility>

namespace ptx2amd::sim {
namespace {

constexpr std::string_view types = "u8 i8 u16 i16 u32 i32 u64 i64 f16 bf16 f32 f64";

using Value = RegisterValue;

std::string formatAs(std::string_view type, Value value) {
  if (type[0] == 'u')
    return format("%lu", value.bits);
  if (type[0] == 'i')
    return format("%ld", signExtend(value.bits, value.width));
  if (value.width == 64)
    return format("%.17g", std::bit_cast<double>(value.bits));
  if (value.width == 32)
    return format("%.9g", std::bit_cast<float>(u32(value.bits)));
  return format("%.5g", type[0] == 'b' ? std::bit_cast<float>(u32(value.bits << 16)) : halfToFloat(value.bits));
}

/// Registers have no types, so a value is shown in each that fits.
std::string describe(std::optional<Value> value) {
  if (!value)
    return "(not set)";
  if (value->width == 1)
    return value->bits ? "true" : "false";
  std::string text = format("0x%lx = %s", value->bits, formatAs("i", *value).c_str());
  // A small whole number is a subnormal float, which is seldom meant.
  unsigned fraction = value->width == 64 ? 52 : value->width == 32 ? 23 : 10;
  return value->width < 16 || value->bits >> fraction == 0 ? text : text + " = " + formatAs("f", *value);
}

const Recorded *findRegister(const ThreadView &view, std::string_view name, unsigned lane) {
  const auto *registers = view.trace.registersOf(lane);
  return registers && registers->contains(name) ? &registers->at(name) : nullptr;
}

const Recorded *findVariable(const ThreadView &view, std::string_view name) {
  for (const auto &[symbol, recorded] : view.trace.variables)
    if (recorded.times[view.lane] && (symbol == name || recorded.probe->variableName() == name))
      return &recorded;
  return nullptr;
}

std::optional<Value> valueIn(const ThreadView &view, std::string_view name, unsigned lane) {
  if (name.empty())
    refuseCommand("name a register");
  if (const Recorded *recorded = findRegister(view, name, lane); recorded && recorded->times[lane])
    return Value{recorded->values[lane], unsigned(std::clamp<u64>(recorded->probe->numbers[1], 1, 64))};
  if (name.starts_with("%") && !view.wave.kernel->image->probes().has(ProbeKind::Statement))
    refuseCommand("this code has no probes, so only the machine's registers can be shown");
  if (name.starts_with("%") || findRegister(view, name, lane))
    return {};
  if (std::isdigit(static_cast<unsigned char>(name[0])))
    return Value{parseNumber(name), 64};

  const Wave &wave = view.wave;
  std::string text = "print " + std::string(name == "scc" ? "src_scc" : name);
  Operand operand;
  try {
    operand = Decoder(text, wave.kernel->context, {}).source();
  } catch (const Stop &) {
    refuseCommand("this kernel has no register or variable '" + std::string(name) + "'" +
                  (view.scope.empty() ? "; the source's variables need nvcc -G or clang -g -O0" : " here"));
  }
  if (operand.count > 2 || operand.isOff())
    refuseCommand("name one register or a pair");
  if (!operand.isVector())
    return Value{wave.read(operand) & (isOneOf(name, "exec vcc") ? wave.allLanes : ~u64(0)), 32u * operand.count};
  u64 high = operand.count > 1 ? wave.vgpr(operand.reg + 1)[lane] : 0;
  return Value{wave.vgpr(operand.reg)[lane] | high << 32, 32u * operand.count};
}

const char *spaceOf(u64 flat) {
  u64 aperture = flat & ~lowBits(32);
  return aperture == sharedAperture ? "shared" : aperture == privateAperture ? "local" : "global";
}

/// The bytes from an address to the end of what holds it.
std::span<const std::byte> memoryAt(const ThreadView &view, std::string_view space, u64 address) {
  const Wave &wave = view.wave;
  if (space == "global") {
    const Region *region = wave.processor->regions.find(address);
    if (!region)
      refuseCommand("that address is " + view.launch.memory.locate(address));
    return {reinterpret_cast<const std::byte *>(address), region->base + region->size - address};
  }
  std::span<const std::byte> all = wave.block->lds;
  if (space == "local")
    all = {wave.scratch + size_t(view.lane) * wave.scratchBytes, wave.scratchBytes};
  return all.subspan(std::min<size_t>(u32(address), all.size()));
}

/// A variable, a register or a number, and perhaps "+BYTES".
u64 addressOf(const ThreadView &view, std::string_view place) {
  size_t plus = std::min(place.find('+'), place.size());
  u64 offset = plus < place.size() ? parseNumber(place.substr(plus + 1)) : 0;
  if (view.sourceVariable(place.substr(0, plus))) {
    Term term = Term::named(view, place.substr(0, plus));
    return (term.kind == Term::Kind::Aggregate ? *term.address : term.bits()) + offset;
  }
  if (const Recorded *variable = findVariable(view, place.substr(0, plus)))
    return variable->values[view.lane] + offset;
  std::optional<Value> value = valueIn(view, place.substr(0, plus), view.lane);
  if (!value)
    refuseCommand("the thread has not set " + std::string(place.substr(0, plus)));
  return value->bits + offset;
}

std::string describeVariable(const Recorded &variable, unsigned lane) {
  u64 flat = variable.values[lane], size = variable.probe->numbers[0];
  std::string_view space = spaceOf(flat);
  return format("%s: %s of %s memory at 0x%lx", variable.probe->variableName().c_str(),
                size ? format("%lu bytes", size).c_str() : "the dynamic part", space.data(),
                space == "global" ? flat : u32(flat));
}

} // namespace

void WaveTrace::follow(const Wave &wave, Places &places) {
  previous = std::exchange(current, wave.current);
  if (previous && previous->isCall)
    calls.push_back(previous->address);
  else if (!calls.empty() && current->address == calls.back() + 4)
    calls.pop_back();

  const Probe *probe = current->probe;
  if (probe && probe->kind == ProbeKind::Statement) {
    forEachLane(wave.exec(), [&](unsigned lane) {
      if (!earlierStatements[lane] || hasLane(onLines, lane))
        earlierStatements[lane] = statements[lane];
      statements[lane] = current;
      depths[lane] = calls.size();
    });
    onLines = places.at(current->address).hasOwnLine ? onLines | wave.exec() : onLines & ~wave.exec();
  } else if (probe && probe->kind == ProbeKind::Assign) {
    record(registers[{calls.size(), probe->numbers[0]}][probe->name], wave);
  } else if (probe && probe->kind == ProbeKind::Variable) {
    record(variables[probe->name], wave);
  }
}

void WaveTrace::record(Recorded &recorded, const Wave &wave) {
  recorded.probe = current->probe;
  ++time;
  forEachLane(wave.exec(), [&](unsigned lane) {
    recorded.values[lane] = recorded.probe->value(wave, lane, 0);
    recorded.times[lane] = time;
  });
}

const std::map<std::string_view, Recorded> *WaveTrace::registersOf(unsigned lane) const {
  auto found = statements[lane] ? registers.find({depths[lane], statements[lane]->probe->numbers[0]}) : registers.end();
  return found == registers.end() ? nullptr : &found->second;
}

std::optional<Coordinates> ThreadView::builtIn(std::string_view name) const {
  const std::pair<std::string_view, Coordinates> all[] = {{"threadIdx", launch.threadId(wave, lane)},
                                                          {"blockIdx", wave.block->id},
                                                          {"blockDim", launch.dispatch.block},
                                                          {"gridDim", launch.dispatch.grid}};
  for (const auto &[own, values] : all)
    if (name == own)
      return values;
  return {};
}

std::optional<RegisterValue> ThreadView::valueOf(std::string_view name) const { return valueIn(*this, name, lane); }

std::optional<u64> ThreadView::addressOfVariable(std::string_view name) const {
  const Recorded *variable = findVariable(*this, name);
  return variable ? std::optional(variable->values[lane]) : std::nullopt;
}

std::span<const std::byte> ThreadView::bytesAt(u64 flat, u64 count) const {
  std::span<const std::byte> bytes = memoryAt(*this, spaceOf(flat), flat);
  if (count > bytes.size())
    refuseCommand(format("only %zu bytes are there", bytes.size()));
  return bytes.first(count);
}

void ThreadView::printLocals() const {
  if (scope.empty())
    say("No variable of the source is known here. They need nvcc -G or clang -g -O0.");
  for (const auto &[name, variable] : scope)
    try {
      if (variable.home != SourceVariable::Home::Enumerator)
        print(name);
    } catch (const Stop &refusal) {
      say("%s: %s", name.c_str(), refusal.cause.c_str());
    }
}

void ThreadView::print(std::string_view names) const {
  // A pair of registers is the only name with a sign in it.
  bool isExpression = !llvm::Regex("\\[[0-9]+:[0-9]+]").match(names) &&
                      llvm::Regex("[^[:alnum:]_%$ ]|% |[[:alnum:]_]%| %[0-9]").match(names);
  do {
    std::string name(isExpression ? std::exchange(names, {}) : takeWord(names));
    if (std::optional<Coordinates> sides = builtIn(name))
      say("%s = {x = %u, y = %u, z = %u}", name.c_str(), (*sides)[0], (*sides)[1], (*sides)[2]);
    else if (isExpression || sourceVariable(name) || Term::constant(name) || Term::memberOfThis(*this, name))
      say("%s = %s", name.c_str(), parseExpression(name)(*this).describe(*this).c_str());
    else if (const Recorded *variable = findVariable(*this, name))
      say("%s; use 'memory %s TYPE COUNT'", describeVariable(*variable, lane).c_str(), name.c_str());
    else if (isOneOf(name, "exec vcc scc"))
      say("%s = 0x%lx", name.c_str(), valueIn(*this, name, lane).value_or(Value{}).bits);
    else
      say("%s = %s", name.c_str(), describe(valueIn(*this, name, lane)).c_str());
  } while (!names.empty());
}

void ThreadView::printInHex(std::string_view text) const {
  Term term = parseExpression(text)(*this).decayed();
  say("%s = 0x%lx", std::string(text).c_str(), term.bits() & lowBits(8 * term.bytes));
}

void ThreadView::printLanes(std::string_view name) const {
  for (unsigned each = 0; each < wave.lanes; ++each)
    say("lane %2u%s %s", each,
        hasLane(wave.exec(), each) ? ": " : " (inactive):", describe(valueIn(*this, name, each)).c_str());
}

void ThreadView::printRegisters(std::string_view count) const {
  if (!wave.kernel->image->probes().has(ProbeKind::Statement)) {
    print("exec vcc scc");
    for (unsigned reg = 0; reg < wave.kernel->context.vectorRegisters; ++reg)
      print(format("v%u", reg));
    return;
  }
  std::map<u64, std::string_view> byTime;
  if (const auto *registers = trace.registersOf(lane))
    for (const auto &[name, recorded] : *registers)
      if (recorded.times[lane])
        byTime[recorded.times[lane]] = name;
  if (byTime.empty())
    say("The thread has set no register in this function yet.");
  u64 wanted = count.empty() ? 12 : parseNumber(count);
  for (size_t left = byTime.size(); const auto &[time, name] : byTime)
    if (left-- <= wanted)
      print(name);
}

void ThreadView::printVariables() const {
  if (trace.variables.empty())
    say("No variable in memory is known yet.");
  for (const auto &[symbol, recorded] : trace.variables)
    if (recorded.times[lane])
      say("%s", describeVariable(recorded, lane).c_str());
}

void ThreadView::printMemory(std::string_view words) const {
  constexpr unsigned perRow = 8;
  std::string_view place = takeWord(words), space;
  if (isOneOf(place, "global shared local"))
    space = std::exchange(place, takeWord(words));
  std::string_view type = words.empty() ? "u32" : takeWord(words);
  if (place.empty() || !isOneOf(type, types))
    refuseCommand("use: memory [global|shared|local] ADDRESS [TYPE [COUNT]], where TYPE is one of " +
                  std::string(types));
  u64 address = addressOf(*this, place), count = words.empty() ? 1 : parseNumber(words);
  unsigned width = parseNumber(type.substr(type.find_first_of("1368"))), size = width / 8;
  space = space.empty() ? spaceOf(address) : space;
  std::span<const std::byte> bytes = memoryAt(*this, space, address);
  if (count > bytes.size() / size)
    refuseCommand(format("only %zu bytes are there", bytes.size()));
  for (u64 first = 0; first < count; first += perRow) {
    std::string row;
    for (u64 i = first; i < std::min(count, first + perRow); ++i) {
      Value value{0, width};
      std::memcpy(&value.bits, &bytes[i * size], size);
      row += " " + formatAs(type, value);
    }
    say("0x%lx:%s", (space == "global" ? address : u32(address)) + first * size, row.c_str());
  }
}

} // namespace ptx2amd::sim
