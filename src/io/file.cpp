#include "io/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <samebits/io.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstring>
#include <system_error>

#include "base/error.h"

namespace samebits::io {
namespace {

static_assert(std::endian::native == std::endian::little);

/// The system would cut the path at a null character, and open another file.
void check_path(std::string_view action, const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    throw Error(ErrorKind::value,
                fmt::format("{}: {} is not a path.", action, quoted_excerpt(path)),
                "give the path of a file.");
  }
}

void check_regular(std::string_view action, const std::string& path, const struct stat& status) {
  if (S_ISREG(status.st_mode)) return;
  throw Error(ErrorKind::file,
              fmt::format("{}: '{}' is {}.", action, path,
                          S_ISDIR(status.st_mode) ? "a folder" : "a pipe, socket or device"),
              "give the path of a regular file.");
}

/// With its last slash.
std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// Where a write to `path` would land, whether or not that file exists yet.
std::string follow_links(std::string path) {
  constexpr int kMostLinks = 40;  // Linux's limit: `stat` reports a longer chain.
  std::array<char, PATH_MAX> text{};
  for (int links = 0; links < kMostLinks; ++links) {
    const ssize_t length = readlink(path.c_str(), text.data(), text.size());
    if (length <= 0) break;
    path = text[0] == '/' ? "" : folder_of(path);
    path.append(text.data(), length);
  }
  return path;
}

/// Files that people are likely to have in place of the one they meant.
struct Lookalike {
  std::string_view start;
  std::string_view name;
  std::string_view fix;
};
constexpr std::array kLookalikes = std::to_array<Lookalike>({
    {"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` to fetch its content."},
    {"PK\x03\x04", "a zip archive (.npz, or a PyTorch checkpoint)",
     "unzip an .npz, and save a checkpoint again as .safetensors."},
    {"\x1f\x8b", "compressed with gzip", "decompress it with `gunzip`."},
    {"<!", "a web page", "download the file itself, not the page about it."},
    {"<html", "a web page", "download the file itself, not the page about it."},
    {"\x80", "a Python pickle", "load it in Python and save it again in this format."},
    {"\x89SBP", "a samebits artifact", "load it with load_program, or `samebits run`."},
    {"GGUF", "a GGUF model", "get the model's .safetensors files."},
    {"\x93NUMPY", "a .npy file", "give it a name that ends in .npy."},
});

}  // namespace

void system_failure(std::string_view action, const std::string& path) {
  const int code = errno;
  ErrorKind kind = ErrorKind::file;
  std::string_view fix = "check the path and the permissions of the file and its folder.";
  if (code == ENOENT) {
    kind = ErrorKind::missing;
    fix = action == "load" ? "check the path." : "create the folder first.";
  } else if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
    fix = "free some space, or save to another disk.";
  } else if (code == ENOMEM) {
    kind = ErrorKind::memory;
    fix = "free some memory, or raise the process's limit.";
  }
  throw Error(
      kind, fmt::format("{}: '{}': {}.", action, path, std::generic_category().message(code)), fix);
}

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

InputFile::InputFile(const std::string& path, std::string_view format)
    : path_(path), format_(format) {
  check_path("load", path);
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) system_failure("load", path);
  check_regular("load", path, status);
  if (status.st_size == 0) damaged("it is empty");
  const auto size = static_cast<size_t>(status.st_size);
  const void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (memory == MAP_FAILED) system_failure("load", path);
  content_ = {static_cast<const char*>(memory), size};
}

InputFile::~InputFile() { munmap(const_cast<char*>(content_.data()), content_.size()); }

std::string_view InputFile::range(uint64_t offset, uint64_t count, std::string_view what) const {
  const uint64_t left = content_.size() - std::min<uint64_t>(offset, content_.size());
  if (offset > content_.size() || count > left) {
    damaged(fmt::format("it is cut short: {} needs {} bytes and {} are there", what, count, left));
  }
  return content_.substr(offset, count);
}

