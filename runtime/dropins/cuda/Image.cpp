#include "Image.h"

#include "Trace.h"
#include "ptx2amd/Base/Format.h"
#include "ptx2amd/Base/HostFile.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <system_error>

namespace ptx2amd::cuda {
namespace {

using container::Format;

bool isWrapper(const void *image) {
  constexpr uint32_t magic = container::FatbinWrapper::expectedMagic;
  return strnlen(static_cast<const char *>(image), sizeof magic) == sizeof magic &&
         !std::memcmp(image, &magic, sizeof magic);
}

/// Binary data that has no known magic number deserves a better answer than a syntax error.
bool looksLikeText(std::string_view bytes) {
  auto isBinary = [](unsigned char c) { return c < '\t' || c == 0x7f || c >= 0xf8; };
  return container::isUtf16(bytes) || bytes.starts_with('/') || std::ranges::none_of(bytes.substr(0, 8), isBinary);
}

unsigned admit(const container::Fatbin &fatbin, JitOptions &options) try {
  return capability().admit(fatbin);
} catch (const jit::Capability::TooLow &error) {
  options.refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, error.what());
}

void addFatbin(Image &image, const container::Fatbin &fatbin, unsigned capability) {
  for (const container::FatbinEntry &entry : fatbin.entries)
    if (entry.kind == container::EntryKind::AmdCode) {
      image.amdCode.push_back(entry.contents(image.unpackedBytes));
      image.unpackedBytes += entry.size();
    }
  jit::appendPtx(image.ptx, fatbin, capability, image.lifetime);
  if (!fatbin.bestPtx()) {
    image.addPtx(container::carriedPtx(fatbin));
    image.whyNoPtx = fatbin.explainMissingPtx();
  }
}

} // namespace

JitOptions::JitOptions(unsigned count, const CUjit_option *options, void **values) {
  require(!count || (options && values));
  for (unsigned i = 0; i < count; ++i) {
    CUjit_option option = options[i];
    auto number = unsigned(reinterpret_cast<uintptr_t>(values[i]));
    Log &log = option == CU_JIT_INFO_LOG_BUFFER || option == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ? info : errors;
    if (option == CU_JIT_INFO_LOG_BUFFER || option == CU_JIT_ERROR_LOG_BUFFER) {
      log.buffer = static_cast<char *>(values[i]);
    } else if (option == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
      log.capacity = number;
      log.filled = &values[i];
    } else if (option == CU_JIT_WALL_TIME) {
      *(wallTime = &values[i]) = nullptr;
    } else if (option == CU_JIT_OPTIMIZATION_LEVEL) {
      compiler.optimization = std::min(number, compiler.optimization);
    } else if (option == CU_JIT_GLOBAL_SYMBOL_COUNT && number) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the JIT option CU_JIT_GLOBAL_SYMBOL_NAMES is not supported");
    } else { // The rest tune NVIDIA's code generator, and change no result.
      require(unsigned(option) < CU_JIT_NUM_OPTIONS);
    }
  }
  for (const Log *log : {&errors, &info})
    if (log->buffer && log->capacity)
      log->buffer[0] = '\0';
}

void JitOptions::Log::append(std::string_view text) const {
  if (!buffer || !capacity)
    return;
  size_t size = strnlen(buffer, capacity - 1);
  size += text.copy(buffer + size, capacity - 1 - size);
  buffer[size] = '\0';
  *filled = reinterpret_cast<void *>(size);
}

