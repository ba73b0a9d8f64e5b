// The declarations of a parsed PTX program.
#pragma once

#include "ptx2amd/PTX/Inst.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Allocator.h>
#include <llvm/Support/Casting.h>

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace ptx2amd::ptx {

struct Module;

enum class Linkage : uint8_t { Internal, Extern, Visible, Weak, Common };

struct Symbol {
  enum class Kind : uint8_t { Variable, Function, Label };

  Symbol(Kind kind, llvm::StringRef name) : kind(kind), name(name) {}

  /// What the name stands for once aliases, declarations and forward references are followed.
  const Symbol &resolved() const { return target ? target->resolved() : *this; }

  Kind kind;
  Linkage linkage = Linkage::Internal;
  bool defined = false;
  llvm::StringRef name;
  Symbol *target = nullptr;
};

/// An address in an initialiser, or one byte of it.
struct Relocation {
  uint64_t offset = 0;
  unsigned size = 0;
  unsigned firstByte = 0; ///< Which byte a mask such as 0xff00(x) takes.
  const Symbol *symbol = nullptr;
  uint64_t addend = 0;
  llvm::StringRef text;
};

struct Variable : Symbol {
  explicit Variable(llvm::StringRef name) : Symbol(Kind::Variable, name) {}
  static bool classof(const Symbol *symbol) { return symbol->kind == Kind::Variable; }

  uint64_t elementSize() const { return uint64_t{type.bytes()} * lanes; }

  Space space = Space::Global;
  Type type;
  unsigned lanes = 1; ///< From .v2 or .v4.
  uint64_t align = 1;
  uint64_t size = 0;
  bool isArray = false;
  bool unsized = false; ///< Declared with [] and no initialiser.
  bool managed = false;
  uint32_t firstRegister = 0;   ///< For a .reg parameter.
  std::vector<uint8_t> initial; ///< The rest is zero.
  std::vector<Relocation> relocations;
  std::string symbolName; ///< For .global and .const: unique in the program.
};

struct Signature {
  std::vector<const Variable *> results;
  std::vector<const Variable *> params;
};

/// A place in a body, or one of the directives that carry a label.
struct Label : Symbol {
  enum class Role : uint8_t { Place, BranchTargets, CallTargets, Prototype };

  explicit Label(llvm::StringRef name) : Symbol(Kind::Label, name) {}
  static bool classof(const Symbol *symbol) { return symbol->kind == Kind::Label; }

  Role role = Role::Place;
  size_t position = 0; ///< The index of the next instruction.
  std::vector<const Symbol *> targets;
  Signature prototype;
};

/// A .loc directive.
struct SourceLine {
  unsigned file = 0, line = 0, column = 0;
  llvm::StringRef function; ///< The label of the inlined function's name.
  uint32_t inlinedAt = 0;   ///< As Inst::sourceLine.
};

struct Function : Symbol {
  explicit Function(llvm::StringRef name) : Symbol(Kind::Function, name) {}
  static bool classof(const Symbol *symbol) { return symbol->kind == Kind::Function; }

  const Module *module = nullptr;
  bool isKernel = false;
  Signature signature;
  std::array<uint32_t, 3> maxThreads{}; ///< .maxntid; zeros without it.
  std::array<uint32_t, 3> requiredThreads{};
  std::array<uint32_t, 3> requiredCluster{};
  uint32_t maxClusterBlocks = 0;
  bool explicitCluster = false, blocksAreClusters = false;
  uint32_t pointer = 0; ///< The value of its address; 0 if that is never taken.

  std::vector<Type> registers;                          ///< Only those in use. A vector register is several.
  std::map<const Variable *, uint32_t> moduleRegisters; ///< Its first number for each of module scope that it names.
  std::vector<Inst> body;
  std::vector<size_t> noUnroll; ///< Where .pragma "nounroll" stands.
  std::vector<SourceLine> sourceLines;
};

/// One PTX file.
struct Module {
  llvm::StringRef text;
  unsigned linesBefore = 0; ///< In the program's earlier files.
  unsigned version = 0;     ///< 85 for 8.5.
  unsigned sm = 0;
  std::vector<Symbol *> symbols;         ///< At module scope.
  std::map<unsigned, std::string> files; ///< From .file.
  llvm::StringMap<std::string> debugStrings;
};

/// Owns everything that the structures above point to. The text stays with the Diagnostics.
struct Program {
  std::deque<Module> modules;
  std::deque<Function> functions;
  std::deque<Variable> variables;
  std::deque<Label> labels;
  std::deque<Spelling> spellings;
  llvm::BumpPtrAllocator operands;

  std::vector<const Function *> kernels;      ///< Definitions, in order.
  std::vector<const Variable *> globals;      ///< Definitions in .global and .const, in order.
  std::vector<const Variable *> perThread;    ///< At module scope: .local definitions, and the registers in use.
  std::vector<const Function *> addressTaken; ///< What an indirect call can reach.
};

/// The operands of `call`, in Inst::operands. Those not written are Absent.
enum CallOperand : uint8_t { CallResults, CallCallee, CallArguments, CallCandidates };

/// Whether a .param or .reg parameter can be passed for another.
bool sameLayout(const Variable &a, const Variable &b);
bool sameLayout(const Signature &a, const Signature &b);

} // namespace ptx2amd::ptx
