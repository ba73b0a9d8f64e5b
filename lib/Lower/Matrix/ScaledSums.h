// A sum of products of f16 that starts at zero is a multiple of 2^-48, and far from overflow. It is never flushed, and
// can stay scaled from product to product where the operands are (Subnormals.h).
#pragma once

#include "Products.h"

namespace ptx2amd::matrix {

/// Returns those of `products` that add only to such sums, and scales their results down for every other use.
llvm::DenseSet<const Call *> keepSumsScaled(llvm::ArrayRef<const Call *> products);

} // namespace ptx2amd::matrix
