// Finds races between the kernels, copies and fills of different queues.
//
// Each piece of work has a vector clock, from its queue, the events that it waits for and what the host had waited for
// when it was submitted. When it ends, it is compared with the recent work that the clock does not cover. So whether
// the two did overlap makes no difference. Where the order is in doubt it is assumed: a race can be missed, but none is
// made up.
#pragma once

#include "HostStack.h"
#include "Touched.h"
#include "exec/Memory.h"

namespace ptx2amd::sim {

class Kernel;
class Image;
class Work;

/// For each queue, the number of its latest work that is known to be over.
using Clock = std::map<u64, u64>;

struct Past {
  Clock clock;
  std::set<std::shared_ptr<Work>> unfinished; // Their clocks are not known yet.
};

class Work : public CheckedWork, public std::enable_shared_from_this<Work> {
public:
  void start() override;
  void copy(CheckedRows to, CheckedRows from) override;
  void fill(CheckedRows to) override;
  void beforeHostFunction() override;
  void afterHostFunction() override;
  void finish() override;

  void launch(const Kernel &kernel);
  void touch(u64 address, u64 bytes, Touched::Use use) { touched.add(address, bytes, use); }
  /// A volatile or atomic write may be a flag that other work waits for. The whole of a region counts as one flag.
  void signal(const Region &region);
  void observe(const Region &region);

private:
  friend class StreamOrder;

  void free();
  void touchRows(CheckedRows rows, Access::Kind kind);
  /// "at app.cu:7, in kernel k(int*)"
  std::string place(Touched::Use use) const;
  std::string noun(Touched::Use use) const;

  u64 queue = 0, number = 0;
  Past past;
  Clock clock;
  bool isFinished = false;
  const void *freed = nullptr; // If it is not a real host function, but stands for a free.
  u64 lastSignalled = 0;
  Touched touched;
  HostStack stack;
  std::string name; // A kernel's symbol, or else a noun.
  std::optional<std::weak_ptr<const Image>> image;
};

class StreamOrder {
public:
  static StreamOrder &instance();

  std::unique_ptr<CheckedQueue> createQueue();
  void noteHostWait(const Past &past);
  void noteHostWaitForAll();

  /// What the work that this thread submits stands for; see Checks::freeInOrder.
  static inline thread_local const void *beingFreed = nullptr;

private:
  friend class Work;
  class Queue;

  /// Only this many pieces of work back are remembered, which also limits the size of a clock.
  static constexpr u64 longestMemory = 512;

  bool remembers(u64 number) const { return number + longestMemory >= started; }
  void merge(Clock &into, const Clock &from) const;
  void merge(Past &into, const Past &from) const;
  std::shared_ptr<Work> submit(u64 queue, Past &past);
  void compareWithRecent(Work &work);
  static void reportRace(const Work &work, const Work &other, const Touched::Conflict &conflict);

  std::mutex mutex;
  std::atomic<u64> queues = 0;
  u64 started = 0;
  Clock host, finished;
  std::map<u64, Clock> signals; // By the base of the region.
  std::deque<std::shared_ptr<Work>> recent;
  size_t recentPages = 0;
};

} // namespace ptx2amd::sim
