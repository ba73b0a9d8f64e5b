// Code for mma reads its next operands while it multiplies. Code for wgmma leaves that to the hardware, and the back
// end's scheduler would read each operand just in time to wait for it.
#pragma once

#include <llvm/IR/BasicBlock.h>

namespace ptx2amd::matrix {

/// For a block whose products have been lowered. Starts the LDS reads of each run of them before the run ahead of it.
void readAhead(llvm::BasicBlock &block);

} // namespace ptx2amd::matrix