std::string JitOptions::compile(const std::string &subject, const std::function<jit::Result()> &compilation,
                                uint64_t since) try {
  Unlocked unlocked;
  uint64_t start = since ? since : nowInNanoseconds();
  jit::Result result = compilation();
  traceStep("compile", subject,
            !result.ok()                           ? "failed"
            : result.status == jit::Result::Cached ? "cached"
                                                   : "compiled",
            start);
  if (wallTime) {
    float milliseconds = float(nowInNanoseconds() - start) / 1e6f;
    std::memcpy(wallTime, &milliseconds, sizeof milliseconds);
  }
  errors.append(result.ok() ? "" : result.log);
  info.append(result.ok() ? result.log : "");
  if (result.status != jit::Result::Cached)
    std::fputs(result.log.c_str(), stderr);
  require(result.status != jit::Result::NoCompiler, CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
  require(result.ok(), CUDA_ERROR_INVALID_PTX);
  return std::move(result.object);
} catch (const container::Error &error) { // PTX is unpacked only now.
  refuse(CUDA_ERROR_INVALID_IMAGE, error.what());
}

void JitOptions::refuse(CUresult code, const std::string &cause) {
  errors.append(cause);
  fail(code, cause);
}

void Image::add(std::string_view bytes, const std::string &name, JitOptions &options) try {
  switch (Format format = container::identify(bytes)) {
  case Format::Text:
    bytes = container::textOf(bytes);
    if (bytes.empty())
      throw container::Error("the image is empty; PTX starts with .version");
    if (bytes.starts_with("BC\xc0\xde"))
      throw container::Error("the image is LLVM IR, not PTX; make PTX with 'llc -march=nvptx64 -mcpu=sm_80'");
    if (!looksLikeText(bytes))
      throw container::Error("the image is not PTX, a fatbin, an AMDGPU code object or an offload bundle");
    ptx.push_back({name, std::string(bytes)});
    break;
  case Format::CodeObject:
  case Format::Bundle:
    amdCode.emplace_back(bytes);
    break;
  case Format::Cubin:
    addPtx(container::carriedPtx(bytes));
    whyNoPtx = "the image is a cubin, which holds NVIDIA machine code and no PTX; load the PTX instead, or make the "
               "cubin again under 'ptx2amd exec' (if the program keeps a cache of kernels, empty it)";
    break;
  default:
    whyNoPtx = "'" + name + "' holds no device code";
    // An archive is linked for the members that are needed, and those are seldom all.
    for (const container::EmbeddedFatbin &found : container::findFatbins(bytes))
      addFatbin(*this, found.fatbin, format == Format::Archive ? capability().report() : admit(found.fatbin, options));
  }
} catch (const container::Error &error) {
  options.refuse(CUDA_ERROR_INVALID_IMAGE, error.what());
}

void Image::addPtx(std::vector<container::PtxUnit> units) {
  for (container::PtxUnit &unit : units)
    ptx.emplace_back(std::move(unit.name), std::move(unit.text));
}

void Image::addFromPointer(const void *image, JitOptions &options) try {
  require(image);
  if (!isWrapper(image))
    return add(container::measureImage(image), "module.ptx", options);
  // Nobody reads the JIT log of a compiled program, and it may never launch the kernel that we cannot translate.
  options.compiler.keepGoing = true;
  const auto &wrapper = *static_cast<const container::FatbinWrapper *>(image);
  addFromPointer(wrapper.fatbin, options);
  // NVIDIA's device linker keeps no PTX, but the files that it linked still have theirs.
  if (wrapper.version == container::FatbinWrapper::linkedVersion && wrapper.inputs && ptx.empty())
    for (const void *const *input = wrapper.inputs; *input; ++input) {
      container::Fatbin fatbin = container::readFatbin(container::measureImage(*input));
      if (!container::isDeviceRuntime(fatbin))
        jit::appendPtx(ptx, fatbin, admit(fatbin, options), lifetime);
    }
} catch (const container::Error &error) {
  options.refuse(CUDA_ERROR_INVALID_IMAGE, error.what());
}

void Image::addFile(const char *path, JitOptions &options) try {
  require(path);
  add(container::MappedFile(path).bytes(), path, options);
} catch (const std::system_error &error) {
  // Programs probe their caches this way.
  require(error.code() != std::errc::no_such_file_or_directory, CUDA_ERROR_FILE_NOT_FOUND);
  options.refuse(CUDA_ERROR_FILE_NOT_FOUND, error.what());
}

jit::Program makeProgram(std::vector<jit::Unit> units, const jit::Options &options) {
  std::filesystem::path prefix = std::filesystem::path(libraryPath()).parent_path().parent_path().parent_path();
  return {prefix / "bin/ptx2amd", std::move(units), options};
}

} // namespace ptx2amd::cuda
