// The checker's findings in the whole process: their printing, and the exit status.
#pragma once

#include "Filter.h"

#include <map>
#include <mutex>
#include <set>

namespace ptx2amd::sim {

struct Announcement {
  Finding kind;
  std::string headline; // One line. Findings that share it are printed once.
  std::string message;
  std::string fullNames; // What the message has shortened, for suppressions to match.
};

class Session {
public:
  enum class Outcome : u8 { Suppressed, Repeated, New };

  /// It is never destroyed, because a launch may outlive the exit handlers.
  static Session &instance();

  /// Makes a process with findings end in failure. If the checker's settings are bad it does too, and says why.
  std::string start();

  bool wants(Finding kind) const { return filter.wants(kind); }
  Outcome announce(const Announcement &finding);
  /// Adds to the summary, which `ptx2amd exec --check` makes for all the processes that it has started.
  static void count(const std::map<std::string, u64> &timesByHeadline);
  /// Announces a finding and counts it.
  void report(const Announcement &finding, u64 times = 1);

  // See Checks.
  void hold(u64 key, Announcement finding);
  void withdraw(Finding kind, u64 key);
  void announceHeld(Finding kind);

  void finish();

private:
  struct Held {
    Announcement finding;
    u64 times = 0;
  };

  Session();

  Filter filter;
  std::string error;

  std::mutex mutex;
  std::set<std::string> announced;
  std::map<std::pair<Finding, u64>, std::map<std::string, Held>> held;
  int process = 0, exitStatus = 0;
};

} // namespace ptx2amd::sim
