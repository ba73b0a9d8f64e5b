// Fatbins, cubins, and the host files and archives that carry them. What is read must survive being written again.
#include "Fuzz.h"
#include "ptx2amd/Base/Cubin.h"
#include "ptx2amd/Base/Elf.h"
#include "ptx2amd/Base/Format.h"
#include "ptx2amd/Base/HostFile.h"
#include "ptx2amd/Jit/Capability.h"
#include "ptx2amd/Jit/Program.h"

#include <elf.h>

using namespace ptx2amd::container;

static void writeAgain(FatbinEntry entry) {
  constexpr size_t largest = 64 << 10; // Keeps the fuzzer fast.
  std::string raw = entry.contents();
  if (raw.size() > largest || (entry.kind != EntryKind::Ptx && entry.compression == Compression::None))
    return;
  entry.stored = raw;
  std::string written = writeFatbin({&entry, 1});
  if (measureImage(written.data()).size() != written.size() || readFatbin(written).entries.at(0).contents() != raw)
    std::abort();
}

void fuzz(std::string_view bytes) {
  try {
    std::vector<PtxUnit> linked;
    appendLinkedPtx(linked, "fuzz", bytes);
    std::vector<ptx2amd::jit::Unit> units;
    for (const EmbeddedFatbin &found : findFatbins(bytes)) {
      found.fatbin.explainMissingPtx();
      carriedPtx(found.fatbin);
      ptx2amd::jit::neededCapability(found.fatbin);
      ptx2amd::jit::appendPtx(units, found.fatbin, defaultCapability, ptx2amd::jit::Lifetime::Lasting);
      for (const FatbinEntry &entry : found.fatbin.entries)
        writeAgain(entry);
    }
    if (identify(bytes) == Format::HostElf) {
      ElfFile elf(bytes);
      elf.dynamicEntries();
      elf.symbols(SHT_SYMTAB);
      elf.notes();
      ptx2amd::jit::registersWithUs(bytes);
    }
    if (identify(bytes) == Format::Cubin)
      withPtx(bytes, carriedPtx(bytes));
  } catch (const Error &) {
    return;
  }
}
