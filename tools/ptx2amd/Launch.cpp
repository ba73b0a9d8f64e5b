// ptx2amd launch
#include "HostArray.h"
#include "Shapes.h"
#include "Verbs.h"
#include "ptx2amd/Backend/Machine.h"
#include "ptx2amd/Driver/Driver.h"
#include "ptx2amd/Jit/Program.h"
#include "ptx2amd/Support/Names.h"
#include "ptx2amd/runtime.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>

using llvm::StringRef;

namespace ptx2amd::tool {
namespace {

constexpr const char *help = R"(Arguments, one for each parameter of the kernel:
  TYPE:VALUE             A scalar. TYPE is u8 to u64, s8 to s64 (or i8 to i64), f16, bf16, f32 or f64
  in:FILE, FILE.npy      A buffer with the contents of a .npy file, or of a raw one
  inout:FILE             The same, written back after the launch
  out:TYPE:SHAPE[:FILE]  A zeroed buffer, such as out:f32:16x16:c.npy. Without a file it is printed
  zeros:BYTES            A zeroed buffer that is then dropped
  value:FILE             The file's bytes, by value, for a structure

Example:
  ptx2amd launch saxpy.ptx saxpy --grid 4 --block 256 s32:1000 f32:2.5 x.npy inout:y.npy)";

/// Ends the verb. An empty message has been printed already.
struct Stop {
  std::string message;
  int status = Failure;
};

void check(ptx2amd_status status) {
  if (status != PTX2AMD_OK)
    throw Stop{ptx2amd_last_error()};
}

struct Argument {
  HostArray array;
  bool byValue = false;
  std::string outputPath;
  std::optional<ElementType> printAs;
  uint64_t zeroBytes = 0; ///< For a buffer that the host never holds.
  void *buffer = nullptr;

