// Resolves .extern, .weak and .common across the files of a program.
#include "Parser.h"
#include "ptx2amd/Base/ABI/DeviceRuntime.h"

#include <llvm/ADT/StringSet.h>

using namespace llvm;

namespace ptx2amd::ptx {
namespace {

constexpr Error<StringRef> duplicateSymbol{"duplicate-symbol", "'{0}' is defined in more than one file"};
constexpr Error<StringRef> conflictingSymbol{"conflicting-symbol", "'{0}' is declared differently in another file"};
constexpr Error<StringRef, uint64_t> tooMuchData{
    "data-limit", "with '{0}', variables with initial values take more than the limit of {1} MiB; leave out the "
                  "initialiser, and fill it from the host"};
constexpr Error<StringRef, size_t> tooManyPerThread{
    "module-scope-limit",
    "with '{0}', module scope has more than the limit of {1} .local variables and registers in use"};
constexpr Note<> otherFile{"", "the other one is here"};

constexpr uint64_t storedLimit = 256 << 20;
/// Each is an argument of every call.
constexpr size_t perThreadLimit = 256;

/// A kernel is launched by name, so it is never private to its file.
bool isShared(const Symbol &symbol) {
  const auto *function = dyn_cast<Function>(&symbol);
  return symbol.linkage != Linkage::Internal || !symbol.defined || (function && function->isKernel);
}

/// A texture or surface reference is stored as a variable that holds an object's handle.
bool isStoredReference(const Variable &variable) {
  return !variable.type.is("samplerref") && variable.space == Space::Global && !variable.isArray &&
         variable.initial.empty();
}

enum Strength : uint8_t { Declaration, Weak, Common, Strong };

Strength strengthOf(const Symbol &symbol) {
  if (!symbol.defined)
    return Declaration;
  return symbol.linkage == Linkage::Weak ? Weak : symbol.linkage == Linkage::Common ? Common : Strong;
}

class Linker {
public:
  Linker(Program &program, Diagnostics &diags) : program(program), diags(diags) {}

  void run() {
    SmallVector<Symbol *> shared;
    for (Module &module : program.modules)
      for (Symbol *symbol : module.symbols)
        if (isShared(*symbol) && (symbol->defined || !symbol->target))
          shared.push_back(symbol);
    for (Symbol *symbol : shared)
      compete(*symbol);
    for (Symbol *symbol : shared)
      if (Symbol *winner = winners[symbol->name]; winner != symbol && &winner->resolved() != symbol)
        symbol->target = winner;

    for (const Function &function : program.functions)
      if (function.isKernel && function.defined && !function.target)
        program.kernels.push_back(&function);
    nameVariables();
    checkStoredBytes();
    listLocals();
    numberFunctions();
  }

private:
  void compete(Symbol &symbol) {
    Symbol *&winner = winners[symbol.name];
    if (!winner) {
      winner = &symbol;
      return;
    }
    bool clash = strengthOf(symbol) == Strong && strengthOf(*winner) == Strong;
    if (clash && symbol.linkage == Linkage::Internal && isa<Function>(symbol))
      return renameKernel(cast<Function>(symbol));
    if (clash || !compatible(symbol, *winner)) {
      diags.report(rangeOf(symbol.name), clash ? duplicateSymbol : conflictingSymbol, symbol.name);
      diags.report(rangeOf(winner->name), otherFile);
      return;
    }
    Symbol *loser = &symbol;
    if (strengthOf(symbol) > strengthOf(*winner))
      std::swap(winner, loser);
    if (auto *variable = dyn_cast<Variable>(winner)) {
      variable->align = std::max(variable->align, cast<Variable>(loser)->align);
      if (strengthOf(*variable) == Common && loser->defined)
        variable->size = std::max(variable->size, cast<Variable>(loser)->size);
    }
  }

