// Lifts one function: its blocks, registers and guards. The instructions themselves are in the families' files.
#pragma once

#include "LiftBuilder.h"
#include "ModuleLifter.h"

namespace ptx2amd::lifting {

/// Calls the `lift` function of the instruction's row.
Value *dispatch(const Inst &inst, LiftBuilder &b);

class FunctionLifter {
public:
  FunctionLifter(ModuleLifter &owner, const ptx::Function &source, LiftedFunction &lifted)
      : owner(owner), source(source), lifted(lifted), code(*lifted.code), b(code.getContext(), *this) {}

  void run();

  template <typename... Args>
  void refuse(llvm::StringRef where, const Error<Args...> &kind, const std::type_identity_t<Args> &...args) {
    lifted.refusals.push_back({where, kind.name, llvm::formatv(kind.format, args...).str()});
  }

  llvm::BasicBlock *newBlock() { return llvm::BasicBlock::Create(code.getContext(), "", &code); }
  llvm::BasicBlock *blockAt(const ptx::Symbol &label) const;
  /// Ends the block with a branch, which falls through to a new block if `condition` is false.
  void branch(const ptx::Symbol &label, Value *condition = nullptr);
  /// Stack space for the whole function.
  llvm::AllocaInst *allocate(llvm::Type *type, uint64_t align = 1);

  // Operands.cpp
  Value *read(const ptx::Operand &operand, ptx::Type type);
  /// Takes effect at the next `commit`.
  void write(const ptx::Operand &operand, Value *value, ptx::Type type);
  void writeSlot(llvm::AllocaInst *slot, Value *value) { pending.emplace_back(slot, value); }
  /// Performs the writes, where `guard` holds if there is one.
  void commit(Value *guard = nullptr);
  llvm::AllocaInst *slotOf(uint32_t reg);
  llvm::AllocaInst *carrySlot() { return slotOf(source.registers.size()); }

  // Address.cpp
  /// In the address space where the variable lives.
  Value *pointerTo(const ptx::Variable &variable, llvm::StringRef where);
  Value *pointerTo(const ptx::Operand &named);
  /// An address of that space, held in an integer, as a pointer.
  Value *toPointer(Value *address, Space space);

  // Call.cpp
  /// Ends the block with a return, and with it the thread if `exiting`.
  void leave(bool exiting);
  /// A function works on copies of the registers of module scope, and hands them over at each call and return.
  enum class Handover : uint8_t { Give, Take };
  void handOverRegisters(Handover direction);

  ModuleLifter &owner;
  const ptx::Function &source;
  LiftedFunction &lifted;
  llvm::Function &code;
  LiftBuilder b;
  Value *threadState = nullptr; ///< Its abi::ThreadState, if it reaches the device runtime.

private:
  void createBlocks();
  void liftBody();
  void liftPlain(const Inst &inst);
  size_t liftGuarded(size_t position);
  void simplify();
  void startStatement(const Inst &inst);
  /// Tells this function's registers from those of others, in probes.
  uint32_t number() const;

  // Operands.cpp
  Value *readConstant(const ptx::Operand &operand, ptx::Type type);
  Value *readBits(const ptx::Operand &operand, unsigned bits);

  // Address.cpp
  Value *locate(const ptx::Variable &variable);
  Value *anchorOf(Space space);

  // Call.cpp
  void receiveKernelParameters();
  void receiveParameters();
  void receiveThreadState();
  void receivePerThreadVariables();

  llvm::DenseMap<size_t, llvm::BasicBlock *> blocks; ///< By the position of a label.
  llvm::DenseMap<llvm::BasicBlock *, llvm::MDNode *> loopsKeptRolled;
  std::vector<llvm::AllocaInst *> slots;
  llvm::SmallVector<std::pair<llvm::AllocaInst *, Value *>> pending;
  llvm::MapVector<const ptx::Variable *, Value *> pointers;
  llvm::DenseMap<llvm::AllocaInst *, llvm::StringRef> registerNames; ///< Only for the debugger.
};

} // namespace ptx2amd::lifting
