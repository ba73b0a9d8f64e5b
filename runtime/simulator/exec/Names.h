// The names of kernels and functions, as reports give them.
#pragma once

#include <string>

namespace ptx2amd::sim {

std::string demangled(const std::string &name);
/// Leaves out the innermost template arguments and parameters of a long C++ name, until it fits a line.
std::string shortened(const std::string &name);
/// "ns::Class::method", without a result, template arguments or parameters.
std::string bareName(const std::string &name);
inline std::string shortName(const std::string &symbol) { return shortened(demangled(symbol)); }

} // namespace ptx2amd::sim
