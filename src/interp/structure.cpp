#include "interp/structure.h"

#include <algorithm>
#include <bit>

#include "interp/finding.h"
#include "tile/tensor_cores.h"
#include "tile/words.h"

namespace samebits::interp {
namespace {

/// Adds (extent - 1) * step to the top of a range, which must stay far from overflowing.
void extend(int64_t& top, int64_t extent, int64_t step) {
  constexpr int64_t kMost = int64_t{3} << 61;
  require(extent > 0 && step >= 0 && top >= 0, "extents are positive, and steps are not negative");
  require(top <= kMost && (step == 0 || extent - 1 <= (kMost - top) / step),
          "an index fits in 64 bits");
  top += (extent - 1) * step;
}

void validate_size(const Nest& nest, Size size) {
  require(size.is_constant() || size.parameter < nest.parameters.size(), "a parameter exists");
}

void validate_formula(const Nest& nest, const Formula& formula, size_t quotients, bool operand) {
  validate_size(nest, formula.constant);
  for (const auto& [coefficient, kind, id] : formula.terms) {
    validate_size(nest, coefficient);
    require(kind != AtomKind::axis || id < nest.axes.size(), "a formula's axis exists");
    require(kind != AtomKind::quotient || id < quotients, "a formula's quotient comes earlier");
    require(kind != AtomKind::operand || operand, "a formula's operand exists");
    if (kind == AtomKind::quotient && !operand) {
      validate_formula(nest, nest.quotients[id].dividend, id, false);
    }
  }
}

bool is_axis_set(const Nest& nest, AxisSet axes) {
  return static_cast<size_t>(std::bit_width(axes)) <= nest.axes.size();
}

void validate_nest(const Nest& nest) {
  require(nest.axes.size() <= kMaxAxes, "a set can hold every axis");
  for (const Axis& axis : nest.axes) validate_size(nest, axis.extent);
  for (size_t id = 0; id < nest.quotients.size(); ++id) {
    validate_formula(nest, nest.quotients[id].dividend, id, true);
    validate_size(nest, nest.quotients[id].divisor);
  }
  for (const Expression& expression : nest.expressions) {
    const bool operand = expression.operands[0] != kNone;
    validate_size(nest, expression.value);
    validate_formula(nest, expression.formula, nest.quotients.size(), operand);
    for (const Formula& condition : expression.guard) {
      validate_formula(nest, condition, nest.quotients.size(), operand);
    }
  }
  for (const Output& output : nest.outputs) {
    require(output.expression < nest.expressions.size() && is_axis_set(nest, output.axes),
            "an output's expression and axes exist");
    validate_formula(nest, output.offset, nest.quotients.size(), false);
  }
}

bool folds(Operation operation, DType dtype) {
  return is_word(dtype) && (operation == Operation::add || operation == Operation::multiply ||
                            operation == Operation::minimum || operation == Operation::maximum);
}

class StageValidator {
 public:
  StageValidator(const Kernel& kernel, const Stage& stage, const Profile& profile)
      : kernel_(kernel), nest_(kernel.nest), stage_(stage), profile_(profile) {
    result_.partner.assign(stage.instructions.size(), kNone);
  }

  Structure run(ValueId& place) {
    validate_variables();
    for (id_ = 0; id_ < stage_.instructions.size(); ++id_) {
      place = id_;
      result_.loops.push_back(open_);
      validate_instruction(stage_.instructions[id_]);
    }
    place = kNone;
    require(open_.empty(), "every loop ends");
    require(result_.grid_count > 0, "a stage starts with a grid");
    require(shared_bytes_ <= profile_.shared_bytes, "the regions fit in shared memory");
    return std::move(result_);
  }

 private:
  void validate_bits(VariableKind kind, int least, int most) const {
    uint64_t seen = 0;
    for (const Variable& variable : stage_.variables) {
      if (variable.kind != kind) continue;
      require(variable.extent == 2 && variable.bit >= 0 && variable.bit < 32 &&
                  (seen >> variable.bit) % 2 == 0,
              "each bit of the machine is declared once");
      seen |= uint64_t{1} << variable.bit;
    }
    const auto count = static_cast<int64_t>(seen + 1);
    require(std::has_single_bit(seen + 1) && count >= least && count <= most,
            "the lanes, warps and cluster fit the profile");
  }

