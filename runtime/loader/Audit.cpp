// The entry points of rtld-audit(7).
#include "Loader.h"
#include "ptx2amd/Base/CudaLibraries.h"

#include <cstdio>
#include <dlfcn.h>
#include <set>
#include <sys/auxv.h>
#include <unistd.h>

#define EXPORT extern "C" [[gnu::visibility("default")]]

namespace ptx2amd::loader {
namespace {

bool isStarting = true;

/// Their paths. They are never unloaded.
std::set<std::string> &loadedDropIns() {
  static auto &loaded = *new std::set<std::string>;
  return loaded;
}

/// The loader tells of a bare name, and then of each path at which it looks for it. Changing the name gives the drop-in
/// its true path. But if the drop-in is loaded already, the loader would then forget the name by which the requester's
/// symbol versions refer to it, so in that case the first path is changed.
const char *search(const char *name, link_map *requester, unsigned step) {
  static const std::string *pending;
  if (step != LA_SER_ORIG)
    return pending ? pending->c_str() : name;
  pending = nullptr;
  const std::string *dropIn = dropInFor(name, requester);
  if (!dropIn) {
    if (isStarting && !*requester->l_name && isCudaLibrary(fileName(name)))
      std::fprintf(stderr, "ptx2amd: warning: '%s' needs %s, which ptx2amd does not replace; calls into it will fail\n",
                   programPath().c_str(), name);
    return name;
  }
  if (!loadedDropIns().contains(*dropIn) || fileName(name) != name)
    return dropIn->c_str();
  pending = dropIn;
  return name;
}

void adapt(const Object &object, const link_map &map, Lmid_t space) {
  std::string_view name = fileName(object.path);
  if (name == "ptx2amd") // The compiler starts for each kernel, and has a large symbol table.
    return;
  if (!*map.l_name) {
    wrapAssembler(object);
    refuseStrippedRuntime(object);
  } else if (name == "libc.so.6") {
    if (space == LM_ID_BASE)
      answerForDeviceFiles(object);
    return;
  } else if (isStarting) {
    reserveStaticTls(object);
  }
  if (name.starts_with("libnvrtc"))
    wrapNvrtc(object);
  else if (name.starts_with("libnvJitLink"))
    wrapNvJitLink(object);
  // Each of NVIDIA's static libraries calls dlopen, so few symbol tables need a look.
  else if (object.elf.findSection(".symtab") && object.mentions(".dynstr", "dlopen")) {
    replaceStaticRuntime(object);
    replaceStaticCompilers(object);
  }
}

void open(const link_map &map, Lmid_t space) {
  std::optional<Object> object;
  try {
    object.emplace(map);
    adapt(*object, map, space);
  } catch (const std::exception &error) {
    if (object) // A file that we cannot read is left for the system to judge.
      std::fprintf(stderr, "ptx2amd: warning: '%s' cannot use the device: %s\n", object->path.c_str(), error.what());
  }
}

} // namespace

std::string_view fileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

void refuse(const std::string &message) {
  constexpr int cannotRun = 126;
  std::fprintf(stderr, "ptx2amd: error: %s\n", message.c_str());
  _exit(cannotRun);
}

EXPORT unsigned la_version(unsigned) { return LAV_CURRENT; }

/// A cookie starts as the address of its object's link map.
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned step) {
  return const_cast<char *>(search(name, reinterpret_cast<link_map *>(*cookie), step));
}

EXPORT unsigned la_objopen(link_map *map, Lmid_t space, uintptr_t *) {
  bool isKernels = map->l_addr && map->l_addr == getauxval(AT_SYSINFO_EHDR);
  if (std::string_view(map->l_name).starts_with(dropInFolder() + "/"))
    loadedDropIns().insert(map->l_name);
  else if (!isKernels)
    open(*map, space);
  return 0;
}

EXPORT void la_activity(uintptr_t *, unsigned activity) { isStarting &= activity != LA_ACT_CONSISTENT; }

} // namespace ptx2amd::loader
