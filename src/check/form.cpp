#include "check/form.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/affine.h"
#include "check/nest_form.h"
#include "check/obligation.h"
#include "tile/tensor_cores.h"
#include "tile/words.h"

namespace samebits::checker {
namespace {

using enum Obligation;

constexpr size_t kMaxRegions = 128;
constexpr int64_t kWideIndices = int64_t{1} << 62;

int64_t index_limit(const Nest& nest) { return nest.wide ? kWideIndices : kNarrowIndices; }

void check_region(const Nest& nest, const Region& region) {
  require(region.space <= Space::scratch && is_dtype(region.dtype), form,
          "a region has an unknown space or dtype");
  require(!region.ring || (region.space == Space::shared && !region.dimensions.empty()), form,
          "a ring is not a shared region with a sequence");
  require(
      region.depth == 0 || (region.depth > 0 && region.depth <= kMaxQueueDepth && !region.ring &&
                            region.space != Space::scratch && size_of(region.dtype) > 1),
      form, "a queue has a wrong depth, space or dtype");
  require(region.swizzle == 0 || (region.swizzle == kSwizzleBytes && region.depth > 0), form,
          "a region has a swizzle that does not exist");
  std::vector<Dimension> dimensions = region.dimensions;
  std::ranges::sort(dimensions, {}, &Dimension::stride);
  int64_t cells = 1;
  for (const Dimension& dimension : dimensions) {
    require(dimension.extent >= 1 && dimension.stride >= 0, form, "a region has no cells");
    require(dimension.extent == 1 || dimension.stride >= cells, race,
            "a region's strides let two cells overlap");
    cells = plus(cells, times(dimension.extent - 1, dimension.stride));
  }
  require(cells < index_limit(nest) && times(cells, 8 * kMaxQueueDepth) < kWideIndices, overflow,
          "a region has too many cells");
}

/// Which of an Instruction's fields an opcode uses.
struct Signature {
  enum class Coordinates : uint8_t { none, one, point };
  int least_operands = 0;
  int most_operands = 0;
  Coordinates coordinates = Coordinates::none;
  bool has_cell = false;
  bool has_variables = false;
  size_t fragments = 0;
};

Signature signature_of(const Instruction& instruction) {
  using enum Opcode;
  using enum Signature::Coordinates;
  switch (instruction.opcode) {
    case grid: return {.coordinates = instruction.axis == kNone ? none : one};
    case loop: return {0, 1, instruction.axis == kNone ? none : one};
    case end:
    case commit:
    case wait:
    case barrier:
    case constant:
    case scalar:
    case retire:
    case acquire:
    case publish:
    case await:
    case fence:
    case release:
    case accumulator: return {};
    case position:
    case test:
    case load: return {0, 1, point};
    case carry:
    case bound: return {1, 1, point};
    case map: return {operand_count(instruction.operation), operand_count(instruction.operation)};
    case store: return {1, 1, point, false, true};
    case leave:
    case identity: return {0, 0, point};
    case pad: return {1, 1, one};
    case accumulate: return {2, 3, none, false, true};
    case decay: return {3, 3};
    case multiply: return {3, 3, none, false, true, 3};
    case exchange: return {1, 1, none, false, true};
    case reduce:
    case total:
    case finish:
    case pick:
    case prefix:
    case current:
    case previous: return {1, 1};
    case choose:
    case update:
    case combine: return {2, 2};
    case write: return {1, 1, none, true, true};
    case read:
    case matrix: return {.has_cell = true};
    case fetch: return {0, 0, point, true, true, 1};
    case copy: return {0, 0, point, true, true};
  }
  fail(form, "the opcode is unknown");
}

/// Whether a thread can run it, or skip it, without regard to other threads and to memory.
bool is_solitary(Opcode opcode) {
  using enum Opcode;
  return opcode == loop || opcode == end || (opcode >= constant && opcode <= map) ||
         opcode == carry || opcode == current || opcode == update;
}

class StageForm {
 public:
  StageForm(const Kernel& kernel, const Stage& stage, const Profile& profile)
      : kernel_(kernel), nest_(kernel.nest), stage_(stage), profile_(profile) {}

  void run(ValueId& place) {
    place = kNone;
    check_variables();
    require(!stage_.instructions.empty() && stage_.instructions[0].opcode == Opcode::grid, coverage,
            "the stage does not start with a grid");
    definitions_.resize(stage_.instructions.size());
    for (place = 0; place < stage_.instructions.size(); ++place) check_instruction(place);
    place = kNone;
    require(loops_.empty(), form, "a loop has no end");
    require(std::ranges::none_of(definitions_, &Definition::awaits_accumulate), form,
            "an accumulator has no accumulate");
    require(std::ranges::none_of(definitions_, &Definition::awaits_update), form,
            "a carried value has no update");
    for (VariableId id = 0; id < stage_.variables.size(); ++id) {
      require(kind_of(id) != VariableKind::grid || opened_[id], form,
              "a grid variable has no grid");
    }
    check_resources();
  }

