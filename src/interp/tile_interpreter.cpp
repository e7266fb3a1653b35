#include "interp/tile_interpreter.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <new>
#include <utility>

#include "interp/finding.h"
#include "interp/primitives.h"
#include "interp/steps.h"
#include "tile/text.h"

namespace samebits {
namespace {

using namespace interp;

constexpr int64_t kSurplusBlocks = 3;

/// Where the interpreter is, for messages.
struct Place {
  const Stage* stage = nullptr;
  int64_t block = -1;
  ValueId instruction = kNone;
};

class StageRunner {
 public:
  StageRunner(LaunchState& launch, const Stage& stage, Place& place)
      : machine_(launch, stage,
                 validate_stage(launch.kernel, stage, launch.profile, place.instruction)),
        values_(machine_),
        place_(place) {
    for (ValueId id = 0; id < stage.instructions.size(); ++id) {
      place.instruction = id;
      prepare(id);
    }
  }

  void run() {
    LaunchState& launch = machine_.launch;
    const Stage& stage = machine_.stage;
    int64_t blocks = 1;
    for (ValueId id = 0; id < machine_.structure.grid_count; ++id) {
      place_.instruction = id;
      counts_.push_back(grid_count(launch.kernel.nest, stage, stage.instructions[id],
                                   launch.simulation.arguments));
      if (counts_.back() == 0) return;
      require(counts_.back() <= launch.profile.max_grid / blocks, "the grid fits the profile");
      blocks *= counts_.back();
    }
    launch.queues.start_stage(geometry(stage, VariableKind::cluster));
    launch.regions.start_stage(geometry(stage, VariableKind::cluster),
                               geometry(stage, VariableKind::warp));
    for (place_.block = 0; place_.block < blocks + kSurplusBlocks; ++place_.block) {
      if (enter_block(place_.block)) run_block();
    }
  }

 private:
  void prepare(ValueId id) {
    const Instruction& instruction = machine_.instruction(id);
    const Opcode opcode = instruction.opcode;
    const bool is_scope = opcode == Opcode::grid || opcode == Opcode::loop || opcode == Opcode::end;
    // The first warp of the first block stays in a loop longest, so its limit ends the loop.
    limits_.push_back(is_scope && opcode != Opcode::end && instruction.axis != kNone
                          ? Limit{machine_.ramp(instruction.coordinates[0], {}),
                                  machine_.launch.extent(instruction.axis)}
                          : Limit{.extent = 1});
    Step step = prepare_access(machine_, id);
    steps_.push_back(step || is_scope ? std::move(step) : values_.prepare(id));
  }

  [[nodiscard]] bool passes_limit(ValueId id) const {
    const int64_t coordinate = limits_[id].coordinate.base(machine_.digits);
    machine_.require_fits(coordinate);
    return coordinate < limits_[id].extent;
  }

  /// Sets the grid variables, and tells whether the block gets past the outermost limit.
  bool enter_block(int64_t number) {
    place_.instruction = 0;
    for (size_t id = counts_.size(); id-- > 1;) {
      machine_.digits[machine_.instruction(id).variable] = number % counts_[id];
      number /= counts_[id];
    }
    // The same test as the limit's, but by division, since a surplus block may be far past it.
    const Affine& limit = machine_.instruction(0).coordinates[0];
    const int64_t room = limits_[0].extent - limit.constant;
    if (room <= 0 || number > (room - 1) / limit.terms[0].coefficient) return false;
    if (number >= counts_[0]) {
      throw Finding("coverage", "the limit does not stop the blocks of a larger launch");
    }
    machine_.digits[machine_.instruction(0).variable] = number;
    return true;
  }

  /// Whether the loop has no operand, or some element of it asks for this step.
  [[nodiscard]] bool is_wanted(ValueId loop, int64_t step) const {
    const ValueId steps = machine_.instruction(loop).operands[0];
    if (steps == kNone) return true;
    const Value& counts = machine_.values[steps];
    for (int64_t i = 0; std::cmp_less(i, counts.count); ++i) {
      if (step < static_cast<int64_t>(read_element(counts.elements.data(), sizeof(int64_t), i)))
        return true;
    }
    return false;
  }

