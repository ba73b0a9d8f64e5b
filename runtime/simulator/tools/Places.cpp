#include "Places.h"

#include "exec/Image.h"

#include <llvm/Support/Regex.h>

namespace ptx2amd::sim {

Places::Places(const Kernel &kernel)
    : kernel(kernel), lines(kernel.image->sourceLines()), hasProbes(kernel.image->probes().has(ProbeKind::Statement)),
      readableName(demangled(kernel.name)) {}

const Place &Places::at(u64 address) {
  auto [entry, isNew] = places.try_emplace(address);
  Place &place = entry->second;
  if (isNew) {
    place = {lines.at(address), lines.inUserCode(address), {}, lines.hasOwnLine(address)};
    for (const SourcePosition &frame : place.frames)
      place.functions.push_back(
          bareName(demangled(&frame == &place.frames.back() ? lines.functionAt(address) : frame.function)));
  }
  return place;
}

bool Places::namesKernel(const Breakpoint &breakpoint) const {
  return contains(kernel.name, breakpoint.name) || contains(readableName, breakpoint.name);
}

bool Places::isWithin(const Breakpoint &breakpoint, const Instruction &instruction) {
  auto matches = [&](const auto &each) { return breakpoint.matches(each); };
  const Place &place = at(instruction.address);
  if (breakpoint.line)
    return std::ranges::any_of(place.frames, matches);
  return namesKernel(breakpoint) || (std::ranges::any_of(place.functions, matches) && !isInPrologue(instruction));
}

bool Places::arrives(const Breakpoint &breakpoint, const Instruction *from, const Instruction &to) {
  if (!from)
    return true;
  if (hasProbes && !at(to.address).hasOwnLine) // It is never the `from` of the next, which would then arrive again.
    return false;
  if (breakpoint.line)
    return !isWithin(breakpoint, *from) || goesBack(*from, to);
  return !isWithin(breakpoint, *from) && !lines.ptxText(at(from->address).ptxLine()).ends_with("ret;");
}

/// The back end lays blocks out in an order of its own, so the PTX's order counts where it is known.
bool Places::goesBack(const Instruction &from, const Instruction &to) {
  if (!hasProbes)
    return from.address >= to.address;
  unsigned after = at(to.address).ptxLine();
  return after && from.probe->numbers[0] == to.probe->numbers[0] && at(from.address).ptxLine() > after;
}

/// There the parameters have no values yet. It is the start of a function, as far as its positions have column 0.
bool Places::isInPrologue(const Instruction &instruction) {
  static const llvm::Regex header(R"((^| )\.(func|entry) )"), inColumnZero(R"(^\.loc [0-9]+ [0-9]+ 0)");
  auto [entry, isNew] = prologues.try_emplace(instruction.address);
  for (unsigned line = isNew ? at(instruction.address).ptxLine() : 0; line; --line) {
    std::string text = lines.ptxText(line);
    if (header.match(text) || (text.starts_with(".loc ") && !(entry->second = inColumnZero.match(text))))
      break;
  }
  return entry->second;
}

} // namespace ptx2amd::sim
