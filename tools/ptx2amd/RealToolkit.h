// Finds the parts of NVIDIA's toolkit, however it was installed.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ptx2amd::tool {

/// The file that marks a shadow toolkit.
inline constexpr char shadowMarker[] = "ptx2amd-toolkit.txt";

struct RealToolkit {
  using Path = std::filesystem::path;

  /// From NVIDIA's installer, a conda environment, or the `nvidia` folder of Python's packages. These throw
  /// std::runtime_error, and look through a shadow toolkit to the real one.
  static RealToolkit at(const Path &root);
  static RealToolkit ofNvcc(const Path &nvcc);
  /// The one that a variable names, else that of the nvcc on PATH, else /usr/local/cuda.
  static RealToolkit byDefault();

  Path root;
  Path nvcc; ///< Empty if it has none, as clang needs none.
  Path nvvm;
  std::vector<Path> programs; ///< Without those of other packages that share their folder.
  std::vector<Path> includeFolders, libraryFolders;
  Path rootForClang; ///< Has bin, include and nvvm. Empty if the headers are in several folders.
  unsigned major = 0, minor = 0;

  /// A conda environment's own `bin` and `lib` hold other packages' files too.
  bool sharesFolderOf(const Path &file) const;
  std::string release() const { return std::to_string(major) + "." + std::to_string(minor); }
};

/// Empty if there is none on PATH.
std::filesystem::path findProgram(const std::string &name);

} // namespace ptx2amd::tool
