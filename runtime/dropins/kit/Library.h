// What a library's manifest says about it, and the answers that follow from that alone.
#pragma once

#include "Soname.h"
#include "ptx2amd/Base/Places.h"

#include <span>
#include <string>

namespace ptx2amd::kit {

struct Status {
  int code;
  const char *name, *text;
};

/// The library's own status for each kind of failure that the kit reports.
struct Roles {
  int unsupported, invalidValue, invalidHandle, outOfMemory, notInitialized, executionFailed, internalError;
};

/// Whether a failed call of the driver gives the library's caller the driver's number, or that of a role.
enum class DriverResults { Kept, Converted };

struct Library {
  std::span<const Status> statuses;
  Roles roles;
  DriverResults driverResults;
  void (*onFailure)(int status); ///< May be null.
};
extern const Library library;

/// Null if there is no such status.
const Status *findStatus(int code);
const char *statusName(int code);
const char *statusText(int code);

/// The version as one number, such as 1000 major + 100 minor + patch.
int versionNumber(int majorUnit, int minorUnit);
/// The version of CUDA that the library belongs to, as CUDART_VERSION spells it.
int cudaVersion();
/// A part of the version, as libraryPropertyType numbers them.
void getProperty(int property, int *value);

/// Of libraryPath, with a final slash.
std::string libraryFolder();

} // namespace ptx2amd::kit
