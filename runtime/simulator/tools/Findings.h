// Counts what the checker finds in a launch, and describes each distinct finding once.
#pragma once

#include "Session.h"
#include "exec/Report.h"

#include <map>

namespace ptx2amd::sim {

/// The findings of one launch.
class Findings {
public:
  /// `debugger` may be null.
  Findings(const Launch &launch, Tool *debugger);
  ~Findings();

  bool wants(Finding kind) const { return session.wants(kind); }

  /// Notes a finding at the wave's instruction. `other` is the address of a second instruction that is involved.
  /// `describe` returns a Stop, and is called only for the first of its kind there.
  template <class Describe> void add(Finding kind, const Wave &wave, Describe describe, u64 other = 0) {
    if (wants(kind) && !counts[{kind, wave.current->address, other}]++)
      announce({kind, wave.current->address, other}, wave, describe());
  }
  /// Notes a fault that has stopped the launch, and that its caller prints.
  void addFault(const Wave &wave) { counts[{Finding::Fault, wave.current->address, 0}] = 1; }

  /// How the launch fails. It does only for what NVIDIA's GPUs would stop at.
  std::optional<Stop> verdict;

private:
  using Site = std::tuple<Finding, u64, u64>;

  void announce(const Site &site, const Wave &wave, const Stop &stop);
  /// One line, which is the same for all instructions of a source line.
  std::string headline(const Site &site) const;

  const Launch &launch;
  Tool *debugger;
  Session &session = Session::instance();
  std::map<Site, u64> counts;
  std::set<Site> suppressed;
};

} // namespace ptx2amd::sim
