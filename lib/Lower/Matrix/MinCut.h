#pragma once

#include <cstdint>
#include <vector>

namespace ptx2amd::matrix {

/// Divides nodes between a source and a sink, so that the edges that lead from the first side to the second cost least.
class MinCut {
public:
  using Node = unsigned;
  static constexpr Node source = 0, sink = 1;
  static constexpr uint64_t never = uint64_t{1} << 56;

  Node addNode();
  void addEdge(Node from, Node to, uint64_t cost);
  /// For each node, whether it is on the source's side. Of equal cuts, this is the one with the fewest there.
  std::vector<bool> solve();

private:
  /// The edge back has the number of this one, with the lowest bit flipped.
  struct Edge {
    Node to;
    uint64_t room;
  };
  bool findDistances();
  void fillShortestPaths();

  std::vector<Edge> edges;
  std::vector<std::vector<unsigned>> leaving{2};
  std::vector<unsigned> distances; ///< One more than that from the source, or 0 if there is no way.
};

} // namespace ptx2amd::matrix
