#include "Stream.h"

#include "Checker.h"
#include "Memory.h"

#include <algorithm>
#include <utility>

namespace ptx2amd::cuda {
namespace {

constexpr uintptr_t legacyHandle = 1, perThreadHandle = 2;
constexpr int leastPriority = 0, greatestPriority = -1;

std::shared_ptr<Stream> legacyStream(Context &context) {
  if (!context.legacyStream) {
    context.legacyStream = makeStream(context, CU_STREAM_NON_BLOCKING);
    context.legacyStream->flags = 0;
  }
  return context.legacyStream;
}

std::shared_ptr<Stream> perThreadStream(Context &context) {
  std::weak_ptr<Stream> &slot = thisThread().perThreadStreams[&context];
  if (slot.expired())
    slot = makeStream(context, 0);
  return slot.lock();
}

void refuseCapturing(Stream &stream) {
  if (stream.capture)
    stream.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

bool isStreamAttribute(CUlaunchAttributeID id) {
  return id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW || id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY ||
         id == CU_LAUNCH_ATTRIBUTE_PRIORITY || id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN ||
         id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP;
}

} // namespace

Stream::Stream(Context &context, unsigned flags, int priority) : context(&context), flags(flags), priority(priority) {
  check(ptx2amd_stream_create(context.device.ordinal, priority, &queue));
  if (!(flags & CU_STREAM_NON_BLOCKING))
    context.blockingStreams.push_back(this);
}

Stream::~Stream() {
  std::erase(context->blockingStreams, this);
  ptx2amd_stream_destroy(queue);
}

void Stream::waitFor(Stream &other) {
  other.progress.record(other);
  other.progress.blockStream(*this);
}

Stream &Stream::branch(Context &home, size_t index) {
  std::unique_ptr<Stream> &stream = branches[{&home, index}];
  if (!stream)
    stream = std::make_unique<Stream>(home, CU_STREAM_NON_BLOCKING, priority);
  return *stream;
}

void Stream::beginWork() {
  if (isLegacy()) {
    for (Stream *other : context->blockingStreams)
      if (other->capture)
        other->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    for (Stream *other : context->blockingStreams)
      if (std::exchange(other->seenByLegacy, other->submitted) != other->submitted)
        waitFor(*other);
  } else if (Stream *legacy = context->legacyStream.get(); legacy && !(flags & CU_STREAM_NON_BLOCKING)) {
    if (std::exchange(legacySeen, legacy->submitted) != legacy->submitted)
      waitFor(*legacy);
  }
}

void Stream::submit(Operation operation) {
  if (capture)
    return captureOperation(*this, std::move(operation));
  beginWork();
  runAny(operation, *this);
  endWork();
}

void Stream::synchronize() {
  refuseCapturing(*this);
  if (isLegacy())
    beginWork();
  checkUnlocked(ptx2amd_stream_synchronize, queue);
  require(!context->lostLaunch, context->lostLaunch);
  releaseIdleMemory(context->device);
}

void Stream::destroy() {
  abandonCapture(*this);
  // The legacy stream still comes after this stream's unfinished work. The checker would take a query for the
  // program's own.
  if (!(flags & CU_STREAM_NON_BLOCKING) && submitted != seenByLegacy &&
      (checksCalls() || ptx2amd_stream_query(queue) == PTX2AMD_NOT_READY))
    legacyStream(*context)->waitFor(*this);
  Streams::all().erase(Streams::of(this));
}

void runAny(const Operation &operation, Stream &stream) {
  std::visit([&](const auto &work) { run(work, stream); }, operation);
}

void runInContext(Context &home, const Operation &operation, Stream &stream) {
  Stream &detour = stream.branch(home, 0);
  detour.waitFor(stream);
  runAny(operation, detour);
  stream.waitFor(detour);
}

std::shared_ptr<Stream> makeStream(Context &context, unsigned flags, int priority) {
  auto stream = std::make_shared<Stream>(context, flags, priority);
  Streams::add(stream);
  return stream;
}

std::shared_ptr<Stream> streamFor(CUstream handle) {
  auto number = reinterpret_cast<uintptr_t>(handle);
  if (number == perThreadHandle || (number == 0 && thisThread().perThreadDefault))
    return perThreadStream(currentContext());
  if (number <= legacyHandle)
    return legacyStream(currentContext());
  std::shared_ptr<Stream> stream = Streams::get(handle);
  stream->context->checkUsable();
  return stream;
}

void destroyStreams(Context &context) {
  for (auto &[handle, stream] : Streams::all())
    if (stream->context == &context)
      abandonCapture(*stream);
  context.legacyStream = context.uploadStream = nullptr;
  Streams::removeOwnedBy(context);
  Events::removeOwnedBy(context);
}

bool isIdle(const Device &device) {
  return std::ranges::all_of(Streams::all(), [&](const auto &entry) {
    return &entry.second->context->device != &device || ptx2amd_stream_query(entry.second->queue) != PTX2AMD_NOT_READY;
  });
}

HostCall makeHostCall(const CUDA_HOST_NODE_PARAMS &params) {
  require(params.fn);
  return {params};
}

void run(const HostCall &call, Stream &stream) {
  callInOrder(stream, [params = call.params](CUresult fault) {
    if (fault == CUDA_SUCCESS)
      params.fn(params.userData);
  });
}

void cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
  Context &context = currentContext();
  require(stream && !(flags & ~CU_STREAM_NON_BLOCKING));
  *stream = Streams::of(makeStream(context, flags, std::clamp(priority, greatestPriority, leastPriority)).get());
}

void cuStreamCreate(CUstream *stream, unsigned flags) { cuStreamCreateWithPriority(stream, flags, leastPriority); }
void cuStreamDestroy_v2(CUstream stream) { Streams::get(stream)->destroy(); }
void cuStreamSynchronize(CUstream stream) { streamFor(stream)->synchronize(); }

void cuStreamQuery(CUstream stream) {
  std::shared_ptr<Stream> asked = streamFor(stream);
  refuseCapturing(*asked);
  if (asked->isLegacy())
    asked->beginWork();
  check(ptx2amd_stream_query(asked->queue));
}

void cuLaunchHostFunc(CUstream stream, CUhostFn function, void *user) {
  streamFor(stream)->submit(makeHostCall({function, user}));
}

void cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *user, unsigned flags) {
  std::shared_ptr<Stream> target = streamFor(stream);
  require(callback && flags == 0);
  refuseCapturing(*target);
  target->beginWork();
  callInOrder(*target, [=](CUresult fault) { callback(stream, fault, user); });
  target->endWork();
}

void cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  currentContext();
  setIfAsked(least, leastPriority);
  setIfAsked(greatest, greatestPriority);
}

void cuStreamGetPriority(CUstream stream, int *priority) { deref(priority) = streamFor(stream)->priority; }
void cuStreamGetFlags(CUstream stream, unsigned *flags) { deref(flags) = streamFor(stream)->flags; }
void cuStreamGetId(CUstream stream, unsigned long long *id) { deref(id) = streamFor(stream)->id; }
void cuStreamGetDevice(CUstream stream, CUdevice *device) {
  deref(device) = streamFor(stream)->context->device.ordinal;
}
void cuStreamGetCtx(CUstream stream, CUcontext *context) { deref(context) = Contexts::of(streamFor(stream)->context); }

void cuStreamGetCtx_v2(CUstream stream, CUcontext *context, void **greenContext) {
  setIfAsked(context, Contexts::of(streamFor(stream)->context));
  setIfAsked(greenContext, nullptr);
}

void cuStreamSetAttribute(CUstream stream, CUlaunchAttributeID id, const CUlaunchAttributeValue *value) {
  require(isStreamAttribute(id));
  streamFor(stream)->hints[id] = deref(value);
}

void cuStreamGetAttribute(CUstream stream, CUlaunchAttributeID id, CUlaunchAttributeValue *value) {
  std::shared_ptr<Stream> asked = streamFor(stream);
  require(isStreamAttribute(id));
  bool wasSet = asked->hints.contains(id);
  deref(value) = wasSet ? asked->hints[id] : CUlaunchAttributeValue{};
  if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY && !wasSet)
    value->priority = asked->priority;
}

void cuStreamCopyAttributes(CUstream to, CUstream from) {
  std::shared_ptr<Stream> target = streamFor(to), source = streamFor(from);
  require(target->context == source->context);
  target->hints = Hints(source->hints);
}

} // namespace ptx2amd::cuda
