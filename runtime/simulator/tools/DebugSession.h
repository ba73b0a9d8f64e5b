// What the debugger remembers from one launch to the next: its input, its breakpoints, and how it was told to go on.
#pragma once

#include "SourceVariables.h"
#include "Watchpoints.h"
#include "exec/Report.h"
#include "exec/SourceLines.h"

#include <fstream>
#include <mutex>

namespace ptx2amd::sim {

class LineEditor;

struct Breakpoint {
  unsigned number;
  std::string name; // The end of a file's path, or with no line, a function's name or a part of a kernel's.
  unsigned line = 0;
  std::string conditionText;
  Expression condition;

  std::string describe() const {
    return (!line ? name : format("%s%s%u", name.c_str(), name.empty() ? "" : ":", line)) +
           (condition ? " if " + conditionText : "");
  }
  bool matches(const SourcePosition &position) const {
    return line == position.line && (name.empty() || position.isIn(name));
  }
  bool matches(const std::string &function) const { return function == name || function.ends_with("::" + name); }
};

class DebugSession {
public:
  static DebugSession &instance();

  /// Prompts for a command. Returns nothing at the end of the input, after which nothing stops any more.
  std::optional<std::string> readCommand();

  /// Held for a launch. Meanwhile Ctrl-C at a terminal sets `interrupted`, and does not end the program.
  void lock();
  void unlock();

  static inline std::atomic<bool> interrupted = false;
  std::vector<Breakpoint> breakpoints;
  std::vector<Watchpoint> watchpoints;
  unsigned breakpointsMade = 0; // Watchpoints too.
  /// If the user chose them, only this block and thread stop.
  std::optional<Coordinates> block, thread;
  /// A watchpoint refers to its type in one of these, so they are kept.
  std::map<std::shared_ptr<const Image>, SourceVariables> sourceVariables;
  bool hasStopped = false;
  bool isDetached = false;

private:
  DebugSession();
  std::optional<std::string> readLine();

  std::mutex oneLaunch;
  std::ifstream input;
  LineEditor *terminal = nullptr;
  std::string lastCommand;
};

[[gnu::format(printf, 1, 2)]] void say(const char *pattern, ...);
/// Ends a command with an error.
[[noreturn]] void refuseCommand(const std::string &cause);
u64 parseNumber(std::string_view word);

} // namespace ptx2amd::sim
