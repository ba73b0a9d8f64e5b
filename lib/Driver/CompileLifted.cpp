// Compiles every part for every target, in parallel, and puts the results together.
#include "Crash.h"
#include "PartCompiler.h"
#include "Threads.h"
#include "ptx2amd/Backend/CodeObject.h"
#include "ptx2amd/Support/Activity.h"
#include "ptx2amd/Support/Names.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/BuryPointer.h>

#include <numeric>

using namespace llvm;
using namespace ptx2amd::backend;

namespace ptx2amd::driver {
namespace {

/// Each part reads the declarations of the whole program, so their number is bounded.
constexpr unsigned maxParts = 64;
/// In instructions. A longer part outgrows a core's own cache.
constexpr uint64_t longPart = 8000;

constexpr Error<std::string, std::string, std::string, std::string> linkFailed{
    "internal-error", "internal compiler error in linking {0} for {1}: {2}{3}"};

/// Returns one result for each target.
std::vector<PartResult> compileParts(const Snapshot &program, ArrayRef<Part> parts, const Options &options,
                                     Diagnostics &diagnostics) {
  // The largest go first, so that no thread is left with a long job at the end.
  std::vector<size_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  sort(order, [&](size_t a, size_t b) { return parts[a].size > parts[b].size; });

  size_t targetCount = options.targets.size(), jobCount = parts.size() * targetCount;
  std::vector<PartResult> results(jobCount);
  auto &compilers =
      *new std::vector<std::optional<PartCompiler>>(std::min<size_t>(options.jobs, jobCount) * targetCount);
  BuryPointer(&compilers); // Freeing them takes a twentieth of a small kernel's time.
  auto compile = [&](size_t job, unsigned thread) {
    size_t part = order[job / targetCount], target = job % targetCount;
    std::optional<PartCompiler> &compiler = compilers[thread * targetCount + target];
    if (!compiler)
      compiler.emplace(program, options.targets[target], options, diagnostics);
    results[part * targetCount + target] = compiler->compile(parts[part]);
  };
  // Lifting has left this thread's heap full of holes. A long kernel that is scattered over them misses the cache at
  // each instruction, in every pass.
  runInParallel(jobCount, options.jobs, compile, parts[order.front()].size > longPart ? Caller::Waits : Caller::Works);
  for (size_t job = targetCount; job < jobCount; ++job)
    results[job % targetCount].append(std::move(results[job]));
  results.resize(targetCount);
  return results;
}

/// Prints each message once, however many targets or copies of an instruction gave it.
void report(ArrayRef<PartResult> targets, const Options &options, Diagnostics &diagnostics, Result &result) {
  StringSet<> printed;
  for (const PartResult &target : targets) {
    for (const Message &message : target.messages.list)
      if ((options.remarks || message.severity != Severity::Remark) && printed.insert(message.text).second)
        diagnostics.print(message.severity, message.text);
    append_range(result.findings, target.messages.findings);
    if (target.messages.hasErrors())
      result.status = std::max(result.status, target.crashed ? Status::InternalError : Status::BadInput);
  }
}

abi::LaunchInfo completed(abi::LaunchInfo info, const PartResult &code) {
  StringMap<abi::Kernel *> kernels;
  for (abi::Kernel &kernel : info.kernels)
    kernels[kernel.name] = &kernel;
  for (const auto &[name, variant] : code.variants)
    kernels.at(name)->variants.push_back(variant);
  for (const auto &[name, refusal] : code.refusals)
    kernels.at(name)->refusal = refusal;
  for (abi::Kernel &kernel : info.kernels)
    sort(kernel.variants, [](auto &a, auto &b) { // The choosiest first.
      return std::tie(b.widthUnit, a.maxThreads, a.entry) < std::tie(a.widthUnit, b.maxThreads, b.entry);
    });
  return info;
}

std::string describeKernels(const abi::LaunchInfo &info) {
  if (info.kernels.empty())
    return "the variables";
  std::string first = "kernel '" + readableName(info.kernels.front().name) + "'";
  return info.kernels.size() == 1 ? first : formatv("{0} and {1} more", first, info.kernels.size() - 1).str();
}

/// Leaves the code object as the only output. Returns the reason if it fails.
std::optional<std::string> linkParts(PartResult &code, const abi::LaunchInfo &info, const Target &target) {
  std::optional<Crash> crash = runGuarded([&] {
    Activity activity("link", "linking the module of", info.kernels.empty() ? StringRef() : info.kernels.front().name);
    writeNotes(code.outputs, completed(info, code));
    code.outputs.push_back(assembleGuards(code.outputs, target));
    Expected<std::string> linked = link(code.outputs);
    if (!linked)
      report_fatal_error(linked.takeError());
    code.outputs = {std::move(*linked)};
  });
  return crash ? std::optional(crash->reason) : std::nullopt;
}

} // namespace

Result compileLifted(Module &module, const abi::LaunchInfo &info, const Options &options, Diagnostics &diagnostics) {
  bool text = options.emit == Emit::Assembly || options.emit == Emit::IR;
  std::optional<TimeReport::Scope> timer(std::in_place, options.times, "split");
  std::vector<Part> parts = split(module, text ? 1 : maxParts);
  shareVariables(module);
  Snapshot program(module);
  timer.reset();

  Result result;
  std::vector<PartResult> targets = compileParts(program, parts, options, diagnostics);
  report(targets, options, diagnostics, result);
  if (result.status != Status::Success || options.emit == Emit::Nothing)
    return result;
  if (text) {
    result.output = std::move(targets.front().outputs.front());
    return result;
  }

  timer.emplace(options.times, "link");
  std::vector<BundleEntry> entries;
  for (auto [target, code] : zip(options.targets, targets)) {
    if (std::optional<std::string> failure = linkParts(code, info, target)) {
      diagnostics.report({}, linkFailed, describeKernels(info), target.id(), *failure, adviseWithPtx());
      return {Status::InternalError};
    }
    entries.push_back({target.id(), code.outputs.front()});
  }
  result.output = entries.size() == 1 ? entries.front().codeObject.str() : writeBundle(entries);
  return result;
}

} // namespace ptx2amd::driver
