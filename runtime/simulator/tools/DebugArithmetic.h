// C's operators on the debugger's values, with its conversions. Signed integers wrap.
#pragma once

#include "DebugTerms.h"

namespace ptx2amd::sim {

Term truth(bool holds);
Term operate(std::string_view sign, const Term &operand);
Term operate(std::string_view sign, const Term &left, const Term &right);

} // namespace ptx2amd::sim
