#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interp/finding.h"
#include "interp/site.h"
#include "interp/steps.h"

namespace samebits::interp {
namespace {

const Expression& expression_of(const Machine& machine, ValueId id) {
  return machine.launch.kernel.nest.expressions[machine.instruction(id).expression];
}

VariableSet block_threads(const Machine& machine) {
  return machine.variables_of(VariableKind::warp) | machine.variables_of(VariableKind::lane);
}

/// For an instruction whose value comes from its expression's formula or guard.
Value& define_indexed(Machine& machine, ValueId id) {
  const Instruction& instruction = machine.instruction(id);
  VariableSet layout = machine.mentioned(instruction.coordinates) | machine.divergent(id);
  if (instruction.operands[0] != kNone) layout |= machine.values[instruction.operands[0]].layout;
  return machine.define(id, layout);
}

/// Every thread, and the registers that the place mentions, less the leaders.
VariableSet writers(const Machine& machine, ValueId id) {
  const Instruction& instruction = machine.instruction(id);
  VariableSet layout = block_threads(machine) | machine.variables_of(VariableKind::cluster) |
                       machine.mentioned(instruction.coordinates) |
                       machine.mentioned(instruction.cell);
  VariableSet leaders;
  for (const VariableId leader : instruction.variables) leaders.set(leader);
  if (instruction.operands[0] != kNone) {
    require((machine.values[instruction.operands[0]].layout & ~(layout | leaders)).none(),
            "each register of the operand has a place of its own");
  }
  return layout & ~leaders;
}

/// Leaders that a layout could hold are left out of it; this is for the grid and loop variables.
bool leads(const Machine& machine, const Instruction& instruction) {
  return std::ranges::all_of(instruction.variables,
                             [&](VariableId leader) { return machine.digits[leader] == 0; });
}

void require_within(const Site& site, int64_t count, std::string_view buffer, uint32_t slot) {
  for (size_t i = 0; i < site.count(); ++i) {
    const int64_t offset = site.formula_values[i];
    if (site.active[i] != 0 && (offset < 0 || offset >= count)) {
      throw Finding("bounds", fmt::format("{} {} has {} elements, and no element {}", buffer, slot,
                                          count, offset));
    }
  }
  site.require_vectors(site.formula_values, site.active);
}

/// What a `load` or a `copy` reads.
void load_elements(const Machine& machine, const Expression& load, Site& site, std::byte* result) {
  const std::span<const std::byte> input = machine.launch.simulation.buffers[load.slot];
  const size_t size = size_of(load.dtype);
  site.evaluate();
  require_within(site, static_cast<int64_t>(input.size() / size), "input", load.slot);
  if (std::ranges::find(site.active, 0) == site.active.end()) {
    copy_indexed(result, size, input.data(), site.formula_values.data(), site.count());
    return;
  }
  for (int64_t i = 0; i < std::ssize(site.active); ++i) {
    write_element(
        result, size, i,
        site.active[i] != 0 ? read_element(input.data(), size, site.formula_values[i]) : 0);
  }
}

Step position(Machine& machine, ValueId id) {
  Value& result = define_indexed(machine, id);
  return
      [&result, size = size_of(machine.instruction(id).dtype),
       site = Site(machine, id, result.layout, &expression_of(machine, id).formula, {})]() mutable {
        site.evaluate();
        for (int64_t i = 0; i < std::ssize(site.formula_values); ++i) {
          write_element(result.elements.data(), size, i, site.formula_values[i]);
        }
      };
}

Step test(Machine& machine, ValueId id) {
  Value& result = define_indexed(machine, id);
  return [&result, site = Site(machine, id, result.layout, nullptr,
                               expression_of(machine, id).guard)]() mutable {
    site.evaluate();
    std::ranges::copy(std::as_bytes(std::span(site.guarded)), result.elements.begin());
  };
}

Step bound(Machine& machine, ValueId id) {
  const Expression& expression = expression_of(machine, id);
  Value& result = define_indexed(machine, id);
  return [&machine, &result, extent = machine.launch.value(expression.value),
          source = machine.operand(id, 0, result.layout),
          site = Site(machine, id, result.layout, nullptr, expression.guard)]() mutable {
    site.evaluate();
    const std::byte* const indices = machine.fetch(source);
    for (int64_t i = 0; i < std::ssize(site.active); ++i) {
      const auto index = static_cast<int64_t>(read_element(indices, sizeof(int64_t), i));
      const bool inside = index >= 0 && index < extent;
      write_element(result.elements.data(), sizeof(int64_t), i, inside ? index : 0);
      if (!inside && site.active[i] != 0) machine.launch.fault = true;
    }
  };
}

Step load(Machine& machine, ValueId id) {
  const Expression& expression = expression_of(machine, id);
  Value& result = define_indexed(machine, id);
  return
      [&machine, &result, &expression,
       site = Site(machine, id, result.layout, &expression.formula, expression.guard)]() mutable {
        load_elements(machine, expression, site, result.elements.data());
      };
}

Step store(Machine& machine, ValueId id) {
  const Instruction& store = machine.instruction(id);
  LaunchState& launch = machine.launch;
  const Nest& nest = launch.kernel.nest;
  const VariableSet layout = writers(machine, id);
  return [&machine, &store, &written = launch.written[store.slot],
          output = launch.simulation.buffers[nest.input_count + store.slot],
          source = machine.operand(id, 0, layout),
          site = Site(machine, id, layout, &nest.outputs[store.slot].offset, {})]() mutable {
    if (!leads(machine, store)) return;
    site.evaluate();
    require_within(site, std::ssize(written), "output", store.slot);
    const std::byte* const elements = machine.fetch(source);
    for (int64_t i = 0; i < std::ssize(site.active); ++i) {
      if (site.active[i] == 0) continue;
      const int64_t offset = site.formula_values[i];
      if (std::exchange(written[offset], 1) != 0) {
        throw Finding("coverage",
                      fmt::format("element {} of output {} is written twice", offset, store.slot));
      }
      write_element(output.data(), source.size, offset, read_element(elements, source.size, i));
    }
  };
}

void write_cells(const Machine& machine, const Instruction& instruction, const Site& site,
                 const Flags& flags, const std::byte* elements) {
  const size_t size = size_of(instruction.dtype);
  const Region& region = machine.launch.kernel.regions[instruction.slot];
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] == 0) continue;
    machine.launch.regions.write(instruction.slot, site.cells[i], site.thread(i),
                                 read_element(elements, size, i),
                                 instruction.opcode == Opcode::copy && region.depth == 0);
    if (region.depth > 0) machine.launch.queues.fill(instruction, site.thread(i));
  }
}

