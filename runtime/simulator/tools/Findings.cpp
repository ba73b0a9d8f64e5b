#include "Findings.h"

#include "exec/Image.h"

namespace ptx2amd::sim {

Findings::Findings(const Launch &launch, Tool *debugger) : launch(launch), debugger(debugger) {}

Findings::~Findings() {
  std::map<std::string, u64> times;
  for (const auto &[site, count] : counts)
    if (!suppressed.contains(site))
      times[headline(site)] += count;
  Session::count(times);
}

std::string Findings::headline(const Site &site) const {
  auto [kind, address, other] = site;
  const Image &image = *launch.kernel.image;
  std::set<std::string> places{placeOf(image, address), placeOf(image, other ? other : address)};
  std::string text = titleOf(kind) + " at " + *places.begin();
  if (places.size() > 1)
    text += " and " + *places.rbegin();
  return text + ", in " + shortName(launch.kernel.name);
}

void Findings::announce(const Site &site, const Wave &wave, const Stop &stop) {
  std::string line = headline(site);
  if (stop.fault != Fault::None && !verdict)
    verdict = {stop.fault, "the launch fails, for the " + line};
  Session::Outcome outcome = session.announce(
      {std::get<Finding>(site), line, describeStop(stop, launch, &wave), demangled(launch.kernel.name)});
  if (outcome == Session::Outcome::Suppressed)
    suppressed.insert(site);
  else if (outcome == Session::Outcome::New && debugger)
    debugger->afterFault("", &wave, stop.lane);
}

} // namespace ptx2amd::sim
