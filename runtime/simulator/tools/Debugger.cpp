// Stops threads at source lines and at faults, and takes commands. With probes it stops only between PTX instructions.
#include "DebugSession.h"
#include "DebugValues.h"
#include "Places.h"
#include "exec/Image.h"

#include <llvm/Support/Regex.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace ptx2amd::sim {
namespace {

constexpr char help[] =
    R"(break [FILE:]LINE | NAME     Stop at a source line, or where a kernel or function starts; alone, list the breakpoints
break ... if EXPRESSION      Stop only in a thread where this holds, as in: break 13 if j == 5 && threadIdx.x > 3
watch EXPRESSION             Stop when its value changes
delete [NUMBER]              Remove a breakpoint or watchpoint, or all of them
continue                     Run to the next breakpoint or fault
step, next                   Run to this thread's next source line; next does not stop within calls
stepi                        Run one PTX instruction, or one machine instruction in code without probes
finish                       Run until this function returns
block X[,Y[,Z]] | any        Choose a block; from now on only it stops
thread X[,Y[,Z]] | any       Choose a thread; from now on only it stops
threads                      Show where each thread of the block is
backtrace                    Show the line, and the calls that led to it
list, ptx                    Show the source around the line, or the PTX around the instruction
print EXPRESSION             Show a value, such as sum, tile[2][i] or p->x. The source's variables need nvcc -G
print/x EXPRESSION           Show an integer in hexadecimal
locals                       Show the source's variables that are in scope
print REGISTER...            Show a PTX register such as %r4, or sN, vN, aN, v[2:3], exec, vcc, scc or m0
lanes REGISTER               Show a register in every lane of the wave
registers [COUNT]            Show the registers that the thread set last
variables                    List the shared, local and module variables that the thread uses
memory [SPACE] ADDRESS[+BYTES] [TYPE [COUNT]]
                             Show memory. SPACE is global, shared or local, ADDRESS is a variable, a register or
                             a number, and TYPE is u8 to u64, i8 to i64, f16, bf16, f32 or f64
quit                         End the program)";

/// Exit handlers would wait for the launch that is stopped.
[[noreturn]] void endProgram() {
  std::fflush(stdout);
  std::_Exit(1);
}

