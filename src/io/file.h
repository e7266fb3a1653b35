#pragma once

#include <samebits/array.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// What the file formats share.
namespace samebits::io {

/// Owns a file descriptor, if `number` is not negative.
struct Descriptor {
  explicit Descriptor(int number = -1) : number(number) {}
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number;
};

/// Throws the error in `errno`. `action` is the name that it starts with.
[[noreturn]] void system_failure(std::string_view action, const std::string& path);

/// A regular file, mapped for reading.
class InputFile {
 public:
  /// `format` is how messages name the kind of file that is expected: ".npy".
  InputFile(const std::string& path, std::string_view format);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  [[nodiscard]] std::string_view content() const { return content_; }
  /// `count` bytes from `offset` on. `what` names them if the file ends too early.
  [[nodiscard]] std::string_view range(uint64_t offset, uint64_t count,
                                       std::string_view what) const;
  /// A little-endian integer of the header.
  [[nodiscard]] uint64_t integer_at(uint64_t offset, size_t width) const;
  /// The bytes of an array that the file declares. Throws if no array can have that shape.
  [[nodiscard]] uint64_t size_in_bytes(DType dtype, const Shape& shape) const;

  /// Throws for a file that is well formed but cannot be loaded.
  [[noreturn]] void refuse(std::string_view cause, std::string_view fix) const;
  [[noreturn]] void damaged(std::string_view cause) const;
  /// Throws for a file that does not start as the format does, saying what it is instead.
  [[noreturn]] void foreign() const;

 private:
  std::string path_;
  std::string_view format_;
  std::string_view content_;
};

/// A file that takes the place of `path` when it is complete. Until then, and after any failure,
/// what was there is untouched.
class OutputFile {
 public:
  /// `action` is the name that errors start with.
  explicit OutputFile(const std::string& path, std::string_view action = "save");
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  /// A little-endian integer.
  void write_integer(uint64_t value, size_t width);
  /// The elements in row-major order.
  void write(const Array& array);
  /// Waits for the disk, after which little is left that can make `commit` fail.
  void flush();
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  std::string_view action_;
  std::string target_;     ///< The path with its links followed.
  std::string temporary_;  ///< Empty once it has been renamed.
  Descriptor descriptor_;
};

/// Nothing if no array can have that shape.
std::optional<uint64_t> size_in_bytes(DType dtype, const Shape& shape);

/// Host memory, or an Error if there is none.
std::vector<std::byte> host_buffer(size_t bytes);

/// Text from a file, quoted for a message: short, and in printable ASCII.
std::string quoted_excerpt(std::string_view text);

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace samebits::io