 private:
  struct Definition {
    ValueId loop = kNone;  ///< The innermost one around it.
    bool has_value = false;
    bool is_open = false;  ///< Of a loop.
    bool awaits_accumulate = false;
    bool awaits_update = false;
  };

  [[nodiscard]] VariableKind kind_of(VariableId id) const {
    require(id < stage_.variables.size(), form, "a variable is not declared");
    return stage_.variables[id].kind;
  }

  void check_variables() {
    require(stage_.variables.size() <= kMaxVariables, form, "the stage has too many variables");
    std::array<uint32_t, 6> bits{};
    for (VariableId id = 0; id < stage_.variables.size(); ++id) {
      const auto [kind, extent, bit] = stage_.variables[id];
      require(kind <= VariableKind::unrolled && extent >= 1, form, "a variable has no values");
      require(extent < index_limit(nest_), overflow, "a variable's extent is too large");
      if (kind == VariableKind::grid || kind == VariableKind::loop) continue;
      visible_.set(id);
      if (kind == VariableKind::unrolled) continue;
      uint32_t& seen = bits.at(static_cast<size_t>(kind));
      require(extent == 2 && bit >= 0 && bit < 16 && (seen >> bit & 1) == 0, form,
              "a lane, warp or cluster bit is not a bit, or is declared twice");
      seen |= 1U << bit;
    }
    for (const uint32_t seen : bits) {
      require((seen & (seen + 1)) == 0, form, "a lane, warp or cluster bit is missing");
    }
  }

  void check_resources() const {
    const int64_t cluster = geometry(stage_, VariableKind::cluster);
    const int64_t lanes = geometry(stage_, VariableKind::lane);
    require(lanes == profile_.lanes || (profile_.target == Target::cpu && lanes == kLeastCpuLanes),
            resources, "the lanes are not the device's");
    const int64_t producers = has_producer(stage_) ? 1 << kProducerWarpBits : 0;
    require(geometry(stage_, VariableKind::warp) + producers <= profile_.max_warps, resources,
            "a block has too many warps");
    require(cluster <= profile_.max_cluster, resources, "a cluster has too many blocks");
    require(times(blocks_, cluster) <= profile_.max_grid, resources,
            "a launch may have too many blocks");
    require(!stage_.ticketed || (profile_.blocks_progress && cluster == 1), progress,
            "tickets need single blocks that make progress");
    if (profile_.target == Target::webgpu) {
      require(iteration_count(nest_, stage_) <= static_cast<double>(profile_.max_iterations),
              resources, "a thread's loops may run for longer than the device allows");
      require(std::ranges::count(nest_.expressions, DType::float64, &Expression::dtype) == 0,
              resources, "the device has no float64");
    }
    require(stage_.resident_blocks >= 0, form, "the number of resident blocks is negative");
    int64_t bytes = 0;
    for (size_t slot = 0; slot < kernel_.regions.size(); ++slot) {
      const Region& region = kernel_.regions[slot];
      if (regions_[slot] && region.space != Space::scratch) {
        bytes = plus(bytes,
                     profile_.target == Target::webgpu ? word_bytes(region) : region_bytes(region));
      }
    }
    if (bytes > profile_.shared_bytes) {
      fail(resources, fmt::format("a block needs {} shared bytes and may have {}", bytes,
                                  profile_.shared_bytes));
    }
  }

  void check_instruction(ValueId id) {
    const Instruction& instruction = stage_.instructions[id];
    require(is_dtype(instruction.dtype) && instruction.operation <= kLastOperation &&
                instruction.order <= FoldOrder::tree,
            form, "the dtype, operation or order is unknown");
    const Signature signature = signature_of(instruction);
    definitions_[id] = {.loop = innermost_loop(),
                        .has_value = words::has_value(instruction.opcode)};
    check_operands(id, signature);
    for (const ValueId loop : loops_) {
      require(stage_.instructions[loop].operands[0] == kNone || is_solitary(instruction.opcode),
              coverage, "data may cut its loop short");
    }
    if (instruction.opcode == Opcode::grid || instruction.opcode == Opcode::loop) open(id);
    check_coordinates(instruction, signature);
    check_cell(instruction, signature);
    require(signature.has_variables || instruction.variables.empty(), form,
            "it has variables that it does not use");
    require(instruction.fragments.size() == signature.fragments, form,
            "it has the wrong number of fragments");
    for (const auto& [rows, columns] : instruction.fragments) {
      for (const VariableId row : rows) require_visible(row);
      for (const VariableId column : columns) require_visible(column);
    }
    VariableSet listed;
    for (const VariableId variable : instruction.variables) {
      require_visible(variable);
      require(!listed[variable], form, "a variable is listed twice");
      listed.set(variable);
    }
    check_particulars(id);
  }

