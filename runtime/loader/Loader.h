// The library that `ptx2amd exec` names in LD_AUDIT. The dynamic loader calls it, under its own lock, for each name
// that it looks for and each file that it maps. It has a C library of its own, and so shares no symbol with the
// program. That library's <cctype> tables exist only on the first thread.
#pragma once

#include "Object.h"
#include "ptx2amd/Base/Places.h"

namespace ptx2amd::loader {

/// The folder that holds this library, which is the installation's lib.
inline std::string ownFolder() { return folderOf(libraryPath()); }
inline std::string dropInFolder() { return ownFolder() + "/ptx2amd"; }
std::string_view fileName(std::string_view path);
/// Ends the process with the message, and the shell's status for a program that cannot run.
[[noreturn]] void refuse(const std::string &message);

/// The drop-in to load for a name or path that `requester` asks for; null if the name is left alone.
const std::string *dropInFor(std::string_view name, link_map *requester);
/// The drop-in for a library such as ("libcudart", "12.9"), or else for its major version; null if there is none.
const std::string *findDropIn(const std::string &stem, const std::string &version);

/// Sends calls of NVIDIA's static cudart to the drop-in of the same version.
void replaceStaticRuntime(const Object &object);
/// Refuses a program whose kernels would go to a static cudart that has lost its names.
void refuseStrippedRuntime(const Object &program);

// The cubins that NVIDIA's compilers make get the PTX that they came from, which is what our driver loads.
void wrapNvrtc(const Object &library);
void wrapNvJitLink(const Object &library);
void replaceStaticCompilers(const Object &object);
/// If this process is NVIDIA's ptxas or nvlink, it is started again under the toolkit's stand-in.
void wrapAssembler(const Object &program);

/// Makes the C library say that NVIDIA's device files exist.
void answerForDeviceFiles(const Object &cLibrary);
/// Starts the process again if the libraries that it starts with need more thread-local storage than is set aside.
void reserveStaticTls(const Object &library);

} // namespace ptx2amd::loader
