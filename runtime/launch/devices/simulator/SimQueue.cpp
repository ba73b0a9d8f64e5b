#include "SimQueue.h"

#include "SimMemory.h"
#include "core/Arguments.h"
#include "core/Profile.h"
#include "ptx2amd/Sim/Checks.h"

#include <cstring>
#include <future>

namespace ptx2amd::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// What the checker knows of a place in a queue. It is null while the checker is off.
using Past = std::shared_ptr<sim::Past>;

/// Tells the checker if the host has seen that a place is reached.
bool noteIfReached(sim::Device &device, const Past &past, bool isReached) {
  if (past && isReached)
    device.checks()->noteHostWait(*past);
  return isReached;
}

class SimMarker : public Marker {
public:
  struct Record {
    std::shared_future<Clock::time_point> time;
    Past past;

    bool isReached() const {
      return !time.valid() || time.wait_for(Clock::duration::zero()) == std::future_status::ready;
    }
  };

  explicit SimMarker(sim::Device &device) : device(device) {}

  Record latest() {
    std::lock_guard lock(mutex);
    return record;
  }
  void set(Record newRecord) {
    std::lock_guard lock(mutex);
    record = std::move(newRecord);
  }

  bool reached() override {
    Record last = latest();
    return noteIfReached(device, last.past, last.isReached());
  }
  void wait() override {
    Record last = latest();
    if (last.time.valid())
      last.time.wait();
    noteIfReached(device, last.past, /*isReached=*/true);
  }
  float millisecondsSince(Marker &start) override {
    auto elapsed = latest().time.get() - dynamic_cast<SimMarker &>(start).latest().time.get();
    return std::chrono::duration<float, std::milli>(elapsed).count();
  }

private:
  sim::Device &device;
  std::mutex mutex;
  Record record;
};

ptx2amd_status statusOf(sim::Fault fault) {
  switch (fault) {
  case sim::Fault::IllegalAddress:
    return PTX2AMD_FAULT_ADDRESS;
  case sim::Fault::MisalignedAddress:
    return PTX2AMD_FAULT_MISALIGNED;
  case sim::Fault::IllegalInstruction:
    return PTX2AMD_FAULT_INSTRUCTION;
  case sim::Fault::Deadlock:
    return PTX2AMD_FAULT_DEADLOCK;
  case sim::Fault::Trap:
    return PTX2AMD_FAULT_TRAP;
  default:
    return PTX2AMD_FAULT;
  }
}

void writeProfile(std::string_view start, const sim::DispatchResult &result, Clock::duration elapsed) {
  const sim::Statistics &counts = result.statistics;
  ProfileLine line(start);
  line.add("waves", counts.waves)
      .add("instructions", counts.instructions)
      .add("vector_instructions", counts.vectorInstructions)
      .add("matrix_instructions", counts.matrixInstructions)
      .add("scalar_loads", counts.scalarLoads)
      .add("global_accesses", counts.globalAccesses)
      .add("lds_accesses", counts.ldsAccesses)
      .add("scratch_accesses", counts.scratchAccesses)
      .add("nanoseconds", std::chrono::nanoseconds(elapsed).count());
  if (result.cycles)
    line.add("cycles", result.cycles).add("bound", result.bound);
  if (result.fault != sim::Fault::None)
    line.add("fault", result.message);
  line.write();
}

void copyRows(void *to, size_t toPitch, const void *from, size_t fromPitch, Rows rows) {
  for (size_t row = 0; row < rows.count; ++row)
    std::memmove(static_cast<char *>(to) + row * toPitch, static_cast<const char *>(from) + row * fromPitch,
                 rows.bytes);
}

auto copying(void *to, size_t toPitch, const void *from, size_t fromPitch, Rows rows) {
  return [=](sim::CheckedWork *checked) {
    if (checked)
      checked->copy({to, toPitch, rows.bytes, rows.count}, {from, fromPitch, rows.bytes, rows.count});
    copyRows(to, toPitch, from, fromPitch, rows);
  };
}

void fillRows(void *to, size_t pitch, uint32_t value, uint32_t elementBytes, Rows rows) {
  char *first = static_cast<char *>(to);
  std::memcpy(first, &value, elementBytes);
  for (size_t done = elementBytes; done < rows.bytes; done *= 2)
    std::memcpy(first + done, first, std::min(done, rows.bytes - done));
  copyRows(to, pitch, to, 0, rows);
}

/// The zeroed block that HIP gives to each cooperative launch, in hidden_multigrid_sync_arg.
class GridState {
public:
  GridState(sim::Device &device, const Dim3 &grid) : device(device) {
    words.gridCount = 1;
    words.blockCount = grid[0] * grid[1] * grid[2];
    device.registerHostMemory(&words, sizeof words);
  }
  GridState(const GridState &) = delete;
  ~GridState() { device.unregisterHostMemory(&words); }
  void *address() { return &words; }

private:
  sim::Device &device;
  struct alignas(64) {
    uint64_t multiGridBarrier;
    uint32_t gridId, gridCount;
    uint64_t threadsBefore, threadCount;
    uint32_t barrier[2], blockCount;
  } words{};
};

class SimQueue : public Queue {
public:
  SimQueue(sim::Device &device, StickyFault &fault, std::shared_ptr<Worker> worker)
      : device(device), fault(fault), worker(std::move(worker)),
        checkedQueue(device.checks() ? device.checks()->createQueue() : nullptr) {}
  ~SimQueue() override { worker->close(); }