Step write(Machine& machine, ValueId id) {
  const VariableSet layout = writers(machine, id);
  return [&machine, &write = machine.instruction(id), source = machine.operand(id, 0, layout),
          site = Site(machine, id, layout, nullptr, {})]() mutable {
    if (!leads(machine, write)) return;
    site.evaluate();
    write_cells(machine, write, site, site.masked, machine.fetch(source));
  };
}

Step copy(Machine& machine, ValueId id) {
  const Expression& expression = expression_of(machine, id);
  const VariableSet layout = writers(machine, id);
  return [&machine, &expression, &copy = machine.instruction(id),
          elements = std::vector<std::byte>(machine.count_of(layout) * size_of(expression.dtype)),
          site = Site(machine, id, layout, &expression.formula, expression.guard)]() mutable {
    if (!leads(machine, copy)) return;
    load_elements(machine, expression, site, elements.data());
    site.require_vectors(site.cells, site.running);
    write_cells(machine, copy, site, site.running, elements.data());
  };
}

Step read(Machine& machine, ValueId id) {
  const Instruction& read = machine.instruction(id);
  // Each block of a cluster has its own copy, whether or not the cell says so.
  Value& result =
      machine.define(id, machine.mentioned(read.cell) | machine.mentioned(read.coordinates) |
                             machine.divergent(id) | machine.variables_of(VariableKind::cluster));
  const bool others = machine.launch.profile.target != Target::cpu &&
                      (block_threads(machine) & ~result.layout).any();
  return [&regions = machine.launch.regions, &queues = machine.launch.queues, &result, &read,
          others, site = Site(machine, id, result.layout, nullptr, {})]() mutable {
    queues.read(read.slot);
    site.evaluate();
    const size_t size = size_of(read.dtype);
    for (int64_t i = 0; i < std::ssize(site.masked); ++i) {
      const Bits bits =
          site.masked[i] != 0 ? regions.read(read.slot, site.cells[i], site.thread(i), others) : 0;
      write_element(result.elements.data(), size, i, read.dtype == DType::bool_ ? bits & 1 : bits);
    }
  };
}

