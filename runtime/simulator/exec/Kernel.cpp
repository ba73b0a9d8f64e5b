#include "Kernel.h"

#include "Image.h"
#include "Report.h"
#include "hazards/HazardCheck.h"
#include "timing/Cost.h"

namespace ptx2amd::sim {

using namespace llvm::amdhsa;

namespace {

CodeContext contextOf(const kernel_descriptor_t &descriptor, const Arch &arch) {
  u32 rsrc1 = descriptor.compute_pgm_rsrc1;
  bool wave32 =
      arch.generation >= 10 && (descriptor.kernel_code_properties & KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32);
  CodeContext context{.arch = &arch, .waveSize = wave32 ? 32u : 64u, .scalarRegisters = sgpr::vcc};
  context.ieeeMode = arch.generation < 12 && (rsrc1 & COMPUTE_PGM_RSRC1_GFX6_GFX11_ENABLE_IEEE_MODE);
  if (arch.generation < 10)
    context.scalarRegisters = (descriptorField(rsrc1, COMPUTE_PGM_RSRC1_GRANULATED_WAVEFRONT_SGPR_COUNT) + 1) * 8;

  unsigned granule = wave32 || arch.hasUnifiedAccumulators() ? 8 : 4;
  unsigned total = (descriptorField(rsrc1, COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT) + 1) * granule;
  context.vectorRegisters = total;
  if (arch.hasUnifiedAccumulators()) {
    unsigned offset = (descriptorField(descriptor.compute_pgm_rsrc3, COMPUTE_PGM_RSRC3_GFX90A_ACCUM_OFFSET) + 1) * 4;
    context.vectorRegisters = std::min(offset, total);
    context.accumulators = total - context.vectorRegisters;
  } else if (arch.cdna) {
    context.accumulators = total;
  }
  return context;
}

} // namespace

Kernel::Kernel(std::shared_ptr<const Image> image, u64 descriptorAddress, const Arch &arch)
    : image(image), name(image->kernelAt(descriptorAddress)), descriptorAddress(descriptorAddress) {
  std::memcpy(&descriptor, reinterpret_cast<const void *>(descriptorAddress), sizeof descriptor);
  context = contextOf(descriptor, arch);
  // Firmware that preloads arguments skips the code that would load them.
  constexpr unsigned preloadPrologue = 256;
  bool preloads = descriptor.kernarg_preload & KERNARG_PRELOAD_SPEC_LENGTH;
  entry = descriptorAddress + descriptor.kernel_code_entry_byte_offset + (preloads ? preloadPrologue : 0);
  if (settings().checksWaitStates && image->checksWaitStates)
    hazards = std::make_unique<HazardCheck>(arch);
}

Kernel::~Kernel() = default;

Disassembly Kernel::disassembleAt(u64 address) const {
  return disassemble(*context.arch, context.waveSize, image->codeAt(address));
}

InstructionPtr Kernel::decodeAt(u64 address) const {
  std::span<const u8> code = image->codeAt(address);
  auto [text, size] = disassembleAt(address);
  InstructionPtr result;
  std::shared_ptr<const Cost> cost;
  try {
    if (!size)
      stop(Fault::IllegalInstruction, "the word 0x%08x is no %s instruction",
           *reinterpret_cast<const u32 *>(code.data()), context.arch->name.c_str());
    result = decode(text, context, code.first(size));
    if (hazards)
      hazards->addInstruction(address, Footprint::of(text, context, code));
    if (settings().timing)
      cost = std::make_shared<Cost>(Cost::of(text, context, code, instructions.size() - 1));
  } catch (const Stop &refusal) {
    result = instruction([refusal](Wave &) { throw Stop(refusal); });
  }
  const Probe *probe = image->probes().at(address);
  if (probe && probe->kind == ProbeKind::Abort)
    result = instruction([](Wave &wave) {
      if (wave.exec())
        throw Aborted();
    });
  if (probe && probe->kind == ProbeKind::Seat && probe->fitsIn(context.vectorRegisters))
    result = instruction([](Wave &wave) {
      if (wave.exec())
        wave.block->id = seatOf(wave);
    });
  result->probe = probe && probe->fitsIn(context.vectorRegisters) ? probe : nullptr;
  result->address = address;
  result->size = size;
  result->cost = std::move(cost);
  return result;
}

const Instruction *Kernel::instructionAt(u64 address) const {
  if (address % 4 || image->codeAt(address).size() < 4)
    stop(Fault::IllegalInstruction, "control goes to 0x%lx, which is outside the code", address);
  std::lock_guard lock(mutex);
  InstructionPtr &slot = instructions[address];
  if (!slot)
    slot = decodeAt(address);
  return slot.get();
}

const Instruction *Kernel::successorOf(const Instruction &from, u64 address) const {
  const Instruction *successor = instructionAt(address);
  if (!hazards)
    return successor;
  std::lock_guard lock(mutex);
  if (const auto &finding = hazards->addStep(from.address, address))
    throw Stop{Fault::MissingWait, "an instruction needs " + finding->violation.need, -1,
               "  the one in need is" + describeInstruction(*this, finding->later) + "\n  the earlier one is" +
                   describeInstruction(*this, finding->violation.earlier)};
  return successor;
}

const Stretch *Kernel::stretchFrom(const Instruction &first) const {
  constexpr unsigned longest = 256; // Each jump into long straight code starts a stretch of its own.
  std::lock_guard lock(mutex);
  Stretch &stretch = stretches.emplace_back();
  const Instruction *at = &first;
  for (; at->effect != Effect::Any && at->next && stretch.instructions < longest; at = at->next) {
    stretch.uses.add(at->uses);
    ++stretch.instructions;
    stretch.vectorInstructions += at->unit == Unit::Vector;
    stretch.last = at;
    if (at->effect != Effect::None)
      stretch.working.push_back(at);
  }
  stretch.following = at;
  first.stretch.store(&stretch, std::memory_order_release);
  return &stretch;
}

size_t Kernel::decodedCount() const {
  std::lock_guard lock(mutex);
  return instructions.size();
}

} // namespace ptx2amd::sim
