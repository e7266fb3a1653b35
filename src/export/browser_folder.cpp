#include "export/browser_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <samebits/error.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "io/file.h"
#include "runtime/digest.h"
#include "runtime/transfer.h"

namespace samebits::browser {
namespace {

constexpr std::string_view kAction = "export";
constexpr std::string_view kFormat = "samebits-webgpu";
constexpr int kVersion = 1;
constexpr std::string_view kPlanName = "plan.json";
constexpr std::string_view kModuleName = "samebits.js";
constexpr std::string_view kModule =
#include "embedded/samebits.js.inc"
    ;

std::string in_folder(const std::string& folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

/// The text of the plan or the module of an earlier export, or nothing. Both name the format at
/// their start: any other file of that name is the user's.
std::string earlier_file(const std::string& folder, std::string_view name) {
  constexpr size_t kStart = 200;
  const std::string path = in_folder(folder, name);
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) io::system_failure(kAction, path);
    return {};
  }
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const io::InputFile file(path, name);
    if (file.content().substr(0, kStart).find(kFormat) != std::string_view::npos) {
      return std::string(file.content());
    }
  }
  throw Error(ErrorKind::file,
              fmt::format("export: '{}' is in the way, and no export wrote it.", path),
              "move it away, or export to another folder.");
}

/// The strings in a plan's text that are the names of shaders and weights.
std::set<std::string> files_named_in(std::string_view text) {
  constexpr size_t kDigits = 32;
  std::set<std::string> names;
  for (size_t quote = text.find('"'); quote != std::string_view::npos; quote = text.find('"')) {
    const std::string_view word = text.substr(0, quote);
    if (word.find_first_not_of("0123456789abcdef") == kDigits &&
        (word.substr(kDigits) == ".wgsl" || word.substr(kDigits) == ".bin")) {
      names.emplace(word);
    }
    text.remove_prefix(quote + 1);
  }
  return names;
}

