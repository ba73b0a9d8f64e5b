#include "Library.h"

#include "Errors.h"

#include <algorithm>
#include <cstdlib>

namespace ptx2amd::kit {
namespace {

const Status &statusOrUnknown(int code) {
  static constexpr Status unknown{0, "unrecognized error code", "unrecognized error code"};
  const Status *status = findStatus(code);
  return status ? *status : unknown;
}

/// The loader's path may be relative to a folder that the program then leaves.
[[gnu::constructor]] void resolvePathOnLoading() { libraryPath(); }

} // namespace

const Status *findStatus(int code) {
  auto found = std::ranges::find(library.statuses, code, &Status::code);
  return found == library.statuses.end() ? nullptr : &*found;
}

const char *statusName(int code) { return statusOrUnknown(code).name; }
const char *statusText(int code) { return statusOrUnknown(code).text; }

int versionNumber(int majorUnit, int minorUnit) {
  auto [major, minor, patch] = soname.version;
  return major * majorUnit + minor * minorUnit + patch;
}

int cudaVersion() { return soname.cudaRelease == 11 ? 11080 : soname.cudaRelease == 12 ? 12090 : 13000; }

void getProperty(int property, int *value) {
  if (size_t(property) >= std::size(soname.version))
    invalid("there is no such property");
  required(value, "value") = soname.version[property];
}

std::string libraryFolder() { return folderOf(libraryPath()) + "/"; }

} // namespace ptx2amd::kit
