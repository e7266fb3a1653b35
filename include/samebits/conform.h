#pragma once

#include <samebits/device.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

/// The conformance suite, which docs/conformance.md describes.
namespace samebits {

struct ConformOptions {
  int level = 4;  ///< Runs the levels from 1 to this one.
  uint64_t seed = 0;
  /// Runs only the checks whose names have all of these parts: "add/int8".
  std::string only;
  /// Samples wherever there are more than 65,536 cases, and runs a tenth of the random programs.
  bool quick = false;
  /// Receives the share of the work that is done, from one thread at a time. It must not throw.
  std::function<void(double)> progress;
};

/// A case in which two sides differ, after shrinking.
struct Counterexample {
  std::string operands;
  std::string left;
  std::string right;
  friend bool operator==(const Counterexample&, const Counterexample&) = default;
};

struct ConformResult {
  enum class Outcome : uint8_t {
    held,
    refuted,   ///< A law that is declared false has a counterexample, as it must.
    violated,  ///< `problem` says how.
  };

  int level = 1;
  std::string operation;
  std::string law;    ///< "commutative", or "reference" at level 1.
  std::string dtype;  ///< Empty at levels 3 and 4.
  std::string statement;
  int64_t cases = 0;
  Outcome outcome = Outcome::held;
  std::string problem;
  Counterexample counterexample;  ///< Its sides are empty if there is none.

  /// "level2/add/commutative/int8".
  [[nodiscard]] std::string name() const;
  friend bool operator==(const ConformResult&, const ConformResult&) = default;
};

struct Certificate {
  struct Totals {
    int64_t operations = 0;  ///< The primitives that were run.
    int64_t laws = 0;        ///< The true laws that were run. One law has many dtypes.
    int64_t cases = 0;
    int64_t violations = 0;
  };

  std::string device;
  std::string driver;
  std::string profile;
  int numerics_version = 0;
  std::string registry;  ///< The digest of the primitives, their references and their laws.
  ConformOptions options;
  std::vector<ConformResult> results;

  [[nodiscard]] Totals totals() const;
  /// The command that runs one check again.
  [[nodiscard]] std::string command_for(const ConformResult& result) const;

  [[nodiscard]] std::string json() const;
  /// One page that needs no other file.
  [[nodiscard]] std::string html() const;
  /// Writes the page if the path ends in ".html", and else JSON. It replaces a file atomically.
  void save(const std::string& path) const;
  /// Reads JSON.
  static Certificate load(const std::string& path);
};

/// Runs the suite. What a device gets wrong or throws is a violation in the result.
Certificate conform(Device device, const ConformOptions& options = {});

}  // namespace samebits
