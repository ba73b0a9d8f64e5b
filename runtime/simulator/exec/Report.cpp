#include "Report.h"

#include "Image.h"

namespace ptx2amd::sim {

std::string placeOf(const Image &image, u64 address) {
  SourcePosition position = image.sourceLines().inUserCode(address);
  return position.line ? position.describe() : format("instruction 0x%lx", address - image.base());
}

Coordinates coordinatesOf(u64 linear, const Coordinates &size) {
  return {u32(linear % size[0]), u32(linear / size[0] % size[1]), u32(linear / size[0] / size[1])};
}

std::string describeThread(const Launch &launch, const Coordinates &block, unsigned thread) {
  auto [x, y, z] = coordinatesOf(thread, launch.dispatch.block);
  return format("block (%u,%u,%u), thread (%u,%u,%u)", block[0], block[1], block[2], x, y, z);
}

std::string describeThread(const Launch &launch, const Wave &wave, unsigned lane) {
  return describeThread(launch, wave.block->id, wave.index * wave.lanes + lane);
}

std::string describeInstruction(const Kernel &kernel, u64 address) {
  const SourceLines &lines = kernel.image->sourceLines();
  std::vector<SourcePosition> positions = lines.near(address);
  std::string text;
  for (const SourcePosition &position : positions)
    text += format("\n  %s %s", text.empty() ? "at" : "inlined at", position.describe().c_str());
  if (unsigned line = positions.empty() ? 0 : positions.front().ptxLine; !lines.ptxText(line).empty())
    text += format("\n  PTX line %u: %s", line, lines.ptxText(line).c_str());
  if (kernel.image->probes().at(address))
    return text;
  return text + format("\n  instruction 0x%lx: %s", address - kernel.image->base(),
                       kernel.disassembleAt(address).text.c_str());
}

std::string describeStop(const Stop &stop, const Launch &launch, const Wave *wave) {
  std::string text = stop.cause + "\n  in kernel " + shortName(launch.kernel.name);
  if (wave) {
    unsigned lane = stop.lane >= 0 ? stop.lane : wave->firstActiveLane();
    text += ", " + describeThread(launch, *wave, lane) + describeInstruction(launch.kernel, wave->current->address);
  }
  return stop.related.empty() ? text : text + "\n" + stop.related;
}

std::string describeAccess(Access::Kind kind, unsigned bytes) {
  return format("%s %u-byte %s", bytes == 8 ? "an" : "a", bytes, nounFor(kind));
}

Stop outsideMemory(const Memory &memory, Access::Kind kind, unsigned bytes, u64 address, unsigned lane) {
  auto region = memory.find(address);
  const char *why = !region                              ? "is"
                    : region->holds(address + bytes - 1) ? "is to read-only memory,"
                                                         : "overruns, starting";
  return {
      Fault::IllegalAddress,
      format("%s at 0x%lx %s %s", describeAccess(kind, bytes).c_str(), address, why, memory.locate(address).c_str()),
      int(lane)};
}

Stop outsideSegment(const Wave &wave, Space space, Access::Kind kind, unsigned bytes, u32 offset, unsigned lane) {
  std::string segment = space == Space::Lds ? format("block's %zu bytes of shared memory (LDS)", wave.block->lds.size())
                                            : format("thread's %u bytes of local memory (scratch)", wave.scratchBytes);
  return {Fault::IllegalAddress,
          format("%s at offset %d is outside the %s", describeAccess(kind, bytes).c_str(), offset, segment.c_str()),
          int(lane)};
}

} // namespace ptx2amd::sim
