#pragma once

#include <samebits/device.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/index.h"
#include "base/operation.h"

/// A Nest is what one kernel computes: a fused piece of Graph with its views pushed down into the
/// loads, so that every expression is a function of the same few axes. The checker shows that a
/// Nest equals its piece of Graph, and that a Tile program equals its Nest.
///
/// The *domain* of an expression is the box 0 <= coordinate < extent over the axes it depends on.
namespace samebits {

using AxisId = uint32_t;
using AxisSet = uint64_t;  ///< Bit i stands for axis i.
using ExpressionId = uint32_t;

inline constexpr uint32_t kNone = ~uint32_t{0};
inline constexpr size_t kMaxAxes = 64;

constexpr AxisSet axis_bit(AxisId axis) { return AxisSet{1} << axis; }

/// A number that is either compiled in or passed at launch.
struct Size {
  int64_t value = 0;  ///< Unused for a parameter.
  uint32_t parameter = kNone;

  [[nodiscard]] bool is_constant() const { return parameter == kNone; }
  [[nodiscard]] bool is(int64_t number) const { return is_constant() && value == number; }
  friend bool operator==(const Size&, const Size&) = default;
};

/// What a kernel assumes of a parameter. Each launch is held to it.
struct Parameter {
  int64_t least = 0;
  int64_t most = 0;
  int64_t divisor = 1;  ///< The value is a multiple of this.
  friend bool operator==(const Parameter&, const Parameter&) = default;
};

enum class AtomKind : uint8_t {
  axis,      ///< The coordinate on axis `id`.
  quotient,  ///< `Nest::quotients[id]`.
  operand,   ///< The expression's last operand, which is a `bound`.
};

struct FormulaTerm {
  Size coefficient;
  AtomKind kind = AtomKind::axis;
  uint32_t id = 0;
  friend bool operator==(const FormulaTerm&, const FormulaTerm&) = default;
};

/// An integer function of the axes, whose strides and offset may be parameters.
struct Formula {
  Size constant;
  std::vector<FormulaTerm> terms;
  friend bool operator==(const Formula&, const Formula&) = default;
};

/// The dividend is never negative in the domain, and refers to earlier quotients only.
struct Quotient {
  Formula dividend;
  Size divisor;
  friend bool operator==(const Quotient&, const Quotient&) = default;
};

enum class ExpressionKind : uint8_t {
  constant,  ///< The bits `value`. Only integers are ever parameters.
  scalar,    ///< Scalar argument `slot`.
  position,  ///< The value of `formula`, wrapped to an integer word.
  test,      ///< A bool: whether the guard holds.
  /// Int64 operand 0 if it lies in [0, `value`). Otherwise 0, and a fault if the guard holds.
  /// A gather whose source ignores the index keeps its fault by `select(test(operand), source, 0)`.
  bound,
  load,  ///< Element `formula` of input `slot` where the guard holds; zero bits elsewhere.
  map,   ///< `operation` on the operands.
  /// As Graph's, with the step axis `axis`. Each such axis has one chain of updates, with one for
  /// each of its states. A state depends on all the axes that the chain depends on.
  state,
  update,
  loop,    ///< It does not depend on `axis`.
  reduce,  ///< As Graph's, along `axis`, on which the result then does not depend.
  scan,    ///< As Graph's, along `axis`.
  dot,     ///< The sum of the two operands' products along `axis`, in Dot's order.
  decay,   ///< As Graph's, along `axis`.
};

struct Expression {
  ExpressionKind kind = ExpressionKind::constant;
  DType dtype = DType::float32;
  Operation operation = Operation::add;
  Tier tier = Tier::exact;  ///< The arithmetic of a `dot`.
  bool exclusive = false;   ///< Of a `scan`.
  /// Of float arithmetic in the `fast` tier: a WebGPU driver may compute it in its own way.
  bool native = false;
  /// Earlier expressions, then kNone. A `position`, `test` or `load` has one if, and only if, its
  /// formula or guard has an `operand` atom; the guard of a `bound` has no such atom.
  std::array<ExpressionId, 3> operands{kNone, kNone, kNone};
  AxisId axis = kNone;
  uint32_t slot = kNone;
  Size value;
  Formula formula;
  std::vector<Formula> guard;  ///< Holds where each is at least zero.
  friend bool operator==(const Expression&, const Expression&) = default;
};

enum class AxisRole : uint8_t {
  parallel,  ///< Every output spans it. There is at least one, if only of extent 1.
  row,       ///< At most one: the axis that the kernel's threads fold or scan together.
  inner,     ///< Short, constant, and folded within a block. A network's outputs span its own.
  step,      ///< It counts the steps of one loop, which each thread runs on its own.
};

struct Axis {
  Size extent;
  AxisRole role = AxisRole::parallel;
  friend bool operator==(const Axis&, const Axis&) = default;
};

/// Output i fills output buffer i: `offset` maps the box over `axes` one to one onto its elements.
struct Output {
  ExpressionId expression = kNone;
  AxisSet axes = 0;
  Formula offset;
  friend bool operator==(const Output&, const Output&) = default;
};

struct Nest {
  std::vector<Axis> axes;
  std::vector<Parameter> parameters;
  std::vector<Quotient> quotients;
  std::vector<Expression> expressions;
  std::vector<Output> outputs;
  uint32_t input_count = 0;
  uint32_t scalar_count = 0;
  /// If false, extents are at most 2^30 and, for every formula and dividend, the magnitudes of the
  /// constant and of the terms over the domain add up to less than 2^31: 32-bit arithmetic serves.
  bool wide = false;
  friend bool operator==(const Nest&, const Nest&) = default;
};

/// The evidence that ties a Nest without parameters to a piece of Graph.
struct Fusion {
  Nest nest;
  std::vector<uint32_t> inputs;   ///< The Graph node that each input buffer holds, row-major.
  std::vector<uint32_t> outputs;  ///< The Graph node that each output buffer receives.
  std::vector<uint32_t> scalars;  ///< The Graph's scalar argument behind each of the Nest's.
  /// For each output, its node's coordinates as functions of the axes: variable i is axis i.
  std::vector<std::vector<Index>> frames;
};

inline int64_t value_of(Size size, std::span<const int64_t> arguments) {
  return size.is_constant() ? size.value : arguments[size.parameter];
}

/// What is known of a size before launch.
Parameter range_of(const Nest& nest, Size size);

/// The axes that a formula mentions, through quotients too, but not through its operand.
AxisSet axes_of(const Nest& nest, const Formula& formula);

/// For each expression, the axes that it depends on. A `scan` depends on its axis.
std::vector<AxisSet> dependencies(const Nest& nest);

/// What a size stands for.
enum class SizeUse : uint8_t { extent, stride, offset, divisor, bound, integer };

/// Calls `visit(size, use)` on each Size that may become a parameter, in a fixed order.
template <typename AnyNest, typename Visit>
void for_each_size(AnyNest& nest, Visit visit) {
  const auto visit_formula = [&](auto& formula) {
    visit(formula.constant, SizeUse::offset);
    for (auto& term : formula.terms) visit(term.coefficient, SizeUse::stride);
  };
  for (auto& axis : nest.axes) {
    if (axis.role != AxisRole::inner) visit(axis.extent, SizeUse::extent);
  }
  for (auto& quotient : nest.quotients) {
    visit_formula(quotient.dividend);
    visit(quotient.divisor, SizeUse::divisor);
  }
  for (auto& expression : nest.expressions) {
    const ExpressionKind kind = expression.kind;
    if (kind == ExpressionKind::constant && is_integer(expression.dtype)) {
      visit(expression.value, SizeUse::integer);
    }
    if (kind == ExpressionKind::bound) visit(expression.value, SizeUse::bound);
    if (kind == ExpressionKind::load || kind == ExpressionKind::position) {
      visit_formula(expression.formula);
    }
    for (auto& condition : expression.guard) visit_formula(condition);
  }
  for (auto& output : nest.outputs) visit_formula(output.offset);
}

}  // namespace samebits
