#include "runtime/timeline.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/locks.h"

namespace samebits::timeline {
namespace {

constexpr std::string_view kHead = "{\"traceEvents\": [\n";
constexpr std::string_view kTail = "\n]}\n";

const std::string& path() {
  static const char* const setting = std::getenv("SAMEBITS_TRACE");
  static const auto* const copy = new std::string(setting == nullptr ? "" : setting);
  return *copy;
}

struct Writer {
  pid_t process = 0;
  int descriptor = -1;
  off_t length = 0;  ///< Without the tail.
  bool has_failed = false;

  /// If another process is writing the file, this one adds its number to the name.
  void open_file() {
    *this = {.process = getpid()};
    for (const std::string& name : {path(), fmt::format("{}.{}", path(), process)}) {
      descriptor = open(name.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
      if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        break;
      close(std::exchange(descriptor, -1));
    }
    if (descriptor >= 0 && ftruncate(descriptor, 0) != 0) close(std::exchange(descriptor, -1));
  }

  bool append(std::string_view event) {
    const std::string text = fmt::format("{}{}{}", length == 0 ? kHead : ",\n", event, kTail);
    if (descriptor < 0 || pwrite(descriptor, text.data(), text.size(), length) != std::ssize(text))
      return false;
    length += std::ssize(text) - std::ssize(kTail);
    return true;
  }
};

constinit Gate writing;
constinit Writer writer;

std::string json_text(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char letter : text) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    quoted +=
        is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\u{:04x}", letter);
  }
  return quoted + '"';
}

}  // namespace

bool is_recording() { return !path().empty(); }

void record(std::string_view category, std::string_view device, const KernelReport& kernel,
            Clock::time_point start) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  const std::string event = fmt::format(
      R"({{"name": {}, "cat": "{}", "ph": "X", "ts": {:.3f}, "dur": {:.3f}, "pid": {}, "tid": {}, )"
      R"("args": {{"device": {}, "flop": {}, "bytes": {}, "operations": {}}}}})",
      json_text(kernel.name), category, Microseconds(start.time_since_epoch()).count(),
      Microseconds(Clock::now() - start).count(), getpid(), gettid(), json_text(device),
      kernel.flop, kernel.bytes, json_text(kernel.operations));
  auto lock = writing.enter();
  if (writer.process != getpid()) writer.open_file();
  if (writer.has_failed || writer.append(event)) return;
  writer.has_failed = true;
  const std::string cause = std::generic_category().message(errno);
  lock.unlock();
  warn(
      fmt::format("SAMEBITS_TRACE: '{}' cannot be written: {}.\nFix: name a file in a folder where "
                  "you may write.",
                  path(), cause));
}

}  // namespace samebits::timeline