  size_t paramBytes() const { return byValue ? array.data.size() : sizeof buffer; }
};

void parseDimensions(const char *option, StringRef text, uint32_t (&sides)[3]) {
  auto parsed = parseSides(text);
  if (!parsed)
    throw Stop{llvm::formatv("{0} takes X, X,Y or X,Y,Z, not '{1}'", option, text), BadUsage};
  llvm::copy(*parsed, sides);
}

std::optional<Argument> parseOutput(StringRef text) {
  auto [typeName, rest] = text.split(':');
  auto [shapeText, path] = rest.split(':');
  auto type = ElementType::find(typeName);
  auto shape = parseShape(shapeText);
  if (!type || !shape)
    return std::nullopt;
  return Argument{.array = HostArray::zeros(*type, *shape, path.ends_with(".npy")),
                  .outputPath = path.str(),
                  .printAs = path.empty() ? type : std::nullopt};
}

std::optional<Argument> parseArgument(StringRef text) {
  auto [head, rest] = text.split(':');
  if (auto type = ElementType::find(head))
    return Argument{.array = {"", type->parse(rest)}, .byValue = true};
  if (head == "in" || head == "inout" || head == "value")
    return Argument{HostArray::read(rest.str()), head == "value", head == "inout" ? rest.str() : ""};
  if (head == "out")
    return parseOutput(rest);
  if (uint64_t bytes = 0; head == "zeros" && !rest.getAsInteger(10, bytes))
    return Argument{.zeroBytes = bytes};
  if (text.ends_with(".npy"))
    return Argument{HostArray::read(text.str())};
  return std::nullopt;
}

std::vector<Argument> parseArguments(const std::vector<std::string> &words) {
  std::vector<Argument> arguments;
  for (const std::string &word : words) {
    try {
      std::optional<Argument> argument = parseArgument(word);
      if (!argument)
        throw Stop{"'" + word + "' is not an argument like s32:5, in:FILE or out:f32:16:FILE; see --help", BadUsage};
      arguments.push_back(std::move(*argument));
    } catch (const ArrayError &error) {
      throw Stop{"argument '" + word + "': " + error.what()};
    }
  }
  return arguments;
}

/// A code object or a bundle is taken as it is, and anything else is compiled for the device.
std::string readImage(const std::string &path) {
  if (path != "-" && llvm::sys::fs::get_file_type(path) != llvm::sys::fs::file_type::character_file) {
    auto file = llvm::MemoryBuffer::getFile(path);
    if (!file)
      throw Stop{"cannot read " + path + ": " + file.getError().message()};
    if (ptx2amd_is_image((*file)->getBufferStart(), (*file)->getBufferSize()))
      return (*file)->getBuffer().str();
  }
  const ptx2amd_device_info *device = nullptr;
  check(ptx2amd_device_get_info(0, &device));
  std::string error;
  std::optional<Target> target = Target::parse(device->target, error);
  if (!target)
    throw Stop{error};
  backend::initializeLlvm();
  Diagnostics diagnostics(llvm::errs());
  driver::Options options{
      .targets = {*target}, .debugInfo = true, .probes = Probes::named(jit::wantedProbes()), .keepGoing = true};
  driver::Result result = driver::compile({path}, options, diagnostics);
  if (result.status != driver::Status::Success)
    throw Stop{"", int(result.status)};
  return std::move(result.output);
}

/// Takes the mangled name, or the C++ name where that is not ambiguous.
ptx2amd_kernel findKernel(ptx2amd_module module, const std::string &name) {
  if (ptx2amd_kernel kernel = nullptr; ptx2amd_module_find_kernel(module, name.c_str(), &kernel) == PTX2AMD_OK)
    return kernel;
  const ptx2amd_kernel *kernels = nullptr;
  size_t count = 0;
  check(ptx2amd_module_kernels(module, &kernels, &count));
  std::vector<ptx2amd_kernel> matches;
  std::string names;
  for (ptx2amd_kernel kernel : llvm::ArrayRef(kernels, count)) {
    std::string mangled = ptx2amd_kernel_get_info(kernel)->name, readable = readableName(mangled);
    StringRef rest = readable;
    rest.consume_front("void ");
    if (rest.consume_front(name) && (rest.empty() || rest.starts_with("(") || rest.starts_with("<")))
      matches.push_back(kernel);
    names += "\n  " + mangled + (readable == mangled ? "" : "  " + readable);
  }
  if (matches.size() == 1)
    return matches.front();
  throw Stop{(matches.empty() ? "there is no kernel '" : "several kernels are called '") + name + "'; the module has" +
             (count ? ":" + names : " none")};
}

void checkArguments(const ptx2amd_kernel_info &kernel, const std::vector<Argument> &arguments) {
  if (kernel.refusal)
    throw Stop{llvm::formatv("the kernel '{0}' was refused: {1}", kernel.name, kernel.refusal)};
  if (arguments.size() != kernel.param_count)
    throw Stop{llvm::formatv("'{0}' takes {1} arguments, not {2}", kernel.name, kernel.param_count, arguments.size())};
  for (auto [index, argument] : llvm::enumerate(arguments))
    if (argument.paramBytes() != kernel.params[index].bytes)
      throw Stop{llvm::formatv("parameter {0} of '{1}' has {2} bytes, and its argument has {3}", index + 1, kernel.name,
                               kernel.params[index].bytes, argument.paramBytes())};
}

void execute(ptx2amd_kernel kernel, const ptx2amd_launch_config &config, const uint32_t (&cluster)[3],
             std::vector<Argument> &arguments) {
  ptx2amd_stream stream = nullptr;
  check(ptx2amd_stream_create(0, 0, &stream));
  for (Argument &argument : arguments) // All must fit before any is filled.
    if (uint64_t bytes = argument.byValue ? 0 : argument.zeroBytes + argument.array.data.size())
      check(ptx2amd_allocate(0, PTX2AMD_MEMORY_DEVICE, bytes, &argument.buffer));
  const ptx2amd_kernel_info &info = *ptx2amd_kernel_get_info(kernel);
  std::string params(info.param_bytes, 0);
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    std::string &data = argument.array.data;
    if (!argument.byValue) {
      check(ptx2amd_fill(stream, argument.buffer, 0, 1, argument.zeroBytes));
      check(ptx2amd_copy(stream, argument.buffer, data.data(), data.size()));
    }
    std::memcpy(&params[info.params[index].offset],
                argument.byValue ? static_cast<void *>(data.data()) : &argument.buffer, argument.paramBytes());
  }
  check(ptx2amd_launch_clusters(stream, kernel, &config, cluster, params.data(), params.size()));
  check(ptx2amd_stream_synchronize(stream));
  for (Argument &argument : arguments)
    if (argument.printAs || !argument.outputPath.empty())
      check(ptx2amd_copy(stream, argument.array.data.data(), argument.buffer, argument.array.data.size()));
  check(ptx2amd_stream_destroy(stream));
}

