// Which drop-in a file name stands for. Its library and major version decide, whatever its folder.
#include "Loader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <map>
#include <memory>

namespace ptx2amd::loader {
namespace {

struct LibraryName {
  std::string stem, version; ///< Both are empty for a file that is no library, and `version` for a linker's name.
  auto operator<=>(const LibraryName &) const = default;
};

/// Reads libcudart.so, libcudart.so.12.9.79, and the libcudart-0123abcd.so.12 of a repaired Python wheel.
LibraryName parse(std::string_view path) {
  constexpr size_t hashDigits = 8;
  std::string_view file = fileName(path);
  size_t suffix = file.find(".so");
  std::string_view stem = file.substr(0, suffix), version = suffix == file.npos ? "?" : file.substr(suffix + 3);
  if (!version.empty() && (version[0] != '.' || version.find_first_not_of(".0123456789") != version.npos))
    return {};
  for (size_t dash; (dash = stem.find_last_not_of("0123456789abcdef")) != stem.npos && stem[dash] == '-' &&
                    stem.size() - dash - 1 == hashDigits;)
    stem = stem.substr(0, dash);
  version.remove_prefix(!version.empty());
  return {std::string(stem), std::string(version)};
}

std::map<LibraryName, std::string> &dropIns() {
  static auto &paths = *[] {
    auto *found = new std::map<LibraryName, std::string>;
    std::unique_ptr<DIR, int (*)(DIR *)> folder(opendir(dropInFolder().c_str()), closedir);
    while (const dirent *entry = folder ? readdir(folder.get()) : nullptr)
      if (LibraryName name = parse(entry->d_name); !name.stem.empty())
        found->emplace(name, dropInFolder() + "/" + entry->d_name);
    return found;
  }();
  return paths;
}

std::optional<LibraryName> sonameOf(const std::string &path) try {
  container::MappedFile file(path);
  for (const container::ElfFile::DynamicEntry &entry : container::ElfFile(file.bytes()).dynamicEntries())
    if (entry.tag == DT_SONAME)
      return parse(entry.text);
  return std::nullopt;
} catch (const std::runtime_error &) {
  return std::nullopt;
}

/// A name without a version means the version that the requester would have found without us.
std::optional<LibraryName> sonameOnSearchPath(std::string_view name, link_map *requester) {
  Dl_serinfo size;
  if (dlinfo(requester, RTLD_DI_SERINFOSIZE, &size))
    return std::nullopt;
  std::vector<Dl_serinfo> buffer(size.dls_size / sizeof size + 1, size);
  dlinfo(requester, RTLD_DI_SERINFO, buffer.data());
  for (const Dl_serpath &folder : std::span(&buffer[0].dls_serpath[0], size.dls_cnt))
    if (folder.dls_name != dropInFolder())
      if (std::optional<LibraryName> found = sonameOf(folder.dls_name + ("/" + std::string(name))))
        return found;
  return std::nullopt;
}

} // namespace

const std::string *findDropIn(const std::string &stem, const std::string &version) {
  auto majorOf = [](const std::string &full) { return full.substr(0, full.find('.')); };
  auto found = dropIns().find({stem, version});
  if (found == dropIns().end())
    found = dropIns().lower_bound({stem, majorOf(version)});
  if (found == dropIns().end() || found->first.stem != stem || majorOf(found->first.version) != majorOf(version))
    return nullptr;
  return &(found->second = followLinkName(found->second)); // Each file must have one path, whichever name leads to it.
}

const std::string *dropInFor(std::string_view name, link_map *requester) {
  // NVIDIA's names begin so, which spares most processes a look at the folder.
  if (!fileName(name).starts_with("libcu") && !fileName(name).starts_with("libn"))
    return nullptr;
  LibraryName asked = parse(name);
  auto first = dropIns().lower_bound({asked.stem, ""});
  if (first == dropIns().end() || first->first.stem != asked.stem)
    return nullptr;
  // The driver's files have its release for a version, as in libcuda.so.580.65.06.
  if (asked.version.empty() || !findDropIn(asked.stem, asked.version))
    asked =
        (fileName(name) == name ? sonameOnSearchPath(name, requester) : sonameOf(std::string(name))).value_or(asked);
  return findDropIn(asked.stem, asked.version);
}

} // namespace ptx2amd::loader
