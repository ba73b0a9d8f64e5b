// Where the runtime is installed.
#pragma once

#include "ptx2amd/Base/Places.h"

#include <filesystem>

namespace ptx2amd::runtime {

inline std::filesystem::path ownFolder() { return folderOf(libraryPath()); }

} // namespace ptx2amd::runtime
