#include "Pieces.h"

#include "Arguments.h"
#include "Profile.h"

#include <algorithm>
#include <utility>

namespace ptx2amd::runtime {

void reserve(ptx2amd_stream_s &stream, Buffer &buffer, size_t bytes) {
  if (bytes <= buffer.capacity)
    return;
  Buffers &buffers = stream.device.deviceBuffers;
  buffers.giveBack(std::exchange(buffer, buffers.take(bytes)), stream.queue.get());
}

void setLastArgument(const ptx2amd_kernel_s &kernel, std::span<std::byte> arguments, Bytes value) {
  if (arguments.size() < value.size())
    throw Error(PTX2AMD_INVALID_VALUE, "'", kernel.info.name, "' takes no argument for its shared memory");
  std::ranges::copy(value, arguments.last(value.size()).begin());
}

void submitPiece(Queue &queue, const ptx2amd_kernel_s &kernel, const Dispatch &whole, const Dim3 &grid,
                 const Dim3 &offset, uint64_t firstBlock) {
  const object::Entry *alias = kernel.module.findEntry(concat(whole.function.entry->name, abi::splitSuffix));
  if (!alias || whole.cooperative)
    throw Error(PTX2AMD_INVALID_LAUNCH, "'", kernel.info.name, "' cannot be launched in pieces, so its grid can be ",
                grid[0], " blocks wide, not ", whole.grid[0]);
  std::vector<std::byte> segment = buildArguments(whole, offset);
  segment.resize(std::max<size_t>(segment.size(), alias->explicitBytes()));
  std::string profile =
      whole.profile.empty() ? "" : ProfileLine(whole.profile).add("first_block", firstBlock).unfinished();
  Dispatch piece = whole;
  piece.function = kernel.module.program->function(*alias);
  piece.arguments = segment;
  piece.grid = grid;
  piece.profile = profile;
  queue.dispatch(piece);
}

void submit(Queue &queue, const ptx2amd_kernel_s &kernel, const Dispatch &whole, const Dim3 &largest) {
  if (largest == whole.grid)
    return queue.dispatch(whole);
  auto [width, height, depth] = whole.grid;
  for (uint32_t z = 0; z < depth; z += largest[2])
    for (uint32_t y = 0; y < height; y += largest[1])
      for (uint32_t x = 0; x < width; x += largest[0])
        submitPiece(
            queue, kernel, whole,
            {std::min(largest[0], width - x), std::min(largest[1], height - y), std::min(largest[2], depth - z)},
            {x, y, z}, (uint64_t(z) * height + y) * width + x);
}

} // namespace ptx2amd::runtime
