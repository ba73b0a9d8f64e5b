// The PTX in and around NVIDIA's cubins. Their machine code is never read.
#pragma once

#include "ptx2amd/Base/Fatbin.h"

namespace ptx2amd::container {

/// One PTX file.
struct PtxUnit {
  std::string name; ///< For diagnostics.
  std::string text;
};

/// The PTX that a cubin carries: what `withPtx` added, or else the text that ptxas keeps for line information.
std::vector<PtxUnit> carriedPtx(std::string_view cubin);
/// The same for the first cubin of a fatbin that carries any.
std::vector<PtxUnit> carriedPtx(const Fatbin &fatbin);
/// The cubin with one more section, which NVIDIA's tools and driver ignore. Anything else comes back as it is.
std::string withPtx(std::string_view cubin, const std::vector<PtxUnit> &units);

/// Whether a relocatable fatbin is that of NVIDIA's libcudadevrt. It is never linked, for the compiler has its own.
bool isDeviceRuntime(const Fatbin &fatbin);
/// Appends the PTX of an input to a device link, in any format. Returns false if some of its code has none.
bool appendLinkedPtx(std::vector<PtxUnit> &units, const std::string &name, std::string_view bytes);
/// As in a host linker, a library's member joins only if it defines a symbol that is still undefined.
std::vector<PtxUnit> neededMembers(std::vector<PtxUnit> units, const std::vector<PtxUnit> &members);

/// Keeps the compiler from fusing multiplications and additions, by giving each product an explicit rounding.
std::string withoutContraction(std::string_view ptx);

} // namespace ptx2amd::container
