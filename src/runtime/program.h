#pragma once

#include <samebits/runtime.h>

#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "graph/store.h"
#include "graph/structure.h"
#include "tile/plan.h"

namespace samebits {

struct Context;

/// A Structure that is ready to run on one device, from any number of threads.
class Program {
 public:
  virtual ~Program() = default;

  /// `buffers` has `buffer_count()` entries, and starts with the inputs. Afterwards it holds the
  /// outputs, and the temporaries that `keep` marks, if that is not empty. An output that is there
  /// already is filled, and an input that nothing else holds may be overwritten.
  virtual void run(std::span<Buffer> buffers, std::span<const Bits> scalars,
                   const std::vector<bool>& keep) const = 0;

  /// The same, for work that is likely to come again.
  virtual void replay(std::span<Buffer> buffers, std::span<const Bits> scalars) const {
    run(buffers, scalars, {});
  }

  /// Appends its kernels, and `buffer_count()` buffers if it has any kernels.
  virtual void explain(Explanation& /*explanation*/) const {}

  /// Whether tuning has changed since it was made.
  [[nodiscard]] bool is_outdated() const;

  /// The rules of the `fast` tier that made its Graph.
  [[nodiscard]] const std::set<std::string_view>& rules() const { return rules_; }

  [[nodiscard]] size_t buffer_count() const { return buffer_count_; }
  /// For each node of the Structure, its buffer, or kNone if it is not stored.
  [[nodiscard]] std::span<const BufferId> buffer_of() const { return buffer_of_; }

 protected:
  Program(const MergedGraph& merged, std::span<const PlanBuffer> buffers);

 private:
  size_t buffer_count_;
  uint32_t epoch_;
  std::vector<BufferId> buffer_of_;
  std::set<std::string_view> rules_;
};

/// The rules of the `fast` tier that made a Graph.
std::set<std::string_view> rules_of(const Graph& graph);

/// The device's program for the work: from its cache, or else newly made.
std::shared_ptr<const Program> program_for(Context& context, const Structure& structure);

/// Fuses, compiles and plans, and checks each of the three.
std::shared_ptr<const Program> compile_program(Context& context, const MergedGraph& merged);

/// Runs the reference interpreter.
std::shared_ptr<const Program> reference_program(Context& context, MergedGraph merged);

/// How many kernels the process has launched.
int64_t launched_count();

}  // namespace samebits
