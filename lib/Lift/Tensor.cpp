// The copies that a team of threads shares, with a tensor map or without, and changes to a map.
#include "Async.h"
#include "Matrix.h"
#include "ptx2amd/Ops/TensorOps.h"
#include "ptx2amd/Ops/WarpOps.h"

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

using abi::TensorMap;

abi::TensorAction actionOf(const Inst &inst) {
  constexpr StringLiteral reductions[] = {"add", "min", "max", "inc", "dec", "and", "or", "xor"};
  for (auto [index, name] : enumerate(reductions))
    if (inst.has(name))
      return abi::TensorAction(to_underlying(abi::TensorAction::Add) + index);
  return inst.hasOperand("mbar") ? abi::TensorAction::Load : abi::TensorAction::Store;
}

abi::TensorElement elementOf(const Inst &inst) {
  using enum abi::TensorElement;
  constexpr std::pair<StringLiteral, abi::TensorElement> elements[] = {{"s32", S32}, {"u64", U64},  {"b64", U64},
                                                                       {"s64", S64}, {"f16", F16},  {"f32", F32Ftz},
                                                                       {"f64", F64}, {"bf16", BF16}};
  for (auto [name, element] : elements)
    if (inst.has(name))
      return element;
  return U32;
}

/// `args` has what depends on the layout.
void emitCopy(const Inst &inst, LiftBuilder &b, tensor::Layout layout, StringRef tileName, Values args) {
  args[tensor::Action] = b.getInt32(to_underlying(actionOf(inst)));
  args[tensor::Mode] = b.getInt32(to_underlying(layout));
  args[tensor::SignalsPeers] = b.getFalse();
  args.resize(tensor::OperandCount, b.getInt32(0));
  Value *tile = b.CreatePtrToInt(b.address(tileName, Space::Shared), b.getInt32Ty());
  Value *barrier =
      inst.hasOperand("mbar") ? b.CreatePtrToInt(b.address("mbar", Space::Shared), b.getInt32Ty()) : b.getInt32(0);
  forEachReceiver(inst, b, [&](Receiver receiver) {
    args[tensor::Mbarrier] = receiver.locate(b, barrier);
    args[tensor::Tile] = receiver.locate(b, tile);
    ops::emit(b, ops::Op::TensorCopy, args);
  });
}

struct Field {
  StringLiteral name;
  size_t offset, bytes;
  unsigned axes = 1;
  unsigned less = 0;     ///< What is taken from the value.
  uint64_t largest = -1; ///< Of those that must be constants.
};

constexpr Field fields[] = {
    {"global_address", offsetof(TensorMap, address), 8},
    {"rank", offsetof(TensorMap, lastAxis), 1},
    {"global_stride", offsetof(TensorMap, strides), 8, TensorMap::maxRank - 1},
    {"global_dim", offsetof(TensorMap, lastIndex), 4, TensorMap::maxRank, 1},
    {"box_dim", offsetof(TensorMap, lastInBox), 4, TensorMap::maxRank, 1},
    {"element_stride", offsetof(TensorMap, skipped), 1, TensorMap::maxRank, 1},
    {"elemtype", offsetof(TensorMap, element), 1, 1, 0, to_underlying(abi::TensorElement::TF32Ftz)},
    {"interleave_layout", offsetof(TensorMap, unused), 1, 1, 0, 0},
    {"swizzle_mode", offsetof(TensorMap, swizzle), 1, 1, 0, 3},
    {"swizzle_atomicity", offsetof(TensorMap, unused), 1, 1, 0, 0},
    {"fill_mode", offsetof(TensorMap, fillsWithNaN), 1, 1, 0, 1},
};

} // namespace

Value *liftCopyTensor(const Inst &inst, LiftBuilder &b) {
  unsigned rank = inst.choice("Dim").front() - '0';
  bool hasOffsets = inst.hasOperand("offsets");
  if (!hasLength(inst, b, "at", rank) || (hasOffsets && !hasLength(inst, b, "offsets", rank - 2)))
    return nullptr;
  Values args(tensor::FirstCoordinate);
  args[tensor::Rank] = b.getInt32(rank);
  args[tensor::Map] = b.CreatePtrToInt(b.address("map", Space::Generic), b.getInt64Ty());
  Value *&offsets = args[tensor::Offsets] = b.getInt64(0);
  for (auto [axis, offset] : enumerate(hasOffsets ? b.sources("offsets") : Values()))
    offsets = b.CreateOr(b.CreateShl(b.CreateZExt(offset, b.getInt64Ty()), 16 * axis), offsets);
  args.append(b.sources("at"));
  emitCopy(inst, b, hasOffsets || inst.has("im2col_no_offs") ? tensor::Layout::Im2col : tensor::Layout::Tile, "tile",
           args);
  return nullptr;
}

Value *shareBulkCopy(const Inst &inst, LiftBuilder &b) {
  bool toGlobal = inst.choice("To") == "global", toPeer = !toGlobal && inst.choice("From") != "global";
  Values args(tensor::RunElement + 1);
  args[tensor::Rank] = b.getInt32(0);
  args[tensor::Map] =
      b.CreatePtrToInt(b.address(toGlobal ? "dst" : "src", toPeer ? Space::Shared : Space::Global), b.getInt64Ty());
  args[tensor::Offsets] = b.getInt64(0);
  args[tensor::RunBytes] = b.source("size");
  args[tensor::RunElement] = b.getInt32(to_underlying(elementOf(inst)));
  emitCopy(inst, b, toPeer ? tensor::Layout::RunToPeer : tensor::Layout::Run, toGlobal ? "src" : "dst", args);
  return nullptr;
}

Value *liftReplaceInMap(const Inst &inst, LiftBuilder &b) {
  const Field &field = *std::ranges::find(fields, inst.choice("Field"), &Field::name);
  uint64_t axis = inst.hasOperand("axis") ? b.constant("axis") : 0;
  if (axis >= TensorMap::maxRank)
    return b.refuse("a tensor has at most five dimensions");
  if (b.constant("value") > field.largest)
    return b.refuse("values of ." + field.name + " above " + Twine(field.largest) + " are not supported");
  if (axis >= field.axes) // No stride follows the last dimension.
    return nullptr;
  Value *value = b.source("value");
  value =
      b.CreateTrunc(b.CreateSub(value, ConstantInt::get(value->getType(), field.less)), b.getIntNTy(8 * field.bytes));
  b.CreateStore(value, b.CreatePtrAdd(b.address("map"), b.getInt32(field.offset + axis * field.bytes)));
  return nullptr;
}

// Each lane copies one word.
Value *liftPublishMap(const Inst &inst, LiftBuilder &b) {
  if (b.constant("size") != sizeof(TensorMap))
    return b.refuse("the size must be 128");
  auto ownWord = [&](StringRef name, Space space) {
    return b.CreateGEP(b.getInt32Ty(), b.address(name, space), warp::emit(b, warp::Op::Lane));
  };
  warp::emit(b, warp::Op::WarpBarrier, b.getInt32(warp::allLanes));
  b.CreateStore(b.CreateLoad(b.getInt32Ty(), ownWord("src", Space::Shared)), ownWord("dst", Space::Global));
  b.CreateFence(AtomicOrdering::Release, b.syncScope());
  warp::emit(b, warp::Op::WarpBarrier, b.getInt32(warp::allLanes));
  return nullptr;
}

} // namespace ptx2amd::lifting
