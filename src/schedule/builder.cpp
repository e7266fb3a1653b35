#include "schedule/builder.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "schedule/fold.h"
#include "schedule/loop.h"
#include "schedule/product.h"
#include "schedule/reorder.h"

namespace samebits::scheduling {
namespace {

bool mentions(const std::vector<Affine>& affines, VariableId variable) {
  return std::ranges::any_of(affines, [&](const Affine& affine) {
    return std::ranges::count(affine.terms, variable, &AffineTerm::variable) != 0;
  });
}

}  // namespace

Point restricted(Point point, AxisSet axes) {
  for (AxisId axis = 0; axis < point.size(); ++axis) {
    if ((axes & axis_bit(axis)) == 0) point[axis] = {};
  }
  return point;
}

std::vector<Affine> cell_of(const Digits& digits) {
  std::vector<Affine> cell;
  cell.reserve(digits.size());
  for (const Digit& digit : digits) cell.push_back({.terms = {{digit.variable, 1}}});
  return cell;
}

StageBuilder::StageBuilder(const Analysis& analysis, Kernel& kernel, Layout layout, AxisId lead)
    : analysis(analysis), kernel(kernel), layout(std::move(layout)), scopes_(1) {
  for (int bit = 0; bit < bits_for(analysis.profile.lanes); ++bit) {
    add_variable({VariableKind::lane, 2, bit});
  }
  for (const VariableKind kind : {VariableKind::warp, VariableKind::cluster}) {
    for (int bit = 0; bit < this->layout.used_bits(kind); ++bit) add_variable({kind, 2, bit});
  }
  open_grid(lead);
  for (Digits& digits : this->layout.digits) {
    for (Digit& digit : digits) {
      if (digit.kind != VariableKind::loop && digit.kind != VariableKind::grid) declare(digit);
    }
  }
}

void StageBuilder::open_grid(AxisId lead) {
  std::vector<AxisId> order = analysis.parallel_order(lead);
  std::ranges::reverse(order);
  // The outermost digit's limit stops surplus blocks, so there is one even if it counts to 1.
  Digits& outermost = layout.digits[order[0]];
  if (outermost.empty() || outermost.back().kind != VariableKind::grid) {
    outermost.push_back({VariableKind::grid, 1, layout.span(order[0])});
  }
  if (analysis.row != kNone) {
    order.insert(lead == analysis.row ? order.end() : order.begin() + 1, analysis.row);
  }
  // The lower grid digit of a parallel axis goes innermost, so that blocks advance in bands.
  std::vector<Instruction> bands;
  for (const AxisId axis : order) {
    for (Digit& digit : std::views::reverse(layout.digits[axis])) {
      if (digit.kind != VariableKind::grid) continue;
      declare(digit);
      Instruction grid{.opcode = Opcode::grid, .variable = digit.variable};
      if (&digit == &layout.digits[axis].back()) {
        grid.axis = axis;
        grid.coordinates = {coordinate_of({digit})};
        grid_limits_.push_back({axis, grid.coordinates[0]});
      }
      if (grid.axis == kNone && axis != analysis.row) {
        bands.push_back(std::move(grid));
      } else {
        append(std::move(grid));
      }
    }
  }
  for (Instruction& band : bands) append(std::move(band));
}

Point StageBuilder::point() const {
  Point point;
  for (const Digits& digits : layout.digits) point.push_back(coordinate_of(digits));
  return point;
}

VariableId StageBuilder::add_variable(Variable variable) {
  stage.variables.push_back(variable);
  variable_depths_.push_back(variable.kind == VariableKind::loop ? scopes_.size() : 0);
  return stage.variables.size() - 1;
}

void StageBuilder::declare(Digit& digit) {
  const Variable variable{digit.kind, digit.extent, digit.bit};
  digit.variable = is_hardware_bit(digit.kind)
                       ? std::ranges::find(stage.variables, variable) - stage.variables.begin()
                       : add_variable(variable);
}

VariableId StageBuilder::open_loop(int64_t count) {
  const VariableId variable = add_variable({VariableKind::loop, count});
  scopes_.emplace_back();
  loop_limits_.emplace_back();
  append({.opcode = Opcode::loop, .variable = variable});
  return variable;
}

VariableId StageBuilder::open_loop(AxisId axis, Digit digit, Affine& coordinate, ValueId steps) {
  const VariableId variable = open_loop(digit.extent);
  add_term(coordinate, variable, digit.stride);
  Affine start = coordinate;
  std::erase_if(start.terms, [&](const AffineTerm& term) {
    const VariableKind kind = stage.variables[term.variable].kind;
    return term.coefficient < digit.stride || kind == VariableKind::lane ||
           kind == VariableKind::unrolled;
  });
  instructions_.back().operands[0] = steps;
  instructions_.back().axis = axis;
  instructions_.back().coordinates = {start};
  loop_limits_.back() = {axis, std::move(start)};
  return variable;
}

int StageBuilder::open_loops(AxisId axis, Point& point) {
  int count = 0;
  for (const Digit& digit : std::views::reverse(layout.digits[axis])) {
    if (digit.kind != VariableKind::loop) continue;
    open_loop(axis, digit, point[axis]);
    ++count;
  }
  return count;
}

int StageBuilder::open_digits(AxisId axis, Digits digits, Affine& coordinate) {
  int loops = 0;
  for (Digit& digit : digits) {
    if (digit.kind == VariableKind::loop) {
      open_loop(axis, digit, coordinate);
      ++loops;
      continue;
    }
    if (digit.variable == kNone) declare(digit);
    add_term(coordinate, digit.variable, digit.stride);
  }
  return loops;
}

void StageBuilder::close_loops(int count) {
  for (; count > 0; --count) {
    append({.opcode = Opcode::end});
    const std::vector<ValueId> body = std::move(scopes_.back().body);
    scopes_.pop_back();
    loop_limits_.pop_back();
    scopes_.back().body.insert(scopes_.back().body.end(), body.begin(), body.end());
  }
}

ValueId StageBuilder::place(Instruction instruction, size_t depth) {
  const ValueId id = instructions_.size();
  instructions_.push_back(std::move(instruction));
  instruction_depths_.push_back(depth);
  scopes_[depth].body.push_back(id);
  return id;
}

ValueId StageBuilder::append(Instruction instruction) {
  return place(std::move(instruction), scopes_.size() - 1);
}

ValueId StageBuilder::hoist(Instruction instruction) {
  size_t depth = 0;
  for (const ValueId operand : instruction.operands) {
    if (operand != kNone) depth = std::max(depth, instruction_depths_[operand]);
  }
  for (const Affine& coordinate : instruction.coordinates) {
    for (const AffineTerm& term : coordinate.terms) {
      depth = std::max(depth, variable_depths_[term.variable]);
    }
  }
  return place(std::move(instruction), depth);
}

int64_t StageBuilder::greatest(const Affine& affine) const {
  int64_t sum = affine.constant;
  for (const AffineTerm& term : affine.terms) {
    sum += term.coefficient * (stage.variables[term.variable].extent - 1);
  }
  return sum;
}

bool StageBuilder::is_in_range(AxisId axis, const Affine& coordinate) const {
  const Parameter extent = analysis.range(axis);
  if (greatest(coordinate) < extent.least) return true;
  // A limit that has passed is at least one common divisor below the extent.
  const auto follows_from = [&](const Limit& limit) {
    if (limit.axis != axis) return false;
    int64_t divisor = extent.divisor;
    for (const AffineTerm& term : limit.start.terms) {
      if (std::ranges::count(coordinate.terms, term) == 0) return false;
      divisor = std::gcd(divisor, term.coefficient);
    }
    return greatest(coordinate) - greatest(limit.start) < divisor;
  };
  return std::ranges::any_of(grid_limits_, follows_from) ||
         std::ranges::any_of(loop_limits_, follows_from);
}

AxisSet StageBuilder::mask_for(AxisSet axes, const Point& point) const {
  AxisSet mask = 0;
  for (AxisId axis = 0; axis < point.size(); ++axis) {
    if ((axes & axis_bit(axis)) && !is_in_range(axis, point[axis])) mask |= axis_bit(axis);
  }
  return mask;
}

void StageBuilder::claim_vector(Instruction& instruction, const Access& access) const {
  const bool is_gpu = analysis.is_gpu();
  const Variable wanted{is_gpu ? VariableKind::unrolled : VariableKind::lane, 2};
  const int64_t limit = is_gpu ? 16 / access.element_bytes : analysis.profile.lanes;
  for (AxisId axis = 0; axis < instruction.coordinates.size(); ++axis) {
    const std::vector<AffineTerm>& terms = instruction.coordinates[axis].terms;
    int64_t run = 1;
    const auto doubles_run = [&](const AffineTerm& term) {
      const Variable& variable = stage.variables[term.variable];
      return term.coefficient == run && variable.kind == wanted.kind && variable.extent == 2;
    };
    while (run < limit && std::ranges::any_of(terms, doubles_run)) run *= 2;
    run = analysis.run_length(access, axis, run);
    if (run > std::max<int64_t>(instruction.count, 1) && (is_gpu || run == limit)) {
      instruction.axis = axis;
      instruction.count = run;
    }
  }
}

Instruction StageBuilder::load(ExpressionId expression, const Point& point) const {
  const Access access = analysis.access_of(expression);
  Instruction load{.opcode = Opcode::load,
                   .dtype = analysis.nest.expressions[expression].dtype,
                   .expression = expression,
                   .mask = mask_for(access.axes, point),
                   .coordinates = restricted(point, access.axes)};
  claim_vector(load, access);
  return load;
}

std::vector<int64_t> StageBuilder::key_of(ExpressionId expression, const Point& point) const {
  std::vector<int64_t> key{expression};
  for (AxisSet axes = analysis.dependencies[expression]; axes != 0; axes &= axes - 1) {
    const Affine& coordinate = point[std::countr_zero(axes)];
    key.push_back(~coordinate.constant);
    for (const AffineTerm& term : coordinate.terms) {
      key.insert(key.end(), {term.variable, term.coefficient});
    }
  }
  return key;
}

ValueId StageBuilder::value(ExpressionId expression, const Point& point) {
  std::vector<int64_t> key = key_of(expression, point);
  for (const Scope& scope : scopes_) {
    if (const auto known = scope.values.find(key); known != scope.values.end())
      return known->second;
  }
  const auto recipe = recipes.find(expression);
  const ValueId value =
      recipe != recipes.end() ? recipe->second(point) : compute(expression, point);
  scopes_[instruction_depths_[value]].values.emplace(std::move(key), value);
  return value;
}

void StageBuilder::provide(ExpressionId expression, const Point& point, ValueId value) {
  scopes_[instruction_depths_[value]].values.emplace(key_of(expression, point), value);
}

ValueId StageBuilder::compute(ExpressionId id, const Point& point) {
  const Expression& expression = analysis.nest.expressions[id];
  const AxisSet axes = analysis.dependencies[id];
  Instruction instruction{.dtype = expression.dtype, .expression = id};
  switch (expression.kind) {
    case ExpressionKind::constant: instruction.opcode = Opcode::constant; break;
    case ExpressionKind::scalar: instruction.opcode = Opcode::scalar; break;
    case ExpressionKind::position:
    case ExpressionKind::test:
      instruction.opcode =
          expression.kind == ExpressionKind::test ? Opcode::test : Opcode::position;
      instruction.coordinates = restricted(point, axes);
      break;
    case ExpressionKind::bound:
      instruction.opcode = Opcode::bound;
      instruction.coordinates = restricted(point, axes);
      instruction.mask = mask_for(axes, point);
      break;
    case ExpressionKind::load: instruction = load(id, point); break;
    case ExpressionKind::map:
      instruction.opcode = Opcode::map;
      instruction.operation = expression.operation;
      break;
    case ExpressionKind::state:
    case ExpressionKind::update: internal_error("a loop provides its states");
    case ExpressionKind::loop: return run_loop(*this, id, point);
    case ExpressionKind::reduce:
    case ExpressionKind::scan:
    case ExpressionKind::dot:
    case ExpressionKind::decay:
      expect(expression.axis != analysis.row, "the generator folds the row");
      return expression.kind == ExpressionKind::dot ? contract_inner_axis(*this, id, point)
                                                    : fold_inner_axis(*this, id, point);
  }
  for (size_t i = 0; i < expression.operands.size(); ++i) {
    if (expression.operands[i] != kNone)
      instruction.operands[i] = value(expression.operands[i], point);
  }
  return hoist(std::move(instruction));
}

Instruction StageBuilder::for_fold(Opcode opcode, ExpressionId fold,
                                   std::array<ValueId, 3> operands) const {
  const Expression& expression = analysis.nest.expressions[fold];
  const bool adds = expression.kind >= ExpressionKind::dot;
  return {.opcode = opcode,
          .dtype = expression.dtype,
          .operation = adds ? Operation::add : expression.operation,
          .operands = operands,
          .expression = fold};
}

ValueId StageBuilder::pad(ValueId value, ExpressionId fold, const Affine& coordinate) {
  Instruction pad = for_fold(Opcode::pad, fold, {value, kNone, kNone});
  pad.dtype = instructions_[value].dtype;
  pad.axis = analysis.nest.expressions[fold].axis;
  pad.coordinates = {coordinate};
  return hoist(std::move(pad));
}

ValueId StageBuilder::padded(ValueId value, ExpressionId operand, ExpressionId fold,
                             const Point& point) {
  const Expression& expression = analysis.nest.expressions[fold];
  const AxisId axis = expression.axis;
  if (!analysis.depends(operand, axis)) return pad(value, fold, point[axis]);
  if (expression.kind == ExpressionKind::scan || is_in_range(axis, point[axis])) return value;
  // A masked load gives zeros, and so do its casts, which is all the padding that a sum needs.
  const Instruction* source = &instructions_[value];
  while (source->opcode == Opcode::map && source->operation == Operation::cast) {
    source = &instructions_[source->operands[0]];
  }
  const bool is_sum = for_fold(Opcode::pad, fold).operation == Operation::add;
  return is_sum && source->opcode == Opcode::load ? value : pad(value, fold, point[axis]);
}

ValueId StageBuilder::reduce(ValueId value, ExpressionId fold, VariableId variable,
                             FoldOrder order) {
  Instruction reduce = for_fold(Opcode::reduce, fold, {value, kNone, kNone});
  reduce.variable = variable;
  reduce.order = order;
  return hoist(std::move(reduce));
}

ValueId StageBuilder::finish(ValueId value, ExpressionId fold) {
  return hoist(for_fold(Opcode::finish, fold, {value, kNone, kNone}));
}

std::vector<VariableId> StageBuilder::leaders(const std::vector<Affine>& coordinates,
                                              Space space) const {
  std::vector<VariableId> leaders;
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    const VariableKind kind = stage.variables[id].kind;
    const bool shares = kind == VariableKind::lane || kind == VariableKind::warp ||
                        (kind == VariableKind::cluster && space != Space::shared) ||
                        (kind == VariableKind::grid && space == Space::scratch);
    if (shares && !mentions(coordinates, id)) leaders.push_back(id);
  }
  return leaders;
}

