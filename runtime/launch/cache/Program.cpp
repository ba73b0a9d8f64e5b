#include "ptx2amd/Jit/Program.h"

#include "LookAhead.h"
#include "Progress.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <list>
#include <sstream>
#include <system_error>
#include <thread>

namespace ptx2amd::jit {
namespace {

/// Below this size, starting the compiler for each kernel costs more than compiling those that are never used.
constexpr uint64_t splitBytes = 64 << 10;
/// Up to this size, starting the compiler is most of what a base object costs.
constexpr uint64_t smallBaseBytes = 512 << 10;

std::string_view setting(const char *variable) {
  const char *value = std::getenv(variable);
  return value ? value : "";
}

bool isSet(const char *variable) { return !setting(variable).empty() && setting(variable) != "0"; }

std::vector<std::string> flagsFromEnvironment() {
  std::string probes = wantedProbes();
  std::istringstream words((probes.empty() ? "" : "--probes=" + probes + " ") + std::string(setting("PTX2AMD_FLAGS")));
  return {std::istream_iterator<std::string>(words), {}};
}

std::string flagFor(const Blocks &blocks) {
  auto [x, y, z] = blocks.shape;
  return blocks.wholeWarps ? "--whole-warps=" + std::to_string(blocks.wholeWarps)
                           : "--block=" + std::to_string(x) + ',' + std::to_string(y) + ',' + std::to_string(z);
}

uint64_t sizeOf(const Texts &texts) {
  uint64_t bytes = 0;
  for (const auto &text : texts)
    bytes += text->size();
  return bytes;
}

/// The outlines that were used last. Each holds its program's text, so only some can stay.
class RecentOutlines {
public:
  static RecentOutlines &get() {
    static auto *recent = new RecentOutlines; // Other threads may compile during exit.
    return *recent;
  }

  void remove(const std::shared_ptr<const Outline> &outline) {
    std::lock_guard guard(lock);
    outlines.remove_if([&](const auto &entry) { return entry.first == outline; });
  }

  void add(const std::shared_ptr<const Outline> &outline, uint64_t bytes) {
    constexpr uint64_t mostBytes = 128 << 20;
    remove(outline);
    std::lock_guard guard(lock);
    outlines.remove_if([&, total = bytes](const auto &entry) mutable { return (total += entry.second) > mostBytes; });
    outlines.emplace_front(outline, bytes);
  }

private:
  std::mutex lock;
  std::list<std::pair<std::shared_ptr<const Outline>, uint64_t>> outlines;
};

Result withoutCompiler(const std::filesystem::path &compiler, const std::system_error &error) {
  return {Result::NoCompiler, "",
          "ptx2amd: error: PTX needs the compiler at " + compiler.string() + ": " + error.what() +
              "; reinstall ptx2amd, or compile the PTX ahead of time\n"};
}

PendingKernel finished(Result result) {
  return {.finish = [result = std::move(result)]() mutable { return std::move(result); }};
}

/// A compilation whose result the program needs.
class Awaited {
public:
  Awaited(std::unique_ptr<Compilation> compilation, const std::string &subject, const Options &options)
      : compilation(std::move(compilation)) {
    ++count;
    if (!options.inBatch)
      progress.emplace(subject);
  }
  ~Awaited() { --count; }

  static bool isOnlyOne() { return count == 1; }
  bool isAccepted() const { return compilation->isAccepted(); }

  /// Returns whether it has ended.
  bool waitBriefly() {
    bool ended = compilation->waitFor(std::chrono::milliseconds(25));
    if (progress)
      progress->advanceTo(compilation->processorTime());
    LookAhead::collect();
    return ended;
  }

  Result finish() {
    while (!waitBriefly()) {
    }
    return compilation->result();
  }

private:
  static inline std::atomic<unsigned> count;
  std::unique_ptr<Compilation> compilation;
  std::optional<Progress> progress;
};

} // namespace

bool isChecking() { return isSet("PTX2AMD_CHECK"); }

std::string wantedProbes() {
  if (isSet("PTX2AMD_DEBUG") && !isSet("PTX2AMD_DEBUG_OPTIMISED"))
    return isChecking() ? "check,debug" : "debug";
  return isChecking() ? "check" : "";
}

/// Nothing here unpacks or reads the PTX until the cache has missed.
class Program::State {
public:
  State(std::filesystem::path compiler, std::vector<Unit> sources, Options options)
      : compiler(std::move(compiler)), units(std::move(sources)), options(options) {
    std::string forms;
    std::vector<std::string_view> parts;
    for (const Unit &unit : units) {
      bytes += unit.stored().size();
      forms += std::to_string(int(unit.stored().compression)) + ' ' + std::to_string(unit.stored().size()) + ' ';
      parts.push_back(unit.stored().stored);
    }
    parts.push_back(forms);
    sourceDigest = digest(parts);
    if (!setting("PTX2AMD_SPLIT").empty())
      splitting = isSet("PTX2AMD_SPLIT") ? Always : Never;
    else if (bytes < splitBytes || isSet("PTX2AMD_DEBUG")) // An excerpt lacks the names of the source's variables.
      splitting = Never;
  }