/// The files that an export adds, which go again unless it is completed.
class Additions {
 public:
  explicit Additions(std::string folder)
      : folder_(std::move(folder)), made_folder_(mkdir(folder_.c_str(), 0777) == 0) {
    if (!made_folder_ && errno != EEXIST) io::system_failure(kAction, folder_);
    // Exports to one folder take turns, where the disk has locks.
    lock_.number = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (lock_.number >= 0 && flock(lock_.number, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  ~Additions() {
    if (is_complete_) return;
    for (const std::string& path : added_) unlink(path.c_str());
    if (made_folder_) rmdir(folder_.c_str());
  }
  Additions(const Additions&) = delete;
  Additions& operator=(const Additions&) = delete;

  /// The path of a file that is about to be written.
  std::string claim(std::string_view name) {
    std::string path = in_folder(folder_, name);
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0 && errno == ENOENT) added_.push_back(path);
    return path;
  }

  /// Writes elements under their digest, and returns the file's name.
  std::string add(DType dtype, const Shape& shape, std::span<const std::byte> bytes,
                  std::string_view ending) {
    std::string name = digest_of(dtype, shape, bytes).append(ending);
    if (!names_.insert(name).second) return name;
    io::OutputFile file(claim(name), kAction);
    file.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    file.commit();
    return name;
  }

  /// Keeps the additions, and removes those of the earlier files that are not among them.
  void complete(const std::set<std::string>& earlier) {
    is_complete_ = true;
    for (const std::string& name : earlier) {
      if (!names_.contains(name)) unlink(in_folder(folder_, name).c_str());
    }
  }

 private:
  std::string folder_;
  bool made_folder_;
  bool is_complete_ = false;
  io::Descriptor lock_;
  std::vector<std::string> added_;
  std::set<std::string> names_;
};

template <typename Items>
std::string list_of(const Items& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

/// A JSON list of the items' texts, with `start` before each.
template <typename Item, typename Text>
std::string list_of(const std::vector<Item>& items, std::string_view start, const Text& text_of) {
  std::string text = "[";
  for (const Item& item : items) {
    text += fmt::format("{}{}{}", text.size() == 1 ? "" : ",", start, text_of(item));
  }
  return text + "]";
}

std::string port_text(const Port& port) {
  return fmt::format(R"({{"dtype": "{}", "shape": {}, "buffer": {}}})", name_of(port.dtype),
                     list_of(port.shape), port.buffer ? std::to_string(*port.buffer) : "null");
}

std::string dispatch_text(const Dispatch& dispatch) {
  const auto window_text = [](const Window& window) {
    return fmt::format("[{}, {}, {}]", window.buffer, window.offset, window.bytes);
  };
  return fmt::format(R"({{"shader": {}, "grid": {}, "uniforms": {}, "windows": {}}})",
                     dispatch.shader, list_of(dispatch.grid), list_of(dispatch.uniforms),
                     list_of(dispatch.windows, "", window_text));
}

std::string step_text(const Step& step) {
  const auto packed_text = [](const Packed& packed) {
    return fmt::format("[{}, {}, {}]", packed.buffer, packed.pack, packed.offset);
  };
  return fmt::format(
      R"({{"creates": {}, "frees": {}, "packs": {}, "unpacks": {}, "dispatches": {}}})",
      list_of(step.creates), list_of(step.frees), list_of(step.packs, "", packed_text),
      list_of(step.unpacks, "", packed_text), list_of(step.dispatches, "\n      ", dispatch_text));
}

/// Writes the shaders and the weights, and returns the text of the plan that names them.
std::string write_parts(const Plan& plan, Additions& additions) {
  const auto write_shader = [&](const Shader& shader) {
    const std::string file = additions.add(DType::uint8, {std::ssize(shader.source)},
                                           io::bytes_of(shader.source), ".wgsl");
    const std::vector<int> written(shader.is_written.begin(), shader.is_written.end());
    return fmt::format(R"({{"name": "{}", "file": "{}", "bytes": {}, "written": {}}})", shader.name,
                       file, shader.source.size(), list_of(written));
  };
  const auto write_weight = [&](const Weight& weight) {
    const Array& array = weight.array;
    const std::string file =
        additions.add(array.dtype(), array.shape(), HostBytes(array).bytes(), ".bin");
    return fmt::format(R"({{"dtype": "{}", "shape": {}, "buffer": {}, "file": "{}"}})",
                       name_of(array.dtype()), list_of(array.shape()), weight.buffer, file);
  };
  constexpr std::string_view kLine = "\n    ";
  std::string text = fmt::format("{{\n  \"format\": \"{}\"", kFormat);
  const auto field = [&](std::string_view name, const auto& value) {
    text += fmt::format(",\n  \"{}\": {}", name, value);
  };
  field("version", kVersion);
  field("inputs", list_of(plan.inputs, kLine, port_text));
  field("outputs", list_of(plan.outputs, kLine, port_text));
  field("weights", list_of(plan.weights, kLine, write_weight));
  field("shaders", list_of(plan.shaders, kLine, write_shader));
  field("buffers", list_of(plan.buffers));
  field("fault_buffer", plan.fault_buffer);
  field("steps", list_of(plan.steps, kLine, step_text));
  return text + "\n}\n";
}

}  // namespace

void check_folder(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    throw Error(ErrorKind::value,
                fmt::format("export: {} is not a path.", io::quoted_excerpt(path)),
                "give the path of a folder.");
  }
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode)) {
    throw Error(ErrorKind::file, fmt::format("export: '{}' is not a folder.", path),
                "give the path of a folder, or a name that is free.");
  }
  earlier_file(path, kPlanName);
  earlier_file(path, kModuleName);
}

void write_folder(const Plan& plan, const std::string& path) {
  Additions additions(path);
  const std::set<std::string> earlier = files_named_in(earlier_file(path, kPlanName));
  const std::string text = write_parts(plan, additions);
  io::OutputFile plan_file(additions.claim(kPlanName), kAction);
  plan_file.write(text);
  plan_file.flush();
  if (earlier_file(path, kModuleName) != kModule) {
    io::OutputFile module_file(additions.claim(kModuleName), kAction);
    module_file.write(kModule);
    module_file.commit();
  }
  plan_file.commit();
  additions.complete(earlier);
}

}  // namespace samebits::browser
