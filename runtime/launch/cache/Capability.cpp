#include "ptx2amd/Jit/Capability.h"

#include "ptx2amd/Base/Cubin.h"
#include "ptx2amd/Base/Format.h"
#include "ptx2amd/Base/HostFile.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sys/mman.h>

namespace ptx2amd::jit {
namespace {

std::string spell(unsigned capability) {
  return std::to_string(capability / 10) + '.' + std::to_string(capability % 10);
}

/// AMD code is marked with the architecture of the PTX that it was compiled from.
bool canRun(const container::FatbinEntry &entry) {
  return entry.kind == container::EntryKind::Ptx || entry.kind == container::EntryKind::AmdCode;
}

/// Within a generation, programs have nothing to choose between: only 8.9 brought instructions of its own, for FP8.
bool areAlike(unsigned needed, unsigned reported) { return needed / 10 == reported / 10 && needed != 89; }

unsigned neededByFile(const std::filesystem::path &path) try {
  container::MappedFile file(path);
  std::string_view elf = file.bytes();
  if (container::findSection(elf, ".nv_fatbin").empty() ||
      !(registersWithUs(elf) || std::filesystem::equivalent(path, "/proc/self/exe")))
    return 0;
  // The headers are spread over as much as gigabytes, and each that is touched brings in the pages around it.
  auto advise = [&](int advice) { madvise(const_cast<char *>(elf.data()), elf.size(), advice); };
  advise(MADV_RANDOM);
  unsigned most = 0;
  for (std::string_view section : {".nv_fatbin", "__nv_relfatbin"}) {
    std::string_view rest = container::findSection(elf, section);
    for (size_t at; (at = rest.find_first_not_of('\0')) != rest.npos; advise(MADV_DONTNEED)) {
      container::Fatbin fatbin = container::readFatbin(rest.substr(at));
      if (unsigned needed = neededCapability(fatbin);
          needed > most && (section == ".nv_fatbin" || !container::isDeviceRuntime(fatbin)))
        most = needed;
      rest.remove_prefix(at + fatbin.bytes.size());
    }
  }
  return most;
} catch (const std::runtime_error &) { // Whatever is wrong with a fatbin is reported if it is ever loaded.
  return 0;
}

/// The files tell what their constructors register, with whichever CUDA runtime, even before those have all run.
unsigned neededByProcess() {
  std::ifstream maps("/proc/self/maps");
  unsigned most = 0;
  for (std::string range, access, rest; std::getline(maps >> range >> access, rest);)
    if (size_t path = rest.find('/'); path != rest.npos && access.starts_with("r-x"))
      most = std::max(most, neededByFile(rest.substr(path)));
  return most;
}

} // namespace

bool registersWithUs(std::string_view elf) {
  return std::ranges::any_of(std::array{".dynstr", ".strtab"}, [&](const char *table) {
    return container::findSection(elf, table).find("__cudaRegisterFatBinary") != std::string_view::npos;
  });
}

unsigned neededCapability(const container::Fatbin &fatbin) {
  unsigned least = 0;
  for (const container::FatbinEntry &entry : fatbin.entries)
    if (canRun(entry) && entry.sm && (!least || entry.sm < least))
      least = entry.sm;
  return least;
}

Capability::Capability() {
  const char *text = std::getenv("PTX2AMD_COMPUTE_CAPABILITY");
  if (!text || !*text)
    return;
  unsigned major = 0, minor = 0;
  char extra;
  if (std::sscanf(text, "%2u.%1u%c", &major, &minor, &extra) != 2 || major == 0 || major > 99)
    throw std::runtime_error(std::string("PTX2AMD_COMPUTE_CAPABILITY is '") + text + "'; write a version such as 8.6");
  value = 10 * major + minor;
  settled = fromEnvironment = true;
}

void Capability::expect(unsigned needed) {
  if (!settled)
    value = std::max(value, needed);
}

unsigned Capability::report() {
  if (!settled)
    expect(neededByProcess());
  settled = true;
  return value;
}

unsigned Capability::admit(const container::Fatbin &fatbin) {
  unsigned needed = neededCapability(fatbin);
  expect(needed);
  if (needed > value && (fromEnvironment || !areAlike(needed, value)))
    throw TooLow(
        "this code was built for compute capability " + spell(needed) + " or later, but " +
        (fromEnvironment ? "PTX2AMD_COMPUTE_CAPABILITY is " : "it was loaded after the device's had been settled at ") +
        spell(value) + "; set PTX2AMD_COMPUTE_CAPABILITY=" + spell(needed) + ", or rebuild it with PTX for compute_" +
        std::to_string(value));
  // If a later device would choose other PTX, the choice settles it.
  auto isLater = [&](const container::FatbinEntry &entry) { return canRun(entry) && entry.sm > value; };
  return std::ranges::any_of(fatbin.entries, isLater) ? report() : value;
}

} // namespace ptx2amd::jit