  ~State() { RecentOutlines::get().remove(knownOutline.lock()); }

  Result whole(const std::string &target) {
    Request request = requestFor(target, "whole");
    std::optional<Result> cached = find(request);
    return cached ? std::move(*cached) : compileWhole(std::move(request), *outline());
  }

  Result base(const std::string &target, const std::string &nextKernel, const Blocks &blocks) {
    if (splitting == Never)
      return whole(target);
    Request request = requestFor(target, splitting == Always ? "variables" : "base");
    if (std::optional<Result> cached = find(request))
      return std::move(*cached);
    std::shared_ptr<const Outline> source = outline();
    if (!splits(*source))
      return compileWhole(std::move(request), *source);
    // A caller that hands over PTX expects its errors now. A program's own kernels are checked when they are used.
    Texts texts = options.keepGoing ? source->excerptForBase() : source->texts;
    bool goesWithKernel = !nextKernel.empty() && sizeOf(texts) <= smallBaseBytes;
    if (std::unique_ptr<Compilation> both =
            goesWithKernel ? startAhead(target, nextKernel, blocks, *source, texts) : nullptr)
      if (std::optional<Result> result = both->awaitBase(request)) {
        LookAhead::expect(std::move(both));
        return std::move(*result);
      }
    Awaited awaited(start(std::move(request), {"--variables=only"}, texts), units.front().name, options);
    if (!nextKernel.empty() && !goesWithKernel && hasIdleCore())
      LookAhead::expect(startAhead(target, nextKernel, blocks, *source));
    return awaited.finish();
  }

  enum class Until { Accepted, Ended };

  PendingKernel kernel(const std::string &target, const std::string &name, const Blocks &blocks, Until until) {
    std::vector<Request> requests = requestsFor(target, name, blocks);
    std::unique_ptr<Compilation> compilation;
    for (const Request &request : requests) {
      if (compilation = LookAhead::claim(request.key); compilation)
        break;
      if (std::optional<Result> cached = find(request))
        return finished(std::move(*cached));
    }
    std::shared_ptr<const Outline> source = outline();
    for (; !compilation && until == Until::Accepted && !hasIdleCore(); LookAhead::collect())
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    auto awaited = std::make_shared<Awaited>(
        compilation ? std::move(compilation) : startKernel(std::move(requests.front()), name, *source), name, options);
    if (!options.inBatch && !options.addsToObject())
      lookAhead.noteNeed(*source, name);
    do {
      if (Awaited::isOnlyOne()) // Otherwise the program itself keeps the cores busy.
        lookAhead.advance(*source, [&](const std::string &guess) { return startAhead(target, guess, {}, *source); });
      if (awaited->waitBriefly())
        return finished(awaited->finish());
    } while (until == Until::Ended || !awaited->isAccepted());
    return {.accepted = true, .finish = [awaited] { return awaited->finish(); }};
  }

  bool hasCached(const std::string &target, const std::string &name, const Blocks &blocks) const {
    return std::ranges::any_of(requestsFor(target, name, blocks),
                               [](const Request &one) { return find(one).has_value(); });
  }

  const std::filesystem::path compiler;
  const std::vector<Unit> units;

private:
  bool splits(const Outline &source) const {
    return splitting == IfSeveral ? source.kernels().size() > 1 : splitting == Always;
  }

  std::shared_ptr<const Outline> outline() {
    std::lock_guard guard(outlining);
    std::shared_ptr<const Outline> found = knownOutline.lock();
    if (!found) {
      Texts texts;
      uint64_t taken = 0;
      for (const Unit &unit : units)
        texts.push_back(unit.text(std::exchange(taken, taken + unit.stored().size())));
      knownOutline = found = std::make_shared<Outline>(std::move(texts));
    }
    if (splits(*found))
      RecentOutlines::get().add(found, bytes);
    return found;
  }

  /// For the code that would serve those blocks, the best first.
  std::vector<Request> requestsFor(const std::string &target, const std::string &kernel, const Blocks &blocks) const {
    std::vector<Request> requests;
    if (blocks != Blocks())
      requests.push_back(requestFor(target, "kernel " + kernel, flagFor(blocks)));
    if (!blocks.insists)
      requests.push_back(requestFor(target, "kernel " + kernel));
    return requests;
  }