  /// Static kernels of one name in two files are both kept; the later one gets a number.
  void renameKernel(Function &kernel) {
    std::string name = (kernel.name + "$" + Twine(++renamed)).str();
    kernel.name = StringRef(name).copy(program.operands);
    winners[kernel.name] = &kernel;
  }

  /// Names that other files can see are given out first, so that only private ones are ever changed.
  void nameVariables() {
    StringSet<> taken;
    for (const Function *kernel : program.kernels)
      taken.insert(kernel->name);
    for (bool shared : {true, false}) {
      for (Variable &variable : program.variables) {
        bool stored = variable.space == Space::Global || variable.space == Space::Const;
        bool opaque = variable.type.kind() == Type::Opaque;
        if (!stored || !variable.defined || variable.target || isShared(variable) != shared ||
            (opaque && !isStoredReference(variable)))
          continue;
        // The driver finds a reference as "texref.NAME" or "surfref.NAME", which no variable can be called.
        std::string name = (opaque ? variable.type.name().str() + "." : "") + variable.name.str();
        variable.symbolName = name;
        while (!taken.insert(variable.symbolName).second)
          variable.symbolName = (name + "$" + Twine(++renamed)).str();
        program.globals.push_back(&variable);
      }
    }
  }

  /// A variable with an initial value is in the code object whole, however few values are written.
  void checkStoredBytes() const {
    uint64_t bytes = 0;
    for (const Variable *variable : program.globals) {
      if (!variable->initial.empty())
        bytes = alignTo(bytes, variable->align) + variable->size;
      if (bytes > storedLimit)
        return diags.report(rangeOf(variable->name), tooMuchData, variable->name, storedLimit >> 20);
    }
  }

  void listLocals() {
    for (const Module &module : program.modules)
      for (const Symbol *symbol : module.symbols)
        if (const auto *variable = dyn_cast<Variable>(symbol);
            variable && variable->space == Space::Local && variable->defined && !variable->target)
          program.perThread.push_back(variable);
    if (program.perThread.size() > perThreadLimit) {
      StringRef name = program.perThread[perThreadLimit]->name;
      diags.report(rangeOf(name), tooManyPerThread, name, perThreadLimit);
    }
  }

  static const Function *functionIn(const Symbol *symbol) {
    return symbol ? dyn_cast<Function>(&symbol->resolved()) : nullptr;
  }

  void number(const Function *function) {
    if (!function || function->pointer)
      return;
    const_cast<Function *>(function)->pointer =
        abi::firstFunctionPointer + abi::functionPointerStep * program.addressTaken.size();
    program.addressTaken.push_back(function);
  }

  /// The numbers do not depend on which body takes an address, so they hold in an excerpt that lacks most bodies.
  void numberFunctions() {
    for (const Variable *variable : program.globals)
      for (const Relocation &relocation : variable->relocations)
        number(functionIn(relocation.symbol));
    DenseSet<const Function *> taken;
    for (const Function &function : program.functions)
      for (const Inst &inst : function.body)
        if (inst.opcode() != "call")
          for (const Operand &operand : inst.operands)
            for (const Operand &item : operand.items())
              if (const Function *named = functionIn(item.symbol))
                taken.insert(named);
    for (const Function &function : program.functions)
      if (taken.contains(&function))
        number(&function);
  }

  Program &program;
  Diagnostics &diags;
  StringMap<Symbol *> winners;
  unsigned renamed = 0;
};

} // namespace

bool compatible(const Symbol &a, const Symbol &b) {
  if (a.kind != b.kind)
    return false;
  if (const auto *function = dyn_cast<Function>(&a))
    return function->isKernel == cast<Function>(b).isKernel &&
           sameLayout(function->signature, cast<Function>(b).signature);
  return cast<Variable>(a).space == cast<Variable>(b).space;
}

void link(Program &program, Diagnostics &diags) { Linker(program, diags).run(); }

} // namespace ptx2amd::ptx
