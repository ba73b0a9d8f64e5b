#include "HostStack.h"

#include "exec/Names.h"

#include <llvm/DebugInfo/Symbolize/Symbolize.h>

#include <dlfcn.h>
#include <execinfo.h>
#include <filesystem>
#include <link.h>
#include <utility>

namespace ptx2amd::sim {
namespace {

struct Module {
  enum class Role : u8 { Program, CLibrary, Cuda, Library };

  Role role = Role::Program;
  std::filesystem::path path;
  u64 bias = 0;
};

/// By the return addresses that have been asked about. They are never destroyed, since exit handlers call CUDA.
template <class T, class Make> const T &remembered(void *address, Make make) {
  static std::mutex mutex;
  static auto &known = *new std::map<void *, T>;
  std::lock_guard lock(mutex);
  auto found = known.find(address);
  return found != known.end() ? found->second : known[address] = make();
}

const Module &moduleAt(void *address) {
  return remembered<Module>(address, [=]() -> Module {
    Dl_info info;
    link_map *map = nullptr;
    if (!dladdr1(address, &info, reinterpret_cast<void **>(&map), RTLD_DL_LINKMAP))
      return {};
    std::error_code error;
    std::filesystem::path path = std::filesystem::canonical(*map->l_name ? map->l_name : "/proc/self/exe", error);
    std::string name = path.filename();
    using enum Module::Role;
    bool isDropIn = path.parent_path().string().ends_with("/lib/ptx2amd");
    bool isCuda = name.starts_with("libcuda") ? isDropIn : name == "ptx2amd" || name.starts_with("libptx2amd-");
    return {isCuda ? Cuda : isDropIn ? Library : name.starts_with("libc.so") ? CLibrary : Program, path, map->l_addr};
  });
}

/// These are in the program's own file: our static cudart, the wrappers in CUDA's headers, and nvcc's stubs.
bool isPlumbing(std::string_view function) {
  consumePrefix(function, "cudaError ");
  consumePrefix(function, "void ");
  return function.starts_with("ptx2amd::") || function.starts_with("cuda") || function.starts_with("__cuda") ||
         contains(function, "__device_stub_");
}

/// nvcc makes a host function of the kernel's own name, which calls a stub that has the kernel's symbol in its name.
bool wrapsStub(const std::string &function, std::string_view stub) {
  std::string name = bareName(function);
  name.erase(0, name.rfind(':') + 1);
  return !name.empty() && contains(stub, "__device_stub__Z") && contains(stub, std::to_string(name.size()) + name);
}

} // namespace

struct HostStack::Frame {
  std::string function, position;

  std::string describe() const { return position + (function.empty() ? "" : ", in " + shortened(function)); }
};

HostStack HostStack::capture() {
  std::array<void *, 48> addresses;
  HostStack stack;
  stack.returnAddresses.assign(addresses.data(), addresses.data() + backtrace(addresses.data(), addresses.size()));
  return stack;
}

bool HostStack::isProgramsCall() const {
  for (void *address : returnAddresses)
    if (Module::Role role = moduleAt(address).role; role != Module::Role::Cuda)
      return role == Module::Role::Program;
  return false;
}

/// The innermost comes first, and then those that it was inlined into.
const std::vector<HostStack::Frame> &HostStack::framesAt(void *returnAddress) {
  return remembered<std::vector<Frame>>(returnAddress, [=] {
    static auto &symbolizer = *new llvm::symbolize::LLVMSymbolizer;
    const Module &module = moduleAt(returnAddress);
    u64 call = u64(returnAddress) - 1 - module.bias;
    std::string unknown = format("%s+0x%lx", module.path.filename().c_str(), call);
    llvm::DIInliningInfo chain = llvm::expectedToOptional(symbolizer.symbolizeInlinedCode(module.path.string(), {call}))
                                     .value_or(llvm::DIInliningInfo());
    std::vector<Frame> frames;
    for (unsigned i = 0; i < chain.getNumberOfFrames(); ++i) {
      const llvm::DILineInfo &info = chain.getFrame(i);
      frames.push_back({info.FunctionName == info.BadString ? "" : info.FunctionName,
                        info.Line ? format("%s:%u", info.FileName.c_str(), info.Line) : unknown});
    }
    return frames.empty() ? std::vector<Frame>{{"", unknown}} : frames;
  });
}

std::vector<HostStack::Frame> HostStack::programsFrames() const {
  constexpr size_t most = 6;
  std::vector<Frame> frames;
  std::string stubs;
  for (void *address : returnAddresses) {
    if (moduleAt(address).role != Module::Role::Program)
      continue;
    for (const Frame &frame : framesAt(address)) {
      if (frames.empty() && isPlumbing(frame.function))
        stubs += frame.function;
      else if (!wrapsStub(frame.function, std::exchange(stubs, {})))
        frames.push_back(frame);
      if (frames.size() == most || frame.function == "main")
        return frames;
    }
  }
  return frames;
}

std::string HostStack::place() const {
  std::vector<Frame> frames = programsFrames();
  return frames.empty() ? "" : " at " + frames.front().describe();
}

void HostStack::appendTo(Announcement &finding) const {
  for (const Frame &frame : programsFrames()) {
    finding.message += "\n  called at " + frame.describe();
    finding.fullNames += frame.function + "\n";
  }
}

} // namespace ptx2amd::sim
