// libFuzzer's entry, for the parser that the variable PARSER names. An input must load, or raise an
// Error that is not an internal one.

#include <fmt/core.h>
#include <samebits/samebits.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "artifact/container.h"
#include "base/version.h"
#include "check/check.h"
#include "graph/text.h"
#include "runtime/targets.h"
#include "tile/text.h"

namespace samebits {
namespace {

struct Scratch {
  std::string path =
      std::filesystem::temp_directory_path() / fmt::format("samebits-fuzz-{}", getpid());
  ~Scratch() { unlink(path.c_str()); }
};

const std::string& file_with(std::string_view bytes) {
  static const Scratch scratch;
  std::ofstream(scratch.path, std::ios::binary) << bytes;
  return scratch.path;
}

/// No mutation keeps a checksum, so a manifest is given one, and the zeros that its constants take.
/// A "compiler" of "own" makes it this version's.
void read_artifact(std::string_view bytes) {
  const std::string& path = file_with(bytes);
  if (bytes.starts_with('{')) {
    std::string manifest(bytes);
    const std::string_view mark = R"("compiler":"own")";
    if (const size_t place = manifest.find(mark); place != std::string::npos)
      manifest.replace(place, mark.size(),
                       fmt::format(R"("compiler":"{}")", compiler_fingerprint()));
    static constexpr std::array<std::byte, 64> kZeros{};
    const bool has_constant = manifest.find(R"("constants":[{)") != std::string::npos;
    artifact::write_container(
        path, manifest, std::vector<artifact::Constant>(has_constant ? 1 : 0, {.bytes = kZeros}));
  }
  std::ignore = Artifact(path).explain().svg();
}

/// What is read must print as text that reads the same, and a kernel meets the checker and an
/// emitter.
void read_text(std::string_view text) {
  if (!text.starts_with("kernel")) {
    const std::string printed = to_text(parse_graph(text));
    if (to_text(parse_graph(printed)) != printed) std::abort();
    return;
  }
  const Kernel kernel = parse_kernel(text);
  if (parse_kernel(to_text(kernel)) != kernel) std::abort();
  for (const char* const target : {"cpu", "cuda:sm_90a", "webgpu"}) {
    try {
      code_of(check(kernel, named_profile(target)));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::rejected) throw;
    }
  }
}

/// A model that loads is also imported, for small inputs of ones. Nothing is compiled or run.
void import_onnx(std::string_view bytes) {
  const DefaultDevice device(Device("reference"));
  const onnx::Model model(std::as_bytes(std::span(bytes)));
  onnx::Arrays inputs;
  for (const onnx::Port& port : model.inputs()) {
    Shape shape;
    for (const onnx::Dimension& each : port.shape.value_or(std::vector<onnx::Dimension>()))
      shape.push_back(each.extent < 0 ? 2 : each.extent);
    inputs[port.name] = ones(shape, port.dtype.value_or(DType::float32));
  }
  std::ignore = model.specialize(inputs);
}

void read(std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> kParsers = {
      {"artifact", read_artifact},
      {"text", read_text},
      {"onnx", [](std::string_view file) { onnx::load(file_with(file)); }},
      {"onnx_importer", import_onnx},
      {"npy", [](std::string_view file) { load_npy(file_with(file), Device("reference")); }},
      {"safetensors",
       [](std::string_view file) { load_safetensors(file_with(file), Device("reference")); }}};
  static const char* const name = std::getenv("PARSER");
  set_warning_handler([](const std::string&) {});
  try {
    kParsers.at(name == nullptr ? "artifact" : name)(bytes);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal) throw;
  }
}

}  // namespace
}  // namespace samebits

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  samebits::read({data, size});
  return 0;
}