  void validate_variables() {
    require(stage_.variables.size() <= kMaxVariables, "a set can hold every variable");
    validate_bits(VariableKind::lane, profile_.target == Target::cpu ? 1 : profile_.lanes,
                  profile_.lanes);
    validate_bits(VariableKind::warp, 1, profile_.max_warps);
    validate_bits(VariableKind::cluster, 1, profile_.max_cluster);
    for (VariableId id = 0; id < stage_.variables.size(); ++id) {
      const Variable& variable = stage_.variables[id];
      require(variable.extent > 0, "a variable has values");
      visible_[id] = variable.kind != VariableKind::grid && variable.kind != VariableKind::loop;
    }
  }

  const Variable& variable(VariableId id) const {
    require(id < stage_.variables.size() && visible_[id], "a variable is in scope");
    return stage_.variables[id];
  }

  void validate_affines(const std::vector<Affine>& affines) const {
    for (const Affine& affine : affines) {
      int64_t top = affine.constant;
      extend(top, 1, 0);
      VariableId next = 0;
      for (const auto& [id, coefficient] : affine.terms) {
        require(id >= next && coefficient > 0, "terms are sorted and positive");
        extend(top, variable(id).extent, coefficient);
        next = id + 1;
      }
    }
  }

  /// Operand number `position`, which is an accumulator if, and only if, that is asked for.
  const Instruction& operand(size_t position, bool accumulator = false) const {
    const ValueId id = stage_.instructions[id_].operands[position];
    require(id < id_ && words::has_value(stage_.instructions[id].opcode),
            "an operand is an earlier value");
    const std::vector<ValueId>& loops = result_.loops[id];
    require(loops.empty() || std::ranges::count(open_, loops.back()) != 0,
            "an operand is in scope");
    require((stage_.instructions[id].opcode == Opcode::accumulator) == accumulator,
            "accumulators are used by accumulate and total alone");
    const Opcode user = stage_.instructions[id_].opcode;
    require((stage_.instructions[id].opcode == Opcode::carry) ==
                (position == 0 && (user == Opcode::current || user == Opcode::update)),
            "carried values are used by current and update alone");
    return stage_.instructions[id];
  }

  /// The operands from `first` to before `end` have this dtype, and there are no later ones.
  void require_operands(size_t first, size_t end, DType dtype) const {
    for (size_t i = first; i < end; ++i) require(operand(i).dtype == dtype, "the dtypes agree");
    for (size_t i = end; i < 3; ++i) {
      require(stage_.instructions[id_].operands[i] == kNone, "there is no surplus operand");
    }
  }

  void open_scope(const Instruction& instruction, VariableKind kind) {
    const VariableId id = instruction.variable;
    require(id < stage_.variables.size() && stage_.variables[id].kind == kind && !opened_[id],
            "a scope has a variable of its own");
    opened_[id] = visible_[id] = true;
    if (instruction.axis == kNone) {
      require(id_ > 0, "the outermost grid has a limit");
      return;
    }
    require(instruction.axis < nest_.axes.size() && instruction.coordinates.size() == 1,
            "a limit has an axis and a coordinate");
    const std::vector<AffineTerm>& terms = instruction.coordinates[0].terms;
    require(std::ranges::count(terms, id, &AffineTerm::variable) == 1 &&
                (kind == VariableKind::loop || terms.size() == 1),
            "a limit mentions its variable, and a grid's no other");
    for (const AffineTerm& term : terms) {
      const VariableKind other = variable(term.variable).kind;
      require(other != VariableKind::lane && other != VariableKind::unrolled,
              "a limit mentions no lane or register");
    }
  }

  void close_loop() {
    require(!open_.empty(), "an end has a loop");
    result_.partner[id_] = open_.back();
    result_.partner[open_.back()] = id_;
    visible_[stage_.instructions[open_.back()].variable] = false;
    open_.pop_back();
  }

