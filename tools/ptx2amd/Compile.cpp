// The verb that runs when none is named.
#include "ReportOption.h"
#include "Shapes.h"
#include "ptx2amd/Backend/Machine.h"
#include "ptx2amd/Backend/Workaround.h"
#include "ptx2amd/Driver/Driver.h"
#include "ptx2amd/PTX/Parse.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/Threading.h>

#include <unistd.h>

using namespace llvm;
using ptx2amd::driver::Emit;

namespace ptx2amd::tool {
namespace {

constexpr const char *examples = R"(Examples:
  ptx2amd kernel.ptx --arch gfx1100 -o kernel.co        A code object for one GPU
  ptx2amd kernel.ptx --arch gfx1100,gfx942 -o kernel.co A bundle for several
  ptx2amd a.ptx b.ptx -o both.co                        Link two files, for this machine's GPUs
  ptx2amd kernel.ptx --arch gfx942 --emit=asm -o -      Show the assembly
  ptx2amd --check kernel.ptx                            Only report errors)";

/// A fault in the command line.
struct UsageError {
  std::string message;
};

std::vector<std::string> expandTargetList(ArrayRef<std::string> lists) {
  std::vector<std::string> ids;
  for (StringRef list : lists) {
    SmallVector<StringRef> words;
    SplitString(list, words, ",; ");
    for (StringRef word : words) {
      std::vector<std::string> named = word == "native" ? nativeProcessorNames() : std::vector{word.str()};
      if (named.empty())
        throw UsageError{"no AMD GPU was found on this machine; name a target, as in --arch gfx1100 or --arch gfx942 "
                         "(--list-targets shows them all)"};
      append_range(ids, named);
    }
  }
  return ids;
}

std::vector<Target> parseTargets(ArrayRef<std::string> lists) {
  std::vector<Target> targets;
  for (const std::string &id : expandTargetList(lists)) {
    std::string error;
    std::optional<Target> target = Target::parse(id, error);
    if (!target)
      throw UsageError{error};
    for (const Target &other : targets) // A loader could not choose between the two.
      if (other.name == target->name && (other.xnack.has_value() != target->xnack.has_value() ||
                                         other.sramEcc.has_value() != target->sramEcc.has_value()))
        throw UsageError{"'" + other.id() + "' and '" + id + "' conflict; set the same features in both"};
    if (none_of(targets, [&](const Target &other) { return other.id() == target->id(); }))
      targets.push_back(*target);
  }
  if (targets.empty())
    throw UsageError{"--arch needs a target, such as gfx1100"};
  return targets;
}

Blocks parseBlocks(const std::string &block, uint64_t wholeWarps) {
  constexpr uint32_t warpSize = 32, mostThreads = 1024;
  if (wholeWarps % warpSize || wholeWarps > mostThreads)
    throw UsageError{"--whole-warps takes a multiple of 32, up to 1024"};
  if (block.empty())
    return {.wholeWarps = uint32_t(wholeWarps)};
  if (wholeWarps)
    throw UsageError{"--block cannot go with --whole-warps"};
  auto sides = parseSides(block);
  double threads = sides ? double((*sides)[0]) * (*sides)[1] * (*sides)[2] : 0;
  if (threads < 1 || threads > mostThreads)
    throw UsageError{"--block takes X, X,Y or X,Y,Z, with 1 to 1024 threads in all, not '" + block + "'"};
  return {.shape = *sides};
}

void printTargets() {
  constexpr const char *row = "{0,-17}{1,-6}{2,-9}{3,-14}{4}\n";
  outs() << formatv(row, "Target", "Wave", "LDS KiB", "Minimum ROCm", "Generic family");
  for (const Processor &one : processors())
    outs() << formatv(row, one.name, one.waveSize(), one.ldsBytes / 1024, one.minimumRocm,
                      one.family.empty() ? "-" : one.family);
}

class Compile : public Verb {
public:
  void declare(Options &options) override;
  int run() override;

private:
  driver::Options driverOptions() const;
  std::string outputPath(Emit kind) const;
  bool compileBase(driver::Options options) const;
  int compile();