  Request requestFor(const std::string &target, const std::string &part, const std::string &flag = "") const {
    // Code for the bare processor runs under any xnack or sramecc setting, so one entry serves every such machine.
    std::string processor = target.substr(0, target.find(':'));
    Request request{compiler,
                    identifyCompiler(compiler),
                    {"--arch=" + processor, "-O" + std::to_string(options.optimization), "-o", "-"}};
    if (!flag.empty())
      request.flags.push_back(flag);
    if (options.keepGoing)
      request.flags.push_back("--keep-going");
    if (options.overflowOnly)
      request.flags.emplace_back("--overflow-only");
    if (options.clusters)
      request.flags.emplace_back("--clusters");
    std::vector<std::string> given = flagsFromEnvironment();
    std::ranges::copy(given, std::back_inserter(request.flags));
    std::vector<std::string_view> keyParts{request.build, sourceDigest, part};
    keyParts.insert(keyParts.end(), request.flags.begin(), request.flags.end());
    if (!given.empty()) // The tools read source files by the names in the line tables.
      for (const Unit &unit : units)
        keyParts.push_back(unit.name);
    request.key = digest(keyParts);
    return request;
  }

  static std::optional<Result> find(const Request &request) {
    std::optional<Cache::Entry> entry = request.cache.find(request.key);
    if (!entry)
      return std::nullopt;
    return Result{Result::Cached, std::move(entry->object), std::move(entry->warnings), /*inCache=*/true};
  }

  std::unique_ptr<Compilation> start(Request request, std::vector<std::string> flags, const Texts &texts,
                                     const Texts &baseTexts = {}) const {
    if (options.inBatch)
      flags.emplace_back("-j1");
    request.flags.insert(request.flags.begin(), flags.begin(), flags.end());
    return std::make_unique<Compilation>(std::move(request), units, texts, baseTexts);
  }

  /// With line tables a fault can name its line. The copy of the PTX is for listings.
  Result compileWhole(Request request, const Outline &source) const {
    return Awaited(start(std::move(request), {splits(source) ? "--line-tables" : "-g"}, source.texts),
                   units.front().name, options)
        .finish();
  }

  std::unique_ptr<Compilation> startKernel(Request request, const std::string &name, const Outline &source,
                                           const Texts &baseTexts = {}) const {
    // Added code joins an object that was made from this very text, and must number functions as that did.
    return start(std::move(request), {"--variables=import", "--kernel=" + name, "--line-tables"},
                 options.addsToObject() || !splits(source) ? source.texts : source.excerptFor(name), baseTexts);
  }

  /// Null if the kernel is in the cache, or cannot be started now: nobody has asked for it yet.
  std::unique_ptr<Compilation> startAhead(const std::string &target, const std::string &name, const Blocks &blocks,
                                          const Outline &source, const Texts &baseTexts = {}) const try {
    return hasCached(target, name, blocks)
               ? nullptr
               : startKernel(requestsFor(target, name, blocks).front(), name, source, baseTexts);
  } catch (const std::system_error &) {
    return nullptr;
  }

  Options options;
  uint64_t bytes = 0;
  std::string sourceDigest;
  enum { Never, IfSeveral, Always } splitting = IfSeveral;
  std::mutex outlining;
  std::weak_ptr<const Outline> knownOutline;
  LookAhead lookAhead;
};

Program::Program(std::filesystem::path compiler, std::vector<Unit> units, Options options)
    : state(std::make_shared<State>(std::move(compiler), std::move(units), options)) {}

const std::string &Program::name() const { return state->units.front().name; }

Result Program::compileWhole(const std::string &target) const try {
  return state->whole(target);
} catch (const std::system_error &error) {
  return withoutCompiler(state->compiler, error);
}

Result Program::compileBase(const std::string &target, const std::string &nextKernel, const Blocks &blocks) const try {
  return state->base(target, nextKernel, blocks);
} catch (const std::system_error &error) {
  return withoutCompiler(state->compiler, error);
}

Result Program::compileKernel(const std::string &target, const std::string &kernel, const Blocks &blocks) const try {
  return state->kernel(target, kernel, blocks, State::Until::Ended).finish();
} catch (const std::system_error &error) {
  return withoutCompiler(state->compiler, error);
}

bool Program::hasCached(const std::string &target, const std::string &kernel, const Blocks &blocks) const try {
  return state->hasCached(target, kernel, blocks);
} catch (const std::system_error &) {
  return false;
}

PendingKernel Program::startKernel(const std::string &target, const std::string &kernel, const Blocks &blocks) const
    try {
  return state->kernel(target, kernel, blocks, jobLimit() > 1 ? State::Until::Accepted : State::Until::Ended);
} catch (const std::system_error &error) {
  return finished(withoutCompiler(state->compiler, error));
}

} // namespace ptx2amd::jit