  const Expression& expression(const Instruction& instruction, ExpressionKind kind) const {
    require(instruction.expression < nest_.expressions.size(), "the expression exists");
    const Expression& result = nest_.expressions[instruction.expression];
    require(result.kind == kind && result.dtype == instruction.dtype,
            "the expression has the instruction's kind and dtype");
    return result;
  }

  void require_point(const Instruction& instruction) const {
    require(instruction.coordinates.size() == nest_.axes.size(), "a point has every axis");
  }

  /// For an instruction that evaluates its expression's formula or guard.
  const Expression& validate_indexed(const Instruction& instruction, ExpressionKind kind) const {
    const Expression& result = expression(instruction, kind);
    require_point(instruction);
    require_operands(0, result.operands[0] == kNone ? 0 : 1, DType::int64);
    require(kind != ExpressionKind::load || result.slot < nest_.input_count, "the input exists");
    return result;
  }

  const Region& validate_region(const Instruction& instruction) {
    require(instruction.slot < kernel_.regions.size(), "the region exists");
    const Region& region = kernel_.regions[instruction.slot];
    require(region.dtype == instruction.dtype, "the dtype is the region's");
    require(region.dimensions.size() == instruction.cell.size(), "a cell has every dimension");
    if (region.space != Space::scratch && std::ranges::count(regions_, instruction.slot) == 0) {
      regions_.push_back(instruction.slot);
      shared_bytes_ += std::min(region_bytes(region), profile_.shared_bytes + 1);
    }
    return region;
  }

  void validate_map(const Instruction& map) const {
    const size_t count = operand_count(map.operation);
    const DType dtype = operand(count - 1).dtype;
    require(is_defined(map.operation, map.dtype, dtype), "the primitive is defined");
    const bool selects = map.operation == Operation::select;
    require(!selects || operand(0).dtype == DType::bool_, "a condition is a bool");
    require_operands(selects ? 1 : 0, count, dtype);
  }

  void validate_fold(const Instruction& instruction, size_t operands) const {
    require(folds(instruction.operation, instruction.dtype), "the operation folds this dtype");
    require_operands(0, operands, instruction.dtype);
  }

  void require_register_or_lane(VariableId id) const {
    const VariableKind kind = variable(id).kind;
    require(kind == VariableKind::unrolled || kind == VariableKind::lane,
            "the variable is a register or a lane bit");
  }

  void validate_accumulate(const Instruction& accumulate) {
    const Instruction& accumulator = operand(0, true);
    const ValueId id = accumulate.operands[0];
    const bool product = accumulate.operands[2] != kNone;
    require(result_.partner[id] == kNone, "an accumulator has one accumulate");
    result_.partner[id] = id_;
    const bool is_tensor = is_tensor_product(nest_, accumulate);
    require_operands(1, product ? 3 : 2, is_tensor ? operand(1).dtype : accumulator.dtype);
    require(
        !is_tensor || (is_tensor_operand(operand(1).dtype) && accumulator.dtype == DType::float32),
        "tensor cores have the dtypes");
    require(product || accumulate.opcode == Opcode::accumulate, "it has three operands");
    require(!product || accumulator.operation == Operation::add, "products are added");
    for (const VariableId folded : accumulate.variables) {
      require(variable(folded).kind == VariableKind::unrolled &&
                  std::ranges::count(accumulate.variables, folded) == 1,
              "a chain runs over distinct registers");
    }
    require(accumulator.order == FoldOrder::chain || (!product && accumulate.variables.empty() &&
                                                      open_.size() == result_.loops[id].size() + 1),
            "a tree folds single values over one loop");
  }

  void validate_multiply(const Instruction& multiply) const {
    require(
        profile_.tensor_cores && multiply.fragments.size() == 3 && is_in_table(stage_, multiply),
        "the tensor cores have such fragments");
    for (const size_t position : {1, 2}) {
      const Instruction& matrix = operand(position);
      if (matrix.opcode != Opcode::matrix) continue;
      require(matrix.swizzle == kernel_.regions[matrix.slot].swizzle &&
                  descriptor_of(kernel_, stage_, multiply, position),
              "a descriptor reads each matrix");
    }
  }