  std::vector<std::string> inputs, inputNames, baseInputs, archs, kernels, llvmOptions;
  std::string probes, block;
  std::string output, emit = "obj", optLevel = "3", variables = "define", codeObjectVersion;
  ReportOption report;
  uint64_t jobs = 0, acceptedFd = 0, baseFd = 0, wholeWarps = 0;
  bool check = false, keepGoing = false, sharedInGlobal = false, debugInfo = false, remarks = false, timeReport = false;
  bool overflowOnly = false, clusters = false;
  bool lineTables = false, listTargets = false, listForms = false, printForms = false, supportTable = false;
  bool listWorkarounds = false;
};

void Compile::declare(Options &options) {
  options.option("files", inputs, "FILE", "PTX, or a fatbin or program with PTX in it; - is standard input");
  options.option("--arch,--offload-arch", archs, "A[,B...]", "The targets; the default is this machine's GPUs");
  options.option("-o,--output", output, "FILE", "The output; - is standard output");
  options.choice("-O", optLevel, {"0", "1", "2", "3"}, "The optimisation level; the default is 3");
  options.flag("-g", debugInfo, "Add line tables, and a copy of the PTX for listings");
  options.flag("--line-tables", lineTables, "Add line tables for the PTX; those for .loc need no option");
  options.choice("--probes", probes, {"check", "debug", "check,debug"},
                 "Prepare the code for these tools of the simulator");
  options.choice("--emit", emit, {"obj", "asm", "llvm", "lifted"}, "The kind of output");
  options.flag("--check", check, "Report errors and write nothing; with --arch, also check that the kernels fit");
  options.flag("--keep-going", keepGoing, "Leave out kernels that cannot be translated, with a warning for each");
  options.flag("--shared-in-global", sharedInGlobal,
               "Compile now for launches with more shared memory than the GPU has");
  options.flag("--overflow-only", overflowOnly, "Compile only for such launches, as the runtime does at the first");
  options.flag("--clusters", clusters,
               "Compile for clusters of any size, as the runtime does at the first such launch");
  options.option("--kernel", kernels, "NAME", "Compile only this kernel; may be repeated");
  options.option("--block", block, "X[,Y[,Z]]", "Compile only for blocks of this shape");
  options.option("--whole-warps", wholeWarps, "N",
                 "Compile only for blocks of up to N threads whose width is a multiple of 32");
  options.option("--input-name", inputNames, "NAME",
                 "What messages and line tables call an input; one for each, in order");
  options.option("--accepted-fd", acceptedFd, "N", "Write a byte to this descriptor once the PTX has been accepted");
  options.option("--base-input", baseInputs, "FILE", "First compile the variables of this file; one for each input");
  options.option("--base-fd", baseFd, "N", "Write that object to this descriptor");
  options.choice("--variables", variables, {"define", "import", "only"}, "What to do with module variables");
  options.choice("--code-object-version", codeObjectVersion, {"5", "6"}, "The default is 5 where the target allows");
  options.option("-j,--jobs", jobs, "N", "The number of threads; the default is one for each core");
  options.flag("--remarks", remarks, "Say how warps are mapped, and what is emulated slowly");
  report.declare(options);
  options.flag("--time-report", timeReport, "Show where the compile time goes");
  options.option("--llvm-option", llvmOptions, "OPTION", "Pass an option to LLVM");
  options.flag("--list-targets", listTargets, "List the targets");
  options.flag("--list-forms", listForms, "List the supported instruction forms");
  options.flag("--list-workarounds", listWorkarounds, "List the faults of LLVM that are worked around");
  options.flag("--print-forms", printForms, "List the forms that the input uses");
  options.flag("--support-table", supportTable, "Print the table of instructions as Markdown");
  options.footer(examples);
}

driver::Options Compile::driverOptions() const {
  driver::Options options;
  options.emit = printForms ? Emit::FormsUsed
                 : check    ? Emit::Nothing
                            : StringSwitch<Emit>(emit)
                                  .Case("asm", Emit::Assembly)
                                  .Case("llvm", Emit::IR)
                                  .Case("lifted", Emit::LiftedIR)
                                  .Default(Emit::Object);
  bool isText = options.emit == Emit::Assembly || options.emit == Emit::IR;
  if (!archs.empty() || isText || options.emit == Emit::Object)
    options.targets = parseTargets(archs.empty() ? std::vector<std::string>{"native"} : archs);
  if (isText && options.targets.size() > 1)
    throw UsageError{"--emit=" + emit + " takes one target at a time"};
  if (!report.isValid())
    throw UsageError{ReportOption::badValue};
  if (report && options.emit != Emit::Object)
    throw UsageError{"--report describes a code object, so it cannot go with --check or another --emit"};
  for (const Target &target : options.targets)
    if (codeObjectVersion == "5" && target.minimumCodeObjectVersion() > 5)
      throw UsageError{target.id() + " needs code object version 6"};
  options.codeObjectVersion = codeObjectVersion == "6" ? 6 : 5;
  options.optLevel = std::stoi(optLevel);
  options.debugInfo = debugInfo;
  options.lineTables = lineTables;
  options.probes = Probes::named(probes);
  options.remarks = remarks;
  options.keepGoing = keepGoing;
  options.overflow = overflowOnly     ? lower::Overflow::Only
                     : sharedInGlobal ? lower::Overflow::Ahead
                                      : lower::Overflow::Deferred;
  options.clusters = clusters;
  options.kernels = kernels;
  options.blocks = parseBlocks(block, wholeWarps);
  options.inputNames = inputNames;
  if (acceptedFd)
    options.onAccepted = [this] { std::ignore = write(acceptedFd, "\n", 1); };
  options.variables = variables == "import" ? LiftOptions::Import
                      : variables == "only" ? LiftOptions::Only
                                            : LiftOptions::Define;
  options.jobs = jobs ? std::min<uint64_t>(jobs, 256) : hardware_concurrency().compute_thread_count();
  return options;
}

std::string Compile::outputPath(Emit kind) const {
  std::string path = output;
  if (path.empty() && (inputs.front() == "-" || kind == Emit::FormsUsed))
    path = "-";
  else if (path.empty())
    path = sys::path::stem(inputs.front()).str() + (kind == Emit::Object     ? ".co"
                                                    : kind == Emit::Assembly ? ".s"
                                                                             : ".ll");
  if (kind == Emit::Object && path == "-" && sys::Process::StandardOutIsDisplayed())
    throw UsageError{"a code object would go to the terminal; name a file with -o"};
  if (sys::fs::is_regular_file(path) && any_of(inputs, [&](auto &input) { return sys::fs::equivalent(input, path); }))
    throw UsageError{"the output '" + path + "' is also an input"};
  return path;
}

/// Returns whether it went without a message. If not, the runtime compiles the base object alone, and shows them.
bool Compile::compileBase(driver::Options options) const {
  options.variables = LiftOptions::Only;
  options.kernels = {};
  options.blocks = {};
  options.lineTables = false;
  options.onAccepted = nullptr;
  Diagnostics diagnostics(errs());
  uint64_t printed = errs().tell();
  driver::Result result = driver::compile(baseInputs, options, diagnostics);
  if (result.status != driver::Status::Success || errs().tell() != printed)
    return false;
  raw_fd_ostream out(baseFd, /*shouldClose=*/false, /*unbuffered=*/true);
  out << result.output;
  bool written = !out.has_error();
  out.clear_error();
  return written && backend::initializeLlvm(llvmOptions); // lld has reset LLVM's options.
}

int Compile::compile() {
  if (inputs.empty())
    throw UsageError{"no input files; see 'ptx2amd --help'"};
  if (baseInputs.empty() != !baseFd)
    throw UsageError{"--base-input and --base-fd go together"};
  TimeReport times;
  driver::Options options = driverOptions();
  options.times = timeReport ? &times : nullptr;
  std::string path = options.emit == Emit::Nothing ? "" : outputPath(options.emit);
  if (!backend::initializeLlvm(llvmOptions))
    return BadUsage;
  if (!baseInputs.empty() && !compileBase(options))
    return fail("the base object was not written");

  Diagnostics diagnostics(errs());
  driver::Result result = driver::compile(inputs, options, diagnostics);
  if (result.status != driver::Status::Success)
    return static_cast<int>(result.status);
  if (!path.empty())
    if (llvm::Error error = driver::writeFile(path, result.output))
      return fail("cannot write '" + path + "': " + toString(std::move(error)));
  if (report)
    inspect::printReport(inspect::readImage(result.output), result.findings, report.format(),
                         path == "-" ? errs() : outs());
  if (timeReport)
    times.print(errs());
  return Success;
}

int Compile::run() {
  if (listTargets)
    printTargets();
  if (listForms)
    ptx::printForms(outs());
  if (listWorkarounds)
    backend::printWorkarounds(outs());
  if (supportTable)
    ptx::printSupportTable(outs());
  if (listTargets || listForms || listWorkarounds || supportTable)
    return Success;
  try {
    return compile();
  } catch (const UsageError &error) {
    return fail(error.message, BadUsage);
  }
}

const RegisterVerb<Compile> compile("compile", "Compile NVIDIA PTX to AMDGPU code objects");

} // namespace
} // namespace ptx2amd::tool
