#include "HipSparse.h"

#include "kit/Driver.h"
#include "kit/Work.h"

#include <climits>
#include <deque>
#include <utility>

namespace ptx2amd::sparse {
namespace {

// It calls a case that it lacks invalid, or a mismatch, or not supported.
const RocmNames &hipSparse = *new RocmNames{.library = "hipSPARSE",
                                            .package = "hipsparse",
                                            .variable = "PTX2AMD_HIPSPARSE",
                                            .sonames = {"libhipsparse.so.4", "libhipsparse.so.1", "libhipsparse.so.0"},
                                            .prefix = "hipsparse",
                                            .refusals = {3, 4, 8, 10}};
constexpr int defaultAlgorithm = 0;

Forwarder &rocm() {
  static auto &forwarder = *new Forwarder(hipSparse);
  return forwarder;
}

struct IsPlain {
  bool operator()(Word) const { return true; }
  bool operator()(const Properties &) const { return true; }
  bool operator()(const Sparse &a) const {
    return isStandard(a.type) && a.batches == 1 && a.count && a.format != Format::Bsr;
  }
  bool operator()(const Dense &a) const { return isStandard(a.type) && a.batches == 1 && a.rows && a.columns; }
  template <class Matrix> bool operator()(const Vector<Matrix> &x) const { return (*this)(x.matrix); }
};

/// The calls that serve one of ours. It owns their descriptors and buffers.
class Session {
public:
  Session(const Handle &h, void *hipStream, int version) : stream(h.stream), isRocm5(version < rocm60) {
    std::tie(handle, lock) = rocm().handleFor(hipStream);
    call("SetPointerMode", {h.pointerMode});
  }

  void call(const std::string &name, Words arguments, const Words &more = {}) {
    arguments.insert(arguments.begin(), handle);
    arguments.insert(arguments.end(), more.begin(), more.end());
    rocm().call(name, arguments);
  }
  Words translate(const Terms &terms) {
    Words words;
    for (const Term &term : terms)
      words.push_back(std::visit(*this, term));
    return words;
  }
  void *allocate(size_t bytes) { return buffers.emplace_back(std::max<size_t>(bytes, 1), stream).data(); }
  void *bufferFor(const std::string &query, const Words &arguments) {
    size_t bytes = 0;
    call(query, arguments, {&bytes});
    return allocate(bytes);
  }
  void *make(const std::string &create, Words fields, const std::string &destroy) {
    void *made = nullptr;
    fields.insert(fields.begin(), &made);
    rocm().call(create, fields);
    return owned.emplace_back(rocm().own(made, destroy.c_str())).get();
  }

  /// A result without entries yet. Its offsets are the session's if the program has given none.
  Word empty(Sparse result) {
    if (result.format == Format::Coo)
      result.outer = nullptr;
    else if (!result.outer)
      result.outer = allocate(sizeof(Index) * ((result.format == Format::Csr ? result.rows : result.columns) + 1));
    result.count = 0;
    result.inner = result.values = nullptr;
    return (*this)(result);
  }
  /// Counts the entries of what `empty` gave. If they are to be written, gives it the program's arrays.
  bool makeRoom(Word descriptor, Sparse &result, Goal goal) {
    Index rows = 0, columns = 0, count = 0;
    rocm().call("SpMatGetSize", {descriptor, &rows, &columns, &count});
    if (goal == Goal::Count) {
      result.count = count;
      return false;
    }
    checkRoom(result, count);
    rocm().call(nameOf(result.format) + "SetPointers", {descriptor, result.outer, result.inner, result.values});
    return true;
  }

  Word operator()(Word word) { return word; }
  Word operator()(const Properties &properties) {
    void *made = make("CreateMatDescr", {}, "DestroyMatDescr");
    rocm().call("SetMatIndexBase", {made, properties.base});
    return made;
  }
  Word operator()(const Vector<Dense> &x) {
    return make("CreateDnVec", {x.matrix.rows, x.matrix.values, x.matrix.type}, "DestroyDnVec");
  }
  Word operator()(const Vector<Sparse> &vector) {
    const Sparse &x = vector.matrix;
    return make("CreateSpVec", {x.rows, x.count, x.outer, x.values, x.outerType, x.base, x.type}, "DestroySpVec");
  }
  Word operator()(const Dense &a) {
    constexpr int rowsInRocm5 = 0;
    Word order = isRocm5 && a.order == Order::Rows ? Word(rowsInRocm5) : Word(a.order);
    return make("CreateDnMat", {a.rows, a.columns, a.leading, a.values, a.type, order}, "DestroyDnMat");
  }
  Word operator()(const Sparse &a) {
    Words fields{a.rows, a.columns, a.count, a.outer, a.inner, a.values, a.outerType, a.base, a.type};
    if (a.format != Format::Coo)
      fields.insert(fields.end() - 2, a.innerType);
    void *made = make("Create" + nameOf(a.format), fields, "DestroySpMat");
    rocm().call("SpMatSetAttribute", {made, 0, &a.fill, sizeof a.fill});
    rocm().call("SpMatSetAttribute", {made, 1, &a.diagonal, sizeof a.diagonal});
    return made;
  }

private:
  static std::string nameOf(Format format) {
    return format == Format::Coo ? "Coo" : format == Format::Csr ? "Csr" : "Csc";
  }

