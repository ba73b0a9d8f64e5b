// The hardware's reciprocal, reciprocal root and logarithm flush subnormals, and its sine keeps the sign of zero.
// LLVM's folds of them do neither. The remedy is lib/Lower/Float/HeldApproximations.cpp.
#include "Workarounds.h"

namespace ptx2amd::backend::workarounds {

const Workaround approximationFolds{
    .id = "approximation-folds",
    .cause = "A reciprocal, logarithm or sine is folded otherwise than the hardware computes it",
    .origin = Origin::Llvm,
    .versions = {22, 22},
    .test = "test/random/reduced/approximation-folds.ptx gfx942",
};

} // namespace ptx2amd::backend::workarounds
