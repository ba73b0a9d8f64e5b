// Finding the rest of an installation. The loader uses this in every process, so it keeps to the C library.
#pragma once

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>

namespace ptx2amd {

/// Unchanged if there is no such file.
inline std::string resolvedPath(const std::string &path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) ? resolved : path;
}

inline std::string folderOf(const std::string &path) { return path.substr(0, path.rfind('/')); }

/// The library that this is linked into, also if it was loaded through a link, as from a shadow toolkit.
[[gnu::visibility("hidden")]] inline const std::string &libraryPath() {
  static const std::string &path = *[] { // Exit handlers use it too.
    Dl_info self{.dli_fname = ""};
    dladdr(reinterpret_cast<void *>(&libraryPath), &self);
    return new std::string(resolvedPath(self.dli_fname));
  }();
  return path;
}

/// The library that a name such as libcudart.so stands for. That is a link, or in a wheel a linker script.
inline std::string followLinkName(std::string path) {
  if (std::FILE *file = std::fopen(path.c_str(), "re")) {
    if (char target[256]; std::fscanf(file, "INPUT(%255[^)]", target) == 1)
      path = folderOf(path) + "/" + target;
    std::fclose(file);
  }
  return resolvedPath(path);
}

/// Puts an item first in a variable such as PATH.
inline void prependTo(const char *variable, const std::string &item) {
  const char *rest = std::getenv(variable);
  setenv(variable, (rest && *rest ? item + ":" + rest : item).c_str(), /*replace=*/1);
}

} // namespace ptx2amd