/// Each warp of each block of the cluster.
Site warps_at(Machine& machine, ValueId id) {
  return {machine,
          id,
          machine.variables_of(VariableKind::cluster) | machine.variables_of(VariableKind::warp),
          nullptr,
          {}};
}

Step commit_or_wait(Machine& machine, ValueId id) {
  return [&regions = machine.launch.regions, &instruction = machine.instruction(id),
          site = warps_at(machine, id)]() mutable {
    site.evaluate();
    for (size_t i = 0; i < site.count(); ++i) {
      if (site.running[i] == 0) continue;
      if (instruction.opcode == Opcode::commit) {
        regions.commit(site.thread(i));
      } else {
        regions.wait(site.thread(i), instruction.count);
      }
    }
  };
}

Step barrier(Machine& machine, ValueId id) {
  const bool for_cluster = machine.instruction(id).count == 1;
  const int64_t groups = for_cluster ? 1 : geometry(machine.stage, VariableKind::cluster);
  return [&regions = machine.launch.regions, for_cluster, groups, site = warps_at(machine, id),
          arrived = std::vector<int64_t>()]() mutable {
    site.evaluate();
    arrived.assign(groups, 0);
    for (size_t i = 0; i < site.count(); ++i) {
      arrived[for_cluster ? 0 : site.thread(i).rank] += site.running[i];
    }
    const int64_t warps = std::ssize(site.running) / groups;
    for (int32_t group = 0; group < groups; ++group) {
      if (arrived[group] == 0) continue;
      if (arrived[group] != warps) {
        throw Finding("divergence",
                      fmt::format("{} of {} warps reach a barrier", arrived[group], warps));
      }
      if (for_cluster) {
        regions.cluster_barrier();
      } else {
        regions.block_barrier(group);
      }
    }
  };
}

/// In lockstep, passing a slot between the roles orders as a barrier does.
Step token(Machine& machine, ValueId id) {
  return [&launch = machine.launch, &instruction = machine.instruction(id),
          site = warps_at(machine, id)]() mutable {
    site.evaluate();
    if (std::ranges::count(site.running, 0) != 0) {
      throw Finding("divergence", "only some warps pass a slot on");
    }
    launch.queues.pass(instruction);
    launch.regions.cluster_barrier();
  };
}

/// Its value is whether the loop goes on.
Step leave(Machine& machine, ValueId id) {
  require(machine.mentioned(machine.instruction(id).coordinates).none(), "a block leaves as one");
  return test(machine, id);
}

}  // namespace

Step prepare_access(Machine& machine, ValueId id) {
  switch (machine.instruction(id).opcode) {
    case Opcode::position: return position(machine, id);
    case Opcode::test: return test(machine, id);
    case Opcode::bound: return bound(machine, id);
    case Opcode::load: return load(machine, id);
    case Opcode::store: return store(machine, id);
    case Opcode::write: return write(machine, id);
    case Opcode::leave: return leave(machine, id);
    case Opcode::acquire:
    case Opcode::publish:
    case Opcode::await:
    case Opcode::fence:
    case Opcode::retire:
    case Opcode::release: return token(machine, id);
    case Opcode::matrix:
    case Opcode::read: return read(machine, id);
    case Opcode::fetch:
    case Opcode::copy: return copy(machine, id);
    case Opcode::commit:
    case Opcode::wait: return commit_or_wait(machine, id);
    case Opcode::barrier: return barrier(machine, id);
    default: return {};
  }
}

}  // namespace samebits::interp