  [[nodiscard]] ValueId innermost_loop() const { return loops_.empty() ? kNone : loops_.back(); }

  void require_visible(VariableId id) const {
    require(id < stage_.variables.size() && visible_[id], form, "a variable is out of scope");
  }

  void check_operands(ValueId id, const Signature& signature) const {
    const Instruction& instruction = stage_.instructions[id];
    for (int position = 0; position < 3; ++position) {
      const ValueId operand = instruction.operands.at(position);
      if (operand == kNone) {
        require(position >= signature.least_operands, form, "an operand is missing");
        continue;
      }
      require(position < signature.most_operands, form, "it has too many operands");
      require(operand < id && definitions_[operand].has_value, form,
              "an operand is not an earlier value");
      const ValueId loop = definitions_[operand].loop;
      require(loop == kNone || definitions_[loop].is_open, form, "an operand is out of scope");
      const bool wants_accumulator =
          position == 0 && (accumulates(instruction.opcode) || instruction.opcode == Opcode::total);
      require(stage_.instructions[operand].opcode != Opcode::matrix ||
                  instruction.opcode == Opcode::multiply,
              form, "only the tensor cores can use a matrix");
      require((stage_.instructions[operand].opcode == Opcode::accumulator) == wants_accumulator,
              form, "an accumulator is missing or misplaced");
      const bool wants_carry = position == 0 && (instruction.opcode == Opcode::current ||
                                                 instruction.opcode == Opcode::update);
      require((stage_.instructions[operand].opcode == Opcode::carry) == wants_carry, form,
              "a carried value is missing or misplaced");
    }
  }

  void open(ValueId id) {
    const Instruction& instruction = stage_.instructions[id];
    const bool is_grid = instruction.opcode == Opcode::grid;
    const VariableId variable = instruction.variable;
    require(kind_of(variable) == (is_grid ? VariableKind::grid : VariableKind::loop), form,
            "the variable is of the wrong kind");
    require(!opened_[variable], form, "the variable already has a scope");
    opened_.set(variable);
    visible_.set(variable);
    if (is_grid) {
      require(id == 0 || stage_.instructions[id - 1].opcode == Opcode::grid, form,
              "a grid comes after other instructions");
    } else {
      loops_.push_back(id);
      definitions_[id].is_open = true;
    }
  }

  void check_affine(const Affine& affine) const {
    require(affine.constant >= 0, form, "a coordinate has a negative constant");
    int64_t most = affine.constant;
    int64_t previous = -1;
    for (const auto [variable, coefficient] : affine.terms) {
      require_visible(variable);
      require(coefficient > 0 && variable > previous, form,
              "a coordinate's terms are not positive and sorted");
      previous = variable;
      most = plus(most, times(coefficient, stage_.variables[variable].extent - 1));
    }
    require(most < index_limit(nest_), overflow, "a coordinate may not fit the kernel's indices");
  }

  void check_coordinates(const Instruction& instruction, const Signature& signature) const {
    using enum Signature::Coordinates;
    const auto kind = signature.coordinates;
    const size_t count = kind == point ? nest_.axes.size() : (kind == one ? 1 : 0);
    require(instruction.coordinates.size() == count, form,
            "it has the wrong number of coordinates");
    for (const Affine& coordinate : instruction.coordinates) check_affine(coordinate);
    require(kind != one || instruction.axis < nest_.axes.size(), form, "it names no axis");
    const bool may_mask = kind == point && instruction.opcode != Opcode::identity &&
                          instruction.opcode != Opcode::leave &&
                          instruction.opcode != Opcode::carry;
    require(may_mask ? are_axes(nest_, instruction.mask) : instruction.mask == 0, form,
            "it has a mask that it cannot use");
  }

