#include "base/error.h"

#include <fmt/core.h>

#include <cstdio>
#include <mutex>
#include <utility>

namespace samebits {
namespace {

struct Warnings {
  std::mutex mutex;
  std::function<void(const std::string&)> handler;
};

Warnings& warnings() {
  static auto* const instance = new Warnings;  // Outlives static arrays and detached threads.
  return *instance;
}

}  // namespace

Error::Error(ErrorKind kind, std::string_view cause, std::string_view fix)
    : std::runtime_error(fmt::format("{}\nFix: {}", cause, fix)), kind_(kind) {}

void internal_error(std::string_view cause, std::source_location place) {
  const std::string_view path = place.file_name();
  const std::string_view file = path.substr(path.rfind('/') + 1);
  throw Error(ErrorKind::internal,
              fmt::format("internal error at {}:{}: {}.", file, place.line(), cause),
              "report this as a bug in samebits, with the program that caused it.");
}

void set_warning_handler(std::function<void(const std::string&)> handler) {
  const std::scoped_lock lock(warnings().mutex);
  std::swap(warnings().handler, handler);
}

void warn(const std::string& message) {
  std::unique_lock lock(warnings().mutex);
  const auto handler = warnings().handler;
  lock.unlock();
  if (handler) {
    handler(message);
  } else {
    fmt::print(stderr, "samebits: warning: {}\n", message);
  }
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string text = "(";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(extent);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

}  // namespace samebits
