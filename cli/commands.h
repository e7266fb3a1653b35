#pragma once

#include <samebits/conform.h>
#include <samebits/device.h>
#include <samebits/prove.h>

#include <optional>
#include <string>
#include <vector>

/// The commands of the `samebits` program. Each prints its result, as JSON if `json` is set.
namespace samebits::cli {

enum ExitStatus : uint8_t { kSuccess = 0, kFailedCheck = 1, kBadInput = 2 };

/// Lists the devices that work on this machine.
ExitStatus list_devices(bool json);

/// Runs a transformer block on each device. Outside the fast tier, unequal digests are a failure.
ExitStatus demo(const std::vector<Device>& devices, Tier tier, bool json);

struct ConformRequest {
  std::string device;  ///< If empty, the certificate's or the default.
  ConformOptions options;
  std::string replay;  ///< A certificate whose options count instead, and whose results must recur.
  std::vector<std::string> outputs;
};

/// Runs the conformance suite. A violation is a failure.
ExitStatus conform(const ConformRequest& request, bool json);

struct ProveRequest {
  uint64_t seed = 0;
  int count = 10;
  std::string wgsl;  ///< A file that takes the place of the first kernel's text.
  bool lemmas = false;
  bool slow = false;
  std::string only;
  std::string device;
  std::string folder;  ///< For the shaders and the scripts.
  int timeout = ProveOptions().timeout;
};

/// Proves random map kernels, or the lemmas. Whatever is not proved is a failure.
ExitStatus prove(const ProveRequest& request, bool json);

/// Lists the targets, and which of this machine's devices support each.
ExitStatus list_targets(bool json);

/// An artifact that fails a check is a failure.
ExitStatus verify(const std::string& path, bool json);

struct InputRequest {
  std::vector<std::string> files;       ///< Each FILE or NAME=FILE.
  std::vector<std::string> dimensions;  ///< Each NAME=N.
  bool is_random = false;
  uint64_t seed = 0;
};

/// What the commands that take an ONNX model or an artifact share.
struct ProgramRequest {
  std::string path;
  InputRequest inputs;
  std::optional<Tier> tier;
};

struct ExplainRequest : ProgramRequest {
  std::string device;
  std::string svg;
  std::string show;  ///< "tile" or "code", for each kernel.
};

ExitStatus explain(const ExplainRequest& request, bool json);

struct CompileRequest : ProgramRequest {
  std::vector<std::string> open;  ///< Dimensions of a model.
  std::string target;
  std::string output;
};

ExitStatus compile(const CompileRequest& request, bool json);

struct RunRequest : ProgramRequest {
  std::vector<std::string> devices;
  std::vector<std::string> outputs;  ///< Each FILE or NAME=FILE.
  std::string expected;              ///< A digest.
};

/// Another digest than the expected is a failure, and outside the fast tier so are unequal ones.
ExitStatus run(const RunRequest& request, bool json);

}  // namespace samebits::cli
