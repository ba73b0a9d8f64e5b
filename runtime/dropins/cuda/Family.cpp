// Runs a kernel and its descendants. CUDA lets a child start as late as the end of its parent, and that is when it
// does. The work goes in rounds: each enqueues what is ready, waits, and reads the logs of the grids that have run.
#include "DeviceRuntime.h"

#include <algorithm>
#include <cstring>
#include <list>

namespace ptx2amd::cuda {
namespace {

using Record = abi::LaunchRecord;

/// Independent children share this many queues.
constexpr size_t queueCount = 4;
/// That of the stream's thread, for the same reason.
constexpr int childPriority = 1;

struct Step {
  Record::Kind kind;
  ptx2amd_kernel kernel;
  ptx2amd_launch_config config;
  std::vector<char> payload;
  Cluster cluster{};
};

/// Work that runs in order: what one grid has put into one stream.
struct Chain {
  using Ref = std::list<Chain>::iterator;

  std::vector<Step> steps; ///< The next is last.
  std::optional<Ref> parent;
  size_t depth = 0;
  size_t children = 0; ///< The unfinished chains of the grid that it ran last.
};

[[noreturn]] void refuseDamage() {
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel wrote outside the parameter buffer of a launch");
}

class Descent {
public:
  Descent(const Family &family, ptx2amd_stream queue) : family(family), queues{queue} {
    chains.push_back({{{Record::Launch, family.kernel, family.config, family.params, family.cluster}}});
    ready.push_back(chains.begin());
  }
  Descent(const Descent &) = delete;
  ~Descent() { std::for_each(queues.begin() + 1, queues.end(), ptx2amd_stream_destroy); }

  void run() {
    size_t widest = std::min<size_t>(family.logBytes / family.leastLogBytes, Family::mostGrids);
    while (!ready.empty()) {
      // The newest go first, so few wait at a time.
      size_t width = std::min(ready.size(), widest), share = family.logBytes / width / sizeof(Record) * sizeof(Record);
      std::vector<Chain::Ref> round(ready.rbegin(), ready.rbegin() + width);
      ready.resize(ready.size() - width);
      auto logOf = [&](size_t place) { return std::span(toPointer(family.logs) + place * share, share); };
      for (size_t place = 0; place < width; ++place)
        advance(*round[place], place, logOf(place));
      for (ptx2amd_stream queue : queues)
        check(ptx2amd_stream_synchronize(queue));
      for (size_t place = width; place--;)
        adopt(round[place], logOf(place));
    }
  }

private:
  ptx2amd_stream queueFor(size_t place) {
    if (place == queues.size() && place < queueCount)
      check(ptx2amd_stream_create(family.device, childPriority, &queues.emplace_back()));
    return queues[place % queueCount];
  }

  /// Enqueues steps up to and including the first grid that may launch more.
  void advance(Chain &chain, size_t place, std::span<char> log) {
    ptx2amd_stream queue = queueFor(place);
    for (bool mayLaunch = false; !mayLaunch && !chain.steps.empty(); chain.steps.pop_back()) {
      Step &step = chain.steps.back();
      if (step.kind != Record::Launch) {
        transfer(step, queue);
        continue;
      }
      uint64_t grid = family.plainGrid;
      if ((mayLaunch = ptx2amd_kernel_get_info(step.kernel)->device_runtime & abi::LaunchesWork)) {
        abi::Grid state = stateOf(chain, log);
        grid = family.grids + place * sizeof state;
        check(ptx2amd_copy(queue, toPointer(grid), &state, sizeof state));
      }
      launchWithGrid(queue, step.kernel, step.config, step.cluster, std::move(step.payload), grid);
    }
  }

  /// On NVIDIA's GPUs, a grid's ancestors and tail launches are sure to be pending, and its other launches may end
  /// while it runs. So those meet only a limit that the program has chosen.
  abi::Grid stateOf(const Chain &chain, std::span<char> log) const {
    uint64_t left = family.limit - std::min<uint64_t>(family.limit, chain.depth);
    return {.facts = family.facts,
            .log = toDevice(log.data()),
            .logBytes = log.size(),
            .launchLimit = family.limitIsSet || !left ? left : UINT32_MAX,
            .tailLimit = left,
            .eventLimit = 2 * family.limit};
  }

