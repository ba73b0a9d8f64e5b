// What multiplies matrices on a target: WMMA, MFMA, or the vector unit.
#pragma once

#include "Detours.h"

namespace ptx2amd::matrix {

/// Something for each of A, B and C.
template <typename T> struct ByRole {
  T a, b, c;
  T &operator[](Role role) { return role == Role::A ? a : role == Role::B ? b : c; }
  const T &operator[](Role role) const { return role == Role::A ? a : role == Role::B ? b : c; }
  friend auto operator<=>(const ByRole &, const ByRole &) = default;
};

/// A matrix instruction.
struct Unit {
  Feature needs;
  Element input;
  unsigned size; ///< M and N.
  unsigned k;
  llvm::Intrinsic::ID intrinsic;
};

/// The best instruction with tiles of `size` for the types and the K of `op`, or null.
const Unit *findUnit(const Target &target, const Op &op, unsigned size);

bool isSparse(const Unit &unit);
bool isUnitInstruction(const llvm::Instruction &inst);

/// How an operand lies in memory, if it comes straight from there.
enum class Origin : uint8_t { Registers, AlongK, AcrossK };

/// How a product is computed. Its A, B and C hold integers of the registers' width, and C has one element in each.
struct Plan {
  const Unit *unit = nullptr; ///< Null for the vector unit.
  ByRole<Layout> layouts;
  unsigned rowWords = 1;   ///< The registers of A, or of B, that make up one lane's share of K.
  unsigned tileWords = 1;  ///< The registers of C that one instruction writes.
  bool scaledSums = false; ///< See ScaledSums.h.
};

/// The instruction computes the transposed product, which puts M in the lanes of D, as PTX has it. A sparse one
/// cannot.
Plan planMatrixUnit(const Target &target, const Unit &unit, const Op &op, const ByRole<Layout> &given,
                    ByRole<Origin> origins);
/// Constant operands are made from `zeroWord`. In whole-wave mode it must be opaque, or the back end may build them in
/// registers where the idle lanes keep values of their own. There are no `detours` in that mode either.
Words multiplyOnMatrixUnit(WaveBuilder &b, const Op &op, const Plan &plan, const ByRole<Words> &words,
                           llvm::Value *zeroWord, Detours *detours);

/// Each lane gets whole rows of A and columns of B, so a warp needs no lanes but its own.
Plan planVectorUnit(const Target &target, const Op &op);
Words multiplyOnVectorUnit(WaveBuilder &b, const Op &op, const Plan &plan, const ByRole<Words> &words);

/// The type that holds every value of `element` exactly and that `widen` produces.
Element widened(Element element);
/// Converts packed elements. Types of the same size shuffle their elements alike, which a product does not mind.
Words widen(WaveBuilder &b, llvm::ArrayRef<Value *> words, Element element);

/// Turns each term of a tf32 product into four of bf16, whose sum is the same.
Words splitTf32(WaveBuilder &b, llvm::ArrayRef<Value *> words, Role role);

/// Pairs of f16 to f32, and back.
Words unpackHalves(WaveBuilder &b, const Words &pairs);
Words packHalves(WaveBuilder &b, const Words &singles);
/// Adds f32 to the first and the second f16 of each pair, and rounds the sums.
Words addToHalves(WaveBuilder &b, const Words &pairs, const Words &first, const Words &second);

Words unpackBfloats(WaveBuilder &b, const Words &pairs);

enum class Pinned : bool { No, Yes };
/// The constant, in a scalar register whose value LLVM does not know. If pinned, it is made where it stands each time.
Value *hideConstant(llvm::IRBuilderBase &b, llvm::Constant *constant, Pinned pinned);

/// A vector of the words, or the only one; and the reverse.
Value *join(llvm::IRBuilderBase &b, llvm::ArrayRef<Value *> words);
void appendElements(llvm::IRBuilderBase &b, Value *vector, Words &words);

} // namespace ptx2amd::matrix
