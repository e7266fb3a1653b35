#include "schedule/fragments.h"

#include <algorithm>
#include <utility>

#include "tile/tensor_cores.h"

namespace samebits::scheduling {
namespace {

using Variables = std::vector<VariableId>;

VariableId new_variable(StageBuilder& builder, const Variable& wanted) {
  Digit digit{.kind = wanted.kind, .bit = wanted.bit};
  builder.declare(digit);
  return digit.variable;
}

/// For each bit of the shape, the lowest digit left that is such a variable. An axis that the
/// product lacks has none, and its bits stay idle.
Variables matching(StageBuilder& builder, Digits digits, std::span<const Variable> shape) {
  Variables variables;
  for (const Variable& wanted : shape) {
    const auto found = std::ranges::find_if(digits, [&](const Digit& digit) {
      return Variable{digit.kind, digit.extent, digit.bit} == wanted;
    });
    if (found != digits.end()) {
      variables.push_back(found->variable);
      digits.erase(found);
      continue;
    }
    variables.push_back(new_variable(builder, wanted));
    if (wanted.kind == VariableKind::unrolled) builder.idle_registers.push_back(variables.back());
  }
  return variables;
}

void rename(Affine& coordinate, const Variables& from, const Variables& to) {
  for (AffineTerm& term : coordinate.terms) {
    const auto found = std::ranges::find(from, term.variable);
    if (found != from.end()) term.variable = to[found - from.begin()];
  }
  std::ranges::sort(coordinate.terms, {}, &AffineTerm::variable);
}

/// Moves the bits `held` of the axis to variables of the shape.
Variables move_to(StageBuilder& builder, const Variables& held, std::span<const Variable> shape,
                  AxisId axis, Point& point) {
  Variables moved = held;
  for (size_t bit = 0; bit < held.size(); ++bit) {
    if (builder.stage.variables[held[bit]] != shape[bit])
      moved[bit] = new_variable(builder, shape[bit]);
  }
  if (axis != kNone) rename(point[axis], held, moved);
  return moved;
}

/// A lane bit, and the digit of the columns with which it changes places.
struct Trade {
  int lane_bit;
  size_t digit;
  friend bool operator==(const Trade&, const Trade&) = default;
};

const std::vector<Trade> kToVectors{{0, 3}, {1, 4}};

std::vector<Trade> trades_for(const StageBuilder& builder, const Output& output, AxisId columns) {
  const Analysis& analysis = builder.analysis;
  const Access access = analysis.access_of(output);
  const auto registers =
      std::ranges::count(builder.layout.digits[columns], VariableKind::unrolled, &Digit::kind);
  const int64_t bytes =
      analysis.run_length(access, columns, 16 / access.element_bytes) * access.element_bytes;
  // A quad's pairs of 4-byte elements fill a sector as they are.
  if (!Analysis::is_contiguous(access, columns) || registers < 3 ||
      !builder.idle_registers.empty() || (access.element_bytes >= 4 && bytes >= 8)) {
    return {};
  }
  if (bytes == 16) return kToVectors;
  // Without aligned vectors, the whole warp goes along one row.
  if (bytes == access.element_bytes) return {{2, 3}, {3, 4}, {4, 0}};
  const Digits& digits = builder.layout.digits[columns];
  if (registers == 3 || digits[5].kind != VariableKind::unrolled) return {{2, 3}, {3, 4}};
  return {{2, 3}, {3, 4}, {4, 5}};
}

/// Moves the point by the output's trades, and with it the value of the expression, if there is
/// one.
ValueId trade(StageBuilder& builder, const Output& output, AxisId columns, ExpressionId expression,
              ValueId value, Point& point) {
  for (const auto [lane_bit, digit] : trades_for(builder, output, columns)) {
    const VariableId in_lanes = new_variable(builder, {VariableKind::lane, 2, lane_bit});
    const VariableId in_registers = builder.layout.digits[columns][digit].variable;
    for (Affine& coordinate : point)
      rename(coordinate, {in_lanes, in_registers}, {in_registers, in_lanes});
    if (value == kNone) continue;
    value = builder.append({.opcode = Opcode::exchange,
                            .dtype = builder.analysis.nest.expressions[expression].dtype,
                            .operands = {value, kNone, kNone},
                            .expression = expression,
                            .variable = in_lanes,
                            .variables = {in_registers}});
  }
  return value;
}

/// The cast to a half type that alone uses the dot, if all outputs want whole vectors of those.
ExpressionId narrowing_of(const StageBuilder& builder, ExpressionId dot, AxisId columns) {
  const Nest& nest = builder.analysis.nest;
  const auto uses_dot = [&](const Expression& each) {
    return std::ranges::count(each.operands, dot) != 0;
  };
  const auto wants_vectors = [&](const Output& output) {
    return output.expression != dot && trades_for(builder, output, columns) == kToVectors;
  };
  const auto user = std::ranges::find_if(nest.expressions, uses_dot);
  if (columns == kNone || std::ranges::count_if(nest.expressions, uses_dot) != 1 ||
      user->operation != Operation::cast || !is_half(user->dtype) ||
      !std::ranges::all_of(nest.outputs, wants_vectors)) {
    return kNone;
  }
  return user - nest.expressions.begin();
}

}  // namespace

void lay_out_fragment_rows(Layout& layout, AxisId axis, bool by_warpgroup, bool in_pairs) {
  std::vector<Variable> rows = fragment_shapes({.by_warpgroup = by_warpgroup})[2].rows;
  if (in_pairs) std::rotate(rows.begin(), rows.begin() + 3, rows.begin() + 4);
  if (axis != kNone) layout.add_digits(axis, rows);
}

void lay_out_fragment_columns(Layout& layout, AxisId axis, int bits) {
  if (axis == kNone) return;
  layout.add_digits(axis, fragment_shapes({.by_warpgroup = true, .column_bits = bits})[2].columns);
}

Accumulation on_tensor_cores(StageBuilder& builder, const Digits& depth, Side rows, Side columns,
                             std::function<void()> meanwhile) {
  return [&builder, depth, rows = std::move(rows), columns = std::move(columns),
          meanwhile = std::move(meanwhile)](Instruction multiply, const Point& point) {
    const std::vector<Expression>& expressions = builder.analysis.nest.expressions;
    const Expression& dot = expressions[multiply.expression];
    const auto digits_of = [&](AxisId axis) {
      return axis == kNone ? Digits{} : builder.layout.digits[axis];
    };
    const auto column_bits = std::ranges::count_if(digits_of(columns.axis), [](const Digit& digit) {
      return digit.kind == VariableKind::lane || digit.kind == VariableKind::unrolled;
    });
    const DType dtype = expressions[dot.operands[0]].dtype;
    const auto [left, right, total] =
        fragment_shapes({dtype, columns.in_memory, rows.in_memory, static_cast<int>(column_bits)});
    const Fragment held{matching(builder, digits_of(rows.axis), total.rows),
                        matching(builder, digits_of(columns.axis), total.columns)};
    const Variables step = matching(builder, depth, fragment_shapes({dtype})[0].columns);

    Point at_left = point;
    Point at_right = point;
    multiply.opcode = Opcode::multiply;
    multiply.fragments = {{move_to(builder, held.rows, left.rows, rows.axis, at_left),
                           move_to(builder, step, left.columns, dot.axis, at_left)},
                          {move_to(builder, step, right.rows, dot.axis, at_right),
                           move_to(builder, held.columns, right.columns, columns.axis, at_right)},
                          held};
    for (const VariableId variable : step) std::erase(multiply.variables, variable);
    multiply.operands[1] = rows.source(at_left);
    multiply.operands[2] = columns.source(at_right);
    builder.append(std::move(multiply));
    if (meanwhile) meanwhile();
    if (columns.in_memory) builder.append({.opcode = Opcode::retire});
  };
}

void widen_stores(StageBuilder& builder, AxisId columns) {
  if (columns == kNone) return;
  builder.before_store = [&builder, columns](const Output& output, ValueId value, Point& point) {
    return trade(builder, output, columns, output.expression, value, point);
  };
}

FragmentEpilogue::FragmentEpilogue(StageBuilder& builder, const Product& product, AxisId columns)
    : builder_(builder),
      product_(product),
      columns_(columns),
      narrowed_(narrowing_of(builder, product.dot, columns)),
      point_(builder.point()) {
  if (narrowed_ != kNone)
    trade(builder, builder.analysis.nest.outputs[0], columns, narrowed_, kNone, point_);
}

void FragmentEpilogue::load_early(int64_t registers) {
  const Analysis& analysis = builder_.analysis;
  for (ExpressionId id = analysis.nest.expressions.size(); id-- > 0;) {
    const Expression& load = analysis.nest.expressions[id];
    if (load.kind != ExpressionKind::load || load.operands[0] != kNone ||
        (analysis.dependencies[id] & ~analysis.parallel) != 0) {
      continue;
    }
    const Instruction access = builder_.load(id, point_);
    // Only the elements of one run share a register.
    int64_t bytes =
        std::max<int64_t>(4 / std::max<int64_t>(access.count, 1), analysis.element_bytes(id));
    for (const Affine& coordinate : access.coordinates) {
      for (const AffineTerm& term : coordinate.terms)
        bytes *= builder_.stage.variables[term.variable].kind == VariableKind::unrolled ? 2 : 1;
    }
    if (bytes > 4 * registers) continue;
    registers -= bytes / 4;
    builder_.value(id, point_);
  }
}

void FragmentEpilogue::store(ValueId total) {
  Point point = builder_.point();
  if (narrowed_ == kNone) {
    widen_stores(builder_, columns_);
    store_product(builder_, product_, point, total);
    return;
  }
  builder_.provide(product_.dot, point, builder_.finish(total, product_.dot));
  const ValueId narrow = builder_.value(narrowed_, point);
  builder_.provide(
      narrowed_, point_,
      trade(builder_, builder_.analysis.nest.outputs[0], columns_, narrowed_, narrow, point));
  builder_.store_outputs(point_);
}

}  // namespace samebits::scheduling