struct Launch : Verb {
  std::string path, name, device, grid = "1", block, cluster;
  std::vector<std::string> words;
  uint64_t shared = 0;
  bool cooperative = false;

  void declare(Options &options) override {
    options.option("file", path, "FILE", "PTX, a code object or a bundle", Options::Required);
    options.option("kernel", name, "NAME", "The kernel, by its PTX or C++ name", Options::Required);
    options.option("arguments", words, "ARG", "Its arguments");
    options.option("--grid", grid, "X[,Y[,Z]]", "Blocks in the grid (default: 1)");
    options.option("--block", block, "X[,Y[,Z]]", "Threads in a block (default: what the kernel requires, or 1)");
    options.option("--cluster", cluster, "X[,Y[,Z]]", "Blocks in a cluster (default: what the kernel requires)");
    options.option("--shared", shared, "BYTES", "Dynamic shared memory");
    options.flag("--cooperative", cooperative, "Let the blocks synchronise with each other");
    options.option("--device", device, "DEVICE", "Such as hip:0 or sim:gfx942 (default: PTX2AMD_DEVICE)");
    options.footer(help);
  }

  void launch() {
    if (shared > UINT32_MAX)
      throw Stop{"--shared is out of range", BadUsage};
    ptx2amd_launch_config config{.shared_bytes = uint32_t(shared), .cooperative = cooperative};
    parseDimensions("--grid", grid, config.grid);
    parseDimensions("--block", block.empty() ? "1" : block, config.block);
    uint32_t clusterSize[3]{};
    if (!cluster.empty())
      parseDimensions("--cluster", cluster, clusterSize);
    std::vector<Argument> arguments = parseArguments(words);
    if (!device.empty())
      setenv("PTX2AMD_DEVICE", device.c_str(), /*replace=*/true);

    std::string image = readImage(path);
    ptx2amd_module module = nullptr;
    check(ptx2amd_module_load(0, image.data(), image.size(), nullptr, nullptr, &module));
    ptx2amd_kernel kernel = findKernel(module, name);
    const ptx2amd_kernel_info &info = *ptx2amd_kernel_get_info(kernel);
    checkArguments(info, arguments);
    if (block.empty() && info.required_block[0])
      llvm::copy(info.required_block, config.block);
    execute(kernel, config, clusterSize, arguments);

    std::fflush(stdout); // The kernel's own output comes first.
    for (const Argument &argument : arguments) {
      if (argument.printAs)
        argument.printAs->print(argument.array.data, llvm::outs());
      else if (!argument.outputPath.empty())
        argument.array.write(argument.outputPath);
    }
  }

  int run() override try {
    launch();
    return Success;
  } catch (const Stop &stop) {
    return stop.message.empty() ? stop.status : fail(stop.message, stop.status);
  } catch (const ArrayError &error) {
    return fail(error.what());
  } catch (const std::bad_alloc &) {
    return fail("the buffers do not fit in memory");
  }
};

const RegisterVerb<Launch> launch("launch", "Run one kernel, with scalars and .npy or raw buffers");

} // namespace
} // namespace ptx2amd::tool
