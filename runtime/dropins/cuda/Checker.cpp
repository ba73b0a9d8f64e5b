#include "Checker.h"

#include "Memory.h"
#include "Stream.h"
#include "core/Error.h"
#include "ptx2amd/Jit/Program.h"
#include "ptx2amd/Sim/Checks.h"
#include "ptx2amd/Sim/Plugin.h"

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstring>
#include <dlfcn.h>
#include <mutex>
#include <unistd.h>

namespace ptx2amd::cuda {
namespace {

using runtime::concat;
using sim::Finding;
using Names = std::initializer_list<std::string_view>;

sim::Checks *findChecks() {
  static std::atomic<sim::Checks *> found;
  if (void *plugin = found ? nullptr : dlopen(sim::pluginFileName, RTLD_LAZY | RTLD_NOLOAD))
    found = reinterpret_cast<sim::FindChecks *>(dlsym(plugin, sim::checksEntryName))();
  return found;
}

bool startsWithAny(std::string_view name, Names starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

bool containsAny(std::string_view name, Names parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != name.npos; });
}

std::string hex(uint64_t address) {
  char text[24];
  std::snprintf(text, sizeof text, "%#" PRIx64, address);
  return text;
}

/// What the program has allocated itself. A library's allocations are within its calls, and are not seen.
class Allocations {
public:
  void add(sim::Checks &checks, const kit::CallRecord &call) {
    CUdeviceptr start = *reinterpret_cast<const CUdeviceptr *>(call.arguments.begin()->values[0]);
    size_t bytes = sizeOf(start);
    if (!bytes)
      return;
    std::lock_guard lock(mutex);
    uint64_t id = live.emplace(start, nextId())->second;
    freed.erase(start);
    checks.hold(Finding::Leak, id, concat("leak of ", bytes, " bytes"),
                concat("the ", bytes, " bytes at ", hex(start), " from ", call.name, " are never freed"));
  }

  /// Returns false if the memory had been freed already.
  bool remove(sim::Checks &checks, const kit::CallRecord &call) {
    constexpr size_t mostFreed = 1 << 16;
    CUdeviceptr start = call.arguments.begin()->values[0];
    std::lock_guard lock(mutex);
    // Another thread may have been given the address before this call was seen, so the oldest goes.
    auto oldest = live.lower_bound(start);
    if (oldest == live.end() || oldest->first != start)
      return call.succeeded || !freed.contains(start);
    if (!call.succeeded)
      return true;
    checks.withdraw(Finding::Leak, oldest->second);
    live.erase(oldest);
    if (freed.size() == mostFreed)
      freed.erase(freed.begin());
    freed.insert(start);
    return true;
  }

private:
  /// A graph's memory is the graph's to free.
  static size_t sizeOf(CUdeviceptr start) {
    Locked locked("cuPointerGetAttribute");
    const Allocation *allocation = findAllocation(start);
    return allocation && allocation->owner != Allocation::Graph ? allocation->bytes : 0;
  }

  std::mutex mutex;
  std::multimap<CUdeviceptr, uint64_t> live;
  std::set<CUdeviceptr> freed;
};

/// Programs poll and probe for these results, and a fault has been reported already.
bool isNews(std::string_view name, std::string_view result) {
  bool isDriverQuery = !name.starts_with("cuda") && containsAny(name, {"Get", "Query"});
  if (isDriverQuery || containsAny(result, {"NotReady", "NOT_READY", "MemoryAllocation", "OUT_OF_MEMORY", "Already",
                                            "ALREADY", "NotSupported", "NOT_SUPPORTED", "Unloading", "DEINITIALIZED"}))
    return false;
  ptx2amd_status status = PTX2AMD_OK;
  for (int device = 0; status == PTX2AMD_OK; ++device)
    status = ptx2amd_device_fault(device);
  return status < PTX2AMD_FAULT;
}

/// An error is the same thread's to look at.
uint64_t keyOf(std::string_view result) { return std::hash<std::string_view>()(result) + gettid(); }

/// A launch with <<<...>>> calls __cudaLaunchKernel.
const char *publicName(const kit::CallRecord &call) { return call.name + std::strspn(call.name, "_"); }

void holdError(sim::Checks &checks, const kit::CallRecord &call) {
  // This runs before the handler that ends the process after a fault.
  static const int registered = std::atexit([] { findChecks()->announceHeld(Finding::ApiError); });
  static_cast<void>(registered);
  checks.hold(Finding::ApiError, keyOf(call.result), concat("ignored ", call.result, " from ", publicName(call)),
              concat(publicName(call), " failed with ", call.result,
                     ", and the program never asked for that error or its name"));
}

} // namespace

bool checksCalls() {
  static const bool isOn = jit::isChecking();
  return isOn;
}

void checkFreeInOrder(const void *start, Stream &stream) {
  sim::Checks *checks = checksCalls() ? findChecks() : nullptr;
  if (!checks)
    return;
  stream.beginWork();
  checks->freeInOrder(start, [&] { callInOrder(stream, [](CUresult) {}); });
  stream.endWork();
}

void checkCall(const kit::CallRecord &call) {
  std::string_view name = publicName(call);
  bool isCuda = name.starts_with("cuda") || (name.starts_with("cu") && std::isupper(name[2]));
  sim::Checks *checks = isCuda ? findChecks() : nullptr;
  if (!checks || !call.result)
    return;
  auto &allocations = immortal<Allocations>();
  bool takesMemory = call.arguments.size() && !containsAny(name, {"Array"});
  if (startsWithAny(name, {"cudaGetLastError", "cudaPeekAtLastError", "cudaGetError"}))
    checks->withdraw(Finding::ApiError, keyOf(call.result));
  else if (name.starts_with("cuGetError"))
    checks->withdraw(Finding::ApiError, keyOf(kit::statusName(int(call.arguments.begin()->values[0]))));
  else if (startsWithAny(name, {"cudaFree", "cuMemFree"}) && takesMemory && !allocations.remove(*checks, call))
    checks->report(
        Finding::DoubleFree, "double free",
        concat(name, " is given ", hex(call.arguments.begin()->values[0]), ", which has been freed already"));
  else if (!call.succeeded && isNews(name, call.result))
    holdError(*checks, call);
  else if (call.succeeded && takesMemory &&
           startsWithAny(name, {"cudaMalloc", "cudaHostAlloc", "cuMemAlloc", "cuMemHostAlloc"}))
    allocations.add(*checks, call);
}

} // namespace ptx2amd::cuda