  void transfer(const Step &step, ptx2amd_stream queue) const {
    abi::Box box;
    std::memcpy(&box, step.payload.data(), sizeof box);
    auto resolve = [&](const abi::Box::End &end) {
      int isReachable = 0;
      size_t extent = (box.depth - 1) * end.slicePitch + (box.height - 1) * end.pitch + box.width;
      if (ptx2amd_can_reach(family.device, toPointer(end.start), extent, &isReachable) || !isReachable)
        fail(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel asked for a copy or a fill outside the memory that it can reach");
      return Copy::End{toPointer(end.start), end.pitch, end.slicePitch};
    };
    Copy::End to = resolve(box.to);
    if (step.kind == Record::Copy)
      return enqueue(Copy{{.WidthInBytes = box.width, .Height = box.height, .Depth = box.depth}, to, resolve(box.from)},
                     queue);
    for (size_t slice = 0; slice < box.depth; ++slice)
      enqueue(Fill{{box.to.start + slice * to.slicePitch, to.pitch, box.value, 1, box.width, box.height}}, queue);
  }

  Step stepFor(const Record &record) const {
    const char *payload = reinterpret_cast<const char *>(&record + 1);
    Step step{
        record.kind, nullptr, {.shared_bytes = record.sharedBytes}, {payload, payload + record.bytes - sizeof record}};
    std::ranges::copy(record.grid, step.config.grid);
    std::ranges::copy(record.block, step.config.block);
    if (record.kind == Record::Launch && record.kernel < family.kernels->size())
      step.kernel = (*family.kernels)[record.kernel];
    if (record.kind == Record::Launch ? !step.kernel : step.payload.size() < sizeof(abi::Box))
      refuseDamage();
    return step;
  }

  /// Takes in what the chain's last grid has launched, and clears the log.
  void adopt(Chain::Ref chain, std::span<char> log) {
    const auto &head = *reinterpret_cast<const abi::LaunchLog *>(log.data());
    if (head.overflowed)
      report("a launch from device code failed with cudaErrorLaunchPendingCountExceeded; raise "
             "cudaLimitDevRuntimePendingLaunchCount, which is " +
                 std::to_string(family.limit),
             "warning");
    std::vector<const Record *> records;
    size_t end = sizeof head;
    for (const Record *record; end < log.size() && (record = reinterpret_cast<Record *>(&log[end]))->bytes;) {
      if (record->bytes % sizeof *record || (end += record->bytes) > log.size())
        refuseDamage();
      if (record->kind != Record::Reserved)
        records.push_back(record);
    }
    std::ranges::sort(records, std::greater(), &Record::order);

    std::map<std::pair<uint64_t, uint64_t>, Chain::Ref> streams;
    for (const Record *record : records) {
      // Tail launches stand between the grid and the next in its stream.
      if (record->stream == abi::tailStream) {
        chain->steps.push_back(stepFor(*record));
        continue;
      }
      auto [stream, isNew] = streams.try_emplace(streamOf(*record, head));
      if (isNew)
        ready.push_back(stream->second = chains.insert(chains.end(), {{}, chain, chain->depth + 1}));
      stream->second->steps.push_back(stepFor(*record));
    }
    std::ranges::fill(log.first(end), 0);
    chain->children = streams.size();
    resume(chain);
  }

  /// Joining streams only adds order. A thread's default stream is joined with its block's.
  static std::pair<uint64_t, uint64_t> streamOf(const Record &record, const abi::LaunchLog &head) {
    if (record.stream == abi::fireAndForgetStream)
      return {record.stream, record.order};
    if (head.waitsForEvents)
      return {};
    return record.stream <= abi::lastDefaultStream ? std::pair(uint64_t(0), record.owner)
                                                   : std::pair(record.stream, uint64_t(0));
  }

  /// A grid is complete when its children are. Its chain then goes on, or ends.
  void resume(Chain::Ref chain) {
    while (!chain->children) {
      if (!chain->steps.empty())
        return ready.push_back(chain);
      std::optional<Chain::Ref> parent = chain->parent;
      chains.erase(chain);
      if (!parent)
        return;
      --(chain = *parent)->children;
    }
  }

  const Family &family;
  std::vector<ptx2amd_stream> queues;
  std::list<Chain> chains;
  std::vector<Chain::Ref> ready;
};

} // namespace

void Family::operator()(ptx2amd_stream queue) const { Descent(*this, queue).run(); }

} // namespace ptx2amd::cuda
