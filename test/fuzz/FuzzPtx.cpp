// Whatever is read as text and parses must become machine code, or be refused.
#include "Fuzz.h"
#include "Inputs.h"
#include "PartCompiler.h"
#include "ptx2amd/Lift/Lift.h"
#include "ptx2amd/PTX/Parse.h"

#include <llvm/IR/Verifier.h>

using namespace ptx2amd;

static void compile(llvm::Module &module, size_t choice, Diagnostics &diags) {
  [[maybe_unused]] static bool initialized = backend::initializeLlvm();
  constexpr const char *targets[] = {"gfx1200", "gfx942", "gfx1100", "gfx90a", "gfx1030", "gfx950"};
  std::string error;
  Target target = Target::parse(targets[choice % 17 % std::size(targets)], error).value();
  driver::Options options{.optLevel = choice % 13 ? 3u : 0u, .lineTables = choice % 2 == 0};
  std::vector<backend::Part> parts = backend::split(module, 1);
  backend::shareVariables(module);
  backend::Snapshot program(module);
  driver::PartResult result = driver::PartCompiler(program, target, options, diags).compile(parts.front());
  if (!result.crashed)
    return;
  for (const driver::Message &message : result.messages.list)
    llvm::errs() << message.text;
  std::abort();
}

void fuzz(std::string_view bytes) {
  Diagnostics diags(llvm::nulls());
  // A form feed starts another file, for the linker.
  std::vector<llvm::StringRef> texts;
  auto [first, second] = llvm::StringRef(bytes).split('\f');
  for (llvm::StringRef file : {first, second})
    if (!file.empty())
      llvm::append_range(texts, driver::readInput(writeScratchFile("fuzz.ptx", file), "fuzz.ptx", diags));
  auto program = ptx::parseProgram(texts, diags);
  if (!program)
    return;
  LiftOptions options{.variables = bytes.size() % 5 ? LiftOptions::Define : LiftOptions::Import,
                      .keepGoing = bytes.size() % 3 != 0,
                      .sourceLines = bytes.size() % 2 == 0,
                      .probes = {bytes.size() % 7 < 2, bytes.size() % 11 < 2}};
  llvm::LLVMContext context;
  auto lifted = lift(*program, options, context, diags);
  if (!lifted)
    return;
  if (llvm::verifyModule(*lifted->module, &llvm::errs()))
    std::abort();
  compile(*lifted->module, bytes.size(), diags);
}