uint64_t InputFile::integer_at(uint64_t offset, size_t width) const {
  uint64_t value = 0;
  std::memcpy(&value, range(offset, width, "a field of the header").data(), width);
  return value;
}

uint64_t InputFile::size_in_bytes(DType dtype, const Shape& shape) const {
  if (shape.size() > kMaxRank) {
    refuse(fmt::format("an array has {} axes, and the limit is {}", shape.size(), kMaxRank),
           "reshape it before saving it.");
  }
  if (const std::optional<uint64_t> bytes = io::size_in_bytes(dtype, shape)) return *bytes;
  damaged(fmt::format("no array can have the shape {}", shape_text(shape)));
}

void InputFile::refuse(std::string_view cause, std::string_view fix) const {
  throw Error(ErrorKind::format, fmt::format("load: '{}': {}.", path_, cause), fix);
}

void InputFile::damaged(std::string_view cause) const {
  refuse(fmt::format("this {} file is damaged: {}", format_, cause),
         "download, copy or save it again.");
}

void InputFile::foreign() const {
  for (const Lookalike& other : kLookalikes) {
    if (content_.starts_with(other.start)) {
      refuse(fmt::format("this is {}, not a {} file", other.name, format_),
             format_ == ".sbp" && other.start == "\x93NUMPY" ? "give the artifact's path."
                                                             : other.fix);
    }
  }
  refuse(fmt::format("this is not a {} file: it starts with {}", format_,
                     quoted_excerpt(content_.substr(0, 24))),
         "check that the name's ending matches the content, or save the file again.");
}

OutputFile::OutputFile(const std::string& path, std::string_view action)
    : path_(path), action_(action) {
  check_path(action, path);
  target_ = follow_links(path);
  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces) check_regular(action, path, old);
  // A rename would get past a file's own write protection.
  if (replaces ? access(target_.c_str(), W_OK) != 0 : errno != ENOENT) fail();

  static std::atomic<uint64_t> serial = 0;
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  while (descriptor_.number < 0) {
    temporary_ = fmt::format("{}.samebits-{}-{}.tmp", folder_of(target_), getpid(), serial++);
    descriptor_.number = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor_.number < 0 && errno != EEXIST) fail();
  }
  if (replaces) fchmod(descriptor_.number, mode);  // Undoes the umask, where the disk has modes.
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::fail() const { system_failure(action_, path_); }

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_.number, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void OutputFile::write_integer(uint64_t value, size_t width) {
  write({reinterpret_cast<const char*>(&value), width});
}

void OutputFile::write(const Array& array) {
  std::vector<std::byte> bytes = host_buffer(array.size() * size_of(array.dtype()));
  array.copy_to(bytes, array.dtype());
  write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void OutputFile::flush() {
  if (fsync(descriptor_.number) != 0) fail();
}

void OutputFile::commit() {
  flush();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_.clear();
  // Makes the new name durable, where the disk can: the file is in place either way.
  const Descriptor folder(open(folder_of(target_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.number >= 0) fsync(folder.number);
}

std::optional<uint64_t> size_in_bytes(DType dtype, const Shape& shape) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes))
      return std::nullopt;
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

std::vector<std::byte> host_buffer(size_t bytes) {
  try {
    return std::vector<std::byte>(bytes);
  } catch (const std::exception&) {  // std::bad_alloc or std::length_error.
    throw Error(ErrorKind::memory, fmt::format("the host has no room for {} bytes.", bytes),
                "free some memory, or split the array.");
  }
}

std::string quoted_excerpt(std::string_view text) {
  constexpr size_t kLongest = 100;
  std::string quoted = "'";
  for (const unsigned char letter : text.substr(0, kLongest)) {
    if (letter >= ' ' && letter <= '~') {
      quoted += static_cast<char>(letter);
    } else {
      quoted += fmt::format("\\x{:02x}", letter);
    }
  }
  return quoted + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace samebits::io

void samebits::detail::save_text(const std::string& path, std::string_view text,
                                 std::string_view action) {
  io::OutputFile file(path, action);
  file.write(text);
  file.commit();
}
