// The safetensors format: the length of the header, the header, and the arrays' bytes without gaps.
// The header is a JSON object that gives each array's dtype, shape and range of bytes.

#include <fmt/core.h>
#include <samebits/io.h>
#include <samebits/runtime.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/file.h"

namespace samebits {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthWidth = 8;
constexpr size_t kLongestHeader = 100'000'000;  // The format's own limit.
constexpr std::string_view kMetadata = "__metadata__";

/// In the order of DType. The format has no complex128.
constexpr std::array<std::string_view, 14> kDTypeNames = {"BOOL", "I8",  "I16", "I32", "I64",
                                                          "U8",   "U16", "U32", "U64", "F16",
                                                          "BF16", "F32", "F64", "C64"};

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  uint64_t begin;
  uint64_t end;
};

/// The header's text. The arrays follow it.
std::string_view find_header(const io::InputFile& file) {
  const uint64_t length = file.integer_at(0, kLengthWidth);
  if (length > kLongestHeader) {
    // The format has no magic number, but the start of any other file reads as a huge length.
    if (file.content().substr(kLengthWidth, 2) != "{\"") file.foreign();
    file.damaged(
        fmt::format("its header claims {} bytes, and the limit is {}", length, kLongestHeader));
  }
  return file.range(kLengthWidth, length, "the header");
}

Entry parse_entry(const io::InputFile& file, const std::string& name, const Json& fields) {
  const std::string label = "array " + io::quoted_excerpt(name);
  const auto field = [&](const char* key, Json::value_t type) -> const Json& {
    const auto found = fields.find(key);
    if (found == fields.end() || found->type() != type) {
      file.damaged(fmt::format("{} has no valid {}", label, key));
    }
    return *found;
  };
  const auto counts = [&](const char* key) {
    std::vector<int64_t> values;
    for (const Json& value : field(key, Json::value_t::array)) {
      if (!value.is_number_unsigned() || value.get<int64_t>() < 0) {
        file.damaged(fmt::format("{} has no valid {}", label, key));
      }
      values.push_back(value.get<int64_t>());
    }
    return values;
  };

  const auto& dtype_name = field("dtype", Json::value_t::string).get_ref<const std::string&>();
  const auto* const known = std::ranges::find(kDTypeNames, dtype_name);
  if (known == kDTypeNames.end()) {
    file.refuse(fmt::format("{} has the dtype {}, which is not supported", label,
                            io::quoted_excerpt(dtype_name)),
                "convert it to BOOL, an integer, F16, BF16, F32 or F64.");
  }
  const auto dtype = static_cast<DType>(known - kDTypeNames.begin());
  const Shape shape = counts("shape");
  const std::vector<int64_t> offsets = counts("data_offsets");
  const uint64_t bytes = file.size_in_bytes(dtype, shape);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != static_cast<int64_t>(bytes)) {
    file.damaged(fmt::format("the data_offsets of {} do not span the {} bytes of {} {}", label,
                             bytes, name_of(dtype), shape_text(shape)));
  }
  return {name, dtype, shape, static_cast<uint64_t>(offsets[0]), static_cast<uint64_t>(offsets[1])};
}

/// In the order of their bytes.
std::vector<Entry> parse_header(const io::InputFile& file, std::string_view text) {
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) file.damaged("its header is not a JSON object");
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
    if (name != kMetadata) entries.push_back(parse_entry(file, name, fields));
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  return entries;
}

/// The bytes of all the arrays, once the entries are shown to cover the file's end exactly.
std::string_view find_data(const io::InputFile& file, const std::vector<Entry>& entries,
                           size_t start) {
  uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      file.damaged(fmt::format("array {} starts at byte {} of the data instead of {}",
                               io::quoted_excerpt(entry.name), entry.begin, covered));
    }
    covered = entry.end;
  }
  const std::string_view data = file.range(start, covered, "the data");
  if (const size_t extra = file.content().size() - start - covered; extra > 0) {
    file.damaged(fmt::format("{} bytes follow the last array", extra));
  }
  return data;
}

std::string quoted_name(const std::string& name) {
  if (name == kMetadata) {
    throw Error(ErrorKind::value, "save: the format reserves the name '__metadata__'.",
                "rename that array.");
  }
  try {
    return Json(name).dump();
  } catch (const Json::type_error&) {
    throw Error(ErrorKind::value,
                fmt::format("save: the name {} is not UTF-8.", io::quoted_excerpt(name)),
                "rename that array.");
  }
}

}  // namespace

std::map<std::string, Array> load_safetensors(const std::string& path, Device device) {
  const io::InputFile file(path, ".safetensors");
  const std::string_view text = find_header(file);
  const std::vector<Entry> entries = parse_header(file, text);
  const std::string_view data = find_data(file, entries, kLengthWidth + text.size());
  std::map<std::string, Array> arrays;
  for (const Entry& entry : entries) {
    const std::string_view bytes = data.substr(entry.begin, entry.end - entry.begin);
    arrays.emplace(entry.name, from_bytes(io::bytes_of(bytes), entry.dtype, entry.shape, device));
  }
  return arrays;
}

void save(const std::string& path, const std::map<std::string, Array>& arrays) {
  for (const auto& [name, array] : arrays) {
    if (array.dtype() != DType::complex128) continue;
    throw Error(ErrorKind::type,
                fmt::format("save: {} is complex128, which safetensors lacks.", quoted_name(name)),
                "convert it to complex64, save its real and imaginary parts, or use .npy.");
  }
  std::string header = "{";
  std::vector<Array> ordered;
  uint64_t offset = 0;
  // Widest elements first, which aligns every array for readers that map the file.
  for (const size_t width : {8, 4, 2, 1}) {
    for (const auto& [name, array] : arrays) {
      if (size_of(array.dtype()) != width) continue;
      const uint64_t end = offset + (array.size() * width);
      header += fmt::format(R"({}{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                            ordered.empty() ? "" : ",", quoted_name(name),
                            kDTypeNames[static_cast<size_t>(array.dtype())],
                            Json(array.shape()).dump(), offset, end);
      ordered.push_back(array);
      offset = end;
    }
  }
  header += '}';
  header.append(-header.size() % kLengthWidth, ' ');
  if (header.size() > kLongestHeader) {
    throw Error(ErrorKind::value,
                fmt::format("save: the header needs {} bytes, and the format's limit is {}.",
                            header.size(), kLongestHeader),
                "spread the arrays over several files.");
  }

  io::OutputFile file(path);
  eval(ordered);
  file.write_integer(header.size(), kLengthWidth);
  file.write(header);
  for (const Array& array : ordered) file.write(array);
  file.commit();
}

}  // namespace samebits