  void check_cell(const Instruction& instruction, const Signature& signature) {
    size_t count = 0;
    if (signature.has_cell) {
      require(instruction.slot < kernel_.regions.size(), form, "it names no region");
      const Region& region = kernel_.regions[instruction.slot];
      require(region.dtype == instruction.dtype, form, "its dtype is not the region's");
      require(region.space != Space::cluster || profile_.max_cluster > 1, resources,
              "the device has no clusters");
      require(!region.ring || profile_.target == Target::cuda, resources,
              "the device has no rings");
      regions_.set(instruction.slot);
      count = region.dimensions.size();
    }
    require(instruction.cell.size() == count, form, "its cell does not match a region");
    for (const Affine& coordinate : instruction.cell) check_affine(coordinate);
  }

  void check_particulars(ValueId id) {
    const Instruction& instruction = stage_.instructions[id];
    switch (instruction.opcode) {
      case Opcode::grid: check_grid(instruction, id == 0); break;
      case Opcode::loop:
        check_limit(instruction);
        require(instruction.operands[0] == kNone ||
                    stage_.instructions[instruction.operands[0]].dtype == DType::int64,
                form, "its number of steps is not an int64");
        require(instruction.count >= 0 && instruction.count <= kMaxLoopCopies, form,
                "the count is wrong");
        break;
      case Opcode::end:
        require(!loops_.empty(), form, "no loop is open");
        definitions_[loops_.back()].is_open = false;
        visible_.reset(stage_.instructions[loops_.back()].variable);
        loops_.pop_back();
        break;
      case Opcode::store:
        require(instruction.slot < nest_.outputs.size(), form, "it names no output");
        break;
      case Opcode::accumulator: definitions_[id].awaits_accumulate = true; break;
      case Opcode::carry:
        require(kind_of(instruction.variable) == VariableKind::loop &&
                    !opened_[instruction.variable] && !has_producer(stage_),
                form, "it names no later loop, or its stage has queues");
        definitions_[id].awaits_update = true;
        break;
      case Opcode::current: {
        const ValueId carry = instruction.operands[0];
        require(visible_[stage_.instructions[carry].variable] == definitions_[carry].awaits_update,
                value, "it comes before its loop, or after the step's update");
        break;
      }
      case Opcode::update: check_update(instruction.operands[0]); break;
      case Opcode::leave:
        require(innermost_loop() == id - 1 && stage_.instructions[id - 1].axis != kNone, form,
                "it does not directly follow a loop with a limit");
        break;
      case Opcode::map:
        require(!is_rough(instruction.operation) || profile_.target != Target::cpu, resources,
                "the device has no such approximation");
        break;
      case Opcode::multiply:
        require(profile_.tensor_cores, resources, "the device has no tensor cores");
        require(is_in_table(stage_, instruction), layout,
                "its fragments are not those of any instruction");
        [[fallthrough]];
      case Opcode::decay:
      case Opcode::accumulate: check_accumulate(instruction); break;
      case Opcode::exchange:
        require(kind_of(instruction.variable) == VariableKind::lane &&
                    profile_.target == Target::cuda && instruction.variables.size() == 1 &&
                    stage_.variables[instruction.variables[0]] == Variable{},
                form, "it needs a GPU's lane bit and a register bit");
        break;
      case Opcode::fetch:
      case Opcode::matrix:
      case Opcode::acquire:
      case Opcode::publish:
      case Opcode::await:
      case Opcode::release:
        require(instruction.slot < kernel_.regions.size() &&
                    kernel_.regions[instruction.slot].depth > 0,
                form, "its region is not a queue");
        regions_.set(instruction.slot);
        [[fallthrough]];
      case Opcode::retire:
      case Opcode::fence:
        require(profile_.warpgroups, resources, "the device has no queues");
        break;
      case Opcode::total: {
        const Definition& accumulator = definitions_[instruction.operands[0]];
        require(!accumulator.awaits_accumulate && accumulator.loop == innermost_loop(), form,
                "the accumulator's loops have not ended");
        break;
      }
      case Opcode::reduce:
      case Opcode::pick: check_across(instruction); break;
      case Opcode::choose:
        require_visible(instruction.variable);
        require(stage_.variables[instruction.variable].extent == 2, form, "it needs a bit");
        break;
      case Opcode::prefix: require_visible(instruction.variable); break;
      case Opcode::previous:
        require(stage_.instructions[instruction.operands[0]].opcode == Opcode::prefix, form,
                "its operand is not a prefix");
        break;
      case Opcode::copy:
        require(profile_.async_copy, resources, "the device has no asynchronous copies");
        require(
            kernel_.regions[instruction.slot].ring || kernel_.regions[instruction.slot].depth > 0,
            form, "its region is neither a ring nor a queue");
        break;
      case Opcode::commit:
      case Opcode::wait:
        require(profile_.async_copy, resources, "the device has no asynchronous copies");
        require(instruction.count >= 0 && instruction.count < 64, form, "the count is wrong");
        break;
      case Opcode::barrier:
        require(instruction.count == 0 || instruction.count == 1, form, "the count is wrong");
        require(instruction.count == 0 || profile_.max_cluster > 1, resources,
                "the device has no clusters");
        break;
      default: break;
    }
  }

