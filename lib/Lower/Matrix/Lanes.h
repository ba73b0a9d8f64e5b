// Values that depend on the lane alone, and moves of a matrix from one layout to another.
#pragma once

#include "ptx2amd/Ops/MatrixOps.h"
#include "ptx2amd/Wave/WaveBuilder.h"

#include <map>

namespace llvm {
class LoopInfo;
}

namespace ptx2amd::matrix {

using llvm::Value;
using wave::WaveBuilder;

/// The registers of a matrix, in the order of its layout.
using Words = std::vector<Value *>;

/// A number for each lane of a wave, or for each thread of a block. The size is a power of two.
using Table = std::vector<uint32_t>;

/// How a block's threads are numbered in a table: by %tid.x in the low digits, and by %tid.y in any above them.
struct ThreadDigits {
  unsigned x, y;
  /// Empty unless the lowest digits of that number are known to be the lane's.
  static std::optional<ThreadDigits> of(const llvm::Function &kernel, const Target &target);
};

/// Those registers whose number has `value` at `digit`.
Words everyWith(const Words &words, unsigned digit, unsigned value);

/// Whether a few shifts, masks and multiplications compute the table.
bool isRegular(const Table &table);
/// Takes out of the table, and returns, what an instruction's offset field can add. Related tables then become equal.
uint32_t extractConstant(Table &table);

/// Where `from` has the element that `to` has in a given register and lane.
class Sources {
public:
  struct Place {
    unsigned reg = 0, lane = 0;
  };
  Sources(const Layout &from, const Layout &to);
  Place operator()(unsigned reg, unsigned lane) const {
    return {byRegister[reg].reg | byLane[lane].reg, byRegister[reg].lane | byLane[lane].lane};
  }

private:
  std::vector<Place> byRegister, byLane;
};

/// Empty if the digit is None or absent.
std::optional<unsigned> positionOf(const Digits &digits, Digit digit);

class Lanes {
public:
  /// Tables are computed once, outside all loops.
  Lanes(const Target &target, const llvm::LoopInfo &loops) : target(target), loops(&loops) {}
  /// For whole-wave mode: tables are computed where they are needed, from `lane`.
  Lanes(const Target &target, Value *lane) : target(target), wholeWaveLane(lane) {}

  unsigned count() const { return target.waveSize(); }
  Table table(llvm::function_ref<uint32_t(unsigned lane)> entry) const;

  Value *lookUp(WaveBuilder &b, const Table &table);
  /// In each lane, `option` of that lane's entry.
  Value *choose(WaveBuilder &b, const Table &keys, llvm::function_ref<Value *(uint32_t)> option) const;
  /// In each lane, what the lane `sources[lane]` holds. `value` is an integer or a float of 32 or 64 bits.
  Value *fetch(WaveBuilder &b, Value *value, const Table &sources);
  /// In each lane, the element of `words` at that lane's `source`.
  Value *gather(WaveBuilder &b, const Words &words, llvm::function_ref<Sources::Place(unsigned lane)> source);
  Words convert(WaveBuilder &b, Words words, const Layout &from, const Layout &to);

  const Target &target;

private:
  void swapRegisters(WaveBuilder &b, Words &words, unsigned registerDigit, unsigned laneDigit) const;

  const llvm::LoopInfo *loops = nullptr;
  Value *wholeWaveLane = nullptr;
  std::map<std::pair<llvm::BasicBlock *, Table>, Value *> known;
};

} // namespace ptx2amd::matrix
