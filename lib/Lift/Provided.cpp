#include "Provided.h"

#include "ptx2amd/Base/ABI/DeviceRuntime.h"
#include "ptx2amd/Ops/WarpOps.h"

using namespace llvm;

namespace ptx2amd::lifting {
namespace {

constexpr Error<StringRef> serviceSignature{"service-signature", "'{0}' is not declared as CUDA declares it"};
constexpr Error<StringRef> waitsForChildren{
    "unsupported", "'{0}' waits for child grids in device code, which CUDA 12 has removed; move what follows it into a "
                   "kernel, and launch that into cudaStreamTailLaunch"};
constexpr Error<StringRef> deviceGraphs{
    "unsupported", "'{0}' launches or changes a graph from device code, which is not supported; do that on the host, "
                   "or use a conditional node"};
constexpr Error<StringRef> severalGrids{"unsupported",
                                        "'{0}' is for a group that spans several GPUs, which CUDA 13 has removed"};

using Emitter = Value *(*)(LiftBuilder &, ArrayRef<Value *>);

Value *gridHandle(LiftBuilder &b, ArrayRef<Value *> arguments) {
  constexpr unsigned gridScope = 1;
  return b.CreateSelect(b.CreateICmpEQ(arguments[0], b.getInt32(gridScope)), warp::gridWorkspace(b), b.getInt64(0));
}

Value *synchronizeGrid(LiftBuilder &b, ArrayRef<Value *> arguments) {
  auto meetBlock = [&] { warp::emit(b, warp::Op::Barrier, {b.getInt32(0), b.getInt32(0), /*aligned=*/b.getFalse()}); };
  Value *rank = b.getInt32(0), *blocks = b.getInt32(1);
  for (unsigned axis = 0; axis < 3; ++axis) {
    rank = b.CreateAdd(rank, b.CreateMul(blocks, warp::blockIndex(b, axis)));
    blocks = b.CreateMul(blocks, warp::gridSize(b, axis));
  }
  meetBlock();
  b.call("__ptx_meet_grid", b.getVoidTy(), {arguments[0], warp::threadRank(b), rank, blocks});
  meetBlock();
  return b.getInt32(0);
}

/// With the sizes of its result and parameters. Unless it has an emitter, the device library has it as __ptx_NAME.
struct Provided {
  StringLiteral name;
  unsigned result;
  std::array<unsigned, 8> params;
  uint32_t use = 0;
  Emitter emit = nullptr;
};

constexpr uint32_t calls = abi::CallsRuntime, launches = calls | abi::LaunchesWork,
                   queries = calls | abi::QueriesRuntime;

constexpr Provided provided[] = {
    {"vprintf", 4, {8, 8}},
    {"malloc", 8, {8}},
    {"free", 0, {8}},
    {"__assertfail", 0, {8, 8, 4, 8, 8}},
    {"cudaGraphSetConditional", 0, {8, 4}},
    {"cudaCGGetIntrinsicHandle", 8, {4}, 0, gridHandle},
    {"cudaCGSynchronize", 4, {8, 4}, 0, synchronizeGrid},
    {"cudaCGSynchronizeGrid", 4, {8, 4}, 0, synchronizeGrid},

    {"cudaGetParameterBuffer", 8, {8, 8}, launches},
    {"cudaGetParameterBufferV2", 8, {8, 12, 12, 4}, launches},
    {"cudaLaunchDevice", 4, {8, 8, 12, 12, 4, 8}, launches},
    {"cudaLaunchDeviceV2", 4, {8, 8}, launches},
    {"cudaMemcpyAsync", 4, {8, 8, 8, 4, 8}, launches},
    {"cudaMemcpy2DAsync", 4, {8, 8, 8, 8, 8, 8, 4, 8}, launches},
    {"cudaMemcpy3DAsync", 4, {8, 8}, launches},
    {"cudaMemsetAsync", 4, {8, 4, 8, 8}, launches},
    {"cudaMemset2DAsync", 4, {8, 8, 4, 8, 8, 8}, launches},
    {"cudaMemset3DAsync", 4, {32, 4, 24, 8}, launches},
    {"cudaStreamCreateWithFlags", 4, {8, 4}, launches},
    {"cudaStreamWaitEvent", 4, {8, 8, 4}, launches},
    {"cudaEventCreateWithFlags", 4, {8, 4}, launches},

    {"cudaStreamDestroy", 4, {8}, calls},
    {"cudaEventRecord", 4, {8, 8}, calls},
    {"cudaEventRecordWithFlags", 4, {8, 8, 4}, calls},
    {"cudaEventDestroy", 4, {8}, calls},
    {"cudaGetLastError", 4, {}, calls},
    {"cudaPeekAtLastError", 4, {}, calls},
    {"cudaGetErrorName", 8, {4}, calls},
    {"cudaGetErrorString", 8, {4}, calls},
    {"cudaMalloc", 4, {8, 8}, calls},
    {"cudaFree", 4, {8}, calls},
    {"cudaGetDevice", 4, {8}, calls},
    {"cudaGetDeviceCount", 4, {8}, calls},
    {"cudaRuntimeGetVersion", 4, {8}, calls},
    {"cudaDeviceGetCacheConfig", 4, {8}, calls},
    {"cudaDeviceGetSharedMemConfig", 4, {8}, calls},
    {"cudaDeviceGetLimit", 4, {8, 4}, calls},

    {"cudaDeviceGetAttribute", 4, {8, 4, 4}, queries},
    {"cudaFuncGetAttributes", 4, {8, 8}, queries},
    {"cudaOccupancyMaxActiveBlocksPerMultiprocessor", 4, {8, 8, 4, 8}, queries},
    {"cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", 4, {8, 8, 4, 8, 4}, queries},
};

/// CUDA 12 calls cudaFree __cudaCDP2Free. A thread's default stream is part of its block's, so _ptsz changes nothing.
const Provided *find(const ptx::Function &function) {
  if (function.defined)
    return nullptr;
  StringRef rest = function.name;
  std::string name = rest.consume_front("__cudaCDP2") || rest.consume_front("cuda")
                         ? "cuda" + rest.drop_back(rest.ends_with("_ptsz") ? 5 : 0).str()
                         : rest.str();
  const Provided *found = find_if(provided, [&](const Provided &known) { return known.name == name; });
  return found == std::end(provided) ? nullptr : found;
}

bool fits(const Provided &known, const ptx::Signature &signature) {
  auto sizeOf = [](const ptx::Variable *variable) { return variable->size; };
  auto params = make_filter_range(known.params, [](unsigned size) { return size != 0; });
  return equal(params, map_range(signature.params, sizeOf)) && signature.results.size() == (known.result != 0) &&
         (!known.result || signature.results.front()->size == known.result);
}

const Error<StringRef> &whyMissing(StringRef name) {
  if (name.ltrim('_').starts_with("cudaDeviceSynchronize"))
    return waitsForChildren;
  return name.starts_with("cudaGraph") ? deviceGraphs : name.starts_with("cudaCG") ? severalGrids : undefinedSymbol;
}

} // namespace

uint32_t deviceRuntimeUseOf(const ptx::Function &function) {
  const Provided *known = find(function);
  return known ? known->use : 0;
}

bool checkProvided(const ptx::Function &function, StringRef where, FunctionLifter &caller) {
  const Provided *known = find(function);
  if (known && fits(*known, function.signature))
    return true;
  caller.refuse(where, known ? serviceSignature : whyMissing(function.name), function.name);
  return false;
}

Value *callProvided(const ptx::Function &function, ArrayRef<Value *> arguments, FunctionLifter &caller) {
  const Provided &known = *find(function);
  LiftBuilder &b = caller.b;
  if (known.emit)
    return known.emit(b, arguments);
  SmallVector<Value *> words;
  if (known.use)
    words.push_back(caller.threadState);
  for (Value *argument : arguments) {
    auto *structure = dyn_cast<ArrayType>(argument->getType());
    for (unsigned word = 0; word < (structure ? structure->getNumElements() : 1); ++word)
      words.push_back(structure ? b.CreateExtractValue(argument, word) : argument);
  }
  return b.call(("__ptx_" + known.name).str(), known.result ? b.getIntNTy(8 * known.result) : b.getVoidTy(), words);
}

} // namespace ptx2amd::lifting
