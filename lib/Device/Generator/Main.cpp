// Compiles the device library's routines for each family of targets, and writes them as C++ to the file given.
#include "../Routine.h"
#include "ptx2amd/Backend/RunPasses.h"
#include "ptx2amd/Device/Bitcode.h"
#include "ptx2amd/Lower/Passes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/Parallel.h>
#include <llvm/Support/Regex.h>

#include <set>

using namespace llvm;
using namespace ptx2amd;
using backend::Machine;

namespace {

const ExitOnError check("routine generator: ");

constexpr StringLiteral pipeline =
    "globaldce,always-inline,globaldce,function(sroa,instcombine<no-verify-fixpoint>,correlated-propagation,"
    "simplifycfg,"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>,adce,simplifycfg),finish-float-ops,amdgpu-attributor";

/// The return address, and the stack and frame pointers, which every function leaves as it finds them.
constexpr StringLiteral preserved[] = {"s[30:31]", "s[32:33]"};

std::unique_ptr<Module> loadLibrary(LLVMContext &context) {
  return check(parseBitcodeFile(MemoryBufferRef(deviceBitcode(), "device library"), context));
}

/// Makes `routine` the only function that is kept, with everything inlined into it.
void isolate(Function &routine) {
  Module &module = *routine.getParent();
  for (GlobalObject &object : module.global_objects()) {
    if (object.isDeclaration())
      continue;
    object.setLinkage(GlobalValue::InternalLinkage);
    object.setComdat(nullptr);
    if (auto *function = dyn_cast<Function>(&object)) {
      function->removeFnAttr(Attribute::NoInline);
      function->addFnAttr(function == &routine ? Attribute::NoInline : Attribute::AlwaysInline);
    }
  }
  routine.setLinkage(GlobalValue::ExternalLinkage);
}

struct Compiled {
  std::string assembly;
  unsigned stackBytes = 0;
};

Compiled compile(const std::string &name, Machine &machine) {
  LLVMContext context;
  std::unique_ptr<Module> module = loadLibrary(context);
  isolate(*module->getFunction(name));
  machine.adopt(*module);
  check(backend::runPasses(*module, machine, pipeline, [](StringRef name) {
    return name == "finish-float-ops" ? lower::finishFloatOps : nullptr;
  }));
  std::string file = machine.emitAssembly(*module);
  Compiled compiled{StringRef(file).split("\n" + name + ":").second.split(".Lfunc_end").first.str()};
  if (StringRef(file)
          .split(name + ".private_seg_size, ")
          .second.split('\n')
          .first.getAsInteger(10, compiled.stackBytes))
    check(createStringError(name + " has no fixed stack size on " + machine.target.id()));
  return compiled;
}

std::string assemble(const std::string &name, StringRef assembly, Machine &machine) {
  LLVMContext context;
  Module module("", context);
  machine.adopt(module);
  module.setModuleFlag(Module::Error, "amdhsa_code_object_version", 600);
  module.setModuleInlineAsm((".section .routine,\"ax\"\n" + assembly).str());
  std::string object = machine.emitObject(module), code = "; " + name + ", as compiled with ptx2amd itself";
  auto file = check(object::ObjectFile::createObjectFile(MemoryBufferRef(object, name)));
  for (const object::SectionRef &section : file->sections()) {
    if (check(section.getName()) == ".rela.routine")
      check(createStringError(name + " names a variable or a function on " + machine.target.id()));
    StringRef bytes = check(section.getName()) == ".routine" ? check(section.getContents()) : "";
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint32_t))
      code += formatv("{0}{1:x8}", at % 32 ? ", " : "\\n\\t.long ", support::endian::read32le(bytes.data() + at));
  }
  return code;
}

/// Every numbered register that the code mentions. They are named in pairs, which LLVM looks up much faster.
std::string registersOf(StringRef assembly) {
  std::set<std::string> names;
  Regex operand(R"([ ,|(-]([vsa])(([0-9]+)|\[([0-9]+):([0-9]+)\]))");
  for (StringRef line : split(assembly, '\n')) {
    // These reach the stack, through a descriptor that never changes.
    line = line.starts_with("\tbuffer_") ? "" : line.split(';').first;
    for (SmallVector<StringRef> parts; operand.match(line, &parts); line = line.substr(parts[0].end() - line.data())) {
      bool single = !parts[3].empty();
      for (int i = std::stoi(parts[single ? 3 : 4].str()); i <= std::stoi(parts[single ? 3 : 5].str()); ++i)
        names.insert(formatv("{0}[{1}:{2}]", parts[1], i & ~1, i | 1));
    }
  }
  for (StringRef name : preserved)
    names.erase(name.str());
  return "~{" + join(names, "},~{") + "}";
}

std::string rowsFor(std::string_view family, ArrayRef<std::string> names) {
  Machine machine(Target{*findProcessor(family)}, 3);
  std::string rows;
  for (const std::string &name : names) {
    auto [assembly, stackBytes] = compile(name, machine);
    rows += formatv("{{\"{0}\", \"{1}\", \"{2}\"sv, \"{3}\", {4}},\n", family,
                    StringRef(name).drop_back(routineSuffix.size()), assemble(name, assembly, machine),
                    registersOf(assembly), stackBytes);
  }
  return rows;
}

} // namespace

int main(int argc, char **argv) {
  if (argc != 2 || !backend::initializeLlvm())
    return 1;
  LLVMContext context;
  std::vector<std::string> names;
  std::unique_ptr<Module> library = loadLibrary(context);
  for (const Function &function : *library)
    if (function.getName().ends_with(routineSuffix))
      names.push_back(function.getName().str());

  std::vector<std::string> rows(processors().size());
  parallelFor(0, rows.size(), [&](size_t index) {
    if (const Processor &processor = processors()[index]; device::familyOf(processor) == processor.name)
      rows[index] = rowsFor(processor.name, names);
  });
  check(writeToOutput(argv[1], [&](raw_ostream &out) {
    out << "#include \"Routine.h\"\nusing namespace std::literals;\nstatic constexpr ptx2amd::device::Routine "
           "table[] = {\n"
        << join(rows, "")
        << "};\nstd::span<const ptx2amd::device::Routine> ptx2amd::device::routines() { return table; }\n";
    return Error::success();
  }));
}