Coordinates parseCoordinates(std::string_view text, const Coordinates &size) {
  Coordinates result{};
  consumePrefix(text, "(");
  consumeSuffix(text, ")");
  for (unsigned axis = 0; axis < 3 && (!axis || !text.empty()); ++axis) {
    std::string_view part = text.substr(0, text.find(','));
    if (parseNumber(part) >= size[axis])
      refuseCommand(format("the coordinates must be below (%u,%u,%u)", size[0], size[1], size[2]));
    result[axis] = parseNumber(part);
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  return result;
}

class Debugger final : public Tool {
public:
  explicit Debugger(const Launch &launch)
      : launch(launch), kernel(launch.kernel), lines(kernel.image->sourceLines()),
        hasProbes(kernel.image->probes().has(ProbeKind::Statement)), turn(session) {}

  std::unique_ptr<Observer> observe() override;

  void enter(const Block &block, const std::vector<WaveTrace> &traces) { resident[&block] = &traces; }
  void leave(const Block &block) {
    resident.erase(&block);
    std::erase_if(session.watchpoints, [&](const Watchpoint &watchpoint) {
      if (watchpoint.endsWith(block))
        say("Watchpoint %u is deleted, since its block has ended.", watchpoint.number);
      return watchpoint.endsWith(block);
    });
  }

  void beforeInstruction(const Wave &running, WaveTrace &trace) {
    if (session.isDetached)
      return;
    trace.follow(running, places);
    for (Watchpoint &watchpoint : session.watchpoints)
      if (std::optional<unsigned> suspect = watchpoint.suspect(running))
        if (std::optional<std::string> change = watchpoint.change(viewOf(running, *suspect)))
          return stopAt(running, *suspect, *change);
    if (isStepping(running) && isEnding(running))
      return stopAt(running, lane, "The thread ends");
    const Probe *probe = running.current->probe;
    if (!running.exec() || (hasProbes && !(probe && probe->kind == ProbeKind::Statement)))
      return;
    if (!std::exchange(session.hasStopped, true))
      return stopAt(running.block->waves[0], 0, "Stopped at the first launch,", &running);
    if (DebugSession::interrupted.exchange(false))
      return stopAt(running, running.firstActiveLane(), "Interrupted");
    if (isStepping(running) && hasStepped(running, trace))
      return stopAt(running, lane, "Stepped");
    if (LaneMask lanes = session.breakpoints.empty() ? 0 : chosenLanes(running))
      for (const Breakpoint &breakpoint : session.breakpoints)
        if (LaneMask hit = meetingCondition(breakpoint, running, lanesAt(breakpoint, running, trace, lanes)))
          return stopAt(running, &running == wave && hasLane(hit, lane) ? lane : std::countr_zero(hit),
                        format("Breakpoint %u", breakpoint.number));
  }

  /// An empty message has been printed already.
  void afterFault(const std::string &message, const Wave *running, int faultLane) override {
    if (session.isDetached || !running)
      return;
    if (!message.empty())
      say("Fault: %s", message.c_str());
    session.hasStopped = true;
    stopped = wave = running;
    lane = faultLane >= 0 ? faultLane : running->firstActiveLane();
    list(0);
    converse();
  }

private:
  enum class Stepping : u8 { No, Instruction, Line, OverCalls, Out };

  const WaveTrace &traceOf(const Wave &some) const { return (*resident.at(some.block))[some.index]; }
  ThreadView view() { return viewOf(*wave, lane); }

  ThreadView viewOf(const Wave &some, unsigned ofLane) {
    const Instruction *statement = traceOf(some).statements[ofLane];
    unsigned ptxLine = hasProbes ? places.at(statement ? statement->address : firstStatement()).ptxLine() : 0;
    auto [scope, isNew] = scopes.try_emplace(ptxLine);
    if (isNew && ptxLine)
      scope->second = session.sourceVariables.try_emplace(kernel.image, lines.ptx()).first->second.at(ptxLine);
    return {launch, some, traceOf(some), ofLane, scope->second};
  }

  /// A condition that cannot be evaluated stops the thread too, so that it is not missed in silence.
  LaneMask meetingCondition(const Breakpoint &breakpoint, const Wave &running, LaneMask lanes) {
    LaneMask met = breakpoint.condition ? 0 : lanes;
    try {
      forEachLane(lanes & ~met, [&](unsigned each) {
        met |= LaneMask(breakpoint.condition(viewOf(running, each)).isTrue()) << each;
      });
    } catch (const Stop &refusal) {
      say("error: in the condition of breakpoint %u: %s", breakpoint.number, refusal.cause.c_str());
      return lanes;
    }
    return met;
  }

  unsigned linearThread(const Coordinates &id) const {
    return (id[2] * launch.dispatch.block[1] + id[1]) * launch.dispatch.block[0] + id[0];
  }

  /// The active lanes that may stop at a breakpoint.
  LaneMask chosenLanes(const Wave &running) const {
    if (session.block && *session.block != running.block->id)
      return 0;
    if (!session.thread)
      return running.exec();
    unsigned linear = linearThread(*session.thread);
    bool isHere =
        linear / running.lanes == running.index && coordinatesOf(linear, launch.dispatch.block) == *session.thread;
    return isHere ? running.exec() & LaneMask(1) << linear % running.lanes : 0;
  }

  LaneMask lanesAt(const Breakpoint &breakpoint, const Wave &running, const WaveTrace &trace, LaneMask lanes) {
    LaneMask hit = 0;
    forEachLane(places.isWithin(breakpoint, *running.current) ? lanes : 0, [&](unsigned each) {
      const Instruction *from = hasProbes ? trace.earlierStatements[each] : trace.previous;
      hit |= LaneMask(places.arrives(breakpoint, from, *running.current)) << each;
    });
    return hit;
  }

  bool isEnding(const Wave &some) const {
    return kernel.disassembleAt(some.current->address).text.starts_with("s_endpgm");
  }

  bool isStepping(const Wave &running) const {
    return stepping != Stepping::No && &running == wave && running.block->id == steppingBlock;
  }

  size_t depthAt(const WaveTrace &trace, u64 address) {
    size_t depth = places.at(address).frames.size();
    for (u64 call : trace.calls)
      depth += std::max<size_t>(places.at(call).frames.size(), 1);
    return depth;
  }

  bool hasStepped(const Wave &running, const WaveTrace &trace) {
    if (!hasLane(running.exec(), lane) && (hasProbes || stepping != Stepping::Instruction))
      return false;
    if (std::exchange(isCatchingUp, false))
      return false;
    const SourcePosition &position = places.at(running.current->address).line;
    if (stepping == Stepping::Instruction || !position.line)
      return stepping == Stepping::Instruction;
    size_t depth = depthAt(trace, running.current->address);
    if (stepping == Stepping::Out)
      return depth < steppingDepth;
    if (stepping == Stepping::Line)
      return position.describe() != steppingFrom;
    // The frame that the step began in, or one further out, must have come to another line.
    const std::vector<SourcePosition> &frames = places.at(running.current->address).frames;
    return depth - frames.size() < steppingDepth &&
           frames[depth > steppingDepth ? depth - steppingDepth : 0].describe() != steppingFrom;
  }

  void startStepping(Stepping how) {
    u64 address = programCounter(*wave, lane);
    const Place &place = places.at(address);
    if (isEnding(*wave))
      refuseCommand("the thread has ended; choose another, or continue");
    if (how != Stepping::Instruction && !place.line.line && lines.linesWithCode("").empty())
      refuseCommand("this code has no line tables; use stepi, or compile it with -g");
    // Frames within the toolkit's headers count as part of the line that called them.
    auto own = std::ranges::find(place.frames, place.line.describe(), &SourcePosition::describe);
    steppingDepth = std::max<size_t>(depthAt(traceOf(*wave), address) - (own - place.frames.begin()), 1);
    if (how == Stepping::Out && steppingDepth == 1)
      refuseCommand("the thread is in the kernel itself; use continue");
    stepping = how;
    isCatchingUp = wave != stopped && (!hasProbes || !traceOf(*wave).statements[lane]);
    steppingBlock = wave->block->id;
    steppingFrom = place.line.describe();
  }

  void stopAt(const Wave &shown, unsigned shownLane, const std::string &reason, const Wave *running = nullptr) {
    stopped = running ? running : &shown;
    wave = &shown;
    lane = shownLane;
    say("%s in kernel %s", reason.c_str(), readableName.c_str());
    showPlace();
    converse();
  }

  /// A wave that is not the one that stopped has finished its current instruction.
  u64 programCounter(const Wave &some, unsigned ofLane) const {
    if (const Instruction *statement = traceOf(some).statements[ofLane])
      return statement->address;
    if (hasProbes && !traceOf(some).previous)
      return firstStatement();
    return &some == stopped ? some.current->address
           : some.next      ? some.next->address
                            : some.current->address + some.current->size;
  }

  u64 firstStatement() const {
    constexpr u64 longestPrologue = 1 << 16;
    for (u64 address = kernel.entry; address < kernel.entry + longestPrologue; address += 4)
      if (const Probe *probe = kernel.image->probes().at(address); probe && probe->kind == ProbeKind::Statement)
        return address;
    return kernel.entry;
  }

  static const char *stateOf(const Wave &some, unsigned ofLane) {
    return some.state == Wave::State::Ended       ? " (ended)"
           : !hasLane(some.exec(), ofLane)        ? " (inactive)"
           : some.state == Wave::State::AtBarrier ? " (at a barrier)"
                                                  : "";
  }

  void showPlace() const {
    bool hasEnded = wave->state == Wave::State::Ended;
    say("  %s%s%s", describeThread(launch, *wave, lane).c_str(), stateOf(*wave, lane),
        hasEnded ? "" : describeInstruction(kernel, programCounter(*wave, lane)).c_str());
    if (!hasEnded)
      list(0);
  }

  /// Neighbours that are at one line share a row.
  void showThreads() {
    auto [width, height, depth] = launch.dispatch.block;
    auto describe = [&](unsigned thread) {
      const Wave &some = wave->block->waves[thread / wave->lanes];
      const SourcePosition &position = places.at(programCounter(some, thread % some.lanes)).line;
      bool hasLine = position.line && some.state != Wave::State::Ended;
      return (hasLine ? " " + position.describe() : "") + stateOf(some, thread % some.lanes);
    };
    for (unsigned first = 0, next = 1; first < width * height * depth; ++next) {
      if (next < width * height * depth && describe(next) == describe(first))
        continue;
      Coordinates from = coordinatesOf(std::exchange(first, next), launch.dispatch.block);
      Coordinates to = coordinatesOf(next - 1, launch.dispatch.block);
      say("(%u,%u,%u) to (%u,%u,%u):%s", from[0], from[1], from[2], to[0], to[1], to[2], describe(next - 1).c_str());
    }
  }

  void list(unsigned around) const {
    SourcePosition position = lines.inUserCode(programCounter(*wave, lane));
    if (!position.line && around)
      refuseCommand("this instruction has no source line; compile with -g");
    if (around && !lines.textOf(position))
      refuseCommand("cannot read " + position.describe());
    if (position.isPtx())
      return around ? listPtx() : void();
    unsigned here = position.line;
    for (position.line = here > around ? here - around : 1; position.line <= here + around; ++position.line)
      if (std::optional<std::string> text = lines.textOf(position))
        say("%s%5u  %s", position.line == here ? "=>" : "  ", position.line, text->c_str());
  }

  void listPtx() const {
    constexpr unsigned around = 12;
    std::vector<SourcePosition> frames = lines.near(programCounter(*wave, lane));
    unsigned here = frames.empty() ? 0 : frames.front().ptxLine;
    if (lines.ptxText(here).empty())
      refuseCommand("the code object holds no PTX for this instruction; compile it with -g");
    for (unsigned line = here > around ? here - around : 1; line <= here + around; ++line)
      if (std::string text = lines.ptxText(line); !text.empty() && !text.starts_with(".loc "))
        say("%s%5u  %s", line == here ? "=>" : "  ", line, text.c_str());
  }

  void converse() {
    stepping = Stepping::No;
    for (bool resumes = false; !resumes;) {
      auto command = session.readCommand();
      try {
        resumes = !command || obey(*command);
      } catch (const Stop &refusal) {
        say("error: %s", refusal.cause.c_str());
      }
    }
  }

  /// Returns true if the run goes on.
  bool obey(std::string_view rest) {
    constexpr std::pair<std::string_view, Stepping> steps[] = {{"step s", Stepping::Line},
                                                               {"stepi si", Stepping::Instruction},
                                                               {"next n", Stepping::OverCalls},
                                                               {"finish", Stepping::Out}};
    std::string_view verb = takeWord(rest);
    if (verb == "info" && isOneOf(rest, "locals threads registers break breakpoints"))
      verb = std::exchange(rest, {});
    for (auto [names, how] : steps)
      if (isOneOf(verb, names))
        return startStepping(how), true;
    if (isOneOf(verb, "continue c"))
      return true;
    if (isOneOf(verb, "break b breakpoints"))
      rest.empty() ? listBreakpoints() : addBreakpoint(rest);
    else if (verb == "watch")
      addWatchpoint(rest);
    else if (isOneOf(verb, "delete d"))
      deleteBreakpoints(rest);
    else if (isOneOf(verb, "block thread"))
      rest.empty() ? showPlace() : choose(verb == "block", rest);
    else if (isOneOf(verb, "quit q"))
      endProgram();
    else
      show(verb, rest);
    return false;
  }

  void show(std::string_view verb, std::string_view rest) {
    if (verb == "threads")
      showThreads();
    else if (isOneOf(verb, "backtrace bt where"))
      backtrace();
    else if (isOneOf(verb, "list l"))
      list(4);
    else if (verb == "ptx")
      listPtx();
    else if (isOneOf(verb, "print p"))
      view().print(rest);
    else if (isOneOf(verb, "print/x p/x"))
      view().printInHex(rest);
    else if (verb == "locals")
      view().printLocals();
    else if (verb == "lanes")
      view().printLanes(rest);
    else if (isOneOf(verb, "registers r"))
      view().printRegisters(rest);
    else if (verb == "variables")
      view().printVariables();
    else if (isOneOf(verb, "memory x"))
      view().printMemory(rest);
    else if (isOneOf(verb, "help h"))
      say("%s", help);
    else
      refuseCommand("there is no command '" + std::string(verb) + "'; try help");
  }

  void listBreakpoints() const {
    for (const Watchpoint &watchpoint : session.watchpoints)
      say("Watchpoint %u on %s", watchpoint.number, watchpoint.text.c_str());
    if (session.breakpoints.empty())
      say("There are no breakpoints. Name a line, FILE:LINE or a kernel to set one.");
    for (const Breakpoint &breakpoint : session.breakpoints)
      say("Breakpoint %u at %s", breakpoint.number, breakpoint.describe().c_str());
  }

  /// The file of the thread's line, or else of the kernel's first.
  std::string currentFile() const {
    constexpr u64 searched = 256;
    std::string file = lines.inUserCode(programCounter(*wave, lane)).file;
    for (u64 offset = 0; file.empty() && offset < searched; offset += 4)
      file = lines.inUserCode(kernel.entry + offset).file;
    return file.substr(file.rfind('/') + 1);
  }

  void addWatchpoint(std::string_view text) {
    session.watchpoints.emplace_back(session.breakpointsMade + 1, text, view());
    say("Watchpoint %u on %s", ++session.breakpointsMade, std::string(text).c_str());
  }

  void addBreakpoint(std::string_view words) {
    llvm::SmallVector<llvm::StringRef, 4> parts;
    bool hasCondition = llvm::Regex("^(.*) if( |$|(\\())(.*)").match(words, &parts);
    std::string_view text = hasCondition ? std::string_view(parts[1]) : words;
    Breakpoint breakpoint{session.breakpointsMade + 1, std::string(text)};
    if (hasCondition) {
      breakpoint.conditionText = (parts[3] + parts[4]).str();
      breakpoint.condition = parseExpression(breakpoint.conditionText);
    }
    if (llvm::Regex("^([^(<]*:)?[0-9]+ |^[0-9]+[^0-9:][^:]*$").match(text))
      refuseCommand("only 'if EXPRESSION' can follow the line");
    std::string note;
    size_t digits = text.find_last_not_of("0123456789") + 1;
    if (digits < text.size() && (!digits || text[digits - 1] == ':')) {
      breakpoint.name = digits ? std::string(text.substr(0, digits - 1)) : currentFile();
      breakpoint.line = std::clamp<u64>(parseNumber(text.substr(digits)), 1, ~0u);
      // A later launch may bring more code, so the breakpoint stays as it was asked for.
      if (std::set<unsigned> known = lines.linesWithCode(breakpoint.name); !known.contains(breakpoint.line)) {
        auto next = known.upper_bound(breakpoint.line);
        note = ", which has no code so far" + (next == known.end() ? "" : format("; line %u has", *next));
      }
    }
    session.breakpoints.push_back(breakpoint);
    say("Breakpoint %u at %s%s", ++session.breakpointsMade, breakpoint.describe().c_str(), note.c_str());
  }

  void deleteBreakpoints(std::string_view number) {
    auto isMeant = [&](const auto &point) { return number.empty() || point.number == parseNumber(number); };
    if (!(std::erase_if(session.breakpoints, isMeant) + std::erase_if(session.watchpoints, isMeant)) && !number.empty())
      refuseCommand("there is no such breakpoint");
  }

  void choose(bool isBlock, std::string_view text) {
    std::optional<Coordinates> &choice = isBlock ? session.block : session.thread;
    if (text == "any")
      return choice.reset();
    choice = parseCoordinates(text, isBlock ? launch.dispatch.grid : launch.dispatch.block);
    unsigned linear = isBlock ? wave->index * wave->lanes + lane : linearThread(*choice);
    for (auto [block, traces] : resident)
      if (block->id == session.block.value_or(wave->block->id)) {
        wave = &block->waves[linear / wave->lanes];
        lane = linear % wave->lanes;
        return showPlace();
      }
    say("That block is not running now. It is the one that stops at breakpoints from here on.");
  }

  void backtrace() {
    std::vector<u64> addresses = traceOf(*wave).calls;
    addresses.push_back(programCounter(*wave, lane));
    unsigned depth = 0;
    for (auto address = addresses.rbegin(); address != addresses.rend(); ++address) {
      std::string outermost = demangled(lines.functionAt(*address));
      std::vector<SourcePosition> frames = lines.near(*address);
      for (const SourcePosition &frame : frames)
        say("#%u %s at %s", depth++, (&frame == &frames.back() ? outermost : demangled(frame.function)).c_str(),
            frame.describe().c_str());
      if (frames.empty())
        say("#%u %s at instruction 0x%lx", depth++, outermost.c_str(), *address - kernel.image->base());
    }
  }

  DebugSession &session = DebugSession::instance();
  const Launch &launch;
  const Kernel &kernel;
  const SourceLines &lines;
  const bool hasProbes;
  const std::string readableName = demangled(kernel.name);
  std::lock_guard<DebugSession> turn;
  std::map<const Block *, const std::vector<WaveTrace> *> resident;
  Places places{kernel};
  std::map<unsigned, SourceScope> scopes; // By line of the PTX.

  const Wave *wave = nullptr, *stopped = nullptr;
  unsigned lane = 0;
  Stepping stepping = Stepping::No;
  bool isCatchingUp = false; // The wave to step has yet to reach the instruction that was shown.
  Coordinates steppingBlock{};
  std::string steppingFrom;
  size_t steppingDepth = 0;
};

class BlockDebugger final : public Observer {
public:
  explicit BlockDebugger(Debugger &debugger) : debugger(debugger) {}
  ~BlockDebugger() override { debugger.leave(*block); }

  void afterStart(const Block &started) override {
    if (block) // A finished block's storage is used again.
      debugger.leave(*block);
    block = &started;
    traces.assign(block->waves.size(), {});
    debugger.enter(started, traces);
  }

  void beforeInstruction(const Wave &wave) override { debugger.beforeInstruction(wave, traces[wave.index]); }

  void beforeAccess(const Wave &wave, const Access &access, Space, LaneMask lanes) override {
    if (access.kind != Access::Kind::Load)
      for (Watchpoint &watchpoint : DebugSession::instance().watchpoints)
        watchpoint.beforeStore(wave, access, lanes);
  }

private:
  Debugger &debugger;
  const Block *block = nullptr;
  std::vector<WaveTrace> traces;
};

std::unique_ptr<Observer> Debugger::observe() { return std::make_unique<BlockDebugger>(*this); }

} // namespace

std::unique_ptr<Tool> createDebugger(const Launch &launch) { return std::make_unique<Debugger>(launch); }

} // namespace ptx2amd::sim