  void check_limit(const Instruction& instruction) const {
    if (instruction.axis == kNone) return;
    const Affine& limit = instruction.coordinates[0];
    require(coefficient_of(limit, instruction.variable) > 0, form,
            "a limit does not mention its own variable");
    for (const AffineTerm& term : limit.terms) {
      const VariableKind kind = kind_of(term.variable);
      require(kind != VariableKind::lane && kind != VariableKind::unrolled, form,
              "a limit mentions a lane or a register");
    }
  }

  void check_grid(const Instruction& grid, bool is_outermost) {
    check_limit(grid);
    int64_t count = stage_.variables[grid.variable].extent;
    bool stops_in_time = false;
    if (grid.axis != kNone) {
      const Affine& limit = grid.coordinates[0];
      const Parameter extent = range_of(nest_, nest_.axes[grid.axis].extent);
      require(limit.terms.size() == 1, form, "a grid's limit mentions another variable");
      require(limit.constant < extent.least, coverage, "a grid may be empty");
      const int64_t step = limit.terms[0].coefficient;
      require(plus(extent.most, step) < kWideIndices, overflow, "a grid's step is too large");
      const int64_t passing = ceiling_of(extent.most - limit.constant, step);
      stops_in_time = passing <= count;
      count = std::min(count, passing);
    }
    require(!is_outermost || stops_in_time, coverage,
            "the outermost grid has no limit that stops the blocks of a larger launch");
    blocks_ = times(blocks_, count);
  }

  void check_accumulate(const Instruction& instruction) {
    Definition& accumulator = definitions_[instruction.operands[0]];
    require(accumulator.awaits_accumulate, form, "the accumulator already has an accumulate");
    accumulator.awaits_accumulate = false;
    for (const VariableId variable : instruction.variables) {
      require(kind_of(variable) == VariableKind::unrolled, form, "it runs over registers only");
    }
    if (stage_.instructions[instruction.operands[0]].order == FoldOrder::tree) {
      require(!loops_.empty() && definitions_[loops_.back()].loop == accumulator.loop &&
                  instruction.variables.empty() && instruction.operands[2] == kNone,
              form, "a tree folds one operand over exactly one loop");
    }
  }

  void check_update(ValueId carry) {
    Definition& carried = definitions_[carry];
    require(carried.awaits_update, form, "the carried value already has an update");
    carried.awaits_update = false;
    require(
        !loops_.empty() &&
            stage_.instructions[loops_.back()].variable == stage_.instructions[carry].variable &&
            definitions_[loops_.back()].loop == carried.loop,
        form, "it is not directly in the loop that follows its carried value");
  }

  /// For the instructions that combine or move values across one variable.
  void check_across(const Instruction& instruction) const {
    const VariableKind kind = kind_of(instruction.variable);
    require(kind == VariableKind::unrolled || kind == VariableKind::lane, form,
            "its variable is neither a register nor a lane bit");
    const int64_t extent = stage_.variables[instruction.variable].extent;
    require(instruction.opcode != Opcode::pick ||
                (instruction.count >= 0 && instruction.count < extent),
            bounds, "it picks a value that its variable does not take");
  }

  const Kernel& kernel_;
  const Nest& nest_;
  const Stage& stage_;
  const Profile& profile_;
  std::vector<Definition> definitions_;
  std::vector<ValueId> loops_;
  VariableSet visible_;
  VariableSet opened_;
  std::bitset<kMaxRegions> regions_;
  int64_t blocks_ = 1;
};

}  // namespace

void check_declarations(const Kernel& kernel) {
  // Emitters put the name into the text of their code.
  const auto is_plain = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || letter == '_';
  };
  require(!kernel.name.empty() && std::ranges::all_of(kernel.name, is_plain), form,
          "the name is not made of lower-case letters and underscores");
  require(kernel.regions.size() <= kMaxRegions, form, "there are too many regions");
  for (const Region& region : kernel.regions) check_region(kernel.nest, region);
}

void check_stage_form(const Kernel& kernel, const Stage& stage, const Profile& profile,
                      ValueId& place) {
  StageForm(kernel, stage, profile).run(place);
}

}  // namespace samebits::checker