void StageBuilder::store_outputs(const Point& point, OutputKind kind) {
  const std::vector<Output>& outputs = analysis.nest.outputs;
  for (uint32_t slot = 0; slot < outputs.size(); ++slot) {
    const Output& output = outputs[slot];
    if (analysis.kind_of(output) != kind) continue;
    Point place = restricted(point, output.axes);
    ValueId stored = value(output.expression, point);
    if (before_store) stored = before_store(output, stored, place);
    Instruction store{.opcode = Opcode::store,
                      .dtype = analysis.nest.expressions[output.expression].dtype,
                      .operands = {stored, kNone, kNone},
                      .expression = output.expression,
                      .slot = slot,
                      .mask = mask_for(output.axes, place),
                      .coordinates = place};
    store.variables = leaders(store.coordinates, Space::scratch);
    store.variables.insert(store.variables.end(), idle_registers.begin(), idle_registers.end());
    claim_vector(store, analysis.access_of(output));
    append(std::move(store));
  }
}

uint32_t StageBuilder::add_region(Space space, DType dtype, const Digits& digits) {
  Region region{.space = space, .dtype = dtype};
  int64_t stride = 1;
  for (const Digit& digit : digits) {
    region.dimensions.push_back({digit.extent, stride});
    stride *= digit.extent;
  }
  kernel.regions.push_back(std::move(region));
  return kernel.regions.size() - 1;
}