  void require_queue(const Instruction& instruction) const {
    require(profile_.warpgroups && instruction.slot < kernel_.regions.size() &&
                kernel_.regions[instruction.slot].depth > 0,
            "the region is a queue");
  }

  void validate_total(const Instruction& total) const {
    require(operand(0, true).dtype == total.dtype, "the dtypes agree");
    require_operands(1, 1, total.dtype);
    const ValueId id = total.operands[0];
    require(result_.partner[id] != kNone && result_.loops[id] == open_,
            "a total follows the loops of its accumulator");
  }

  void validate_prefix(const Instruction& prefix) const {
    validate_fold(prefix, 1);
    require(result_.grid_count > 0, "a stage starts with a grid");
    const size_t scope = open_.empty() ? result_.grid_count - 1 : open_.back();
    require(prefix.variable == stage_.instructions[scope].variable,
            "a prefix runs over the innermost scope");
    require(!open_.empty() || (stage_.ticketed && profile_.blocks_progress),
            "a prefix over blocks has tickets, and blocks that make progress");
  }

  void validate_instruction(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    for (const auto& [rows, columns] : instruction.fragments) {
      for (const VariableId id : rows) variable(id);
      for (const VariableId id : columns) variable(id);
    }
    switch (instruction.opcode) {
      case Opcode::grid:
        require(result_.grid_count++ == id_, "the grid comes first");
        open_scope(instruction, VariableKind::grid);
        break;
      case Opcode::loop:
        require_operands(0, instruction.operands[0] == kNone ? 0 : 1, DType::int64);
        open_scope(instruction, VariableKind::loop);
        open_.push_back(id_);
        break;
      case Opcode::end: close_loop(); break;
      case Opcode::constant: expression(instruction, ExpressionKind::constant); break;
      case Opcode::scalar:
        require(expression(instruction, ExpressionKind::scalar).slot < nest_.scalar_count,
                "the scalar exists");
        break;
      case Opcode::position:
        validate_indexed(instruction, ExpressionKind::position);
        require(is_integer(dtype) && is_word(dtype), "a position is an integer word");
        break;
      case Opcode::test:
        validate_indexed(instruction, ExpressionKind::test);
        require(dtype == DType::bool_, "a test is a bool");
        break;
      case Opcode::bound:
        validate_indexed(instruction, ExpressionKind::bound);
        require_operands(0, 1, DType::int64);
        require(dtype == DType::int64, "a bound is an int64");
        break;
      case Opcode::load: validate_indexed(instruction, ExpressionKind::load); break;
      case Opcode::map: validate_map(instruction); break;
      case Opcode::store:
        require(instruction.slot < nest_.outputs.size(), "the output exists");
        require(nest_.expressions[nest_.outputs[instruction.slot].expression].dtype == dtype,
                "the dtype is the output's");
        require_point(instruction);
        require_operands(0, 1, dtype);
        break;
      case Opcode::identity:
      case Opcode::accumulator: validate_fold(instruction, 0); break;
      case Opcode::pad:
        require(instruction.operation == Operation::add || folds(instruction.operation, dtype),
                "the operation folds this dtype");
        require(instruction.axis < nest_.axes.size() && instruction.coordinates.size() == 1,
                "a pad has an axis and a coordinate");
        require_operands(0, 1, dtype);
        break;
      case Opcode::reduce:
        validate_fold(instruction, 1);
        require_register_or_lane(instruction.variable);
        break;
      case Opcode::decay:
      case Opcode::accumulate: validate_accumulate(instruction); break;
      case Opcode::multiply:
        validate_accumulate(instruction);
        validate_multiply(instruction);
        break;
      case Opcode::leave:
        require(!open_.empty() && open_.back() == id_ - 1, "a leave follows its loop");
        validate_indexed(instruction, ExpressionKind::test);
        break;
      case Opcode::exchange:
        require(variable(instruction.variable).kind == VariableKind::lane &&
                    instruction.variables.size() == 1 &&
                    variable(instruction.variables[0]) == Variable{},
                "a lane bit and a register bit change places");
        require_operands(0, 1, dtype);
        break;
      case Opcode::fetch:
        require(validate_region(instruction).swizzle == instruction.swizzle, "the swizzles agree");
        validate_indexed(instruction, ExpressionKind::load);
        [[fallthrough]];
      case Opcode::acquire:
      case Opcode::publish:
      case Opcode::await:
      case Opcode::release: require_queue(instruction); break;
      case Opcode::retire:
      case Opcode::fence: break;
      case Opcode::total: validate_total(instruction); break;
      case Opcode::finish:
        validate_fold(instruction, 1);
        require(instruction.expression < nest_.expressions.size(), "the expression exists");
        break;
      case Opcode::pick:
        require_register_or_lane(instruction.variable);
        require(instruction.count >= 0 && instruction.count < variable(instruction.variable).extent,
                "the picked value exists");
        require_operands(0, 1, dtype);
        break;
      case Opcode::choose:
        require(variable(instruction.variable).extent == 2, "a choice is between two");
        require_operands(0, 2, dtype);
        break;
      case Opcode::combine: validate_fold(instruction, 2); break;
      case Opcode::prefix: validate_prefix(instruction); break;
      case Opcode::previous:
        require(operand(0).opcode == Opcode::prefix, "the operand is a prefix");
        require_operands(0, 1, dtype);
        break;
      case Opcode::carry: require_point(instruction); [[fallthrough]];
      case Opcode::current: require_operands(0, 1, dtype); break;
      case Opcode::update: require_operands(0, 2, dtype); break;
      case Opcode::write:
        validate_region(instruction);
        require_operands(0, 1, dtype);
        break;
      case Opcode::matrix:
      case Opcode::read: validate_region(instruction); break;
      case Opcode::copy:
        require(profile_.async_copy, "the profile has asynchronous copies");
        require(validate_region(instruction).space == Space::shared,
                "a copy goes to shared memory");
        require(validate_indexed(instruction, ExpressionKind::load).operands[0] == kNone,
                "a copy has no operand");
        break;
      case Opcode::commit: break;
      case Opcode::wait: require(instruction.count >= 0, "a count is not negative"); break;
      case Opcode::barrier:
        require(instruction.count == 0 || instruction.count == 1, "a barrier's count is 0 or 1");
        break;
    }
    validate_fields(instruction);
  }

