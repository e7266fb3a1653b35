// NumPy's format: a magic string, a version, the length of the header, the header, and the
// elements. The header is a Python dict with the keys descr, fortran_order and shape.

#include <fmt/core.h>
#include <samebits/io.h>
#include <samebits/ops.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "io/file.h"

namespace samebits {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;
constexpr size_t kLongestHeader = size_t{1} << 20;
constexpr size_t kAlignment = 64;

/// In the order of DType. NumPy has no bfloat16: "<V2" is what it writes for that of ml_dtypes.
constexpr std::array<std::string_view, 15> kDescriptions = {"|b1", "|i1", "<i2", "<i4", "<i8",
                                                            "|u1", "<u2", "<u4", "<u8", "<f2",
                                                            "<V2", "<f4", "<f8", "<c8", "<c16"};

struct Header {
  DType dtype;
  bool big_endian;
  bool fortran_order;
  Shape shape;
};

class HeaderParser {
 public:
  HeaderParser(const io::InputFile& file, std::string_view text) : file_(file), rest_(text) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    sequence("{", "}", [&] {
      const std::string_view key = string();
      require(":");
      if (key == "descr") {
        if (accept("[")) {
          file_.refuse("it holds records with named fields", "save each field as its own array.");
        }
        description = string();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        if (!*fortran_order) require("False");
      } else if (key == "shape") {
        shape.emplace();
        sequence("(", ")", [&] { shape->push_back(integer()); });
      } else {
        file_.damaged("its header has the unknown key " + io::quoted_excerpt(key));
      }
    });
    skip_spaces();
    if (!rest_.empty()) expected("its end");
    if (!description || !fortran_order || !shape) {
      file_.damaged("its header lacks one of descr, fortran_order and shape");
    }
    return {dtype(*description), description->starts_with('>'), *fortran_order, *shape};
  }

 private:
  [[nodiscard]] DType dtype(std::string_view description) const {
    std::string_view code = description;
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (size_t index = 0; index < kDescriptions.size(); ++index) {
      // Plain bytes, "|V2", are not a bfloat16.
      if (code == kDescriptions[index].substr(1) && (code != "V2" || description == "<V2")) {
        return static_cast<DType>(index);
      }
    }
    file_.refuse(fmt::format("its dtype {} is not supported", io::quoted_excerpt(description)),
                 "convert it in NumPy to bool, an integer, or a float or complex number of at most "
                 "64 bits a part.");
  }

  /// Items between brackets, with commas between them and perhaps after the last.
  void sequence(std::string_view opening, std::string_view closing, const auto& item) {
    require(opening);
    while (!accept(closing)) {
      item();
      if (!accept(",")) {
        require(closing);
        break;
      }
    }
  }

  std::string_view string() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') require("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) expected("a closing quote");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  int64_t integer() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) expected("an extent");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote that.
    return value;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!accept(token)) expected(token);
  }

  [[noreturn]] void expected(std::string_view what) const {
    file_.damaged(fmt::format("its header has {} where {} belongs",
                              io::quoted_excerpt(rest_.substr(0, 20)), what));
  }

  const io::InputFile& file_;
  std::string_view rest_;
};

/// The header's text. The elements follow it.
std::string_view find_header(const io::InputFile& file) {
  if (!file.content().starts_with(kMagic) && !kMagic.starts_with(file.content())) file.foreign();
  const uint64_t major = file.integer_at(kMagic.size(), 1);
  const uint64_t minor = file.integer_at(kMagic.size() + 1, 1);
  if (major < 1 || major > 3 || minor != 0) {
    file.refuse(fmt::format("version {}.{} of the .npy format is not supported", major, minor),
                "save it in version 1.0, 2.0 or 3.0.");
  }
  const size_t width = major == 1 ? 2 : 4;
  const uint64_t length = file.integer_at(kLengthOffset, width);
  if (length > kLongestHeader) {
    file.damaged(
        fmt::format("its header claims {} bytes, and the limit is {}", length, kLongestHeader));
  }
  return file.range(kLengthOffset + width, length, "the header");
}

Array from_big_endian(std::span<const std::byte> bytes, DType dtype, const Shape& shape,
                      Device device) {
  std::vector<std::byte> swapped = io::host_buffer(bytes.size());
  const size_t mirror = size_of(real_dtype(dtype)) - 1;
  for (size_t index = 0; index < bytes.size(); ++index) swapped[index] = bytes[index ^ mirror];
  return from_bytes(swapped, dtype, shape, device);
}

}  // namespace

Array load_npy(const std::string& path, Device device) {
  const io::InputFile file(path, ".npy");
  const std::string_view text = find_header(file);
  Header header = HeaderParser(file, text).parse();
  const size_t start = text.end() - file.content().begin();
  const std::string_view elements =
      file.range(start, file.size_in_bytes(header.dtype, header.shape),
                 fmt::format("{} {}", name_of(header.dtype), shape_text(header.shape)));

  const std::string_view rest = file.content().substr(start + elements.size());
  if (rest.starts_with(kMagic)) {
    warn(fmt::format("load: '{}' holds several arrays, and only the first is read.", path));
  } else if (!rest.empty()) {
    file.damaged(fmt::format("{} bytes follow the last element", rest.size()));
  }

  if (header.fortran_order) std::ranges::reverse(header.shape);
  const auto decode = header.big_endian ? from_big_endian : from_bytes;
  Array stored = decode(io::bytes_of(elements), header.dtype, header.shape, device);
  if (!header.fortran_order) return stored;
  std::vector<int> reversed(header.shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return permute_dims(stored, reversed);
}

void save(const std::string& path, const Array& array) {
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}",
                  kDescriptions[static_cast<size_t>(array.dtype())], shape_text(array.shape()));
  header.append(kAlignment - 1 - ((kLengthOffset + 2 + header.size()) % kAlignment), ' ');
  header += '\n';

  io::OutputFile file(path);
  file.write(kMagic);
  file.write_integer(1, 2);  // Version 1.0.
  file.write_integer(header.size(), 2);
  file.write(header);
  file.write(array);
  file.commit();
}

}  // namespace samebits