void StageBuilder::write(uint32_t region, ValueId value, std::vector<Affine> cell) {
  std::vector<VariableId> zeros = leaders(cell, kernel.regions[region].space);
  append({.opcode = Opcode::write,
          .dtype = kernel.regions[region].dtype,
          .operands = {value, kNone, kNone},
          .expression = instructions_[value].expression,
          .slot = region,
          .cell = std::move(cell),
          .variables = std::move(zeros)});
}

ValueId StageBuilder::read(uint32_t region, ExpressionId expression, std::vector<Affine> cell) {
  return append({.opcode = Opcode::read,
                 .dtype = kernel.regions[region].dtype,
                 .expression = expression,
                 .slot = region,
                 .cell = std::move(cell)});
}

void StageBuilder::barrier(Space space) {
  append({.opcode = Opcode::barrier, .count = space == Space::cluster ? 1 : 0});
}

void StageBuilder::commit() {
  expect(scopes_.size() == 1, "every loop is closed");
  const std::vector<ValueId>& body = scopes_[0].body;
  std::vector<bool> live(instructions_.size());
  for (const ValueId id : std::views::reverse(body)) {
    live[id] = live[id] || !is_pure(instructions_[id].opcode);
    for (const ValueId operand : instructions_[id].operands) {
      if (live[id] && operand != kNone) live[operand] = true;
    }
  }
  std::vector<ValueId> order;
  std::ranges::copy_if(body, std::back_inserter(order), [&](ValueId id) { return live[id]; });
  stage.instructions = rearranged(std::move(instructions_), order);
  kernel.stages.push_back(std::move(stage));
}

}  // namespace samebits::scheduling
