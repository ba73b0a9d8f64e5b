// The part of C's expressions that the debugger takes: all but casts, calls and assignments.
#pragma once

#include "DebugTerms.h"

#include <functional>

namespace ptx2amd::sim {

using Expression = std::function<Term(const ThreadValues &)>;

/// Names are looked up when it is evaluated.
Expression parseExpression(std::string_view text);

} // namespace ptx2amd::sim
