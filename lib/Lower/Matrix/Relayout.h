// Supplies each product with its operands in the layout that it wants, at the least cost. A change of layout cancels
// against the product before, goes round loops through new phis, or disappears into a load's addresses.
// What remains becomes a crossing.
#pragma once

#include "Crossings.h"
#include "Loads.h"

namespace ptx2amd::matrix {

/// Registers of the program, and the layout that they are wanted in.
struct Request {
  Words words;
  Layout from, to;
  bool halves = false; ///< `words` hold pairs of f16, which are wanted as f32.
  Extent extent = Extent::Warp;
  bool accumulates = false;
  unsigned together = 1; ///< How many of the resulting registers an instruction takes as one vector.
  friend auto operator<=>(const Request &, const Request &) = default;
};

/// For an accumulator of f16 that stays in pairs: the digit of the unit's registers that picks one of a pair.
std::optional<unsigned> pairingDigit(const Product &product, const Plan &plan);
Request operandOf(const Product &product, const Plan &plan, Role role);
Request resultOf(const Product &product, const Plan &plan);

class Relayout {
public:
  Relayout(const Flow &flow, Lanes &lanes, Loads &loads, Crossings &crossings, const Target &target)
      : flow(flow), lanes(lanes), loads(loads), crossings(crossings), target(target) {}

  /// Promises the results of a product. Every promise comes before the first `supply`.
  void promise(const Request &results, llvm::Instruction *at);
  void fulfil(WaveBuilder &b, const Request &results, const Words &values);
  /// Within a block, calls must come in the order of `at`.
  Words supply(Request request, llvm::Instruction *at);
  /// Once the products' calls are gone: serves the remaining uses of their results, each as late as possible.
  void finish();

private:
  std::optional<Words> throughPhis(const Request &request);
  std::optional<Words> inTwoParts(const Request &request, llvm::Instruction *at);
  Words byMoves(const Request &request, llvm::Instruction *at);
  void restore(const Request &request, const Words &values);

  const Flow &flow;
  Lanes &lanes;
  Loads &loads;
  Crossings &crossings;
  const Target &target;
  std::map<Request, Words> everywhere; ///< These dominate all uses of the request's registers.
  /// These serve the products of one block, or else the phis that follow it.
  std::map<std::tuple<Request, llvm::BasicBlock *, bool>, Words> local;
  std::vector<const Request *> replaced; ///< Registers that now exist only in the other layout.
  std::vector<std::pair<llvm::Instruction *, Value *>> promised;
  llvm::DenseSet<Value *> carried; ///< The registers of `replaced`.
};

} // namespace ptx2amd::matrix