  CUstream stream;
  bool isRocm5;
  void *handle = nullptr;
  std::unique_lock<std::mutex> lock;
  std::deque<Scratch> buffers;
  std::vector<std::shared_ptr<void>> owned;
};

void clearIfUnused(const Handle &h, const Scaled &scaled) {
  auto [result, factors] = scaled;
  const void *beta = &required(static_cast<const char *>(factors.beta), "beta");
  DoubleComplex copy;
  if (h.onDevice()) {
    size_t bytes = bytesOf(factors.type);
    copyRows(&copy, bytes, std::exchange(beta, &copy), bytes, bytes, 1, h.stream);
    synchronize(h.stream);
  }
  auto [run, runs] = result.runs();
  if (size_t size = bytesOf(result.type); loadNumber(factors.type, beta) == 0.0)
    driver::cuMemsetD2D8Async(CUdeviceptr(result.values), result.leading * size, 0, run * size, runs, h.stream);
}

bool offer(const Handle &h, const Terms &terms, const std::function<void(Session &, Words)> &work) {
  if (!std::ranges::all_of(terms, [](const Term &term) { return std::visit(IsPlain(), term); }))
    return false;
  return rocm().offer(h.stream, [&, version = hipSparseVersion()](void *hipStream) {
    Session session(h, hipStream, version);
    work(session, session.translate(terms));
  });
}

} // namespace

int hipSparseVersion() {
  static const int version = [] {
    int found = INT_MAX;
    rocm().offer(sideStream(), [&](void *hipStream) {
      auto [handle, lock] = rocm().handleFor(hipStream);
      rocm().call("GetVersion", {handle, &found});
    });
    return found;
  }();
  return version;
}

bool forward(const Handle &h, const std::string &name, Protocol protocol, const Terms &terms,
             const std::optional<Scaled> &scaled) {
  return offer(h, terms, [&](Session &session, Words arguments) {
    if (scaled)
      clearIfUnused(h, *scaled);
    if (protocol == Protocol::Analysis)
      arguments.emplace_back(session.make(name + "_createDescr", {}, name + "_destroyDescr"));
    if (protocol != Protocol::NoBuffer)
      arguments.emplace_back(
          session.bufferFor(name + (protocol == Protocol::BufferExt ? "_bufferSizeExt" : "_bufferSize"), arguments));
    if (protocol == Protocol::Preprocess || protocol == Protocol::Analysis)
      session.call(name + (protocol == Protocol::Analysis ? "_analysis" : "_preprocess"), arguments);
    session.call(protocol == Protocol::Analysis ? name + "_solve" : name, arguments);
  });
}

bool forward(const Handle &h, NumberType type, const std::string &name, Protocol protocol, const Terms &terms) {
  return isStandard(type) && forward(h, char(std::toupper(typedName("?", type)[0])) + name, protocol, terms);
}

bool forwardSort(const Handle &h, const std::string &name, const std::string &query, const Terms &shape,
                 const Terms &terms) {
  return offer(h, terms, [&](Session &session, const Words &arguments) {
    session.call(name, arguments, {session.bufferFor(query + "_bufferSizeExt", session.translate(shape))});
  });
}

bool forwardToSparse(const Handle &h, const Dense &a, Sparse &b, Goal goal) {
  return offer(h, {a}, [&](Session &session, Words arguments) {
    Word result = session.empty(b);
    arguments.insert(arguments.end(), {result, defaultAlgorithm});
    arguments.emplace_back(session.bufferFor("DenseToSparse_bufferSize", arguments));
    session.call("DenseToSparse_analysis", arguments);
    if (session.makeRoom(result, b, goal))
      session.call("DenseToSparse_convert", arguments);
  });
}

bool forwardProduct(const Handle &h, const Sparse &a, const Sparse &b, Sparse &c, Factors f, Goal goal) {
  auto suits = [&](const Sparse &x) { return x.format == Format::Csr && x.type == f.type; };
  Terms terms{Operation::None, Operation::None, f.alpha, a, b, f.beta};
  if (!suits(a) || !suits(b) || !suits(c))
    return false;
  return offer(h, terms, [&](Session &session, Words arguments) {
    Word result = session.empty(c);
    arguments.insert(arguments.end(),
                     {result, f.type, defaultAlgorithm, session.make("SpGEMM_createDescr", {}, "SpGEMM_destroyDescr")});
    for (const char *stage : {"SpGEMM_workEstimation", "SpGEMM_compute"}) {
      size_t bytes = 0;
      session.call(stage, arguments, {&bytes, nullptr});
      session.call(stage, arguments, {&bytes, session.allocate(bytes)});
    }
    if (!session.makeRoom(result, c, goal))
      return;
    driver::cuMemsetD8Async(CUdeviceptr(c.values), 0, c.count * bytesOf(c.type), h.stream); // It adds beta times these.
    session.call("SpGEMM_copy", arguments);
  });
}

HostJob onHost(const Handle &h, Completion completion, const char *library) {
  return {h.stream, library, hipSparse, completion};
}

} // namespace ptx2amd::sparse
