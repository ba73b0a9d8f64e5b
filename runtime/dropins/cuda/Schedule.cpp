#include "Schedule.h"

#include "Conditional.h"
#include "Graph.h"

#include <algorithm>
#include <array>

namespace ptx2amd::cuda {
namespace {

/// NVIDIA's GPUs have this many queues at most. In a wider graph, some independent nodes take turns.
constexpr size_t maxChains = 32;

/// For each chain, the number of its last step that is sure to be over, counting from 1.
using Progress = std::array<uint32_t, maxChains>;

void merge(Progress &into, const Progress &other) {
  std::ranges::transform(into, other, into.begin(), std::ranges::max);
}

/// The first chain that has nothing left to wait for, or else the one that has been left alone longest.
size_t chooseChain(const Progress &lastSteps, const Progress &needed) {
  for (size_t chain = 0; chain < maxChains; ++chain)
    if (lastSteps[chain] <= needed[chain])
      return chain;
  return std::ranges::min_element(lastSteps) - lastSteps.begin();
}

} // namespace

Schedule::Schedule(const Graph &graph) {
  std::unordered_map<const Node *, uint32_t> numbers;
  std::unordered_map<CUdeviceptr, std::vector<uint32_t>> setters;
  std::vector<Progress> after(1); // By a step's number.
  Progress lastSteps{};
  for (const Node *node : graph.sorted()) {
    std::vector<uint32_t> before; // The numbers of the steps that it follows.
    // Programs leave out the edge from the kernel that sets a condition, NVIDIA's own sample among them.
    if (auto *conditional = std::get_if<Conditional>(&node->operation))
      before = setters[conditional->condition->word.address];
    else if (auto *launch = std::get_if<KernelLaunch>(&node->operation))
      for (CUdeviceptr handle : handlesIn(*launch))
        setters[handle].push_back(after.size());
    for (const Edge &edge : node->dependencies)
      before.push_back(numbers[edge.from]);
    Progress needed{};
    for (uint32_t number : before)
      merge(needed, after[number]);
    Step step{node, chooseChain(lastSteps, needed)};
    Progress known = after[lastSteps[step.chain]];
    if (step.chain && !lastSteps[step.chain] && before.empty())
      step.waits.push_back(&start);
    for (uint32_t number : before) {
      if (Step &source = steps[number - 1]; known[source.chain] < number) {
        step.waits.push_back(markerAfter(source));
        merge(known, after[number]);
      }
    }
    known[step.chain] = lastSteps[step.chain] = numbers[node] = after.size();
    after.push_back(known);
    chainCount = std::max(chainCount, step.chain + 1);
    steps.push_back(std::move(step));
  }
  for (size_t chain = 1; chain < chainCount; ++chain)
    if (after[lastSteps[0]][chain] < lastSteps[chain])
      ends.push_back(markerAfter(steps[lastSteps[chain] - 1]));
}

const Marker *Schedule::markerAfter(Step &step) { return step.done ? step.done : step.done = &markers.emplace_back(); }

void Schedule::run(Stream &stream, size_t firstBranch) {
  if (chainCount > 1)
    start.record(stream);
  for (const Step &step : steps) {
    Stream &own = step.chain ? stream.branch(*stream.context, firstBranch + step.chain - 1) : stream;
    for (const Marker *marker : step.waits)
      marker->blockStream(own);
    if (auto *child = std::get_if<ChildGraph>(&step.node->operation))
      child->graph->scheduled().run(own, step.chain ? 0 : firstBranch + chainCount - 1);
    else if (step.node->enabled)
      runAny(step.node->operation, own);
    if (step.done)
      step.done->record(own);
  }
  for (const Marker *end : ends)
    end->blockStream(stream);
}

} // namespace ptx2amd::cuda
