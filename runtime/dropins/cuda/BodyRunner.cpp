// Runs conditional nodes, and other work that the device steers. A GPU cannot choose its next packets, so the stream
// waits for a ticket, while a thread reads the condition and runs the body in a queue of its own. That thread keeps
// clear of the driver's lock and objects, because a call may hold the lock while it waits for the device.
#include "Conditional.h"
#include "Graph.h"
#include "Stream.h"

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace ptx2amd::cuda {
namespace {

/// HIP's streams share hardware queues only within a priority, and no stream of the program's has this one. So a body
/// is never queued behind the wait for it.
constexpr int bodyPriority = 1;

Work workOf(const Conditional &conditional, Stream &stream);

void addWork(std::vector<Work> &list, Graph &graph, Stream &stream) {
  for (const Node *node : graph.sorted()) {
    const Operation &operation = node->operation;
    if (!node->enabled)
      continue;
    if (auto *launch = std::get_if<KernelLaunch>(&operation)) {
      list.push_back(workOf(*launch, stream));
    } else if (auto *copy = std::get_if<Copy>(&operation)) {
      list.emplace_back([copy = *copy](ptx2amd_stream queue) { enqueue(copy, queue); });
    } else if (auto *fill = std::get_if<Fill>(&operation)) {
      list.emplace_back([fill = *fill](ptx2amd_stream queue) { enqueue(fill, queue); });
    } else if (auto *child = std::get_if<ChildGraph>(&operation)) {
      addWork(list, *child->graph, stream);
    } else if (auto *inner = std::get_if<Conditional>(&operation)) {
      list.push_back(workOf(*inner, stream));
    }
  }
}

Work workOf(const Conditional &conditional, Stream &stream) {
  std::vector<std::vector<Work>> bodies;
  for (const std::shared_ptr<Graph> &body : conditional.bodies)
    addWork(bodies.emplace_back(), *body, stream);
  return [bodies = std::move(bodies), type = conditional.type,
          word = reinterpret_cast<uint32_t *>(conditional.condition->word.address)](ptx2amd_stream queue) {
    do {
      check(ptx2amd_stream_synchronize(queue));
      uint32_t value = std::atomic_ref(*word).load();
      size_t chosen = type == CU_GRAPH_COND_TYPE_SWITCH ? value : value == 0;
      if (chosen >= bodies.size())
        return;
      for (const Work &work : bodies[chosen])
        work(queue);
    } while (type == CU_GRAPH_COND_TYPE_WHILE);
  };
}

struct Job {
  Marker reached;
  Work work;
};

/// What the threads share with the calls, under a lock of its own.
struct Shared {
  std::mutex mutex;
  std::condition_variable finished;
  std::map<const Device *, size_t> unfinished;
};

/// The conditional nodes of one stream. It has a thread for as long as it has jobs.
class Jobs : public std::enable_shared_from_this<Jobs> {
public:
  Jobs(Context &context, CUdeviceptr tickets) : context(context), done(*reinterpret_cast<uint64_t *>(tickets)) {
    check(ptx2amd_stream_create(context.device.ordinal, bodyPriority, &queue));
  }
  Jobs(const Jobs &) = delete;
  ~Jobs() { ptx2amd_stream_destroy(queue); }

  /// Returns the ticket that the word reaches when the job is over.
  uint64_t add(std::unique_ptr<Job> job) {
    std::lock_guard lock(shared.mutex);
    if (waiting.empty())
      std::thread(&Jobs::serve, shared_from_this()).detach();
    waiting.push_back(std::move(job));
    ++shared.unfinished[&context.device];
    return ++added;
  }

private:
  void serve() {
    std::unique_lock lock(shared.mutex);
    while (!waiting.empty()) {
      std::unique_ptr<Job> job = std::move(waiting.front()); // Its place stays taken.
      lock.unlock();
      perform(*job);
      job.reset();
      lock.lock();
      waiting.pop_front();
      ++done;
      --shared.unfinished[&context.device];
      shared.finished.notify_all();
    }
  }

  void perform(const Job &job) try {
    check(ptx2amd_event_synchronize(job.reached.event));
    job.work(queue);
    check(ptx2amd_stream_synchronize(queue));
  } catch (const Failure &failure) {
    lose(CUresult(failure.code));
  } catch (const std::exception &) {
    lose(CUDA_ERROR_OUT_OF_MEMORY);
  }

  /// The program has been told that the launch succeeded, so it now fails as a kernel that faults does.
  void lose(CUresult cause) {
    if (ptx2amd_device_fault(context.device.ordinal) != PTX2AMD_OK)
      return;
    context.lostLaunch = cause;
    report("a kernel that uses dynamic parallelism, or the body of a conditional node, could not be launched");
  }

  Shared &shared = immortal<Shared>();
  Context &context;
  ptx2amd_stream queue = nullptr;
  std::atomic_ref<uint64_t> done;
  uint64_t added = 0;
  std::deque<std::unique_ptr<Job>> waiting;
};

} // namespace

class BodyRunner {
public:
  explicit BodyRunner(Context &context)
      : tickets(context.device), jobs(std::make_shared<Jobs>(context, tickets.address)) {}

  void run(Work work, Stream &stream) {
    auto job = std::make_unique<Job>();
    job->work = std::move(work);
    job->reached.record(stream);
    uint64_t ticket = jobs->add(std::move(job));
    cuda::run(WordOperations{{makeWait(tickets.address, sizeof ticket, ticket, CU_STREAM_WAIT_VALUE_GEQ)}}, stream);
  }

private:
  PinnedWord tickets;
  std::shared_ptr<Jobs> jobs;
};

void runOnThread(Work work, Stream &stream) {
  if (!stream.bodyRunner)
    stream.bodyRunner = std::make_shared<BodyRunner>(*stream.context);
  std::shared_ptr(stream.bodyRunner)->run(std::move(work), stream);
}

void run(const Conditional &conditional, Stream &stream) {
  Context &home = *conditional.condition->context;
  if (&home != stream.context)
    return runInContext(home, conditional, stream);
  runOnThread(workOf(conditional, stream), stream);
}

void awaitCancelledBodies(const Device &device) {
  if (ptx2amd_device_fault(device.ordinal) == PTX2AMD_OK)
    return;
  Shared &shared = immortal<Shared>();
  std::unique_lock lock(shared.mutex);
  shared.finished.wait(lock, [&] { return shared.unfinished[&device] == 0; });
}

} // namespace ptx2amd::cuda
