// Finds device code in object files, archives, shared libraries and executables.
#pragma once

#include "ptx2amd/Base/Fatbin.h"

namespace ptx2amd::container {

/// A read-only view of a whole file.
class MappedFile {
public:
  /// Throws std::system_error.
  explicit MappedFile(const std::string &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();
  std::string_view bytes() const { return view; }

private:
  std::string_view view;
};

struct EmbeddedFatbin {
  Fatbin fatbin;
  std::string member;       ///< The archive member that holds it.
  bool relocatable = false; ///< Built with -rdc: it links with the file's other relocatable fatbins.
};

/// Every fatbin in a fatbin file, a host ELF file or an archive, but for that of NVIDIA's device runtime.
std::vector<EmbeddedFatbin> findFatbins(std::string_view file);

/// The contents of the ELF section of this name; empty if there is none.
std::string_view findSection(std::string_view elf, std::string_view name);

} // namespace ptx2amd::container
