// Dinic's algorithm.
#include "MinCut.h"

#include <algorithm>

namespace ptx2amd::matrix {

MinCut::Node MinCut::addNode() {
  leaving.emplace_back();
  return leaving.size() - 1;
}

void MinCut::addEdge(Node from, Node to, uint64_t cost) {
  leaving[from].push_back(edges.size());
  edges.push_back({to, cost});
  leaving[to].push_back(edges.size());
  edges.push_back({from, 0});
}

std::vector<bool> MinCut::solve() {
  while (findDistances())
    fillShortestPaths();
  return {distances.begin(), distances.end()};
}

/// Returns whether the sink can still be reached.
bool MinCut::findDistances() {
  distances.assign(leaving.size(), 0);
  distances[source] = 1;
  std::vector<Node> queue{source};
  for (size_t i = 0; i < queue.size(); ++i)
    for (unsigned number : leaving[queue[i]])
      if (const Edge &edge = edges[number]; edge.room && !distances[edge.to]) {
        distances[edge.to] = distances[queue[i]] + 1;
        queue.push_back(edge.to);
      }
  return distances[sink];
}

void MinCut::fillShortestPaths() {
  std::vector<unsigned> tried(leaving.size()), path;
  while (tried[source] < leaving[source].size()) {
    Node node = path.empty() ? source : edges[path.back()].to;
    if (node == sink) {
      auto roomOf = [&](unsigned number) { return edges[number].room; };
      auto narrowest = std::ranges::min_element(path, {}, roomOf);
      uint64_t flow = roomOf(*narrowest);
      for (unsigned number : path) {
        edges[number].room -= flow;
        edges[number ^ 1].room += flow;
      }
      path.erase(narrowest, path.end());
    } else if (tried[node] == leaving[node].size()) {
      ++tried[edges[path.back() ^ 1].to];
      path.pop_back();
    } else if (unsigned next = leaving[node][tried[node]];
               edges[next].room && distances[edges[next].to] == distances[node] + 1) {
      path.push_back(next);
    } else {
      ++tried[node];
    }
  }
}

} // namespace ptx2amd::matrix
