#include "ptx2amd/Base/HostFile.h"

#include "ptx2amd/Base/Cubin.h"
#include "ptx2amd/Base/Elf.h"

#include <ar.h>
#include <charconv>
#include <elf.h>

namespace ptx2amd::container {
namespace {

/// The linker puts fatbins end to end, with zeros between them for alignment.
void addFatbins(std::vector<EmbeddedFatbin> &found, std::string_view bytes, std::string_view member, bool relocatable) {
  constexpr size_t maxFatbins = 100'000;
  for (size_t at; (at = bytes.find_first_not_of('\0')) != bytes.npos;) {
    if (found.size() == maxFatbins)
      throw Error("the file holds more than the limit of " + std::to_string(maxFatbins) + " fatbins");
    found.push_back({readFatbin(bytes.substr(at)), std::string(member), relocatable});
    bytes.remove_prefix(at + found.back().fatbin.bytes.size());
    if (relocatable && isDeviceRuntime(found.back().fatbin))
      found.pop_back();
  }
}

void addFromElf(std::vector<EmbeddedFatbin> &found, std::string_view elf, std::string_view member) {
  for (const ElfFile::Section &section : ElfFile(elf).sections)
    if (section.name == ".nv_fatbin" || section.name == "__nv_relfatbin")
      addFatbins(found, section.contents, member, section.name == "__nv_relfatbin");
}

uint64_t decimal(std::string_view field) {
  uint64_t value = 0;
  if (std::from_chars(field.data(), field.data() + field.size(), value).ec != std::errc())
    throw Error("the archive is damaged: a member's header is malformed");
  return value;
}

void addFromArchive(std::vector<EmbeddedFatbin> &found, std::string_view archive) {
  std::string_view longNames;
  for (uint64_t at = SARMAG; at < archive.size();) {
    auto header = Reader(archive).read<ar_hdr>(at);
    std::string_view contents =
        Reader(archive).at(at + sizeof header, decimal({header.ar_size, sizeof header.ar_size}));
    at += sizeof header + contents.size() + contents.size() % 2;
    std::string_view name(header.ar_name, sizeof header.ar_name);
    if (name.starts_with("// "))
      longNames = contents;
    if (identify(contents) != Format::HostElf)
      continue;
    if (name.starts_with('/'))
      name = stringAt(longNames, decimal(name.substr(1)));
    addFromElf(found, contents, name.substr(0, std::min<size_t>(name.find('/'), NAME_MAX)));
  }
}

} // namespace

std::vector<EmbeddedFatbin> findFatbins(std::string_view file) {
  std::vector<EmbeddedFatbin> found;
  switch (identify(file)) {
  case Format::Fatbin:
    addFatbins(found, file, "", /*relocatable=*/false);
    break;
  case Format::HostElf:
    addFromElf(found, file, "");
    break;
  case Format::Archive:
    addFromArchive(found, file);
    break;
  default:
    break;
  }
  return found;
}

std::string_view findSection(std::string_view elf, std::string_view name) {
  ElfFile file(elf);
  const ElfFile::Section *section = file.findSection(name);
  return section ? section->contents : std::string_view();
}

} // namespace ptx2amd::container
