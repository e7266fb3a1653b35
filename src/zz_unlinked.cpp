// Weak definitions, last in the library, so that programs link while a part is absent.
#include "base/error.h"
#include "check/check.h"
#include "interp/graph_interpreter.h"
#include "runtime/backend.h"

namespace samebits {

[[gnu::weak]] std::unique_ptr<Backend> make_cpu_backend(int, int) {
  internal_error("make_cpu_backend is not linked");
}
[[gnu::weak]] std::unique_ptr<Backend> make_simulator_backend(const Profile&) {
  internal_error("make_simulator_backend is not linked");
}
[[gnu::weak]] Interpretation interpret(const Graph&, std::span<const std::byte* const>,
                                       std::span<const Bits>) {
  internal_error("interpret is not linked");
}
[[gnu::weak]] Checked check(Kernel, const Profile&) { internal_error("check is not linked"); }
[[gnu::weak]] void check_fusion(const Graph&, const Fusion&) {
  internal_error("check_fusion is not linked");
}
[[gnu::weak]] std::optional<std::vector<int64_t>> bind(const Checked&, const Nest&) {
  internal_error("bind is not linked");
}

}  // namespace samebits
