#include "Compilation.h"

#include "ptx2amd/Base/Files.h"
#include "ptx2amd/Base/HostFile.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <system_error>

namespace ptx2amd::jit {
namespace {

void throwIfFailed(bool failed, const char *what, int error = errno) {
  if (failed)
    throw std::system_error(error, std::generic_category(), what);
}

/// A host program may have closed the standard descriptors.
File clearOfStandard(const File &file) {
  return File(file ? fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1);
}

/// Files in memory work on a full or read-only disk.
File memoryFile(std::string_view contents = {}) {
  throwIfFailed(contents.size() > files::sizeLimit(), "the PTX is larger than 'ulimit -f' allows", EFBIG);
  File file = clearOfStandard(File(memfd_create("ptx2amd", MFD_CLOEXEC)));
  throwIfFailed(!file || !file.write(contents), "cannot make a file in memory");
  return file;
}

/// The end to read, and the end to write.
std::pair<File, File> makePipe() {
  int ends[2] = {-1, -1};
  int failed = pipe2(ends, O_CLOEXEC);
  std::pair pipe(clearOfStandard(File(ends[0])), clearOfStandard(File(ends[1])));
  throwIfFailed(failed || !pipe.first || !pipe.second, "cannot make a pipe");
  return pipe;
}

pid_t spawn(const std::vector<std::string> &command, const std::vector<File> &inherited, const File &output,
            const File &log) {
  std::vector<char *> arguments, variables;
  for (const std::string &word : command)
    arguments.push_back(const_cast<char *>(word.c_str()));
  arguments.push_back(nullptr);
  for (char **variable = environ; variable && *variable; ++variable)
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=") &&
        !std::string_view(*variable).starts_with("LD_AUDIT="))
      variables.push_back(*variable);
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.get(), STDERR_FILENO);
  for (const File &file : inherited) // Duplicating a descriptor onto itself keeps it open in the child.
    posix_spawn_file_actions_adddup2(&actions, file.get(), file.get());
  // The compiler cannot report a crash while the signal for it is blocked, as it may be in the calling thread.
  posix_spawnattr_t attributes;
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child;
  int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  throwIfFailed(error, "cannot start it", error);
  return child;
}

bool isStillInstalled(const Request &request) try {
  return request.build == identifyCompiler(request.compiler);
} catch (const std::runtime_error &) {
  return false;
}

void store(const Request &request, Result &result) {
  // An upgrade between naming the compiler and running it must not store new code under the old name.
  // Nor may a kernel stay refused because memory ran out once.
  bool lasting = result.ok() && result.log.find("[internal-error]") == result.log.npos;
  result.inCache =
      lasting && isStillInstalled(request) && request.cache.store(request.key, {result.object, result.log});
}

} // namespace

std::string identifyCompiler(const std::filesystem::path &compiler) {
  container::MappedFile file(compiler);
  if (file.bytes().starts_with("\177ELF"))
    if (std::string_view id = container::findSection(file.bytes(), ".note.gnu.build-id"); !id.empty())
      return std::string(id);
  return std::to_string(file.bytes().size()) + " " +
         std::to_string(std::filesystem::last_write_time(compiler).time_since_epoch().count());
}

Compilation::Compilation(Request wanted, const std::vector<Unit> &units, const Texts &texts, const Texts &baseTexts)
    : request(std::move(wanted)), output(memoryFile()), log(memoryFile()) {
  std::vector<std::string> command{request.compiler};
  command.insert(command.end(), request.flags.begin(), request.flags.end());
  std::vector<File> inherited;
  auto handOver = [&](File file) { return std::to_string(inherited.emplace_back(std::move(file)).get()); };
  for (size_t index = 0; index < units.size(); ++index)
    command.insert(command.end(),
                   {"--input-name=" + units[index].name, "/proc/self/fd/" + handOver(memoryFile(*texts[index]))});
  for (const auto &text : baseTexts)
    command.push_back("--base-input=/proc/self/fd/" + handOver(memoryFile(*text)));
  if (!baseTexts.empty()) {
    File copy = clearOfStandard(base.emplace(memoryFile()));
    throwIfFailed(!copy, "cannot make a file in memory");
    command.push_back("--base-fd=" + handOver(std::move(copy)));
  }
  auto [ours, theirs] = makePipe();
  lifeline.emplace(std::move(ours));
  command.push_back("--accepted-fd=" + handOver(std::move(theirs)));
  child = spawn(command, inherited, output, log);
}

Compilation::~Compilation() {
  // Only a child that is still ours has that number for sure: the host may have reaped it, or have forked.
  if (child && waitpid(child, nullptr, WNOHANG) == 0 && kill(child, SIGKILL) == 0)
    waitpid(child, nullptr, 0);
}

bool Compilation::waitFor(std::chrono::milliseconds limit) {
  if (!child)
    return true;
  pollfd pipe{.fd = lifeline->end.get(), .events = short(accepted ? 0 : POLLIN)};
  poll(&pipe, 1, limit.count());
  accepted |= pipe.revents & POLLIN;
  bool closed = pipe.revents & (POLLHUP | POLLNVAL);
  timespec time;
  if (clockid_t clock; !clock_getcpuclockid(child, &clock) && !clock_gettime(clock, &time))
    worked = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  // A host that ignores SIGCHLD leaves no status, and then only the output tells.
  if (pid_t ended = waitpid(child, &status, closed ? 0 : WNOHANG); ended > 0 || (ended < 0 && errno != EINTR))
    child = 0;
  return !child;
}

const Result &Compilation::result() {
  if (outcome)
    return *outcome;
  Result &result = outcome.emplace(Result::Compiled, File(std::move(output)).read(), File(std::move(log)).read());
  lifeline.reset();
  if (WIFSIGNALED(status))
    result.log += std::string("ptx2amd: error: the compiler was stopped: ") + strsignal(WTERMSIG(status)) + "\n";
  if (status || result.object.empty())
    result.status = WIFEXITED(status) && WEXITSTATUS(status) <= 1 ? Result::BadInput : Result::CompilerFailed;
  store(request, result);
  return result;
}

std::optional<Result> Compilation::awaitBase(const Request &forBase) {
  // The compiler comes to the rest of the PTX only once it has written all of the base object.
  while (!accepted && !waitFor(std::chrono::milliseconds(25))) {
  }
  Result result{Result::Compiled, accepted ? base->read() : ""};
  base.reset();
  if (result.object.empty())
    return std::nullopt;
  store(forBase, result);
  return result;
}

} // namespace ptx2amd::jit
