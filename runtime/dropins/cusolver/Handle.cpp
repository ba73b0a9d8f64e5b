// Handles, and the two routes.
#include "Solver.h"

#include "kit/Driver.h"

namespace ptx2amd::solver {
namespace {

constexpr int notSupported = 7, archMismatch = 8;
const RocmNames &hipSolver = *new RocmNames{.library = "hipSOLVER",
                                            .package = "hipsolver",
                                            .variable = "PTX2AMD_HIPSOLVER",
                                            .sonames = {"libhipsolver.so.1", "libhipsolver.so.0"},
                                            .prefix = "hipsolverDn",
                                            .refusals = {notSupported, archMismatch},
                                            .usesRocBlas = true};

void checkQuery(Handle *handle, Index rows, Index columns, std::optional<Index> leading) {
  at(handle);
  checkSize(rows, "the number of rows");
  checkSize(columns, "the number of columns");
  requireAtLeast("the leading dimension", leading.value_or(rows), rows);
}

} // namespace

Option optionOf(Vectors vectors, const char *name) { return {int(vectors), name, "NV", {201, 202}}; }

void create(Handle **handle) {
  Handle *&result = required(handle, "handle");
  activeDevice();
  result = SolverHandles::add(std::make_shared<Handle>());
}

void tellBadArgument(std::string_view parameters, Handle *handle, int *info, const std::function<void()> &call) try {
  call();
} catch (const Failure &failure) {
  size_t place = (std::string(parameters) + ',').find(' ' + failure.cause.substr(0, failure.cause.find(' ')) + ',');
  if (info && failure.code == library.roles.invalidValue && place != parameters.npos)
    driver::cuMemsetD32Async(CUdeviceptr(info), -std::ranges::count(parameters.substr(0, place), ','), 1,
                             at(handle).stream);
  throw;
}

void checkSizes(std::initializer_list<std::pair<const char *, Index>> sizes) {
  for (auto [name, size] : sizes)
    checkSize(size, name);
}

void checkShape(const Array &a, Index m, Index n) {
  checkSizes({{"m", m}, {"n", n}});
  checkMatrix(a, m, n, "lda");
}

void checkSquare(const Array &a, Index n) { checkMatrix(a, checkSize(n, "n"), n, "lda"); }

void measure(Handle *handle, int *elements, Index rows, Index columns, std::optional<Index> leading) {
  checkQuery(handle, rows, columns, leading);
  required(elements, "lwork") = 1;
}

void measure(Handle *handle, size_t *deviceBytes, size_t *hostBytes, Index rows, Index columns, Index leading) {
  measure(handle, deviceBytes, rows, columns, leading);
  required(hostBytes, "workspaceInBytesOnHost") = 0;
}

void measure(Handle *handle, size_t *bytes, Index rows, Index columns, Index leading) {
  checkQuery(handle, rows, columns, leading);
  required(bytes, "the workspace's size") = sizeof(DoubleComplex);
}

void checkType(const Array &other, NumberType type) {
  if (other.type != type)
    invalid("an array has cudaDataType " + std::to_string(int(other.type)) + ", but must have " +
            std::to_string(int(type)));
}

bool forward(const Handle &h, std::string name, NumberType type, Words arguments,
             std::optional<RocmSettings> settings) {
  static auto &rocm = *new Forwarder(hipSolver);
  name = typedName(name, type);
  name[0] = char(std::toupper(name[0]));
  return rocm.offer(h.stream, [&](void *hipStream) {
    std::shared_ptr<void> owned;
    if (settings) {
      void *made = nullptr;
      rocm.call(std::string("Create") + settings->kind, {&made});
      owned = rocm.own(made, (std::string("Destroy") + settings->kind).c_str());
      arguments.insert(arguments.begin() + Index(settings->position), made);
    }
    auto [handle, lock] = rocm.handleFor(hipStream);
    arguments.insert(arguments.begin(), handle);
    rocm.call(name, arguments);
  });
}

HostJob onHost(const Handle &h, Completion completion, const char *library) {
  return {h.stream, library, hipSolver, completion};
}

} // namespace ptx2amd::solver