  void copy(void *to, size_t toPitch, const void *from, size_t fromPitch, Rows rows) override {
    bool knowsTarget = SimMemory::instance().knows(to, rows.extent(toPitch));
    bool knowsSource = SimMemory::instance().knows(from, rows.extent(fromPitch));
    if (knowsTarget && knowsSource)
      return submit(copying(to, toPitch, from, fromPitch, rows));
    if (!knowsTarget || worker->idle()) {
      std::unique_lock lock = lockOrder();
      auto task = checked(copying(to, toPitch, from, fromPitch, rows));
      worker->wait();
      task();
      lock = {};
      noteIfReached(device, past(), !knowsTarget);
      return;
    }
    std::vector<char> staged(rows.bytes * rows.count);
    copyRows(staged.data(), rows.bytes, from, fromPitch, rows);
    submit([=, staged = std::move(staged)](sim::CheckedWork *checked) {
      copying(to, toPitch, staged.data(), rows.bytes, rows)(checked);
    });
  }

  void fill(void *to, size_t pitch, uint32_t value, uint32_t elementBytes, Rows rows) override {
    if (!SimMemory::instance().knows(to, rows.extent(pitch)))
      throw Error(PTX2AMD_INVALID_VALUE, "the device cannot reach the memory to fill");
    submit([=](sim::CheckedWork *checked) {
      if (checked)
        checked->fill({to, pitch, rows.bytes, rows.count});
      fillRows(to, pitch, value, elementBytes, rows);
    });
  }

  void dispatch(const Dispatch &launch) override {
    auto state = launch.cooperative ? std::make_shared<GridState>(device, launch.grid) : nullptr;
    uint32_t fixedStack = std::min(launch.stackBytes, launch.function.entry->scratchBytes);
    sim::Dispatch packet{.descriptor = reinterpret_cast<uintptr_t>(launch.function.handle),
                         .grid = launch.grid,
                         .block = launch.block,
                         .dynamicLdsBytes = launch.dynamicLdsBytes,
                         .stackBytes = launch.stackBytes - fixedStack,
                         .cooperative = launch.cooperative};
    submit([&device = device, &fault = fault, packet, state, profile = std::string(launch.profile),
            arguments =
                buildArguments(launch, {}, state ? state->address() : nullptr)](sim::CheckedWork *checked) mutable {
      packet.arguments = arguments;
      packet.work = checked;
      Clock::time_point start = Clock::now();
      sim::DispatchResult result = device.dispatch(packet);
      if (!profile.empty())
        writeProfile(profile, result, Clock::now() - start);
      if (!result.abortPlace.empty())
        fault.noteAbort(result.abortPlace);
      if (result.fault != sim::Fault::None)
        fault.raise(Error(statusOf(result.fault), result.message));
    });
  }

  void call(std::function<void()> function) override {
    submitAlways([function = std::move(function)](sim::CheckedWork *checked) {
      if (checked)
        checked->beforeHostFunction();
      function();
      if (checked)
        checked->afterHostFunction();
    });
  }

  void record(Marker &marker) override {
    auto time = std::make_shared<std::promise<Clock::time_point>>();
    dynamic_cast<SimMarker &>(marker).set({time->get_future(), past()});
    if (worker->idle())
      time->set_value(Clock::now());
    else
      worker->submit([time] { time->set_value(Clock::now()); });
  }

  void waitFor(Marker &marker) override {
    SimMarker::Record record = dynamic_cast<SimMarker &>(marker).latest();
    if (!record.isReached())
      worker->submit([time = record.time] { time.wait(); });
    if (record.past)
      checkedQueue->waitFor(*record.past);
  }

  bool idle() override {
    Past submitted = past();
    return noteIfReached(device, submitted, worker->idle());
  }
  void wait() override {
    Past submitted = past();
    worker->wait();
    noteIfReached(device, submitted, /*isReached=*/true);
  }

private:
  /// The checker must see work in the order in which it runs, even if several threads submit it.
  std::unique_lock<std::mutex> lockOrder() {
    return checkedQueue ? std::unique_lock(orderMutex) : std::unique_lock<std::mutex>();
  }

  Past past() {
    std::unique_lock lock = lockOrder();
    return checkedQueue ? checkedQueue->past() : nullptr;
  }

  /// Gives the work its place in the checker's order.
  template <class Work> std::function<void()> checked(Work work) {
    return [work = std::move(work), place = checkedQueue ? checkedQueue->submit() : nullptr]() mutable {
      if (place)
        place->start();
      work(place.get());
      if (place)
        place->finish();
    };
  }

  template <class Work> void submitAlways(Work work) {
    std::unique_lock lock = lockOrder();
    worker->submit(checked(std::move(work)));
  }

  /// For work that a fault cancels.
  template <class Work> void submit(Work work) {
    submitAlways([&fault = fault, work = std::move(work)](sim::CheckedWork *checked) mutable {
      if (!fault.stopsWork())
        work(checked);
    });
  }

  sim::Device &device;
  StickyFault &fault;
  std::shared_ptr<Worker> worker;
  std::unique_ptr<sim::CheckedQueue> checkedQueue;
  std::mutex orderMutex;
};

} // namespace

std::unique_ptr<Queue> createSimQueue(sim::Device &device, StickyFault &fault, std::shared_ptr<Worker> worker) {
  return std::make_unique<SimQueue>(device, fault, std::move(worker));
}

std::unique_ptr<Marker> createSimMarker(sim::Device &device) { return std::make_unique<SimMarker>(device); }

} // namespace ptx2amd::runtime