  /// The fields that any instruction may have.
  void validate_fields(const Instruction& instruction) const {
    validate_affines(instruction.coordinates);
    validate_affines(instruction.cell);
    for (const VariableId id : instruction.variables) variable(id);
    for (const ValueId id : instruction.operands) {
      require(id == kNone || id < id_, "an operand is an earlier value");
    }
    if (instruction.mask == 0) return;
    require(is_axis_set(nest_, instruction.mask), "the axes of a mask exist");
    require_point(instruction);
  }

  const Kernel& kernel_;
  const Nest& nest_;
  const Stage& stage_;
  const Profile& profile_;
  Structure result_;
  ValueId id_ = 0;
  std::vector<ValueId> open_;
  VariableSet visible_;
  VariableSet opened_;
  std::vector<uint32_t> regions_;
  int64_t shared_bytes_ = 0;
};

}  // namespace

void validate_declarations(const Kernel& kernel, const Profile& profile) {
  constexpr int64_t kMaxCells = int64_t{1} << 56;
  validate_nest(kernel.nest);
  for (const Region& region : kernel.regions) {
    int64_t top = 0;
    for (const auto& [extent, stride] : region.dimensions) extend(top, extent, stride);
    require(top < kMaxCells, "a region fits in memory");
    require(!region.ring || !region.dimensions.empty(), "a ring has a dimension");
    require(region.space != Space::cluster || profile.max_cluster > 1, "the profile has clusters");
  }
}

Structure validate_stage(const Kernel& kernel, const Stage& stage, const Profile& profile,
                         ValueId& place) {
  return StageValidator(kernel, stage, profile).run(place);
}

}  // namespace samebits::interp
