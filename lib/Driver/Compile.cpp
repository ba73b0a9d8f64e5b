// The whole pipeline. Pipeline.cpp lists the passes in its middle.
#include "Crash.h"
#include "Inputs.h"
#include "Threads.h"
#include "ptx2amd/Backend/CodeObject.h"
#include "ptx2amd/Base/Fatbin.h"
#include "ptx2amd/Driver/Driver.h"
#include "ptx2amd/PTX/Parse.h"

#include <llvm/Support/BuryPointer.h>
#include <llvm/Support/Path.h>

using namespace llvm;

namespace ptx2amd::driver {
namespace {

constexpr Error<std::string, std::string, std::string> internalError{"internal-error",
                                                                     "internal compiler error{0}: {1}{2}"};

void embedPtx(Module &module, ArrayRef<StringRef> texts) {
  std::string directive = (".pushsection " + backend::ptxSection + ",\"\",@progbits\n.ascii \"").str();
  raw_string_ostream out(directive);
  for (StringRef text : texts)
    out.write_escaped(text) << (text.ends_with("\n") ? "" : "\\n");
  module.appendModuleInlineAsm(directive + "\"\n.popsection");
}

/// For abi::LaunchInfo::source.
std::string packSource(const ptx::Program &program, Diagnostics &diagnostics) {
  std::vector<container::FatbinEntry> entries;
  for (const ptx::Module &file : program.modules) {
    StringRef name = sys::path::filename(diagnostics.positionOf(rangeOf(file.text).Start).file);
    entries.push_back({container::EntryKind::Ptx, file.sm, file.text, name, container::Compression::Zstd});
  }
  return container::writeFatbin(entries);
}

bool mayNeedOtherCode(LiftedModule &lifted, const Options &options) {
  return any_of(lifted.info.kernels, [](const abi::Kernel &kernel) { return kernel.clusters.mayNeedOtherCode(); }) ||
         (options.overflow == lower::Overflow::Deferred && lower::usesDynamicShared(*lifted.module));
}

Result compileTexts(ArrayRef<StringRef> texts, Options options, Diagnostics &diagnostics) {
  std::optional<TimeReport::Scope> timer(std::in_place, options.times, "parse");
  std::unique_ptr<ptx::Program> program = ptx::parseProgram(texts, diagnostics);
  if (!program)
    return {Status::BadInput};
  Result result;
  raw_string_ostream out(result.output);
  if (options.emit == Emit::FormsUsed) {
    ptx::printFormsUsed(*program, out);
    return result;
  }

  bool hasLoc = any_of(program->functions, [](const ptx::Function &function) { return !function.sourceLines.empty(); });
  options.debugInfo |= options.probes.check || options.probes.debug;
  options.lineTables |= options.debugInfo || (hasLoc && options.emit == Emit::Object);

  timer.emplace(options.times, "lift");
  LLVMContext &context = *new LLVMContext;
  BuryPointer(&context); // Freeing a large program takes longer than linking it.
  context.setDiscardValueNames(options.emit != Emit::IR && options.emit != Emit::LiftedIR);
  std::optional<LiftedModule> lifted = lift(*program,
                                            {options.kernels, options.variables, options.keepGoing, options.lineTables,
                                             options.probes, options.blocks, options.clusters},
                                            context, diagnostics);
  if (!lifted)
    return {Status::BadInput};
  if (options.onAccepted && all_of(lifted->info.kernels, [](const abi::Kernel &one) { return one.refusal.empty(); }))
    options.onAccepted();
  if (options.emit == Emit::Object && mayNeedOtherCode(*lifted, options)) {
    lifted->info.source = packSource(*program, diagnostics);
    lifted->info.optLevel = options.optLevel;
  }
  program.reset();
  timer.reset();
  if (options.emit == Emit::LiftedIR)
    out << *lifted->module;
  if (options.emit == Emit::LiftedIR || options.targets.empty())
    return result;

  if (options.debugInfo && options.emit == Emit::Object)
    embedPtx(*lifted->module, texts);
  return compileLifted(*lifted->module.release(), lifted->info, options, diagnostics);
}

std::vector<StringRef> readInputs(ArrayRef<std::string> paths, const Options &options, Diagnostics &diagnostics) {
  std::vector<StringRef> texts;
  for (auto [index, path] : enumerate(paths)) {
    TimeReport::Scope timer(options.times, "read");
    std::string name = index < options.inputNames.size() ? options.inputNames[index] : path == "-" ? "<stdin>" : path;
    append_range(texts, readInput(path, name, diagnostics));
  }
  return texts;
}

} // namespace

Result compile(ArrayRef<std::string> paths, const Options &options, Diagnostics &diagnostics) {
  std::vector<StringRef> texts;
  Result result{Status::BadInput};
  std::optional<Crash> crash;
  runInParallel(1, 1, [&](size_t, unsigned) { // For the deep stack.
    crash = runGuarded([&] {
      texts = readInputs(paths, options, diagnostics);
      setFallbackReproducer(texts);
      if (!diagnostics.errorCount())
        result = compileTexts(texts, options, diagnostics);
    });
  });
  if (crash) {
    // The crash may have come while `diagnostics` was locked.
    Diagnostics(errs()).report({}, internalError, crash->place, crash->reason, adviseWithPtx());
    result = {Status::InternalError};
  }
  setFallbackReproducer({});
  return result;
}

} // namespace ptx2amd::driver
