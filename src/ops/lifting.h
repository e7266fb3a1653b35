#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/tape.h"

/// A formula is traced for one element or one step, and then rebuilt for all of them at once.
namespace samebits::ops {

/// All that it takes to build a pending node again, perhaps after changes.
struct Recipe {
  explicit Recipe(const Array& x);
  [[nodiscard]] Array build() const;

  Node node;
  std::array<Array, 3> operands;
  Shape shape;
  std::optional<View> view;
  bool is_reshape = false;  ///< Kept only for a derivative, which undoes one for nothing.
  Device device;
  lazy::Unknowns unknowns = 0;  ///< Of a state's loop.
};

/// Gives new leading axes to the nodes that depend on the variables of one formula.
class Lifting {
 public:
  /// With a `loop`, which is what that loop depends on, the one new axis counts its steps.
  Lifting(Shape axes, lazy::Unknowns variables, std::optional<lazy::Unknowns> loop = {})
      : axes_(std::move(axes)), variables_(variables), loop_(loop) {}

  /// `value` has the new axes before the variable's own.
  void bind(const Array& variable, Array value);
  /// Binds a variable without axes to the coordinate on one of the new axes.
  void bind_to_axis(const Array& variable, size_t axis);

  /// The roots with the new axes. They are drafts if they depend on a variable.
  std::vector<Array> run(std::span<const Array> roots);

 private:
  Array lift(const Array& x);
  void lift(const tape::Call& call);
  Array operand(const Array& x);
  [[nodiscard]] Array repeated(const Array& x, const Shape& axes) const;

  Shape axes_;
  lazy::Unknowns variables_;
  std::optional<lazy::Unknowns> loop_;
  int scalars_ = 0;
  std::unordered_map<uint32_t, Array> lifted_;  ///< By node.
};

/// The variables of the calls of `map_over` that are under way on this thread.
lazy::Unknowns mapped_variables();

/// Calls a function of real arrays once, on variables that stand for one element along their
/// leading `axes`, and gives its results those axes.
std::vector<Array> map_over(
    const Shape& axes, const std::vector<Array>& arguments,
    const std::function<std::vector<Array>(const std::vector<Array>&)>& function);

}  // namespace samebits::ops
