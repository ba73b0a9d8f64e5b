// The address that another lane would use.
#pragma once

#include "Flow.h"
#include "Lanes.h"

#include <llvm/ADT/MapVector.h>

namespace ptx2amd::matrix {

/// The space that a pointer is known to be in.
unsigned spaceOf(Value *pointer);

/// Works out values for each thread of a block, or for each lane if there are no `digits`.
class Threads {
public:
  Threads(const Flow &flow, Lanes &lanes, std::optional<ThreadDigits> digits)
      : flow(flow), lanes(lanes), count(digits ? 1U << (digits->x + digits->y) : lanes.count()), digits(digits) {}

  /// Empty unless the value is a function of the thread's index alone.
  const Table &evaluate(Value *value);

  /// An address that a loop carries, where the threads stay the same distances apart.
  struct Moving {
    Table table;
    Value *rest = nullptr; ///< The address less the table, which is the same in the whole wave. Null for other phis.
  };
  const Moving &divide(llvm::PHINode &phi);
  bool isUniform(const Value *value, const llvm::BasicBlock *at) const {
    return rests.contains(value) || flow.isUniform(value, at);
  }

  const Flow &flow;
  Lanes &lanes;
  unsigned count;

private:
  Table evaluateInstruction(llvm::Instruction &inst);

  std::optional<ThreadDigits> digits;
  std::map<Value *, Table> evaluated;
  std::map<llvm::PHINode *, Moving> divided;
  llvm::DenseSet<const Value *> rests;
};

using Terms = llvm::SmallMapVector<Value *, int64_t, 4>;

/// An address, with a factor for each term. One of the terms may be a pointer.
struct Sum {
  Terms terms;
  Table byThread;
  int64_t constant = 0;
};

class Addresses {
public:
  /// The pointers are in one space, and are all there at `at`. Without an `extent`, each lane wants only its own.
  Addresses(Threads &threads, const Words &pointers, llvm::Instruction *at, std::optional<Extent> extent);

  /// What one lane reads: some bytes on from a pointer, as `lane` has it.
  struct Source {
    Value *pointer;
    unsigned lane;
    uint32_t bytes;
  };
  /// Whether the lanes would have to fetch several addresses in each round of a loop.
  bool isCostly() const;
  /// What is known of the addresses that `emit` gives, without `further`.
  llvm::Align alignmentOf(llvm::ArrayRef<Source> sources) const;
  /// `further` adds bytes that depend on `input`.
  Value *emit(WaveBuilder &b, llvm::ArrayRef<Source> sources, Value *input = nullptr,
              llvm::function_ref<Value *(WaveBuilder &)> further = {});

  unsigned space;
  llvm::IntegerType *indexType;

private:
  bool isUniform(const Terms &terms) const;
  Table knownOffsets(llvm::ArrayRef<Source> sources) const;
  llvm::Instruction *earliestPlace(Value *input) const;
  Value *total(WaveBuilder &at, const Terms &terms) const;
  Value *emitUnknown(WaveBuilder &at, llvm::ArrayRef<Source> sources);

  Threads &threads;
  llvm::Instruction *user;
  std::optional<Extent> extent;
  llvm::SmallMapVector<Value *, Sum, 4> sums; ///< Less what all of them share.
  Terms common;
  int64_t commonConstant = 0;
};

} // namespace ptx2amd::matrix
