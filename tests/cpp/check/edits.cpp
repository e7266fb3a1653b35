#include "check/edits.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "tile/tensor_cores.h"

namespace samebits::edits {
namespace {

template <typename List>
auto& any_of(List& list, std::mt19937& random) {
  return list[random() % list.size()];
}

std::pair<Stage*, ValueId> locate(Kernel& kernel, Opcode opcode, int occurrence) {
  for (Stage& stage : kernel.stages) {
    for (ValueId id = 0; id < stage.instructions.size(); ++id) {
      if (stage.instructions[id].opcode == opcode && occurrence-- == 0) return {&stage, id};
    }
  }
  internal_error("the kernel has no such instruction");
}

void erase(Stage& stage, ValueId id) {
  const ValueId replacement = stage.instructions[id].operands[0];
  stage.instructions.erase(stage.instructions.begin() + id);
  for (Instruction& instruction : stage.instructions) {
    for (ValueId& operand : instruction.operands) {
      if (operand != kNone && operand >= id) operand = operand == id ? replacement : operand - 1;
    }
  }
}

int64_t nudged(int64_t number, std::mt19937& random) {
  const std::array<int64_t, 4> near = {number + 1, number - 1, number * 2, number / 2};
  return any_of(near, random);
}

std::vector<Affine*> affines_of(Instruction& instruction) {
  std::vector<Affine*> affines;
  affines.reserve(instruction.coordinates.size());
  for (Affine& affine : instruction.coordinates) affines.push_back(&affine);
  for (Affine& affine : instruction.cell) affines.push_back(&affine);
  return affines;
}

/// The variables of all the fragments' rows and columns.
std::vector<VariableId*> sides_of(Instruction& instruction) {
  std::vector<VariableId*> sides;
  for (Fragment& fragment : instruction.fragments) {
    for (VariableId& row : fragment.rows) sides.push_back(&row);
    for (VariableId& column : fragment.columns) sides.push_back(&column);
  }
  return sides;
}

void mutate_affine(Affine& affine, VariableId variable, std::mt19937& random) {
  const unsigned kind = affine.terms.empty() ? random() % 2 : random() % 6;
  if (kind == 0) affine.constant = nudged(affine.constant, random);
  if (kind == 1) affine.terms.push_back({variable, int64_t{1} << (random() % 8)});
  if (kind == 2) affine.terms.erase(affine.terms.begin() + (random() % affine.terms.size()));
  if (kind == 3) any_of(affine.terms, random).variable = variable;
  if (kind == 4) {
    AffineTerm& term = any_of(affine.terms, random);
    term.coefficient = nudged(term.coefficient, random);
  }
  if (kind == 5) {
    AffineTerm& term = any_of(affine.terms, random);
    std::swap(term.coefficient, any_of(affine.terms, random).coefficient);
  }
  std::ranges::sort(affine.terms, {}, &AffineTerm::variable);
}

/// Exchanges two variables from instruction `first` on, in the fields that `fields` has bits for.
/// Such mutants agree with themselves, so they get past the local checks.
void exchange(Stage& stage, VariableId a, VariableId b, ValueId first, unsigned fields) {
  const auto swap = [&](VariableId& id) { id = id == a ? b : (id == b ? a : id); };
  const auto swap_in = [&](std::vector<Affine>& affines) {
    for (Affine& affine : affines) {
      for (AffineTerm& term : affine.terms) swap(term.variable);
      std::ranges::sort(affine.terms, {}, &AffineTerm::variable);
    }
  };
  for (Instruction& instruction : std::span(stage.instructions).subspan(first)) {
    if (fields & 1) swap_in(instruction.coordinates);
    if (fields & 2) swap_in(instruction.cell);
    if (fields & 4) swap(instruction.variable);
    if (fields & 8) std::ranges::for_each(instruction.variables, swap);
    if (fields & 16) {
      for (VariableId* side : sides_of(instruction)) swap(*side);
    }
  }
}

/// Changes a variable's weight in every point and limit.
void reweigh(Stage& stage, VariableId variable, bool up) {
  for (Instruction& instruction : stage.instructions) {
    for (Affine& affine : instruction.coordinates) {
      for (AffineTerm& term : affine.terms) {
        if (term.variable != variable) continue;
        term.coefficient = up ? term.coefficient * 2 : (term.coefficient + 1) / 2;
      }
    }
  }
}

/// Another opcode that has the same fields, if there is one.
Opcode relative_of(Opcode opcode, std::mt19937& random) {
  using enum Opcode;
  const std::vector<std::vector<Opcode>> families = {{read, matrix},
                                                     {accumulate, decay},
                                                     {identity, leave},
                                                     {acquire, publish, await, release},
                                                     {commit, wait, barrier, retire, fence}};
  for (const std::vector<Opcode>& family : families) {
    if (std::ranges::count(family, opcode) != 0) return any_of(family, random);
  }
  return opcode;
}

void mutate_fragments(Instruction& instruction, VariableId variable, std::mt19937& random) {
  const std::vector<VariableId*> sides = sides_of(instruction);
  if (sides.empty()) return;
  Fragment& fragment = any_of(instruction.fragments, random);
  VariableId& side = *any_of(sides, random);
  switch (random() % 6) {
    case 0: std::swap(fragment.rows, fragment.columns); break;
    case 1: std::swap(fragment, any_of(instruction.fragments, random)); break;
    case 2: side = variable; break;
    case 3:
      fragment.columns.resize(nudged(std::ssize(fragment.columns) + 1, random) / 2, variable);
      break;
    default: std::swap(side, *any_of(sides, random));
  }
}

void mutate_region(Region& region, std::mt19937& random) {
  switch (random() % (region.dimensions.empty() ? 3 : 9)) {
    case 0: region.space = static_cast<Space>(random() % 3); break;
    case 1: region.depth = static_cast<int>(nudged(region.depth, random)); break;
    case 2: region.swizzle ^= kSwizzleBytes; break;
    default: {
      Dimension& dimension = any_of(region.dimensions, random);
      int64_t& number = random() % 2 == 0 ? dimension.extent : dimension.stride;
      number = nudged(number, random);
    }
  }
}

/// Queues, tensor cores and carried values take few of a kernel's instructions, so they get a share
/// of their own.
ValueId choose_instruction(const Stage& stage, std::mt19937& random) {
  std::vector<ValueId> few;
  for (ValueId id = 0; id < stage.instructions.size(); ++id) {
    const Opcode opcode = stage.instructions[id].opcode;
    if (opcode >= Opcode::acquire || opcode == Opcode::leave || opcode == Opcode::exchange ||
        (opcode >= Opcode::decay && opcode <= Opcode::retire) ||
        (opcode >= Opcode::carry && opcode <= Opcode::update)) {
      few.push_back(id);
    }
  }
  return few.empty() || random() % 2 == 0 ? random() % stage.instructions.size()
                                          : any_of(few, random);
}

void mutate_instruction(const Kernel& kernel, Instruction& instruction, ValueId id,
                        VariableId variable, std::mt19937& random) {
  const std::vector<Affine*> affines = affines_of(instruction);
  std::vector<VariableId>& listed = instruction.variables;
  if (!instruction.fragments.empty() && random() % 2 == 0) {
    mutate_fragments(instruction, variable, random);
    return;
  }
  switch (random() % (affines.empty() ? 14 : 26)) {
    case 0: instruction.operands.at(random() % 3) = id - 1 - (random() % 4); break;
    case 1:
      std::swap(instruction.operands[random() % 2], instruction.operands[1 + (random() % 2)]);
      break;
    case 2: instruction.operation = static_cast<Operation>(random() % 6); break;
    case 3:
      instruction.order = static_cast<FoldOrder>(instruction.order == FoldOrder::chain);
      break;
    case 4: instruction.expression = random() % kernel.nest.expressions.size(); break;
    case 5: instruction.variable = variable; break;
    case 6: instruction.count = nudged(instruction.count, random); break;
    case 7: instruction.mask ^= axis_bit(random() % kernel.nest.axes.size()); break;
    case 8: instruction.slot = random() % 3; break;
    case 9: instruction.axis = random() % kernel.nest.axes.size(); break;
    case 10: listed.push_back(variable); break;
    case 11:
      std::ranges::shuffle(listed, random);
      if (!listed.empty() && random() % 2 == 0) listed.pop_back();
      break;
    case 12: instruction.opcode = relative_of(instruction.opcode, random); break;
    case 13: instruction.swizzle ^= kSwizzleBytes; break;
    case 14:
      instruction.axis = kNone;
      instruction.coordinates.clear();
      break;
    case 15: instruction.mask = 0; break;
    default: mutate_affine(*any_of(affines, random), variable, random);
  }
}

/// Calls `visit` on each of the numbers in a Nest.
template <typename Visit>
void for_each_number(Nest& nest, const Visit& visit) {
  for_each_size(nest, [&](Size& size, SizeUse) { visit(size.value), visit(size.parameter); });
  for (Parameter& each : nest.parameters) visit(each.least), visit(each.most), visit(each.divisor);
  for (Expression& each : nest.expressions) {
    visit(each.kind), visit(each.dtype), visit(each.operation), visit(each.axis), visit(each.slot);
    visit(each.tier), visit(each.exclusive);
    for (ExpressionId& operand : each.operands) visit(operand);
    for (FormulaTerm& term : each.formula.terms) visit(term.kind), visit(term.id);
  }
  for (Output& output : nest.outputs) visit(output.expression), visit(output.axes);
}

template <typename Visit>
void for_each_number(Kernel& kernel, const Visit& visit) {
  for_each_number(kernel.nest, visit);
  for (Region& region : kernel.regions) {
    visit(region.space), visit(region.dtype), visit(region.ring), visit(region.depth),
        visit(region.swizzle);
    for (Dimension& each : region.dimensions) visit(each.extent), visit(each.stride);
  }
  for (Stage& stage : kernel.stages) {
    visit(stage.ticketed), visit(stage.resident_blocks), visit(stage.persistent);
    for (Variable& each : stage.variables) visit(each.kind), visit(each.extent), visit(each.bit);
    for (Instruction& each : stage.instructions) {
      visit(each.opcode), visit(each.dtype), visit(each.operation), visit(each.expression);
      visit(each.variable), visit(each.axis), visit(each.slot), visit(each.count), visit(each.mask);
      visit(each.order), visit(each.swizzle);
      for (ValueId& operand : each.operands) visit(operand);
      for (VariableId* side : sides_of(each)) visit(*side);
      for (VariableId& variable : each.variables) visit(variable);
      for (Affine* affine : affines_of(each)) {
        visit(affine->constant);
        for (AffineTerm& term : affine->terms) visit(term.variable), visit(term.coefficient);
      }
    }
  }
}

template <typename Whole>
void damage_one_number(Whole& whole, std::mt19937& random) {
  const std::array<int64_t, 10> absurd = {0,
                                          -1,
                                          1,
                                          255,
                                          64,
                                          INT32_MAX,
                                          INT64_MAX,
                                          INT64_MIN,
                                          int64_t{1} << 61,
                                          static_cast<int64_t>(random() % 48)};
  int64_t count = 0;
  for_each_number(whole, [&](auto&) { ++count; });
  int64_t chosen = random() % count;
  for_each_number(whole, [&]<typename Number>(Number& number) {
    if (chosen-- == 0) number = static_cast<Number>(any_of(absurd, random));
  });
}

}  // namespace

Instruction& find(Kernel& kernel, Opcode opcode, int occurrence) {
  const auto [stage, id] = locate(kernel, opcode, occurrence);
  return stage->instructions[id];
}

ValueId id_of(Kernel& kernel, Opcode opcode, int occurrence) {
  return locate(kernel, opcode, occurrence).second;
}

void remove(Kernel& kernel, Opcode opcode, int occurrence) {
  const auto [stage, id] = locate(kernel, opcode, occurrence);
  erase(*stage, id);
}

void move(Stage& stage, ValueId from, ValueId to) {
  std::vector<ValueId> order(stage.instructions.size());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  std::vector<Instruction> moved;
  for (const ValueId id : order) {
    moved.push_back(stage.instructions[id]);
    for (ValueId& operand : moved.back().operands) {
      if (operand != kNone) operand = std::ranges::find(order, operand) - order.begin();
    }
  }
  stage.instructions = std::move(moved);
}

void mutate(Kernel& kernel, std::mt19937& random) {
  Stage& stage = any_of(kernel.stages, random);
  const ValueId id = choose_instruction(stage, random);
  const VariableId variable = random() % stage.variables.size();
  const VariableId other = random() % stage.variables.size();
  switch (random() % 16) {
    case 0: erase(stage, id); break;
    case 1:
    case 2:
      move(stage, id,
           std::clamp<int64_t>(static_cast<int64_t>(id + (random() % 9)) - 4, 0,
                               stage.instructions.size() - 1));
      break;
    case 3: exchange(stage, variable, other, 0, random() % 2 == 0 ? 3 : 19); break;
    case 4: exchange(stage, variable, other, id, 31); break;
    case 5: exchange(stage, variable, other, 0, random()); break;
    case 6: reweigh(stage, variable, random() % 2 == 0); break;
    case 7:
      stage.variables[variable].extent = nudged(stage.variables[variable].extent, random);
      break;
    case 8:
      if (kernel.regions.empty() || random() % 8 == 0) {
        bool& flag = random() % 2 == 0 ? stage.ticketed : stage.persistent;
        flag = !flag;
      } else {
        mutate_region(any_of(kernel.regions, random), random);
      }
      break;
    default: mutate_instruction(kernel, stage.instructions[id], id, variable, random);
  }
}

void mutate(Nest& nest, std::mt19937& random) {
  std::vector<int64_t*> sizes;
  for_each_size(nest, [&](Size& size, SizeUse) { sizes.push_back(&size.value); });
  Expression& expression = any_of(nest.expressions, random);
  const ExpressionId earlier = random() % nest.expressions.size();
  std::vector<FormulaTerm>& terms = expression.formula.terms;
  switch (random() % 14) {
    case 0: expression.operation = static_cast<Operation>(random() % 6); break;
    case 1: expression.operands.at(random() % 3) = earlier; break;
    case 2: std::swap(expression.operands[0], expression.operands[1]); break;
    case 3: expression.guard = nest.expressions[earlier].guard; break;
    case 4: expression.slot = random() % 2; break;
    case 5: expression.value.value ^= 1; break;
    case 6: any_of(nest.outputs, random).expression = earlier; break;
    case 7:
      (terms.empty() ? expression.axis : any_of(terms, random).id) = random() % nest.axes.size();
      break;
    case 8: std::ranges::reverse(terms), std::ranges::reverse(expression.guard); break;
    case 9: expression.tier = static_cast<Tier>(random() % 3); break;
    case 10: expression.exclusive = !expression.exclusive; break;
    default: {
      int64_t& size = *any_of(sizes, random);
      size = nudged(size, random);
    }
  }
}

void damage(Kernel& kernel, std::mt19937& random) { damage_one_number(kernel, random); }
void damage(Nest& nest, std::mt19937& random) { damage_one_number(nest, random); }

}  // namespace samebits::edits