  /// Enters or repeats a loop, and returns the instruction after which to go on.
  ValueId iterate(ValueId loop, bool entering) {
    const VariableId variable = machine_.instruction(loop).variable;
    int64_t& digit = machine_.digits[variable];
    digit = entering ? 0 : digit + 1;
    const bool runs = digit < machine_.stage.variables[variable].extent && passes_limit(loop) &&
                      is_wanted(loop, digit);
    return runs ? loop : machine_.structure.partner[loop];
  }

  void run_block() {
    machine_.launch.regions.start_cluster();
    for (ValueId& id = place_.instruction; id < steps_.size(); ++id) {
      const Opcode opcode = machine_.instruction(id).opcode;
      if (opcode == Opcode::loop) {
        id = iterate(id, true);
      } else if (opcode == Opcode::end) {
        id = iterate(machine_.structure.partner[id], false);
      } else if (steps_[id]) {
        steps_[id]();
        if (opcode == Opcode::leave && machine_.values[id].elements[0] == std::byte{0}) {
          id = machine_.structure.partner[id - 1];
        }
      }
    }
    machine_.launch.queues.require_idle();
  }

  Machine machine_;
  ValueSteps values_;
  Place& place_;
  std::vector<Step> steps_;
  std::vector<Limit> limits_;
  std::vector<int64_t> counts_;
};

/// One clear flag for each element of each output, which must fit its buffer.
void size_outputs(LaunchState& launch) {
  const Nest& nest = launch.kernel.nest;
  for (size_t slot = 0; slot < nest.outputs.size(); ++slot) {
    const Output& output = nest.outputs[slot];
    const size_t room = launch.simulation.buffers[nest.input_count + slot].size() /
                        size_of(nest.expressions[output.expression].dtype);
    size_t count = 1;
    for (AxisId axis = 0; axis < nest.axes.size(); ++axis) {
      if ((output.axes & axis_bit(axis)) == 0) continue;
      const auto extent = static_cast<size_t>(launch.extent(axis));
      count = extent != 0 && count > room / extent ? room + 1 : count * extent;
    }
    if (count > room) {
      throw Finding("bounds", fmt::format("output {} has room for only {} elements", slot, room));
    }
    launch.written.emplace_back(count);
  }
}

void require_complete(const LaunchState& launch) {
  for (size_t slot = 0; slot < launch.written.size(); ++slot) {
    const std::vector<uint8_t>& written = launch.written[slot];
    if (const auto gap = std::ranges::find(written, 0); gap != written.end()) {
      throw Finding("coverage", fmt::format("element {} of output {} is never written",
                                            gap - written.begin(), slot));
    }
  }
}

void validate_launch(const LaunchState& launch) {
  const Nest& nest = launch.kernel.nest;
  const Simulation& simulation = launch.simulation;
  validate_declarations(launch.kernel, launch.profile);
  require(simulation.buffers.size() == nest.input_count + nest.outputs.size() &&
              simulation.arguments.size() == nest.parameters.size() &&
              simulation.scalars.size() == nest.scalar_count,
          "the launch has the Nest's buffers, arguments and scalars");
  for (AxisId axis = 0; axis < nest.axes.size(); ++axis) {
    require(launch.extent(axis) >= 0 && launch.extent(axis) <= int64_t{1} << 62,
            "an extent is from 0 to 2^62");
  }
}

std::string place_text(const Kernel& kernel, const Place& place) {
  std::string text = "kernel " + kernel.name;
  if (place.stage == nullptr) return text;
  text += fmt::format(", stage {}", place.stage - kernel.stages.data());
  if (place.block >= 0) text += fmt::format(", block {}", place.block);
  if (place.instruction != kNone) text += ", " + to_text(*place.stage, place.instruction);
  return text;
}

}  // namespace

bool simulate(const Kernel& kernel, const Profile& profile, const Simulation& simulation) {
  const DefaultFloatEnvironment environment;
  LaunchState launch{kernel, profile, simulation, Regions(kernel.regions), Queues(kernel.regions)};
  Place place;
  try {
    validate_launch(launch);
    size_outputs(launch);
    for (const Stage& stage : kernel.stages) {
      place = {&stage};
      StageRunner(launch, stage, place).run();
    }
    place = {};
    require_complete(launch);
  } catch (const Finding& finding) {
    throw Error(ErrorKind::internal,
                fmt::format("{}, in {}.", finding.what(), place_text(kernel, place)),
                "report this as a bug in samebits, with the program that caused it.");
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::memory, "the Tile interpreter ran out of host memory.",
                "use smaller arrays.");
  }
  return launch.fault;
}

}  // namespace samebits
