// The first states of the Mersenne Twisters' subsequences.
#pragma once

#include "kernels/Arguments.h"

namespace ptx2amd::rng {

TwisterState seedMt19937(Word64 seed);
/// From the first state of one subsequence. It takes some hundred microseconds.
TwisterState nextSubsequence(const TwisterState &mt19937);

/// Fails if the library was built without the parameter sets.
void requireMtgp32();
TwisterState seedMtgp32(Word64 seed, unsigned subsequence);

} // namespace ptx2amd::rng
