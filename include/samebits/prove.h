#pragma once

#include <samebits/runtime.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

/// Proofs in SMT-LIB, which z3 checks if it is present. docs/proofs.md says what they show.
namespace samebits {

enum class Verdict : uint8_t { proved, unknown, refuted };

const char* name_of(Verdict verdict);

/// One question for a solver.
struct Obligation {
  std::string name;    ///< "bounds", "race", "value" or "coverage", for a kernel.
  std::string script;  ///< It is unsatisfiable if the claim holds. Empty if there is no encoding.
  Verdict verdict = Verdict::unknown;
  std::string detail;  ///< The witness, or why the verdict is unknown.
  double seconds = 0;
};

struct Proof {
  std::string subject;  ///< A kernel or a lemma.
  std::string wgsl;     ///< A kernel's text.
  std::vector<Obligation> obligations;

  /// The worst of the obligations'.
  [[nodiscard]] Verdict verdict() const;
};

struct ProveOptions {
  /// The WebGPU device whose shaders are proved. By default they are those for a browser.
  std::optional<Device> device;
  int timeout = 300;  ///< In seconds, for each question.
  /// Changes a kernel's text before it is read back.
  std::function<std::string(const std::string& wgsl)> edit;
  /// Receives the share of the work that is done, from one thread at a time. It must not throw.
  std::function<void(double)> progress;
};

/// One Proof for each kernel that `function` launches for such arguments. A kernel that is no map
/// kernel is unknown.
std::vector<Proof> prove(const Function& function, const std::vector<Array>& arguments,
                         const ProveOptions& options = {});

/// The same for the first kernels of random programs, with the seeds from `first` on.
std::vector<Proof> prove_random_kernels(uint64_t first, int count,
                                        const ProveOptions& options = {});

/// The facts about the compiler that hold once and for all, of those whose names have all the parts
/// in `only`. Without `slow` it leaves out those that take ten seconds or more.
std::vector<Proof> prove_lemmas(const std::string& only, bool slow,
                                const ProveOptions& options = {});

}  // namespace samebits
